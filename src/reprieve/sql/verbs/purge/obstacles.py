"""What keeps a due row from going: a row that stays and refers to it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from reprieve.results import Blocker
from reprieve.sql.cascade.plans import blocker
from reprieve.sql.cascade.walk import RowSet, both_places, groups_of, is_cyclic
from reprieve.sql.dialects.values import Condition, inline, is_false
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.keeping import can_stay, staying_tables
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter, Test, any_of
from reprieve.sql.verbs.purge.due import DueRows, not_as_join


@dataclass(frozen=True)
class BlockingLink:
    """One link, from the children in one place. `unindexed` means the trash rows that its index leaves out."""

    context: VerbContext
    due_rows: DueRows
    reference: Reference
    child: Place
    unindexed: bool = False

    def joins(self, child: Place, parent: Place) -> Condition:
        joined = self.reference.joins(child, parent)
        if not child.moved:
            clears = self.reference.can_clear and child.store in staying_tables(self.context.schema)
            return sa.and_(joined, ~child.is_blanked_parent) if clears else joined
        if self.reference.keeps:
            return sa.and_(joined, self.reference.indexed(child))
        assert self.due_rows.waits
        reach = self.reference.unindexed(child) if self.unindexed else self.reference.indexed(child)
        return sa.and_(joined, reach, self.due_rows.waits(parent))

    def needs(self, parent: Place, stays: Test | None = None) -> Condition:
        """Select the parents that have a child, or a child that `stays`."""
        child = self.child.alias()
        if self.unindexed:
            return self._needs_unindexed(child, parent, stays(child) if stays else sa.true())
        select = sa.select(inline(1)).select_from(child.source).where(self.joins(child, parent))
        return (
            self.context.current(select.where(stays(child)) if stays else select)
            .correlate_except(child.source)
            .exists()
        )

    def _needs_unindexed(self, child: Place, parent: Place, stays: Condition) -> Condition:
        """Read the children once, by the stamps that moved their parents, since no index finds them one by one."""
        reference, due = self.reference, parent.alias()
        assert self.due_rows.waits
        moves = sa.select(due.move).where(self.due_rows.find(due), self.due_rows.waits(due)).distinct()
        values = reference.pinned_values(child)
        rows = sa.and_(child.with_stamps(moves), reference.unindexed(child), reference.applies(child))
        key_set = KeySet(self.context, [tuple(range(len(values)))])
        if not key_set.fill(columns_of(values).where(rows, stays).distinct()).size:
            return sa.false()
        return sa.and_(self.due_rows.waits(parent), not_as_join(key_set.keys().test(reference.pinned_targets(parent))))


def blocking_links(context: VerbContext, due_rows: DueRows, parent: Place) -> Iterator[BlockingLink]:
    """Yield the ways in which the due rows in one place can be needed."""
    for reference in context.schema.children(parent.store):
        if reference.keeps:
            holds = not (reference.can_clear or parent.moved) and (reference.link.foreign_key or can_stay(parent.store))
            places = both_places(reference.child) if holds else []
            yield from (BlockingLink(context, due_rows, reference, place) for place in places)
        elif not parent.moved and not reference.names_deleter:
            yield BlockingLink(context, due_rows, reference, reference.child.app_table)
        if due_rows.waits and reference.link.needs_live_parent and reference.child.record:
            yield BlockingLink(context, due_rows, reference, reference.child.trash)
            if parent.moved and reference.has_partial_index(reference.child.trash):
                yield BlockingLink(context, due_rows, reference, reference.child.trash, unindexed=True)


def find_stuck(
    context: VerbContext, due_rows: DueRows, stores: Sequence[TableStore], blanked: RowSet | None = None
) -> RowSet:
    """Find the due rows of `stores` that would have to stay even if all the others were destroyed.

    Those in `blanked` are to become blanked parents, and so keep no row that they can lose their reference to.
    """
    stuck = RowSet(context)
    for group in reversed(groups_of(context, stores)):
        while True:
            before = stuck.size
            for place in (place for store in group for place in store.places):
                for blocking in blocking_links(context, due_rows, place):
                    stuck.add(_needed_through(blocking, place, stuck, stores, blanked))
            if stuck.size == before or not is_cyclic(context, group):
                break
    return stuck


def _needed_through(
    blocking: BlockingLink, place: Place, stuck: RowSet, stores: Collection[TableStore], blanked: RowSet | None
) -> RowFilter:
    due_rows, known = blocking.due_rows, list(stuck.filters_in(blocking.child))

    def stays(child: Place) -> Condition:
        refers = blanked.lacks(child) if blanked and blocking.reference.can_clear else sa.true()
        return sa.and_(sa.or_(_not_due(due_rows, stores, child), any_of(known, child)), refers)

    return due_rows.at(place).narrowed(lambda parent: blocking.needs(parent, stays))


def find_blockers(context: VerbContext, due_rows: DueRows, stores: Sequence[TableStore]) -> list[Blocker]:
    """Describe the rows that are not due and refer to rows that are."""
    found: dict[Reference, list[RowFilter]] = {}
    for place in (place for store in stores for place in store.places):
        for blocking in blocking_links(context, due_rows, place):
            if blocking.reference.keeps and can_stay(place.store):
                continue
            child, parent = blocking.child, place.alias()
            refers = sa.exists().where(blocking.joins(child, parent), due_rows.find(parent))
            due: Condition = refers.correlate_except(parent.source)
            due = not_as_join(due) if child.moved else due
            found.setdefault(blocking.reference, []).append(
                RowFilter.fixed(child, due, _not_due(due_rows, stores, child), ~child.is_blanked_parent)
            )
    blockers = ((reference.child, blocker(context, reference, rows)) for reference, rows in found.items())
    return [replace(each, fixed=True, advice=_advice(child)) for child, each in blockers if each]


def _advice(child: TableStore) -> str:
    advice = "Delete or re-point those rows, or purge them if they are deleted, then purge again."
    if not child.has_unmanaged_marks:
        return advice
    return f"{advice} Purge takes rows that the application marked only after `reprieve install --mark {child.name}`."


def _not_due(due_rows: DueRows, stores: Collection[TableStore], place: Place) -> Condition:
    possible = place.store in stores and place.keeps_deleted
    return is_false(due_rows.test(place)) if possible else sa.true()
