"""Count a delete's walk, or carry it out and write the ledger."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from reprieve.core.confirmation import check_counts, check_roots
from reprieve.core.observing import Verb
from reprieve.core.requests import DeleteRequest, Selection
from reprieve.errors import Blocked
from reprieve.results import Deletion, Plan, format_key
from reprieve.sql.cascade.conditions import describe
from reprieve.sql.cascade.plans import fingerprint_of
from reprieve.sql.observing import watched
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage import ledger
from reprieve.sql.verbs.delete.delete_set import DeleteSet
from reprieve.sql.verbs.delete.observed import take_observed
from reprieve.sql.verbs.delete.taking import Taker


def preview(context: VerbContext, selection: Selection) -> Plan:
    deleting = DeleteSet(context, selection)
    blockers, now = deleting.blockers(), context.verify(deleting.involved)
    if not blockers:
        deleting.require_movable()
    return replace(deleting.plan(blockers, now), fingerprint=fingerprint_of(context, deleting.roots.filters))


def delete(context: VerbContext, request: DeleteRequest) -> Deletion:
    return delete_later(context, request)()


def delete_later(context: VerbContext, request: DeleteRequest) -> Callable[[], Deletion]:
    """Do as `delete`. If the result is asked for only after the transaction, the writes can be sent with its end."""
    selection, who = request.selection, request.attribution
    deleting = DeleteSet(context, selection)
    roots, blockers = deleting.roots, deleting.blockers()
    observed = watched(context, Verb.DELETE, deleting.stores)
    # A hook may write on this connection, and reprieve's triggers have to treat those writes as the application's.
    start_writing = bool(roots.filters) and not request.approve and not observed
    stamp = context.verify(deleting.involved, deleting.moving.stores, start_writing)
    if blockers:
        raise Blocked(deleting.plan(blockers, stamp))
    deleting.require_movable()
    if request.expect and request.expect.fingerprint:
        check_roots(fingerprint_of(context, roots.filters), request.expect)
    context.access.require_private_trash_to_move(deleting.moving.stores)
    if not roots.filters:
        nothing = Deletion(None, roots.store.name, {}, already_deleted=roots.already_deleted)
        check_counts(nothing, request.expect)
        return lambda: nothing
    if request.approve or (observed and request.expect):
        plan = deleting.plan((), stamp)
        check_counts(plan, request.expect)
        if request.approve:
            context.sender.stop_batching()
            request.approve(plan)
    scope, unlinked = who.scope if who.scope is not None else roots.scope(), deleting.unlinked()
    kept = deleting.kept()
    taker = Taker(deleting, stamp, who.by, for_ledger=not request.expect)
    if observed:
        take_observed(taker, observed)
    else:
        taker.take(deleting.stores)
    noted = taker.noted_counts()
    deletion = Deletion(
        id=None,
        table=roots.store.name,
        counts={} if noted else taker.counts,
        already_deleted=roots.already_deleted,
        unlinked=unlinked,
        kept=kept,
        stamp=stamp,
        roots=roots.key_set.size,
        key=format_key(roots.row.key) if roots.row and roots.store.key else None,
        label=roots.row.label if roots.row else None,
        where=describe(selection.where),
        by=who.by,
        reason=who.reason,
        scope=scope,
        cascade=selection.cascade,
    )
    check_counts(deletion, request.expect)
    return ledger.record_later(context, deletion, roots.several_keys(), noted)
