"""What a model can say about privacy: which foreign keys keep their rows, and which fields are personal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import FieldDoesNotExist
from django.db.models import PROTECT

from reprieve.errors import ConfigError


def KEEP(collector: Any, field: Any, sub_objs: Any, using: str) -> None:
    """An `on_delete` that leaves the rows live, still referring to their deleted parent.

    Where Django deletes for good, as in a migration, it protects the parent instead.
    """
    PROTECT(collector, field, sub_objs, using)


KEEP.__module__ = "reprieve.django"  # Migrations import it from there.


def personal_fields(model: Any) -> dict[Any, Any]:
    """Return the fields that a model's `TrashMeta.personal` names, with their replacements."""
    stated = getattr(getattr(model, "TrashMeta", None), "personal", ())
    named = stated if isinstance(stated, Mapping) else dict.fromkeys([stated] if isinstance(stated, str) else stated)
    found = {}
    for name, replacement in named.items():
        try:
            field = model._meta.get_field(name)
        except FieldDoesNotExist:
            field = None
        if not getattr(field, "column", None):
            raise ConfigError(f"TrashMeta.personal names {name!r}, and {model._meta.label} has no such column.")
        if not isinstance(replacement, str | int | float | None):
            raise ConfigError(f"The replacement for {model._meta.label}.{name} has to be text, a number or None.")
        found[field] = replacement
    return found
