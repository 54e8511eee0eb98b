"""The records of legal holds on rows, and the search for the rows that they were placed on.

No trigger follows a held row, since that would slow the application's writes. A record has the row's key, the time from
which the row had it, and a digest of its other values if no other row had the same. The held row is then:

- the first to have had the key since that time, if its values are the same;
- otherwise that row, later ones if it may not have been the first, and any with the recorded values under another key;
- and if there is none of those, any row of the table.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from reprieve.errors import UsageError
from reprieve.results import RowHold, RowRef, State, format_key
from reprieve.sql.cascade.roots import Key, NamedRow, named_keys, with_keys
from reprieve.sql.cascade.walk import both_places
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.values import STAMP, Expression, Stamp, as_time, inline, raw
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage import ledger
from reprieve.sql.storage.held_rows import HOLD_COLUMNS, internal_table, key_form
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.storage.row_filters import RowFilter

_MOST_COMPARED = 40


@dataclass
class HeldRow:
    """The record of one hold. `store` is None if its table is gone, and `key` is empty once the row is."""

    hold: RowHold
    store: TableStore | None
    key: tuple[str, ...]
    form: str
    since: datetime
    compared: tuple[str, ...]
    digest: str
    found: list[NamedRow] = field(default_factory=list)
    """From `locate`: the rows that it may be."""
    unchanged: bool = False
    """From `locate`: it is the one row in `found`, for certain."""

    @property
    def row(self) -> RowRef:
        """The row under the key that it has now, where that is known."""
        return self.found[0].ref if self.found else self.hold.row

    @property
    def keys(self) -> set[tuple[str, ...]]:
        """The keys that it can be named by."""
        return {self.key, *(spelled(row.key) for row in self.found)}


def spelled(key: Key) -> tuple[str, ...]:
    return tuple(format_key({"": value}) for value in key)


def read_held(context: VerbContext, *, in_force: bool | None = True) -> list[HeldRow]:
    """Read the holds that are in force, those that are not, or with None all, oldest first."""
    holds, held = internal_table(context, "holds").c, internal_table(context, "held_rows").c
    tables = {record.storage: name for name, record in context.schema.catalog.tables.items()}
    columns = holds.id, held.storage, held.key_form, held.since, held.row_key, held.row_name
    select = sa.select(*columns, *(holds[name] for name in HOLD_COLUMNS)).where(held.hold == holds.id)
    if in_force is not None:
        select = select.where(holds.released_at.is_(None) if in_force else holds.released_at.is_not(None))
    found = []
    select = select.where(holds.deletion.is_(None)).order_by(holds.id)
    for number, storage, form, since, digest, text, *values in context.execute(context.current(select)).all():
        name, store = json.loads(text or "{}"), context.schema.stores.get(tables.get(storage, ""))
        key = name.get("key", {})
        hold = RowHold(number, *values, row=RowRef(tables.get(storage, storage), key))
        found.append(HeldRow(hold, store, (*key.values(),), form, since, (*name.get("compared", ()),), digest))
    return found


def compared_columns(context: VerbContext, store: TableStore) -> tuple[str, ...]:
    """Choose the columns to know a row by: none that a delete, a change of keys or the database itself overwrites."""
    left_out = {*store.key, *store.mark_columns, store.deleted_by, *context.schema.settings(store.name).volatile}
    left_out |= {name for link in context.schema.graph.parents(store.name) for name in link.columns}
    plain = (each for each in store.info.columns.values() if each.kind not in (Kind.OTHER, Kind.BYTES))
    names = [each.name for each in plain if not (each.name in left_out or each.generated or each.on_update)]
    return tuple(names[:_MOST_COMPARED])


def digest_of(context: VerbContext, place: Place, compared: Sequence[str]) -> Expression:
    """Digest some of a row's values. It is NULL if there are none, or a migration has taken one of the columns."""
    columns = place.store.info.columns
    if not (compared and columns.keys() >= set(compared)):
        return sa.null()
    return context.dialect.key_digest([(place[name], columns[name]) for name in compared])


