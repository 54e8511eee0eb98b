"""hold and release."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated

from typer import Argument, Option

from reprieve.cli import views
from reprieve.cli.invocation import Invocation
from reprieve.cli.options import By, Keys, Scope, Yes, option_words, parse_id
from reprieve.cli.terminal import Fit, Terminal
from reprieve.cli.times import format_day
from reprieve.core import wording
from reprieve.core.names import first_few
from reprieve.errors import UsageError
from reprieve.results import Deletion, RowHold

NO_REASON = "legal hold"
_TARGET_HELP = "A deletion, as numbered by list, or the table of a row."


def hold(
    call: Invocation,
    target: Annotated[str | None, Argument(metavar="ID|TABLE", help=_TARGET_HELP)] = None,
    keys: Keys = None,
    reason: Annotated[str, Option(metavar="WHY", help="Why it has to be kept.")] = NO_REASON,
    by: By = None,
    scope: Scope = None,
    yes: Yes = False,
) -> None:
    """Put a deletion, or a row and its descendants, on legal hold, safe from purge and erase.

    With no id or key, list the holds on rows.

    Example: reprieve hold 1 --reason "case 2027-114"

    Example: reprieve hold customer 5 --reason "case 2027-114"
    """
    if target is None or (call.names_table(target) and not keys):
        if reason != NO_REASON or by or scope or yes:
            raise UsageError("Say what to hold: a deletion's id, or a table and a key.")
        _report_rows(call, call.trash.row_holds(target), _list_row_holds)
    elif keys:
        _hold_rows(call, target, keys, reason, by, scope, yes)
    else:
        _hold_deletion(call, parse_id(target), reason, by, scope, yes)


def _hold_rows(
    call: Invocation, table: str, keys: list[str], reason: str, by: str | None, scope: str | None, yes: bool
) -> None:
    if not yes:
        call.confirm(
            f"Put {table} {first_few(keys)} and all that belongs to {'them' if keys[1:] else 'it'} on legal hold?"
        )
    holds = call.trash.hold_row(table, keys, reason, by=by, scope=scope)
    _report_rows(call, holds, _show_held_rows)
    own = [
        each.number for each in holds if (each.reason, each.placed_by) == (reason, by) and holds[1:] and not keys[1:]
    ]
    call.suggest("To release it:", "release", table, *keys, *option_words(hold=max(own, default=None)))


def _hold_deletion(
    call: Invocation, deletion_id: int, reason: str, by: str | None, scope: str | None, yes: bool
) -> None:
    if not yes:
        call.confirm(f"Put {_show_and_name(call, deletion_id)} on legal hold?")
    call.report(call.trash.hold(deletion_id, reason, by=by, scope=scope), _show_hold)
    in_force = [each for each in call.trash.holds(deletion_id) if each.in_force]
    own = [each.number for each in in_force if (each.reason, each.placed_by) == (reason, by) and in_force[1:]]
    call.suggest("To release it:", "release", deletion_id, *option_words(hold=max(own, default=None)))


def release(
    call: Invocation,
    target: Annotated[str, Argument(metavar="ID|TABLE", help=_TARGET_HELP)],
    keys: Keys = None,
    hold: Annotated[
        int | None, Option("--hold", metavar="N", help="Lift only this one, as numbered by show or hold.")
    ] = None,
    by: By = None,
    yes: Yes = False,
) -> None:
    """Lift the legal holds on a deletion, or on a row.

    Example: reprieve release 1

    Example: reprieve release customer 5
    """
    if keys:
        _release_rows(call, target, keys, hold, by, yes)
        return
    deletion_id = parse_id(target)
    if not yes:
        name = _show_and_name(call, deletion_id)
        call.confirm(
            f"Release {name}, so that it can be purged or erased?" if hold is None else f"Lift hold {hold} on {name}?"
        )
    call.report(call.trash.release(deletion_id, hold=hold, by=by), _show_hold)


def _release_rows(call: Invocation, table: str, keys: list[str], hold: int | None, by: str | None, yes: bool) -> None:
    if not yes:
        holds = [each for each in call.trash.row_holds(table, keys) if each.in_force and hold in (None, each.number)]
        if holds:
            _list_row_holds(call.err, holds)
        call.confirm(f"Lift {wording.counted(len(holds), 'legal hold')}?" if holds else None)
    _report_rows(call, call.trash.release_row(table, keys, hold=hold, by=by), _show_released_rows)
    if not call.json:
        _show_held_rows(call.out, [each for each in call.trash.row_holds(table, keys) if each.in_force])


def _report_rows(
    call: Invocation, holds: Sequence[RowHold], view: Callable[[Terminal, Sequence[RowHold]], None]
) -> None:
    if call.json:
        call.print_json({"holds": holds})
    else:
        view(call.out, holds)


def _show_held_rows(out: Terminal, holds: Sequence[RowHold]) -> None:
    for each in holds:
        out.line(f"{each.row} is on hold", "." if each.reason == NO_REASON else f": {each.reason}")


def _show_released_rows(out: Terminal, holds: Sequence[RowHold]) -> None:
    for each in holds:
        out.line(f"Lifted hold {each.number} on {each.row}.")
    if not holds:
        out.line("There was no hold to lift.")


def _list_row_holds(out: Terminal, holds: Sequence[RowHold]) -> None:
    def when(time: datetime | None, by: str | None) -> str:
        return (format_day(time) if time else "") + (f" by {by}" if by else "")

    def cells(each: RowHold) -> tuple[str, ...]:
        row = str(each.row) if each.row.key else f"a row of {each.row.table} that is gone"
        placed, lifted = when(each.placed_at, each.placed_by), when(each.released_at, each.released_by)
        return str(each.number), row, each.reason or "", each.scope or "", placed, lifted

    if holds:
        titles = ("Hold", "Row", "Reason", "Scope", "Placed", "Lifted")
        out.table(map(cells, holds), Fit.NUMBER, *[Fit.WRAP] * 5, titles=titles)
    else:
        out.line("No row has had a legal hold. `reprieve list --held` shows the deletions that have one.")


def _show_and_name(call: Invocation, deletion_id: int) -> str:
    """Show a deletion's counts, and return its name for a question."""
    deletion = call.trash.deletion(deletion_id)
    views.show_counts(call.err, deletion.counts)
    if deletion.hold:
        call.err.line(f"It is on hold for: {deletion.hold}")
    return f"deletion {deletion.id} ({wording.subject_of(deletion)})"


def _show_hold(out: Terminal, deletion: Deletion) -> None:
    if deletion.hold:
        out.line(f"Deletion {deletion.id} is on hold", "." if deletion.hold == NO_REASON else f": {deletion.hold}")
    else:
        due = f" It can be purged from {format_day(deletion.purge_at)}." if deletion.purge_at else ""
        out.line(f"Deletion {deletion.id} is not on hold.{due}")
