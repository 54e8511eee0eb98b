"""The arguments of the verbs, checked once, as every back end receives them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from reprieve.core.masking import is_masked
from reprieve.errors import UsageError
from reprieve.graph import Graph
from reprieve.results import Counts, Deletion, Plan, Purge, Restoration, State, Work

LONGEST_NAME = 255
LONGEST_REASON = 10_000
LARGEST_PAGE = 1_000


@dataclass(frozen=True)
class Selection:
    """The rows that a call names. `keys.parse_keys` reads `keys` once the table's key columns are known."""

    table: str
    keys: Any = None
    where: Any = None
    cascade: bool = False
    pick: int | str | None = None
    """For an erase, which of the rows that have had a key: a deletion's id, `current` or `all`. A restore takes
    only an id."""
    skip_missing: bool = False
    """For an erase: pass over the keys that no row has had."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", _without_iterators(self.keys))  # A verb can be run more than once.
        blank = isinstance(self.where, str | Mapping) and not (
            self.where.strip() if isinstance(self.where, str) else self.where
        )
        if blank or (self.keys is None and self.where is None):
            raise UsageError(f"Say which rows of {self.table}: give a key or a condition (--where).")


def keys_or_condition(selection: Selection) -> Selection:
    """Refuse both at once in an erase or an export, where rows that are passed over have to be noticed."""
    if selection.keys is not None and selection.where is not None:
        raise UsageError(f"Name the rows of {selection.table} by keys or by a condition (--where), not both.")
    return selection


@dataclass(frozen=True)
class Attribution:
    """Who acts, why, and for which tenant."""

    by: str | None = None
    reason: str | None = None
    scope: str | None = None

    @classmethod
    def of(cls, by: object, reason: object, scope: object) -> Attribution:
        """Turn a caller's values into text that every database can store."""
        return cls(storable("by", by), storable("reason", reason, LONGEST_REASON), storable("scope", scope))


@dataclass(frozen=True)
class DeleteRequest:
    """One call of `delete` or `erase`."""

    selection: Selection
    attribution: Attribution = field(default_factory=Attribution)
    expect: Plan | None = None
    approve: Callable[[Plan], None] | None = None
    """To be called with the plan, if it takes any row, before anything is written. It raises to veto."""
    strict: bool = False
    background: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class ExportRequest:
    """One call of `export`."""

    selection: Selection
    with_others: bool = False


@dataclass(frozen=True, kw_only=True)
class RestoreRequest:
    """One call of `restore`, whose `target` is some deletions' ids, or of `restore_row`."""

    target: tuple[int, ...] | Selection
    with_parents: bool = False
    together: bool = False
    partial: bool = False
    by: str | None = None
    dry_run: bool = False
    expect: Restoration | None = None
    background: bool = False


@dataclass(frozen=True)
class HoldRequest:
    """One call of `hold`, or of `release` if `who` gives no reason. That lifts the hold with `number`, or else all."""

    deletion: int
    who: Attribution
    number: int | None = None


@dataclass(frozen=True)
class RowHoldRequest:
    """One call of `hold_row`, or of `release_row` if `who` gives no reason. `number` is as in `HoldRequest`."""

    rows: Selection
    who: Attribution
    number: int | None = None


@dataclass(frozen=True)
class Paging:
    """Which page of a list."""

    limit: int = 50
    after: str | None = None
    partial: bool = False
    """A search may stop before the page is full, so as to answer quickly."""

    def __post_init__(self) -> None:
        if not 1 <= self.limit <= LARGEST_PAGE:
            raise UsageError(f"A page holds 1 to {LARGEST_PAGE:,} entries, not {self.limit}. Ask for more pages.")


@dataclass(frozen=True)
class DeletionFilter:
    """Which deletions to list. `since` and `until` are aware times; `state` None means any."""

    table: str | None = None
    scope: str | None = None
    by: str | None = None
    search: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    state: State | None = State.RESTORABLE
    held: bool = False


@dataclass(frozen=True)
class FindRequest:
    """Which deleted rows to find: those that match `text`, or those of one table that have had one of the `keys`."""

    text: str = ""
    table: str | None = None
    keys: Any = None
    scope: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", _without_iterators(self.keys))
        if self.keys is None and not self.text:
            raise UsageError("Say what to find: a key, or words that the rows contain.")
        if self.keys is not None and (self.text or self.table is None):
            raise UsageError("To find rows by key=, give their table= and no text.")


@dataclass(frozen=True)
class BrowseRequest:
    """Which live rows to list or count. `Trash.browse` documents the fields."""

    table: str
    where: Mapping[str, Any]
    search: str = ""
    keys: Any = None
    order: str | None = None
    related: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", _without_iterators(self.keys))

    def sorting(self, graph: Graph, table: str, resolve: Callable[[str], str] = str) -> tuple[str, bool] | None:
        """Return the column to sort by, as `resolve` spells it, and whether to descend."""
        if not self.order:
            return None
        column = resolve(self.order.removeprefix("-"))
        if is_masked(graph, table, column):
            raise UsageError(f"{table}.{column} is masked, so rows cannot be sorted by it. Choose another column.")
        return column, self.order.startswith("-")


