"""Which of the rows that an erase reaches are the person's own, and so belong in an export.

The people are the rows of the table that the export begins in. So its other rows are other people's, as are those of
any account table. So is a row that refers to other people and not to this one, such as a comment on the person's post.
"""

from __future__ import annotations

from collections.abc import Mapping

from reprieve.core.wording import listed, rows_of
from reprieve.errors import Refused
from reprieve.graph import Graph, Link, Rule


def followed(link: Link, cascade: bool) -> bool:
    """Tell whether an export follows a link. One that config sets to restrict only forbids destroying."""
    return link.rule is Rule.CASCADE or (cascade and link.rule is Rule.RESTRICT)


def leads_to_people(graph: Graph, link: Link, people: str) -> bool:
    """Tell whether a link's children are people themselves, in an export that begins in the table `people`."""
    return link.child == people or graph.tables[link.child].account


def require_complete(unreached: Mapping[Link, int]) -> None:
    """Refuse an export that would lack the person's rows behind some restricting links."""
    if named := [f"{rows_of(rows, link.child)} (through {link.name})" for link, rows in unreached.items() if rows]:
        raise Refused(
            f"The export would lack {listed(named)}. Add --cascade (cascade=True) to follow such links. "
            "If a table's rows are other people, set account = true for it in reprieve.toml."
        )
