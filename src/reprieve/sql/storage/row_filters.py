"""The one way to describe some rows, and the steps from them to their children and their parents.

Rows are described by their own keys or by the keys that they refer to, so a table needs no key to be deleted from.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy as sa

from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import STAMP, Condition, Expression, Stamp, equal, inline, is_false
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.key_sets import (
    Keys,
    KeySet,
    ListedKeys,
    Parameters,
    Positions,
    SelectedKeys,
    chunks,
)

Built = TypeVar("Built")
Test = Callable[[Place], Condition]
"""Gives a condition on a place, or on an alias of it."""


@dataclass(eq=False, slots=True)
class RowFilter:
    """Some rows of one place. `find` lets an index find them; `test` recognises a row that was found another way."""

    place: Place
    find: Test
    test: Test
    form: Hashable | None = None
    """Equal for two filters whose SQL differs only in the values of their `lists`. With None, nothing is cached."""
    lists: tuple[ListedKeys, ...] = ()
    via: Reference | None = None
    """The link that led to these rows."""

    @classmethod
    def where(cls, place: Place, test: Test, form: Hashable | None = None) -> RowFilter:
        return cls(place, test, test, form)

    @classmethod
    def fixed(cls, place: Place, *conditions: Condition) -> RowFilter:
        """Select by conditions that are built already, and so cannot be applied to an alias."""
        return cls.where(place, lambda _: sa.and_(*conditions))

    @classmethod
    def matching(
        cls, place: Place, keys: Keys, values: Callable[[Place], Sequence[Expression]], form: Hashable
    ) -> RowFilter:
        """Select the rows whose `values` are among `keys`. `form` says which values those are."""
        cached: tuple[Any, ...] = ((form, keys.types), (keys,)) if isinstance(keys, ListedKeys) else ()
        return cls(place, lambda row: keys.find(values(row)), lambda row: keys.test(values(row)), *cached)

    @property
    def condition(self) -> Condition:
        return self.find(self.place)

    def narrowed(self, also: Test, form: Hashable | None = None, using: Sequence[RowFilter] = ()) -> RowFilter:
        """Keep the rows that pass a test. To be cached, it needs a `form`, and the filters that it is `using`."""
        forms, lists = (self.form, form, *[other.form for other in using]), self.lists
        for other in using:
            lists += other.lists
        return RowFilter(
            self.place,
            lambda row: sa.and_(self.find(row), also(row)),
            lambda row: sa.and_(self.test(row), also(row)),
            None if None in forms else forms,
            lists,
            self.via,
        )

    @property
    def live(self) -> RowFilter:
        return self.narrowed(lambda row: row.live, "live")

    def within(self, other: RowFilter) -> RowFilter:
        return self.narrowed(other.test, "within", [other])

    def outside(self, others: Iterable[RowFilter]) -> RowFilter:
        """Leave out what any of `others` selects. Those in another place make no difference."""
        here = [other for other in others if other.place is self.place]
        return self.narrowed(lambda row: is_false(any_of(here, row)), "outside", here) if here else self

    def select(self, *columns: Any) -> Select:
        return sa.select(*columns).select_from(self.place.source).where(self.condition)

    def update(self, values: dict[str, Any]) -> sa.Update:
        return self.place.update(values).where(self.condition)

    def delete(self) -> sa.Delete:
        return self.place.delete().where(self.condition)

    def exists(self, context: VerbContext) -> bool:
        def build() -> Select:
            return context.current(self.select(inline(1)).limit(inline(1)))

        return bool(context.read(*prepared(context, ("exists", context.write), [self], build)))

    def has_more_than(self, context: VerbContext, number: int) -> bool:
        return context.execute(self.select(inline(1)).offset(inline(number)).limit(inline(1))).first() is not None

    def count(self, context: VerbContext, *, lock: bool = False) -> int:
        """Count the rows. With `lock`, a write also locks them."""

        def build() -> Select:
            if lock:
                return sa.select(sa.func.count()).select_from(context.lock(self.select(inline(1))).subquery())
            return context.current(self.select(sa.func.count()))

        return int(context.read(*prepared(context, ("count", lock, context.write), [self], build))[0][0])


def prepared(
    context: VerbContext, purpose: Hashable, filters: Sequence[RowFilter], build: Callable[[], Built]
) -> tuple[Built, Parameters | None]:
    """Return what `build` makes from `filters`, and the parameters to run it with, or None if it is not cached.

    For a small delete, building a statement costs more than running it. So it is built once for each `purpose`, which
    has to cover all else that it depends on, and the keys are left as parameters.
    """
    if context.snapshot or any(each.form is None for each in filters):  # There, one may become part of another.
        return build(), None
    lists = [keys for each in filters for keys in each.lists]
    names = {keys: f"reprieve_keys{number}_" for number, keys in enumerate(lists)}

    def build_without_values() -> Built:
        try:
            for keys, name in names.items():
                keys.placeholder = name
            return build()
        finally:
            for keys in names:
                keys.placeholder = None

    key = purpose, *((each.place, each.form) for each in filters), *map(names.get, lists)
    parameters = {prefix + name: value for keys, prefix in names.items() for name, value in keys.parameters().items()}
    return context.cached(key, build_without_values), parameters


def any_of(filters: Iterable[RowFilter], row: Place) -> Condition:
    return sa.or_(sa.false(), *(each.test(row) for each in filters))


def union(filters: Sequence[RowFilter]) -> RowFilter:
    """Select in one statement what any of one place's filters does. No index serves more than one."""
    if len(filters) == 1:
        return filters[0]
    return all_rows(filters[0].place).narrowed(lambda row: any_of(filters, row), "any", filters)


