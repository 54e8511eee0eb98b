"""Count what is due, writing nothing: before a purge for a dry run, and after it for the backlog."""

from __future__ import annotations

import json
from collections import Counter

import sqlalchemy as sa

from reprieve.results import Blocker, Purge, State
from reprieve.sql.destroy import require_visible, with_children
from reprieve.sql.purge.cohorts import Due
from reprieve.sql.purge.obstacles import find_blockers, find_stuck
from reprieve.sql.rowsets import count, groups_of
from reprieve.sql.storage import Store
from reprieve.sql.values import Condition, inline


def forecast(due: Due) -> Purge:
    work, cohort = due.work, due.everything()
    stores = _stores(due, due.chosen())
    work.verify(with_children(work, stores))
    work.schema.require_in_step(with_children(work, stores))
    require_visible(work, with_children(work, (store for store in stores if store.marker)))
    stuck, staying = find_stuck(work, cohort, stores), Counter[str]()
    unfinished: set[int] = set()
    for rows in stuck:
        place = rows.place
        staying[place.store.name] += rows.size
        for part in rows.parts:
            entries = sa.select(due.entries.id).where(due.entries.stamp == place.stamp, part.find(place), due.chosen())
            unfinished.update(work.execute(entries.distinct()).scalars())
    return Purge(
        counts=dict(_count_rows(due, stores, begun=False) - staying),
        deletions=_count_entries(due, due.chosen()) - len(unfinished),
        blockers=tuple(find_blockers(work, cohort, stores)) if staying else (),
        held=count_held(due),
        backlog=dict(staying),
        dry_run=True,
    )


def remainder(due: Due, *, stopped: bool) -> tuple[Counter[str], list[Blocker]]:
    """Return the due rows that are still there, and what is in their way."""
    work, entries = due.work, due.entries
    begun = sa.and_(due.chosen(), entries.state == State.PURGING.value)
    stores = _stores(due, begun)
    backlog = _count_rows(due, stores, begun=True)
    blockers = find_blockers(work, due.everything(), _stores(due, due.chosen())) if backlog else []
    if backlog and not stopped and not blockers:
        blockers = [
            Blocker(store.name, "a trigger or a rule that keeps it from being deleted", store.name, rows, fixed=True)
            for store in stores
            if store.marker and store.shape.intercepts("DELETE") and (rows := backlog[store.name])
        ]
    untouched = sa.select(entries.counts).where(due.chosen(), entries.state == State.RESTORABLE.value)
    for counts in work.execute(untouched.execution_options(yield_per=10_000)).scalars():
        backlog.update(json.loads(counts))
    return backlog, blockers


def count_held(due: Due) -> int:
    return _count_entries(due, sa.and_(due.but_for_holds(), due.entries.hold.is_not(None)))


def _count_entries(due: Due, entries: Condition) -> int:
    return int(
        due.work.execute(sa.select(sa.func.count(inline(1))).select_from(due.ledger).where(entries)).scalar_one()
    )


def _stores(due: Due, entries: Condition) -> list[Store]:
    """Return the tables that these entries or strays have rows in, parents first."""
    names: set[str] = set()
    select = sa.select(due.entries.counts).where(entries).distinct().execution_options(yield_per=10_000)
    for counts in due.work.execute(select).scalars():
        names.update(json.loads(counts))
    groups = groups_of(due.work, [*due.stores_in(sorted(names)), *due.stores_with_strays()])
    return [store for group in groups for store in group]


def _count_rows(due: Due, stores: list[Store], *, begun: bool) -> Counter[str]:
    find = due.everything(begun=begun).part.find
    return +Counter({store.name: sum(count(due.work, at, find(at)) for at in store.places) for store in stores})
