"""list and show."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from typer import Argument, Option

from reprieve.cli import jobs, views
from reprieve.cli.invocation import Invocation
from reprieve.cli.options import PAGE, After, DeletionId, Limit, option_words
from reprieve.cli.terminal import Fit, Span, Terminal
from reprieve.cli.times import format_day, format_minute, format_moment, parse_moment
from reprieve.core import names, wording
from reprieve.core.serialize import plain
from reprieve.errors import UsageError
from reprieve.results import Deletion, Hold, Job, State

SAMPLE_ROWS = 5
ANY = "any"


def list_deletions(
    call: Invocation,
    table: Annotated[str | None, Option("--table", metavar="TABLE", help="Only those with rows of this table.")] = None,
    by: Annotated[str | None, Option(metavar="WHO", help="Only those made by this person.")] = None,
    scope: Annotated[str | None, Option(metavar="TENANT", help="Only those of this tenant.")] = None,
    search: Annotated[str | None, Option(metavar="TEXT", help="Only those whose label has these words.")] = None,
    since: Annotated[str | None, Option(metavar="WHEN", help="From a date, a local time or an age like 2h.")] = None,
    until: Annotated[str | None, Option(metavar="WHEN", help="Up to and including such a moment.")] = None,
    state: Annotated[
        str | None, Option("--state", metavar="STATE", help=f"{', '.join(State)} or {ANY}.", show_default="restorable")
    ] = None,
    held: Annotated[bool, Option("--held", help="Only those on legal hold, restored or not.")] = False,
    limit: Limit = PAGE,
    after: After = None,
) -> None:
    """List deletions, newest first.

    Example: reprieve list --table customer --since 2h
    """
    wanted = names.resolve(state or State.RESTORABLE, [*State, ANY], "state")
    page = call.trash.deletions(
        table=table,
        by=by,
        scope=scope,
        search=search,
        since=None if since is None else parse_moment(since),
        until=None if until is None else parse_moment(until, end=True),
        state=None if wanted == ANY else wanted,
        held=held,
        limit=limit,
        after=after,
    )
    filters = option_words(table=table, by=by, scope=scope, search=search, since=since, until=until, state=state)
    filters += ["--held"] * held
    if call.json:
        call.print_json({"deletions": page.items, "next": page.next})
    elif page:
        _show_ledger(call.out, page)
    else:
        call.out.line("No deletion matches." if filters or after else "The trash is empty.")
    if page.next:
        call.suggest("Older:", "list", *filters, *option_words(limit=limit, after=page.next))


def show(
    call: Invocation,
    deletion_id: DeletionId,
    table: Annotated[
        str | None, Argument(metavar="TABLE", help="Show this table's rows with all their values.")
    ] = None,
    limit: Annotated[
        int | None, Option(metavar="N", help="Rows per table.", show_default=f"{SAMPLE_ROWS}, or {PAGE} of one table")
    ] = None,
    after: After = None,
) -> None:
    """Show one deletion and the rows that it holds.

    Example: reprieve show 1

    Example: reprieve show 1 invoice
    """
    if after is not None and table is None:
        raise UsageError("--after pages through one table. Name the table after the id.")
    deletion, holds = call.trash.deletion(deletion_id), call.trash.holds(deletion_id)
    if table is not None:
        chosen, size = [call.trash.graph().table(table).name], PAGE
    else:
        chosen, size = list(deletion.counts) if deletion.state is State.RESTORABLE else [], SAMPLE_ROWS
    size = size if limit is None else limit
    pages = {name: call.trash.rows(deletion_id, name, limit=size, after=after) for name in chosen}
    job = call.trash.job(deletion_id) if deletion.state.unfinished else None
    if call.json:
        rows = {name: page.items for name, page in pages.items()}
        cursors = {name: page.next for name, page in pages.items() if page.next}
        call.print_json({**plain(deletion), "holds": holds, "job": job, "rows": rows, "next": cursors})
        return
    _show_deletion(call.out, deletion, holds, job)
    if not pages:
        call.out.line()
        views.show_counts(call.out, deletion.counts)
    for name, page in pages.items():
        call.out.line()
        call.out.line((wording.rows_of(deletion.counts.get(name, 0), name), "bold"))
        if table is None:
            views.show_row_names(call.out, page)
        else:
            views.show_row_values(call.out, page)
        if page.next:
            paging = option_words(limit=limit, after=page.next) if table else []
            call.suggest("  More:", "show", deletion_id, name, *paging)


def _show_ledger(out: Terminal, deletions: Sequence[Deletion]) -> None:
    columns: dict[tuple[str, Fit], list[Span]] = {
        ("ID", Fit.NUMBER): [("-" if entry.id is None else str(entry.id), "bold") for entry in deletions],
        ("Deleted", Fit.WHOLE): [format_minute(entry.stamp) if entry.stamp else "" for entry in deletions],
        ("What", Fit.CLIP): [_title(entry) for entry in deletions],
        ("Rows", Fit.NUMBER): [f"{sum(entry.counts.values()):,}" for entry in deletions],
        ("By", Fit.MINOR): [entry.by or "" for entry in deletions],
        ("Scope", Fit.MINOR): [entry.scope or "" for entry in deletions],
        ("Lacks", Fit.MINOR): [", ".join(entry.lacks) for entry in deletions],
        ("Purge", Fit.WHOLE): [_purge_cell(entry) for entry in deletions],
    }
    filled = {column: cells for column, cells in columns.items() if any(cells)}
    titles, fits = zip(*filled, strict=True)
    out.table(zip(*filled.values(), strict=True), *fits, titles=titles)
    if any(entry.id is None for entry in deletions):
        out.line(("Rows with no ID were marked by other code. Restore them by table and key.", "dim"))


def _title(deletion: Deletion) -> str:
    if deletion.label:
        return " ".join(filter(None, (deletion.table, deletion.key, f'"{deletion.label}"')))
    return wording.subject_of(deletion)


def _purge_cell(deletion: Deletion) -> Span:
    if deletion.state.unfinished:
        return deletion.state, "bold yellow"
    if deletion.state is not State.RESTORABLE:
        return (f"{deletion.state}, on hold", "yellow") if deletion.hold else (deletion.state, "dim")
    if deletion.hold:
        return "on hold", "yellow"
    return format_day(deletion.purge_at) if deletion.purge_at else ""


def _describe_hold(hold: Hold) -> str:
    def event(verb: str, time: datetime | None, by: str | None) -> str:
        return f"{verb} {format_minute(time)}" + (f" by {by}" if by else "") if time else ""

    events = event("placed", hold.placed_at, hold.placed_by), event("lifted", hold.released_at, hold.released_by)
    return ", ".join(filter(None, (hold.reason, *events)))


def _show_deletion(out: Terminal, deletion: Deletion, holds: Sequence[Hold], job: Job | None) -> None:
    out.line((f"Deletion {deletion.id}", "bold"), f": {_title(deletion)}")
    due = deletion.purge_at if deletion.state is State.RESTORABLE else None
    facts = {
        "State": f"{deletion.state} on {format_moment(deletion.closed_at)}" if deletion.closed_at else deletion.state,
        "Done": job and ", ".join(filter(None, (jobs.rows_done(job), jobs.outlook(job)))),
        "Stopped because": job and job.stopped_because,
        "Deleted": deletion.stamp and format_moment(deletion.stamp),
        "By": deletion.by,
        "Reason": deletion.reason,
        "Scope": deletion.scope,
        "Where": deletion.where,
        "Cascade": "followed restricting links" if deletion.cascade else None,
        "Unlinked": wording.summary(deletion.unlinked) if deletion.unlinked else None,
        "Lacks": ", ".join(deletion.lacks),
        "Restored by": deletion.restored_by,
        **{f"Legal hold {hold.number}": _describe_hold(hold) for hold in holds},
        "Purge": due and format_moment(due) + (", once released" if deletion.hold else ""),
    }
    out.table((((name, "dim"), value) for name, value in facts.items() if value), Fit.WHOLE, Fit.WRAP)
