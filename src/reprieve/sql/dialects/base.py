"""What reprieve asks of a database server, with the answers that most servers share. `syntax` spells its SQL."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Protocol, TypeVar

import sqlalchemy as sa

from reprieve.errors import ReprieveError, Unsupported
from reprieve.sql.dialects.reflected import Account, ReflectedSchema, TableInfo
from reprieve.sql.dialects.sending import Answer, LaterCounts, Sender, run_sql
from reprieve.sql.dialects.statements import LimitedDelete, Prefixed, Result, Select, Transfer
from reprieve.sql.dialects.syntax import Syntax
from reprieve.sql.dialects.trigger_source import only_reads
from reprieve.sql.dialects.values import RAW, Condition, Expression, among, as_time

Built = TypeVar("Built")


@dataclass(frozen=True)
class Probe:
    """What one round trip learns before a verb writes."""

    now: datetime
    revision: int
    signatures: Mapping[str, object]
    """Each table's signature. It changes with its columns, its triggers or the foreign keys that point at it."""
    role: str = ""
    has_unfiled_rows: bool = False
    """Delete capture has kept rows that are not yet in the trash. See `Dialect.captures_any_schema`."""


PreparedWrites = Callable[["Context", Mapping[str, Any]], Sequence[int]]
"""Prepared statements that, given their parameters, run and report a row count for each part."""


