"""erase --replay."""

import shlex

from reprieve.cli import views
from reprieve.cli.invocation import Invocation
from reprieve.core import wording
from reprieve.core.names import first_few
from reprieve.errors import UsageError
from reprieve.results import Replay, ReplayObstacle


def replay(call: Invocation, log: str, *, by: str | None, dry_run: bool, yes: bool) -> None:
    """Erase again the rows of a log that are back. The exit status is 1 if any entry needs attention."""
    if not log.strip():
        raise UsageError("--replay is empty. If it comes from a variable, check that the variable is set.")
    if not (dry_run or yes):
        plan = call.trash.replay(log, dry_run=True)
        if plan.erased:
            call.err.line(f"Back since they were erased: {first_few(plan.erased)}.")
            views.show_counts(call.err, plan.counts)
        call.confirm(f"Erase {_rows(len(plan.erased))} again? This cannot be undone." if plan.erased else None)
    result = call.trash.replay(log, by=by, dry_run=dry_run)
    call.status = int(bool(result.left))
    call.report(result, lambda _, outcome: _show(call, outcome))


def _show(call: Invocation, result: Replay) -> None:
    if result.erased:
        verb = "Would erase" if result.dry_run else "Erased"
        taken = f" ({wording.summary(result.counts)})" if result.counts else ""
        call.out.line((verb, "bold green"), f" {first_few(result.erased)} again{taken}.")
    if result.skipped:
        call.out.line(f"Skipped {_rows(result.skipped)} that {'is' if result.skipped == 1 else 'are'} not back.")
    if not (result.erased or result.skipped or result.left):
        call.out.line("The log has no erases.")
    for each in result.left:
        call.out.line((f"Line {each.line}: ", "bold red"), f"{each.row} stays. " if each.row else "", each.message)
        if each.command:
            purpose = "If it is to be erased:" if each.cause is ReplayObstacle.UNDECIDED else "Then:"
            call.out.command(f"  {purpose}", _spelled(call, each.command))


def _spelled(call: Invocation, words: tuple[str, ...]) -> str:
    """Put --db and --config before the `--` that a key such as -5 needs."""
    end = len(words) - 2 * (words[-2] == "--")
    return f"{call.command_line(*words[:end])} {shlex.join(words[end:])}".rstrip()


def _rows(count: int) -> str:
    return f"{count:,} logged row{'s' * (count != 1)}"
