"""Keep the values of keys in a job's JSON, so that the driver gets back exactly what it gave."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from reprieve.errors import Unsupported

_MICROSECOND = timedelta(microseconds=1)
# A datetime is also a date, so it comes first.
_FORMS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "bytes": (bytes | bytearray | memoryview, lambda value: value.hex(), bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "datetime": (datetime, datetime.isoformat, datetime.fromisoformat),
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, time.isoformat, time.fromisoformat),
    "interval": (timedelta, lambda value: value // _MICROSECOND, lambda number: number * _MICROSECOND),
    "address": (object, str, str),
}


class UnstorableValue(Unsupported):
    """A job cannot remember a value of this type."""


def encode(values: Iterable[Any]) -> list[Any]:
    return [value if isinstance(value, str | int | float | None) else _tagged(value) for value in values]


def decode(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(_FORMS[value[0]][2](value[1]) if isinstance(value, list) else value for value in values)


def _tagged(value: Any) -> list[Any]:
    for name, (kind, spell, _) in _FORMS.items():
        if isinstance(value, kind) and (kind is not object or type(value).__module__ == "ipaddress"):
            return [name, spell(value)]
    raise UnstorableValue(f"A job cannot store a value of type {type(value).__name__}. Do this without --background.")
