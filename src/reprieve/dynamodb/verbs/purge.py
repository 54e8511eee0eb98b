"""Purge: finish what was interrupted, then destroy what is due, oldest first."""

from __future__ import annotations

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta

from reprieve.core.holds import refuse_held, refuse_protected
from reprieve.core.pacing import Pace
from reprieve.core.requests import PurgeRequest
from reprieve.dynamodb.cascade.finder import Finder
from reprieve.dynamodb.cascade.walk import Walk, count
from reprieve.dynamodb.client.failures import Stale, retry_stale
from reprieve.dynamodb.records import SHARED, Record, Tombstone, UnlinkRecord
from reprieve.dynamodb.schema.reading import undescribed
from reprieve.dynamodb.storage.changes import Change, Totals, counts_of, plus, retry_while_progressing
from reprieve.dynamodb.storage.context import VerbContext
from reprieve.dynamodb.storage.ledger import Entry, Phase
from reprieve.dynamodb.storage.packs import Pack, pack_ranges, summary_key
from reprieve.dynamodb.storage.streams import drop_old_moves
from reprieve.dynamodb.storage.trash_reader import Damaged, TrashReader, read_contents
from reprieve.dynamodb.storage.writer import Writer, update_entry
from reprieve.dynamodb.verbs.cascade_job import CascadeJob
from reprieve.dynamodb.verbs.erase import finish_erase
from reprieve.dynamodb.verbs.holds import HeldItems
from reprieve.dynamodb.verbs.restore import finish_restore
from reprieve.dynamodb.verbs.scrubbing import deleted_own_account
from reprieve.errors import OnHold, RestoreRefused
from reprieve.graph import reachable
from reprieve.results import Blocker, Counts, EventKind, Purge

_ADVICE = "Run `reprieve doctor --fix` to delete them too, or re-point them, then purge again."
DELETIONS_PER_FINDER = 500
"""This many deletions share what was read of a partition, which bounds both the reads and the memory."""


