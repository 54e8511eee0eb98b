"""Make the claimed rows live: put back, unpin, relink, unmark."""

from __future__ import annotations

from collections import Counter
from contextlib import nullcontext
from typing import Any

import sqlalchemy as sa

from reprieve.errors import RestoreRefused
from reprieve.results import Counts
from reprieve.sql import unlink
from reprieve.sql.restore.claim import Claim
from reprieve.sql.restore.relink import relink
from reprieve.sql.restore.triggers import undoing_triggers
from reprieve.sql.storage import Store
from reprieve.sql.values import inline


def revive(claim: Claim, passengers: Counter[Store]) -> tuple[Counts, Counts]:
    """Return the rows made live, and the other live rows that got a reference back."""
    work, schema = claim.work, claim.work.schema
    groups = [
        [schema.stores[name] for name in group]
        for group in schema.graph.groups(store.name for store in +claim.counts + passengers)
    ]
    stores = [store for group in groups for store in group]
    moved = [store for store in stores if store in claim.moved]
    inserted: dict[Store, int] = {}
    with work.dialect.unchecked(work) if moved else nullcontext():
        for group in filter(None, ([store for store in group if store in moved] for group in groups)):
            inserted |= zip(group, _put_back(claim, group), strict=True)
    for store in moved:
        _unpin(claim, store)
    relinked = relink(claim, stores, moved)
    counts_by_table = {}
    for store in stores:
        if store in moved and _empty_trash(claim, store) != inserted[store]:
            raise _spared(store)
        if count := inserted.get(store, 0) - passengers[store] + _unmark(claim, store):
            counts_by_table[store.name] = count
    return counts_by_table, relinked


def _put_back(claim: Claim, group: list[Store]) -> list[int]:
    work = claim.work
    with undoing_triggers(claim, group):
        return work.cached(("put back", *group), lambda: work.dialect.together([_insert(claim, s) for s in group]))(
            work, {}
        )


def _empty_trash(claim: Claim, store: Store) -> int:
    return claim.work.count(
        claim.work.cached(("empty", store), lambda: store.trash.delete().where(claim.holds(store.trash)))
    )


def _insert(claim: Claim, store: Store) -> sa.Insert:
    trash = store.trash
    values = {name: trash[name] for name, column in store.shape.columns.items() if not column.generated}
    for name in _markers(store):
        values[name] = sa.case((claim.revives(trash), sa.null()), else_=trash[name])
    return claim.work.dialect.insert(store.home.source, store.shape, values, claim.holds(trash))


def _markers(store: Store) -> list[str]:
    return [name for name in (store.marker and store.marker.name, store.deleted_by) if name]


def _unpin(claim: Claim, store: Store) -> None:
    """Point what stays in the trash, and the unlink records, at the rows that are back in their table."""
    work = claim.work
    if store.unlinkable:
        unlink.unpin_children(work, store, claim.holds(store.trash))
    for reference in work.schema.pinned(store):
        if (parents := claim.parents(reference)).size:
            claim.update_children(reference, parents, reference.pin, None)
            if reference.recorded:
                unlink.unpin_parents(work, reference, parents.keys())


def _unmark(claim: Claim, store: Store) -> int:
    if not store.marker:
        return 0
    work, home = claim.work, store.home
    values: dict[str, Any] = dict.fromkeys(_markers(store))
    count = work.count(work.cached(("unmark", store), lambda: home.update(values).where(claim.holds(home))))
    if (
        store.shape.intercepts("UPDATE")
        and work.execute(sa.select(inline(1)).where(claim.holds(home)).limit(1)).first()
    ):
        raise _spared(store)
    return count


def _spared(store: Store) -> RestoreRefused:
    return RestoreRefused(
        f"Some rows of {store.name} did not come back, so none did. A trigger, rule or row policy kept them out. "
        "Let this user insert and update them."
    )
