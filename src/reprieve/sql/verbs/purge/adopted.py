"""What purge has to know of the rows that an application marked itself, in tables that are not managed.

It leaves them alone, unless they are in the trash with a parent that it destroys. Then they get the stamp `GONE`.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import sqlalchemy as sa

from reprieve.sql.cascade.app_marks import marked_by_app
from reprieve.sql.cascade.walk import Route, RowSet
from reprieve.sql.dialects.values import GONE, STAMP, Condition, Expression, inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import STAMP_COLUMN, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import ledger
from reprieve.sql.storage.row_filters import RowFilter, children_of


def carried_marks(context: VerbContext, parents: Iterable[RowFilter]) -> RowSet:
    """Find the application's marked rows that are in the trash because these rows are."""

    def follows(link: Reference) -> bool:
        return link.link.needs_live_parent and link.child.has_unmanaged_marks and link.number is not None

    first = [
        marked_by_app(context, children_of(context, link, link.child.trash, rows).narrowed(link.indexed))
        for rows in parents
        for link in filter(follows, context.schema.children(rows.place.store))
    ]
    found = RowSet(context, lambda store: [store.trash])
    found.descend(Route("carried marks", follows, lambda _, rows: marked_by_app(context, rows)), first)
    return found


def give_up_carried_marks(context: VerbContext, parents: Iterable[RowFilter]) -> None:
    """Record that the `carried_marks` of rows which are about to be destroyed can never go back."""
    for rows in carried_marks(context, parents).filters:
        context.execute(rows.update({STAMP_COLUMN: sa.literal(GONE, STAMP)}))


def entries_with_copied_stamps(
    context: VerbContext, store: TableStore, entries: Condition, first: datetime, last: datetime
) -> Iterator[int]:
    """Yield the ids of the `entries`, from `first` to `last`, whose stamp is on more rows here than they took."""
    columns, end = ledger.table(context).c, last + timedelta.resolution
    # Rows and entries are grouped together. With stale statistics, a join could compare every pair.
    parts = [sa.select(columns.stamp, columns.id).where(entries)]
    for place in store.places:
        parts.append(sa.select(place.stamp, sa.null()).where(place.deleted, place.between(first, end)))
    both = sa.union_all(*parts).subquery().c
    number, total = sa.func.max(both.id), sa.func.count() - sa.func.count(both.id)
    grouped = sa.select(number.label("id"), total.label("total")).group_by(both.stamp)
    found = grouped.having(number.is_not(None), total > inline(1)).subquery().c

    def of_entry(value: Expression) -> Expression:  # With long text among the grouped values, MariaDB groups on disk.
        return sa.select(value).where(columns.id == found.id).correlate(found.id.table).scalar_subquery()

    differs = of_entry(sa.case((ledger.has_exactly(columns.counts, store.name, found.total), None), else_=inline(1)))
    select = sa.select(found.id, of_entry(columns.counts), found.total).where(differs.is_not(None))
    for entry, text, rows in context.stream(select):
        if rows > json.loads(text).get(store.name, rows):
            yield entry
