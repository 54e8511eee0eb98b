"""What MariaDB and MySQL share, on InnoDB."""

from __future__ import annotations

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar
from uuid import UUID

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles

from reprieve.errors import (
    ConfigError,
    Contention,
    PermissionDenied,
    ReprieveError,
    SchemaChanged,
    Unreachable,
    Unsupported,
)
from reprieve.sql.dialects.base import Context, Dialect, Probe
from reprieve.sql.dialects.checks import checks_in
from reprieve.sql.dialects.key_types import BitKey, LegacyTextKey, Timestamp, TimestampKey, is_timestamp
from reprieve.sql.dialects.mysql import (
    foreign_keys,
    reflection,
    temporary,
)
from reprieve.sql.dialects.mysql.partitions import fits_a_partition
from reprieve.sql.dialects.mysql.session import changed_settings, error_number, setting_statements
from reprieve.sql.dialects.reflected import PREFIX, Account, Column, Kind, ReflectedSchema, TableInfo
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.statements import LimitedDelete, Prefixed, Select
from reprieve.sql.dialects.syntax import Indexes
from reprieve.sql.dialects.values import RAW, STAMP, Condition, Expression, Raw, as_time, cast, inline, sql_text

GUARD_INDEX = f"{PREFIX}guard_"
"""Begins the name of an index whose entries the guards lock, in place of the rows."""
_ERRORS: dict[int, type[ReprieveError]] = {
    **dict.fromkeys((1020, 1205, 1213), Contention),
    1467: Contention,  # How MariaDB reports a deadlock over a table's AUTO_INCREMENT lock.
    **dict.fromkeys((1044, 1142, 1143, 1227, 1290, 1370, 1419, 1792), PermissionDenied),
    **dict.fromkeys((1054, 1146, 1412), SchemaChanged),
    **dict.fromkeys((1053, 1927, 2002, 2003, 2006, 2013), Unreachable),
}
_CHECK_FAILED = (3819, 4025)
"""MySQL's code and MariaDB's. The drivers do not count them as integrity errors."""
# Strict, so that no value is cut short; but an id of 0 and a zero date are values that a table can already hold.
_EXACT_MODE = (
    "CONCAT(REGEXP_REPLACE(@@sql_mode, 'NO_ZERO_(IN_)?DATE|TRADITIONAL|EMPTY_STRING_IS_NULL', 'STRICT_ALL_TABLES'), "
    "IF(@@sql_mode = '', '', ','), 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')"
)
_BINARY_TYPES = ("bit", "geom", "point", "linestring", "polygon", "multi", "vector")
_UTC = {"@@time_zone": "'+00:00'"}
_IN_REPEATED_HOUR = """SELECT 1 FROM (SELECT 0 AS s UNION SELECT 5) soon WHERE UNIX_TIMESTAMP() + 60 * s
<> UNIX_TIMESTAMP(CONVERT_TZ(UTC_TIMESTAMP() + INTERVAL s MINUTE, '+00:00', @@time_zone))"""
_GRANTS = """SELECT grantee, privilege_type, NULL, NULL, NULL FROM information_schema.user_privileges WHERE {wanted}
UNION ALL SELECT grantee, privilege_type, d.name, NULL, NULL FROM information_schema.schema_privileges, ({names}) d
WHERE {wanted} AND CAST(d.name AS BINARY) LIKE CAST(table_schema AS BINARY)
UNION ALL SELECT grantee, privilege_type, table_schema, table_name, NULL FROM information_schema.table_privileges
WHERE {wanted}
UNION ALL SELECT grantee, privilege_type, table_schema, table_name, column_name
FROM information_schema.column_privileges WHERE {wanted}"""
_TABLE_FACT = "SELECT {fact} FROM information_schema.tables WHERE table_schema = {schema} AND table_name = {table}"
_COUNTERS = "SHOW SESSION STATUS WHERE Variable_name IN ('Handler_write', 'Handler_update', 'Handler_delete')"
_DENIED = (1044, 1142, 1143)
_NO_SUCH_TABLE = (1049, 1146)
_LOSSY_CHARACTER_SETS = ("armscii8", "big5", "cp932", "eucjpms", "euckr", "gb2312", "gbk", "sjis", "tis620", "ujis")
"""Those that have several codes for one Unicode character, or codes with none."""


class _OneRow(sa.TableClause):
    """A table of one row, which has an UPDATE or DELETE that names it planned as a join.

    With only one table, the server runs `IN (SELECT ...)` once for each row of a full scan.
    """

    inherit_cache = True


