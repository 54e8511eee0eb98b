"""The base class, its managers, and the model that gives the admin's trash its permissions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar

from asgiref.sync import sync_to_async
from django.db import models
from django.db.models.signals import class_prepared, pre_save
from django.dispatch import receiver

from reprieve.core.attribution import acting
from reprieve.core.reused_keys import Pick
from reprieve.django import verbs
from reprieve.django.fields import (
    DELETED_AT,
    DeletedAtField,
    assigned_by_hand,
    deleted_at_names,
    deleted_at_of,
    forget_assignment,
)
from reprieve.django.internals.orm import is_historical, set_default_manager, unique_field_sets
from reprieve.django.internals.visibility import with_deleted
from reprieve.django.uniqueness import also_among_deleted_rows
from reprieve.errors import UsageError
from reprieve.results import Erasure, Plan, Restoration

MARKING_TABLES: set[str] = set()
"""The `db_table` of each soft-deletable model. Every query looks its tables up here."""


def _changes_rows(method: Any) -> Any:
    """Keep a method from templates and managers, as `delete` is, so that `objects.erase()` cannot empty a table."""
    method.alters_data = method.queryset_only = True
    return method


@contextmanager
def _own_options(options: dict[str, Any]) -> Iterator[None]:
    """Take out of a `delete()`'s options those that Django does not know, and apply them to the block."""
    actor = acting(**{name: options.pop(name, None) for name in ("by", "reason", "scope")})
    with actor, verbs.in_background() if options.pop("background", False) else nullcontext():
        yield


class TrashVerbs:
    """What an instance and a queryset have in common. Projects' migrations name this class among a model's bases."""

    @_changes_rows
    def delete(self, *args: Any, **kw: Any) -> Any:
        """Delete as Django does, but into the trash. It also takes `by`, `reason`, `scope` and `background`."""
        with _own_options(kw):
            return super().delete(*args, **kw)  # type: ignore[misc]

    @_changes_rows
    async def adelete(self, *args: Any, **kw: Any) -> Any:
        with _own_options(kw):
            return await super().adelete(*args, **kw)  # type: ignore[misc]

    @_changes_rows
    def restore(self, *, with_parents: bool = False, partial: bool = False) -> Restoration:
        """Bring back these rows, and those that were deleted along with them."""
        return verbs.restore(self, with_parents=with_parents, partial=partial)

    @_changes_rows
    async def arestore(self, *, with_parents: bool = False, partial: bool = False) -> Any:
        return await sync_to_async(self.restore)(with_parents=with_parents, partial=partial)

    @_changes_rows
    def erase(self, *, pick: Pick = None, reason: str | None = None, background: bool = False) -> Erasure | None:
        """Destroy these rows and all that cascades from them, live or deleted. This cannot be undone."""
        return verbs.erase(self, pick=pick, reason=reason, background=background)

    @_changes_rows
    async def aerase(self, *, pick: Pick = None, reason: str | None = None, background: bool = False) -> Any:
        return await sync_to_async(self.erase)(pick=pick, reason=reason, background=background)

    def preview_delete(self) -> Plan:
        """Count what `delete` would take, unlink or be blocked by."""
        return verbs.preview_delete(self)

    def preview_erase(self, *, pick: Pick = None) -> Plan:
        """Count what `erase` would destroy."""
        return verbs.preview_erase(self, pick=pick)


class SoftDeleteQuerySet(TrashVerbs, models.QuerySet):  # type: ignore[type-arg]
    """Adds the verbs. Any other queryset class hides deleted rows and deletes into the trash just the same."""


class SoftDeleteManager(models.Manager.from_queryset(SoftDeleteQuerySet)):  # type: ignore[misc]
    """Live rows."""


class AllObjectsManager(SoftDeleteManager):
    """Live and deleted rows."""

    def get_queryset(self) -> Any:
        return with_deleted(super().get_queryset())


class DeletedObjectsManager(AllObjectsManager):
    """Deleted rows."""

    def get_queryset(self) -> Any:
        return super().get_queryset().filter(deleted_at__isnull=False)


