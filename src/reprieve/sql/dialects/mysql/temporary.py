"""Temporary tables of keys, on MariaDB and MySQL.

MySQL refuses a statement that names one temporary table twice (error 1137). So each further mention is compiled as the
name of a copy, which is made just before the statement is sent. Rows are only ever added to these tables, and are
numbered, so a copy is brought up to date by adding the rows after its last one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from reprieve.sql.dialects.base import Context
from reprieve.sql.dialects.mysql.session import error_number
from reprieve.sql.dialects.reflected import PREFIX
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.statements import Prefixed, Select
from reprieve.sql.dialects.values import TemporaryTable, inline

_NUMBER = f"{PREFIX}number"
_NEEDS_KEY_LENGTH = 1170
_MENTIONS = "reprieve_mentions"
"""On a compiled statement: how many times it names each temporary table."""


class _WithoutLocks(Prefixed):
    """MySQL refuses FOR UPDATE anywhere in CREATE TABLE ... SELECT (error 1746)."""

    inherit_cache = False


@compiles(_WithoutLocks)
def _compile_without_locks(element: _WithoutLocks, compiler: SQLCompiler, **options: Any) -> str:
    vars(compiler)["for_update_clause"] = lambda *_, **__: ""
    return compiler.process(Prefixed(element.prefix, element.select), **options)


@compiles(TemporaryTable, "mysql")
def _compile_temporary(table: TemporaryTable, compiler: SQLCompiler, **options: Any) -> str:
    if options.get("asfrom") and not getattr(compiler.dialect, "is_mariadb", False):
        statement, mentions = compiler.statement, vars(compiler).setdefault(_MENTIONS, {})
        is_target = isinstance(statement, sa.Insert) and statement.table.name == table.name
        mentions[table.name] = number = mentions.get(table.name, int(is_target)) + 1
        if number > 1:
            has_alias = getattr(options.get("enclosing_alias"), "element", None) is table
            return _copy_name(table.name, number) + ("" if has_alias else f" AS {table.name}")
    return compiler.visit_table(table, **options)  # type: ignore[no-any-return,no-untyped-call]


def create_and_fill(
    context: Context, name: str, select: Select, lookups: Sequence[Sequence[str]], values: Mapping[str, Any]
) -> int:
    """Make a temporary table of a SELECT's rows on MySQL, and return how many there are."""
    context.before_each_statement(_prepare_copies)
    empty = select.limit(inline(0))
    try:
        context.execute(_WithoutLocks(create(name, lookups), empty), values)
    except sa.exc.DBAPIError as error:
        if error_number(error) != _NEEDS_KEY_LENGTH:
            raise
        context.execute(_WithoutLocks(create(name, ()), empty), values)
        types = {column: spelling for column, spelling, *_ in run_sql(context.connection, f"SHOW COLUMNS FROM {name}")}
        run_sql(context.connection, context.dialect.drop_temporary(name))
        lookups = [[column + key_length(types[column]) for column in columns] for columns in lookups]
        context.execute(_WithoutLocks(create(name, lookups), empty), values)
    names = select.selected_columns.keys()
    return context.count(sa.insert(sa.table(name, *map(sa.column, names))).from_select(names, select), values)


def key_length(spelling: str) -> str:
    """Return what has to follow a column of this type in the definition of an index."""
    return "(191)" if spelling.endswith(("text", "blob")) else ""


def create(name: str, lookups: Sequence[Sequence[str]], numbered: bool = True) -> str:
    # CREATE TEMPORARY TABLE leaves the transaction open; a separate CREATE INDEX would commit it.
    # Some servers are set to refuse a table with no primary key, even a temporary one.
    keys = [f"{_NUMBER} bigint AUTO_INCREMENT PRIMARY KEY"] if numbered else []
    keys += [f"KEY ({', '.join(columns)})" for columns in lookups]
    definition = f"({', '.join(keys)})" if keys else ""
    return f"CREATE TEMPORARY TABLE {name} {definition} ENGINE=InnoDB AS"


def _copy_name(table: str, mention: int) -> str:
    return f"{table}_copy_{mention}"


def _prepare_copies(context: Context, compiled: object) -> None:
    for table, mentions in getattr(compiled, _MENTIONS, {}).items():
        for number in range(2, mentions + 1):
            _bring_up_to_date(context, _copy_name(table, number), table)


def _bring_up_to_date(context: Context, copy: str, original: str) -> None:
    if copy not in context.temporary:
        context.temporary.append(copy)
        run_sql(context.connection, f"CREATE TEMPORARY TABLE {copy} LIKE {original}")
    # Asked each time, because a rollback to a savepoint takes rows out again.
    last = run_sql(context.connection, f"SELECT coalesce(max({_NUMBER}), 0) FROM {copy}").scalar_one()
    run_sql(context.connection, f"INSERT INTO {copy} SELECT * FROM {original} WHERE {_NUMBER} > {last}")
