"""Cut the rows that a job has to go through into portions, without reading again those that have had their turn."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from reprieve.sql.cascade.rows import walk_columns
from reprieve.sql.dialects.values import RAW, Expression, inline
from reprieve.sql.jobs.stored_values import decode, encode
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter, compare_rows, identified

UNORDERED_ROWS = 20_000
"""So many rows of a source are taken in any order. Asking for the order of the key can make the database read the whole
table, which pays only when there would be many rows to step over."""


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
    spare: int = 0
    """How many to leave as they are."""


@dataclass
class Portion:
    """Some rows of a source, locked."""

    rows: RowFilter
    size: int
    read: KeySet | None = None
    """Their `WalkColumns`, if those have been read."""
    end: list[Any] | None = None
    is_last: bool = False
    divisible: bool = True


def next_portion(context: VerbContext, source: Source, progress: Progress, size: int) -> Portion:
    """Lock the next `size` rows. Where nothing tells a table's rows apart, that is all of them."""
    rows, place, dialect = source.rows, source.rows.place, context.dialect
    keyed = bool(place.store.key) and not place.moved
    needs_cursor = bool(dialect.index_tiebreak(None))
    can_order = keyed and bool(dialect.index_tiebreak(place.store.info) or not needs_cursor)
    if can_order and (source.unchanged or (progress.seen > UNORDERED_ROWS and (source.lingers or needs_cursor))):
        rows, end = _next_range(context, rows, progress.after, size)
        portion = _by_key(context, rows, None)
        portion.end, portion.is_last = end, end is None
        return portion
    if source.unchanged or not (keyed or place.moved or dialect.row_id is None):
        portion = _by_key(context, rows, None) if keyed else Portion(rows, rows.count(context, lock=True))
        portion.is_last, portion.divisible = True, False
        return portion
    portion = _by_key(context, rows, size) if keyed else _by_address(context, rows, size, source.spare)
    portion.is_last = not portion.size
    return portion


def _next_range(
    context: VerbContext, rows: RowFilter, after: list[Any] | None, size: int
) -> tuple[RowFilter, list[Any] | None]:
    """Select the rows up to the key that is `size` rows further on, and return that key unless there are fewer."""
    if after is not None:
        rows = rows.narrowed(lambda row: compare_rows(row.identity, decode(after), operator.gt, operator.gt))
    key = rows.place.identity
    last = context.execute(rows.select(*key).order_by(*key).limit(inline(1)).offset(inline(size - 1))).first()
    if last is None:
        return rows, None
    return rows.narrowed(lambda row: compare_rows(row.identity, last, operator.lt, operator.le)), encode(last)


def _by_key(context: VerbContext, rows: RowFilter, limit: int | None) -> Portion:
    columns = walk_columns(context, rows.place)
    read = KeySet(context, columns.lookups).fill(context.lock(columns.select(rows.condition)), limit=limit)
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
