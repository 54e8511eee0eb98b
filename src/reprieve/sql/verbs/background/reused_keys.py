"""Find the rows that have been given the key of one which the same job has moved already.

A moved row is known by its key and its move, so the two cannot share a deletion.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from reprieve.results import Deletion
from reprieve.sql.dialects.values import STAMP, Condition, finds_a_row, inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter, Test, identified

MOST_UNINDEXED = 50_000
"""The trash of a table that nothing refers to has no index of keys. Beyond so many rows, no batch reads through it."""
_MOVE = sa.bindparam("reprieve_reused_since", type_=STAMP)


def with_reused_keys(context: VerbContext, entry: Deletion, rows: RowFilter) -> Iterator[RowFilter]:
    """Select, among some rows that are about to move, those that would be confused with a row of the deletion."""
    place, store = rows.place, rows.place.store
    context.parameters[_MOVE.key] = entry.stamp
    indexed = {each.link.parent_columns for each in context.schema.children(store) if each.number is not None}
    if store.key and store.unlinkable:
        indexed.add(store.key)
    for names in sorted(indexed):
        if (found := rows.narrowed(_has_moved(names), ("reused", names))).exists(context):
            yield found
    if store.key and store.key not in indexed and 0 < entry.counts.get(store.name, 0) <= MOST_UNINDEXED:
        # A planner that takes the stamp to have no rows would run a subquery for each of them.
        trash = store.trash
        moved = columns_of(trash.columns(store.key)).where(trash.with_stamp(_MOVE))
        both = sa.intersect(columns_of(place.identity).where(rows.condition), moved).subquery()
        if (keys := KeySet(context).fill(sa.select(both))).size:
            yield identified(place, keys.keys())


def _has_moved(names: Sequence[str]) -> Test:
    def test(row: Place) -> Condition:
        trash = row.store.trash.alias()
        same = (row.store.dialect.selective(trash[name] == row[name]) for name in names)
        return finds_a_row(sa.select(inline(1)).where(*same, trash.move == _MOVE), trash.source)

    return test
