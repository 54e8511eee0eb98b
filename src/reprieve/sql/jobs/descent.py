"""Go through all that is below a job's roots, a bounded number of whole subtrees in each batch.

A batch is therefore an ordinary delete or erase of a few rows, and leaves no orphan. A row with too large a subtree is
opened: its children are gone through in the same way, and it goes last. Each batch first checks that the opened rows
still belong to the job.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import sqlalchemy as sa

from reprieve.core.observing import Verb
from reprieve.errors import Blocked
from reprieve.graph import Rule, reachable
from reprieve.results import Blocker, Plan, RowRef
from reprieve.sql.cascade.plans import blocker, read_rows
from reprieve.sql.cascade.walk import Route, RowSet, groups_of
from reprieve.sql.dialects.naming import digest
from reprieve.sql.dialects.values import STAMP
from reprieve.sql.jobs import records
from reprieve.sql.jobs.estimate import estimate
from reprieve.sql.jobs.opened import Opened, OpenedRecord
from reprieve.sql.jobs.portions import Portion, Progress, Source, next_portion
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.root_values import describe, relies_on_children, require_same
from reprieve.sql.jobs.roots import JobRoots, storage_of, stored_table
from reprieve.sql.jobs.stored_values import UnstorableValue, decode, encode
from reprieve.sql.observing import watched
from reprieve.sql.running.budget import Budget, TooManyRows
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import ledger
from reprieve.sql.storage.app_triggers import may_write
from reprieve.sql.storage.row_filters import RowFilter

DEEPEST = 20
"""How many opened rows there can be below each other. Each costs every batch a few statements."""
_OVERRUN = 1.5
_GROWTH = 4
_FIRST_WEIGHT = 8


class TryAgain(Exception):
    """The batch has done something else first, and the portion's turn is still to come."""


def tables_below(context: VerbContext, store: TableStore, cascade: bool) -> set[TableStore]:
    """Return a table and those that a delete of its rows can cascade to."""

    def children(parent: TableStore) -> list[TableStore]:
        return [each.child for each in context.schema.children(parent) if each.link.effect(cascade) is Rule.CASCADE]

    return context.cached(("below", store, cascade), lambda: reachable([store], children))


