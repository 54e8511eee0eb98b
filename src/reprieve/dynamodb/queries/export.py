"""Read all that is held about a person, without writing. `core.own_rows` says which items are theirs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from reprieve.core.collector import Collector
from reprieve.core.masking import MASK, is_masked
from reprieve.core.own_rows import followed, leads_to_people, require_complete
from reprieve.core.requests import ExportRequest
from reprieve.dynamodb.cascade.finder import Finder
from reprieve.dynamodb.cascade.roots import roots_for_erase
from reprieve.dynamodb.cascade.walk import Edge, Walk, count
from reprieve.dynamodb.client.failures import retry_stale
from reprieve.dynamodb.queries.showing import values_of
from reprieve.dynamodb.records import REVISION, Record
from reprieve.dynamodb.schema.entities import Entity
from reprieve.dynamodb.schema.reading import Schema, undescribed
from reprieve.dynamodb.storage.context import VerbContext
from reprieve.dynamodb.storage.ledger import Entry
from reprieve.dynamodb.storage.trash_reader import TrashReader
from reprieve.graph import Rule

_PAGE = 200


def export(context: VerbContext, request: ExportRequest, collector: Collector) -> None:
    """DynamoDB has no snapshot, but the reading starts again if a verb changes the trash under it."""
    retry_stale(lambda: _export(context, request, collector))


class _OwnWalk(Walk):
    """Stops at other people's items, which it keeps in `withheld`."""

    def __init__(self, finder: Finder, trash: TrashReader, roots: Sequence[Record], request: ExportRequest) -> None:
        self._people, self._with_others = trash.schema.entity_of(roots[0]), request.with_others
        self._names = {link.parent_name(root.key) for root in roots for link in self._people.children}
        self.withheld: dict[object, Record] = {}
        super().__init__(finder, request.selection.cascade, roots, trash=trash)

    def _rule(self, edge: Edge) -> Rule:
        return Rule.CASCADE if followed(edge.link.link, self.cascade) else edge.link.rule

    def _edges(self, level: list[Record]) -> Iterator[Edge]:
        for edge in super()._edges(level):
            if self._with_others or self._is_own(edge):
                yield edge
            elif edge.link.rule is not Rule.UNLINK:
                self.withheld[_identity(edge.child)] = edge.child

    def _is_own(self, edge: Edge) -> bool:
        if leads_to_people(self.schema.graph, edge.link.link, self._people.name):
            return False
        links = (link for link in edge.link.child.parents if link.parent is self._people)
        named = {link.target(edge.child.key, edge.child.item()) for link in links} - {None}
        return not named or not named.isdisjoint(self._names)


def _export(context: VerbContext, request: ExportRequest, collector: Collector) -> None:
    schema, trash, finder = context.schema, TrashReader(context), Finder(context, use_indexes=False)
    walk = _OwnWalk(finder, trash, roots_for_erase(finder, trash, request.selection)[0], request)
    finder.refuse_unrecognised(walk.taken)
    kept = (edge.child for edge in walk.edges if edge.link.rule is Rule.KEEP)
    own = {_identity(record): record for record in (*walk.taken, *kept)}
    require_complete(Counter(edge.link.link for edge in walk.blocking if _identity(edge.child) not in own))
    by_entity = defaultdict(list)
    for record in own.values():
        by_entity[schema.entity_of(record)].append(record)
    collector.start()
    collector.withheld = count(record for identity, record in walk.withheld.items() if identity not in own)
    for entity, records in by_entity.items():
        _add_items(collector, schema, entity, records)
    for entry in _entries(trash, list(own.values())):
        collector.add_deletion(schema.graph, context.ledger.as_deletion(entry))


def _identity(record: Record) -> object:
    return record.key if record.live else record.uid


def _add_items(collector: Collector, schema: Schema, entity: Entity, records: Sequence[Record]) -> None:
    """Give every item a value for each attribute that any has."""
    names = dict.fromkeys(name for record in records for name in values_of(entity, record) if name != REVISION)
    masked = [name for name in names if is_masked(schema.graph, entity.name, name)]
    shown = [name for name in names if name not in masked]

    def row(record: Record) -> list[Any]:
        """The attributes that hold an item's keys have its masked key fields inside them."""
        values = values_of(entity, record)
        secrets = [values[name] for name in entity.fields if name in masked]
        cells = map(values.get, shown)
        hidden = (MASK if isinstance(cell, str) and any(each in cell for each in secrets) else cell for cell in cells)
        return [*hidden, not record.live]

    pages = (list(map(row, records[start : start + _PAGE])) for start in range(0, len(records), _PAGE))
    collector.add_table(entity.name, shown, pages, masked)


def _entries(trash: TrashReader, records: Sequence[Record]) -> Iterator[Entry]:
    """Yield the ledger's entries whose roots are all among these items, and not others that had their keys."""
    schema, own = trash.schema, set(map(_identity, records))
    by_digest = defaultdict(list)
    for record in records:
        by_digest[schema.digest(schema.entity_of(record).full_name(record.key))].append(record)

    def names_own(digest: str, entry: Entry) -> bool:
        """An entry means the first item with the key to be taken by it or after it, or else the live one."""
        if not (same := by_digest.get(digest)):
            return False
        deleted = trash.with_key(schema.entity_of(same[0]), same[0].key)
        meant = next((each for each in deleted if each.taken >= entry.id), None)
        return (_identity(meant) if meant else same[0].key) in own

    for entry in trash.context.ledger.entries():
        for name in entry.counts.keys() - schema.entities.keys():  # Their links are unknown.
            raise undescribed(name)
        if entry.root_digests and all(names_own(each, entry) for each in entry.root_digests):
            yield entry
