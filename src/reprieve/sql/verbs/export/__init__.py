"""Read all that is held about a person, from one snapshot and without writing."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, nullcontext

import sqlalchemy as sa

from reprieve.core.collector import Collector, Rows
from reprieve.core.masking import is_masked
from reprieve.core.requests import ExportRequest
from reprieve.results import Deletion
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.values import RAW, Expression, inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage import ledger
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.erase.scrubbing import entries_rooted_in
from reprieve.sql.verbs.export.export_set import ExportSet

_FIRST_PAGE, _LONGEST_PAGE = 20, 2_000
_PAGE_BYTES = 500_000
_MOST_SORTED = 10_000


def export(runner: Runner, request: ExportRequest, collector: Collector) -> None:
    reader = copy.copy(runner)
    reader.reads_snapshot = True
    reader.run(lambda context: _export(context, request, collector))


def _export(context: VerbContext, request: ExportRequest, collector: Collector) -> None:
    exporting = ExportSet(context, request)
    try:
        _collect(exporting, collector, escaping=False)
    except sa.exc.OperationalError as error:  # Such text is rare, and being ready for it slows the reading of all.
        if not context.dialect.is_undecodable(error.orig):
            raise
        _collect(exporting, collector, escaping=True)


def _collect(exporting: ExportSet, collector: Collector, *, escaping: bool) -> None:
    context, graph = exporting.context, exporting.context.schema.graph
    collector.start()
    collector.withheld = exporting.withheld()
    decoding = context.dialect.escaping(context.connection) if escaping else nullcontext()
    with context.dialect.reading_all_rows(context), decoding:
        for store, filters in exporting.own.items():
            former = _former_columns(context, store, filters)
            sources = {**{name: name for name in store.info.columns}, **former}
            masked = {stored: name for stored, name in sources.items() if is_masked(graph, store.name, name)}
            shown = [stored for stored in sources if stored not in masked]
            in_order = (
                sum(rows.size for rows in (*exporting.reached, *exporting.own_kept) if rows.place.store is store)
                <= _MOST_SORTED
            )
            with closing(_pages(context, filters, shown, in_order)) as pages:
                collector.add_table(store.name, _titles(store, shown, former), pages, dict.fromkeys(masked.values()))
        for entry in _entries(exporting):
            collector.add_deletion(graph, entry)


def _former_columns(context: VerbContext, store: TableStore, filters: Sequence[RowFilter]) -> dict[str, str]:
    """Find the trash's columns with values from before a migration. Each is given with the name that it had."""
    if not store.record:
        return {}
    known = {name: name for name in store.record.retired if name not in store.info.columns}
    known |= {change.kept_in: change.column for change in store.record.changes if change.kept_in}
    trash = context.schema.reflected.internal[store.record.trash].columns

    def has_values(stored: str) -> bool:
        moved = (rows for rows in filters if rows.place.moved)
        return any(rows.narrowed(lambda row: _value(row, stored).is_not(None)).exists(context) for rows in moved)

    return {stored: name for stored, name in known.items() if stored in trash and has_values(stored)}


def _titles(store: TableStore, shown: Sequence[str], former: dict[str, str]) -> list[str]:
    titles: list[str] = []
    for stored in shown:
        title = former.get(stored, stored)
        while stored in former and (title in titles or title in store.info.columns):
            title += " (former)"
        titles.append(title)
    return titles


def _value(place: Place, name: str) -> Expression:
    if name in place.store.info.columns:
        return place[name]
    return sa.column(sa.quoted_name(name, True), RAW) if place.moved else sa.null()


def _pages(context: VerbContext, filters: Sequence[RowFilter], names: Sequence[str], in_order: bool) -> Generator[Rows]:
    """Stream the rows, in pages whose length follows the size of the rows so far."""
    for rows in filters:
        place = rows.place
        deleted = sa.case((place.deleted, inline(1)), else_=inline(0))
        select = rows.select(*(_value(place, name) for name in names), deleted)
        select = select.order_by(*place.identity) if in_order and place.store.key else select
        wide = [at for at, name in enumerate(names) if _may_be_long(place.store, name)]
        with context.execute(select.execution_options(stream_results=True)) as result:
            length = _FIRST_PAGE
            while page := result.fetchmany(length):
                yield page
                length = _next_length(page, wide)
        context.dialect.close_cursor(context.connection)


def _may_be_long(store: TableStore, name: str) -> bool:
    column = store.info.columns.get(name)
    return column is None or column.kind in (Kind.TEXT, Kind.BYTES, Kind.OTHER)


def _next_length(page: Rows, wide: Sequence[int]) -> int:
    sample = page[:: len(page) // _FIRST_PAGE or 1]
    size = sum(len(str(row[at])) for row in sample for at in wide) // len(sample) + 20 * len(page[0])
    return max(1, min(_PAGE_BYTES // size, 4 * len(page), _LONGEST_PAGE))


def _entries(exporting: ExportSet) -> Iterator[Deletion]:
    """Yield the ledger's entries that are about these rows and no others: by their roots, or by all that they hold."""
    context, entries = exporting.context, ledger.table(exporting.context).c
    own_roots = Counter(
        entry for rows in (exporting.reached, exporting.own_kept) for entry in entries_rooted_in(exporting, rows)
    )
    whole = {
        each.id for stamp, each in exporting.deletions.items() if exporting.by_stamp[stamp] == Counter(each.counts)
    }
    for ids in chunks(sorted({*own_roots, *filter(None, whole)})):
        for row in context.execute(
            ledger.select_entries(context).where(entries.id.in_(ids)).order_by(entries.id)
        ).all():
            # All that a deletion still holds may be the person's, though it was made for a parent that is not.
            is_own = own_roots[row.id] == row.roots or (
                row.id in whole and exporting.by_stamp[row.stamp][row.root_table] == row.roots
            )
            if is_own:
                yield ledger.to_deletion(context, row)
