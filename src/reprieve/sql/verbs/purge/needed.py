"""The deletions that have to stay whole, whatever their age, for the sake of rows that are kept longer.

A deletion cannot be restored once any of its rows is purged, and neither can the rows that refer to it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import sqlalchemy as sa

from reprieve.results import RowRef, State
from reprieve.sql.cascade.held import HeldRow, locate, read_held
from reprieve.sql.cascade.owned import with_child, with_stored_child
from reprieve.sql.cascade.protected import protected_by, to_release, without_locks
from reprieve.sql.cascade.walk import RowSet
from reprieve.sql.dialects.values import ERASED, LIVE, STAMP, Condition, Stamp
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import RecordKey, Reference
from reprieve.sql.storage import ledger
from reprieve.sql.storage.held_rows import HeldRows, internal_table, recorded_key_forms
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.storage.row_filters import RowFilter, Test, any_of
from reprieve.sql.storage.unlink import records_about

BY_ROWS = 0
"""Stands for the holds on rows, among the ids of held deletions."""


@dataclass
class NeededDeletions:
    """The deletions that purge passes over for the sake of others."""

    by_holds: dict[int, set[int]] = field(default_factory=dict)
    """The deletions that are not on hold themselves, each with the held deletions that need it, or `BY_ROWS`."""
    stamps_by_holds: list[Stamp] = field(default_factory=list)
    """The stamps with no open ledger entry that held deletions need."""
    by_retention: set[int] = field(default_factory=set)
    any_hold: bool = False
    held_rows: list[HeldRow] = field(default_factory=list)
    """The holds that are in force on rows."""

    @classmethod
    def find(
        cls, context: VerbContext, kept_longer: Condition | None, old: Condition, row_holds: bool
    ) -> NeededDeletions:
        """`old` selects the entries that are due, and `kept_longer` those that would be but for one table's period."""
        needed = cls()
        if row_holds:
            needed.held_rows = read_held(reader := without_locks(context))
            locate(reader, needed.held_rows)
        if (held := ledger.on_hold(context)) or needed.held_rows:
            needed.any_hold = True
            search = _Search(context, unlinked=True)
            for entry in held:
                if entry.state in ledger.OPEN:
                    search.add(entry.stamp, {entry.id or 0})
            for rows in HeldRows.of(context, recorded_key_forms(context)):
                search.add_recorded(rows)
            search.add_protected(needed.held_rows)
            for stamp, holds in search.run().items():
                if (found := search.entries.get(stamp)) is None or found.state not in ledger.OPEN:
                    needed.stamps_by_holds.append(stamp)
                elif found.hold is None:
                    needed.by_holds[found.id] = holds
        if kept_longer is not None:
            needed.by_retention = _parents_of_entries(context, kept_longer)
        if context.schema.graph.owned:
            needed.by_retention |= _with_owned_parents(context, old)
        return needed

    def to_release(self, context: VerbContext, deletions: Iterable[int]) -> tuple[list[int], tuple[RowRef, ...]]:
        """Return the held deletions and the held rows that keep some deletions from being purged."""
        needing = {number: self.by_holds[number] for number in deletions if number in self.by_holds}
        by_rows = {number for number, holds in needing.items() if BY_ROWS in holds}

        def in_the_way(some: Sequence[HeldRow]) -> bool:
            search = _Search(context, unlinked=True)
            search.add_protected(some)
            return any(entry and entry.id in by_rows for entry in map(search.entries.get, search.run()))

        rows = to_release(self.held_rows, in_the_way) if by_rows else ()
        return sorted(set().union(*needing.values()) - {BY_ROWS}), rows


def holds_signature(context: VerbContext, entries: Condition | None) -> tuple[Any, ...]:
    """Return what changes when a hold is placed or lifted, or one of `entries` is committed.

    It begins with how many holds there have been, and how many of them were on deletions.
    """
    holds = internal_table(context, "holds").c
    values: list[Any] = [sa.func.count(holds.id), sa.func.count(holds.deletion), sa.func.count(holds.released_at)]
    if entries is not None:
        values.append(sa.select(sa.func.count()).where(entries).scalar_subquery())
    return tuple(context.execute(context.current(sa.select(*values))).one())


