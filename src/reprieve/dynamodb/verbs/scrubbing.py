"""Take out of the ledger what it says of the items that are destroyed.

An erase first lists in its receipt what has to go, as digests, and removes it last. So any process can finish.
"""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from reprieve.core.personal import REMOVED, PersonalValues
from reprieve.dynamodb.cascade.walk import Walk
from reprieve.dynamodb.client.values import untyped
from reprieve.dynamodb.records import Record, digest
from reprieve.dynamodb.schema.reading import Schema
from reprieve.dynamodb.storage.ledger import Entry, LedgerRemovals, Phase
from reprieve.dynamodb.storage.trash_reader import TrashReader
from reprieve.dynamodb.storage.writer import Writer
from reprieve.results import format_key

_TEXTS = ("key", "label", "where", "reason", "by")
_KEPT_WHOLE_OR_NOT_AT_ALL = ("key", "by")
_LAST_ID = 2**63


def find_removals(trash: TrashReader, walk: Walk, entries: Sequence[Entry], so_far: LedgerRemovals) -> LedgerRemovals:
    """Add to `so_far` what the entries have to lose when the items of a walk are erased."""
    schema, taken = trash.schema, walk.taken
    erased = {_key_digest(schema, record) for record in taken}
    deletions = {trash.deletion_of(record) for record in taken if not record.live}
    # A deletion that has a different item with a root's key was made for that item.
    same_key = (each for root in walk.roots for each in trash.with_key(schema.entity_of(root), root.key))
    with_other_items = {trash.deletion_of(record) for record in same_key} - deletions
    made_for = {entry.id for entry in entries if not erased.isdisjoint(entry.root_digests)} - with_other_items
    tenants = {_tenant_named_by(schema, record) for record in taken}
    return LedgerRemovals(
        sorted(made_for.union(so_far.made_for)),
        sorted(_restored_ancestors(trash, walk, entries).union(so_far.restored_ancestors)),
        _texts(personal_values(schema, walk.roots, taken), entries, so_far.texts),
        so_far.actors | _actors(trash, walk, entries),
        sorted({digest(e.scope) for e in entries if e.scope_is_inferred and e.scope in tenants}.union(so_far.tenants)),
    )


def scrub_ledger(trash: TrashReader, receipt: Entry) -> None:
    """Remove all that a receipt lists."""
    removals, ledger = receipt.removals or LedgerRemovals(), trash.context.ledger
    made_for, restored_ancestors = set(removals.made_for), set(removals.restored_ancestors)

    def scrubbed(entry: Entry, *_: object) -> Entry:
        def unless_erased(by: str | None) -> str | None:
            """Whoever restored or held an entry did so at some time after it was made."""
            _, last = removals.actors.get(_actor_digest(by, entry.scope), (0, -1))
            return None if entry.id <= last or digest(("by", by)) in removals.texts else by

        first, last = removals.actors.get(_actor_digest(entry.by, entry.scope), (0, -1))
        changes: dict[str, object] = {"by": None} if first <= entry.id <= last else {}
        changes["restored_by"] = unless_erased(entry.restored_by)
        changes["hold_history"] = [
            each.but(placed_by=unless_erased(each.placed_by), lifted_by=unless_erased(each.lifted_by))
            for each in entry.hold_history
        ]
        for field in _TEXTS:
            if (text := getattr(entry, field)) and (spans := removals.texts.get(digest((field, text)))) is not None:
                changes.setdefault(field, _remains(text, spans))
        if entry.id in restored_ancestors:
            changes |= {"where": None, "reason": None}
        if entry.scope_is_inferred and entry.phase.closed and digest(entry.scope) in removals.tenants:
            changes["scope"] = None
        return entry.but(**changes).scrubbed() if entry.id in made_for else entry.but(**changes)

    anywhere = removals.texts or removals.actors or removals.tenants
    for entry in ledger.entries() if anywhere else ledger.find(made_for | restored_ancestors).values():
        if scrubbed(entry) != entry:
            trash.entries.setdefault(entry.id, entry)
            Writer(trash, [entry.id], scrubbed).write([])


def deleted_own_account(schema: Schema, entry: Entry, records: Iterable[Record]) -> bool:
    """Tell whether `by` names a deletion's one root, and that is an account, as when people close their own."""
    table = schema.graph.tables.get(entry.table)
    if entry.roots != 1 or entry.by is None or not (table and table.account):
        return False
    roots = [record for record in records if record.root and record.entity == table.name]
    by_key = any(_names_account(schema, root, entry.by, entry.scope) for root in roots)
    return by_key or personal_values(schema, roots, roots).remove_from(entry.by) != entry.by


def personal_values(schema: Schema, roots: Iterable[Record], erased: Iterable[Record]) -> PersonalValues:
    """Collect the roots' email addresses, except those that refer to other items, and every `personal` value."""
    values = PersonalValues()
    for root in roots:
        references = {name for link in schema.entity_of(root).parents for name in link.link.columns}
        values.add_address([value for name, value in _values(schema, root).items() if name not in references])
    for record in erased:
        if personal := schema.graph.tables[record.entity].personal:
            values.add_personal([value for name, value in _values(schema, record).items() if name in personal])
    return values


