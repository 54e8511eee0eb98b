"""The pages that ask before they delete, erase or change a hold."""

from typing import Annotated, Literal
from urllib.parse import unquote

from fastapi import Depends, Query
from starlette.responses import Response

from reprieve import errors
from reprieve.errors import ReprieveError
from reprieve.web.access import Action, NotConfirmed
from reprieve.web.confirming import name_to_type
from reprieve.web.dependencies import Service, parse_filters
from reprieve.web.failures import status_of
from reprieve.web.forms import MOST_LISTED, Field, Texts, Ticked, confirmed, form_router, once, row_to_show, written
from reprieve.web.grid import Grid
from reprieve.web.notices import Notice
from reprieve.web.rendering import CurrentView, View
from reprieve.web.service import ConsoleService
from reprieve.web.targets import Matching, RowsToDelete, RowToErase
from reprieve.web.tree import erased_rows

MOST_ROWS_SHOWN = 50
Numbers = Annotated[list[int], Query(default_factory=list)]
router = form_router()


async def _rows_to_delete(
    table: str,
    key: Texts,
    selected: Texts,
    where: Texts,
    search: str | None = None,
    matching: bool = False,
    first: int | None = None,
    cascade: bool = False,
) -> RowsToDelete:
    """A form changes the line breaks in its values, so the keys that are `selected` come percent-encoded."""
    rows = Matching(search, parse_filters(where), first) if matching else [*key, *map(unquote, selected)]
    return RowsToDelete(table, rows, cascade)


@router.get("/delete")
def ask_delete(
    view: CurrentView, service: Service, target: Annotated[RowsToDelete, Depends(_rows_to_delete)]
) -> Response:
    return _delete_dialog(view, service, target, "", None)


@router.post("/delete")
@once
def delete(
    view: CurrentView,
    service: Service,
    target: Annotated[RowsToDelete, Depends(_rows_to_delete)],
    expect: Field,
    reason: Field = "",
    background: Ticked = False,
) -> Response:
    try:
        deletion, hook_failed = written(lambda: service.delete(target, reason, confirmed(expect), background))
    except (errors.PlanChanged, errors.Blocked) as error:
        return _delete_dialog(view, service, target, reason, error, background)
    unlinked = sum(deletion.unlinked.values())
    notice = Notice("deleted", deletion.id or 0, unlinked=unlinked, hook_failed=hook_failed)
    return view.done(notice, job=deletion.id if deletion.state.unfinished else None)


def _delete_dialog(
    view: View,
    service: ConsoleService,
    target: RowsToDelete,
    reason: str,
    error: ReprieveError | None,
    background: bool | None = None,
) -> Response:
    plan = service.preview(target)
    # Read after the plan: if a row changes in between, the confirmation fails, and no older values were shown.
    grid = Grid.of(service.graph, plan.table, service.first_rows(target, MOST_ROWS_SHOWN), live=True)
    entered = {"reason": reason, "background": background}
    return view.render("delete", 409 if error else 200, plan=plan, grid=grid, target=target, error=error, **entered)


async def row_to_erase(
    table: str, key: str, cascade: bool = False, pick: int | Literal["current"] | None = None
) -> RowToErase:
    return RowToErase(table, key, cascade, pick)


@router.get("/erase")
def ask_erase(view: CurrentView, service: Service, target: Annotated[RowToErase, Depends(row_to_erase)]) -> Response:
    return _erase_dialog(view, service, target, "", None)


@router.post("/erase")
@once
def erase(
    view: CurrentView,
    service: Service,
    target: Annotated[RowToErase, Depends(row_to_erase)],
    expect: Field,
    name: Field = "",
    reason: Field = "",
    background: Ticked = False,
) -> Response:
    try:
        erasure, hook_failed = written(lambda: service.erase(target, name, reason, confirmed(expect), background))
    except (errors.PlanChanged, errors.Blocked, NotConfirmed) as error:
        return _erase_dialog(view, service, target, reason, error, background)
    if erasure.state.unfinished:
        return view.done(Notice("started"), job=erasure.id)
    rows, kept, blanked = (sum(each.values()) for each in (erasure.counts, erasure.kept, erasure.blanked))
    return view.done(Notice("erased", rows=rows, kept=kept, blanked=blanked, hook_failed=hook_failed))


@router.get("/trash/{number}/hold")
def ask_hold(view: CurrentView, service: Service, number: int) -> Response:
    service.require(Action.HOLD)
    return view.render("hold", subject=service.deletion(number))


@router.post("/trash/{number}/hold")
@once
def hold(view: CurrentView, service: Service, number: int, reason: Field = "") -> Response:
    service.hold(number, reason)
    return view.done(Notice("held"))


@router.get("/trash/{number}/release")
def ask_release(view: CurrentView, service: Service, number: int, hold: Numbers) -> Response:
    lifted = service.to_release(number, hold)
    others = [each for each in service.holds(number) if each.in_force and each not in lifted]
    return view.render("release", subject=service.deletion(number), lifted=lifted, others=others)


@router.post("/trash/{number}/release")
@once
def release(view: CurrentView, service: Service, number: int, hold: Numbers) -> Response:
    service.release(number, hold)
    return view.done(Notice("released"))


def _erase_dialog(
    view: View,
    service: ConsoleService,
    target: RowToErase,
    reason: str,
    error: ReprieveError | None,
    background: bool | None = None,
) -> Response:
    plan = service.preview_erase(target)
    return view.render(
        "erase",
        status_of(error) if error else 200,
        plan=plan,
        grid=row_to_show(service, plan.table, target.key, target.pick),
        name=name_to_type(plan, target.key),
        held=service.visible_deletions(plan.holds[:MOST_LISTED]),
        erased=erased_rows(plan),
        target=target,
        reason=reason,
        background=background,
        error=error,
    )
