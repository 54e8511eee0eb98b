"""Rows, and pages and counts of them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar, overload

Counts = dict[str, int]
"""Rows per table, with zeros left out."""

Item = TypeVar("Item")


def format_key(key: Mapping[str, Any]) -> str:
    """Spell a key as the command line takes it: `42`, or `a=1,b=2`."""
    values = {
        name: f"0x{value.hex()}" if isinstance(value, bytes | memoryview) else str(value) for name, value in key.items()
    }
    return ",".join(values.values() if len(values) == 1 else (f"{name}={value}" for name, value in values.items()))


@dataclass(frozen=True)
class RowRef:
    """One row, named for a person. In a table with no key, `key` holds the first few columns."""

    table: str
    key: dict[str, Any]
    label: str | None = None

    def __str__(self) -> str:
        return f"{self.table} {format_key(self.key)}" + (f' ("{self.label}")' if self.label else "")


@dataclass(frozen=True)
class Row:
    """A row with its values."""

    ref: RowRef
    values: dict[str, Any]
    related: Counts = field(default_factory=dict)
    """From `browse` only: live rows that refer to it, per link name."""
    parents: dict[str, RowRef] = field(default_factory=dict)
    """The rows, live or deleted, that it refers to, per link name."""


@dataclass(frozen=True, kw_only=True)
class DeletedRow(Row):
    """A row that `find` found."""

    deletion: int | None
    """The id of the deletion that holds it. None if other code marked it."""
    stamp: datetime
    needs_parents: bool = False
    """One of the `parents` that it cannot be live without is deleted too."""

    @property
    def table(self) -> str:
        return self.ref.table

    @property
    def key(self) -> dict[str, Any]:
        return self.ref.key

    @property
    def label(self) -> str | None:
        return self.ref.label


@dataclass(frozen=True)
class Census:
    """How many rows a table has."""

    table: str
    live: int
    deleted: int
    estimated: bool = False
    """`live` comes from the database's statistics, because the table is too large to count quickly."""


@dataclass(frozen=True)
class Page(Sequence[Item], Generic[Item]):
    """Some of a longer list. Pass `next` as `after=` for more; it is None on the last page."""

    items: tuple[Item, ...]
    next: str | None = None

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | Sequence[Item]:
        return self.items[index]

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)
