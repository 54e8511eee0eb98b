"""The rows that an erase or an export names, by key or by a condition: live, marked and moved alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from reprieve.core.keys import parse_keys
from reprieve.core.requests import Selection
from reprieve.core.reused_keys import CURRENT, KeyHolder, Pick, choose, read_pick
from reprieve.core.roots import require_roots
from reprieve.errors import InvalidKey, Refused
from reprieve.results import RowRef
from reprieve.sql.cascade.conditions import condition, describe
from reprieve.sql.cascade.plans import read_rows
from reprieve.sql.cascade.roots import (
    NamedRow,
    explaining_selection,
    named_keys,
    read_named,
    rows_by_key,
    with_identities,
)
from reprieve.sql.dialects.values import STAMP, Condition, equal, inline, raw
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.coercion import coerce
from reprieve.sql.schema.places import MOVE, Place, TableStore
from reprieve.sql.storage import ledger
from reprieve.sql.storage.key_sets import columns_of
from reprieve.sql.storage.row_filters import RowFilter, all_rows, disjoint, identified
from reprieve.sql.storage.snapshot_keys import new_key_set
from reprieve.sql.storage.unconverted import remedy_for, waiting_changes


class Roots:
    """`filters` select each of the `size` rows once. `missing` has the keys that no row has had."""

    def __init__(self, context: VerbContext, store: TableStore, selection: Selection) -> None:
        self.context, self.store, self.selection = context, store, selection
        self.filters: list[RowFilter] = []
        self.size = 0
        self.missing: list[RowRef] = []
        self._named: list[RowRef] = []
        if selection.where is not None:
            self._find_by_condition()
        elif store.key:
            self._find_by_key()
        else:
            self._find_keyless()
        require_roots(selection, store.name, self.size, self.missing)
        self.row = (self._named or [self._read(self.filters[0])[0].ref])[0] if self.size == 1 else None
        """The row, if there is exactly one."""

    def read(self, names: Sequence[str]) -> Iterator[tuple[Place, Sequence[object]]]:
        """Stream some columns of each row, with its place. No other statement may run until the last is read."""
        return ((rows.place, values) for rows in self.filters for values in read_rows(self.context, rows, names))

    def _read(self, rows: RowFilter) -> list[NamedRow]:
        return read_named(self.context, rows, lock=True)

    def _choose(self, found: Sequence[Sequence[NamedRow]], pick: Pick) -> list[NamedRow]:
        """Of the rows that have had each key, return those that `pick` means."""
        entries = ledger.by_stamp(self.context, {row.stamp for rows in found for row in rows if row.stamp is not None})
        ids: dict[Any, int | None] = {stamp: entry.id for stamp, entry in entries.items()}
        holders = ([KeyHolder(row.ref, not row.place.moved, ids.get(row.stamp), row) for row in rows] for rows in found)
        return [holder.found for each in holders for holder in choose(each, pick)]

    def _find_by_key(self) -> None:
        store = self.store
        keys = named_keys(self.context, store, self.selection.keys)
        found = list(rows_by_key(store, keys, self._read, alike=True, missing=self.missing))
        chosen = self._choose(found, self.selection.pick)
        for place in (store.app_table, store.trash):
            identities = list({row.identity: None for row in chosen if row.place is place})
            self.filters += with_identities(place, identities)
            self.size += len(identities)
        self._named = [row.ref for row in chosen[:1]]

    def _find_keyless(self) -> None:
        """Name rows in the trash as `ParentGone` does, by their first columns, so that their deletion can return."""
        store, keys, filters = self.store, self.selection.keys, []
        names = store.naming[: len(store.naming) - len(store.table.label)]
        keys = keys[0] if isinstance(keys, list) and len(keys) == 1 else keys
        if isinstance(keys, dict):
            keys = {name: "None" if value is None else value for name, value in keys.items()}
        for key in parse_keys(replace(store.table, key=names), keys):
            values = {
                name: None if text == "None" else raw(coerce(store, name, text))
                for name, text in zip(names, key, strict=True)
            }
            if not (found := self._read(RowFilter.where(store.trash, partial(_has, values)))):
                raise InvalidKey(
                    f"{store.name} has no primary key, and no row in its trash has these values. "
                    "Choose its rows with a condition (--where)."
                )
            for row in self._choose([list({row.move: row for row in found}.values())], self.selection.pick):
                self._named.append(row.ref)
                moved = {**values, MOVE: sa.literal(row.move, STAMP)}
                filters.append(RowFilter.where(store.trash, partial(_has, moved)))
        self.filters = disjoint(filters)
        self.size = sum(rows.count(self.context) for rows in self.filters)

    def _find_by_condition(self) -> None:
        context, store, pick = self.context, self.store, read_pick(self.selection.pick)
        places = [store.app_table] if pick == CURRENT or not store.record else [store.app_table, store.trash]
        if places[1:]:
            self._require_converted()
        stamp = ledger.get(context, pick).stamp if isinstance(pick, int) else None
        context.needs_time_zone = not store.key  # The caller's condition is all that can select the rows.
        for place in places:
            rows = RowFilter.where(place, lambda row: condition(store, self.selection.where, row))
            if stamp:
                rows = rows.narrowed(lambda row: row.stamp == sa.literal(stamp, STAMP))
            with explaining_selection(context, store, self.selection):
                rows, size = self._by_identity(rows) if store.key else (rows, rows.count(context, lock=True))
            self.filters += [rows] if size else []
            self.size += size
        if pick is None and store.key and self.size > 1 and self.filters[-1].place.moved:
            self._refuse_reused_keys()

    def _by_identity(self, rows: RowFilter) -> tuple[RowFilter, int]:
        """Run the condition once, so that no write changes which rows it selects."""
        context, place = self.context, rows.place
        row = self._trash_named_as_table() if place.moved else place
        select = columns_of(row.identity).where(rows.find(row))
        keys = new_key_set(context, [tuple(range(len(place.key)))]).fill(
            select if place.moved else context.lock(select)
        )
        return identified(place, keys.keys()), keys.size

    def _trash_named_as_table(self) -> Place:
        """Give the trash the table's name and column types, so that a condition on the table applies to it."""
        trash = self.store.trash
        names = [*self.store.info.columns, MOVE, trash.stamp_column.name]
        select = self.context.current(sa.select(*trash.columns(names)))
        return trash.over(select.subquery(sa.quoted_name(self.store.info.table, True)))

    def _refuse_reused_keys(self) -> None:
        """Refuse if two of the rows have had one key. A condition that goes by the key cannot tell them apart."""
        key = self.store.key
        selects = (self.context.current(each.select(*each.place.columns(key))) for each in self.filters)
        keys = sa.union_all(*(sa.select(each.subquery()) for each in selects)).subquery()  # MySQL locks only so.
        twice = sa.select(keys).group_by(*keys.c).having(sa.func.count() > inline(1)).limit(inline(1))
        if reused := self.context.execute(twice).first():
            test = partial(_has, dict(zip(key, map(raw, reused), strict=True)))
            found = [self._read(all_rows(each.place).narrowed(test).within(each)) for each in self.filters]
            self._choose([[row for rows in found for row in rows]], None)

    def _require_converted(self) -> None:
        """Refuse a condition that would pass over deleted rows because a migration has yet to be applied to them."""
        text = (describe(self.selection.where) or "").casefold()
        changes = self.store.record.changes if self.store.record else ()
        if any(change.column.casefold() in text for change in changes):
            waiting = waiting_changes(self.context, self.store, sa.true())
            if named := [change for change in waiting if change.column.casefold() in text]:
                raise Refused(
                    f"The condition cannot be tested on rows of {self.store.name} that were deleted before a "
                    f"migration: {named[0].column} {named[0].cause}. {remedy_for(self.store.info, named)}"
                )


def _has(values: dict[str, Any], row: Place) -> Condition:
    return equal(row.columns(values), values.values())
