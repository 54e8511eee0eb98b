"""What the verbs return."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Generic, TypeVar, overload

from reprieve.core.rules import Rule

Counts = dict[str, int]
"""Rows per table, with zeros left out."""

Item = TypeVar("Item")
_MOST_IDS = 10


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


@dataclass(frozen=True)
class Job:
    """A delete, restore or erase that goes on in the background."""

    deletion: int
    """Its entry in the ledger. For a restore of several deletions, the first of `Restoration.deletions`."""
    verb: str
    """`delete`, `restore` or `erase`."""
    table: str
    label: str | None
    scope: str | None
    done: int
    """Rows so far."""
    total: int | None
    """Rows in all, once that is known."""
    seconds_left: float | None
    """How long the rest would take at the speed so far, without pauses."""
    stopped_because: str | None
    """Why its last batch was refused. `work` goes on with it once the cause is gone."""
    created_at: datetime
    worked_at: datetime | None
    """When its last batch ended."""


@dataclass(frozen=True)
class Problem:
    """Something that `work` could not do, and that needs a person."""

    task: str
    """`job`, `expire`, `purge`, `hook`, or `work` for a failure of the worker as a whole."""
    message: str
    table: str | None = None
    deletion: int | None = None


@dataclass(frozen=True)
class Work:
    """What a call of `work` did."""

    finished: tuple[Deletion | Restoration | Erasure, ...] = ()
    """The results of the jobs that it finished, or of the last 1,000."""
    jobs: tuple[Job, ...] = ()
    """The jobs that are left: stopped, cut short, or in the hands of another worker."""
    expired: Counts = field(default_factory=dict)
    """The rows that `expire` deleted."""
    purge: Purge | None = None
    """None if it did not come to that."""
    problems: tuple[Problem, ...] = ()
    cut_short: bool = False
    """The time ran out, or it was asked to stop, before it had done all that it could."""


@dataclass(frozen=True)
class Backlog:
    """What is waiting, besides jobs."""

    due: Counts = field(default_factory=dict)
    """The rows of the deletions that are past their retention and not on hold."""
    due_deletions: int = 0
    expiring: Counts = field(default_factory=dict)
    """Live rows that are old enough for `expire`."""
    events: int = 0
    """Those that have not been acknowledged."""
    at_least: bool = False
    """Counting stopped early, so as to answer quickly. There is more."""


@dataclass(frozen=True)
class Status:
    """What there is for `work` to do."""

    jobs: tuple[Job, ...]
    backlog: Backlog
    problems: tuple[Problem, ...] = ()
    """The tables whose `expire` cannot be applied."""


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


@dataclass(frozen=True)
class Step:
    """One change to the database's structure."""

    description: str
    statements: tuple[str, ...] = ()


@dataclass(frozen=True)
class Summary:
    """What someone who approves an install has to know. The first five fields are sentences, which `str` shows."""

    changes: tuple[str, ...]
    """What changes for the application."""
    additions: tuple[str, ...]
    tables: tuple[str, ...]
    purge: tuple[str, ...]
    warnings: tuple[str, ...]
    added: dict[str, int]
    """How many `tables`, `indexes`, `triggers` and `views` the database gains, with zeros left out."""
    treatments: dict[str, str]
    """Each table is `moved`, `adopted` or `managed`, or is left out as `excluded`, `migration tool`, `other owner` or
    `not named`."""
    marks: Counts
    """The rows that are marked already in the tables that become managed. Purge may destroy them."""

    @property
    def sections(self) -> dict[str, tuple[str, ...]]:
        """The sentences under their headings."""
        sections = {
            "What changes for the application": self.changes,
            "What is added": self.additions,
            "Tables": self.tables,
            "What purge may destroy": self.purge,
            "Warnings": self.warnings,
        }
        return {heading: sentences for heading, sentences in sections.items() if sentences}

    def __str__(self) -> str:
        return "\n".join("\n  ".join([heading, *sentences]) for heading, sentences in self.sections.items())


@dataclass(frozen=True)
class Installation:
    """The steps that `install` or `uninstall` took, or would take. There are none if all is up to date."""

    steps: tuple[Step, ...]
    script: str = ""
    """The same steps as a file for the database's own client."""
    dry_run: bool = False
    summary: Summary | None = None
    """From an `install` on SQL that has steps."""
    subscriber_script: str = ""
    """What the subscribers of a PostgreSQL publication have to run before these steps, if anything."""


@dataclass(frozen=True)
class Finding:
    """Something `doctor` noticed."""

    check: str
    table: str | None
    problem: str
    remedy: str
    fault: bool = True
    """False for advice, which does not fail the check."""
    fixable: bool = False
    fixed: bool = False
    config: str = ""
    """TOML that the remedy says to add."""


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
