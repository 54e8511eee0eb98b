"""Bring back an owned parent with any row that refers to it, and leave it deleted while none of them returns.

Such a parent went only because nothing referred to it any more. One that a call named, or that a cascade took, is
deleted for a reason of its own, and stays in its deletion as any other row does.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa

from reprieve.errors import UsageError
from reprieve.graph import Rule, reachable
from reprieve.results import Deletion, Origin, State
from reprieve.sql.cascade.app_marks import has_rows_of
from reprieve.sql.cascade.owned import parents_now_or_before, with_child, with_stored_child
from reprieve.sql.cascade.roots import typed_keys, with_keys
from reprieve.sql.cascade.rows import Rows
from reprieve.sql.cascade.walk import Route, RowSet
from reprieve.sql.dialects.values import STAMP, Condition, Stamp, as_time, inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import RecordKey, Reference
from reprieve.sql.storage import ledger
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.storage.unlink import records_about
from reprieve.sql.verbs.restore.handover import HandOver, PlacedLink, parent_stamps
from reprieve.sql.verbs.restore.restore_set import RestoreSet


def add_owned_parents(restoring: RestoreSet) -> None:
    """Add the owned parents that the returning rows refer to, from whichever deletions have them."""
    schema = restoring.context.schema
    pending = list(+restoring.counts) if schema.graph.owned else []
    while pending:
        for reference in schema.parents(pending.pop()):
            parent = reference.parent
            if parent.name in schema.graph.owned and parent.record and not reference.names_deleter:
                before = restoring.counts[parent]
                _add_through(restoring, reference)
                pending += [parent] if restoring.counts[parent] > before else []


def _add_through(restoring: RestoreSet, reference: Reference) -> None:
    context, store = restoring.context, reference.parent
    for place in reference.child.places:
        # This locks the live parents, so that no delete takes one before it can see its returning owner.
        if not (parent_stamps(restoring, PlacedLink(reference, place)) or reference.keeps_unlink_records):
            continue
        for parents in parents_now_or_before(context, reference, restoring.rows(place)):
            if not parents.place.keeps_deleted:
                continue
            select = restoring.others(parents).select(parents.place.stamp).distinct()
            stamps = context.execute(context.current(select)).scalars().all()
            for stamp, entry in ledger.by_stamp(context, stamps).items():
                if entry.state is State.RESTORABLE and entry.origin is Origin.CALL and has_rows_of(entry, store):
                    found = RowSet(context)
                    found.add(_with_stamp(parents, stamp).outside(_named_or_cascaded(context, entry, store)))
                    for rows in found.filters:
                        restoring.take_owned(entry, rows)


def _named_or_cascaded(context: VerbContext, entry: Deletion, store: TableStore) -> list[RowFilter]:
    """Select the rows that a deletion would have taken on its way down to `store`, had no link owned its parent."""

    def cascades(reference: Reference) -> bool:
        return reference.link.effect(entry.cascade) is Rule.CASCADE

    schema, root = context.schema, context.schema.stores.get(entry.table)
    above = reachable([store], lambda child: [each.parent for each in schema.parents(child) if cascades(each)])
    if root is None or root not in above or entry.stamp is None:
        return []
    stamp, reached = entry.stamp, RowSet(context, lambda each: each.places, exact=False)
    route = Route(None, lambda each: cascades(each) and each.child in above, lambda _, rows: _with_stamp(rows, stamp))
    reached.descend(route, _roots(context, entry, root))
    return reached.filters


def _roots(context: VerbContext, entry: Deletion, store: TableStore) -> list[RowFilter]:
    """Select the rows that a deletion named. Where the ledger does not have their keys, any of that table may be."""
    stamp = sa.literal(entry.stamp, STAMP)
    rows = [RowFilter.where(place, lambda row: row.with_stamp(stamp)) for place in store.places]
    if store.name in context.schema.graph.owned:
        entries = ledger.table(context).c
        several = context.execute(sa.select(entries.root_keys).where(entries.id == entry.id)).scalar()
        with suppress(UsageError):
            if keys := typed_keys(store, [entry.key] if entry.key else json.loads(several or "[]")):
                return [each.within(with_keys(each.place, keys)) for each in rows]
    return rows


def leave_unneeded_parents(restoring: RestoreSet, hand_over: HandOver) -> None:
    """Take out of the restore the owned parents whose children have all been handed over, or left."""
    owned = restoring.context.schema.graph.owned
    while owned and (hand_over.handed or restoring.left):
        before = restoring.counts.total()
        for store in (store for store in +restoring.counts if store.name in owned):
            for place in store.places:
                _leave_unneeded(restoring, hand_over, place)
        if restoring.counts.total() == before:
            return


def _leave_unneeded(restoring: RestoreSet, hand_over: HandOver, place: Place) -> None:
    """A parent that came from another deletion goes back there. Any other goes where its last owner has gone."""
    context, store = restoring.context, place.store
    returning, needed, unneeded = (RowSet(context)[place] for _ in range(3))
    returning.add(restoring.rows(place).outside(rows for named in restoring.wanted.asked for rows in named.filters))
    for rows in _needed(restoring, returning) if returning.size else ():
        needed.add(rows)
    if returning.size == needed.size:
        return
    unneeded.add(returning.whole().outside(needed.filters))

    def still_returning(rows: RowFilter) -> RowFilter:
        return rows.narrowed(lambda row: row.stamp == restoring.stamp)

    restoring.give_back(still_returning(unneeded.whole()), only_owned=True)
    owning = [each for each in context.schema.children(store) if each.link.owns]
    for stamp in sorted({*hand_over.handed, *restoring.left}, key=as_time, reverse=True):
        theirs, handed = RowSet(context), hand_over.handed.get(stamp, Counter())
        for reference in owning:
            if handed[reference.child.name] or restoring.left.get(stamp, Counter())[reference.child.name]:
                for rows in _owned_in(reference, unneeded, stamp):
                    theirs.add(still_returning(rows))
        for rows in theirs.filters:
            if handed:
                hand_over.hand_to(stamp, rows)
            else:
                restoring.give_back(still_returning(rows))


def _needed(restoring: RestoreSet, parents: Rows) -> Iterator[RowFilter]:
    """Select the `parents` that a row which will be live refers to, or will refer to again."""
    context = restoring.context

    def will_be_live(row: Place) -> Condition:
        return sa.or_(row.live, row.stamp == restoring.stamp)

    def relinks(record: Place) -> Condition:
        row = record.store.app_table.alias()
        about = RecordKey(record.store).joins(record, row), will_be_live(row)
        in_table = context.current(sa.select(inline(1)).where(*about)).correlate_except(row.source).exists()
        return sa.or_(in_table, records_about(context, restoring.rows(record.store.trash)).test(record))

    for reference in context.schema.children(parents.place.store):
        yield from with_child(reference, parents, will_be_live)
        yield from with_stored_child(reference, parents, will_be_live, relinks)


def _owned_in(reference: Reference, parents: Rows, stamp: Stamp) -> Iterator[RowFilter]:
    """Select the `parents` that have an owner in one deletion."""
    bound = sa.literal(stamp, STAMP)
    for place in reference.child.places:
        owners = RowFilter.where(place, lambda row: row.with_stamp(bound))
        found = parents_now_or_before(parents.context, reference, owners)
        yield from (parents.whole().within(each) for each in found if each.place is parents.place)


def _with_stamp(rows: RowFilter, stamp: Stamp) -> RowFilter:
    return rows.narrowed(lambda row: row.stamp == sa.literal(stamp, STAMP))
