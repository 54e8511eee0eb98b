"""The back end's verbs for an instance or a queryset, of any model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import datetime
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connections, router
from django.db.models import Model

from reprieve.core.attribution import current_actor, record_deletion
from reprieve.core.reused_keys import CURRENT, Pick
from reprieve.django.databases import get_trash
from reprieve.django.fields import deleted_at_of, set_stamp
from reprieve.django.internals.orm import compile_subquery, database_for_writing, forget_results
from reprieve.django.meta import table_of
from reprieve.errors import NotFound, UsageError
from reprieve.results import Deletion, Erasure, Export, Plan, Restoration

_background = ContextVar("reprieve.background", default=False)


class Rows:
    """The rows that an instance or a queryset stands for, on the database that they are written to."""

    def __init__(self, target: Any, using: str | None = None) -> None:
        self.instance: Any = target if isinstance(target, Model) else None
        if self.instance is not None:
            if not target._is_pk_set():
                raise UsageError(
                    f"This {target._meta.object_name} has no primary key, so it names no row. Save it first."
                )
            self.model: Any = target._meta.model
            self.alias = using or router.db_for_write(self.model, instance=target)
        else:
            self.queryset, self.model = target, target.model
            self.alias = using or database_for_writing(target)
        self.table = table_of(self.model)
        self.trash = get_trash(self.alias)

    def keys(self) -> list[dict[str, Any]]:
        """Load the keys, in the form that the database has them."""
        fields, connection = self.model._meta.pk_fields, connections[self.alias]
        names = [field.attname for field in fields]
        if self.instance is None:
            rows = self.queryset.using(self.alias).values_list(*names)
        else:
            rows = [[getattr(self.instance, name) for name in names]]
        return [
            {field.column: field.get_db_prep_value(value, connection) for field, value in zip(fields, row, strict=True)}
            for row in rows
        ]

    def selection(self) -> dict[str, Any]:
        """Return the arguments that name the rows to the back end. A queryset becomes a subquery, and is not loaded."""
        from reprieve.django.internals.connection import as_subquery  # It imports SQLAlchemy.

        if self.instance is not None or self.queryset.query.is_sliced:
            return {"keys": self.keys()}
        names = [field.attname for field in self.model._meta.pk_fields]
        try:
            sql, parameters = compile_subquery(self.queryset.values(*names), self.alias)
        except EmptyResultSet:
            return {"keys": []}
        return {"where": as_subquery(sql, parameters, names)}

    def note_change(self, stamp: datetime | None) -> None:
        """Give an instance its row's new stamp, or have a queryset forget the rows that it has loaded."""
        if self.instance is not None:
            set_stamp(self.instance, stamp)
        else:
            forget_results(self.queryset)


def in_background() -> AbstractContextManager[object]:
    """Inside the block, have each `delete()` that goes to the trash record a job for `work`, and return at once."""
    return _background_set_to(True)


@contextmanager
def _background_set_to(wanted: bool) -> Iterator[bool]:
    """Yield what it was before."""
    before, token = _background.get(), _background.set(wanted)
    try:
        yield before
    finally:
        _background.reset(token)


def delete(rows: Rows) -> Deletion:
    try:
        with _background_set_to(False) as background:  # What a receiver deletes is not part of the request.
            deletion = rows.trash.delete(rows.table, **rows.selection(), **current_actor(), background=background)
    except NotFound:  # To Django, deleting a row that is gone is no error.
        return Deletion(None, rows.table, {})
    if deletion.id:
        rows.note_change(deletion.stamp)
        record_deletion(rows.alias, deletion)
    return deletion


def preview_delete(target: Any) -> Plan:
    """Count what deleting an instance or a queryset would take, unlink or be blocked by."""
    rows = Rows(target)
    return rows.trash.preview(rows.table, **rows.selection())


def restore(target: Any, *, with_parents: bool = False, partial: bool = False) -> Restoration:
    """Bring back an instance, or the deleted rows of a queryset, with what was deleted along with them."""
    rows = Rows(target)
    keys = (rows if rows.instance is not None else Rows(_deleted_among(target), rows.alias)).keys()
    restoration = (
        rows.trash.restore_row(rows.table, keys, with_parents=with_parents, partial=partial)
        if keys
        else Restoration({})
    )
    rows.note_change(None)
    return restoration


def preview_erase(target: Any, *, pick: Pick = None) -> Plan:
    """Count what erasing an instance or a queryset would destroy, blank and keep."""
    rows = Rows(target)
    return rows.trash.preview_erase(rows.table, rows.keys(), pick=_pick(rows, pick))


def erase(target: Any, *, pick: Pick = None, reason: str | None = None, background: bool = False) -> Erasure | None:
    """Destroy an instance or a queryset with all that cascades from it, live or deleted. None if there is no row."""
    rows = Rows(target)
    erasure = None
    if keys := rows.keys():
        actor: dict[str, Any] = current_actor() | ({} if reason is None else {"reason": reason})
        erasure = rows.trash.erase(rows.table, keys, pick=_pick(rows, pick), **actor, background=background)
    rows.note_change(None)
    if rows.instance is not None:
        rows.instance.pk = None
    return erasure


def export(target: Any, *, pick: Pick = None, out: Any = None) -> Export:
    """Return what is held about an instance or a queryset, or write it to `out` as a zip."""
    rows = Rows(target)
    return rows.trash.export(rows.table, rows.keys(), pick=_pick(rows, pick), out=out)


def _pick(rows: Rows, pick: Pick) -> Pick:
    """A queryset's rows are in their table. An instance may be older than the row that now has its key."""
    return CURRENT if pick is None and rows.instance is None else pick


def _deleted_among(queryset: Any) -> Any:
    model = queryset.model
    if not deleted_at_of(model):
        raise UsageError(
            f"A queryset of {model._meta.label} cannot hold deleted rows, since they leave its table. "
            f"Name one by its key: restore({model.__name__}(pk=...))."
        )
    can_filter = not queryset.query.is_sliced and not queryset.query.combinator
    return queryset.filter(deleted_at__isnull=False) if can_filter else queryset
