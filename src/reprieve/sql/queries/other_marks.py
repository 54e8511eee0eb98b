"""The marks that other code has left, described as deletions with no id."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa

from reprieve.results import Deletion, RowRef, format_key
from reprieve.sql.cascade.app_marks import is_recorded
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import EARLIEST, LATEST, STAMP, Condition, Expression, Stamp, as_time, inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place
from reprieve.sql.storage import ledger
from reprieve.sql.storage.key_sets import TABLES_PER_STATEMENT, chunks

_WIDEST_OFFSET = timedelta(hours=15)
_SINCE, _BEFORE, _LOW, _HIGH = (sa.bindparam(name, type_=STAMP) for name in ("since", "before", "low", "high"))
"""A range of time, and the range of stored values that has to be read for it."""
_LOW_WITH_T, _HIGH_WITH_T = (sa.bindparam(name, type_=STAMP) for name in ("low_with_t", "high_with_t"))
"""The range of the last day's text that has a T before its time, and so sorts after all that has a space."""

Marks = dict[Place, dict[Stamp, datetime]]
"""The time that each stamp stands for."""


def marked_by_others(
    context: VerbContext, table: str | None, since: datetime | None, before: datetime | None, limit: int
) -> list[Deletion]:
    """Return the newest, each with the rows that have its time."""
    stores = [store for store in context.schema.installed if store.may_have_marks and table in (None, store.name)]
    unreadable = context.dialect.unreadable_tables(context) if stores else ()
    names = (store.name for store in stores if store.name not in unreadable)
    order = (name for group in context.schema.graph.groups(names) for name in group)
    places = [place for name in order for place in context.schema.stores[name].places]
    since, before = (min(max(time, EARLIEST), LATEST) for time in (since or EARLIEST, before or LATEST))
    marks = _newest(context, places, since, before, limit, False)
    if not context.dialect.orders_stamps:  # Those may not be the newest, but they say how far back to look.
        times = _times(marks, limit)
        marks = _newest(context, places, times[-1] if len(times) == limit else since, before, limit, True)
    counts: dict[datetime, Counter[str]] = defaultdict(Counter)
    roots: dict[datetime, RowRef] = {}
    listed = set(_times(marks, limit))
    for place, stamps in marks.items():
        sizes = _count(context, place, [stamp for stamp, time in stamps.items() if time in listed])
        alone = [stamp for stamp, size in sizes.items() if size == 1 and stamps[stamp] not in counts]
        roots |= {stamps[stamp]: row for stamp, row in _name(context, place, alone).items()}
        for stamp, size in sizes.items():
            counts[stamps[stamp]][place.store.name] += size
    return [_entry(context, time, counts[time], roots.get(time)) for time in sorted(counts, reverse=True)]


def _times(marks: Marks, limit: int) -> list[datetime]:
    return sorted({time for times in marks.values() for time in times.values()}, reverse=True)[:limit]


def _newest(
    context: VerbContext, places: Sequence[Place], since: datetime, before: datetime, limit: int, by_time: bool
) -> Marks:
    """Read the stamps that have no ledger entry: each place's last as they are stored, or its newest `by_time`."""
    bounds: dict[str, Stamp] = {"since": since, "before": before, "low": since, "high": before}
    if by_time:  # Text may have any offset.
        high = as_time(before) + _WIDEST_OFFSET
        day = high.astimezone(UTC).date()
        bounds |= {"low": since - _WIDEST_OFFSET, "high": high, "low_with_t": f"{day}T", "high_with_t": f"{day}U"}
    marks: Marks = {place: {} for place in places}
    for some in chunks(places, TABLES_PER_STATEMENT):
        select = context.cached(
            ("other marks", *some, limit, by_time, context.joined), partial(_select, context, some, limit, by_time)
        )
        for number, stamp, time in context.execute(select, bounds):
            marks[some[number]][stamp] = as_time(time)
    return marks


