"""Read the ledger, together with the marks that other code has left, and the rows inside a deletion."""

from __future__ import annotations

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reprieve.core.matching import Words
from reprieve.core.requests import DeletionFilter, Paging, bad_cursor, read_position
from reprieve.results import Deletion, Page, Row, State
from reprieve.sql.cascade.app_marks import has_rows_of
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import STAMP, as_time, during
from reprieve.sql.queries.other_marks import marked_by_others
from reprieve.sql.queries.scoping import in_scope
from reprieve.sql.queries.search import first_matches, may_have
from reprieve.sql.queries.showing import ShownRow, name_parents, row_order, shown_columns, with_parents
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage import ledger


def deletions(context: VerbContext, wanted: DeletionFilter, paging: Paging) -> Page[Deletion]:
    entries = ledger.table(context).c
    table = wanted.table and context.store(wanted.table).name
    before = min(filter(None, (wanted.until, _stamp_in(paging.after))), key=as_time, default=None)
    conditions = [] if wanted.scope is None else [entries.scope == wanted.scope]
    if table is not None:
        conditions.append(sa.or_(entries.root_table == table, ledger.has_rows_in(context, table)))
    if closed := context.access.tables_not_fully_readable():
        conditions.append(entries.root_table.not_in(closed))
    if wanted.by is not None:
        conditions.append(sa.func.lower(entries.deleted_by) == sa.func.lower(sa.literal(wanted.by.strip(), sa.Text)))
    if wanted.held:
        conditions.append(entries.hold.is_not(None))
    state, order = entries.state, entries.stamp
    if wanted.by is not None or wanted.search:  # Few may match, and then a scan is far quicker than walking an index.
        state, order = (sa.func.coalesce(column, column) for column in (state, order))  # type: ignore[assignment]
    if wanted.state is State.RESTORABLE:  # Those with a job under way have rows in the trash too.
        conditions.append(state.in_([each.value for each in (State.RESTORABLE, State.DELETING, State.RESTORING)]))
    elif wanted.state:
        conditions.append(state == wanted.state.value)
    select = ledger.select_entries(context).where(*conditions, during(entries.stamp, wanted.since, before))
    rows = _first_entries(context, select.order_by(order.desc()), wanted.search, paging.limit + 1)
    found = [ledger.to_deletion(context, row) for row in rows]
    unfiltered = wanted.scope is None and wanted.by is None and not wanted.search and not wanted.held
    if wanted.state in (None, State.RESTORABLE) and unfiltered:
        since = found[-1].stamp if len(found) > paging.limit else wanted.since
        found += marked_by_others(context, table, since, before and as_time(before), paging.limit + 1)
        found.sort(key=lambda deletion: deletion.stamp or 0, reverse=True)
    page = found[: paging.limit]
    return Page(tuple(page), page[-1].stamp.isoformat() if len(found) > len(page) and page[-1].stamp else None)


def _first_entries(context: VerbContext, select: Select, search: str | None, most: int) -> list[Any]:
    if not search:
        return list(context.execute(select.limit(most)))
    entries, words = ledger.table(context).c, Words(search)
    select = select.where(sa.or_(entries.root_key == search, may_have(context, words, [entries.label])))
    return first_matches(context, select, lambda row: row.root_key == search or words.are_in([row.label]), most)


def rows(context: VerbContext, deletion_id: int, table: str, scope: str | None, paging: Paging) -> Page[Row]:
    deletion, store = ledger.get(context, deletion_id), context.store(table)
    context.verify(with_parents(context, [store]))
    context.schema.catalog.require_included(store.name)
    context.schema.require_matching_trash([store])
    if store.adopted and not has_rows_of(deletion, store):
        return Page((), None)
    start = read_position(paging.after)
    parts = [
        sa.select(*shown_columns(place)).where(
            place.with_stamp(sa.literal(deletion.stamp, STAMP)),
            sa.true() if scope is None else in_scope(context, place, scope),
        )
        for place in store.places
    ]
    both = sa.union_all(*parts).subquery()
    select = sa.select(both).order_by(*row_order(store, both.c)).offset(start).limit(paging.limit + 1)
    with context.dialect.escaping(context.connection):
        found = [ShownRow.of(store, row) for row in context.execute(select)]
        name_parents(context, found[: paging.limit], scope)
    items = tuple(Row(row.ref, row.values, parents=row.parents) for row in found[: paging.limit])
    return Page(items, str(start + paging.limit) if len(found) > len(items) else None)


def _stamp_in(after: str | None) -> datetime | None:
    try:
        return None if after is None else datetime.fromisoformat(after)
    except ValueError:
        raise bad_cursor(after) from None
