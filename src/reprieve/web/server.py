"""The console on this machine's loopback, for whoever has the printed address."""

from __future__ import annotations

import getpass
import secrets
import socket
from contextlib import suppress
from dataclasses import replace

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from reprieve.core.wording import deletions_named
from reprieve.errors import ReprieveError
from reprieve.trash import Trash
from reprieve.web.access import UNSCOPED, Action, Grant
from reprieve.web.app import create_app
from reprieve.web.background.worker import LocalWorker
from reprieve.web.security import SecurityMiddleware, same_secret, set_cookie

HOST = "127.0.0.1"


class LocalConsole:
    """Authorises a browser that has exchanged `token` for a cookie, and a program that sends it as a bearer token."""

    def __init__(self, trash: Trash, *, read_only: bool = False) -> None:
        self.token, self._session = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
        self._grant = Grant(_login_name(), Action, scope=UNSCOPED)
        self._console = create_app(trash, authorize=self._authorize, read_only=read_only)
        self.worker = LocalWorker(trash)
        self._console.state.settings = replace(self._console.state.settings, worker=self.worker)
        # Checking the Host header prevents DNS rebinding.
        self._app: ASGIApp = SecurityMiddleware(
            TrustedHostMiddleware(self._sign_in, [HOST, "localhost"], www_redirect=False)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    async def _sign_in(self, scope: Scope, receive: Receive, send: Send) -> None:
        app: ASGIApp = self._console
        if scope["type"] == "http":
            request = Request(scope)
            if same_secret(request.query_params.get("token", ""), self.token):
                app = response = RedirectResponse("/", 303)
                set_cookie(request, response, _cookie_name(request), self._session)
        await app(scope, receive, send)

    async def _authorize(self, request: Request) -> Grant | None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        by_token = scheme.lower() == "bearer" and same_secret(bearer.strip(), self.token)
        by_cookie = same_secret(request.cookies.get(_cookie_name(request), ""), self._session)
        return self._grant if by_token or by_cookie else None


def serve(trash: Trash, *, port: int = 8765, read_only: bool = False) -> None:
    """Print the console's address, and serve it until interrupted. Port 0 is any free one.

    A thread advances the jobs that are started in this console, and no others. It never purges or expires.
    """
    trash.deletions(limit=1, by="")  # A wrong URL or a missing install is reported now, not on the first page.
    console = LocalConsole(trash, read_only=read_only)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise ReprieveError(f"Cannot listen on port {port}: {error.strerror}. Choose another with --port.") from error
    with listener:
        # Accepted sockets inherit this. Without it, a response's body waits 40 ms for its headers to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://{HOST}:{listener.getsockname()[1]}/?token={console.token}"
        print(f"The console{' (read-only)' if read_only else ''} is at {address}\nPress Ctrl+C to stop it.", flush=True)
        config = uvicorn.Config(console, log_level="warning", lifespan="off", ws="none", proxy_headers=False)
        try:
            uvicorn.Server(config).run([listener])
        finally:
            if left := console.worker.close():
                print(f"The work on {deletions_named(left)} is unfinished. `reprieve work` goes on with it.")


def _cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, so two consoles would otherwise sign each other out."""
    return f"reprieve_session_{request.scope['server'][1]}"


def _login_name() -> str:
    with suppress(KeyError, OSError):  # In a container, the user may have no name.
        return getpass.getuser()
    return "console"
