"""Small pieces of SQL that several steps share."""

from __future__ import annotations

import json

from reprieve.errors import Refused
from reprieve.results import State
from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.reflected import TableInfo
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.running.context import VerbContext


def drop_table(dialect: Dialect, info: TableInfo) -> str:
    return f"DROP TABLE {dialect.qualified(info)}"


def count_key(dialect: Dialect, table: str) -> str:
    """Spell, as a literal, the text that precedes a table's count in the ledger's JSON."""
    return dialect.literal(json.dumps(table, ensure_ascii=False) + ":")


def is_restorable(context: VerbContext, table: str) -> bool:
    """Tell whether a deletion that can be restored has rows of a table."""
    states = f"state IN ('{State.RESTORABLE}', '{State.DELETING}', '{State.RESTORING}')"
    counted = f"{states} AND counts <> REPLACE(counts, {count_key(context.dialect, table)}, '')"
    return has_rows(context, context.schema.reflected.internal.get("deletions"), counted)


def require_no_job(context: VerbContext, then: str) -> None:
    """Refuse while a deletion has a job under way."""
    if not (ledger := context.schema.reflected.internal.get("deletions")):
        return
    states = ", ".join(f"'{state}'" for state in State if state.unfinished)
    query = f"SELECT id, state FROM {context.dialect.qualified(ledger)} WHERE state IN ({states}) LIMIT 1"
    if job := run_sql(context.connection, query).first():
        raise Refused(f"Deletion {job.id} is still {job.state}. Let `reprieve work` finish it, then {then}.")


def has_rows(context: VerbContext, info: TableInfo | None, condition: str = "1 = 1") -> bool:
    query = f"SELECT 1 FROM {context.dialect.qualified(info)} WHERE {condition} LIMIT 1" if info else None
    return query is not None and run_sql(context.connection, query).first() is not None
