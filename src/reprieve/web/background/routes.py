"""The progress of jobs, for the page's script and in the API."""

from fastapi import APIRouter
from starlette.responses import Response

from reprieve.web.access import Action
from reprieve.web.api import Json, api_router
from reprieve.web.background.service import ShownJob, job_of, jobs
from reprieve.web.dependencies import Service
from reprieve.web.rendering import CurrentView

pages, api = APIRouter(include_in_schema=False), api_router()


@pages.get("/jobs")
def progress(view: CurrentView, service: Service, deletion: int | None = None) -> Response:
    service.require(Action.VIEW)
    found = jobs(service) if deletion is None else list(filter(None, [job_of(service, deletion)]))
    return view.render("jobs", jobs=found, only=deletion)


@api.get("/jobs", response_model=list[ShownJob], name="jobs")
def list_jobs(service: Service) -> Json:
    """List the deletes, restores and erases that go on in the background, oldest first."""
    return Json(jobs(service))


@api.get("/deletions/{id}/job", response_model=ShownJob | None)
def job(service: Service, id: int) -> Json:
    """Return the progress of a deletion's job, or null once it is finished. Restoring the deletion cancels a delete."""
    return Json(job_of(service, id))
