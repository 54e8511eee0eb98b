"""How counts, blockers and rows look, for every command that shows them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from reprieve.cli.terminal import Fit, Span, Terminal
from reprieve.core import wording
from reprieve.core.keys import exact_key
from reprieve.core.serialize import plain
from reprieve.graph import Rule
from reprieve.results import Blocker, Counts, Plan, Row, StayingRows, UncoveredColumns

LONGEST_VALUE = 500
SUMMARY_COLUMNS = 3
SUMMARY_WIDTH = 40
KEPT = "kept"
UNLINKED = "kept, but unlinked"


def show_counts(out: Terminal, counts: Counts, *others: tuple[Counts, str], notes: Mapping[str, str] = {}) -> None:
    """Show rows per table. Each of `others` is more rows, and the words for what happens to those instead."""
    rows: list[tuple[Span, ...]] = [
        (table, (f"{count:,}", "bold"), (notes.get(table, ""), "dim")) for table, count in counts.items()
    ]
    rows += [(table, f"{count:,}", (what, "yellow")) for rest, what in others for table, count in rest.items()]
    if rows:
        out.table(rows, Fit.WRAP, Fit.NUMBER, Fit.WRAP)


def show_plan(out: Terminal, plan: Plan) -> None:
    """Show what a delete or an erase would take, and through which links."""
    links: dict[str, dict[str, None]] = {}
    for branch in plan.branches:
        if branch.rule is Rule.CASCADE and branch.count:
            links.setdefault(branch.table, {})[branch.link + " (owned)" * branch.owned] = None
    notes = {table: f"through {', '.join(names)}" for table, names in links.items()}
    show_counts(out, plan.counts, (plan.unlinked, UNLINKED), (plan.kept, KEPT), notes=notes)
    show_staying(out, plan.staying)


def show_staying(out: Terminal, staying: Sequence[StayingRows]) -> None:
    """Show what an erase reaches and does not destroy, and why."""
    if staying:
        out.line("What stays:")
    for rows in staying:
        blanked = f"with {wording.listed(rows.blanked)} blanked" if rows.blanked else "with nothing blanked"
        blanked = "unchanged" if rows.owned else blanked
        out.line((wording.rows_of(rows.count, rows.table), "bold"), f", {blanked}. ", (rows.why, "dim"), indent=2)


def show_unblanked(out: Terminal, staying: Iterable[StayingRows]) -> None:
    """Warn of the values that outlive an erase in rows that it was asked for."""
    for rows in (rows for rows in staying if rows.unblanked):
        out.line(("Not erased: ", "bold red"), wording.not_erased(rows))


def show_uncovered(out: Terminal, uncovered: Iterable[UncoveredColumns]) -> None:
    """Show an erase's advice on personal-looking columns."""
    for each in uncovered:
        problem = f"this leaves {', '.join(each.columns)} in {each.table}, which may be personal. {each.why}"
        out.line(("Advice: ", "yellow"), problem, " To cover that, add this to reprieve.toml, and install:")
        show_config(out, each.config)


def show_config(out: Terminal, config: str) -> None:
    """Show some TOML so that it can be pasted."""
    for line in config.splitlines():
        out.unbroken("    ", (line, "cyan"))


def show_blockers(out: Terminal, blockers: Iterable[Blocker]) -> None:
    """Show each link that is in the way, with a few of its rows."""
    for blocker in blockers:
        if blocker.cause:
            out.line(str(blocker), indent=2)
            continue
        rows = wording.rows_of(blocker.count, blocker.table)
        verb = "refers" if blocker.count == 1 else "refer"
        out.line((rows, "bold"), f" {verb} to {blocker.parent} through {blocker.link}", indent=2)
        for sample in blocker.samples:
            out.line((str(sample), "dim"), indent=4)
        if blocker.samples and blocker.count > len(blocker.samples):
            out.line((f"and {blocker.count - len(blocker.samples):,} more", "dim"), indent=4)
        if blocker.deleted:
            out.line(blocker.in_trash, indent=4)


def show_blocked(out: Terminal, plan: Plan) -> None:
    """Show why a plan cannot be carried out, and the ways out."""
    out.line(("Blocked: ", "bold red"), f"other rows still depend on {wording.subject_of(plan)}.")
    for remedy in dict.fromkeys(blocker.remedy for blocker in plan.blockers):
        show_blockers(out, (blocker for blocker in plan.blockers if blocker.remedy == remedy))
        out.line(remedy.replace(" (cascade=True)", ""))


def show_row_names(out: Terminal, rows: Iterable[Row]) -> None:
    """Show one line for each row: its key, its label or else its first values, and the rows that refer to it."""
    lines = (
        (exact_key(row.ref.key), row.ref.label or (first_values(row), "dim"), (_related(row), "dim")) for row in rows
    )
    out.table(lines, Fit.WHOLE, Fit.CLIP, Fit.WRAP)


def show_row_values(out: Terminal, rows: Iterable[Row]) -> None:
    """Show each row with all its columns, one to a line."""
    for row in rows:
        out.line()
        out.line((str(row.ref), "bold"))
        out.table((((name, "dim"), _value(value)) for name, value in row.values.items()), Fit.WHOLE, Fit.WRAP)


def first_values(row: Row) -> str:
    """Describe a row that has no label."""
    rest = [(name, value) for name, value in row.values.items() if name not in row.ref.key and value is not None]
    return ", ".join(f"{name}={_shortened(value, SUMMARY_WIDTH)}" for name, value in rest[:SUMMARY_COLUMNS])


def _related(row: Row) -> str:
    return ", ".join(wording.rows_of(count, link.rpartition(".")[0]) for link, count in row.related.items())


def _value(value: object) -> Span:
    return ("NULL", "dim") if value is None else _shortened(value, LONGEST_VALUE)


def _shortened(value: object, longest: int) -> str:
    text = str(plain(value))
    return text if len(text) <= longest else f"{text[:longest]}…"
