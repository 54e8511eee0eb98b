"""Undo what a job has done below an opened row that turns out not to be its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime

from reprieve.core.requests import RestoreRequest
from reprieve.errors import RestoreRefused
from reprieve.results import Counts, Deletion, Obstacle, State
from reprieve.sql.dialects.values import GONE
from reprieve.sql.jobs.opened import Opened
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage import ledger
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.background.pins_ahead import PinsAhead
from reprieve.sql.verbs.restore import restore_wanted
from reprieve.sql.verbs.restore.restore_set import RestoreSet
from reprieve.sql.verbs.restore.wanted import RowsByKey, Wanted


@dataclass
class _Selected(RowsByKey):
    selecting: Sequence[RowFilter] = ()

    @property
    def filters(self) -> list[RowFilter]:
        return list(self.selecting)


def give_back(ahead: PinsAhead, entry: Deletion, lost: Opened, others: Sequence[Opened], is_gone: bool) -> bool:
    """Restore the job's rows below `lost`, or pass them to the deletion that has taken it.

    If other code has removed it they cannot return. They then get a deletion of their own, and so do not keep the rest
    from being restored. Tell whether that is so.
    """
    context = ahead.context
    context.dialect.serialize(context)
    pin = GONE if is_gone else ahead.true_pin(lost) if lost.record.moves or not lost.exists else None
    with context.dialect.writing(context):
        ahead.make_true(lost, pin)
    children = [rows for rows in ahead.taken_children(lost, pin) if rows.exists(context)]
    selected: list[RowsByKey] = [_Selected(rows.place, ahead.stamp, selecting=[rows]) for rows in children]
    wanted = Wanted(f"Deletion {entry.id}", lost.store.name, rows=selected, emptied=[lost.rows] if pin is None else [])

    def unpin(restoring: RestoreSet) -> None:
        for opened in (each for each in others if each.record.moves):
            ahead.unpin(opened, restoring.includes)

    with _as_restorable(context, entry):
        if pin == GONE:
            _set_apart(context, entry, wanted)
            return True
        restoration = restore_wanted(context, wanted, RestoreRequest(target=(), partial=True), unpin)
    for left in restoration.left:
        if left.cause not in (Obstacle.PARENT_DELETED, Obstacle.PARENT_GONE):
            raise RestoreRefused(
                f"A row of {lost.store.name} no longer belongs to this deletion, so its children have to come back. "
                f"{left.message}"
            )
    return False


def record_apart(context: VerbContext, entry: Deletion, table: str, counts: Counts, stamp: datetime, why: str) -> None:
    """Add a deletion for rows that a job has taken but cannot keep in its own."""
    apart = Deletion(None, table, counts, stamp, roots=counts.get(table, 0), by=entry.by, scope=entry.scope)
    if counts:
        ledger.record(context, replace(apart, cascade=entry.cascade, reason=f"Taken by deletion {entry.id}, {why}"))


def _set_apart(context: VerbContext, entry: Deletion, wanted: Wanted) -> None:
    with context.dialect.writing(context):
        gathered = RestoreSet(context, wanted)  # It gives them a new stamp.
    if counts := dict(+sum(gathered.taken.values(), Counter[str]())):
        why = f"before other code removed their row of {wanted.table}"
        record_apart(context, entry, wanted.rows[0].place.store.name, counts, gathered.now, why)
        gathered.update_ledger(None)


@contextmanager
def _as_restorable(context: VerbContext, entry: Deletion) -> Iterator[None]:
    """Let the block restore rows of an unfinished deletion. No other transaction sees that state."""
    number = entry.id or 0
    ledger.update(context, number, state=State.RESTORABLE.value)
    yield
    emptied = {"counts": "{}"} if ledger.get(context, number).state is State.RESTORED else {}
    ledger.update(context, number, state=entry.state.value, closed_at=None, restored_by=None, **emptied)
