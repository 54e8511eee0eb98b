"""Take the ledger's due entries a few at a time, oldest first, and update their state."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import sqlalchemy as sa

from reprieve.results import State
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import Condition, Expression, inline
from reprieve.sql.jobs.batch_loop import Outcome
from reprieve.sql.schema.keeping import is_account
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage.ledger import OPEN, SCRUBBED
from reprieve.sql.storage.missing_tables import trash_of_missing_tables
from reprieve.sql.verbs.destroy import address_columns
from reprieve.sql.verbs.purge.adopted import give_up_carried_marks
from reprieve.sql.verbs.purge.due import Due, DueRows
from reprieve.sql.verbs.purge.sweep import Sweep, SweepProgress

MOST_ENTRIES = 5_000
_ALL = 2**31 - 1
_LIMIT = sa.bindparam("reprieve_limit", type_=sa.Integer)


@dataclass(frozen=True)
class BatchPosition:
    """Where the next batch begins. It only saves time: the database alone says what is left."""

    first: datetime
    last: datetime | None = None
    """The stamp of the last of the entries that are being purged together, once they are begun."""
    progress: SweepProgress = field(default_factory=SweepProgress)
    destroyed: int = 0
    read_ahead: int = 500
    """How many entries to read in order to fill a batch."""


@dataclass(frozen=True)
class _Entries:
    """The entries that are purged together: one deletion, or as many as fit a batch.

    `with_by` has the root tables of those with one root and a `by`.
    """

    first: datetime
    last: datetime
    size: int
    lowest_id: int
    counts: Counter[str]
    with_by: set[str]


def start(due: Due) -> BatchPosition | None:
    """Return the position of the oldest entry that is due."""
    entries = due.entries
    oldest = [sa.select(sa.func.min(entries.stamp)).where(entries.state == state.value) for state in OPEN]
    stamps = due.context.execute(sa.select(*(each.scalar_subquery() for each in oldest))).one()
    first = min(filter(None, stamps), default=None)
    return first and _following(due, first - timedelta.resolution, BatchPosition.read_ahead)


def purge_ledger_batch(due: Due, position: BatchPosition) -> Outcome[BatchPosition]:
    """Destroy up to a batch of the rows of the entries at `position`, and close those that have none left."""
    context, room = due.context, due.request.batch_size
    batch = _read(due, position)
    if batch is None:
        return Outcome(_following(due, position.last, position.read_ahead) if position.last else None)
    due.set_range(batch.first, batch.last)
    due.attempt.entries, due.attempt.lowest_id = batch.size, batch.lowest_id
    single = batch.first == batch.last
    due_rows = due.remember(("ledger batch", single), lambda: due.of_entries(single=single))
    stores = due.stores_in(batch.counts)
    for store in due.stores_in(batch.with_by) if position.last is None else ():
        if is_account(context.schema, store):
            context.execute(due.remember(("forget by", store), partial(_forgetting_by, due, store)))
    if position.last is None:
        give_up_carried_marks(context, (due_rows.at(store.trash) for store in stores))
    sweep = Sweep(due, due_rows, room, position.progress, large=batch.counts.total() > room)
    missing = [place for place in trash_of_missing_tables(context) if place.store.name in batch.counts]
    finished = sweep.run(stores, missing)
    destroyed, closed = position.destroyed + sweep.counts.total(), 0
    if batch.size > 1 and sweep.counts == batch.counts:  # There is no need to look for the rows of so many stamps.
        finished, closed = True, _close(due, batch, [])
    elif finished or destroyed == batch.counts.total():
        closed = _close(due, batch, _stamps_left(due, due_rows, [*stores, *(place.store for place in missing)]))
        finished = finished or closed == batch.size
    if closed < batch.size and (position.last is None or not single):
        begin = due.ledger.update().where(due.in_range()).values(state=State.PURGING.value)
        if context.count(begin) > batch.size - closed:
            raise context.concurrent_change_error()
    if finished:  # Read about as many entries as would have filled this batch.
        filling = batch.size * room // max(batch.counts.total(), 1)
        read_ahead = max(min(filling, 8 * batch.size), 8)
        following = _following(due, position.last or batch.last, read_ahead)
    else:
        following = BatchPosition(batch.first, batch.last, sweep.progress, destroyed, position.read_ahead)
    return Outcome(following, sweep.counts, closed, sweep.room < room or closed > 0, sweep.blanked)


def _close(due: Due, batch: _Entries, unfinished: list[Any]) -> int:
    """Record as purged the entries whose stamps are not `unfinished`, and return how many those are."""
    context = due.context
    closing = due.remember(
        "close", lambda: due.ledger.update().where(due.in_range()).values(state=State.PURGED.value, **SCRUBBED)
    )
    emptied = closing.where(due.entries.stamp.not_in(unfinished)) if unfinished else closing
    closed = context.count(emptied, {"closed_at": context.dialect.now(context.connection)})
    if closed != batch.size - len(unfinished):  # An earlier delete has just been committed into the range.
        raise context.concurrent_change_error()
    return closed


def _following(due: Due, after: datetime, read_ahead: int) -> BatchPosition | None:
    stamp = due.entries.stamp
    due.set_range(after + timedelta.resolution, due.now)
    select = due.remember(
        "next", lambda: due.current(sa.select(stamp).where(due.in_range()).order_by(stamp).limit(inline(1)))
    )
    first = due.context.execute(select).scalar()
    return first and BatchPosition(first, read_ahead=read_ahead)


def _read(due: Due, position: BatchPosition) -> _Entries | None:
    """Add up the entries that were begun, or else as many of the next ones as fit a batch."""
    due.set_range(position.first, position.last or due.now)
    if position.last:
        return _add_up(due, _ALL)
    batch, room = _add_up(due, min(position.read_ahead, MOST_ENTRIES)), due.request.batch_size
    while batch and batch.size > 1 and batch.counts.total() > room:
        batch = _add_up(due, max(batch.size * room // batch.counts.total(), 1))
    return batch


def _add_up(due: Due, limit: int) -> _Entries | None:
    """Have the database group the first entries of the range by their counts, which small deletions often share."""

    def build() -> Select:
        entries = due.entries
        with_by = sa.case((_has_one_root_and_by(due), entries.root_table)).label("with_by")
        select = sa.select(entries.id, entries.stamp, entries.counts, with_by).where(due.in_range())
        some = due.current(select.order_by(entries.stamp).limit(_LIMIT)).subquery().c
        totals = sa.func.count(), sa.func.min(some.stamp), sa.func.max(some.stamp), sa.func.min(some.id)
        return sa.select(some.counts, some.with_by, *totals).group_by(some.counts, some.with_by)

    if not (groups := due.context.execute(due.remember("read", build), {_LIMIT.key: limit}).all()):
        return None
    texts, with_by, sizes, firsts, lasts, ids = zip(*groups, strict=True)
    counts, size = Counter[str](), sum(sizes)
    for text, times in zip(texts, sizes, strict=True):
        counts.update({name: number * times for name, number in json.loads(text).items()})
    return _Entries(min(firsts), max(lasts), size, min(ids), counts, set(with_by) - {None})


def _stamps_left(due: Due, due_rows: DueRows, stores: list[TableStore]) -> list[Any]:
    """Return the stamps that still have rows."""
    left: set[Any] = set()
    for store in stores:
        # One statement sees a row that a delete is moving to the trash in one place or the other.
        found = [sa.select(at.stamp.label("stamp")).where(due_rows.find(at)).distinct() for at in store.places]
        both = sa.union_all(*(sa.select(due.current(select).subquery()) for select in found))
        left.update(due.context.execute(both).scalars())
    return list(left)


def _has_one_root_and_by(due: Due) -> Condition:
    return sa.and_(due.entries.roots == inline(1), due.entries.deleted_by.is_not(None))


def _forgetting_by(due: Due, store: TableStore) -> sa.Update:
    """Blank `by` where people closed their own accounts: it is the row's key, its address or a personal value."""
    dialect, entries = due.context.dialect, due.entries

    def folded(value: Expression) -> Expression:
        return dialect.exact_form(sa.func.lower(dialect.as_text(value)))

    personal, is_address = store.table.personal, entries.deleted_by.like("_%@_%._%")
    names = dict.fromkeys([*address_columns(due.context, store), *personal])
    own = [entries.deleted_by == entries.root_key]
    for place in store.places if names else ():
        same = (
            sa.and_(folded(place[name]) == folded(entries.deleted_by), sa.true() if name in personal else is_address)
            for name in names
        )
        own.append(sa.exists().where(place.with_stamp(entries.stamp), sa.or_(*same)).correlate_except(place.source))
    rows = due.in_range(), _has_one_root_and_by(due), entries.root_table == store.name, sa.or_(*own)
    return due.ledger.update().where(*rows).values(deleted_by=None)
