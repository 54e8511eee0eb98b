"""Tables that are gone. What is stored for one stays while a deletion needs it: it may only have been renamed."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from reprieve.results import Step
from reprieve.sql.install.installer import render
from reprieve.sql.install.statements import drop_table, has_rows, is_restorable
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.catalog import Catalog, TableRecord
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage.held_rows import holds_on, with_held_rows
from reprieve.sql.storage.missing_tables import records_of_missing_tables


class MissingTables:
    """Takes out of `catalog` the tables that nothing needs any more, and those `given_up` that no hold covers."""

    def __init__(self, context: VerbContext, catalog: Catalog, given_up: Collection[str]) -> None:
        self._context, self._catalog = context, catalog
        gone = [name for name in catalog.tables if name not in context.schema.stores]
        self._held = {name: holds for name in gone if name in given_up and (holds := holds_on(context, name))}
        self._held |= {name: "one of its rows" for name in (with_held_rows(context) if gone else ()) if name in gone}
        given_up = set(given_up) - self._held.keys()
        self.with_rows = [name for name in gone if name not in given_up and self._has_deleted_rows(name)]
        """Those that a deletion holds rows of. The others that stay have only unlink records."""
        self._visible = self._unfiltered() if gone else []
        with_due_records = {
            each.records.store.name
            for each in records_of_missing_tables(context, self._visible, catalog)
            if each.any_due
        }
        self._abandoned: dict[str, TableRecord] = {
            name: catalog.tables.pop(name)
            for name in gone
            if name in given_up or name not in {*self.with_rows, *with_due_records, *self._held}
        }

    def pruning_steps(self) -> Iterator[Step]:
        """Read and write by the names that tables and columns have now, so this has to come before other steps."""
        for each in records_of_missing_tables(self._context, self._visible, self._catalog):
            if (statement := each.pruning()) is not None:
                description = f"Drop the unlink records of {each.records.store.name} that no restore could use"
                yield Step(description, (render(self._context, statement),))

    def dropping_steps(self) -> Iterator[Step]:
        internal, dialect = self._context.schema.reflected.internal, self._context.dialect
        for name, holds in self._held.items():
            yield Step(f"Keep the trash of {name} while {holds} is on legal hold")
        for name, record in self._abandoned.items():
            infos = [internal[table] for table in (record.trash, record.unlinks) if table in internal]
            yield Step(f"Drop the trash of {name}, which is gone", tuple(drop_table(dialect, each) for each in infos))

    def _unfiltered(self) -> list[TableStore]:
        """Leave out the tables under a row policy: a deleted parent that it hides would look purged."""
        stores = self._context.schema.installed
        hiding = self._context.dialect.filtered_tables(self._context, [store.info for store in stores])
        return [store for store in stores if store.info not in hiding]

    def _has_deleted_rows(self, name: str) -> bool:
        trash = self._context.schema.reflected.internal.get(self._catalog.tables[name].trash)
        return has_rows(self._context, trash) or is_restorable(self._context, name)
