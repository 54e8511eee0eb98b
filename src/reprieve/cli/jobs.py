"""What several commands say of jobs in the background."""

from typing import Annotated

from typer import Option

from reprieve.cli.invocation import Invocation
from reprieve.cli.terminal import Terminal
from reprieve.core import wording
from reprieve.results import Counts, Job

LARGE_PLAN = 100_000
Background = Annotated[
    bool, Option("--background", help="Record a job and return. The command work does it in short transactions.")
]


def suggest_background(out: Terminal, *counts: Counts) -> None:
    if sum(sum(each.values()) for each in counts) >= LARGE_PLAN:
        out.line("That is a long transaction, and writers of these rows wait for it. --background does it in batches.")


def show_begun(call: Invocation, doing: str, what: str, job: int) -> None:
    call.out.line((doing, "bold green"), f" {what} in the background.")
    call.suggest("Unless a worker is running, finish it with:", "work", job)


def rows_done(job: Job) -> str:
    """Return `1,200 of 4,000 rows (30%)`."""
    if not job.total:
        return wording.counted(job.done, "row")
    return f"{job.done:,} of {wording.counted(job.total, 'row')} ({100 * job.done // job.total}%)"


def outlook(job: Job) -> str:
    """Say whether it is stopped or has not begun, or else how long it has to go, if that is known."""
    if job.stopped_because:
        return "stopped"
    if job.seconds_left is None:
        return "" if job.worked_at or job.done else "not begun"
    seconds = max(round(job.seconds_left), 1)
    size, unit = (3600, "h") if seconds >= 7200 else (60, "min") if seconds >= 120 else (1, "s")
    return f"about {round(seconds / size):,} {unit} left"