def _parents_of_entries(context: VerbContext, entries: Condition) -> set[int]:
    """Return the other deletions that have an ancestor of a row of these."""
    columns, found = ledger.table(context).c, set()
    for page in ledger.pages(context, sa.select(columns.id, columns.stamp).where(entries)):
        search = _Search(context, unlinked=False)
        for entry in page:
            search.add(entry.stamp, {0})
        parents = map(search.entries.get, search.run().keys() - {entry.stamp for entry in page})
        found |= {entry.id for entry in parents if entry and entry.state is State.RESTORABLE}
    return found


def _with_owned_parents(context: VerbContext, old: Condition) -> set[int]:
    """Return the deletions that have an owned parent of a row in one that is not `old`, and those that they need."""
    entries, search = ledger.table(context), _Search(context, unlinked=False)

    def in_deletion(age: Condition, row: Place) -> Condition:
        found = entries.c.stamp == row.stamp, entries.c.state == State.RESTORABLE.value, age
        entry = sa.select(entries.c.id).where(*found).correlate_except(entries).scalar_subquery()
        return sa.and_(row.deleted, entry.is_not(None))

    for place in (place for name in sorted(context.schema.graph.owned) for place in context.schema.stores[name].places):
        search.add_owned_parents(place, partial(in_deletion, old), partial(in_deletion, ~old))
    return {entry.id for entry in map(search.entries.get, search.run()) if entry and entry.state is State.RESTORABLE}


