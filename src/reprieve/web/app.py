"""Put the pages, the API and their protections together."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.staticfiles import StaticFiles

from reprieve.core.names import several
from reprieve.core.serialize import describe_error
from reprieve.errors import ReprieveError, UsageError
from reprieve.trash import Trash
from reprieve.web import api, dialogs, forms, pages, restoring
from reprieve.web.attempts import Attempts
from reprieve.web.background import routes as job_routes
from reprieve.web.dependencies import Authorize, Settings
from reprieve.web.failures import redacted, status_of
from reprieve.web.privacy import api as privacy_api
from reprieve.web.privacy import pages as privacy_pages
from reprieve.web.rendering import View
from reprieve.web.security import SecurityMiddleware


def create_app(
    trash: Trash,
    *,
    authorize: Authorize,
    read_only: bool = False,
    dependents: Iterable[str] = (),
    origins: Iterable[str] = (),
) -> FastAPI:
    """Return the console as an ASGI application, to mount at any path.

    `authorize`, plain or async, is given each request and returns a `Grant`, or None to turn it away. `dependents` are
    tables with no scope column whose rows may go along with a tenant's. `origins` are sites that may call the API.
    """
    if not isinstance(trash, Trash):
        raise UsageError(f"The console needs a Trash, not {type(trash).__name__}. It calls it from worker threads.")
    if not callable(authorize):
        raise UsageError("The console needs authorize=, a function from a request to a Grant or None.")
    if read_only:
        trash = _never_installing(trash)
    app = FastAPI(title="reprieve", version=version("reprieve"), description=api.__doc__ or "", openapi_url=None)
    app.state.settings = Settings(trash, authorize, read_only, several(dependents), several(origins))
    app.state.attempts = Attempts()
    app.add_middleware(SecurityMiddleware)
    for kind in (ReprieveError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _report)
    for module in (api, privacy_api, pages, forms, dialogs, restoring, privacy_pages):
        app.include_router(module.router)
    for router in (job_routes.api, job_routes.pages):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[("reprieve.web", "static")]))
    return app


def _never_installing(trash: Trash) -> Trash:
    """Return a copy whose verbs do not run `install` when they find that the schema has changed."""
    reader = copy.copy(trash)
    reader.backend = copy.copy(trash.backend)
    if hasattr(reader.backend, "catches_up"):
        reader.backend.catches_up = False
    return reader


def _report(request: Request, error: Exception) -> Response:
    headers, service = None, getattr(request.state, "reprieve_service", None)
    if isinstance(error, ReprieveError):
        status, shown = status_of(error), redacted(error, service)
    elif isinstance(error, HTTPException):
        status, shown, headers = error.status_code, UsageError(error.detail), error.headers
    else:
        assert isinstance(error, RequestValidationError)
        problems = (f"{'.'.join(map(str, each['loc'][1:])) or 'body'}: {each['msg']}." for each in error.errors()[:5])
        status, shown = 400, UsageError(" ".join(problems))
    if request.scope["path"].removeprefix(request.scope.get("root_path", "")).startswith(api.router.prefix):
        response: Response = api.Json({"error": describe_error(shown)}, status)
    else:
        response = View(request, None).render("error", status, error=shown)
    response.headers.update(headers or {})
    return response
