"""Sets of keys for a verb that reads one snapshot, and may have no right to make a temporary table.

In a snapshot a SELECT gives the same rows each time, so a large set can be the SELECT itself. One that keeps growing,
as in a cycle of links, cannot: each step would double its SQL. That is held in Python as far as a statement has room.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import Condition, Expression
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage.key_sets import Keys, KeySet, Parameters, Positions, TableKeys


def new_key_set(
    context: VerbContext, lookups: Sequence[Positions], by_key: Callable[[], Select] | None = None
) -> KeySet:
    """Return an empty key set of the kind that the verb needs.

    `by_key` builds the SELECT that will fill it, in a form in which a row can only be found by its key.
    """
    return _SnapshotKeySet(context, lookups, by_key) if context.snapshot else KeySet(context, lookups)


@dataclass(eq=False)
class _SelectKeys(TableKeys):
    by_key: Callable[[], Select]

    def test(self, values: Sequence[Expression]) -> Condition:
        rows: Any = self.by_key().subquery()
        return TableKeys(rows, self.positions).test(values)


class _SnapshotKeySet(KeySet):
    def __init__(self, context: VerbContext, lookups: Sequence[Positions], by_key: Callable[[], Select] | None) -> None:
        super().__init__(context, lookups)
        self._by_key = by_key

    def keys(self, positions: Positions | None = None) -> Keys:
        keys = super().keys(positions)
        if self._by_key and self._is_select and isinstance(keys, TableKeys):
            return _SelectKeys(keys.table, keys.positions, self._by_key)
        return keys

    @property
    def _is_select(self) -> bool:
        return isinstance(self.table, sa.Subquery)

    def add(self, other: KeySet) -> None:
        assert isinstance(other, _SnapshotKeySet)
        stored = any(each.table is not None and not each._is_select for each in (self, other))
        if not stored and self.size + other.size <= self.context.dialect.most_listed_keys:
            other._read_rows()
            self.append(other.rows)
            return
        if (rows := self.table) is not None and self._is_select:
            self.table, self.size = None, 0
            super()._store(sa.select(rows), {})
        super().add(other)

    def append(self, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self._read_rows()
            super().append(rows)

    def discard(self) -> None:
        if not self._is_select:
            super().discard()

    def _read_rows(self) -> None:
        if self.table is not None and self._is_select:
            self.rows, self.table = list(self.context.execute(sa.select(self.table))), None

    def _store(self, select: Select, parameters: Parameters) -> None:
        if self.size or self.table is not None:
            super()._store(select, parameters)
            return
        rows = select.subquery()
        self.table = rows  # type: ignore[assignment]
        self.size = self.context.execute(sa.select(sa.func.count()).select_from(rows)).scalar_one()