class Purger:
    """One call of `purge`."""

    def __init__(self, context: VerbContext, request: PurgeRequest) -> None:
        self.context, self.request = context, request
        self.totals: Totals = Counter()
        self.blockers: list[Blocker] = []
        self.backlog: Counts = {}
        self.held = self.waiting = self.closed = self.searches = 0
        self.holds: set[int] = set()
        self.pace = Pace(request)
        self.finder = Finder(context)
        self.held_items = retry_stale(HeldItems, context)
        self.open: dict[int, int] = {}
        """The `oldest` of each deletion that still has items, least first."""

    def run(self) -> Purge:
        """Destroy the deletions that are due, and report."""
        ledger, request = self.context.ledger, self.request
        if request.deletion is not None:
            refuse_held([ledger.as_deletion(ledger.entry(request.deletion))], "purge")
            refuse_protected(self.held_items.deletions.get(request.deletion, ()), "purge")
        entries = [e for e in self.held_items.entries if not e.phase.closed or e.contents or e != e.scrubbed()]
        self.now = self.context.client.now()
        if request.expect and request.expect.as_of:
            self.now = min(self.now, request.expect.as_of)
        elif entries and request.older_than == timedelta(0):
            self.now = max(self.now, entries[-1].stamp)
        self.open = {e.id: e.oldest for e in sorted(entries, key=lambda e: e.oldest) if not e.phase.closed}
        # A job in the background is for `work` to finish, which paces it and runs the hooks.
        chosen = [entry for entry in entries if request.deletion in (None, entry.id) and entry.planned is None]
        if not request.dry_run:
            chosen = [self._finish_interrupted(entry) for entry in chosen]
        due = [entry for entry in chosen if entry.phase.restorable and self._is_due(entry)]
        self.needed = retry_stale(_needed_for_longer, self.context, chosen, due) if request.deletion is None else set()
        for entry in chosen:
            if self._is_due(entry):
                self._purge(entry)
            elif not request.dry_run and not self.pace.stopped:
                self._take_late_children(entry)
        if not request.dry_run and not self.pace.stopped:
            for entry in chosen:
                self._clean_closed(entry)
            drop_old_moves(self.context.client)
        counts, blockers, holds = counts_of(self.totals, "destroyed"), tuple(self.blockers), tuple(sorted(self.holds))
        return Purge(
            counts, self.closed, blockers, self.held, self.backlog, request.dry_run, holds, self.waiting, as_of=self.now
        )

    def _is_due(self, entry: Entry) -> bool:
        return entry.phase is Phase.PURGING or (entry.phase.restorable and self._is_old(entry))

    def _is_old(self, entry: Entry) -> bool:
        age = self.request.older_than
        if age is None:
            age = self.context.ledger.retention(entry.counts or entry.took, entry.retention)
        if not age and not self.request.expect:
            return True  # A stamp can be a little ahead of this process's clock.
        return self.request.deletion == entry.id or entry.stamp + age <= self.now

    # Deletions that are due

    def _purge(self, entry: Entry) -> None:
        first_attempt = [entry]

        def attempt() -> None:
            if not first_attempt and self.held_items.is_outdated():
                self.held_items = HeldItems(self.context)
            current = first_attempt.pop() if first_attempt else self.context.ledger.entry(entry.id)
            trash = TrashReader(self.context, current)
            if holds := self._holds_on(trash, current):
                self.held += 1
                self.holds |= holds
            elif not self._is_due(current):
                return
            elif current.id in self.needed:
                self.waiting += 1
            elif self._is_undescribed(current) or not self._destroy(trash, current):
                self.backlog = plus(self.backlog, trash.entry(entry.id).counts)

        try:
            retry_while_progressing(self.totals, attempt)
        except Damaged as damaged:
            if damaged.deletion != entry.id:
                raise
            self._destroy_damaged(self.context.ledger.entry(entry.id))

    def _holds_on(self, trash: TrashReader, entry: Entry) -> set[int]:
        """Return the holds that keep a deletion: its own, and those that need its items."""
        holds = set(self.held_items.deletions.get(entry.id, ())) | (set() if entry.hold is None else {entry.id})
        if not holds and self.held_items.deletions and not entry.phase.closed:
            return self.held_items.holds_that_need(trash.records(entry.id))
        return holds

    def _is_undescribed(self, entry: Entry) -> bool:
        """Report a deletion whose retention is in doubt: a renamed entity may have a longer one under its new name."""
        unknown = [name for name in entry.counts if name not in self.context.schema.entities]
        by_retention = self.request.deletion is None and self.request.older_than is None
        if not (unknown and by_retention) or entry.phase is Phase.PURGING:
            return False
        cause = "the configuration does not describe it, so its retention is not known."
        self.blockers += [
            Blocker(name, "", "", entry.counts[name], advice=str(undescribed(name)), cause=cause) for name in unknown
        ]
        return True

    def _destroy(self, trash: TrashReader, entry: Entry) -> bool:
        """Destroy a deletion's items, unless live ones refer to them or it is time to stop. Tell whether all went."""
        dry_run = self.request.dry_run
        if not (dry_run or self.pace.proceed()) or entry.phase is Phase.RESTORING:
            return False
        still_live: Counts = {}
        if entry.phase is not Phase.PURGING:
            walk = self._live_children(trash, entry)
            direct = [edge for edge in walk.edges if not edge.parent.live and edge.link.needs_live_parent]
            if entry.phase is Phase.DELETING and dry_run:
                still_live = count(walk.taken)
            elif direct or entry.phase is Phase.DELETING:
                self.blockers += [dataclasses.replace(found, advice=_ADVICE) for found in walk.blockers(direct)]
                return False
            elif walk.to_unlink and not dry_run:
                CascadeJob(self.context, entry).run()
                self.finder = Finder(self.context)
                raise Stale
        if dry_run:
            self._count_destroyed(plus(entry.counts, still_live))
            return True
        if deleted_own_account(self.context.schema, entry, trash.records(entry.id)):
            trash.entries[entry.id] = entry.but(by=None)
        writer = Writer(trash, [entry.id], self._purging, self.totals, self.held_items.no_new_hold)
        for left in writer.batches(list(self._changes(trash, entry)), self.request.batch_size):
            self.pace.worked()
            if self.request.progress:
                self.request.progress(counts_of(self.totals, "destroyed"))
            if left and not self.pace.proceed():
                return False
        self.closed += 1
        self.open.pop(entry.id, None)
        return True

    def _destroy_damaged(self, entry: Entry) -> None:
        """Purge, without decoding them, the packs of a deletion that other code has damaged."""
        if entry.hold is not None or entry.phase is Phase.RESTORING or not self._is_due(entry):
            return
        if not self.request.dry_run:
            client, trash = self.context.client, TrashReader(self.context, entry.scrubbed())
            update_entry(trash, entry.id, self.held_items.no_new_hold, phase=Phase.PURGING)
            parts = [key for place in pack_ranges(entry) for key, _ in client.read(client.within(*place))]
            shared = {sort_key.rpartition("#")[0] for partition, sort_key in parts if partition == SHARED}
            client.remove([*(summary_key(Pack(SHARED, name, {})) for name in shared), *parts])
            update_entry(trash, entry.id, phase=Phase.PURGED, closed_at=client.now(), counts={}, contents=0)
        self._count_destroyed(entry.counts)

    def _count_destroyed(self, counts: Counts) -> None:
        self.totals.update({("destroyed", name): items for name, items in counts.items()})
        self.closed += 1

    def _changes(self, trash: TrashReader, entry: Entry) -> Iterable[Change]:
        oldest = self._oldest_elsewhere(entry)
        for content in trash.contents(entry.id):
            change, needs_tombstone = Change(remove=[content]), content.taken >= oldest
            if needs_tombstone and isinstance(content, Tombstone):
                continue
            if needs_tombstone and isinstance(content, Record | UnlinkRecord):
                change.add = [(entry.id, tombstone) for tombstone in trash.tombstones(content)]
            if isinstance(content, Record):
                change.counted.append(("destroyed", content.entity))
                change.event = EventKind.DESTROYED, content, entry.id
            yield change

    def _oldest_elsewhere(self, entry: Entry) -> float:
        """Return the earliest `taken` in any other deletion. No record can need a tombstone from before that."""
        return next((oldest for deletion, oldest in self.open.items() if deletion != entry.id), float("inf"))

    def _purging(self, entry: Entry, _totals: Totals, last: bool) -> Entry:
        entry = entry.scrubbed().but(phase=Phase.PURGING)
        return entry.but(phase=Phase.PURGED, closed_at=self.context.client.now()) if last else entry

    def _live_children(self, trash: TrashReader, entry: Entry) -> Walk:
        """Find the live children of a deletion's items."""
        self.searches += 1
        if self.searches % DELETIONS_PER_FINDER == 0:
            self.finder = Finder(self.context)
        parents = {name for name, entity in self.context.schema.entities.items() if entity.children}
        records = trash.records(entry.id) if parents.intersection(entry.counts) else []
        return Walk(self.finder, entry.cascade, deleted=[record for record in records if record.entity in parents])

    # Upkeep of the other deletions

    def _finish_interrupted(self, entry: Entry) -> Entry:
        if entry.phase is Phase.DELETING:
            with contextlib.suppress(Damaged):
                CascadeJob(self.context, entry).run()
        elif entry.phase is Phase.RESTORING:
            with contextlib.suppress(RestoreRefused):
                finish_restore(self.context, entry.id)
        elif entry.phase is Phase.ERASING:
            with contextlib.suppress(OnHold):
                finish_erase(self.context, entry.id, Counter())
        else:
            return entry
        return self.context.ledger.entry(entry.id)

    def _take_late_children(self, entry: Entry) -> None:
        """Search once more for children that a delete missed, because it crashed or an index was behind."""
        caught_up = entry.stamp + timedelta(seconds=self.context.schema.index_lag) <= self.now
        if entry.phase is Phase.RESTORABLE and not entry.rechecked and self.pace.proceed():
            with contextlib.suppress(Stale):
                walk = self._live_children(trash := TrashReader(self.context, entry), entry)
                if walk.descendants or walk.to_unlink:
                    CascadeJob(self.context, entry).run()
                elif caught_up:
                    update_entry(trash, entry.id, rechecked=True)
                    self.pace.worked()

    def _clean_closed(self, entry: Entry) -> None:
        """Drop the tombstones that nothing needs any more, and scrub a restored deletion's entry once it is due."""
        if not entry.phase.closed or entry.hold is not None:
            return
        with contextlib.suppress(Stale):
            trash, old, oldest = TrashReader(self.context, entry), self._is_old(entry), self._oldest_elsewhere(entry)
            contents = trash.contents(entry.id) if entry.contents and oldest > entry.oldest else []
            changes = [Change(remove=[content]) for content in contents if content.taken < oldest]
            if changes or (old and entry != entry.scrubbed()):
                Writer(trash, [entry.id], lambda found, *_: found.scrubbed() if old else found).write(changes)


