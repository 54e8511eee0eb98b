"""Exports, holds on rows and events in the API."""

from typing import Any

from pydantic import BaseModel, Field, StrictInt
from starlette.responses import Response

from reprieve.core.requests import LARGEST_PAGE
from reprieve.results import Event, RowHold
from reprieve.web.api import (
    After,
    Count,
    EraseTarget,
    HoldBody,
    Json,
    Limit,
    Listing,
    ReleaseBody,
    RowName,
    Text,
    api_router,
)
from reprieve.web.dependencies import Service
from reprieve.web.privacy import events, exports, row_holds
from reprieve.web.service import PAGE

_ZIP: dict[int | str, dict[str, Any]] = {200: {"content": {"application/zip": {}}}}
router = api_router()


class HoldRowBody(RowName, HoldBody):
    """A live row, and why it must be kept."""


class ReleaseRowBody(RowName, ReleaseBody):
    """`hold` is the `number` of one of the row's holds. Without it, all that the caller may lift are released."""


class AcknowledgeBody(BaseModel, extra="forbid"):
    """Events that have been acted on."""

    ids: list[StrictInt] = Field(max_length=LARGEST_PAGE)


@router.post("/export", response_class=Response, responses=_ZIP)
def export(service: Service, body: EraseTarget) -> Response:
    """Download, as a zip, the rows that an erase would destroy or keep, live or deleted. Nothing is written."""
    return exports.download(service, body.row())


@router.get("/holds", response_model=list[RowHold], name="row_holds")
def list_holds(service: Service, table: Text = None, key: str | None = None) -> Json:
    """List the legal holds that rows have or had: all, those of a `table`, or those of the row with a `key`."""
    return Json(row_holds.holds(service, table, key))


@router.post("/hold", response_model=list[RowHold])
def hold_row(service: Service, body: HoldRowBody) -> Json:
    """Keep a row and its descendants from being purged or erased. The answer has its holds that are in force."""
    return Json(row_holds.hold(service, body.table, body.key, body.reason))


@router.post("/release", response_model=list[RowHold])
def release_row(service: Service, body: ReleaseRowBody) -> Json:
    """Lift legal holds from a row. The answer has those that were lifted."""
    return Json(row_holds.release(service, body.table, body.key, [] if body.hold is None else [body.hold]))


@router.get("/events", response_model=Listing[Event], name="events")
def list_events(service: Service, limit: Limit = PAGE, after: After = None) -> Json:
    """List the events that have not been acknowledged, oldest first. For unscoped grants."""
    return Json(events.pending(service, limit, after))


@router.post("/events/acknowledge", response_model=Count)
def acknowledge(service: Service, body: AcknowledgeBody) -> Json:
    """Destroy events, and count those that were still there. For unscoped grants."""
    return Json(Count(events.acknowledge(service, body.ids)))
