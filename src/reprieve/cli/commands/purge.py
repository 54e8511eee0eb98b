"""purge, once or as a long-running job."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from reprieve.cli import views
from reprieve.cli.invocation import Invocation
from reprieve.cli.options import DryRun, Yes
from reprieve.cli.pacing import LagCommand, MaxLag, Pause, TimeBudget, pacing, read_interval, time_option
from reprieve.cli.passwords import mask_text
from reprieve.cli.signals import StopRequest
from reprieve.cli.terminal import Terminal
from reprieve.cli.times import format_moment
from reprieve.core import wording
from reprieve.errors import ReprieveError, UsageError
from reprieve.results import Purge
from reprieve.trash import Trash


def purge(
    call: Invocation,
    deletion_id: Annotated[int | None, Argument(metavar="ID", help="Purge only this deletion, now.")] = None,
    older_than: Annotated[str | None, time_option("An age such as 90d or 12h, in place of the retention.")] = None,
    every: Annotated[str | None, time_option("Keep running, and purge this often until stopped.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    batch_size: Annotated[int, Option(metavar="N", help="Rows per transaction.")] = 10_000,
    time_budget: TimeBudget = None,
    pause: Pause = None,
    max_lag: MaxLag = None,
    lag_command: LagCommand = None,
) -> None:
    """Destroy deleted rows that are past their retention. This cannot be undone.

    Example: reprieve purge --older-than 90d --dry-run

    Example: reprieve purge --every 1h --time-budget 10min --yes
    """
    interval = read_interval(every)
    if interval is not None and (dry_run or deletion_id is not None):
        raise UsageError("--every purges by age, again and again. Leave out the id and --dry-run.")
    options = pacing(batch_size, time_budget, pause, max_lag, lag_command)
    run = partial(_purge_sorted, call.trash, deletion=deletion_id, older_than=older_than, **options)
    if dry_run:
        call.report(run(dry_run=True), _show_purge)
        return
    plan = None
    if not yes:
        plan = run(dry_run=True)
        views.show_counts(call.err, plan.counts)
        call.confirm(_question(plan, every))
    if interval is not None:
        _purge_repeatedly(call, run, interval)
        return
    result = _purge_once(call, run, plan)
    call.report(result, partial(_show_purge, with_counts=yes))
    call.status = int(bool(result.blockers or result.backlog))


def _purge_sorted(trash: Trash, **arguments: Any) -> Purge:
    """Sort the tables by name, since a dry run and a real purge count them in opposite orders."""
    result = trash.purge(**arguments)
    return replace(result, counts=dict(sorted(result.counts.items())))


def _question(plan: Purge, every: str | None) -> str | None:
    rows = wording.summary(plan.counts) + (f", and blank {wording.summary(plan.blanked)}" if plan.blanked else "")
    if every:
        return f"Destroy {rows} now, and whatever is due every {every}? This cannot be undone."
    return f"Destroy {rows}? This cannot be undone." if plan.counts or plan.deletions or plan.blanked else None


def _purge_once(call: Invocation, run: Callable[..., Purge], plan: Purge | None) -> Purge:
    if plan and not (plan.counts or plan.deletions or plan.blanked):
        # The user was asked no question, so nothing may be destroyed, even if it has come due since.
        return replace(plan, dry_run=False)
    run = partial(run, expect=plan)
    with StopRequest() as stop:
        if call.json or not call.err.stream.isatty():
            return run(stop=stop)
        with call.err.progress("Purging", sum((plan or run(dry_run=True)).counts.values())) as advance:
            return run(stop=stop, progress=lambda counts: advance(sum(counts.values()), None))


def _purge_repeatedly(call: Invocation, run: Callable[..., Purge], interval: timedelta) -> None:
    log = call.err if call.json else call.out
    destroyed: Counter[str] = Counter()
    deletions = 0
    latest = None
    with StopRequest() as stop:
        while True:
            next_round = time.monotonic() + interval.total_seconds()
            try:
                latest = run(stop=stop)
            except ReprieveError as error:
                # A first failure means wrong settings. A later one may be a restart or a migration, and will pass.
                if latest is None:
                    raise
                call.err.line(f"{_now()} Failed, and will try again: {mask_text(str(error))}")
            else:
                destroyed.update(latest.counts)
                deletions += latest.deletions
                log.line(f"{_now()} {' '.join(_sentences(latest))}")
                views.show_blockers(log, latest.blockers)
            if stop.wait_until(next_round):
                break
    total = replace(latest, counts=dict(destroyed), deletions=deletions)
    call.report(total, lambda out, _: out.line(f"{_now()} Stopped, having purged {wording.summary(total.counts)}."))


def _now() -> str:
    return format_moment(datetime.now(UTC))


def _sentences(result: Purge) -> list[str]:
    if result.counts or result.deletions or result.blanked:
        sentences = [f"{'This would purge' if result.dry_run else 'Purged'} {wording.summary(result.counts)}."]
    else:
        left_some = result.backlog or result.blockers or result.held or result.waiting
        sentences = ["Nothing was purged." if left_some else "Nothing is due."]
    if result.blanked:
        verb = "To be blanked" if result.dry_run else "Blanked"
        sentences.append(f"{verb}, since kept rows refer to them: {wording.summary(result.blanked)}.")
    if result.held:
        on_hold = [*([wording.deletions_named(result.holds)] if result.holds else []), *map(str, result.held_rows)]
        holds = f" See {wording.listed(on_hold)}." if on_hold else ""
        sentences.append(f"Kept on legal hold: {wording.counted(result.held, 'deletion')}.{holds}")
    if result.waiting:
        sentences.append(f"Kept for rows that can still be restored: {wording.counted(result.waiting, 'deletion')}.")
    if result.left_alone:
        sentences.append(f"Left alone, since the application marked them: {wording.summary(result.left_alone)}.")
    if result.backlog and not result.dry_run:
        sentences.append(f"Still due: {wording.summary(result.backlog)}.")
    return sentences


def _show_purge(out: Terminal, result: Purge, *, with_counts: bool = True) -> None:
    if with_counts:
        views.show_counts(out, result.counts)
    out.line(" ".join(_sentences(result)))
    if result.blockers:
        out.line(("Blocked: ", "bold red"), "some due rows have to stay.")
        views.show_blockers(out, result.blockers)
        for advice in dict.fromkeys(blocker.advice for blocker in result.blockers):
            out.line(advice or "Delete or re-point those rows, then purge again.")
    elif result.backlog and not result.dry_run:
        out.line("Purge again to go on.")
