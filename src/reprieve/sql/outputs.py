"""The columns that a walk keeps of a table's rows: the key, and whatever its children refer to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from reprieve.sql.batches import Positions, columns_of
from reprieve.sql.dialects.base import Select
from reprieve.sql.references import Reference
from reprieve.sql.storage import Store
from reprieve.sql.values import Expression
from reprieve.sql.work import Work


class Outputs:
    """`key` and `of[reference]` say where in a row of `values` to look."""

    def __init__(self, store: Store, children: Sequence[Reference]) -> None:
        self.store = store
        self.values: list[Expression] = []
        self.key = self._place(store.home.columns(store.key))
        self.of = {reference: self._place(reference.targets(store.home)) for reference in children}
        self.lookups = [positions for positions in (self.key, *self.of.values()) if positions]

    def select(self, *conditions: Any, also: Sequence[Expression] = ()) -> Select:
        return columns_of([*self.values, *also]).where(*conditions)

    def _place(self, values: Sequence[Expression]) -> Positions:
        for value in values:
            if not any(value is known for known in self.values):
                self.values.append(value)
        return tuple(next(n for n, known in enumerate(self.values) if known is value) for value in values)


def outputs_of(work: Work, store: Store) -> Outputs:
    return work.cached(("outputs", store), lambda: Outputs(store, work.schema.children(store)))
