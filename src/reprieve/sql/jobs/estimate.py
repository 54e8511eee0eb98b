"""Guess how many rows a job will take, from a few rows of each table, since counting them could take minutes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter

from reprieve.sql.cascade.rows import Rows, count_up_to
from reprieve.sql.cascade.walk import groups_of
from reprieve.sql.dialects.values import inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.row_filters import RowFilter

_SAMPLE = 100
_LEVELS = 8
_MOST_COUNTED = 20_000
_MOST_COUNTED_WITHOUT_STATISTICS = 3_000_000


def estimate(
    context: VerbContext,
    roots: RowFilter,
    root_count: int | None,
    tables: Sequence[TableStore],
    cascades: Callable[[Reference], bool],
) -> int | None:
    """`roots` selects some or all of them. A table that several links lead to counts by the one with the most rows."""
    totals: dict[TableStore, float] = {}
    samples: dict[TableStore, Rows] = {}
    with context.without_locks():
        for store in (store for group in groups_of(context, tables) for store in group):
            ways = [(roots, root_count or _size(context, roots), 1.0)] if store is roots.place.store else []
            for link in (each for each in context.schema.parents(store) if cascades(each) and each.parent in samples):
                parents = samples[link.parent]
                for rows in parents.children(link, [store.app_table]):
                    ways.append((rows, _size(context, rows), totals[link.parent] / parents.size))
            if any(size is None for _, size, _ in ways):
                return None
            if ways:
                totals[store], rows = max((((size or 0) * times, at) for at, size, times in ways), key=itemgetter(0))
                sample = Rows(context, store.app_table, exact=False)
                if store.key and context.schema.children(store) and sample.read(rows, _SAMPLE):
                    samples[store] = sample
                    for link in (each for each in context.schema.children(store) if each.child is store):
                        totals[store] += _descendants(sample, link, totals[store]) if cascades(link) else 0
    return round(sum(totals.values()))


def _descendants(sample: Rows, link: Reference, rows: float) -> float:
    """Guess how many rows of its own table are in the first levels below so many, and add some to their sample."""
    total, level = 0.0, sample.key_set
    for _ in range(_LEVELS):
        if not level:
            break
        (children,) = sample.children(link, [sample.place], level)
        rows *= (_size(sample.context, children.within(sample.unseen())) or 0) / level.size
        total, level = total + rows, sample.read(children, _SAMPLE)
    return total


def _size(context: VerbContext, rows: RowFilter) -> int | None:
    if (counted := count_up_to(context, rows, _MOST_COUNTED)) < _MOST_COUNTED:
        return counted
    if (planned := context.dialect.planned_rows(context, rows.select(inline(1)))) is not None:
        return max(planned, counted)
    counted = count_up_to(context, rows, _MOST_COUNTED_WITHOUT_STATISTICS)
    return counted if counted < _MOST_COUNTED_WITHOUT_STATISTICS else None
