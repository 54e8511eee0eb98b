"""Read SQLite's schema through its table-valued pragmas."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.reflected import (
    LIVE_ONLY_COMMENT,
    PREFIX,
    Column,
    ForeignKey,
    Index,
    Kind,
    ReflectedSchema,
    TableInfo,
    Trigger,
)
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.sqlite.stamps import ROWID_INDEX
from reprieve.sql.dialects.sqlite.watching import add_trigger_state

_TABLES = """(SELECT name, strict FROM pragma_table_list
WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite!_%' ESCAPE '!') t"""
_COLUMNS = f"""SELECT t.name, t.strict, c.name, c.type, c."notnull", c.dflt_value, c.pk, c.hidden
FROM {_TABLES}, pragma_table_xinfo(t.name, 'main') c ORDER BY t.name, c.cid"""
_INDEXES = f"""SELECT t.name, i.name, i."unique", i.origin, c.name, c.coll
FROM {_TABLES}, pragma_index_list(t.name, 'main') i, pragma_index_xinfo(i.name, 'main') c
WHERE c.key ORDER BY t.name, i.name, c.seqno"""
_FOREIGN_KEYS = f"""SELECT t.name, k.id, k."table", k.on_delete, k.on_update, k."from", k."to"
FROM {_TABLES}, pragma_foreign_key_list(t.name, 'main') k ORDER BY t.name, k.id DESC, k.seq"""

# The first pattern found in a declared type decides, in the order of SQLite's own rules for affinity.
_KINDS = {
    "INT": Kind.INTEGER,
    "CHAR|CLOB|TEXT|UUID": Kind.TEXT,
    "BLOB|BINARY": Kind.BYTES,
    "REAL|FLOA|DOUB|NUMERIC|DECIMAL": Kind.NUMBER,
    "BOOL": Kind.BOOLEAN,
}
_DEFERRED = re.compile(r"\bINITIALLY\s+DEFERRED\b", re.IGNORECASE)
"""No pragma says which foreign key is deferred, so one makes all of its table's count as such."""
_TOKEN = re.compile(r"""--[^\n]*|/\*.*?\*/|'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|\w+|\S""", re.DOTALL)


def tokens(sql: str) -> Iterator[re.Match[str]]:
    """Split SQL into words, strings, quoted names and signs, leaving comments out."""
    return (token for token in _TOKEN.finditer(sql) if not token[0].startswith(("--", "/*")))


def split_list(sql: str) -> tuple[str, list[str], str]:
    """Split a statement at its first parenthesised list: what precedes it, its items, and what follows."""
    depth, start, head, items = 0, 0, "", []
    for token in tokens(sql):
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == "(" and depth == 1:
            head, start = sql[: token.start()], token.end()
        elif (token[0], depth) in ((",", 1), (")", 0)):
            items.append(sql[start : token.start()])
            start = token.end()
            if depth == 0:
                break
    return head, items, sql[start:]


def unquoted(name: str) -> str:
    return name[1:-1].replace(name[-1] * 2, name[-1]) if name[0] in "\"'`[" else name


def declarations(definition: str, columns: Iterable[str]) -> Iterator[str]:
    """Yield the parts of a CREATE TABLE that define some columns, or their foreign keys, as they are written."""
    wanted = {name.lower() for name in columns}
    for item in split_list(definition)[1]:
        found = list(tokens(item))
        words = [token[0] for token in found]
        upper = [word.upper() for word in words]
        named = words[upper.index("FOREIGN") + 3 : upper.index("REFERENCES")] if "FOREIGN" in upper else words[:1]
        if wanted & {unquoted(word).lower() for word in named}:
            yield item[found[0].start() : found[-1].end()]


def reflect(dialect: Dialect, connection: sa.Connection) -> ReflectedSchema:
    definitions = list(run_sql(connection, "SELECT type, name, tbl_name, sql FROM main.sqlite_master ORDER BY name"))
    sql = {(kind, name): text or "" for kind, name, _, text in definitions}
    infos: dict[str, TableInfo] = {}  # SQLite's names ignore letter case, and a foreign key may spell them its own way.
    for table, group in groupby(run_sql(connection, _COLUMNS), lambda row: row[0]):
        info = infos[table.lower()] = TableInfo(table.removeprefix(PREFIX), None, table)
        _add_columns(dialect, info, list(group))
    for (table, name, unique, origin), group in groupby(run_sql(connection, _INDEXES), lambda row: row[:4]):
        index = Index(name, (), unique=bool(unique), primary=origin == "pk", constraint=origin != "c")
        _add_index(dialect, infos[table.lower()], index, [row[4:] for row in group], sql.get(("index", name), ""))
    for info in infos.values():
        resolves = re.search(r"\bON\s+CONFLICT\b", sql["table", info.table], re.IGNORECASE)
        for index in info.indexes:
            index.tolerates_duplicates = bool(resolves) and index.constraint
    for (table, number, parent, action, update), group in groupby(run_sql(connection, _FOREIGN_KEYS), lambda r: r[:5]):
        columns, named = zip(*(row[5:] for row in group), strict=True)
        if target := infos.get(parent.lower()):
            spelled = {name.lower(): name for name in target.columns}
            referenced = tuple(spelled.get(name.lower(), "") for name in named) if named[0] else target.key
            if len(referenced) == len(columns) and all(referenced):
                key = ForeignKey(f"{table}_{number}", columns, target.name, referenced, action)
                key.follows_updates = update == "CASCADE"
                key.deferrable = bool(_DEFERRED.search(sql["table", table]))
                infos[table.lower()].foreign_keys.append(key)
    for kind, name, table, text in definitions:
        if kind == "trigger" and table.lower() in infos:
            event = next(word for token in tokens(text) if (word := token[0].upper()) in ("INSERT", "UPDATE", "DELETE"))
            infos[table.lower()].triggers.append(Trigger(name, frozenset([event]), text))
    add_trigger_state(connection, infos)
    reflected = ReflectedSchema(default_schema="main", current_schema="main")
    for info in infos.values():
        (reflected.internal if info.table.startswith(PREFIX) else reflected.tables)[info.name] = info
    return reflected


def _add_columns(dialect: Dialect, info: TableInfo, rows: list[Any]) -> None:
    info.strict = bool(rows[0][1])
    for _, strict, name, declared, required, default, _, hidden in rows:
        kind = next((kind for pattern, kind in _KINDS.items() if re.search(pattern, declared.upper())), Kind.OTHER)
        # Outside a STRICT table, ANY would turn the text '007' into the number 7.
        spelling = "" if strict and declared.upper() == "ANY" else declared
        column = Column(
            name, spelling, kind, not required, default=default, generated=hidden > 1, cast=spelling or "TEXT"
        )
        column.microseconds = kind in (Kind.TEXT, Kind.OTHER)
        column.integer_bits = 64
        info.columns[name] = column
    if key := tuple(row[2] for row in sorted(rows, key=lambda row: row[6]) if row[6]):
        # An INTEGER PRIMARY KEY has no index of its own. Any other replaces this entry.
        info.indexes.append(Index(ROWID_INDEX, key, tuple(map(dialect.quote, key)), True, True, constraint=True))


def _add_index(dialect: Dialect, info: TableInfo, index: Index, members: list[Any], sql: str) -> None:
    _, written, rest = split_list(sql)
    index.columns = tuple(column for column, _ in members)
    index.parts = tuple(
        dialect.quote(column) + ("" if collation.upper() == "BINARY" else f" COLLATE {collation}")
        if column
        else re.sub(r"\s+(ASC|DESC)\s*$", "", written[position], flags=re.IGNORECASE)
        for position, (column, collation) in enumerate(members)
    )
    index.predicate = rest[where.end() :].strip() if (where := next(tokens(rest), None)) else None
    index.definition, index.live_only = sql or None, LIVE_ONLY_COMMENT in rest
    if index.primary:
        info.indexes = [other for other in info.indexes if not other.primary]
    info.indexes.append(index)
    # No pragma reports a column's collation, but the index behind a UNIQUE or PRIMARY KEY constraint inherits it.
    for column, collation in members if index.constraint else ():
        if collation.upper() != "BINARY":
            info.columns[column].collation = collation
