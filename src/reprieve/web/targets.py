"""The rows that a request names, and what a person confirmed about them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from reprieve.errors import PlanChanged, UsageError
from reprieve.results import Counts, Plan, Restoration

MOST_AT_ONCE = 10_000
"""How many rows one delete takes by a search."""


@dataclass(frozen=True)
class Confirmed:
    """What a person was shown. Send the whole preview: its `fingerprint` says which rows those were."""

    __pydantic_config__ = {"extra": "ignore"}  # noqa: RUF012

    counts: Counts
    unlinked: Counts = field(default_factory=dict)
    fingerprint: str | None = None
    deletions: tuple[int, ...] = ()
    kept: Counts | None = None
    blanked: Counts | None = None

    def check_staying(self, plan: Plan) -> None:
        """Raise `PlanChanged` if an erase would keep or blank other numbers of rows than these, where given."""
        if self.kept not in (None, plan.kept) or self.blanked not in (None, plan.blanked):
            raise PlanChanged

    def as_plan(self, table: str) -> Plan:
        return Plan(table, 1, self.counts, self.unlinked, fingerprint=self.fingerprint)

    def as_restoration(self) -> Restoration:
        return Restoration(self.counts, self.deletions, fingerprint=self.fingerprint)


@dataclass(frozen=True)
class Matching:
    """The live rows that browsing lists for a `search` and `where`: all of them, or only the `first` so many."""

    search: str | None
    where: Mapping[str, str]
    first: int | None = None

    def __post_init__(self) -> None:
        if not (self.search or "").strip() and not self.where:
            raise UsageError("Give a search or a filter. A missing one never means every row.")
        if self.first is not None and not 0 < self.first <= MOST_AT_ONCE:
            raise UsageError(f"first is a number from 1 to {MOST_AT_ONCE:,}.")


@dataclass(frozen=True)
class RowsToDelete:
    """Rows of one table, by their keys or by a search."""

    table: str
    rows: Sequence[Any] | Matching
    cascade: bool = False


@dataclass(frozen=True)
class RowToErase:
    """The row to erase. Where several have had its key, `pick` is the deletion that holds it, or `current`."""

    table: str
    key: Any
    cascade: bool = False
    pick: int | Literal["current"] | None = None


@dataclass(frozen=True)
class DeletedRows:
    """Rows of one table. `pick` is the deletion that holds them; without it, each is the latest to have had its key."""

    table: str
    keys: Sequence[Any]
    pick: int | None = None


@dataclass(frozen=True)
class ToRestore:
    """Whole deletions, by their ids, or some rows. The options are those of `Trash.restore`."""

    what: Sequence[int] | DeletedRows
    together: bool = False
    with_parents: bool = False
    partial: bool = False
    background: bool = False


class NothingSelected(UsageError):
    """The request names no row."""

    def __init__(self) -> None:
        super().__init__("Nothing is selected. Name at least one.")


class TooManyRows(UsageError):
    """More rows match than one delete takes."""

    def __init__(self) -> None:
        super().__init__(f"More than {MOST_AT_ONCE:,} rows match. Narrow the search, or pass first={MOST_AT_ONCE}.")
        self.most = MOST_AT_ONCE
