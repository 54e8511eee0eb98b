"""List the events of the outbox, and destroy those that have been acted on."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from reprieve.core.requests import Paging, read_position
from reprieve.results import Event, EventKind, Page, State
from reprieve.sql.dialects.values import as_time, inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.storage import ledger, outbox
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.verbs.erase.compaction import compact


def page(context: VerbContext, paging: Paging) -> Page[Event]:
    events, entries = outbox.table(context), ledger.table(context)
    deletion = sa.select(entries.c.id).where(entries.c.stamp == events.c.stamp).scalar_subquery()
    select = sa.select(events, deletion.label("deletion")).where(
        events.c.id > read_position(paging.after), *_readable(context)
    )
    with context.dialect.escaping(context.connection):
        rows = context.execute(select.order_by(events.c.id).limit(inline(paging.limit + 1))).all()
    return Page(tuple(map(_event, rows[: paging.limit])), str(rows[-2].id) if rows[paging.limit :] else None)


def acknowledge(runner: Runner, ids: Sequence[int]) -> int:
    """Destroy events. With the last of an erase's, its values leave the database's files too, where they can."""

    def destroy(context: VerbContext) -> tuple[int, list[int]]:
        events, count, receipts = outbox.table(context), 0, set[int]()
        for chunk in chunks(ids):
            if context.dialect.can_compact:
                receipts |= _receipts_of(context, events.c.id.in_(chunk))
            count += context.count(events.delete().where(events.c.id.in_(chunk), *_readable(context)))
        finished = sorted(receipt for receipt in receipts if not _has_events(context, receipt))
        for receipt in finished:
            ledger.update(context, receipt, closed_at=None)
        return count, finished

    count, finished = runner.run(destroy, write=True)
    if finished:
        compact(runner, finished[-1])
    return count


def _readable(context: VerbContext) -> list[Any]:
    hidden = context.access.tables_not_fully_readable()
    return [outbox.table(context).c.table_name.not_in(hidden)] if hidden else []


def _receipts_of(context: VerbContext, chosen: Any) -> set[int]:
    entries, events = ledger.table(context).c, outbox.table(context).c
    select = sa.select(entries.id).where(entries.stamp.in_(sa.select(events.stamp).where(chosen)))
    return set(context.execute(select.where(entries.state.concat("") == State.ERASED.value)).scalars())


def _has_events(context: VerbContext, receipt: int) -> bool:
    events = outbox.table(context).c
    stamp = ledger.get(context, receipt).stamp
    return context.execute(sa.select(events.id).where(events.stamp == stamp).limit(inline(1))).first() is not None


def _event(row: Any) -> Event:
    blanked = row.kind == outbox.BLANKED
    kind = EventKind.DESTROYED if blanked else EventKind(row.kind)
    key, values = (json.loads(text, strict=False) for text in (row.row_key, row.row_values))
    return Event(row.id, kind, row.table_name, key, values, row.deletion, as_time(row.created_at), blanked)
