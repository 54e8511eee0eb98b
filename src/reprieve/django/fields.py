"""The column that marks a deleted row."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

MARKER = "deleted_at"


class DeletedAtField(models.DateTimeField):
    """The stamp of the deletion that holds a row. Its class is how a migration knows that a table marks."""

    # update_or_create() writes every field that has a pre_save of its own.
    pre_save = models.Field.pre_save

    def get_db_converters(self, connection: Any) -> list[Any]:
        return [*super().get_db_converters(connection), *([_from_utc] if _reads_local_time(connection) else [])]

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> Any:
        value = value if prepared else self.get_prep_value(value)
        if isinstance(value, datetime) and _reads_local_time(connection):
            aware = value if timezone.is_aware(value) else value.replace(tzinfo=timezone.get_default_timezone())
            value = aware.astimezone(UTC).replace(tzinfo=None)
        return super().get_db_prep_value(value, connection, prepared=True)


def marker_of(model: Any) -> DeletedAtField | None:
    """Return the marker in a model's own table. The model may be one of a migration's."""
    fields = model._meta.concrete_model._meta.local_fields
    return next((field for field in fields if isinstance(field, DeletedAtField)), None)


def as_field_value(stamp: datetime) -> datetime:
    """Return an aware time as Django would load it."""
    return stamp if settings.USE_TZ else timezone.make_naive(stamp, timezone.get_default_timezone())


def _reads_local_time(connection: Any) -> bool:
    """Stamps are UTC, but where a column has no zone Django takes its value to be in the connection's."""
    return not connection.features.supports_timezones and connection.timezone_name != "UTC"


def _from_utc(value: datetime | None, *_: Any) -> datetime | None:
    return value and as_field_value(value.replace(tzinfo=UTC))
