"""Follow links from some rows to others, in every place, without writing. Every verb's walk is made here.

For a write, each row that has children is locked before they are read, so no child can be added afterwards.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from reprieve.graph import components
from reprieve.sql.cascade.chains import Chain
from reprieve.sql.cascade.rows import NeedsLock, Rows
from reprieve.sql.dialects.values import Condition, Stamp, is_false
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.row_filters import RowFilter, any_of, parents_of


@dataclass(frozen=True)
class Route:
    """Which links a walk follows, and which of the children it takes."""

    name: Hashable | None
    """The same for all routes that follow the same links, so that their order is worked out once. None if it varies."""
    follows: Callable[[Reference], bool]
    narrow: Callable[[Reference, RowFilter], RowFilter] = lambda _, children: children
    """Given the children that a link leads to, returns those that are taken."""
    needs_matching_trash: bool = False
    """Whether to refuse a table whose trash has not followed a migration."""
    skipped_stamp: Stamp | None = None
    """A stamp whose rows `narrow` leaves out, so that they need not be looked at."""


@dataclass(frozen=True)
class _Group:
    """A table, or the tables of a cycle, with the followed links that lead into it from `outside` and from `inside`."""

    stores: Sequence[TableStore]
    outside: Sequence[Reference]
    inside: Sequence[Reference]


def both_places(store: TableStore) -> list[Place]:
    """In this order, a row that a concurrent delete moves is met in one place or the other."""
    return [store.app_table, store.trash] if store.record else [store.app_table]


class RowSet:
    """Rows of any tables, in the order in which they were reached. It looks for a table's rows in its `places`.

    See `Rows` for `exact`.
    """

    def __init__(
        self,
        context: VerbContext,
        places: Callable[[TableStore], list[Place]] = both_places,
        *,
        exact: bool = True,
        needs_lock: NeedsLock = None,
    ) -> None:
        self.context = context
        self._places = places
        self._exact = exact
        self._needs_lock = needs_lock
        self._rows: dict[tuple[TableStore, bool], Rows] = {}

    def __getitem__(self, place: Place) -> Rows:
        if (key := (place.store, place.moved)) not in self._rows:
            self._rows[key] = Rows(self.context, place, exact=self._exact, needs_lock=self._needs_lock)
        return self._rows[key]

    def __iter__(self) -> Iterator[Rows]:
        return iter([rows for rows in self._rows.values() if rows.filters])

    @property
    def size(self) -> int:
        return sum(rows.size for rows in self)

    @property
    def counts(self) -> Counter[str]:
        """The size of an `exact` set, by table."""
        return sum((Counter({rows.place.store.name: rows.size}) for rows in self), Counter())

    @property
    def stores(self) -> list[TableStore]:
        return list({store: None for (store, _), rows in self._rows.items() if rows.filters})

    @property
    def filters(self) -> list[RowFilter]:
        return [each for rows in self._rows.values() for each in rows.filters]

    def lasting_filters(self) -> list[RowFilter]:
        """Select the rows by their keys wherever those were read, so that writing to some does not change the rest."""
        filters = ([rows.by_key()] if rows.key_set and rows.columns.key else rows.filters for rows in self)
        return [rows for each in filters for rows in each]

    def filters_in(self, place: Place) -> list[RowFilter]:
        """Select the set's rows in a place, which may be an alias."""
        rows = self._rows.get((place.store, place.moved))
        return rows.filters if rows else []

    def has(self, row: Place) -> Condition:
        """Test whether a row, of a place or of an alias of it, is in the set."""
        return any_of(self.filters_in(row), row)

    def lacks(self, row: Place) -> Condition:
        return is_false(self.has(row)) if self.filters_in(row) else sa.true()

    def add(self, rows: RowFilter, limit: int | None = None) -> None:
        self[rows.place].add(rows, limit)

    def without(self, others: RowSet) -> RowSet:
        """Return the rows that are not among `others`. Both sets have to be `exact`."""
        rest = RowSet(self.context, self._places)
        for key, rows in self._rows.items():
            if not (leaving := others.filters_in(rows.place)):
                rest._rows[key] = rows.copy()
            for each in rows.filters if leaving else ():
                rest.add(each.outside(leaving))
        return rest

    def children(self, reference: Reference, skipped_stamp: Stamp | None = None) -> list[RowFilter]:
        """Select the rows that refer to any of these through one link. No row is selected twice."""
        found = (
            rows.children(reference, self._places(reference.child), None, skipped_stamp)
            for rows in self._of(reference.parent)
        )
        return [each for filters in found for each in filters]

    def descend(self, route: Route, entering: Sequence[RowFilter] = ()) -> None:
        """Add the `entering` rows, and all that `route` leads to from them and from the set. Parents come first."""
        starts = tuple(dict.fromkeys([*self.stores, *(rows.place.store for rows in entering)]))
        if not starts:
            return
        key = route.name and ("walk", route.name, starts)
        for group in self.context.cached(key, lambda: self._groups(starts, route)):
            links = [link for link in group.outside if self._of(link.parent)]
            arriving = [rows for rows in entering if rows.place.store in group.stores]
            if not (links or arriving or any(map(self._of, group.stores))):
                continue
            if route.needs_matching_trash:
                self.context.schema.require_matching_trash(group.stores)
            arriving += [
                route.narrow(link, rows) for link in links for rows in self.children(link, route.skipped_stamp)
            ]
            for rows in arriving:
                self.add(rows)
            if group.inside:
                self._walk_cycle(group, route)

    def ascend(
        self,
        children: Iterable[RowFilter],
        follows: Callable[[Reference], bool],
        narrow: Callable[[RowFilter], RowFilter] = lambda parents: parents,
        find: Callable[[VerbContext, Reference, RowFilter], Iterable[RowFilter]] = parents_of,
    ) -> None:
        """Add the ancestors of some rows, as far as `narrow` keeps them. The set has to be `exact`."""
        queue = list(children)
        while queue:
            rows = queue.pop()
            for reference in filter(follows, self.context.schema.parents(rows.place.store)):
                for parents in find(self.context, reference, rows):
                    reached, before = self[parents.place], self[parents.place].size
                    reached.add(narrow(parents))
                    queue += [reached.whole()] if reached.size > before else []

    def _of(self, store: TableStore) -> list[Rows]:
        """Return what has been reached of a table, in each place."""
        found = self._rows.get((store, False)), self._rows.get((store, True))
        return [rows for rows in found if rows and (rows.filters or rows.key_set)]

    def _groups(self, starts: Sequence[TableStore], route: Route) -> list[_Group]:
        schema = self.context.schema
        found = components(starts, lambda store: [link.child for link in schema.children(store) if route.follows(link)])
        groups = []
        for stores in found:
            links = [link for store in stores for link in schema.parents(store) if route.follows(link)]
            inside = [link for link in links if link.parent in stores]
            groups.append(_Group(stores, [link for link in links if link not in inside], inside))
        return groups

    def _walk_cycle(self, group: _Group, route: Route) -> None:
        """Follow the links of a cycle again and again, from the rows that were added last, until none is new."""
        first, *others = group.inside
        chain = None if others else Chain(self[first.child.app_table], first, route.narrow)
        levels = deque((rows, rows.key_set) for store in group.stores for rows in self._of(store) if rows.key_set)
        while levels:
            parents, level = levels.popleft()
            for link in (link for link in group.inside if link.parent is parents.place.store):
                for children in parents.children(link, self._places(link.child), level, route.skipped_stamp):
                    rows = self[children.place]
                    more = chain.below if chain and rows is chain.rows else None
                    if added := rows.read(route.narrow(link, children), more=more):
                        levels.append((rows, added))
            parents.discard_level(level)
        # A filter for each level would be too many. Select rows by their keys, or else by all their parents' keys.
        for rows in [rows for store in group.stores for rows in self._of(store) if store.key]:
            rows.filters = [rows.by_key()]
        for link in (link for link in group.inside if not link.child.key):
            for children in self.children(link, route.skipped_stamp):
                if (rows := self[children.place]).key_set:
                    rows.add_filter(route.narrow(link, children))


def groups_of(context: VerbContext, stores: Iterable[TableStore]) -> list[list[TableStore]]:
    """Order tables parents first, with those of a cycle together. The lists must not be changed."""
    schema, names = context.schema, [store.name for store in stores]
    return context.cached(
        ("groups of", *names), lambda: [[schema.stores[name] for name in group] for group in schema.graph.groups(names)]
    )


def is_cyclic(context: VerbContext, group: Sequence[TableStore]) -> bool:
    return context.cached(("cyclic", *group), lambda: context.schema.graph.is_cyclic([store.name for store in group]))
