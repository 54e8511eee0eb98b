"""Tie an erase's first transaction to the erasure log, and read what a replay needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from reprieve.core.erasures.lines import Outcome, Receipt
from reprieve.core.erasures.log import ErasureLog
from reprieve.core.erasures.recognising import StoredRow, TableFacts
from reprieve.core.erasures.source import Read
from reprieve.core.reused_keys import CURRENT
from reprieve.dynamodb.cascade.finder import Finder
from reprieve.dynamodb.client.failures import Stale, retry_stale
from reprieve.dynamodb.client.values import Key, untyped
from reprieve.dynamodb.records import Record
from reprieve.dynamodb.schema.entities import Entity
from reprieve.dynamodb.storage.context import VerbContext
from reprieve.dynamodb.storage.ledger import Entry, Phase
from reprieve.dynamodb.storage.trash_reader import TrashReader
from reprieve.errors import PermissionDenied, ReprieveError, Unsupported


@contextmanager
def logging_erase(trash: TrashReader, roots: Sequence[Record], receipt: Entry) -> Iterator[None]:
    """Log the roots before the block commits their receipt, and afterwards how that ended."""
    erasures = DynamoErasures(trash.context)
    if not (log := erasures.log()):
        yield
        return
    entity, named = trash.schema.entity_of(roots[0]), (receipt.id, receipt.stamp)
    taken = {root.uid for root in roots if not root.live}
    live = {root.key for root in roots if root.live}
    holders = list(_holders(trash, entity, [root.key for root in roots]))
    spared = [each for each in holders if (each.key not in live if each.live else each.uid not in taken)]
    rows = ((_row(trash, root), [_row(trash, each) for each in spared if each.key == root.key]) for root in roots)
    log.begin(named, erasures.facts(entity.name, ""), receipt.cascade, rows)
    try:
        yield
    except (Stale, Unsupported, PermissionDenied):  # After any other failure, the transaction may yet be applied.
        log.end([named], Outcome.ROLLED_BACK)
        raise
    log.end([named], Outcome.DONE)
    erasures.settle(recent=True)


@dataclass
class DynamoErasures:
    """The `ErasureSource` of a DynamoDB table."""

    context: VerbContext

    def log(self) -> ErasureLog | None:
        return self.context.erasure_log

    def secret(self) -> str | None:
        return self.context.erasure_secret

    def settle(self, *, recent: bool = False) -> None:
        """Log the outcome of the erases that were killed just after their commit."""
        if log := self.log():
            with suppress(ReprieveError):
                log.settle(self.in_ledger, recent=recent)

    def in_ledger(self, receipts: Collection[Receipt]) -> Collection[Receipt]:
        entries = self.context.ledger.find({number for number, _ in receipts}).values()
        return {(each.id, each.stamp) for each in entries if each.phase in (Phase.ERASING, Phase.ERASED)} & {*receipts}

    def facts(self, table: str, storage: str) -> TableFacts:
        schema = self.context.schema
        name = schema.present_names.get(storage, storage)
        entity = schema.entities.get(name) or schema.entity(table)
        settings = self.context.config.table(entity.name)
        return TableFacts(
            entity.name,
            schema.stored_names.get(entity.name, entity.name),
            tuple(settings.identity or filter(None, [entity.config.identity])),
            common={*entity.fields, *entity.link_attributes},
            changing={*filter(None, [entity.config.version]), *(settings.volatile or ())},
        )

    def read(self, table: str, use: Callable[[Iterator[StoredRow]], Read], keys: Sequence[Any] | None = None) -> Read:
        entity = self.context.schema.entity(table)

        def with_keys() -> Iterator[StoredRow]:
            trash = TrashReader(self.context)
            return (_row(trash, each) for each in _holders(trash, entity, trash.schema.keys(entity, keys)))

        return retry_stale(lambda: use(self._all(entity) if keys is None else with_keys()))

    def _all(self, entity: Entity) -> Iterator[StoredRow]:
        finder, trash = Finder(self.context, use_indexes=False), TrashReader(self.context)
        yield from (_row(trash, record) for record in finder.read(entity, finder.key_range(entity, {})))
        for entry in self.context.ledger.entries():
            if not entry.phase.closed and entity.name in entry.counts:
                trash = TrashReader(self.context, entry)  # One for each deletion, so that memory does not grow.
                records = (each for each in trash.records(entry.id) if each.entity == entity.name and each.payload)
                yield from (_row(trash, record) for record in records)


def _holders(trash: TrashReader, entity: Entity, keys: Sequence[Key]) -> Iterator[Record]:
    yield from Finder(trash.context, use_indexes=False).get(keys).values()
    yield from (record for key in dict.fromkeys(keys) for record in trash.with_key(entity, key) if record.payload)


def _row(trash: TrashReader, record: Record) -> StoredRow:
    ref = trash.schema.ref(record)
    return StoredRow(
        ref, untyped({"M": record.item()}) | ref.key, CURRENT if record.live else trash.deletion_of(record)
    )
