"""The indexes of a trash table's links, which a small one can do without.

Most of reprieve's indexes are of this kind, and most tables stay small. A large table's trash is created with them.
Any other gets them once it has grown: after a delete, before a purge, or from `install`.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import sqlalchemy as sa

from reprieve.errors import ReprieveError
from reprieve.results import Deletion
from reprieve.sql.dialects.naming import versioned
from reprieve.sql.dialects.reflected import PREFIX, TableInfo
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.running.urls import spare_engine
from reprieve.sql.schema.places import STAMP_COLUMN, TableStore
from reprieve.sql.schema.reading import Schema

MANY_ROWS, EVERY = 50, 32
"""Sizes are looked up after a deletion of this many rows, and after one in every so many of the others."""


@dataclass(frozen=True)
class TrashIndex:
    columns: Sequence[str]
    predicate: str | None = None

    def name(self, table: TableInfo) -> str:
        """Name it for its definition, so that an outdated one is noticed."""
        return versioned(table.name, table.name, *self.columns, self.predicate)


def link_indexes(schema: Schema, store: TableStore) -> list[TrashIndex]:
    """Either way, finding the rows whose parent is in its table does not mean reading those that are pinned."""
    dialect = schema.dialect
    return [
        TrashIndex(reference.link.columns, f"{reference.pin} {dialect.is_distinct} {STAMP_COLUMN}")
        if dialect.supports_partial_indexes
        else TrashIndex((*reference.link.columns, reference.pin))
        for reference in schema.pinned_parents(store)
    ]


def has_link_indexes(trash: TableInfo) -> bool:
    return any(index.predicate and index.name.startswith(PREFIX) for index in trash.indexes)


def index_large_trash(runner: Runner, deletion: Deletion | None = None) -> None:
    """Index the trash tables that have grown large. Call it after a `deletion` has been made, and before a purge.

    It never waits or fails: what is busy, or is another user's, is left for the next time.
    """
    if not runner.dialect.defers_link_indexes:
        return
    if deletion and sum(deletion.counts.values()) < MANY_ROWS and (deletion.id or 1) % EVERY:
        return
    with suppress(ReprieveError):
        if statements := runner.run(_due_statements):
            runner.after_commit(partial(_run_beside, runner, statements))


def _due_statements(context: VerbContext) -> list[str]:
    schema, dialect = context.schema, context.dialect

    def unindexed() -> dict[str, tuple[TableInfo, list[TrashIndex]]]:
        trashes = (
            (schema.reflected.internal.get(each.internal_table("trash").name), each) for each in schema.installed
        )
        return {
            trash.name: (trash, indexes)
            for trash, store in trashes
            if trash and trash.owned and not has_link_indexes(trash) and (indexes := link_indexes(schema, store))
        }

    statements, found = [], context.cached(("unindexed trash",), unindexed)
    for trash in dialect.large_tables(context, [trash for trash, _ in found.values()]):
        indexes = {index.name(trash): index for index in found[trash.name][1]}
        creating = [dialect.create_index(trash, name, each.columns, each.predicate) for name, each in indexes.items()]
        statements.append(dialect.unless_busy(trash, creating))
    return statements


def _run_beside(runner: Runner, statements: Sequence[str]) -> None:
    try:
        with (
            spare_engine(runner.engine) as spare,
            suppress(sa.exc.SQLAlchemyError, OSError),
            spare.connect() as connection,
        ):
            for statement in statements:
                run_sql(connection, statement)
                connection.commit()
    finally:
        runner.forget_schema()
