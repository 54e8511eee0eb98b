"""Find the tables that have changed since `install` gave them triggers.

Rebuilding a table drops its triggers, or copies them to rows that they never saw arrive. So `install` records its
triggers, with the definitions of their tables and of the unique indexes that they rely on.
"""

from __future__ import annotations

from collections.abc import Mapping

import sqlalchemy as sa

from reprieve.sql.dialects.reflected import PREFIX, TableInfo
from reprieve.sql.dialects.sending import run_sql

RECORD = f"{PREFIX}watched"
MARKS_TRIGGER, MARKS_TABLE = f"{PREFIX}marks_", f"{PREFIX}marked_"
"""How the names begin of the triggers that list an adopted table's marked rows, and of the table that has the list."""

HEADING = "substr(sql, 1, instr(sql, ' WHEN '))"
"""The part of a trigger's definition that says which writes fire it. A renaming rewrites that."""

_MARKS_TRIGGERS = 4
_IS_OURS = f"type = 'trigger' AND name GLOB '{PREFIX}*' AND tbl_name NOT GLOB '{PREFIX}*'"
DEFINITIONS = f"""SELECT name, tbl_name, CASE type WHEN 'trigger' THEN {HEADING} ELSE sql END FROM main.sqlite_master
WHERE tbl_name IN (SELECT tbl_name FROM main.sqlite_master WHERE {_IS_OURS})
AND ({_IS_OURS} OR type = 'table' OR sql GLOB 'CREATE UNIQUE *')"""
_OUTDATED = f"""SELECT tbl_name FROM (SELECT name, tbl_name, sql FROM {RECORD} EXCEPT {DEFINITIONS})
INTERSECT SELECT tbl_name FROM {RECORD} WHERE sql GLOB 'CREATE TRIGGER *'"""
"""A table whose triggers have all been suspended has none left in the record."""


def heading(definition: str) -> str:
    """Do as `HEADING`."""
    return definition[: definition.index(" WHEN ") + 1]


def add_trigger_state(connection: sa.Connection, infos: Mapping[str, TableInfo]) -> None:
    """Set `outdated_triggers` and `marked_keys` for tables, given by their names in lower case."""
    if RECORD not in infos:
        return
    outdated = {name.lower() for name in run_sql(connection, _OUTDATED).scalars()}
    lists = [info for name, info in infos.items() if name.startswith(MARKS_TABLE)]
    for name, info in infos.items():
        info.outdated_triggers = name in outdated
        keeping = [trigger for trigger in info.triggers if trigger.name.startswith(MARKS_TRIGGER)]
        if len(keeping) == _MARKS_TRIGGERS and not info.outdated_triggers:
            info.marked_keys = next((each for each in lists if _is_named(each, keeping[0].definition)), None)


def _is_named(info: TableInfo, definition: str) -> bool:
    return info.table.replace('"', '""') + '"' in definition
