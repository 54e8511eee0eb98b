"""Restore: in one transaction if it fits, and otherwise in several.

The first of several writes *restore markers*, for which `Items.visible` hides the returning items, and the last
removes them. Meanwhile the ledger says what is to return, so that any process can finish.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from reprieve.core.confirmation import check_restoration, check_roots, fingerprint
from reprieve.core.requests import RestoreRequest, Selection
from reprieve.core.reused_keys import not_in_deletion
from reprieve.dynamodb.cascade.finder import Finder
from reprieve.dynamodb.cascade.roots import keys_of, not_found
from reprieve.dynamodb.cascade.walk import count
from reprieve.dynamodb.client.expressions import Expression
from reprieve.dynamodb.client.failures import Stale, Unfinished
from reprieve.dynamodb.client.table import TableClient
from reprieve.dynamodb.client.values import Key
from reprieve.dynamodb.records import DATA, INTERNAL_PREFIX, Record, digest, trash_partition
from reprieve.dynamodb.storage.changes import Change, Totals, counts_of, retry_while_progressing
from reprieve.dynamodb.storage.context import VerbContext
from reprieve.dynamodb.storage.ledger import Entry, Phase
from reprieve.dynamodb.storage.trash_reader import TrashReader
from reprieve.dynamodb.storage.writer import CLOSED, Writer
from reprieve.dynamodb.verbs.cascade_job import CascadeJob
from reprieve.dynamodb.verbs.restore_plan import CannotReturn, RestorePlan, with_descendants
from reprieve.errors import DatabaseError, NotRestorable, ParentDeleted, Unsupported
from reprieve.results import LeftRows, Restoration, State

RESTORE_MARKERS = f"{INTERNAL_PREFIX}veil"
"""The sort key of the item that has the markers of a trash partition."""
MOST_MARKERS = 500
MOST_DELETIONS = 50
"""Every transaction of a restore writes the ledger entry of each."""


def restore(context: VerbContext, request: RestoreRequest) -> Restoration:
    """Restore some deletions, or some items with their descendants."""
    job = _RestoreJob(context, request)
    try:
        retry_while_progressing(job.totals, job.attempt)
    except DatabaseError as error:
        if not job.started:
            raise
        message = (
            f"The restore of deletion {job.deletions[-1]} is begun but not finished: {error} Then restore it again."
        )
        raise Unfinished(message, job.deletions[-1]) from error
    result = job.result(job.totals)
    return replace(result, state=State.RESTORING) if job.started and request.background else result


def finish_restore(context: VerbContext, deletion: int) -> Totals:
    """Finish a restore that was interrupted, or left for the background."""
    job = _RestoreJob(context, RestoreRequest(target=(deletion,)))
    retry_while_progressing(job.totals, lambda: job.resume(TrashReader(context), deletion))
    return job.totals


def being_restored(client: TableClient, keys: Collection[Key]) -> list[Key]:
    """Return those of the items that have a restore marker."""
    items = client.get((trash_partition(partition), RESTORE_MARKERS) for partition in {key[0] for key in keys})
    markers = {marker for _, item in items for marker in item.get(DATA, {}).get("SS", ())}
    return [key for key in keys if digest(key) in markers] if markers else []


class _RestoreJob:
    def __init__(self, context: VerbContext, request: RestoreRequest) -> None:
        self.context, self.request, self.dry_run, self.expect = context, request, request.dry_run, request.expect
        self.left: list[LeftRows] = []
        self._staying: set[str] = set()
        """The uids of the records that `left` counts."""
        self.fingerprint: str | None = None
        self.totals: Totals = Counter()
        self.deletions: list[int] = []
        """Those that items return from, newest first."""
        self.started = False
        """Whether the ledger says what this call asked for, so that a further attempt only has to resume."""

    def result(self, totals: Totals) -> Restoration:
        waiting_for = tuple(sorted(map(int, counts_of(totals, "waiting for"))))
        returned, waiting, relinked = (counts_of(totals, outcome) for outcome in ("returned", "waiting", "relinked"))
        return Restoration(
            returned,
            tuple(self.deletions),
            waiting,
            waiting_for,
            relinked,
            self.dry_run,
            self.fingerprint,
            left=tuple(self.left),
        )

    def attempt(self) -> None:
        """Plan the restore and carry it out, or raise `Stale`."""
        trash = TrashReader(self.context)
        if self.started:
            return self.resume(trash, self.deletions[-1])
        target = self.request.target
        deletions, asked = self._by_key(trash, target) if isinstance(target, Selection) else self._by_ids(trash, target)
        if not deletions:
            return None
        plan, deletions = self._plan_around_refusals(trash, deletions, asked)
        self.deletions = sorted(deletions, reverse=True)
        if len(self.deletions) > MOST_DELETIONS:
            raise Unsupported(f"One restore draws on up to {MOST_DELETIONS} deletions. Restore the newest first.")
        changes = plan.changes()
        planned = Counter(each for change in changes for each in change.counted)
        check_restoration(self.result(planned), self.expect)
        return self.totals.update(planned) if self.dry_run else self._begin(trash, plan, changes)

    def resume(self, trash: TrashReader, deletion: int) -> None:
        """Carry on from what the ledger says. All is to return but the roots not asked for, and their descendants.

        A restore that has begun is finished whatever has arisen since: only the items that it affects stay behind.
        """
        if trash.entry(deletion).phase is not Phase.RESTORING:
            return
        deletions = trash.entry(deletion).restoring_with
        self.deletions = self.deletions or deletions
        chosen: list[Record] = []
        markers: dict[str, list[str]] = {}
        for entry in map(trash.entry, deletions):
            records = trash.records(entry.id)
            others = [record for record in records if record.root and record.uid not in entry.restoring_roots]
            staying = with_descendants(trash, records, others) if others else set()
            chosen += [record for record in records if record not in staying]
            markers |= entry.restore_markers
        writer = Writer(trash, deletions, lambda entry, _, last: self._amend(entry, deletions, last), self.totals)
        self.context.client.describe()
        refusals, wanted = [], len(chosen)
        partial = trash.entry(deletion).restoring_part
        while True:
            try:
                changes = self._plan(trash, deletions, chosen, []).changes()
                break
            except CannotReturn as stopped:
                refusals.append(stopped.refusal)
                if (staying := with_descendants(trash, chosen, stopped.records)).isdisjoint(chosen):
                    raise stopped.refusal from None
                self._note_left(trash, stopped, [record for record in chosen if record in staying])
                chosen = [record for record in chosen if record not in staying]
        writer.write(changes + self._marker_changes("DELETE", markers))
        self.totals[CLOSED] += 1
        if refusals and not partial:
            outcome = f"Items that stay in the trash for it: {wanted - len(chosen):,}. All the others are back."
            refusals[0].args = (f"{refusals[0]} This arose during the restore. {outcome}",)
            raise refusals[0]

    # What was asked for: the deletions and their records. There are none, and that is no error, if this call has
    # brought them back by finishing an interrupted restore.

    def _by_ids(self, trash: TrashReader, ids: Sequence[int]) -> tuple[set[int], list[Record]]:
        deletions = [deletion for deletion in ids if self._is_restorable(trash, deletion)]
        if deletions:
            self._confirm(trash, set(deletions), ids)
        return set(deletions), [record for deletion in deletions for record in trash.records(deletion)]

    def _is_restorable(self, trash: TrashReader, deletion: int) -> bool:
        entry = trash.entries[deletion] = self.context.ledger.entry(deletion)
        if not (entry.phase.restorable or self.totals):
            raise NotRestorable(f"Deletion {deletion} is {entry.phase.state}, so it has nothing to restore.")
        return entry.phase.restorable

    def _by_key(self, trash: TrashReader, target: Selection) -> tuple[set[int], list[Record]]:
        finder, entity = Finder(self.context), self.context.schema.entity(target.table)
        named, picked = list[Record](), target.pick if isinstance(target.pick, int) else None
        if picked and not self._is_restorable(trash, picked):
            return set(), []
        for key in keys_of(self.context.schema, entity, target.keys):
            records = [each for each in trash.with_key(entity, key) if picked in (None, trash.deletion_of(each))]
            if picked and not records and not self.totals:
                raise not_in_deletion(picked, entity.ref(key, {}))
            if restorable := [record for record in records if trash.entry_of(record).phase.restorable]:
                named.append(max(restorable, key=lambda record: (trash.deletion_of(record), record.taken)))
            elif live := finder.get([key]).get(key):
                self._finish_earlier_work(trash, self._unfinished_restores_of(key))
                if not self.totals:
                    raise NotRestorable(f"{entity.ref(key, live.item())} is not deleted, so it cannot be restored.")
            elif records:
                raise NotRestorable(f"{entity.ref(key, {})} is being purged, so it cannot be restored.")
            else:
                raise not_found(entity, key)
        if deletions := set(map(trash.deletion_of, named)):
            self._confirm(trash, deletions, [record.uid for record in named])
        asked: list[Record] = []
        for records in map(trash.records, sorted(deletions)):
            asked += filter(with_descendants(trash, records, named).__contains__, records)
        return deletions, asked

    def _confirm(self, trash: TrashReader, deletions: set[int], identities: Iterable[object]) -> None:
        """Check that this is what the dry run was for, before anything is written."""
        self.fingerprint = fingerprint([each] for each in identities)
        check_roots(self.fingerprint, self.expect)
        self._finish_earlier_work(trash, deletions)

    def _unfinished_restores_of(self, key: Key) -> list[int]:
        if not being_restored(self.context.client, [key]):
            return []
        partition, marker = trash_partition(key[0]), digest(key)
        return [e.id for e in self.context.ledger.entries() if marker in e.restore_markers.get(partition, ())]

    def _finish_earlier_work(self, trash: TrashReader, deletions: Collection[int]) -> None:
        for entry in () if self.dry_run else map(trash.entry, deletions):
            if entry.phase is Phase.DELETING:
                CascadeJob(self.context, entry).run()
                raise Stale
            if entry.phase is Phase.RESTORING:
                self.resume(trash, entry.id)
                raise Stale

    # Planning and writing

    def _plan_around_refusals(
        self, trash: TrashReader, deletions: set[int], asked: list[Record]
    ) -> tuple[RestorePlan, set[int]]:
        """Add parents and leave items, as far as the request allows. Return the plan, and the deletions it draws on."""
        above: set[int] = set()  # The deletions that `with_parents` adds.
        staying: set[Record] = set()
        self.left, self._staying = [], set()
        while True:
            wanted = dict.fromkeys([*(record for each in sorted(above) for record in trash.records(each)), *asked])
            chosen = [record for record in wanted if record not in staying]
            sources = set(map(trash.deletion_of, chosen)) if staying else deletions | above
            try:
                return self._plan(trash, sources, chosen, [each for each in asked if each not in staying]), sources
            except CannotReturn as stopped:
                refusal = stopped.refusal
                if (
                    self.request.with_parents
                    and isinstance(refusal, ParentDeleted)
                    and not above.issuperset(refusal.deletions)
                ):
                    above.update(refusal.deletions)
                    self._finish_earlier_work(trash, above)
                    staying, self.left, self._staying = set(), [], set()
                    continue
                if not self.request.partial:
                    raise refusal from None
                leaving = with_descendants(trash, chosen, stopped.records).intersection(chosen)
                staying |= leaving
                if not leaving or staying.issuperset(asked):
                    raise refusal from None
                self._note_left(trash, stopped, [record for record in chosen if record in leaving])

    def _note_left(self, trash: TrashReader, stopped: CannotReturn, records: list[Record]) -> None:
        """Add to the result the records that stay for a refusal, unless an earlier attempt has."""
        if self.request.partial and (new := [record for record in records if record.uid not in self._staying]):
            self._staying.update(record.uid for record in new)
            refused = len(set(stopped.records).intersection(new))
            self.left.append(stopped.obstruction.leaving(refused, count(new), map(trash.deletion_of, new)))

    def _plan(
        self, trash: TrashReader, deletions: Collection[int], chosen: list[Record], asked: list[Record]
    ) -> RestorePlan:
        try:
            return RestorePlan(trash, deletions, chosen, asked)
        except CannotReturn as stopped:
            # Reads are no snapshot. Another restore may have put the items back.
            entries = self.context.ledger.find(deletions).values()
            if any(entry.revision != trash.entry(entry.id).revision for entry in entries):
                raise Stale from stopped
            raise

    def _begin(self, trash: TrashReader, plan: RestorePlan, changes: list[Change]) -> None:
        roots: dict[int, list[str]] = defaultdict(list)
        markers: dict[str, list[str]] = defaultdict(list)
        for record in plan.parents:
            if record.root:
                roots[trash.deletion_of(record)].append(record.uid)

        def amend(entry: Entry, _totals: Totals, last: bool) -> Entry:
            if entry.id in self.deletions:
                own_markers = dict(markers) if entry.id == self.deletions[-1] else {}
                entry = entry.but(
                    restoring_roots=roots[entry.id],
                    restore_markers=own_markers,
                    restored_by=self.request.by,
                    restoring_part=self.request.partial,
                    planned=count(plan.parents) if self.request.background else None,
                )
            return self._amend(entry, self.deletions, last)

        writer = Writer(trash, self.deletions, amend, self.totals)
        if writer.write_together(changes, can_split=True):
            return
        self.context.client.describe()
        try:
            plan.refuse_bad_index_keys()
        except CannotReturn as stopped:
            raise stopped.refusal from None
        for record in plan.topmost()[:MOST_MARKERS]:
            markers[trash_partition(record.key[0])].append(digest(record.key))
        for left in writer.batches(
            self._marker_changes("ADD", markers) + changes + self._marker_changes("DELETE", markers)
        ):
            self.started = bool(left)
            if self.request.background:
                return

    def _amend(self, entry: Entry, deletions: list[int], last: bool) -> Entry:
        if entry.id not in deletions:
            return entry
        if not last:
            return entry.but(phase=Phase.RESTORING, restoring_with=deletions)
        entry = entry.but(
            phase=Phase.RESTORABLE,
            planned=None,
            restoring_with=[],
            restoring_roots=[],
            restore_markers={},
            restoring_part=False,
        )
        return entry if entry.counts else entry.but(phase=Phase.RESTORED, closed_at=self.context.client.now())

    def _marker_changes(self, clause: str, markers: Mapping[str, list[str]]) -> list[Change]:
        """Return the changes that `ADD` or `DELETE` markers, which are given by trash partition."""
        updates = {
            (partition, RESTORE_MARKERS): Expression().add(clause, "{} {}", DATA, {"SS": digests})
            for partition, digests in markers.items()
        }
        return [Change({key: self.context.client.action("Update", key, update)}) for key, update in updates.items()]
