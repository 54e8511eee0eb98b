"""Blank the `personal` columns of rows that stay, and make blanked parents. Purge and erase both do."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from reprieve.errors import Refused
from reprieve.sql.cascade.walk import RowSet
from reprieve.sql.dialects.failures import explain
from reprieve.sql.dialects.reflected import Column, Kind
from reprieve.sql.dialects.values import ERASED, STAMP, Condition, Expression, Stamp, raw
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.blanks import Blank, blanks
from reprieve.sql.schema.keeping import staying_tables
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import app_triggers, unlink
from reprieve.sql.storage.outbox import has_set_aside, report_blanking, reported_columns
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.destroy import clear_rows

_LONG_ENOUGH = 100


def blank(context: VerbContext, rows: RowFilter, receipt: Stamp | None, also: dict[str, Any] | None = None) -> None:
    """Overwrite the `personal` columns of some rows, and reprieve's copies of them. `also` sets other columns.

    `receipt` is the stamp of the erase, for the events.
    """
    place, store, also = rows.place, rows.place.store, also or {}
    new = blanks(context.schema, store)
    values = {name: each.value for name, each in new.items()} | also
    for reference in context.schema.pinned_parents(store):
        if new.keys() & set(reference.link.columns):
            values |= dict.fromkeys(filter(None, [reference.pin_in(place)]), sa.null())
            if reference.keeps_unlink_records:
                unlink.forget_earlier(context, reference, rows)
    expected = rows.count(context, lock=True)
    if not expected:
        return
    _report(context, rows, new, receipt)
    if place.moved:
        _blank_earlier_values(context, rows, new)
        computed = (name for name, column in store.info.columns.items() if column.generated)
        values |= {name: sa.null() for name in computed if name not in (*store.key, *store.linked, store.table.scope)}
    try:
        written = app_triggers.update(context, place, rows.update(values))
    except sa.exc.DBAPIError as error:
        if not context.dialect.is_constraint_violation(error):
            raise
        raise Refused(
            f"The personal columns of {store.name} could not be blanked, so nothing was changed: {explain(error)} "
            f"Give them replacements that pass, under [tables.{store.name}] in reprieve.toml."
        ) from error
    if not place.moved and store.info.intercepts("UPDATE"):
        unchanged = rows.narrowed(lambda row: _differs(row, new, marked=bool(also)))
        if written < expected or unchanged.exists(context):
            raise Refused(
                f"A trigger or a rule kept rows of {store.name} from being blanked, so nothing was changed. "
                f"Let this user update {store.name}."
            )


def leave_as_blanked_parents(staying: RowSet, receipt: Stamp | None = None) -> None:
    """Take rows out of their deletions, or from among the live ones, for good."""
    context = staying.context
    for rows in staying.filters:
        for records in unlink.records_naming(context, rows):
            context.execute(records.delete())
        marks: dict[str, Any] = dict.fromkeys(filter(None, [rows.place.store.deleted_by]), sa.null())
        blank(context, rows, receipt, marks | rows.place.stamped(sa.literal(ERASED, STAMP)))


def clear_kept_references(parents: RowSet, going: RowSet | None = None) -> None:
    """Clear the references to `parents` that kept rows and blanked parents can lose, except in `going` rows."""
    context = parents.context
    for reference in clearable_links(context, parents.stores):
        for rows in parents.children(reference):
            rows = rows if reference.keeps else rows.narrowed(lambda row: row.is_blanked_parent)
            clear_rows(context, reference, rows.outside(going.filters if going else ()))


def clearable_links(context: VerbContext, stores: Iterable[TableStore]) -> list[Reference]:
    """Return the links to some tables that `clear_kept_references` works on."""
    staying, links = staying_tables(context.schema), (r for store in stores for r in context.schema.children(store))
    return [each for each in links if each.can_clear and (each.keeps or each.child in staying)]


def _differs(row: Place, new: dict[str, Blank], *, marked: bool) -> Condition:
    """Test for a row that is not as it was written, by the columns that can be compared."""
    changed = (row[name].is_distinct_from(each.value) for name, each in new.items() if each.can_compare)
    return sa.or_(~row.is_blanked_parent if marked else sa.false(), *changed)


def _report(context: VerbContext, rows: RowFilter, new: dict[str, Blank], receipt: Stamp | None) -> None:
    """Write the events, but not for the values that an earlier blanking left."""
    reported = {name: new[name] for name in reported_columns(context, rows.place.store) if name in new}
    if all(each.can_compare for each in reported.values()):
        rows = rows.narrowed(lambda row: _differs(row, reported, marked=False) | has_set_aside(context, row, reported))
    report_blanking(context, rows.narrowed(lambda row: ~row.is_blanked_parent), reported, receipt)


def _blank_earlier_values(context: VerbContext, rows: RowFilter, new: dict[str, Blank]) -> None:
    """Blank what the trash has from before migrations: set-aside values, and the columns that were dropped.

    No setting says whether a dropped column was personal.
    """
    store = rows.place.store
    assert store.record
    columns = context.schema.reflected.internal[store.record.trash].columns
    values: dict[str, Any] = {name: sa.null() for name in store.record.retired if name in columns}
    for change in store.record.changes:
        if change.kept_in in columns and (change.column in new or change.column in store.record.retired):
            values[change.kept_in] = _in_old_type(columns[change.kept_in], store, change.column, new)
    if values:
        place = store.trash.with_columns(values)
        context.execute(place.update(values).where(rows.find(place)))


def _in_old_type(old: Column, store: TableStore, name: str, new: dict[str, Blank]) -> Expression:
    """Return a set-aside value from which a conversion can make one that is not NULL, where that is needed."""
    if name not in new or isinstance(new[name].value, sa.Null):
        return sa.null()
    if old.kind is Kind.TEXT is store.info.columns[name].kind:
        return new[name].value if old.can_store("0" * _LONG_ENOUGH) else raw("")
    return raw("0") if old.kind in (Kind.TEXT, Kind.INTEGER, Kind.NUMBER) else sa.null()
