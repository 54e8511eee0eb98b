"""Build one transaction: some changes, with the packs and the ledger entries that they affect."""

from __future__ import annotations

import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

from reprieve.dynamodb.client.expressions import Expression
from reprieve.dynamodb.client.values import Item
from reprieve.dynamodb.records import (
    DATA,
    REVISION,
    SHARED,
    Content,
    HeldKey,
    Record,
    Tombstone,
    UnlinkRecord,
    at_revision,
    token,
)
from reprieve.dynamodb.storage.changes import Change, Totals, plus
from reprieve.dynamodb.storage.ledger import Entry
from reprieve.dynamodb.storage.outbox import event_actions
from reprieve.dynamodb.storage.packs import (
    HELD,
    LEAVES,
    REFERABLE,
    Pack,
    encode,
    in_packs,
    pack_prefix,
    summary_action,
    summary_key,
    weight_of,
)
from reprieve.dynamodb.storage.streams import moves_action
from reprieve.dynamodb.storage.trash_reader import TrashReader

FEW_LEAVES = 2_000
"""Up to this many bytes of `LEAVES` go into the `REFERABLE` pack, which saves the write units of a second item."""
Amend = Callable[[Entry, Totals, bool], Entry]
"""Returns the entry to write, given it with its new counts, the transaction's totals, and whether that is the last."""


