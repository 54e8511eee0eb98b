"""Lend Django's connection to SQLAlchemy, which may run statements on it and do nothing else."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import timezone
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa
from django import db
from django.db import connections, transaction

from reprieve.config import Config
from reprieve.django.destroying import witness
from reprieve.django.fields import MARKER, marker_of
from reprieve.django.links import project_models, table_of
from reprieve.errors import Contention, NotInstalled, Unsupported
from reprieve.graph import Link
from reprieve.requests import InstallRequest
from reprieve.results import Installation
from reprieve.sql.backend import SqlBackend
from reprieve.sql.failures import translate
from reprieve.sql.schema import RUN_INSTALL
from reprieve.sql.values import RAW
from reprieve.sql.work import Work

Result = TypeVar("Result")
_DRIVERS = {
    "sqlite3.dbapi2": "sqlite+pysqlite",
    "psycopg": "postgresql+psycopg",
    "psycopg2": "postgresql+psycopg2",
    "pymysql": "mysql+pymysql",
    "MySQLdb": "mysql+mysqldb",
}


@contextmanager
def _driver_errors() -> Iterator[None]:
    """SQLAlchemy and the engine know the driver's exceptions, which Django has wrapped in its own."""
    try:
        yield
    except db.Error as error:
        cause = error.__cause__
        if cause is None:
            raise
        raise cause from None


class _Cursor:
    """Django's cursor, so that its query log, execute wrappers and test guards see the engine's statements."""

    def __init__(self, alias: str) -> None:
        with _driver_errors():
            self._cursor = connections[alias].cursor()
        # Without USE_TZ Django strips the zone from what it reads, and the engine would take a local time for UTC.
        driver: Any = self._cursor.cursor
        if hasattr(driver, "adapters"):
            from psycopg.types.datetime import TimestamptzLoader

            driver.adapters.register_loader("timestamptz", TimestamptzLoader)
        elif hasattr(driver, "tzinfo_factory"):
            driver.tzinfo_factory = timezone

    def execute(self, sql: str, parameters: Any = None) -> None:
        with _driver_errors():
            self._cursor.execute(sql, parameters)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor.cursor, name)


class _Borrowed:
    """A DB-API connection that stands for whichever one Django has open for this thread."""

    def __init__(self, alias: str) -> None:
        self._alias = alias

    def cursor(self) -> _Cursor:
        return _Cursor(self._alias)

    def commit(self) -> None:
        """Transactions, and the connection's life, are Django's."""

    rollback = close = commit

    def __getattr__(self, name: str) -> Any:
        wrapper = connections[self._alias]
        with _driver_errors():
            wrapper.ensure_connection()
        return getattr(wrapper.connection, name)


class _Session:
    """What the engine needs of a session: the connection to use just now."""

    def __init__(self, alias: str, engine: sa.Engine) -> None:
        self._alias = alias
        self._engine = engine
        self._initialized = False

    def connection(self) -> sa.Connection:
        state = vars(connections[self._alias])
        lent: sa.Connection | None = state.get("reprieve_connection")
        if lent is None or lent.engine is not self._engine or lent.invalidated:
            lent = state["reprieve_connection"] = self._engine.connect()
        if not self._initialized:
            self._engine.dialect.initialize(lent)
            self._engine.dialect.supports_server_side_cursors = False  # Django's cursor cannot be asked for one.
            self._initialized = True
        return lent


class DjangoBackend(SqlBackend):
    """Runs each verb in the calling thread's transaction on one database alias, or in an `atomic` of its own."""

    def __init__(self, alias: str, config: Config, links: Sequence[Link] | None) -> None:
        super().__init__(_engine(alias), config, links, owns_engine=False)
        self.alias = alias
        self.caller = _Session(alias, self.engine)
        self._on_commit = partial(_on_commit, alias)
        self.witness = partial(witness, alias)

    def install(self, request: InstallRequest) -> Installation:
        if not request.tables and not request.suspend:
            request = replace(request, move=(*request.move, *self.not_to_mark(project_models())))
        return super().install(request)

    def not_to_mark(self, models: Iterable[Any]) -> tuple[str, ...]:
        """Return the tables whose `deleted_at` is someone else's: the model would go on showing a marked row."""
        theirs = [
            table_of(model)
            for model in models
            if not marker_of(model) and any(field.column == MARKER for field in model._meta.local_fields)
        ]
        stores = self.run(lambda work: work.schema.stores, installed=False) if theirs else {}
        return tuple(table for table in theirs if table in stores and not stores[table].marker)

    def run(self, verb: Callable[[Work], Result], *, write: bool = False, installed: bool = True) -> Result:
        wrapper = connections[self.alias]
        try:
            outermost = self.caller is not None and wrapper.get_autocommit()
            with _atomic(wrapper, write) if outermost else nullcontext():
                return super().run(verb, write=write, installed=installed)
        except db.OperationalError as error:  # From connecting, beginning or committing.
            cause = error.__cause__ or error
            raise translate(self.dialect, self.engine.url, cause, connecting=wrapper.connection is None) from error
        except NotInstalled as error:
            error.args = (str(error).replace(RUN_INSTALL, "Run `manage.py migrate`, then try again."),)
            raise
        except Contention as error:
            if wrapper.in_atomic_block and wrapper.vendor == "mysql" and "deadlock" in str(error).lower():
                wrapper.set_rollback(True)  # The server has rolled back the whole transaction, not the statement.
            raise


def _on_commit(alias: str, callback: Callable[[], None]) -> None:
    if connections[alias].in_atomic_block:
        transaction.on_commit(callback, using=alias)
    else:  # Either it is committed, or the caller commits by hand, which Django has no hook for.
        callback()


@contextmanager
def _atomic(wrapper: Any, write: bool) -> Iterator[None]:
    """On SQLite a transaction that reads first fails at once if another is writing, so take the lock up front."""
    wrapper.ensure_connection()  # Connecting sets the mode.
    mode = getattr(wrapper, "transaction_mode", "of another database")
    if hurried := write and mode in (None, "DEFERRED"):
        wrapper.transaction_mode = "IMMEDIATE"
    try:
        with transaction.atomic(using=wrapper.alias):
            yield
    finally:
        if hurried:
            wrapper.transaction_mode = mode


def _engine(alias: str) -> sa.Engine:
    """Put an engine together by hand: create_engine() would set a character set and replace SQLite's functions."""
    wrapper: Any = connections[alias]
    driver = getattr(wrapper, "Database", None)
    name = _DRIVERS.get(getattr(driver, "__name__", ""))
    if name is None:
        raise Unsupported(
            f"reprieve does not support {wrapper.display_name}. Use PostgreSQL, MySQL, MariaDB or SQLite."
        )
    url = sa.URL.create(name, host=wrapper.settings_dict["HOST"] or None, database=str(wrapper.settings_dict["NAME"]))
    options = {"use_native_hstore": False} if wrapper.vendor == "postgresql" else {}
    dialect = url.get_dialect()(dbapi=driver, paramstyle="format", **options)  # type: ignore[call-arg]
    pool = sa.NullPool(lambda: _Borrowed(alias), reset_on_return=None, dialect=dialect)
    return sa.Engine(pool, dialect, url)


def as_select(sql: str, parameters: Sequence[Any], columns: Sequence[str]) -> Any:
    """Turn a SELECT that Django has compiled into one of SQLAlchemy's."""
    values = [sa.bindparam(f"django_{number}", value, type_=RAW) for number, value in enumerate(parameters)]
    text = sa.text(sql.replace(":", r"\:") % tuple(f":{value.key}" for value in values))
    return text.bindparams(*values).columns(*map(sa.column, columns))
