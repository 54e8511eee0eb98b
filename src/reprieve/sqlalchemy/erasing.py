"""Erase and export mapped objects, and reach the other verbs from a session."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import IO, Any, TypedDict, Unpack, overload

from sqlalchemy import orm

from reprieve.core.requests import Attribution
from reprieve.results import Erasure, Export, Plan
from reprieve.sqlalchemy.deleting import attribution
from reprieve.sqlalchemy.mixin import Async, Sync, run_in
from reprieve.sqlalchemy.models import root_table
from reprieve.sqlalchemy.routing import setup_of, writing_bind
from reprieve.sqlalchemy.session_trash import SessionTrash
from reprieve.sqlalchemy.states import stored_state
from reprieve.sqlalchemy.synchronizing import VerbOutcome, synchronize
from reprieve.trash import Trash


class _RowOptions(TypedDict, total=False):
    cascade: bool
    pick: int | str | None


class _EraseOptions(_RowOptions, total=False):
    by: object
    reason: str | None
    scope: object
    expect: Plan | None
    background: bool


class _ExportOptions(_RowOptions, total=False):
    out: Any | IO[bytes]


def get_trash(session: orm.Session, model: type | None = None) -> Trash:
    """Flush, then return a `Trash` with the models' rules, in the session's transaction on the database of `model`."""
    session.flush()
    setup = setup_of(session)
    bind = writing_bind(session) if model is None else setup.bind_for(session, orm.class_mapper(model))
    return setup.trash_on(session, bind).verbs


def _find(session: orm.Session, instance: object) -> tuple[SessionTrash, dict[str, Any]]:
    """Flush, then return where an object's row is, and the arguments that name it."""
    session.flush()
    state = stored_state(instance)
    trash = setup_of(session).trash_for(session, state)
    rows = trash.selection(state.mapper.primary_key, [state.identity])
    return trash, {"table": trash.name(root_table(state.mapper)), **rows}


@overload
def preview_erase(session: Sync, instance: object, **options: Unpack[_RowOptions]) -> Plan: ...
@overload
def preview_erase(session: Async, instance: object, **options: Unpack[_RowOptions]) -> Awaitable[Plan]: ...
def preview_erase(session: Sync | Async, instance: object, **options: Any) -> Any:
    """Flush, then count what erasing an object would destroy, blank and keep."""

    def work(session: orm.Session) -> Plan:
        trash, rows = _find(session, instance)
        return trash.verbs.preview_erase(**rows, **options)

    return run_in(session, work)


@overload
def erase(session: Sync, instance: object, **options: Unpack[_EraseOptions]) -> Erasure: ...
@overload
def erase(session: Async, instance: object, **options: Unpack[_EraseOptions]) -> Awaitable[Erasure]: ...
def erase(session: Sync | Async, instance: object, **options: Any) -> Any:
    """Flush, then destroy an object, live or deleted, as `Trash.erase` does. The commit cannot be undone."""
    stated = Attribution.of(*(options.pop(name, None) for name in ("by", "reason", "scope")))

    def work(session: orm.Session) -> Erasure:
        trash, rows = _find(session, instance)
        erasure = trash.verbs.erase(**rows, **vars(attribution(session, stated)), **options)
        synchronize(session, [VerbOutcome(trash, erasure, [stored_state(instance)])])
        return erasure

    return run_in(session, work)


@overload
def export(session: Sync, instance: object, **options: Unpack[_ExportOptions]) -> Export: ...
@overload
def export(session: Async, instance: object, **options: Unpack[_ExportOptions]) -> Awaitable[Export]: ...
def export(session: Sync | Async, instance: object, **options: Any) -> Any:
    """Flush, then return or write out what is held about an object, as `Trash.export` does."""

    def work(session: orm.Session) -> Export:
        trash, rows = _find(session, instance)
        return trash.verbs.export(**rows, **options)

    return run_in(session, work)
