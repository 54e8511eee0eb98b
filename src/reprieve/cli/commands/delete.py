"""preview and delete."""

from typing import Annotated

from typer import Option

from reprieve.cli import views
from reprieve.cli.invocation import Invocation
from reprieve.cli.jobs import Background, show_begun, suggest_background
from reprieve.cli.options import By, Cascade, Keys, Reason, Scope, TableName, Where, Yes
from reprieve.cli.terminal import Terminal
from reprieve.cli.times import format_day
from reprieve.core import wording
from reprieve.core.confirmation import check_plan
from reprieve.core.serialize import plain
from reprieve.results import Deletion, Plan


def preview(
    call: Invocation, table: TableName, keys: Keys = None, where: Where = None, cascade: Cascade = False
) -> None:
    """Count what a delete would take, and change nothing.

    Example: reprieve preview customer 5 --cascade
    """
    call.report(call.trash.preview(table, keys or None, where=where, cascade=cascade), _show_preview)


def delete(
    call: Invocation,
    table: TableName,
    keys: Keys = None,
    where: Where = None,
    cascade: Cascade = False,
    by: By = None,
    reason: Reason = None,
    scope: Scope = None,
    strict: Annotated[bool, Option("--strict", help="On DynamoDB, refuse what does not fit one transaction.")] = False,
    background: Background = False,
    yes: Yes = False,
) -> None:
    """Delete rows and all that depends on them. This can be undone.

    Example: reprieve delete customer 5 --cascade --by admin --reason "ticket 7"
    """
    plan = None
    if not yes:
        plan = call.trash.preview(table, keys or None, where=where, cascade=cascade)
        check_plan(plan)
        views.show_plan(call.err, plan)
        if not background:
            suggest_background(call.err, plan.counts, plan.unlinked)
        call.confirm(wording.delete_question(plan) if plan.counts else None)
    deletion = call.trash.delete(
        table,
        keys or None,
        where=where,
        cascade=cascade,
        by=by,
        reason=reason,
        scope=scope,
        expect=plan,
        strict=strict,
        background=background,
    )
    undo = None if deletion.id is None else call.command_line("restore", deletion.id)
    if call.json:
        call.print_json({**plain(deletion), "undo": undo})
    elif deletion.id and deletion.state.unfinished:
        show_begun(call, "Deleting", wording.subject_of(deletion), deletion.id)
        call.suggest("To cancel or undo:", "restore", deletion.id)
    else:
        _show_deleted(call.out, deletion, undo, with_counts=yes)


def _show_preview(out: Terminal, plan: Plan) -> None:
    if plan.blockers:
        views.show_blocked(out, plan)
        return
    views.show_plan(out, plan)
    if plan.counts:
        until = f" It could be undone until {format_day(plan.purge_at)}." if plan.purge_at else ""
        out.line(f"This would delete {wording.with_related(plan)}.{until}")
        suggest_background(out, plan.counts, plan.unlinked)
    _show_already_deleted(out, plan)


def _show_deleted(out: Terminal, deletion: Deletion, undo: str | None, *, with_counts: bool) -> None:
    if with_counts:
        views.show_counts(out, deletion.counts, (deletion.unlinked, views.UNLINKED), (deletion.kept, views.KEPT))
    if deletion.counts:
        out.line(("Deleted", "bold green"), f" {wording.with_related(deletion)}.")
    _show_already_deleted(out, deletion)
    if undo:
        out.command(f"To undo, until {format_day(deletion.purge_at)}:" if deletion.purge_at else "To undo:", undo)


def _show_already_deleted(out: Terminal, outcome: Plan | Deletion) -> None:
    already = outcome.already_deleted
    if already:
        rows = f"{wording.rows_of(already, outcome.table)} {'was' if already == 1 else 'were'} already deleted"
        out.line(f"{rows}." if outcome.counts else f"Nothing to delete: {rows}.")
    elif not outcome.counts:
        out.line(f"Nothing to delete: no live row of {outcome.table} matches.")
