"""export."""

from typing import Annotated

from typer import Option

from reprieve.cli import views
from reprieve.cli.invocation import Invocation
from reprieve.cli.options import Keys, Pick, TableName, Where
from reprieve.cli.terminal import Terminal
from reprieve.core import wording
from reprieve.results import Export


def export(
    call: Invocation,
    table: TableName,
    keys: Keys = None,
    where: Where = None,
    cascade: Annotated[bool, Option("--cascade", help="Also follow the links that would block a delete.")] = False,
    pick: Pick = None,
    with_others: Annotated[
        bool, Option("--with-others", help="Also take the rows that may be other people's.")
    ] = False,
    out: Annotated[
        str | None, Option(metavar="FILE.zip", help="Write the rows to a zip of JSON, CSV and a web page.")
    ] = None,
) -> None:
    """Gather all that is held about a person, live or deleted, and change nothing.

    Example: reprieve export customer 5 --cascade --out customer-5.zip
    """

    def show(terminal: Terminal, found: Export) -> None:
        notes = {name: f"{rows:,} deleted" for name, rows in found.deleted.items()}
        views.show_counts(
            terminal, found.counts, (found.withheld, "left out, as they may be other people's"), notes=notes
        )
        if found.withheld:
            terminal.line("Add --with-others to include those, and what depends on them.")
        if out is None:
            terminal.line(f"Found {wording.summary(found.counts)}. Add --out FILE.zip or --json to get them.")
        else:
            terminal.line(("Exported", "bold green"), f" {wording.summary(found.counts)} to {out}.")

    found = call.trash.export(
        table, keys or None, where=where, cascade=cascade, pick=pick, with_others=with_others, out=out
    )
    call.report(found, show)
