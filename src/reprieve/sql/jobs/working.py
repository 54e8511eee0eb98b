"""Carry out one job on the batch loop: claim it for each batch, size the batches by time, and record a stop."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial

from reprieve.core.observing import Verb
from reprieve.errors import Contention, ReprieveError, Unreachable
from reprieve.results import Deletion, Erasure, Restoration
from reprieve.sql.jobs import records
from reprieve.sql.jobs.batch_loop import BatchLoop, Outcome
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.rules import require_callers_rules
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage.trash_indexes import index_large_trash

BATCH_SECONDS = 0.1
"""How long a batch is meant to last, which is also how long it can keep a writer waiting."""
FIRST_BATCH = 500
LARGEST_BATCH = 100_000
_SMALLEST_BATCH = 50
"""Below this, a batch's time is that of its statements and not of its rows."""


@dataclass
class Done:
    """What one batch did."""

    counts: Counter[str] = field(default_factory=Counter)
    """The rows that it deleted, restored or erased."""
    result: Deletion | Restoration | Erasure | None = None
    """From the last batch only: what the verb would have returned. The job is then removed."""
    full: bool = True
    """Whether it used most of the rows that it was allowed, so that its time says how large the next can be."""
    smallest: int | None = None
    """With fewer rows than this, batches like it would spend nearly all their time reading. None if it cannot tell."""


@dataclass(frozen=True)
class JobKind:
    """How one verb is done in batches."""

    batch: Callable[[VerbContext, JobRecord, int], Done]
    """Works on about this many rows of a claimed job. It may change the job's `position` and `total`."""
    takes_turns: bool
    """Whether each batch takes the lock that restores, erases and purges share. That comes before the job's own."""


@dataclass
class Ending:
    """Why `carry_out` returned. With neither field, the loop has `stopped`, or another worker has or had the job."""

    result: Deletion | Restoration | Erasure | None = None
    error: ReprieveError | None = None
    """What stopped the job. It is recorded, and the same call goes on once its cause is gone."""


def carry_out(loop: BatchLoop, deletion_id: int, verb: Verb, kind: JobKind, largest: int | None) -> Ending:
    """Do a job's batches, of at most `largest` rows, for as long as this worker can claim it."""
    ending, doubled, rested_at = Ending(), False, time.monotonic()

    def batch(context: VerbContext, number: int) -> Outcome[int]:
        nonlocal doubled
        doubled, ending.result = False, None  # An earlier attempt may have failed to commit.
        # A delete that is cancelled in the background leaves a restore's job in its place.
        if (job := records.claim(context, deletion_id)) is None or job.verb is not verb:
            return Outcome(None)
        require_callers_rules(context, job)
        sizing, began = _Sizing(**job.sizing), time.monotonic()
        sizing.rows = min(sizing.rows, largest or LARGEST_BATCH)
        size = max(sizing.rows, min(sizing.smallest, largest or sizing.smallest))
        done = kind.batch(context, job, size)
        seconds = time.monotonic() - began
        if done.result:
            records.remove(context, deletion_id)
            ending.result = done.result
            return Outcome(None, done.counts, closed=1, worked=True)
        job.done, job.seconds = job.done + done.counts.total(), job.seconds + seconds
        job.stopped_because, job.worked_at = None, context.dialect.now(context.connection)
        sizing.smallest = sizing.smallest if done.smallest is None else done.smallest
        job.sizing = asdict(sizing.after(seconds) if done.full and size == sizing.rows else sizing)
        records.save(context, job)
        doubled = job.done.bit_length() > (job.done - done.counts.total()).bit_length()
        return Outcome(number + 1, done.counts, worked=True)

    def between_batches() -> None:
        nonlocal rested_at
        rest = loop.runner.dialect.seconds_for_other_writers
        if rest and time.monotonic() - rested_at >= BATCH_SECONDS / 2:
            loop.runner.sleep(rest)
            rested_at = time.monotonic()
        if doubled:  # Each batch looks in the trash, which must not stay without indexes until the job ends.
            index_large_trash(loop.runner)

    try:
        loop.run(batch, 0, takes_turns=kind.takes_turns, committed=between_batches)
    except (Unreachable, Contention):
        raise
    except ReprieveError as error:
        loop.runner.run(partial(_record_stop, deletion_id, str(error)), write=True)
        return Ending(error=error)
    return ending


def _record_stop(deletion_id: int, cause: str, context: VerbContext) -> None:
    if job := records.claim(context, deletion_id):
        job.stopped_because = cause
        records.save(context, job)


@dataclass
class _Sizing:
    """How many `rows` a job's next batch gets, and how many `times` the usual length it may have."""

    rows: int = FIRST_BATCH
    times: float = 1
    smallest: int = 0
    """See `Done`."""

    def after(self, seconds: float) -> _Sizing:
        """With many tables or a distant server, even the smallest batch is slow. It should then do some real work."""
        twice = 2 * seconds / BATCH_SECONDS
        times = max(twice if self.rows <= _SMALLEST_BATCH else min(self.times, twice), 1)
        return _Sizing(next_size(self.rows, seconds / times, True), times, self.smallest)


def next_size(size: int, seconds: float, full: bool, smallest: int = _SMALLEST_BATCH) -> int:
    """Size the next batch by how long one of `size` took."""
    fitting = int(size * BATCH_SECONDS / max(seconds, 1e-6))
    return max(min(fitting, size * 3 if full else size), min(size, smallest))
