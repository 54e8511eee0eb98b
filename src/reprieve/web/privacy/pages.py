"""The pages for exports, holds on rows and events."""

from typing import Annotated

from fastapi import Depends
from starlette.responses import RedirectResponse, Response

from reprieve.web.access import Action
from reprieve.web.dependencies import Service
from reprieve.web.dialogs import Numbers, row_to_erase
from reprieve.web.forms import Field, form_router, once, row_to_show
from reprieve.web.notices import Notice
from reprieve.web.privacy import events, exports, row_holds
from reprieve.web.rendering import CurrentView
from reprieve.web.security import is_from_another_site
from reprieve.web.service import row_not_found
from reprieve.web.targets import RowToErase

Subject = Annotated[RowToErase, Depends(row_to_erase)]
router = form_router()


@router.get("/privacy")
def privacy(view: CurrentView, service: Service, table: str, key: str) -> Response:
    """Show a live row's holds, and lead to its export, a new hold or its erase."""
    service.require(Action.VIEW)
    found, values = service.table_and_key(table, key)
    if not (grid := row_to_show(service, found.name, key, "current")).page:
        raise row_not_found(found, values)
    return view.render("privacy", grid=grid, holds=row_holds.holds(service, table, key))


@router.get("/export")
def ask_export(view: CurrentView, service: Service, target: Subject) -> Response:
    plan, summary = exports.preview(service, target)
    grid = row_to_show(service, plan.table, target.key, target.pick)
    return view.render("export", plan=plan, summary=summary, grid=grid, target=target)


@router.get("/export.zip")
def export(view: CurrentView, service: Service, target: Subject) -> Response:
    if is_from_another_site(view.request):  # Its link must not put a person's data on this one's disk unasked.
        return RedirectResponse(view.url("/export", **vars(target)), 303)
    return exports.download(service, target)


@router.get("/hold")
def ask_hold(view: CurrentView, service: Service, table: str, key: str) -> Response:
    service.require(Action.HOLD)
    return view.render("hold", subject=row_holds.name_of(service, table, key))


@router.post("/hold")
@once
def hold(view: CurrentView, service: Service, table: str, key: str, reason: Field = "") -> Response:
    row_holds.hold(service, table, key, reason)
    return view.done(Notice("held"))


@router.get("/release")
def ask_release(view: CurrentView, service: Service, table: str, key: str, hold: Numbers) -> Response:
    lifted = row_holds.to_release(service, table, key, hold)
    others = [each for each in row_holds.holds(service, table, key) if each.in_force and each not in lifted]
    return view.render("release", subject=lifted[0].row if lifted else None, lifted=lifted, others=others)


@router.post("/release")
@once
def release(view: CurrentView, service: Service, table: str, key: str, hold: Numbers) -> Response:
    row_holds.release(service, table, key, hold)
    return view.done(Notice("released"))


@router.get("/events")
def list_events(view: CurrentView, service: Service, after: str | None = None) -> Response:
    return view.render("events", page=events.pending(service, after=after))


@router.get("/events/acknowledge")
def ask_acknowledge(view: CurrentView, service: Service, selected: Numbers) -> Response:
    return view.render("acknowledge", count=len(events.to_acknowledge(service, selected)))


@router.post("/events/acknowledge")
@once
def acknowledge(view: CurrentView, service: Service, selected: Numbers) -> Response:
    return view.done(Notice("acknowledged", rows=events.acknowledge(service, selected)))
