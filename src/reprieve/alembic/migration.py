"""reprieve's side of the migration that is running."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

from alembic.runtime.migration import MigrationContext

from reprieve.config import Config, ConfigSource
from reprieve.errors import UnknownTable
from reprieve.graph import Link
from reprieve.requests import InstallRequest
from reprieve.results import Installation
from reprieve.sql.backend import SqlBackend
from reprieve.sql.schema import Schema
from reprieve.sql.storage import Store
from reprieve.trash import Trash

log = logging.getLogger("alembic.reprieve")
_CURRENT = "_reprieve_migration"


def backend_of(
    context: MigrationContext, config: ConfigSource = None, links: Sequence[Link] | None = None
) -> SqlBackend:
    """Join the migration's transaction. Today's reprieve.toml is not read: it may name tables that are yet to come."""
    assert context.connection is not None
    trash = Trash(context.connection.engine, config=config or Config(), links=links)
    return cast(SqlBackend, trash.using(context.connection).backend)


def read_schema(context: MigrationContext) -> Schema:
    return backend_of(context).run(lambda work: work.schema, installed=False)


def find_store(schema: Schema, name: str) -> Store | None:
    with suppress(UnknownTable):
        store = schema.store(name)
        # A bare name would also find a table that is in another schema.
        elsewhere = "." not in name and store.shape.schema not in (None, schema.structure.current_schema)
        return None if elsewhere and store.name != name else store
    return None


def report(installation: Installation) -> None:
    for step in installation.steps:
        log.info(step.description)


class Migration:
    """What one revision has done to the tables since reprieve's objects were last in step with them."""

    def __init__(self, context: MigrationContext) -> None:
        self.context = context
        self.changed = False
        self.suspended: set[str] = set()
        self.created: list[str] = []
        self.marked: list[str] = []
        self.renamed: dict[str, str] = {}
        """As `Trash.install` takes it."""
        self.given_up: list[str] = []

    @classmethod
    def of(cls, context: MigrationContext) -> Migration:
        if _CURRENT not in vars(context):
            vars(context)[_CURRENT] = cls(context)
            if _finish not in context.on_version_apply_callbacks:
                context.on_version_apply_callbacks = (*context.on_version_apply_callbacks, _finish)
        return cast(Migration, vars(context)[_CURRENT])

    @cached_property
    def installed(self) -> bool:
        return not self.context.as_sql and bool(read_schema(self.context).revision)

    def suspend(self, tables: Iterable[str]) -> None:
        if not self.installed or not (asked := set(tables) - self.suspended):
            return
        self.changed, schema = True, read_schema(self.context)
        self.suspended |= asked
        if names := tuple(store.name for name in sorted(asked) if (store := find_store(schema, name))):
            report(backend_of(self.context).install(InstallRequest(names, suspend=True, may_commit=True)))

    def rename(self, old: str, new: str) -> None:
        """Note a table's new name. What has been noted under its old one follows."""
        first = next((before for before, after in self.renamed.items() if after == old), old)
        self.renamed = {
            f"{new}.{name.rpartition('.')[2]}" if name.rpartition(".")[0] == old else name: after
            for name, after in self.renamed.items()
        }
        if old not in self.created:
            self.renamed[first] = new
        self.created, self.marked = (
            [new if name == old else name for name in names] for names in (self.created, self.marked)
        )

    def rename_column(self, table: str, old: str, new: str) -> None:
        earlier = (name for name, after in self.renamed.items() if after == old and name.startswith(f"{table}."))
        if table not in self.created:
            self.renamed[next(earlier, f"{table}.{old}")] = new

    def install(
        self,
        tables: Iterable[str] | None = (),
        *,
        links: Sequence[Link] | None = None,
        config: ConfigSource = None,
        mark: Iterable[str] = (),
        move: Iterable[str] = (),
        drop_columns: Iterable[str] = (),
        rename: dict[str, str] | None = None,
        **options: Any,
    ) -> None:
        """Install for `tables` and those installed before, or with None for all tables."""
        schema = read_schema(self.context)

        def existing(names: Iterable[str]) -> list[str]:
            return [store.name for name in names if (store := find_store(schema, name))]

        renamed = {
            old: new
            for old, new in self.renamed.items()
            if old != new and (old in schema.catalog.tables or ("." in old and _has_column(schema, old, new)))
        }
        renamed |= rename or {}
        moved_to = [new for old, new in renamed.items() if old in schema.catalog.tables]
        if tables is None:
            tables = [name for name in schema.stores if name != self.context.version_table]
        request = InstallRequest(
            tables=(*tables, *existing([*schema.catalog.tables, *self.created, *moved_to])),
            mark=(*mark, *existing(self.marked)),
            move=tuple(move),
            drop_columns=tuple(name for name in (*drop_columns, *self.given_up) if name not in renamed),
            rename=renamed,
            may_commit=True,
            **options,
        )
        report(backend_of(self.context, config, links).install(request))
        self.end()

    def end(self) -> None:
        vars(self.context).pop(_CURRENT, None)


def _has_column(schema: Schema, old: str, new: str) -> bool:
    store = find_store(schema, old.rpartition(".")[0])
    return store is not None and new in store.shape.columns


def _finish(ctx: MigrationContext, **_: Any) -> None:
    """End a revision that changed tables and did not call `reprieve_install` afterwards."""
    migration = Migration.of(ctx)
    if migration.changed:
        migration.install()
    migration.end()
