"""Leave as blanked parents the due rows that kept rows need, and find those that nothing needs any more."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from reprieve.sql.cascade.walk import RowSet, groups_of, is_cyclic
from reprieve.sql.dialects.values import ERASED, STAMP, Condition, is_false
from reprieve.sql.schema.keeping import staying_tables
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage.row_filters import RowFilter, any_of
from reprieve.sql.verbs.blanking import clear_kept_references, leave_as_blanked_parents
from reprieve.sql.verbs.destroy import clear
from reprieve.sql.verbs.purge.due import Due, DueRows
from reprieve.sql.verbs.purge.obstacles import BlockingLink, blocking_links, find_stuck


def blanked_parents(due: Due) -> DueRows:
    """Return them all, but for those that are in the trash with a deletion that can still bring them back."""

    def can_go(place: Place) -> Condition:
        return ~due.has_entry(place.move, sa.and_(due.is_open(), ~due.chosen())) if place.moved else sa.true()

    return DueRows(
        lambda place: sa.and_(place.with_stamp(sa.literal(ERASED, STAMP)), can_go(place)),
        lambda place: sa.and_(place.is_blanked_parent, can_go(place)),
        lambda place: place.is_blanked_parent,
        are_blanked=True,
    )


def tables_with_blanked_parents(due: Due) -> list[str]:
    stores, rows = (each for each in staying_tables(due.context.schema) if due.has_trash(each)), blanked_parents(due)
    found = (store.name for store in stores if any(rows.at(place).exists(due.context) for place in store.places))
    return [name for name in found if name not in due.skipped]


def leave_needed(due: Due, due_rows: DueRows, group: Sequence[TableStore], room: int) -> Counter[str]:
    """Make blanked parents of up to `room` of the due rows, and count them."""
    context, counts = due.context, Counter[str]()
    while True:
        before = counts.total()
        for store in group:
            for rows in _needed(due, due_rows, store, RowSet(context)):
                staying = RowSet(context)
                if counts.total() < room:
                    staying.add(rows, room - counts.total())
                if staying.size:
                    counts[store.name] += staying.size
                    leave_as_blanked_parents(staying)
                    clear_kept_references(staying)
                    for reference in (each for each in context.schema.children(store) if each.names_deleter):
                        clear(staying, reference, RowSet(context))
        if counts.total() == before or not is_cyclic(context, group):
            return counts


def find_needed(due: Due, due_rows: DueRows, stores: Sequence[TableStore]) -> RowSet:
    """Find the due rows that `leave_needed` would come to, without writing."""
    found = RowSet(due.context)
    for group in reversed(groups_of(due.context, stores)):
        while True:
            before = found.size
            for rows in [rows for store in group for rows in _needed(due, due_rows, store, found)]:
                found.add(rows)
            if found.size == before or not is_cyclic(due.context, group):
                break
    return found


def find_stuck_and_freed(due: Due, stores: Sequence[TableStore], needed: RowSet) -> tuple[RowSet, Counter[str]]:
    """Find the due rows that cannot go, and count the blanked parents that can once the others have gone."""
    context, rows, parents = due.context, due.everything(), blanked_parents(due)
    if not (holding := due.stores_in(tables_with_blanked_parents(due))):
        return find_stuck(context, rows, stores, needed), Counter()

    def either(place: Place) -> Condition:
        return sa.or_(rows.test(place) if place.store in stores else sa.false(), parents.test(place))

    stuck = find_stuck(
        context, replace(rows, find=either, test=either), list(dict.fromkeys([*stores, *holding])), needed
    )
    every = RowSet(context)
    for place in (place for store in holding for place in store.places):
        every.add(parents.at(place))
    return stuck.without(every), every.without(stuck).counts


def _needed(due: Due, due_rows: DueRows, store: TableStore, also: RowSet) -> Iterator[RowFilter]:
    """Select, link by link, the due rows that a kept row or a blanked parent refers to. Those in `also` count as such.

    A kept row that is due itself does not count: its parent waits for it.
    """
    staying, everything = staying_tables(due.context.schema), due.everything()

    def stays(blocking: BlockingLink, known: list[RowFilter], child: Place) -> Condition:
        if blocking.reference.keeps:
            can_be_due = child.store.record and child.keeps_deleted
            return sa.or_(is_false(everything.test(child)), any_of(known, child)) if can_be_due else sa.true()
        return sa.or_(child.is_blanked_parent, any_of(known, child))

    for blocking in blocking_links(due.context, due_rows, store.app_table) if store in staying else ():
        link = blocking.reference
        if link.keeps or (link.child in staying and not link.can_clear and not blocking.child.moved):
            test = partial(stays, blocking, list(also.filters_in(blocking.child)))
            yield due_rows.at(store.app_table).narrowed(partial(blocking.needs, stays=test))
