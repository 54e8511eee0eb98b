"""Record the keys of rows under a legal hold, so that they stay protected if they leave the held deletion.

A record has a row's key and a time, `since`. Which rows it protects depends on what can still be found:

- If the trash has every row that was recorded with `since` as its move, exactly those.
- Otherwise, any row with the key that is in the table or moved after `since`, since the row may have been restored.
- If no row has the key, the whole table, since the key may have been changed.
"""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from reprieve.core.names import first_few
from reprieve.graph import reachable
from reprieve.results import Deletion
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.values import RAW, STAMP, Condition, Expression, Stamp, among, inline, is_false, raw
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.internal_tables import internal_tables
from reprieve.sql.schema.places import MOVE, Place, TableStore
from reprieve.sql.storage.row_filters import RowFilter

HOLD_COLUMNS = ("reason", "placed_at", "placed_by", "scope", "released_at", "released_by")
"""Those of `holds` that a `Hold` has under the same names."""
KeyForms = dict[int | None, dict[str, set[str]]]
"""The forms of the recorded keys, by deletion and table. Holds on rows, in force or lifted, are under None."""


def internal_table(context: VerbContext, name: str) -> sa.TableClause:
    def build() -> sa.TableClause:
        info, stamp = context.dialect.internal_table(name), context.dialect.stamp_type
        described = internal_tables(context.dialect)[name].columns.items()
        columns = (sa.column(column, STAMP if ddl.startswith(stamp) else RAW) for column, ddl in described)
        return sa.table(info.table, *columns, schema=info.schema)

    return context.cached(("internal table", name), build)


def open_hold(context: VerbContext, deletion: Deletion) -> int:
    """Return the id of a hold that is in force on a deletion, adding it to `holds` if only the ledger has it."""
    holds = internal_table(context, "holds")
    select = sa.select(holds.c.id).where(holds.c.deletion == deletion.id, holds.c.released_at.is_(None))
    if (found := context.execute(context.current(select)).scalar()) is None:
        context.execute(holds.insert().values(deletion=deletion.id, reason=deletion.hold))
        found = context.execute(context.current(select)).scalar_one()
    return int(found)


def record_rows(context: VerbContext, deletion: Deletion, places: Iterable[Place]) -> None:
    """Record the rows that a held deletion has in `places`."""
    stamp = sa.literal(deletion.stamp, STAMP)
    record_some(context, deletion, (RowFilter.fixed(place, place.with_stamp(stamp)) for place in places))


def record_some(context: VerbContext, deletion: Deletion, filters: Iterable[RowFilter]) -> None:
    """Record some of the rows of a held deletion."""
    hold, held = open_hold(context, deletion), internal_table(context, "held_rows")
    assert deletion.stamp
    just_after = context.dialect.typed_stamp(sa.literal(deletion.stamp + timedelta.resolution, STAMP))
    for some in filters:
        place, store, known = some.place, some.place.store, held.alias()
        values = {
            "hold": inline(hold),
            "deletion": inline(deletion.id or 0),
            "storage": raw(_storage(store)),
            "key_form": raw(key_form(context, store)),
            "row_key": _row_key(context, place),
            "since": place[MOVE] if place.moved else just_after,
        }
        same = [known.c[name] == value for name, value in values.items() if name != "hold"]
        new = ~sa.exists().where(*same).correlate_except(known)
        rows = sa.select(*(value.label(name) for name, value in values.items())).select_from(place.source)
        rows = rows.where(some.condition, new).distinct()
        context.execute(held.insert().from_select(list(values), context.current(rows)))


def record_return(context: VerbContext, trash: Place, rows: Condition, now: datetime) -> None:
    """Note that some rows are leaving the trash, so that later ones with the same keys are not taken for them."""
    held = internal_table(context, "held_rows")
    if trash.store.key:  # Without one, a record can stand for other rows too.
        leaving = context.current(sa.select(_row_key(context, trash), trash[MOVE]).where(rows))
        found = held.c.storage == _storage(trash.store), among([held.c.row_key, held.c.since], leaving)
        context.execute(context.dialect.update(held).where(*found).values(since=now))


def holds_on(context: VerbContext, name: str) -> str | None:
    """Name what is on hold, if it may have rows in a table's trash, or references in its unlink records."""
    catalog, internal = context.schema.catalog, context.schema.reflected.internal
    if (record := catalog.tables.get(name)) is None or "deletions" not in internal:
        return None
    # An install asks before it has upgraded the ledger's other columns.
    entries = internal_table(context, "deletions").c
    on_hold = context.execute(sa.select(entries.id, entries.counts, entries.unlinked).where(entries.hold.is_not(None)))
    found = {number for number, *counts in on_hold if any(name in json.loads(each or "{}") for each in counts)}
    if "held_rows" in internal:
        held = internal_table(context, "held_rows").c
        select = sa.select(held.deletion).where(held.storage == record.storage, held.deletion.is_not(None))
        found.update(context.execute(select.distinct()).scalars())
    if found:
        return f"deletion {first_few(sorted(found))}"

    def above(table: str) -> list[str]:
        links = catalog.numbered.values()
        owners = (link.child for link in links if link.owns and link.parent == table)
        return [*(link.parent for link in links if link.child == table), *owners]

    tables = with_held_rows(context)
    tables = sorted(reachable([name], above).intersection(tables)) if tables else []
    return f"a row of {tables[0]}" if tables else None


