"""A model's table and references, in the back end's terms."""

from __future__ import annotations

from typing import Any

from django.db.models import ForeignKey

from reprieve.django.keeping import KEEP
from reprieve.graph import Rule

# By name, since the DB_ ones came with Django 6.1.
_RULES = {
    **dict.fromkeys(("CASCADE", "DB_CASCADE"), Rule.CASCADE),
    **dict.fromkeys(("PROTECT", "RESTRICT"), Rule.RESTRICT),
    **dict.fromkeys(("SET_NULL", "DB_SET_NULL", "SET_DEFAULT", "DB_SET_DEFAULT", "set_on_delete"), Rule.UNLINK),
    "DO_NOTHING": Rule.IGNORE,
}


def table_name(db_table: str) -> str:
    """Spell a table as the back end does: `"sales"."order"` is `sales.order`."""
    return db_table.replace('"', "").replace("`", "")


def table_of(model: Any) -> str:
    return table_name(model._meta.db_table)


def concrete(model: Any) -> Any:
    """Return the model whose table a model or an instance uses."""
    return model._meta.concrete_model


def on_delete_of(field: Any) -> Any:
    """Return a field's `on_delete`, without the wrapper that django-polymorphic puts around it."""
    handler = field.remote_field.on_delete
    return handler.action if type(handler).__module__ == "polymorphic.deletion" else handler


def rule_of(field: Any) -> Rule | None:
    """Return None for an `on_delete` of the project's own, which could do anything."""
    if (handler := on_delete_of(field)) is KEEP:
        return Rule.KEEP
    return _RULES.get(handler.__name__) if getattr(handler, "__module__", "") == "django.db.models.deletion" else None


def foreign_keys(model: Any) -> list[Any]:
    """Return the references in a model's own table."""
    fields = () if model._meta.proxy else model._meta.local_fields
    return [field for field in fields if isinstance(field, ForeignKey) and not isinstance(field.related_model, str)]


def generic_relations(model: Any) -> list[Any]:
    return [field for field in model._meta.private_fields if hasattr(field, "bulk_related_objects")]
