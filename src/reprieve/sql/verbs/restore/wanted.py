"""What a restore is asked for: whole deletions, or rows by key."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from reprieve.core.confirmation import fingerprint
from reprieve.core.requests import RestoreRequest, Selection
from reprieve.core.reused_keys import not_in_deletion
from reprieve.errors import Conflict, NotFound, NotRestorable
from reprieve.results import Deletion, RowRef, State, format_key
from reprieve.sql.cascade.app_marks import has_rows_of
from reprieve.sql.cascade.roots import Key, NamedRow, named_keys, read_named, rows_by_key, with_identities
from reprieve.sql.dialects.values import ERASED, Stamp
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage import ledger
from reprieve.sql.storage.row_filters import RowFilter


@dataclass
class RowsByKey:
    """Rows asked for by key that are in one place under one stamp. In the trash, each key ends with its move."""

    place: Place
    stamp: Stamp
    keys: list[Key] = field(default_factory=list)

    @property
    def filters(self) -> list[RowFilter]:
        return with_identities(self.place, self.keys)


@dataclass
class Wanted:
    """Whole deletions and single rows. `with_parents` adds to them."""

    description: str
    table: str
    deletions: list[Deletion] = field(default_factory=list)
    rows: list[RowsByKey] = field(default_factory=list)
    asked: list[RowsByKey] = field(default_factory=list)
    """The rows that the caller named."""
    asked_whole: Sequence[Deletion] = ()
    """The deletions that the caller named."""
    has_parents: bool = False
    """Whether `add_parents` has added anything."""
    emptied: Sequence[RowFilter] | None = None
    """If a job is being undone: the rows, still in their tables, from under which it has taken children or references.
    Such a restore is not refused for bringing nothing back."""

    def __str__(self) -> str:
        return self.description

    @classmethod
    def of(cls, context: VerbContext, request: RestoreRequest) -> Wanted:
        if not isinstance(target := request.target, Selection):
            named = [ledger.get(context, number) for number in target]
            deletions = _with_actions(context, named) if request.together else list(map(restorable, named))
            description = "Each of these deletions" if deletions[1:] else f"Deletion {deletions[0].id}"
            return cls(description, named[-1].table, deletions, asked_whole=tuple(deletions))
        store = context.store(target.table)
        context.schema.catalog.require_included(store.name)
        context.verify([store])
        keys = named_keys(context, store, target.keys)
        picked = restorable(ledger.get(context, target.pick)) if isinstance(target.pick, int) else None
        rows = _locate_in(context, store, keys, picked) if picked else _locate(context, store, keys)
        description = (
            str(RowRef(store.name, dict(zip(store.key, keys[0], strict=True))))
            if len(keys) == 1
            else f"Each of these {store.name} rows"
        )
        if not rows:
            raise NotRestorable(f"{description} is not deleted, so there is nothing to restore.")
        return cls(description, store.name, _rooted_at(context, rows), list(rows), rows)

    def fingerprint(self) -> str:
        """Digest the stamps of the rows asked for by key. Another row with the same key has another stamp."""
        return fingerprint((named.place.store.name, named.stamp, len(named.keys)) for named in self.rows)

    def add_parents(self, context: VerbContext, deletions: Sequence[int], marked_parent: RowRef | None) -> bool:
        """Ask for these too, and tell whether that is anything new."""
        known = {deletion.id for deletion in self.deletions}
        new = [restorable(ledger.get(context, number)) for number in deletions if number not in known]
        self.deletions += new
        rows = []
        if marked_parent and marked_parent.key and (store := context.schema.stores[marked_parent.table]).key:
            rows = [row for row in _locate(context, store, [tuple(marked_parent.key.values())]) if row not in self.rows]
            self.rows += rows
        self.has_parents |= bool(new or rows)
        return bool(new or rows)


def _with_actions(context: VerbContext, named: list[Deletion]) -> list[Deletion]:
    """Return what is still restorable of some deletions' actions. One that was named may have been restored already."""
    known = {each.id: each if each.state is State.RESTORED else restorable(each) for each in named}
    ids = sorted(ledger.ids_of(ledger.with_actions(context, named)))
    locked = (known.get(number) or ledger.get(context, number) for number in ids)
    left = (each for each in locked if each.state in (State.RESTORABLE, State.DELETING))
    return list(map(restorable, left)) or list(map(restorable, named))


def _rooted_at(context: VerbContext, rows: list[RowsByKey]) -> list[Deletion]:
    """Return the deletion whose only root is the one row asked for. Restoring it whole needs no walk."""
    (named, *others), store = rows, rows[0].place.store
    if others or len(named.keys) > 1 or (named.place.moved and named.keys[0][-1] != named.stamp):
        return []
    root = (store.name, 1, format_key(dict(zip(store.key, named.keys[0], strict=False))))
    entries = list(ledger.by_stamp(context, [named.stamp]).values())
    if store.adopted:
        entries = [entry for entry in entries if has_rows_of(entry, store)]
    return [restorable(entry) for entry in entries if (entry.table, entry.roots, entry.key) == root]


class Unfinished(NotRestorable):
    """The `deletion` has a job that is still under way."""

    def __init__(self, deletion: Deletion) -> None:
        cancel = f", or cancel it with `reprieve restore {deletion.id}`" * (deletion.state is State.DELETING)
        super().__init__(f"Deletion {deletion.id} is still {deletion.state}. Let `reprieve work` finish it{cancel}.")
        self.deletion = deletion


def restorable(deletion: Deletion) -> Deletion:
    if deletion.state.unfinished:
        raise Unfinished(deletion)
    if deletion.state is State.RESTORED:
        raise NotRestorable(f"Deletion {deletion.id} has been restored already. There is nothing left to undo.")
    if deletion.state is not State.RESTORABLE:
        raise NotRestorable(
            f"Deletion {deletion.id} is {deletion.state}: its rows are gone for good. Only a backup has them."
        )
    return deletion


def _locate(context: VerbContext, store: TableStore, keys: list[Key]) -> list[RowsByKey]:
    """Find the latest deleted row that has each key."""
    groups: dict[tuple[Place, Stamp], RowsByKey] = {}
    for row, *earlier in rows_by_key(store, keys, partial(read_named, context)):
        if row.stamp == ERASED:
            raise NotRestorable(
                f"{row.ref} was erased or purged, and stays only because kept rows refer to it. Only a backup has it."
            )
        if row.stamp is not None:
            groups.setdefault((row.place, row.stamp), RowsByKey(row.place, row.stamp)).keys.append(row.identity)
        elif len(keys) == 1 and (deleted := [each for each in earlier if each.place is store.trash]):
            raise Conflict(deleted[0].ref, row.ref, store.key)
    return list(groups.values())


def _locate_in(context: VerbContext, store: TableStore, keys: list[Key], deletion: Deletion) -> list[RowsByKey]:
    """Find the row that has each key in one deletion. A refusal says nothing of rows that are elsewhere."""

    def read(rows: RowFilter) -> list[NamedRow]:
        return [
            row for row in read_named(context, rows) if row.stamp == deletion.stamp and has_rows_of(deletion, store)
        ]

    groups: dict[Place, RowsByKey] = {}
    found = rows_by_key(store, keys, read)
    for key in keys:
        try:
            row = next(found)[0]
        except NotFound:
            raise not_in_deletion(
                deletion.id or 0, RowRef(store.name, dict(zip(store.key, key, strict=True)))
            ) from None
        assert row.stamp
        groups.setdefault(row.place, RowsByKey(row.place, row.stamp)).keys.append(row.identity)
    return list(groups.values())
