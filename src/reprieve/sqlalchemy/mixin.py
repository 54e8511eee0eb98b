"""The mixin, and the same verbs as functions for models that do without it."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypedDict, Unpack, overload

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession, async_scoped_session

from reprieve.core.requests import Attribution
from reprieve.errors import UsageError
from reprieve.results import Deletion, Plan, Restoration
from reprieve.sql.integration import DELETED_AT
from reprieve.sqlalchemy.deleting import attribution, delete_now
from reprieve.sqlalchemy.internals import declared_last, repeat_inherited_column
from reprieve.sqlalchemy.models import Mapper
from reprieve.sqlalchemy.restoring import restore_now
from reprieve.sqlalchemy.routing import setup_of
from reprieve.sqlalchemy.stamp import Stamp
from reprieve.sqlalchemy.states import stored_state

Sync: TypeAlias = orm.Session | orm.scoped_session[Any]
Async: TypeAlias = AsyncSession | async_scoped_session[Any]


class _DeleteOptions(TypedDict, total=False):
    by: object
    reason: str | None
    scope: object
    cascade: bool
    expect: Plan | None
    background: bool


class _RestoreOptions(TypedDict, total=False):
    by: object
    together: bool
    partial: bool
    with_parents: bool
    background: bool


def run_in(session: Sync | Async, work: Callable[[orm.Session], Any]) -> Any:
    """Do `work` now, or for an async session return it to be awaited."""
    current = session() if isinstance(session, orm.scoped_session | async_scoped_session) else session
    if isinstance(current, AsyncSession):
        return current.run_sync(work)
    if not isinstance(current, orm.Session):
        raise UsageError(f"Expected a session, not {session!r}.")
    return work(current)


@overload
def preview(session: Sync, instance: object, *, cascade: bool = ...) -> Plan: ...
@overload
def preview(session: Async, instance: object, *, cascade: bool = ...) -> Awaitable[Plan]: ...
def preview(session: Sync | Async, instance: object, *, cascade: bool = False) -> Any:
    """Flush, then count what deleting an object would take, unlink or be blocked by."""

    def work(session: orm.Session) -> Plan:
        session.flush()
        state = stored_state(instance)
        return setup_of(session).trash_for(session, state).preview(state, cascade)

    return run_in(session, work)


@overload
def soft_delete(session: Sync, instance: object, **options: Unpack[_DeleteOptions]) -> Deletion: ...
@overload
def soft_delete(session: Async, instance: object, **options: Unpack[_DeleteOptions]) -> Awaitable[Deletion]: ...
def soft_delete(session: Sync | Async, instance: object, **options: Any) -> Any:
    """Flush, then delete an object at once. Unlike in a flush, a refusal leaves the transaction usable.

    The options are those of `Trash.delete`: `by`, `reason`, `scope`, `cascade`, `expect` and `background`.
    """
    stated = Attribution.of(*(options.pop(name, None) for name in ("by", "reason", "scope")))
    return run_in(session, lambda it: delete_now(setup_of(it), it, instance, attribution(it, stated), **options))


@overload
def restore(session: Sync, target: object, **options: Unpack[_RestoreOptions]) -> Restoration: ...
@overload
def restore(session: Async, target: object, **options: Unpack[_RestoreOptions]) -> Awaitable[Restoration]: ...
def restore(session: Sync | Async, target: object, **options: Any) -> Any:
    """Flush, then restore a deletion, its id, a list of those, or an object with what was deleted along with it.

    The options are those of `Trash.restore`: `by`, `partial`, `with_parents` and, but for an object, `together` and
    `background`.
    """
    stated = Attribution.of(options.pop("by", None), None, None)
    return run_in(session, lambda it: restore_now(setup_of(it), it, target, by=attribution(it, stated).by, **options))


class SoftDelete:
    """Gives a model a `deleted_at`, so that its deleted rows stay in its table."""

    if TYPE_CHECKING:
        deleted_at: orm.Mapped[datetime | None]
    else:  # With an annotation, dataclasses and SQLModel would take it for a field of their own.
        deleted_at = declared_last(sa.Column(Stamp(), nullable=True))  # Where a migration would add it.

    @overload
    def soft_delete(self, session: Sync, **options: Unpack[_DeleteOptions]) -> Deletion: ...
    @overload
    def soft_delete(self, session: Async, **options: Unpack[_DeleteOptions]) -> Awaitable[Deletion]: ...
    def soft_delete(self, session: Any, **options: Any) -> Any:
        """Delete this object at once, and return the deletion."""
        return soft_delete(session, self, **options)

    @overload
    def restore(self, session: Sync, **options: Unpack[_RestoreOptions]) -> Restoration: ...
    @overload
    def restore(self, session: Async, **options: Unpack[_RestoreOptions]) -> Awaitable[Restoration]: ...
    def restore(self, session: Any, **options: Any) -> Any:
        """Restore this object, with what was deleted along with it."""
        return restore(session, self, **options)

    @overload
    @classmethod
    def active(cls, session: Sync) -> orm.Query[Self]: ...
    @overload
    @classmethod
    def active(cls, session: Async) -> Awaitable[sa.ScalarResult[Self]]: ...
    @classmethod
    def active(cls, session: Any) -> Any:
        """Query the live rows, whether or not the session has been enabled."""
        if isinstance(session, AsyncSession | async_scoped_session):
            return session.scalars(sa.select(cls).where(cls.deleted_at.is_(None)))
        return session.query(cls).filter(cls.deleted_at.is_(None))


@sa.event.listens_for(SoftDelete, "instrument_class", propagate=True)
def _mark_subclass_table(mapper: Mapper, _: type) -> None:
    """Under joined inheritance, give the subclass's table a `deleted_at` too, so an object's rows stay together."""
    repeat_inherited_column(mapper, sa.Column(DELETED_AT, Stamp()))
