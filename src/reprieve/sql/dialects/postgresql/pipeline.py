"""Send several statements in one round trip, with psycopg.

A statement waits until some answer is needed. The server still runs them one after another, each with a snapshot of its
own, and stops at the first that fails. BEGIN goes with the first, and COMMIT with the last.

This uses libpq's pipeline mode through `psycopg.pq`. psycopg's own pipeline spends a round trip on BEGIN.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg import generators, pq
from sqlalchemy.util import await_only

from reprieve.errors import SchemaChanged
from reprieve.sql.dialects.compiled import Compiled, Parameters
from reprieve.sql.dialects.postgresql.driver_state import DriverState, Query
from reprieve.sql.dialects.sending import Answer, Sender

_FAILED, _IDLE = pq.ExecStatus.FATAL_ERROR, pq.TransactionStatus.IDLE
_LOST = "26000"
_OUTDATED = re.compile("26|0A|42(?!501)|XX000")
"""The codes with which a prepared statement fails once it is gone, or its tables or types have changed."""
_WAS_WAITING = re.compile("40|55P03|57|08|25")
"""The codes that say nothing against a statement itself."""
_NO_PARAMETERS: Parameters = {}


@dataclass(slots=True)
class _Waiting:
    query: Query
    answer: Answer | None = None
    compiled: Compiled | None = None
    is_ahead: bool = False


@dataclass(slots=True)
class _Leader:
    """A read, with the reads after it whose parameters are all among its own."""

    statement: Any
    parameters: Parameters
    followers: list[tuple[Any, dict[str, str]]] = field(default_factory=list)
    """Each with the leader's name for each of its parameters."""


def sender_for(connection: sa.Connection) -> Sender:
    driver: Any = connection.connection.driver_connection
    prepares = False
    if hasattr(type(driver), "unwatched_driver"):  # It stands for Django's connection.
        driver, prepares = driver.unwatched_driver()
    if isinstance(driver, psycopg.BaseConnection) and (state := DriverState.of(driver)) and state.is_free:
        state.prepares = prepares
        return Pipeline(connection, state)
    return Sender(connection)


