"""The batches of a background erase. Each is an ordinary erase of some subtrees, under the job's one receipt.

A key may be given to someone else while the job runs. So the call gives the job's stamp to each root that can carry
it, and the job forgets the key of a root as soon as that is erased.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import msgspec
import sqlalchemy as sa

from reprieve.core.holds import refuse_held
from reprieve.core.requests import Selection
from reprieve.graph import Rule
from reprieve.results import Erasure, Plan, State, StayingRows
from reprieve.sql.cascade.rows import spend
from reprieve.sql.cascade.walk import RowSet, both_places
from reprieve.sql.dialects.statements import savepoint
from reprieve.sql.dialects.values import STAMP
from reprieve.sql.jobs.descent import Descent
from reprieve.sql.jobs.opened import Opened, OpenedRecord
from reprieve.sql.jobs.portions import Portion, Progress, Source, next_portion
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.root_keys import as_at_call, forget, forget_erased
from reprieve.sql.jobs.working import Done, JobKind
from reprieve.sql.running.budget import TooManyRows
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.keeping import blanks_children, require_about_parent, staying_tables
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import ledger
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.background.batch_sets import FollowsRestrictions
from reprieve.sql.verbs.background.moved_together import are_below, smallest_batch, sources_from_below
from reprieve.sql.verbs.blanking import blank
from reprieve.sql.verbs.destroy import clear_rows, require_visible, with_children
from reprieve.sql.verbs.erase import require_erasable, write_erase
from reprieve.sql.verbs.erase.erase_set import EraseSet
from reprieve.sql.verbs.erase.keeping import Keeping
from reprieve.sql.verbs.erase.roots import Roots
from reprieve.sql.verbs.erase.scrubbing import personal_values, remove_values


def _batch(context: VerbContext, job: JobRecord, size: int) -> Done:
    erasing = Erasing(context, job)
    finished = erasing.run(size)
    erasing.save()
    return Done(erasing.counts, erasing.finish() if finished else None, erasing.was_full(size), erasing.smallest)


ERASING = JobKind(_batch, takes_turns=True)


class _KnownRoots(Roots):
    def __init__(self, context: VerbContext, store: TableStore, filters: list[RowFilter]) -> None:
        self.context, self.store, self.filters = context, store, filters
        self.size, self.missing, self.row = 0, [], None


class _BatchSet(EraseSet):
    """The erase of some `rows`. They count as the person's own only if they are among the job's roots."""

    def __init__(self, context: VerbContext, selection: Selection, rows: RowFilter, are_roots: bool) -> None:
        self._rows, self._are_roots = rows, are_roots
        super().__init__(context, selection)

    def _start(self, selection: Selection) -> None:
        self.named = _KnownRoots(self.context, self.store, [self._rows] * self._are_roots)
        self.reached.add(self._rows)

    def spend_on_references(self) -> None:
        for link in filter(_is_cleared, (*self.links(Rule.UNLINK), *self.links(Rule.KEEP))):
            for rows in self.children(link):
                spend(self.context, rows)


class _ThroughRestrictions(FollowsRestrictions, _BatchSet):
    pass


class RowsAlone(EraseSet):
    """Some rows that are written to, with none of what is below them, for the checks that an erase makes."""

    def __init__(self, context: VerbContext, store: TableStore, filters: Sequence[RowFilter], are_roots: bool) -> None:
        self.context, self.cascade, self.store, self.owned = context, False, store, None
        self.named = _KnownRoots(context, store, list(filters) * are_roots)
        self.reached = self.to_destroy = RowSet(context)
        for rows in filters:
            self.reached.add(rows)
        self.keeping = Keeping(RowSet(context), store, destroys=False)
        self.count_deletions()

    def links(self, rule: Rule) -> list[Reference]:
        return []


class Erasing(Descent):
    def __init__(self, context: VerbContext, job: JobRecord) -> None:
        super().__init__(context, job)
        refuse_held([self.entry], "erase")
        stores = [*filter(None, [self.roots.store]), *(each.store for each in self.opened)]
        require_visible(context, with_children(context, stores), ledger=True)
        self._stamp = sa.literal(self.entry.stamp, STAMP)
        self._unlinked = Counter[str]()
        self.smallest: int | None = None
        self._tally: dict[str, Any] = job.position.setdefault(
            "tally", {"deletions": [], "kept": {}, "blanked": {}, "staying": []}
        )

    def save(self) -> None:
        """Store the job's position, and add this batch to the receipt."""
        super().save()
        counts, unlinked = Counter(self.entry.counts) + self.counts, Counter(self.entry.unlinked) + self._unlinked
        self.entry = replace(self.entry, counts=dict(counts), unlinked=dict(unlinked))
        ledger.update(self.context, self.job.deletion, counts=ledger.encode(counts), unlinked=ledger.encode(unlinked))

    def finish(self) -> Erasure:
        context, entry, tally = self.context, self.entry, self._tally
        closed_at = None if context.dialect.can_compact else context.dialect.now(context.connection)
        ledger.update(context, self.job.deletion, state=State.ERASED.value, closed_at=closed_at)
        staying = msgspec.convert(tally["staying"], tuple[StayingRows, ...])
        erasure = Erasure(entry.id, entry.counts, entry.unlinked, tuple(tally["deletions"]))
        return replace(erasure, kept=tally["kept"], blanked=tally["blanked"], staying=staying)

    # What there is to go through

    def places(self, store: TableStore) -> list[Place]:
        return both_places(store)

    def all_roots(self) -> Iterator[RowFilter]:
        yield from self._stamped()
        for named in self.roots.filters():
            yield from as_at_call(named, self.job.created_at)

    def sources(self, opened: Opened | None) -> Sequence[Source]:
        if opened is None:
            return [Source(rows, moves=True) for rows in (*self._stamped(), *self._next_keyed())]
        sources = [
            Source(self._unblanked(rows), link, moves=True, parent_in_trash=opened.place.moved)
            for rule in (Rule.CASCADE, Rule.RESTRICT)
            for link in self.links_in_turn(opened.store, rule)
            for rows in opened.children(link, both_places(link.child))
        ]
        for link in filter(_is_cleared, self.context.schema.children(opened.store)):
            sources += [Source(rows, link, False) for rows in opened.children(link, both_places(link.child))]
        return sources

    def go_on(self, size: int) -> bool:
        top = self.being_emptied
        return not (top and self._take_from_below(top, size)) and super().go_on(size)

    def _take_from_below(self, top: Opened, size: int) -> bool:
        """Erase a portion of what moved with an opened row. Leave a table once a portion is not all below that row."""
        for source in sources_from_below(self, top)[top.record.tables_from_below :]:
            source = replace(source, rows=self._unblanked(source.rows))
            portion = next_portion(self.context, source, Progress(), size)
            if portion.size and are_below(self, top, portion.rows):
                with suppress(TooManyRows):
                    return self.take_at_most(size, source, portion)
            top.record.tables_from_below += 1
            if portion.size:
                return True
        return False

    def _unblanked(self, rows: RowFilter) -> RowFilter:
        can_stay = rows.place.store in staying_tables(self.context.schema)
        return rows.narrowed(lambda row: ~row.is_blanked_parent, "not blanked") if can_stay else rows

    def _stamped(self) -> list[RowFilter]:
        places = self.roots.store.places if self.roots.store else []
        return [RowFilter.where(place, lambda row: row.with_stamp(self._stamp)) for place in places]

    def _next_keyed(self) -> list[RowFilter]:
        """Select the roots that the first keys name, and forget the keys before those."""
        for named in self.roots.filters():
            found = as_at_call(named, self.job.created_at)
            if any(rows.exists(self.context) for rows in found):
                return found
            forget(self.context, self.job, named.lists[0].rows)
        return []

    # Opened rows

    def prepare(self, record: OpenedRecord, source: Source, portion: Portion) -> bool:
        self._require_unrestricted(source, portion)
        return True

    def let_go(self, opened: Opened) -> None:
        """What was below it cannot be given back."""

    # Erasing

    def take(self, source: Source, portion: Portion) -> bool:
        context, store = self.context, self.roots.store or portion.rows.place.store
        if not source.whole_subtrees:
            self._clear_references(store, source, portion.rows)
            return True
        self._require_unrestricted(source, portion)
        with savepoint(context.connection, "batch") if context.observer else nullcontext():
            erasing, plan = self._walk(store, source, portion.rows)
            erasing.spend_on_references()
        context.budget = None
        self.smallest = smallest_batch(source, erasing.reached, erasing.deletions.values())
        holds = require_erasable(erasing)
        forget_erased(erasing.reached, erasing.jobs, self.job)
        assert self.entry.stamp
        write_erase(erasing, holds, personal_values(erasing), self.entry.stamp)
        self._add(plan)
        return True

    def _require_unrestricted(self, source: Source, portion: Portion) -> None:
        if source.link and not self.cascades(source.link):
            self.require_inside(source.link, [portion.rows])

    def _walk(self, store: TableStore, source: Source, rows: RowFilter) -> tuple[_BatchSet, Plan]:
        context, selection = self.context, Selection(store.name, (), cascade=self.entry.cascade)
        _count_afresh(context)
        erasing = _BatchSet(context, selection, rows, source.link is None)
        if not (plan := erasing.plan(branches=False, fingerprint=False)).blockers:
            return erasing, plan
        _count_afresh(context)
        wider = _ThroughRestrictions(context, selection, rows, source.link is None)
        for link in wider.followed():
            self.require_inside(link, wider.children(link))
        if (plan := wider.plan(branches=False, fingerprint=False)).blockers:
            raise self.blocked(plan.blockers)
        return wider, plan

    def _clear_references(self, root: TableStore, source: Source, rows: RowFilter) -> None:
        context, link = self.context, source.link
        assert link
        context.budget = None
        alone = RowsAlone(context, root, [rows], are_roots=False)
        rows = alone.reached[rows.place].whole()
        if not link.names_deleter:
            require_erasable(alone)
        name, size = link.child.name, alone.reached.size
        if link.keeps:
            self._add(Plan(name, 0, {}, kept={name: size}))
        elif not rows.place.moved:
            self._unlinked[name] += rows.live.count(context)
        with context.dialect.writing(context):
            if blanks_children(context.schema, link) and link.child is not root:
                require_about_parent(context.schema, link)
                remove_values(alone, personal_values(alone))
                blank(context, rows, self.entry.stamp)
                self._add(Plan(name, 0, {}, blanked={name: size}))
            clear_rows(context, link, rows.within(source.rows))

    def _add(self, plan: Plan) -> None:
        tally = self._tally
        self.counts.update(plan.counts)
        self._unlinked.update(plan.unlinked)
        tally["deletions"] = sorted({*tally["deletions"], *plan.deletions})
        for name, counts in (("kept", plan.kept), ("blanked", plan.blanked)):
            tally[name] = dict(Counter(tally[name]) + Counter(counts))
        for rows in plan.staying:
            same = (each for each in tally["staying"] if (each["link"], each["why"]) == (rows.link, rows.why))
            if earlier := next(same, None):
                earlier["count"] += rows.count
                earlier["unblanked"] = list(dict.fromkeys([*earlier["unblanked"], *rows.unblanked]))
            else:
                tally["staying"].append(dict(vars(rows)))


def _count_afresh(context: VerbContext) -> None:
    """The walk of an erase counts the rows that it starts from."""
    if context.budget:
        context.budget.spent = 0


def _is_cleared(link: Reference) -> bool:
    return link.link.rule is Rule.UNLINK or (link.keeps and link.can_clear)
