"""Give each verb a connection, a transaction and a current schema, and try again when that is safe."""

from __future__ import annotations

import asyncio
import copy
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeVar
from weakref import WeakKeyDictionary

import sqlalchemy as sa
import tenacity
from sqlalchemy.util import await_only

from reprieve.config import Config
from reprieve.core.backend import OnCommit
from reprieve.errors import ConfigError, Contention, NotInstalled, UnknownTable, Unreachable, UsageError
from reprieve.graph import Link
from reprieve.sql.dialects import dialect_for
from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.failures import explain, translate
from reprieve.sql.dialects.sending import SENDER, run_sql
from reprieve.sql.running.actions import end_action
from reprieve.sql.running.after_commit import call_after_commit, call_at_rollback
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.transactions import joined_transaction, own_transaction
from reprieve.sql.running.urls import OPTION_ERRORS, bad_options, make_engine
from reprieve.sql.schema.model_settings import ModelSettings, add_to_schema
from reprieve.sql.schema.reading import Schema

Result = TypeVar("Result")
ATTEMPTS = 6
PATIENCE = 20
"""Seconds after which a failed attempt is not followed by another."""


class EnabledModels(Protocol):
    """What an ORM's models say of the database."""

    def links(self) -> Sequence[Link]: ...

    def tables(self) -> Mapping[str, bool]:
        """Return them as `Schema.model_tables` has them."""

    def settings(self) -> ModelSettings: ...


ENABLED_MODELS: WeakKeyDictionary[sa.Dialect, EnabledModels] = WeakKeyDictionary()
"""The models enabled on an engine. A `Trash` given no links takes theirs. An engine's copies share its dialect."""


class _ConnectionLost(Unreachable):
    """The connection broke before anything was committed."""


@dataclass
class _SchemaCache:
    """Shared by a runner and the copies that `using` makes."""

    schema: Schema | None = None


