"""What a restore in the background keeps in its job between batches."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from reprieve.core.serialize import plain
from reprieve.results import Counts, LeftRows, Restoration
from reprieve.sql.jobs.working import FIRST_BATCH
from reprieve.sql.schema.catalog import Catalog
from reprieve.sql.schema.coercion import coerce
from reprieve.sql.schema.places import TableStore


class Progress(msgspec.Struct, omit_defaults=True):
    deletions: dict[int, Counts]
    """The ids of those that return, each with the rows that it had at first."""
    partial: bool = False
    with_parents: bool = False
    by: str | None = None
    others: tuple[int, ...] = ()

    storages: dict[str, str] = {}
    """The trash of each table that has rows, by which a renamed table is known."""
    widths: dict[str, int] = {}
    """By trash, how many columns each parent table had at first. One that is added later is not compared."""
    trusted: list[str] = []
    """The trash of each table of which a person has said that no key was used again."""

    passed: list[str] = []
    """The tables that have had their turn."""
    step: int = 0
    """In the present table: how many pairs of a deletion and a place have had theirs."""
    after: list[Any] | None = None
    """For a partial restore, which leaves rows behind: the last key that it has tried in this step."""
    rivals: list[list[Any]] = []
    """For a partial restore: the keys of the present table's rows that need one unique value, and have been tried."""
    relinking: list[int] = []
    """The numbers of the links whose references are given back once the present table has had its turn."""
    most: int = FIRST_BATCH
    """A limit on the next batch, since rows of the last table say little of how long these will take."""

    counts: Counts = {}
    waiting: Counts = {}
    waiting_for: tuple[int, ...] = ()
    relinked: Counts = {}
    expiring: Counts = {}
    left: list[LeftRows] = []

    @classmethod
    def read(cls, position: Mapping[str, Any]) -> Progress:
        return msgspec.convert(position, cls, str_keys=True)

    def as_position(self) -> dict[str, Any]:
        stored: dict[str, Any] = plain(msgspec.structs.asdict(self))
        return stored

    @property
    def total(self) -> int:
        return sum(sum(counts.values()) for counts in self.deletions.values())

    def follow_renames(self, catalog: Catalog) -> None:
        """Give each table its present name."""
        present = {record.storage: name for name, record in catalog.tables.items()}
        renamed = {old: present.get(storage, old) for old, storage in self.storages.items()}

        def name(old: str) -> str:
            return renamed.get(old, old)

        def named(counts: Counts) -> Counts:
            return {name(old): rows for old, rows in counts.items()}

        self.deletions = {number: named(counts) for number, counts in self.deletions.items()}
        self.passed = list(map(name, self.passed))
        self.counts, self.waiting = named(self.counts), named(self.waiting)
        self.relinked, self.expiring = named(self.relinked), named(self.expiring)
        self.left = [replace(rows, table=name(rows.table), counts=named(rows.counts)) for rows in self.left]
        tables = {table for counts in self.deletions.values() for table in counts} & catalog.tables.keys()
        self.storages = {table: catalog.tables[table].storage for table in tables}

    def next_table(self, passed: Sequence[str]) -> None:
        self.passed, self.step, self.after, self.most = list(passed), 0, None, FIRST_BATCH
        self.rivals = []

    def remember(self, key: Sequence[Any] | None) -> None:
        self.after = [value if isinstance(value, int | str) else [plain(value)] for value in key or ()] or None

    def last_key(self, store: TableStore) -> list[Any] | None:
        pairs = zip(store.key, self.after or (), strict=False)
        return [coerce(store, name, value[0]) if isinstance(value, list) else value for name, value in pairs] or None

    def add(self, part: Restoration) -> None:
        """Add a batch's result."""
        self.counts, self.relinked = _sum(self.counts, part.counts), _sum(self.relinked, part.relinked)
        self.waiting, self.expiring = _sum(self.waiting, part.waiting), _sum(self.expiring, part.expiring)
        self.waiting_for = tuple(sorted({*self.waiting_for, *part.waiting_for} - {*self.deletions}, reverse=True))
        for rows in part.left:
            self._add_left(self._as_descendants(rows))

    def left_rows(self, staying: Counter[str]) -> tuple[LeftRows, ...]:
        """Count each of the rows that are `staying` once. In a cycle, a row is tried again with its children."""
        found = []
        for rows in self.left:
            if counts := Counter(rows.counts) & staying:
                found.append(replace(rows, count=min(rows.count, counts[rows.table]), counts=dict(counts)))
                staying = staying - counts
        return tuple(found)

    def _as_descendants(self, rows: LeftRows) -> LeftRows:
        """Give rows that stay only because an earlier batch left their parents the cause of those."""
        if rows.other and rows.waiting_for and self.deletions.keys() >= set(rows.waiting_for):
            for known in (each for each in self.left if rows.other.table in each.counts):
                return replace(known, count=0, counts=rows.counts, deletions=rows.deletions)
        return rows

    def _add_left(self, rows: LeftRows) -> None:
        for number, known in enumerate(self.left):
            if (known.cause, known.table, known.columns) == (rows.cause, rows.table, rows.columns):
                self.left[number] = replace(
                    known,
                    count=known.count + rows.count,
                    counts=_sum(known.counts, rows.counts),
                    deletions=tuple(sorted({*known.deletions, *rows.deletions}, reverse=True)),
                    waiting_for=tuple(dict.fromkeys([*known.waiting_for, *rows.waiting_for])),
                )
                return
        self.left.append(rows)


def _sum(one: Mapping[str, int], other: Mapping[str, int]) -> Counts:
    return dict(Counter(one) + Counter(other))
