"""Fit changes into transactions and send them, coping with throttling, lost replies and items that change."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import botocore.exceptions as aws

from reprieve.dynamodb.client.failures import Stale, Throttled, retrying
from reprieve.dynamodb.client.table import Action
from reprieve.dynamodb.client.values import Item, Key, untyped
from reprieve.dynamodb.storage.changes import Change, ExpectedItem, Totals
from reprieve.dynamodb.storage.packs import weight_of
from reprieve.dynamodb.storage.streams import LONGEST_RETRY
from reprieve.dynamodb.storage.transactions import Amend, Transaction
from reprieve.dynamodb.storage.trash_reader import TrashReader
from reprieve.errors import DatabaseError, Unreachable

MOST_ACTIONS = 100
MOST_BYTES = 4_000_000
MOST_CHANGES = 10_000
REREADS = 5
CLOSED = ("closed", "")
"""Counts, in `Totals`, that this process and no other wrote the last transaction of a job."""
SUCCESSES_BEFORE_GROWING = 10


class _ItemsChanged(Stale):
    """Only live items of the transaction have changed, so it can be refreshed without planning again."""


class _BatchLimit:
    """How many changes and bytes to put in a transaction: half after throttling, and twice after some successes."""

    def __init__(self) -> None:
        self.changes, self.bytes, self._successes = MOST_CHANGES, MOST_BYTES, 0

    def throttled(self, group: Sequence[Change]) -> None:
        self.changes, self.bytes, self._successes = len(group) // 2, sum(map(_weight, group)) // 2, 0

    def succeeded(self) -> None:
        self._successes += 1
        if self._successes % SUCCESSES_BEFORE_GROWING == 0:
            self.changes, self.bytes = min(2 * self.changes, MOST_CHANGES), min(2 * self.bytes + 1, MOST_BYTES)


class Writer:
    """Writes to the deletions in `deletions`, and to any others that the changes touch.

    A write raises `Stale` if a pack or an entry is no longer as `trash` read it.
    """

    def __init__(
        self,
        trash: TrashReader,
        deletions: Collection[int],
        amend: Amend,
        totals: Totals | None = None,
        extra_actions: Mapping[Key, Action] | None = None,
    ) -> None:
        """`extra_actions` go into every transaction."""
        self.extra_actions = dict(extra_actions or {})
        self.trash, self.deletions, self.amend = trash, deletions, amend
        self.context, self.client, self.schema = trash.context, trash.context.client, trash.schema
        self.client.check_region(self.schema.options.region)
        self.totals: Totals = Counter() if totals is None else totals
        """What has been committed. `("transaction", "")` counts the transactions."""
        self._limit = _BatchLimit()

    def write_together(self, changes: Sequence[Change], *, can_split: bool = False) -> bool:
        """Apply the changes in one transaction. Return False, with nothing written, if they do not fit in one.

        With `can_split` the caller has another way, so False is also the answer if the table throttles them.
        """
        if self._estimate(changes, 0) < len(changes) or _fullness(self._build(changes, True)) > 1:
            return False
        try:
            retrying(_items_changed, REREADS)(self._write, changes, True, can_split and len(changes) > 1)
        except Throttled:
            if can_split and len(changes) > 1:
                return False
            raise
        return True

    def write(self, changes: Sequence[Change]) -> None:
        """Apply the changes in order, in as few transactions as DynamoDB's limits and throttling allow."""
        for _ in self.batches(changes):
            pass

    def batches(self, changes: Sequence[Change], most: int = MOST_CHANGES) -> Iterator[int]:
        """Do as `write` does, yielding the number of changes left after each transaction."""
        done, most = 0, self.context.batch_size or most
        while True:
            count = retrying(_items_changed, REREADS)(self._write_some, changes, done, most)
            done += count
            yield len(changes) - done
            if done == len(changes):
                return
            if self.context.between_batches:
                self.context.between_batches(count)

    def _write_some(self, changes: Sequence[Change], start: int, most: int) -> int:
        """Commit as many changes as fit, from `start` on, and return their number."""
        count = min(self._estimate(changes, start), most)
        while True:
            group, last = changes[start : start + count], start + count == len(changes)
            transaction = self._build(group, last)
            if (fullness := _fullness(transaction)) > 1 and count > 1:
                count = max(1, min(count - 1, int(count / fullness)))
                continue
            try:
                self._write(group, last, count > 1, transaction)
            except Throttled:
                if count <= 1:
                    raise
                self._limit.throttled(group)
                count = min(self._estimate(changes, start), most)
            else:
                self._limit.succeeded()
                return count

    def _write(
        self, group: Sequence[Change], last: bool, can_split: bool, transaction: Transaction | None = None
    ) -> None:
        """Send one transaction. Each attempt comes straight after a read of the items that could change unnoticed."""
        transaction, started = transaction or self._build(group, last), time.monotonic()
        if self._refresh(group) and _fullness(transaction := self._build(group, last)) > 1:
            raise Stale  # The items have grown, and no longer fit together.

        def before_retry() -> None:
            # An item that is missing may have gone in the attempt that seemed to fail.
            changed = any(item is not None for _, _, item in self._changed(group))
            if changed or time.monotonic() - started > LONGEST_RETRY:
                raise Stale

        try:
            self._commit(transaction, before_retry, can_split)
        except Stale as error:
            expected_items = {change.expected.record.key: change.expected for change in group if change.expected}
            if not all(key in expected_items for key in error.keys):
                raise
            # Planning it all again for one busy item would be slow, and the item would have changed again by then.
            for key in error.keys:
                expected_items[key].must_reread = True
            raise _ItemsChanged from error

    def _estimate(self, changes: Sequence[Change], start: int) -> int:
        """Return how many changes might fit, without encoding any, so that few have to be encoded twice."""
        written: set[Key] = set()
        others: set[object] = set(self.deletions)
        size = 0
        for count, position in enumerate(range(start, min(len(changes), start + self._limit.changes))):
            change = changes[position]
            repeated = not written.isdisjoint(change.actions)
            written.update(change.actions)
            others.update(change.actions, change.checks, (self.trash.packs[content.uid] for content in change.remove))
            others.update(("new pack", deletion) for deletion, _ in change.add)
            size += _weight(change)
            if count and (repeated or len(others) > MOST_ACTIONS or size > self._limit.bytes):
                return count
        return min(len(changes) - start, self._limit.changes)

    def _build(self, changes: Sequence[Change], last: bool, *, pooled: bool = False) -> Transaction:
        transaction = Transaction(self.trash, changes, pooled=pooled)
        transaction.actions |= self.extra_actions
        transaction.write_entries(self.deletions, self.amend, last)
        # A new deletion's roots cannot be split. If they are from many partitions, one shared pack may make them fit.
        is_new = not all(entry.revision for entry in transaction.entries.values())
        if is_new and not pooled and len(transaction.actions) > MOST_ACTIONS:
            return self._build(changes, last, pooled=True)
        return transaction

    def _changed(self, changes: Sequence[Change]) -> Iterator[tuple[Change, ExpectedItem, Item | None]]:
        """Read the items that must be reread, and yield those that are no longer as their changes expect."""
        to_reread = [(change, change.expected) for change in changes if change.expected and change.expected.must_reread]
        items = dict(self.client.get((expected.record.key for _, expected in to_reread), at_once=True))
        for change, expected in to_reread:
            before, item = expected.record.item(), items.get(expected.record.key)
            # The members of a set may come in another order.
            if item is None or (item != before and untyped({"M": item}) != untyped({"M": before})):
                yield change, expected, item

    def _refresh(self, changes: Sequence[Change]) -> bool:
        """Remake the changes whose items have been updated, and tell whether there were any."""
        changed = list(self._changed(changes))
        for change, expected, item in changed:
            before, linked = expected.record.item(), self.schema.entity_of(expected.record).link_attributes
            if item is None or expected.remake is None or any(item.get(name) != before.get(name) for name in linked):
                raise Stale
            # The caller keeps this change in its list, so it is changed in place.
            vars(change).update(vars(expected.remake(expected.record.with_item(item))))
        return bool(changed)

    def _commit(self, transaction: Transaction, before_retry: Callable[[], None], can_split: bool) -> None:
        try:
            self.client.transact(list(transaction.actions.values()), before_retry=before_retry, can_split=can_split)
        except DatabaseError as error:
            if not self._was_applied(transaction, error):
                if isinstance(error, Stale):
                    keys = list(transaction.actions)
                    error.keys = [keys[position] for position in error.positions]
                raise
        transaction.committed()
        self.totals.update(transaction.totals)
        self.totals["transaction", ""] += 1

    def _was_applied(self, transaction: Transaction, error: DatabaseError) -> bool:
        """Tell whether a transaction applied after all: its reply was lost, and a repeat failed or came too late."""
        ours = next(iter(transaction.entries.values()))
        try:
            found = self.context.ledger.find_again(ours)
        except DatabaseError:
            if isinstance(error.__cause__, aws.HTTPClientError | aws.ConnectionError):
                doubt = "The last transaction was applied whole or not at all: `reprieve list` shows which."
                raise Unreachable(f"{error} {doubt}") from error.__cause__
            raise error from error.__cause__
        if found is None:
            return False
        return found.revision == transaction.revision or (not ours.revision and found.author == ours.author)


def update_entry(trash: TrashReader, deletion: int, also: Mapping[Key, Action] | None = None, **fields: Any) -> None:
    """Set fields of a ledger entry, in a transaction with nothing else but the actions `also`."""
    Writer(trash, [deletion], lambda entry, *_: entry.but(**fields), extra_actions=also).write([])


def _fullness(transaction: Transaction) -> float:
    """Return the share of DynamoDB's limits that a transaction takes."""
    return max(len(transaction.actions) / MOST_ACTIONS, transaction.size / MOST_BYTES)


def _weight(change: Change) -> int:
    contents = (*change.remove, *(content for _, content in change.add))
    return change.implicit_bytes + sum(map(weight_of, contents))


def _items_changed(error: BaseException) -> bool:
    return isinstance(error, _ItemsChanged)
