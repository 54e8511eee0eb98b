"""status, for a person or for Prometheus."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

from typer import Option

from reprieve.cli import jobs
from reprieve.cli.commands.work import describe_problem
from reprieve.cli.invocation import Invocation
from reprieve.cli.terminal import Fit, Terminal
from reprieve.cli.times import format_minute
from reprieve.core import wording
from reprieve.errors import UsageError
from reprieve.results import Counts, Status

Sample = tuple[Mapping[str, object], float | None]


def status(
    call: Invocation,
    prometheus: Annotated[bool, Option("--prometheus", help="Print it in Prometheus's text format.")] = False,
) -> None:
    """Show the background jobs, and what else there is for work to do.

    Example: reprieve status --prometheus
    """
    if prometheus and call.json:
        raise UsageError("Give either --prometheus or --json.")
    if prometheus:
        call.out.document("\n".join(_metrics(call.trash.status())))
    else:
        call.report(call.trash.status(), _show_status)


def _show_status(out: Terminal, status: Status) -> None:
    rows = [
        (
            (str(job.deletion), "bold"),
            f"{job.verb} {job.table}" + (f' "{job.label}"' if job.label else ""),
            jobs.rows_done(job),
            (jobs.outlook(job), "bold red" if job.stopped_because else ""),
            format_minute(job.worked_at) if job.worked_at else "",
        )
        for job in status.jobs
    ]
    if rows:
        out.table(rows, Fit.NUMBER, Fit.CLIP, *[Fit.WRAP] * 3, titles=("ID", "Job", "Done", "", "Last batch"))
    else:
        out.line("No job is unfinished.")
    for job in status.jobs:
        if job.stopped_because:
            out.line((f"The job of deletion {job.deletion} is stopped: ", "bold red"), job.stopped_because)
    backlog = status.backlog
    due = f"{wording.summary(backlog.due)}, in {wording.counted(backlog.due_deletions, 'deletion')}"
    waiting = {
        "Due to be purged": backlog.due_deletions and due,
        "Old enough to expire": backlog.expiring and wording.summary(backlog.expiring),
        "Not acknowledged": backlog.events and wording.counted(backlog.events, "event"),
    }
    for line in [f"{what}: {amount}." for what, amount in waiting.items() if amount] or ["Nothing else is waiting."]:
        out.line(line)
    if backlog.at_least:
        out.line("Counting stopped early, so there is more.")
    for problem in status.problems:
        out.line((describe_problem(problem), "red"))


def _metrics(status: Status) -> Iterator[str]:
    """No label has a row's label or a tenant, which could name a person."""

    def by_table(counts: Counts) -> list[Sample]:
        return [({"table": table}, rows) for table, rows in counts.items()]

    named = [({"deletion": job.deletion, "verb": job.verb, "table": job.table}, job) for job in status.jobs]
    backlog = status.backlog
    gauges: dict[tuple[str, str], Iterable[Sample]] = {
        ("jobs", "Unfinished background jobs."): [({}, len(named))],
        ("jobs_stopped", "Jobs that wait for a person."): [({}, sum(bool(job.stopped_because) for _, job in named))],
        ("job_done_rows", "Rows that a job has done."): [(labels, job.done) for labels, job in named],
        ("job_rows", "Rows that a job has in all."): [(labels, job.total) for labels, job in named],
        ("job_remaining_seconds", "Work left in a job."): [(labels, job.seconds_left) for labels, job in named],
        ("job_last_activity_timestamp_seconds", "When a job was recorded or last worked on."): [
            (labels, (job.worked_at or job.created_at).timestamp()) for labels, job in named
        ],
        ("due_deletions", "Deletions that are past their retention."): [({}, backlog.due_deletions)],
        ("due_rows", "The rows of those deletions."): by_table(backlog.due),
        ("expiring_rows", "Live rows that are old enough to expire."): by_table(backlog.expiring),
        ("expire_failures", "Tables whose expire cannot be applied."): [({}, len(status.problems))],
        ("unacknowledged_events", "Events that have not been acknowledged."): [({}, backlog.events)],
    }
    for (name, meaning), samples in gauges.items():
        yield f"# HELP reprieve_{name} {meaning}"
        yield f"# TYPE reprieve_{name} gauge"
        yield from (f"reprieve_{name}{_labels(labels)} {value}" for labels, value in samples if value is not None)


def _labels(labels: Mapping[str, object]) -> str:
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    pairs = ",".join(f'{name}="{str(value).translate(escapes)}"' for name, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""
