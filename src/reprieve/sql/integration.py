"""The SQL back end as the SQLAlchemy, Alembic and Django integrations use it. They import nothing else of `sql`.

Deletes and restores go through `Trash`. This module has what `Trash` does not offer: a look at the tables (`Snapshot`),
the steps of a migration (`Migrator`), and the few names that a framework needs to share a connection with the back end.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from reprieve.core.requests import InstallRequest
from reprieve.core.schema_change import SchemaChange
from reprieve.errors import UnknownTable, Unsupported
from reprieve.graph import Link, Way
from reprieve.results import Installation
from reprieve.sql.backend import SqlBackend
from reprieve.sql.dialects import dialect_for
from reprieve.sql.dialects.failures import translate
from reprieve.sql.dialects.mysql.reflection import LIVE_FLAG
from reprieve.sql.dialects.postgresql.times import with_text_fallback
from reprieve.sql.dialects.reflected import LIVE_ONLY_COMMENT, PREFIX, Index
from reprieve.sql.dialects.sending import sender_of
from reprieve.sql.dialects.values import RAW, STAMP, inline, raw
from reprieve.sql.observing import Observer
from reprieve.sql.observing.rows import Deleting, Destroying, Erasing, Returning, VerbRows
from reprieve.sql.queries.deleted_rows import DeletedRows
from reprieve.sql.running.actions import end_action
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import ENABLED_MODELS
from reprieve.sql.schema.catalog import FORMAT, Catalog
from reprieve.sql.schema.internal_tables import internal_tables
from reprieve.sql.schema.linking import DELETED_AT, DELETED_BY
from reprieve.sql.schema.model_settings import ModelSettings, add_to_config
from reprieve.sql.schema.places import MOVE, TableStore
from reprieve.sql.schema.reading import RUN_INSTALL, Schema

# Re-exported names. First the names of columns and indexes, then what a subclass of `SqlBackend` works with.
__all__ = ["DELETED_AT", "DELETED_BY", "LIVE_FLAG", "LIVE_ONLY_COMMENT", "DeletedRows", "Index"]
__all__ += [
    "ENABLED_MODELS",
    "RAW",
    "RUN_INSTALL",
    "Schema",
    "SqlBackend",
    "VerbContext",
    "end_action",
    "read_quickly",
    "sender_of",
    "translate",
    "with_text_fallback",
]
__all__ += ["Catalog", "Deleting", "Destroying", "Erasing", "Observer", "Returning", "VerbRows"]
__all__ += ["ModelSettings", "add_to_config"]


# Sharing a connection


def is_installed(connection: sa.Connection) -> bool:
    """Tell whether reprieve has tables in a database, which may be of a kind or a version that it does not support."""
    with suppress(Unsupported):
        catalog = dialect_for(connection.engine).internal_table("catalog")
        return sa.inspect(connection).has_table(catalog.table, catalog.schema)
    return False


def read_quickly(connection: sa.Connection, sql: str) -> Sequence[Any]:
    """Return the rows of a query that is run before each verb. It can share a round trip with BEGIN."""
    if not connection.in_transaction():
        connection.begin()
    return dialect_for(connection.engine).sender(connection).command(sql).rows


def autocommits(connection: sa.Connection) -> bool:
    """Tell whether each statement commits by itself, whatever SQLAlchemy believes."""
    return not dialect_for(connection.engine).in_transaction(connection)


def begin_writing(connection: sa.Connection) -> None:
    """Open the transaction now. SQLite's driver would wait for the first write."""
    dialect_for(connection.engine).begin(connection, True)


def read_locked(backend: SqlBackend, selects: Sequence[Any]) -> list[Any]:
    """Return the rows of all `selects`, locked as a delete would lock them."""
    return backend.run(lambda verb: [row for each in selects for row in verb.execute(verb.lock(each))], write=True)


# Looking at the tables


