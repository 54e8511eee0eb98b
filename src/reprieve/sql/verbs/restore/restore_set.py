"""Gather the rows that a restore is asked for under one stamp, which is then all that later steps need to know."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import cache, partial
from typing import Any

import sqlalchemy as sa

from reprieve.core.wording import listed
from reprieve.errors import RestoreRefused, SchemaChanged
from reprieve.results import Deletion, Origin, State
from reprieve.sql.cascade.app_marks import as_deleted_by, copied_stamp, has_rows_of, is_recorded, marked_by_app
from reprieve.sql.cascade.walk import Route, RowSet
from reprieve.sql.dialects.reflected import TableInfo
from reprieve.sql.dialects.values import STAMP, Condition, Stamp, as_time, is_false, raw
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import MOVE, Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import ledger, pins
from reprieve.sql.storage.held_rows import record_rows
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter, all_rows, prepared
from reprieve.sql.verbs.restore.unstamped import require_stamped
from reprieve.sql.verbs.restore.wanted import RowsByKey, Wanted, restorable

_MANY_ROWS = 500
_RESTORING = sa.bindparam("reprieve_restoring", type_=STAMP)
_SOURCE = sa.bindparam("reprieve_source", type_=STAMP)
"""The stamp that rows are being taken from."""


class RestoreSet:
    """The rows that may return. They all have `stamp`, a parameter whose value is `value`.

    `counts` has their number per table, and is kept up to date. `sources` are the deletions that they came from, and
    `taken` counts the rows that were restamped from each. With `may_leave` they can be given back, as `left` counts.
    """

    def __init__(self, context: VerbContext, wanted: Wanted, may_leave: bool = False) -> None:
        self.context = context
        self.wanted = wanted
        self.counts: Counter[TableStore] = Counter()
        self.taken: dict[Stamp, Counter[str]] = defaultdict(Counter)
        self.left: dict[Stamp, Counter[str]] = defaultdict(Counter)
        whole = {deletion.stamp: deletion for deletion in wanted.deletions if deletion.stamp}
        rows = [named for named in wanted.rows if named.stamp not in whole]
        self.sources: dict[Stamp, Deletion] = {**_entries_of(context, rows), **whole}  # type: ignore[dict-item]
        for deletion in self.sources.values():
            restorable(deletion)
        ledger.keep_entries_visible(context, self.sources.values())
        known = context.schema.catalog.tables  # A table that is not there was dropped, and its trash given up.
        tables = {name for deletion in whole.values() for name in deletion.counts if name in known}
        in_place = len(whole) == 1 and not rows and not may_leave  # The usual case needs no new stamp or extra write.
        if in_place and all(n <= _MANY_ROWS for deletion in whole.values() for n in deletion.counts.values()):
            # The reads that follow can then be sent along with the check. Those of many rows are planned with care.
            context.parameters[_RESTORING.key] = next(iter(whole))
        self.now = self.verify(map(self._store, sorted(tables)))
        require_stamped(context.schema, whole.values())
        self.on_hold: list[Deletion] = []
        for deletion in self.sources.values():
            self._record_if_held(deletion)
        self._notes_origins = may_leave and len({*whole, *(named.stamp for named in rows)}) > 1
        self._origins: dict[Place, list[tuple[Stamp, RowFilter]]] = defaultdict(list)
        self._owned: dict[Place, list[tuple[Stamp, RowFilter]]] = defaultdict(list)
        self.not_asked: set[Stamp] = set()
        """The stamps of the `sources` that only give up owned parents."""
        self.value: Stamp = next(iter(whole)) if in_place else self.now
        context.parameters[_RESTORING.key] = self.value
        self.stamp = _RESTORING
        self.usual_move = self.value
        """The children that have this both as their pin and as their stamp need not be looked at."""
        self.under_returned: list[RowFilter] = []
        """Rows in the trash of tables that mark, whose parents an earlier part of this restore has brought back."""
        self.relinks_later: list[Reference] = []
        """The links whose references to the returning rows a later part of this restore gives back."""
        self.records_due: list[tuple[Reference, RowFilter]] = []
        """The unlink records that an earlier part has left to this one, by link."""
        self.caught = [each for each in wanted.deletions if each.origin is Origin.CAUGHT]
        self.moved: set[TableStore] = set()
        """The tables that had returning rows in the trash when `look_in_trash` last asked."""
        recorded = all(named.stamp in self.sources for named in rows)
        self.recorded_since = min(map(as_time, self.sources), default=None) if recorded else None
        """The oldest stamp asked for, unless other code wrote one of them."""
        self._asked = [each for named in wanted.asked for each in named.filters]
        for deletion in wanted.asked_whole if wanted.has_parents and not wanted.asked else ():
            for place in (at for name in tables & deletion.counts.keys() for at in self._store(name).places):
                self._asked.append(
                    self._remember(RowFilter.fixed(place, place.with_stamp(sa.literal(deletion.stamp, STAMP))))
                )
        for stamp, deletion in whole.items():
            for store in map(self._store, tables & deletion.counts.keys()):
                if in_place:
                    self.counts[store] = deletion.counts[store.name]
                else:
                    self._take(stamp, [RowFilter.where(at, lambda row: row.with_stamp(_SOURCE)) for at in store.places])
        for named in rows:
            self.take_with_descendants(named)

    @property
    def stores(self) -> list[TableStore]:
        """The tables that have returning rows."""
        return [store for store, rows in self.counts.items() if rows > 0]

    def verify(self, stores: Iterable[TableStore]) -> datetime:
        """Check tables that are about to be written, and their children, whose pins and references may be."""
        stores = list(stores)
        children = [reference.child for store in stores for reference in self.context.schema.children(store)]
        return self.context.verify(dict.fromkeys([*stores, *children]), stores)

    def large_tables(self) -> list[tuple[TableInfo, int]]:
        """Return the trash tables that may have many of the rows, and how many."""
        own = self.context.schema.reflected.internal
        return [
            (own[store.internal_table("trash").name], rows) for store, rows in self.counts.items() if rows > _MANY_ROWS
        ]

    def look_in_trash(self, store: TableStore) -> bool:
        """Tell whether a table has returning rows in its trash. One that marks seldom has."""
        if not store.app_table.keeps_deleted or self.rows(store.trash).exists(self.context):
            self.moved.add(store)
        return store in self.moved

    def includes(self, place: Place) -> Condition:
        """Select the returning rows."""
        return place.with_stamp(self.stamp)

    def revives(self, place: Place) -> Condition:
        """Select the rows that will be live, leaving out those that only go back to their table, still marked."""
        return place.revived_by(self.stamp)

    def rows(self, place: Place) -> RowFilter:
        return RowFilter.where(place, self.includes, "restoring")

    def revived(self, place: Place) -> RowFilter:
        return RowFilter.where(place, self.revives, "revived")

    def app_marks(self, store: TableStore) -> RowFilter:
        """Select the rows that go back to an adopted table with the mark that the application gave them."""
        trash = store.trash
        theirs = is_false(self.revives(trash)), ~is_recorded(self.context, store.name, trash.mark)
        return RowFilter.fixed(trash, self.includes(trash), *theirs)

    def others(self, rows: RowFilter) -> RowFilter:
        """Leave out the returning rows."""
        return rows.narrowed(lambda row: row.stamp != self.stamp, "not restoring")

    def unpin(self, stores: Iterable[TableStore]) -> None:
        """Point what stays in the trash at the rows that are back in some tables."""
        pins.unpin(self.context, [self.rows(store.trash) for store in stores], self.usual_move, self.others)

    def count_relinked(self, store: TableStore, keys: sa.Subquery) -> int:
        """Count the live rows that are about to get a reference back."""
        return int(self.context.execute(sa.select(sa.func.count()).select_from(keys)).scalar_one())

    def has_left(self, stamp: Stamp) -> bool:
        """Tell whether a deleted parent with this stamp is one that an earlier part of this restore has left."""
        return False

    def without_deleter(self, place: Place) -> dict[str, Any]:
        """Return the values that clear `deleted_by`. In an adopted table, that is only what the deletions stored."""
        store, name = place.store, place.store.deleted_by
        if not (name and store.adopted and self.recorded_since):
            return {name: None} if name else {}
        stored = {as_deleted_by(store, deletion.by) for deletion in self.sources.values()} - {None}
        if not stored:
            return {}
        return {name: sa.case((place[name].in_(list(map(raw, stored))), sa.null()), else_=place[name])}

    def missing(self, found: Counter[str]) -> Counter[str]:
        """Count the rows that the ledger has and that were not `found`. Refuse if the application's rows were."""
        whole = {deletion.stamp: deletion.counts for deletion in self.wanted.deletions}
        expected, stores = Counter[str](), self.context.schema.stores
        for counts in (*whole.values(), *(taken for stamp, taken in self.taken.items() if stamp not in whole)):
            expected.update({name: rows for name, rows in counts.items() if name in stores})
        for name in found - expected:
            if stores[name].adopted:
                raise RestoreRefused(f"{copied_stamp(stores[name])} Then restore again.")
        return expected - found

    def returns_what_was_asked(self) -> bool:
        """Tell whether any row that the caller asked for will be live, and not only the parents that were added."""
        asked = [rows.narrowed(self.revives) for rows in self._asked]
        everything = (self.revived(place) for store in self.stores for place in store.places)
        return self.wanted.emptied is not None or any(rows.exists(self.context) for rows in asked or everything)

    def update_ledger(self, by: str | None, *, as_read: bool = False) -> tuple[int, ...]:
        """Take the rows off the counts of the deletions that gave them up, and return those, newest first.

        `as_read` says that nothing has changed the entries since the restore read them.
        """
        changes: dict[Stamp, Counter[str]] = defaultdict(Counter)
        whole = {deletion.stamp for deletion in self.wanted.deletions}
        for stamp, deletion in self.sources.items():
            changes[stamp].subtract(deletion.counts if stamp in whole else self.taken[stamp])
        for stamp, counts in self.left.items():
            changes[stamp].update(counts)
        gave = [stamp for stamp in self.sources if stamp not in self.left or self.left[stamp] != self.taken[stamp]]
        entries = self.sources if as_read and not self.taken else None
        ledger.adjust(self.context, changes, self.now, State.RESTORED, dict.fromkeys(gave, by), entries)
        return ledger.ids_of(self.sources[stamp] for stamp in gave)

    def _record_if_held(self, deletion: Deletion) -> None:
        if deletion.hold is not None:
            self.on_hold.append(deletion)
            stores = [self._store(name) for name in deletion.counts if name in self.context.schema.catalog.tables]
            record_rows(self.context, deletion, [place for store in stores for place in store.places])

    def _remember(self, rows: RowFilter) -> RowFilter:
        """Note some rows before they are mixed with others. Those with no key are known by their references."""
        context, place, store = self.context, rows.place, rows.place.store
        names = store.key or [name for link in context.schema.graph.parents(store.name) for name in link.columns]
        if not (values := place.columns([*names, *([MOVE] if place.moved else [])])):
            return all_rows(place)
        read = KeySet(context).fill(context.current(columns_of(values).where(rows.condition)))
        if not read.size:
            return RowFilter.fixed(place, sa.false())
        # A NULL reference matches nothing, so such a row counts as one of them if it left its table when they did.
        null = sa.or_(sa.false(), *(place[name].is_(None) for name in names))
        same_move = place[MOVE].in_(read.distinct(len(names))) if place.moved and not store.key else sa.true()
        found = read.keys().find(values)
        return RowFilter.fixed(place, found if store.key else sa.or_(found, sa.and_(null, same_move)))

    def _store(self, name: str) -> TableStore:
        schema = self.context.schema
        if name not in schema.stores:
            held = {table for deletion in self.sources.values() for table in deletion.counts}
            gone = sorted({name, *(held & schema.catalog.tables.keys()) - schema.stores.keys()})
            others = f", like {listed(each for each in gone if each != name)}" if gone[1:] else ""
            raise SchemaChanged(
                f"The table {name} is gone{others}, so its rows have nowhere to return to. If it was renamed, run "
                f"`reprieve install --rename {name}=NEW`. To give up those rows for good and restore the rest, run "
                f"`reprieve install {' '.join(f'--drop-column {each}' for each in gone)}`."
            )
        return self.context.schema.stores[name]

    def _take(self, source: Stamp, filters: Iterable[RowFilter]) -> None:
        """Give some rows of `source` the restore's stamp."""
        self.context.parameters[_SOURCE.key] = source
        for rows in filters:
            if self._notes_origins:
                self._origins[rows.place].append((source, self._remember(rows)))
            count = self.context.count(*prepared(self.context, "take", [rows], partial(self._stamping, rows)))
            self.counts[rows.place.store] += count
            self.taken[source][rows.place.store.name] += count

    def _stamping(self, rows: RowFilter) -> sa.Update:
        return rows.update(rows.place.stamped(self.stamp))

    def take_with_descendants(self, named: RowsByKey) -> None:
        reached = descendants(self.context, named)
        self.verify(reached.stores)
        self._take(named.stamp, map(_of_source, reached.lasting_filters()))

    def take_owned(self, source: Deletion, rows: RowFilter) -> None:
        """Add owned parents that the rows asked for need. `rows` has to select them by key."""
        assert source.stamp
        self.verify([rows.place.store])
        if source.stamp not in self.sources:
            self.sources[source.stamp] = source
            self.not_asked.add(source.stamp)
            ledger.keep_entries_visible(self.context, [source])
            self._record_if_held(source)
        self._owned[rows.place].append((source.stamp, rows))
        self._take(source.stamp, [rows])

    def give_back(self, rows: RowFilter, *, only_owned: bool = False) -> Counter[Stamp]:
        """Give some returning rows the stamps that they had, and count them by those.

        With `only_owned`, pass over all but those that `take_owned` added.
        """
        place, counts = rows.place, Counter[Stamp]()
        origins = self._origins[place] if self._notes_origins else [(stamp, all_rows(place)) for stamp in self.taken]
        for source, theirs in [*self._owned[place], *(() if only_owned else origins)]:
            self.context.parameters[_SOURCE.key] = source
            if count := self.context.count(rows.narrowed(theirs.find).update(place.stamped(_SOURCE))):
                counts[source] += count
                self.left[source][place.store.name] += count
                self.counts[place.store] -= count
        return counts


