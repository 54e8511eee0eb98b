"""Write an event for each row that is deleted, restored or destroyed, in a table whose settings ask for that."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from reprieve.results import EventKind
from reprieve.sql.dialects.reflected import Column, Kind
from reprieve.sql.dialects.values import RAW, STAMP, Condition, Expression, Stamp
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.internal_tables import internal_tables
from reprieve.sql.schema.places import Place, TableStore, table_clause
from reprieve.sql.storage.row_filters import RowFilter

BLANKED = "blanked"
"""The stored kind of an event for values that an erase has destroyed in a row that stays."""


def table(context: VerbContext) -> sa.TableClause:
    def build() -> sa.TableClause:
        columns = internal_tables(context.dialect)["events"].columns
        return table_clause(context.dialect.internal_table("events"), columns, ["stamp", "created_at"])

    return context.cached(("events",), build)


def reported_columns(context: VerbContext, store: TableStore) -> Sequence[str]:
    return context.schema.settings(store.name).events


def report(context: VerbContext, kind: EventKind, rows: RowFilter, stamp: Stamp | None = None) -> None:
    """Write the events of some rows, and lock the rows. Call it just before they change.

    `stamp` is that of the ledger's entry that the events belong to. Without it, each row's own is used.
    """
    if columns := reported_columns(context, rows.place.store):
        _write(context, kind.value, rows, columns, stamp)


def report_blanking(context: VerbContext, rows: RowFilter, blanked: Collection[str], stamp: Stamp | None) -> None:
    """Write the events for the values that are about to be `blanked` in rows that stay."""
    if columns := [name for name in reported_columns(context, rows.place.store) if name in blanked]:
        filled = rows.narrowed(
            lambda row: sa.or_(*(row[name].is_not(None) for name in columns), has_set_aside(context, row, columns))
        )
        _write(context, BLANKED, filled, columns, stamp)


@contextmanager
def unless_kept(context: VerbContext, filters: Sequence[RowFilter]) -> Iterator[None]:
    """Withdraw the block's events for those of some locked rows that a trigger has kept from being destroyed."""
    events = table(context)
    doubtful = [
        rows
        for rows in filters
        if not rows.place.moved and rows.place.store.info.intercepts("DELETE")
        if reported_columns(context, rows.place.store)
    ]
    before = (doubtful and context.execute(sa.select(sa.func.max(events.c.id))).scalar()) or 0
    yield
    for rows in doubtful:
        store, exact = rows.place.store, context.dialect.exact_form
        key, values = (_json(context, rows.place, names) for names in (store.key, reported_columns(context, store)))
        ours = events.c.id > before, events.c.table_name == store.name, events.c.kind == EventKind.DESTROYED.value
        kept = sa.tuple_(exact(events.c.row_key), exact(events.c.row_values)).in_(
            rows.select(exact(key), exact(values))
        )
        context.execute(events.delete().where(*ours, kept))


def _write(context: VerbContext, kind: str, rows: RowFilter, columns: Sequence[str], stamp: Stamp | None) -> None:
    place, dialect = rows.place, context.dialect
    values: dict[str, Any] = {
        "kind": sa.literal(kind, sa.Text),
        "stamp": place.stamp if stamp is None else dialect.typed_stamp(sa.literal(stamp, STAMP)),
        "table_name": sa.literal(place.store.name, sa.Text),
        "row_key": _json(context, place, place.store.key),
        "row_values": _json(context, place, columns),
        "created_at": dialect.typed_stamp(sa.literal(dialect.now(context.connection), STAMP)),
    }
    select = rows.select(*(value.label(name) for name, value in values.items()))
    context.execute(table(context).insert().from_select(list(values), context.lock(select)))


def _json(context: VerbContext, place: Place, names: Sequence[str]) -> Expression:
    store = place.store
    if set_aside := _set_aside(context, place, names):
        return sa.case(
            (has_set_aside(context, place, names), _with_earlier_values(place, names, set_aside)),
            else_=as_json(place, names),
        )
    if store.info.columns:
        return as_json(place, names)
    trash = context.schema.reflected.internal[store.internal_table("trash").name]  # The table itself is gone.
    known = [name for name in names if name in trash.columns]
    return store.dialect.json_object([(sa.column(sa.quoted_name(name, True)), trash.columns[name]) for name in known])


def _set_aside(context: VerbContext, place: Place, names: Collection[str]) -> list[tuple[str, Column]]:
    """Return the trash's columns in which values of the named ones wait for `install --convert`."""
    record = place.store.record
    if not (place.moved and record and place.store.info.columns):
        return []
    columns = context.schema.reflected.internal[record.trash].columns
    changes = (change for change in record.changes if change.column in names)
    return [(change.column, columns[change.kept_in]) for change in changes if change.kept_in in columns]


def has_set_aside(context: VerbContext, place: Place, names: Collection[str]) -> Condition:
    return sa.or_(sa.false(), *(_unqualified(old).is_not(None) for _, old in _set_aside(context, place, names)))


def _with_earlier_values(place: Place, names: Sequence[str], set_aside: Sequence[tuple[str, Column]]) -> Expression:
    """Report a waiting value as it was, in text, since it may be all that leads to a file."""
    dialect, values = place.store.dialect, []
    for name in names:
        value, column = place[name], place.store.info.columns[name]
        if earlier := [(_unqualified(old), old) for now, old in set_aside if now == name]:
            texts = (dialect.as_text(dialect.json_value(*each)) for each in (*earlier, (value, column)))
            value, column = sa.func.coalesce(*texts), Column(name, "text", Kind.TEXT)
        values.append((value, column))
    return dialect.json_object(values)


def _unqualified(column: Column) -> Expression:
    return sa.column(sa.quoted_name(column.name, True), RAW)


def as_json(place: Place, names: Sequence[str]) -> Expression:
    """Spell some columns of a row as the text of a JSON object, which is the same in its table and in the trash."""
    return place.store.dialect.json_object([(place[name], place.store.info.columns[name]) for name in names])
