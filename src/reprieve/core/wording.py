"""English sentences about plans and deletions."""

import re
from collections.abc import Iterable

import inflection

from reprieve.core.nouns import singular_and_plural
from reprieve.results import Counts, Deletion, Plan, StayingRows

MOST_TABLES_NAMED = 2
EVENTS_WAITING = "Some events have not been acknowledged, and would be lost. Act on them with `reprieve events` first."


def counted(count: int, noun: str) -> str:
    """Return `1 row` or `1,200 rows`."""
    return f"{count:,} {inflection.singularize(noun) if count == 1 else inflection.pluralize(noun)}"


def rows_of(count: int, table: str, adjective: str = "") -> str:
    """Return `38 invoice lines` for a table named like an English noun, and `38 rows of t_2024` for any other."""
    name = inflection.underscore(table.rpartition(".")[2]).replace("_", " ")
    *first, last = name.split(" ")
    if re.fullmatch(r"([a-z]+ )*[a-z]{3,}", name) and (forms := singular_and_plural(last)):
        return " ".join(filter(None, (f"{count:,}", adjective, *first, forms[count != 1])))
    return f"{counted(count, f'{adjective} row'.strip())} of {table}"


def listed(items: Iterable[object]) -> str:
    """Return `a, b and c`."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def summary(counts: Counts) -> str:
    """Return `1 customer and 7 invoices`, or only a total when there are many tables."""
    return listed(_amounts(counts) or ["no rows"])


def deletions_named(ids: Iterable[int]) -> str:
    """Return `deletion 4` or `deletions 4 and 7`."""
    ids = tuple(ids)
    return f"deletion{'s' if len(ids) > 1 else ''} {listed(ids)}"


def subject_of(source: Plan | Deletion) -> str:
    """Name the rows that were asked for: `"Aiko"`, `invoice 5` or `3 customers`."""
    if isinstance(source, Plan):
        return source.subject if source.root else rows_of(source.roots, source.table)
    if source.label:
        return f'"{source.label}"'
    if source.key:
        return f"{source.table} {source.key}"
    return rows_of(source.roots, source.table) if source.roots else source.table


def with_related(source: Plan | Deletion) -> str:
    """Name the rows that were asked for and those that go with them: `"Aiko" and 14 related assignments`."""
    related = {**source.counts, source.table: source.counts.get(source.table, 0) - source.roots}
    return listed([subject_of(source), *_amounts(related, "related")])


def delete_question(plan: Plan) -> str:
    """Ask whether to carry out a delete."""
    return f"Delete {with_related(plan)}?"


def erase_question(plan: Plan) -> str:
    """Ask whether to carry out an erase."""
    return f"Erase {with_related(plan)}? This cannot be undone."


def not_erased(rows: StayingRows) -> str:
    """Say which values outlive an erase in the parents that stay for kept rows."""
    return (
        f"{listed(rows.unblanked)}, in the {rows_of(rows.count, rows.table)} that kept rows refer to. If that tells of "
        f"the person, add it to personal under [tables.{rows.table}], and run this erase again."
    )


def _amounts(counts: Counts, adjective: str = "") -> list[str]:
    counts = {table: count for table, count in counts.items() if count > 0}
    if len(counts) > MOST_TABLES_NAMED:
        return [f"{counted(sum(counts.values()), f'{adjective} row'.strip())} in {len(counts)} tables"]
    return [rows_of(count, table, adjective) for table, count in counts.items()]
