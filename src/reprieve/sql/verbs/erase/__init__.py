"""Destroy a row and all that would cascade from it, now and in one transaction, and all mention of it in the ledger."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import sqlalchemy as sa

from reprieve.core.confirmation import check_erase_plan, check_plan
from reprieve.core.holds import refuse_held, refuse_protected
from reprieve.core.observing import Verb
from reprieve.core.personal import PersonalValues
from reprieve.core.requests import DeleteRequest, Selection
from reprieve.graph import Rule
from reprieve.results import Deletion, Erasure, Plan, State
from reprieve.sql.dialects.values import STAMP
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.storage import ledger
from reprieve.sql.storage.held_rows import HeldRows
from reprieve.sql.storage.missing_tables import records_of_missing_tables
from reprieve.sql.storage.row_filters import RowFilter, Test
from reprieve.sql.storage.unlink import former_parents_of
from reprieve.sql.verbs.destroy import clear, destroy
from reprieve.sql.verbs.erase.compaction import compact
from reprieve.sql.verbs.erase.erase_set import EraseSet
from reprieve.sql.verbs.erase.logged import EraseLogging
from reprieve.sql.verbs.erase.scrubbing import personal_values, scrub


def preview_erase(runner: Runner, selection: Selection) -> Plan:
    def plan(context: VerbContext) -> Plan:
        erasing = EraseSet(context, selection)
        return replace(erasing.plan(branches=True, fingerprint=True), holds=_blocking_holds(erasing))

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
    _require_unheld(erasing)
    check_erase_plan(plan, request.expect)
    values = personal_values(erasing)
    receipt = _record(erasing, plan, request, values)
    logging.record(context, request.selection, erasing.roots, receipt, erasing.now)
    with context.dialect.writing(context):
        scrub(erasing, values)
        erasing.keeping.write(erasing.now)
        for reference in erasing.links(Rule.UNLINK):
            clear(erasing.reached, reference, erasing.to_destroy)
        destroy(erasing.to_destroy, Verb.ERASE, receipt=erasing.now)
    for records in records_of_missing_tables(context, erasing.stores):
        if (pruning := records.pruning()) is not None:
            context.execute(pruning)
    # Only now do reprieve's locks keep out a new foreign key, whose cascade a rollback can undo.
    context.verify(erasing.involved)
    losses = {
        stamp: Counter({name: -rows for name, rows in erasing.by_stamp[stamp].items()}) for stamp in erasing.deletions
    }
    ledger.adjust(context, losses, erasing.now, State.PURGED)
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


def _record(erasing: EraseSet, plan: Plan, request: DeleteRequest, values: PersonalValues) -> int:
    """Write the receipt. It has no key, label or condition, since any of them may tell of the person."""
    reason = request.attribution.reason
    receipt = Deletion(
        id=None,
        table=plan.table,
        counts=plan.counts,
        stamp=erasing.now,
        state=State.ERASED,
        roots=plan.roots,
        by=request.attribution.by,
        reason=reason and values.remove_from(reason),
        scope=request.attribution.scope,
        cascade=request.selection.cascade,
        unlinked=plan.unlinked,
        closed_at=None if erasing.context.dialect.can_compact else erasing.now,
    )
    return ledger.record(erasing.context, receipt).id or 0


def _require_unheld(erasing: EraseSet) -> None:
    """Refuse an erase that would destroy a held row, or take a reference from one."""
    refuse_held(erasing.deletions.values(), "erase")
    refuse_protected(_protecting(erasing), "erase")


def _blocking_holds(erasing: EraseSet) -> tuple[int, ...]:
    """Return the held deletions that `_require_unheld` would name, in turn."""
    held = (entry.id or 0 for entry in erasing.deletions.values() if entry.hold is not None)
    return tuple(sorted({*held, *_protecting(erasing)}))


def _protecting(erasing: EraseSet) -> list[int]:
    """Return the held deletions whose rows this erase would destroy, or take a reference from.

    A held row's other ancestors need no test: their erase would cascade to it, or be blocked by it.
    """
    context = erasing.context
    holds: list[tuple[int, set[str] | None, Test]] = [
        *((rows.deletion, set(rows.key_forms), rows.has) for rows in HeldRows.read(context)),
        *((each.id or 0, None, _taken_by(each.stamp)) for each in ledger.on_hold(context) if each.state in ledger.OPEN),
    ]
    return [
        hold
        for hold, tables, held in holds
        if any(rows.exists(context) for rows in _affected_held_rows(erasing, tables, held))
    ]


def _taken_by(stamp: object) -> Test:
    """Test for a deletion's rows, and for the marked rows that it moved to the trash."""
    bound = sa.literal(stamp, STAMP)
    return lambda place: sa.or_(place.stamp == bound, place.move == bound)


def _affected_held_rows(erasing: EraseSet, tables: set[str] | None, held: Test) -> Iterator[RowFilter]:
    """Select the `held` rows that would be destroyed, kept or unlinked, and the parents that they would lose."""

    def may_be_held(name: str) -> bool:
        return tables is None or name in tables

    written = (*erasing.reached.filters, *erasing.keeping.to_blank)
    yield from (rows.narrowed(held) for rows in written if may_be_held(rows.place.store.name))
    for reference in (*erasing.links(Rule.UNLINK), *erasing.links(Rule.KEEP)):
        child = reference.child
        if reference.names_deleter or not may_be_held(child.name):
            continue
        yield from (rows.narrowed(held) for rows in erasing.children(reference))
        for place in (child.app_table, child.trash):
            for former in former_parents_of(erasing.context, reference, RowFilter.where(place, held)):
                yield from (rows.within(former) for rows in erasing.reached.filters_in(former.place))
