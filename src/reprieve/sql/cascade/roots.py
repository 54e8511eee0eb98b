"""Find, and for a write lock, the rows that a call names."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import sqlalchemy as sa

from reprieve.core.keys import parse_keys
from reprieve.core.requests import Selection, storable
from reprieve.errors import NotFound, SchemaChanged, UsageError
from reprieve.results import RowRef, format_key
from reprieve.sql.cascade.ambiguous_keys import unambiguous_keys
from reprieve.sql.cascade.conditions import condition
from reprieve.sql.cascade.rows import walk_columns
from reprieve.sql.dialects.failures import explain
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import RAW, Stamp
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.coercion import coerce
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage.key_sets import KeySet, ListedKeys, chunks
from reprieve.sql.storage.row_filters import RowFilter, all_rows, identified, prepared

Key = tuple[Any, ...]


class LiveRoots:
    """The live rows that a delete names. `key_set` has their `WalkColumns`, followed by their `naming` columns."""

    must_move = False
    """Whether they have to leave their table even if it marks, as the children of a row that moves do."""

    def __init__(self, context: VerbContext, selection: Selection) -> None:
        self.context = context
        self.store = store = context.store(selection.table)
        if not store.record:
            context.schema.catalog.require_included(store.name)
            context.schema.require_matching_trash([store])
        app_table, columns = store.app_table, walk_columns(context, store.app_table)
        self._width = len(columns.values)
        where = None if selection.where is None else condition(store, selection.where)
        keys = None if selection.keys is None else named_keys(context, store, selection.keys)
        named = [all_rows(app_table)] if keys is None else [with_keys(app_table, chunk) for chunk in chunks(keys)]
        filters = [(rows if where is None else rows.narrowed(lambda _: where)).live for rows in named]

        def build(rows: RowFilter) -> Select:
            return context.lock(columns.select(rows.condition, also=app_table.columns(store.naming)))

        self.key_set = key_set = KeySet(context, columns.lookups)
        with explaining_selection(context, store, selection):
            for rows in filters:
                key_set.fill(*prepared(context, ("roots", context.write), [rows], partial(build, rows)))
        if context.sender.batches and keys and key_set.size == len(keys) and key_set.table is None:
            # Their children can then be asked for along with the rows themselves.
            cast(ListedKeys, key_set.keys(columns.key)).share_parameters(named[0].lists[0])
        self.filters = (
            [identified(app_table, key_set.keys(columns.key)).live if store.key else filters[0]] if key_set.size else []
        )
        """One filter, or none if there are no such rows."""
        self.row = store.ref(key_set.first()[self._width :]) if key_set.size == 1 else None
        """The row, if there is exactly one."""
        self.already_deleted = 0
        if keys is not None and where is None and key_set.size < len(keys):
            found = rows_by_key(store, keys, partial(read_named, context, names=store.key))
            self.already_deleted = sum(all(row.stamp is not None for row in rows) for rows in found)

    @property
    def live_count(self) -> int:
        return self.key_set.size

    def scope(self) -> str | None:
        """Return the tenant of the rows, if config names a column for it and they all have the same."""
        name = self.store.table.scope
        if name not in self.store.info.columns or not self.filters:
            return None
        tenants = self.filters[0].select(self.store.app_table[name]).distinct().limit(2)
        first, *others = self.context.execute(self.context.current(tenants)).scalars().all() or [None]
        return None if others else storable("scope", first)

    def several_keys(self) -> list[str]:
        """Spell the keys of two or more rows, if they are few enough to have been read already."""
        key, rows = self.store.key, self.key_set.rows
        return [format_key(dict(zip(key, row[self._width :], strict=False))) for row in rows if key and len(rows) > 1]


@dataclass(frozen=True)
class NamedRow:
    """A row that was found by its key, in either place. It is live if it has no `stamp`."""

    place: Place
    stamp: Stamp | None
    move: Stamp | None
    ref: RowRef

    @property
    def key(self) -> Key:
        return tuple(self.ref.key.values())

    @property
    def identity(self) -> Key:
        return (*self.key, self.move)[: len(self.place.key)]


def read_named(
    context: VerbContext, rows: RowFilter, *, names: Sequence[str] | None = None, lock: bool = False
) -> list[NamedRow]:
    """Read a few rows, those that moved last first. `names` are the `naming` columns to read, if not all of them."""
    place, store = rows.place, rows.place.store

    def build() -> Select:
        select = rows.select(place.stamp, place.move, *place.columns(names or store.naming))
        select = select.order_by(place.move.desc()) if place.moved else select
        return context.lock(select) if lock else context.current(select)

    with context.dialect.escaping(context.sender.connection):
        found = context.read(*prepared(context, ("named", names, lock, context.write), [rows], build))
    return [NamedRow(place, stamp, move, store.ref(values)) for stamp, move, *values in found]


def rows_by_key(
    store: TableStore,
    keys: Sequence[Key],
    read: Callable[[RowFilter], list[NamedRow]],
    *,
    alike: bool = False,
    missing: list[RowRef] | None = None,
) -> Iterator[list[NamedRow]]:
    """Yield the rows that have had each key, the one in the table first. Refuse a key that names no row at all.

    Given a list of `missing` rows, add such a key to that instead.

    The database's idea of equality can be wider than Python's, as with letter case. Rows that are equal only in that
    way count if no row has exactly the key, and with `alike` they always do.
    """

    def find(some: Sequence[Key]) -> list[NamedRow]:
        listed = _listed(store, some)
        return [row for place in (store.app_table, store.trash) for row in read(with_keys(place, listed))]

    for chunk in chunks(keys):
        found = defaultdict(list)
        for row in find(chunk):
            found[row.key].append(row)
        exact = not alike or found.keys() <= set(chunk)
        for key in chunk:
            if rows := (exact and found.get(key)) or find([key]):
                yield rows
                continue
            named = RowRef(store.name, dict(zip(store.key, key, strict=True)))
            if missing is None:
                raise NotFound(f"There is no {named}, live or deleted. Check the key.")
            missing.append(named)


def named_keys(context: VerbContext, store: TableStore, keys: Any) -> list[Key]:
    """Return the distinct keys that a caller names, and refuse one that could name either of two rows."""
    return unambiguous_keys(context, store, typed_keys(store, keys))


def typed_keys(store: TableStore, keys: Any) -> list[Key]:
    """Return the distinct keys, in the types of the key's columns."""
    typed = (
        tuple(coerce(store, column, value) for column, value in zip(store.key, key, strict=True))
        for key in parse_keys(store.table, keys)
    )
    return list(dict.fromkeys(typed))


