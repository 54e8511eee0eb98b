"""The rows that a job was asked for: their keys, or a condition that is safe to test again in each batch."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from reprieve.errors import Refused, SchemaChanged, UsageError
from reprieve.sql.cascade.conditions import condition
from reprieve.sql.cascade.plans import read_rows
from reprieve.sql.cascade.roots import with_identities
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.values import Condition
from reprieve.sql.jobs.root_values import describe
from reprieve.sql.jobs.stored_values import UnstorableValue, decode, encode
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.linking import find_column
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage.row_filters import RowFilter

MOST_KEYS = 100_000
_WORDS = {"and", "or", "not", "in", "is", "null", "true", "false", "between", "like", "ilike"}
_TOKEN = re.compile(
    r"""\s+ | '(?:[^'\\]|'')*' | -?\d+(?:\.\d+)? | [=<>(),] | !=
    | "(?P<quoted>\w+)" (?!\s*\() | `(?P<ticked>\w+)` (?!\s*\()
    | (?P<word>[^\W\d]\w*+) (?P<call>\s*\()?""",
    re.VERBOSE,
)


def stored_table(context: VerbContext, storage: str) -> TableStore | None:
    """Find a table by the name of its trash, which a renaming does not change. None if it was dropped and given up."""
    schema = context.schema
    for name in (name for name, record in schema.catalog.tables.items() if record.storage == storage):
        if name not in schema.stores:
            raise SchemaChanged(
                f"The table {name} is gone. If it was renamed, run `reprieve install --rename {name}=NEW`; "
                f"if dropped, `--drop-column {name}`."
            )
        return schema.stores[name]
    return None


def storage_of(store: TableStore) -> str:
    assert store.record
    return store.record.storage


def by_keys(context: VerbContext, store: TableStore, filters: Sequence[RowFilter], size: int) -> dict[str, Any]:
    """Describe some rows for `JobRoots` by reading their keys."""
    if size > MOST_KEYS or (size and not store.key):
        why = f"takes at most {MOST_KEYS:,} rows by key" if store.key else f"needs a key, which {store.name} lacks"
        raise UsageError(
            f"A job {why}. Name fewer rows or their parent, or for a delete give a condition that only compares "
            "columns with fixed values, such as \"created_at < '2030-01-31'\"."
        )
    keys = [encode(key) for rows in filters for key in read_rows(context, rows, store.key)]
    return {"storage": storage_of(store), "keys": keys, **describe(context, store, filters if size else ())}


def by_condition(
    context: VerbContext, store: TableStore, where: Any, changing: Collection[str]
) -> dict[str, Any] | None:
    """Describe a condition for `JobRoots`, unless testing it later could choose other rows than the caller meant.

    So it can only compare a row's own columns with fixed values, and none of those that the job is `changing`.
    """
    try:
        stored = dict(zip(where, encode(where.values()), strict=True)) if isinstance(where, Mapping) else where
    except UnstorableValue:
        return None
    if (columns := _compared_columns(store, stored)) is None or columns & {*changing}:
        return None
    zoned = any(store.info.columns[name].zoned for name in columns)
    return {"storage": storage_of(store), "where": stored, "zone": _time_zone(context) if zoned else None}


class JobRoots:
    """Reads what `by_keys` or `by_condition` gave."""

    def __init__(self, context: VerbContext, request: Mapping[str, Any]) -> None:
        self.context = context
        self.store = stored_table(context, request["storage"])
        self.has_keys = "keys" in request
        self._request = request

    def filters(self) -> Iterator[RowFilter]:
        """Select the rows, whether or not they are deleted by now."""
        if not (store := self.store):
            return
        if not self.has_keys:
            where = self._condition(store)
            yield RowFilter.where(store.app_table, lambda _: where)
            return
        yield from with_identities(store.app_table, list(map(decode, self._request["keys"])))

    def _condition(self, store: TableStore) -> Condition:
        where, zone = self._request["where"], self._request["zone"]
        if _compared_columns(store, where) is None:  # Nor can a record that someone has altered run SQL of theirs.
            raise Refused(f"The condition no longer fits the columns of {store.name}. Cancel this, and delete again.")
        if zone and zone != _time_zone(self.context):
            raise Refused(f"The condition has times in the zone {zone}. Run the worker in that time zone.")
        if isinstance(where, Mapping):
            where = dict(zip(where, decode(where.values()), strict=True))
        return sa.and_(condition(store, where))


def _compared_columns(store: TableStore, where: Any) -> set[str] | None:
    """Return the columns of a condition, or None if it has anything besides them, comparisons and fixed values."""
    names = list(where) if isinstance(where, Mapping) else _names_in(where) if isinstance(where, str) else None
    try:
        return None if names is None else {find_column(store.info, name) for name in names}
    except UsageError:
        return None


def _names_in(text: str) -> list[str] | None:
    names, position = [], 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            return None
        position, is_operator = token.end(), (token["word"] or "").lower() in _WORDS
        if token["call"] and not is_operator:
            return None
        if not is_operator and (name := token["quoted"] or token["ticked"] or token["word"]):
            names.append(name)
    return names


def _time_zone(context: VerbContext) -> str | None:
    return run_sql(context.connection, f"SELECT {context.dialect.time_zone_sql}").scalar()