@dataclass(frozen=True)
class TableSummary:
    """One of the application's tables, and what `install` has done with it."""

    name: str
    """As `Trash` takes it: with its schema, unless that is the default one."""
    columns: frozenset[str]
    indexes: Sequence[Index]
    installed: bool
    managed: bool
    """It marks because the user said so, not merely because it has a `deleted_at`."""
    deleted_at: str | None
    """The column that marks its deleted rows. None if they move, or if it is not installed."""
    trash_columns: frozenset[str]
    needs_suspension: bool
    """Something that the user asked for, or that an earlier release installed, could block a migration of it."""

    @property
    def live_only_indexes(self) -> list[Index]:
        """The unique indexes that `install` has limited to live rows."""
        return [index for index in self.indexes if index.live_only]


class Snapshot:
    """The tables and what `install` has recorded, as `backend` last read them."""

    def __init__(self, backend: SqlBackend) -> None:
        self._schema = backend.run(lambda verb: verb.schema, installed=False)
        self.installed = bool(self._schema.revision)

    def tables(self) -> list[TableSummary]:
        return [self._summarize(store) for store in self._schema.stores.values()]

    def find(self, name: str) -> TableSummary | None:
        """Return the table that a statement would mean by this name, if there is one."""
        current = self._schema.reflected.current_schema
        with suppress(UnknownTable):
            store = self._schema.stores.get(f"{current}.{name}") or self._schema.store(name)
            if "." in name or store.name == name or store.info.schema in (None, current):
                return self._summarize(store)
        return None

    def was_installed(self, table: str) -> bool:
        """Tell whether the last install knew a table by this name. It may have been renamed or dropped since."""
        return table in self._schema.catalog.tables

    def excludes(self, table: str) -> bool:
        """Tell whether `install` was told to leave a table out."""
        return self._schema.catalog.excludes(table)

    def is_internal(self, name: str, kind: str) -> bool:
        """Tell whether a `schema`, a `table`, or an object of another kind is one of reprieve's."""
        internal_schema = self._schema.dialect.internal_schema
        if kind == "schema":
            return name == internal_schema
        return name.startswith(PREFIX) and not (kind == "table" and internal_schema)

    def recorded_links(self) -> tuple[list[Link], list[Link]]:
        """Return the links that the last install took from the models, and those that it took from the config."""
        catalog = self._schema.catalog
        return [each.link() for each in catalog.from_models], [each.link() for each in catalog.from_config]

    def recorded_settings(self) -> dict[str, Any]:
        """Return each table's section of the config, as the last install read it."""
        return {name: record.settings.as_config() for name, record in self._schema.catalog.tables.items()}

    def emptying_statements(self) -> list[str]:
        """Return the SQL that empties the ledger and every trash table, and leaves reprieve installed."""
        dialect, internal = self._schema.dialect, self._schema.reflected.internal
        shared = internal_tables(dialect).keys() - {"catalog"}
        emptied = (info for name, info in internal.items() if name.startswith(("trash_", "unlinks_")) or name in shared)
        return [f"DELETE FROM {dialect.qualified(info)};" for info in emptied]

    def _summarize(self, store: TableStore) -> TableSummary:
        trash = self._schema.reflected.internal.get(store.internal_table("trash").name) if store.record else None
        return TableSummary(
            name=store.name,
            columns=frozenset(store.info.columns),
            indexes=store.info.indexes,
            installed=store.record is not None,
            managed=bool(store.record and store.record.managed),
            deleted_at=store.deleted_at.name if store.deleted_at else None,
            trash_columns=frozenset(trash.columns if trash else ()),
            needs_suspension=self._needs_suspension(store),
        )

    def _needs_suspension(self, store: TableStore) -> bool:
        schema, catalog = self._schema, self._schema.catalog
        if schema.format < FORMAT or catalog.roles or catalog.catch_deletes:
            return True
        linked = [
            store,
            *(each.parent for each in schema.parents(store)),
            *(each.child for each in schema.children(store)),
        ]
        return any(each.record and (each.record.managed or each.record.keeps_view) for each in linked)


# Migrating


