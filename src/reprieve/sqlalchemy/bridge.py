"""Hand the engine a session's connection, the models' links and the actor, and run its hooks after the commit."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.util import LRUCache

from reprieve.errors import UsageError
from reprieve.graph import Graph, Link, Way, components
from reprieve.hooks import Hooks
from reprieve.requests import Attribution
from reprieve.results import Deletion
from reprieve.sql.backend import MODEL_LINKS, SqlBackend
from reprieve.sql.values import among
from reprieve.sqlalchemy.compiler import install_compiler
from reprieve.sqlalchemy.models import Mapper, Models, links, table_name
from reprieve.sqlalchemy.visibility import Filter
from reprieve.trash import Trash

ATTRIBUTE = "_reprieve"
"""Where an enabled session class keeps its `Bridge`."""
_ACTOR = "reprieve.actor"
_WAITING = "_reprieve_waiting"
_DUE = "_reprieve_due"
_TRANSLATIONS = 100
_NOBODY = Attribution()
_acting: ContextVar[Attribution] = ContextVar("reprieve.acting", default=_NOBODY)


@contextmanager
def acting(by: object = None, *, reason: str | None = None, scope: object = None) -> Iterator[None]:
    """Attribute the deletes that this thread or task asks for inside the block."""
    token = _acting.set(_overlay(_acting.get(), Attribution.of(by, reason, scope)))
    try:
        yield
    finally:
        _acting.reset(token)


def set_actor(session: Any, by: object, *, reason: str | None = None, scope: object = None) -> None:
    """Attribute a session's deletes from now on. `acting` and the arguments of `soft_delete` take precedence."""
    session.info[_ACTOR] = Attribution.of(by, reason, scope)


def attribution(session: orm.Session, stated: Attribution = _NOBODY) -> Attribution:
    """Say who is deleting right now."""
    return _overlay(_overlay(session.info.get(_ACTOR, _NOBODY), _acting.get()), stated)


def _overlay(under: Attribution, over: Attribution) -> Attribution:
    return Attribution(**asdict(under) | {name: value for name, value in asdict(over).items() if value is not None})


def bridge_of(session: Any) -> Bridge:
    bridge: Bridge | None = getattr(session, ATTRIBUTE, None)
    if bridge is None:
        raise UsageError("reprieve is not enabled for this session. Call enable(Session, Base) on its sessionmaker.")
    return bridge


class _Enabled(dict[Models, None]):
    """All the models that sessions use with one engine."""

    def __call__(self) -> list[Link]:
        registries = dict.fromkeys(registry for models in list(self) for registry in models.registries)
        return links(*registries)


class Bridge:
    """What `enable` sets up for one session class."""

    def __init__(self, models: Models, hooks: Hooks) -> None:
        self.models = models
        self.hooks = hooks
        self.filter = Filter(models)

    def attach(self, dialect: sa.Dialect) -> None:
        """Prepare an engine, through the one object that all of its copies and connections share."""
        install_compiler(dialect)
        enabled = MODEL_LINKS.setdefault(dialect, _Enabled())
        if isinstance(enabled, _Enabled):
            enabled[self.models] = None

    def join(self, session: orm.Session, mapper: Mapper | None = None, **bind: Any) -> Joined:
        """Put the engine to work in the transaction that `session` would use for a mapper or a clause."""
        bind = {"mapper": mapper, **bind} if mapper else bind
        connection = session.connection(bind_arguments=dict(bind))
        known = self._known(connection)
        # Where the session does not decide when work is committed, the engine watches the connection itself.
        dialect = cast(SqlBackend, known.trash.backend).dialect
        borrowed = isinstance(session.get_bind(**bind), sa.Connection) or not dialect.in_transaction(connection)
        trash = known.trash.using(connection, on_commit=None if borrowed else lambda hook: _wait(session, hook))
        return Joined(self.models, connection, trash, known)

    def _known(self, connection: sa.Connection) -> _Known:
        translation = connection.get_execution_options().get("schema_translate_map") or {}
        kept = vars(connection.dialect).setdefault("_reprieve_known", LRUCache(_TRANSLATIONS))
        known: _Known | None = kept.get(key := (self, self.models.version, frozenset(translation.items())))
        if known is None:
            stated = self.models.links(connection.schema_for_object)
            known = kept[key] = _Known(Trash(connection.engine, config=self.models.config, links=stated))
        known.trash.hooks = self.hooks
        return known