def descendants(context: VerbContext, named: RowsByKey) -> RowSet:
    """Follow every link down from the named rows, as far as rows share their stamp. The set includes those rows.

    It also includes the rows that the application marked and that the delete passed through.
    """

    is_ours = cache(lambda: bool(_entries_of(context, [named])))

    def narrow(link: Reference, rows: RowFilter) -> RowFilter:
        if not (link.child.adopted and context.schema.children(link.child) and is_ours()):
            return _of_source(rows)
        theirs = marked_by_app(context, all_rows(rows.place))
        return rows.narrowed(lambda row: sa.or_(row.stamp == _SOURCE, theirs.test(row)))

    context.parameters[_SOURCE.key] = named.stamp
    reached = RowSet(context, lambda store: store.places, exact=False)
    route = Route("restore", lambda reference: reference.link.needs_live_parent, narrow, needs_matching_trash=True)
    reached.descend(route, list(map(_of_source, named.filters)))
    return reached


def _of_source(rows: RowFilter) -> RowFilter:
    # The stamp is only tested, and keys find the rows: it may be on millions of others.
    return rows.narrowed(lambda row: row.stamp == _SOURCE, "of source")


def _entries_of(context: VerbContext, rows: list[RowsByKey]) -> dict[Stamp, Deletion]:
    """Return the deletions that have these rows. One whose stamp the application has only copied has none of them."""
    entries = ledger.by_stamp(context, (named.stamp for named in rows))
    return {
        named.stamp: entry
        for named in rows
        if (entry := entries.get(named.stamp))
        if not named.place.store.adopted or has_rows_of(entry, named.place.store)
    }