def _select(context: VerbContext, places: Sequence[Place], limit: int, by_time: bool) -> Any:
    def unrecorded(number: int, place: Place, value: Expression, by_time: bool) -> Select:
        stamp, entries = place.as_stamp(value), ledger.table(context)
        time = context.dialect.sortable(stamp)
        # As a join, this could be planned to read the whole ledger, or every stamp before the first is returned.
        entry = sa.select(inline(1)).where(entries.c.stamp == stamp).correlate_except(entries).scalar_subquery()
        recorded = is_recorded(context, place.store.name, stamp) if place.store.adopted else entry.is_not(None)
        select = sa.select(inline(number).label("place"), stamp.label("stamp"), time.label("time"))
        select = select.where(time >= _SINCE, time < _BEFORE, ~recorded)
        return sa.select((select.order_by(time.desc()) if by_time else select).limit(inline(limit)).subquery())

    parts, ranges = [], [(_LOW, _HIGH), (_LOW_WITH_T, _HIGH_WITH_T)] if by_time else [(_LOW, _HIGH)]
    for number, place in enumerate(places):
        for low, high in ranges:
            if context.dialect.steps_through_indexes and (column := place.indexed_stamps) is not None:
                parts.append(unrecorded(number, place, _stepping(place, low, high, column), by_time))
            else:
                stored = place.find_stamps(partial(_in_range, place, low, high))
                parts.append(unrecorded(number, place, _grouped(place, stored), True))
        if by_time:
            numbers = place.find_stamps(lambda column: column < sa.literal_column("''"))
            parts.append(unrecorded(number, place, _grouped(place, numbers), True))
    return sa.union_all(*parts)


def _in_range(place: Place, low: Expression, high: Expression, column: Expression) -> Condition:
    return sa.and_(column >= place.stored(low), column < place.stored(high))


def _grouped(place: Place, condition: Condition) -> Expression:
    return sa.select(place.stamp_column).where(condition).group_by(place.stamp_column).subquery().c[0]


def _stepping(place: Place, low: Expression, high: Expression, column: Expression) -> Expression:
    """Step back through an index from one stamp to the next, whatever number of rows each has, as far as is asked."""

    def last_before(bound: Expression) -> Expression:
        earlier = sa.select(column).where(column < bound).order_by(column.desc()).limit(inline(1))
        return earlier.correlate_except(column.table).scalar_subquery()

    steps = sa.select(last_before(place.stored(high)).label("value")).cte(recursive=True)
    return steps.union_all(sa.select(last_before(steps.c.value)).where(steps.c.value >= place.stored(low))).c.value


def _has(place: Place, stamps: Sequence[Stamp]) -> Condition:
    return place.with_stamps([place.stored(sa.literal(stamp, STAMP)) for stamp in stamps])


def _count(context: VerbContext, place: Place, stamps: Sequence[Stamp]) -> dict[Stamp, int]:
    if not stamps:
        return {}
    column = place.stamp_column
    sizes = sa.select(column, sa.func.count()).where(_has(place, stamps)).group_by(column).subquery()
    return {row[0]: row[1] for row in context.execute(sa.select(place.as_stamp(sizes.c[0]), sizes.c[1]))}


def _name(context: VerbContext, place: Place, stamps: Sequence[Stamp]) -> dict[Stamp, RowRef]:
    if not (stamps and place.store.key):
        return {}
    select = sa.select(place.stamp, *place.columns(place.store.naming)).where(_has(place, stamps))
    with context.dialect.escaping(context.connection):
        return {stamp: place.store.ref(values) for stamp, *values in context.execute(select)}


def _entry(context: VerbContext, time: datetime, counts: Counter[str], root: RowRef | None) -> Deletion:
    table = next(iter(counts))
    key, label = (format_key(root.key), root.label) if root and counts[table] == 1 else (None, None)
    deletion = Deletion(None, table, dict(counts), time, roots=counts[table], key=key, label=label)
    purged = not all(context.schema.stores[name].has_unmanaged_marks for name in counts)
    return ledger.with_purge_date(context, deletion) if purged else deletion
