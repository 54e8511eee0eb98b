"""Cut the rows that a job has to go through into portions, without reading again those that have had their turn."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa

from reprieve.sql.cascade.rows import count_up_to, walk_columns
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import RAW, Condition, Expression, cast, inline, unindexed
from reprieve.sql.jobs.key_arrays import read_as_array
from reprieve.sql.jobs.stored_values import decode, encode
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter, all_rows, compare_rows, identified, prepared

UNORDERED_ROWS = 20_000
"""So many rows of a source are taken in any order. Asking for the order of the key can make the database read the whole
table, which pays only when there would be many rows to step over."""
_STRETCH = 20
_ALL = 2**31 - 1
_COMPARISONS = {"after": (operator.gt, operator.gt), "until": (operator.lt, operator.le)}
_SIZE = sa.bindparam("reprieve_size", type_=sa.Integer)
_ADDRESSES = sa.bindparam("reprieve_addresses", type_=RAW)


@dataclass
class Progress:
    """How far a job has come through a list of sources."""

    step: int = 0
    after: list[Any] | None = None
    """The last key that has had its turn, once the source is read in order."""
    seen: int = 0
    weight: float | None = None
    """How many rows each of the source's rows has lately taken along, itself included."""
    worked: bool = False
    """Whether any source has had rows to change."""

    def passed(self, portion: Portion) -> None:
        self.seen, self.after = self.seen + portion.size, portion.end
        if portion.is_last:
            self.step, self.after, self.seen, self.weight = self.step + 1, None, 0, None


@dataclass(frozen=True)
class Source:
    """Rows that are all dealt with in the same way: a job's roots, or what refers to an opened row through a `link`."""

    rows: RowFilter
    link: Reference | None = None
    whole_subtrees: bool = True
    """False if the rows stay, and only lose a reference or have their pins set."""
    moves: bool = False
    """They have to leave their table."""
    lingers: bool = False
    """The database has to step over those that have had their turn, as it has over marked rows."""
    unchanged: bool = False
    """They are still among `rows` afterwards, so only a cursor tells which have had their turn."""
    written_at_once: bool = False
    """One write is all that they need, so they are not read and locked first."""
    among: RowFilter | None = None
    """The rows together with their deleted siblings, which an index gives in order more readily."""
    same: tuple[str, ...] = ()
    """The columns in which they all have one value. An index of those has them in the order of the key."""
    pinned_ahead: bool = False
    """Their parent through the `link` is certain to move."""
    parent_in_trash: bool = False
    """They are the children of an opened row that is there."""
    spare: int = 0
    """How many to leave as they are."""


@dataclass
class Portion:
    """Some rows of a source."""

    rows: RowFilter
    size: int
    read: KeySet | None = None
    """Their `WalkColumns`, if those have been read."""
    end: list[Any] | None = None
    is_last: bool = False
    divisible: bool = True


def next_portion(context: VerbContext, source: Source, progress: Progress, size: int) -> Portion:
    """Find the next `size` rows. Where nothing tells a table's rows apart, that is all of them."""
    place, dialect = source.rows.place, context.dialect
    rows = replace(source.rows, via=None)  # A delete would take that link's parent to be among its own rows.
    keyed = bool(place.store.key) and not place.moved
    needs_cursor = bool(dialect.index_tiebreak(None))
    can_order = keyed and bool(dialect.index_tiebreak(place.store.info) or not needs_cursor)
    prefers_range = source.written_at_once and not (
        dialect.address_list_type or dialect.sorts_to_order_by_key(place.store.info)
    )
    has_many = progress.seen > UNORDERED_ROWS and (source.lingers or needs_cursor or prefers_range)
    if can_order and (source.unchanged or has_many or progress.after is not None):
        portion = _next_range(context, replace(source, rows=rows), progress.after, size)
        if source.written_at_once:
            return portion
        return replace(_by_key(context, portion.rows, None), end=portion.end, is_last=portion.is_last)
    if source.unchanged or not (keyed or place.moved or dialect.row_id is None):
        portion = _by_key(context, rows, None) if keyed else Portion(rows, rows.count(context, lock=True))
        portion.is_last, portion.divisible = True, False
        return portion
    if source.written_at_once and dialect.address_list_type:
        portion = _by_address_list(context, rows, size, dialect.address_list_type)
    else:
        portion = _by_key(context, rows, size) if keyed else _by_address(context, rows, size, source.spare)
    portion.is_last = not portion.size
    return portion


