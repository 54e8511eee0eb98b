"""The ledger: each deletion's entry, in the partition of its scope, and a listing that finds the entry by its id."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Self, TypeVar

import msgspec

from reprieve.config import DEFAULT_RETENTION
from reprieve.core.durations import parse_duration
from reprieve.core.matching import Words
from reprieve.core.requests import DeletionFilter, Paging, read_position
from reprieve.dynamodb.client.expressions import Expression
from reprieve.dynamodb.client.table import Action, TableClient
from reprieve.dynamodb.client.values import Item, Key
from reprieve.dynamodb.records import DATA, FORMAT, INTERNAL_PREFIX, REVISION, check_format, digest
from reprieve.dynamodb.schema.reading import Schema
from reprieve.errors import NotFound
from reprieve.results import Counts, Deletion, Origin, Page, State

LEDGER = f"{INTERNAL_PREFIX}ledger"
Value = TypeVar("Value")


class Phase(StrEnum):
    """Where a deletion stands, including the stages between transactions."""

    DELETING = "draining"
    RESTORABLE = "restorable"
    RESTORING = "restoring"
    RESTORED = "restored"
    PURGING = "purging"
    PURGED = "purged"
    ERASING = "erasing"
    ERASED = "erased"

    @property
    def restorable(self) -> bool:
        """Whether its items can still return."""
        return self in (Phase.DELETING, Phase.RESTORABLE, Phase.RESTORING)

    @property
    def closed(self) -> bool:
        """Whether it has no items, and never will again."""
        return self in (Phase.RESTORED, Phase.PURGED, Phase.ERASED)

    @property
    def state(self) -> State:
        """What callers are shown."""
        return State[self.name]


_STORED_NAMES = {
    "partition": "home",
    "root_digests": "subjects",
    "trash_partitions": "realms",
    "rechecked": "settled",
    "restoring_with": "job",
    "restoring_roots": "asked",
    "restore_markers": "veils",
    "restored_ancestors": "once_held",
    "actors": "signatures",
}
"""The fields that have another name in the stored JSON."""


class _Json(msgspec.Struct, omit_defaults=True, frozen=True, rename=_STORED_NAMES):
    def but(self, **changes: object) -> Self:
        """Return a copy with other values."""
        return msgspec.structs.replace(self, **changes)


class Listing(_Json, frozen=True):
    """Says where a deletion's entry is. Every tenant can read it, and it is written once."""

    format: int
    id: int
    stamp: datetime
    partition: str


class HoldPeriod(_Json, frozen=True):
    """When a legal hold was placed and lifted, and by whom."""

    placed_at: datetime | None = None
    placed_by: str | None = None
    lifted_at: datetime | None = None
    lifted_by: str | None = None
    reason: str | None = None
    scope: str | None = None


class LedgerRemovals(_Json, frozen=True):
    """What an erase has yet to take out of the ledger. Texts are given as digests."""

    made_for: list[int] = []
    """The entries that had an erased item among their roots."""
    restored_ancestors: list[int] = []
    """The restored entries that had taken a root along with its ancestor."""
    texts: dict[str, list[tuple[int, int]]] = {}
    """For each text with a personal value, the spans that stay."""
    actors: dict[str, tuple[int, int]] = {}
    """For each `by` and scope that name an erased account, the first and the last id at which they did."""
    tenants: list[str] = []
    """The inferred scopes that are the whole key of an erased item."""