def disjoint(filters: Sequence[RowFilter]) -> list[RowFilter]:
    """Select the same rows, each only once."""
    return [each.outside(filters[:position]) for position, each in enumerate(filters)]


def count(context: VerbContext, filters: Iterable[RowFilter]) -> int:
    """Add up the rows of filters that do not overlap."""
    return sum(each.count(context) for each in filters)


def exists(context: VerbContext, place: Place, *conditions: Condition) -> bool:
    return RowFilter.fixed(place, *conditions).exists(context)


def all_rows(place: Place) -> RowFilter:
    return RowFilter.where(place, lambda _: sa.true(), "all")


def identified(place: Place, keys: Keys) -> RowFilter:
    """Select the rows whose `Place.identity` is among `keys`."""
    return RowFilter.matching(place, keys, lambda row: row.columns(place.key), "identity")


def referring(reference: Reference, child: Place, keys: Keys, *, moved: bool = False) -> RowFilter:
    """Select the children of some parents, whose `Reference.pinned_targets` are `keys`, and which may have `moved`."""
    values = reference.pinned_values if moved else reference.values
    rows = RowFilter.matching(child, keys, values, (reference, moved)).narrowed(reference.applies, "applies")
    rows.via = reference
    return rows.narrowed(reference.unpinned, "unpinned") if child.moved and not moved else rows


def referring_to_moved(
    reference: Reference, child: Place, parents: KeySet, skipped_stamp: Stamp | None = None, positions: Positions = ()
) -> Iterator[RowFilter]:
    """Select the children of parents in the trash, by each index that finds some. No row is selected twice.

    Children with `skipped_stamp` may be left out. `positions` are those of the parents' `pinned_targets`.
    """
    positions = positions or tuple(range(len(reference.pairs) + 1))
    rows = referring(reference, child, parents.keys(positions), moved=True)
    yield rows.narrowed(reference.indexed, "indexed")
    if reference.has_partial_index(child):
        for chunk in chunks([move for move in parents.distinct(positions[-1]) if move != skipped_stamp]):
            yield _with_stamps(child, chunk).narrowed(reference.unindexed, (reference, "unindexed")).within(rows)


def children_of(context: VerbContext, reference: Reference, child: Place, parents: RowFilter) -> RowFilter:
    """Select the children of rows that have not been read, through a subquery."""
    parent = parents.place.alias()
    keys = SelectedKeys(context.current(sa.select(*reference.pinned_targets(parent)).where(parents.find(parent))))
    return referring(reference, child, keys, moved=parent.moved)


def left_behind_by(context: VerbContext, reference: Reference, moved: RowFilter) -> RowFilter:
    """Select the kept rows that are in their table while their parents are in the trash.

    They have no pins, so they belong to the last row that has had the key.
    """
    parent, names = moved.place.alias(), reference.link.parent_columns
    last = sa.select(*reference.targets(parent)).where(moved.find(parent))
    for other in (reference.parent.app_table.alias(), reference.parent.trash.alias()):
        later = sa.select(inline(1)).where(equal(other.columns(names), parent.columns(names)))
        later = later.where(other.move > parent.move) if other.moved else later
        last = last.where(~context.current(later).correlate_except(other.source).exists())
    return referring(reference, reference.child.app_table, SelectedKeys(context.current(last)))


def parents_of(context: VerbContext, reference: Reference, children: RowFilter) -> Iterator[RowFilter]:
    """Select the parents of some rows, or of some unlink records: first in their table, then in its trash."""
    child, store = children.place.alias(), reference.parent
    rows = context.current(sa.select(*reference.values(child)).where(children.find(child), reference.refers(child)))
    keys = SelectedKeys(rows.where(reference.pinned_to(child, store.app_table)))
    yield RowFilter.matching(store.app_table, keys, reference.pinned_targets, reference)
    if (pin := reference.pin_in(child)) and store.record:
        keys = SelectedKeys(rows.add_columns(child[pin]).where(child[pin].is_not(None)))
        yield RowFilter.matching(store.trash, keys, reference.pinned_targets, reference)


def compare_rows(
    columns: Sequence[Expression], values: Sequence[Any], leading: Callable[..., Any], last: Callable[..., Any]
) -> Any:
    """Compare column by column, by the `leading` operator and then the `last`: MariaDB uses no index for whole rows."""
    column, value = columns[0], values[0]
    value = value if isinstance(value, sa.BindParameter) else sa.literal(value, column.type)
    if len(columns) == 1:
        return last(column, value)
    return sa.or_(
        leading(column, value), sa.and_(column == value, compare_rows(columns[1:], values[1:], leading, last))
    )


def _with_stamps(trash: Place, stamps: Sequence[Stamp]) -> RowFilter:
    keys = ListedKeys([[stamp] for stamp in stamps], (STAMP,))

    def find(row: Place) -> Condition:
        return row.store.dialect.selective(keys.find([row.stamp_column]))

    return RowFilter(trash, find, find, "stamps", (keys,))
