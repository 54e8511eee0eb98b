"""SQLite 3.37 and later."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from pathlib import Path
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from reprieve.errors import (
    ConfigError,
    Contention,
    PermissionDenied,
    ReprieveError,
    SchemaChanged,
    Unreachable,
)
from reprieve.sql.dialects.base import Context, Dialect, Probe
from reprieve.sql.dialects.checks import checks_in
from reprieve.sql.dialects.reflected import PREFIX, Column, Kind, ReflectedSchema, TableInfo
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.sqlite import derived_data, reflection, stamps, trigger_effects
from reprieve.sql.dialects.values import STAMP, Condition, Expression, as_time, cast, inline, sql_text

STATE_COLUMNS = {"loaded": "INTEGER NOT NULL DEFAULT 0", "uncounted": "INTEGER NOT NULL DEFAULT 0"}
"""Of the one row that triggers read: whether a dump is being loaded, and how many writes `CHANGES` leaves out."""
ADD_STATE_ROW = f"INSERT INTO {PREFIX}writing (depth) VALUES (0)"
CHANGES = f"(total_changes() - (SELECT uncounted FROM {PREFIX}writing))"
"""Counts the rows that the connection has written, but not what reprieve's triggers record for guards."""
SELECTIVITY = "0.00001"
"""The share of rows that SQLite assumes to have a value without ANALYZE, which keeps only an average."""
_MICROSECOND = timedelta(microseconds=1)
_ERRORS: dict[int, type[ReprieveError]] = {
    5: Contention,
    6: Contention,
    8: PermissionDenied,
    14: Unreachable,
    26: Unreachable,
}
_PROBE = f"""SELECT schema_version, revision, (SELECT max(stamp) FROM {PREFIX}deletions)
FROM {PREFIX}catalog, pragma_schema_version"""


