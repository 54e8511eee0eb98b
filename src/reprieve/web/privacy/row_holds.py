"""The legal holds on rows that one person may see, place and lift."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from reprieve.results import Page, Row, RowHold, RowRef
from reprieve.web.access import Action
from reprieve.web.service import ConsoleService
from reprieve.web.targets import RowsToDelete


def holds(service: ConsoleService, table: str | None = None, key: Any = None) -> list[RowHold]:
    """List the holds that rows have or had: all, those of a table, or those of one row."""
    service.require(Action.VIEW, Action.HOLD)
    table = table and service.graph.table(table).name
    if table and key is not None:
        _, key = service.table_and_key(table, key)
    return _shown(service, service.trash.row_holds(table, key))


def held_among(service: ConsoleService, table: str, page: Page[Row]) -> list[RowRef]:
    """Name the rows of a page that have a hold of their own."""
    keys = [row.ref.key for row in page if None not in row.ref.key.values()]
    if not (keys and service.has_keys(table)):
        return []
    return [service.masks.ref(each.row) for each in service.trash.row_holds(table, keys) if each.in_force]


def hold(service: ConsoleService, table: str, key: Any, reason: str) -> list[RowHold]:
    service.require(Action.HOLD)
    found, key = service.table_and_key(table, key)
    service.require_own_row(found, key)
    placed = service.trash.hold_row(found.name, key, reason.strip(), by=service.grant.actor, scope=service.scope)
    return _shown(service, placed)


def to_release(service: ConsoleService, table: str, key: Any, chosen: Collection[int]) -> list[RowHold]:
    service.require(Action.HOLD)
    return service.releasable(holds(service, table, key), chosen, "That row")


def release(service: ConsoleService, table: str, key: Any, chosen: Collection[int]) -> list[RowHold]:
    found, key = service.table_and_key(table, key)
    lifted: list[RowHold] = []
    for each in to_release(service, table, key, chosen):
        lifted += service.trash.release_row(found.name, key, hold=each.number, by=service.grant.actor)
    return _shown(service, lifted)


def name_of(service: ConsoleService, table: str, key: Any) -> RowRef:
    """Name a live row, by its label too if this person may see it."""
    found, key = service.table_and_key(table, key)
    page = service.first_rows(RowsToDelete(table, [key]), 1)
    return page[0].ref if page else RowRef(found.name, key)


def _shown(service: ConsoleService, found: Iterable[RowHold]) -> list[RowHold]:
    found = service.shown_holds(found)
    visible = service.visible_refs([each.row for each in found])
    return [replace(each, row=service.masks.ref(each.row)) for each, seen in zip(found, visible, strict=True) if seen]
