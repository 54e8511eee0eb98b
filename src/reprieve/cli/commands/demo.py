"""demo: the real commands, run on the planner."""

import shlex
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from reprieve.cli.app import Commands, execute
from reprieve.cli.commands.delete import delete
from reprieve.cli.commands.deletions import list_deletions
from reprieve.cli.commands.restore import restore
from reprieve.cli.commands.serve import DEFAULT_PORT, Port, run_console
from reprieve.cli.invocation import Invocation
from reprieve.cli.terminal import Terminal
from reprieve.errors import ReprieveError, UsageError
from reprieve.trash import Trash

_COMMANDS: Commands = {"delete": delete, "list": list_deletions, "restore": restore}
_SCRIPT = (
    (
        "Aiko is taken off the planner, and her assignments go with her.",
        "delete resources 1 --by marta --reason 'left the team'",
    ),
    (
        "Then a project is cancelled. Some of its assignments were Aiko's, and are in the trash already.",
        "delete projects 1 --by ken --reason cancelled",
    ),
    ("Both are in the trash.", "list"),
    ("Aiko is staying after all. Her work on the cancelled project has to wait for it.", "restore 1"),
    ("The project is back on, and the waiting assignments return with it.", "restore 2"),
)


class _AlwaysYes(Terminal):
    """A terminal at which someone answers yes to everything."""

    @property
    def interactive(self) -> bool:
        return True

    def _answer(self) -> str:
        self.line("y")
        return "y"


def demo(
    call: Invocation,
    keep: Annotated[Path | None, Option(metavar="FILE", help="Keep the database in this new file.")] = None,
    serve: Annotated[bool, Option("--serve", help="Open the console on the planner instead.")] = False,
    port: Port = DEFAULT_PORT,
    shop: Annotated[
        Path | None, Option(metavar="FOLDER", help="Only create a shop in this new folder, for a privacy request.")
    ] = None,
) -> None:
    """Watch a delete and its undo on a sample team planner. Your own database is never opened.

    Example: reprieve demo --keep planner.db
    """
    from reprieve.demo import open_planner

    if shop is not None:
        if keep or serve:
            raise UsageError("--shop only creates a sample, so it takes neither --keep nor --serve.")
        _create_shop(call, shop)
        return
    path = keep or Path(call.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="reprieve-"))) / "planner.db"
    try:
        path.touch(exist_ok=False)
    except OSError as error:
        raise UsageError(f"Cannot create {path}: {error.strerror}. Give --keep the path of a new file.") from error
    trash = call.cleanup.enter_context(open_planner(path, archive=serve))
    if serve:
        call.err.line('To watch a job in the background, delete the project "Archive".')
        run_console(call, trash, port)
    else:
        _run_script(_AlwaysYes((call.err if call.json else call.out).stream), trash)
    if call.json:
        call.print_json({"file": keep, "deletions": trash.deletions(state=None).items})
    elif keep:
        replace(call, db=str(keep), config=None).suggest("The planner is yours to play with:", "browse", "resources")
    elif not serve:
        call.out.command("To try it in a browser:", f"{call.program} demo --serve")
        call.out.command("To keep the database:  ", f"{call.program} demo --keep planner.db")


def _create_shop(call: Invocation, folder: Path) -> None:
    from reprieve.demo import create_shop

    try:
        create_shop(folder)
    except OSError as error:
        raise UsageError(f"Cannot create {folder}: {error.strerror}. Give --shop the path of a new folder.") from error
    if call.json:
        call.print_json({"file": folder / "shop.db"})
    else:
        call.out.line(f"Created shop.db and uploads in {folder}.")


def _run_script(screen: Terminal, trash: Trash) -> None:
    from reprieve.demo import live_rows

    before = live_rows(trash)
    sizes = {name: len(rows) for name, rows in before.items()}
    introduction = "A team planner with {resources} resources, {projects} projects and {assignments} assignments."
    screen.line((introduction.format(**sizes), "bold"))
    screen.line("Each assignment belongs to one resource and one project.")
    for narration, command in _SCRIPT:
        screen.line()
        screen.line((f"# {narration}", "italic magenta"))
        screen.command("$", f"reprieve {command}")
        if execute(shlex.split(command), Invocation(screen, screen, "reprieve", lambda: trash), _COMMANDS):
            raise ReprieveError(f"The demo stopped at `reprieve {command}`, for the reason given above.")
    if live_rows(trash) != before:
        raise ReprieveError("The planner is not as it was before the demo. Please report this as a bug.")
    screen.line()
    screen.line((f"Compared with the start, all {sum(sizes.values())} rows are back, value for value.", "bold green"))
