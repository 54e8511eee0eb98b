"""Erase: destroy items wherever they are, and what the ledger says of them.

Until it is done, the receipt keeps the bare keys of the parents it has destroyed, so that any process can go on.
"""

from __future__ import annotations

import dataclasses
import time
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from reprieve.core.confirmation import check_erase_plan, check_plan, check_roots, counted
from reprieve.core.holds import refuse_held, refuse_protected
from reprieve.core.requests import DeleteRequest, Selection
from reprieve.dynamodb.cascade.finder import Finder
from reprieve.dynamodb.cascade.roots import too_many_roots, walk_for_erase
from reprieve.dynamodb.cascade.walk import Edge, Walk
from reprieve.dynamodb.client.failures import Unfinished, retry_stale
from reprieve.dynamodb.client.values import Key
from reprieve.dynamodb.records import Record, Tombstone, UnlinkRecord
from reprieve.dynamodb.schema.entities import without_links
from reprieve.dynamodb.schema.reading import undescribed
from reprieve.dynamodb.storage.changes import Change, Totals, counts_of, plus, retry_while_progressing
from reprieve.dynamodb.storage.context import VerbContext
from reprieve.dynamodb.storage.ledger import Entry, LedgerRemovals, Phase
from reprieve.dynamodb.storage.streams import Cause
from reprieve.dynamodb.storage.trash_reader import TrashReader
from reprieve.dynamodb.storage.writer import CLOSED, Writer
from reprieve.dynamodb.verbs.holds import HeldItems
from reprieve.dynamodb.verbs.live_changes import removal, unlinking
from reprieve.dynamodb.verbs.logged import logging_erase
from reprieve.dynamodb.verbs.new_entries import with_new_entry
from reprieve.dynamodb.verbs.scrubbing import find_removals, personal_values, scrub_ledger
from reprieve.errors import DatabaseError
from reprieve.results import Erasure, EventKind, Plan, RowRef


def preview_erase(context: VerbContext, selection: Selection) -> Plan:
    """Count what an erase would destroy."""
    return retry_stale(lambda: EraseSet.of(context, selection).plan(selection.table))


def erase(context: VerbContext, request: DeleteRequest) -> Erasure:
    """Destroy the roots in one transaction, with everything else if it fits, and then whatever remains."""
    totals: Totals = Counter()
    receipt_id, missing = retry_stale(_commit, context, request, totals)
    try:
        receipt = context.ledger.entry(receipt_id) if request.background else finish_erase(context, receipt_id, totals)
    except DatabaseError as error:
        message = f"Erase {receipt_id} is begun but not finished: {error} Then run `reprieve purge`."
        raise Unfinished(message, receipt_id) from error
    deletions = tuple(sorted(map(int, counts_of(totals, "from deletion"))))
    return Erasure(receipt_id, receipt.took, receipt.unlinked, deletions, missing=missing, state=receipt.phase.state)


def finish_erase(context: VerbContext, receipt_id: int, totals: Totals) -> Entry:
    """Destroy whatever still descends from a receipt's keys, scrub the ledger, and drop the keys."""

    def close(receipt: Entry, _totals: Totals, last: bool) -> Entry:
        closed = receipt.but(
            phase=Phase.ERASED, removals=None, trash_partitions=[], closed_at=receipt.stamp, planned=None
        )
        return closed if last else receipt

    def work() -> None:
        while (receipt := (trash := TrashReader(context)).entry(receipt_id)).phase is Phase.ERASING:
            destroyed = trash.records(receipt_id)
            finder = Finder(context, use_indexes=False, not_before=time.monotonic() + context.schema.index_lag)
            found = EraseSet(trash, Walk(finder, receipt.cascade, deleted=destroyed, trash=trash))
            if changes := found.changes(receipt_id):
                found.refuse_holds()
                found.writer(receipt_id, totals).write(changes)
            else:
                scrub_ledger(trash, receipt)
                Writer(trash, [receipt_id], close, totals).write(
                    [Change(remove=[each]) for each in trash.contents(receipt_id)]
                )
                totals[CLOSED] += 1

    retry_while_progressing(totals, work)
    return context.ledger.entry(receipt_id)


def _commit(context: VerbContext, request: DeleteRequest, totals: Totals) -> tuple[int, tuple[RowRef, ...]]:
    found = EraseSet.of(context, request.selection)
    plan = found.plan(request.selection.table)
    check_plan(plan)
    # Deleted items whose links are unknown may descend from what is erased.
    for name in (name for entry in found.held_items.entries for name in entry.counts):
        if name not in context.schema.entities:
            raise undescribed(name)
    found.refuse_holds()
    check_roots(plan.fingerprint, request.expect)
    check_erase_plan(plan, counted(request.expect, request.background))

    reason = request.attribution.reason
    reason = reason and personal_values(context.schema, found.walk.roots, found.walk.taken).remove_from(reason)

    def write(receipt: Entry) -> int:
        found.trash.entries[receipt.id] = receipt.scrubbed().but(reason=reason)
        changes, writer = found.changes(receipt.id), found.writer(receipt.id, totals)
        roots = changes[: plan.roots]
        with logging_erase(found.trash, found.walk.roots, receipt):
            whole = writer.write_together(changes, can_split=len(roots) < len(changes))
            if not (whole or writer.write_together(roots)):
                raise too_many_roots(plan.table, plan.roots)
        return receipt.id

    return with_new_entry(found.walk, request, Phase.ERASING, write), plan.missing


