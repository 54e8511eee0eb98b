"""The parents that some rows own: those that go with them, and those that stay because another row refers to them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import sqlalchemy as sa

from reprieve.graph import Rule
from reprieve.results import Branch, StayingRows
from reprieve.sql.cascade.app_marks import is_recorded
from reprieve.sql.cascade.rows import Rows
from reprieve.sql.cascade.walk import RowSet, both_places
from reprieve.sql.dialects.values import Condition, inline, is_false
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.row_filters import RowFilter, Test, all_rows, any_of, count, parents_of, union
from reprieve.sql.storage.unlink import former_parents_of, records_about

_FEW = 10
"""So many parents each have a search that ends at the first child. More share one, as a link may have no index."""


def owning_links(context: VerbContext, stores: Iterable[TableStore]) -> list[Reference]:
    """Return the links through which rows of these tables own their parents."""
    schema = context.schema
    return [each for store in stores for each in schema.parents(store) if each.link.owns] if schema.graph.owned else []


def parents_now_or_before(context: VerbContext, reference: Reference, rows: RowFilter) -> Iterator[RowFilter]:
    """Select the parents of some rows, and the deleted parents that they were unlinked from."""
    yield from parents_of(context, reference, rows)
    yield from former_parents_of(context, reference, rows)


def with_child(reference: Reference, parents: Rows, counts: Test) -> Iterator[RowFilter]:
    """Select the `parents` that a row in the child's own table refers to, if that row `counts`."""

    def has_child(parent: Place) -> Condition:
        child = reference.child.app_table.alias()
        select = sa.select(inline(1)).select_from(child.source).where(reference.joins(child, parent), counts(child))
        return parents.context.current(select).correlate_except(child.source).exists()

    if parents.size > _FEW:
        yield from _with_children_in(reference.child.app_table, reference, parents, counts)
    elif not parents.place.moved:
        yield parents.whole().narrowed(has_child)


def with_stored_child(reference: Reference, parents: Rows, counts: Test, record_counts: Test) -> Iterator[RowFilter]:
    """Do as `with_child` for the rows in the child's trash, and for its unlink records."""
    child = reference.child
    places: list[tuple[Place, Test]] = [(child.trash, counts)] if child.record else []
    places += [(child.unlinks, record_counts)] if reference.keeps_unlink_records else []
    for place, test in places:
        yield from _with_children_in(place, reference, parents, test)


def _with_children_in(place: Place, reference: Reference, parents: Rows, counts: Test) -> Iterator[RowFilter]:
    for rows in parents.children(reference, [place]):
        found = parents_of(parents.context, reference, rows.narrowed(counts))
        yield from (parents.whole().within(each) for each in found if each.place is parents.place)


