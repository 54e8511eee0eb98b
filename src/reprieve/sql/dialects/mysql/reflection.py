"""Read MySQL's and MariaDB's information_schema: the current database, and those tied to it by foreign keys."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from reprieve.graph import components
from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.reflected import PREFIX, Column, ForeignKey, Index, Kind, ReflectedSchema, TableInfo, Trigger
from reprieve.sql.dialects.sending import run_sql

LIVE_FLAG = f"{PREFIX}live"
"""The generated column, 1 or NULL, that limits a unique key to live rows. It is reported as that key's predicate."""
LIVE_FLAG_DEFINITION = f"{LIVE_FLAG} tinyint GENERATED ALWAYS AS (IF({{live}}, 1, NULL)) VIRTUAL INVISIBLE"

ReadDefault = Callable[[str, Column, str], str | None]
"""Gives a default as SQL, from what is reported as the column's `column_default` and `extra`."""

_KINDS = {
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint"), Kind.INTEGER),
    **dict.fromkeys(("decimal", "float", "double"), Kind.NUMBER),
    **dict.fromkeys(("char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum"), Kind.TEXT),
    **dict.fromkeys(("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob"), Kind.BYTES),
    **dict.fromkeys(("datetime", "timestamp"), Kind.TIMESTAMP),
    "uuid": Kind.UUID,
    "date": Kind.DATE,
}

# Each query names one database with `=`, which spares MariaDB from opening the tables of all the others.
_TABLES = """SELECT table_name, engine FROM information_schema.tables
WHERE table_schema = {schema} AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY table_name"""
_COLUMNS = """SELECT table_name, column_name, column_type, data_type, is_nullable, collation_name, column_default,
extra, datetime_precision, column_comment FROM information_schema.columns
WHERE table_schema = {schema} ORDER BY ordinal_position"""
_INDEXES = """SELECT table_name, index_name, non_unique, column_name, sub_part FROM information_schema.statistics
WHERE table_schema = {schema} ORDER BY BINARY table_name, index_name, seq_in_index"""
_ACTIONS = """SELECT table_name, constraint_name, delete_rule FROM information_schema.referential_constraints
WHERE constraint_schema = {schema}"""
_FOREIGN_KEYS = """SELECT table_name, constraint_name, referenced_table_schema, referenced_table_name, column_name,
referenced_column_name FROM information_schema.key_column_usage WHERE table_schema = {schema}
AND referenced_table_name IS NOT NULL ORDER BY BINARY table_name, constraint_name, ordinal_position"""
_TRIGGERS = """SELECT event_object_table, trigger_name, event_manipulation, action_statement, definer
FROM information_schema.triggers WHERE event_object_schema = {schema} ORDER BY trigger_name"""
# MariaDB opens each table whose name passes, in search of foreign keys. Those of reprieve have none.
# A trigger's time is given in the session's zone. Zones differ by whole quarters of an hour.
_SIGNATURES = """SELECT table_schema, table_name, concat_ws(' ', column_name, column_type, collation_name, extra)
FROM information_schema.columns WHERE table_schema = {schema} AND table_name {tables}
UNION ALL SELECT event_object_schema, event_object_table,
concat_ws(' ', trigger_name, unix_timestamp(created) MOD 900)
FROM information_schema.triggers WHERE event_object_schema = {schema} AND event_object_table {tables}
UNION ALL SELECT unique_constraint_schema, referenced_table_name,
concat_ws(' ', table_name, constraint_name, delete_rule)
FROM information_schema.referential_constraints WHERE constraint_schema = {schema}
AND referenced_table_name {tables} AND BINARY LEFT(table_name, 9) <> 'reprieve_'"""


def databases(connection: sa.Connection, crossing_keys: str) -> list[str]:
    """Return the current database, then every one that foreign keys tie to it, which `crossing_keys` queries."""
    current = run_sql(connection, "SELECT DATABASE()").scalar_one()
    linked = defaultdict(list)
    for child, parent in run_sql(connection, crossing_keys):
        linked[child].append(parent)
        linked[parent].append(child)
    return components([current], lambda name: linked[name])[0]


