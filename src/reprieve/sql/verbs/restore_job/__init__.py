"""Begin a restore in the background, or go on with one that has been begun."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from reprieve.core.observing import Verb
from reprieve.core.requests import RestoreRequest, Selection
from reprieve.errors import ParentDeleted, PlanChanged, Unsupported
from reprieve.results import Deletion, Restoration, State
from reprieve.sql.dialects.statements import savepoint
from reprieve.sql.jobs import records
from reprieve.sql.jobs.opened import is_emptying
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.roots import storage_of
from reprieve.sql.jobs.rules import callers_rules
from reprieve.sql.jobs.working import LARGEST_BATCH
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage import ledger
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.background.cancelling import cancel, end_jobs, require_returned
from reprieve.sql.verbs.restore import restore_wanted
from reprieve.sql.verbs.restore.leaving import extends
from reprieve.sql.verbs.restore.restore_set import RestoreSet
from reprieve.sql.verbs.restore.wanted import Unfinished, Wanted
from reprieve.sql.verbs.restore_job.batches import Restorer, read_sources, restore_batch, set_state
from reprieve.sql.verbs.restore_job.parents import in_their_table, question_about
from reprieve.sql.verbs.restore_job.part import children_not_yet_pinned
from reprieve.sql.verbs.restore_job.progress import Progress
from reprieve.sql.verbs.restore_job.relinking import has_many_records

TRIED_ROWS = 500
"""The call tries out this many rows, from the roots down, and so meets the refusals that they would."""


class _TooMany(Exception):
    """There are too many rows to try them all."""


def restore_with_jobs(context: VerbContext, request: RestoreRequest) -> Restoration:
    """Carry out a restore that is for the background, or that has met an unfinished deletion."""
    context.dialect.serialize(context)
    with savepoint(context.connection, "with_jobs", keep=not request.dry_run):
        try:
            return _begin(context, request) if request.background else cancel(context, request)
        except Unfinished as met:
            if isinstance(request.target, Selection):
                raise
            if met.deletion.state is State.RESTORING and met.deletion.id in request.target:
                return _go_on(context, met, request.target, request)
            if met.deletion.state is not State.DELETING or not request.background:
                raise
            if sum(met.deletion.counts.values()) <= TRIED_ROWS:
                return cancel(context, request)
        return _begin_cancelling(context, request)


def deletions_of(job: JobRecord) -> Collection[int]:
    return Progress.read(job.position).deletions.keys() if job.verb is Verb.RESTORE else [job.deletion]


def _begin(context: VerbContext, request: RestoreRequest) -> Restoration:
    wanted = Wanted.of(context, request)
    try:
        restore_wanted(context, wanted, replace(request, dry_run=True, expect=None), gather=_if_few)
        if wanted.rows:  # `with_parents` has added rows that other code marked, which no job could name.
            return restore_wanted(context, wanted, request)
    except _TooMany:
        wanted.rows.clear()
        _try_roots(context, wanted, request)
    if request.expect and _all_rows(request.expect) != _counts(wanted.deletions):
        raise PlanChanged
    return _record(Restorer(context, _progress(wanted.deletions, request), context.verify([])), request)


def _begin_cancelling(context: VerbContext, request: RestoreRequest) -> Restoration:
    """End the jobs that delete, and undo at once what they have done to the rows that they had opened."""
    wanted, opened = end_jobs(context, request, but_own=True)
    restorer = Restorer(context, _progress(wanted.deletions, request), context.verify([]), dry_run=request.dry_run)
    hidden = [each.rows for each in opened if each.record.hidden]
    pinned_ahead = [
        parents
        for each in opened
        if not each.rows.place.moved
        for number in restorer.progress.deletions
        for parents in in_their_table(context, each.rows, number, restorer.job.tables)
    ]
    restoration = restorer.restore_rows(hidden, emptied=[each.rows for each in opened if not each.record.hidden])
    restorer.job.parents.note(context, pinned_ahead)
    require_returned(restoration, {rows.place.store.name for rows in hidden})
    return _record(restorer, request)


def _record(restorer: Restorer, request: RestoreRequest) -> Restoration:
    context, progress, deletions = restorer.context, restorer.progress, list(restorer.job.entries.values())
    ids, total = ledger.ids_of(deletions), progress.total
    progress.others = tuple(each for each in ledger.ids_of(ledger.with_actions(context, deletions)) if each not in ids)
    done = total - _counts(deletions).total()
    stored = {"rules": callers_rules(context, deletions)}
    records.record(
        context, JobRecord(ids[0], Verb.RESTORE, stored, restorer.job.began, progress.as_position(), done, total)
    )
    set_state(context, ids, State.RESTORING)
    return _under_way(context, progress, ids, request)


def _go_on(context: VerbContext, met: Unfinished, named: Collection[int], request: RestoreRequest) -> Restoration:
    """Add the request's options to a job. Unless the request is for the background, finish the job too."""
    number = next((each.deletion for each in records.unfinished(context) if met.deletion.id in deletions_of(each)), 0)
    job = records.claim(context, number, wait=True)
    if job is None or not (progress := Progress.read(job.position)).deletions.keys() >= set(named):
        raise met
    progress.partial, progress.with_parents = (
        progress.partial or request.partial,
        progress.with_parents or request.with_parents,
    )
    if not (request.partial or request.with_parents):
        asked_about = (each for each in context.schema.installed if question_about(each) in (job.stopped_because or ""))
        progress.trusted = [*progress.trusted, *map(storage_of, asked_about)]
    under_way = _under_way(context, progress, (number, *sorted(progress.deletions.keys() - {number})[::-1]), request)
    job.position, job.stopped_because = progress.as_position(), None
    if request.background:
        records.save(context, job)
        return under_way
    while not (result := restore_batch(context, job, LARGEST_BATCH, dry_run=request.dry_run).result):
        pass
    records.remove(context, number)
    assert isinstance(result, Restoration)
    return replace(result, dry_run=request.dry_run)


