"""What the pages that write share. Each asks first, as a page of its own or in the script's dialog."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Annotated, Any, TypeVar, cast

import msgspec
from fastapi import APIRouter, Depends, Form, Query
from starlette.responses import PlainTextResponse, Response

from reprieve import errors
from reprieve.errors import UsageError
from reprieve.results import Page, Row
from reprieve.web import notices
from reprieve.web.access import Action
from reprieve.web.attempts import Attempts
from reprieve.web.dependencies import Service, open_service
from reprieve.web.failures import log
from reprieve.web.grid import Grid
from reprieve.web.rendering import CurrentView, View
from reprieve.web.security import check_form
from reprieve.web.service import ConsoleService
from reprieve.web.targets import Confirmed, RowsToDelete

MOST_LISTED = 10
Result = TypeVar("Result")
Field = Annotated[str, Form()]
Ticked = Annotated[bool, Form()]
Texts = Annotated[list[str], Query(default_factory=list)]


def form_router() -> APIRouter:
    return APIRouter(include_in_schema=False, dependencies=[Depends(open_service), Depends(check_form)])


router = form_router()


@router.get("/outcome")
def outcome(view: CurrentView, service: Service, attempt: str) -> Response:
    """Repeat the answer to a form, or say that there is none yet."""
    answer = _attempts(view).find(_form_name(service, attempt))
    if answer and answer.done():
        return answer.result()
    return view.answer(PlainTextResponse("working" if answer else "unknown", 202))


@router.get("/dismiss")
def dismiss(view: CurrentView, deletion: int) -> Response:
    response = view.done(None)
    notices.dismiss(view.request, response, deletion)
    return response


def once(handler: Callable[..., Response]) -> Callable[..., Response]:
    """Have a form that is sent twice carried out once, and keep its answer for `outcome`."""

    @wraps(handler)
    def run(view: View, service: ConsoleService, **values: Any) -> Response:
        write = partial(handler, view, service, **values)
        attempt = getattr(view.request.state, "reprieve_attempt", "")
        return _attempts(view).run(_form_name(service, attempt), write) if attempt else write()

    return run


def row_to_show(service: ConsoleService, table: str, key: Any, pick: int | str | None) -> Grid:
    """Return the one row that has a key and that `pick` means, if there is one and this person may see it."""
    rows: list[Row] = []
    if service.may(Action.VIEW):
        rows += [] if isinstance(pick, int) else service.first_rows(RowsToDelete(table, [key]), 1)
        rows += (
            [] if pick == "current" else [row for row in service.find(None, table, key) if pick in (None, row.deletion)]
        )
    return Grid.of(service.graph, table, Page(tuple(rows if len(rows) == 1 else ())), live=False)


def written(write: Callable[[], Result]) -> tuple[Result, bool]:
    """Return a write's result, and whether a hook failed after it, which does not take the change back."""
    try:
        return write(), False
    except errors.HookFailed as error:
        log.error("%s", error, exc_info=error)
        return cast(Result, error.result), True


def _attempts(view: View) -> Attempts:
    return cast(Attempts, view.request.app.state.attempts)


def _form_name(service: ConsoleService, attempt: str) -> tuple[str | None, ...]:
    return service.grant.actor, service.scope, attempt


def confirmed(text: str) -> Confirmed:
    try:
        return msgspec.json.decode(text, type=Confirmed)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        raise UsageError("The form is incomplete. Reload the page and try again.") from None
