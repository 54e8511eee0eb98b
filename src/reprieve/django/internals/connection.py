"""Let SQLAlchemy run statements on Django's connection. Connecting, committing and closing are left to Django."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timezone
from functools import partial
from typing import Any

import sqlalchemy as sa
from django import db
from django.db import connections, transaction

from reprieve.errors import Unsupported
from reprieve.sql.integration import RAW, end_action, with_text_fallback

_DRIVERS = {
    "sqlite3.dbapi2": "sqlite+pysqlite",
    "psycopg": "postgresql+psycopg",
    "psycopg2": "postgresql+psycopg2",
    "pymysql": "mysql+pymysql",
    "MySQLdb": "mysql+mysqldb",
}
_AT_ROLLBACK = "reprieve_at_rollback"


class SharedConnection:
    """Gives the back end the calling thread's connection to one alias, as a SQLAlchemy session would give its own."""

    def __init__(self, alias: str) -> None:
        self.engine = _engine(alias)
        self._alias = alias
        self._initialized = False

    def connection(self) -> sa.Connection:
        state = vars(connections[self._alias])
        wrapped: sa.Connection | None = state.get("reprieve_connection")
        if wrapped is None or wrapped.engine is not self.engine or wrapped.invalidated:
            if wrapped is None:
                _end_actions_at_commit(connections[self._alias])
            wrapped = state["reprieve_connection"] = self.engine.connect()
        if not self._initialized:
            self.engine.dialect.initialize(wrapped)
            self.engine.dialect.supports_server_side_cursors = False  # Django's cursor cannot be asked for one.
            self._initialized = True
        return wrapped


def _end_actions_at_commit(wrapper: Any) -> None:
    """Have one connection say when it commits. A callback of `on_commit` would be lost with its savepoint."""

    def ending(name: str, *arguments: Any, **options: Any) -> None:
        vars(wrapper).pop(_AT_ROLLBACK, None)  # First, since a commit that fails may yet have been made.
        getattr(type(wrapper), name)(wrapper, *arguments, **options)
        if wrapped := vars(wrapper).get("reprieve_connection"):
            end_action(wrapped)

    for name in ("commit", "set_autocommit"):
        vars(wrapper).setdefault(name, partial(ending, name))


def call_at_rollback(wrapper: Any, callback: Callable[[], None]) -> None:
    """Call `callback` if Django rolls back the work done so far, with the transaction or with an `atomic` block."""

    def rolling_back(name: str, *arguments: str, **options: str) -> None:
        getattr(type(wrapper), name)(wrapper, *arguments, **options)
        savepoint = (*arguments, *options.values())
        waiting = vars(wrapper).get(_AT_ROLLBACK, [])
        while waiting and waiting[-1][0].issuperset(savepoint):
            waiting.pop()[1]()

    for name in ("rollback", "savepoint_rollback"):
        vars(wrapper).setdefault(name, partial(rolling_back, name))
    vars(wrapper).setdefault(_AT_ROLLBACK, []).append((set(wrapper.savepoint_ids), callback))


def as_text(sql: str, parameters: Sequence[Any]) -> sa.TextClause:
    """Turn SQL that Django has compiled into SQLAlchemy's."""
    values = [sa.bindparam(f"django_{number}", value, type_=RAW) for number, value in enumerate(parameters)]
    # The space separates a name from a colon before it, as in an array's slice.
    return sa.text(sql.replace(":", r"\:") % tuple(f" :{value.key}" for value in values)).bindparams(*values)


def as_subquery(sql: str, parameters: Sequence[Any], columns: Sequence[str]) -> Any:
    return as_text(sql, parameters).columns(*map(sa.column, columns))


@contextmanager
def atomic(wrapper: Any, write: bool, isolation: str | None) -> Iterator[None]:
    """Run an `atomic` block with the lock and the isolation level that the back end needs."""
    # On SQLite a transaction that reads first fails at once if another is writing, so take the lock up front.
    mode = getattr(wrapper, "transaction_mode", None)
    if locks_first := write and wrapper.vendor == "sqlite" and mode in (None, "DEFERRED"):
        wrapper.transaction_mode = "IMMEDIATE"
    try:
        with transaction.atomic(using=wrapper.alias):
            if wrapper.vendor == "mysql" and str(wrapper.isolation_level).upper() != isolation:
                with wrapper.cursor() as cursor:
                    cursor.execute(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
            yield
    finally:
        if locks_first:
            wrapper.transaction_mode = mode


@contextmanager
def forgetting_callbacks_on_failure(wrapper: Any) -> Iterator[None]:
    """Drop what the block gave to `on_commit` if it raises. Django does not know of the back end's savepoints."""
    before = len(wrapper.run_on_commit)
    try:
        yield
    except BaseException:
        del wrapper.run_on_commit[before:]
        raise


@contextmanager
def leaving_usable(alias: str) -> Iterator[None]:
    """Let the back end roll back to its savepoint after a failed `save()`, which makes Django refuse any statement."""
    try:
        yield
    except BaseException:
        connections[alias].needs_rollback = False
        raise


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
    pool = sa.NullPool(lambda: _Connection(connections[alias]), reset_on_return=None, dialect=dialect)
    return sa.Engine(pool, dialect, url)


class _Connection:
    """A DB-API connection that stands for whichever one a Django connection has open."""

    def __init__(self, wrapper: Any) -> None:
        self._wrapper = wrapper

    def cursor(self) -> _Cursor:
        return _Cursor(_with_driver_errors(self._wrapper.cursor))

    def unwatched_driver(self) -> tuple[Any, bool]:
        """Return the driver's connection, or None if statements have to pass Django's cursor to be logged or refused.

        Also tell whether statements may be prepared there. Django's default is only for the sake of poolers.
        """
        wrapper = self._wrapper
        if wrapper.queries_logged or wrapper.execute_wrappers or wrapper.needs_rollback or "cursor" in vars(wrapper):
            return None, False
        wrapper.close_if_health_check_failed()
        wrapper.ensure_connection()
        return wrapper.connection, "prepare_threshold" not in wrapper.settings_dict["OPTIONS"]

    def commit(self) -> None:
        """Transactions, and the connection's life, are Django's."""

    rollback = close = commit

    def __getattr__(self, name: str) -> Any:
        if self._wrapper.connection is None:
            _with_driver_errors(self._wrapper.ensure_connection)
        return getattr(self._wrapper.connection, name)


class _Cursor:
    """Django's cursor, so that its query log, execute wrappers and test guards see the back end's statements."""

    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor
        self._driver = driver = cursor.cursor
        # Without USE_TZ Django strips the zone from what it reads, and the back end would take a local time for UTC.
        if hasattr(driver, "adapters"):
            from psycopg.types.datetime import TimestamptzLoader

            driver.adapters.register_loader("timestamptz", with_text_fallback(TimestamptzLoader))
        elif hasattr(driver, "tzinfo_factory"):
            driver.tzinfo_factory = timezone

    def execute(self, sql: str, parameters: Any = None) -> None:
        _with_driver_errors(self._cursor.execute, sql, parameters)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._driver, name)


def _with_driver_errors(call: Callable[..., Any], *arguments: Any) -> Any:
    """SQLAlchemy and the back end know the driver's exceptions, which Django has wrapped in its own."""
    try:
        return call(*arguments)
    except db.Error as error:
        # Django's refusal to go on in a broken transaction has a cause too, but that is some earlier failure.
        if error.__cause__ is None or isinstance(error, transaction.TransactionManagementError):
            raise
        raise error.__cause__ from None
