"""Destroy what is due, in batches that are each a transaction.

No batch trusts what an earlier one saw, so a purge can be killed, run twice at once, or raced by a restore.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa

from reprieve.core.holds import refuse_held, refuse_protected
from reprieve.core.requests import PurgeRequest
from reprieve.errors import Refused
from reprieve.results import Purge, State
from reprieve.sql.cascade.held import forget_destroyed
from reprieve.sql.dialects.values import inline
from reprieve.sql.jobs.batch_loop import BatchLoop, Outcome, Position
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.schema.keeping import staying_tables
from reprieve.sql.storage import ledger
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.verbs.destroy import require_visible, with_children
from reprieve.sql.verbs.erase.compaction import compact_if_pending
from reprieve.sql.verbs.purge import ledger_batches, report
from reprieve.sql.verbs.purge.blanked_parents import blanked_parents, tables_with_blanked_parents
from reprieve.sql.verbs.purge.due import Due, DueRows
from reprieve.sql.verbs.purge.failures import BatchAttempt, Failures
from reprieve.sql.verbs.purge.ledger_batches import BatchPosition
from reprieve.sql.verbs.purge.sweep import Sweep, SweepProgress

Result = TypeVar("Result")


def purge(runner: Runner, request: PurgeRequest) -> Purge:
    run = _Run(runner, request)
    return run.read(report.forecast) if request.dry_run else run.purge()


class _Run:
    """One purge. It takes the ledger's entries first, then the rows that have none, and repeats until none can go."""

    def __init__(self, runner: Runner, request: PurgeRequest) -> None:
        self.runner = runner
        self.request = request
        self.loop = BatchLoop(runner, request)
        self.failures = Failures()
        self._due = runner.run(self._begin)
        self._stale = False

    def read(self, query: Callable[[Due], Result]) -> Result:
        def run(context: VerbContext) -> Result:
            context.dialect.disable_jit(context)
            return query(self._due_for(context))

        return self.runner.run(run)

    def purge(self) -> Purge:
        # A row can wait for one of a later deletion, or be moved to a trash table that this pass has finished.
        while True:
            before = self._done()
            self._batches(ledger_batches.purge_ledger_batch, self.read(ledger_batches.start))
            if unrecorded := self.read(Due.tables_with_unrecorded):
                self._batches(partial(_sweep, tables=unrecorded, find=Due.unrecorded), SweepProgress())
            left = self.read(partial(report.remainder, unrecorded=unrecorded, stopped=self.loop.stopped))
            if self.loop.stopped or not left.backlog:
                break
            if self._done() == before:  # Rows of different deletions can refer to each other.
                self._batches(partial(_sweep, tables=list(left.backlog), find=_all_that_is_left), SweepProgress())
                if self._done() == before:
                    break
        if staying_tables(self._due.context.schema) and (tables := self.read(tables_with_blanked_parents)):
            self._batches(partial(_sweep, tables=tables, find=blanked_parents), SweepProgress())
        if not self.loop.stopped:
            self._batches(_scrub_restored, self.read(_restored_to_scrub) or None)
            compact_if_pending(self.runner)
        if self._due.has_row_holds and self.loop.counts:
            self.runner.run(lambda context: forget_destroyed(context, self.loop.counts), write=True)
        result = replace(
            left, counts=dict(self.loop.counts), deletions=self.loop.closed, blanked=dict(self.loop.blanked)
        )
        return self.read(lambda due: report.with_passed_over(due, result, unrecorded))

    def _done(self) -> int:
        return self.loop.counts.total() + self.loop.blanked.total()

    def _begin(self, context: VerbContext) -> Due:
        now = context.verify([])
        require_visible(context, [], ledger=True)
        expect, only = self.request.expect, self.request.deletion
        due = Due(context, self.request, min(now, expect.as_of) if expect and expect.as_of else now, self.failures)
        # An install may have made the skipped tables purgeable since the schema was read.
        context.verify(with_children(context, due.stores_in(due.skipped)))
        if only is not None:
            refuse_held([ledger.get(context, only)], "purge")
            holds, held_rows = due.needed.to_release(context, [only])
            refuse_protected(holds, "purge", held_rows)
            if table := due.failed.get(only):
                raise Refused(f"{due.causes[table]} Then purge again.")
        return due

    def _due_for(self, context: VerbContext) -> Due:
        self._due.attempt = BatchAttempt()
        if self._stale or not self._due.is_current(context):
            self._due, self._stale = Due(context, self.request, self._due.now, self.failures), False
        self._due.context = context
        return self._due

    def _batches(self, batch: Callable[[Due, Position], Outcome[Position]], position: Position | None) -> None:
        self.loop.run(lambda context, at: batch(self._due_for(context), at), position, self._after_failure)

    def _after_failure(self, position: Any, error: Exception) -> Any:
        """Try half as many deletions, until the one that fails is alone. Return where to go on from."""
        attempt = self._due.attempt
        if self.request.deletion is not None or attempt.table is None:
            return None
        if attempt.entries <= 1:
            self.failures.add(attempt, str(error))
            self._stale = True
        half = max(attempt.entries // 2, 1)
        return BatchPosition(position.first, read_ahead=half) if attempt.entries else position


def _all_that_is_left(due: Due) -> DueRows:
    return due.everything(begun=True)


def _sweep(
    due: Due, progress: SweepProgress, *, tables: list[str], find: Callable[[Due], DueRows]
) -> Outcome[SweepProgress]:
    """Destroy a batch of the rows that `find` gives, whichever deletions they are in."""
    room = due.request.batch_size
    due_rows = due.remember(("sweep", find), partial(find, due))
    sweep = Sweep(due, due_rows, room, progress)
    finished = sweep.run(due.stores_in(name for name in tables if name not in due.skipped))
    return Outcome(None if finished else sweep.progress, sweep.counts, worked=sweep.room < room, blanked=sweep.blanked)


def _restored_to_scrub(due: Due, after: int = 0) -> list[int]:
    entries = due.entries
    describes_rows = sa.or_(*(entries[name].is_not(None) for name in ledger.SCRUBBED))
    rows = entries.state == State.RESTORED.value, entries.hold.is_(None), due.old(), describes_rows, entries.id > after
    select = sa.select(entries.id).where(*rows).order_by(entries.id).limit(inline(due.request.batch_size))
    return list(due.context.execute(select).scalars())


def _scrub_restored(due: Due, ids: list[int]) -> Outcome[list[int]]:
    """A restored deletion has no rows to purge, but its entry would go on naming them for ever."""
    for chunk in chunks(ids):
        due.context.execute(due.ledger.update().where(due.entries.id.in_(chunk)).values(ledger.SCRUBBED))
    return Outcome(_restored_to_scrub(due, ids[-1]) or None)
