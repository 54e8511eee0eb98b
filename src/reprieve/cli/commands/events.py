"""events."""

import json
import shlex
import subprocess
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option

from reprieve.cli.invocation import Invocation
from reprieve.cli.options import PAGE, After, Limit, option_words
from reprieve.cli.terminal import Fit
from reprieve.core.requests import LARGEST_PAGE
from reprieve.core.serialize import plain
from reprieve.errors import UsageError
from reprieve.results import Event, RowRef
from reprieve.trash import Trash

MOST_FAILURES = 100
"""After this many failures in a row, the fault is taken to be the command's and not an event's."""
STANDARD_ERROR = 2


def events(
    call: Invocation,
    ids: Annotated[list[int] | None, Argument(metavar="ID", help="With --ack: the events to acknowledge.")] = None,
    ack: Annotated[
        bool, Option("--ack", help="Destroy the events with these ids, or else those that are shown.")
    ] = False,
    command: Annotated[
        str | None,
        Option(
            "--exec",
            metavar="COMMAND",
            help="Run this for each event, with its JSON on standard input, and acknowledge it if that succeeds.",
        ),
    ] = None,
    limit: Limit = PAGE,
    after: After = None,
) -> None:
    """Show or act on the rows that were deleted, restored or destroyed, in tables that have events.

    Example: reprieve events --exec "python remove_files.py"

    Example: reprieve events --ack 7 8
    """
    if ids and not ack:
        raise UsageError("Events are named only to acknowledge them. Add --ack, or leave out the ids.")
    if command is not None and (ack or after):
        raise UsageError("--exec goes through all events, and acknowledges them itself. Leave out --ack and --after.")
    if command is not None:
        _run_for_each(call, command)
    elif ids:
        _report(call, call.trash.acknowledge(ids))
    else:
        _list(call, ack, limit, after)


def _list(call: Invocation, ack: bool, limit: int, after: str | None) -> None:
    page = call.trash.events(limit=limit, after=after)
    if call.json:
        call.print_json({"events": page.items, "next": page.next})
    elif page:
        rows = ([str(each.id), _kind(each), str(_row(each)), _as_json(each.values)] for each in page)
        call.out.table(rows, Fit.NUMBER, Fit.WHOLE, Fit.WRAP, Fit.WRAP, titles=("Id", "Event", "Row", "Values"))
    else:
        call.out.line("No more events are waiting." if after else "No events are waiting.")
    if ack and page:  # Only now that they have been written out.
        count = call.trash.acknowledge(page)
        call.err.line(_acknowledged(count))
    if page.next:
        call.suggest("More:", "events", *["--ack"] * ack, *option_words(limit=limit, after=None if ack else page.next))


def _run_for_each(call: Invocation, command: str) -> None:
    """Go on past an event that fails, but leave the later ones of its row, which have to come after it."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"Cannot read the command of --exec: {error}. Check its quotes.") from error
    if not words:
        raise UsageError("--exec is empty. If it comes from a variable, check that the variable is set.")
    done, in_a_row, failed, stuck = 0, 0, list[int](), set[str]()
    for event in _all(call.trash):
        if (row := str(_row(event))) in stuck:
            continue
        if status := _run(words, event):
            call.err.line(f"The command ended with status {status} for event {event.id}, which stays.")
            failed.append(event.id)
            stuck |= {row} if event.key else set()
            if (in_a_row := in_a_row + 1) == MOST_FAILURES:
                call.err.line(f"Stopped after {MOST_FAILURES} failures in a row. Check the command.")
                break
        else:
            done, in_a_row = done + call.trash.acknowledge(event), 0
    call.status = int(bool(failed))
    _report(call, done, failed=failed)


def _run(words: list[str], event: Event) -> int:
    try:
        text = json.dumps(plain(event)) + "\n"
        return subprocess.run(words, input=text.encode(), stdout=STANDARD_ERROR, check=False).returncode
    except OSError as error:
        raise UsageError(f"Cannot run {words[0]}: {error.strerror}. Check the command of --exec.") from error


def _all(trash: Trash) -> Iterator[Event]:
    yield from (page := trash.events(limit=LARGEST_PAGE))
    while page.next:
        yield from (page := trash.events(limit=LARGEST_PAGE, after=page.next))


def _report(call: Invocation, count: int, **more: object) -> None:
    call.report({"acknowledged": count, **more}, lambda out, _: out.line(_acknowledged(count)))


def _acknowledged(count: int) -> str:
    return f"Acknowledged {count:,} event{'s' * (count != 1)}."


def _kind(event: Event) -> str:
    return "values destroyed" if event.blanked else event.kind


def _row(event: Event) -> RowRef:
    return RowRef(event.table, event.key)


def _as_json(values: object) -> str:
    return json.dumps(values, ensure_ascii=False)
