"""Describe the unfinished jobs, and carry one out whatever its verb."""

from __future__ import annotations

from reprieve.core.observing import Verb
from reprieve.core.requests import Pacing
from reprieve.errors import NotFound
from reprieve.results import Deletion, Erasure, Job, Restoration
from reprieve.sql.jobs import records
from reprieve.sql.jobs.batch_loop import BatchLoop
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.working import JobKind, carry_out
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.storage import ledger
from reprieve.sql.verbs.background.deleting import DELETING
from reprieve.sql.verbs.background.erasing import ERASING
from reprieve.sql.verbs.erase.compaction import compact
from reprieve.sql.verbs.restore_job import deletions_of
from reprieve.sql.verbs.restore_job.batches import RESTORING

KINDS: dict[Verb, JobKind] = {Verb.RESTORE: RESTORING, Verb.DELETE: DELETING, Verb.ERASE: ERASING}


def jobs(context: VerbContext, deletion_id: int | None) -> list[Job]:
    """List the jobs whose entries this user may see, oldest first."""
    found = []
    for record in records.unfinished(context):
        if deletion_id is not None and deletion_id not in deletions_of(record):
            continue
        try:
            found.append(_describe(record, ledger.get(context, record.deletion)))
        except NotFound:
            continue
    return found


def advance(
    runner: Runner, job: Job, batch_size: int | None, pacing: Pacing
) -> Deletion | Restoration | Erasure | None:
    """Work on a job. Return its result if this finishes it, and raise what stops it."""
    verb = Verb(job.verb)
    ending = carry_out(BatchLoop(runner, pacing), job.deletion, verb, KINDS[verb], batch_size)
    if ending.error:
        raise ending.error
    if isinstance(ending.result, Erasure):
        compact(runner, job.deletion)
    return ending.result


def _describe(record: JobRecord, entry: Deletion) -> Job:
    total = None if record.total is None else max(record.total, record.done)
    seconds_left = (total - record.done) * record.seconds / record.done if total and record.done else None
    return Job(
        record.deletion,
        record.verb.value,
        entry.table,
        entry.label,
        entry.scope,
        record.done,
        total,
        seconds_left,
        record.stopped_because,
        record.created_at,
        record.worked_at,
    )