def _next_range(context: VerbContext, source: Source, after: list[Any] | None, size: int) -> Portion:
    """Select the rows up to the key that is `size` rows further on."""
    rows, place, among = source.rows, source.rows.place, source.among or source.rows
    same = source.same if context.dialect.index_tiebreak(None) else ()

    def bounded(some: RowFilter, name: str, key: Sequence[Any] | None) -> RowFilter:
        if key is None:
            return some
        bound = [sa.bindparam(f"reprieve_{name}{n}", type_=each.type) for n, each in enumerate(place.identity)]
        context.parameters |= {each.key: value for each, value in zip(bound, key, strict=True)}
        return some.narrowed(lambda row: compare_rows(row.identity, bound, *_COMPARISONS[name]), name)

    def key_at(some: RowFilter, position: int) -> Any:
        def build() -> Select:
            return (
                some.select(*place.identity)
                .order_by(*place.columns([*same, *place.key]))
                .limit(inline(1))
                .offset(_SIZE)
            )

        select, parameters = prepared(context, ("key at", *same), [some], build)
        return context.execute(select, {**(parameters or {}), _SIZE.key: position - 1}).first()

    start, furthest = None if after is None else decode(after), None
    if context.dialect.sorts_to_order_by_key(place.store.info):  # Go through the table, a stretch at a time.
        furthest = key_at(bounded(all_rows(place), "after", start), size * _STRETCH)
        rows, among = (_found_otherwise(all_rows(place), each) for each in (rows, among))
    end = key_at(bounded(bounded(among, "after", start), "until", furthest), size) or furthest
    rows = bounded(bounded(rows, "after", start), "until", end)
    return Portion(
        rows, count_up_to(context, rows, size) if source.written_at_once else 0, None, end and encode(end), end is None
    )


def _found_otherwise(finding: RowFilter, rows: RowFilter) -> RowFilter:
    """Select the rows that are in both, in a form for which no index is used but that of `finding`."""
    return finding.narrowed(lambda row: unindexed(rows.test(row)), "unindexed", [rows])


def _by_address_list(context: VerbContext, rows: RowFilter, limit: int, list_type: str) -> Portion:
    """Take no lock, which would cost as much as half of the write. A row that is changed meanwhile is found again."""

    def build() -> Select:
        found = columns_of(_address(rows.place)).where(rows.condition).limit(_SIZE).subquery()
        return sa.select(sa.func.count(), context.dialect.as_text(sa.func.array_agg(found.c.c0)))

    def is_listed(row: Place) -> Condition:
        return _address(row)[0] == sa.any_(cast(_ADDRESSES, list_type))

    select, parameters = prepared(context, "addresses", [rows], build)
    size, context.parameters[_ADDRESSES.key] = context.execute(select, {**(parameters or {}), _SIZE.key: limit}).one()
    # Through an index, each row would be compared with the whole list.
    return Portion(_found_otherwise(RowFilter.where(rows.place, is_listed, "listed"), rows), size)


def _by_key(context: VerbContext, rows: RowFilter, limit: int | None) -> Portion:
    columns = walk_columns(context, rows.place)
    read = read_as_array(context, rows, limit or _ALL)
    read = read or KeySet(context, columns.lookups).fill(context.lock(columns.select(rows.condition)), limit=limit)
    return Portion(identified(rows.place, read.keys(columns.key)), read.size, read)


def _by_address(context: VerbContext, rows: RowFilter, limit: int, spare: int) -> Portion:
    """An address lasts only until its row is written, but no portion is used after that."""
    select = columns_of(_address(rows.place)).select_from(rows.place.source).where(rows.condition)
    read = KeySet(context).fill(context.lock(select.offset(inline(spare)) if spare else select), limit=limit)
    found = RowFilter.matching(rows.place, read.keys(), _address, "address")
    # Each partition of a table has its own addresses.
    return Portion(found.within(rows) if rows.place.store.info.partitioned else found, read.size)


def _address(row: Place) -> list[Expression]:
    return [sa.column(row.store.dialect.row_address, RAW, _selectable=row.source)]