class Transaction:
    """`size` is what DynamoDB will count. The other attributes say what the trash is like once it is committed."""

    def __init__(self, trash: TrashReader, changes: Sequence[Change], *, pooled: bool = False) -> None:
        """`pooled` puts all that is added in the shared trash partition, which takes fewer packs."""
        self._trash, self._client = trash, trash.context.client
        self.revision = token()
        self.totals: Totals = Counter(each for change in changes for each in change.counted)
        self.entries: dict[int, Entry] = {}
        self.packs: dict[Pack, Pack] = {}
        """Each pack that changes, as it was read and as it is written."""
        self.actions = {key: action for change in changes for key, action in change.actions.items()}
        self.actions |= moves_action(self._client, {key: cause for c in changes for key, cause in c.moves.items()})
        self.actions |= event_actions(trash, changes, pooled)
        self._implicit_bytes = sum(change.implicit_bytes for change in changes)
        for pack, contents in self._repack(changes, pooled).items():
            self._write_pack(pack, contents)
        self._add_checks(changes)

    def write_entries(self, deletions: Collection[int], amend: Amend, last: bool) -> None:
        """Add the entries of `deletions`, and of any others whose packs change, with their new counts."""
        entries = {each: self._trash.entry(each) for each in {*deletions, *(pack.deletion for pack in self.packs)}}
        for before, after in self.packs.items():
            entries[before.deletion] = _recounted(entries[before.deletion], before, after)
        periods = [each for entry in entries.values() for each in entry.retention.items()]
        for entry in entries.values():
            if entry.counts.keys() - self._trash.entry(entry.id).counts.keys():
                # Items from another deletion keep their retention. Sorting makes the longest period win.
                entry = entry.but(retention=dict(sorted(periods, key=lambda each: each[1])))
            took = dict(Counter(entry.took) | Counter(entry.counts))
            self.entries[entry.id] = amend(entry.but(took=took), self.totals, last)
            self.actions |= self._trash.context.ledger.actions(self.entries[entry.id], self.revision)

    @cached_property
    def size(self) -> int:
        """In bytes, once all actions are in. The request as boto3 sends it is never smaller than the items in it."""
        request = json.dumps(list(self.actions.values()), default=lambda data: "x" * (len(data) * 4 // 3 + 4))
        return len(request) + self._implicit_bytes

    def committed(self) -> None:
        """Bring the reader up to date, so that the next transaction can build on this one."""
        for pack, written in self.packs.items():
            pack.contents, pack.revision, pack.sizes = written.contents, written.revision, written.sizes
            self._trash.packs.update(dict.fromkeys(pack.contents, pack))
        self._trash.entries |= {each: entry.but(revision=self.revision) for each, entry in self.entries.items()}

    def _repack(self, changes: Sequence[Change], pooled: bool) -> dict[Pack, dict[str, Content]]:
        """Return each pack that changes, with its new contents. What is added always goes into new packs."""
        changed: dict[Pack, dict[str, Content]] = {}
        added: dict[tuple[str, str, int], list[Content]] = defaultdict(list)
        for change in changes:
            for content in change.remove:
                if (pack := self._trash.packs[content.uid]) not in changed:
                    changed[pack] = dict(pack.contents)
                del changed[pack][content.uid]
            for deletion, content in change.add:
                partition, kind = self._place(content)
                added[partition, REFERABLE if pooled else kind, deletion].append(content)
        for partition, kind, deletion in list(added):
            few = kind == LEAVES and sum(map(weight_of, added[partition, kind, deletion])) <= FEW_LEAVES
            if few and (partition, REFERABLE, deletion) in added:
                added[partition, REFERABLE, deletion] += added.pop((partition, kind, deletion))
        if pooled and len(added) > 1:
            separate, added = added, defaultdict(list)
            for (_, kind, deletion), contents in separate.items():
                added[SHARED, kind, deletion] += contents
        for (partition, kind, deletion), contents in added.items():
            for group in in_packs(contents):
                changed[Pack(partition, pack_prefix(kind, deletion) + token(), {})] = {each.uid: each for each in group}
        return changed

    def _place(self, content: Content) -> tuple[str, str]:
        if isinstance(content, Tombstone):
            return content.partition, REFERABLE
        if isinstance(content, HeldKey):
            return self._trash.partition_for(content), HELD
        referable = isinstance(content, UnlinkRecord) or self._trash.schema.entities[content.entity].referable
        return self._trash.partition_for(content), REFERABLE if referable else LEAVES

    def _write_pack(self, pack: Pack, contents: dict[str, Content]) -> None:
        parts = encode(contents.values(), self._trash.schema.stored_names) if contents else []
        self.packs[pack] = Pack(pack.partition, pack.name, contents, self.revision, [len(part) for part in parts])
        for position, (part, old_size) in enumerate(itertools.zip_longest(parts, pack.sizes)):
            key = pack.key(position)
            condition = at_revision(self._client, pack.revision) if old_size else Expression()
            item: Item | None = {DATA: {"B": part}, REVISION: {"S": self.revision}} if part else None
            self.actions[key] = self._client.action("Put" if item else "Delete", key, condition, item)
        # A pack only ever loses contents, so its first summary always covers them.
        if pack.partition == SHARED and not (pack.sizes and contents):
            self.actions[summary_key(pack)] = summary_action(self._trash.context, pack, contents.values())
        self._implicit_bytes += sum(pack.sizes)

    def _add_checks(self, changes: Sequence[Change]) -> None:
        """Check the items that the changes depend on. One that is written anyway has a condition already."""
        client = self._client
        sizes = {key: size for change in changes for key, size in change.checked_bytes.items()}
        presence = {key: present for change in changes for key, present in change.checks.items()}
        conditions = {key: client.presence(present) for key, present in presence.items()}
        for pack in {self._trash.packs[content.uid] for change in changes for content in change.unmoved}:
            conditions[pack.key(0)] = at_revision(client, pack.revision)
            sizes[pack.key(0)] = sum(pack.sizes[:1])
        for key, condition in conditions.items():
            if key not in self.actions:
                self.actions[key] = client.action("ConditionCheck", key, condition)
                self._implicit_bytes += sizes.get(key, 0)


def _recounted(entry: Entry, before: Pack, after: Pack) -> Entry:
    """Return an entry as it is once one of its packs has new contents."""
    contents = after.contents.values()
    change = Counter(each.entity for each in contents if isinstance(each, Record) and each.payload)
    change.subtract(each.entity for each in before.contents.values() if isinstance(each, Record) and each.payload)
    return entry.but(
        counts=plus(entry.counts, change),
        contents=entry.contents + len(after.contents) - len(before.contents),
        trash_partitions=list(dict.fromkeys([*entry.trash_partitions, after.partition])),
        oldest=min([entry.oldest, *(each.taken for each in contents if isinstance(each, Record | UnlinkRecord))]),
        has_held_keys=entry.has_held_keys or after.name.startswith(HELD),
    )
