"""Deleted rows by their stamps, for an ORM that reads them with queries of its own."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reprieve.core.requests import Selection
from reprieve.results import Deletion
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import LIVE, STAMP, Condition, as_time, equal, inline, raw
from reprieve.sql.queries.effects import EraseEffect, RowsByTable, erase_effect, restored_rows
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.schema.places import MOVE, STAMP_COLUMN, Place, TableStore
from reprieve.sql.schema.reading import Schema
from reprieve.sql.storage import ledger
from reprieve.sql.storage.key_sets import TABLES_PER_STATEMENT, chunks


@dataclass
class Surroundings:
    """What the rows of one stamp refer to."""

    parents: set[datetime] = field(default_factory=set)
    """The stamps of their parents that other deletions hold."""
    ambiguous: set[str] = field(default_factory=set)
    """The tables in which a key of theirs, or of a parent's, could mean another row too."""


class DeletedRows:
    """The deleted rows of one database. It keeps what it has read, so make one for each request."""

    stamp_column = STAMP_COLUMN

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._schema, self._places = runner.run(_places_with_deleted_rows)
        self.graph = self._schema.graph
        self.tables = list(dict.fromkeys(place.store.name for place in self._places))
        """Those that have deleted rows."""
        self._counts: dict[datetime, Counter[Place]] = {}
        self._surroundings: dict[datetime, Surroundings] = {}

    def newest(self, tables: Collection[str], until: datetime | None, limit: int) -> set[datetime]:
        """Return the newest stamps of each table, up to and including `until`."""

        def select(place: Place) -> Select:
            column = place.stamp_column
            reached = column <= sa.literal(until, STAMP) if until else sa.true()
            stamps = (
                sa.select(column)
                .where(place.deleted, ~place.is_blanked_parent, reached)
                .group_by(column)
                .order_by(column.desc())
            )
            return sa.select(stamps.limit(inline(limit)).subquery())

        return {as_time(row[0]) for row in self._read(select(at) for at in self._places if at.store.name in tables)}

    def deletions(self, stamps: Collection[datetime]) -> dict[datetime, Deletion]:
        """Describe each stamp that has rows, with the `counts` that it has now. Other code's marks get no id."""
        self._count(stamps)
        entries, found = self._runner.run(lambda context: ledger.by_stamp(context, stamps)), {}
        for stamp in (stamp for stamp in stamps if self._counts[stamp]):
            counts = Counter[str]()
            for place, number in self._counts[stamp].items():
                counts[place.store.name] += number
            ordered = {name: counts[name] for group in self.graph.groups(counts) for name in group}
            first = next(iter(ordered))
            entry = entries.get(stamp) or Deletion(None, first, {}, stamp, roots=counts[first])
            found[stamp] = replace(entry, counts=ordered)
        return found

    def surroundings(self, stamps: Collection[datetime]) -> Surroundings:
        """Return the stamps together with those of all their deleted ancestors, and what is ambiguous in any."""
        found, level = Surroundings(set(stamps)), set(stamps)
        while level:
            self._look_around([stamp for stamp in level if stamp not in self._surroundings])
            found.ambiguous.update(*(self._surroundings[stamp].ambiguous for stamp in level))
            level = {parent for stamp in level for parent in self._surroundings[stamp].parents} - found.parents
            found.parents |= level
        return found

    def tables_of(self, stamps: Collection[datetime]) -> set[str]:
        """Return the tables that have rows with these stamps."""
        return {place.store.name for place in self._places_of(stamps)}

    def counts_in(self, table: str, stamps: Collection[datetime]) -> Counter[datetime]:
        """Count a table's rows with each stamp that it has."""
        self._count(stamps)
        places = [place for place in self._places if place.store.name == table]
        return +Counter({stamp: sum(self._counts[stamp][place] for place in places) for stamp in stamps})

    def as_live(self, table: str, stamps: Collection[datetime] | None, needed: Callable[[str], bool]) -> str:
        """Write a SELECT of a table as it would be with the rows of `stamps` restored, or with every row.

        It has the `needed` columns, since MySQL may copy all that it selects. One more, `stamp_column`, has each row's
        stamp, and NULL for a row that is really live.
        """
        store, dialect = self._schema.stores[table], self._schema.dialect
        mark = dialect.quote(store.deleted_at.name) if store.deleted_at else "NULL"
        source = dialect.qualified(store.info)
        if not store.info.schema and (schema := self._schema.reflected.default_schema):
            # SQLite would take a bare name for that of the common table expression.
            source = f"{dialect.quote(schema)}.{source}"
        # Not by index: statistics say that a new stamp has no rows, and a planner would join row by row.
        listed = ", ".join(self.literals(stamps or ()))
        chosen = f"COALESCE({STAMP_COLUMN}, {STAMP_COLUMN}) IN ({listed})" if stamps else f"{STAMP_COLUMN} IS NOT NULL"
        wanted = [each for each in store.info.columns.values() if each.name in store.key or needed(each.name)]
        names = [dialect.quote(each.name) for each in wanted or store.info.columns.values()]
        rows = f"SELECT {', '.join(names)}, {mark} AS {STAMP_COLUMN}, 0 AS reprieve_moved FROM {source}"
        if store.trash in (self._places if stamps is None else self._places_of(stamps)):
            # The trash keeps a value of a custom type as text.
            types = (each.custom_type for each in wanted or store.info.columns.values())
            kept = (f"CAST({name} AS {kind})" if kind else name for name, kind in zip(names, types, strict=True))
            trash = dialect.qualified(store.internal_table("trash"))
            rows += f" UNION ALL SELECT {', '.join(kept)}, {STAMP_COLUMN}, 1 FROM {trash}"
        unmarked = f"CASE WHEN {chosen} THEN NULL ELSE {mark} END AS {mark}"
        columns = ", ".join(unmarked if name == mark else name for name in names)
        # PostgreSQL joins a UNION by its tables' indexes only if its parts have no WHERE of their own.
        return f"SELECT {columns}, {STAMP_COLUMN} FROM ({rows}) AS reprieve_rows WHERE reprieve_moved = 0 OR {chosen}"

    def literals(self, stamps: Iterable[datetime]) -> list[str]:
        """Write stamps as SQL, in each spelling that they can be stored in."""
        return [self._schema.dialect.literal(str(value)) for value in self._spellings(stamps)]

    def restored_with(self, selection: Selection, stamp: datetime) -> RowsByTable | None:
        return self._runner.run(lambda context: restored_rows(context, selection, stamp), write=True)

    def erased_with(self, selection: Selection) -> EraseEffect:
        return self._runner.run(lambda context: erase_effect(context, selection))

    def update(self, table: str, key: dict[str, Any], values: dict[str, Any]) -> None:
        """Change a row in a table's trash. The key and the values are in the driver's form."""

        def change(context: VerbContext) -> None:
            trash = context.store(table).trash
            named = equal(trash.columns(key), map(raw, key.values()))
            context.execute(trash.update({name: raw(value) for name, value in values.items()}).where(named))

        self._runner.run(change, write=True)

    def _spellings(self, stamps: Iterable[datetime]) -> Iterator[Any]:
        for stamp in stamps:
            yield (stored := STAMP.process_bind_param(stamp, self._runner.engine.dialect))
            if isinstance(stored, str) and not stamp.microsecond:  # Other code leaves out a fraction of zero.
                yield stored.removesuffix(".000000")

    def _has(self, place: Place, stamps: Iterable[datetime]) -> Condition:
        return place.with_stamps([raw(value) for value in self._spellings(stamps)])

    def _places_of(self, stamps: Collection[datetime]) -> set[Place]:
        self._count(stamps)
        return {place for stamp in stamps for place in self._counts[stamp]}

    def _count(self, stamps: Iterable[datetime]) -> None:
        for new in chunks([stamp for stamp in stamps if stamp not in self._counts]):
            counts: dict[datetime, Counter[Place]] = defaultdict(Counter)
            selects = (
                sa.select(at.stamp_column, inline(n), sa.func.count())
                .where(self._has(at, new))
                .group_by(at.stamp_column)
                for n, at in enumerate(self._places)
            )
            for stamp, n, number in self._read(selects):
                counts[as_time(stamp)][self._places[n]] += number
            self._counts |= {stamp: counts[stamp] for stamp in new}

    def _look_around(self, stamps: Sequence[datetime]) -> None:
        found: dict[datetime, Surroundings] = defaultdict(Surroundings)
        places = self._places_of(stamps)
        for stamp, parent in self._read(each for place in places for each in self._parent_stamps(place, stamps)):
            found[as_time(stamp)].parents |= {as_time(parent)} if parent not in (None, LIVE) else set()
        tests = [(place, *each) for place in places if place.moved for each in self._reused_keys(place)]
        selects = (
            sa.select(place.stamp_column, inline(n)).where(self._has(place, stamps), reused).distinct()
            for n, (place, _, reused) in enumerate(tests)
        )
        for stamp, n in self._read(selects):
            store = tests[n][1]
            found[as_time(stamp)].ambiguous |= {store.name, *(link.child for link in self.graph.children(store.name))}
        self._surroundings |= {stamp: found[stamp] for stamp in stamps}

    def _parent_stamps(self, place: Place, stamps: Sequence[datetime]) -> Iterator[Select]:
        for reference in self._schema.parents(place.store):
            if reference.link.needs_live_parent and reference.parent.name in self.tables:
                # A row that moved together with its parent has that parent's stamp.
                apart = place[reference.pin].is_distinct_from(place.stamp_column) if place.moved else sa.true()
                select = sa.select(place.stamp_column, reference.parent_stamp(place, lambda unlocked: unlocked))
                yield select.where(self._has(place, stamps), reference.needs_parent(place), apart).distinct()

    def _reused_keys(self, trash: Place) -> Iterator[tuple[TableStore, Condition]]:
        """Yield tables, each with a test for the rows of a trash whose key or reference another row there has taken."""
        store = trash.store
        referred = {reference.link.parent_columns for reference in self._schema.pinned(store)}
        for names in filter(None, {store.key, *referred}):
            other = store.app_table.alias()
            yield store, _any_row(other, equal(other.columns(names), trash.columns(names)))
        for names in referred:
            other = trash.alias()
            same = self._schema.dialect.selective(equal(other.columns(names), trash.columns(names)))
            yield store, _any_row(other, same, other[MOVE] != trash[MOVE])
        for reference in self._schema.pinned_parents(store):
            other, pin = reference.parent.app_table.alias(), trash[reference.pin]
            yield reference.parent, sa.and_(pin != trash.stamp, _any_row(other, reference.finds(trash, other)))

    def _read(self, selects: Iterable[Select]) -> list[Any]:
        unions = _unions(list(selects))
        return self._runner.run(lambda verb: [row for each in unions for row in verb.execute(each)]) if unions else []


