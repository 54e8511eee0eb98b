"""Preview, delete and undo over HTTP. Writes take JSON, and every refusal leaves the data as it was."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import APIRouter, Body, Depends, Query, Request
from pydantic import BaseModel, ConfigDict, Field, StrictInt
from starlette.responses import JSONResponse

from reprieve.core.requests import LARGEST_PAGE, LONGEST_NAME
from reprieve.core.serialize import plain
from reprieve.errors import UsageError
from reprieve.graph import Rule, Table
from reprieve.results import Census, DeletedRow, Deletion, Erasure, Finding, Hold, Plan, Purge, Restoration, Row, State
from reprieve.web.access import Action
from reprieve.web.confirming import name_to_type
from reprieve.web.dependencies import Service, open_service, parse_filters
from reprieve.web.security import check_json, root_of
from reprieve.web.service import PAGE, ConsoleService
from reprieve.web.targets import Confirmed, DeletedRows, Matching, RowsToDelete, RowToErase, ToRestore

_CASCADE = "Also take the rows that would block it."
Item = TypeVar("Item")
Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE)]
After = Annotated[str | None, Query(description="The `next` of the page before.")]
Time = Annotated[datetime | None, Query(ge=datetime(1970, 1, 1), le=datetime(9999, 1, 1))]
Text = Annotated[str | None, Query(max_length=LONGEST_NAME)]
Where = Annotated[list[str], Query(default_factory=list, description="`column=value`, once for each column.")]
Partial = Annotated[bool, Query(description="Let a search answer early: a short page may have a `next`.")]
Background = Annotated[bool, Field(description="Record a job for `reprieve work`, and answer at once.")]
Key = str | StrictInt | dict[str, str | StrictInt]


class Json(JSONResponse):
    """Spells results as the command line's `--json` does."""

    def render(self, content: Any) -> bytes:
        return json.dumps(plain(content), separators=(",", ":")).encode()


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RowName(_Body):
    """One row."""

    table: str
    key: Key = Field(description="A value, `a=1,b=2`, or an object.")


class Search(_Body):
    """The live rows that browsing lists for these. If more than 10,000 do, `first` has to say how many to take."""

    search: str | None = None
    where: dict[str, str | StrictInt] = {}
    first: StrictInt | None = None


class Target(_Body):
    """The rows to act on: one by its `key`, several by their `keys`, or all that are `matching`."""

    table: str
    key: Key | None = Field(None, description="A value, `a=1,b=2`, or an object.")
    keys: list[Key] | None = Field(None, max_length=LARGEST_PAGE)
    matching: Search | None = None
    cascade: bool = Field(False, description=_CASCADE)

    def rows(self) -> RowsToDelete:
        if sum(each is not None for each in (self.key, self.keys, self.matching)) != 1:
            raise UsageError("Name the rows with exactly one of key, keys and matching.")
        if wanted := self.matching:
            where = {name: str(value) for name, value in wanted.where.items()}
            return RowsToDelete(self.table, Matching(wanted.search, where, wanted.first), self.cascade)
        return RowsToDelete(self.table, [self.key] if self.keys is None else self.keys, self.cascade)


class DeleteBody(Target):
    """`expect` is the preview that was confirmed. If the rows or their counts differ, the answer is 409 PlanChanged."""

    reason: str | None = None
    expect: Confirmed | None = None
    background: Background = False


class EraseTarget(RowName):
    """`pick` is the id of the deletion that holds the row, or `current`, which a scoped grant gets by default."""

    cascade: bool = Field(False, description=_CASCADE)
    pick: StrictInt | Literal["current"] | None = None

    def row(self) -> RowToErase:
        return RowToErase(self.table, self.key, self.cascade, self.pick)


class EraseBody(EraseTarget):
    """`confirm` is the `name` from the preview, as a person typed it."""

    confirm: str
    reason: str | None = None
    expect: Confirmed | None = None
    background: Background = False


class RestoreOptions(_Body):
    """`expect` is a dry run that was confirmed."""

    with_parents: bool = Field(False, description="Also restore the deletions that this has to wait for.")
    partial: bool = Field(False, description="Restore what can return, and list the rest as `left`.")
    dry_run: bool = False
    expect: Confirmed | None = None

    def run(self, service: ConsoleService, what: list[int] | DeletedRows, **options: bool) -> Json:
        target = ToRestore(what, with_parents=self.with_parents, partial=self.partial, **options)
        return Json(service.restore(target, self.dry_run, self.expect))


class RestoreBody(RestoreOptions):
    """How to restore whole deletions."""

    together: bool = Field(False, description="Also restore the other deletions of the same transaction.")
    background: Background = False