class Context(Protocol):
    """What a dialect may use of the transaction that it is called in. `running.context` implements it."""

    sender: Sender
    dialect: Dialect
    reflected: ReflectedSchema
    installed: list[TableInfo]
    """The tables that have a trash table."""
    has_zoned_deleted_at: bool
    """One of those has a `deleted_at` whose type has a time zone."""
    write: bool
    """The verb will change rows, so its reads lock."""
    joined: bool
    """The transaction is the caller's."""
    looks_for_unfiled_rows: bool
    """The next probe has to find out `Probe.has_unfiled_rows`."""
    writing_started: bool
    """An earlier statement has done what `Dialect.writing` begins with."""
    needs_time_zone: bool
    """The caller's condition will be part of the writes, so they have to run in the session's own time zone."""
    role: str
    temporary: list[str]
    """The temporary tables that are to be dropped at the end."""

    @property
    def connection(self) -> sa.Connection: ...
    def table(self, name: str) -> sa.TableClause: ...
    def text(self, sql: str) -> sa.TextClause: ...
    def read(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> Sequence[Any]: ...
    def ask(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> Answer: ...
    def send(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> Answer: ...
    def change(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> Answer: ...
    def execute(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> Result: ...
    def count(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> int: ...
    def count_directly(self, statement: Any, parameters: Mapping[str, Any]) -> int: ...
    def cached(self, key: Hashable | None, build: Callable[[], Built]) -> Built: ...
    def current(self, select: Select) -> Select: ...
    def concurrent_change_error(self) -> ReprieveError: ...
    def before_each_statement(self, prepare: Callable[[Context, object], None]) -> None: ...


class Dialect(Syntax):
    """One kind of server. It holds no state. A new one writes the abstract methods, and overrides what differs."""

    name: ClassVar[str]
    """SQLAlchemy's name for it in a URL."""
    title: ClassVar[str]
    oldest_version: ClassVar[tuple[int, ...]]
    upgrade_hint: ClassVar[str] = "Upgrade it."
    url_schemes: ClassVar[tuple[str, ...]]
    driver: ClassVar[str]
    async_drivers: ClassVar[tuple[str, ...]]
    """The first is used unless the URL names another of them."""
    extra: ClassVar[str | None] = None
    """The extra of this package that installs `driver`."""

    isolation: ClassVar[str | None] = "READ COMMITTED"
    supports_transactional_ddl: ClassVar[bool] = True
    supports_joint_writes: ClassVar[bool] = False
    """One statement can write several tables."""
    reports_last_id: ClassVar[bool] = True
    """Its drivers tell which key an INSERT made, with no RETURNING."""
    triggers_see_every_removal: ClassVar[bool] = False
    """No row leaves a table without firing a trigger, as it may by a cascade, TRUNCATE or REPLACE."""
    captures_any_schema: ClassVar[bool] = False
    """Delete capture loses nothing after a migration. It keeps rows as text, which the next install files."""
    transaction_name_sql: ClassVar[str | None] = None
    """Gives a text that is the same throughout a transaction, and that no other transaction has."""
    rescans_subqueries: ClassVar[bool] = False
    """Expecting few rows, the planner may run `IN (SELECT ...)` anew for each, so what it reads needs an index."""
    defers_link_indexes: ClassVar[bool] = False
    """A small trash table can do without the indexes of its links, since reading all of it locks none of its rows."""
    brief_lock_waits: ClassVar[str | None] = None
    """A statement after which a transaction waits about a second for a table. None if writers lock the whole file."""
    clock: ClassVar[str]
    """SQL for `now`: the time in UTC, to the microsecond. It must not stand still during a transaction."""
    address_list_type: ClassVar[str | None] = None
    """The type of an array of `row_address`, if that finds rows much more quickly than a table of their keys does."""
    time_zone_sql: ClassVar[str] = "NULL"
    """SQL for the zone in which the session reads a time that has none."""
    is_writing_sql: ClassVar[str]
    """SQL by which a trigger can tell that reprieve is the one writing."""
    hides_tables: ClassVar[bool] = False
    """Its catalogs leave out the tables that a user has no grant on, and their foreign keys."""
    misuses_deleted_at_index: ClassVar[bool] = False
    """It would read every live row through the index on `deleted_at`, which is slower than reading the table."""
    steps_through_indexes: ClassVar[bool] = True
    """A recursive query finds each next value of an index by one lookup, and runs only as far as its rows are read."""
    unicode_query: ClassVar[str | None] = None
    """A query for whether the database and the connection can take any character. None if they always can."""
    snapshot_statements: ClassVar[tuple[str, ...]] = ()
    """They have a transaction that has just begun read from one snapshot."""
    most_listed_keys: ClassVar[int] = 5_000
    """How many keys one statement has room for as parameters, even if it names each a few times."""
    ledger_indexes: ClassVar[Mapping[str, str]] = {}
    """Indexes of the ledger that only this server has: what follows the table's name in the definition of each."""
    locks_rows_by_writing: ClassVar[bool] = False
    """A lock is written into the row itself, so locking many rows takes longer than deleting them."""
    seconds_for_other_writers: ClassVar[float] = 0
    """How long a job has to rest between batches for a waiting writer to get its turn."""
    can_compact: ClassVar[bool] = False
    """`compact` can rid the files of what was deleted from them."""
    sizes_query: ClassVar[str | None] = None
    """A query for the schema, name and estimated number of rows of each table."""
    identities_query: ClassVar[str] = "NULL"
    """A SQL expression for the JSON of each table's `TableIdentity` by name. NULL if tables have only their names."""

    # Connecting

    def engine_arguments(self, url: sa.URL) -> tuple[sa.URL, dict[str, Any]]:
        """Check a URL that a user gave, and return what to pass to `create_engine`."""
        return url, {"isolation_level": self.isolation, "pool_recycle": 300}

    def adapt_async_engine(self, engine: sa.Engine) -> None:
        """Add listeners to an async engine that reprieve has made."""

    def require_supported(self, connection: sa.Connection) -> None:
        version = (connection.dialect.server_version_info or ())[:3]
        if version < self.oldest_version:
            shown = version if self.oldest_version[1:] else version[:1]
            found, needed = (".".join(map(str, numbers)) for numbers in (shown, self.oldest_version))
            raise Unsupported(
                f"This server is {self.title} {found}. reprieve needs {self.title} {needed} or later. "
                f"{self.upgrade_hint}"
            )

    # Structure

    @abstractmethod
    def reflect(self, connection: sa.Connection) -> ReflectedSchema:
        """Read every table, in a number of statements that does not grow with the schema."""

    @abstractmethod
    def signatures(self, connection: sa.Connection) -> Mapping[str, object]:
        """Return what `probe` would say of every table."""

    @abstractmethod
    def probe(self, context: Context, infos: Sequence[TableInfo], start_writing: bool) -> Probe:
        """Read the clock and check on `infos`. Refuse a transaction in which writing would not be safe.

        With `start_writing`, also begin what `writing` does, if that saves a round trip.
        """

    def triggers_to_record(self, info: TableInfo) -> dict[str, str]:
        """Return the event, by name, of each trigger of a table that other users would not be told of."""
        return {}

    def recall_triggers(self, connection: sa.Connection, info: TableInfo, recorded: dict[str, str]) -> None:
        """Add those that still exist to the table's `triggers`, if this is such a user."""

    def may_be_older(self, connection: sa.Connection, first: TableInfo, second: TableInfo) -> bool:
        """Tell whether `first` may have been created before `second`, on a server with no `identities_query`."""
        return False

    def versioned_tables(self, context: Context, infos: Sequence[TableInfo]) -> list[TableInfo]:
        """Return the tables that keep a copy of every row deleted from them."""
        return []

    @abstractmethod
    def checks(self, connection: sa.Connection, info: TableInfo) -> list[str]:
        """Return the conditions of a table's CHECK constraints, and of its columns' domains, over bare column names."""

    def planned_rows(self, context: Context, select: Select) -> int | None:
        """Ask the planner how many rows a SELECT of one table has, if it tells."""
        return None

    def replica_lag(self, context: Context) -> float:
        """Return how many seconds the slowest replica is behind."""
        raise Unsupported(
            f"A {self.title} primary does not know how far its replicas are behind. "
            "Measure that on a replica with --lag-command (lag_probe=)."
        )

    def current_schema(self, context: Context) -> str | None:
        """Return the schema that the connection would look in first."""
        return context.reflected.current_schema

    def now(self, connection: sa.Connection) -> datetime:
        """Read the database's clock."""
        return as_time(run_sql(connection, f"SELECT {self.clock}").scalar_one())

    @abstractmethod
    def classify(self, error: Any) -> type[ReprieveError] | None:
        """Tell which of our errors a driver's exception is, if it is a special one."""

    def is_constraint_violation(self, error: sa.exc.DBAPIError) -> bool:
        """Tell whether a row was refused by a constraint of its table."""
        return isinstance(error, sa.exc.IntegrityError)

    # Transactions and locks

    def sender(self, connection: sa.Connection) -> Sender:
        """Return what sends one verb's statements."""
        return Sender(connection)

    def around_transaction(self, connection: sa.Connection) -> AbstractContextManager[None]:
        """Change the driver's settings for as long as a transaction of reprieve's lasts."""
        return nullcontext()

    def begin(self, connection: sa.Connection, write: bool) -> None:
        """Make sure that the transaction which SQLAlchemy began has really started."""

    def autocommits(self, connection: sa.Connection) -> bool:
        """Tell whether the driver leaves it to statements to begin and end transactions."""
        return connection.dialect.detect_autocommit_setting(connection.connection)

    def in_transaction(self, connection: sa.Connection) -> bool:
        """Tell whether statements on a caller's connection wait for the caller to commit."""
        if not self.autocommits(connection):
            return True
        try:  # An autocommitting driver may still be inside an explicit BEGIN, and only there does a savepoint last.
            run_sql(connection, "SAVEPOINT reprieve_test")
            run_sql(connection, "RELEASE SAVEPOINT reprieve_test")
        except sa.exc.DBAPIError:
            return False
        return True

    def begin_statements(self, write: bool) -> list[str]:
        return [f"SET TRANSACTION ISOLATION LEVEL {self.isolation}", "BEGIN"]

    def serialize(self, context: Context) -> None:
        """Take the one lock that reprieve has for the whole database, until the transaction ends."""
        context.send(context.text(f"SELECT id FROM {self.qualified(self.internal_table('catalog'))} FOR UPDATE"))

    def serialize_batch(self, context: Context) -> AbstractContextManager[None]:
        """Do as `serialize`, and have the block's statements with a LIMIT read no more rows than they take."""
        self.serialize(context)
        return nullcontext()

    def by_index(self, context: Context) -> AbstractContextManager[None]:
        """Do as `serialize_batch`, but take no lock."""
        return nullcontext()

    def reading_all_rows(self, context: Context) -> AbstractContextManager[None]:
        """Have the block's cursors planned for being read to the end, and not for a quick first row."""
        return nullcontext()

    def disable_jit(self, context: Context) -> None:
        """Keep the server from compiling the statements of this transaction, if the transaction is reprieve's own."""

    def expecting_rows(self, context: Context, sizes: Sequence[tuple[TableInfo, int]]) -> AbstractContextManager[None]:
        """Have lookups in these tables use indexes, even if statistics say that they have far fewer rows than this."""
        return nullcontext()

    def keep_migrations_out(self, context: Context, infos: Sequence[TableInfo]) -> None:
        """Wait for any migration of these tables, and let none start until the transaction ends."""

    def lock(self, select: Select) -> Select:
        """Lock rows so that nothing can change them or come to refer to them."""
        return select.with_for_update()

    def lock_unless_busy(self, context: Context, select: Select) -> Select:
        """Do as `lock`, but leave out the rows that another transaction has locked, if the server can."""
        return select.with_for_update(skip_locked=True)

    def keep_children_out(self, context: Context, info: TableInfo, rows: Callable[[], Condition]) -> None:
        """Finish what `lock` has begun for some rows of a table, if its guards do not lock the rows themselves."""

    def share(self, select: Select) -> Select:
        """Lock rows so that they cannot be deleted, as a foreign-key check does."""
        return select.with_for_update(read=True, key_share=True)

    def current(self, select: Select) -> Select:
        """Read what is committed now, even where the transaction has an older snapshot."""
        return select

    @abstractmethod
    def writing(self, context: Context) -> AbstractContextManager[None]:
        """Tell reprieve's own triggers that the writes inside are reprieve's, and have values copied exactly."""

    def reading(self, context: Context) -> AbstractContextManager[None]:
        """Keep values intact for the length of a verb. One that Python has no type for is given as text."""
        return nullcontext()

    def is_undecodable(self, error: object) -> bool:
        """Tell whether a driver's exception is about stored text that is not UTF-8."""
        return False

    def escaping(self, connection: sa.Connection) -> AbstractContextManager[None]:
        """Have the driver give such text with escapes."""
        return nullcontext()

    def in_utc(self, context: Context) -> AbstractContextManager[None]:
        """Have times written in UTC, where the driver would drop their offsets."""
        return nullcontext()

    def showing_marked_rows(self, context: Context) -> AbstractContextManager[None]:
        """Let the block see the marked rows that our row policies hide from its role."""
        return nullcontext()

    def relaxed_foreign_keys(self, context: Context) -> AbstractContextManager[None]:
        """Let rows leave or enter in an order that foreign keys, checked row by row, would refuse."""
        return nullcontext()

    def removing_many_parents(self, context: Context, infos: Sequence[TableInfo]) -> AbstractContextManager[None]:
        """Spare the server a search for the children of each row that leaves. The walk has locked and taken them."""
        return nullcontext()

    # The application's triggers

    def can_switch_triggers(self, context: Context, info: TableInfo) -> bool:
        """Tell whether this user can switch a table's triggers off inside a transaction."""
        return False

    def switching_triggers_blocks_writers(self, context: Context, infos: Sequence[TableInfo], event: str) -> bool:
        """Tell whether `triggers_off` would make others wait who otherwise need not, while these tables are written."""
        return False

    def keeping_values(self, context: Context, info: TableInfo) -> AbstractContextManager[None]:
        """Keep a table's triggers from changing what an UPDATE writes, if the user `can_switch_triggers`."""
        return self.triggers_off(context, [info], "UPDATE", alone=True)

    def triggers_off(
        self, context: Context, infos: Sequence[TableInfo], event: str, alone: bool
    ) -> AbstractContextManager[None]:
        """Keep the tables' own triggers on `event` from firing. `alone` says that no other table is written."""
        return nullcontext()

    def writing_triggers(self, context: Context, info: TableInfo, event: str) -> list[str]:
        """Name the triggers on `event`, but for those that are certain to write only the row that fired them."""
        return [trigger.name for trigger in info.user_triggers(event) if not only_reads(trigger.definition)]

    def rows_written(self, context: Context, infos: Sequence[TableInfo]) -> int | None:
        """Count the rows that this connection has written. None if that could miss what these tables' triggers do."""
        return None

    # Privileges

    def can_lock(self, context: Context, info: TableInfo) -> bool:
        """Tell whether this user may lock a table's rows."""
        return True

    def unreadable_tables(self, context: Context) -> set[str]:
        """Return the installed tables that this user knows of but may not read, nor their trash."""
        return set()

    def unreadable_columns(self, context: Context, info: TableInfo) -> set[str]:
        """Return the columns that are listed for this user though it may not read them."""
        return set()

    def filtered_tables(self, context: Context, infos: Sequence[TableInfo]) -> list[TableInfo]:
        """Return the tables that may have rows which row security hides from this user."""
        return []

    def can_read(self, context: Context, table: str) -> bool | None:
        """Try to read every column of a table, if the server `hides_tables`. None means that it does not exist."""
        return None

    def hidden_parents(self, context: Context, info: TableInfo) -> list[str]:
        """Name the tables that a table's foreign keys point at and that this user cannot see."""
        return []

    def accounts(self, context: Context, infos: Sequence[TableInfo]) -> dict[str, Account]:
        """Return each account's grants in these tables' databases, on a server where `install` does not set them."""
        return {}

    # Statements

    def write(self, context: Context, statement: Any, parameters: Mapping[str, Any]) -> int:
        """Run a write and return how many rows it matched."""
        return context.count_directly(statement, parameters)

    def update(self, table: sa.TableClause) -> sa.Update:
        """Start an UPDATE whose condition may have subqueries."""
        return sa.update(table)

    def delete(self, table: sa.TableClause) -> sa.Delete:
        return sa.delete(table)

    def delete_some(self, some: LimitedDelete) -> sa.Executable:
        """Build a DELETE with a limit."""
        info = some.info
        # A table whose key is NOT NULL may have no `row_address`, as SQLite's WITHOUT ROWID.
        key = info.key if info and not any(info.columns[name].nullable for name in info.key) else ()
        address = [some.table.c[name] for name in key] or [sa.literal_column(self.row_address, RAW)]
        return sa.delete(some.table).where(among(address, some.choose(*address)))

    def index_tiebreak(self, info: TableInfo | None) -> Sequence[str]:
        """Return the columns that order an index's equal entries, if a batch has to be told where to begin.

        `info` is one of the application's tables, or None for a table of reprieve's.
        """
        return ()

    def sorts_to_order_by_key(self, info: TableInfo) -> bool:
        """Tell whether asking for a parent's first children by key would read and sort them all, however many."""
        return False

    def cascades_recurse(self, context: Context) -> bool:
        """Tell whether a long chain of rows, deleted in one statement, could exceed a limit on nested cascades."""
        return False

    def fits_a_partition(self, context: Context, info: TableInfo) -> str | None:
        """Return a condition on bare column names that a row has to meet, or None if every row has a partition."""
        return None

    def advance_sequences(self, context: Context, info: TableInfo, highest: Callable[[str], Select]) -> None:
        """Keep new rows from getting ids that are about to be inserted. `highest` queries the largest in a column."""

    def insert(
        self, table: sa.TableClause, info: TableInfo, values: Mapping[str, Expression], where: Condition
    ) -> sa.Insert:
        """Build an INSERT ... SELECT that keeps the values given for identity columns."""
        return sa.insert(table).from_select(list(values), sa.select(*values.values()).where(where))

    def noted_count(self, number: int) -> str:
        """Return SQL for a count that `together` had the server note. It is for `supports_joint_writes`."""
        raise NotImplementedError

    def together(self, statements: Sequence[sa.Insert | sa.Update], first_note: int | None = None) -> PreparedWrites:
        """Prepare writes of different rows, which may refer to each other.

        With `first_note`, the server also keeps their counts until the transaction ends, numbered from that.
        """

        def run(context: Context, parameters: Mapping[str, Any]) -> Sequence[int]:
            answers = [context.change(statement, parameters) for statement in statements]
            return LaterCounts(lambda: [answer.count for answer in answers])

        return run

    def transfer(self, transfers: Sequence[Transfer], first_note: int | None = None) -> PreparedWrites:
        """Prepare to move rows that may refer to each other. The transfers must not overlap."""
        copies = []
        for transfer in transfers:
            values = transfer.values(transfer.source)
            rows = self.lock(sa.select(*values.values()).where(transfer.condition))
            copies.append(sa.insert(transfer.target).from_select(list(values), rows))
        removals = [self.delete(transfer.source).where(transfer.condition) for transfer in transfers]

        def run(context: Context, parameters: Mapping[str, Any]) -> list[int]:
            copied = [context.count(copy, parameters) for copy in copies]
            for removal, expected in reversed(list(zip(removals, copied, strict=True))):  # Children first.
                if expected and context.count(removal, parameters) > expected:
                    raise context.concurrent_change_error()
            return copied

        return run

    def create_temporary(
        self,
        context: Context,
        name: str,
        select: Select,
        lookups: Sequence[Sequence[str]],
        parameters: Mapping[str, Any],
    ) -> int:
        """Store a SELECT's rows in a new temporary table with an index for each lookup, and return how many."""
        context.execute(Prefixed(f"CREATE TEMPORARY TABLE {name} AS", select), parameters)
        for number, columns in enumerate(lookups):
            run_sql(context.connection, f"CREATE INDEX {name}_{number} ON {name} ({', '.join(columns)})")
        return int(run_sql(context.connection, f"SELECT count(*) FROM {name}").scalar_one())

    def more_open(self, connection: sa.Connection, pairs: Sequence[tuple[TableInfo, TableInfo]]) -> list[TableInfo]:
        """Of some tables, each with its trash, return those whose trash shows someone more than they do."""
        return []

    def large_tables(self, context: Context, infos: Sequence[TableInfo]) -> list[TableInfo]:
        """Return the tables that take longer to read whole than a few lookups by index would."""
        return list(infos)

    def unless_busy(self, info: TableInfo, statements: Sequence[str]) -> str:
        """Make one statement that indexes a table, or at once does nothing. It is for `defers_link_indexes`."""
        raise NotImplementedError

    def drop_temporary(self, name: str) -> str:
        return f"DROP TABLE IF EXISTS {name}"

    def close_cursor(self, connection: sa.Connection) -> None:
        """Close the server's cursor of a streamed result that has been read, if the driver leaves it open."""

    def ledger_may_have(self, texts: Iterable[str]) -> Condition:
        """Narrow a search of the ledger, by an index, to entries that may have all the words of one of the texts."""
        return sa.true()

    def compact(self, connection: Any) -> None:
        """Rewrite the files without their free space, through a DBAPI connection that has no work in progress."""
