"""Have validation and `get_or_create()` take account of deleted rows."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, connections
from django.db.models import ForeignKey, QuerySet
from django.db.models.utils import resolve_callables

from reprieve.django.fields import deleted_at_of
from reprieve.django.internals import patch
from reprieve.django.internals.orm import unique_field_sets
from reprieve.django.internals.visibility import with_deleted
from reprieve.django.models import SoftDeleteModel
from reprieve.django.tables import keeps
from reprieve.django.uniqueness import taken_error

if any(connections[alias].vendor == "postgresql" for alias in connections):  # Only then is there a driver to import.
    from django.contrib.postgres.constraints import ExclusionConstraint

    @patch(ExclusionConstraint, "validate")
    def _exclude_as_the_database_does(original: Any, constraint: Any, model: Any, *args: Any, **kwargs: Any) -> None:
        """Such a constraint covers deleted rows too, unless its own condition leaves them out."""
        if deleted_at_of(model):
            model = SimpleNamespace(_meta=model._meta, _default_manager=with_deleted(model._default_manager.all()))
        original(constraint, model, *args, **kwargs)


@patch(ForeignKey, "validate")
def _let_a_kept_row_stay_valid(original: Any, field: Any, value: Any, instance: Any) -> None:
    """A kept row may go on referring to its deleted parent."""
    try:
        original(field, value, instance)
    except ValidationError as error:
        if not (error.code == "invalid" and keeps(field) and instance is not None and not instance._state.adding):
            raise
        stored = with_deleted(field.model._base_manager.using(instance._state.db))
        if not stored.filter(pk=instance.pk, **{field.attname: value}).exists():
            raise


@patch(QuerySet, "get_or_create")
def _name_the_deleted_row(original: Any, queryset: Any, defaults: Any = None, **kwargs: Any) -> Any:
    try:
        return original(queryset, defaults, **kwargs)
    except IntegrityError as error:
        model = queryset.model
        if issubclass(model, SoftDeleteModel):
            wanted = model(**dict(resolve_callables(queryset._extract_model_params(defaults, **kwargs))))
            for owner, names in unique_field_sets(wanted, include_meta_constraints=True):
                if taken := taken_error(wanted, owner, names, queryset.db):
                    raise IntegrityError(taken.message) from error
        raise
