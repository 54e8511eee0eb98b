"""Move a sequence past the values that come back. Unlike other databases, PostgreSQL does not do so on an INSERT."""

from __future__ import annotations

import re
from collections.abc import Callable

from reprieve.errors import RestoreRefused
from reprieve.sql.dialects.base import Context
from reprieve.sql.dialects.reflected import Kind, TableInfo
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.statements import Select

_NEXTVAL = re.compile(r"nextval\(('(?:[^']|'')+')(?:::regclass)?\)")
_BEHIND = """SELECT has_sequence_privilege(seqrelid, 'UPDATE') FROM pg_sequence
WHERE seqrelid = {name}::regclass AND seqincrement > 0 AND {highest} < seqmax AND CASE
    WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE')
    THEN {highest} > coalesce(pg_sequence_last_value(seqrelid), seqstart - 1) END"""


def advance(context: Context, info: TableInfo, highest_in: Callable[[str], Select]) -> None:
    for column in info.columns.values():
        if column.kind is not Kind.INTEGER or not (draws := _NEXTVAL.fullmatch(column.default or "")):
            continue
        highest = context.execute(highest_in(column.name)).scalar()
        if highest is None:
            continue
        for (allowed,) in run_sql(context.connection, _BEHIND.format(name=draws[1], highest=highest)).all():
            setting = f"SELECT setval({draws[1]}, {highest})"
            if not allowed:
                raise RestoreRefused(
                    f"The sequence of {info.name}.{column.name} would give these rows' values to new rows. "
                    f"Have its owner run `{setting}`, then restore again."
                )
            run_sql(context.connection, setting)
