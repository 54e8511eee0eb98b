"""The pages that change nothing: overview, tables, trash, and one deletion."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Header, Query
from pydantic import BeforeValidator, Field
from starlette.responses import RedirectResponse, Response

from reprieve.core.requests import LONGEST_NAME
from reprieve.errors import DatabaseError, NotInstalled, ReprieveError
from reprieve.results import State
from reprieve.web import diagram
from reprieve.web.access import Action, Forbidden
from reprieve.web.background.service import job_of, jobs
from reprieve.web.dependencies import Service, parse_filters
from reprieve.web.failures import redacted
from reprieve.web.forms import MOST_LISTED
from reprieve.web.grid import Found, Grid
from reprieve.web.privacy import row_holds
from reprieve.web.rendering import CurrentView
from reprieve.web.service import PAGE
from reprieve.web.targets import RowsToDelete

RECENT = 5
MOST_COUNTED = 10_000
MOST_ROWS_TO_CHECK = 200_000
"""In a larger database, the overview runs `doctor` and counts the backlog only when asked to."""
_BLANK = BeforeValidator(lambda text: text.strip() or None)
Text = Annotated[Annotated[str, Field(max_length=LONGEST_NAME)] | None, _BLANK]
Day = Annotated[Annotated[date, Field(ge=date(1970, 1, 2), le=date(9998, 1, 1))] | None, _BLANK]
Resume = Annotated[str | None, Header(alias="x-reprieve-resume")]
Shown = Annotated[int, Header(alias="x-reprieve-shown", ge=0, lt=PAGE)]

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview(view: CurrentView, service: Service, focus: Text = None) -> Response:
    service.require(Action.VIEW)
    census, problem = [], None
    try:
        census = service.census() if service.scope is None else []
    except (NotInstalled, DatabaseError) as error:  # One table can be the cause, and the others can still be used.
        problem = redacted(error, service)
    return view.render(
        "overview",
        problem=problem,
        census={entry.table: entry for entry in census},
        small=not problem
        and not any(entry.estimated for entry in census)
        and sum(entry.live for entry in census) <= MOST_ROWS_TO_CHECK,
        diagram=diagram.draw(service.graph, focus and service.graph.table(focus).name),
        box=(diagram.WIDTH, diagram.HEIGHT),
        jobs=jobs(service) if service.is_sql else [],
        recent=service.deletions(limit=RECENT),
    )


@router.get("/health")
def health(view: CurrentView, service: Service) -> Response:
    """The backlog and the findings read whole tables, so the overview fetches them in a request of their own."""
    parts: dict[str, Any] = {}
    for name, read in (("backlog", service.backlog), ("findings", service.findings)):
        try:
            parts[name] = read()
        except Forbidden:
            raise
        except ReprieveError as error:  # If the backlog fails, doctor's findings may say why.
            parts[name] = error
    return view.render("health", **parts)


@router.get("/tables/{table:path}")
def browse(
    view: CurrentView,
    service: Service,
    table: str,
    where: Annotated[list[str], Query(default_factory=list)],
    search: Text = None,
    after: str | None = None,
    order: Text = None,
    counted: bool = False,
    whole: bool = False,
    resume: Resume = None,
    shown: Shown = 0,
) -> Response:
    """A search reads only part of a large table, unless it is asked for the `whole`.

    The page's script asks the same address for the rest, saying where to `resume` and how many rows it has `shown`.
    """
    filters, total = parse_filters(where), None
    page = service.browse(table, filters, search, PAGE - shown, resume or after, not whole, order)
    if not (after or page.next):
        total = shown + len(page)
    elif not resume:
        total = service.count(table, filters, search if counted else None, MOST_COUNTED + 1)
        if search and not counted:  # To count the matches is to read the whole table, so a large one waits for a click.
            total = service.count(table, filters, search, MOST_COUNTED + 1) if total <= MOST_COUNTED else None
    return view.render(
        "browse",
        grid=Grid.of(service.graph, table, page, live=True),
        held=row_holds.held_among(service, service.graph.table(table).name, page),
        where=where,
        order=order,
        total=total,
        most=MOST_COUNTED,
        search=search,
        after=after,
        shown=shown + len(page),
        unfinished=bool(search and page.next) and shown + len(page) < PAGE,
    )


@router.get("/trash")
def trash(
    view: CurrentView,
    service: Service,
    table: Text = None,
    by: Text = None,
    scope: Text = None,
    search: Text = None,
    since: Day = None,
    until: Day = None,
    zone: Text = None,
    state: State | Literal["any", "held"] = State.RESTORABLE,
    after: str | None = None,
) -> Response:
    filters: dict[str, Any] = {"table": table, "by": by, "scope": scope, "search": search}
    unfinished = jobs(service) if service.is_sql else []  # First, so that one that ends meanwhile is in either list.
    page = service.deletions(
        **filters,
        since=since and datetime.combine(since, time.min, _zone(zone)),
        until=until and datetime.combine(until + timedelta(days=1), time.min, _zone(zone)),
        state=state if isinstance(state, State) else None,
        held=state == "held",
        after=after,
    )
    found, problem = None, None
    if search and state in (State.RESTORABLE, "any") and not after:
        try:
            found = Found.search(service, {"search": search, "table": table, "scope": scope})
        except NotInstalled as error:  # The list of deletions does not depend on any table's trash.
            problem = redacted(error, service)
    filters |= {"since": since, "until": until}
    held = [each for each in row_holds.holds(service, table) if each.in_force] if state == "held" and not after else []
    return view.render(
        "trash", page=page, found=found, problem=problem, state=state, filters=filters, held=held, jobs=unfinished
    )


@router.get("/find")
def find(
    view: CurrentView,
    service: Service,
    search: Text = None,
    table: Text = None,
    key: str | None = None,
    scope: Text = None,
    after: str | None = None,
    whole: bool = False,
    resume: Resume = None,
    shown: Shown = 0,
) -> Response:
    service.require(Action.VIEW)
    if search is None and key is None:
        return RedirectResponse(view.url("/trash", table=table), 303)
    query = {"search": search, "table": table, "key": key, "scope": scope}
    return view.render("find", found=Found.search(service, query, resume or after, shown, whole))


@router.get("/row")
def row(view: CurrentView, service: Service, table: str, key: str) -> Response:
    """Lead to a row, whether it is live or deleted."""
    live = service.first_rows(RowsToDelete(table, [key]), 1)
    return RedirectResponse(
        view.table(table, live[0].ref.key) if live else view.url("/find", table=table, key=key), 303
    )


@router.get("/trash/{number}")
def deletion(
    view: CurrentView, service: Service, number: int, table: Text = None, after: str | None = None
) -> Response:
    service.require(Action.VIEW)
    found, grid, problem = service.deletion(number), None, None
    job = job_of(service, number) if found.state.unfinished else None
    if found.state.unfinished and not job:  # It has just ended.
        found = service.deletion(number)
    others = sorted(service.action(number) - {number})
    listable = [name for name in (found.table, *found.counts) if name in found.counts and name in service.graph.tables]
    if found.state is State.RESTORABLE and listable:
        table = table or listable[0]
        try:
            grid = Grid.of(service.graph, table, service.rows(number, table, after=after), live=False)
        except (NotInstalled, DatabaseError) as error:  # Its other tables, and a hold, do not depend on this one.
            problem = redacted(error, service)
    return view.render(
        "deletion",
        deletion=found,
        holds=service.holds(number),
        job=job,
        action=service.visible_deletions(others[:MOST_LISTED]),
        others=len(others),
        grid=grid,
        table=grid.table if grid else table,
        problem=problem,
    )


def _zone(name: str | None) -> tzinfo:
    """Return the zone that the browser named, in which its dates are meant."""
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name or "UTC")
    return UTC
