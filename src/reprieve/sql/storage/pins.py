"""Keep pins true as rows move to the trash, return from it, or are destroyed. `Reference` says what a pin is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

import sqlalchemy as sa

from reprieve.sql.dialects.base import PreparedWrites
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import GONE, STAMP, Stamp, as_time, inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import MOVE, Place
from reprieve.sql.schema.references import RecordKey, Reference, stored_keys
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter, all_rows, prepared, referring, referring_to_moved

NEW_STAMP = sa.bindparam("reprieve_new_stamp", type_=STAMP)
"""The stamp of the deletion that is being made. `DeletionWriter` gives it to every statement."""
_MOVED_AT = sa.bindparam("reprieve_moved_at", type_=STAMP)


def pin(context: VerbContext, children: Iterable[RowFilter]) -> None:
    """Pin trash rows and unlink records, each selected by `referring`, to parents that have just moved."""
    rounds, seen = defaultdict[int, list[RowFilter]](list), Counter[Place]()
    for rows in children:
        if rows.form or may_have_unpinned(context, rows):
            seen[rows.place] += 1  # One statement cannot update the same row twice.
            rounds[seen[rows.place]].append(rows)

    def build(filters: Sequence[RowFilter]) -> PreparedWrites:
        return context.dialect.together([rows.update({_pin_of(rows): NEW_STAMP}) for rows in filters])

    for filters in rounds.values():
        step, parameters = prepared(context, "pin", filters, partial(build, filters))
        step(context, parameters or {})


def pin_own_records(context: VerbContext, moved: RowFilter) -> None:
    """Pin the unlink records that are about some rows which have just arrived in the trash."""
    store = moved.place.store
    if store.unlinkable and all_rows(store.unlinks).exists(context):
        own = RecordKey(store)
        keys = read_targets(context, own, moved).keys(tuple(range(len(store.key))))
        pin(context, [referring(own, store.unlinks, keys)])


def read_targets(context: VerbContext, reference: Reference, parents: RowFilter) -> KeySet:
    """Read what children would refer to in some rows."""

    def build() -> Select:
        return context.current(columns_of(reference.pinned_targets(parents.place)).where(parents.condition))

    return KeySet(context).fill(*prepared(context, ("targets", reference), [parents], build))


def unpin(
    context: VerbContext,
    returned: Sequence[RowFilter],
    stamp: Stamp,
    staying: Callable[[RowFilter], RowFilter],
    later: Collection[Reference] = (),
) -> None:
    """Point unlink records, and the rows that are `staying` in the trash, at rows that are back in their table.

    `returned` selects the copies of those that are still in the trash, under `stamp`. The unlink records of the links
    that are for `later` are left as they are.
    """
    targets, pinned = dict[Reference, KeySet](), []
    for copies in returned:  # All the reads come first, so that they can share a round trip.
        for reference, place in stored_keys(copies.place.store, context.schema.pinned(copies.place.store)):
            if reference in later and place is not reference.child.trash:
                continue
            if not isinstance(reference, RecordKey) or all_rows(place).exists(context):
                targets[reference] = targets.get(reference) or read_targets(context, reference, copies)
                pinned.append((reference, place))
    for reference, place in pinned:
        if not (parents := targets[reference]).size:
            continue
        _record_earlier_parents_gone(context, reference, place, parents)
        for rows in referring_to_moved(reference, place, parents, stamp):
            rows.via = reference
            rows = staying(rows) if place is reference.child.trash else rows
            unpinning = partial(rows.update, {str(reference.pin_in(place)): None})
            context.send(*prepared(context, "unpin", [rows], unpinning))


def record_parent_gone(rows: RowFilter) -> sa.Update | sa.Delete:
    """Build the write for `rows` whose parent is gone for good: pin trash rows to `GONE`, or drop unlink records."""
    if rows.place is rows.place.store.unlinks:
        return rows.delete()
    return rows.update({_pin_of(rows): sa.literal(GONE, STAMP)})


def _record_earlier_parents_gone(context: VerbContext, reference: Reference, place: Place, parents: KeySet) -> None:
    """Apply `record_parent_gone` to the children of rows that had the keys of `parents` while those were in the trash.

    Such rows are gone, and their children would otherwise seem to belong to `parents`. Key tracking does this when
    other code removes a row, but on some engines a row can be removed without firing a trigger.
    """
    width, in_trash = len(reference.pairs), place is reference.child.trash
    can_be_left = in_trash or reference.parent.app_table.keeps_deleted  # A live parent has no unlink records.
    if not isinstance(reference, RecordKey) and (context.dialect.triggers_see_every_removal or not can_be_left):
        return
    rows, since = referring(reference, place, parents.keys(tuple(range(width)))), {}
    if in_trash and context.schema.catalog.catch_deletes:
        # A caught DELETE on MySQL cannot pin a child that was deleted after its transaction's snapshot. Such a child
        # left before its parent did, so it is not that of a later row.
        rows = rows.narrowed(lambda row: row[MOVE] > _MOVED_AT, "moved later")
        since = {_MOVED_AT.key: min(parents.distinct(width), key=as_time)}
    statement, parameters = prepared(context, "parent gone", [rows], partial(record_parent_gone, rows))
    context.send(statement, {**(parameters or {}), **since})


def _pin_of(rows: RowFilter) -> str:
    assert rows.via
    return str(rows.via.pin_in(rows.place))


def may_have_unpinned(context: VerbContext, rows: RowFilter) -> bool:
    """Ask the link's index, where it is partial, before paying for a lookup for each of many parents."""
    reference, place = rows.via, rows.place
    if not (reference and reference.has_partial_index(place)):
        return True
    first = sa.select(inline(1)).where(reference.unpinned(place)).order_by(*place.columns(reference.link.columns))
    return context.execute(first.limit(1)).first() is not None
