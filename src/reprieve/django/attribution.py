"""Who deletes, why, and for which tenant."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from reprieve.results import Deletion


@dataclass(frozen=True)
class Act:
    """The values given to `acting`, and the lists that the blocks around it have yielded."""

    values: dict[str, Any] = field(default_factory=dict)
    records: tuple[list[tuple[str, Deletion]], ...] = ()

    def resolved(self, *names: str) -> dict[str, Any]:
        return {name: _identify(self.values.get(name)) for name in names}


_current = ContextVar("reprieve_act", default=Act())  # noqa: B039
current_act = _current.get


@contextmanager
def acting(
    *, by: object = None, reason: str | None = None, scope: object = None
) -> Iterator[list[tuple[str, Deletion]]]:
    """Attribute the deletes in a block, and yield a list that gains the database alias and the `Deletion` of each.

    A model instance is recorded as its primary key, and a function is called at each delete. What is left out stays
    as an outer block set it.
    """
    outer = current_act()
    given = {name: value for name, value in {"by": by, "reason": reason, "scope": scope}.items() if value is not None}
    made: list[tuple[str, Deletion]] = []
    token = _current.set(Act({**outer.values, **given}, (*outer.records, made)))
    try:
        yield made
    finally:
        _current.reset(token)


def _identify(value: Any) -> Any:
    value = value() if callable(value) else value
    return getattr(value, "pk", value)