def _values(schema: Schema, record: Record) -> dict[str, object]:
    """Return the attributes and the key's fields, but not those of the partition, which other items share."""
    entity = schema.entity_of(record)
    fields = entity.read(record.key) or {}
    own = {name: value for name, value in fields.items() if name in entity.sk.fields or not entity.sk.fields}
    return {name: untyped(value) for name, value in record.item().items()} | own


def _key_digest(schema: Schema, record: Record) -> str:
    return schema.digest(schema.entity_of(record).full_name(record.key))


def _tenant_named_by(schema: Schema, record: Record) -> str | None:
    """Return an item's whole key, if that is the one field of its partition."""
    entity = schema.entity_of(record)
    return entity.value(record, entity.fields[0]) if entity.fields == entity.pk.fields[:1] and entity.fields else None


def _texts(
    values: PersonalValues, entries: Iterable[Entry], so_far: dict[str, list[tuple[int, int]]]
) -> dict[str, list[tuple[int, int]]]:
    found = dict(so_far)
    for entry in entries if values else ():
        texts = [(field, getattr(entry, field)) for field in _TEXTS] + [("by", by) for by in _later_actors(entry)]
        for field, text in texts:
            if text:
                text_digest = digest((field, text))
                before = _remains(text, found[text_digest]) if text_digest in found else text
                if before and (after := values.remove_from(before)) != before:
                    found[text_digest] = (
                        [] if after is None or field in _KEPT_WHOLE_OR_NOT_AT_ALL else _spans(text, after)
                    )
    return found


def _spans(text: str, remains: str) -> list[tuple[int, int]]:
    """Return where in a text the pieces are that stay, since the receipt has no room for the pieces themselves."""
    composed = unicodedata.normalize("NFC", text)
    starts = [(composed.find(piece), len(piece)) for piece in remains.split(REMOVED)]
    return [(start, start + length) for start, length in starts if start >= 0]


def _remains(text: str, spans: Sequence[tuple[int, int]]) -> str | None:
    composed = unicodedata.normalize("NFC", text)
    return REMOVED.join(composed[start:end] for start, end in spans) if spans else None


def _later_actors(entry: Entry) -> list[str | None]:
    """Return who restored an entry, and who placed and lifted its holds."""
    return [entry.restored_by, *(by for each in entry.hold_history for by in (each.placed_by, each.lifted_by))]


def _actor_digest(by: str | None, scope: str | None) -> str:
    return digest(("account", by, scope))


def _names_account(schema: Schema, account: Record, by: str, scope: str | None) -> bool:
    """Tell whether `by` is an item's whole key, or its last field in a deletion under the item's own tenant."""
    entity = schema.entity_of(account)
    key = entity.read(account.key) or {}
    *tenants, own_id = key.values() or [None]
    same_tenant = not tenants or (scope is not None and tenants == [scope])
    return by == format_key(key) or (by == own_id and same_tenant)


def _actors(trash: TrashReader, walk: Walk, entries: Iterable[Entry]) -> dict[str, tuple[int, int]]:
    """Find the values of `by` that name an erased account, each with the ids between which that account had the key."""
    schema, scopes = trash.schema, defaultdict(set)
    for entry in entries:
        for actor in (entry.by, *_later_actors(entry)):
            scopes[actor].add(entry.scope)
    found: dict[str, tuple[int, int]] = {}
    for account in (record for record in walk.taken if schema.graph.tables[record.entity].account):
        key = schema.entity_of(account).read(account.key) or {}
        for by in {format_key(key), *key.values()} & scopes.keys():
            for scope in (each for each in scopes[by] if _names_account(schema, account, by, each)):
                first, last = _ids_with_key(trash, walk, account)
                known = found.get(_actor_digest(by, scope), (first, last))
                found[_actor_digest(by, scope)] = min(first, known[0]), max(last, known[1])
    return found


def _ids_with_key(trash: TrashReader, walk: Walk, account: Record) -> tuple[int, int]:
    """Return the first and the last id of the deletions that were made while no other item had an account's key."""
    taken = account.taken or _LAST_ID
    others = [each.taken for each in trash.with_key(trash.schema.entity_of(account), account.key) if each.payload]
    reused = not account.live and (any(each > taken for each in others) or walk.finder.get([account.key]))
    return max((each + 1 for each in others if each < taken), default=0), taken if reused else _LAST_ID


def _restored_ancestors(trash: TrashReader, walk: Walk, entries: Iterable[Entry]) -> set[int]:
    """Find the restored deletions of the roots' ancestors that took items of the roots' entity along."""
    schema, kinds = trash.schema, {root.entity for root in walk.roots}
    restored = [e for e in entries if e.phase is Phase.RESTORED and (e.reason or e.where) and kinds & e.took.keys()]
    above: set[str] = set()
    level = list(walk.roots) if restored else []
    while level:
        links = ((each, *found) for each in level for found in trash.parents(each))
        parents = [
            (name, None if child.live else parent) for child, link, name, parent in links if link.needs_live_parent
        ]
        live = walk.finder.named(name for name, parent in parents if parent is None)
        found = (parent or live.get(name) for name, parent in parents)
        level = [each for each in found if isinstance(each, Record) and _key_digest(schema, each) not in above]
        above.update(_key_digest(schema, each) for each in level)
    return {entry.id for entry in restored if not above.isdisjoint(entry.root_digests)}