@compiles(_OneRow)
def _compile_one_row(element: _OneRow, *_: Any, **__: Any) -> str:
    return f"(SELECT 1 AS one) AS {element.name}"


_ONE_ROW = _OneRow(f"{PREFIX}one", sa.column("one")).c.one == inline(1)


class MySQLFamily(Dialect):
    name = "mysql"
    url_schemes = ("mysql", "mysql2", "mariadb")
    driver = "pymysql"
    async_drivers = ("aiomysql", "asyncmy")
    extra = "mysql"
    hides_tables = True
    # A transaction's isolation cannot change once it has begun.
    snapshot_statements = ("COMMIT", "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "BEGIN")
    most_listed_keys = 200_000  # The driver writes them into the statement.
    brief_lock_waits = "SET lock_wait_timeout = 1"
    misuses_deleted_at_index = True
    steps_through_indexes = False
    unicode_query = "SELECT @@character_set_client = 'utf8mb4' AND @@character_set_connection = 'utf8mb4'"
    sizes_query = (
        "SELECT table_schema, table_name, table_rows FROM information_schema.tables WHERE table_schema = DATABASE()"
    )
    time_zone_sql = "@@time_zone"
    row_address = f"{PREFIX}id"
    supports_transactional_ddl = False
    supports_partial_indexes = False
    is_writing_sql = f"@{PREFIX}writing = 1"
    random_uuid_sql = "uuid()"
    random_hex_sql = "sha2(concat(uuid(), rand()), 256)"
    clock = "UTC_TIMESTAMP(6)"
    stamp_type = "datetime(6)"
    json_function = "json_object"
    serial_type = "bigint NOT NULL AUTO_INCREMENT PRIMARY KEY"
    long_text_type = "longtext"
    table_options = " ENGINE=InnoDB DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin"
    row_id = Column(row_address, serial_type)  # Clusters and sql_require_primary_key refuse tables with no key.

    isolation_variable: ClassVar[str]
    crossing_keys_query: ClassVar[str]
    """A query for the two databases of each foreign key that leads from one to another."""

    @abstractmethod
    def read_default(self, reported: str, column: Column, extra: str) -> str | None:
        """Return a column's default as SQL, from what information_schema reports."""

    def engine_arguments(self, url: sa.URL) -> tuple[sa.URL, dict[str, Any]]:
        if not url.database:
            raise ConfigError("The URL names no database. Write it like mysql://user:password@host/db.")
        return super().engine_arguments(url)

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def literal(self, text: str) -> str:
        # What a backslash means depends on sql_mode.
        return f"_utf8mb4 X'{text.encode().hex()}'" if "\\" in text else super().literal(text)

    def checks(self, connection: sa.Connection, info: TableInfo) -> list[str]:
        definition = run_sql(connection, f"SHOW CREATE TABLE {self.qualified(info)}").one()[1]
        return list(checks_in(definition, backslash_escapes=True))

    def reflect(self, connection: sa.Connection) -> ReflectedSchema:
        databases = reflection.databases(connection, self.crossing_keys_query)
        return reflection.reflect(self, connection, databases, self.read_default)

    def signatures(self, connection: sa.Connection) -> Mapping[str, object]:
        return reflection.signatures(self, connection, reflection.databases(connection, self.crossing_keys_query))

    def probe(self, context: Context, infos: Sequence[TableInfo], start_writing: bool) -> Probe:
        reflected = context.reflected
        others = context.cached(("databases",), lambda: {info.schema for info in reflected.tables.values()})
        schemas = [name for name in (reflected.default_schema, *others) if name]
        now, revision = context.read(context.text(f"SELECT {self.clock}, revision FROM {PREFIX}catalog"))[0]
        return Probe(as_time(now), revision, reflection.signatures(self, context.connection, schemas, infos))

    def may_be_older(self, connection: sa.Connection, first: TableInfo, second: TableInfo) -> bool:
        made, other = (self._table_fact(connection, info, "create_time") for info in (first, second))
        return not (made and other) or bool(made <= other)

    def versioned_tables(self, context: Context, infos: Sequence[TableInfo]) -> list[TableInfo]:
        return [
            each for each in infos if self._table_fact(context.connection, each, "table_type") == "SYSTEM VERSIONED"
        ]

    def _table_fact(self, connection: sa.Connection, info: TableInfo, fact: str) -> Any:
        schema = self.literal(info.schema) if info.schema else "DATABASE()"
        return run_sql(
            connection, _TABLE_FACT.format(fact=fact, schema=schema, table=self.literal(info.table))
        ).scalar()

    def fits_a_partition(self, context: Context, info: TableInfo) -> str | None:
        return fits_a_partition(context, info)

    def classify(self, error: Any) -> type[ReprieveError] | None:
        return _ERRORS.get(error.args[0]) if error.args else None

    def is_constraint_violation(self, error: sa.exc.DBAPIError) -> bool:
        code = next(iter(getattr(error.orig, "args", ())), None)
        return code in _CHECK_FAILED or super().is_constraint_violation(error)

    def keep_migrations_out(self, context: Context, infos: Sequence[TableInfo]) -> None:
        # Naming a table takes its metadata lock, which lasts as long as the transaction.
        touches = (f"EXISTS (SELECT 1 FROM {self.qualified(info)} WHERE FALSE)" for info in infos)
        context.ask(context.text(f"SELECT {', '.join(touches)}"))

    def keep_children_out(self, context: Context, info: TableInfo, rows: Callable[[], Condition]) -> None:
        ours = [index for index in info.indexes if index.name.startswith(GUARD_INDEX)]
        # A writer that waits in a foreign key's index has no row yet that the walk could wait for in turn.
        unique = (index for index in info.indexes if index.unique and not index.primary)
        for index in [*(each for each in unique if any(i.columns[:-1] == each.columns for i in ours)), *ours]:
            table = context.table(info.name)
            entry, hint = table.alias(), f"FORCE INDEX ({self.quote(index.name)})"
            same = (entry.c[name].is_not_distinct_from(table.c[name]) for name in index.columns if name)
            found = sa.select(inline(1)).where(*same).with_hint(entry, hint.replace("%", "%%")).correlate(table)
            locked = sa.func.count(self.lock(found.limit(inline(1))).scalar_subquery())
            context.execute(self.lock(sa.select(locked).select_from(table).where(rows())))

    def share(self, select: Select) -> Select:
        return select.with_for_update(read=True)

    def current(self, select: Select) -> Select:
        return self.share(select)

    def writing(self, context: Context) -> AbstractContextManager[None]:
        settings = {f"@{PREFIX}writing": "1", "@@sql_mode": _EXACT_MODE}
        if not context.has_zoned_deleted_at:
            return changed_settings(context, settings)
        # A TIMESTAMP is written in the session's zone, where an hour can come twice.
        if not context.needs_time_zone:
            return changed_settings(context, settings | _UTC)
        if run_sql(context.connection, _IN_REPEATED_HOUR).scalar():
            raise Unsupported(
                "The clocks are going back in this session's time zone, so a deleted_at of type TIMESTAMP could be "
                "written an hour out. Try again after this hour, or set the session's time_zone to a fixed offset."
            )
        return changed_settings(context, settings)

    def in_utc(self, context: Context) -> AbstractContextManager[None]:
        return changed_settings(context, _UTC)

    def relaxed_foreign_keys(self, context: Context) -> AbstractContextManager[None]:
        return changed_settings(context, {"@@foreign_key_checks": "0"})

    def write(self, context: Context, statement: Any, parameters: Mapping[str, Any]) -> int:
        return foreign_keys.write(context, statement, parameters)

    def rows_written(self, context: Context, infos: Sequence[TableInfo]) -> int | None:
        for info in infos:  # `write` would ask this, and MySQL counts the rows of its internal temporary tables too.
            self.hidden_parents(context, info)
        return sum(int(count) for _, count in run_sql(context.connection, _COUNTERS))

    def can_read(self, context: Context, table: str) -> bool | None:
        database, _, name = table.partition(".") if "." in table else ("", "", table)
        try:
            run_sql(context.connection, f"SELECT * FROM {self.qualified(TableInfo(table, database, name))} LIMIT 0")
        except sa.exc.DBAPIError as error:
            if error_number(error) not in (*_DENIED, *_NO_SUCH_TABLE):
                raise
            # The server says that a table is missing only to a user who could have seen it.
            return False if error_number(error) in _DENIED else None
        return True

    def hidden_parents(self, context: Context, info: TableInfo) -> list[str]:
        return foreign_keys.hidden_parents(context, info)

    def accounts(self, context: Context, infos: Sequence[TableInfo]) -> dict[str, Account]:
        """Other accounts' grants are listed only for a user who may read the database `mysql`."""
        current = context.reflected.default_schema
        databases = sorted(filter(None, {current, *(info.schema for info in infos)}))
        names = " UNION ".join(f"SELECT {self.literal(name)} AS name" for name in databases)
        accounts: dict[str, Account] = defaultdict(lambda: Account(current))
        query = _GRANTS.format(wanted="privilege_type IN ('SELECT', 'INSERT')", names=names)
        for grantee, *grant in run_sql(context.connection, query):
            accounts[grantee].grants.add(tuple(grant))
        return dict(sorted(accounts.items()))

    def update(self, table: sa.TableClause) -> sa.Update:
        return sa.update(table).where(_ONE_ROW)

    def delete(self, table: sa.TableClause) -> sa.Delete:
        return sa.delete(table).where(_ONE_ROW)

    def delete_some(self, some: LimitedDelete) -> sa.Executable:
        table, parts = some.table, sa.sql.visitors.iterate(some.rows)
        if some.info or not (some.by_join or any(isinstance(p, sa.Alias) and p.element is table for p in parts)):
            return (
                sa.delete(table).where(some.rows).with_dialect_options(mysql_limit=some.limit, mariadb_limit=some.limit)
            )
        # A DELETE that has a LIMIT cannot be planned as a join, but a derived table can.
        chosen = some.choose(sa.column(self.row_address)).subquery()
        plain = sa.table(table.name, sa.column(self.row_address), schema=table.schema)
        return sa.delete(plain).where(plain.c[self.row_address] == chosen.c[self.row_address])

    def planned_rows(self, context: Context, select: Select) -> int | None:
        plans = context.execute(Prefixed("EXPLAIN FORMAT=TRADITIONAL", select)).mappings().all()
        return int(plans[0]["rows"] or 0) if len(plans) == 1 else None

    def index_tiebreak(self, info: TableInfo | None) -> Sequence[str]:
        # InnoDB clears deleted index entries in the background, and until then each batch would step over them all.
        if info is None:
            return [self.row_address]
        # An index ends with the primary key, unless that holds only the start of a column.
        whole = any(index.primary and "LEFT(" not in "".join(index.parts) for index in info.indexes)
        columns = (info.columns[name] for name in info.key)
        sortable = all(c.kind is not Kind.OTHER and not c.type.startswith(("enum", "float", "double")) for c in columns)
        return info.key if whole and sortable else ()

    def drop_temporary(self, name: str) -> str:
        return f"DROP TEMPORARY TABLE IF EXISTS {name}"

    def to_deleted_at(self, stamp: Expression, deleted_at: Column) -> Expression:
        zones = sa.literal_column("'+00:00', @@time_zone", STAMP)
        return sa.func.convert_tz(stamp, zones, type_=STAMP) if deleted_at.zoned else stamp

    def from_deleted_at(self, value: Expression, deleted_at: Column) -> Expression:
        if not deleted_at.zoned:
            return value
        elapsed = sa.func.unix_timestamp(value).op("*")(inline(10**6))
        return sa.func.timestampadd(
            sa.text("MICROSECOND"), elapsed, sa.text("TIMESTAMP'1970-01-01 00:00:00.000000'"), type_=STAMP
        )

    def without_index(self, column: Expression) -> Expression:
        # MySQL's COALESCE would turn a TIMESTAMP into a time on the session's clock.
        return column if is_timestamp(column) else sa.func.coalesce(column, column, type_=column.type)

    def session_time(self, stamp: Expression) -> Expression:
        return cast(sa.func.convert_tz(stamp, sa.literal_column("'+00:00', @@time_zone")), "DATETIME(6)")

    def convert(self, value: Expression, column: Column) -> Expression:
        if not column.collation:
            return value
        character_set = column.collation.partition("_")[0]
        return sa.collate(cast(value, f"CHAR(255) CHARACTER SET {character_set}"), column.collation)

    def as_text(self, value: Expression) -> Expression:
        return cast(value, "CHAR")

    def json_value(self, value: Expression, column: Column) -> Expression:
        if column.kind is Kind.BYTES or column.type.lower().startswith(_BINARY_TYPES):
            value = sa.func.concat(sa.literal_column("'0x'"), sa.func.lower(sa.func.hex(value)))
        # Text is converted to one character set and collation, since the server refuses to mix some.
        return value if column.kind in (Kind.INTEGER, Kind.BOOLEAN) else cast(value, "CHAR CHARACTER SET utf8mb4")

    def exact_form(self, value: Expression) -> Expression:
        return cast(value, "BINARY")

    def searchable(self, value: Expression) -> Expression:
        return sa.collate(self.as_text(value), "utf8mb4_bin")

    def has_character(self, text: Expression, ranges: Sequence[tuple[int, int]]) -> Condition:
        listed = "".join(rf"\x{{{first:x}}}-\x{{{last:x}}}" for first, last in ranges)
        return text.bool_op("REGEXP")(f"[{listed}]")

    def key_digest(self, values: Sequence[tuple[Expression, Column]]) -> Expression:
        def in_hex(value: Expression, column: Column) -> Expression:
            value = cast(value, "CHAR CHARACTER SET utf8mb4") if column.kind is Kind.TEXT else value
            return sa.func.hex(cast(sa.func.unix_timestamp(value) if column.zoned else value, "BINARY"))

        parts = (sa.func.coalesce(in_hex(*each), sql_text("'-'")) for each in values)
        return sa.func.sha2(sa.func.concat_ws(sql_text("','"), sql_text("''"), *parts), inline(256), type_=RAW)

    def driver_type(self, column: Column, is_key: bool) -> Raw:
        if column.zoned:
            return TimestampKey() if is_key else Timestamp()
        if is_key and column.type.startswith("bit"):
            return BitKey()
        if is_key and (character_set := (column.collation or "").partition("_")[0]) in _LOSSY_CHARACTER_SETS:
            return LegacyTextKey(character_set)
        return super().driver_type(column, is_key)

    def key_value(self, value: object) -> object:
        return str(value) if isinstance(value, UUID) else value

    def column_type(self, column: Column) -> str:
        # Said outright, because a TIMESTAMP would otherwise be NOT NULL and update itself.
        return super().column_type(column) + ("" if column is self.row_id else " NULL")

    def create_table(self, info: TableInfo, columns: Mapping[str, str], indexes: Indexes) -> list[str]:
        # On MySQL, adding one index takes longer than creating the table with all of them.
        keys = (f"KEY {self.quote(name)} ({self._indexed(info, names)})" for name, (names, _) in indexes.items())
        return [self._table_definition(info, columns, *keys)]

    def create_index(self, info: TableInfo, name: str, columns: Sequence[str], predicate: str | None = None) -> str:
        return f"CREATE INDEX {self.quote(name)} ON {self.qualified(info)} ({self._indexed(info, columns)})"

    def _indexed(self, info: TableInfo, columns: Sequence[str]) -> str:
        spellings = {name: info.columns[name].type if name in info.columns else "" for name in columns}
        return ", ".join(self.quote(name) + temporary.key_length(spellings[name]) for name in columns)

    def drop_index(self, info: TableInfo, name: str) -> str:
        return f"DROP INDEX {self.quote(name)} ON {self.qualified(info)}"

    def add_column(self, info: TableInfo, column: Column) -> list[str]:
        # Left NOT NULL for a moment, the column gives old rows the same implicit default that live rows got.
        null = "NULL" if column.nullable or column.generated else "NOT NULL"
        default = f" DEFAULT ({column.default})" if column.default else ""
        definition = f"{self.quote(column.name)} {super().column_type(column)} {null}{default}"
        added = [f"ALTER TABLE {self.qualified(info)} ADD COLUMN {definition}"]
        return added + (self.retype_column(info, column) if default or null != "NULL" else [])

    def retype_column(self, info: TableInfo, column: Column) -> list[str]:
        before, after = setting_statements({"@@sql_mode": _EXACT_MODE}, "retyping")
        change = f"MODIFY {self.quote(column.name)} {self.column_type(column)}"
        return [before, f"ALTER TABLE {self.qualified(info)} {change}", after]

    def widen_deleted_at(self, info: TableInfo, deleted_at: Column) -> list[str]:
        comment = " COMMENT " + super().literal(deleted_at.comment.replace("\\", "\\\\")) if deleted_at.comment else ""
        return [
            f"ALTER TABLE {self.qualified(info)} MODIFY {self.quote(deleted_at.name)} {deleted_at.type} NULL{comment}"
        ]

    def new_deleted_at(self, name: str, coarse: Column | None = None) -> Column:
        zoned, comment = (coarse.zoned, coarse.comment) if coarse else (False, "")
        spelling = "timestamp(6)" if zoned else self.stamp_type
        return Column(name, spelling, Kind.TIMESTAMP, zoned=zoned, microseconds=True, comment=comment)
