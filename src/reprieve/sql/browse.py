"""Live rows a page at a time, with the number of rows that refer to each, and how many rows each table has."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from reprieve.errors import InvalidKey, UsageError
from reprieve.requests import Paging
from reprieve.results import Census, Page, Row
from reprieve.serialize import plain
from reprieve.sql.batches import Keys
from reprieve.sql.coercion import coerce
from reprieve.sql.conditions import condition
from reprieve.sql.dialects.base import run_sql
from reprieve.sql.dialects.browsing import browsing_for
from reprieve.sql.linking import find_column
from reprieve.sql.references import Reference
from reprieve.sql.scoping import in_scope, scope_column
from reprieve.sql.search import Search
from reprieve.sql.storage import Place, Store
from reprieve.sql.values import Condition, is_false, raw
from reprieve.sql.work import Work

COUNTED_EXACTLY = 100_000
"""A table that the statistics put above this many rows is not counted."""
_TABLES_PER_STATEMENT = 100
_SCATTERED = 10
"""Rows that a filter picks lie among others, and take about this many times as long to read."""


def browse(work: Work, table: str, where: Mapping[str, Any], search: str | None, paging: Paging) -> Page[Row]:
    """List rows in key order, after the one whose key is the search.

    Where `where` names a tenant, only that tenant's rows are counted as related.
    """
    store = work.schema.store(table)
    work.verify([store])
    shown, following = _find(work, store, where, (search or "").strip(), paging)
    scope = {find_column(store.shape, name): value for name, value in where.items()}.get(
        scope_column(work, store) or ""
    )
    related = [Counter[str]() for _ in shown]
    for reference in work.schema.children(store) if shown else ():
        for counts, count in zip(related, _referring(work, reference, shown, scope), strict=True):
            counts[reference.link.name] += count
    rows = (
        Row(store.ref([values[name] for name in store.naming]), values, dict(+counts))
        for values, counts in zip(shown, related, strict=True)
    )
    return Page(tuple(rows), following.cursor() if following else None)


def census(work: Work) -> list[Census]:
    """Deleted rows are always counted, since an index finds them."""
    stores, estimates = list(work.schema.stores.values()), _estimates(work)
    result = []
    for start in range(0, len(stores), _TABLES_PER_STATEMENT):
        some = stores[start : start + _TABLES_PER_STATEMENT]
        sizes = [size for store in some for size in _sizes(store, estimates.get(store.name))]
        counts = iter(work.execute(sa.select(*sizes)).one())
        for store, total, marked, moved in zip(some, counts, counts, counts, strict=False):
            result.append(Census(store.name, max(total - marked, 0), marked + moved, store.name in estimates))
    return result


def _find(
    work: Work, store: Store, where: Mapping[str, Any], words: str, paging: Paging
) -> tuple[list[dict[str, Any]], _Position | None]:
    """Return a page's rows, and where the next page starts."""
    home, names, start = store.home, list(store.shape.columns), _Position.read(store, paging.after)
    live = home.stamp.is_(None) if words and browsing_for(work.dialect).misuses_marker_index else home.live
    chosen = condition(store, where)
    select, named, end = sa.select(*home.columns(names)).where(live, chosen), [], None

    def read(query: sa.Select[Any]) -> list[dict[str, Any]]:
        return [dict(zip(names, row, strict=True)) for row in work.execute(query)]

    if words:
        search = Search(work, store, words)
        if (by_key := search.by_key()) is not None:
            named = read(select.where(by_key).limit(1)) if paging.after is None else []
            select = select.where(is_false(by_key))
        select = select.where(search.by_text())
        stretch = max(search.rows_at_once // (_SCATTERED if where else 1), 1)
        if paging.partial and (end := start.ahead(work, store, chosen, stretch)):
            select = select.where(end.reached(home))
    room = paging.limit - len(named)
    found = read(
        select.where(start.beyond(home)).order_by(*home.columns(store.key)).offset(start.skip or None).limit(room + 1)
    )
    return named + found[:room], start.after(store, found[:room]) if len(found) > room else end


@dataclass(frozen=True)
class _Position:
    """`skip` rows past `key`. Rows are skipped only where there is no key, or none that survives being text."""

    key: Sequence[Any] = ()
    skip: int = 0

    @classmethod
    def read(cls, store: Store, cursor: str | None) -> _Position:
        if cursor is None:
            return cls()
        with suppress(ValueError, InvalidKey, msgspec.DecodeError):
            key, skip = msgspec.json.decode(base64.urlsafe_b64decode(cursor), type=tuple[list[str], int])
            if 0 <= skip < 2**62:
                return cls(_typed(store, key) if key else (), skip)
        raise UsageError(f"{cursor[:100]!r} does not mark a page. Pass the `next` of the page before.")

    @classmethod
    def at(cls, store: Store, key: list[Any]) -> _Position | None:
        # MySQL sorts an enum by number but compares it as text.
        comparable = key and not any(store.shape.columns[name].type.startswith("enum") for name in store.key)
        with suppress(InvalidKey):
            if comparable and _typed(store, _spelled(key)) == key:
                return cls(key)
        return None

    def cursor(self) -> str:
        return base64.urlsafe_b64encode(msgspec.json.encode([_spelled(self.key), self.skip])).decode()

    def after(self, store: Store, rows: Sequence[Mapping[str, Any]]) -> _Position:
        last = [rows[-1][name] for name in store.key] if rows else []
        return self.at(store, last) or _Position(self.key, self.skip + len(rows))

    def ahead(self, work: Work, store: Store, chosen: Condition, rows: int) -> _Position | None:
        """Return the position so many rows on, unless the table ends first or no key can mark it."""
        if self.skip or not store.key:
            return None
        columns = store.home.columns(store.key)
        keys = sa.select(*columns).where(chosen, self.beyond(store.home))
        edge = work.execute(keys.order_by(*columns).offset(rows - 1).limit(2)).all()
        # SQLite allows NULL in a key, and no range has such a row in it.
        if len(edge) < 2 or work.execute(keys.where(columns[0].is_(None)).limit(1)).first():
            return None
        return self.at(store, list(edge[0]))

    def reached(self, home: Place) -> Condition:
        return sa.and_(home[home.store.key[0]] <= raw(self.key[0]), is_false(self.beyond(home)))

    def beyond(self, home: Place) -> Condition:
        if not self.key:
            return sa.true()
        columns, values = home.columns(home.store.key), list(map(raw, self.key))
        # MariaDB uses no index to compare two rows of values, and the others need the first column by itself.
        steps = (
            sa.and_(sa.true(), *map(sa.sql.operators.eq, columns[:n], values), columns[n] > values[n])
            for n in range(len(columns))
        )
        return sa.and_(columns[0] >= values[0], sa.or_(*steps))


def _spelled(key: Sequence[Any]) -> list[str]:
    return [str(plain(value)) for value in key]


def _typed(store: Store, key: Sequence[str]) -> list[Any]:
    return [coerce(store, name, value) for name, value in zip(store.key, key, strict=True)]


def _referring(work: Work, reference: Reference, rows: Sequence[Mapping[str, Any]], scope: object) -> list[int]:
    """Count each row's children by a join, so that the database decides which values are equal."""
    parent, child = reference.parent.home.alias(), reference.child.home.alias()
    names = reference.parent.key or reference.link.parent_columns
    columns, wanted = parent.columns(names), [tuple(row[name] for name in names) for row in rows]
    keys = Keys.of("page", wanted, tuple(range(len(names))))
    select = (
        sa.select(*columns, sa.func.count())
        .select_from(parent.source.join(child.source, reference.joins(child, parent)))
        .where(keys.find(columns), child.live, sa.true() if scope is None else in_scope(work, child, scope))
        .group_by(*columns)
    )
    counts = {repr(plain(key)): count for *key, count in work.execute(select, keys.parameters)}
    return [counts.get(repr(plain(key)), 0) for key in wanted]


def _estimates(work: Work) -> dict[str, int]:
    query = browsing_for(work.dialect).sizes
    sizes = {
        (schema, table): int(size or 0) for schema, table, size in (run_sql(work.connection, query) if query else ())
    }
    structure = work.schema.structure
    return {
        name: size
        for name, shape in structure.tables.items()
        if (size := sizes.get((shape.schema or structure.default_schema, shape.table), 0)) > COUNTED_EXACTLY
    }


def _sizes(store: Store, estimate: int | None) -> list[Any]:
    def count(place: Place, *conditions: Condition) -> Any:
        return sa.select(sa.func.count()).select_from(place.source).where(*conditions).scalar_subquery()

    return [
        count(store.home) if estimate is None else sa.literal(estimate, sa.BigInteger),
        count(store.home, store.home.deleted) if store.marker else sa.literal(0),
        count(store.trash) if store.record else sa.literal(0),
    ]
