"""Add to a deletion the live children of its items. Any process can do this, at any time, and several at once."""

from __future__ import annotations

import time
from collections import Counter

from reprieve.dynamodb.cascade.finder import Finder
from reprieve.dynamodb.cascade.walk import Edge, Walk
from reprieve.dynamodb.records import Record
from reprieve.dynamodb.storage.changes import Change, Totals, counts_of, plus, retry_while_progressing
from reprieve.dynamodb.storage.context import VerbContext
from reprieve.dynamodb.storage.ledger import Entry, Phase
from reprieve.dynamodb.storage.streams import Cause
from reprieve.dynamodb.storage.trash_reader import TrashReader
from reprieve.dynamodb.storage.writer import CLOSED, Writer, update_entry
from reprieve.dynamodb.verbs.live_changes import removal, unlink_record, unlinking
from reprieve.results import Blocker, EventKind


class CascadeJob:
    """Searches for a deletion's live children and takes them, until a search finds none."""

    def __init__(self, context: VerbContext, entry: Entry, *, use_indexes: bool = True) -> None:
        self.context, self.entry, self.use_indexes = context, entry, use_indexes
        self.blockers: tuple[Blocker, ...] = ()
        """The live items that the last search found under restricting links."""
        self.waits_for_blockers = False
        """Whether the deletion stays unfinished while it has any."""
        self.totals: Totals = Counter()
        self._parents: list[Record] | None = None
        self._pending: list[Change] = []
        self._lag_until = 0.0

    def continue_from(self, done: list[Change], pending: list[Change]) -> None:
        """Start from the changes that were just committed, and the rest of their plan, without reading them back."""
        self._parents, self._pending = self._parents_in(done), pending

    @property
    def incomplete(self) -> bool:
        """Whether it knows of work that is not done."""
        return bool(self._pending or self.blockers) or self.entry.phase is Phase.DELETING

    def run(self) -> None:
        """Finish the deletion, unless it is being restored or purged. `entry` is then as it was last seen open."""
        retry_while_progressing(self.totals, self._attempt)

    def _parents_in(self, changes: list[Change]) -> list[Record]:
        """Return the parents among what was just taken, and give indexes time to show their last children."""
        records = (each for change in changes for _, each in change.add if isinstance(each, Record))
        if parents := [record for record in records if self.context.schema.entity_of(record).children]:
            self._lag_until = time.monotonic() + self.context.schema.index_lag
        return parents

    def _attempt(self) -> None:
        trash, deletion = TrashReader(self.context), self.entry.id
        parents, self._parents = self._parents, None
        if parents is None:
            if trash.entry(deletion).phase not in (Phase.DELETING, Phase.RESTORABLE):
                self.blockers = ()
                return
            self.entry, self._pending, parents = trash.entry(deletion), [], trash.records(deletion)
            # The process that began the deletion may have stopped a moment ago.
            self._lag_until = time.monotonic() + self.context.schema.index_lag
        trash.entries[deletion] = self.entry
        while True:
            if self._pending:
                for _ in Writer(trash, [deletion], still_deleting, self.totals).batches(self._pending):
                    self.entry = trash.entry(deletion)
                parents += self._parents_in(self._pending)
            finder = Finder(self.context, use_indexes=self.use_indexes, not_before=self._lag_until)
            walk = Walk(finder, self.entry.cascade, deleted=parents)
            record_parents(walk)
            self.blockers, self._pending = walk.blockers(walk.blocking), child_changes(walk, deletion)
            if not self._pending:
                break
        if self.entry.phase is Phase.DELETING and not (self.blockers and self.waits_for_blockers):
            update_entry(trash, deletion, phase=Phase.RESTORABLE, planned=None)
            self.totals[CLOSED] += 1
            self.entry = trash.entry(deletion)


def record_parents(walk: Walk) -> None:
    """Write into each record that a walk takes its parents' identities, and which of its links have no parent.

    A restore needs those to tell whether a parent has been replaced or removed since.
    """
    going = {name: each for each in (*walk.deleted, *walk.taken) for name in walk.schema.names_of(each)}
    references = [
        (record, link, name)
        for record in walk.taken
        for link in walk.schema.entity_of(record).parents
        if (link.needs_live_parent or link.parent.config.identity) and (name := link.target(record.key, record.item()))
    ]
    live = walk.finder.named((name for *_, name in references if name not in going), adjacent=True)
    trash = TrashReader(walk.finder.context)
    for record, link, name in references:
        if parent := going.get(name) or live.get(name):
            if identity := link.parent.identity_of(parent):
                record.parent_identities = record.parent_identities | {link.name: identity}
        elif link.needs_live_parent and trash.latest(name) is None:
            record.dangling += (link.name,)


def take(finder: Finder, deletion: int, record: Record, edge: Edge | None = None, *, exact: bool = False) -> Change:
    """Move a live item into a deletion. With `exact`, the verb plans again if the item's values have changed."""
    remake = None if exact else lambda newer: take(finder, deletion, newer, edge)
    change = removal(finder, record, edge, Cause.DELETE, remake)
    pins = {edge.link.name: edge.parent.taken} if edge and 0 < edge.parent.taken < deletion else {}
    change.add.append((deletion, record.but(taken=deletion, root=edge is None, pins=pins)))
    change.event = EventKind.DELETED, record, deletion
    return change


def child_changes(walk: Walk, deletion: int) -> list[Change]:
    """Return the changes that take a walk's descendants, and then those that unlink."""
    changes = [take(walk.finder, deletion, edge.child, edge) for edge in walk.descendants]
    for edges in walk.to_unlink:
        changes.append(unlinking(walk.finder, edges))
        changes[-1].add += [(deletion, unlink_record(edge, deletion, deletion)) for edge in edges]
    return changes


def still_deleting(entry: Entry, totals: Totals, _last: bool) -> Entry:
    """Amend the entry of a deletion that may have more to take."""
    return entry.but(phase=Phase.DELETING, unlinked=plus(entry.unlinked, counts_of(totals, "unlinked")))
