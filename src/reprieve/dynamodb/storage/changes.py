"""What the verbs give to a `Writer`, and the counts of what it has committed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from reprieve.dynamodb.client.failures import Stale, retry_stale
from reprieve.dynamodb.client.table import Action
from reprieve.dynamodb.client.values import Key
from reprieve.dynamodb.records import Content, Record
from reprieve.dynamodb.storage.streams import Cause
from reprieve.results import Counts, EventKind

Totals = Counter[tuple[str, str]]
"""Counts by outcome and entity, as in `{("returned", "project"): 3}`."""


@dataclass
class Change:
    """The writes for one item, which have to be in the same transaction."""

    actions: dict[Key, Action] = field(default_factory=dict)
    """The writes to items outside the packs."""
    checks: dict[Key, bool] = field(default_factory=dict)
    """Whether each of these items must exist, unless the same transaction writes it."""
    checked_bytes: dict[Key, int] = field(default_factory=dict)
    """The sizes of those that exist, which count towards a transaction's."""
    remove: list[Content] = field(default_factory=list)
    """What leaves the trash."""
    add: list[tuple[int, Content]] = field(default_factory=list)
    """What enters the trash, each with its deletion."""
    unmoved: list[Content] = field(default_factory=list)
    """What must still be in the pack that it was read from."""
    counted: list[tuple[str, str]] = field(default_factory=list)
    """What it adds to the `Totals`."""
    implicit_bytes: int = 0
    """The size of an item that DynamoDB will count though the request does not carry it."""
    expected: ExpectedItem | None = None
    moves: dict[Key, Cause] = field(default_factory=dict)
    """The items that it removes or puts back, for readers of the table's stream."""
    event: tuple[EventKind, Record, int] | None = None
    """What happens to which item, and in which deletion. It is reported if the item's entity has `events`."""


@dataclass
class ExpectedItem:
    """The live item that a change removes, as it was read."""

    record: Record
    must_reread: bool
    """Whether it has to be read again just before the write: its condition could miss an update, or has failed."""
    remake: Callable[[Record], Change] | None = None
    """Makes the change for the item's newer values. None if those could alter the plan, which is then made again."""


def counts_of(totals: Totals, outcome: str) -> Counts:
    """Return the counts of one outcome."""
    return {entity: count for (kind, entity), count in totals.items() if kind == outcome}


def plus(counts: Counts, more: Counts) -> Counts:
    """Add counts up, leaving out zeros."""
    return dict(Counter(counts) + Counter(more))


def retry_while_progressing(totals: Totals, work: Callable[[], None]) -> None:
    """Do as `retry_stale` does, but give up only if a whole series of attempts has committed nothing."""
    while True:
        before = totals.total()
        try:
            return retry_stale(work)
        except Stale:
            if totals.total() == before:
                raise
