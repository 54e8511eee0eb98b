"""A deletion, its holds, and its end in a restore or a purge."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from reprieve.results.plans import Blocker
from reprieve.results.rows import Counts, RowRef


class State(StrEnum):
    """Where a deletion stands."""

    RESTORABLE = "restorable"
    RESTORED = "restored"
    PURGING = "purging"
    PURGED = "purged"
    ERASED = "erased"
    """The receipt of an erase."""
    DELETING = "deleting"
    RESTORING = "restoring"
    ERASING = "erasing"

    @property
    def unfinished(self) -> bool:
        """Whether a job in the background has yet to be finished by `work`."""
        return self in (State.DELETING, State.RESTORING, State.ERASING)


class Origin(StrEnum):
    """What made a deletion."""

    CALL = "call"
    """A call of reprieve."""
    CAUGHT = "caught"
    """A raw DELETE or TRUNCATE, under `--catch-deletes`."""


@dataclass(frozen=True)
class Deletion:
    """One act of deleting. While it is restorable, `counts` are the rows it holds now."""

    id: int | None
    """None for rows marked by other code, and for a delete that found nothing live to take."""
    table: str
    counts: Counts
    stamp: datetime | None = None
    state: State = State.RESTORABLE
    roots: int = 0
    key: str | None = None
    """The root's key as the command line takes it, when there was exactly one root."""
    label: str | None = None
    where: str | None = None
    by: str | None = None
    reason: str | None = None
    scope: str | None = None
    cascade: bool = False
    unlinked: Counts = field(default_factory=dict)
    hold: str | None = None
    """The reasons of the legal holds that are in force, if any is. A hold outlasts a restore."""
    purge_at: datetime | None = None
    closed_at: datetime | None = None
    """When it was restored or purged."""
    already_deleted: int = 0
    """From `delete` only: rows asked for by key that were left as they were."""
    origin: Origin = Origin.CALL
    lacks: tuple[str, ...] = ()
    """What a DELETE that was caught between a migration and the next install took but could not keep: `table.column`,
    or a table for its rows."""
    action: str | None = None
    """The same for all the deletions that one transaction made. Its text means nothing else."""
    restored_by: str | None = None
    """Who last restored rows of it."""
    kept: Counts = field(default_factory=dict, compare=False)
    """From `delete` only: live rows that stay because of a `keep` link."""


@dataclass(frozen=True)
class Hold:
    """One legal hold on a deletion. Those of a deletion are numbered from 1, in the order in which they were placed."""

    number: int
    reason: str | None
    """It is kept only while the hold is in force, since it may tell of a person."""
    placed_at: datetime | None = None
    placed_by: str | None = None
    scope: str | None = None
    """The tenant on whose behalf it was placed."""
    released_at: datetime | None = None
    released_by: str | None = None

    @property
    def in_force(self) -> bool:
        """Whether it has yet to be released."""
        return self.released_at is None


@dataclass(frozen=True, kw_only=True)
class RowHold(Hold):
    """One legal hold on a row and its descendants. No two have the same `number`, even on different rows."""

    row: RowRef
    """Its key is empty once the hold is lifted, if the row can no longer be found."""


class Obstacle(StrEnum):
    """Why a partial restore leaves rows in the trash."""

    PARENT_GONE = "parent_gone"
    PARENT_DELETED = "parent_deleted"
    TAKEN = "taken"
    """Another row has the key or a unique value."""
    NO_PARTITION = "no_partition"
    UNCONVERTED = "unconverted"
    """They were deleted before a migration that `install --convert` has yet to apply to them."""


@dataclass(frozen=True)
class LeftRows:
    """`count` rows of `table` that a partial restore leaves in the trash for one cause."""

    cause: Obstacle
    table: str
    count: int
    counts: Counts
    """Those rows and their descendants, which stay with them."""
    deletions: tuple[int, ...]
    """The deletions that they stay in."""
    message: str
    """The cause, and the remedy if there is one."""
    columns: tuple[str, ...] = ()
    """Those that refer to the parent, have the taken value or wait to be converted."""
    row: RowRef | None = None
    """One of the rows."""
    other: RowRef | None = None
    """Its deleted parent, or the row that has its value."""
    waiting_for: tuple[int, ...] = ()
    """The deletions that have the deleted parents."""


@dataclass(frozen=True)
class Restoration:
    """What a restore did, or would do."""

    counts: Counts
    """The rows that are live again."""
    deletions: tuple[int, ...] = ()
    """The deletions that rows were taken from, in that order."""
    waiting: Counts = field(default_factory=dict)
    """Rows that stay deleted because another parent is."""
    waiting_for: tuple[int, ...] = ()
    """The deletions that now hold the waiting rows."""
    relinked: Counts = field(default_factory=dict)
    """Live rows that got a reference back."""
    dry_run: bool = False
    fingerprint: str | None = field(default=None, compare=False)
    """A digest of which deleted rows were asked for, for `expect=`."""
    missing: Counts = field(default_factory=dict)
    """Rows of the deletion that other code has since brought back, marked anew or removed. They stay as they are."""
    lacks: tuple[str, ...] = ()
    """What the `deletions` lack. See `Deletion.lacks`."""
    others: tuple[int, ...] = ()
    """The restorable deletions that were made in the same transactions as these, and were not asked for."""
    left: tuple[LeftRows, ...] = ()
    """What a partial restore leaves in the trash."""
    state: State = State.RESTORED
    """`RESTORING` if it goes on in the background."""
    expiring: Counts = field(default_factory=dict)
    """Those of `counts` that are old enough for `expire`, so that the next `work` deletes them again."""


@dataclass(frozen=True)
class Purge:
    """What a purge destroyed, or would destroy."""

    counts: Counts
    deletions: int = 0
    """How many deletions are now gone whole."""
    blockers: tuple[Blocker, ...] = ()
    """Why due rows were left."""
    held: int = 0
    """Due deletions that were passed over: they are on legal hold, or have held rows or the parents of some."""
    backlog: Counts = field(default_factory=dict)
    """Due rows that are still there."""
    dry_run: bool = False
    holds: tuple[int, ...] = ()
    """The deletions to release so that those that are `held` can go."""
    waiting: int = 0
    """Due deletions that were passed over because one that stays longer could not be restored without them."""
    left_alone: Counts = field(default_factory=dict)
    """Rows that the application marked itself, in tables where reprieve was not asked to manage the marks."""
    as_of: datetime | None = field(default=None, compare=False)
    """The time at which ages were measured."""
    held_rows: tuple[RowRef, ...] = ()
    """The rows to release, besides the `holds`, so that what is `held` can go."""
    blanked: Counts = field(default_factory=dict)
    """Due rows that stay, marked for good and with `personal` columns blanked, because kept rows refer to them."""
