"""PostgreSQL 13 and later."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import starmap
from types import MappingProxyType
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from reprieve.errors import Contention, PermissionDenied, ReprieveError, SchemaChanged, Unreachable, Unsupported
from reprieve.sql.dialects.base import Context, Dialect, PreparedWrites, Probe
from reprieve.sql.dialects.key_types import InstantKey, TextKey
from reprieve.sql.dialects.postgresql import ledger_words, poolers, reflection, sequences, times, triggers, visibility
from reprieve.sql.dialects.reflected import REVEALING, Column, Kind, ReflectedSchema, TableInfo
from reprieve.sql.dialects.sending import LaterCounts, Sender, run_sql
from reprieve.sql.dialects.statements import LimitedDelete, Prefixed, Select, Transfer
from reprieve.sql.dialects.syntax import Indexes
from reprieve.sql.dialects.values import RAW, STAMP, Condition, Expression, Raw, among, as_time, cast, inline, sql_text

_SERIALIZE = f"pg_advisory_xact_lock({int.from_bytes(b'reprieve')})"
_WRITING = "set_config('reprieve.writing', 'on', true)"
# Compiling a statement just in time can take half a second, and ours spend their time writing, not computing.
_START_WRITING = f"{_WRITING} || set_config('jit', 'off', true)"
_UTC = sa.literal_column("'UTC'", sa.Text)
_DUPLICATE = "23505"
_ERRORS: dict[str, type[ReprieveError]] = {
    **dict.fromkeys(("40001", "40P01", "55P03"), Contention),
    **dict.fromkeys(("42501", "25006"), PermissionDenied),
    **dict.fromkeys(("42P01", "42703", "42704", "3F000"), SchemaChanged),
    **dict.fromkeys(("57P01", "57P02", "57P03"), Unreachable),
}
# Without pg_monitor, a replica's row is there but blank. An idle replica that has caught up has a NULL lag.
_LAG = """SELECT coalesce(bool_or(state IS NULL), false), coalesce(extract(epoch FROM max(replay_lag)), 0)
FROM pg_stat_replication"""
# For each batch, a bitmap scan would read every due row's index entry, and a sequential one every emptied page.
# A scan that cannot be avoided then has so high an estimated cost that it would be compiled, so JIT is off too.
_BATCHING = dict.fromkeys(("enable_bitmapscan", "enable_seqscan", "jit"), "off")
_BY_INDEX = dict.fromkeys(("enable_seqscan", "jit"), "off")
# The planner multiplies a table's pages by the rows per page that ANALYZE found, which is almost none in a trash that
# had just been emptied. It then reads the whole table for each lookup. A page has room for fewer than 300 rows.
_UNDERESTIMATED = """SELECT 1 FROM (VALUES {sizes}) known (oid, size) JOIN pg_class c USING (oid),
    LATERAL (SELECT pg_relation_size(c.oid) / current_setting('block_size')::int) now (pages)
WHERE c.reltuples >= 0 AND pages * 300 >= size AND c.reltuples * pages * 10 < size * c.relpages"""
_SIZES = """SELECT n.nspname, c.relname, CASE c.relkind WHEN 'r' THEN c.reltuples ELSE (
    SELECT sum(p.reltuples) FROM pg_partition_tree(c.oid) t JOIN pg_class p ON p.oid = t.relid WHERE t.isleaf) END
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p')"""
_UNREADABLE_COLUMNS = """SELECT attname::text FROM pg_attribute
WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped AND NOT has_column_privilege(attrelid, attnum, 'SELECT')"""
_HAS_UNFILED_ROWS = "EXISTS (SELECT FROM reprieve.deletions WHERE outdated = 1)"
_NEWEST_CURSOR = """SELECT quote_ident(name) FROM pg_cursors WHERE starts_with(name, '__asyncpg')
ORDER BY creation_time DESC LIMIT 1"""
_READ_EXACTLY = ("time without time zone", "inet", "cidr")
"""The types of no `Kind` that every driver gives and takes exactly."""
_LIBPQ_OPTIONS = {
    *("sslmode", "sslrootcert", "sslcert", "sslkey", "channel_binding"),
    *("options", "application_name", "connect_timeout"),
}
"""asyncpg takes none of these as an argument, and cannot bind a login to its TLS channel at all."""


