"""Restore a deletion that is still `deleting`: end its job, make it an ordinary deletion, and restore that."""

from __future__ import annotations

from dataclasses import replace

from reprieve.core.requests import RestoreRequest, Selection
from reprieve.errors import ParentDeleted, RestoreRefused
from reprieve.results import Restoration, State
from reprieve.sql.dialects.statements import savepoint
from reprieve.sql.jobs import records
from reprieve.sql.jobs.opened import Opened
from reprieve.sql.jobs.root_keys import spare_in_doubt
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage import ledger
from reprieve.sql.verbs.background.deleting import Deleting
from reprieve.sql.verbs.restore import restore_wanted
from reprieve.sql.verbs.restore.wanted import Unfinished, Wanted


def cancel(context: VerbContext, request: RestoreRequest) -> Restoration:
    """Carry out a restore that has met an unfinished deletion."""
    context.dialect.serialize(context)
    with savepoint(context.connection, "cancel", keep=not request.dry_run):
        if spared := _spare(context, request):
            return Restoration({}, spared, dry_run=request.dry_run)
        wanted, opened = end_jobs(context, request)
        wanted.emptied = [each.rows for each in opened if not each.record.hidden]
        # The job may have gone on since a dry run, so the counts cannot be held to it.
        restoration = restore_wanted(context, wanted, replace(request, expect=None))
        require_returned(restoration, {each.store.name for each in opened if each.record.hidden})
        return restoration


def _spare(context: VerbContext, request: RestoreRequest) -> tuple[int, ...]:
    """An erase cannot be cancelled. Restoring its receipt only has it leave the rows that may be other people's."""
    ids = () if isinstance(request.target, Selection) else request.target
    is_erase = len(ids) == 1 and ledger.get(context, ids[0]).state is State.ERASING
    return ids if is_erase and spare_in_doubt(context, ids[0]) else ()


def end_jobs(context: VerbContext, request: RestoreRequest, *, but_own: bool = False) -> tuple[Wanted, list[Opened]]:
    """Make the deletions that a restore names restorable as they are. Return them, and the rows that were opened.

    With `but_own`, the jobs' own rows stay pinned ahead, for a restore in the background to mend.
    """
    opened: list[Opened] = []
    while True:
        try:
            return Wanted.of(context, request), opened
        except Unfinished as met:
            if isinstance(request.target, Selection) or met.deletion.state is not State.DELETING:
                raise
            opened += _end_job(context, met, request.partial, but_own)


def _end_job(context: VerbContext, met: Unfinished, gives_up: bool, but_own: bool) -> list[Opened]:
    number = met.deletion.id or 0
    if not (job := records.claim(context, number, wait=True)):
        if ledger.get(context, number).state.unfinished:
            raise met
        return []
    if "where" in job.request:  # Every row returns, so it does not matter if the condition can no longer be tested.
        job.request |= {"where": {}, "zone": None}
    deleting = Deleting(context, job, gives_up=gives_up)
    deleting.review()
    with context.dialect.writing(context):
        for opened in deleting.opened:
            deleting.ahead.make_true(opened, None, but_own=but_own)
    ledger.update(context, number, state=State.RESTORABLE.value)
    records.remove(context, number)
    return deleting.opened


def require_returned(restoration: Restoration, hidden: set[str]) -> None:
    """A row that was marked before its children cannot stay deleted, since no job would come for those."""
    staying = hidden & {*restoration.waiting, *(name for left in restoration.left for name in left.counts)}
    if not staying:
        return
    message = f"Cannot cancel now: rows of {min(staying)} would stay deleted, while some of their children are live."
    remedy = "Let `reprieve work` finish, and restore the deletion then"
    if ids := restoration.waiting_for:
        raise ParentDeleted(f"{message} {remedy}, or restore deletion {', '.join(map(str, ids))} with it.", ids)
    raise RestoreRefused(f"{message} {remedy}.")