class Pipeline(Sender):
    """It also reads ahead: with a read go those that followed it the last time, if they need only the same keys."""

    def __init__(self, connection: sa.Connection, state: DriverState) -> None:
        super().__init__(connection)
        self.batches = self._may_skip_sqlalchemy()
        self._state = state
        self._waiting: list[_Waiting] = []
        self._ahead: deque[tuple[Any, Parameters, Answer]] = deque()
        self._leaders: list[_Leader] | None = None
        self._followers: dict[Any, Any] = self._compiled.followers

    def command(self, sql: str) -> Answer:
        if not self.batches:
            return super().command(sql)
        self._break_off()
        self._waiting.append(_Waiting(self._state.command(sql), answer := Answer(self)))
        return answer

    def send(self, statement: Any, parameters: Parameters) -> Answer | None:
        if not self.batches:
            return None
        self._break_off()
        compiled = self._compiled.get(statement, self.connection.dialect, parameters)
        return self._add(compiled, parameters) if compiled else None

    def ask(self, statement: Any, parameters: Parameters) -> Answer | None:
        if self._leaders is None or not self.batches:
            return self.send(statement, parameters)
        if (compiled := self._compiled.get(statement, self.connection.dialect, parameters)) is None:
            return None
        self._note(compiled, parameters)
        while self._ahead:  # One that is passed over has only read.
            sent, given, answer = self._ahead.popleft()
            if sent is compiled and all(given[name] is parameters[name] for name in compiled.given):
                return answer
        answer = self._add(compiled, parameters)
        for follower, names in self._followers.get(compiled, ()):
            with suppress(KeyError, sa.exc.SQLAlchemyError):
                given = {name: parameters[source] for name, source in names.items()}
                self._ahead.append((follower, given, self._add(follower, given, is_ahead=True)))
        return answer

    def make_way(self) -> None:
        self.flush()
        self._break_off()

    def flush(self) -> None:
        if not self._waiting:
            return
        batch, self._waiting, state = self._waiting, [], self._state
        if batch[0].compiled or batch[0].query.sql.startswith(b"SAVEPOINT"):  # A failure could then be undone.
            batch[1:1] = map(_Waiting, state.to_deallocate())
        if not state.driver.autocommit and state.pgconn.transaction_status == _IDLE:
            batch.insert(0, _Waiting(state.begin()))
        self.connection.connection  # noqa: B018  It raises if the connection has been discarded.
        sent: list[_Waiting | None] = []
        results: list[Any] = []
        current = batch[0]
        try:
            try:
                self._exchange(batch, sent, results)
            except psycopg.OperationalError:  # The server may have said why it closed the connection.
                if not any(result.status == _FAILED for result in results):
                    raise
            for each, result in zip(sent, results, strict=False):
                current = each or current
                if result.status == _FAILED:
                    self._fail(each, result)
                if each is None:
                    state.note_prepared()
                elif each.answer:
                    rows = state.load(result)
                    each.answer.give(each.compiled.rows(rows) if each.compiled else rows, result.command_tuples or 0)
        except SchemaChanged:
            raise
        except BaseException as error:
            if state.driver.closed and not isinstance(error, psycopg.Error):
                self.connection.invalidate(error)  # Else the rollback would fail, and the verb would be tried again.
            self._raise(error, current.query.sql.decode(errors="replace"))

    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def commit(self) -> None:
        if self._waiting and not self.connection.dispatch.commit:  # A listener has to be able to stop the commit.
            self.command("COMMIT")  # The driver then finds no transaction to commit.
        self.flush()

    def stop_batching(self) -> None:
        self.flush()
        self.batches = False

    @contextmanager
    def reading_ahead(self) -> Iterator[None]:
        leaders = self._leaders = []
        try:
            yield
        finally:
            self._leaders = None
            self._ahead.clear()
        for leader in leaders:
            if leader.statement:
                self._followers[leader.statement] = leader.followers

    def _note(self, compiled: Compiled, parameters: Parameters) -> None:
        """Note which read this one follows. Keys count as the same only if they are one list, and not by chance."""
        assert self._leaders is not None
        if self._leaders and (leader := self._leaders[-1]).statement:
            theirs, names = leader.parameters, {}
            for name in compiled.given:
                value = parameters[name]
                for source in theirs if type(value) is list else (name,):
                    if source in theirs and theirs[source] is value:
                        names[name] = source
                        break
            if len(names) == len(compiled.given):
                leader.followers.append((compiled, names))
                return
        self._leaders.append(_Leader(compiled, parameters))

    def _break_off(self) -> None:
        """Discard what was read ahead, since it was read before a statement that has to come first."""
        if self._leaders:
            self._ahead.clear()
            self._leaders.append(_Leader(None, _NO_PARAMETERS))

    def _add(self, compiled: Compiled, parameters: Parameters, is_ahead: bool = False) -> Answer:
        spelling, answer = compiled.spelling(parameters), Answer(self)
        try:
            query = self._state.query(spelling, spelling.values(parameters))
        except psycopg.Error as error:
            self._raise(error, spelling.sql)
        self._waiting.append(_Waiting(query, answer, compiled, is_ahead))
        return answer

    def _exchange(self, batch: list[_Waiting], sent: list[_Waiting | None], results: list[Any]) -> None:
        """Add each command to `sent`, with None for one that prepares a statement, and its result to `results`."""
        state, pgconn = self._state, self._state.pgconn

        def receive() -> Any:
            yield from generators.send(pgconn)
            for _ in range(len(sent) + 1):
                results.extend((yield from generators.fetch_many(pgconn))[:1])

        cancel = state.cancel if batch[-1].query.sql == b"COMMIT" else None
        pgconn.enter_pipeline_mode()
        try:
            state.start_batch(self.connection)
            for each in batch:
                sent += [None, each] if state.send(each.query) else [each]
            pgconn.pipeline_sync()
            waited = state.driver.wait(receive())
            if waited is not None:
                await_only(waited)
        except BaseException as error:
            # After a timeout of the caller's, the server would go on waiting for a lock, and then commit.
            if cancel and len(results) <= len(sent) and not isinstance(error, psycopg.Error):
                with suppress(psycopg.Error):
                    cancel()
            raise
        finally:
            try:
                pgconn.exit_pipeline_mode()
            except psycopg.OperationalError:  # Results are still to come, so nothing else could use the connection.
                pgconn.finish()

    def _fail(self, failed: _Waiting | None, result: Any) -> None:
        error = psycopg.errors.error_from_result(result, encoding=self._state.driver.info.encoding)
        code = error.sqlstate or "08"
        was_ahead = bool(self._ahead) and (failed is None or failed.is_ahead)
        self._ahead.clear()
        if failed and failed.query.was_prepared and _OUTDATED.match(code):
            self._state.forget_prepared(for_good=code == _LOST)
        elif not was_ahead or _WAS_WAITING.match(code):
            raise error
        # The runner reads the schema again and repeats the verb, with no statement prepared or sent ahead.
        raise SchemaChanged(f"The schema has changed: {error.diag.message_primary}. Try again.") from error