class SQLite(Dialect):
    name = "sqlite"
    title = "SQLite"
    oldest_version = (3, 37)
    upgrade_hint = "Use a Python that is built with a newer one."
    url_schemes = ("sqlite",)
    driver = "pysqlite"
    async_drivers = ("aiosqlite",)
    isolation = None
    is_writing_sql = f"(SELECT depth FROM {PREFIX}writing) > 0"
    stamp_type = "DATETIME"
    json_function = "json_object"
    serial_type = "INTEGER PRIMARY KEY AUTOINCREMENT"
    orders_stamps = False
    is_distinct = "IS NOT"
    seconds_for_other_writers = 0.06  # Writers do not queue. For its first 0.2 s, each tries again every 25 to 50 ms.
    can_compact = True
    keeps_text_in_any_column = True
    row_address = "_rowid_"
    random_hex_sql = "lower(hex(randomblob(16)))"

    def engine_arguments(self, url: sa.URL) -> tuple[sa.URL, dict[str, Any]]:
        path = url.database or ":memory:"
        if "uri" in url.query:
            if not path.startswith("file:"):  # The other options would become part of the file's name.
                raise ConfigError(
                    "The option uri is for a URL like sqlite:///file:app.db?uri=true. Add file: or drop it."
                )
        elif path != ":memory:" and not Path(path).is_file():
            # The driver would create it, and a mistyped path would then look like an empty database.
            raise Unreachable(f"There is no SQLite file at {path}. Check the path.")
        return url, {"connect_args": {"timeout": 30}}

    def checks(self, connection: sa.Connection, info: TableInfo) -> list[str]:
        query = f"SELECT sql FROM main.sqlite_master WHERE type = 'table' AND name = {self.literal(info.table)}"
        return list(checks_in(run_sql(connection, query).scalar_one(), backslash_escapes=False))

    def reflect(self, connection: sa.Connection) -> ReflectedSchema:
        return reflection.reflect(self, connection)

    def signatures(self, connection: sa.Connection) -> Mapping[str, object]:
        query = "SELECT name, schema_version FROM main.sqlite_master, pragma_schema_version WHERE type = 'table'"
        return {row[0]: row[1] for row in run_sql(connection, query)}

    def probe(self, context: Context, infos: Sequence[TableInfo], start_writing: bool) -> Probe:
        version, revision, latest = context.read(context.text(_PROBE))[0]
        now = max(self.now(context.connection), as_time(latest or 0) + _MICROSECOND)
        # Python leaves a fraction of zero out when it writes a time, and that text would no longer equal the stamp.
        return Probe(now if now.microsecond else now + _MICROSECOND, revision, {info.name: version for info in infos})

    def may_be_older(self, connection: sa.Connection, first: TableInfo, second: TableInfo) -> bool:
        query = "(SELECT rowid FROM main.sqlite_master WHERE type = 'table' AND name = {})"
        made, other = (query.format(self.literal(info.table)) for info in (first, second))
        return bool(run_sql(connection, f"SELECT {made} < {other}").scalar())

    def replica_lag(self, context: Context) -> float:
        return 0

    def now(self, connection: sa.Connection) -> datetime:
        # SQLite reads this same clock, but only to the millisecond.
        return datetime.now(UTC)

    def classify(self, error: Any) -> type[ReprieveError] | None:
        if str(error).startswith(("no such table", "no such column")) or "has no column named" in str(error):
            return SchemaChanged
        return _ERRORS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)

    def is_undecodable(self, error: object) -> bool:
        return str(error).startswith("Could not decode to UTF-8")

    @contextmanager
    def escaping(self, connection: sa.Connection) -> Iterator[None]:
        driver = _driver(connection)
        usual, driver.text_factory = driver.text_factory, lambda text: text.decode(errors="backslashreplace")
        try:
            yield
        finally:
            driver.text_factory = usual

    def begin(self, connection: sa.Connection, write: bool) -> None:
        # The driver waits for the first write to begin, and a savepoint released before then would commit.
        if not _driver(connection).in_transaction:
            run_sql(connection, *self.begin_statements(write))

    def autocommits(self, connection: sa.Connection) -> bool:
        driver = _driver(connection)
        return driver.isolation_level is None or getattr(driver, "autocommit", None) is True

    def in_transaction(self, connection: sa.Connection) -> bool:
        return bool(_driver(connection).in_transaction) or not self.autocommits(connection)

    def begin_statements(self, write: bool) -> list[str]:
        return ["BEGIN IMMEDIATE" if write else "BEGIN"]

    def serialize(self, context: Context) -> None:
        """SQLite has one writer at a time."""

    @contextmanager
    def writing(self, context: Context) -> Iterator[None]:
        # Triggers cannot read a connection's state, so the flag is a column that no one ever sees committed as 1.
        enter = f"UPDATE {PREFIX}writing SET depth = depth + 1, loaded = 0"
        if not context.send(context.text(enter)).count:  # Test suites empty every table.
            run_sql(context.connection, ADD_STATE_ROW)
            run_sql(context.connection, enter)
        yield
        context.sender.command(f"UPDATE {PREFIX}writing SET depth = depth - 1")

    @contextmanager
    def relaxed_foreign_keys(self, context: Context) -> Iterator[None]:
        checked, deferred = (context.text(f"PRAGMA {name}") for name in ("foreign_keys", "defer_foreign_keys"))
        if not context.read(checked)[0][0] or context.read(deferred)[0][0]:
            yield
            return
        context.sender.command("PRAGMA defer_foreign_keys = ON")
        try:
            yield
        finally:
            if not context.sender.connection.invalidated:  # An interrupt discards the connection.
                context.sender.command("PRAGMA defer_foreign_keys = OFF")

    def can_switch_triggers(self, context: Context, info: TableInfo) -> bool:
        return True

    @contextmanager
    def triggers_off(self, context: Context, infos: Sequence[TableInfo], event: str, alone: bool) -> Iterator[None]:
        off = [trigger.name for info in infos for trigger in info.user_triggers(event)]
        # Triggers fire newest first, so all of these tables' are made again, in the order that they were made in.
        query = "SELECT name, sql FROM main.sqlite_master WHERE type = 'trigger' ORDER BY rowid"
        names = {trigger.name for info in infos for trigger in info.triggers}
        triggers = [row for row in run_sql(context.connection, query) if row.name in names] if off else []
        for name in off:
            run_sql(context.connection, f"DROP TRIGGER {self.quote(name)}")
        yield
        for name, definition in triggers:
            run_sql(context.connection, f"DROP TRIGGER IF EXISTS {self.quote(name)}")
            run_sql(context.connection, definition)

    def writing_triggers(self, context: Context, info: TableInfo, event: str) -> list[str]:
        return trigger_effects.writing_triggers(info, event)

    def rows_written(self, context: Context, infos: Sequence[TableInfo]) -> int | None:
        return run_sql(context.connection, f"SELECT {CHANGES}").scalar()

    def sorts_to_order_by_key(self, info: TableInfo) -> bool:
        return [info.columns[name].type.lower() for name in info.key] != ["integer"]  # An index ends with the rowid.

    def cascades_recurse(self, context: Context) -> bool:
        return bool(run_sql(context.connection, "PRAGMA foreign_keys").scalar())

    def compact(self, connection: Any) -> None:
        # secure_delete is not enough: earlier updates and moves have left copies in free space that no delete touches.
        held_open = getattr(connection, "autocommit", None) is False  # Such a driver is always in a transaction.
        with closing(connection.cursor()) as cursor:
            if held_open:
                cursor.execute("COMMIT")
            cursor.execute("PRAGMA journal_size_limit")
            limit = int(cursor.fetchall()[0][0])
            try:
                cursor.execute("PRAGMA journal_size_limit = 0")  # A journal that persists would keep the old pages.
                derived_data.refresh(cursor, self.quote)
                cursor.execute("VACUUM")
                cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                busy = cursor.fetchall()[0][0]
            finally:
                cursor.execute(f"PRAGMA journal_size_limit = {limit}")
                if held_open:
                    cursor.execute("BEGIN")
        if busy:
            raise Contention("another connection is still reading the write-ahead log")

    def sortable(self, stamp: Expression) -> Expression:
        def text(*arguments: Any) -> Expression:
            return sa.func.strftime("%Y-%m-%d %H:%M:%f000", *arguments)

        seconds = sa.case((stamp > inline(10**11), stamp.op("/")(sa.literal_column("1000.0"))), else_=stamp)
        spelled = sa.case(
            (sa.func.typeof(stamp) != "text", text(seconds, "unixepoch")),
            (stamp.op("GLOB")("????-??-?? ??:??:??." + "[0-9]" * 6), stamp),
            else_=text(stamp),
        )
        return sa.type_coerce(spelled, STAMP)

    def selective(self, condition: Condition) -> Condition:
        return sa.func.likelihood(condition, sa.literal_column(SELECTIVITY))

    def find_marked(
        self, info: TableInfo, source: sa.FromClause, deleted_at: str, test: Callable[[Expression], Condition]
    ) -> Condition:
        found = test(source.c[deleted_at])
        listed = None if info.indexes_marks(deleted_at) else stamps.by_listed_keys(info, source, test)
        return found if listed is None else sa.and_(self.selective(listed), found)

    def indexed_marks(self, info: TableInfo, source: sa.FromClause, deleted_at: str) -> Expression | None:
        column = super().indexed_marks(info, source, deleted_at)
        return stamps.listed_stamps(info.marked_keys) if column is None and info.marked_keys else column

    def json_value(self, value: Expression, column: Column) -> Expression:
        stored_as, in_hex = sa.func.typeof(value), sa.func.lower(sa.func.hex(value))
        return sa.case(
            (stored_as == sa.literal_column("'blob'"), sa.literal_column("'0x'").op("||")(in_hex)),
            (stored_as == sa.literal_column("'real'"), self.as_text(value)),
            else_=value,
        )

    def exact_form(self, value: Expression) -> Expression:
        return sa.func.quote(value)

    def as_referenced(self, value: Expression, referring: Column, parent: Column) -> Expression:
        # A foreign key gives the child's value the parent's affinity and collation.
        if not referring.type and parent.kind in (Kind.INTEGER, Kind.NUMBER):
            return cast(value, "NUMERIC")
        value = super().as_referenced(value, referring, parent)
        if parent.kind is not Kind.TEXT and not parent.collation:
            return value
        return value.op("COLLATE", precedence=90)(sa.literal_column(parent.collation or "BINARY"))

    def has_character(self, text: Expression, ranges: Sequence[tuple[int, int]]) -> Condition:
        listed = "".join(f"{chr(first)}-{chr(last)}" for first, last in ranges)
        return text.bool_op("GLOB")(f"*[{listed}]*")

    def is_beyond_ascii(self, text: Expression) -> Condition:
        return sa.func.length(text) != sa.func.length(cast(text, "BLOB"))

    def key_digest(self, values: Sequence[tuple[Expression, Column]]) -> Expression:
        # SQLite has no hash function, and no limit to what it can index.
        parts: list[Expression] = [sa.func.quote(value, type_=sa.Text) for value, _ in values]
        return reduce(lambda text, part: text.concat(sql_text("','")).concat(part), parts or [sql_text("''")])

    def key_value(self, value: object) -> object:
        return str(value) if isinstance(value, UUID | Decimal | date) else value

    def prepare_internal(self) -> list[str]:
        columns = ", ".join(f"{name} {definition}" for name, definition in STATE_COLUMNS.items())
        return [f"CREATE TABLE {PREFIX}writing (depth INTEGER NOT NULL, {columns})", ADD_STATE_ROW]

    def retype_column(self, info: TableInfo, column: Column) -> list[str]:
        table, name, spare = self.qualified(info), self.quote(column.name), f"{PREFIX}retyped"
        return [
            f"ALTER TABLE {table} ADD COLUMN {spare} {self.column_type(column)}",
            f"UPDATE {table} SET {spare} = {name}",
            f"ALTER TABLE {table} DROP COLUMN {name}",
            f"ALTER TABLE {table} RENAME COLUMN {spare} TO {name}",
        ]

    def widen_deleted_at(self, info: TableInfo, deleted_at: Column) -> list[str]:
        """Any column that can hold a time as text holds all of it."""
        return []


def _driver(connection: sa.Connection) -> Any:
    return connection.connection.driver_connection