def _needed_for_longer(context: VerbContext, entries: Sequence[Entry], due: Sequence[Entry]) -> set[int]:
    """Return those of `due` without which a deletion that is not yet due could not be restored."""
    trash, due_ids = TrashReader(context), {entry.id for entry in due}

    def due_parents(deletion: int) -> set[int]:
        try:
            records = [each for each in read_contents(context, deletion) if isinstance(each, Record)]
        except Damaged:
            return set()  # It cannot be restored in any case.
        described = (record for record in records if record.entity in context.schema.entities)
        parents = (
            parent for record in described for link, _, parent in trash.parents(record) if link.needs_live_parent
        )
        return due_ids & {trash.packs[parent.uid].deletion for parent in parents if isinstance(parent, Record)}

    kept = [entry for entry in entries if entry.phase.restorable and entry.id not in due_ids]
    return due_ids & reachable(_possible_children(context, kept, due), due_parents)


def _possible_children(context: VerbContext, kept: Sequence[Entry], due: Sequence[Entry]) -> list[int]:
    """Return those of `kept` that may have a child of an item in `due`, judging by the entries alone.

    A child is taken no later than its parent, and is in the same trash partition unless either is in the shared one.
    """
    last = max((entry.id for entry in due), default=0)
    partitions = {partition for entry in due for partition in entry.trash_partitions}
    parents = {name for entry in due for name in entry.counts}
    children = {
        link.child.name for link in context.schema.links if link.needs_live_parent and link.parent.name in parents
    }
    older = (entry for entry in kept if entry.oldest <= last and not children.isdisjoint(entry.counts))
    return [e.id for e in older if SHARED in partitions or not {SHARED, *partitions}.isdisjoint(e.trash_partitions)]
