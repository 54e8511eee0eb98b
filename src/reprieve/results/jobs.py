"""Work in the background."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime

from reprieve.results.deletions import Deletion, Purge, Restoration
from reprieve.results.privacy import Erasure
from reprieve.results.rows import Counts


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
