"""Plan a restore: what returns, what waits and with which deletion, and which references go back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial

from reprieve.core.partial import Obstruction
from reprieve.dynamodb.cascade.finder import Finder
from reprieve.dynamodb.cascade.walk import Edge
from reprieve.dynamodb.client.failures import Stale
from reprieve.dynamodb.client.values import Item, Key
from reprieve.dynamodb.records import HeldKey, ItemName, Record, UnlinkRecord, token
from reprieve.dynamodb.schema.entities import Reference, without_links
from reprieve.dynamodb.storage.changes import Change
from reprieve.dynamodb.storage.streams import Cause
from reprieve.dynamodb.storage.trash_reader import Found, TrashReader, unless_replaced
from reprieve.dynamodb.verbs.live_changes import unlink_record
from reprieve.errors import Conflict, ParentDeleted, ParentGone, RestoreRefused
from reprieve.graph import Rule, components, reachable
from reprieve.results import EventKind, Obstacle, RowRef


class CannotReturn(Exception):
    """`records` cannot be restored. They are of one entity, and `obstruction` says why, of the first."""

    def __init__(self, obstruction: Obstruction, records: Iterable[Record]) -> None:
        self.obstruction, self.refusal = obstruction, obstruction.refusal
        self.records = [record for record in dict.fromkeys(records) if record.entity == obstruction.table]


def with_descendants(trash: TrashReader, records: list[Record], starts: Iterable[Record]) -> set[Record]:
    """Return `starts`, and their descendants among `records`."""
    below = defaultdict(list)
    for record in records:
        for link, _, parent in trash.parents(record):
            if link.needs_live_parent and isinstance(parent, Record):
                below[parent].append(record)
    return reachable(starts, lambda record: below.get(record, ()))


class RestorePlan:
    """The outcome of restoring the records `chosen` from `deletions`. Making one may raise `CannotReturn`."""

    def __init__(
        self, trash: TrashReader, deletions: Collection[int], chosen: list[Record], asked: list[Record]
    ) -> None:
        """At least one of `asked`, if there are any, has to return."""
        self.trash, self.schema = trash, trash.schema
        self.finder = Finder(trash.context)
        self.parents = self._find_parents(chosen)
        """Each chosen record's parents, by link. A live parent is a record here, and None is one that is nowhere."""
        self.waiting = self._hand_over(asked)
        """The records that stay deleted because another parent is, each with the deletion that they pass to."""
        self.returning = {record: None for record in chosen if record not in self.waiting}
        self._refuse_taken_keys()
        unlinks = [each for one in deletions for each in trash.contents(one) if isinstance(each, UnlinkRecord)]
        self._former_parents = self._find_former_parents(unlinks)
        self._relinks: dict[Record, list[UnlinkRecord]] = defaultdict(list)
        """The references that go back into each child, live or deleted."""
        self._unlink_changes = self._plan_relinks(unlinks)
        self.refuse_bad_index_keys()

    def topmost(self) -> list[Record]:
        """Return the roots that return, and the other returning records that have no returning parent."""
        return [
            record
            for record in self.returning
            if record.root
            or not any(link.needs_live_parent and p in self.returning for link, p in self.parents[record])
        ]

    def changes(self) -> list[Change]:
        """Return the writes, parents first, so that no item is ever live without its parents."""
        below = defaultdict(list)
        referable = [record for record in self.parents if self.schema.entity_of(record).referable]
        for record in referable:
            former = (self._former_parents[unlink] for unlink in self._relinks.get(record, ()))
            for parent in (*(parent for _, parent in self.parents[record]), *former):
                if parent in self.parents:
                    below[parent].append(record)
        # The other records keep the order of their packs, so that a transaction rewrites few packs.
        order = [record for group in components(referable[::-1], lambda each: below.get(each, ())) for record in group]
        changes = []
        back: set[Record] = set()
        for record in dict.fromkeys([*order, *self.parents, *self._relinks]):
            if record.live:
                changes.append(self._relink_live(record))
            elif record in self.returning:
                changes.append(self._put_back(record, back))
                back.add(record)
            else:
                changes.append(self._keep_deleted(record))
        return changes + self._unlink_changes

    def refuse_bad_index_keys(self) -> None:
        """Refuse values that DynamoDB would reject, as keys of an index that was made since the delete."""
        client = self.finder.client
        writes = [(record, record.item()) for record in self.returning] if len(client.types) > 2 else []
        writes += [(self._former_parents[each], each.values) for unlinks in self._relinks.values() for each in unlinks]

        def unfit() -> dict[Record, str]:
            kinds = client.types.items()
            return {r: name for r, item in writes for name, kind in kinds if name in item and not item[name].get(kind)}

        # The index may have been deleted since the table was last described.
        if unfit() and client.describe() and (found := unfit()):
            record, name = next(iter(found.items()))
            message = (
                f"Cannot restore {self.schema.ref(record)}: an index now needs {name} to be {client.types[name]} "
                f"and not empty. Delete that index, or erase the {record.entity}, and restore again."
            )
            why = Obstruction(
                Obstacle.UNCONVERTED, RestoreRefused(message), record.entity, [name], self.schema.ref(record)
            )
            raise CannotReturn(why, found)

    # Which records return

    def _find_parents(self, chosen: list[Record]) -> dict[Record, list[tuple[Reference, Found]]]:
        found = {record: list(self.trash.parents(record)) for record in chosen}
        current = self._current(name for each in found.values() for _, name, parent in each if parent is None)
        parents: dict[Record, list[tuple[Reference, Found]]] = {record: [] for record in chosen}
        orphans: list[tuple[Record, Reference, ItemName, Found]] = []
        for record, each in found.items():
            for link, name, deleted in each:
                parent = deleted or unless_replaced(record, link, current[name])
                if link.needs_live_parent and self._is_gone(parent) and (parent or link.name not in record.dangling):
                    orphans.append((record, link, name, parent))
                parents[record].append((link, parent))
        if orphans:
            raise CannotReturn(
                self._parent_gone(*orphans[0]), (record for record, link, *_ in orphans if link is orphans[0][1])
            )
        return parents

    def _current(self, names: Iterable[ItemName]) -> dict[ItemName, Record | None]:
        """Find the live item of each name, or else the last deleted one."""
        wanted = set(names)
        live = self.finder.named(wanted)
        found = {name: live.get(name) or self.trash.latest(name) for name in wanted}
        # An item that is in neither place may have moved between the two reads.
        missing = [name for name, record in found.items() if record is None]
        if any(map(TrashReader(self.trash.context).latest, missing)) or self.finder.named(missing):
            raise Stale
        return found

    def _is_gone(self, item: Found) -> bool:
        return not (isinstance(item, Record) and (item.live or self.trash.entry_of(item).phase.restorable))

    def _parent_gone(self, record: Record, link: Reference, name: ItemName, parent: Found) -> Obstruction:
        ref, missing = self.schema.ref(record), RowRef(name[0], dict(name[1]))
        if parent is None:
            fate = "is neither live nor in the trash"
            remedy = f"Create it again, or erase the {record.entity}, and restore again"
        else:
            fate, remedy = "was destroyed for good", f"Erase the {record.entity} to restore the rest"
        cause = f"Cannot restore {ref}: its {missing} {fate}."
        refusal = ParentGone(f"{cause} {remedy}.", ref, missing.table)
        return Obstruction(Obstacle.PARENT_GONE, refusal, record.entity, link.link.columns, ref, cause)

    def _hand_over(self, asked: list[Record]) -> dict[Record, int]:
        """Pass each record under a parent that stays deleted to the first deletion that would have cascaded to it."""
        below: dict[Record, list[Edge]] = defaultdict(list)
        for record, parents in self.parents.items():
            for link, parent in parents:
                if link.needs_live_parent and isinstance(parent, Record) and not parent.live:
                    below[parent].append(Edge(link, parent, record))
        staying: dict[int, list[Record]] = defaultdict(list)
        for parent in below:
            if parent not in self.parents:
                staying[self.trash.deletion_of(parent)].append(parent)
        above = [parent for parents in staying.values() for parent in parents]
        waiting = reachable(above, lambda each: (edge.child for edge in below.get(each, ()))).difference(above)
        handed: dict[Record, int] = {}

        def followed(cascade: bool, parent: Record) -> Iterator[Record]:
            edges = (edge for edge in below.get(parent, ()) if edge.link.link.effect(cascade) is Rule.CASCADE)
            return (edge.child for edge in edges if edge.child not in handed)

        for deletion in sorted(staying):
            reached = reachable(staying[deletion], partial(followed, self.trash.entry(deletion).cascade))
            handed.update(dict.fromkeys(reached.difference(staying[deletion]), deletion))
        stuck = [record for record in self.parents if record in waiting and record not in handed]
        if stuck or (asked and waiting.issuperset(asked)):
            raise self._parent_deleted(stuck or asked, waiting)
        return handed

    def _parent_deleted(self, records: list[Record], waiting: set[Record]) -> CannotReturn:
        """Name the ancestors that keep some records deleted, and not those that only their descendants wait for."""

        def causes(record: Record) -> dict[Record, Reference]:
            """Return a record's parents that stay deleted."""
            links = ((link, parent) for link, parent in self.parents.get(record, ()) if link.needs_live_parent)
            deleted = {parent: link for link, parent in links if isinstance(parent, Record) and not parent.live}
            return {parent: link for parent, link in deleted.items() if parent in waiting or parent not in self.parents}

        def above(starts: list[Record]) -> list[Record]:
            found = (each for each in reachable(starts, causes) if each not in self.parents)
            return sorted(found, key=lambda each: (self.trash.deletion_of(each), each.uid))

        among = set(records)
        topmost = [record for record in records if among.isdisjoint(causes(record))] or records
        first, ref = min(topmost, key=lambda record: not record.root), self.schema.ref
        deletions, ancestor = sorted(set(map(self.trash.deletion_of, above(records))), reverse=True), above([first])[0]
        refusal = ParentDeleted(
            f"Cannot restore {ref(first)} while {ref(ancestor)} is deleted. Restore "
            f"deletion {', '.join(map(str, deletions))} first, or pass --with-parents (with_parents=True).",
            deletions,
            ref(ancestor),
        )
        columns = link.link.columns if (link := causes(first).get(ancestor)) else ()
        return CannotReturn(Obstruction(Obstacle.PARENT_DELETED, refusal, first.entity, columns, ref(first)), topmost)

    def _refuse_taken_keys(self) -> None:
        by_key = self.finder.get(record.key for record in self.returning)
        if refused := [record for record in self.returning if by_key.setdefault(record.key, record) is not record]:
            first, ref, rivals = refused[0], self.schema.ref, [by_key[record.key] for record in refused]
            conflict = Conflict(ref(first), ref(rivals[0]), self.schema.entity_of(first).fields, not rivals[0].live)
            # Of two records that would return with one key, nothing says which is to have it.
            raise CannotReturn(Obstruction.of(conflict), [*refused, *(each for each in rivals if not each.live)])

    def _deletion_after(self, record: Record) -> int:
        """Return the deletion that a record which stays deleted will be in."""
        return self.waiting.get(record) or self.trash.deletion_of(record)

    # Which references return

    def _find_former_parents(self, unlinks: list[UnlinkRecord]) -> dict[UnlinkRecord, Record]:
        """Find the parent that each reference was to. An interrupted restore may have moved it already."""
        found: dict[tuple[Key, str], Record | None] = {}
        for key, uid in {(unlink.parent, unlink.parent_uid) for unlink in unlinks}:
            if entity := self.schema.recognise(key):
                name = entity.full_name(key)
                same = next((record for record in self.trash.with_key(entity, key) if record.uid == uid), None)
                found[key, uid] = same or self._current([name])[name]
        parents = {unlink: found.get((unlink.parent, unlink.parent_uid)) for unlink in unlinks}
        return {unlink: parent for unlink, parent in parents.items() if parent and not self._is_gone(parent)}

    def _plan_relinks(self, unlinks: list[UnlinkRecord]) -> list[Change]:
        """Fill in `_relinks`. Return the changes that drop unlink records, or move them along with a waiting parent."""
        changes, due = [], []
        for unlink in unlinks:
            deletion, parent = self.trash.deletion_of(unlink), self._former_parents.get(unlink)
            if parent is None or parent in self.returning or parent.live:
                changes.append(
                    Change(remove=[unlink], add=[(deletion, each) for each in self.trash.tombstones(unlink)])
                )
                if parent is not None and self.trash.in_force(unlink):
                    due.append(unlink)
            elif (after := self._deletion_after(parent)) != deletion or parent.uid != unlink.parent_uid:
                changes.append(Change(remove=[unlink], add=[(after, unlink.but(parent_uid=parent.uid))]))
        names = {unlink: name for unlink in due if (name := self.trash.child_name(unlink))}
        deleted = {unlink: self.trash.search(name, unlink.since) for unlink, name in names.items()}
        current = self._current(name for unlink, name in names.items() if deleted[unlink] is None)
        for unlink, name in names.items():
            child = deleted[unlink] or current[name]
            if not isinstance(child, Record) or self.schema.entity_of(child).has_other_identity(child, unlink.identity):
                continue
            if not self._is_gone(child) and _can_relink(self._relinked(child).item(), unlink):
                self._relinks[child].append(unlink)
        return changes

    def _relinked(self, record: Record) -> Record:
        if not (unlinks := self._relinks.get(record)):
            return record
        pins = record.pins | {unlink.link: self.trash.newest + 1 for unlink in unlinks}
        values = {name: value for unlink in unlinks for name, value in unlink.values.items()}
        parents = {unlink.link: self._former_parents[unlink] for unlink in unlinks}
        identities = {link: self.schema.entity_of(parent).identity_of(parent) for link, parent in parents.items()}
        identities = {link: each for link, each in (record.parent_identities | identities).items() if each}
        return record.with_item(record.item() | values).but(pins=pins, parent_identities=identities)

    # The change for each record

    def _relink_live(self, record: Record) -> Change:
        client, item, unlinks = self.finder.client, record.item(), self._relinks[record]
        update = client.presence(True)
        identity = list(filter(None, [self.schema.entity_of(record).config.identity]))
        for unlink in unlinks:
            update.unchanged(item, [*unlink.values, *unlink.type_attribute, *identity])
            for name, value in unlink.values.items():
                update.add("SET", "{} = {}", name, value)
        return Change(
            {record.key: client.action("Update", record.key, update)},
            {unlink.parent: True for unlink in unlinks},
            {unlink.parent: len(self._former_parents[unlink].payload) for unlink in unlinks},
            counted=[("relinked", record.entity)],
            implicit_bytes=len(record.payload),
        )

    def _keep_deleted(self, record: Record) -> Change:
        """Pass a record to the deletion that it waits for, or put a reference back into it in the trash."""
        after, changed, change = self._deletion_after(record), self._relinked(record), Change()
        if record in self.waiting:
            change.counted = [("waiting", record.entity), ("waiting for", str(after))]
            parents = (parent for link, parent in self.parents[record] if link.needs_live_parent)
            change.unmoved = [p for p in parents if isinstance(p, Record) and not p.live and p not in self.parents]
        if after != self.trash.deletion_of(record):
            change.remove, change.add = [record], [(after, changed.but(root=False)), *self._held_key(record)]
        elif changed is not record:
            change.remove, change.add = [record], [(after, changed)]
        return change

    def _put_back(self, record: Record, back: set[Record]) -> Change:
        deletion = self.trash.deletion_of(record)
        change = Change(remove=[record], counted=[("returned", record.entity)], moves={record.key: Cause.RESTORE})
        change.add = [(deletion, tombstone) for tombstone in self.trash.tombstones(record, returned=True)]
        change.add += self._held_key(record)
        change.event = EventKind.RESTORED, record, deletion
        unlinked = []
        for link, parent in self.parents[record]:
            if isinstance(parent, Record) and (parent.live or parent in back):
                change.checks[parent.key], change.checked_bytes[parent.key] = True, len(parent.payload)
            elif parent is not None and parent not in self.returning:
                # The parent went while this item was in the trash, so the unlinking happens now.
                unlinked.append(link)
                former = parent if isinstance(parent, Record) else record  # A tombstone has no key to record.
                unlink = unlink_record(Edge(link, former, record), parent.taken, record.taken)
                if self._is_gone(parent):
                    change.add += [(deletion, tombstone) for tombstone in self.trash.tombstones(unlink)]
                else:
                    change.add.append((self._deletion_after(former), unlink.but(since=self.trash.newest + 1)))
                if isinstance(parent, Record) and parent not in self.parents:
                    change.unmoved.append(parent)
        client, item = self.finder.client, without_links(self._relinked(record), unlinked).item()
        change.actions[record.key] = client.action("Put", record.key, client.presence(False), item)
        return change

    def _held_key(self, record: Record) -> list[tuple[int, HeldKey]]:
        """Return what a deletion on legal hold keeps of an item that leaves it."""
        if (entry := self.trash.entry_of(record)).hold is None:
            return []
        same_key = self.trash.with_key(self.schema.entity_of(record), record.key)
        others = [other.uid for other in same_key if other is not record]
        return [(entry.id, HeldKey(token(), record.taken, record.entity, record.key, record.uid, others))]


def _can_relink(item: Item, unlink: UnlinkRecord) -> bool:
    """Tell whether nothing else has been put where an unlink record's values were."""
    empty = all("NULL" in item.get(name, {"NULL": True}) for name in unlink.values)
    return empty and all(item.get(name) == value for name, value in unlink.type_attribute.items())
