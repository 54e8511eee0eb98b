"""Take the ledger's due entries a few at a time, oldest first, and keep their state true."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reprieve.results import State
from reprieve.sql.destroy import SCRUBBED
from reprieve.sql.holds import OPEN
from reprieve.sql.purge.cohorts import Cohort, Due, bound
from reprieve.sql.purge.sweep import Sweep
from reprieve.sql.storage import Store
from reprieve.sql.structure import Kind
from reprieve.sql.values import RAW, Condition, as_time, inline

MOST_ENTRIES = 5_000


@dataclass(frozen=True)
class Position:
    """Where the next batch begins. It only saves time: the database alone says what is left."""

    first: datetime
    last: datetime | None = None
    """The end of the wave, once it is begun."""
    done: frozenset[Hashable] = frozenset()
    look: int = 500
    """How many entries to read in order to fill a wave."""


@dataclass
class Outcome:
    """What one batch did. `following` is None after the last."""

    following: Any
    counts: Counter[str] = field(default_factory=Counter)
    closed: int = 0
    worked: bool = False


def start(due: Due) -> Position | None:
    entries = due.entries
    oldest = [sa.select(sa.func.min(entries.stamp)).where(entries.state == state.value) for state in OPEN]
    stamps = due.work.execute(sa.select(*(each.scalar_subquery() for each in oldest))).one()
    first = min(filter(None, stamps), default=None)
    return first and _following(due, entries.stamp >= bound(first), Position.look)


def purge_wave(due: Due, position: Position) -> Outcome:
    """Run one batch of the wave at `position`: one deletion, or as many as fit a batch together."""
    work, entries, room = due.work, due.entries, due.request.batch_size
    size, first, last, expected = _read(due, position, room)
    if not size:
        return Outcome(position.last and _following(due, entries.stamp > bound(position.last), position.look))
    wave = sa.and_(entries.stamp.between(bound(first), bound(last)), due.chosen())
    cohort, stores = due.wave(first, last), due.stores_in(expected)
    if position.last is None:
        _forget_signers(due, wave, stores)
    sweep = Sweep(work, cohort, room, position.done)
    finished = sweep.run(stores)
    # Counts that tally spare a second look for the rows of thousands of small deletions.
    whole = size > 1 and sweep.counts == expected
    left = [] if whole else _stamps_left(due, cohort, stores, None if finished else 1)
    closed = 0
    if finished or not left:
        emptied = sa.and_(wave, entries.stamp.not_in(left)) if left else wave
        closing = {"state": State.PURGED.value, "closed_at": work.dialect.now(work.connection), **SCRUBBED}
        closed = work.count(due.ledger.update().where(emptied).values(closing))
        if closed != size - len(left):  # A delete that began earlier has just been committed into the range.
            raise work.overtaken()
    if left:
        begun = sa.and_(wave, entries.state == State.RESTORABLE.value)
        if work.count(due.ledger.update().where(begun).values(state=State.PURGING.value)) > size - closed:
            raise work.overtaken()
    following: Position | None = Position(first, last, frozenset(sweep.done), position.look)
    if finished or not left:
        following = _following(due, entries.stamp > bound(position.last or last), size + size // 8 + 8)
    return Outcome(following, sweep.counts, closed, sweep.room < room or closed > 0)


def _following(due: Due, later: Condition, look: int) -> Position | None:
    stamp = due.entries.stamp
    select = sa.select(stamp).where(later, stamp <= bound(due.now), due.chosen()).order_by(stamp).limit(inline(1))
    first = due.work.execute(due.work.current(select)).scalar()
    return first and Position(first, look=look)


def _read(due: Due, position: Position, room: int) -> tuple[int, datetime, datetime, Counter[str]]:
    """Return the number of entries in the wave, its first and last stamps, and its rows per table."""
    stamp = due.entries.stamp
    within = stamp.between(bound(position.first), bound(position.last or due.now))
    select = sa.select(sa.type_coerce(stamp, RAW), due.entries.counts).where(within, due.chosen()).order_by(stamp)
    limit = MOST_ENTRIES if position.last else min(4 * position.look, MOST_ENTRIES, room)
    rows = due.work.execute(due.work.current(select.limit(inline(limit)))).all()
    totals: dict[str, int] = {}
    size = 0
    for _, counts in rows:
        if counts not in totals:
            totals[counts] = sum(json.loads(counts).values())
        room -= totals[counts]
        if room < 0 and size and position.last is None:
            break
        size += 1
    expected = Counter[str]()
    for counts, times in Counter(row[1] for row in rows[:size]).items():
        expected.update({name: number * times for name, number in json.loads(counts).items()})
    first, last = (as_time(rows[0][0]), as_time(rows[size - 1][0])) if size else (position.first, position.first)
    return size, first, last, expected


def _stamps_left(due: Due, cohort: Cohort, stores: list[Store], limit: int | None) -> list[Any]:
    """Find which deletions still have rows, or only whether any does."""
    left: set[Any] = set()
    for store in stores:
        # One statement sees a row that a delete is moving to the trash in one place or the other.
        parts = []
        for place in store.places:
            select = sa.select(place.stamp.label("stamp")).where(cohort.part.find(place))
            found = due.work.current(select.limit(inline(limit)) if limit else select.distinct()).subquery()
            parts.append(sa.select(found.c.stamp))
        left.update(due.work.execute(sa.union_all(*parts)).scalars())
        if left and limit:
            break
    return list(left)


def _forget_signers(due: Due, wave: Condition, stores: list[Store]) -> None:
    """Blank `by` where it is a value of the row that was deleted, as when people close their own accounts."""
    work, entries = due.work, due.entries
    signed = sa.and_(wave, entries.roots == inline(1), entries.deleted_by.is_not(None))
    tables = set(work.execute(work.current(sa.select(entries.root_table).where(signed).distinct())).scalars())
    for store in stores:
        names = [name for name, column in store.shape.columns.items() if column.kind in (Kind.TEXT, Kind.UUID)]
        for place in store.places if store.name in tables else ():

            def folded(value: Any) -> Any:
                return work.dialect.comparable(sa.func.lower(work.dialect.as_text(value)))

            own = [folded(place[name]) == folded(entries.deleted_by) for name in names if name != store.deleted_by]
            theirs = sa.exists().where(place.held_by(entries.stamp), sa.or_(sa.false(), *own))
            same = sa.or_(entries.deleted_by == entries.label, theirs.correlate_except(place.source))
            work.execute(
                due.ledger.update().where(signed, entries.root_table == store.name, same).values(deleted_by=None)
            )