class OwnedParents:
    """`going` has the owned parents, at any height, that no row will refer to once the `owners` and they are gone.

    `leaving` selects the rows of a table that go whatever happens here. With `deleted_too`, as for an erase, deleted
    parents go as well, and a deleted row keeps its parent as a live one does. Unless they `may_move`, the
    parents that could only leave their tables stay.

    A write locks each parent before it looks for other children. So of two calls that take the last two owners, the
    later one sees what the earlier did.
    """

    def __init__(
        self,
        context: VerbContext,
        owners: Iterable[RowFilter],
        leaving: Callable[[TableStore], list[RowFilter]],
        *,
        deleted_too: bool,
        may_move: bool = True,
    ) -> None:
        self.context, self._deleted_too = context, deleted_too
        self._owners = list(owners)
        self._reached, self.stay, self.going = RowSet(context), RowSet(context), RowSet(context)
        # The caller's set grows afterwards, by `going`.
        self._leaving = {store: list(leaving(store)) for store in self._tables_involved()}
        parents = parents_now_or_before if deleted_too else parents_of
        self._reached.ascend(self._owners, lambda reference: reference.link.owns, self._may_go, parents)
        self._immovable = [rows for rows in self._reached if not (may_move or rows.place.keeps_deleted)]
        for rows in self._immovable:
            self.stay.add(rows.whole())
        self._find_staying()
        for rows in self._reached:
            if rows.size > self.stay[rows.place].size:
                context.schema.catalog.require_included(rows.place.store.name)
                self.going.add(rows.whole().outside(self.stay.filters))

    @property
    def involved(self) -> list[TableStore]:
        """The tables that were read."""
        return list(self._leaving)

    def branches(self) -> Iterator[Branch]:
        """Count the parents that go through each owning link."""
        owners = [*self._owners, *self.going.filters]
        for reference in owning_links(self.context, dict.fromkeys(rows.place.store for rows in owners)):
            find = parents_now_or_before if self._deleted_too else parents_of
            own = (rows for rows in owners if rows.place.store is reference.child)
            parents = [each for rows in own for each in find(self.context, reference, rows)]
            going = (rows for place in both_places(reference.parent) for rows in self.going.filters_in(place))
            if number := count(self.context, (rows for each in going for rows in _among(each, parents))):
                link = reference.link
                yield Branch(link.child, link.parent, link.name, Rule.CASCADE, number, owned=True)

    def staying(self) -> Iterator[StayingRows]:
        """Say why parents stay: once for each link through which other rows refer to some."""
        for rows in self._immovable:
            name, links = rows.place.store.name, self.context.schema.graph.children(rows.place.store.name)
            why = (
                "Their owners have to stay in their tables for the sake of kept rows, and a foreign key cannot point "
                f"into the trash. Let {name} mark its deleted rows, with `reprieve install --mark {name}`."
            )
            yield StayingRows(name, rows.size, next(link.name for link in links if link.owns), (), why, owned=True)
        for store in self.stay.stores:
            for reference in self.context.schema.children(store):
                found = (list(self._needed(reference, rows)) for rows in self.stay if rows.place.store is store)
                if number := count(self.context, (union(each) for each in found if each)):
                    link, them = reference.link, "it" if number == 1 else "them"
                    which = "live or deleted " if self._deleted_too else ""
                    verb = "own" if link.owns else "refer to"
                    why = f"Other {which}rows of {link.child} still {verb} {them}, through {link.name}."
                    yield StayingRows(store.name, number, link.name, (), why, owned=True)

    def _tables_involved(self) -> list[TableStore]:
        schema = self.context.schema
        owned = [schema.stores[name] for name in schema.graph.owned_by(rows.place.store.name for rows in self._owners)]
        return list(dict.fromkeys([*owned, *(each.child for store in owned for each in schema.children(store))]))

    def _may_go(self, parents: RowFilter) -> RowFilter:
        return (parents if self._deleted_too else parents.live).outside(self._leaving[parents.place.store])

    def _find_staying(self) -> None:
        """A parent that stays can keep others, so look again until no more do."""
        schema, stores = self.context.schema, self._reached.stores
        for store in stores:
            self.context.access.require_children_visible(store, removing=True)
        is_chain = any(reference.child in stores for store in stores for reference in schema.children(store))
        while True:
            before = self.stay.size
            for parents in self._reached:
                for reference in schema.children(parents.place.store):
                    if self.stay[parents.place].size < parents.size:
                        for rows in self._needed(reference, parents):
                            self.stay.add(rows)
            if self.stay.size == before or not is_chain:
                return

    def _needed(self, reference: Reference, parents: Rows) -> Iterator[RowFilter]:
        """Select the `parents` that a row which is not going refers to, through one link."""
        child = reference.child
        reached = (rows for place in both_places(child) for rows in self._reached.filters_in(place))
        going = [*self._leaving[child], *(rows.outside(self.stay.filters) for rows in reached)]
        stays = partial(self._stays, going)
        yield from with_child(reference, parents, stays)
        if self._deleted_too:

            def record_stays(record: Place) -> Condition:
                return all_rows(child.unlinks).outside(records_about(self.context, rows) for rows in going).test(record)

            yield from with_stored_child(reference, parents, stays, record_stays)

    def _stays(self, going: list[RowFilter], row: Place) -> Condition:
        """A row that the application has marked itself counts as a live one. A blanked parent is erased already."""
        left = is_false(any_of((rows for rows in going if rows.place.moved == row.moved), row))
        if self._deleted_too:
            return sa.and_(left, ~row.is_blanked_parent)
        theirs = ~is_recorded(self.context, row.store.name, row.stamp) if row.store.adopted else sa.false()
        return sa.and_(sa.or_(row.live, theirs), left)


def _among(rows: RowFilter, others: Iterable[RowFilter]) -> Iterator[RowFilter]:
    if here := [each for each in others if each.place is rows.place]:
        yield rows.within(union(here))