def with_keys(place: Place, keys: Sequence[Key] | ListedKeys) -> RowFilter:
    """Select the rows that have one of a few keys, as a caller named them."""
    listed = keys if isinstance(keys, ListedKeys) else _listed(place.store, keys)
    return RowFilter.matching(place, listed, lambda row: row.columns(place.store.key), "key")


def _listed(store: TableStore, keys: Sequence[Key]) -> ListedKeys:
    return ListedKeys(keys, (RAW,) * len(store.key))


def with_identities(place: Place, identities: Sequence[Key]) -> list[RowFilter]:
    """Select rows that have been read, a few at a time."""
    types = tuple(value.type for value in place.identity)
    return [identified(place, ListedKeys(chunk, types)) for chunk in chunks(identities)]


@contextmanager
def explaining_selection(context: VerbContext, store: TableStore, selection: Selection) -> Iterator[None]:
    """Raise `UsageError` where the database refuses the caller's condition or keys."""
    try:
        yield
    except sa.exc.DBAPIError as error:
        kind = context.dialect.classify(error.orig)
        if error.connection_invalidated or kind not in (None, SchemaChanged):
            raise
        if selection.where is not None:
            raise UsageError(f"The condition on {store.name} failed: {explain(error)} Correct it.") from error
        if kind is None and isinstance(error, sa.exc.DataError):
            raise UsageError(f"That is not a key of {store.name}: {explain(error)} Correct it.") from error
        raise
