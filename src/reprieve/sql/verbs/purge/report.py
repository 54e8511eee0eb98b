"""Count what is due, writing nothing: before a purge for a dry run, and after it for the backlog."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import sqlalchemy as sa

from reprieve.results import Blocker, Purge, State
from reprieve.sql.cascade.walk import groups_of
from reprieve.sql.dialects.values import Condition, inline
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage.missing_tables import trash_of_missing_tables
from reprieve.sql.storage.row_filters import RowFilter, count
from reprieve.sql.verbs.destroy import with_children
from reprieve.sql.verbs.purge.adopted import carried_marks
from reprieve.sql.verbs.purge.blanked_parents import find_needed, find_stuck_and_freed
from reprieve.sql.verbs.purge.due import Due
from reprieve.sql.verbs.purge.failures import require_purgeable
from reprieve.sql.verbs.purge.obstacles import find_blockers

_KEPT_BY = "a trigger or a rule that keeps it from being deleted"
_IF_KEPT = "Let this user delete those rows, then purge again."
_IF_FAILED = "Purge again once that is put right."


def forecast(due: Due) -> Purge:
    context, due_rows = due.context, due.everything()
    entries = sa.and_(due.is_open(), due.chosen())
    stores = _parents_first(due, [*_tables_of(due, entries), *(unrecorded := due.tables_with_unrecorded(begun=False))])
    context.verify(with_children(context, stores))
    require_purgeable(context, stores)
    needed = find_needed(due, due_rows, stores)
    stuck, freed = find_stuck_and_freed(due, stores, needed)
    blanked, stuck, staying = stuck.counts - stuck.without(needed).counts, stuck.without(needed), Counter[str]()
    unfinished: set[int] = set()
    for rows in stuck:
        place = rows.place
        staying[place.store.name] += rows.size
        for each in rows.filters:
            stamps = each.select(place.stamp.label("stamp")).distinct().subquery()
            entry = sa.select(due.entries.id).where(due.entries.stamp == stamps.c.stamp, due.chosen())
            ids = sa.select(entry.scalar_subquery()).select_from(stamps).distinct()
            unfinished.update(filter(None, context.execute(ids).scalars()))
    counts = _count_rows(due, stores, begun=False)
    for carried in carried_marks(context, (RowFilter.where(store.trash, due.recorded) for store in stores)).filters:
        uncounted = carried.narrowed(due.left_long_ago).outside([due_rows.at(carried.place)])
        counts[carried.place.store.name] += uncounted.count(context)
    result = Purge(
        counts=dict(counts + freed - staying - blanked),
        blanked=dict(blanked),
        deletions=_count_entries(due, entries) - len(unfinished),
        blockers=tuple(find_blockers(context, due_rows, stores)) if staying else (),
        backlog=dict(staying),
        dry_run=True,
    )
    return with_passed_over(due, result, unrecorded)


def remainder(due: Due, *, unrecorded: list[str], stopped: bool) -> Purge:
    """Find the chosen rows that are still there, and what is in their way."""
    context, entries = due.context, due.entries
    begun, untouched = Counter[str](), Counter[str]()
    left = sa.select(entries.state, entries.counts).where(due.is_open(), due.chosen())
    for state, counts in context.stream(left):
        (begun if state == State.PURGING.value else untouched).update(json.loads(counts))
    stores = _parents_first(due, [*begun, *unrecorded])
    backlog = _count_rows(due, stores, begun=True)
    blockers = []
    if backlog:
        blockers = find_blockers(context, due.everything(), _parents_first(due, [*begun, *untouched, *unrecorded]))
    if backlog and not stopped and not blockers:
        blockers = [
            Blocker(store.name, _KEPT_BY, store.name, rows, (), True, _IF_KEPT)
            for store in stores
            if store.app_table.keeps_deleted and store.info.intercepts("DELETE") and (rows := backlog[store.name])
        ]
    return Purge({}, blockers=tuple(blockers), backlog=dict(backlog + untouched))


def with_passed_over(due: Due, result: Purge, unrecorded: Iterable[str]) -> Purge:
    """Add what purge did not try to destroy, and why."""
    context, entries, needed = due.context, due.entries, due.needed
    held, waiting, stuck, blocked = list[int](), 0, Counter[str](), Counter[str]()
    select = sa.select(entries.id, entries.counts, entries.hold.is_not(None))
    select = select.where(due.is_open(), due.is_due(), ~due.chosen())
    for number, text, on_hold in context.stream(select):
        if on_hold or number in needed.by_holds:
            held.append(number)
        elif number in needed.by_retention:
            waiting += 1
        else:
            counts = json.loads(text)
            stuck.update(counts)
            failed = {*due.skipped, due.failed.get(number)}
            blocked.update({name: rows for name, rows in counts.items() if name in failed})
    for store in due.stores_in(due.skipped.intersection(unrecorded)):
        rows = count(context, map(due.unrecorded().at, store.places))
        stuck[store.name] += rows
        blocked[store.name] += rows
    left_alone = Counter[str]()
    for marks in due.unmanaged_marks():
        left_alone[marks.place.store.name] += marks.count(context)
    failures = (Blocker(name, "", name, rows, (), True, _IF_FAILED, due.causes[name]) for name, rows in blocked.items())
    holds, held_rows = needed.to_release(context, held)
    return replace(
        result,
        blockers=(*result.blockers, *failures),
        backlog=dict(Counter(result.backlog) + stuck),
        held=len(held),
        holds=tuple(sorted({*holds, *(number for number in held if number not in needed.by_holds)})),
        held_rows=held_rows,
        waiting=waiting,
        left_alone=dict(+left_alone),
        as_of=due.now,
    )


def _count_entries(due: Due, entries: Condition) -> int:
    return int(
        due.context.execute(sa.select(sa.func.count(inline(1))).select_from(due.ledger).where(entries)).scalar_one()
    )


def _tables_of(due: Due, entries: Condition) -> set[str]:
    select = sa.select(due.entries.counts).where(entries).distinct()
    return {name for (counts,) in due.context.stream(select) for name in json.loads(counts)}


def _parents_first(due: Due, tables: Iterable[str]) -> list[TableStore]:
    return [
        store for group in groups_of(due.context, due.stores_in(sorted(set(tables) - due.skipped))) for store in group
    ]


def _count_rows(due: Due, stores: list[TableStore], *, begun: bool) -> Counter[str]:
    due_rows = due.everything(begun=begun)
    counts = Counter({store.name: count(due.context, map(due_rows.at, store.places)) for store in stores})
    for place in trash_of_missing_tables(due.context):
        counts[place.store.name] = RowFilter.fixed(place, due.recorded(place, begun=begun)).count(due.context)
    return +counts
