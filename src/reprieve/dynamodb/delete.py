"""Preview and delete."""

from __future__ import annotations

import dataclasses
import itertools
import json
import time
from collections.abc import Callable

from reprieve.dynamodb.context import Context
from reprieve.dynamodb.drain import Drain, consequences, draining, mark_orphans, take
from reprieve.dynamodb.finder import Finder
from reprieve.dynamodb.layout import Entity
from reprieve.dynamodb.ledger import Entry, Phase, entry_key
from reprieve.dynamodb.records import Record, digest
from reprieve.dynamodb.restore import restore
from reprieve.dynamodb.selection import MOST_KEYS, Where, keys_of, not_found
from reprieve.dynamodb.shelf import Shelf
from reprieve.dynamodb.store import Stale, Unfinished, afresh, retrying
from reprieve.dynamodb.walk import Walk
from reprieve.dynamodb.writer import Step, Tally, Writer
from reprieve.errors import Blocked, DatabaseError, PlanChanged, RestoreRefused, Unsupported
from reprieve.requests import LONGEST_REASON, DeleteRequest, Selection
from reprieve.results import Deletion, Plan, format_key

ID_ATTEMPTS = 40


def preview(context: Context, selection: Selection) -> Plan:
    """Count what a delete would take."""
    return afresh()(reach, context, selection)[1]


def delete(context: Context, request: DeleteRequest) -> Deletion:
    """Commit the roots, with everything else if it fits, and then take what remains or has appeared since."""
    plan, drain = afresh()(_commit, context, request)
    if drain is None:
        return Deletion(None, plan.table, {}, already_deleted=plan.already_deleted)
    number = drain.entry.id
    try:
        drain.run()
        if drain.blockers and _undone(context, number):
            raise Blocked(dataclasses.replace(plan, blockers=drain.blockers))
    except DatabaseError as error:
        # All that was planned is done, and a purge makes the second look that this call could not.
        if drain.incomplete:
            message = f"Deletion {number} is committed but not finished: {error} Then run `reprieve doctor --fix`."
            raise Unfinished(message, number) from error
    return dataclasses.replace(context.ledger.deletion(drain.entry), already_deleted=plan.already_deleted)


def confirm(plan: Plan, request: DeleteRequest) -> None:
    """Refuse a plan that is blocked, or is not the one that was confirmed."""
    if plan.blockers:
        raise Blocked(plan)
    expect = request.expect
    if expect and (expect.counts, expect.unlinked) != (plan.counts, plan.unlinked):
        raise PlanChanged


def describe(context: Context, entry: Entry, roots: list[Record], request: DeleteRequest) -> Entry:
    """Fill in a new entry. Unless the caller names a scope, it is the tenant that the roots share."""
    entity, who = context.layout.entity_of(roots[0]), request.attribution
    column = entity.scope or (entity.pk.fields[0] if len(entity.pk.fields) == 1 else "")
    tenants = {entity.value(root, column) for root in roots}
    scope = who.scope if who.scope is not None or len(tenants) > 1 else tenants.pop()
    ref, where = context.layout.ref(roots[0]), request.selection.where
    return entry.but(
        roots=len(roots),
        subjects=[digest(entity.names(root.key)[0]) for root in roots],
        key=format_key(ref.key) if len(roots) == 1 else None,
        label=ref.label if len(roots) == 1 else None,
        where=where and json.dumps(dict(where), default=str, ensure_ascii=False)[:LONGEST_REASON],
        by=who.by,
        reason=who.reason,
        scope=scope,
        scope_is_key=who.scope is None and entity.fields == (column,),
        cascade=request.selection.cascade,
    )


def under_next_id(context: Context, draft: Entry, write: Callable[[Entry], None]) -> None:
    """Write a new entry, numbering it again whenever another deletion takes its id first."""
    entry = draft

    def lost_the_id(error: BaseException) -> bool:
        return isinstance(error, Stale) and list(error.keys) == [entry_key(entry.id)]

    for attempt in retrying(lost_the_id, ID_ATTEMPTS):
        with attempt:
            if attempt.retry_state.attempt_number > 1:
                entry = context.ledger.next_entry(draft)
            write(entry)


