"""Send a verb's repeated statements straight to the driver, unless the application listens to SQLAlchemy's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import sqlalchemy as sa

from reprieve.sql.dialects.compiled import Compiled, CompiledStatements, Parameters

SENDER = "reprieve_sender"
"""Where a connection keeps the sender of the verb that is running on it."""
OWN_LISTENERS: set[object] = set()
"""Listeners of reprieve's own that need not hear of its statements."""
_EVENTS = ("before_execute", "after_execute", "before_cursor_execute", "after_cursor_execute")
_DIALECT_EVENTS = ("do_execute", "do_execute_no_params")
_COMPILED = "reprieve_compiled"
_PLAIN_DRIVERS = {"psycopg", "psycopg2", "pymysql", "mysqldb", "aiomysql", "asyncmy", "pysqlite", "aiosqlite"}
"""Those for which SQLAlchemy does nothing around a statement. For asyncpg, it discards outdated prepared ones."""


class Answer:
    """What a statement gave. Asking for it sends the statement, if that is still waiting."""

    __slots__ = ("_count", "_rows", "last_id", "waits_for")

    def __init__(self, waits_for: Sender | None = None) -> None:
        self.waits_for = waits_for
        self.last_id: int | None = None
        """The key that an INSERT made, where the driver reports it."""

    def give(self, rows: Sequence[Any], count: int) -> Answer:
        self._rows, self._count, self.waits_for = rows, count, None
        return self

    @property
    def rows(self) -> Sequence[Any]:
        if self.waits_for:
            self.waits_for.flush()
        return self._rows

    @property
    def count(self) -> int:
        """How many rows a write matched."""
        if self.waits_for:
            self.waits_for.flush()
        return self._count


class Sender:
    """Runs each statement at once, on the driver's cursor. A dialect's subclass may send several together."""

    batches = False
    """Whether a statement waits until an answer is needed."""

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        """Using it does not send what is waiting, except through `run_sql`."""
        kept = vars(connection.dialect)
        self._compiled: CompiledStatements = kept.get(_COMPILED) or kept.setdefault(_COMPILED, CompiledStatements())

    def command(self, sql: str) -> Answer:
        """Send SQL exactly as it is written, and never prepare it."""
        if self._may_skip_sqlalchemy():
            return self._run(sql)
        result = run_sql(self.connection, sql)
        return Answer().give(result.all() if result.returns_rows else (), result.rowcount)

    def send(self, statement: Any, parameters: Parameters) -> Answer | None:
        """Send a statement, or return None if it has to go through SQLAlchemy."""
        if (compiled := self._compile(statement, parameters)) is None:
            return None
        spelling = compiled.spelling(parameters)
        values = spelling.values(parameters)
        named = tuple(values) if spelling.names is None else dict(zip(spelling.names, values, strict=True))
        return self._run(spelling.sql, named, compiled=compiled)

    def ask(self, statement: Any, parameters: Parameters) -> Answer | None:
        """Do as `send`, for a statement that changes nothing, though it may lock."""
        return self.send(statement, parameters)

    def flush(self) -> None:
        """Send what is waiting."""

    def make_way(self) -> None:
        """Get ready for a statement that does not go through the sender."""

    def is_waiting(self) -> bool:
        return False

    def commit(self) -> None:
        """Send what is waiting, since the transaction is about to be committed."""

    def stop_batching(self) -> None:
        """From now on send each statement at once, as SQLAlchemy would. Call it before the application's code runs."""

    @contextmanager
    def reading_ahead(self) -> Iterator[None]:
        """Let the block's reads be sent before they are asked for. `stop_batching` ends that."""
        yield

    def _compile(self, statement: Any, parameters: Parameters) -> Compiled | None:
        if not self._may_skip_sqlalchemy():
            return None
        return self._compiled.get(statement, self.connection.dialect, parameters)

    def _may_skip_sqlalchemy(self) -> bool:
        """Tell whether nobody logs, traces or changes the statements that go through SQLAlchemy."""
        connection: Any = self.connection
        dialect, engine = connection.dialect, connection.engine
        if dialect.driver not in _PLAIN_DRIVERS:
            return False
        if connection._echo or "schema_translate_map" in connection.get_execution_options():
            return False
        if dialect._has_events and any(getattr(dialect.dispatch, name) for name in _DIALECT_EVENTS):
            return False
        if not (connection._has_events or engine._has_events):
            return True
        return all(each in OWN_LISTENERS for name in _EVENTS for each in getattr(connection.dispatch, name))

    def _run(self, sql: str, *values: Any, compiled: Compiled | None = None) -> Answer:
        pooled, answer = self.connection.connection, Answer()
        try:
            cursor = pooled.cursor()
            try:
                cursor.execute(sql, *values)
                rows = cursor.fetchall() if cursor.description else ()
                answer.last_id = getattr(cursor, "lastrowid", None)
                return answer.give(compiled.rows(rows) if compiled else rows, cursor.rowcount)
            finally:
                cursor.close()
        except BaseException as error:
            self._raise(error, sql)

    def _raise(self, error: BaseException, sql: str) -> NoReturn:
        """Raise what SQLAlchemy would, and have it discard a connection that is broken. Call it in an `except`."""
        wrapped = isinstance(error, self.connection.dialect.loaded_dbapi.Error)
        self.connection._handle_dbapi_exception(error, sql if wrapped else None, None, None, None)


def run_sql(connection: sa.Connection, sql: str) -> sa.CursorResult[*tuple[Any, ...]]:
    """Send SQL exactly as it is written: a colon or a percent sign in it is not a parameter."""
    if sender := vars(connection).get(SENDER):
        sender.make_way()
    return connection.exec_driver_sql(sql, execution_options={"no_parameters": True})


class LaterCounts(Sequence[int]):
    """The row counts of some writes, which are sent at the latest when one is looked at."""

    def __init__(self, read: Callable[[], Sequence[int]]) -> None:
        self._read = read

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __iter__(self) -> Iterator[int]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())


def sender_of(connection: sa.Connection) -> Sender:
    """Return the sender of the verb that is running on a connection, or else one that sends at once."""
    return vars(connection).get(SENDER) or Sender(connection)
