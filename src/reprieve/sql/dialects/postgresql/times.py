"""Read the times that PostgreSQL can hold and Python cannot: infinity, BC, years past 9999, and 24:00."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

OIDS = {"date": 1082, "time": 1083, "timestamp": 1114, "timestamptz": 1184, "interval": 1186, "timetz": 1266}
TEXT: Any = 0


@contextmanager
def any_time_readable(driver: Any) -> Iterator[None]:
    """Have psycopg give such a value as text, in arrays and ranges too. It takes that text back as the same value."""
    adapters: Any = getattr(driver, "adapters", None)
    loaders = {oid: adapters.get_loader(oid, TEXT) for oid in OIDS.values()} if adapters else {}
    for oid, strict in loaders.items():
        adapters.register_loader(oid, with_text_fallback(strict))
    try:
        yield
    finally:  # The connection may be the application's.
        for oid, strict in loaders.items():
            adapters.register_loader(oid, strict)


@lru_cache(maxsize=64)
def with_text_fallback(strict: Any) -> Any:
    """Wrap one of psycopg's loader classes. The compiled ones cannot be subclassed."""
    from psycopg import DataError
    from psycopg.adapt import Loader

    class WithTextFallback(Loader):
        timezone = getattr(strict, "timezone", None)  # Django looks for this on a connection's loader.

        def __init__(self, oid: int, context: Any = None) -> None:
            self._load = strict(oid, context).load

        def load(self, data: Any) -> Any:
            try:
                return self._load(data)
            except DataError:
                return bytes(data).decode()

    return WithTextFallback