class RestoreSeveralBody(RestoreBody):
    """Deletions to restore, all or none."""

    ids: list[StrictInt] = Field(max_length=LARGEST_PAGE)


class RestoreRowsBody(RestoreOptions):
    """Deleted rows, by one `key` or several `keys`, to restore with what was deleted along with them."""

    table: str
    key: Key | None = None
    keys: list[Key] = Field([], max_length=LARGEST_PAGE)
    pick: StrictInt | None = Field(None, description="The deletion that holds them. A scoped grant has to give it.")


class HoldBody(_Body):
    """Why the rows must be kept."""

    reason: str = ""


class ReleaseBody(_Body):
    """`hold` is the `number` of one hold. Without it, all that the caller may lift are released."""

    hold: StrictInt | None = None


class Failure(BaseModel):
    """`type` names the error's class. Some carry more: `plan`, `blockers`, `deletions`, `row`, `rival`, `columns`."""

    model_config = ConfigDict(extra="allow")
    type: str
    message: str


class Refusal(BaseModel):
    """The body of every answer that is not a success."""

    error: Failure


class ErasePreview(BaseModel):
    """`name` is what a person has to type."""

    plan: Plan
    name: str


@dataclass
class Listing(Generic[Item]):
    """Some of a longer list. `next` is null on the last page."""

    items: list[Item]
    next: str | None


@dataclass
class Count:
    """How many there are. A count with `up_to` stops there."""

    count: int


@dataclass
class Found:
    """Deleted rows. Each also has the `table`, `key` and `label` of its `ref`."""

    rows: list[DeletedRow]
    next: str | None


@dataclass
class LinkEntry:
    """A reference from a child table to a parent."""

    name: str
    child: str
    parent: str
    rule: Rule
    owns: bool


@dataclass
class Schema:
    """What the caller can see and do."""

    actor: str | None
    actions: list[Action]
    scope: str | None
    tables: list[Table]
    links: list[LinkEntry]


def api_router() -> APIRouter:
    return APIRouter(
        prefix="/api",
        dependencies=[Depends(open_service), Depends(check_json)],
        responses={"4XX": {"model": Refusal}, "5XX": {"model": Refusal}},
        generate_unique_id_function=lambda route: route.name,
    )


router = api_router()


@router.get("/openapi.json", include_in_schema=False)
def description(request: Request) -> Json:
    return Json({**request.app.openapi(), "servers": [{"url": root_of(request) or "/"}]})


@router.get("/schema", response_model=Schema)
def schema(service: Service) -> Json:
    """Describe the caller's grant and, if it allows viewing, the tables and links."""
    grant, viewer = service.grant, service.may(Action.VIEW)
    tables, links = (list(service.graph.tables.values()), service.graph.links) if viewer else ([], ())
    entries = [LinkEntry(link.name, link.child, link.parent, link.rule, link.owns) for link in links]
    return Json(Schema(grant.actor, sorted(grant.actions), grant.scope, tables, entries))


@router.get("/tables/{table:path}/rows", response_model=Listing[Row])
def browse(
    service: Service,
    table: str,
    where: Where,
    search: Text = None,
    limit: Limit = PAGE,
    after: After = None,
    partial: Partial = False,
    order: Annotated[Text, Query(description="A column to sort by, after a `-` to descend.")] = None,
) -> Json:
    """List live rows, each with its parents and the number of rows that refer to it."""
    return Json(service.browse(table, parse_filters(where), search, limit, after, partial, order))


@router.get("/tables/{table:path}/count", response_model=Count)
def count(
    service: Service,
    table: str,
    where: Where,
    search: Text = None,
    up_to: Annotated[int, Query(ge=1, le=1_000_000)] = 10_000,
) -> Json:
    """Count the rows that browsing lists, and stop at `up_to`."""
    return Json(Count(service.count(table, parse_filters(where), search, up_to)))


@router.get("/find", response_model=Found)
def find(
    service: Service,
    search: Text = None,
    table: Text = None,
    key: Annotated[str | None, Query(description="In place of `search`: every row of `table` that has had it.")] = None,
    limit: Limit = PAGE,
    after: After = None,
    partial: Partial = False,
) -> Json:
    """Find deleted rows by key or by text, whichever deletion holds them. A short page may have a `next`."""
    page = service.find(search, table, key, limit=limit, after=after, partial=partial)
    rows = [{"table": row.table, "key": row.key, "label": row.label, **plain(row)} for row in page]
    return Json({"rows": rows, "next": page.next})


