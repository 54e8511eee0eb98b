"""The call of a background erase: check what can be checked, write the receipt and the log, and record the job."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa

from reprieve.core.confirmation import check_erase_plan, check_plan, check_roots
from reprieve.core.observing import Verb
from reprieve.core.requests import DeleteRequest
from reprieve.results import Erasure, Plan, State
from reprieve.sql.cascade.owned import owning_links
from reprieve.sql.cascade.plans import fingerprint_of
from reprieve.sql.cascade.walk import both_places
from reprieve.sql.dialects.values import STAMP, inline
from reprieve.sql.jobs import records
from reprieve.sql.jobs.portions import Progress, Source, next_portion
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.roots import by_keys
from reprieve.sql.jobs.rules import callers_rules
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.schema.keeping import others_described
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage import app_triggers, ledger
from reprieve.sql.storage.held_rows import internal_table
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.background import batch_sets
from reprieve.sql.verbs.background.erasing import RowsAlone
from reprieve.sql.verbs.background.starting import FEW_ROOTS, may_be_blocked, reached_tables, require_rights
from reprieve.sql.verbs.destroy import require_visible, with_children
from reprieve.sql.verbs.erase import record_losses, record_receipt, require_erasable
from reprieve.sql.verbs.erase.erase_set import EraseSet
from reprieve.sql.verbs.erase.logged import EraseLogging
from reprieve.sql.verbs.erase.roots import Roots
from reprieve.sql.verbs.erase.scrubbing import personal_values, scrub_losing


def start_erase(runner: Runner, request: DeleteRequest) -> Erasure:
    with EraseLogging(runner) as logging:
        return runner.run(lambda context: _start(context, request, logging), write=True)


def _start(context: VerbContext, request: DeleteRequest, logging: EraseLogging) -> Erasure:
    context.dialect.serialize(context)
    selection, store = request.selection, context.store(request.selection.table)
    tables = reached_tables(context, store, selection.cascade)
    stamp = context.verify(with_children(context, tables))
    require_visible(context, [], ledger=True)
    require_rights(context, tables)
    with context.without_locks():
        plan = _check(context, request, tables)
    roots = Roots(context, store, selection)
    if request.expect and request.expect.fingerprint:
        check_roots(fingerprint_of(context, roots.filters), request.expect)
    alone = RowsAlone(context, store, roots.filters, are_roots=True)
    require_erasable(alone)
    named = Plan(store.name, roots.size, {})
    receipt = record_receipt(context, named, request, personal_values(alone), stamp)
    logging.record(context, selection, roots.filters, receipt, stamp)
    filters = alone.reached.filters
    _stamp_deleted(alone, stamp)
    if store.app_table.keeps_deleted and store.key and roots.size <= FEW_ROOTS and not owning_links(context, [store]):
        for rows in (rows for rows in filters if not rows.place.moved):
            portion = next_portion(context, Source(rows.live), Progress(), FEW_ROOTS)
            if portion.size:
                batch_sets.write(batch_sets.RootsAlone.of(context, portion), stamp, None)
    # The application can overwrite a stamp in its own table, so a marked root is known by its key as well.
    in_table = [rows if store.key else rows.live for rows in filters if not rows.place.moved]
    stored = by_keys(context, store, in_table, sum(rows.count(context) for rows in in_table))
    stored["rules"] = callers_rules(context, [ledger.get(context, receipt)])
    job = JobRecord(receipt, Verb.ERASE, stored, stamp, total=sum(plan.counts.values()) if plan else None)
    lost = sorted(entry.id or 0 for entry in alone.deletions.values())
    job.position["tally"] = {"deletions": lost, "kept": {}, "blanked": {}, "staying": []}
    records.record(context, job)
    return Erasure(receipt, {}, deletions=tuple(lost), missing=tuple(roots.missing), state=State.ERASING)


def _check(context: VerbContext, request: DeleteRequest, tables: list[TableStore]) -> Plan | None:
    """Refuse what the atomic erase would, if anything could. Return the plan if that had to be counted."""
    expect = request.expect if request.expect and request.expect.counts else None
    schema, cascade = context.schema, request.selection.cascade
    in_doubt = any(others_described(schema, link) for store in tables for link in schema.children(store))
    if not (expect or in_doubt or _has_holds(context) or may_be_blocked(context, tables, cascade, both_places)):
        return None
    erasing = EraseSet(context, request.selection)
    plan = erasing.plan(branches=False, fingerprint=False)
    check_plan(plan)
    require_erasable(erasing)
    check_erase_plan(plan, expect and replace(expect, fingerprint=None))
    return plan


def _has_holds(context: VerbContext) -> bool:
    holds = internal_table(context, "holds").c
    in_force = sa.select(inline(1)).where(holds.released_at.is_(None)).limit(inline(1))
    return bool(context.execute(in_force).first() or ledger.on_hold(context))


def _stamp_deleted(alone: RowsAlone, stamp: datetime) -> None:
    """Take the deleted roots out of their deletions, so that neither a restore nor purge can come to them first."""
    context = alone.context
    with context.dialect.writing(context):
        scrub_losing(alone)
        for rows in (rows for rows in alone.reached.filters if rows.place.keeps_deleted):
            deleted: RowFilter = rows.narrowed(lambda row: row.deleted)
            app_triggers.update(context, rows.place, deleted.update(rows.place.stamped(sa.literal(stamp, STAMP))))
    record_losses(alone, stamp)
