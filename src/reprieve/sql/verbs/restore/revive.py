"""Make the returning rows live: put back, unpin, relink, unmark."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

import sqlalchemy as sa

from reprieve.errors import Conflict, RestoreRefused
from reprieve.results import Counts, EventKind
from reprieve.sql.cascade.app_marks import marked_by_app
from reprieve.sql.cascade.walk import groups_of
from reprieve.sql.dialects.sending import Answer
from reprieve.sql.dialects.values import equal, inline
from reprieve.sql.schema.places import MarkingTable, Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import app_triggers, outbox, unlink
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter, parents_of, referring
from reprieve.sql.verbs.restore.reinsert import reinsert
from reprieve.sql.verbs.restore.restore_set import RestoreSet

RecordsToRelink = tuple[Reference, RowFilter]
"""A link, and those of its unlink records whose parents are returning."""


def revive(restoring: RestoreSet, marked_children: Counter[TableStore]) -> tuple[Counts, Counts]:
    """Return the rows made live, and the other live rows that got a reference back."""
    context = restoring.context
    stores = [store for group in groups_of(context, +restoring.counts + marked_children) for store in group]
    moved = [store for store in stores if store in restoring.moved]
    for store in moved:
        if store.adopted and (values := restoring.without_deleter(store.trash)):
            context.execute(restoring.revived(store.trash).update(values))
    _report(restoring, stores)
    count_inserted = reinsert(restoring, moved) if moved else dict[TableStore, int]
    restoring.unpin(moved)
    relinked = _relink(restoring, _parents_to_relink(restoring, stores, moved), restoring.records_due)
    counts = Counter[str]()
    emptied, unmarked = {}, {}
    for store in stores:  # Every write is sent before a count is looked at, which saves round trips.
        emptied[store] = _empty_trash(restoring, store.trash) if store in moved else None
        unmarked[store] = [_unmark(restoring, app_table) for app_table in store.marked_places]
    inserted = count_inserted()
    for store, left in emptied.items():
        if left and left.count != inserted[store]:
            raise _not_restored_error(store)
        counts[store.name] = inserted.get(store, 0) - marked_children[store] + sum(map(sum, unmarked[store]))
    return dict(+counts), relinked


def _report(restoring: RestoreSet, stores: Sequence[TableStore]) -> None:
    """Write the events. Rows of several deletions have one stamp by now, so theirs name no deletion."""
    stamp = next(iter(restoring.sources)) if len(restoring.sources) == 1 else None
    for store in stores:
        for place in store.places if outbox.reported_columns(restoring.context, store) else ():
            outbox.report(restoring.context, EventKind.RESTORED, restoring.revived(place), stamp)


def _empty_trash(restoring: RestoreSet, trash: Place) -> Answer:
    context = restoring.context
    return context.change(
        context.cached(("empty", trash), lambda: sa.delete(trash.source).where(restoring.includes(trash)))
    )


def _unmark(restoring: RestoreSet, app_table: MarkingTable) -> Sequence[int]:
    context, store = restoring.context, app_table.store
    also = restoring.without_deleter(app_table) if store.adopted else {}
    unmark = context.cached(
        None if also else ("unmark", app_table),
        lambda: context.dialect.together([app_table.unmark(restoring.stamp, also)]),
    )
    count = app_triggers.write(context, [store], "UPDATE", lambda: unmark(context, {}), RestoreRefused)
    if store.info.intercepts("UPDATE") and restoring.rows(app_table).exists(context):
        raise _not_restored_error(store)
    return count


def _not_restored_error(store: TableStore) -> RestoreRefused:
    return RestoreRefused(
        f"Some rows of {store.name} did not come back, so none did. A trigger, rule or row policy kept them out. "
        "Let this user insert and update them."
    )


def relink_to_unmarked(restoring: RestoreSet, tables: Iterable[str]) -> Counts:
    """Give back the references to rows of these tables that other code has taken out of their deletion."""
    context, found = restoring.context, []
    for store in (context.schema.stores[name] for name in tables):
        for reference in _recording_links(restoring, store):
            records = RowFilter.where(reference.child.unlinks, reference.applies)
            parents = next(parents_of(context, reference, records))
            freed = [parents.live, *([marked_by_app(context, parents)] if store.adopted else [])]
            found += [(reference, rows) for rows in freed if rows.count(context, lock=True)]
    return _relink(restoring, found)


def _parents_to_relink(
    restoring: RestoreSet, stores: Sequence[TableStore], moved: Sequence[TableStore]
) -> Iterator[tuple[Reference, RowFilter]]:
    """Yield the returning rows that may be referred to again: the live ones, and those that the application marked."""
    context = restoring.context
    for store in stores:
        revived = [restoring.revived(place) for place in store.places if store in moved or place is store.app_table]
        for reference in context.schema.parents(store):
            for rows in revived if reference.keeps_unlink_records and reference.names_deleter else ():
                unlink.forget(context, reference, rows)  # A live row was deleted by no one.
        if store.adopted and store in moved:
            revived.append(restoring.app_marks(store))
        yield from product(_recording_links(restoring, store), revived)
    for rows in restoring.wanted.emptied or ():
        freed = [rows.live, *([marked_by_app(context, rows)] if rows.place.store.adopted else [])]
        yield from product(_recording_links(restoring, rows.place.store), freed)


def _recording_links(restoring: RestoreSet, store: TableStore) -> list[Reference]:
    """Return the links to a table that have unlink records."""
    context = restoring.context
    links = (each for each in context.schema.pinned(store) if each not in restoring.relinks_later)
    return [each for each in links if each.keeps_unlink_records and unlink.has_records(context, each)]


def _relink(
    restoring: RestoreSet, returned: Iterable[tuple[Reference, RowFilter]], also: Iterable[RecordsToRelink] = ()
) -> Counts:
    """Give back the references to some rows, and count the rows that were live all along and get one."""
    context = restoring.context
    due: dict[TableStore, list[RecordsToRelink]] = defaultdict(list)
    for reference, records in also:
        due[reference.child].append((reference, records))
    for reference, rows in returned:
        select = context.current(columns_of(reference.targets(rows.place)).where(rows.condition))
        parents = KeySet(context).fill(select)
        records = referring(reference, reference.child.unlinks, parents.keys())
        if parents.size and records.exists(context):
            due[reference.child].append((reference, records))
    counts = {child.name: _count_relinked(restoring, child, links) for child, links in due.items()}
    for reference, records in (each for links in due.values() for each in links):
        _refuse_duplicates(restoring, reference, records)
        unlink.relink(context, reference, records)
    return {name: count for name, count in counts.items() if count}


def _count_relinked(restoring: RestoreSet, store: TableStore, links: list[RecordsToRelink]) -> int:
    app_table, trash = store.app_table, store.trash
    same_row = equal(trash.columns(store.key), app_table.identity)
    returning = sa.exists().where(same_row, trash.stamp == restoring.stamp).correlate(app_table.source)
    parts = [
        sa.select(*app_table.identity).where(unlink.still_unlinked(*each, app_table), app_table.live, ~returning)
        for each in links
    ]
    return restoring.count_relinked(store, sa.union(*parts).subquery())


def _refuse_duplicates(restoring: RestoreSet, reference: Reference, due: RowFilter) -> None:
    """Name the two rows if both once had the same parent through a one-to-one link."""
    context, store, linking = restoring.context, reference.child, set(reference.link.columns)
    app_table, records = store.app_table, store.unlinks
    for index in store.info.indexes:
        names = [name for name in index.columns if name in store.info.columns]
        if not (index.unique and linking <= set(names) and len(names) == len(index.columns)):
            continue
        values = [(records if name in linking else app_table)[name] for name in names]
        covered = sa.or_(app_table.live, restoring.includes(app_table)) if index.predicate else sa.true()
        rows = sa.and_(
            unlink.still_unlinked(reference, due, app_table), covered, *(value.is_not(None) for value in values)
        )
        twice = sa.select(*values).where(rows).group_by(*values).having(sa.func.count() > inline(1)).limit(1)
        if (index.predicate is None or app_table.keeps_deleted) and (found := context.execute(twice).first()):
            same = equal(values, [sa.literal(value, column.type) for value, column in zip(found, values, strict=True)])
            pair = context.execute(sa.select(*app_table.columns(store.naming)).where(rows, same).limit(2))
            row, other = map(store.ref, pair)
            raise Conflict(row, other, names)
