"""Live rows a page at a time, with the number of rows that refer to each."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa

from reprieve.core.cursors import read_cursor, write_cursor
from reprieve.core.requests import BrowseRequest, Paging, bad_cursor
from reprieve.core.serialize import plain
from reprieve.errors import InvalidKey, UsageError
from reprieve.results import Page, Row
from reprieve.sql.cascade.conditions import condition
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import RAW, Condition, Expression, inline, is_false, raw
from reprieve.sql.queries.scoping import in_scope, scope_column
from reprieve.sql.queries.search import Search
from reprieve.sql.queries.showing import ShownRow, has_key_among, name_parents, row_order, with_parents
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.coercion import coerce
from reprieve.sql.schema.linking import find_column
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.key_sets import ListedKeys
from reprieve.sql.storage.row_filters import compare_rows


def browse(context: VerbContext, request: BrowseRequest, paging: Paging) -> Page[Row]:
    """List rows in order, after the one whose key is the search.

    Where `where` names a tenant, only that tenant's rows are counted as related, or named as parents.
    """
    store = _table(context, request)
    filters = {find_column(store.info, name): value for name, value in request.where.items()}
    scope = filters.get(scope_column(context, store) or "")
    with context.dialect.escaping(context.connection):
        found, following = _find(context, store, request, paging)
        shown = [ShownRow.of(store, row) for row in found]
        name_parents(context, shown if request.related else (), scope)
    related = [Counter[str]() for _ in shown]
    for reference in context.schema.children(store) if shown and request.related else ():
        numbers = _referring(context, reference, [row.values for row in shown], scope)
        for counts, number in zip(related, numbers, strict=True):
            counts[reference.link.name] += number
    rows = (Row(row.ref, row.values, dict(+counts), row.parents) for row, counts in zip(shown, related, strict=True))
    return Page(tuple(rows), following.cursor() if following else None)


def count(context: VerbContext, request: BrowseRequest, up_to: int) -> int:
    store = _table(context, request)
    select = _select(context, store, request)
    if not request.search:
        some = select.with_only_columns(inline(1), maintain_column_froms=True).limit(up_to).subquery()
        return int(context.execute(sa.select(sa.func.count()).select_from(some)).scalar_one())
    search = Search(context, store, request.search)
    with context.dialect.escaping(context.connection):
        named, select = _named(context, search.by_key(store.app_table), select, True)
        return len(named) + search.count(store.app_table, select, up_to - len(named))


def _table(context: VerbContext, request: BrowseRequest) -> TableStore:
    store = context.store(request.table)
    context.verify(with_parents(context, [store]))
    context.schema.require_settings(store)
    return store


def _select(context: VerbContext, store: TableStore, request: BrowseRequest) -> Select:
    app_table = store.app_table
    live = app_table.stamp.is_(None) if request.search and context.dialect.misuses_deleted_at_index else app_table.live
    listed = sa.true() if request.keys is None else has_key_among(app_table, request.keys)
    return sa.select(*app_table.columns(store.info.columns)).where(live, condition(store, request.where), listed)


def _named(context: VerbContext, by_key: Condition | None, select: Select, read: bool) -> tuple[list[Any], Select]:
    """Return the row whose key is the search, if it is to be `read`, and a SELECT of the others."""
    if by_key is None:
        return [], select
    return list(context.execute(select.where(by_key).limit(1))) if read else [], select.where(is_false(by_key))


def _find(
    context: VerbContext, store: TableStore, request: BrowseRequest, paging: Paging
) -> tuple[list[Any], PageStart | None]:
    """Return a page's rows, and where the next page starts."""
    app_table, start, sorting = store.app_table, PageStart.read(store, paging.after), _sorting(context, store, request)
    select = _select(context, store, request)
    named: list[Any] = []
    end, search = None, Search(context, store, request.search) if request.search else None
    if search:
        named, select = _named(context, search.by_key(app_table), select, paging.after is None)
        rows_at_once = search.rows_at_once(bool(request.where))
        if paging.partial and not sorting and request.keys is None:
            end = start.ahead(context, store, condition(store, request.where), rows_at_once)
    select = select.where(start.beyond(app_table), end.reached(app_table) if end else sa.true())
    select, room = select.order_by(*sorting, *row_order(store, app_table)), paging.limit - len(named)
    if search:
        found = search.by_text(app_table, select, start.skip + room + 1)[start.skip :]
    else:
        found = list(context.execute(select.offset(start.skip or None).limit(room + 1)))
    if len(found) <= room:
        return named + found, end
    following = PageStart((), start.skip + room) if sorting else start.after(store, found[:room])
    return named + found[:room], following


