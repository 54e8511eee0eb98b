"""The table of unfinished jobs. A worker locks a job's row for one batch, so a killed worker leaves nothing behind."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reprieve.core.observing import Verb
from reprieve.sql.dialects.statements import Select
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage import ledger
from reprieve.sql.storage.held_rows import internal_table

_IN_PROGRESS = ("position", "done", "total", "seconds", "sizing")
"""The fields that the column `progress` holds, as JSON."""


@dataclass
class JobRecord:
    """One job. Its verb decides what `request` and `position` hold, and both have to be plain JSON."""

    deletion: int
    """The entry in the ledger. It has at most one job."""
    verb: Verb
    request: dict[str, Any]
    created_at: datetime
    position: dict[str, Any] = field(default_factory=dict)
    """What one batch leaves for the next."""
    done: int = 0
    total: int | None = None
    """How many rows there are in all, once that is known."""
    seconds: float = 0
    """How long the batches that took the `done` rows lasted."""
    sizing: dict[str, Any] = field(default_factory=dict)
    """What `working` has learnt of how large a batch can be."""
    stopped_because: str | None = None
    """Why the last batch was refused. The next one that succeeds clears it."""
    worked_at: datetime | None = None


def record(context: VerbContext, job: JobRecord) -> None:
    values = {"deletion": job.deletion, "verb": job.verb.value, "created_at": job.created_at, **_changing(job)}
    context.execute(_table(context).insert().values(request=json.dumps(job.request), **values))


def unfinished(context: VerbContext, deletion_id: int | None = None) -> list[JobRecord]:
    """Read the jobs, or that of one deletion, oldest first and without locking them."""
    select = _select(context, deletion_id).order_by(_table(context).c.id)
    return [_to_record(row) for row in context.execute(select)]


def claim(context: VerbContext, deletion_id: int, *, wait: bool = False) -> JobRecord | None:
    """Lock a job and its entry. Return None if it is finished, or unless `wait`, if another transaction has either."""
    jobs, entries, dialect = _table(context), ledger.table(context), context.dialect
    select = sa.select(jobs).select_from(entries.join(jobs, jobs.c.deletion == entries.c.id))
    select = select.where(entries.c.id == deletion_id)
    row = context.execute(dialect.lock(select) if wait else dialect.lock_unless_busy(context, select)).first()
    return None if row is None else _to_record(row)


def save(context: VerbContext, job: JobRecord) -> None:
    """Store the progress of a job that has been claimed."""
    jobs = _table(context)
    context.execute(jobs.update().where(jobs.c.deletion == job.deletion).values(_changing(job)))


def save_request(context: VerbContext, job: JobRecord) -> None:
    """Store a claimed job's request, once it has fewer roots."""
    jobs = _table(context)
    context.execute(jobs.update().where(jobs.c.deletion == job.deletion).values(request=json.dumps(job.request)))


def remove(context: VerbContext, deletion_id: int) -> None:
    """Remove a job that is finished or cancelled, and with it the keys that it had."""
    jobs = _table(context)
    context.execute(jobs.delete().where(jobs.c.deletion == deletion_id))


def _table(context: VerbContext) -> sa.TableClause:
    return internal_table(context, "jobs")


def _select(context: VerbContext, deletion_id: int | None) -> Select:
    jobs = _table(context)
    return sa.select(jobs) if deletion_id is None else sa.select(jobs).where(jobs.c.deletion == deletion_id)


def _changing(job: JobRecord) -> dict[str, Any]:
    progress = json.dumps({name: getattr(job, name) for name in _IN_PROGRESS})
    return {"progress": progress, "stopped_because": job.stopped_because, "worked_at": job.worked_at}


def _to_record(row: Any) -> JobRecord:
    return JobRecord(
        row.deletion,
        Verb(row.verb),
        json.loads(row.request),
        row.created_at,
        stopped_because=row.stopped_because,
        worked_at=row.worked_at,
        **json.loads(row.progress or "{}"),
    )
