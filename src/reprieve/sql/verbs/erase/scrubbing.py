"""Take out of the ledger what it says of the rows that are about to be erased. Scopes and holds' reasons stay."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from reprieve.core.personal import PersonalValues
from reprieve.errors import InvalidKey
from reprieve.graph import components
from reprieve.results import State, format_key
from reprieve.sql.cascade.plans import read_rows
from reprieve.sql.cascade.roots import named_keys, with_keys
from reprieve.sql.cascade.walk import RowSet
from reprieve.sql.dialects.values import STAMP, Condition, as_time, inline
from reprieve.sql.schema.keeping import is_account
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import ledger
from reprieve.sql.storage.held_rows import internal_table
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.verbs.destroy import address_columns
from reprieve.sql.verbs.erase.erase_set import EraseSet

FEW_ROWS = 50
"""Up to this many keys or values are searched for by the database. More are compared with the entries one by one."""
_NOTES = {"root_condition": None, "reason": None}
_TEXTS = ("root_key", "root_keys", "label", "root_condition", "reason", "deleted_by")
_KEYS = ("root_key", "root_keys")


def personal_values(erasing: EraseSet) -> PersonalValues:
    """Read the roots' email addresses, and the values of every `personal` column."""
    context, values = erasing.context, PersonalValues()
    for _, row in erasing.named.read(address_columns(context, erasing.store)):
        values.add_address(list(row))
    for rows in (*erasing.reached.filters, *erasing.keeping.to_blank):
        personal = rows.place.store.table.personal
        for row in read_rows(context, rows, personal) if personal else ():
            values.add_personal(list(row))
    return values


def scrub(erasing: EraseSet, values: PersonalValues) -> None:
    """Clear the ledger's mentions of the rows. It reads them, so call it before they are destroyed."""
    _Scrub(erasing).run(values)


def scrub_losing(erasing: EraseSet) -> None:
    """Do the part of `scrub` that is about the deletions which have some of the rows."""
    entries, losing = _Scrub(erasing), erasing.deletions.values()
    entries._update([entry.id for entry in losing], _NOTES)
    entries._update([entry.id for entry in losing if entry.key is None], {"label": None})


def remove_values(erasing: EraseSet, values: PersonalValues) -> None:
    """Do the part of `scrub` that is about personal values, wherever the ledger has them."""
    _Scrub(erasing)._remove_values(values)


def entries_rooted_in(erasing: EraseSet, rows: RowSet) -> list[int]:
    """Return the ids of the entries that have any of the rows among their roots, once for each such root."""
    search = _Scrub(erasing)
    return [entry for store in rows.stores for entry in search._rooted_in(rows, store, sa.true())]


