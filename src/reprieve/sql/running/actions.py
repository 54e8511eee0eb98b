"""Name the transaction that a connection is in, where the server cannot, so that its deletions form an action.

A name that outlives a rollback does no harm, since no entry has it any more. It only has to end at each commit.
"""

from __future__ import annotations

import re
import uuid
from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects import dialect_for
from reprieve.sql.dialects.sending import OWN_LISTENERS

_ACTION = "reprieve_action"
_COMMITS = re.compile(r"\s*(COMMIT|END|BEGIN|START\s+TRANSACTION)\b", re.IGNORECASE)
_DDL = re.compile(r"\s*(CREATE|ALTER|DROP|RENAME|TRUNCATE)\s+(?!\s*(OR\s+REPLACE\s+)?TEMPORARY\b)", re.IGNORECASE)


def current_action(connection: sa.Connection) -> str:
    """Return the name of the connection's transaction. Savepoints make no difference to it."""
    state, transaction = vars(connection), connection.get_transaction()
    if _ACTION not in state:
        sa.event.listen(connection, "after_cursor_execute", _notice_commit)
    known = state.get(_ACTION)
    if known is None or known[0] is not transaction:
        known = state[_ACTION] = transaction, uuid.uuid4().hex
    return str(known[1])


def end_action(connection: sa.Connection) -> None:
    """Say that the transaction has been committed, for when SQLAlchemy does not know."""
    if _ACTION in vars(connection):
        vars(connection)[_ACTION] = None


def _notice_commit(connection: sa.Connection, _cursor: Any, sql: str, *_: Any) -> None:
    if _COMMITS.match(sql) or (_DDL.match(sql) and not dialect_for(connection.engine).supports_transactional_ddl):
        end_action(connection)


OWN_LISTENERS.add(_notice_commit)