def with_digests(context: VerbContext, place: Place, compared: Sequence[str], digests: Sequence[str]) -> RowFilter:
    """Select the rows with some values. No index finds them."""
    return RowFilter.where(place, lambda row: digest_of(context, row, compared).in_(list(map(raw, digests))))


def read_with_digests(context: VerbContext, rows: RowFilter, compared: Sequence[str]) -> list[tuple[NamedRow, str]]:
    place, store = rows.place, rows.place.store
    select = rows.select(digest_of(context, place, compared), place.stamp, place.move, *place.columns(store.naming))
    with context.dialect.escaping(context.connection):
        found = context.execute(context.current(select)).all()
    return [(NamedRow(place, stamp, move, store.ref(values)), digest) for digest, stamp, move, *values in found]


def locate(context: VerbContext, holds: Sequence[HeldRow]) -> None:
    """Fill in what is `found` by each key, and for a key that no row has any more, by the recorded values."""
    for store, compared, some in by_table(holds):
        by_key = defaultdict(list)
        keys = [key for each in some for key in typed_key(context, store, each)]
        for place in both_places(store) if keys else ():
            for row, digest in read_with_digests(context, with_keys(place, keys), compared):
                by_key[spelled(row.key)].append((row, digest))
        for each in some:
            _choose(context, each, by_key[each.key])
        lost = [each for each in some if each.digest and not each.found]
        for place in both_places(store) if lost else ():
            alike = with_digests(context, place, compared, [each.digest for each in lost])
            for row, digest in read_with_digests(context, alike, compared):
                for each in (each for each in lost if each.digest == digest):
                    each.found.append(row)


def by_table(holds: Sequence[HeldRow]) -> Iterator[tuple[TableStore, tuple[str, ...], Sequence[HeldRow]]]:
    """Group the holds that one statement can look for."""
    groups = defaultdict(list)
    for each in holds:
        if each.store:
            groups[each.store, each.compared].append(each)
    yield from ((store, compared, some) for (store, compared), group in groups.items() for some in chunks(group))


def typed_key(context: VerbContext, store: TableStore, held: HeldRow) -> list[Key]:
    """Return the recorded key, or none if a migration has given the table another kind."""
    with suppress(UsageError):
        if held.key and held.form == key_form(context, store):
            return named_keys(context, store, [held.key])
    return []


def _choose(context: VerbContext, held: HeldRow, rows: list[tuple[NamedRow, str]]) -> None:
    moved = [each for each in rows if each[0].move is not None and as_time(each[0].move) >= held.since]
    in_turn = [*sorted(moved, key=lambda each: as_time(each[0].move or "")), *(e for e in rows if e[0].move is None)]
    if not in_turn:
        return
    (first, digest), *later = in_turn
    held.unchanged = first.move == held.since or (bool(held.digest) and digest == held.digest)
    doubt = later and not held.unchanged and _may_have_been_away(context, held.since, first.move)
    held.found = [first, *(row for row, _ in later if doubt)]


def _may_have_been_away(context: VerbContext, since: datetime, then: Stamp | None) -> bool:
    """Tell whether a row could have been in the trash at some time, so that another had its key, and be back since."""
    entries, bound = ledger.table(context).c, sa.literal(then, STAMP)
    was_open = sa.or_(entries.closed_at.is_(None), entries.closed_at > bound), entries.state != State.ERASED.value
    select = sa.select(entries.id).where(entries.stamp >= sa.literal(since, STAMP), entries.stamp < bound, *was_open)
    return context.execute(context.current(select.limit(inline(1)))).first() is not None


def forget_destroyed(context: VerbContext, tables: Collection[str]) -> None:
    """Take the keys of rows that are gone out of the records of lifted holds."""
    held = internal_table(context, "held_rows")
    lifted = [each for each in read_held(context, in_force=False) if each.key and each.hold.row.table in tables]
    locate(context, lifted)
    for some in chunks([each.hold.number for each in lifted if not each.found]):
        context.execute(held.update().where(held.c.hold.in_(some)).values(row_name=None))
