"""Count what is due, writing nothing: before a purge for a dry run, and after it for the backlog."""

from __future__ import annotations

import json
from collections import Counter

import sqlalchemy as sa

from reprieve.results import Blocker, Purge, State
from reprieve.sql.destroy import with_children
from reprieve.sql.purge.cohorts import Due
from reprieve.sql.purge.obstacles import find_blockers, find_stuck, require_purgeable
from reprieve.sql.rowsets import count, groups_of
from reprieve.sql.storage import Store
from reprieve.sql.values import Condition, inline
from reprieve.sql.vanished import vanished_trash

_LET_GO = "Let this user delete those rows, then purge again."


def forecast(due: Due) -> Purge:
    work, cohort = due.work, due.everything()
    entries = sa.and_(due.is_open(), due.chosen())
    stores = _stores(due, entries, due.stores_with_strays())
    work.verify(with_children(work, stores))
    require_purgeable(work, stores)
    stuck, staying = find_stuck(work, cohort, stores), Counter[str]()
    unfinished: set[int] = set()
    for rows in stuck:
        place = rows.place
        staying[place.store.name] += rows.size
        for part in rows.parts:
            stamps = sa.select(place.stamp.label("stamp")).where(part.find(place)).distinct().subquery()
            entry = sa.select(due.entries.id).where(due.entries.stamp == stamps.c.stamp, due.chosen())
            ids = sa.select(entry.scalar_subquery()).select_from(stamps).distinct()
            unfinished.update(filter(None, work.execute(ids).scalars()))
    return Purge(
        counts=dict(_count_rows(due, stores, begun=False) - staying),
        deletions=_count_entries(due, entries) - len(unfinished),
        blockers=tuple(find_blockers(work, cohort, stores)) if staying else (),
        held=count_held(due),
        backlog=dict(staying),
        dry_run=True,
    )


def remainder(due: Due, *, strays: list[str], stopped: bool) -> tuple[Counter[str], list[Blocker]]:
    """Return the due rows that are still there, and what is in their way."""
    work, entries = due.work, due.entries
    begun = sa.and_(due.chosen(), entries.state == State.PURGING.value)
    stores = _stores(due, begun, due.stores_in(strays))
    backlog = _count_rows(due, stores, begun=True)
    blockers = []
    if backlog:
        blockers = find_blockers(work, due.everything(), _stores(due, sa.and_(due.is_open(), due.chosen()), stores))
    if backlog and not stopped and not blockers:
        blockers = [
            Blocker(
                store.name, "a trigger or a rule that keeps it from being deleted", store.name, rows, (), True, _LET_GO
            )
            for store in stores
            if store.marker and store.shape.intercepts("DELETE") and (rows := backlog[store.name])
        ]
    untouched = sa.select(entries.counts).where(due.chosen(), entries.state == State.RESTORABLE.value)
    for counts in work.execute(untouched.execution_options(yield_per=10_000)).scalars():
        backlog.update(json.loads(counts))
    return backlog, blockers


def count_held(due: Due) -> int:
    return _count_entries(due, sa.and_(due.is_open(), due.but_for_holds(), due.entries.hold.is_not(None)))


def _count_entries(due: Due, entries: Condition) -> int:
    return int(
        due.work.execute(sa.select(sa.func.count(inline(1))).select_from(due.ledger).where(entries)).scalar_one()
    )


def _stores(due: Due, entries: Condition, also: list[Store]) -> list[Store]:
    """Return the tables that these entries have rows in, and `also`, parents first."""
    names: set[str] = set()
    select = sa.select(due.entries.counts).where(entries).distinct().execution_options(yield_per=10_000)
    for counts in due.work.execute(select).scalars():
        names.update(json.loads(counts))
    groups = groups_of(due.work, [*due.stores_in(sorted(names)), *also])
    return [store for group in groups for store in group]


def _count_rows(due: Due, stores: list[Store], *, begun: bool) -> Counter[str]:
    find = due.everything(begun=begun).part.find
    counts = Counter({store.name: sum(count(due.work, at, find(at)) for at in store.places) for store in stores})
    for place in vanished_trash(due.work):
        counts[place.store.name] = count(due.work, place, due.recorded(place, begun=begun))
    return +counts
