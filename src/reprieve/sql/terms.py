"""Rows described by what they refer to, so that a table needs no key to be deleted from."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from reprieve.sql.batches import Keys
from reprieve.sql.references import Reference
from reprieve.sql.storage import Place
from reprieve.sql.values import Condition, is_false
from reprieve.sql.work import Work


@dataclass(frozen=True, eq=False)
class Term:
    """The rows of one table that refer to `keys` through `reference`, or have `keys` as their own, or fit `where`.

    With `among`, a live row belongs only if one of those terms selects it too.
    """

    keys: Keys | None = None
    reference: Reference | None = None
    where: Condition | None = None
    live_only: bool = False
    among: Sequence[Term] | None = None
    parameters: dict[str, Any] = field(init=False)
    shape: Hashable | None = field(init=False)

    def __post_init__(self) -> None:
        others = self.among or ()
        own = self.keys and self.keys.shape
        shape = own and shape_of(others, own, self.reference, self.live_only, self.among is None)
        object.__setattr__(self, "shape", shape)
        object.__setattr__(self, "parameters", {**(self.keys.parameters if self.keys else {}), **parameters_of(others)})

    def find(self, place: Place) -> Condition:
        """Select the rows, by index."""
        return self._condition(place, finding=True)

    def test(self, place: Place) -> Condition:
        """Tell whether a row that was found some other way is one of them."""
        return self._condition(place, finding=False)

    def _condition(self, place: Place, finding: bool) -> Condition:
        conditions = [place.live] if self.live_only else []
        if self.where is not None:
            conditions.append(self.where)
        if self.keys:
            values = self.reference.values(place) if self.reference else place.columns(place.store.key)
            conditions.append(self.keys.find(values) if finding else self.keys.test(values))
        if self.reference:
            conditions.append(self.reference.applies(place))
        if self.among is not None:
            conditions.append(sa.or_(place.deleted, any_of(self.among, place)))
        return sa.and_(*conditions)


def any_of(terms: Iterable[Term], place: Place) -> Condition:
    return sa.or_(sa.false(), *(term.test(place) for term in terms))


def none_of(terms: Sequence[Term], place: Place) -> Condition:
    return is_false(any_of(terms, place)) if terms else sa.true()


def parameters_of(terms: Iterable[Term]) -> dict[str, Any]:
    return {name: value for term in terms for name, value in term.parameters.items()}


def shape_of(terms: Iterable[Term], *more: Hashable) -> Hashable | None:
    """Return the cache key of a statement built from `terms` and `more`, or None if it is not worth keeping."""
    shapes = tuple(term.shape for term in terms)
    return None if None in shapes else (*more, shapes)


def count_live(work: Work, place: Place, terms: Sequence[Term], outside: Sequence[Term] = ()) -> int:
    """Count the live rows that any of `terms` selects and none of `outside` does."""
    total = 0
    for position, term in enumerate(terms):
        others = [*terms[:position], *outside]

        def build(term: Term = term, others: Sequence[Term] = others) -> sa.Select[Any]:
            rows = sa.and_(term.find(place), place.live, none_of(others, place))
            return work.current(sa.select(sa.func.count()).select_from(place.source).where(rows))

        used = [term, *others]
        statement = work.cached(shape_of(used, "count", place, work.write), build)
        total += work.execute(statement, parameters_of(used)).scalar_one()
    return total