def _signature(connection: sa.Connection, oid: str, may_have_enum: bool = True) -> str:
    # Any change rewrites a catalog row, and so its xmin. A foreign key puts triggers on the table that it points at.
    labels = f"""(SELECT sum(e.xmin::text::bigint) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid JOIN pg_enum e
        ON enumtypid = ANY (ARRAY[t.oid, t.typelem, t.typbasetype]) WHERE attrelid = {oid} AND atttypid >= 16384)"""
    # A foreign key that is NOT ENFORCED has no triggers, and is found by what it depends on.
    keys = f"""(SELECT sum(objid::bigint) FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = {oid} AND classid = 'pg_constraint'::regclass)"""
    may_be_unenforced = (connection.dialect.server_version_info or ()) >= (18,)
    return f"""concat({labels if may_have_enum else "NULL"}, '/', {keys if may_be_unenforced else "NULL"}, '/',
        (SELECT sum(xmin::text::bigint) FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0), '/',
        (SELECT sum(xmin::text::bigint + CASE WHEN tgisinternal THEN 0 ELSE
            (SELECT p.xmin::text::bigint FROM pg_proc p WHERE p.oid = tgfoid) END)
         FROM pg_trigger WHERE tgrelid = {oid}), '/',
        (SELECT concat(relname, relacl, relrowsecurity, relhasrules, relhassubclass)
         FROM pg_class WHERE oid = {oid}))"""


def _start_writing_sql(context: Context) -> str:
    """Return the SQL that tells the triggers that reprieve is writing. A caller's transaction keeps its `jit`."""
    return _WRITING if context.joined else _START_WRITING


def _noting(number: int, count: Expression) -> Expression:
    name = sa.literal_column(f"'reprieve.count_{number}'", sa.Text)
    return cast(sa.func.set_config(name, cast(count, "text"), sa.true()), "bigint")


class _Overriding(sa.Select[Any]):
    """The SELECT of an INSERT that supplies values for identity columns."""

    inherit_cache = True


@compiles(_Overriding)
def _compile_overriding(element: _Overriding, compiler: SQLCompiler, **options: Any) -> str:
    return f"OVERRIDING SYSTEM VALUE {compiler.visit_select(element, **options)}"  # type: ignore[no-untyped-call]


