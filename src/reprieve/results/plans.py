"""What a delete or an erase would do."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

from reprieve.core.rules import Rule
from reprieve.results.rows import Counts, RowRef

_MOST_IDS = 10


@dataclass(frozen=True)
class Blocker:
    """`count` rows of `table` that refer to `parent` through a link that blocks its deletion."""

    table: str
    link: str
    parent: str
    count: int
    samples: tuple[RowRef, ...] = ()
    fixed: bool = False
    """`cascade=True` would not help."""
    advice: str | None = None
    """The remedy, if it is not the usual one."""
    cause: str | None = None
    """From `purge` only: why it could not work on `table`. Then `count` is of due rows, and there is no link."""
    deleted: int = 0
    """From an erase only: how many of the rows are deleted ones."""
    deletions: tuple[int, ...] = ()
    """The deletions that have those."""

    @property
    def remedy(self) -> str:
        """What to do about it, as a sentence."""
        if self.advice:
            return self.advice
        if self.fixed:
            return "That link is set to restrict, so delete or re-point those rows first."
        return "Delete them too with --cascade (cascade=True), or give that link a rule in reprieve.toml."

    @property
    def in_trash(self) -> str:
        """How many of the rows are deleted ones, and where, as a sentence. It is empty if none is."""
        which = f"{self.deleted:,} of them" if self.count > 1 else "It"
        ids = ", ".join(map(str, self.deletions[:_MOST_IDS])) + (", ..." if self.deletions[_MOST_IDS:] else "")
        where = f", in deletion{'s' * (len(self.deletions) > 1)} {ids}" if ids else ""
        return f"{which} {'is' if self.deleted == 1 else 'are'} in the trash{where}." if self.deleted else ""

    def __str__(self) -> str:
        if self.cause:
            return f"{self.table} could not be purged: {self.cause}"
        rows = "row refers" if self.count == 1 else "rows refer"
        samples = ", ".join(map(str, self.samples)) + (", ..." if self.count > len(self.samples) else "")
        return f"{self.count:,} {rows} to {self.parent} through {self.link}: {samples}. {self.in_trash}".rstrip()


@dataclass(frozen=True)
class Branch:
    """One link that a delete reaches rows through. A row reached twice counts in both branches."""

    parent: str
    table: str
    link: str
    rule: Rule
    count: int
    owned: bool = False
    """The link is followed upwards: rows of `parent` refer to those of `table`, and are their last owners."""


@dataclass(frozen=True)
class UncoveredColumns:
    """Columns that look personal and that an erase would leave as they are. It is a guess from their names."""

    table: str
    columns: tuple[str, ...]
    config: str
    """The TOML that would cover them."""
    why: str = ""
    """Why an erase leaves them, as a sentence."""


@dataclass(frozen=True)
class StayingRows:
    """`count` rows of `table` that an erase reaches and does not destroy. A row can be among those of two links."""

    table: str
    count: int
    link: str
    """The link through which they refer to an erased row, or through which rows that stay refer to them."""
    blanked: tuple[str, ...]
    """The columns that are blanked."""
    why: str
    """As a sentence."""
    parent: bool = False
    """They were to be erased, and stay, marked for good, only until the last row that refers to them goes."""
    owned: bool = False
    """They are owned by rows that go, and stay as they are because other rows refer to them. A delete has these too."""
    unblanked: tuple[str, ...] = ()
    """For a `parent`: the columns whose values outlive the erase, since they are not listed in `personal`."""


@dataclass(frozen=True)
class Plan:
    """What a delete or an erase would do."""

    table: str
    roots: int
    """How many of the rows asked for would go."""
    counts: Counts
    """The rows that would go, roots included."""
    unlinked: Counts = field(default_factory=dict)
    """Rows that stay but lose a reference."""
    blockers: tuple[Blocker, ...] = ()
    root: RowRef | None = None
    """The row asked for, when there is exactly one."""
    branches: tuple[Branch, ...] = ()
    already_deleted: int = 0
    """Rows asked for by key that a delete would leave as they are."""
    purge_at: datetime | None = None
    """Until when a delete made now could be undone."""
    deletions: tuple[int, ...] = ()
    """For an erase: the deletions that would lose rows."""
    fingerprint: str | None = field(default=None, compare=False)
    """From a preview: a digest of the rows asked for, by which `expect=` tells them from others with their keys."""
    holds: tuple[int, ...] = ()
    """From `preview_erase`: the deletions whose legal holds would make the erase raise `OnHold`."""
    missing: tuple[RowRef, ...] = field(default=(), kw_only=True)
    """For an erase with `skip_missing`: the keys that no row has had."""
    held_rows: tuple[RowRef, ...] = ()
    """From `preview_erase`: the rows whose own legal holds would do the same."""
    uncovered: tuple[UncoveredColumns, ...] = field(default=(), compare=False)
    """From `preview_erase`: advice on personal data that the erase may leave behind."""
    kept: Counts = field(default_factory=dict)
    """Rows that stay because of a `keep` link. A delete counts live ones, and an erase deleted ones too."""
    blanked: Counts = field(default_factory=dict)
    """For an erase: the rows that stay and have their `personal` columns blanked."""
    staying: tuple[StayingRows, ...] = ()
    """For an erase: what it reaches and does not destroy, and why."""

    @property
    def subject(self) -> str:
        """The rows asked for, in a few words."""
        if self.root is None:
            return f"{self.roots:,} rows of {self.table}"
        return f'"{self.root.label}"' if self.root.label else str(self.root)