@dataclass
class _Known:
    """The `Trash` for one database."""

    trash: Trash
    graphs: dict[str, Graph] = field(default_factory=dict)
    """Per table that has been deleted from: the graph that it was checked against."""


@dataclass
class Joined:
    """The engine, at work in one of a session's transactions."""

    models: Models
    connection: sa.Connection
    trash: Trash
    known: _Known

    @property
    def backend(self) -> SqlBackend:
        return cast(SqlBackend, self.trash.backend)

    def name(self, table: Any) -> str:
        return table_name(table, self.connection.schema_for_object)

    def choose(self, columns: Sequence[Any], keys: Sequence[Any]) -> dict[str, Any]:
        """Return the arguments that name rows by their values in `columns`, which need not be the table's key."""
        if set(columns) != set(columns[0].table.primary_key):
            return {"where": matching(columns, keys)}
        return {"keys": self.stored(columns, keys)}

    def stored(self, columns: Sequence[Any], keys: Sequence[Any]) -> list[dict[str, Any]]:
        """Convert keys as their columns' types would on the way to the database."""
        dialect = self.connection.dialect
        processors = [column.type.dialect_impl(dialect).bind_processor(dialect) for column in columns]
        return [
            {
                column.name: _stored(value, process)
                for column, process, value in zip(columns, processors, key, strict=True)
            }
            for key in keys
        ]

    def delete(self, table: Any, who: Attribution, **selection: Any) -> Deletion:
        name = self.name(table)
        if name not in self.known.graphs:
            self.known.graphs[name] = self._checked_graph(name)
        return self.trash.delete(name, **selection, by=who.by, reason=who.reason, scope=who.scope)

    def _checked_graph(self, root: str) -> Graph:
        """Refuse to mark rows that the models would go on showing."""
        graph = self.trash.graph()
        reached = components({root} & graph.tables.keys(), lambda name: [link.child for link in graph.children(name)])
        marking = {name for group in reached for name in group if graph.tables[name].way is Way.MARK}
        for table in self.models.tables:
            if self.name(table) in marking and self.models.marker(table) is None:
                self.backend.forget_schema()
                raise UsageError(
                    f"{table.name} marks its deleted rows, but its model has no deleted_at, so queries would still "
                    "show them. Add the SoftDelete mixin to that model."
                )
        return graph


def _stored(value: Any, process: Callable[[Any], Any] | None) -> Any:
    stored = process(value) if process else value
    if type(stored).__name__ == "Binary":  # The wrappers of psycopg and psycopg2.
        return getattr(stored, "obj", None) or stored.adapted
    return value if isinstance(stored, float) else stored  # Without decimals, SQLite's driver would be given a float.


def matching(columns: Sequence[Any], keys: Sequence[Any]) -> sa.ColumnElement[bool]:
    """Write `columns IN keys`."""
    return among(columns, [key[0] if len(columns) == 1 else tuple(key) for key in keys])


# Hooks wait on the session's innermost transaction, and move outward as each savepoint is released.


def _innermost(session: orm.Session) -> Any:
    return session.get_nested_transaction() or session.get_transaction()


def _wait(session: orm.Session, hook: Callable[[], None]) -> None:
    vars(_innermost(session)).setdefault(_WAITING, []).append(hook)


def note_commit(session: orm.Session) -> None:
    if _WAITING in (noted := vars(_innermost(session))):
        noted[_DUE] = noted.pop(_WAITING)


def run_hooks(session: orm.Session, transaction: orm.SessionTransaction) -> None:
    """Run the hooks of a committed transaction once it has closed, so that they can use the session."""
    due = vars(transaction).pop(_DUE, ())
    if transaction.nested:
        for hook in due:
            _wait(session, hook)
    elif due:
        with ExitStack() as hooks:  # Each runs even if one before it raises.
            # Inside `with session.begin():`, SQLAlchemy would refuse them a new transaction.
            hooks.callback(setattr, session, "_trans_context_manager", session._trans_context_manager)
            session._trans_context_manager = None
            for hook in reversed(due):
                hooks.callback(hook)
