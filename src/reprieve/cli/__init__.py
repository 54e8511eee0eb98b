"""The command line: a thin wrapper over `Trash`."""

from __future__ import annotations

import gc
import io
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from reprieve.cli.app import Commands, execute
from reprieve.cli.commands import (
    delete,
    deletions,
    demo,
    doctor,
    erase,
    events,
    export,
    find,
    hold,
    install,
    purge,
    restore,
    serve,
    status,
    tables,
    work,
)
from reprieve.cli.invocation import Invocation
from reprieve.cli.terminal import Terminal
from reprieve.trash import Trash

__all__ = ["main", "run"]

COMMANDS: Commands = {
    "demo": demo.demo,
    "install": install.install,
    "preview": delete.preview,
    "delete": delete.delete,
    "restore": restore.restore,
    "find": find.find,
    "list": deletions.list_deletions,
    "show": deletions.show,
    "tables": tables.tables,
    "browse": tables.browse,
    "serve": serve.serve,
    "hold": hold.hold,
    "release": hold.release,
    "purge": purge.purge,
    "export": export.export,
    "erase": erase.erase,
    "events": events.events,
    "work": work.work,
    "status": status.status,
    "doctor": doctor.doctor,
    "suspend": install.suspend,
    "uninstall": install.uninstall,
}
OBJECTS_BETWEEN_COLLECTIONS = 100_000


def run(argv: Sequence[str], open_trash: Callable[[], Trash] | None = None, *, program: str = "reprieve") -> int:
    """Run one command and return its exit status.

    `open_trash` takes the place of --db and --config, and what it returns is left open. `program` is how the user
    starts this command line: help and the commands that it suggests begin with it.
    """
    return execute(argv, Invocation(Terminal(sys.stdout), Terminal(sys.stderr), program, open_trash), COMMANDS)


def main(program: str | None = None) -> NoReturn:
    """Run the command that this process was started with, and exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A label that the locale cannot spell must not hide the outcome of a change that was made.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Most of a command's time goes on importing libraries, which makes many objects and little garbage.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    if program is None:
        program = "reprieve" if shutil.which("reprieve") == sys.argv[0] else shlex.quote(sys.argv[0])
    exit_status = run(sys.argv[1:], program=program)
    # Python's last collection would walk every module and table, for a tenth of a short command's time.
    gc.freeze()
    sys.exit(exit_status)
