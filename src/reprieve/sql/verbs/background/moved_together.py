"""Help a job through rows that moved to the trash together with their parents.

Where a link's index is partial it leaves those rows out, so finding one parent's children means reading the whole
deletion. A job that did so in every batch would take time in proportion to the square of its size.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from reprieve.results import Deletion
from reprieve.sql.cascade.walk import RowSet, groups_of, is_cyclic
from reprieve.sql.dialects.values import STAMP, Condition, finds_a_row, inline, is_false
from reprieve.sql.jobs.descent import Descent, tables_below
from reprieve.sql.jobs.opened import Opened
from reprieve.sql.jobs.portions import Source
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.row_filters import RowFilter

_ROWS_READ_FOR_ONE_TAKEN = 4


def sources_from_below(job: Descent, opened: Opened) -> list[Source]:
    """List the rows that moved when an opened row did, by table, children first. Not all need be below that row.

    Their stamp's index finds a few at a time. Once they have gone, their parents have no children to be read.
    """
    context = job.context
    if not (opened.place.moved and context.dialect.supports_partial_indexes):
        return []
    move: Any = sa.literal(context.execute(opened.rows.select(opened.place.move)).scalar(), STAMP)
    tables = tables_below(context, opened.store, job.entry.cascade)
    groups = groups_of(context, sorted(tables, key=lambda store: store.name))
    return [
        Source(
            RowFilter.where(store.trash, lambda row: row.with_stamp(move)),
            next(link for link in context.schema.parents(store) if link.parent in tables and job.cascades(link)),
            moves=True,
        )
        for group in reversed(groups)
        for store in group
        if store.record and store is not opened.store and not is_cyclic(context, group)
    ]


def are_below(job: Descent, opened: Opened, rows: RowFilter) -> bool:
    """Tell whether some rows in the trash all descend from an opened row there. It does not try every way up."""
    schema, tables = job.context.schema, [opened.store]
    nearest: dict[TableStore, Reference] = {}
    for store in tables:  # It grows as tables are found, so each gets the link of its shortest way up.
        for link in filter(job.cascades, schema.children(store)):
            if link.child.record and link.child not in tables:
                tables.append(link.child)
                nearest[link.child] = link

    def through(link: Reference, row: Place) -> Condition:
        parent = link.parent.trash.alias()
        above = opened.rows.test(parent) if link.parent is opened.store else through(nearest[link.parent], parent)
        found = sa.select(inline(1)).where(link.applies(row), link.finds(row, parent), link.pinned_to(row, parent))
        return finds_a_row(found.where(above), parent.source)

    links = [link for link in schema.parents(rows.place.store) if link.parent in tables and job.cascades(link)]
    others = rows.narrowed(lambda row: is_false(sa.or_(sa.false(), *(through(link, row) for link in links))))
    return not others.exists(job.context)


def smallest_batch(source: Source, reached: RowSet, deletions: Iterable[Deletion]) -> int:
    """Return how many rows a batch like this one has to take, if it read whole deletions, for that to be worth it."""
    context = reached.context
    if not context.dialect.supports_partial_indexes:
        return 0
    links = {link for rows in reached if rows.place.moved for link in context.schema.children(rows.place.store)}
    links |= {source.link} if source.link and source.parent_in_trash else set()
    read = (
        each.counts.get(link.child.name, 0) for each in deletions for link in links if link.parent.name in each.counts
    )
    return sum(read) // _ROWS_READ_FOR_ONE_TAKEN
