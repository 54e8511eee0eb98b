"""What a write did, for the pages that follow to say. It travels in cookies, so it holds no text."""

from __future__ import annotations

from contextlib import suppress
from typing import Literal

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from reprieve.errors import ReprieveError
from reprieve.results import Deletion, State
from reprieve.web.security import set_cookie
from reprieve.web.service import ConsoleService

NOTICE_COOKIE = "reprieve_notice"
UNDO_COOKIE = "reprieve_undo"


class Notice(msgspec.Struct):
    """A notice that names a `deletion` offers Undo, and stays until it is dismissed. Any other is shown once."""

    kind: Literal["deleted", "restored", "erased", "started", "held", "released", "acknowledged"]
    deletion: int = 0
    rows: int = 0
    waiting: int = 0
    left: int = 0
    unlinked: int = 0
    kept: int = 0
    blanked: int = 0
    hook_failed: bool = False

    def leave(self, request: Request, response: Response) -> None:
        name, seconds = (UNDO_COOKIE, None) if self.deletion else (NOTICE_COOKIE, 60)
        set_cookie(request, response, name, msgspec.json.encode(self).hex(), seconds)


def to_show(request: Request, service: ConsoleService) -> list[tuple[Notice, Deletion | None]]:
    """Return the notices for a page, each with the deletion that it offers to undo."""
    found: list[tuple[Notice, Deletion | None]] = []
    if undo := _read(request, UNDO_COOKIE):
        with suppress(ReprieveError):  # The page that was asked for matters more.
            if (deletion := service.deletion(undo.deletion)).state in (State.RESTORABLE, State.DELETING):
                found.append((undo, deletion))
    if notice := _read(request, NOTICE_COOKIE):
        found.append((notice, None))
    return found


def mark_shown(request: Request, response: Response) -> None:
    if NOTICE_COOKIE in request.cookies:
        set_cookie(request, response, NOTICE_COOKIE, "", 0)


def dismiss(request: Request, response: Response, deletion: int) -> None:
    """Stop offering to undo a deletion. Another tab may have made a newer one, which stays."""
    if (undo := _read(request, UNDO_COOKIE)) and undo.deletion == deletion:
        set_cookie(request, response, UNDO_COOKIE, "", 0)


def _read(request: Request, cookie: str) -> Notice | None:
    with suppress(KeyError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode(bytes.fromhex(request.cookies[cookie]), type=Notice)
    return None
