"""Call functions once the caller's connection has committed.

SQLAlchemy's `commit` event comes before the commit, which may yet fail. So the event only hands the callbacks to a
wrapper of the dialect's `do_commit`, which calls them if that succeeds.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects import dialect_for
from reprieve.sql.dialects.sending import run_sql

_WAITING = "reprieve_waiting_for_commit"
_DUE = "reprieve_due_after_commit"


def call_after_commit(connection: sa.Connection, callback: Callable[[], None]) -> None:
    """Call `callback` when the current transaction is committed, unless the work done so far is rolled back first."""
    waiting = _waiting(connection)
    waiting.callbacks.append((waiting.depth, callback))


def call_at_rollback(connection: sa.Connection, callback: Callable[[], None]) -> None:
    """Call `callback` if SQLAlchemy is about to roll back the work done so far."""
    waiting = _waiting(connection)
    waiting.at_rollback.append((waiting.depth, callback))


def _waiting(connection: sa.Connection) -> _Waiting:
    dialect: Any = connection.dialect
    if _DUE not in vars(dialect):
        vars(dialect).update({_DUE: True, "do_commit": partial(_commit_then_call, dialect.do_commit)})
    if _WAITING not in vars(connection):  # `connection.info` would outlive this Connection, and its listeners.
        vars(connection)[_WAITING] = _Waiting(connection)
    waiting: _Waiting = vars(connection)[_WAITING]
    return waiting


class _Waiting:
    """One connection's callbacks, each with the depth of the savepoint that its work belongs to."""

    def __init__(self, connection: sa.Connection) -> None:
        self.depth = 0
        self.callbacks: list[tuple[int, Callable[[], None]]] = []
        self.at_rollback: list[tuple[int, Callable[[], None]]] = []
        for name in ("savepoint", "release_savepoint", "rollback_savepoint", "begin", "commit", "rollback"):
            sa.event.listen(connection, name, getattr(self, f"_{name}"))

    def _savepoint(self, *_: Any) -> None:
        self.depth += 1

    def _release_savepoint(self, *_: Any) -> None:
        self.depth -= 1
        self.callbacks = [(min(depth, self.depth), callback) for depth, callback in self.callbacks]
        self.at_rollback = [(min(depth, self.depth), callback) for depth, callback in self.at_rollback]

    def _rollback_savepoint(self, *_: Any) -> None:
        self.depth -= 1
        self.callbacks = [(depth, callback) for depth, callback in self.callbacks if depth <= self.depth]
        while self.at_rollback and self.at_rollback[-1][0] > self.depth:
            self.at_rollback.pop()[1]()

    def _rollback(self, _: sa.Connection) -> None:
        while self.at_rollback:
            self.at_rollback.pop()[1]()

    def _begin(self, _: sa.Connection) -> None:
        self.at_rollback = []
        self.callbacks = []  # Any that are left belong to a transaction that was not committed.

    def _commit(self, connection: sa.Connection) -> None:
        due, self.callbacks = [callback for _, callback in self.callbacks], []
        self.at_rollback = []
        if due:
            # PostgreSQL would answer COMMIT of a failed transaction with a rollback.
            with dialect_for(connection.engine).around_transaction(connection):
                run_sql(connection, "SELECT 1")
            connection.info[_DUE] = connection.get_transaction(), due


def _commit_then_call(do_commit: Callable[[Any], None], pooled: sa.PoolProxiedConnection) -> None:
    transaction, due = pooled.info.pop(_DUE, (None, ()))
    do_commit(pooled)
    if due and transaction.is_active:  # If not, another listener stopped the commit that these were meant for.
        with ExitStack() as callbacks:  # Each is called even if one before it raises.
            for callback in reversed(due):
                callbacks.callback(callback)
        do_commit(pooled)  # SQLAlchemy takes what they ran on this connection for part of the same transaction.
