"""One attempt at one verb: a connection in a transaction, and the schema as it was last read."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reprieve.errors import Contention, SchemaChanged
from reprieve.sql.dialects.base import Built, Context
from reprieve.sql.dialects.sending import Answer, run_sql, sender_of
from reprieve.sql.dialects.statements import Result, Select
from reprieve.sql.running.budget import Budget
from reprieve.sql.schema.access import Access
from reprieve.sql.schema.linking import find_table
from reprieve.sql.schema.places import IN_UTC, TableStore
from reprieve.sql.schema.reading import RUN_INSTALL, Schema

CACHED_STATEMENTS = 5_000


class VerbContext:
    """What a verb is given. It is a `dialects.base.Context`, which describes the attributes that the two share."""

    def __init__(self, connection: sa.Connection, schema: Schema, *, write: bool, joined: bool) -> None:
        self.sender = sender_of(connection)
        self._reading: ExitStack | None = None
        self.schema = schema
        self.dialect = schema.dialect
        self.reflected = schema.reflected
        self.installed = schema.installed_tables
        self.write = write
        self.joined = joined
        self.temporary: list[str] = []
        self.parameters: dict[str, Any] = {}
        """Given to every statement."""
        self.role = ""
        self.looks_for_unfiled_rows = False
        self.writing_started = False
        self.has_zoned_deleted_at = schema.has_zoned_deleted_at
        self.needs_time_zone = False
        self.snapshot = False
        """The verb only reads, and where it can it does without temporary tables. See `storage.snapshot_keys`."""
        self.observer: object = None
        """An `observing.Observer`, if the application has code of its own to run."""
        self.budget: Budget | None = None
        """While this is set, a walk counts its rows against it."""
        self._listeners: dict[object, Callable[..., None]] = {}

    @property
    def connection(self) -> sa.Connection:
        """The connection, once every statement so far has been sent."""
        self.sender.make_way()
        if reading := self._reading:
            self._reading = None
            reading.enter_context(self.dialect.reading(self))
        return self.sender.connection

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Do as `Dialect.reading`. A sender that batches reads in that way by itself, so it may never be needed."""
        if not self.sender.batches:
            with self.dialect.reading(self):
                yield
            return
        with ExitStack() as self._reading:
            try:
                yield
            finally:
                self._reading = None

    @property
    def access(self) -> Access:
        return Access(self, self.schema)

    def table(self, name: str) -> sa.TableClause:
        """Return one of the application's tables as statements name it."""
        table: sa.TableClause = self.schema.stores[name].app_table.source
        return table

    def store(self, name: str) -> TableStore:
        """Find a table by its name as someone typed it. Which schema a bare name means can change between calls."""
        schema = self.schema
        if name not in schema.ambiguous_names:
            return schema.store(name)
        reflected = replace(schema.reflected, current_schema=self.dialect.current_schema(self))
        return schema.stores[find_table(reflected, name).name]

    def execute(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> Result:
        """Run a statement now, through SQLAlchemy. For one that is cached, `read`, `send` and `count` are quicker."""
        return self._execute(statement, parameters or {}, {})

    def fetch(self, key: Hashable, build: Callable[[], Any]) -> Result:
        """Run a cached statement that needs no parameters but `self.parameters`."""
        return self.execute(self.cached(key, build))

    def text(self, sql: str) -> sa.TextClause:
        """Return a cached statement that is sent exactly as it is written."""
        return self.cached(sql, lambda: sa.text(sql.replace(":", r"\:")))

    def read(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> Sequence[Any]:
        """Return the rows of a SELECT, which may lock but must change nothing."""
        return self.ask(statement, parameters).rows

    def ask(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> Answer:
        """Do as `send`, for a statement that may lock but changes nothing."""
        given = {**self.parameters, **parameters} if parameters else self.parameters.copy()
        return self.sender.ask(statement, given) or self._answer(statement, given)

    def send(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> Answer:
        """Run a statement in its turn. It may be sent with later ones, and its error raised only then."""
        given = {**self.parameters, **parameters} if parameters else self.parameters
        return self.sender.send(statement, given) or self._answer(statement, given)

    def change(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> Answer:
        """Do as `count`, but as `send` does."""
        if self.dialect.hides_tables:
            return Answer().give((), self.count(statement, parameters))
        return self.send(statement, parameters)

    def count(self, statement: Any, parameters: Mapping[str, Any] | None = None) -> int:
        """Run an INSERT, UPDATE or DELETE, and return how many rows it matched."""
        if self.dialect.hides_tables:
            self.access.check_write(statement)
        return self.dialect.write(self, statement, parameters or {})

    def count_directly(self, statement: Any, parameters: Mapping[str, Any]) -> int:
        """Do as `count`, without the checks for hidden tables and their foreign keys."""
        return self.send(statement, parameters).count

    def stream(self, select: Select, parameters: Mapping[str, Any] | None = None, page: int = 10_000) -> Iterator[Any]:
        """Yield a SELECT's rows, holding only a page in memory. No other statement may run until the last is read."""
        with self.execute(select.execution_options(yield_per=page), parameters) as result:
            yield from result
        self.dialect.close_cursor(self.connection)

    def _answer(self, statement: Any, parameters: Mapping[str, Any]) -> Answer:
        result, answer = self._execute(statement, parameters, {"preserve_rowcount": True}), Answer()
        if result.is_insert and self.dialect.reports_last_id:
            answer.last_id = result.lastrowid
        return answer.give(result.all() if result.returns_rows else (), result.rowcount)

    def _execute(self, statement: Any, parameters: Mapping[str, Any], options: Mapping[str, Any]) -> Result:
        with self.dialect.in_utc(self) if statement.get_execution_options().get(IN_UTC) else nullcontext():
            return self.connection.execute(statement, {**self.parameters, **parameters}, execution_options=options)

    def cached(self, key: Hashable | None, build: Callable[[], Built]) -> Built:
        """Build a statement once per schema, since that can cost more than running it. With no key, build it anew."""
        if key is None:
            return build()
        cache = self.schema.cache
        found: Built | None = cache.get(key)
        if found is None:
            if len(cache) >= CACHED_STATEMENTS:
                cache.clear()
            found = cache.setdefault(key, build())
        return found

    def lock(self, select: Select) -> Select:
        """Lock the rows that a write is about to take."""
        return self.dialect.lock(select) if self.write else select

    def share(self, store: TableStore, select: Select) -> Select:
        """Keep a parent from being deleted. One that this user may only read is left to its foreign key's own lock."""
        return self.dialect.share(select) if self.dialect.can_lock(self, store.info) else select

    def current(self, select: Select) -> Select:
        """Read what is committed now, and not an older snapshot, if the verb writes."""
        return self.dialect.current(select) if self.write else select

    @contextmanager
    def without_locks(self) -> Iterator[None]:
        """Have the block read as a preview does, and count nothing against the budget."""
        before, self.write, self.budget = (self.write, self.budget), False, None
        try:
            yield
        finally:
            self.write, self.budget = before

    def verify(
        self,
        stores: Iterable[TableStore],
        moving: Iterable[TableStore] = (),
        start_writing: bool = False,
        *,
        before_writing: bool = False,
    ) -> datetime:
        """Confirm that no migration has touched these tables, and return the time, which can be a new stamp.

        For the tables that rows are `moving` into or out of, that stays true until the transaction ends.
        Pass `start_writing` only if `Dialect.writing` or a rollback comes next. It saves a round trip.
        A call that only reads is `before_writing` if it prepares for one that writes.
        """
        stores = list(stores)
        if written := list(moving):
            self.dialect.keep_migrations_out(self, [store.info for store in written])
        self.looks_for_unfiled_rows = (self.write or before_writing) and "unfiled" in self.schema.reflected.internal
        probe = self.dialect.probe(self, [store.info for store in stores], start_writing)
        self.role = probe.role
        known = self.schema.signatures
        changed = any(
            store.name not in known or probe.signatures.get(store.name) != known[store.name] for store in stores
        )
        if changed or probe.revision != self.schema.revision:
            raise SchemaChanged(f"The schema is being changed. Wait for the migration to end. {RUN_INSTALL}")
        if probe.has_unfiled_rows:
            raise SchemaChanged(f"A DELETE was caught after a migration, and is not in the trash yet. {RUN_INSTALL}")
        if self.write:
            self.schema.require_matching_trash(stores)
        return probe.now

    def concurrent_change_error(self) -> Contention:
        """Return the error for rows that changed between two statements in spite of the locks."""
        return Contention("Another transaction or a trigger changed the same rows meanwhile. Try again.")

    def before_each_statement(self, prepare: Callable[[Context, object], None]) -> None:
        """Call a function with each compiled statement just before it is sent, from now until `tidy`."""

        def listener(connection: Any, cursor: Any, sql: str, parameters: Any, execution: Any, many: bool) -> None:
            prepare(self, execution and execution.compiled)

        if self._listeners.setdefault(prepare, listener) is listener:
            sa.event.listen(self.connection, "before_cursor_execute", listener)

    def drop_temporary(self, name: str) -> None:
        run_sql(self.connection, self.dialect.drop_temporary(name))
        self.temporary.remove(name)

    def tidy(self) -> None:
        """Drop the temporary tables, and remove the listeners."""
        while self._listeners:
            sa.event.remove(self.connection, "before_cursor_execute", self._listeners.popitem()[1])
        for name in self.temporary[::-1]:
            self.drop_temporary(name)