@dataclass(frozen=True)
class InstallRequest:
    """One call of `install`. Options left out keep what an earlier install chose."""

    tables: tuple[str, ...] = ()
    mark: tuple[str, ...] = ()
    move: tuple[str, ...] = ()
    catch_deletes: bool | None = None
    row_security: tuple[str, ...] = ()
    index: bool = False
    drop_columns: tuple[str, ...] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    dry_run: bool = False
    suspend: bool = False
    """Instead of installing, drop the views and triggers that would block a migration."""
    convert: Mapping[str, str] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()
    """The tables, and each `table.column`, that a migration is known to have dropped and not renamed."""
    filling: tuple[str, ...] = ()
    """Each new `table.column` that the caller is about to fill in the trash, as it filled it in the table."""
    all_changes_known: bool = False
    """The caller saw every change: no column was dropped unless it says so, and keys and references were only cast."""
    may_commit: bool = False
    """The caller is a migration, so it does not matter if DDL commits its transaction, as it does on MySQL."""
    exclude: tuple[str, ...] = ()
    """Tables to leave out, by name or by a pattern with `*`."""
    views: bool | None = None
    subscribers_ready: bool = False
    """The subscribers of PostgreSQL's publications have run `Installation.subscriber_script`."""
    catching_up: bool = False
    """A verb found the schema changed. Only the trash and the triggers follow, and nothing that the application could
    notice."""
    unlinking: tuple[int, ...] = ()
    """The numbers of the links that unlink by the rules of the verb that is catching up."""


@dataclass(frozen=True, kw_only=True)
class Pacing:
    """How a job that works in batches is slowed, watched and stopped. `Trash.purge` documents the fields."""

    time_budget: timedelta | None = None
    pause: timedelta | None = None
    max_lag: timedelta | None = None
    lag_probe: Callable[[], float] | None = None
    progress: Callable[[Counts], None] | None = None
    stop: Callable[[], bool] | None = None


@dataclass(frozen=True)
class PurgeRequest(Pacing):
    """One call of `purge`."""

    deletion: int | None = None
    older_than: timedelta | None = None
    dry_run: bool = False
    batch_size: int = 10_000
    expect: Purge | None = None
    """The dry run that was confirmed. Ages are measured at its `as_of`."""

    def __post_init__(self) -> None:
        if self.deletion is not None and self.older_than is not None:
            raise UsageError("Purge either one deletion or those older than an age, not both.")
        _check_batch_size(self.batch_size)


@dataclass(frozen=True)
class WorkRequest(Pacing):
    """One call of `work`. `Trash.work` documents the fields."""

    jobs: tuple[int, ...] | None = None
    every: timedelta | None = None
    batch_size: int | None = None
    report: Callable[[Work], None] | None = None

    def __post_init__(self) -> None:
        _check_batch_size(self.batch_size)
        if self.every is not None and not self.every:
            raise UsageError("every has to be longer than 0. Give a time such as 1h.")


@dataclass(frozen=True)
class ExpireRequest(Pacing):
    """One turn at the `expire` of a table. `deleted` is called with each deletion, once that is committed."""

    table: str
    batch_size: int | None
    deleted: Callable[[Deletion], None]
    approve: Callable[[Plan], None] | None
    memory: dict[str, Any]
    """The back end's own, and the same at each turn until the table is done."""


def _check_batch_size(rows: int | None) -> None:
    if rows is not None and rows < 1:
        raise UsageError(f"A batch needs at least one row, not {rows}.")


def _without_iterators(keys: Any) -> Any:
    """Turn an iterator of keys, or of the parts of each key, into a list."""
    keys = list(keys) if isinstance(keys, Iterator) else keys
    if isinstance(keys, list | tuple) and any(isinstance(key, Iterator) for key in keys):
        return [tuple(key) if isinstance(key, Iterator) else key for key in keys]
    return keys


def storable(name: str, value: object, longest: int = LONGEST_NAME) -> str | None:
    """Return `value` as text, refusing what a ledger column would cut short or reject."""
    if value is None:
        return None
    text = str(value)
    if len(text) > longest:
        raise UsageError(f"{name} is {len(text):,} characters long. Shorten it to {longest:,}.")
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in text):
        raise UsageError(f"{name} contains a NUL or bytes that are not UTF-8. Remove them.")
    return text


_MOST_DIGITS = 18


def bad_cursor(after: str | None) -> UsageError:
    """Refuse a cursor that no page gave."""
    return UsageError(f"{str(after)[:100]!r} does not mark a page. Pass the `next` of the page before.")


def read_position(after: str | None) -> int:
    """Return the number in a cursor that is an offset or an id, or 0 for the first page."""
    if after and not (after.isascii() and after.isdigit() and len(after) <= _MOST_DIGITS):
        raise bad_cursor(after)
    return int(after or 0)
