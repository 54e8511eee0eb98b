"""The events that wait to be acknowledged. They belong to the whole database, so no tenant sees them."""

from __future__ import annotations

from collections.abc import Collection

from reprieve.results import Event, Page
from reprieve.web.access import Action
from reprieve.web.service import PAGE, ConsoleService
from reprieve.web.targets import NothingSelected


def pending(service: ConsoleService, limit: int = PAGE, after: str | None = None) -> Page[Event]:
    page = service.unscoped(Action.VIEW).events(limit=limit, after=after)
    return Page(tuple(map(service.masks.event, page)), page.next)


def to_acknowledge(service: ConsoleService, ids: Collection[int]) -> set[int]:
    """Acknowledging destroys the last record of what is left to clean up, so it takes the permission to erase."""
    service.unscoped(Action.ERASE)
    if not ids:
        raise NothingSelected
    return set(ids)


def acknowledge(service: ConsoleService, ids: Collection[int]) -> int:
    return service.trash.acknowledge(to_acknowledge(service, ids))
