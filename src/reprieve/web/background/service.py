"""The jobs that one person may see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from reprieve.results import Counts, Job
from reprieve.web.access import Action
from reprieve.web.service import ConsoleService

LARGE = 10_000
"""From this many rows on, a dialog offers the background."""
IDLE_AFTER = timedelta(seconds=15)
"""A job that has had no batch for this long is taken to have no worker."""
CAUSE_WITHHELD = "Rows that cannot be shown here are in its way. `reprieve status` names them."


def is_large(*counts: Counts) -> bool:
    return sum(rows for each in counts for rows in each.values()) >= LARGE


@dataclass(frozen=True, kw_only=True)
class ShownJob(Job):
    """A delete, restore or erase that goes on in the background."""

    idle: bool
    """No worker has begun it, or advanced it lately. `reprieve work` does."""


def jobs(service: ConsoleService) -> list[ShownJob]:
    """Return the unfinished jobs, oldest first."""
    service.require(Action.VIEW)
    return _shown(service, service.trash.jobs())


def job_of(service: ConsoleService, deletion: int) -> ShownJob | None:
    """Return the job that a deletion is part of, or None if it is finished."""
    service.deletion(deletion)
    job = service.trash.job(deletion)
    return next(iter(_shown(service, [job] if job else [])), None)


def _shown(service: ConsoleService, found: Sequence[Job]) -> list[ShownJob]:
    filed = {job.deletion for job in found if service.scope in (None, job.scope)}
    visible = service.visible_ids(filed) if filed else set()
    return [_masked(service, job) for job in found if job.deletion in visible]


def _masked(service: ConsoleService, job: Job) -> ShownJob:
    masks = service.masks
    if job.stopped_because and (service.scope is not None or masks.may_quote_secret(job.stopped_because)):
        job = replace(job, stopped_because=CAUSE_WITHHELD)
    job = replace(
        job,
        label=None if masks.hides_label(job.table) else job.label,
        scope=None if masks.hides_key(job.table) else job.scope,
    )
    lately = job.worked_at is not None and datetime.now(UTC) - job.worked_at < IDLE_AFTER
    return ShownJob(**vars(job), idle=not (lately or job.deletion in (service.worker or ())))
