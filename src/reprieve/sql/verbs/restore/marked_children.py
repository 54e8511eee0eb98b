"""Put back the marked rows that moved to the trash because their parent did. They stay marked.

During the restore such a row has the restore's stamp in the trash's stamp column, and its own in `deleted_at`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import sqlalchemy as sa

from reprieve.sql.cascade.app_marks import is_recorded
from reprieve.sql.cascade.walk import Route, RowSet
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import STAMP, Condition, Expression, is_false
from reprieve.sql.schema.places import STAMP_COLUMN, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.pins import read_targets
from reprieve.sql.storage.row_filters import RowFilter, children_of, prepared, referring_to_moved
from reprieve.sql.verbs.restore.conflicts import conflicting_values
from reprieve.sql.verbs.restore.handover import HandOver, PlacedLink, parent_stamps
from reprieve.sql.verbs.restore.kept_parents import needs_kept_parent
from reprieve.sql.verbs.restore.restore_set import RestoreSet


def add_marked_children(restoring: RestoreSet, hand_over: HandOver) -> Counter[TableStore]:
    """Return how many go back per table. One that cannot stays in the trash, from where it can still be restored."""
    context, returning = restoring.context, _add(restoring, _named_by_raw_deletes(restoring))
    children = list(restoring.under_returned)
    for store in (store for store in +restoring.counts + returning if store in restoring.moved):
        for reference in filter(_moves_marked_children, context.schema.children(store)):
            if (parents := read_targets(context, reference, restoring.rows(store.trash))).size:
                children += referring_to_moved(reference, reference.child.trash, parents, restoring.usual_move)
    for emptied in restoring.wanted.emptied or ():
        for reference in filter(_moves_marked_children, context.schema.children(emptied.place.store)):
            below = children_of(context, reference, reference.child.trash, emptied)
            children.append(below.narrowed(lambda row: row.move.in_(list(restoring.sources))))
    if not (children or returning):
        return returning
    marked_children = RowSet(context, lambda store: [store.trash], exact=False)
    route = Route(
        "marked children",
        _moves_marked_children,
        lambda _, rows: restoring.others(rows),
        skipped_stamp=restoring.usual_move,
    )
    marked_children.descend(route, list(map(restoring.others, children)))
    returning += _add(restoring, marked_children.filters)
    if returning:
        restoring.verify(returning)
    for store in (store for store in +returning if store.adopted):
        hand_over.require_unrestricted(store)
    while left := +Counter({store: _leave_behind(restoring, store) for store in +returning}):
        returning -= left
    return returning


def _moves_marked_children(reference: Reference) -> bool:
    return reference.can_mark_children and (reference.link.foreign_key or not reference.keeps)


def _add(restoring: RestoreSet, filters: Iterable[RowFilter]) -> Counter[TableStore]:
    context, counts = restoring.context, Counter[TableStore]()
    for rows in map(restoring.others, filters):
        stamping = partial(rows.update, {STAMP_COLUMN: restoring.stamp})
        counts[rows.place.store] += context.count(*prepared(context, "stamp marked children", [rows], stamping))
    restoring.moved.update(counts := +counts)
    return counts


def _named_by_raw_deletes(restoring: RestoreSet) -> Iterator[RowFilter]:
    """Select the marked rows that a caught DELETE took by themselves, with no parent for them to follow back."""
    for deletion in restoring.caught:
        for store in map(restoring.context.schema.stores.get, {deletion.table, *deletion.counts}):
            if store and store.app_table.keeps_deleted:
                yield RowFilter.fixed(store.trash, store.trash.move == sa.literal(deletion.stamp, STAMP))


def _leave_behind(restoring: RestoreSet, store: TableStore) -> int:
    """Leave behind the marked rows whose unique values are taken, or whose other parent is not going back."""
    context, trash = restoring.context, store.trash
    marked_children = sa.and_(restoring.includes(trash), is_false(restoring.revives(trash)))

    def leave(values: list[Expression], rows: Select, also: Condition) -> int:
        if not (found := KeySet(context).fill(rows)).size:
            return 0
        return context.count(
            trash.update({STAMP_COLUMN: trash.mark}).where(marked_children, also, found.keys().find(values))
        )

    left = 0
    for reference in context.schema.parents(store):
        if not parent_stamps(restoring, PlacedLink(reference, trash)):
            continue
        pin, stamp = trash[reference.pin], reference.parent_stamp(trash, context.current)
        for columns, kind, stays in (
            (reference.values(trash), pin.is_(None), stamp.is_(None)),
            (reference.pinned_values(trash), pin.is_not(None), stamp.is_distinct_from(restoring.stamp)),
        ):
            rows = sa.and_(reference.needs_parent(trash), kind, needs_kept_parent(restoring, reference, trash))
            left += leave(columns, context.current(columns_of(columns).where(marked_children, rows, stays)), rows)
    for values, select in conflicting_values(restoring, store):
        # A row that the application marked has no deletion to come back with later, so its conflict stops the restore.
        left += leave(values, select, is_recorded(context, store.name, trash.mark) if store.adopted else sa.true())
    return left
