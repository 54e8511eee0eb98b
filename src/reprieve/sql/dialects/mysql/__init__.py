"""MariaDB and MySQL: what differs between the two. `family` has the rest."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects.base import Context
from reprieve.sql.dialects.mysql import (
    subqueries,  # noqa: F401  Importing it registers how MySQL writes a table.
    temporary,
)
from reprieve.sql.dialects.mysql.family import MySQLFamily
from reprieve.sql.dialects.mysql.session import changed_settings, error_number
from reprieve.sql.dialects.reflected import PREFIX, Column, Kind, TableInfo, Trigger
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.statements import Prefixed, Select

_NO_SUCH_TRIGGER = 1360
_DENIED = (1142, 1227)


class MariaDB(MySQLFamily):
    title = "MariaDB"
    oldest_version = (10, 5)
    isolation_variable = "@@tx_isolation"
    # referential_constraints lists a key only for a user who can write to the whole of its database.
    crossing_keys_query = """SELECT DISTINCT table_schema, referenced_table_schema
        FROM information_schema.key_column_usage WHERE table_schema <> referenced_table_schema"""

    def read_default(self, reported: str, column: Column, extra: str) -> str | None:
        return None if reported == "NULL" else reported

    def lock_unless_busy(self, context: Context, select: Select) -> Select:
        return select.with_for_update(skip_locked=(context.connection.dialect.server_version_info or ()) >= (10, 6))

    def create_temporary(
        self,
        context: Context,
        name: str,
        select: Select,
        lookups: Sequence[Sequence[str]],
        parameters: Mapping[str, Any],
    ) -> int:
        def needs_key() -> bool:
            return bool(run_sql(context.connection, "SELECT @@innodb_force_primary_key").scalar())

        create = temporary.create(name, lookups, context.cached(("needs primary key",), needs_key))
        return context.count(Prefixed(create, select), parameters)


class MySQL(MySQLFamily):
    title = "MySQL"
    oldest_version = (8, 0, 31)  # Invisible columns came in 8.0.23, and EXCEPT in 8.0.31.
    isolation_variable = "@@transaction_isolation"
    # key_column_usage is slow here.
    crossing_keys_query = """SELECT DISTINCT constraint_schema, unique_constraint_schema
        FROM information_schema.referential_constraints WHERE constraint_schema <> unique_constraint_schema"""

    def read_default(self, reported: str, column: Column, extra: str) -> str | None:
        """MySQL escapes an expression once more, and gives a constant's bare value."""
        if "DEFAULT_GENERATED" in extra:
            sql = re.sub(r"\\(.)", r"\1", reported)
            with suppress(UnicodeError):  # Each byte of its text is reported as one character.
                sql = sql.encode("latin-1").decode()
            return None if sql == "NULL" else sql
        if column.kind is Kind.BYTES and reported.startswith("0x"):
            return f"X'{reported[2:]}'"
        return reported if column.type.startswith("bit") else self.literal(reported)

    def create_temporary(
        self,
        context: Context,
        name: str,
        select: Select,
        lookups: Sequence[Sequence[str]],
        parameters: Mapping[str, Any],
    ) -> int:
        return temporary.create_and_fill(context, name, select, lookups, parameters)

    def reading(self, context: Context) -> AbstractContextManager[None]:
        """Allow zero dates. Otherwise MySQL converts each time that it copies into a temporary table, its own included.

        A TIMESTAMP then goes by way of local time, in which an hour can come twice.
        """
        allowing = "REGEXP_REPLACE(@@sql_mode, 'NO_ZERO_(IN_)?DATE|TRADITIONAL', 'NO_ENGINE_SUBSTITUTION')"
        return changed_settings(context, {"@@sql_mode": allowing})

    def triggers_to_record(self, info: TableInfo) -> dict[str, str]:
        """MySQL lists a table's triggers only for a user who may create them."""
        theirs = (trigger for trigger in info.triggers if not trigger.name.startswith(PREFIX))
        return {trigger.name: event for trigger in theirs for event in trigger.events}

    def recall_triggers(self, connection: sa.Connection, info: TableInfo, recorded: dict[str, str]) -> None:
        for name, event in () if info.triggers else recorded.items():
            try:
                run_sql(connection, f"SHOW CREATE TRIGGER {self.qualified(TableInfo(name, info.schema, name))}")
            except sa.exc.DBAPIError as error:
                if error_number(error) in _DENIED:
                    info.triggers.append(Trigger(name, frozenset([event])))
                elif error_number(error) != _NO_SUCH_TRIGGER:
                    raise
