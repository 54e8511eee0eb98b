"""Sets of keys, in Python while they are small and in a temporary table once they are not.

In both forms the planner knows how many keys there are. Its statistics cannot tell it how many rows a new stamp has.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects.key_types import SECONDS, is_timestamp, rough_bounds, roughly_between, seconds_of
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import RAW, Condition, Expression, TemporaryTable, among, as_time, equal, inline
from reprieve.sql.running.context import VerbContext

INLINE_ROWS = 500
TABLES_PER_STATEMENT = 100
_numbers = itertools.count(1)

Positions = tuple[int, ...]
Parameters = Mapping[str, Any]


class Keys(ABC):
    """Rows of values that other rows are matched with."""

    @abstractmethod
    def find(self, values: Sequence[Expression]) -> Condition:
        """Select the rows whose `values` are among the keys, in a form that lets an index find them."""

    def test(self, values: Sequence[Expression]) -> Condition:
        """Say the same as `find`, in a form that stays quick under NOT, OR or CASE."""
        return self.find(values)


@dataclass(eq=False)
class SelectedKeys(Keys):
    """Keys that a subquery gives."""

    select: Select

    def find(self, values: Sequence[Expression]) -> Condition:
        return among(values, self.select.correlate(None))


@dataclass(eq=False)
class TableKeys(Keys):
    """Keys in some columns of a temporary table."""

    table: sa.TableClause
    positions: Positions

    def find(self, values: Sequence[Expression]) -> Condition:
        return among(values, sa.select(*self._columns(self.table)))

    def test(self, values: Sequence[Expression]) -> Condition:
        table = self.table.alias()
        return sa.exists().where(equal(values, self._columns(table))).correlate_except(table)

    def _columns(self, table: sa.FromClause) -> list[Expression]:
        return [table.c[f"c{position}"] for position in self.positions]


@dataclass(eq=False)
class ListedKeys(Keys):
    """Keys that are sent as parameters."""

    rows: Sequence[Sequence[Any]]
    types: tuple[Any, ...]
    placeholder: str | None = None
    """While this is set, conditions have named parameters in place of the values. See `row_filters.prepared`."""
    _parameters: dict[str, Any] | None = None

    def parameters(self) -> dict[str, Any]:
        """Return the values of the parameters. They are the same objects each time, by which a sender knows them."""
        if self._parameters is None:
            self._parameters = self._list_parameters()
        return self._parameters

    def share_parameters(self, other: ListedKeys) -> None:
        """Use the very parameters of another list, if it has exactly these keys."""
        ours, theirs = ({repr(tuple(row)) for row in each.rows} for each in (self, other))
        if ours == theirs:
            self._parameters = other.parameters()

    def _list_parameters(self) -> dict[str, Any]:
        found: dict[str, Any] = {"first": [row[0] for row in self.rows]}
        if len(self.types) > 1:
            found["all"] = [tuple(row) for row in self.rows]
            if len(self.rows) == 1 and any(isinstance(value, timedelta) for value in self.rows[0]):
                found["all"] *= 2  # With a list of one row, MySQL compares a TIME as text.
        for position in range(len(self.types)):
            if times := [as_time(row[position]) for row in self.rows if isinstance(row[position], datetime)]:
                found[f"from{position}"], found[f"to{position}"] = rough_bounds(min(times), max(times))
        return found

    def find(self, values: Sequence[Expression]) -> Condition:
        given = {} if self.placeholder else self.parameters()

        def bind(name: str, kind: Any, expanding: bool = True) -> Any:
            return sa.bindparam(
                self.placeholder and self.placeholder + name, given.get(name), kind, expanding=expanding
            )

        # A TIMESTAMP of MySQL's is found by a range, and then compared as a number, which no time zone can change.
        conditions = [
            roughly_between(value, bind(f"from{position}", RAW, False), bind(f"to{position}", RAW, False))
            for position, value in enumerate(values)
            if is_timestamp(value)
        ]
        types = [SECONDS if is_timestamp(value) else kind for value, kind in zip(values, self.types, strict=True)]
        values = [seconds_of(value) if is_timestamp(value) else value for value in values]
        # SQLite uses no index for a list of rows, so the first column is also matched by itself.
        conditions.append(values[0].in_(bind("first", types[0])))
        if len(values) > 1:
            conditions.append(among(values, bind("all", sa.types.TupleType(*types))))
        return sa.and_(*conditions)


class KeySet:
    """The rows of SELECTs made by `columns_of`. `lookups` are the groups of columns that `Keys.test` will be used with.

    Without them, every column has to be of a type that can be indexed.
    """

    def __init__(self, context: VerbContext, lookups: Sequence[Positions] | None = None) -> None:
        self.context = context
        self.lookups = lookups
        self.size = 0
        self.rows: list[Sequence[Any]] = []
        self.table: sa.TableClause | None = None
        self._source: tuple[Select, Parameters] | None = None
        self._listed: dict[Positions | None, ListedKeys] = {}

    def fill(self, select: Select, parameters: Parameters | None = None, limit: int | None = None) -> KeySet:
        """Add the rows of a SELECT, locking them if it says to. One that has `parameters` is taken to be cached."""
        self._source = select, parameters or {}
        if self.table is None:
            most = min(limit or INLINE_ROWS + 1, INLINE_ROWS + 1)
            key = None if parameters is None else ("limited", select, most)
            try:
                rows = self.context.read(self.context.cached(key, lambda: select.limit(inline(most))), parameters)
                if self.size + len(rows) <= INLINE_ROWS:
                    self.append(rows)
                    return self
            except sa.exc.OperationalError as error:
                if not self.context.dialect.is_undecodable(error.orig):
                    raise
        self._store(select.limit(inline(limit)) if limit else select, parameters or {})
        return self

    def add(self, other: KeySet) -> None:
        """Take in the rows of a key set with the same columns."""
        if other.table is not None:
            self._store(sa.select(other.table), {})
            return
        if self.table is None and self.size + other.size > INLINE_ROWS:
            assert other._source
            select, parameters = other._source
            self._store(select.where(sa.false()), parameters)
        self.append(other.rows)

    def append(self, rows: Sequence[Sequence[Any]]) -> None:
        """Add rows to wherever the others are."""
        self.size += len(rows)
        if rows:
            self._listed.clear()
        if self.table is None:
            self.rows += rows
        elif rows:
            names = self.table.c.keys()
            has_times = any(map(is_timestamp, self.table.c))
            with self.context.dialect.in_utc(self.context) if has_times else nullcontext():
                self.context.connection.execute(
                    sa.insert(self.table), [dict(zip(names, row, strict=True)) for row in rows]
                )

    def keys(self, positions: Positions | None = None) -> Keys:
        """Return some columns, or all. If they are in a table, they include the rows that are added later."""
        assert self._source
        if self.table is None and positions in self._listed:
            return self._listed[positions]
        columns = self._source[0].selected_columns
        places = positions or tuple(range(len(columns)))
        if self.table is not None:
            return TableKeys(self.table, places)
        rows = [[row[place] for place in places] for row in self.rows]
        keys = self._listed[positions] = ListedKeys(rows, tuple([columns[place].type for place in places]))
        return keys

    def first(self) -> Sequence[Any]:
        """Return a row to show. Bytes in its text that are not UTF-8 are written as escapes."""
        if self.table is None:
            return self.rows[0]
        with self.context.dialect.escaping(self.context.connection):
            return self.context.execute(sa.select(self.table).limit(1)).one()

    def distinct(self, position: int) -> list[Any]:
        """Return the values of a column that has few."""
        if self.table is None:
            return list({row[position] for row in self.rows})
        return list(self.context.execute(sa.select(self.table.c[f"c{position}"]).distinct()).scalars())

    def discard(self) -> None:
        """Free the temporary table now, and not when the verb ends."""
        if self.table is not None:
            self.context.drop_temporary(self.table.name)

    def _store(self, select: Select, parameters: Parameters) -> None:
        """Add a SELECT's rows to the temporary table, first making that if there is none."""
        context = self.context
        if self.table is not None:
            self.size += context.count(sa.insert(self.table).from_select(self.table.c.keys(), select), parameters)
            return
        name, earlier, self.rows = f"reprieve_batch_{next(_numbers)}", self.rows, []
        context.temporary.append(name)
        self.table = TemporaryTable(name, *(sa.column(column.name, column.type) for column in select.selected_columns))
        lookups = [[f"c{position}" for position in lookup] for lookup in dict.fromkeys(self.lookups or ())]
        if self.lookups is None and context.dialect.rescans_subqueries:
            lookups = [self.table.c.keys()]
        self.size = context.dialect.create_temporary(context, name, select, lookups, parameters)
        self.append(earlier)


def columns_of(values: Sequence[Expression]) -> Select:
    """Start the SELECT that fills a key set."""
    return sa.select(*(value.label(f"c{position}") for position, value in enumerate(values)))


def chunks(items: Sequence[Any], size: int | None = None) -> list[Sequence[Any]]:
    """Cut a list that is already in memory into pieces that fit in a statement."""
    size = size or max(INLINE_ROWS, 1)
    return [items[start : start + size] for start in range(0, len(items), size)]
