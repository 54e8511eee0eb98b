"""Rows move with foreign keys switched off. Switch them on for those that reprieve does not act on by itself.

One kind are the keys that the statements of an application's trigger rely on.

The other are hidden keys: those of tables that this user has no grant on, which the server does not report.
`schema.access` checks the links that the installing user could see. For the rest, each DELETE is first tried with
foreign keys on, and rolled back. A user with a global privilege sees every key.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from typing import Any

import sqlalchemy as sa

from reprieve.errors import Refused
from reprieve.sql.dialects.base import Context
from reprieve.sql.dialects.mysql.session import changed_settings, error_number
from reprieve.sql.dialects.reflected import ForeignKey, TableInfo
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.statements import savepoint
from reprieve.sql.dialects.values import Condition, among, inline, name_of

_CHECKS = "@@foreign_key_checks"
_HAS_CHILD = (1217, 1451)
_HAS_NO_PARENT = (1216, 1452)
_CASCADE_TOO_DEEP = (1296, 3008, 4030)
_SEES_ALL = re.compile(r"GRANT .*\b(ALL|INSERT|UPDATE|DELETE|REFERENCES)\b.* ON \*\.\* TO ")
_PARENTS = """SELECT DISTINCT referenced_table_schema, referenced_table_name FROM information_schema.key_column_usage
WHERE table_schema = {schema} AND table_name = {table} AND referenced_table_name IS NOT NULL"""


def write(context: Context, statement: Any, parameters: Mapping[str, Any]) -> int:
    """Run a write and return its row count, unless it would break a hidden key."""
    table: Any = statement.table if isinstance(statement, sa.Delete | sa.Insert) else None
    if table is None or not (info := context.reflected.tables.get(name_of(table))):
        return context.count_directly(statement, parameters)
    if isinstance(statement, sa.Insert):
        checked = bool(hidden_parents(context, info))
        if not checked and info.user_triggers("INSERT"):
            return _insert_with_triggers(context, statement, parameters)
    else:
        # The statements of a trigger need their cascades, unless one would take rows that are still to be dealt with.
        checked = bool(info.user_triggers("DELETE")) and not _has_children(context, info, statement, parameters)
        if not checked and not _sees_every_key(context):
            return _delete(context, info, statement, parameters)
    with changed_settings(context, {_CHECKS: "1"}) if checked else nullcontext():
        return context.count_directly(statement, parameters)


def _sees_every_key(context: Context) -> bool:
    def ask() -> bool:
        grants = list(run_sql(context.connection, "SHOW GRANTS").scalars())
        return any(map(_SEES_ALL.match, grants)) and not any(grant.startswith("REVOKE") for grant in grants)

    return context.cached(("sees every key",), ask)


def hidden_parents(context: Context, info: TableInfo) -> list[str]:
    default, literal = context.reflected.default_schema, context.dialect.literal

    def ask() -> list[str]:
        query = _PARENTS.format(schema=literal(info.schema or default or ""), table=literal(info.table))
        names = (
            table if database == default else f"{database}.{table}"
            for database, table in run_sql(context.connection, query)
        )
        return [name for name in names if name not in context.reflected.tables]

    return [] if _sees_every_key(context) else context.cached(("hidden parents", info.name), ask)


def _insert_with_triggers(context: Context, statement: Any, parameters: Mapping[str, Any]) -> int:
    """Have foreign keys on, unless a row comes before its parent."""
    try:
        with changed_settings(context, {_CHECKS: "1"}):
            return context.count_directly(statement, parameters)
    except sa.exc.DBAPIError as error:
        if error_number(error) not in _HAS_NO_PARENT:
            raise
    return context.count_directly(statement, parameters)


def _delete(context: Context, info: TableInfo, statement: sa.Delete, parameters: Mapping[str, Any]) -> int:
    with changed_settings(context, {_CHECKS: "1"}):
        # The cause may be a key that is not hidden: that of a cycle, or of a link that is ignored.
        if _fails(context, statement, parameters, (*_HAS_CHILD, *_CASCADE_TOO_DEEP)):
            with savepoint(context.connection, "visible_keys", keep=False):
                _detach_visible_children(context, info, statement, parameters)
                if _fails(context, statement, parameters, _HAS_CHILD):
                    raise Refused(
                        f"A table that this user cannot see has a foreign key to these rows of {info.name}, so they "
                        "stay. Remove the rows that refer to them, or run `reprieve install` and then this as a user "
                        "who can see every table."
                    )
        # A hidden key that cascades has let that trial pass. It must not act now, as its rows would be in no trash.
        context.sender.command(f"SET {_CHECKS} = 0")
        return context.count_directly(statement, parameters)


def _fails(context: Context, statement: sa.Delete, parameters: Mapping[str, Any], errors: tuple[int, ...]) -> bool:
    """Try a DELETE, and tell whether it ends in one of these errors."""
    context.sender.command("SAVEPOINT reprieve_trial")  # It needs no release: the next of its name replaces it.
    try:
        context.count_directly(statement, parameters)
    except sa.exc.DBAPIError as error:  # The server has undone the statement.
        if error_number(error) not in errors:
            raise
        return True
    context.sender.command("ROLLBACK TO SAVEPOINT reprieve_trial")
    return False


def _detach_visible_children(
    context: Context, info: TableInfo, statement: sa.Delete, parameters: Mapping[str, Any]
) -> None:
    """Overwrite the references that known foreign keys have to the rows of a DELETE."""
    with changed_settings(context, {_CHECKS: "0"}):
        for child, key, referring in _visible_children(context, info, statement):
            columns = [name for name in key.columns if child.columns[name].nullable]
            columns = columns or [name for name in key.columns if name not in child.key] or list(key.columns)
            # With IGNORE, a required column takes 0 or '' in place of NULL.
            table = context.table(child.name)
            kept = {column.name: table.c[column.name] for column in child.columns.values() if column.on_update}
            update = context.dialect.update(table).values({**kept, **dict.fromkeys(columns)})
            context.count_directly(update.where(referring).prefix_with("IGNORE"), parameters)


def _has_children(context: Context, info: TableInfo, statement: sa.Delete, parameters: Mapping[str, Any]) -> bool:
    found = (
        sa.select(inline(1)).where(rows).limit(inline(1)) for *_, rows in _visible_children(context, info, statement)
    )
    return any(context.execute(context.current(select), parameters).first() for select in found)


def _visible_children(
    context: Context, info: TableInfo, statement: sa.Delete
) -> Iterator[tuple[TableInfo, ForeignKey, Condition]]:
    """Yield each known foreign key to a table, with the rows that refer through it to those of a DELETE."""
    rows = sa.true() if statement.whereclause is None else statement.whereclause
    for child in context.reflected.tables.values():
        for key in (key for key in child.foreign_keys if key.parent == info.name):
            parents = sa.select(*statement.table.c[key.parent_columns]).where(rows).distinct().correlate(None)
            columns = list(context.table(child.name).c[key.columns])
            yield child, key, among(columns, sa.select(context.current(parents).subquery()))
