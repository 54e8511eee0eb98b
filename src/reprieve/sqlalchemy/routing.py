"""Find the connection and the schema that a session would write to, and open a `Trash` there."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.util import LRUCache

from reprieve.core.hooks import Hooks
from reprieve.errors import UsageError
from reprieve.graph import Link
from reprieve.sql.integration import ENABLED_MODELS, ModelSettings, autocommits, read_quickly
from reprieve.sqlalchemy.after_commit import wait_for_commit
from reprieve.sqlalchemy.declarations import declared_settings
from reprieve.sqlalchemy.internals import writing
from reprieve.sqlalchemy.internals.compiler import install_compiler
from reprieve.sqlalchemy.internals.visibility import HideDeleted
from reprieve.sqlalchemy.models import Mapper, Models, SchemaOf, root_table, table_name
from reprieve.sqlalchemy.rules import links_of
from reprieve.sqlalchemy.session_trash import Database, SessionTrash
from reprieve.sqlalchemy.states import State
from reprieve.trash import Trash

SETUP = "reprieve_setup"
"""Where an enabled session class keeps its `Setup`."""
_DATABASES = "reprieve_databases"
_DATABASES_KEPT = 100


def setup_of(session: Any) -> Setup:
    setup: Setup | None = getattr(session, SETUP, None)
    if setup is None:
        raise UsageError("reprieve is not enabled for this session. Call enable(Session, Base) on its sessionmaker.")
    return setup


class _EnabledModels(dict[Models, None]):
    """All the models that sessions use with one engine, in the order that they were enabled."""

    def links(self) -> list[Link]:
        return links_of({mapper for models in list(self) for mapper in models.mappers})

    def tables(self) -> dict[str, bool]:
        return {table_name(table): models.asks_for_marking(table) for models in list(self) for table in models.tables}

    def settings(self) -> ModelSettings:
        return declared_settings(table for models in list(self) for table in models.tables)


class Setup:
    """What `enable` sets up for one session class."""

    def __init__(self, models: Models, hooks: Hooks) -> None:
        self.models = models
        self.hooks = hooks
        self.hide_deleted = HideDeleted(models)

    def attach(self, dialect: sa.Dialect) -> None:
        """Prepare an engine, through the one object that all of its copies and connections share."""
        install_compiler(dialect)
        enabled = ENABLED_MODELS.setdefault(dialect, _EnabledModels())
        if isinstance(enabled, _EnabledModels):
            enabled[self.models] = None

    def trash_on(
        self, session: orm.Session, bind: sa.Engine | sa.Connection, identity_token: Any = None
    ) -> SessionTrash:
        """Join the session's transaction on `bind`."""
        connection = session.connection({"bind": bind})
        database = self._database(connection)
        # Where the session does not decide when work is committed, the hooks wait for the connection instead.
        borrowed = isinstance(bind, sa.Connection) or autocommits(connection)
        trash = database.trash.using(connection, on_commit=None if borrowed else partial(wait_for_commit, session))
        return SessionTrash(self.models, database, connection, trash, identity_token)

    def trash_for(self, session: orm.Session, state: State) -> SessionTrash:
        """Join the transaction in which a flush would save an object."""
        return self.trash_on(session, self.bind_for(session, state.mapper, state), state.identity_token)

    def bind_for(self, session: orm.Session, mapper: Mapper, state: State | None = None) -> sa.Engine | sa.Connection:
        """Return where a session would send the DELETE of a mapper's row, or of one object's."""
        shard = {"instance": state.obj()} if state and is_sharded(session) else {}
        return writing_bind(session, mapper=mapper, clause=self.models.remember(_delete_of, mapper), **shard)

    def _database(self, connection: sa.Connection) -> Database:
        translation = connection.get_execution_options().get("schema_translate_map") or {}
        path = _search_path(connection)
        kept = vars(connection.dialect).setdefault(_DATABASES, LRUCache(_DATABASES_KEPT))
        key = (self, self.models.version, *translation.items(), path)
        database: Database | None = kept.get(key)
        if database is None:
            schema_of = _schema_finder(connection, dict(translation), path)
            trash = Trash(connection.engine, config=self.models.config, links=links_of(self.models.mappers, schema_of))
            trash.hooks = self.hooks
            database = kept[key] = Database(trash, schema_of)
        return database


def is_sharded(session: orm.Session) -> bool:
    return session.connection_callable is not None


def writing_bind(session: orm.Session, **arguments: Any) -> sa.Engine | sa.Connection:
    with writing(session):
        return arguments.pop("bind", None) or session.get_bind(**arguments)


def _delete_of(mapper: Mapper) -> sa.Delete:
    return sa.delete(root_table(mapper))


def _search_path(connection: sa.Connection) -> tuple[str, ...]:
    """Return the schemas in which a bare name is looked for. An application may set them anew for each tenant."""
    if connection.dialect.name != "postgresql":
        return ()
    return tuple(read_quickly(connection, "SELECT current_schemas(false)::text[]")[0][0])


def _schema_finder(
    connection: sa.Connection, translation: Mapping[str | None, str | None], path: tuple[str, ...]
) -> SchemaOf:
    """Return a function that says in which schema the connection finds a table."""
    if path in ((), ("public",)):  # A bare name means the same to `Trash`.
        return lambda table: translation.get(table.schema, table.schema)
    inspector = sa.inspect(connection)
    on_path = {name: schema for schema in reversed(path) for name in inspector.get_table_names(schema)}
    return lambda table: translation.get(table.schema, table.schema) or on_path.get(table.name, path[0])