class Migrator:
    """Updates reprieve's objects for a migration, whose transaction `backend` joins. DDL may commit that."""

    def __init__(self, backend: SqlBackend) -> None:
        self._backend = backend
        self.supports_transactional_ddl = backend.dialect.supports_transactional_ddl

    def read(self) -> Snapshot:
        """Read the tables as they are now."""
        self._backend.forget_schema()
        return Snapshot(self._backend)

    def suspend(self, tables: Iterable[str] = ()) -> Installation:
        """Drop the views and triggers in the way of changing `tables`, or any table, until the next install."""
        return self._backend.install(InstallRequest(tuple(tables), suspend=True, may_commit=True))

    def install(
        self,
        change: SchemaChange,
        tables: Iterable[str] = (),
        *,
        or_else: Iterable[str] = (),
        mark: Iterable[str] = (),
        move: Iterable[str] = (),
        drop_columns: Iterable[str] = (),
        rename: Mapping[str, str] | None = None,
        convert: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Installation:
        """Install for `tables`, those installed before and those created; if there are none, for `or_else` or all.

        What `change` says of a table or column that is no longer there is ignored. The other options are those of
        `Trash.install`: they add to `change`, and a name in them has to exist.
        """
        now = self.read()

        def existing(names: Iterable[str]) -> tuple[str, ...]:
            return tuple(table.name for name in names if (table := now.find(name)))

        def beside(column: str, name: str) -> bool:
            table = now.find(column.rpartition(".")[0]) if "." in column else None
            return table is not None and name in table.columns

        moved = {old: new for old, new in {**change.renamed, **(rename or {})}.items() if now.was_installed(old)}
        renamed = {old: new for old, new in change.renamed.items() if old != new and (old in moved or beside(old, new))}
        renamed |= rename or {}
        converted = {
            column: sql
            for column, sql in change.converted.items()
            if sql and column not in change.added and beside(column, column.rpartition(".")[2])
        }
        # A bare name that means a table of the current schema would be ambiguous. `install` includes its table anyway.
        before = [each.name for each in now.tables() if each.installed and existing([each.name]) == (each.name,)]
        created = [name for name in change.created if not now.excludes(name)]
        request = InstallRequest(
            tables=(*tables, *before, *existing([*created, *moved.values()])) or tuple(or_else),
            mark=(*mark, *existing(table for table, way in change.ways.items() if way is Way.MARK)),
            move=(*move, *existing(table for table, way in change.ways.items() if way is Way.MOVE)),
            drop_columns=tuple(name for name in (*drop_columns, *change.discarded) if name not in renamed),
            rename=renamed,
            convert={**converted, **(convert or {})},
            dropped=tuple(change.dropped),
            filling=tuple(change.filled),
            all_changes_known=change.complete,
            may_commit=True,
            **options,
        )
        return self._backend.install(request)

    def uninstall(self) -> Installation:
        return self._backend.uninstall(False, may_commit=True)

    def original_predicate(self, index: Index) -> str | None:
        """Return the WHERE clause that a live-only index had before `install` limited it to live rows."""
        from reprieve.sql.install import installer_for

        return self._backend.run(lambda verb: installer_for(verb).former_predicate(index), installed=False)

    def trash_has_rows(self, table: str, null_in: str | None = None) -> bool:
        """Tell whether a table's trash has any row, or any with NULL in a column."""

        def look(verb: VerbContext) -> bool:
            trash = verb.schema.store(table).trash
            rows = sa.select(inline(1)).select_from(trash.source).limit(1)
            return bool(verb.execute(rows.where(trash[null_in].is_(None)) if null_in else rows).first())

        return self._backend.run(look)

    def fill_trash(self, table: str, column: str, value: Any, *, only_nulls: bool = False) -> None:
        """Set a column in a table's trash to SQL, to a value in the driver's form, or row by row to `value()`."""

        def fill(verb: VerbContext) -> None:
            store = verb.schema.store(table)
            trash = store.trash
            wanted = trash[column].is_(None) if only_nulls else sa.true()
            if not callable(value):
                expression = value if isinstance(value, sa.ClauseElement) else raw(value)
                verb.execute(trash.update({column: expression}).where(wanted))
                return
            identity = {f"row_{n}": each for n, each in enumerate(trash.columns((MOVE, *store.key)))}
            update = trash.update({column: sa.bindparam("row_value", type_=RAW)})
            for n, (name, each) in enumerate(identity.items()):
                update = update.where(each == sa.bindparam(name, type_=RAW if n else STAMP))
            for row in verb.execute(sa.select(*identity.values()).where(wanted)).all():
                verb.execute(update, {"row_value": value(), **dict(zip(identity, row, strict=True))})

        self._backend.run(fill, write=True)
