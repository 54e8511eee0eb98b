"""The unfinished work that the ledger shows, as jobs: what was left for the background, and what was interrupted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from reprieve.core.pacing import Pace
from reprieve.core.requests import Pacing
from reprieve.dynamodb.storage.changes import Totals
from reprieve.dynamodb.storage.context import VerbContext
from reprieve.dynamodb.storage.ledger import Entry, Phase
from reprieve.dynamodb.storage.writer import CLOSED
from reprieve.dynamodb.verbs.cascade_job import CascadeJob
from reprieve.dynamodb.verbs.erase import finish_erase
from reprieve.dynamodb.verbs.restore import finish_restore
from reprieve.errors import Refused
from reprieve.results import Backlog, Deletion, Erasure, Job, Restoration, Status

_VERBS = {Phase.DELETING: "delete", Phase.RESTORING: "restore", Phase.ERASING: "erase"}


class _Stopped(Exception):
    """The pacing has ended the work between two transactions."""


def unfinished(context: VerbContext, deletion_id: int | None) -> list[Job]:
    if deletion_id is None:
        return _jobs_of(context.ledger.entries())
    entries = context.ledger.find([deletion_id]).values()
    return _jobs_of(context.ledger.entry(each.restoring_with[0]) if each.restoring_with else each for each in entries)


def status(context: VerbContext) -> Status:
    now, rows, deletions, working = context.client.now(), Counter[str](), 0, []
    for entry in context.ledger.entries():
        old = entry.stamp + context.ledger.retention(entry.counts, entry.retention) <= now
        if entry.phase in _VERBS:
            working.append(entry)
        elif entry.phase is Phase.PURGING or (entry.phase is Phase.RESTORABLE and old and entry.hold is None):
            rows.update(entry.counts)
            deletions += 1
    return Status(tuple(_jobs_of(working)), Backlog(dict(rows), deletions))


def advance(
    context: VerbContext, deletion_id: int, batch_size: int | None, pacing: Pacing
) -> Deletion | Restoration | Erasure | None:
    """Work on a job. Return its result if this finishes it, unless the call that began it meant to return that."""
    entry, totals, pace = context.ledger.entry(deletion_id), Counter[tuple[str, str]](), Pace(pacing)
    changed = Counter[str]()

    def between_batches(changes: int) -> None:
        changed[entry.table] += changes
        pace.worked()
        if pacing.progress:
            pacing.progress(dict(changed))
        if not pace.proceed():
            raise _Stopped

    with suppress(_Stopped):
        if entry.phase in _VERBS and pace.proceed():
            result = _finish(replace(context, between_batches=between_batches, batch_size=batch_size), entry, totals)
            return result if totals[CLOSED] and entry.planned is not None else None
    return None


def _finish(context: VerbContext, entry: Entry, totals: Totals) -> Deletion | Restoration | Erasure:
    if entry.phase is Phase.RESTORING:
        totals += finish_restore(context, entry.id)
        return Restoration(dict(entry.planned or {}), tuple(entry.restoring_with))
    if entry.phase is Phase.ERASING:
        receipt = finish_erase(context, entry.id, totals)
        return Erasure(entry.id, receipt.took, receipt.unlinked)
    job = CascadeJob(context, entry)
    job.waits_for_blockers, job.totals = entry.planned is not None, totals
    job.run()
    if job.blockers and job.waits_for_blockers:
        causes = " ".join(map(str, job.blockers))
        raise Refused(f"{causes} Delete or re-point those items, or restore deletion {entry.id}.")
    return context.ledger.as_deletion(job.entry)


def _jobs_of(entries: Iterable[Entry]) -> list[Job]:
    """The deletions that return together are one job, under the newest."""
    return [_job(each) for each in entries if each.phase in _VERBS and each.restoring_with[:1] in ([], [each.id])]


def _job(entry: Entry) -> Job:
    done = sum(entry.took.values()) - (sum(entry.counts.values()) if entry.phase is Phase.RESTORING else 0)
    total = None if entry.planned is None else max(sum(entry.planned.values()), done)
    return Job(
        entry.id, _VERBS[entry.phase], entry.table, entry.label, entry.scope, done, total, None, None, entry.stamp, None
    )
