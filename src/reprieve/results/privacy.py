"""Erases, exports, replays and events."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from reprieve.results.deletions import State
from reprieve.results.plans import StayingRows
from reprieve.results.rows import Counts, RowRef


@dataclass(frozen=True)
class Erasure:
    """What an erase destroyed."""

    id: int | None
    """The receipt in the ledger. None if `skip_missing` left nothing to erase."""
    counts: Counts
    unlinked: Counts = field(default_factory=dict)
    deletions: tuple[int, ...] = ()
    """The deletions that lost rows."""
    missing: tuple[RowRef, ...] = field(default=(), kw_only=True)
    """With `skip_missing`: the keys that no row has had."""
    kept: Counts = field(default_factory=dict, kw_only=True)
    blanked: Counts = field(default_factory=dict, kw_only=True)
    staying: tuple[StayingRows, ...] = field(default=(), kw_only=True)
    """These three are as in `Plan`."""
    state: State = field(default=State.ERASED, kw_only=True)
    """`ERASING` if it goes on in the background."""


@dataclass(frozen=True)
class ExportedRow:
    """One row of an export. Its values are as JSON holds them, and it has no masked column."""

    values: dict[str, Any]
    deleted: bool = False


@dataclass(frozen=True)
class Export:
    """What is held about a person. If it was written to `out`, `rows` and `deletions` are empty."""

    counts: Counts
    rows: dict[str, list[ExportedRow]] = field(default_factory=dict)
    deleted: Counts = field(default_factory=dict)
    """Those of `counts` that are deleted rows."""
    deletions: tuple[dict[str, Any], ...] = ()
    """What the ledger says of the rows: each entry's `id`, `stamp`, `state`, `table`, `label`, `where` and `reason`."""
    masked: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The columns of each table that were left out."""
    withheld: Counts = field(default_factory=dict)
    """Other people's rows that links led to. They are left out, with whatever depends on them."""


class ReplayObstacle(StrEnum):
    """Why a replay leaves an entry of the erasure log."""

    UNDECIDED = "undecided"
    """A row has the key, and nothing tells whether it is the one that was erased."""
    REFUSED = "refused"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class NotReplayed:
    """An entry of the erasure log that needs a person's attention."""

    line: int
    cause: ReplayObstacle
    message: str
    row: RowRef | None = None
    command: tuple[str, ...] = ()
    """The arguments of `reprieve` that erase the row."""


@dataclass(frozen=True)
class Replay:
    """What a replay of the erasure log did, or would do."""

    erased: tuple[RowRef, ...]
    """The logged rows that were back."""
    counts: Counts
    """Those rows, and the others that went with them."""
    skipped: int = 0
    """How many logged rows are not back."""
    left: tuple[NotReplayed, ...] = ()
    receipts: tuple[int, ...] = ()
    dry_run: bool = False


class EventKind(StrEnum):
    """What happened to a row."""

    DELETED = "deleted"
    RESTORED = "restored"
    DESTROYED = "destroyed"


@dataclass(frozen=True)
class Event:
    """What happened to one row of a table that has `events`. Its key and values are as JSON holds them."""

    id: int
    kind: EventKind
    table: str
    key: dict[str, Any]
    values: dict[str, Any]
    deletion: int | None
    """The deletion that the row entered or left, or the receipt of the erase. None if other code marked it."""
    created_at: datetime
    blanked: bool = False
    """An erase has destroyed only these values, and the row stays."""
