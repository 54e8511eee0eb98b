"""All or nothing: in a transaction of our own, or inside the caller's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import sqlalchemy as sa

from reprieve.errors import ReprieveError
from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.sending import run_sql, sender_of
from reprieve.sql.dialects.statements import savepoint


@contextmanager
def own_transaction(dialect: Dialect, connection: sa.Connection, write: bool) -> Iterator[None]:
    """Commit the block on a connection fresh from the pool, whatever isolation level its engine was given."""
    level = connection.get_execution_options().get("isolation_level", connection.default_isolation_level)
    with dialect.around_transaction(connection), connection.begin():
        if not dialect.in_transaction(connection):
            with _by_statements(dialect, connection, write):
                yield
            return
        if dialect.isolation not in (None, level):
            sender_of(connection).command(f"SET TRANSACTION ISOLATION LEVEL {dialect.isolation}")
        dialect.begin(connection, write)
        yield
        sender_of(connection).commit()


@contextmanager
def joined_transaction(dialect: Dialect, connection: sa.Connection, write: bool) -> Iterator[None]:
    """Leave the block's work in the caller's transaction, or none of it. If the caller autocommits, commit it whole."""
    if not connection.in_transaction():
        connection.begin()
    with dialect.around_transaction(connection):
        if not dialect.in_transaction(connection):
            with _by_statements(dialect, connection, write):
                yield
            return
        dialect.begin(connection, write)
        with savepoint(connection, "verb"):
            yield
        sender_of(connection).flush()


@contextmanager
def _by_statements(dialect: Dialect, connection: sa.Connection, write: bool) -> Iterator[None]:
    """Begin and end the transaction in SQL, where the driver autocommits."""
    sender = sender_of(connection)
    # Where the server does not name transactions, `actions` has to hear of these statements.
    send: Callable[[str], object] = sender.command if sender.batches else partial(run_sql, connection)
    for statement in dialect.begin_statements(write):
        send(statement)
    try:
        yield
        send("COMMIT")
        sender.flush()
    except BaseException:
        with suppress(sa.exc.SQLAlchemyError, ReprieveError):
            sender.flush()
        with suppress(sa.exc.SQLAlchemyError):
            run_sql(connection, "ROLLBACK")
        raise