def signatures(
    dialect: Dialect, connection: sa.Connection, schemas: list[str], infos: Collection[TableInfo] = ()
) -> Mapping[str, object]:
    """Return the signatures of `infos`, or of all tables. The first of `schemas` is the current database."""
    tables = f"IN ({', '.join(dialect.literal(info.table) for info in infos)})" if infos else "IS NOT NULL"
    facts = defaultdict(set)
    for schema in schemas:
        for database, table, fact in run_sql(
            connection, _SIGNATURES.format(schema=dialect.literal(schema), tables=tables)
        ):
            facts[table if database == schemas[0] else f"{database}.{table}"].add(fact)
    return {name: hash(frozenset(found)) for name, found in facts.items()}


def reflect(
    dialect: Dialect, connection: sa.Connection, schemas: list[str], read_default: ReadDefault
) -> ReflectedSchema:
    reflected = ReflectedSchema(default_schema=schemas[0], current_schema=schemas[0])
    for schema in schemas:
        _reflect_database(dialect, connection, reflected, schema, read_default)
    for info in reflected.tables.values():
        info.foreign_keys = [key for key in info.foreign_keys if key.parent in reflected.tables]
    return reflected


def _reflect_database(
    dialect: Dialect, connection: sa.Connection, reflected: ReflectedSchema, schema: str, read_default: ReadDefault
) -> None:
    def rows(query: str) -> list[Any]:
        return list(run_sql(connection, query.format(schema=dialect.literal(schema))))

    def name_of(database: str, table: str) -> str:
        return table if database == reflected.default_schema else f"{database}.{table}"

    database = None if schema == reflected.default_schema else schema
    infos: defaultdict[str, TableInfo] = defaultdict(lambda: TableInfo("a view", None, ""))
    for table, engine in rows(_TABLES):
        info = infos[table] = TableInfo(name_of(schema, table), database, table)
        if engine not in ("InnoDB", "ROCKSDB"):
            info.unsupported = f"its {engine} engine has no transactions. Convert it with ALTER TABLE ... ENGINE=InnoDB"
        if not table.startswith(PREFIX):
            reflected.tables[info.name] = info
        elif database is None:
            info.name = table.removeprefix(PREFIX)
            reflected.internal[info.name] = info
    for table, name, spelling, base, nullable, collation, default, extra, precision, comment in rows(_COLUMNS):
        if name == LIVE_FLAG:
            infos[table].has_live_flag = True
            continue
        column = Column(name, spelling, _KINDS.get(base, Kind.OTHER), nullable == "YES", collation, comment=comment)
        column.default = None if default is None else read_default(default, column, extra)
        column.generated = bool(re.search("(VIRTUAL|STORED) GENERATED", extra))
        column.on_update = found[1] if (found := re.search(r"on update (\S+)", extra, re.IGNORECASE)) else None
        column.zoned, column.microseconds = base == "timestamp", precision == 6
        column.single_precision = base == "float"
        infos[table].columns[name] = column
    for (table, name, repeats), group in groupby(rows(_INDEXES), lambda row: row[:3]):
        members = [(column, length) for *_, column, length in group]
        live_only = any(column == LIVE_FLAG for column, _ in members)
        members = [member for member in members if member[0] != LIVE_FLAG]
        index = Index(name, tuple(column for column, _ in members), unique=not int(repeats), primary=name == "PRIMARY")
        if all(index.columns):
            index.parts = tuple(f"LEFT({dialect.quote(c)}, {n})" if n else dialect.quote(c) for c, n in members)
            index.definition = ", ".join(dialect.quote(c) + (f"({n})" if n else "") for c, n in members)
        index.live_only = live_only
        index.predicate = "deleted_at IS NULL" if live_only else None
        infos[table].indexes.append(index)
    actions = {(table, name): action for table, name, action in rows(_ACTIONS)}
    for (table, name, *parent), group in groupby(rows(_FOREIGN_KEYS), lambda row: row[:4]):
        columns, parent_columns = zip(*(row[4:] for row in group), strict=True)
        if (table, name) not in actions:  # MariaDB shows a user who can only read nothing but SHOW CREATE TABLE.
            for shown in sa.inspect(connection).get_foreign_keys(table, schema):
                actions[table, shown["name"]] = shown.get("options", {}).get("ondelete", "RESTRICT")
        key = ForeignKey(name, columns, name_of(*parent), parent_columns, actions.get((table, name), "RESTRICT"))
        infos[table].foreign_keys.append(key)
    for table, name, event, body, definer in rows(_TRIGGERS):
        infos[table].triggers.append(Trigger(name, frozenset([event]), body or "", definer or ""))