class _Scrub:
    def __init__(self, erasing: EraseSet) -> None:
        self.erasing = erasing
        self.context = erasing.context
        self.ledger = ledger.table(self.context)
        self.entries = self.ledger.c

    def run(self, values: PersonalValues) -> None:
        reached = self.erasing.reached
        scrub_losing(self.erasing)
        for store in reached.stores:
            self._update(self._rooted_in(reached, store, sa.true()), ledger.SCRUBBED)
            if is_account(self.context.schema, store):
                self._forget_deleter(self._made_by(store, self.entries.deleted_by, self.entries.stamp))
                for name, time in self._other_actors():
                    self._blank(name, self._made_by(store, name, time))
        self._update(self._restored_above(), _NOTES)
        self._update(self._rooted_in_blanked(), {**_NOTES, "label": None})
        self._remove_values(values)

    # Entries that had or named the rows

    def _rooted_in(self, rows: RowSet, store: TableStore, also: Condition) -> list[int]:
        """Find the entries that had one of these rows among their roots."""
        entries, few = self.entries, self._few_keys(rows, store)
        one = entries.root_key.is_not(None) if few is None else entries.root_key.in_(few)
        several: Condition = entries.root_keys.is_not(None)
        if few is not None:
            several = sa.or_(sa.false(), *(entries.root_keys.contains(json.dumps(key), autoescape=True) for key in few))
        named = defaultdict(list)
        indexed = self.context.dialect.ledger_may_have(f"{store.name} {key}" for key in few or [""])
        for entry in self._read(_KEYS, entries.root_table == store.name, sa.or_(one, several), indexed, also):
            for key in [entry.root_key] if entry.root_key is not None else json.loads(entry.root_keys):
                named[key].append(entry)
        return self._entries_about(rows, store, named)

    def _rooted_in_blanked(self) -> list[int]:
        """Find the entries that had among their roots a row which stays and is blanked. Its key is no secret."""
        blanked = RowSet(self.context)
        for rows in self.erasing.keeping.to_blank:
            blanked.add(rows)
        return [number for store in blanked.stores for number in self._rooted_in(blanked, store, sa.true())]

    def _restored_above(self) -> list[int]:
        """Find the restored deletions of the roots' ancestors that took rows of the roots' table along."""
        context, entries, table = self.context, self.entries, self.erasing.store.name
        took = sa.and_(
            entries.state == State.RESTORED.value,
            sa.or_(*(entries[name].is_not(None) for name in _NOTES)),
            ledger.has_rows_in(context, table),
        )

        def follows(link: Reference) -> bool:
            return link.link.needs_live_parent and link.number is not None and bool(link.parent.key)

        def parents(store: TableStore) -> list[TableStore]:
            return [link.parent for link in context.schema.parents(store) if follows(link)]

        names = [store.name for group in components(parents(self.erasing.store), parents) for store in group]
        began_above = sa.and_(entries.root_table.in_(names), context.dialect.ledger_may_have(names))
        if not (names and context.execute(sa.select(inline(1)).where(took, began_above).limit(inline(1))).first()):
            return []
        above = RowSet(context)
        above.ascend(self.erasing.roots, follows)
        return [number for store in above.stores for number in self._rooted_in(above, store, took)]

    def _made_by(self, store: TableStore, name: Any, time: Any) -> list[int]:
        """Find the rows, of the ledger or of its holds, in which the column `name` has the key of an erased account."""
        few, named = self._few_keys(self.erasing.reached, store), defaultdict(list)
        for entry in self._actors(
            name, time, name.is_not(None) if few is None else name.in_(few) & self._indexed(name, few)
        ):
            named[entry.actor].append(entry)
        return self._entries_about(self.erasing.reached, store, named)

    def _entries_about(self, rows: RowSet, store: TableStore, named: dict[str, list[Any]]) -> list[int]:
        """Of the entries that name each key, return those that mean one of `rows`, and no other row with that key."""
        found = []
        for key in {key for key in self._keys(rows, store) if key in named} if named else ():
            in_turn = self._rows_with_key(rows, store, key)
            for entry in named[key]:
                later = (chosen for move, chosen in in_turn if move is None or as_time(move) >= entry.stamp)
                found += [entry.id] if next(later, True) else []
        return found

    def _rows_with_key(self, rows: RowSet, store: TableStore, key: str) -> list[tuple[Any, bool]]:
        """List the rows that have had a key, in turn: when each left the table, and whether it is among `rows`."""
        found = []
        with suppress(InvalidKey):
            keys = named_keys(self.context, store, [key])
            for place in (store.trash, store.app_table):
                select = with_keys(place, keys).select(
                    place.move, sa.case((rows.has(place), inline(1)), else_=inline(0))
                )
                found += sorted(
                    (move, bool(among)) for move, among in self.context.execute(self.context.current(select))
                )
        return found

    def _few_keys(self, rows: RowSet, store: TableStore) -> list[str] | None:
        size = sum(each.size for each in rows if each.place.store is store)
        return list(self._keys(rows, store)) if size <= FEW_ROWS else None

    def _keys(self, rows: RowSet, store: TableStore) -> Iterator[str]:
        for each in (each for each in rows.filters if each.place.store is store and store.key):
            for values in read_rows(self.context, each, store.key):
                yield format_key(dict(zip(store.key, values, strict=True)))

    # Other entries

    def _remove_values(self, values: PersonalValues) -> None:
        for name, time in self._other_actors() if values else ():
            found = self._actors(name, time, name.is_not(None), self._may_have(values, [name]))
            self._blank(name, [each.id for each in found if values.remove_from(each.actor) != each.actor])
        texts = [self.entries[name] for name in _TEXTS]
        for entry in self._read(_TEXTS, self._may_have(values, texts)) if values else ():
            old = {name: text for name in _TEXTS if (text := getattr(entry, name))}
            new = {name: left for name, text in old.items() if (left := values.remove_from(text)) != text}
            if "deleted_by" in new:
                self._forget_deleter([entry.id])
            self._update([entry.id], new | dict.fromkeys(new.keys() & {*_KEYS, "deleted_by"}))

    def _may_have(self, values: PersonalValues, texts: Sequence[Any]) -> Condition:
        if len(values) > FEW_ROWS:
            return sa.true()
        terms = values.search_terms()
        beyond_ascii = map(self.context.dialect.is_beyond_ascii, texts)
        found = sa.or_(*beyond_ascii, *(text.icontains(term, autoescape=True) for text in texts for term in terms))
        return found & self._indexed(texts[0], terms)

    def _indexed(self, column: Any, texts: Iterable[str]) -> Condition:
        """Narrow a search of a column by an index, if it is the ledger's. The table of holds is short."""
        return self.context.dialect.ledger_may_have(texts) if column.table is self.ledger else sa.true()

    def _forget_deleter(self, ids: Sequence[int]) -> None:
        """Blank `by`, and the copies of it that each deletion wrote into its rows."""
        schema = self.context.schema
        self._update(ids, {"deleted_by": None})
        copying = {
            store.name: store
            for store in schema.installed
            if store.deleted_by and not any(link.names_deleter for link in schema.parents(store))
        }
        for chunk in chunks(ids) if copying else ():
            for entry in self._read(["counts"], self.entries.id.in_(chunk), ledger.is_open(self.context)):
                for store in filter(None, map(copying.get, json.loads(entry.counts))):
                    for place in store.places:
                        rows = place.with_stamp(sa.literal(entry.stamp, STAMP))
                        self.context.execute(place.update({str(store.deleted_by): None}).where(rows))

    # Who restored, and who placed and lifted holds

    def _other_actors(self) -> list[tuple[Any, Any]]:
        """Return each column that names someone, with the time at which they acted."""
        entries, holds = self.entries, internal_table(self.context, "holds").c
        return [
            (entries.restored_by, sa.func.coalesce(entries.closed_at, entries.stamp, type_=STAMP)),
            (holds.placed_by, holds.placed_at),
            (holds.released_by, holds.released_at),
        ]

    def _actors(self, name: Any, time: Any, *conditions: Condition) -> Iterator[Any]:
        select = sa.select(name.table.c.id, time.label("stamp"), name.label("actor")).where(*conditions)
        return (row for page in ledger.pages(self.context, self.context.current(select)) for row in page)

    def _blank(self, name: Any, ids: Sequence[int]) -> None:
        for chunk in chunks(ids):
            self.context.execute(sa.update(name.table).where(name.table.c.id.in_(chunk)).values({name.name: None}))

    # The ledger

    def _read(self, names: Iterable[str], *conditions: Condition) -> Iterator[Any]:
        select = sa.select(*(self.entries[name] for name in ("id", "stamp", *names))).where(*conditions)
        return (entry for page in ledger.pages(self.context, self.context.current(select)) for entry in page)

    def _update(self, ids: Collection[int | None], values: dict[str, Any]) -> None:
        for chunk in chunks(list(ids)) if values else ():
            self.context.execute(self.ledger.update().where(self.entries.id.in_(chunk)).values(values))