def too_many_roots(entity: str, roots: int) -> Unsupported:
    """Refuse roots that cannot all go at one moment."""
    return Unsupported(
        f"These {roots:,} or more {entity} items cannot go in one transaction, which holds about 95 small ones or "
        "4 MB. Their children may be any number. Name fewer at a time, or delete their parent."
    )


def reach(context: Context, selection: Selection, not_before: float = 0, verified: bool = False) -> tuple[Walk, Plan]:
    """Walk from the live items chosen."""
    finder, entity = Finder(context, not_before=not_before, verified=verified), context.layout.entity(selection.table)
    roots, already_deleted = _roots(context, finder, entity, selection)
    walk = Walk(finder, selection.cascade, roots)
    finder.refuse_misfits(walk.taken)
    plan = walk.plan(entity.name)
    purge_at = context.store.now() + context.config.retention_of(plan.counts) if roots else None
    return walk, dataclasses.replace(plan, already_deleted=already_deleted, purge_at=purge_at)


def _roots(context: Context, finder: Finder, entity: Entity, selection: Selection) -> tuple[list[Record], int]:
    where = None if selection.where is None else Where(entity, selection.where, finder.store.key_names)
    if where and selection.keys is None:
        roots = list(itertools.islice(where.read(finder), MOST_KEYS + 1))
        if len(roots) > MOST_KEYS:
            raise too_many_roots(entity.name, len(roots))
        return roots, 0
    keys = keys_of(finder, entity, selection.keys)
    live, shelf = finder.get(keys), Shelf(context)
    for key in keys:
        if key not in live and not shelf.with_key(entity, key):
            raise not_found(entity, key)
    return [live[key] for key in keys if key in live and (not where or where.holds(live[key]))], len(keys) - len(live)


def _commit(context: Context, request: DeleteRequest) -> tuple[Plan, Drain | None]:
    # Children that an index shows only after the commit would need a second transaction.
    not_before = time.monotonic() + context.layout.index_lag * request.strict
    walk, plan = reach(context, request.selection, not_before, verified=True)
    confirm(plan, request)
    if not walk.roots:
        return plan, None
    mark_orphans(context, walk)
    if request.approve:
        request.approve(plan)
    drains, by_values = [], request.selection.where is not None

    def write(entry: Entry) -> None:
        shelf = Shelf(context)
        shelf.entries[entry.id] = entry
        first: list[Step] = [take(walk.finder, entry.id, root, for_its_values=by_values) for root in walk.roots]
        rest = consequences(walk, entry.id)
        writer = Writer(shelf, [entry.id], _whole)
        if writer.fits(first + rest):
            first, rest = first + rest, []
        elif request.strict:
            raise Unsupported(
                f"Deleting {plan.subject} changes {len(first + rest):,} items, which is more than one transaction "
                "holds (100 actions or 4 MB, the trash included). Leave out strict to have it done in batches."
            )
        elif not (writer := Writer(shelf, [entry.id], draining)).fits(first):
            raise too_many_roots(plan.table, plan.roots)
        writer.write(first)
        drains.append(Drain(context, shelf.entry(entry.id)))
        drains[0].go_on_from(first, rest)

    draft = describe(context, context.ledger.next_entry(table=plan.table), list(walk.roots), request)
    under_next_id(context, draft, write)
    return plan, drains[0]


def _whole(entry: Entry, tally: Tally, last: bool) -> Entry:
    return draining(entry, tally, last).but(phase=Phase.RESTORABLE)


def _undone(context: Context, number: int) -> bool:
    """Take back a deletion whose roots gained a restricting child between the plan and the commit."""
    try:
        restore(context, number, with_parents=False, dry_run=False)
    except RestoreRefused:
        return False
    return True