def with_held_rows(context: VerbContext) -> list[str]:
    """Name the tables in which a row has a hold of its own."""
    if not {"holds", "held_rows"} <= context.schema.reflected.internal.keys():
        return []
    holds, held = internal_table(context, "holds").c, internal_table(context, "held_rows").c
    select = sa.select(held.storage).where(held.hold == holds.id, holds.deletion.is_(None), holds.released_at.is_(None))
    tables = {record.storage: name for name, record in context.schema.catalog.tables.items()}
    return sorted(tables.get(storage, storage) for storage in context.execute(select.distinct()).scalars())


def recorded_key_forms(context: VerbContext) -> KeyForms:
    held = internal_table(context, "held_rows").c
    tables = {record.storage: name for name, record in context.schema.catalog.tables.items()}
    found: KeyForms = defaultdict(lambda: defaultdict(set))
    select = sa.select(held.deletion, held.storage, held.key_form).distinct()
    for deletion, storage, form in context.execute(context.current(select)):
        if storage in tables:
            found[deletion][tables[storage]].add(form)
    return dict(found)


@dataclass(frozen=True)
class HeldRows:
    """The rows that the hold on one deletion has recorded. `key_forms` is by table."""

    context: VerbContext
    deletion: int
    key_forms: dict[str, set[str]]
    _tests: dict[TableStore, Callable[[Place], Condition]] = field(default_factory=dict)

    @classmethod
    def of(cls, context: VerbContext, recorded: KeyForms) -> list[HeldRows]:
        return [cls(context, deletion, dict(recorded[deletion])) for deletion in sorted(filter(None, recorded))]

    def has(self, place: Place) -> Condition:
        """Test whether a row could be one of them."""
        if place.store.name not in self.key_forms:
            return sa.false()
        if place.store not in self._tests:
            self._tests[place.store] = self._test_for(place.store)
        return self._tests[place.store](place)

    def _test_for(self, store: TableStore) -> Callable[[Place], Condition]:
        if self.key_forms[store.name] != {key_form(self.context, store)}:  # A migration has given it another key.
            return lambda _: sa.true()
        held = internal_table(self.context, "held_rows").c
        records = sa.and_(held.deletion == self.deletion, held.storage == _storage(store))
        by_time = sa.select(held.since, sa.func.count()).where(records).group_by(held.since)
        counts = {row[0]: row[1] for row in self.context.execute(self.context.current(by_time))}
        unmoved = self._moves_still_in_trash(store, counts) if store.key else []

        def test(place: Place) -> Condition:
            def may_be(since: Expression) -> Condition:
                later = sa.and_(since.not_in(unmoved), place[MOVE] > since if place.moved else sa.true())
                return sa.or_(place[MOVE] == since, later) if place.moved else later

            return self._recorded(place, may_be)

        return test if len(unmoved) == len(counts) or self._finds_all(store, records, test) else lambda _: sa.true()

    def _moves_still_in_trash(self, store: TableStore, counts: dict[Stamp, int]) -> list[Stamp]:
        """Compare counts, since a trash table need not have an index on its key."""
        context, trash = self.context, store.trash
        there = trash[MOVE].in_(list(counts)), self._recorded(trash, lambda since: trash[MOVE] == since)
        found = sa.select(trash[MOVE], sa.func.count()).where(*there).group_by(trash[MOVE])
        return [move for move, number in context.execute(context.current(found)) if counts.get(move) == number]

    def _finds_all(self, store: TableStore, records: Condition, test: Callable[[Place], Condition]) -> bool:
        """Tell whether some row has each recorded key. The live rows are read only if the deleted ones fall short."""
        context, held = self.context, internal_table(self.context, "held_rows").c

        def count(*selects: sa.Select[Any]) -> int:
            keys = sa.union_all(*(sa.select(context.current(each).subquery()) for each in selects)).subquery()
            return int(context.execute(sa.select(sa.func.count(keys.c[0].distinct()))).scalar_one())

        def keys(place: Place, *conditions: Condition) -> sa.Select[Any]:
            return (
                sa.select(_row_key(context, place).label("row_key"))
                .select_from(place.source)
                .where(*conditions, test(place))
            )

        recorded = count(sa.select(held.row_key).where(records))
        if count(*(keys(place, place.deleted) for place in store.places)) == recorded:
            return True
        return count(keys(store.app_table), keys(store.trash)) == recorded

    def _recorded(self, place: Place, fits: Callable[[Expression], Condition]) -> Condition:
        """Look up each row's record. Planned as a join on stale statistics, it could compare every pair."""
        held = internal_table(self.context, "held_rows").alias()
        found = held.c.row_key == _row_key(self.context, place), held.c.storage == _storage(place.store)
        select = sa.select(inline(1)).where(*found, held.c.deletion == self.deletion, fits(held.c.since))
        return ~is_false(self.context.current(select).correlate_except(held).exists())


def _identifying(context: VerbContext, store: TableStore) -> list[str]:
    """A row with no key is known by what it refers to."""
    links = sorted(context.schema.pinned_parents(store), key=lambda reference: reference.number or 0)
    return list(store.key) or [name for reference in links for name in reference.link.columns]


def _row_key(context: VerbContext, place: Place) -> Expression:
    columns = place.store.info.columns
    return context.dialect.key_digest([(place[name], columns[name]) for name in _identifying(context, place.store)])


def key_form(context: VerbContext, store: TableStore) -> str:
    """Digest what the spelling of a key depends on. A rename or a wider integer does not change it."""
    columns = (store.info.columns[name] for name in _identifying(context, store))
    types = [each.kind.name if each.kind in (Kind.INTEGER, Kind.TEXT) else each.type for each in columns]
    links = [] if store.key else sorted(each.number or 0 for each in context.schema.pinned_parents(store))
    return hashlib.sha256(repr((types, links)).encode()).hexdigest()[:16]


def _storage(store: TableStore) -> str:
    assert store.record
    return store.record.storage