class Entry(_Json, kw_only=True, frozen=True):
    """One deletion. Every transaction that changes its packs replaces this, if `revision` is still the same."""

    id: int
    stamp: datetime
    phase: Phase
    table: str
    author: str
    """A random token, by which the call that made it tells, after a lost reply, that the id went to no other."""
    origin: Origin = Origin.CALL
    revision: str = ""
    partition: str = ""
    """Where the entry itself is stored, which depends on its first scope."""
    roots: int = 0
    root_digests: list[str] = []
    """A digest of each root's key, by which an erase finds the entries to scrub."""
    key: str | None = None
    label: str | None = None
    where: str | None = None
    by: str | None = None
    reason: str | None = None
    scope: str | None = None
    scope_is_key: bool = False
    """The scope is a copy of the root's whole key."""
    scope_is_inferred: bool = False
    """Neither the caller nor config gave the scope: it is a copy of the field in the roots' partition key."""
    retention: dict[str, float] = {}
    """The periods that were stated for its entities, in seconds. The empty name stands for all others."""
    cascade: bool = False
    counts: Counts = {}
    """The items that it has now."""
    took: Counts = {}
    """The most that it has had. For an erase, what was destroyed."""
    unlinked: Counts = {}
    contents: int = 0
    """The number of things in its packs, of all kinds."""
    trash_partitions: list[str] = []
    """Where its packs are."""
    oldest: int
    """The earliest `taken` of any record or unlink record that it has had."""
    rechecked: bool = False
    """A purge has searched for its live children again, after the indexes had time to catch up."""
    hold: str | None = None
    hold_history: list[HoldPeriod] = []
    has_held_keys: bool = False
    closed_at: datetime | None = None
    restored_by: str | None = None
    restoring_with: list[int] = []
    """While restoring: the deletions that return together."""
    restoring_roots: list[str] = []
    """While restoring: the uids of the roots that are to return."""
    restoring_part: bool = False
    """While restoring: the restore is partial, so it is no error that some items stay."""
    restore_markers: dict[str, list[str]] = {}
    """While restoring: by trash partition, the digests of the items that readers are to treat as still gone."""
    removals: LedgerRemovals | None = None
    """While erasing."""
    planned: Counts | None = None
    """While a job that was left for the background is unfinished: the items that it was to take or bring back."""

    def renamed(self, names: Mapping[str, str]) -> Entry:
        """Return a copy with other names for its entities."""
        if not names:
            return self

        def rekeyed(values: dict[str, Value]) -> dict[str, Value]:
            return {names.get(name, name): value for name, value in values.items()}

        by_entity = {field: rekeyed(getattr(self, field)) for field in ("counts", "took", "unlinked", "retention")}
        return self.but(table=names.get(self.table, self.table), **by_entity)

    def scrubbed(self) -> Entry:
        """Return a copy without the keys, the label, the condition and the reason."""
        scope = None if self.scope_is_key else self.scope
        return self.but(key=None, label=None, where=None, reason=None, root_digests=[], scope=scope)