def _any_row(place: Place, *conditions: Condition) -> Condition:
    """Look a row up for each outer row. A planner could turn EXISTS into a join that reads all of a table each time."""
    return sa.select(inline(1)).select_from(place.source).where(*conditions).limit(inline(1)).scalar_subquery() > 0


def _unions(selects: Sequence[Select]) -> list[Any]:
    return [sa.union_all(*some) for some in chunks(selects, TABLES_PER_STATEMENT)]


def _places_with_deleted_rows(context: VerbContext) -> tuple[Schema, list[Place]]:
    context.verify(())
    unreadable = context.dialect.unreadable_tables(context)
    places = [place for store in context.schema.installed if store.name not in unreadable for place in store.places]
    return context.schema, with_deleted_rows(context, places)


def with_deleted_rows(context: VerbContext, places: Sequence[Place]) -> list[Place]:
    """Return those of some places that have any."""

    def has_any(place: Place) -> Condition:
        if (column := place.indexed_stamps) is None:
            return sa.exists().select_from(place.source).where(place.deleted)
        # For EXISTS, a planner may read the table until it comes upon a mark.
        return sa.select(sa.func.max(column)).where(column.is_not(None)).scalar_subquery().is_not(None)

    def build() -> list[Any]:
        return _unions([sa.select(inline(n)).where(has_any(place)) for n, place in enumerate(places)])

    statements = context.cached(("places with deleted rows", *places), build)
    return [places[n] for n in sorted(n for each in statements for (n,) in context.execute(each))]
