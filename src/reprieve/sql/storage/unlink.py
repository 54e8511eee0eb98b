"""Clear references to deleted rows, and put them back.

A record holds the child's key and the values that it lost. It belongs to the parent row, not to a deletion. It also
has the move of the child and of the parent, for each that is in the trash.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from reprieve.errors import Refused, RestoreRefused
from reprieve.sql.dialects.values import Condition, inline, raw
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import REPLACEMENT, Place
from reprieve.sql.schema.references import RecordKey, Reference, stored_keys
from reprieve.sql.storage import app_triggers
from reprieve.sql.storage.key_sets import Keys, SelectedKeys
from reprieve.sql.storage.row_filters import RowFilter, children_of, parents_of, prepared, referring


def unlink(
    context: VerbContext,
    reference: Reference,
    parents: Sequence[Keys],
    leaving: Sequence[RowFilter] = (),
    only: RowFilter | None = None,
) -> None:
    """Record and clear the references to `parents`, of live, marked and moved rows, or `only` of some.

    A link's replacement value has to name a live parent, unless all the children are `leaving` in this deletion.
    """
    store, stored = reference.child, []
    for keys in parents if reference.parent.app_table.keeps_deleted and not only else ():
        _forget_records_of_removed(context, reference, keys)
    staying = [referring(reference, store.app_table, keys).live.outside(leaving) for keys in parents]
    for keys, live in zip(parents, staying, strict=True):
        for rows in [only] if only else [referring(reference, at, keys) for at in (store.app_table, store.trash)]:
            if rows.count(context, lock=True):
                checked = reference.link.replacement and rows.place is store.app_table and live.exists(context)
                value = clear(context, reference, rows)
                stored += [value] if checked and value is not None else []
    for value in stored if reference.link.foreign_key else ():
        _require_live_parent(context, reference, value, staying)


def clear(context: VerbContext, reference: Reference, rows: RowFilter) -> object:
    """Record and clear the references of some rows, and return what they now hold. An earlier record is replaced."""
    place, replacement = rows.place, reference.link.replacement
    forget_earlier(context, reference, rows)
    value, record = replacement() if replacement else None, reference.to_record(place)
    if value is not None:
        record[REPLACEMENT] = context.dialect.as_text(raw(value))
    copy = context.current(sa.select(*record.values()).where(rows.condition))
    context.execute(sa.insert(place.store.unlinks.source).from_select(list(record), copy))
    app_triggers.update(context, place, rows.update(reference.without(place, value)))
    return value


def forget_earlier(context: VerbContext, reference: Reference, rows: RowFilter) -> None:
    """Drop what some rows have recorded for a link's columns, under any link."""
    records = records_about(context, rows)
    context.execute(records.delete().where(reference.replaces(reference.child.unlinks)))


def forget(context: VerbContext, reference: Reference, rows: RowFilter) -> None:
    """Drop a link's records about some rows that are back in their own table, if only as copies of those in `rows`."""
    store, row = reference.child, rows.place.alias()
    keys = SelectedKeys(sa.select(*row.columns(store.key)).where(rows.find(row)))
    records = referring(RecordKey(store), store.unlinks, keys)
    context.execute(records.delete().where(store.unlinks.has_link([reference.number or 0])))


def records_about(context: VerbContext, rows: RowFilter) -> RowFilter:
    """Select the records of the references that some rows have lost."""
    store = rows.place.store
    return children_of(context, RecordKey(store), store.unlinks, rows)


def records_naming(context: VerbContext, rows: RowFilter) -> Iterator[RowFilter]:
    """Select the records that some rows are the child or the parent of, for the links that have any."""
    store = rows.place.store
    for reference, place in stored_keys(store, context.schema.pinned(store)):
        if place is reference.child.unlinks and has_records(context, reference):
            yield children_of(context, reference, place, rows)


def has_records(context: VerbContext, reference: Reference) -> bool:
    return RowFilter.where(reference.child.unlinks, reference.applies, reference).exists(context)


def former_parents_of(context: VerbContext, reference: Reference, rows: RowFilter) -> Iterator[RowFilter]:
    """Select the deleted rows whose restore would give `rows` a reference back."""
    for parents in (
        parents_of(context, reference, records_about(context, rows)) if reference.keeps_unlink_records else ()
    ):
        yield parents.narrowed(lambda row: row.deleted)


def still_unlinked(reference: Reference, records: RowFilter, place: Place) -> Condition:
    """Join some of a link's records with the children in `place` whose columns are still as unlinking left them."""
    dialect, record = reference.dialect, records.place

    def untouched(name: str) -> Condition:
        replaced = dialect.exact_form(dialect.as_text(place[name])) == dialect.exact_form(record[REPLACEMENT])
        as_left = place[name].is_(None) if name in reference.cleared else place[name] == record[name]
        return sa.case((record[REPLACEMENT].is_(None), as_left), else_=replaced)

    own = RecordKey(reference.child).joins(record, place)
    return sa.and_(records.condition, own, reference.applies(place), *map(untouched, reference.link.columns))


def relink(context: VerbContext, reference: Reference, records: RowFilter) -> None:
    """Apply and drop some of a link's records, whose parents are live again."""
    store = reference.child
    for place in (store.app_table, store.trash):
        values: dict[str, Any] = {name: records.place[name] for name in reference.link.columns if name not in store.key}
        if pin := reference.pin_in(place):
            values[pin] = None
        statement = place.update(values).where(still_unlinked(reference, records, place))
        app_triggers.update(context, place, statement, RestoreRefused)
    context.execute(records.delete())


def _forget_records_of_removed(context: VerbContext, reference: Reference, parents: Keys) -> None:
    """Drop the records of marked rows that had the keys of `parents`, and that other code has removed."""

    def has_no_parent(record: Place) -> Condition:
        app_table = reference.parent.app_table.alias()
        parent = context.current(sa.select(inline(1)).where(reference.finds(record, app_table), app_table.deleted))
        return ~parent.correlate_except(app_table.source).exists()

    records = referring(reference, reference.child.unlinks, parents).narrowed(has_no_parent, "no parent")
    context.send(*prepared(context, "delete", [records], records.delete))


def _require_live_parent(context: VerbContext, reference: Reference, value: object, staying: list[RowFilter]) -> None:
    """Refuse a replacement whose row is deleted, or is part of this deletion, so that `staying` still has rows."""
    link, app_table = reference.link, reference.parent.app_table
    named = reference.finds(dict.fromkeys(link.columns, raw(value)), app_table)
    parent = context.share(reference.parent, sa.select(app_table[link.parent_columns[0]]).where(named, app_table.live))
    if context.execute(parent).first() is None or any(rows.exists(context) for rows in staying):
        raise Refused(
            f"{link.name} would be set to {value}, but that row of {link.parent} is deleted, missing, or part of this "
            "deletion. Restore that row or leave it out, or point the referring rows elsewhere first."
        )