def _sorting(context: VerbContext, store: TableStore, request: BrowseRequest) -> list[Expression]:
    """Sort NULL last in either direction, on every database."""
    if not (sorting := request.sorting(context.schema.graph, store.name, partial(find_column, store.info))):
        return []
    name, descending = sorting
    column, value = store.info.columns[name], store.app_table[name]
    if "json" in column.type.lower():
        raise UsageError(f"{store.name}.{name} holds JSON, which has no order. Choose another column.")
    return [*([value.is_(None)] if column.nullable else []), value.desc() if descending else value]


def _referring(
    context: VerbContext, reference: Reference, rows: Sequence[Mapping[str, Any]], scope: object
) -> list[int]:
    """Count each row's children by a join, so that the database decides which values are equal."""
    parent, child = reference.parent.app_table.alias(), reference.child.app_table.alias()
    names = reference.parent.key or reference.link.parent_columns
    columns, wanted = parent.columns(names), [tuple(row[name] for name in names) for row in rows]
    keys = ListedKeys(wanted, (RAW,) * len(names))
    select = (
        sa.select(*columns, sa.func.count())
        .select_from(parent.source.join(child.source, reference.joins(child, parent)))
        .where(keys.find(columns), child.live, sa.true() if scope is None else in_scope(context, child, scope))
        .group_by(*columns)
    )
    counts = {repr(plain(key)): count for *key, count in context.execute(select)}
    return [counts.get(repr(plain(key)), 0) for key in wanted]


@dataclass(frozen=True)
class PageStart:
    """Where a page starts: `skip` rows past `key`. Rows are skipped only where no key can mark the position."""

    key: Sequence[Any] = ()
    skip: int = 0

    @classmethod
    def read(cls, store: TableStore, cursor: str | None) -> PageStart:
        if cursor is None:
            return cls()
        key, skip = read_cursor(cursor, tuple[list[str], int])
        with suppress(ValueError, InvalidKey):
            if 0 <= skip < 2**62:
                return cls(_typed(store, key) if key else (), skip)
        raise bad_cursor(cursor)

    @classmethod
    def at(cls, store: TableStore, key: list[Any]) -> PageStart | None:
        # MySQL sorts an enum or a set by number but compares it as text.
        types = [store.info.columns[name].type for name in store.key]
        comparable = key and not any(spelling.startswith(("enum(", "set(")) for spelling in types)
        with suppress(InvalidKey):
            if comparable and _typed(store, _spelled(key)) == key:
                return cls(key)
        return None

    def cursor(self) -> str:
        return write_cursor([_spelled(self.key), self.skip])

    def after(self, store: TableStore, rows: Sequence[Sequence[Any]]) -> PageStart:
        last = [ShownRow.of(store, rows[-1]).values[name] for name in store.key] if rows else []
        return self.at(store, last) or PageStart(self.key, self.skip + len(rows))

    def ahead(self, context: VerbContext, store: TableStore, chosen: Condition, rows: int) -> PageStart | None:
        """Return the position so many rows on, unless the table ends first or no key can mark it."""
        if self.skip or not store.key:
            return None
        columns = store.app_table.columns(store.key)
        keys = sa.select(*columns).where(chosen, self.beyond(store.app_table))
        edge = context.execute(keys.order_by(*columns).offset(rows - 1).limit(2)).all()
        # SQLite allows NULL in a key, and no range has such a row in it.
        if len(edge) < 2 or context.execute(keys.where(columns[0].is_(None)).limit(1)).first():
            return None
        return self.at(store, list(edge[0]))

    def reached(self, app_table: Place) -> Condition:
        return sa.and_(app_table[app_table.store.key[0]] <= raw(self.key[0]), is_false(self.beyond(app_table)))

    def beyond(self, app_table: Place) -> Condition:
        if not self.key:
            return sa.true()
        # PostgreSQL and SQLite use the index only if the first column is also compared by itself.
        columns = app_table.identity
        return sa.and_(columns[0] >= raw(self.key[0]), compare_rows(columns, self.key, operator.gt, operator.gt))


def _spelled(key: Sequence[Any]) -> list[str]:
    return [str(plain(value)) for value in key]


def _typed(store: TableStore, key: Sequence[str]) -> list[Any]:
    return [coerce(store, name, value) for name, value in zip(store.key, key, strict=True)]
