"""A copy of the catalog in the definition of a trigger or function, where a dump without data still has it.

Such dumps are kept in version control, so the copy has a line for each table and link, and nothing that changes with
a table's columns.
"""

from __future__ import annotations

import json
import re
from typing import Any
from urllib.parse import quote, unquote

import sqlalchemy as sa

from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.reflected import PREFIX, ReflectedSchema
from reprieve.sql.dialects.sending import run_sql

STEM = "choices"
_BEGIN, _END = "<reprieve catalog>", "</reprieve catalog>"
_OF_ROWS_AND_COLUMNS = ("columns", "changes", "converted", "retired", "triggers", "unstamped")
_OF_THIS_DATABASE = ("erasure_log", "erasure_secret")
_ROUTINES = (
    "SELECT routine_definition FROM information_schema.routines WHERE routine_schema = {} AND routine_name LIKE {}"
)


def write_copy(contents: dict[str, Any]) -> str:
    """Return text that has nothing for a string literal, a comment or a database's client to escape."""
    tables = contents.get("tables", {}).items()
    lasting = {name: {k: v for k, v in record.items() if k not in _OF_ROWS_AND_COLUMNS} for name, record in tables}

    def spell(value: Any) -> str:
        if isinstance(value, dict):
            return "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value[key])}" for key in sorted(value)) + "}"
        return json.dumps(value)

    copied = {name: value for name, value in contents.items() if name not in _OF_THIS_DATABASE} | {"tables": lasting}
    text = ",\n".join(f'"{name}": {spell(value)}' for name, value in copied.items())
    return _BEGIN + quote(f"{{{text}}}", safe='{}[]":, \n') + _END


def read_copy(dialect: Dialect, connection: sa.Connection, reflected: ReflectedSchema) -> dict[str, Any]:
    """Return the contents of a catalog that has lost its row. A schema from before there was a copy shows less."""
    definitions = [trigger.definition for trigger in reflected.internal["catalog"].triggers]
    if dialect.internal_schema:
        names = map(dialect.literal, (dialect.internal_schema, f"{PREFIX}{STEM}%"))
        definitions += run_sql(connection, _ROUTINES.format(*names)).scalars()
    if not (found := re.search(f"{_BEGIN}(.*?){_END}", " ".join(filter(None, definitions)), re.DOTALL)):
        triggers = (trigger for info in reflected.tables.values() for trigger in info.triggers)
        return {"catch_deletes": any(trigger.name.startswith(f"{PREFIX}catch_") for trigger in triggers)}
    contents: dict[str, Any] = json.loads(unquote(found[1].replace("\\n", "")))  # MySQL shows a line break so.
    for name, record in contents["tables"].items():
        if trash := reflected.internal.get(f"trash_{record['storage']}"):
            order = [*(reflected.tables[name].columns if name in reflected.tables else ()), *trash.columns]
            known = (column for column in order if column in trash.columns and not column.startswith(PREFIX))
            record["columns"] = list(dict.fromkeys(known))
    return contents