class EraseSet:
    """What one walk over live and deleted items found, and the changes that destroy it."""

    def __init__(self, trash: TrashReader, walk: Walk, missing: tuple[RowRef, ...] = ()) -> None:
        self.trash, self.walk, self.schema, self.missing = trash, walk, trash.schema, missing
        self.deletions = tuple(sorted({trash.deletion_of(record) for record in walk.taken if not record.live}))
        """Those that lose items."""

    @classmethod
    def of(cls, context: VerbContext, selection: Selection) -> EraseSet:
        """Walk from the items that a call names."""
        trash = TrashReader(context)
        return cls(trash, *walk_for_erase(trash, selection))

    def plan(self, table: str) -> Plan:
        """Describe it to a caller."""
        return dataclasses.replace(
            self.walk.plan(table), deletions=self.deletions, holds=self.holds, missing=self.missing
        )

    @cached_property
    def held_items(self) -> HeldItems:
        return HeldItems(self.trash.context)

    @cached_property
    def holds(self) -> tuple[int, ...]:
        """The held deletions that protect any item which would be destroyed, or lose a reference for good."""
        if not self.held_items.deletions:
            return ()
        changed: list[Record | Key] = [*self.walk.taken, *self.walk.unlinked]
        for unlink in self._unlinked_from(self.walk.taken):
            child = self.trash.search(self.schema.entity_of(unlink).full_name(unlink.key), unlink.since)
            if not isinstance(child, Tombstone) and self.trash.in_force(unlink):
                changed.append(child or unlink.key)
        return tuple(sorted({hold for item in changed for hold in self.held_items.holds_on(item)}))

    def refuse_holds(self) -> None:
        """Raise `OnHold` if there are any `holds`."""
        refuse_held(map(self.trash.context.ledger.as_deletion, map(self.trash.entry, self.deletions)), "erase")
        refuse_protected(self.holds, "erase")

    def changes(self, receipt_id: int) -> list[Change]:
        """Return the changes, those of the roots first."""
        walk = self.walk
        changes = [self._destroy(receipt_id, root, None) for root in walk.roots]
        changes += [self._destroy(receipt_id, edge.child, edge) for edge in walk.descendants]
        unlinks: list[UnlinkRecord] = []
        for edges in walk.to_unlink:
            changes.append(self._unlink(edges))
            links = {edge.link.name for edge in edges}
            unlinks += [unlink for unlink in self._unlinks_of(edges[0].child) if unlink.link in links]
        for record in (*walk.taken, *walk.deleted):
            unlinks += self._unlinks_of(record)
            for unlink in self._unlinked_from([record]):
                unlinks += [*self.trash.superseded_by(unlink), unlink]
        return changes + [Change(remove=[unlink]) for unlink in dict.fromkeys(unlinks)]

    def writer(self, receipt_id: int, totals: Totals) -> Writer:
        """Return a writer that also lists, in the receipt, what has to be taken out of the ledger."""
        receipt = self.trash.entry(receipt_id)
        entries = [*self.held_items.entries, receipt]
        removals = find_removals(self.trash, self.walk, entries, receipt.removals or LedgerRemovals())
        now = self.trash.context.client.now()

        def amend(entry: Entry, batch: Totals, _last: bool) -> Entry:
            if entry.id == receipt_id:
                return entry.but(
                    took=plus(entry.took, counts_of(batch, "destroyed")),
                    unlinked=plus(entry.unlinked, counts_of(batch, "unlinked")),
                    removals=removals,
                )
            if entry.id in self.deletions:
                entry = entry.but(where=None, reason=None)
            if entry.counts or entry.phase not in (Phase.RESTORABLE, Phase.DELETING):
                return entry
            return entry.scrubbed().but(phase=Phase.PURGED, closed_at=now)

        return Writer(self.trash, [receipt_id], amend, totals, self.held_items.no_new_hold)

    def _destroy(self, receipt_id: int, record: Record, edge: Edge | None) -> Change:
        if record.live:
            # A root with other values may not be the item that was confirmed.
            remake = (lambda newer: self._destroy(receipt_id, newer, edge)) if edge else None
            change = removal(self.walk.finder, record, edge, Cause.ERASE, remake)
        else:
            change = Change(remove=[record], counted=[("from deletion", str(self.trash.deletion_of(record)))])
        change.counted.append(("destroyed", record.entity))
        change.event = EventKind.DESTROYED, record, receipt_id
        if (entity := self.schema.entity_of(record)).referable:
            bare = record.but(payload=b"", identity=entity.identity_of(record), taken=record.taken or receipt_id)
            change.add.append((receipt_id, bare))
        return change

    def _unlink(self, edges: list[Edge]) -> Change:
        if (child := edges[0].child).live:
            return unlinking(self.walk.finder, edges)
        changed = without_links(child, (edge.link for edge in edges))
        return Change(remove=[child], add=[(self.trash.deletion_of(child), changed)])

    def _unlinks_of(self, child: Record) -> list[UnlinkRecord]:
        return self.trash.unlinks_of(self.schema.entity_of(child), child.key, None if child.live else child)

    def _unlinked_from(self, parents: Iterable[Record]) -> list[UnlinkRecord]:
        return [unlink for parent in parents for unlink in self.trash.unlinks_by_parent.get(parent.uid, ())]
