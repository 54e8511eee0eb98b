"""What every request and response goes through: limits, headers, and the checks against forged requests."""

from __future__ import annotations

import secrets
from collections.abc import Collection
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from reprieve.web.access import Forbidden

LARGEST_BODY = 256 * 1024
LONGEST_QUERY = 16 * 1024
CSRF_COOKIE = "reprieve_csrf"
SAFE_METHODS = ("GET", "HEAD")
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_FORGED = "This request did not come from the console's own pages. Reload the page and try again."


class SecurityMiddleware:
    """Middleware that stops reading a body that is too large, and adds `HEADERS` to every response."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > LARGEST_BODY:
                raise HTTPException(413, f"A request can have up to {LARGEST_BODY:,} bytes. Send less.")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        too_long = len(scope.get("query_string", b"")) + len(scope.get("path", "")) > LONGEST_QUERY
        app = Response(f"An address can have up to {LONGEST_QUERY:,} bytes.", 414) if too_long else self.app
        await app(scope, limited, with_headers)


def check_origin(request: Request, trusted: Collection[str]) -> None:
    """Refuse a write whose Origin or Sec-Fetch-Site header shows that it came from another site or port."""
    origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site")
    if request.method in SAFE_METHODS or origin in trusted or site == "same-origin":
        return
    if site is not None or (origin is not None and origin.partition("://")[2] != request.headers.get("host")):
        raise Forbidden(_FORGED)


def is_from_another_site(request: Request) -> bool:
    """Tell whether the browser says that a page of another site or port led to this request."""
    return request.headers.get("sec-fetch-site") in ("cross-site", "same-site")


async def check_form(request: Request) -> None:
    """Require a form's CSRF token to equal the cookie that came with its page, and note which form it is."""
    if request.method not in SAFE_METHODS:
        form = await request.form()
        expected, given = request.cookies.get(CSRF_COOKIE), form.get("csrf")
        request.state.reprieve_attempt = str(form.get("attempt", ""))[:100]
        if not expected or not isinstance(given, str) or not same_secret(given, expected):
            raise Forbidden(_FORGED)


async def check_json(request: Request) -> None:
    """Require JSON, which a page of another site cannot send unless CORS allows it."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.method not in SAFE_METHODS and kind != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")


def same_secret(given: str, expected: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


def root_of(request: Request) -> str:
    """Return the path that the console is mounted at, with no slash at its end."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def set_cookie(request: Request, response: Response, name: str, value: str, max_age: int | None = None) -> None:
    """Set a cookie for the console's own paths, out of the reach of scripts."""
    secure = request.url.scheme == "https"
    response.set_cookie(name, value, max_age, path=root_of(request) or "/", secure=secure, httponly=True)
