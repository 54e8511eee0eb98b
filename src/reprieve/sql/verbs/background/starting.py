"""The call of a background delete: check what can be checked, hide the roots that mark, and record the job."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import Any

from reprieve.core.confirmation import check_counts, check_roots
from reprieve.core.observing import Verb
from reprieve.core.requests import DeleteRequest, Selection
from reprieve.errors import Blocked, Refused, Unsupported
from reprieve.graph import Rule
from reprieve.results import Deletion, Plan, State, format_key
from reprieve.sql.cascade.conditions import condition, describe
from reprieve.sql.cascade.plans import fingerprint_of
from reprieve.sql.cascade.roots import LiveRoots, explaining_selection
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.values import inline
from reprieve.sql.jobs import records
from reprieve.sql.jobs import roots as job_roots
from reprieve.sql.jobs.descent import tables_below
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.rules import callers_rules
from reprieve.sql.observing import watched
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.keeping import require_keepable
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage import app_triggers, ledger
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.background.deleting import Deleting
from reprieve.sql.verbs.delete.delete_set import DeleteSet
from reprieve.sql.verbs.destroy import require_visible, with_children

FEW_ROOTS = 500
"""Up to so many are marked by the call itself."""


class Repeated(Refused):
    """An unfinished job was asked for the same rows."""


def start_delete(context: VerbContext, request: DeleteRequest) -> Deletion:
    call, who = _Call(context, request), request.attribution
    store, selection = call.store, request.selection
    stamp = context.verify(with_children(context, call.tables))
    require_rights(context, call.tables)
    with context.without_locks():
        where = call.stored_condition()
        roots = None if where and call.has_many_roots() else call.roots
        plan = call.check(stamp)
    if roots and not roots.filters:
        return Deletion(None, store.name, {}, already_deleted=roots.already_deleted)
    if plan and request.approve:
        context.sender.stop_batching()
        request.approve(plan)
    if roots and (not where or store.key):  # An erase can take a key out of a job, and not a value of a condition.
        where = job_roots.by_keys(context, store, roots.filters, roots.key_set.size)
    assert where
    entry = Deletion(None, store.name, {}, stamp, State.DELETING, where=describe(selection.where))
    entry = replace(entry, by=who.by, reason=who.reason, scope=who.scope, cascade=selection.cascade)
    stored = {**where, "uncounted": roots is None, "rules": callers_rules(context, [entry])}
    _refuse_repeat(context, stored)
    entry = ledger.record(context, _naming(entry, roots) if roots else entry, roots.several_keys() if roots else ())
    job = JobRecord(entry.id or 0, Verb.DELETE, stored, stamp, total=sum(plan.counts.values()) if plan else None)
    if roots and store.app_table.keeps_deleted and roots.key_set.size <= FEW_ROOTS:
        deleting = Deleting(context, job)
        deleting.hide(roots.filters[0], FEW_ROOTS)
        deleting.save()
        entry, job.done = deleting.entry, deleting.counts.total()
    records.record(context, job)
    return replace(entry, already_deleted=roots.already_deleted if roots else 0)


def reached_tables(context: VerbContext, store: TableStore, cascade: bool) -> list[TableStore]:
    context.schema.catalog.require_included(store.name)
    context.schema.require_matching_trash([store])
    return sorted(tables_below(context, store, cascade), key=lambda each: each.name)


def may_be_blocked(
    context: VerbContext, tables: list[TableStore], cascade: bool, places: Callable[[TableStore], list[Place]]
) -> bool:
    """Tell whether any row at all refers to these tables through a link that can block."""
    links = [link for store in tables for link in context.schema.children(store)]
    kept = [link for link in links if link.keeps and link.needs_parent_in_table]
    for link in kept:
        require_keepable(link)
    any_moves = not all(store.app_table.keeps_deleted for store in tables)
    return any(
        RowFilter.where(place, link.refers).exists(context)
        for link in links
        if link.link.effect(cascade) is Rule.RESTRICT or (any_moves and link in kept)
        for place in places(link.child)
    )


def require_rights(context: VerbContext, tables: list[TableStore]) -> None:
    """The worker has rights of its own, so refuse now what this user could not do."""
    dialect = context.dialect
    require_visible(context, with_children(context, tables))
    _require_owned_in_any_order(context, tables)
    for store in tables:
        context.access.require_children_visible(store, removing=False)
        if dialect.hides_tables or not store.info.owned:
            run_sql(context.connection, f"EXPLAIN DELETE FROM {dialect.qualified(store.info)} WHERE 1 = 0").all()


def _require_owned_in_any_order(context: VerbContext, tables: list[TableStore]) -> None:
    """A batch takes an owned parent with its last owner. It would miss one that a later batch leaves unused."""
    schema = context.schema
    for name in schema.graph.owned_by(store.name for store in tables):
        for link in (each.link for each in schema.children(schema.stores[name]) if each.child in tables):
            if not link.owns:
                raise Unsupported(
                    f"A job cannot tell which rows of {name} go with their owners, since {link.name} also refers to "
                    "them. Give that link owns = true as well, or do this without --background."
                )


def _refuse_repeat(context: VerbContext, request: dict[str, Any]) -> None:
    for job in records.unfinished(context):
        if job.verb is Verb.DELETE and job.request == request:
            raise Repeated(f"Deletion {job.deletion} has these rows to delete already. Let `reprieve work` finish it.")


def _naming(entry: Deletion, roots: LiveRoots) -> Deletion:
    return replace(
        entry,
        roots=roots.key_set.size,
        key=format_key(roots.row.key) if roots.row and roots.store.key else None,
        label=roots.row.label if roots.row else None,
        scope=entry.scope if entry.scope is not None else roots.scope(),
    )


class _Call:
    """Reads only what it is asked for. `tables` are all that the delete could take rows of."""

    def __init__(self, context: VerbContext, request: DeleteRequest) -> None:
        self.context, self.request = context, request
        self.selection: Selection = request.selection
        self.store = context.store(self.selection.table)
        self.tables = reached_tables(context, self.store, self.selection.cascade)

    @cached_property
    def roots(self) -> LiveRoots:
        return LiveRoots(self.context, self.selection)

    @cached_property
    def _walk(self) -> DeleteSet:
        return DeleteSet(self.context, self.selection, self.roots)

    def stored_condition(self) -> dict[str, Any] | None:
        """Return the condition as the job would keep it, unless the job's own writes could make more rows match."""
        context, store = self.context, self.store
        written = with_children(context, self.tables)
        has_triggers = any(app_triggers.may_write(context, at, on) for at in written for on in ("UPDATE", "DELETE"))
        if self.selection.keys is not None or has_triggers or watched(context, Verb.DELETE, self.tables):
            return None
        unlinking = (each.link for each in context.schema.parents(store) if each.link.rule is Rule.UNLINK)
        changing = [name for link in unlinking for name in link.columns]
        return job_roots.by_condition(context, store, self.selection.where, changing)

    def has_many_roots(self) -> bool:
        rows = RowFilter.fixed(self.store.app_table, condition(self.store, self.selection.where)).live
        with explaining_selection(self.context, self.store, self.selection):
            beyond = rows.select(inline(1)).limit(inline(1)).offset(inline(FEW_ROOTS))
            return self.context.execute(beyond).first() is not None

    def check(self, now: datetime) -> Plan | None:
        """Refuse what the atomic delete would. Return the plan if that had to be counted."""
        context, request, expect = self.context, self.request, self.request.expect
        could_block = may_be_blocked(context, self.tables, self.selection.cascade, lambda store: [store.app_table])
        if could_block and (blockers := self._walk.blockers()):
            raise Blocked(self._walk.plan(blockers, now))

        def has_rows(store: TableStore) -> bool:
            return any(rows.exists(context) for rows in self._walk.moving.filters_in(store.app_table))

        app_triggers.require_movable(context, self.tables, has_rows)
        if expect and expect.fingerprint:
            check_roots(fingerprint_of(context, self.roots.filters), expect)
        if not (request.approve or (expect and expect.counts)):
            return None
        plan = self._walk.plan((), now)
        check_counts(plan, expect if expect and expect.counts else None)
        return plan
