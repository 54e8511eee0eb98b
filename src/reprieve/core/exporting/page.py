"""The page of an export, for the person that it is about. It has no script, and loads nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from html import escape
from typing import Any

import inflection

from reprieve.core.exporting.cells import as_text
from reprieve.core.wording import counted, listed
from reprieve.results import Export

MOST_ROWS = 500
"""Of each table. A browser would be slow to open many more, and nobody would read them."""
_LONGEST_CELL = 2_000
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Your data</title>
<style>
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; margin: 2rem }
p { max-width: 45rem }
h2 { margin-top: 2.5rem }
div { overflow-x: auto }
table { border-collapse: collapse }
th, td { border: 1px solid #8886; padding: .3rem .6rem; text-align: start; vertical-align: top }
td { white-space: pre-wrap; overflow-wrap: break-word; max-width: 32rem; unicode-bidi: plaintext }
th, .deleted { background: #8882 }
</style>
<h1>Your data</h1>
"""


def opening(export: Export, files: Mapping[str, str]) -> str:
    """Return all that comes before the tables. `files` has each table's CSV file."""
    contents = (
        f'<li><a href="#{escape(files[table])}">{_heading(table)}</a>: {counted(rows, "record")}'
        + (f", {export.deleted[table]:,} deleted" if table in export.deleted else "")
        for table, rows in export.counts.items()
    )
    return (
        f"{_HEAD}<p>These records were held about you on {datetime.now(UTC):%Y-%m-%d at %H:%M} UTC. "
        "The folder <b>csv</b> has the same records for a spreadsheet, and <b>data.json</b> has them for a program."
        + ("<p>A record that is marked as deleted is no longer in use, but is still stored." if export.deleted else "")
        + f"\n<ul>{''.join(contents)}</ul>\n"
    )


def table_start(table: str, file: str, names: Sequence[str]) -> str:
    return f'<h2 id="{escape(file)}">{_heading(table)}</h2>\n{_header([*names, "Record is"])}'


def table_rows(rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """Each row has its plain values, and then whether it is deleted."""
    for *values, deleted in rows:
        start, state = ('<tr class="deleted">', "deleted") if deleted else ("<tr>", "in use")
        yield start + _cells([*values, state])


def table_end(rows: int, file: str) -> str:
    more = f'<p>These are the first {MOST_ROWS} of {rows:,}. <a href="{escape(file)}">{escape(file)}</a> has them all.'
    return f"</table></div>{more if rows > MOST_ROWS else ''}\n"


def closing(export: Export, deletions: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Yield what the ledger says, and what was left out."""
    if deletions:
        yield "<h2>What was noted when records were deleted</h2>\n"
        yield _header(["When", "Kind of record", "Name", "Chosen by", "Reason", "Now"])
        for entry in deletions:
            yield "<tr>" + _cells(entry[name] for name in ("stamp", "table", "label", "where", "reason", "state"))
        yield "</table></div>\n"
    if export.masked:
        yield "<h2>What is left out</h2>\n<p>Secrets, such as passwords, are left out for your safety.<ul>"
        yield from (f"<li>{_heading(table)}: {listed(map(_heading, names))}" for table, names in export.masked.items())
        yield "</ul>\n"


def _header(names: Iterable[str]) -> str:
    return f"<div><table><tr>{''.join(f'<th>{_heading(name)}' for name in names)}\n"


def _heading(name: str) -> str:
    words = inflection.underscore(as_text(name)).replace("_", " ").strip()
    return escape(words[:1].upper() + words[1:])


def _cells(values: Iterable[object]) -> str:
    return "".join(f"<td>{_cell(value)}" for value in values) + "\n"


def _cell(value: object) -> str:
    if type(value) in (int, float):
        return str(value)
    text = ("yes" if value else "no") if isinstance(value, bool) else as_text(value)
    return escape(text[:_LONGEST_CELL]) + ("<i>… (the rest is in data.json)</i>" if text[_LONGEST_CELL:] else "")