class SoftDeleteModel(TrashVerbs, models.Model):
    """A model whose deleted rows stay in its table, hidden, until they are restored or purged."""

    deleted_at = DeletedAtField(null=True, blank=True, editable=False)

    objects: ClassVar[Any] = SoftDeleteManager()
    all_objects: ClassVar[Any] = AllObjectsManager()
    deleted_objects: ClassVar[Any] = DeletedObjectsManager()

    class Meta:
        abstract = True

    def refresh_from_db(self, using: str | None = None, fields: Any = None, from_queryset: Any = None) -> None:
        if from_queryset is None:
            from_queryset = with_deleted(type(self)._base_manager.db_manager(hints={"instance": self}).all())
        super().refresh_from_db(using=using, fields=fields, from_queryset=from_queryset)
        if fields is None or DELETED_AT in fields:
            forget_assignment(self)

    def validate_unique(self, exclude: Any = None) -> None:
        with also_among_deleted_rows(self, unique_field_sets(self, exclude=exclude)):
            super().validate_unique(exclude=exclude)

    def validate_constraints(self, exclude: Any = None) -> None:
        field_sets = [
            (model, each.fields)
            for model, constraints in self.get_constraints()
            for each in constraints
            if isinstance(each, models.UniqueConstraint) and each.fields and not each.condition
            if set(each.fields).isdisjoint(exclude or ())
        ]
        with also_among_deleted_rows(self, field_sets):
            super().validate_constraints(exclude=exclude)


@receiver(class_prepared)
def _prepare(sender: Any, **_: Any) -> None:
    if issubclass(sender, SoftDeleteModel):
        pre_save.connect(_refuse_deleted_at_set_by_hand, sender)
        _hide_by_default(sender)
        if not sender._meta.proxy:
            _register_deleted_at(sender)
    elif not is_historical(sender):
        _make_copies_of_deleted_at_plain(sender)


def _refuse_deleted_at_set_by_hand(instance: Any, using: str, update_fields: Any, **_: Any) -> None:
    """A save never writes the `deleted_at`, so raise if the caller expects it to delete or restore the row."""
    # Django fills in update_fields itself when some fields are deferred.
    named = DELETED_AT in (update_fields or ()) and not instance.get_deferred_fields()
    if not instance._state.adding and (named or assigned_by_hand(instance)):
        row = with_deleted(instance._meta.base_manager.using(using).filter(pk=instance.pk))
        if row.filter(deleted_at__isnull=instance.deleted_at is not None).exists():
            label = instance._meta.label
            raise UsageError(f"save() does not write {label}.{DELETED_AT}. Call delete() or restore() instead.")


def _make_copies_of_deleted_at_plain(model: Any) -> None:
    """History and audit packages copy a model's fields. Taken for a mark, a copy would have their rows purged."""
    for name in deleted_at_names(model):
        field = model._meta.get_field(name)
        field.__class__ = models.DateTimeField
        field.db_column, field.column = None, name  # A multi-table child's `deleted_at` columns now share one table.


def _hide_by_default(model: Any) -> None:
    """A model's first own manager becomes the one that relations use, even if it only redefines `all_objects`."""
    options = model._meta
    first = options.managers[0]
    if options.default_manager is first and not options.default_manager_name and isinstance(first, AllObjectsManager):
        hiding = (manager.name for manager in options.managers if not isinstance(manager, AllObjectsManager))
        set_default_manager(model, next(hiding, None))


def _register_deleted_at(model: Any) -> None:
    inherited = len(deleted_at_names(model))
    if inherited and not deleted_at_of(model):
        # A multi-table child needs a `deleted_at` of its own: queries join its table without its parent's.
        own = DeletedAtField(null=True, blank=True, editable=False, db_column=DELETED_AT)
        model.add_to_class(f"{DELETED_AT}_{inherited}", own)
    if deleted_at_of(model):
        MARKING_TABLES.add(model._meta.db_table)


class _NoRows(models.Manager):  # type: ignore[type-arg]
    def get_queryset(self) -> Any:
        return super().get_queryset().none()


class Deletion(models.Model):
    """Stands for the ledger in the admin and in permissions. It has no table: `get_trash()` reads the ledger."""

    id = models.BigIntegerField(primary_key=True)

    objects = _NoRows()

    class Meta:
        managed = False
        base_manager_name = "objects"
        default_permissions = ("view",)
        permissions = (("restore_deletion", "Can restore deletion"), ("erase_deletion", "Can erase deletion"))