class _Search:
    """Goes from stamps to the stamps of their rows' parents, and notes which holds need each.

    With `unlinked` it also follows references that a delete clears, since purging the parent would lose them for good.
    """

    def __init__(self, context: VerbContext, *, unlinked: bool) -> None:
        self.context = context
        self.unlinked = unlinked
        self.entries: dict[Stamp, Any] = {}
        self._holds: dict[Stamp, set[int]] = defaultdict(set)
        self._pending: set[Stamp] = set()

    def add(self, stamp: Stamp | None, holds: set[int]) -> None:
        if stamp is not None and stamp not in (LIVE, ERASED) and not holds <= self._holds[stamp]:
            self._holds[stamp] |= holds
            self._pending.add(stamp)

    def add_recorded(self, rows: HeldRows) -> None:
        holds = {rows.deletion}
        for name in rows.key_forms:
            if not (store := self._readable(name)):
                self._add_tables({name}, holds)
                continue
            for place in store.places:
                stamps = sa.select(place.stamp).where(place.deleted, rows.has(place)).distinct()
                for stamp in self.context.execute(self.context.current(stamps)).scalars().all():
                    self.add(stamp, holds)
            for reference in self._followed(store):
                for _, stamp in self._former_parents(reference, store.app_table, rows.has(store.app_table)):
                    self.add(stamp, holds)

    def add_protected(self, holds: Sequence[HeldRow]) -> None:
        """Add the stamps of the rows that some holds protect, and of the deleted parents of those that are live."""
        if gone := {each.hold.row.table for each in holds if not each.store}:
            self._add_tables(gone, {BY_ROWS})
        for rows in protected_by(without_locks(self.context), holds).filters if holds else ():
            place = rows.place
            if place.keeps_deleted:
                self._add_stamps(rows, {BY_ROWS})
            for reference in () if place.moved else self._followed(place.store):
                for find in (self._parents, self._former_parents):
                    for _, stamp in find(reference, place, rows.condition):
                        self.add(stamp, {BY_ROWS})

    def add_owned_parents(self, place: Place, due: Test, stays: Test) -> None:
        """Add the stamps of the `due` rows of an owned table that a deleted row which `stays` refers to."""
        context = self.context

        def record_stays(record: Place) -> Condition:
            about = (records_about(context, RowFilter.where(at, stays)) for at in record.store.places)
            return any_of(about, record)

        if not self._readable(place.store.name):
            return
        parents = RowSet(without_locks(context))[place]
        parents.add(RowFilter.where(place, due))
        for reference in context.schema.children(place.store) if parents.size else ():
            if self._readable(reference.child.name) and reference in self._followed(reference.child):
                in_table = with_child(reference, parents, stays)
                for rows in (*in_table, *with_stored_child(reference, parents, stays, record_stays)):
                    self._add_stamps(rows, {0})

    def _add_stamps(self, rows: RowFilter, holds: set[int]) -> None:
        select = rows.select(rows.place.stamp).distinct()
        for stamp in self.context.execute(self.context.current(select)).scalars().all():
            self.add(stamp, holds)

    def run(self) -> dict[Stamp, set[int]]:
        while self._pending:
            stamps, self._pending = list(self._pending), set()
            self.entries |= ledger.by_stamp(self.context, stamps)
            for chunk in chunks(stamps):
                self._step(chunk)
        return self._holds

    def _step(self, stamps: Collection[Stamp]) -> None:
        catalog = self.context.schema.catalog
        tables = {name for stamp in stamps for name in (self.entries[stamp].counts if stamp in self.entries else ())}
        if not self.entries.keys() >= set(stamps):
            tables |= {store.name for store in self.context.schema.installed if self._readable(store.name)}
        for name in tables:
            if not (store := self._readable(name)):
                parents = {link.parent for link in catalog.numbered.values() if link.child == name}
                having = [stamp for stamp in stamps if stamp in self.entries and name in self.entries[stamp].counts]
                self._add_tables(parents, set().union(*(self._holds[stamp] for stamp in having)))
                continue
            for place in store.places:
                rows = place.with_stamps([place.stored(sa.literal(stamp, STAMP)) for stamp in stamps])
                for reference in self._followed(store):
                    pairs = [*self._parents(reference, place, rows), *self._former_parents(reference, place, rows)]
                    for own, parent in pairs:
                        self.add(parent, self._holds[own])

    def _followed(self, store: TableStore) -> Iterator[Reference]:
        for reference in self.context.schema.parents(store):
            wanted = reference.needs_parent_in_table or self._keeps_unlinked(reference)
            if wanted and reference.number is not None and self._readable(reference.parent.name):
                yield reference

    def _keeps_unlinked(self, reference: Reference) -> bool:
        """An owned parent returns with the row that refers to it, whatever the link's rule."""
        is_owned = reference.parent.name in self.context.schema.graph.owned
        return (self.unlinked or is_owned) and not reference.names_deleter

    def _parents(self, reference: Reference, place: Place, rows: Condition) -> Iterable[Any]:
        # Only a parent in the trash could not stay, blanked, for the row.
        if reference.keeps and not self._keeps_unlinked(reference):
            if reference.can_clear or not place.moved:
                return ()
            rows = sa.and_(rows, place[reference.pin].is_not(None))
        parent = reference.parent_stamp(place, self.context.current)
        select = sa.select(place.stamp.label("own"), parent.label("parent")).where(rows, reference.refers(place))
        return self.context.execute(self.context.current(select.distinct())).all()

    def _former_parents(self, reference: Reference, place: Place, rows: Condition) -> Iterable[Any]:
        if not (self._keeps_unlinked(reference) and reference.keeps_unlink_records):
            return ()
        records = place.store.unlinks
        select = sa.select(
            place.stamp.label("own"), reference.parent_stamp(records, self.context.current).label("parent")
        )
        own = reference.applies(records), RecordKey(place.store).joins(records, place)
        select = select.select_from(place.source, records.source).where(rows, *own)
        return self.context.execute(self.context.current(select.distinct())).all()

    def _readable(self, name: str) -> TableStore | None:
        """Return a table unless it is gone, or a migration has changed the columns that join it to others."""
        schema = self.context.schema
        store = schema.stores.get(name)
        if not store or not store.record or not (trash := schema.reflected.internal.get(store.record.trash)):
            return None
        records = schema.reflected.internal.get(store.record.unlinks)
        joining = {*store.key, *(name for each in schema.parents(store) for name in each.link.columns)}
        joining |= {name for each in schema.children(store) for name in each.link.parent_columns}
        complete = set(store.unlink_columns) <= set(records.columns if records else ())
        return store if complete and joining <= trash.columns.keys() else None

    def _add_tables(self, names: Collection[str], holds: set[int]) -> None:
        """Where it cannot be told which rows of these tables are needed, keep them all."""
        entries = ledger.table(self.context).c
        having = sa.or_(sa.false(), *(ledger.has_rows_in(self.context, name) for name in names))
        select = sa.select(entries.stamp).where(ledger.is_open(self.context), having)
        for stamp in self.context.execute(self.context.current(select)).scalars().all():
            self.add(stamp, holds)