class PostgreSQL(Dialect):
    name = "postgresql"
    title = "PostgreSQL"
    oldest_version = (13,)
    url_schemes = ("postgresql", "postgres", "postgis")
    driver = "psycopg"
    async_drivers = ("psycopg_async", "asyncpg")
    extra = "postgres"
    internal_schema = reflection.INTERNAL_SCHEMA
    is_writing_sql = "current_setting('reprieve.writing', true) = 'on'"
    supports_joint_writes = True
    reports_last_id = False
    rescans_subqueries = True
    triggers_see_every_removal = True
    captures_any_schema = True
    # The time keeps the name apart from those in a dump of another server.
    transaction_name_sql = "(txid_current()::text || '-' || floor(extract(epoch FROM now()))::bigint::text)"
    brief_lock_waits = "SET LOCAL lock_timeout = '1s'"
    clock = "clock_timestamp()"
    time_zone_sql = "current_setting('TimeZone')"
    stamp_type = "timestamp with time zone"
    serial_type = "bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY"
    sizes_query = _SIZES
    identities_query = reflection.IDENTITIES
    row_address = "ctid"
    locks_rows_by_writing = True
    ledger_indexes = MappingProxyType({"by_word": ledger_words.INDEX, "on_hold": "(id) WHERE hold IS NOT NULL"})
    address_list_type = "tid[]"
    snapshot_statements = ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",)
    unicode_query = "SELECT current_setting('server_encoding') = 'UTF8' AND pg_client_encoding() = 'UTF8'"
    defers_link_indexes = True

    def engine_arguments(self, url: sa.URL) -> tuple[sa.URL, dict[str, Any]]:
        url, options = super().engine_arguments(url)
        if url.get_driver_name() == "asyncpg":
            if not _LIBPQ_OPTIONS & url.query.keys():
                return url, options
            url = url.set(drivername="postgresql+psycopg_async")
        if isinstance(mode := url.query.get("ssl"), str) and "sslmode" not in url.query:  # As asyncpg and JDBC say it.
            mode = "require" if mode == "true" else mode
            url = url.difference_update_query(["ssl"]).update_query_dict({"sslmode": mode})
        return url, {**options, "connect_args": {} if "connect_timeout" in url.query else {"connect_timeout": 10}}

    def adapt_async_engine(self, engine: sa.Engine) -> None:
        if engine.driver == "asyncpg":
            poolers.adapt_asyncpg(engine)

    def literal(self, text: str) -> str:
        return "E" + super().literal(text.replace("\\", "\\\\")) if "\\" in text else super().literal(text)

    def checks(self, connection: sa.Connection, info: TableInfo) -> list[str]:
        return list(run_sql(connection, reflection.CHECKS.format(oid=info.oid)).scalars())

    def as_stored(self, value: Expression, column: Column) -> Expression:
        return cast(value, column.type)

    def reflect(self, connection: sa.Connection) -> ReflectedSchema:
        return reflection.reflect(connection)

    def signatures(self, connection: sa.Connection) -> Mapping[str, object]:
        query = f"SELECT {reflection.NAME}, {_signature(connection, 'c.oid')} FROM {reflection.TABLES}"
        return {row[0]: row[1] for row in run_sql(connection, query)}

    def probe(self, context: Context, infos: Sequence[TableInfo], start_writing: bool) -> Probe:
        start_writing &= not context.sender.batches  # There it saves nothing, and a probe may be sent ahead.
        context.writing_started |= start_writing
        oids, setting = tuple(info.oid for info in infos), _start_writing_sql(context) if start_writing else "NULL"
        unfiled = _HAS_UNFILED_ROWS if context.looks_for_unfiled_rows else "false"

        def build() -> sa.TextClause:
            may_have_enum = any(column.kind is Kind.OTHER for info in infos for column in info.columns.values())
            return sa.text(
                f"""SELECT clock_timestamp(), revision, current_setting('transaction_isolation'), current_user::text,
                    ARRAY(SELECT {_signature(context.sender.connection, "given.id", may_have_enum)}
                        FROM unnest('{{{",".join(map(str, oids))}}}'::oid[]) given (id)),
                    pg_backend_pid(), {unfiled}, {setting} FROM reprieve.catalog"""
            )

        now, revision, isolation, role, signatures, process, has_unfiled_rows, _ = context.read(
            context.cached(("probe", oids, setting, unfiled), build)
        )[0]
        poolers.note_process(context.sender.connection, process)
        if context.write and isolation in ("repeatable read", "serializable"):
            raise Unsupported(
                f"This transaction is {isolation.upper()}, so it could miss a row that another has just added and "
                "leave it an orphan. Use a READ COMMITTED transaction, or let reprieve open its own."
            )
        by_name = {info.name: seen for info, seen in zip(infos, signatures, strict=True)}
        return Probe(as_time(now), revision, by_name, role, has_unfiled_rows)

    def planned_rows(self, context: Context, select: Select) -> int | None:
        first_line = context.execute(Prefixed("EXPLAIN", select)).scalars().all()[0]
        return int(re.findall(r" rows=(\d+) ", first_line)[-1])

    def replica_lag(self, context: Context) -> float:
        hidden, seconds = run_sql(context.connection, _LAG).one()
        if hidden:
            raise PermissionDenied(
                "This user cannot see how far the replicas are behind. Grant it pg_monitor, "
                "or measure the lag with --lag-command (lag_probe=)."
            )
        return float(seconds)

    def current_schema(self, context: Context) -> str | None:
        return run_sql(context.connection, "SELECT current_schema()::text").scalar()

    def classify(self, error: Any) -> type[ReprieveError] | None:
        code = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None) or ""
        about = getattr(error, "diag", None) if code == _DUPLICATE else None
        if about and (about.schema_name, about.table_name) == (self.internal_schema, "deletions"):
            return Contention  # Two deletions read the clock in the same microsecond.
        if type(error).__name__ == "InvalidCachedStatementError":  # asyncpg's, after which SQLAlchemy prepares anew.
            return SchemaChanged
        return _ERRORS.get(code)

    def sender(self, connection: sa.Connection) -> Sender:
        if connection.dialect.driver != "psycopg":
            return super().sender(connection)
        from reprieve.sql.dialects.postgresql.pipeline import sender_for  # It imports psycopg.

        return sender_for(connection)

    def around_transaction(self, connection: sa.Connection) -> AbstractContextManager[None]:
        return poolers.unprepared(connection)

    def in_transaction(self, connection: sa.Connection) -> bool:
        info = getattr(connection.connection.driver_connection, "info", None)
        if info is None or not self.autocommits(connection):
            return super().in_transaction(connection)
        return bool(info.transaction_status)  # libpq knows, which keeps a failed savepoint out of the server's log.

    def begin_statements(self, write: bool) -> list[str]:
        return [f"BEGIN ISOLATION LEVEL {self.isolation}"]

    def serialize(self, context: Context) -> None:
        context.send(context.text(f"SELECT {_SERIALIZE}"))

    @contextmanager
    def serialize_batch(self, context: Context) -> Iterator[None]:
        connection = context.connection
        if not context.joined:
            run_sql(connection, f"SELECT {_SERIALIZE}, {self._set_local(_BATCHING)}, {_START_WRITING}")
            context.writing_started = True
            yield
            return
        with self._with_settings(connection, _BATCHING, _SERIALIZE):
            yield

    def by_index(self, context: Context) -> AbstractContextManager[None]:
        if context.joined:
            return self._with_settings(context.connection, _BATCHING)
        run_sql(context.connection, f"SELECT {self._set_local(_BATCHING)}")
        return nullcontext()

    def reading_all_rows(self, context: Context) -> AbstractContextManager[None]:
        return self._with_settings(context.connection, {"cursor_tuple_fraction": "1"})

    def expecting_rows(self, context: Context, sizes: Sequence[tuple[TableInfo, int]]) -> AbstractContextManager[None]:
        if not sizes:
            return nullcontext()
        context.sender.stop_batching()  # Its prepared statements may have been planned for a few rows.
        query = _UNDERESTIMATED.format(sizes=", ".join(f"({info.oid}::oid, {rows}::float8)" for info, rows in sizes))
        if run_sql(context.connection, query).first():
            return self._with_settings(context.connection, _BY_INDEX)
        return nullcontext()

    @contextmanager
    def _with_settings(self, connection: sa.Connection, settings: Mapping[str, str], *first: str) -> Iterator[None]:
        """Change settings for a block. The expressions `first` are evaluated by the same statement, before that."""
        before = run_sql(connection, "SELECT " + ", ".join(f"current_setting('{name}')" for name in settings)).one()
        run_sql(connection, f"SELECT {', '.join([*first, self._set_local(settings)])}")
        yield  # A rollback undoes the settings.
        run_sql(connection, f"SELECT {self._set_local(dict(zip(settings, before, strict=True)))}")

    def _set_local(self, settings: Mapping[str, str]) -> str:
        return " || ".join(f"set_config('{name}', {self.literal(value)}, true)" for name, value in settings.items())

    def disable_jit(self, context: Context) -> None:
        if not context.joined:
            run_sql(context.connection, "SET LOCAL jit = off")

    def keep_migrations_out(self, context: Context, infos: Sequence[TableInfo]) -> None:
        # The lock that a write takes anyway. That of a read would not stop a foreign key from being added.
        def build() -> sa.TextClause:
            return context.text(f"LOCK TABLE {', '.join(map(self.qualified, infos))} IN ROW EXCLUSIVE MODE")

        context.ask(context.cached(("keep migrations out", *[info.oid for info in infos]), build))

    @contextmanager
    def writing(self, context: Context) -> Iterator[None]:
        if not context.writing_started:
            context.send(context.text(f"SELECT {_start_writing_sql(context)}"))
        yield  # A rollback undoes the setting, and so does the end of the transaction.
        if context.joined:
            context.sender.command("SET LOCAL reprieve.writing = ''")
            context.writing_started = False

    def reading(self, context: Context) -> AbstractContextManager[None]:
        return times.any_time_readable(context.sender.connection.connection.driver_connection)

    @contextmanager
    def showing_marked_rows(self, context: Context) -> Iterator[None]:
        path = "current_setting('search_path')"
        longer = f"concat_ws(', ', nullif({path}, ''), '{REVEALING}')"
        before = run_sql(context.connection, f"SELECT {path}, set_config('search_path', {longer}, true)").scalar_one()
        yield  # A rollback undoes the setting, and so does the end of the transaction.
        if context.joined:
            run_sql(context.connection, f"SELECT {self._set_local({'search_path': before})}")

    def removing_many_parents(self, context: Context, infos: Sequence[TableInfo]) -> AbstractContextManager[None]:
        return triggers.foreign_keys_off(context.connection, infos)

    def can_switch_triggers(self, context: Context, info: TableInfo) -> bool:
        query = f"SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = {info.oid}"
        return bool(run_sql(context.connection, query).scalar())

    def switching_triggers_blocks_writers(self, context: Context, infos: Sequence[TableInfo], event: str) -> bool:
        return len(infos) > 1 or not triggers.needs_no_lock(context.connection, infos[0], event)

    def keeping_values(self, context: Context, info: TableInfo) -> AbstractContextManager[None]:
        if self.switching_triggers_blocks_writers(context, [info], "UPDATE"):
            return triggers.keeping_values(context.connection)
        return super().keeping_values(context, info)

    def triggers_off(
        self, context: Context, infos: Sequence[TableInfo], event: str, alone: bool
    ) -> AbstractContextManager[None]:
        return triggers.triggers_off(context.connection, infos, event, alone) if infos else nullcontext()

    def writing_triggers(self, context: Context, info: TableInfo, event: str) -> list[str]:
        return triggers.writing_triggers(context.connection, info, event)

    def rows_written(self, context: Context, infos: Sequence[TableInfo]) -> int | None:
        return triggers.rows_written(context.connection, infos)

    def unreadable_tables(self, context: Context) -> set[str]:
        return visibility.unreadable_tables(context)

    def unreadable_columns(self, context: Context, info: TableInfo) -> set[str]:
        query = _UNREADABLE_COLUMNS.format(oid=info.oid)
        return set() if info.owned else set(run_sql(context.connection, query).scalars())

    def filtered_tables(self, context: Context, infos: Sequence[TableInfo]) -> list[TableInfo]:
        return visibility.filtered_tables(context, infos)

    def can_lock(self, context: Context, info: TableInfo) -> bool:
        query = f"SELECT c.oid::bigint FROM {reflection.TABLES} AND NOT has_any_column_privilege(c.oid, 'UPDATE')"
        return info.oid not in context.cached(
            ("read only", context.role), lambda: set(run_sql(context.connection, query).scalars())
        )

    def as_referenced(self, value: Expression, referring: Column, parent: Column) -> Expression:
        # char(n) ignores trailing spaces, and citext letter case. varchar compares as text does.
        if (
            parent.kind is Kind.TEXT
            and {referring.cast, parent.cast} - {"text", "character varying"}
            and referring.cast != parent.cast
        ):
            value = cast(value, parent.cast)
        if parent.kind is Kind.TEXT and referring.collation != parent.collation:
            value = value.op("COLLATE", precedence=90)(sa.literal_column(parent.collation or '"default"'))
        return value

    def delete_some(self, some: LimitedDelete) -> sa.Executable:
        ctid, partition = sa.literal_column("ctid", RAW), sa.literal_column("tableoid", RAW)
        delete = sa.delete(some.table).where(sa.true() if some.still is None else some.still)
        if not (some.info and some.info.partitioned):
            return delete.where(ctid == sa.any_(sa.func.array(some.choose(ctid).scalar_subquery())))
        batch = some.choose(partition, ctid).cte()  # Each partition numbers its own rows.
        anywhere = sa.func.array(sa.select(*list(batch.c)[1:]).scalar_subquery())
        return delete.where(ctid == sa.any_(anywhere), among([partition, ctid], sa.select(batch)))

    def fits_a_partition(self, context: Context, info: TableInfo) -> str | None:
        if not info.partitioned:
            return None
        leaves = f"FROM pg_partition_tree({info.oid}::oid::regclass) WHERE isleaf"
        found = run_sql(context.connection, f"SELECT coalesce(pg_get_partition_constraintdef(relid), 'true') {leaves}")
        return " OR ".join(f"({condition})" for condition in found.scalars()) or "false"

    def advance_sequences(self, context: Context, info: TableInfo, highest: Callable[[str], Select]) -> None:
        sequences.advance(context, info, highest)

    def insert(
        self, table: sa.TableClause, info: TableInfo, values: Mapping[str, Expression], where: Condition
    ) -> sa.Insert:
        select = _Overriding if any(column.identity for column in info.columns.values()) else sa.select
        return sa.insert(table).from_select(list(values), select(*values.values()).where(where))

    def noted_count(self, number: int) -> str:
        return f"current_setting('reprieve.count_{number}')::bigint"

    def together(self, statements: Sequence[sa.Insert | sa.Update], first_note: int | None = None) -> PreparedWrites:
        if len(statements) == 1 and first_note is None:
            return super().together(statements)
        # Foreign keys are checked when a statement ends, so one statement can write every table of a cycle.
        parts = [statement.returning(inline(1)).cte() for statement in statements]
        counted: list[Expression] = [sa.select(sa.func.count()).select_from(part).scalar_subquery() for part in parts]
        counts = sa.select(*counted if first_note is None else starmap(_noting, enumerate(counted, first_note)))

        def run(context: Context, parameters: Mapping[str, Any]) -> Sequence[int]:
            answer = context.send(counts, parameters)
            return LaterCounts(lambda: answer.rows[0])

        return run

    def transfer(self, transfers: Sequence[Transfer], first_note: int | None = None) -> PreparedWrites:
        statements = []
        for transfer in transfers:
            taken = sa.delete(transfer.source).where(transfer.condition).returning(*transfer.source.c).cte()
            values = transfer.values(taken)
            statements.append(sa.insert(transfer.target).from_select(list(values), sa.select(*values.values())))
        return self.together(statements, first_note)

    def create_temporary(
        self,
        context: Context,
        name: str,
        select: Select,
        lookups: Sequence[Sequence[str]],
        parameters: Mapping[str, Any],
    ) -> int:
        size = super().create_temporary(context, name, select, lookups, parameters)
        run_sql(context.connection, f"ANALYZE {name}")
        return size

    def ledger_may_have(self, texts: Iterable[str]) -> Condition:
        return ledger_words.may_have_any(texts)

    def close_cursor(self, connection: sa.Connection) -> None:
        if connection.dialect.driver == "asyncpg":  # No table can be dropped or altered under an open cursor.
            run_sql(connection, f"CLOSE {run_sql(connection, _NEWEST_CURSOR).scalar_one()}")

    def to_deleted_at(self, stamp: Expression, deleted_at: Column) -> Expression:
        return stamp if deleted_at.zoned else sa.func.timezone(_UTC, self.typed_stamp(stamp), type_=STAMP)

    def typed_stamp(self, stamp: Expression) -> Expression:
        return sa.type_coerce(sa.cast(stamp, sa.DateTime(timezone=True)), STAMP)

    def from_deleted_at(self, value: Expression, deleted_at: Column) -> Expression:
        return value if deleted_at.zoned else sa.func.timezone(_UTC, value, type_=STAMP)

    def convert(self, value: Expression, column: Column) -> Expression:
        return super().convert(self.as_text(value), Column(column.name, "", cast=column.cast.removeprefix("text::")))

    def searchable(self, value: Expression) -> Expression:
        return sa.collate(self.as_text(value), "C")

    def has_character(self, text: Expression, ranges: Sequence[tuple[int, int]]) -> Condition:
        listed = "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in ranges)
        return text.bool_op("~")(f"[{listed}]")

    def is_beyond_ascii(self, text: Expression) -> Condition:
        return sa.func.length(text) != sa.func.octet_length(sa.func.convert_to(text, sql_text("'UTF8'")))

    def key_digest(self, values: Sequence[tuple[Expression, Column]]) -> Expression:
        def settled(value: Expression, column: Column) -> Expression:
            if column.kind is Kind.BYTES:
                return sa.func.encode(value, sql_text("'hex'"))
            if column.type.startswith("interval"):
                return cast(sa.extract("epoch", value), "float8")
            return sa.func.timezone(_UTC, value) if column.zoned else value

        # JSON spells dates in one way, whatever `DateStyle` says.
        text = cast(sa.func.jsonb_build_array(*(settled(*each) for each in values)), "text")
        digest = sa.func.sha256(sa.func.convert_to(text, sql_text("'UTF8'")))
        return sa.func.encode(digest, sql_text("'hex'"), type_=RAW)

    def assignable(self, value: Expression, column: Column) -> Expression:
        return cast(sa.Grouping(value), column.custom_type or column.cast)

    def driver_type(self, column: Column, is_key: bool) -> Raw:
        if is_key and column.zoned:
            return InstantKey()
        if (
            is_key
            and (column.kind is Kind.OTHER or column.cast in ("money", "oid"))
            and column.cast not in _READ_EXACTLY
        ):
            return TextKey(column.cast)
        return super().driver_type(column, is_key)

    def new_deleted_at(self, name: str, coarse: Column | None = None) -> Column:
        zoned = coarse is None or coarse.zoned
        spelling = self.stamp_type if zoned else "timestamp without time zone"
        return Column(name, spelling, Kind.TIMESTAMP, zoned=zoned, microseconds=True, cast=spelling)

    def more_open(self, connection: sa.Connection, pairs: Sequence[tuple[TableInfo, TableInfo]]) -> list[TableInfo]:
        tables, trashes = (",".join(str(pair[side].oid) for pair in pairs) for side in (0, 1))
        query = f"""SELECT l.oid::bigint FROM unnest('{{{tables}}}'::oid[], '{{{trashes}}}'::oid[]) p (live, trash)
            JOIN pg_class l ON l.oid = live JOIN pg_class t ON t.oid = trash
            WHERE NOT t.relrowsecurity AND (l.relrowsecurity OR EXISTS (
                SELECT FROM aclexplode(t.relacl) WHERE privilege_type = 'SELECT' AND grantee <> t.relowner
                  AND NOT has_table_privilege(grantee, live, 'SELECT')))"""
        found = set(run_sql(connection, query).scalars())
        return [info for info, _ in pairs if info.oid in found]

    def large_tables(self, context: Context, infos: Sequence[TableInfo]) -> list[TableInfo]:
        oids = ",".join(str(info.oid) for info in infos)
        query = f"SELECT id::bigint FROM unnest('{{{oids}}}'::oid[]) t (id) WHERE pg_relation_size(id) > 65536"
        large = set(run_sql(context.connection, query).scalars()) if infos else set()
        return [info for info in infos if info.partitioned or info.oid in large]

    def unless_busy(self, info: TableInfo, statements: Sequence[str]) -> str:
        locked = "; ".join([f"LOCK TABLE {self.qualified(info)} IN SHARE MODE NOWAIT", *statements])
        return f"DO {self.literal(f'BEGIN {locked}; EXCEPTION WHEN OTHERS THEN NULL; END')}"

    def prepare_internal(self) -> list[str]:
        return [f"CREATE SCHEMA IF NOT EXISTS {self.internal_schema}"]

    def create_table(self, info: TableInfo, columns: Mapping[str, str], indexes: Indexes) -> list[str]:
        statements = super().create_table(info, columns, indexes)
        if any("PRIMARY KEY" in definition for definition in columns.values()):
            return statements
        # Without this, a publication FOR ALL TABLES would make every UPDATE and DELETE on the table fail.
        return [*statements, f"ALTER TABLE {self.qualified(info)} REPLICA IDENTITY FULL"]

    def retype_column(self, info: TableInfo, column: Column) -> list[str]:
        name = self.quote(column.name)
        change = f"ALTER COLUMN {name} TYPE {self.column_type(column)} USING {name}::{column.cast}"
        return [f"ALTER TABLE {self.qualified(info)} {change}"]