class Descent(ABC):
    """One batch of a claimed job. `counts` has the rows that it took, and `spent` all that it touched."""

    def __init__(self, context: VerbContext, job: JobRecord) -> None:
        self.context, self.job = context, job
        self.entry = ledger.get(context, job.deletion)
        self.roots = JobRoots(context, job.request)
        self.counts, self.spent = Counter[str](), 0
        self._progress = Progress(**job.position.get("progress", {}))
        stored = [OpenedRecord.load(each) for each in job.position.get("opened", ())]
        found = [(record, store) for record in stored if (store := stored_table(context, record.storage))]
        stores = [*filter(None, [self.roots.store]), *(store for _, store in found)]
        context.verify(dict.fromkeys([*stores, *(each.child for at in stores for each in context.schema.children(at))]))
        self.opened = [Opened(context, record, _place(store, record.in_trash)) for record, store in found]
        if job.position.get("links", self._links) != self._links:  # Its steps may now mean other sources.
            self.start_again()

    # What differs between the verbs

    @abstractmethod
    def places(self, store: TableStore) -> list[Place]:
        """Return where the verb looks for a table's rows."""

    @abstractmethod
    def sources(self, opened: Opened | None) -> Sequence[Source]:
        """List what has to be gone through below an opened row, or with None, the roots."""

    @abstractmethod
    def take(self, source: Source, portion: Portion) -> bool:
        """Deal with a portion, and tell whether that changed anything. Raise `TooManyRows` only before writing."""

    @abstractmethod
    def prepare(self, record: OpenedRecord, source: Source, portion: Portion) -> bool:
        """Get ready to open the one row of a portion, or tell that it cannot be."""

    @abstractmethod
    def let_go(self, opened: Opened) -> None:
        """Deal with an opened row that no longer belongs to the job."""

    def all_roots(self) -> Iterable[RowFilter]:
        """Select the roots that have yet to have their turn."""
        return (source.rows for source in self.sources(None))

    def is_same_row(self, opened: Opened) -> bool:
        return opened.exists

    def portion_size(self, opened: Opened | None, size: int) -> int:
        return size

    # A batch

    def run(self, size: int) -> bool:
        """Take one portion of about `size` rows in all, and tell whether nothing was left."""
        self.review()
        self._estimate()
        roots = [each for each in self.opened if each.record.parent is None and not each.record.hidden]
        if changed_by_job := bool(roots) and self._runs_others_code():
            for opened in roots:
                opened.rows.count(self.context, lock=True)
        for opened in roots:
            self._require_root(opened, opened.rows)
        try:
            finished = self.go_on(size)
        except TryAgain:
            finished = False
        for opened in (each for each in roots if each in self.opened):
            if changed_by_job or (opened.record.witness is None and relies_on_children(self.job)):
                self._note_values(opened)
        return finished

    def _require_root(self, opened: Opened, rows: RowFilter) -> None:
        if opened.record.parent is None and opened.record.witness is None:  # A witness knows better.
            with self.context.without_locks():
                require_same(self.context, self.job, rows)

    def _runs_others_code(self) -> bool:
        """Tell whether taking a root's children can change the root, as a counter that a trigger keeps does."""
        context, root = self.context, self.roots.store
        tables = tables_below(context, root, self.entry.cascade) if root and self.roots.has_keys else ()
        written = {each.child for store in tables for each in context.schema.children(store)}
        has_triggers = any(may_write(context, store, event) for store in written for event in ("UPDATE", "DELETE"))
        return has_triggers or any(watched(context, verb, written) for verb in (Verb.DELETE, Verb.ERASE))

    def _note_values(self, opened: Opened) -> None:
        now, known = describe(self.context, opened.store, [opened.rows], self.job.request["width"]), self.job.request
        if not now["digests"].items() <= known["digests"].items():
            known["digests"] |= now["digests"]
            records.save_request(self.context, self.job)

    @property
    def being_emptied(self) -> Opened | None:
        return next((each for each in reversed(self.opened) if not each.record.waiting), None)

    def go_on(self, size: int) -> bool:
        sources: dict[Opened | None, Sequence[Source]] = {}
        while True:
            top = self.being_emptied
            progress = top.record.progress if top else self._progress
            if top not in sources:
                sources[top] = self.sources(top)
            if progress.step < len(sources[top]):
                if self._work_on(top, sources[top][progress.step], progress, size):
                    return False
            elif top and top.record.hidden:
                self.opened.remove(top)
            elif top:
                self._close(top, size)
                return False
            elif progress.worked:  # Rows may have been added behind it.
                self._progress = Progress()
            else:
                return True

    def was_full(self, size: int) -> bool:
        return self.spent * 2 >= size

    def _estimate(self) -> None:
        """Give the job a total in its first batch, and drop one that has proved too low."""
        job, store = self.job, self.roots.store
        if job.total is None and job.worked_at is None and store:
            stamped = RowFilter.where(store.app_table, lambda row: row.with_stamp(sa.literal(self.entry.stamp, STAMP)))
            roots = next(self.roots.filters(), stamped)
            tables = sorted(tables_below(self.context, store, self.entry.cascade), key=_name)
            job.total = estimate(self.context, roots, self.entry.roots, tables, self.cascades)
        if job.total is not None and job.done > job.total * _OVERRUN:
            job.total = None

    def review(self) -> None:
        """Let go of the opened rows that are gone, or are no longer below the row that they were found under."""
        for opened in list(self.opened):
            if not (opened.exists if opened.record.hidden else self.is_same_row(opened) and self._as_found(opened)):
                self.opened.remove(opened)
                if not opened.record.hidden:
                    self.let_go(opened)
                    self.start_again()

    def start_again(self) -> None:
        """Go through every source again. Rows that have had their turn are not taken twice."""
        self._progress = Progress()
        for opened in self.opened:
            opened.record.progress = Progress()

    def save(self) -> None:
        opened = [each.record.stored() for each in self.opened]
        self.job.position |= {"opened": opened, "progress": asdict(self._progress), "links": self._links}

    def open(self, parent: Opened | None, source: Source, portion: Portion) -> bool:
        """Open the rows of a portion, if they can be."""
        place = portion.rows.place
        if not place.store.key or sum(not each.record.waiting for each in self.opened) >= DEEPEST:
            return False
        try:
            record = OpenedRecord(
                max((each.record.number for each in self.opened), default=0) + 1,
                storage_of(place.store),
                list(map(encode, list(read_rows(self.context, portion.rows, place.key)))),
                parent.record.number if parent else None,
                source.link.number if source.link else None,
                place.moved,
                source.moves,
            )
            if not self.prepare(record, source, portion):
                return False
        except UnstorableValue:
            return False
        self.opened.append(Opened(self.context, record, place))
        return True

    def _work_on(self, top: Opened | None, source: Source, progress: Progress, size: int) -> bool:
        """Try the next portion of a source, and tell whether it had one."""
        context, place = self.context, source.rows.place
        weight = progress.weight or (_FIRST_WEIGHT if context.schema.children(place.store) else 1)
        if source.whole_subtrees:
            others = (each.rows for each in self.opened if not (each.record.hidden and source.moves))
            same = source.link.link.columns if source.link and top and len(top.record.keys) == 1 else ()
            source = replace(source, rows=source.rows.outside(others), same=same)
        wanted = self.portion_size(top, max(int(size / weight), 1)) if source.whole_subtrees else size
        portion = next_portion(context, source, progress, wanted)
        if portion.size and top is None:
            require_same(context, self.job, portion.rows)
        if portion.size:
            try:
                progress.worked |= self.take_at_most(size, source, portion)
                progress.weight = max(self.spent / portion.size, weight / _GROWTH, 1)
            except TooManyRows:
                if portion.size > 1 and portion.divisible:
                    progress.weight = max(weight, size / portion.size) * _GROWTH
                    return True
                if portion.size > 1 or not self.open(top, source, portion):
                    self.take(source, portion)
                progress.worked |= not source.unchanged
        # After a cursor, looking again for rows that were added would mean stepping over all the others.
        progress.worked &= not (top is None and portion.is_last and progress.after is not None)
        progress.passed(portion)
        return bool(portion.size or portion.end)

    def take_at_most(self, size: int, source: Source, portion: Portion) -> bool:
        budget = self.context.budget = Budget(int(size * _OVERRUN) + 1)
        try:
            budget.spend(portion.size if source.whole_subtrees else 0)
            changed = self.take(source, portion)
        finally:
            self.context.budget = None
        self.spent = max(budget.spent, portion.size)
        return changed

    def _close(self, opened: Opened, size: int) -> None:
        """Take an opened row that seems empty. It is locked first, so that whatever was added meanwhile goes too."""
        record, source = opened.record, self._as_found(opened)
        portion = source and next_portion(self.context, source, Progress(), 1)
        if not (source and portion and portion.size):
            return
        self._require_root(opened, portion.rows)
        try:
            self.take_at_most(size, source, portion)
        except TooManyRows:
            parent = self._parent(opened)
            if record.progress.worked:
                record.progress = Progress()
                return
            if parent and parent.record.moves:
                record.waiting = True
                return
            self.take(source, portion)
        self.opened = [each for each in self.opened if each is not opened]

    def _parent(self, opened: Opened) -> Opened | None:
        return next((each for each in self.opened if each.record.number == opened.record.parent), None)

    def _as_found(self, opened: Opened) -> Source | None:
        """Return an opened row as a source, if it is still a root, or the child of the row that it was found under."""
        record, parent, link = opened.record, self._parent(opened), None
        if record.parent is None:
            roots = (source.rows for source in self.sources(None) if source.rows.place is opened.place)
            key = decode(record.keys[0])
            found = [opened.rows.within(rows) for rows in roots if not rows.lists or key in rows.lists[0].rows]
        elif parent and (link := self.link_numbered(parent.store, record.link)) and link.needs_parent_in_table:
            found = [opened.rows.within(rows) for rows in parent.children(link, [opened.place])]
        else:
            return None
        with self.context.without_locks():
            rows = next((rows for rows in found if rows.exists(self.context)), None)
        return Source(rows, link, moves=record.moves) if rows else None

    # Links

    @property
    def _links(self) -> str:
        schema = self.context.schema

        def describe() -> str:
            return digest(schema.revision, [(each.number, each.link.rule) for each in schema.references.values()])

        return self.context.cached(("digest of links",), describe)

    def link_numbered(self, parent: TableStore, number: int | None) -> Reference | None:
        return next((each for each in self.context.schema.children(parent) if each.number == number), None)

    def effect(self, reference: Reference) -> Rule:
        return reference.link.effect(self.entry.cascade)

    def cascades(self, reference: Reference) -> bool:
        return self.effect(reference) is Rule.CASCADE

    def links_in_turn(self, store: TableStore, rule: Rule) -> list[Reference]:
        """Order the links to a table so that few rows are written twice, or are in the way of an earlier batch.

        Rows go before those that they would block or be unlinked from, and otherwise parents go first.
        """
        context, cascade = self.context, self.entry.cascade

        def order() -> list[Reference]:
            links = [each for each in context.schema.children(store) if self.effect(each) is rule]
            tables = tables_below(context, store, cascade)
            depth = {each: n for n, group in enumerate(groups_of(context, sorted(tables, key=_name))) for each in group}

            def rank(link: Reference) -> tuple[int, int, str]:
                below = tables_below(context, link.child, cascade)
                incoming = (each for at in below for each in context.schema.children(at) if not self.cascades(each))
                return sum(each.child in tables - below for each in incoming), depth.get(link.child, 0), link.link.name

            return sorted(links, key=rank)

        return context.cached(("links in turn", store, cascade, rule), order)

    # Restricting links

    def require_inside(self, reference: Reference, filters: Sequence[RowFilter]) -> None:
        """Refuse for rows that refer to the job's rows through a restricting link, unless the job would reach them."""
        with self.context.without_locks():
            filters = [rows for rows in filters if rows.exists(self.context)]
            if filters and not reference.link.protect:
                inside = self._below_roots(filters)
                filters = [rows.outside(inside.filters_in(rows.place)) for rows in filters]
            if found := blocker(self.context, reference, filters):
                raise self.blocked([found])

    def blocked(self, blockers: Sequence[Blocker]) -> Blocked:
        """The job's record keeps the message, so it names rows only by their keys."""
        advice = "Delete or re-point those rows, and the job goes on."
        plain = (
            replace(each, advice=advice, samples=tuple(RowRef(row.table, row.key) for row in each.samples))
            for each in blockers
        )
        entry = self.entry
        root = RowRef(entry.table, {"key": entry.key}) if entry.key else None
        return Blocked(Plan(entry.table, entry.roots, {}, blockers=tuple(plain), root=root))

    def _below_roots(self, filters: Sequence[RowFilter]) -> RowSet:
        """Go up from some rows, and then down again from those of their ancestors that are the job's."""
        context, root = self.context, self.roots.store
        tables = tables_below(context, root, self.entry.cascade) if root else set()
        above, inside = RowSet(context, self.places), RowSet(context, self.places)
        for rows in filters:
            above.add(rows)
        above.ascend(above.filters, lambda each: self.cascades(each) and each.parent in tables)

        def among_ancestors(rows: RowFilter) -> RowFilter:
            if not above.filters_in(rows.place):
                return rows.narrowed(lambda _: sa.false(), "none")
            return rows.within(above[rows.place].whole())

        starts = [*self.all_roots(), *(each.rows for each in self.opened)]
        entering = [above[rows.place].whole().within(rows) for rows in starts if above.filters_in(rows.place)]
        inside.descend(Route(None, self.cascades, lambda _, rows: among_ancestors(rows)), entering)
        return inside


def _place(store: TableStore, in_trash: bool) -> Place:
    return store.trash if in_trash else store.app_table


def _name(store: TableStore) -> str:
    return store.name
