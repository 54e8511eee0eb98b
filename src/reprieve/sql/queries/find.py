"""Find deleted rows by key or by text, whichever deletion holds them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import msgspec
import sqlalchemy as sa

from reprieve.core.cursors import read_cursor, write_cursor
from reprieve.core.requests import FindRequest, Paging, bad_cursor
from reprieve.errors import PermissionDenied
from reprieve.results import DeletedRow, Page
from reprieve.sql.cascade.app_marks import has_rows_of
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import STAMP, Condition, Expression, Stamp, as_time, inline, is_false
from reprieve.sql.queries import search
from reprieve.sql.queries.deleted_rows import with_deleted_rows
from reprieve.sql.queries.scoping import in_scope, scope_column
from reprieve.sql.queries.showing import (
    ShownRow,
    closed_tables,
    has_key_among,
    name_parents,
    row_order,
    shown_columns,
    with_parents,
)
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.keeping import staying_tables
from reprieve.sql.schema.places import Place
from reprieve.sql.storage import ledger

_AFTER_A_KEY = 20
"""A page that has a row by its key searches this many times less text than a partial one, since it has its answer."""
_VALUES_PER_PLACE = 200
"""What the statements for one more place cost, as values compared."""
_ZERO_TIMESTAMP = (None, datetime.fromtimestamp(0, UTC))
"""The stamp that MariaDB and MySQL each read from a TIMESTAMP of zero. No comparison finds such a row again."""

Found = tuple[Place, Any]
"""A row of `shown_columns` followed by its stamp."""


class _Position(msgspec.Struct, frozen=True, array_like=True):
    """Where a page starts. It has no value of a row, and under a scope no stamp but the tenant's."""

    skip: int = 0
    """How many matches to pass over."""
    table: str | None = None
    """None while the rows that match by key are being listed."""
    moved: bool = False
    older: bool = False
    """It starts after the rows with the stamp, and not with them."""
    time: datetime | None = None
    spelling: str | int | float | None = None
    """In place of `time`, a mark that other code wrote in its own way."""

    @classmethod
    def at(cls, place: Place, stamp: Stamp | None, skip: int, older: bool) -> _Position:
        if isinstance(stamp, datetime):
            return cls(skip, place.store.name, place.moved, older, stamp)
        return cls(skip, place.store.name, place.moved, older, None, stamp)

    @property
    def stamp(self) -> Stamp | None:
        return self.time or self.spelling


def find(context: VerbContext, request: FindRequest, paging: Paging) -> Page[DeletedRow]:
    """List the rows with that key, then those with the words: table by table, parents first, and newest first."""
    finder = _Finder(context, request, paging)
    with context.dialect.escaping(context.connection):
        found, following = finder.read()
        shown = [ShownRow.of(place.store, row) for place, row in found]
        name_parents(context, shown, request.scope)
        entries = ledger.by_stamp(context, {row[-1] for _, row in found})
    rows = []
    for each, (_, (*_, stamp)) in zip(shown, found, strict=True):
        entry = entries.get(stamp)
        rows.append(
            DeletedRow(
                each.ref,
                each.values,
                parents=each.parents,
                deletion=entry.id if entry and has_rows_of(entry, each.store) else None,
                stamp=as_time(stamp),
                needs_parents=each.needs_parents,
            )
        )
    return Page(tuple(rows), write_cursor(following) if following else None)


