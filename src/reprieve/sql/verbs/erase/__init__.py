"""Destroy a row and all that would cascade from it, now and in one transaction, and all mention of it in the ledger."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from datetime import datetime

from reprieve.core.confirmation import check_erase_plan, check_plan
from reprieve.core.observing import Verb
from reprieve.core.personal import PersonalValues
from reprieve.core.requests import DeleteRequest, Selection
from reprieve.graph import Rule
from reprieve.results import Deletion, Erasure, Plan, State
from reprieve.sql.jobs.root_keys import forget_erased
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.storage import ledger
from reprieve.sql.storage.missing_tables import records_of_missing_tables
from reprieve.sql.verbs.destroy import clear, destroy
from reprieve.sql.verbs.erase.advice import left_uncovered
from reprieve.sql.verbs.erase.compaction import compact
from reprieve.sql.verbs.erase.erase_set import EraseSet
from reprieve.sql.verbs.erase.holds import Holds
from reprieve.sql.verbs.erase.logged import EraseLogging
from reprieve.sql.verbs.erase.scrubbing import personal_values, scrub
from reprieve.sql.verbs.restore.wanted import Unfinished


def preview_erase(runner: Runner, selection: Selection) -> Plan:
    def plan(context: VerbContext) -> Plan:
        erasing = EraseSet(context, selection)
        found, holds = erasing.plan(branches=True, fingerprint=True), Holds(erasing)
        return replace(found, holds=holds.on_deletions(), held_rows=holds.on_rows(), uncovered=left_uncovered(erasing))

    return runner.run(plan)


def erase(runner: Runner, request: DeleteRequest) -> Erasure:
    with EraseLogging(runner) as logging:
        erasure = runner.run(lambda context: _erase(context, request, logging), write=True)
    compact(runner, erasure.id or 0)
    return erasure


def _erase(context: VerbContext, request: DeleteRequest, logging: EraseLogging) -> Erasure:
    context.dialect.serialize(context)
    erasing = EraseSet(context, request.selection)
    plan = erasing.plan(branches=False, fingerprint=bool(request.expect))
    check_plan(plan)
    holds = require_erasable(erasing)
    check_erase_plan(plan, request.expect)
    values = personal_values(erasing)
    receipt = record_receipt(context, plan, request, values, erasing.now)
    logging.record(context, request.selection, erasing.roots, receipt, erasing.now)
    forget_erased(erasing.reached, erasing.jobs)
    write_erase(erasing, holds, values, erasing.now)
    return Erasure(
        receipt,
        plan.counts,
        plan.unlinked,
        plan.deletions,
        missing=plan.missing,
        kept=plan.kept,
        blanked=plan.blanked,
        staying=plan.staying,
    )


def require_erasable(erasing: EraseSet) -> Holds:
    """Refuse to erase rows that a hold protects, or that a job has yet to finish with."""
    for entry in (each for each in erasing.deletions.values() if each.state.unfinished):
        raise Unfinished(entry)
    holds = Holds(erasing)
    holds.require_none()
    return holds


def write_erase(erasing: EraseSet, holds: Holds, values: PersonalValues, receipt: datetime) -> None:
    """Do all the writes but for the receipt, which has that stamp."""
    context = erasing.context
    with context.dialect.writing(context):
        scrub(erasing, values)
        erasing.keeping.write(receipt)
        for reference in erasing.links(Rule.UNLINK):
            clear(erasing.reached, reference, erasing.to_destroy)
        destroy(erasing.to_destroy, Verb.ERASE, receipt=receipt)
    for records in records_of_missing_tables(context, erasing.stores):
        if (pruning := records.pruning()) is not None:
            context.execute(pruning)
    holds.forget_erased()
    # Only now do reprieve's locks keep out a new foreign key, whose cascade a rollback can undo.
    context.verify(erasing.involved)
    record_losses(erasing, erasing.now)


def record_losses(erasing: EraseSet, now: datetime) -> None:
    """Take the rows off the counts of the deletions that had them."""
    losses = {
        stamp: Counter({name: -rows for name, rows in erasing.by_stamp[stamp].items()}) for stamp in erasing.deletions
    }
    ledger.adjust(erasing.context, losses, now, State.PURGED)


def record_receipt(
    context: VerbContext, plan: Plan, request: DeleteRequest, values: PersonalValues, now: datetime
) -> int:
    """Write the receipt. It has no key, label or condition, since any of them may tell of the person."""
    reason = request.attribution.reason
    receipt = Deletion(
        id=None,
        table=plan.table,
        counts=plan.counts,
        stamp=now,
        state=State.ERASING if request.background else State.ERASED,
        roots=plan.roots,
        by=request.attribution.by,
        reason=reason and values.remove_from(reason),
        scope=request.attribution.scope,
        cascade=request.selection.cascade,
        unlinked=plan.unlinked,
        closed_at=None if context.dialect.can_compact or request.background else now,
    )
    return ledger.record(context, receipt).id or 0
