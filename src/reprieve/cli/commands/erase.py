"""erase."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from typer import Argument, Option

from reprieve.cli import views
from reprieve.cli.commands.replay import replay
from reprieve.cli.invocation import Invocation
from reprieve.cli.jobs import Background, show_begun, suggest_background
from reprieve.cli.options import By, Cascade, DryRun, Keys, Pick, Reason, Scope, Where, Yes
from reprieve.cli.terminal import Terminal
from reprieve.core import wording
from reprieve.core.confirmation import check_plan
from reprieve.core.holds import refuse_protected
from reprieve.core.names import first_few
from reprieve.errors import UsageError
from reprieve.results import Erasure, Plan, RowRef

_NOTHING = "Nothing to erase."


def erase(
    call: Invocation,
    table: Annotated[str | None, Argument(metavar="TABLE", help="The table, or the entity on DynamoDB.")] = None,
    keys: Keys = None,
    where: Where = None,
    cascade: Cascade = False,
    pick: Pick = None,
    skip_missing: Annotated[bool, Option("--skip-missing", help="Pass over the keys that no row has.")] = False,
    log: Annotated[
        str | None,
        Option("--replay", metavar="FILE", help="Erase again the rows of an erasure log that a backup brought back."),
    ] = None,
    by: By = None,
    reason: Reason = None,
    scope: Scope = None,
    dry_run: DryRun = False,
    background: Background = False,
    yes: Yes = False,
) -> None:
    """Destroy a row and all that depends on it, live or deleted. This cannot be undone.

    Example: reprieve erase customer 5 --cascade --by privacy-team

    Example: reprieve erase --replay erasures.jsonl
    """
    if log is not None:
        if table or where or cascade or pick or skip_missing or reason or scope or background:
            raise UsageError("With --replay the log says what to erase. It takes only --by, --dry-run and --yes.")
        replay(call, log, by=by, dry_run=dry_run, yes=yes)
        return
    if table is None:
        raise UsageError("Say which table's rows to erase, or give --replay FILE.")
    plan = None
    rows: dict[str, Any] = {"keys": keys or None, "where": where, "pick": pick, "skip_missing": skip_missing}
    if dry_run or not yes:
        plan = call.trash.preview_erase(table, **rows, cascade=cascade)
        if dry_run:
            call.report(plan, _show_dry_run)
            return
        check_plan(plan)
        refuse_protected(plan.holds, "erase", plan.held_rows)
        _show_plan(call.err, plan)
        if not background:
            suggest_background(call.err, plan.counts, plan.unlinked)
        call.confirm(wording.erase_question(plan) if plan.roots else None)
    erasure = call.trash.erase(
        table, **rows, cascade=cascade, by=by, reason=reason, scope=scope, expect=plan, background=background
    )
    if erasure.id and erasure.state.unfinished and not call.json:
        show_begun(call, "Erasing", f"rows of {table}", erasure.id)
    else:
        call.report(erasure, partial(_show_erased, with_counts=yes))
    if erasure.id:
        call.suggest("Receipt:", "show", erasure.id)


def _show_plan(out: Terminal, plan: Plan) -> None:
    views.show_plan(out, plan)
    _show_missing(out, plan.missing)
    if plan.deletions:
        out.line(f"This includes rows in the trash, from {wording.deletions_named(plan.deletions)}.")
    views.show_uncovered(out, plan.uncovered)
    views.show_unblanked(out, plan.staying)


def _show_dry_run(out: Terminal, plan: Plan) -> None:
    if plan.blockers:
        views.show_blocked(out, plan)
    if plan.holds or plan.held_rows:
        held = wording.listed(
            [*([wording.deletions_named(plan.holds)] if plan.holds else []), *map(str, plan.held_rows)]
        )
        out.line(("Blocked: ", "bold red"), f"a legal hold on {held} protects some of these rows.")
        out.line("Lift it with `reprieve release`, then erase.")
    if not (plan.blockers or plan.holds or plan.held_rows):
        _show_plan(out, plan)
        out.line(f"This would erase {wording.with_related(plan)} for good." if plan.roots else _NOTHING)


def _show_erased(out: Terminal, erasure: Erasure, *, with_counts: bool) -> None:
    if with_counts:
        views.show_counts(out, erasure.counts, (erasure.unlinked, views.UNLINKED), (erasure.kept, views.KEPT))
        views.show_staying(out, erasure.staying)
        _show_missing(out, erasure.missing)
    if erasure.id:
        blanked = f", and blanked {wording.summary(erasure.blanked)}" if erasure.blanked else ""
        destroyed = f"{wording.summary(erasure.counts)} for good{blanked}"
        if erasure.counts or not erasure.blanked:
            out.line(("Erased", "bold green"), f" {destroyed}.")
        else:
            out.line(("Erased", "bold green"), f" the personal values of {wording.summary(erasure.blanked)} for good.")
        views.show_unblanked(out, erasure.staying)
    else:
        out.line(_NOTHING)


def _show_missing(out: Terminal, missing: Sequence[RowRef]) -> None:
    if missing:
        out.line(f"Passed over, as there is no such row: {first_few(missing, separator='; ')}.")
