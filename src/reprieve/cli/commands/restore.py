"""restore."""

import functools
from typing import Annotated, Any

from typer import Argument, Option

from reprieve.cli import views
from reprieve.cli.invocation import Invocation
from reprieve.cli.jobs import Background, show_begun, suggest_background
from reprieve.cli.options import KEY_HELP, By, DryRun, Yes, parse_id
from reprieve.cli.terminal import Terminal
from reprieve.core import wording
from reprieve.errors import UsageError
from reprieve.results import Restoration


def restore(
    call: Invocation,
    target: Annotated[str, Argument(metavar="ID|TABLE", help="A deletion's id, or a table followed by keys.")],
    more: Annotated[
        list[str] | None, Argument(metavar="ID|KEY", help=f"More ids, or the table's keys. {KEY_HELP}")
    ] = None,
    together: Annotated[
        bool, Option("--together", help="Also restore the deletions that were made in the same transaction.")
    ] = False,
    partial: Annotated[bool, Option("--partial", help="Bring back what can return, and leave the rest.")] = False,
    with_parents: Annotated[
        bool, Option("--with-parents", help="First restore the deletions that hold these rows' parents.")
    ] = False,
    pick: Annotated[
        int | None, Option("--pick", metavar="ID", help="Take the rows with these keys from this deletion.")
    ] = None,
    by: By = None,
    dry_run: DryRun = False,
    background: Background = False,
    yes: Yes = False,
) -> None:
    """Undo deletions, or bring back some of their rows.

    Example: reprieve restore 1

    Example: reprieve restore invoice 77 --with-parents
    """
    options: dict[str, Any] = {"partial": partial, "with_parents": with_parents, "by": by}
    if more and call.names_table(target):
        if together or background:
            option = "--together" if together else "--background"
            raise UsageError(f"{option} undoes whole deletions. Give a deletion's id, and not a table.")
        ids, run = [], functools.partial(call.trash.restore_row, target, more, pick=pick, **options)
    else:
        if pick is not None:
            raise UsageError("--pick chooses among rows with one key. Give a table and a key.")
        ids = [parse_id(word) for word in (target, *(more or ()))]
        run = functools.partial(call.trash.restore, ids, together=together, background=background, **options)
    plan = None
    if not (yes or dry_run):
        plan = run(dry_run=True)
        _show_returning(call.err, plan)
        _show_left(call.err, plan)
        if ids and not background:
            suggest_background(call.err, plan.counts, plan.relinked)
        origin = f" from {wording.deletions_named(plan.deletions)}" if plan.deletions else ""
        if len(ids) == 1 and plan.deletions == tuple(ids):
            origin += f" ({wording.subject_of(call.trash.deletion(ids[0]))})"
        call.confirm(f"Restore {wording.summary(plan.counts)}{origin}?")
    restoration = run(dry_run=dry_run, expect=plan)
    if restoration.state.unfinished and not (dry_run or call.json):
        show_begun(call, "Restoring", wording.deletions_named(restoration.deletions), restoration.deletions[0])
    else:
        call.report(restoration, functools.partial(_show_restored, with_counts=yes or dry_run))
    if restoration.others:
        undone = ids if dry_run and ids else restoration.others[:1]
        call.suggest("To restore those too:", "restore", *undone, "--together")


def _show_left(out: Terminal, restoration: Restoration) -> None:
    for left in restoration.left:
        where = wording.deletions_named(left.deletions) if left.deletions else "the trash"
        out.line((f"Left in {where}:", "bold yellow"), f" {wording.summary(left.counts)}. {left.message}")


def _show_returning(out: Terminal, restoration: Restoration) -> None:
    waiting = restoration.waiting, f"waiting for {_waited_for(restoration)}"
    views.show_counts(out, restoration.counts, (restoration.relinked, "linked again"), waiting)


def _show_restored(out: Terminal, restoration: Restoration, *, with_counts: bool) -> None:
    if with_counts:
        _show_returning(out, restoration)
    verb = "This would restore" if restoration.dry_run else ("Restored", "bold green")
    out.line(verb, f" {wording.summary(restoration.counts)}.")
    if restoration.waiting:
        will = "would" if restoration.dry_run else "will"
        out.line(f"{wording.summary(restoration.waiting)} {will} return with {_waited_for(restoration)}.")
    _show_left(out, restoration)
    if restoration.others:
        out.line(f"The same transaction also made {wording.deletions_named(restoration.others)}, still in the trash.")
    if restoration.expiring:
        again = f"The next `reprieve work` deletes {wording.summary(restoration.expiring)} again, by expire."
        out.line(
            (again, "bold yellow"), " To keep a row, give it a later time or NULL in the column that expire names."
        )
    if restoration.missing:
        out.line(f"Other code had changed or removed {wording.summary(restoration.missing)}, which stay as they are.")
    if restoration.lacks:
        out.line(f"The deletion lacks {wording.listed(restoration.lacks)}, which could not be caught.")


def _waited_for(restoration: Restoration) -> str:
    return wording.deletions_named(restoration.waiting_for) if restoration.waiting_for else "another deleted parent"