@dataclass
class _Finder:
    context: VerbContext
    request: FindRequest
    paging: Paging

    def read(self) -> tuple[list[Found], _Position | None]:
        """Return a page's rows, and where the next page starts."""
        start, limit = self._start(), self.paging.limit
        found: list[Found] = []
        places = self._with_rows
        if start.table is None:
            skip = start.skip
            found = self._by_key(skip + limit + 1)[skip:]
            if len(found) > limit:
                return found[:limit], _Position(skip + limit)
        else:
            order = [(place.store.name, place.moved) for place in self._places]
            if (start.table, start.moved) not in order:
                raise bad_cursor(self.paging.after)
            places = [place for place in self._places[order.index((start.table, start.moved)) :] if place in places]
        budget = search.VALUES_AT_ONCE // (_AFTER_A_KEY if found else 1) if found or self.paging.partial else None
        for place in places:
            if not (self.request.text and (words := self._search(place)).has_text):
                continue
            here = start if (start.table, start.moved) == (place.store.name, place.moved) else _Position()
            oldest, room = None, limit - len(found)
            if budget is not None:
                cost = words.cost(self.request.scope is not None)
                size, oldest = self._stretch(place, here, max(budget // cost, 1))
                if not size:
                    continue
                budget -= size * cost + _VALUES_PER_PLACE
            skip = here.skip
            rows = self._by_text(words, place, here, oldest, skip + room + 1)
            found += [(place, row) for row in rows[skip : skip + room]]
            if len(rows) > skip + room:
                if (stamp := rows[-1][-1]) in _ZERO_TIMESTAMP:
                    return found, _Position.at(place, here.stamp, skip + room, here.older)
                return found, _Position.at(place, stamp, sum(row[-1] == stamp for row in rows[:-1]), False)
            if oldest is not None and budget is not None and budget <= 0:
                return found, _Position.at(place, oldest, 0, True)
        return found, None

    def _start(self) -> _Position:
        start = _Position() if self.paging.after is None else read_cursor(self.paging.after, _Position)
        if not 0 <= start.skip < 2**62:
            raise bad_cursor(self.paging.after)
        return start

    @cached_property
    def _places(self) -> list[Place]:
        """Where the rows can be. Naming a table that this user may not read is an error, as for any other verb."""
        context, schema, request = self.context, self.context.schema, self.request
        closed = closed_tables(context)
        if request.table is None:
            names = (each.name for each in schema.installed if not schema.catalog.excludes(each.name))
            stores = [schema.stores[name] for group in schema.graph.groups(names) for name in group]
            stores = [store for store in stores if store.name not in closed]
        else:
            stores = [context.store(request.table)]
            schema.catalog.require_included(stores[0].name)
            if stores[0].name in closed:
                raise PermissionDenied(f"This database user may not read all of {stores[0].name}. Grant it SELECT.")
        context.verify(with_parents(context, stores))
        stores = [store for store in stores if scope_column(context, store) or request.scope is None]
        return [place for store in stores for place in store.places]

    @cached_property
    def _with_rows(self) -> list[Place]:
        places = with_deleted_rows(self.context, self._places)
        self.context.schema.require_matching_trash(place.store for place in places if place.moved)
        return places

    def _search(self, place: Place) -> search.Search:
        return search.Search(self.context, place.store, self.request.text)

    def _own(self, place: Place) -> Condition:
        scope = self.request.scope
        own = sa.true() if scope is None else in_scope(self.context, place, scope)
        return sa.and_(own, ~place.is_blanked_parent) if place.store in staying_tables(self.context.schema) else own

    def _select(self, place: Place) -> Select:
        return sa.select(*shown_columns(place), place.stamp).where(self._own(place))

    def _by_key(self, most: int) -> list[Found]:
        found: list[Found] = []
        for place in self._with_rows:
            keys = self.request.keys
            named = self._search(place).by_key(place) if keys is None else has_key_among(place, keys)
            if named is not None:
                select = self._select(place).where(named, place.stamp.is_not(None))
                order = place.stamp.desc(), *place.identity
                found += [(place, row) for row in self.context.execute(select.order_by(*order).limit(most))]
        tables = list(dict.fromkeys(place.store for place, _ in found))
        found.sort(key=lambda each: (-tables.index(each[0].store), as_time(each[1][-1])), reverse=True)
        return found[:most]

    def _by_text(
        self, words: search.Search, place: Place, start: _Position, oldest: Stamp | None, most: int
    ) -> Sequence[Any]:
        select = self._select(place).where(_between(place, start, oldest))
        if (named := words.by_key(place)) is not None:
            select = select.where(is_false(named))
        order = *row_order(place.store, place), *([place.move] if place.moved else [])
        return words.by_text(place, select.order_by(place.stamp_column.desc(), *order), most)

    def _stretch(self, place: Place, start: _Position, rows: int) -> tuple[int, Stamp | None]:
        """Count up to so many of the next rows, and return the oldest stamp that they have."""
        column = place.stamp_column
        stamps = sa.select(column).where(self._own(place), _between(place, start, None)).order_by(column.desc())
        some = stamps.limit(inline(rows)).subquery()
        size, oldest = self.context.execute(sa.select(sa.func.count(), place.as_stamp(sa.func.min(some.c[0])))).one()
        return size, None if oldest in _ZERO_TIMESTAMP else oldest


def _between(place: Place, start: _Position, oldest: Stamp | None) -> Condition:
    """Select the deleted rows from a position back to a stamp, in the order that stamps are stored in."""

    def test(column: Expression) -> Condition:
        conditions: list[Condition] = [column.is_not(None)]
        if start.stamp is not None:
            newest = place.stored(sa.literal(start.stamp, STAMP))
            conditions.append(column < newest if start.older else column <= newest)
        if oldest is not None:
            conditions.append(column >= place.stored(sa.literal(oldest, STAMP)))
        return sa.and_(*conditions)

    return place.find_stamps(test)