class Runner:
    """`caller` is the connection or session whose transaction the work joins, if there is one."""

    reads_snapshot = False
    """All of a verb's statements see the database at one moment. In a caller's transaction, its isolation decides."""

    def __init__(self, engine: sa.Engine, config: Config, links: Sequence[Link] | None, owns_engine: bool) -> None:
        self.engine = engine
        self.config = config
        self.links = links
        dialect_for(engine)  # It refuses an engine that is not supported.
        self.caller: Any = None
        self.observer: object = None
        self._on_commit: OnCommit | None = None
        self._owns_engine = owns_engine
        self._cache = _SchemaCache()

    @property
    def dialect(self) -> Dialect:
        return dialect_for(self.engine)

    @property
    def last_schema(self) -> Schema | None:
        """The schema as the last verb found it."""
        return self._cache.schema

    @property
    def commits_elsewhere(self) -> bool:
        """Whether a framework ends the transaction behind SQLAlchemy's back."""
        return self._on_commit is not None

    @classmethod
    def open(cls, database: Any, config: Config, links: Sequence[Link] | None) -> Self:
        if hasattr(database, "sync_engine"):
            raise ConfigError("Trash cannot use an async engine. Use AsyncTrash.")
        given = isinstance(database, sa.Engine)
        return cls(database if given else make_engine(database), config, links, not given)

    def using(self, connection: Any, on_commit: OnCommit | None) -> Self:
        if not isinstance(connection, sa.Connection) and (
            hasattr(connection, "run_sync") or not hasattr(connection, "flush")
        ):
            raise UsageError(f"using() takes a SQLAlchemy Connection or Session, not {type(connection).__name__}.")
        joined = copy.copy(self)
        joined.caller, joined._on_commit, joined._owns_engine = connection, on_commit, False
        return joined

    def after_commit(self, callback: Callable[[], None]) -> None:
        if self._on_commit:
            self._on_commit(callback)
            return
        with self.connect() if self.caller is not None else nullcontext() as connection:
            waits = connection is not None and self.dialect.in_transaction(connection)
        if waits and connection is not None:
            call_after_commit(connection, callback)
        else:
            callback()

    def at_end(self, committed: Callable[[], None], rolled_back: Callable[[], None]) -> None:
        """Call a function when the caller's transaction ends, if it can be told how that ended.

        `rolled_back` can also come after `committed`, if a framework has committed behind SQLAlchemy's back.
        """
        with self.connect() as connection:
            if self.dialect.in_transaction(connection):
                call_at_rollback(connection, rolled_back)
        self.after_commit(committed)

    def end_action_at_commit(self) -> None:
        """Keep the next transaction's deletions out of this action, if the caller commits behind SQLAlchemy's back."""
        if self._on_commit:
            with self.connect() as connection:
                self._on_commit(lambda: end_action(connection))

    def close(self) -> None:
        if self._owns_engine:
            self.engine.dispose()

    def run(self, verb: Callable[[VerbContext], Result], *, write: bool = False, installed: bool = True) -> Result:
        """Run `verb` atomically. It may be run more than once, so it must have no effect outside the database."""
        try:
            return self._run_on_current_schema(verb, write, installed)
        except _ConnectionLost:  # A pooled connection does not outlive a restart of the server.
            pass
        except Contention:
            if self.joins_caller():  # The locks that caused it belong to the caller's transaction.
                raise
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Contention),
            stop=tenacity.stop_after_attempt(ATTEMPTS - 1) | tenacity.stop_after_delay(PATIENCE),
            wait=tenacity.wait_random_exponential(multiplier=0.05),
            sleep=self.sleep,
            reraise=True,
        )
        return retrying(lambda: self._run_on_current_schema(verb, write, installed))

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """Yield the caller's connection or a pooled one, translating the driver's errors."""
        connection = None
        try:
            if self.caller is None:
                with self._check_out() as connection:
                    yield connection
            else:
                connection = self.caller if isinstance(self.caller, sa.Connection) else self.caller.connection()
                yield connection
        except (sa.exc.DBAPIError, OSError) as error:
            if connection is not None and isinstance(error, OSError):
                raise
            raise translate(self.dialect, self.engine.url, error, connecting=connection is None) from error

    def joins_caller(self) -> bool:
        """Tell whether a verb run now would be part of a transaction that someone else ends."""
        return self.caller is not None

    def transaction(self, connection: sa.Connection, write: bool, joined: bool) -> AbstractContextManager[None]:
        return (joined_transaction if joined else own_transaction)(self.dialect, connection, write)

    def read_schema(self, connection: sa.Connection) -> Schema:
        models = ENABLED_MODELS.get(self.engine.dialect)
        links = models.links() if models and self.links is None else self.links
        schema = Schema.read(self.dialect, connection, self.config, links, self.model_tables())
        return add_to_schema(schema, self.model_settings())

    def model_settings(self) -> ModelSettings:
        models = ENABLED_MODELS.get(self.engine.dialect)
        return models.settings() if models else {}

    def model_tables(self) -> Mapping[str, bool]:
        models = ENABLED_MODELS.get(self.engine.dialect)
        return models.tables() if models else {}

    def forget_schema(self) -> None:
        self._cache.schema = None

    def sleep(self, seconds: float) -> None:
        if self.engine.dialect.is_async:
            await_only(asyncio.sleep(seconds))
        else:
            time.sleep(seconds)

    def _check_out(self) -> sa.Connection:
        try:
            return self.engine.connect()
        except OPTION_ERRORS as error:
            if not self.engine.url.query:
                raise
            raise bad_options(self.engine.url, error) from error

    def _run_on_current_schema(self, verb: Callable[[VerbContext], Result], write: bool, installed: bool) -> Result:
        if schema := self._cache.schema:
            with suppress(NotInstalled, UnknownTable):  # Either may have been true only of the schema as it was.
                return self._attempt(verb, write, installed, schema)
        return self._attempt(verb, write, installed, None)

    def _attempt(
        self, verb: Callable[[VerbContext], Result], write: bool, installed: bool, schema: Schema | None
    ) -> Result:
        joined, context, committing = self.joins_caller(), None, False
        with self.connect() as connection:
            try:
                snapshot = self.reads_snapshot and not (joined and self.dialect.in_transaction(connection))
                with _sending(self.dialect, connection), self.transaction(connection, write, joined):
                    for statement in self.dialect.snapshot_statements if snapshot else ():
                        run_sql(connection, statement)
                    if schema is None:
                        schema = self._cache.schema = self.read_schema(connection)
                    if installed:
                        schema.require_install()
                    context = VerbContext(connection, schema, write=write, joined=joined)
                    context.observer, context.snapshot = self.observer, self.reads_snapshot
                    showing = schema.dialect.showing_marked_rows(context) if schema.catalog.roles else nullcontext()
                    with context.reading(), showing:
                        result = verb(context)
                    context.tidy()
                    committing = write and not joined
                return result
            except Exception as error:
                if getattr(error, "connection_invalidated", False):
                    if committing:
                        raise Unreachable(
                            "The connection was lost while committing, so the change was made either whole or not at "
                            "all. See which with `reprieve list` before you repeat it."
                        ) from error
                    if not joined:
                        raise _ConnectionLost(f"The connection was lost: {explain(error)} Try again.") from error
                elif context and not self.dialect.supports_transactional_ddl and not connection.invalidated:
                    context.tidy()  # The rollback has not dropped them.
                raise


@contextmanager
def _sending(dialect: Dialect, connection: sa.Connection) -> Iterator[None]:
    """Give a connection a sender for one verb, which may run inside another."""
    state = vars(connection)
    if outer := state.get(SENDER):
        outer.make_way()
    state[SENDER] = dialect.sender(connection)
    try:
        yield
    finally:
        state[SENDER] = outer
