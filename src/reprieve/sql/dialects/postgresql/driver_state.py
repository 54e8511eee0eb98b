"""What a pipeline keeps for one psycopg connection: how values are converted, and which statements are prepared."""

from __future__ import annotations

import re
import secrets
import selectors
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
import sqlalchemy as sa
from psycopg.adapt import AdaptersMap, PyFormat, Transformer
from psycopg.pq import PollingStatus

from reprieve.sql.dialects.compiled import Spelling
from reprieve.sql.dialects.postgresql import poolers, times

_STATE = "reprieve_state"
_PLACEHOLDER = re.compile(r"%(?:\((.*?)\))?([s%])")
_SETTINGS = (b"client_encoding", b"DateStyle", b"IntervalStyle", b"TimeZone")
"""psycopg's converters read these when they are made."""
_MOST_PREPARED = 200
_PREPARED_AFTER = 2
_SECONDS_TO_CANCEL = 2
_AWAITED = {PollingStatus.READING: selectors.EVENT_READ, PollingStatus.WRITING: selectors.EVENT_WRITE}


@dataclass(slots=True)
class Query:
    """A statement and its values, as libpq takes them."""

    sql: bytes
    values: Any = None
    types: Any = None
    formats: Any = None
    spelling: Spelling | None = None
    """None if it is never to be prepared."""
    was_prepared: bool = False


