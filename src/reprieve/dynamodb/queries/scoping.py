"""Whether a delete, or a deletion, keeps to one tenant. Entities with no scope in config are not checked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from reprieve.core.requests import Selection
from reprieve.dynamodb.cascade.finder import Finder
from reprieve.dynamodb.cascade.roots import walk_for_delete, walk_for_erase
from reprieve.dynamodb.client.failures import retry_stale
from reprieve.dynamodb.records import Record, UnlinkRecord, trash_partition
from reprieve.dynamodb.storage.context import VerbContext
from reprieve.dynamodb.storage.ledger import Entry
from reprieve.dynamodb.storage.trash_reader import TrashReader


def stays_within(context: VerbContext, scope: str, selection: Selection, erasing: bool) -> bool:
    """Tell whether every item that a delete or an erase would take, unlink or be blocked by is the tenant's."""
    if erasing:
        walk, _ = retry_stale(lambda: walk_for_erase(TrashReader(context), selection))
    else:
        walk, _ = retry_stale(lambda: walk_for_delete(Finder(context), selection))
    return _all_of(context, scope, [*walk.roots, *(edge.child for edge in walk.edges)])


def deletions_within(context: VerbContext, scope: str, ids: Sequence[int]) -> set[int]:
    """Return those of `ids` that are filed under the tenant and whose restore would write no other tenant's item."""

    def has_only_its_own(entry: Entry) -> bool:
        entities = context.schema.entities
        unlinked = (
            link.child
            for link in context.schema.links
            if not link.needs_live_parent and link.parent.name in entry.counts
        )
        scoped = [
            each for each in (*(entities[name] for name in entry.counts if name in entities), *unlinked) if each.scope
        ]
        partitions = [entity.pk.fill({str(entity.scope): scope}) if entity.pk.fields else None for entity in scoped]
        # If the tenant is in the partition key, the place of the packs shows whose they are, without reading them.
        if all(partition and entry.trash_partitions == [trash_partition(partition)] for partition in partitions):
            return True
        return _all_of(context, scope, retry_stale(_affected_by_restore, context, entry.id))

    return {entry.id for entry in context.ledger.find(ids).values() if entry.scope == scope and has_only_its_own(entry)}


def _affected_by_restore(context: VerbContext, deletion: int) -> list[Record]:
    """Return the items that a deletion has, and those that it has unlinked, live or deleted."""
    trash = TrashReader(context)
    unlinks = [each for each in trash.contents(deletion) if isinstance(each, UnlinkRecord)]
    live = Finder(context).get(unlink.key for unlink in unlinks)
    deleted = (record for unlink in unlinks for record in trash.with_key(context.schema.entity_of(unlink), unlink.key))
    return [*trash.records(deletion), *live.values(), *deleted]


def _all_of(context: VerbContext, scope: str, records: Iterable[Record]) -> bool:
    return all(context.schema.entity_of(record).belongs_to(record, scope) for record in records)