def _under_way(context: VerbContext, progress: Progress, ids: tuple[int, ...], request: RestoreRequest) -> Restoration:
    """Return a result that counts every row of the deletions, and not only those that will be live."""
    counts = sum(map(Counter, progress.deletions.values()), Counter[str]())
    if progress.partial:
        _require_whole_objects(context, counts)
    return Restoration(dict(counts), ids, dry_run=request.dry_run, others=progress.others, state=State.RESTORING)


def _counts(deletions: Sequence[Deletion]) -> Counter[str]:
    return sum((Counter(each.counts) for each in deletions), Counter[str]())


def require_children_pinned(context: VerbContext, jobs: Sequence[JobRecord], rows: Sequence[RowFilter]) -> None:
    """Refuse to follow links down from rows whose children a job has pinned ahead, or has yet to bring back."""
    for job in (each for each in jobs if each.verb is Verb.DELETE and is_emptying(context, each, rows)):
        raise Unfinished(ledger.get(context, job.deletion))
    for job in (each for each in jobs if each.verb is Verb.RESTORE):
        if children_not_yet_pinned(context, read_sources(context, deletions_of(job), job.created_at), rows):
            raise Unfinished(ledger.get(context, job.deletion))


def _if_few(context: VerbContext, wanted: Wanted, may_leave: bool) -> RestoreSet:
    if _counts(wanted.deletions).total() > TRIED_ROWS or has_many_records(context, wanted.deletions, TRIED_ROWS):
        raise _TooMany
    return RestoreSet(context, wanted, may_leave)


def _try_roots(context: VerbContext, wanted: Wanted, request: RestoreRequest) -> None:
    """Try the first batches, and undo them. With `with_parents`, add what the roots wait for, and try its roots too."""
    pending = list(wanted.asked_whole)
    wanted.deletions = list(pending)
    while pending:
        known = len(wanted.deletions)
        try:
            waiting_for = _try_first_rows(context, pending, request)
        except ParentDeleted as refusal:
            if not (request.with_parents and (waiting_for := refusal.deletions)):
                raise
        wanted.add_parents(context, waiting_for if request.with_parents else (), None)
        pending = wanted.deletions[known:]


def _try_first_rows(context: VerbContext, deletions: Sequence[Deletion], request: RestoreRequest) -> Sequence[int]:
    """Return the deletions that the rows wait for, if none would return."""
    restorer, room = Restorer(context, _progress(deletions, request), context.verify([]), dry_run=True), TRIED_ROWS
    roots = Counter({each.table: 0 for each in deletions})
    for each in deletions:
        roots[each.table] += each.counts.get(each.table, 0)
    with savepoint(context.connection, "trial", keep=False):
        # Tables that have to return at one moment may be of any size.
        while room > 0 and len(restorer.tables) == 1:
            table = restorer.tables[0].name
            all_roots = {*roots} <= {table, *restorer.progress.passed} and 0 < roots[table] <= room
            may_refuse = all_roots and not restorer.progress.counts
            room -= max(restorer.restore_part(room, may_refuse=may_refuse).total(), 1)
    added = restorer.progress.deletions.keys() - {each.id for each in deletions}
    return [*added, *(() if restorer.progress.counts else restorer.progress.waiting_for)]


def _progress(deletions: Sequence[Deletion], request: RestoreRequest) -> Progress:
    counts = {each.id or 0: each.counts for each in deletions}
    return Progress(counts, request.partial, request.with_parents, request.by)


def _all_rows(restoration: Restoration) -> Counter[str]:
    parts = restoration.counts, restoration.waiting, restoration.missing, *(each.counts for each in restoration.left)
    return sum(map(Counter, parts), Counter[str]())


def _require_whole_objects(context: VerbContext, tables: Collection[str]) -> None:
    schema = context.schema
    for link in (link for store in schema.installed if store.name in tables for link in schema.parents(store)):
        if extends(schema, link):
            raise Unsupported(
                f"A row of {link.parent.name} could return before the row of {link.child.name} that extends it is "
                "found to have to stay. Leave out either --partial or --background."
            )