class Ledger:
    """Reads entries, and builds the actions that write them."""

    def __init__(self, client: TableClient, schema: Schema, periods: Mapping[str, float]) -> None:
        """`periods` are the retention periods that are in force, as in `Entry.retention`."""
        self.client, self.schema, self.periods = client, schema, periods

    def newest(self) -> Listing | None:
        """Return the listing of the last entry made."""
        listed = self.client.read(self.client.within(LEDGER), ScanIndexForward=False, Limit=1)
        return next((_listing(item) for _, item in listed), None)

    def next_id(self) -> tuple[int, datetime]:
        """Return the id and the stamp for a new entry. Writing it fails if another deletion takes that id first."""
        newest, now = self.newest(), self.client.now()
        return (newest.id + 1, max(now, newest.stamp + timedelta(microseconds=1))) if newest else (1, now)

    def find(self, ids: Iterable[int]) -> dict[int, Entry]:
        """Read those of the entries that exist."""
        return self._get([_listing(item) for _, item in self.client.get(map(listing_key, ids))])

    def find_again(self, entry: Entry) -> Entry | None:
        """Read an entry again, without going through its listing."""
        return self._get([entry]).get(entry.id)

    def entry(self, deletion_id: int) -> Entry:
        """Read one entry."""
        if found := self.find([deletion_id]).get(deletion_id):
            return found
        raise NotFound(f"There is no deletion {deletion_id}. `reprieve list` shows them.")

    def entries(
        self, scope: str | None = None, *, newest_first: bool = False, after: int = 0, page_size: int = 1000
    ) -> Iterator[Entry]:
        """Yield the entries of one scope, or all."""
        partition = LEDGER if scope is None else scope_partition(scope)
        start = {"ExclusiveStartKey": self.client.key_item((partition, listing_key(after)[1]))} if after else {}
        query = self.client.within(partition)
        for page in self.client.pages(query, ScanIndexForward=not newest_first, Limit=page_size, **start):
            if scope is None:
                found = self._get(map(_listing, page["Items"]), adjacent=True).values()
                yield from sorted(found, key=lambda entry: entry.id, reverse=newest_first)
            else:
                # Format 1 left a bare key here for each entry that had lost its scope.
                yield from (self._entry(*self.client.split(item)) for item in page["Items"] if DATA in item)

    def actions(self, entry: Entry, revision: str, replacing: Expression | None = None) -> dict[Key, Action]:
        """Return what writes a changed entry, or a new one, under the next revision.

        A new one's id has to be free, unless `replacing` is a condition on what has it.
        """
        periods = entry.retention | dict(self.periods)
        retention = {name: periods[name] for name in ("", *entry.took, *entry.counts) if name in periods}
        stored = entry.but(revision="", partition="", retention=retention).renamed(self.schema.stored_names)
        item: Item = {DATA: {"S": msgspec.json.encode(stored).decode()}, REVISION: {"S": revision}}
        condition = Expression().equals(REVISION, {"S": entry.revision}) if entry.revision else Expression()
        actions = {entry_key(entry): self.client.action("Put", entry_key(entry), condition, item)}
        if not entry.revision:
            key, listing = listing_key(entry.id), Listing(FORMAT, entry.id, entry.stamp, entry.partition)
            item = {DATA: {"S": msgspec.json.encode(listing).decode()}}
            actions[key] = self.client.action("Put", key, replacing or self.client.presence(False), item)
        return actions

    def retention(self, entities: Iterable[str], recorded: Mapping[str, float] | None = None) -> timedelta:
        """Return the longest period of any of these entities. `recorded` applies where none is in force now."""
        periods = {"": parse_duration(DEFAULT_RETENTION).total_seconds(), **(recorded or {}), **self.periods}
        return timedelta(seconds=max((periods.get(name, periods[""]) for name in entities), default=periods[""]))

    def as_deletion(self, entry: Entry) -> Deletion:
        """Describe an entry to a caller."""
        restorable = entry.phase.restorable
        return Deletion(
            entry.id,
            entry.table,
            dict(entry.counts if restorable else entry.took),
            entry.stamp,
            entry.phase.state,
            entry.roots,
            entry.key,
            entry.label,
            entry.where,
            entry.by,
            entry.reason,
            entry.scope,
            entry.cascade,
            dict(entry.unlinked),
            entry.hold,
            entry.stamp + self.retention(entry.counts, entry.retention) if restorable else None,
            entry.closed_at,
            origin=entry.origin,
            restored_by=entry.restored_by,
        )

    def page(self, wanted: DeletionFilter, table: str | None, paging: Paging) -> Page[Deletion]:
        """List deletions, newest first."""
        after = read_position(paging.after)
        size = max(paging.limit + 1, 50)
        entries = self.entries(wanted.scope, newest_first=True, after=after, page_size=size)
        recent = itertools.takewhile(lambda entry: wanted.since is None or entry.stamp >= wanted.since, entries)
        found = list(itertools.islice((entry for entry in recent if _fits(entry, wanted, table)), paging.limit + 1))
        more = len(found) > paging.limit
        return Page(tuple(map(self.as_deletion, found[: paging.limit])), str(found[-2].id) if more else None)

    def _get(self, listed: Iterable[Listing | Entry], *, adjacent: bool = False) -> dict[int, Entry]:
        items = self.client.get_many(map(entry_key, listed), adjacent=adjacent)
        return {entry.id: entry for entry in itertools.starmap(self._entry, items)}

    def _entry(self, key: Key, item: Item) -> Entry:
        entry = msgspec.json.decode(item[DATA]["S"], type=Entry)
        return entry.but(revision=item[REVISION]["S"], partition=key[0]).renamed(self.schema.present_names)


def listing_key(deletion_id: int) -> Key:
    """Return where a deletion is listed."""
    return LEDGER, f"{INTERNAL_PREFIX}{deletion_id:019}"


def entry_key(entry: Listing | Entry) -> Key:
    """Return where an entry is stored."""
    return entry.partition, listing_key(entry.id)[1]


def scope_partition(scope: str | None) -> str:
    """Return the partition for the entries of a scope."""
    return f"{INTERNAL_PREFIX}scope#{'none' if scope is None else digest(scope)}"


def is_format_1(listed: Item) -> bool:
    """Tell whether an item of the ledger's partition is a whole entry, as format 1 kept it there."""
    return bool(msgspec.json.decode(listed[DATA]["S"])["format"] == 1)


def _listing(item: Item) -> Listing:
    fields = msgspec.json.decode(item[DATA]["S"])
    check_format(fields["format"])
    return msgspec.convert(fields, Listing)


def _fits(entry: Entry, wanted: DeletionFilter, table: str | None) -> bool:
    return (
        (entry.phase.restorable if wanted.state is State.RESTORABLE else wanted.state in (None, entry.phase.state))
        and table in (None, entry.table, *(entry.counts if entry.phase.restorable else entry.took))
        and not (wanted.held and entry.hold is None)
        and (wanted.by is None or (entry.by is not None and wanted.by.strip().casefold() == entry.by.casefold()))
        and (wanted.until is None or entry.stamp < wanted.until)
        and (not wanted.search or Words(wanted.search).are_in([entry.label], [entry.key, entry.reason]))
    )
