"""Work behind a pooler such as PgBouncer, which may give each transaction of a client to another server process.

Nothing can then be kept in the server's session, and the drivers' prepared statements are kept there. A pooler is
known by the process id that it makes up for each client: it is not that of the process which answers.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects.sending import run_sql

_DIRECT = "reprieve_direct"
_SWITCHED = "reprieve_switched"
_PROCESS = "SELECT pg_backend_pid()"


def note_process(connection: sa.Connection, process: int) -> None:
    """Remember whether a connection is direct, given the id of the server process that has answered on it."""
    if _DIRECT not in connection.info:
        connection.info[_DIRECT] = process == _announced_process(connection.connection.driver_connection)


def known_to_be_direct(connection: sa.Connection) -> bool:
    return bool(connection.info.get(_DIRECT))


def is_direct(connection: sa.Connection) -> bool:
    """Tell whether a connection to PostgreSQL has one server process for as long as it lasts."""
    if _DIRECT not in connection.info:
        note_process(connection, run_sql(connection, _PROCESS).scalar_one())
    return bool(connection.info[_DIRECT])


@contextmanager
def unprepared(connection: sa.Connection) -> Iterator[None]:
    """Keep the driver from preparing the block's statements, unless the connection is known to be direct."""
    state = connection.info
    switched = [] if state.get(_DIRECT) else _stop_preparing(connection)
    if switched:
        state[_SWITCHED] = switched
    try:
        yield
    finally:
        # The connection may be the application's, so it gets its settings back. A pool's test of a connection would be
        # prepared too, though, and would make the next verb fail before it begins.
        pings = getattr(connection.engine.pool, "_pre_ping", False)
        if state.get(_DIRECT) or (switched and not pings):
            for holder, name, value in state.pop(_SWITCHED, ()):
                setattr(holder, name, value)


def _stop_preparing(connection: sa.Connection) -> list[tuple[Any, str, Any]]:
    """Return the attributes that were changed, with their former values."""
    pooled = connection.connection
    switches = (
        (pooled.driver_connection, "prepare_threshold", None),  # psycopg
        # asyncpg and SQLAlchemy's adapter for it have no public way to change their caches once connected.
        (pooled.driver_connection, "_stmt_cache_enabled", False),
        (pooled.dbapi_connection, "_prepared_statement_cache", None),
    )
    switched = []
    for holder, name, off in switches:
        if (value := getattr(holder, name, off)) is not off:
            setattr(holder, name, off)
            switched.append((holder, name, value))
    return switched


def adapt_asyncpg(engine: sa.Engine) -> None:
    """Have an engine prepare no statement if it leads to a pooler, not even those that SQLAlchemy begins with."""
    direct = False

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: sa.Dialect, record: Any, arguments: Any, options: dict[str, Any]) -> Any:
        nonlocal direct
        if direct:
            return None
        first: Any = dialect.connect(*arguments, **options, statement_cache_size=0, prepared_statement_cache_size=0)
        if first.run_async(lambda driver: driver.fetchval(_PROCESS)) != _announced_process(first.driver_connection):
            return first
        direct = True
        first.close()
        return None  # SQLAlchemy then connects as usual.


def _announced_process(driver: Any) -> int | None:
    """Return the process id that psycopg or asyncpg was given when it connected. Other drivers do not tell."""
    if hasattr(driver, "get_server_pid"):
        return int(driver.get_server_pid())
    return getattr(getattr(driver, "info", None), "backend_pid", None)