@router.post("/preview", response_model=Plan)
def preview(service: Service, body: Target) -> Json:
    """Count what a delete would take, unlink or be blocked by. Nothing is written."""
    return Json(service.preview(body.rows()))


@router.post("/delete", response_model=Deletion)
def delete(service: Service, body: DeleteBody) -> Json:
    """Delete rows and what their links take with them, as one deletion. Keep the `id` to undo it."""
    return Json(service.delete(body.rows(), body.reason, body.expect, body.background))


@router.get("/deletions", response_model=Listing[Deletion])
def deletions(
    service: Service,
    table: Text = None,
    by: Text = None,
    scope: Text = None,
    search: Text = None,
    since: Time = None,
    until: Time = None,
    state: State | Literal["any"] = State.RESTORABLE,
    held: Annotated[bool, Query(description="Only those on legal hold, whatever their state.")] = False,
    limit: Limit = PAGE,
    after: After = None,
) -> Json:
    """List deletions, newest first. A time with no zone is in UTC."""
    filters = {"table": table, "by": by, "scope": scope, "search": search, "since": since, "until": until, "held": held}
    given = {name: value for name, value in filters.items() if value}
    return Json(service.deletions(**given, state=None if state == "any" else state, limit=limit, after=after))


@router.get("/deletions/{id}", response_model=Deletion)
def deletion(service: Service, id: int) -> Json:
    """Return one deletion."""
    return Json(service.deletion(id))


@router.get("/deletions/{id}/rows", response_model=Listing[Row])
def rows(service: Service, id: int, table: str, limit: Limit = PAGE, after: After = None) -> Json:
    """List the rows of one table that a deletion holds."""
    return Json(service.rows(id, table, limit, after))


@router.post("/deletions/{id}/restore", response_model=Restoration)
def restore(service: Service, id: int, body: Annotated[RestoreBody, Body(default_factory=RestoreBody)]) -> Json:
    """Undo a deletion, even one that is still `deleting`, or with `dry_run` tell what that would do."""
    return body.run(service, [id], together=body.together, background=body.background)


@router.post("/deletions/restore", response_model=Restoration)
def restore_several(service: Service, body: RestoreSeveralBody) -> Json:
    """Undo several deletions in one transaction."""
    return body.run(service, body.ids, together=body.together, background=body.background)


@router.post("/restore", response_model=Restoration)
def restore_row(service: Service, body: RestoreRowsBody) -> Json:
    """Restore rows by key, even those that other code marked."""
    keys = body.keys if body.key is None else [body.key, *body.keys]
    return body.run(service, DeletedRows(body.table, keys, body.pick))


@router.get("/deletions/{id}/holds", response_model=list[Hold])
def holds(service: Service, id: int) -> Json:
    """List the legal holds that a deletion has or had, with who placed and lifted each."""
    return Json(service.holds(id))


@router.post("/deletions/{id}/hold", response_model=Deletion)
def hold(service: Service, id: int, body: Annotated[HoldBody, Body(default_factory=HoldBody)]) -> Json:
    """Keep a deletion's rows from being purged or erased, even once they are restored."""
    return Json(service.hold(id, body.reason))


@router.post("/deletions/{id}/release", response_model=Deletion)
def release(service: Service, id: int, body: Annotated[ReleaseBody, Body(default_factory=ReleaseBody)]) -> Json:
    """Lift a legal hold."""
    return Json(service.release(id, [] if body.hold is None else [body.hold]))


@router.post("/erase/preview", response_model=ErasePreview)
def preview_erase(service: Service, body: EraseTarget) -> Json:
    """Count what an erase would destroy, blank and keep, live or deleted."""
    plan = service.preview_erase(body.row())
    return Json({"plan": plan, "name": name_to_type(plan, body.key)})


@router.post("/erase", response_model=Erasure)
def erase(service: Service, body: EraseBody) -> Json:
    """Destroy a row and all that depends on it. This cannot be undone."""
    return Json(service.erase(body.row(), body.confirm, body.reason, body.expect, body.background))


@router.get("/census", response_model=list[Census])
def census(service: Service) -> Json:
    """Count the live and deleted rows of every table. For unscoped grants."""
    return Json(service.census())


@router.get("/backlog", response_model=Purge)
def backlog(service: Service) -> Json:
    """Tell what a purge would destroy now. For unscoped grants."""
    return Json(service.backlog())


@router.get("/findings", response_model=list[Finding])
def findings(service: Service) -> Json:
    """Run `doctor`, fixing nothing. For unscoped grants."""
    return Json(service.findings())
