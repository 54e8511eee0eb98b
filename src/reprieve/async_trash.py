"""`Trash` for asyncio: the same code, run the way SQLAlchemy's `run_sync` runs it."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, AsyncSession
from sqlalchemy.util import await_only, greenlet_spawn

from reprieve.config import ConfigSource, load_config
from reprieve.graph import Link
from reprieve.sql.running.urls import make_async_engine
from reprieve.trash import Trash

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _awaitable(
    verb: Callable[Concatenate[Trash, Arguments], Result],
) -> Callable[Concatenate[AsyncTrash, Arguments], Coroutine[Any, Any, Result]]:
    @functools.wraps(verb)
    async def run(self: AsyncTrash, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await greenlet_spawn(lambda: verb(self.sync, *args, **kwargs))

    return run


class AsyncTrash:
    """Every verb of `Trash`, to be awaited, over an async SQLAlchemy engine or a URL. Hooks may be coroutines."""

    def __init__(
        self, database: AsyncEngine | str, *, config: ConfigSource = None, links: Sequence[Link] | None = None
    ) -> None:
        config = load_config(config)
        self.engine = database if isinstance(database, AsyncEngine) else make_async_engine(database)
        self._owns_engine = self.engine is not database
        self.sync = Trash(self.engine.sync_engine, config=config, links=links)
        self.sync.hooks.wait = await_only
        self.before_delete = self.sync.before_delete
        self.after_delete = self.sync.after_delete
        self.after_restore = self.sync.after_restore
        self.after_destroy = self.sync.after_destroy

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections that this object opened. An engine passed in is left alone."""
        if self._owns_engine:
            await self.engine.dispose()

    def using(self, connection: AsyncConnection | AsyncSession) -> Self:
        """Return an `AsyncTrash` that works inside the caller's transaction, and never commits it."""
        joined = copy.copy(self)
        inner = connection.sync_session if isinstance(connection, AsyncSession) else connection.sync_connection
        joined.sync = self.sync.using(inner)
        return joined

    graph = _awaitable(Trash.graph)
    install = _awaitable(Trash.install)
    suspend = _awaitable(Trash.suspend)
    uninstall = _awaitable(Trash.uninstall)
    preview = _awaitable(Trash.preview)
    delete = _awaitable(Trash.delete)
    restore = _awaitable(Trash.restore)
    restore_row = _awaitable(Trash.restore_row)
    action = _awaitable(Trash.action)
    deletions = _awaitable(Trash.deletions)
    deletion = _awaitable(Trash.deletion)
    find = _awaitable(Trash.find)
    rows = _awaitable(Trash.rows)
    hold = _awaitable(Trash.hold)
    release = _awaitable(Trash.release)
    holds = _awaitable(Trash.holds)
    hold_row = _awaitable(Trash.hold_row)
    release_row = _awaitable(Trash.release_row)
    row_holds = _awaitable(Trash.row_holds)
    purge = _awaitable(Trash.purge)
    preview_erase = _awaitable(Trash.preview_erase)
    erase = _awaitable(Trash.erase)
    export = _awaitable(Trash.export)
    work = _awaitable(Trash.work)
    jobs = _awaitable(Trash.jobs)
    job = _awaitable(Trash.job)
    status = _awaitable(Trash.status)
    replay = _awaitable(Trash.replay)
    events = _awaitable(Trash.events)
    acknowledge = _awaitable(Trash.acknowledge)
    doctor = _awaitable(Trash.doctor)
    browse = _awaitable(Trash.browse)
    count = _awaitable(Trash.count)
    census = _awaitable(Trash.census)
    stays_within = _awaitable(Trash.stays_within)
    deletions_within = _awaitable(Trash.deletions_within)