class DriverState:
    """psycopg discards its own prepared statements at each rollback, and Django has it prepare none. These last."""

    def __init__(self, driver: Any) -> None:
        self.driver = driver
        self.pgconn = driver.pgconn
        self.prepares = False
        """Whether to prepare statements even if psycopg is set not to."""
        self._may_prepare = self._prepares_now = True
        self._settings: list[bytes] = []
        self._texts: WeakKeyDictionary[Spelling, bytes] = WeakKeyDictionary()
        self._names: dict[tuple[Spelling, Any], bytes] = {}
        self._uses: Counter[tuple[Spelling, Any]] = Counter()
        self._preparing: deque[tuple[tuple[Spelling, Any], bytes]] = deque()
        self._unused: list[bytes] = []
        # psycopg has no public way to tell that it is about to send DEALLOCATE ALL.
        clear = driver._prepared.clear

        def clear_these_too() -> Any:
            if cleared := clear():
                self._names.clear()
                self._unused.clear()
            return cleared

        driver._prepared.clear = clear_these_too

    @classmethod
    def of(cls, driver: Any) -> DriverState | None:
        """Return a connection's state, made to suit its present settings. None if it cannot have a pipeline."""
        if _STATE not in vars(driver):
            usable = psycopg.Pipeline.is_supported() and hasattr(getattr(driver, "_prepared", None), "clear")
            vars(driver)[_STATE] = cls(driver) if usable else None
        state: DriverState | None = vars(driver)[_STATE]
        if state is None or driver.closed:
            return None
        if (settings := list(map(state.pgconn.parameter_status, _SETTINGS))) != state._settings:
            state._adapt(settings)
        return state

    @property
    def is_free(self) -> bool:
        """Whether the application has no pipeline of its own open."""
        return not self.pgconn.pipeline_status

    @cached_property
    def cancel(self) -> Callable[[], None]:
        """Stops the server's present statement. Once it has been fetched, it works even after the connection closes."""
        if not (hasattr(psycopg, "capabilities") and psycopg.capabilities.has_cancel_safe()):
            return self.pgconn.get_cancel().cancel  # type: ignore[no-any-return]
        return partial(_cancel, self.pgconn.cancel_conn())

    def _adapt(self, settings: list[bytes]) -> None:
        self._settings, self._encoding = settings, self.driver.info.encoding
        self._texts.clear()
        self.connection, self.adapters = self.driver, AdaptersMap(self.driver.adapters)
        for oid in times.OIDS.values():  # Not the connection's own loaders: Django's can drop a time's zone.
            self.adapters.register_loader(oid, times.with_text_fallback(psycopg.adapters.get_loader(oid, times.TEXT)))
        self._transformer = Transformer(self)

    # Values

    def command(self, sql: str) -> Query:
        return Query(sql.encode(self._encoding))

    def begin(self) -> Query:
        """Return the statement with which psycopg would begin a transaction."""
        driver, words = self.driver, ["BEGIN"]
        if driver.isolation_level is not None:
            words.append(f"ISOLATION LEVEL {driver.isolation_level.name.replace('_', ' ')}")
        if driver.read_only is not None:
            words.append("READ ONLY" if driver.read_only else "READ WRITE")
        if driver.deferrable is not None:
            words.append("DEFERRABLE" if driver.deferrable else "NOT DEFERRABLE")
        return self.command(" ".join(words))

    def query(self, spelling: Spelling, values: list[Any]) -> Query:
        if (sql := self._texts.get(spelling)) is None:
            sql = self._texts[spelling] = _numbered(spelling).encode(self._encoding)
        if not values:
            return Query(sql, spelling=spelling)
        transformer = self._transformer
        dumped = transformer.dump_sequence(values, [PyFormat.AUTO] * len(values))
        return Query(sql, dumped, transformer.types, transformer.formats, spelling)

    def load(self, result: Any) -> list[Any]:
        if not result.ntuples:
            return []
        self._transformer.set_pgresult(result)
        try:
            return self._transformer.load_rows(0, result.ntuples, tuple)
        finally:
            self._transformer.set_pgresult(None)

    # Prepared statements

    def start_batch(self, connection: sa.Connection) -> None:
        self._preparing.clear()
        wanted = self.prepares or self.driver.prepare_threshold is not None
        self._prepares_now = self._may_prepare and wanted and poolers.known_to_be_direct(connection)

    def send(self, query: Query) -> bool:
        """Send a query, and tell whether a command to prepare it went first."""
        pgconn, is_new = self.pgconn, False
        if query.spelling is None or not self._prepares_now:
            name = None
        elif name := self._names.get(key := (query.spelling, query.types)):
            query.was_prepared = True
        elif is_new := self._is_due(key):
            name = f"reprieve_{secrets.token_hex(8)}".encode()
            self._preparing.append((key, name))
            pgconn.send_prepare(name, query.sql, query.types)
        if name:
            pgconn.send_query_prepared(name, query.values, query.formats)
        else:
            pgconn.send_query_params(query.sql, query.values, query.types, query.formats)
        return is_new

    def note_prepared(self) -> None:
        """Say that the next of the batch's commands to prepare a statement has succeeded."""
        key, name = self._preparing.popleft()
        self._names[key] = name
        if len(self._names) > _MOST_PREPARED:
            self._unused.append(self._names.pop(next(iter(self._names))))

    def to_deallocate(self) -> list[Query]:
        """Return the statements that free the server of prepared ones which will not be used again."""
        unused, self._unused = self._unused, []
        return [Query(b"DEALLOCATE " + name, was_prepared=True) for name in unused]

    def forget_prepared(self, *, for_good: bool) -> None:
        """Pass `for_good` if something else removes them, as a pool does that sends DISCARD ALL."""
        self._unused = [] if for_good else [*self._unused, *self._names.values()]
        self._names.clear()
        self._may_prepare &= not for_good

    def _is_due(self, key: tuple[Spelling, Any]) -> bool:
        if len(self._uses) > _MOST_PREPARED:
            self._uses.clear()
        self._uses[key] += 1
        if due := self._uses[key] > _PREPARED_AFTER:
            del self._uses[key]
        return due


def _cancel(request: Any) -> None:
    """Send a request to cancel, and give up if the server does not answer."""
    request.reset()
    request.start()
    status = PollingStatus.WRITING
    while status in _AWAITED:
        with selectors.DefaultSelector() as selector:
            selector.register(request.socket, _AWAITED[status])
            if not selector.select(_SECONDS_TO_CANCEL):
                return
        status = request.poll()


def _numbered(spelling: Spelling) -> str:
    """Write `$1` for the first value, and so on."""
    numbers = {name: number for number, name in enumerate(spelling.names or (), 1)}
    in_order = iter(range(1, len(spelling.sources) + 1))

    def replace(found: re.Match[str]) -> str:
        return "%" if found[2] == "%" else f"${numbers[found[1]] if found[1] else next(in_order)}"

    return _PLACEHOLDER.sub(replace, spelling.sql)
