"""Keep saves and upserts from reviving a row, and keep validation in step with the unique indexes."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import IntegrityError, router
from django.db.models import Model, QuerySet, UniqueConstraint
from django.db.models.sql.compiler import SQLInsertCompiler
from django.utils import timezone

from reprieve.django.fields import MARKER, DeletedAtField, marker_of
from reprieve.django.links import project_reach, table_of
from reprieve.django.models import SoftDeleteModel
from reprieve.django.trashes import get_trash
from reprieve.django.verbs import Rows
from reprieve.django.visibility import with_deleted
from reprieve.django.wrapping import around
from reprieve.errors import NotFound, NotInstalled, UnknownTable, UsageError


@around(Model, "_do_update")
def _save_without_reviving(
    original: Any, instance: Any, base: Any, using: str, key: Any, values: Any, *rest: Any
) -> Any:
    loaded = not instance._state.adding
    if isinstance(instance, SoftDeleteModel):
        values = [value for value in values if not isinstance(value[0], DeletedAtField)]
        # A new instance with a deleted row's key has to collide with that row, not vanish into it.
        base = with_deleted(base) if loaded or instance.__dict__.get(MARKER) else base
    updated = original(instance, base, using, key, values, *rest)
    if not updated and loaded and _has_moved(instance, using):  # Django would now insert it again.
        raise IntegrityError(f"{instance._meta.label} {instance.pk} has been deleted. Restore it before saving it.")
    return updated


def _has_moved(instance: Any, using: str) -> bool:
    if type(instance).__module__ != "__fake__" and table_of(instance) in project_reach().connected:
        with suppress(NotFound, NotInstalled, UnknownTable):
            rows = Rows(instance, using)
            return bool(rows.trash.preview(rows.table, rows.keys()).already_deleted)
    return False


@around(Model, "save_base")
def _refuse_a_marker_set_by_hand(original: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
    """A save never writes the marker, and code that counts on that write must not be left to think it happened."""
    if isinstance(instance, SoftDeleteModel) and not instance._state.adding and _set_by_hand(instance, **kwargs):
        raise UsageError(f"save() does not write {instance._meta.label}.{MARKER}. Call delete() or restore() instead.")
    return original(instance, *args, **kwargs)


def _set_by_hand(instance: Any, using: str | None = None, update_fields: Any = None, **_: Any) -> bool:
    stamp = instance.__dict__.get(MARKER)
    if not stamp and MARKER not in (update_fields or ()):
        return False
    using = using or router.db_for_write(type(instance), instance=instance)
    row = with_deleted(instance._meta.base_manager.using(using).filter(pk=instance.pk))
    if not stamp:  # Django fills in update_fields itself when some fields are deferred.
        return not instance.get_deferred_fields() and bool(row.filter(**{f"{MARKER}__isnull": False}).exists())
    if not row.filter(**{f"{MARKER}__isnull": True}).exists():
        return False
    # The row is live. If a deletion gave the instance this stamp, it has been restored since.
    stamp = stamp if timezone.is_aware(stamp) else timezone.make_aware(stamp, timezone.get_default_timezone())
    return not get_trash(using).deletions(since=stamp, until=stamp + timedelta(microseconds=1), state=None)


@around(SQLInsertCompiler, "as_sql")
def _upsert_live_rows(original: Any, compiler: Any) -> Any:
    query = compiler.query
    if not query.update_fields or not marker_of(query.model):
        return original(compiler)
    kept = [field for field in query.update_fields if not isinstance(field, DeletedAtField)]
    if not kept:
        raise UsageError(f"An upsert does not write {MARKER}. Call restore() on the deleted rows instead.")
    query.update_fields = kept
    # A partial index is a conflict target only if its predicate is repeated. A whole one matches either way.
    live = f") WHERE {compiler.connection.ops.quote_name(MARKER)} IS NULL DO UPDATE SET "
    return [(live.join(sql.rsplit(") DO UPDATE SET ", 1)), params) for sql, params in original(compiler)]


@around(Model, "_perform_unique_checks")
def _check_values_that_deleted_rows_keep(original: Any, instance: Any, checks: Any) -> Any:
    errors = original(instance, checks)
    for model, names in checks if isinstance(instance, SoftDeleteModel) else ():
        if error := _held_error(instance, model, names):
            errors.setdefault(names[0] if len(names) == 1 else NON_FIELD_ERRORS, []).append(error)
    return errors


@around(UniqueConstraint, "validate")
def _validate_values_that_deleted_rows_keep(
    original: Any, constraint: Any, model: Any, instance: Any, exclude: Any = None, **kwargs: Any
) -> None:
    original(constraint, model, instance, exclude=exclude, **kwargs)
    plain = constraint.fields and not constraint.condition and not set(constraint.fields) & set(exclude or ())
    if plain and isinstance(instance, SoftDeleteModel) and (error := _held_error(instance, model, constraint.fields)):
        raise error


@around(QuerySet, "get_or_create")
def _name_the_deleted_rival(original: Any, queryset: Any, defaults: Any = None, **kwargs: Any) -> Any:
    try:
        return original(queryset, defaults, **kwargs)
    except IntegrityError as error:
        model = queryset.model
        if issubclass(model, SoftDeleteModel):
            wanted = model(**queryset._extract_model_params(defaults, **kwargs))
            for owner, names in wanted._get_unique_checks(include_meta_constraints=True)[0]:
                if rival := _deleted_holder(wanted, owner, names, queryset.db):
                    raise IntegrityError(_held_message(rival, names)) from error
        raise


def _held_error(instance: Any, model: Any, names: Iterable[str]) -> ValidationError | None:
    rival = _deleted_holder(instance, model, names, router.db_for_write(type(instance), instance=instance))
    return None if rival is None else ValidationError(_held_message(rival, names), code="unique")


def _held_message(rival: Any, names: Iterable[str]) -> str:
    subject = f"The deleted {rival._meta.verbose_name} {rival.pk}"
    return f"{subject} still holds this {' and '.join(names)}. Restore or erase it, or choose another."


def _deleted_holder(instance: Any, model: Any, names: Iterable[str], using: str) -> Any:
    """Find the deleted row that keeps a value from use, as it does under a key or an index that is not live-only."""
    fields = [model._meta.get_field(name) for name in names]
    values = {field.attname: getattr(instance, field.attname) for field in fields if not field.generated}
    editing = not instance._state.adding
    if len(values) < len(fields) or None in values.values() or (editing and fields == list(model._meta.pk_fields)):
        return None
    if not marker_of(model):
        return None
    rivals = with_deleted(model._base_manager.using(using)).filter(**values, **{f"{MARKER}__isnull": False})
    rival = (rivals.exclude(pk=instance._get_pk_val(model._meta)) if editing else rivals).first()
    if rival is None:
        return None
    backend: Any = get_trash(using).backend
    indexes = backend.run(lambda work: work.schema.store(table_of(model)).shape.indexes, installed=False)
    columns = {field.column for field in fields}
    return rival if any(i.unique and not i.predicate and set(i.columns) == columns for i in indexes) else None
