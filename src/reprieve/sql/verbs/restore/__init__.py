"""Undo some deletions, or part of one, as if they had never happened."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from reprieve.core.confirmation import check_restoration
from reprieve.core.partial import Obstruction
from reprieve.core.requests import RestoreRequest
from reprieve.errors import NotRestorable, ParentDeleted, UsageError
from reprieve.results import Counts, LeftRows, Restoration
from reprieve.sql.dialects.statements import savepoint
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage import ledger
from reprieve.sql.storage.expired_rows import is_old
from reprieve.sql.storage.held_rows import record_return
from reprieve.sql.storage.row_filters import RowFilter, count
from reprieve.sql.storage.unconverted import find_unconverted
from reprieve.sql.verbs.restore.conflicts import naming_conflicts
from reprieve.sql.verbs.restore.handover import HandOver
from reprieve.sql.verbs.restore.leaving import CannotReturn, leave
from reprieve.sql.verbs.restore.marked_children import add_marked_children
from reprieve.sql.verbs.restore.observed import let_observer_add_rows, show_to_observer
from reprieve.sql.verbs.restore.owned import add_owned_parents, leave_unneeded_parents
from reprieve.sql.verbs.restore.restore_set import RestoreSet
from reprieve.sql.verbs.restore.revive import relink_to_unmarked, revive
from reprieve.sql.verbs.restore.wanted import Wanted

Gather = Callable[[VerbContext, Wanted, bool], RestoreSet]
_Outcome = tuple[Restoration, Callable[[], None] | None]
"""The result, and what the observer wants called once reprieve has stopped writing."""


def restore(context: VerbContext, request: RestoreRequest) -> Restoration:
    """A dry run does all the work and rolls it back, so it meets every refusal that the real one would."""
    context.dialect.serialize(context)
    return restore_wanted(context, Wanted.of(context, request), request)


def restore_wanted(
    context: VerbContext,
    wanted: Wanted,
    request: RestoreRequest,
    prepare: Callable[[RestoreSet], None] | None = None,
    gather: Gather = RestoreSet,
    *,
    tell_observer: bool = True,
) -> Restoration:
    """Do as `restore`, once its lock is taken. `prepare` is given the rows when they have been gathered."""
    while True:
        undoable = savepoint(context.sender.connection, "restore", keep=not request.dry_run)
        try:
            with undoable if request.dry_run or request.with_parents else nullcontext():
                with context.dialect.writing(context):
                    restoring = gather(context, wanted, request.partial)
                    let_observer_add_rows(restoring)
                    add_owned_parents(restoring)
                    if prepare:
                        prepare(restoring)
                    with context.dialect.expecting_rows(context, restoring.large_tables()):
                        restoration, afterwards = (_restore_part if request.partial else _restore_all)(
                            restoring, request
                        )
                check_restoration(restoration, request.expect)
                if afterwards and tell_observer and not request.dry_run:
                    afterwards()
                return restoration
        except CannotReturn as stopped:
            refusal = stopped.obstruction.refusal
            if not (request.with_parents and isinstance(refusal, ParentDeleted)):
                raise refusal from None
            # Deletions can each wait for the other, so parents are added to this restore and not restored before it.
            if not wanted.add_parents(context, refusal.deletions, None if refusal.deletions else refusal.parent):
                if not request.partial:
                    raise refusal from None
                request = replace(request, with_parents=False)


def _restore_all(restoring: RestoreSet, request: RestoreRequest) -> _Outcome:
    hand_over = HandOver(restoring)
    hand_over.run()
    leave_unneeded_parents(restoring, hand_over)
    return _put_back(restoring, hand_over, request)


def _restore_part(restoring: RestoreSet, request: RestoreRequest) -> _Outcome:
    """Try to restore all, and each time that some rows stop that, leave them and try again."""
    hand_over, left, last = HandOver(restoring), list[LeftRows](), dict[str, Obstruction]()
    while True:
        try:
            hand_over.run()
            leave_unneeded_parents(restoring, hand_over)
            if left and not restoring.returns_what_was_asked():
                raise CannotReturn(last.get(restoring.wanted.table) or last[left[-1].table])
            with savepoint(restoring.context.connection, "part_of_restore"):
                restoration, afterwards = _put_back(restoring, hand_over, request)
            return replace(restoration, left=tuple(left)), afterwards
        except CannotReturn as stopped:
            can_add_parents = request.with_parents and isinstance(stopped.obstruction.refusal, ParentDeleted)
            if can_add_parents or not (rows := leave(restoring, stopped)):
                raise
            left.append(rows)
            last[rows.table] = stopped.obstruction


def _put_back(restoring: RestoreSet, hand_over: HandOver, request: RestoreRequest) -> _Outcome:
    context, wanted = restoring.context, restoring.wanted
    marked_children = add_marked_children(restoring, hand_over)
    hand_over.require_parents_returning()
    if (refusal := hand_over.refusal()) and not restoring.returns_what_was_asked():
        raise refusal
    for store in restoring.moved:
        _require_converted(restoring, store)
        if restoring.on_hold:
            record_return(context, store.trash, restoring.includes(store.trash), restoring.now)
    afterwards, expiring = show_to_observer(restoring), _count_expiring(restoring)
    with naming_conflicts(restoring, marked_children):
        counts, relinked = revive(restoring, marked_children)
    waiting = hand_over.waiting()
    asked_of = {stamp: deletion for stamp, deletion in restoring.sources.items() if stamp not in restoring.not_asked}
    sources = list(asked_of.values())
    missing = restoring.missing(sum(restoring.left.values(), Counter(counts) + Counter(waiting)))
    if missing:
        with naming_conflicts(restoring, ()):
            relinked = dict(Counter(relinked) + Counter(relink_to_unmarked(restoring, missing)))
    if not (counts or relinked) and wanted.emptied is None:
        raise NotRestorable(f"{wanted} has no deleted rows left. Other code has restored or destroyed them.")
    others = [each for each in ledger.with_actions(context, sources) if each.stamp not in asked_of]
    restoration = Restoration(
        counts,
        restoring.update_ledger(request.by, as_read=not (hand_over.handed or afterwards or restoring.on_hold)),
        waiting,
        hand_over.receivers(),
        relinked,
        request.dry_run,
        wanted.fingerprint(),
        dict(missing),
        lacks=tuple(sorted({name for deletion in sources for name in deletion.lacks})),
        others=ledger.ids_of(others),
        expiring=expiring,
    )
    return restoration, afterwards


def _count_expiring(restoring: RestoreSet) -> Counts:
    counts = Counter[str]()
    for store in restoring.stores:
        if (expiry := restoring.context.schema.settings(store.name).expire) and expiry.column in store.info.columns:
            with suppress(UsageError):  # `work` reports a setting that no longer fits its column.
                old = partial(is_old, expiry, now=restoring.now)
                counts[store.name] = count(
                    restoring.context, (restoring.revived(at).narrowed(old) for at in store.places)
                )
    return dict(+counts)


def _require_converted(restoring: RestoreSet, store: TableStore) -> None:
    if found := find_unconverted(restoring.context, store, restoring.includes(store.trash)):
        obstruction, rows = found
        raise CannotReturn(obstruction, lambda: [RowFilter.fixed(store.trash, rows)])
