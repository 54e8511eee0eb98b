"""The parameters that pages and the API share.

A dependency that does not block is `async`, since FastAPI would send a plain function to a worker thread and back.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from reprieve.errors import UsageError
from reprieve.trash import Trash
from reprieve.web.access import Action, Grant, NotSignedIn
from reprieve.web.background.worker import LocalWorker
from reprieve.web.security import check_origin
from reprieve.web.service import ConsoleService
from reprieve.web.tenants import TenantService

Authorize = Callable[[Request], Grant | Awaitable[Grant | None] | None]


@dataclass(frozen=True)
class Settings:
    """The arguments of `create_app`."""

    trash: Trash
    authorize: Authorize
    read_only: bool
    dependents: Sequence[str]
    origins: Collection[str]
    worker: LocalWorker | None = None
    """Only `serve` has one."""


async def open_service(request: Request) -> ConsoleService:
    """Ask the application who is calling. It is asked anew for every request."""
    settings: Settings = request.app.state.settings
    check_origin(request, settings.origins)
    if inspect.iscoroutinefunction(settings.authorize):
        answer: Grant | Awaitable[Grant | None] | None = settings.authorize(request)
    else:  # It may block, as a look-up in a session store does.
        answer = await run_in_threadpool(settings.authorize, request)
    grant = await answer if inspect.isawaitable(answer) else answer
    if not grant:
        raise NotSignedIn("Sign in first. With `reprieve serve`, open the address that it printed.")
    if not isinstance(grant, Grant):
        raise TypeError(f"authorize must return a Grant or None, not {type(grant).__name__}.")
    if settings.read_only:
        grant = grant.limited_to(Action.VIEW)
    service = (
        ConsoleService(settings.trash, grant, settings.worker)
        if grant.scope is None
        else TenantService(settings.trash, grant, settings.dependents)
    )
    request.state.reprieve_service = service
    return service


Service = Annotated[ConsoleService, Depends(open_service)]


def parse_filters(pairs: Iterable[str]) -> dict[str, str]:
    """Read filters written as `column=value`."""
    parts = [pair.partition("=") for pair in pairs]
    if not all(column and sign for column, sign, _ in parts):
        raise UsageError("A filter is written as column=value.")
    return {column: value for column, _, value in parts}
