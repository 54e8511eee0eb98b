"""Delete capture: triggers that copy the rows of a raw DELETE to the trash, as `verbs.delete` would have.

Databases fire the triggers of a cascade in different orders, so every statement here is right whether a row's parent
reaches the trash before it or after.
"""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import sqlalchemy as sa

from reprieve.core.labels import LONGEST_LABEL
from reprieve.core.requests import LONGEST_NAME
from reprieve.graph import Rule, components
from reprieve.results import EventKind, Origin, State
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.values import STAMP
from reprieve.sql.install.installer import digest
from reprieve.sql.install.triggers.trigger_sql import TriggerSet, foreign_key, in_order, on_delete
from reprieve.sql.schema.places import MOVE, PIN, REPLACEMENT, Place, TableStore, UnlinkTable
from reprieve.sql.schema.references import Reference, stored_keys
from reprieve.sql.storage.outbox import as_json


@dataclass(frozen=True)
class PinUpdate:
    """A change to the rows `t` of one of reprieve's tables that follows from a deleted row."""

    table: str
    condition: str
    values: Mapping[str, str]
    unlinks: Reference | None = None
    """The rows are losing this reference, which has to be recorded first."""


class DeleteCapture(TriggerSet):
    purpose = "DELETE capture"
    stamp: str
    """The SQL for the stamp of the deletion that is being caught."""
    user: ClassVar[str]
    text_type: ClassVar[str] = "text"

    def tables(self) -> list[TableStore]:
        catching = self.schema.catalog.catch_deletes
        return [store for store in self.schema.installed if catching and not store.info.unsupported]

    @cached_property
    def families(self) -> dict[TableStore, str]:
        """Name each group of linked tables.

        What a trigger deletes from an unrelated table, such as a search index, becomes a deletion of its own: another
        trigger is likely to write those rows again during a restore.
        """
        linked = defaultdict(list)
        for store in self.tables():
            for reference in self.children(store):
                linked[store].append(reference.child)
                linked[reference.child].append(store)
        groups = components(self.tables(), linked.__getitem__)
        names = [digest(min(store.name for store in group)) for group in groups]
        return {store: name for group, name in zip(groups, names, strict=True) for store in group}

    def children(self, store: TableStore) -> list[Reference]:
        return in_order(self.schema.pinned(store))

    def parents(self, store: TableStore) -> list[Reference]:
        return in_order(self.schema.pinned_parents(store))

    def unrecordable(self, reference: Reference) -> str:
        return f"This DELETE cannot be caught: {reference.link.name} could not be given back. Re-point those rows first"

    def insert(self, table: str, values: Mapping[str, str], rest: str = "") -> str:
        return f"INSERT INTO {table} ({self.names(values)}) SELECT {', '.join(values.values())} {rest}".rstrip()

    def assignments(self, values: Mapping[str, str], row: str = "") -> str:
        return ", ".join(f"{row}{self.dialect.quote(name)} = {value}" for name, value in values.items())

    # The trash

    def to_trash(self, store: TableStore, row: str) -> dict[str, str]:
        """Return a row's values in the trash, but for its pins."""
        return self.texts(store.app_table.as_row(row).to_trash(sa.literal_column(self.stamp, STAMP)))

    def report(self, store: TableStore, row: str, source: str = "") -> list[str]:
        """Return what writes the event of a `row` that was live, if its table has events."""
        if not self.has_events(store):
            return []
        values = self.event(store.app_table.as_row(row))
        return [self.insert(self.events, values, f"{source} WHERE {self.live(store, row)}")]

    def has_events(self, store: TableStore) -> bool:
        return bool(self.schema.settings(store.name).events)

    @property
    def events(self) -> str:
        return self.dialect.qualified(self.dialect.internal_table("events"))

    def event(self, place: Place) -> dict[str, str]:
        """Return the values of the event that says a row was deleted."""
        store, literal = place.store, self.dialect.literal
        columns = self.schema.settings(store.name).events
        texts = self.texts({"row_key": as_json(place, store.key), "row_values": as_json(place, columns)})
        values = {"kind": literal(EventKind.DELETED), "table_name": literal(store.name), **texts}
        return values | dict.fromkeys(("stamp", "created_at"), self.stamp)

    def pins(self, store: TableStore, row: str) -> dict[str, str]:
        return {reference.pin: self._pin(reference, row) for reference in self.parents(store)}

    def _pin(self, reference: Reference, row: str) -> str:
        child, stamp = reference.child.app_table.as_row(row), sa.literal_column(self.stamp, STAMP)
        stays = sa.literal_column(self.parent_stays(reference, row), sa.Boolean)
        if not reference.parent.record:
            return self.text(reference.first_pin(child, stamp, None, stays))
        moves = (
            f"(SELECT max(p.{MOVE}) FROM {self.trash(reference.parent)} p WHERE {self.parent_of(reference, row, 'p')})"
        )
        latest = sa.literal_column(moves, STAMP)
        together = sa.and_(reference.refers(child), latest == stamp)
        return self.text(reference.first_pin(child, stamp, together, stays, latest))

    def parent_stays(self, reference: Reference, row: str) -> str:
        return self.has_parent(reference, row)

    def pin_updates(self, store: TableStore, row: str) -> Iterator[PinUpdate]:
        """Pin the trash rows and unlink records that name a row which has just moved."""
        stamp = self.stamp
        for reference, place in stored_keys(store, self.children(store)):
            stored, pin = place.as_row("t"), str(reference.pin_in(place))
            found = self.all_of(self.child_of(reference, "t", row), reference.applies(stored))
            unpinned = self.all_of(found, reference.unpinned(stored))
            if isinstance(place, UnlinkTable):
                yield PinUpdate(self.unlinks(place.store), unpinned, {pin: stamp})
                continue
            trash = self.trash(place.store)
            if reference.keeps_unlink_records and reference.link.rule is Rule.UNLINK and not reference.link.replacement:
                earlier = f"{unpinned} AND t.{MOVE} <> {stamp}"
                yield PinUpdate(trash, earlier, self.texts(reference.without(stored)), reference)
            # A child that this statement moved before its parent was given a pin to some other row with the key.
            loose = f"(t.{pin} IS NULL OR t.{MOVE} = {stamp} AND t.{pin} <> {stamp})"
            yield PinUpdate(trash, self.all_of(found, reference.indexed(stored), loose), {pin: stamp})

    # Unlink records

    def record(self, reference: Reference, row: str, move: str, new: str | None = None) -> dict[str, str]:
        """Return the record of a `row` that loses a reference. Its `new` version may have a default in its place."""
        values = self.texts(reference.to_record(reference.child.app_table.as_row(row))) | {MOVE: move, PIN: self.stamp}
        if new and on_delete(reference) == "SET DEFAULT":
            values[REPLACEMENT] = self.as_text(self.column(new, reference.link.columns[0]))
        return values

    def can_record(self, reference: Reference) -> bool:
        return reference.keeps_unlink_records and (
            on_delete(reference) == "SET NULL" or len(reference.link.columns) == 1
        )

    def replaced_records(self, reference: Reference, row: str, moved: bool) -> str:
        """Select the records `r` of an earlier unlinking of the same reference."""
        child = reference.child
        place = f"r.{MOVE} = {row}.{MOVE}" if moved else f"r.{MOVE} IS NULL"
        return self.all_of(self.same_key(child, "r", row), place, reference.replaces(child.unlinks.as_row("r")))

    def overwrote(self, reference: Reference) -> str:
        """Tell whether an update looks like the doing of a foreign key, as far as the row alone can."""
        key = foreign_key(reference)
        assert key
        cleared = [f"{self.column('NEW', name)} IS NULL" for name in key.cleared or key.columns]
        changes = cleared if key.on_delete == "SET NULL" else [self.changed(key.columns)]
        return self.all_of(self.refers(reference, "OLD"), *changes)

    # The ledger

    def new_entry(self, root: str, reason: str) -> dict[str, str]:
        texts = {"state": State.RESTORABLE.value, "counts": "{}", "unlinked": "{}", "origin": Origin.CAUGHT.value}
        values = {"stamp": self.stamp, "root_table": root, "roots": "0", "cascaded": "0", "reason": reason}
        return {**values, "deleted_by": self.user, **{name: f"'{text}'" for name, text in texts.items()}}

    @abstractmethod
    def counts_plus(self, store: TableStore, count: str) -> str:
        """Add to one table's number in the JSON of the ledger's `counts`."""

    def as_text(self, value: str) -> str:
        return f"CAST({value} AS {self.text_type})"

    def same_text(self, left: str, right: str) -> str:
        return f"{left} = {right}"

    def describe_root(self, store: TableStore, row: str) -> dict[str, str]:
        """Return what the ledger says of a deletion whose only root is `row`, as far as SQL can spell it."""
        key, found = store.key, {}

        def text(name: str) -> str:
            return self.as_text(self.column(row, name))

        if key and all(store.info.columns[name].kind in (Kind.INTEGER, Kind.TEXT, Kind.UUID) for name in key):
            named = ((self.dialect.literal(f"{',' * bool(n)}{name}="), text(name)) for n, name in enumerate(key))
            found["root_key"] = self.concat(part for pair in named for part in pair) if key[1:] else text(key[0])
        if label := store.table.label:
            words = self.concat(part for name in label for part in (f"coalesce({text(name)}, '')", "' '"))
            found["label"] = f"nullif(substr(trim({words}), 1, {LONGEST_LABEL}), '')"
        if store.table.scope:
            found["scope"] = f"substr({text(store.table.scope)}, 1, {LONGEST_NAME})"
        return found

    def add_roots(self, described: Mapping[str, str], count: str = "1") -> dict[str, str]:
        """Add `count` roots to an entry. `roots` comes last, since MySQL lets each assignment see the one before."""
        values = {name: f"CASE WHEN roots + {count} = 1 THEN {value} END" for name, value in described.items()}
        if scope := described.get("scope"):
            values["scope"] = f"CASE WHEN roots = 0 OR {self.same_text('scope', scope)} THEN {scope} END"
        return {**values, "roots": f"roots + {count}"}
