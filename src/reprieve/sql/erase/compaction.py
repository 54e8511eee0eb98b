"""Rid the database's files of erased values, where the database can.

That cannot be part of the transaction, so a receipt has no `closed_at` until it is done, and the next erase or purge
makes up for one that was killed or locked out.
"""

from __future__ import annotations

import copy
import warnings
from typing import TYPE_CHECKING

import sqlalchemy as sa

from reprieve.errors import ReprieveError
from reprieve.results import State
from reprieve.sql import ledger
from reprieve.sql.dialects.retention import retention_for
from reprieve.sql.failures import explain
from reprieve.sql.values import Condition
from reprieve.sql.work import Work

if TYPE_CHECKING:
    from reprieve.sql.backend import SqlBackend


def compact_if_owed(backend: SqlBackend) -> None:
    if retention_for(backend.dialect).can_compact and (receipt := backend.run(_latest_owed)):
        compact(backend, receipt)


def compact(backend: SqlBackend, receipt: int) -> None:
    """Compact now, or in a caller's transaction once that is committed. A failure is only a warning."""
    if retention_for(backend.dialect).can_compact:
        backend.after_commit(lambda: _compact(backend, receipt))


def _owed(work: Work) -> Condition:
    entries = ledger.table(work).c
    return sa.and_(entries.state == State.ERASED.value, entries.closed_at.is_(None))


def _latest_owed(work: Work) -> int | None:
    return work.execute(sa.select(sa.func.max(ledger.table(work).c.id)).where(_owed(work))).scalar()


def _compact(backend: SqlBackend, receipt: int) -> None:
    def settle(work: Work) -> None:
        entries = ledger.table(work)
        now = work.dialect.now(work.connection)
        work.execute(entries.update().where(_owed(work), entries.c.id <= receipt).values(closed_at=now))

    alone = copy.copy(backend)
    alone.caller = None  # Its transaction is over, and it may be closed.
    try:
        with alone.connect() as connection:
            retention_for(backend.dialect).compact(connection.connection.dbapi_connection)
        alone.run(settle, write=True)
    except (ReprieveError, backend.engine.dialect.loaded_dbapi.Error) as error:
        warnings.warn(
            f"The erase is committed, but the file's free space may still hold its values: {explain(error)} "
            "Run `reprieve purge` when the database is quiet, which tries again.",
            RuntimeWarning,
            stacklevel=1,
        )
