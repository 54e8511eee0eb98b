"""The batches of a background delete. Each is an ordinary delete of some subtrees, under the job's one stamp.

A large row that stays in its table is marked before its children, and so cannot gain any. One that moves goes after
them, and stays in use meanwhile.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import sqlalchemy as sa

from reprieve.core.observing import Verb
from reprieve.errors import Refused
from reprieve.graph import Rule
from reprieve.results import Counts, Deletion, State
from reprieve.sql.cascade.app_marks import marked_by_app
from reprieve.sql.cascade.owned import owning_links
from reprieve.sql.cascade.roots import LiveRoots
from reprieve.sql.dialects.values import STAMP, Condition, finds_a_row, inline
from reprieve.sql.jobs.descent import Descent, TryAgain
from reprieve.sql.jobs.opened import Opened, OpenedRecord
from reprieve.sql.jobs.portions import Portion, Progress, Source, next_portion
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.root_keys import as_at_call, forget
from reprieve.sql.jobs.stored_values import decode
from reprieve.sql.jobs.working import Done, JobKind
from reprieve.sql.observing import watched
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import RecordKey, Reference
from reprieve.sql.storage import ledger, outbox, unlink
from reprieve.sql.storage.row_filters import RowFilter, count, disjoint, referring, union
from reprieve.sql.verbs.background.batch_sets import (
    BatchSet,
    PortionRoots,
    RootsAlone,
    ThroughRestrictions,
    blocking,
    write,
)
from reprieve.sql.verbs.background.giving_back import give_back, record_apart
from reprieve.sql.verbs.background.pins_ahead import KeyChanged, PinsAhead, current_targets
from reprieve.sql.verbs.background.reused_keys import with_reused_keys
from reprieve.sql.verbs.destroy import require_visible, with_children


def _batch(context: VerbContext, job: JobRecord, size: int) -> Done:
    deleting = Deleting(context, job)
    finished = deleting.run(size)
    job.done = sum(deleting.entry.counts.values())
    deleting.save()
    return Done(deleting.counts, deleting.finish() if finished else None, deleting.was_full(size))


DELETING = JobKind(_batch, takes_turns=False)


class Deleting(Descent):
    """With `gives_up`, the children of an opened row whose key has changed count as having no parent."""

    def __init__(self, context: VerbContext, job: JobRecord, *, gives_up: bool = False) -> None:
        super().__init__(context, job)
        assert self.entry.stamp
        self.stamp = self.entry.stamp
        self.ahead = PinsAhead(context, self.stamp)
        self._gives_up, self._given_up = gives_up, list[Opened]()
        self._unlinked, self._roots_taken = Counter[str](), 0
        stores = [*filter(None, [self.roots.store]), *(each.store for each in self.opened)]
        require_visible(context, with_children(context, stores))

    def save(self) -> None:
        """Store the job's position, and add this batch to its entry."""
        super().save()
        entry = self.entry
        counts, unlinked = Counter(entry.counts) + self.counts, Counter(entry.unlinked)
        unlinked.update(self._unlinked)
        roots = entry.roots + (self._roots_taken if self.job.request.get("uncounted") else 0)
        self.entry = replace(entry, counts=dict(counts), unlinked=dict(+unlinked), roots=roots)
        if self.entry != entry:
            values = {"counts": ledger.encode(counts), "unlinked": ledger.encode(unlinked), "roots": roots}
            ledger.update(self.context, self.job.deletion, **values)

    def finish(self) -> Deletion:
        """A deletion whose rows have all gone another way has nothing to restore, and is closed."""
        context, has_rows = self.context, bool(self.entry.counts)
        closed_at = None if has_rows else context.dialect.now(context.connection)
        state = State.RESTORABLE if has_rows else State.RESTORED
        scopes = self.job.position.get("scopes", ())
        scope = scopes[0] if len(scopes) == 1 else self.entry.scope
        ledger.update(context, self.job.deletion, state=state.value, closed_at=closed_at, scope=scope)
        return ledger.get(context, self.job.deletion)

    def hide(self, roots: RowFilter, most: int) -> None:
        """Mark the roots now. What is below them is left to the batches."""
        source = Source(roots)
        portion = next_portion(self.context, source, Progress(), most)
        if not self.context.schema.children(roots.place.store):
            self.take(source, portion)
        elif portion.size:
            self.open(None, source, portion)

    # What there is to go through

    def places(self, store: TableStore) -> list[Place]:
        return [store.app_table]

    def sources(self, opened: Opened | None) -> Sequence[Source]:
        if opened is None:
            filters = (as_at_call(at, self.stamp)[0] if self.roots.has_keys else at for at in self.roots.filters())
            store, lingers = self.roots.store, not self.roots.has_keys
            at_once = bool(store and lingers and self._needs_only_a_write(store))
            return [
                Source(rows.live, moves=not rows.place.keeps_deleted, lingers=lingers, written_at_once=at_once)
                for rows in filters
            ]
        links = (*self.links_in_turn(opened.store, Rule.CASCADE), *self.links_in_turn(opened.store, Rule.RESTRICT))
        if opened.record.moves:
            links += tuple(each for each in self.links_in_turn(opened.store, Rule.KEEP) if each.needs_parent_in_table)
        sources = [source for link in links for source in self._children(opened, link)]
        sources += self.ahead.sources(opened)
        for link in (
            self.links_in_turn(opened.store, Rule.UNLINK) if opened.record.moves or opened.record.hidden else ()
        ):
            children = opened.children(link, [link.child.app_table, link.child.trash])
            sources += [Source(rows, link, whole_subtrees=False) for rows in children]
        return sources

    def _children(self, opened: Opened, link: Reference) -> Iterator[Source]:
        (rows,), child = opened.children(link, [link.child.app_table]), link.child
        at_once = self.cascades(link) and self._needs_only_a_write(child)
        if opened.record.moves or not link.can_mark_children:
            ahead = opened.record.witness is not None and link.link.needs_live_parent and not opened.store.deleted_at
            yield Source(rows, link, moves=True, written_at_once=at_once, pinned_ahead=ahead)
            return
        yield Source(rows.live, link, lingers=True, written_at_once=at_once, among=rows)
        if child.adopted and self.cascades(link) and self.context.schema.children(child):
            yield Source(marked_by_app(self.context, rows), link, unchanged=True)

    def _needs_only_a_write(self, store: TableStore) -> bool:
        """Tell whether no second statement, or code of the application's, has to see just the rows that are taken."""
        context, info = self.context, store.info
        return not (
            context.schema.children(store)
            or outbox.reported_columns(context, store)
            or owning_links(context, [store])
            or watched(context, Verb.DELETE, [store])
            or (store.unlinkable and store.deleted_at)
            or any(map(info.intercepts, ("UPDATE", "DELETE")))
        )

    def portion_size(self, opened: Opened | None, size: int) -> int:
        """Rows cannot be pinned ahead until there is a witness, and have to be written again."""
        record = opened and opened.record
        return 1 if record and record.moves and record.witness is None and not record.progress.worked else size

    # Opened rows

    def prepare(self, record: OpenedRecord, source: Source, portion: Portion) -> bool:
        context = self.context
        self._require_unrestricted(source, portion)
        # An owned parent that moves would take its marked owner along, and so all that is below that.
        owned = context.schema.graph.owned_by([portion.rows.place.store.name])
        may_stay = all(context.schema.stores[name].app_table.keeps_deleted for name in owned)
        if source.moves or source.unchanged or not may_stay:
            record.targets = current_targets(context, portion.rows)
            record.since = context.dialect.now(context.connection).isoformat()
            return not (source.moves and any(with_reused_keys(context, self.entry, portion.rows)))
        record.hidden = True
        self._write(RootsAlone.of(context, portion), portion, source)
        return True

    def is_same_row(self, opened: Opened) -> bool:
        try:
            return self.ahead.true_pin(opened) is None if opened.record.moves else opened.exists
        except KeyChanged:
            if not self._gives_up:
                raise
            self._given_up.append(opened)
            return False

    def let_go(self, opened: Opened) -> None:
        if give_back(self.ahead, self.entry, opened, self.opened, opened in self._given_up) and (
            opened.record.parent is None and self.roots.has_keys
        ):
            forget(self.context, self.job, map(decode, opened.record.keys))
        self.entry = ledger.get(self.context, self.job.deletion)
        for other in self.opened:  # Its witness may have been among the rows.
            other.record.witness = None

    # Taking

    def take(self, source: Source, portion: Portion) -> bool:
        if not source.whole_subtrees:
            self._change_references(source, portion)
            return True
        self._require_unrestricted(source, portion)
        portion.rows.via = source.link if source.pinned_ahead else None  # That spares a lookup for each row's pin.
        deleting = self._walk(portion, source.moves, self.ahead.children_to_pin(self.opened))
        deleting.spend_on_references()
        self.context.budget = None
        for rows in deleting.moving.filters:
            for reused in with_reused_keys(self.context, self.entry, rows):
                self._take_apart(reused)
                raise TryAgain
        leaving = [each for each in self.opened if self._is_among(each, deleting.moving.filters_in(each.place))]
        counts = self._write(deleting, portion, source)
        self.opened = [each for each in self.opened if each not in leaving]
        for opened in (each for each in self.opened if each.record.moves and each.record.witness is None):
            self.ahead.find_witness(opened, deleting.moving.stores)
        return bool(counts or deleting.moving.stores)

    def _is_among(self, opened: Opened, filters: Sequence[RowFilter]) -> bool:
        return bool(filters) and not opened.record.hidden and opened.rows.within(union(filters)).exists(self.context)

    def _require_unrestricted(self, source: Source, portion: Portion) -> None:
        if source.link and not self.cascades(source.link):
            carries = source.moves and source.link.can_mark_children
            self.require_inside(source.link, blocking(self.context, portion.rows, carries))

    def _walk(self, portion: Portion, moves: bool, ahead: dict[Reference, RowFilter]) -> BatchSet:
        context, cascade = self.context, self.entry.cascade
        roots, spent = PortionRoots(context, portion, moves), context.budget.spent if context.budget else 0
        deleting = BatchSet(roots, cascade, ahead)
        if not deleting.is_blocked():
            return deleting
        if context.budget:
            context.budget.spent = spent
        deleting = ThroughRestrictions(roots, cascade, ahead)
        for link, filters in deleting.in_the_way():
            self.require_inside(link, filters)
        if blockers := deleting.blockers():
            raise self.blocked(blockers)
        return deleting

    def _write(self, deleting: BatchSet, portion: Portion, source: Source) -> Counts:
        self._count_unlinked(deleting)
        if source.link is None and self.job.request.get("uncounted") and self.entry.scope is None:
            self._note_scope(deleting.roots)
        counts, _ = write(deleting, self.stamp, self.entry.by)
        store = portion.rows.place.store
        if counts.get(store.name, 0) < portion.size and portion.read and portion.rows.live.exists(self.context):
            raise Refused(
                f"Some rows of {store.name} were not deleted. A trigger, rule or row policy kept them. "
                "Let the worker's user delete and update them."
            )
        self.counts.update(counts)
        self._roots_taken += portion.size if source.link is None else 0
        return counts

    def _note_scope(self, roots: LiveRoots) -> None:
        """The call has not read the roots, so only the batches can tell whether they all have one tenant."""
        known = self.job.position.get("scopes", [])
        if len(known) < 2:
            self.job.position["scopes"] = list({*known, roots.scope()})

    def _take_apart(self, reused: RowFilter) -> None:
        portion = next_portion(self.context, Source(reused, unchanged=True), Progress(), 2**31)
        counts, stamp = write(self._walk(portion, True, {}), None, self.entry.by)
        why = "which has earlier rows with the same keys"
        record_apart(self.context, self.entry, reused.place.store.name, counts, stamp, why)

    def _change_references(self, source: Source, portion: Portion) -> None:
        context, link, rows = self.context, source.link, portion.rows
        assert link
        if rows.place is link.child.unlinks or link.link.rule is not Rule.UNLINK:
            self.ahead.pin(link, rows)
            return
        opened = self.being_emptied
        assert opened
        parents = opened.reached.targets(link)
        if not rows.place.moved:
            self._unlinked[link.child.name] += rows.live.count(context) - self._unlinked_before([rows.live])
        with context.dialect.writing(context):
            unlink.unlink(context, link, [parents], only=rows)
        if not rows.place.moved and rows.within(source.rows).exists(context):
            raise Refused(
                f"A trigger or a rule kept {link.link.name} from being cleared. Let the worker's user update it."
            )
        if opened.record.moves:
            self.ahead.pin(link, referring(link, link.child.unlinks, parents))

    # Counting the rows that stay and lose a reference, each once

    def _count_unlinked(self, deleting: BatchSet) -> None:
        self._unlinked.update(deleting.unlinked())
        for name in self.entry.unlinked.keys() & self.context.schema.stores.keys():
            store = self.context.schema.stores[name]
            losing = (
                rows for link in deleting.links(Rule.UNLINK) if link.child is store for rows in deleting.children(link)
            )
            self._unlinked[name] -= self._unlinked_before(disjoint([*deleting.taken(store), *losing]))

    def _unlinked_before(self, filters: Sequence[RowFilter]) -> int:
        """Count the rows, of one table, that an earlier batch has counted."""

        def has_record(row: Place) -> Condition:
            records, stamp = row.store.unlinks.alias(), sa.literal(self.stamp, STAMP)
            of_job = (
                sa.and_(
                    records.has_link([link.number or 0]),
                    sa.or_(
                        records[str(link.pin_in(records))] == stamp,
                        link.parent_stamp(records, lambda select: select) == stamp,
                    ),
                )
                for link in self.context.schema.parents(row.store)
                if link.keeps_unlink_records
            )
            select = sa.select(inline(1)).where(RecordKey(row.store).joins(records, row), sa.or_(sa.false(), *of_job))
            return finds_a_row(select, records.source)

        counted = (rows for rows in filters if rows.place.store.name in self.entry.unlinked)
        return count(self.context, (rows.narrowed(has_record) for rows in counted))
