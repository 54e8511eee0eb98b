"""Carry out a restore in the background: table by table, parents first, with an ordinary restore for each `Part`.

Between batches the deletions are `restoring`, which keeps every other verb from them. Within one they are restorable.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from itertools import product

from reprieve.config import Triggers
from reprieve.core.observing import Verb
from reprieve.core.requests import RestoreRequest
from reprieve.errors import RestoreRefused
from reprieve.graph import reachable
from reprieve.results import Deletion, Origin, Restoration, State
from reprieve.sql.cascade.app_marks import copied_stamp
from reprieve.sql.cascade.walk import groups_of
from reprieve.sql.jobs.opened import with_stored_keys
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.roots import storage_of
from reprieve.sql.jobs.working import Done, JobKind
from reprieve.sql.observing import watched
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage import ledger
from reprieve.sql.storage.app_triggers import may_write
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.restore import Gather, restore_wanted
from reprieve.sql.verbs.restore.restore_set import RestoreSet
from reprieve.sql.verbs.restore.wanted import Wanted
from reprieve.sql.verbs.restore_job import returned_rows
from reprieve.sql.verbs.restore_job.parents import KnownParents
from reprieve.sql.verbs.restore_job.part import Part, Sources, any_rows, mend_pins, next_rows, of_deletion
from reprieve.sql.verbs.restore_job.progress import Progress
from reprieve.sql.verbs.restore_job.relinking import MOST_RECORDS, take_records
from reprieve.sql.verbs.restore_job.rivals import find_rivals


class _NeedsParents(Exception):
    """`with_parents` has found more deletions for the job."""

    def __init__(self, deletions: Sequence[Deletion]) -> None:
        self.deletions = deletions


def set_state(context: VerbContext, ids: Collection[int], state: State) -> None:
    entries = ledger.table(context)
    for chunk in chunks(sorted(ids)):
        context.execute(entries.update().where(entries.c.id.in_(chunk)).values(state=state.value))


def read_sources(context: VerbContext, ids: Collection[int], began: datetime) -> Sources:
    entries, found = ledger.table(context).c, list[Deletion]()
    for chunk in chunks(sorted(ids)):
        select = ledger.select_entries(context).where(entries.id.in_(chunk)).order_by(entries.id)
        found += [ledger.to_deletion(context, row) for row in context.execute(context.current(select)).all()]
    # An entry that a part has emptied keeps its last counts.
    found = [replace(each, counts={}) if each.state is State.RESTORED else each for each in found]
    return Sources({each.stamp: each for each in found if each.stamp}, began)


class Restorer:
    """A job's work within one transaction. The deletions in `progress` have to be restorable."""

    def __init__(self, context: VerbContext, progress: Progress, began: datetime, *, dry_run: bool = False) -> None:
        self.context, self.progress, self.dry_run = context, progress, dry_run
        progress.follow_renames(context.schema.catalog)
        self.job = self._read_job(began)

    def _read_job(self, began: datetime) -> Sources:
        schema, progress = self.context.schema, self.progress
        job = read_sources(self.context, progress.deletions, began)
        links = (link for store in schema.installed if store.name in job.tables for link in schema.parents(store))
        parents = {*(link.parent for link in links), *(each for each in schema.installed if each.name in job.tables)}
        widths = {storage_of(store): len(store.info.columns) for store in parents if store.record}
        progress.widths = widths | progress.widths
        tables = {name for each in progress.deletions.values() for name in each}
        return replace(job, parents=KnownParents(progress.widths, progress.trusted), first_tables=tables)

    @cached_property
    def _order(self) -> list[list[TableStore]]:
        """Order the tables that have rows. Those whose rows have to return at one moment are together."""
        schema, names = self.context.schema, {name for each in self.progress.deletions.values() for name in each}
        order: list[list[TableStore]] = []
        for together in self.context.cached(("restore order",), lambda: schema.moving_groups(schema.installed)):
            stores = [store for group in groups_of(self.context, together) for store in group if store.name in names]
            order += [stores] if stores[1:] and any(map(self._changes_parents, stores)) else [[s] for s in stores]
        if not schema.graph.owned:
            return order
        # An owned parent returns with the first of its owners that does, and not before.
        roots = {each.table for each in self.job.entries.values()} & schema.stores.keys()
        below = reachable(roots, lambda name: [link.child for link in schema.graph.children(name)])
        return sorted(order, key=lambda each: each[0].name not in below or each[0].name in schema.graph.owned)

    def _changes_parents(self, store: TableStore) -> bool:
        """Tell whether its insert triggers can change a parent, whose values a restore then has to put back."""
        one_way = store.info.user_triggers("INSERT") and not store.info.user_triggers("DELETE")
        return bool(one_way) and self.context.schema.triggers(store.name) is Triggers.RUN

    @property
    def tables(self) -> list[TableStore]:
        """The tables whose turn it is, or none at the end."""
        return next((each for each in self._order if each[0].name not in self.progress.passed), [])

    def restore_part(self, size: int, *, may_refuse: bool = False) -> Counter[str]:
        """Restore about `size` rows, and count those that have had their turn.

        With `may_refuse`, it is refused as an ordinary restore is if none of them can return.
        """
        before, parts = self.progress.as_position(), list[Part]()

        def gather(context: VerbContext, wanted: Wanted, may_leave: bool) -> Part:
            if more := [each for each in wanted.deletions if each.id not in self.progress.deletions]:
                raise _NeedsParents(more)
            self.progress = Progress.read(before)
            parts.append(part := Part(context, wanted, may_leave, self.job))
            part.most_relinked = size
            self._fill(part, size)
            return part

        try:
            restoration = self._run(gather, self.tables[0].name, None if may_refuse else ())
        except _NeedsParents as needed:
            self.progress = Progress.read(before)
            self.add(needed.deletions)
            return Counter()
        return self._note(parts[-1], restoration)

    def relink_part(self, size: int) -> int:
        """Give back up to `size` of the references that earlier parts have left, and count their records."""
        number, parts, taken = self.progress.relinking[0], list[Part](), 0

        def gather(context: VerbContext, wanted: Wanted, may_leave: bool) -> Part:
            nonlocal taken
            parts.append(part := Part(context, wanted, may_leave, self.job))
            links = (each for each in context.schema.references.values() if each.number == number)
            taken = sum(take_records(part, link, size) for link in links if link.keeps_unlink_records)
            return part

        restoration = self._run(gather, next(iter(self.job.entries.values())).table, ())
        self._note(parts[-1], restoration)
        if taken < size:
            self.progress.relinking = self.progress.relinking[1:]
        return taken

    def restore_rows(
        self, rows: Sequence[RowFilter], *, emptied: Sequence[RowFilter] = (), lost: Counter[str] | None = None
    ) -> Restoration:
        """Restore some rows out of their turn, with what belongs to no table's turn. See `Wanted` and `Part`."""
        parts = []

        def gather(context: VerbContext, wanted: Wanted, may_leave: bool) -> Part:
            parts.append(part := Part(context, wanted, may_leave, self.job))
            part.lost = lost or Counter()
            part.caught = [each for each in self.job.entries.values() if each.origin is Origin.CAUGHT]
            part.take_own(rows)
            part.add_ancestors(())
            part.mend()
            return part

        restoration = self._run(gather, next(iter(self.job.entries.values())).table, emptied)
        self._note(parts[-1], restoration)
        return restoration

    def add(self, deletions: Sequence[Deletion]) -> None:
        self.progress.deletions |= {each.id or 0: each.counts for each in deletions}
        self.progress.follow_renames(self.context.schema.catalog)
        self.progress.next_table([])
        self.progress.left = []  # They are tried again.
        self.job = self._read_job(self.job.began)
        vars(self).pop("_order", None)

    def _run(self, gather: Gather, table: str, emptied: Sequence[RowFilter] | None) -> Restoration:
        def prepare(part: RestoreSet) -> None:
            assert isinstance(part, Part)
            part.mend()

        progress = self.progress
        wanted = Wanted(f"Deletion {max(progress.deletions)}", table, emptied=emptied)
        request = RestoreRequest(
            target=(), partial=progress.partial, with_parents=progress.with_parents, by=progress.by
        )
        return restore_wanted(self.context, wanted, request, prepare, gather, tell_observer=not self.dry_run)

    def _fill(self, part: Part, size: int) -> None:
        progress, stores = self.progress, self.tables
        part.verify(stores)
        steps = list(product(self.job.entries.values(), [place for store in stores for place in store.places]))
        room, passed = min(size, progress.most), list(progress.passed)
        first_here = progress.most == Progress({}).most
        if first_here or any(link.parent in stores for link in self.context.schema.parents(stores[0])):
            part.caught = [each for each in self.job.entries.values() if each.origin is Origin.CAUGHT]
        if first_here:
            self._require_no_copied_stamps(stores)
        progress.most = min(progress.most * 3, 2**31)
        at_once = bool(stores[1:])
        if first_here and progress.partial and not at_once:
            found = find_rivals(part, stores[0])
            progress.rivals, at_once = found or [], found is None
        rivals = [with_stored_keys(place, progress.rivals) for place in stores[0].places] if progress.rivals else []
        part.take_own(rivals if first_here else ())
        while progress.step < len(steps) and (room > 0 or at_once):
            source, place = steps[progress.step]
            if source.hold is not None and part.counts.total() and not at_once:
                break
            known = source.counts if place.store.adopted else progress.deletions[source.id or 0]
            rows, more = of_deletion(place, source), False
            if place.store.name in known and rows.exists(self.context):
                if progress.partial and place.store.key and not at_once:
                    rows, last = next_rows(self.context, place, source, room, progress.last_key(place.store))
                    progress.remember(last)
                    room, more = room - part.take(source, rows.outside(rivals)), last is not None
                elif some := None if progress.partial or at_once else any_rows(place, source, room):
                    room -= part.take(source, some)
                    more = room <= 0
                else:
                    room -= part.take(source, rows)
            if more:
                break
            progress.step, progress.after = progress.step + 1, None
        if progress.step >= len(steps):
            progress.next_table([*passed, *(store.name for store in stores)])
        part.add_ancestors(self._settled(passed))
        if not first_here and any(part.rows(rows.place).within(rows).exists(self.context) for rows in rivals):
            part.take_own(rivals)  # One of them is an ancestor of these rows.
            part.add_ancestors(self._settled(passed))
        part.mend()

    def _settled(self, passed: Collection[str]) -> set[str]:
        """Return the tables in and above which no row has yet to have its turn."""
        graph = self.context.schema.graph
        ahead = [store.name for each in self._order for store in each if store.name not in passed]
        return graph.tables.keys() - reachable(ahead, lambda name: [link.child for link in graph.children(name)])

    def _require_no_copied_stamps(self, stores: Sequence[TableStore]) -> None:
        for source, store in product(self.job.entries.values(), stores):
            if store.adopted and self._count(source, store) > source.counts.get(store.name, float("inf")):
                raise RestoreRefused(f"{copied_stamp(store)} Then restore again.")

    def _count(self, source: Deletion, store: TableStore) -> int:
        return sum(of_deletion(place, source).count(self.context) for place in store.places)

    def _note(self, part: Part, restoration: Restoration) -> Counter[str]:
        """Keep a part's result, and count the job's rows that it took."""
        changed = part.found_again if part.found_again and self._runs_others_code(part) else ()
        self.progress.relinking = sorted({*self.progress.relinking, *(each.number or 0 for each in part.relinks_later)})
        self.job.parents.note(self.context, [*part.returned, *changed])
        self.job = self._read_job(self.job.began)
        for stamp, source in self.job.entries.items():
            if source.state is State.RESTORED:
                ledger.update(self.context, source.id or 0, counts="{}", state=State.RESTORABLE.value, closed_at=None)
                self.job.entries[stamp] = replace(source, state=State.RESTORABLE)
        self.progress.add(restoration)
        return sum((rows for stamp, rows in part.taken.items() if stamp in self.job.entries), Counter[str]())

    def _runs_others_code(self, part: Part) -> bool:
        """Tell whether a part's writes can change a parent, as a counter that a trigger keeps does."""
        writes = [
            *((store, "INSERT") for store in part.stores),
            *((link.child, "UPDATE") for link, _ in part.records_due),
        ]
        has_triggers = any(may_write(self.context, store, event) for store, event in writes)
        return has_triggers or bool(watched(self.context, Verb.RESTORE, part.stores))

    def finish(self) -> Restoration | None:
        """Close the entries. Return None if that needs more batches, as when rows have changed places meanwhile."""
        context, progress, entries = self.context, self.progress, list(self.job.entries.values())
        left = {each.id: +Counter({s.name: self._count(each, s) for s in self._stores_of(each)}) for each in entries}
        if any(left.values()) and not progress.partial:
            progress.next_table([])
            return None
        if returned_rows.are_many(context, progress.deletions):
            for source in entries:
                self._mend_left(source, left[source.id])
            returned_rows.forget(context, progress.deletions)
            return None
        lost = sum((Counter(each.counts) - left[each.id] for each in entries), Counter[str]())
        lost = Counter({name: rows for name, rows in lost.items() if name in context.schema.stores})
        if lost or any(each.origin is Origin.CAUGHT for each in entries):
            self.restore_rows([], lost=lost)
        for source in entries:
            self._close(source, left[source.id])
        while not returned_rows.forget(context, progress.deletions):
            pass
        return Restoration(
            progress.counts,
            ledger.ids_of(each for each in entries if left[each.id] != progress.deletions[each.id or 0]),
            progress.waiting,
            progress.waiting_for,
            progress.relinked,
            missing=dict(lost),
            lacks=tuple(sorted({name for each in entries for name in each.lacks})),
            others=progress.others,
            left=progress.left_rows(sum(left.values(), Counter[str]())),
            expiring=progress.expiring,
        )

    def _close(self, source: Deletion, left: Counter[str]) -> None:
        """Make it an ordinary deletion again: restorable with true pins, or restored if no row is `left`."""
        context, number = self.context, source.id or 0
        self._mend_left(source, left)
        counts = ledger.encode(left or self.progress.deletions[number])
        closed = {"closed_at": context.dialect.now(context.connection), "restored_by": self.progress.by}
        ledger.update(context, number, counts=counts, **({} if left else {"state": State.RESTORED.value, **closed}))

    def _mend_left(self, source: Deletion, left: Counter[str]) -> None:
        for name in left:
            mend_pins(self.context, self.job, of_deletion(self.context.schema.stores[name].trash, source))

    def _stores_of(self, source: Deletion) -> Iterator[TableStore]:
        return (store for store in self.context.schema.installed if store.name in source.counts)


def restore_batch(context: VerbContext, job: JobRecord, size: int, *, dry_run: bool = False) -> Done:
    progress = Progress.read(job.position)
    set_state(context, progress.deletions, State.RESTORABLE)
    restorer = Restorer(context, progress, job.created_at, dry_run=dry_run)
    relinks = progress.relinking and progress.most == Progress({}).most
    records = restorer.relink_part(min(size, MOST_RECORDS)) if relinks else 0
    taken = restorer.restore_part(size) if restorer.tables and not relinks else Counter()
    if not (restorer.tables or restorer.progress.relinking) and (result := restorer.finish()):
        return Done(taken, result)
    set_state(context, restorer.progress.deletions, State.RESTORING)
    job.position = restorer.progress.as_position()
    job.total = restorer.progress.total
    return Done(taken, full=(taken.total() + records) * 2 > size)


RESTORING = JobKind(restore_batch, takes_turns=True)
