"""`enable`: connect a session class to reprieve."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session, async_sessionmaker

from reprieve.config import ConfigSource, load_config
from reprieve.errors import UsageError
from reprieve.hooks import Hooks
from reprieve.sqlalchemy import staleness, statements
from reprieve.sqlalchemy.bridge import ATTRIBUTE, Bridge, bridge_of, note_commit, run_hooks
from reprieve.sqlalchemy.catching_up import is_marked
from reprieve.sqlalchemy.flush import Flush, schedule_delete
from reprieve.sqlalchemy.models import Models, registry_of
from reprieve.sqlalchemy.visibility import follow_latest_query, with_filter
from reprieve.trash import Trash

if TYPE_CHECKING:
    from reprieve.async_trash import AsyncTrash

_DUPLICATE = re.compile("unique|duplicate", re.IGNORECASE)


def enable(sessions: Any, *bases: Any, trash: Trash | AsyncTrash | None = None, config: ConfigSource = None) -> None:
    """Make the deletes of these sessions undoable, and hide deleted rows from their queries.

    `sessions` is a sessionmaker, a scoped session or a session class, sync or async, and `bases` are the models'
    declarative bases. Given a `trash`, the sessions use its configuration and fire its hooks. Call it at start-up.
    """
    if not bases:
        raise UsageError("Say which models: enable(Session, Base).")
    if trash is not None and config is not None:
        raise UsageError("Give enable() either a trash or a config. A trash brings its own.")
    registries = [registry_of(base) for base in bases]
    given: Trash | None = getattr(trash, "sync", trash)
    kind, binds = _session_class(sessions)
    inherited: Bridge | None = getattr(kind, ATTRIBUTE, None)
    if inherited:
        registries = list(dict.fromkeys([*inherited.models.registries, *registries]))
    settings = (
        given.config if given else inherited.models.config if inherited and config is None else load_config(config)
    )
    bridge = Bridge(Models(settings, registries), given.hooks if given else inherited.hooks if inherited else Hooks())
    setattr(kind, ATTRIBUTE, bridge)
    for bind in filter(None, binds):
        bridge.attach(bind.dialect)
    if not inherited:
        _listen(kind)
        _override(kind)
    _listen_to_mappers()


def _session_class(sessions: Any) -> tuple[type[orm.Session], list[Any]]:
    """Return the synchronous class that does the work, and the engines that it is known to use."""
    if isinstance(sessions, orm.scoped_session | async_scoped_session):
        sessions = sessions.session_factory
    settings: dict[str, Any] = sessions.kw if isinstance(sessions, orm.sessionmaker | async_sessionmaker) else {}
    binds = [settings.get("bind"), *(settings.get("binds") or {}).values()]
    kind = getattr(sessions, "class_", sessions)
    if isinstance(kind, type) and issubclass(kind, orm.Session):
        return kind, binds
    if not (isinstance(kind, type) and issubclass(kind, AsyncSession)):
        raise UsageError(f"enable() takes a sessionmaker or a Session class, not {sessions!r}.")
    # Async sessions share their synchronous class with all other sessions, so these get a subclass of their own.
    shared = settings.get("sync_session_class") or kind.sync_session_class
    own: type[orm.Session] = type(shared.__name__, (shared,), {})
    if kind is sessions:
        kind.sync_session_class = own
    else:
        sessions.configure(sync_session_class=own)
    return own, binds


def _listen(kind: type[orm.Session]) -> None:
    for name, listener in (
        ("after_begin", _after_begin),
        ("do_orm_execute", _on_execute),
        ("before_flush", _before_flush),
        ("after_commit", note_commit),
        ("after_transaction_end", run_hooks),
    ):
        sa.event.listen(kind, name, listener)


@functools.cache
def _listen_to_mappers() -> None:
    sa.event.listen(orm.Mapper, "before_update", staleness.before_update, raw=True)
    sa.event.listen(orm.Mapper, "after_update", staleness.after_update, raw=True)
    sa.event.listen(orm.Mapper, "refresh", follow_latest_query, raw=True)


def _after_begin(session: orm.Session, _: object, connection: sa.Connection) -> None:
    bridge_of(session).attach(connection.dialect)


def _before_flush(session: orm.Session, unit: Any, _: object) -> None:
    if "execute" not in vars(unit):  # A class and its subclass may each have been enabled.
        Flush(bridge_of(session), session, unit)


def _on_execute(state: orm.ORMExecuteState) -> Any:
    bridge: Bridge = getattr(state.session, ATTRIBUTE)
    if state.is_delete and statements.is_ours(bridge, state.statement):
        if not state._remaining_events():
            return statements.run_delete(bridge, state)
        # The listeners after this one may narrow the DELETE, say to a tenant, so come back when they have run.
        state._events_todo = [*state._events_todo, _on_execute]  # type: ignore[list-item]
        if state._remaining_events().count(_on_execute) > 1:  # type: ignore[arg-type]
            state._events_todo.pop()
        return state.invoke_statement()
    state.statement = with_filter(state, bridge.filter)
    return None


def _override(kind: Any) -> None:
    """Replace the few methods whose behaviour no event can change."""

    def overrides(replacement: Callable[..., Any]) -> None:
        name = replacement.__name__
        if original := getattr(kind, name, None):  # `delete_all` is new in SQLAlchemy 2.1.

            @functools.wraps(original)
            def method(self: orm.Session, *args: Any, **kwargs: Any) -> Any:
                return replacement(self, original, *args, **kwargs)

            setattr(kind, name, method)

    for replacement in (delete, delete_all, flush, _identity_lookup, _merge):
        overrides(replacement)


def delete(session: orm.Session, original: Any, instance: object) -> None:
    state = sa.inspect(instance, raiseerr=False)
    if isinstance(state, orm.InstanceState) and state.has_identity and bridge_of(session).models.covers(state.mapper):
        schedule_delete(session, state)
    else:
        original(session, instance)


def delete_all(session: orm.Session, _: Any, instances: Any) -> None:
    for instance in instances:
        session.delete(instance)


def flush(session: orm.Session, original: Any, *args: Any, **kwargs: Any) -> None:
    new = dict(session._new)  # Its values keep the objects alive through a rollback.
    connections = session._transaction._connections if new and session._transaction else {}
    try:
        original(session, *args, **kwargs)
    except sa.exc.IntegrityError as error:
        if _DUPLICATE.search(str(error.orig)):
            for connection in {connection for connection, *_ in connections.values()}:
                staleness.explain_duplicate(bridge_of(session).models, connection, list(new), error)
        raise


def _identity_lookup(session: orm.Session, original: Any, *args: Any, **kwargs: Any) -> Any:
    """Have `get` and many-to-one loads ask the database for a marked object, so that the filter decides."""
    found = original(session, *args, **kwargs)
    state = getattr(found, "_sa_instance_state", None)
    may_ask = kwargs.get("passive", orm.PassiveFlag.PASSIVE_OFF) & orm.PassiveFlag.SQL_OK
    return None if state and may_ask and is_marked(bridge_of(session).models, state) else found


def _merge(session: orm.Session, original: Any, state: Any, *args: Any, **kwargs: Any) -> Any:
    bridge = bridge_of(session)
    if state.has_identity and kwargs["load"] and bridge.models.covers(state.mapper):
        found = session.get(state.class_, state.identity, identity_token=state.key[2], options=kwargs.get("options"))
        if found is None:
            staleness.refuse_merge(bridge, session, state)
    return original(session, state, *args, **kwargs)
