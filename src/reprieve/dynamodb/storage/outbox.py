"""The events of items that are deleted, restored or destroyed.

A transaction writes them in blocks. Each block is in the trash partition of its items, so that no other tenant can read
it, and has a listing in the partition that all tenants write to.
"""

from __future__ import annotations

import itertools
import random
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

import msgspec

from reprieve.core.requests import Paging, read_position
from reprieve.core.serialize import plain
from reprieve.dynamodb.client.expressions import Expression
from reprieve.dynamodb.client.failures import retry_stale
from reprieve.dynamodb.client.table import Action
from reprieve.dynamodb.client.values import Item, Key, untyped
from reprieve.dynamodb.records import ACTIVITY, DATA, INTERNAL_PREFIX, REVISION, SHARED, at_revision, token
from reprieve.dynamodb.storage.changes import Change
from reprieve.dynamodb.storage.context import VerbContext
from reprieve.dynamodb.storage.packs import PART_BYTES
from reprieve.dynamodb.storage.trash_reader import TrashReader
from reprieve.results import Event, EventKind, Page

EVENTS = f"{INTERNAL_PREFIX}events#"
BLOCK_EVENTS = 128
# An event's id is made of the time, so that no counter is shared. It stays below 2**53, which JSON's readers can hold.
_EPOCH = datetime(2025, 1, 1, tzinfo=UTC)
_BLOCKS_PER_MILLISECOND = 32


class _Stored(msgspec.Struct, array_like=True):
    kind: EventKind
    entity: str
    key: dict[str, str]
    values: dict[str, dict[str, object]]
    deletion: int
    created_at: datetime


class _BlockNumbers:
    """Rising numbers. If another process has taken one, the write fails and is planned again."""

    def __init__(self) -> None:
        self._last, self._lock = 0, threading.Lock()

    def next(self, now: datetime) -> int:
        first = (now - _EPOCH) // timedelta(milliseconds=1) * _BLOCKS_PER_MILLISECOND
        with self._lock:
            self._last = max(first + random.SystemRandom().randrange(_BLOCKS_PER_MILLISECOND), self._last + 1)
            return self._last


_numbers = _BlockNumbers()


def event_actions(trash: TrashReader, changes: Sequence[Change], pooled: bool) -> dict[Key, Action]:
    """Return what writes the events of one transaction. `pooled` puts them all in the shared trash partition."""
    context, schema, client = trash.context, trash.schema, trash.context.client
    by_partition: dict[str, list[_Stored]] = defaultdict(list)
    for kind, record, deletion in (change.event for change in changes if change.event and schema.reported):
        if (names := schema.reported.get(record.entity)) and record.payload:
            fields = schema.entity_of(record).read(record.key) or {}
            item = record.item() | {name: {"S": text} for name, text in fields.items()} | client.key_item(record.key)
            values: Item = {name: item.get(name, {"NULL": True}) for name in names}
            entity = schema.stored_names.get(record.entity, record.entity)
            event = _Stored(kind, entity, fields, values, deletion, client.now())
            by_partition[SHARED if pooled else trash.partition_for(record)].append(event)
    actions = {}
    for partition, events in by_partition.items():
        for block in _in_blocks(events):
            name = _name(_numbers.next(client.now()))
            listing: Item = {DATA: {"S": partition}}
            actions[ACTIVITY, name] = client.action("Put", (ACTIVITY, name), client.presence(False), listing)
            actions[partition, name] = _put(context, (partition, name), dict(enumerate(block)), Expression())
    return actions


def page(context: VerbContext, paging: Paging) -> Page[Event]:
    after, client = read_position(paging.after), context.client
    query = client.between(ACTIVITY, _name(after // BLOCK_EVENTS), _name(2**63))
    listed = ([client.split(item) for item in each["Items"]] for each in client.pages(query, Limit=25))
    blocks = (
        block
        for some in listed
        for block in sorted(client.get((item[DATA]["S"], key[1]) for key, item in some), key=lambda each: each[0][1])
    )
    events = (event for key, item in blocks for event in _events(context, key, item) if event.id > after)
    found = list(itertools.islice(events, paging.limit + 1))
    return Page(tuple(found[: paging.limit]), str(found[-2].id) if found[paging.limit :] else None)


def acknowledge(context: VerbContext, ids: Sequence[int]) -> int:
    """Take events out of their blocks. `ids` are in order."""
    groups = itertools.groupby(ids, lambda each: each // BLOCK_EVENTS)
    return sum(retry_stale(_take_out, context, block, {each % BLOCK_EVENTS for each in some}) for block, some in groups)


def any_waiting(context: VerbContext) -> bool:
    return bool(page(context, Paging(1)))


def _take_out(context: VerbContext, block: int, positions: set[int]) -> int:
    client, listing = context.client, (ACTIVITY, _name(block))
    for key, item in client.get((listed[DATA]["S"], listing[1]) for _, listed in client.get([listing])):
        events, unchanged = _decode(item), at_revision(client, item[REVISION]["S"])
        left = {position: event for position, event in events.items() if position not in positions}
        if not left:
            client.transact([client.action("Delete", key, unchanged), client.action("Delete", listing, Expression())])
        elif len(left) < len(events):
            client.transact([_put(context, key, left, unchanged)])
        return len(events) - len(left)
    return 0


def _in_blocks(events: Sequence[_Stored]) -> Iterator[list[_Stored]]:
    block: list[_Stored] = []
    size = 0
    for event in events:
        weight = len(msgspec.msgpack.encode(event)) + 2
        if len(block) == BLOCK_EVENTS or (block and size + weight > PART_BYTES):
            yield block
            block, size = [], 0
        block.append(event)
        size += weight
    yield block


def _name(block: int) -> str:
    return f"{EVENTS}{block:019}"


def _put(context: VerbContext, key: Key, events: dict[int, _Stored], condition: Expression) -> Action:
    item: Item = {DATA: {"B": msgspec.msgpack.encode(events)}, REVISION: {"S": token()}}
    return context.client.action("Put", key, condition, item)


def _decode(item: Item) -> dict[int, _Stored]:
    return msgspec.msgpack.decode(item[DATA]["B"], type=dict[int, _Stored])


def _events(context: VerbContext, key: Key, item: Item) -> Iterator[Event]:
    first = int(key[1].removeprefix(EVENTS)) * BLOCK_EVENTS
    for position, each in _decode(item).items():
        entity, values = context.schema.present_names.get(each.entity, each.entity), plain(untyped({"M": each.values}))
        yield Event(first + position, each.kind, entity, each.key, values, each.deletion, each.created_at)
