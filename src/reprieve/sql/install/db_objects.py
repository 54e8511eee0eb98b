"""Compare the triggers, views and policies that should be there with those that are."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator

from reprieve.core.wording import listed
from reprieve.results import Step
from reprieve.sql.dialects.naming import fit_name, versioned
from reprieve.sql.dialects.reflected import TableInfo
from reprieve.sql.install.installer import DbObject, Inventory
from reprieve.sql.install.target import InstallTarget
from reprieve.sql.schema.catalog_copy import STEM, write_copy
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.reading import Schema
from reprieve.sql.schema.settings import TableSettings
from reprieve.sql.storage.key_sets import chunks

_DROPS_PER_STEP = 500
_COPIES = {
    "postgresql": "CREATE FUNCTION reprieve.{name}() RETURNS text LANGUAGE sql AS $$SELECT '{text}'$$",
    "mysql": "CREATE TRIGGER {name} BEFORE DELETE ON {table} FOR EACH ROW DO '{text}'",
    "sqlite": "CREATE TRIGGER {name} BEFORE DELETE ON {table} BEGIN SELECT '{text}'; END",
}
"""By `Dialect.name`, an object that does nothing but hold some text."""


def view_of(store: TableStore) -> TableInfo:
    name = fit_name(f"active_{store.info.table}")
    return TableInfo(name, store.info.schema, name)


def name_is_taken(inventory: Inventory, view: TableInfo) -> bool:
    return (view.schema, view.table.lower()) in inventory.names_in_use


def wants_view(schema: Schema, store: TableStore) -> bool:
    kept = bool(store.record and store.record.keeps_view)
    return bool(store.deleted_at) and schema.catalog.views and (kept or not store.adopted)


def _wanted(target: InstallTarget, inventory: Inventory) -> Iterator[DbObject]:
    installer = target.installer
    db_objects = list(installer.db_objects(target.schema))
    yield from db_objects
    with_views = set() if target.current.revision else {found.table for found in inventory.found if found.is_view}
    for store in target.stores:
        if store.record and store.adopted and store.name in with_views and target.catalog.views:
            store.record.keeps_view = True
        if (
            wants_view(target.schema, store)
            and installer.supports_views
            and not name_is_taken(inventory, view_of(store))
        ):
            yield installer.view(store, view_of(store))
    # MySQL may allow triggers only to a superuser, so they are not asked for just to say that nothing was chosen.
    if db_objects or any(
        record.managed or record.settings != TableSettings() for record in target.catalog.tables.values()
    ):
        yield _catalog_copy(target)


def _catalog_copy(target: InstallTarget) -> DbObject:
    dialect, text = target.context.dialect, write_copy(json.loads(target.catalog.encode()))
    name, catalog = versioned(STEM, text), dialect.internal_table("catalog")
    statement = _COPIES[dialect.name].format(name=name, table=dialect.qualified(catalog), text=text)
    purpose = "a copy of what install records, for dumps without data"
    return DbObject(name, None if dialect.internal_schema else catalog.name, (statement,), purpose)


class DbObjects:
    """The `missing` and the `stale` objects. The tables that are to be `rebuilt` will lose their triggers."""

    def __init__(self, target: InstallTarget, rebuilt: Iterable[str]) -> None:
        self.target = target
        inventory, rebuilt = target.installer.inventory(), set(rebuilt)
        wanted = {db_object.name: db_object for db_object in _wanted(target, inventory)}
        self.stale = [found for found in inventory.found if found.name not in wanted or found.table in rebuilt]
        present = {found.name for found in inventory.found} - {found.name for found in self.stale}
        self.missing = [db_object for name, db_object in wanted.items() if name not in present]
        if target.request.catching_up:
            noticeable = target.installer.is_noticeable
            self.stale = [each for each in self.stale if not noticeable(each) or self._is_broken(each)]
            self.missing = [each for each in self.missing if not noticeable(each)]

    def _is_broken(self, view: DbObject) -> bool:
        """Tell whether a view has lost its table, on a database that then refuses to alter others."""
        tables = (self.target.context.dialect.quote(info.table) for info in self.target.reflected.tables.values())
        return view.blocks_storage and not any(f"{table} AS {view.name}" in view.source for table in tables)

    def before_storage(self) -> Iterator[Step]:
        yield from dropping("Drop outdated triggers and views", [each for each in self.stale if each.blocks_storage])

    def after_storage(self) -> Iterator[Step]:
        tables: dict[str | None, tuple[list[DbObject], list[DbObject]]] = defaultdict(lambda: ([], []))
        for db_object in self.missing:
            tables[db_object.table][1].append(db_object)
        for db_object in self.stale:
            if not db_object.blocks_storage:
                tables[db_object.table][0].append(db_object)
        unused, shared = tables.pop(None, ([], []))
        if shared:
            yield Step("Create the functions that triggers and policies call", tuple(_statements(shared)))
        for table, (old, new) in tables.items():
            info = self.target.reflected.tables.get(table or "")
            purposes = dict.fromkeys(db_object.purpose for db_object in new)
            description = (
                f"Add to {table}: {listed(purposes)}"
                if new
                else f"Drop outdated triggers, views or policies of {table}"
            )
            if statements := self.target.installer.replace_objects(info, _statements(old), _statements(new)):
                yield Step(description, tuple(statements))
        yield from dropping("Drop outdated functions", unused)


def dropping(description: str, db_objects: Iterable[DbObject]) -> Iterator[Step]:
    """Drop objects in groups, since a server has room for only so many locks."""
    for group in chunks(sorted(db_objects, key=lambda db_object: db_object.table is None), _DROPS_PER_STEP):
        if statements := _statements(group):
            yield Step(description, tuple(statements))


def drop_by_table(db_objects: Iterable[DbObject]) -> Iterator[Step]:
    """Drop objects a table at a time, so that no step waits for one table while it holds another."""
    tables = defaultdict(list)
    for db_object in db_objects:
        tables[db_object.table].append(db_object)
    shared = tables.pop(None, [])
    for table, found in tables.items():
        yield from dropping(f"Drop reprieve's triggers and views on {table}", found)
    yield from dropping("Drop reprieve's functions", shared)


def _statements(db_objects: Iterable[DbObject]) -> list[str]:
    return [statement for db_object in db_objects for statement in db_object.statements]
