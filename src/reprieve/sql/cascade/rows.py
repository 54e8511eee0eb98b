"""The rows that a walk has reached in one place."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import Condition, Expression, Stamp, inline, is_false, unindexed
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.key_sets import Keys, KeySet, Positions, columns_of
from reprieve.sql.storage.row_filters import (
    RowFilter,
    all_rows,
    identified,
    left_behind_by,
    prepared,
    referring,
    referring_to_moved,
    union,
)
from reprieve.sql.storage.snapshot_keys import new_key_set

NeedsLock = Callable[[VerbContext, RowFilter], bool] | None
"""Says which of the rows that are only counted have to be locked. With None, all do."""


class WalkColumns:
    """What is read of a place's rows: their identity, and whatever their children refer to.

    `key` and `of[reference]` are positions in `values`.
    """

    def __init__(self, place: Place, children: Sequence[Reference]) -> None:
        self.values: list[Expression] = []
        self.key = self._positions(place.identity) if place.store.key else ()
        self.of = {reference: self._positions(reference.pinned_targets(place)) for reference in children}
        self.lookups = [positions for positions in (self.key, *self.of.values()) if positions]

    def select(self, *conditions: Condition, also: Sequence[Expression] = ()) -> Select:
        return columns_of([*self.values, *also]).where(*conditions)

    def _positions(self, values: Sequence[Expression]) -> Positions:
        for value in values:
            if not any(value is known for known in self.values):
                self.values.append(value)
        return tuple(next(n for n, known in enumerate(self.values) if known is value) for value in values)


class Rows:
    """A growing set of rows of one place. Those that can have children are read, and for a write locked.

    The others are only described, by `filters` that may overlap or select nothing. If the set is `exact`, they are
    counted and locked too, no two filters overlap, and the filters go by key wherever the keys have been read.
    """

    def __init__(self, context: VerbContext, place: Place, *, exact: bool, needs_lock: NeedsLock = None) -> None:
        self.context = context
        self.place = place
        self.exact = exact
        self.columns = walk_columns(context, place, with_ignored_links=exact)
        self.filters: list[RowFilter] = []
        self.key_set: KeySet | None = None
        """The `columns` of the rows that were read, if there are any."""
        self._borrowed: KeySet | None = None
        self._counted = 0
        self._needs_lock = needs_lock
        self.unlocked = False
        """Some rows were counted without a lock, so a write has to check that it finds as many."""

    @property
    def size(self) -> int:
        """How many rows an `exact` set has."""
        return self.key_set.size if self.key_set and self.columns.key else self._counted

    def copy(self) -> Rows:
        """Return the same rows, so that adding to them leaves these as they are."""
        other = copy.copy(self)
        other.filters, other._borrowed = list(self.filters), self.key_set
        return other

    def whole(self) -> RowFilter:
        """Select all the rows at once."""
        return self.by_key() if len(self.filters) > 1 and self.key_set and self.columns.key else union(self.filters)

    def by_key(self) -> RowFilter:
        assert self.key_set
        return identified(self.place, self.key_set.keys(self.columns.key))

    def targets(self, reference: Reference) -> Keys:
        """Return what the children of these rows refer to."""
        assert self.key_set
        return self.key_set.keys(self.columns.of[reference])

    def children(
        self,
        reference: Reference,
        places: Sequence[Place],
        level: KeySet | None = None,
        skipped_stamp: Stamp | None = None,
    ) -> Iterator[RowFilter]:
        """Select the rows in `places` that refer to these, or to one `level` of them. No row is selected twice."""
        parents, positions = level or self.key_set, self.columns.of[reference]
        for place in places if parents else ():
            assert parents
            if not self.place.moved:
                yield referring(reference, place, parents.keys(positions))
            elif place.moved:
                yield from referring_to_moved(reference, place, parents, skipped_stamp, positions)
            elif reference.keeps and not reference.link.foreign_key:
                moved = RowFilter.matching(self.place, parents.keys(positions), reference.pinned_targets, reference)
                yield left_behind_by(self.context, reference, moved)

    def add(self, rows: RowFilter, limit: int | None = None) -> None:
        """Take in some rows. `limit` holds only in a table with a key, since only keys can say which were taken."""
        limit = limit if self.columns.key else None
        if self.columns.of or limit or self.key_set:
            if added := self.read(rows, limit):
                self.discard_level(added)
            if not self.key_set:
                return
        else:
            spend(self.context, rows)
        self.add_filter(rows)

    def start_with(self, rows: RowFilter, key_set: KeySet) -> None:
        """Begin with rows that have been read already, into a key set that starts with `columns`. It is not changed."""
        self.filters, self.key_set, self._borrowed = [rows], key_set, key_set
        self._keep_children_out(rows, key_set)

    def read(
        self, rows: RowFilter, limit: int | None = None, more: Callable[[KeySet], Sequence[Any]] | None = None
    ) -> KeySet | None:
        """Add to `key_set`, and return the rows that were new, if any. `more` is given them, and can return others."""
        budget = self.context.budget
        limit = budget.too_many if budget and not limit else limit
        added = self._select(rows.within(self.unseen()) if self.key_set else rows, limit)
        if not added.size:
            return None
        added.append(more(added) if more else ())
        if budget:
            budget.spend(added.size)
        self._keep_children_out(rows, added)
        if self.key_set is None:
            self.key_set = added
            return added
        if self.key_set is self._borrowed:
            self.key_set = self._select(self.filters[0])
        self.key_set.add(added)
        return added

    def discard_level(self, level: KeySet) -> None:
        """Free a key set that `read` returned, unless this set still uses it."""
        if level is not self.key_set and level is not self._borrowed:
            level.discard()

    def add_filter(self, rows: RowFilter) -> None:
        """Add to `filters`. If the rows can have children, they have to have been read."""
        if not self.exact:
            self.filters.append(rows)
        elif self.key_set and self.columns.key:
            self.filters = [self.by_key()]
        else:
            lock = not self._needs_lock or self._needs_lock(self.context, rows)
            if count := (rows := rows.outside(self.filters)).count(self.context, lock=lock):
                self._counted += count
                self.filters.append(rows)
                self.unlocked |= not lock

    def unseen(self) -> RowFilter:
        """Test for a row that is not in `key_set`. With no key, compare the values that children refer to."""
        columns, key_set = self.columns, self.key_set
        if key_set is None:
            return all_rows(self.place)
        readers = (
            {columns.key: _identity} if columns.key else {at: link.pinned_targets for link, at in columns.of.items()}
        )
        seen = [RowFilter.matching(self.place, key_set.keys(at), read, at) for at, read in readers.items()]

        def is_new(row: Place) -> Condition:
            return sa.or_(
                *(
                    sa.and_(is_false(each.test(row)), *(value.is_not(None) for value in read(row)))
                    for each, read in zip(seen, readers.values(), strict=True)
                )
            )

        return all_rows(self.place).narrowed(is_new, ("unseen", columns), seen)

    def _keep_children_out(self, rows: RowFilter, read: KeySet) -> None:
        context, place, key = self.context, self.place, self.columns.key
        if context.write and not place.moved:
            context.dialect.keep_children_out(
                context, place.store.info, lambda: (identified(place, read.keys(key)) if key else rows).condition
            )

    def _select(self, rows: RowFilter, limit: int | None = None) -> KeySet:
        context, columns = self.context, self.columns
        select, parameters = prepared(
            context, (columns, context.write), [rows], lambda: context.lock(columns.select(rows.condition))
        )

        def by_key() -> Select:
            return columns.select(unindexed(rows.test(self.place)))

        # Statistics do not know a new stamp, so its index could seem the better one for looking up each parent.
        key_set = new_key_set(context, columns.lookups, by_key if self.place.moved and not limit else None)
        return key_set.fill(select, parameters, limit)


def walk_columns(context: VerbContext, place: Place, *, with_ignored_links: bool = False) -> WalkColumns:
    """Return the columns for the links that point at a table. Ignored links count only if they have pins."""

    def build() -> WalkColumns:
        return WalkColumns(
            place, links_to(context, place.store) if with_ignored_links else context.schema.children(place.store)
        )

    return context.cached(("kept columns", place, with_ignored_links), build)


def spend(context: VerbContext, rows: RowFilter) -> None:
    """Count rows that are not read against the batch's budget, if there is one."""
    if budget := context.budget:
        budget.spend(count_up_to(context, rows, budget.too_many))


def count_up_to(context: VerbContext, rows: RowFilter, limit: int) -> int:
    def build() -> Select:
        most = sa.bindparam("reprieve_most", type_=sa.Integer)
        return sa.select(sa.func.count()).select_from(rows.select(inline(1)).limit(most).subquery())

    select, parameters = prepared(context, "count up to", [rows], build)
    return int(context.execute(select, {**(parameters or {}), "reprieve_most": limit}).scalar_one())


def links_to(context: VerbContext, store: TableStore) -> list[Reference]:
    """Return the links that point at a table, with the ignored ones that still have pins."""
    return list(dict.fromkeys([*context.schema.children(store), *context.schema.pinned(store)]))


def _identity(row: Place) -> list[Expression]:
    return row.identity
