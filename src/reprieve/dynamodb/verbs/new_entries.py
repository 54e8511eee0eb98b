"""The ledger entry with which a delete or an erase begins."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TypeVar

from reprieve.core.requests import LONGEST_REASON, DeleteRequest
from reprieve.dynamodb.cascade.walk import Walk, count
from reprieve.dynamodb.client.failures import Stale, retrying
from reprieve.dynamodb.records import token
from reprieve.dynamodb.storage.ledger import Entry, Phase, listing_key, scope_partition
from reprieve.results import format_key

Result = TypeVar("Result")
ID_ATTEMPTS = 40


def with_new_entry(walk: Walk, request: DeleteRequest, phase: Phase, write: Callable[[Entry], Result]) -> Result:
    """Have `write` commit a new entry for the walk's roots. If another deletion takes its id first, try the next."""
    tried: list[int] = []

    def lost_the_id(error: BaseException) -> bool:
        return isinstance(error, Stale) and list(error.keys) == [listing_key(tried[-1])]

    def attempt() -> Result:
        entry = _new_entry(walk, request, phase)
        tried.append(entry.id)
        return write(entry)

    return retrying(lost_the_id, ID_ATTEMPTS)(attempt)


def _new_entry(walk: Walk, request: DeleteRequest, phase: Phase) -> Entry:
    """Unless the caller names a scope, it is the tenant that the roots share."""
    schema, roots, who = walk.schema, walk.roots, request.attribution
    entity, ref, where = schema.entity_of(roots[0]), schema.ref(roots[0]), request.selection.where
    column = entity.scope or (entity.pk.fields[0] if len(entity.pk.fields) == 1 else "")
    tenants = {entity.value(root, column) for root in roots}
    scope = who.scope if who.scope is not None or len(tenants) > 1 else tenants.pop()
    deletion, stamp = walk.finder.context.ledger.next_id()
    return Entry(
        id=deletion,
        stamp=stamp,
        phase=phase,
        table=entity.name,
        author=token(),
        oldest=deletion,
        roots=len(roots),
        root_digests=[schema.digest(entity.full_name(root.key)) for root in roots],
        key=format_key(ref.key) if len(roots) == 1 else None,
        label=ref.label if len(roots) == 1 else None,
        where=where and json.dumps(dict(where), default=str, ensure_ascii=False)[:LONGEST_REASON],
        by=who.by,
        reason=who.reason,
        scope=scope,
        partition=scope_partition(scope),
        scope_is_inferred=who.scope is None and entity.scope is None and scope is not None,
        scope_is_key=who.scope is None and entity.fields == (column,),
        cascade=request.selection.cascade,
        planned=count(walk.taken) if request.background else None,
    )
