"""Carry out an install's plan without stalling PostgreSQL, and with other installs kept out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby

import sqlalchemy as sa
import tenacity

from reprieve.errors import Contention
from reprieve.sql.dialects.postgresql.poolers import is_direct, unprepared
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.install.installer import Installer, InstallPlan
from reprieve.sql.running.transactions import joined_transaction, own_transaction
from reprieve.sql.running.urls import spare_engine

LOCK_TIMEOUT = "200ms"
"""How long the application's queries can be kept queueing behind a step that waits for a table."""
VERB_LOCK_TIMEOUT = "10ms"
"""The same for a verb that catches up, whose moment nobody has chosen."""
PATIENCE = 60
"""Seconds for which a step is tried again, and an index build waits for older transactions."""
VERB_PATIENCE = 2
"""Seconds for which a step is tried again while a verb waits for it."""
POOL_PATIENCE = "5s"
"""How long a pooler has to come up with a second server connection."""
STATEMENTS_PER_TRANSACTION = 300
"""A transaction keeps a lock on everything that it creates or drops, and a server has room for a few thousand."""

_LOCK = int.from_bytes(b"rprvinst")
_CONCURRENT = re.compile(r"((?:CREATE|DROP) (?:UNIQUE )?INDEX) CONCURRENTLY ")


def batches(plan: InstallPlan) -> Iterator[tuple[bool, list[str]]]:
    """Yield the statements that share a transaction, and those that cannot run in one."""
    for statements in [plan.statements] if plan.atomic else [step.statements for step in plan.steps]:
        for concurrent, batch in groupby(statements, lambda sql: bool(_CONCURRENT.match(sql))):
            yield concurrent, list(batch)


class PlanRunner:
    """`plan` is called once no other install can change its result."""

    def __init__(self, installer: Installer, plan: Callable[[], InstallPlan], sleep: Callable[[float], None]) -> None:
        self.installer = installer
        self.dialect = installer.dialect
        self.connection = installer.context.connection
        self.plan = plan
        self.retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._is_contention),
            stop=tenacity.stop_after_delay(PATIENCE),
            wait=tenacity.wait_random_exponential(multiplier=0.2, max=3),
            sleep=sleep,
            reraise=True,
        )
        self.retrying_step = self.retrying
        if installer.catching_up:
            self.retrying_step = self.retrying.copy(
                stop=tenacity.stop_before_delay(VERB_PATIENCE), wait=tenacity.wait_random(0.1, 0.3)
            )

    def run(self, draft: InstallPlan) -> InstallPlan:
        connection = self.connection
        with unprepared(connection):
            if not self.installer.context.joined:
                connection.execution_options(isolation_level="AUTOCOMMIT")  # The pool sets it back.
                return self._directly() if is_direct(connection) else self._through_pooler()
            long = len(draft.statements) > STATEMENTS_PER_TRANSACTION
            if long and not self.dialect.in_transaction(connection) and is_direct(connection):
                return self._directly()
            return self._in_one_transaction()

    def _in_one_transaction(self) -> InstallPlan:
        with joined_transaction(self.dialect, self.connection, True):
            self.installer.run([f"SELECT pg_advisory_xact_lock({_LOCK})"])
            final = self.plan()
            statements = [
                _CONCURRENT.sub(r"\1 ", sql, 1) if _CONCURRENT.match(sql) else sql for sql in final.statements
            ]
            self.retrying_step(self._run_batch, statements)
        return final

    def _directly(self) -> InstallPlan:
        self.retrying(_take_lock, self.connection, "pg_try_advisory_lock")
        try:
            final = self._plan_in_transaction()
            for concurrent, batch in batches(final):
                if concurrent:
                    with self._lock_timeout(f"{PATIENCE}s", local=False):
                        self.installer.run(batch)
                else:
                    self.retrying_step(self._run_batch, batch)
        finally:
            with suppress(sa.exc.SQLAlchemyError):
                self.installer.run([f"SELECT pg_advisory_unlock({_LOCK})"])
        return final

    def _through_pooler(self) -> InstallPlan:
        """No lock or setting outlasts a transaction here, so a second connection keeps one open to hold the lock."""
        with spare_engine(self.connection.engine) as spare, ExitStack() as stack:
            holder = stack.enter_context(spare.connect())
            stack.enter_context(self.retrying(self._hold_lock, holder))
            if self._pooler_has_another(holder):
                final = self._plan_in_transaction()
                for concurrent, batch in batches(final):
                    _keep_open(holder)  # It fails if the lock is lost.
                    if concurrent:
                        self.installer.run(batch)
                    else:
                        self.retrying_step(self._run_batch, batch)
                return final
        return self._in_one_transaction()

    def _plan_in_transaction(self) -> InstallPlan:
        """Plan in a transaction, which the settings that make reflection quick need."""
        with joined_transaction(self.dialect, self.connection, False):
            return self.plan()

    def _hold_lock(self, holder: sa.Connection) -> ExitStack:
        with ExitStack() as stack:
            stack.enter_context(suppress(sa.exc.PendingRollbackError))  # From committing, if the server has ended it.
            stack.enter_context(own_transaction(self.dialect, holder, False))
            _take_lock(holder, "pg_try_advisory_xact_lock")
            return stack.pop_all()

    def _pooler_has_another(self, holder: sa.Connection) -> bool:
        """Tell whether the pooler has another server connection. If not, the server soon ends the holder's."""
        _keep_open(holder, POOL_PATIENCE)
        self.installer.run(["SELECT 1"])
        try:
            _keep_open(holder)
        except sa.exc.DBAPIError:
            holder.invalidate()
            return False
        return True

    def _is_contention(self, error: BaseException) -> bool:
        return isinstance(error, Contention) or self.dialect.classify(getattr(error, "orig", None)) is Contention

    def _run_batch(self, statements: Iterable[str]) -> None:
        timeout = VERB_LOCK_TIMEOUT if self.installer.catching_up else LOCK_TIMEOUT
        with joined_transaction(self.dialect, self.connection, True), self._lock_timeout(timeout, local=True):
            self.installer.run(statements)

    @contextmanager
    def _lock_timeout(self, timeout: str, local: bool) -> Iterator[None]:
        change = f"SELECT current_setting('lock_timeout'), set_config('lock_timeout', '{timeout}', {local})"
        before = self.installer.rows(change)[0][0]
        try:
            yield
        finally:
            with suppress(sa.exc.SQLAlchemyError):  # A failed transaction puts it back by itself.
                self.installer.run([f"SELECT set_config('lock_timeout', '{before}', {local})"])


def _take_lock(connection: sa.Connection, function: str) -> None:
    # Waiting for the lock would hold a snapshot, which the other install's index build would wait for in turn.
    if not run_sql(connection, f"SELECT {function}({_LOCK})").scalar():
        raise Contention("Another install is running on this database. Try again when it has ended.")


def _keep_open(holder: sa.Connection, longest: str = "0") -> None:
    # SET leaves no snapshot behind for an index build to wait for, as a SELECT would with some drivers.
    run_sql(holder, f"SET LOCAL idle_in_transaction_session_timeout = '{longest}'")
