"""Preview and delete."""

from __future__ import annotations

import contextlib
import dataclasses
import time

from reprieve.core.confirmation import check_plan, check_roots, counted
from reprieve.core.requests import DeleteRequest, RestoreRequest, Selection
from reprieve.dynamodb.cascade.finder import Finder
from reprieve.dynamodb.cascade.roots import too_many_roots, walk_for_delete
from reprieve.dynamodb.cascade.walk import Walk
from reprieve.dynamodb.client.failures import Unfinished, retry_stale
from reprieve.dynamodb.storage.context import VerbContext
from reprieve.dynamodb.storage.ledger import Entry, Phase
from reprieve.dynamodb.storage.trash_reader import TrashReader
from reprieve.dynamodb.storage.writer import Writer
from reprieve.dynamodb.verbs.cascade_job import CascadeJob, child_changes, record_parents, still_deleting, take
from reprieve.dynamodb.verbs.new_entries import with_new_entry
from reprieve.dynamodb.verbs.restore import restore
from reprieve.errors import Blocked, DatabaseError, RestoreRefused, Unsupported
from reprieve.results import Deletion, Plan


def preview(context: VerbContext, selection: Selection) -> Plan:
    """Count what a delete would take."""
    return retry_stale(lambda: _plan(Finder(context), selection))[1]


def delete(context: VerbContext, request: DeleteRequest) -> Deletion:
    """Commit the roots, with everything else if it fits, and then take what remains or has appeared since."""
    plan, job = retry_stale(_commit, context, request)
    if job is None:
        return Deletion(None, plan.table, {}, already_deleted=plan.already_deleted)
    if request.background and job.entry.phase is Phase.DELETING:
        return dataclasses.replace(context.ledger.as_deletion(job.entry), already_deleted=plan.already_deleted)
    try:
        job.run()
        # A restricting child was written between the plan and the commit, so the deletion is undone if it can be.
        if job.blockers:
            with contextlib.suppress(RestoreRefused):
                restore(context, RestoreRequest(target=(job.entry.id,)))
                raise Blocked(dataclasses.replace(plan, blockers=job.blockers))
    except DatabaseError as error:
        # Otherwise only the search for late children failed, and the next purge repeats that.
        if job.incomplete:
            message = (
                f"Deletion {job.entry.id} is committed but not finished: {error} Then run `reprieve doctor --fix`."
            )
            raise Unfinished(message, job.entry.id) from error
    finished = job.entry.but(phase=Phase.RESTORABLE)  # Another process may have begun to restore it.
    return dataclasses.replace(context.ledger.as_deletion(finished), already_deleted=plan.already_deleted)


def _plan(finder: Finder, selection: Selection) -> tuple[Walk, Plan]:
    walk, already_deleted = walk_for_delete(finder, selection)
    plan = walk.plan(selection.table)
    purge_at = finder.client.now() + finder.context.ledger.retention(plan.counts) if walk.roots else None
    return walk, dataclasses.replace(plan, already_deleted=already_deleted, purge_at=purge_at)


def _commit(context: VerbContext, request: DeleteRequest) -> tuple[Plan, CascadeJob | None]:
    # Children that an index shows only after the commit would need a second transaction.
    not_before = time.monotonic() + context.schema.index_lag if request.strict else 0
    walk, plan = _plan(Finder(context, not_before=not_before, for_delete=True), request.selection)
    check_plan(plan, counted(request.expect, request.background))
    check_roots(plan.fingerprint, request.expect)
    if not walk.roots:
        return plan, None
    record_parents(walk)
    if request.approve:
        request.approve(plan)
    exact = bool(request.selection.where is not None or request.expect or request.approve)

    def write(entry: Entry) -> CascadeJob:
        trash = TrashReader(context, entry)
        first = [take(walk.finder, entry.id, root, exact=exact) for root in walk.roots]
        rest = child_changes(walk, entry.id)
        whole = Writer(
            trash, [entry.id], lambda *batch: still_deleting(*batch).but(phase=Phase.RESTORABLE, planned=None)
        )
        if whole.write_together(first + rest, can_split=bool(rest) and not request.strict):
            first, rest = first + rest, []
        elif request.strict:
            raise Unsupported(
                f"Deleting {plan.subject} changes {len(first + rest):,} items, which is more than one transaction "
                "holds (100 actions or 4 MB, the trash included). Leave out strict to have it done in batches."
            )
        elif not Writer(trash, [entry.id], still_deleting).write_together(first):
            raise too_many_roots(plan.table, plan.roots)
        job = CascadeJob(context, trash.entry(entry.id))
        job.continue_from(first, rest)
        return job

    return plan, with_new_entry(walk, request, Phase.DELETING, write)
