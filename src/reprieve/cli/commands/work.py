"""work, once or as a long-running service."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

from typer import Argument, Option

from reprieve.cli import jobs
from reprieve.cli.invocation import Invocation
from reprieve.cli.pacing import LagCommand, MaxLag, Pause, TimeBudget, pacing, read_interval, time_option
from reprieve.cli.passwords import mask_text
from reprieve.cli.signals import StopRequest
from reprieve.cli.terminal import Terminal
from reprieve.cli.times import format_moment
from reprieve.core import wording
from reprieve.results import Counts, Deletion, Erasure, Problem, Restoration, Work

MORE_TO_DO = 3
"""The exit status when nothing is wrong, but the time ran out or a signal came."""


def work(
    call: Invocation,
    ids: Annotated[
        list[int] | None, Argument(metavar="ID", help="Finish only these deletions' jobs. Expire and purge nothing.")
    ] = None,
    every: Annotated[
        str | None, time_option("Keep running: take up jobs as they come, and expire and purge this often.")
    ] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Rows per transaction, at most.")] = None,
    time_budget: TimeBudget = None,
    pause: Pause = None,
    max_lag: MaxLag = None,
    lag_command: LagCommand = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Changes nothing: work never asks.")] = False,
) -> None:
    """Finish background jobs, delete the rows that expire names, and purge what is past its retention.

    Example: reprieve work --time-budget 30min

    Example: reprieve work --every 1h
    """
    interval, options = read_interval(every), pacing(batch_size, time_budget, pause, max_lag, lag_command)
    log = partial(_log, call) if interval else None
    shows_bar = call.err.stream.isatty() and not (call.json or interval)
    with StopRequest() as stop, _bar(call) if shows_bar else nullcontext() as progress:
        result = call.trash.work(jobs=ids or None, every=interval, stop=stop, report=log, progress=progress, **options)
    if interval:
        call.report(result, lambda out, _: out.line(f"{_now()} Stopped."))
        return
    call.report(result, _show_work)
    call.status = 1 if result.problems else MORE_TO_DO if result.cut_short else 0


@contextmanager
def _bar(call: Invocation) -> Iterator[Callable[[Counts], None]]:
    """Count the rows against those of the jobs, while there are any whose size is known."""
    total, read_at = 0, -float("inf")

    def advance(counts: Counts) -> None:
        nonlocal total, read_at
        done = sum(counts.values())
        if time.monotonic() >= read_at + call.trash.backend.seconds_between_polls:
            total = done + sum((job.total or job.done) - job.done for job in call.trash.jobs())
            read_at = time.monotonic()
        show(done, max(total, done))

    with call.err.progress("Working", None) as show:
        yield advance


def _log(call: Invocation, part: Work) -> None:
    for sentence in _achievements(part):
        (call.err if call.json else call.out).unbroken(f"{_now()} {sentence}")
    for problem in part.problems:
        call.err.unbroken(f"{_now()} {describe_problem(problem)}")


def _show_work(out: Terminal, result: Work) -> None:
    sentences = list(_achievements(result))
    stopped = {problem.deletion for problem in result.problems}
    for job in (job for job in result.jobs if job.deletion not in stopped):
        why = "is not finished" if result.cut_short else "is with another worker"
        sentences.append(f"The job of deletion {job.deletion} {why}: {jobs.rows_done(job)}.")
    if result.cut_short:
        sentences.append("Stopped early. Run it again to go on.")
    for sentence in sentences or ["Nothing to do."] * (not result.problems):
        out.line(sentence)
    for problem in result.problems:
        out.line((describe_problem(problem), "red"))


def _achievements(result: Work) -> Iterator[str]:
    for finished in result.finished:
        yield from _finished(finished)
    if result.expired:
        yield f"Expired {wording.summary(result.expired)}."
    if result.purge and result.purge.counts:
        yield f"Purged {wording.summary(result.purge.counts)}."
    if result.purge and result.purge.blanked:
        yield f"Blanked, since kept rows refer to them: {wording.summary(result.purge.blanked)}."


def _finished(result: Deletion | Restoration | Erasure) -> Iterator[str]:
    rows = wording.summary(result.counts)
    if isinstance(result, Deletion):
        yield f"Deleted {rows}, as deletion {result.id}."
    elif isinstance(result, Erasure):
        yield f"Erased {rows} for good, with receipt {result.id}."
    else:
        yield f"Restored {rows}" + (f" from {wording.deletions_named(result.deletions)}." if result.deletions else ".")
        if result.waiting:
            yield f"Still deleted, with another parent: {wording.summary(result.waiting)}."
        yield from (f"Left in the trash: {wording.summary(left.counts)}. {left.message}" for left in result.left)


def describe_problem(problem: Problem) -> str:
    opening = {
        "job": f"The job of deletion {problem.deletion} is stopped",
        "expire": f"expire of {problem.table}",
        "purge": "Purge is blocked",
        "hook": "A hook failed",
        "work": "Failed, and will try again",
    }
    return f"{opening[problem.task]}: {mask_text(problem.message)}"


def _now() -> str:
    return format_moment(datetime.now(UTC))
