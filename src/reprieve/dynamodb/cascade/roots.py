"""Find the items that a call names, by key or by their values, and start a walk from them."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from decimal import Decimal
from typing import Any

from reprieve.core.requests import Selection
from reprieve.core.reused_keys import KeyHolder, Pick, choose, picked
from reprieve.core.roots import require_roots
from reprieve.dynamodb.cascade.finder import Finder
from reprieve.dynamodb.cascade.walk import Walk
from reprieve.dynamodb.client.values import Item, Key, text_of
from reprieve.dynamodb.records import Record
from reprieve.dynamodb.schema.entities import Entity
from reprieve.dynamodb.schema.reading import Schema
from reprieve.dynamodb.storage.trash_reader import TrashReader
from reprieve.errors import NotFound, Unsupported, UsageError
from reprieve.results import RowRef

MOST_KEYS = 1_000


class Where:
    """Key fields and attributes, each with the value or values that it may have."""

    def __init__(self, entity: Entity, where: Any, key_names: tuple[str, str]) -> None:
        if not isinstance(where, Mapping):
            raise Unsupported(
                "DynamoDB takes no SQL condition. Name the items by key, or in Python pass where= a mapping of "
                "attributes to values."
            )
        if iterators := [str(name) for name, value in where.items() if isinstance(value, Iterator)]:
            raise UsageError(f"The values of {iterators[0]} may have to be read more than once. Pass them as a list.")
        self.entity, self.key_names = entity, key_names
        self.allowed = {
            str(name): list(value) if isinstance(value, list | tuple | range | Set) else [value]
            for name, value in where.items()
        }
        self.fields = {
            name: str(values[0]) for name, values in self.allowed.items() if name in entity.fields and len(values) == 1
        }

    def matches(self, record: Record) -> bool:
        """Tell whether an item has the values."""
        texts = dict(zip(self.key_names, record.key, strict=True)) | (self.entity.read(record.key) or {})
        item: Item = record.item() | {name: {"S": text} for name, text in texts.items()}
        return all(any(_equal(item.get(name), value) for value in values) for name, values in self.allowed.items())

    def read(self, finder: Finder, **options: Any) -> Iterator[Record]:
        """Yield the live items that have the values."""
        return filter(self.matches, finder.read(self.entity, finder.key_range(self.entity, self.fields), **options))


def walk_for_delete(finder: Finder, selection: Selection) -> tuple[Walk, int]:
    """Walk from the live items chosen. Also return how many of the keys are of items that are deleted already."""
    entity = finder.schema.entity(selection.table)
    where = None if selection.where is None else Where(entity, selection.where, finder.client.key_names)
    if where and selection.keys is None:
        roots, deleted = list(itertools.islice(where.read(finder), MOST_KEYS + 1)), []
        if len(roots) > MOST_KEYS:
            raise too_many_roots(entity.name, len(roots))
    else:
        keys = keys_of(finder.schema, entity, selection.keys)
        live, trash = finder.get(keys), TrashReader(finder.context)
        deleted = [key for key in keys if key not in live]
        if missing := next((key for key in deleted if not trash.with_key(entity, key)), None):
            raise not_found(entity, missing)
        roots = [live[key] for key in keys if key in live and (not where or where.matches(live[key]))]
    walk = Walk(finder, selection.cascade, roots)
    finder.refuse_unrecognised(walk.taken)
    return walk, len(deleted)


def walk_for_erase(trash: TrashReader, selection: Selection) -> tuple[Walk, tuple[RowRef, ...]]:
    """Walk from the items, live or deleted, that are named and that `pick` chooses. Also return the skipped keys."""
    # What an erase misses cannot be found later, so it trusts an index only where the alternative is a scan.
    finder = Finder(trash.context, use_indexes=False)
    roots, missing = roots_for_erase(finder, trash, selection)
    walk = Walk(finder, selection.cascade, roots, trash=trash)
    finder.refuse_unrecognised(walk.taken)
    return walk, tuple(missing)


def roots_for_erase(finder: Finder, trash: TrashReader, selection: Selection) -> tuple[list[Record], list[RowRef]]:
    """Return the items that such a walk starts from, and the skipped keys."""
    schema, entity = trash.schema, trash.schema.entity(selection.table)
    roots, missing = [], []
    if selection.where is None:
        keys = keys_of(schema, entity, selection.keys)
        live = finder.get(keys)
        for key in keys:
            if records := [each for each in (live.get(key), *trash.with_key(entity, key)) if each and each.payload]:
                roots += _chosen(trash, records, selection.pick)
            else:
                missing.append(RowRef(entity.name, entity.read(key) or {}))
    else:
        roots = _matching(finder, trash, Where(entity, selection.where, finder.client.key_names), selection.pick)
    require_roots(selection, entity.name, len(roots), missing)
    return roots, missing


def _holders(trash: TrashReader, records: Iterable[Record]) -> list[KeyHolder]:
    return [KeyHolder(trash.schema.ref(r), r.live, None if r.live else trash.deletion_of(r), r) for r in records]


def _chosen(trash: TrashReader, records: Iterable[Record], pick: Pick) -> list[Record]:
    return [each.found for each in choose(_holders(trash, records), pick)]


def _matching(finder: Finder, trash: TrashReader, where: Where, pick: Pick) -> list[Record]:
    """Return the items, live or deleted, that have the values and that `pick` chooses."""
    name, by_key = where.entity.name, defaultdict(list)
    entries = (each for each in trash.context.ledger.entries() if name in each.counts and not each.phase.closed)
    deleted = (each for entry in entries for each in trash.records(entry.id) if each.entity == name and each.payload)
    for record in itertools.chain(where.read(finder), filter(where.matches, deleted)):
        by_key[record.key].append(record)
        if len(by_key) > MOST_KEYS:
            raise too_many_roots(name, len(by_key))
    if pick is None:
        return [root for records in by_key.values() for root in _chosen(trash, records, None)]
    return [each.found for records in by_key.values() for each in picked(_holders(trash, records), pick)]


def keys_of(schema: Schema, entity: Entity, typed: Any) -> list[Key]:
    """Read the keys that a caller gave."""
    keys = schema.keys(entity, typed)
    if len(keys) > MOST_KEYS:
        raise UsageError(f"One call takes up to {MOST_KEYS:,} keys on DynamoDB, not {len(keys):,}. Make several.")
    return keys


def not_found(entity: Entity, key: Key) -> NotFound:
    """Return the error for a key that no item has, live or deleted."""
    ref = RowRef(entity.name, entity.read(key) or {})
    return NotFound(f"There is no {ref}, live or deleted: no item has the key {key[0]}, {key[1]}. Check the key.")


def too_many_roots(entity: str, roots: int) -> Unsupported:
    """Return the error for roots that do not fit in one transaction."""
    return Unsupported(
        f"These {roots:,} or more {entity} items cannot go in one transaction, which holds about 95 small ones or "
        "4 MB. Their children may be any number. Name fewer at a time, or delete their parent."
    )


def _equal(stored: dict[str, Any] | None, value: object) -> bool:
    if stored is None or "NULL" in stored:
        return value is None
    if "BOOL" in stored:
        return str(value).lower() == str(stored["BOOL"]).lower()
    if "N" in stored and isinstance(value, float | Decimal):
        return Decimal(stored["N"]) == Decimal(str(value))
    return value is not None and (text_of(stored) == str(value) or stored.get("B") == value)
