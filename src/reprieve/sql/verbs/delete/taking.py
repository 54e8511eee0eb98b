"""Write a delete: unlink, move children before their parents, and mark."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from typing import Any

from reprieve.errors import Refused
from reprieve.graph import Rule
from reprieve.results import Counts
from reprieve.sql.cascade.app_marks import as_deleted_by
from reprieve.sql.cascade.walk import is_cyclic
from reprieve.sql.dialects.values import raw
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import RecordKey, stored_keys
from reprieve.sql.storage import key_sets, pins, unlink
from reprieve.sql.storage.deletion_writer import DeletionWriter
from reprieve.sql.storage.noted_counts import NotedCounts
from reprieve.sql.storage.row_filters import RowFilter, referring
from reprieve.sql.verbs.delete.delete_set import DeleteSet


class Taker:
    """Takes the rows of a `DeleteSet`, of all its tables at once or of a few at a time.

    Pass `for_ledger` only if `noted_counts` will be given to the ledger, which then makes the check of the roots.
    """

    def __init__(self, deleting: DeleteSet, stamp: datetime, by: str | None, *, for_ledger: bool = False) -> None:
        self.deleting = deleting
        self._stamp, self._by, self._for_ledger = stamp, by, for_ledger
        self._writer: DeletionWriter | None = None
        self._left = set(deleting.stores)

    @property
    def counts(self) -> Counts:
        counts = self._writer.counts if self._writer else {}
        return {store.name: counts[store] for store in self.deleting.stores if counts.get(store)}

    def noted_counts(self) -> NotedCounts | None:
        """Return the counts as the server has them, if it has all. The ledger then need not wait for the writes."""
        if not (self._writer and self._writer.noted):
            return None
        deleting, notes = self.deleting, tuple([store.name if store else None for store in self._writer.noted])
        tables = tuple([store.name for store in deleting.stores])
        return NotedCounts(notes, tables, deleting.roots.live_count, lambda: self.counts)

    def take(self, stores: Collection[TableStore]) -> None:
        """Take the rows of those tables that have not had their turn. Their children must be among them, or gone."""
        deleting, due = self.deleting, self._left.intersection(stores)
        if not due:
            return
        self._left -= due
        with deleting.context.dialect.writing(deleting.context):
            writer = self._writer = self._writer or self._start()
            if moving := [store for store in deleting.moving.stores if store in due]:
                _move(deleting, writer, moving)
            writer.mark([rows for rows in deleting.marking.filters if rows.place.store in due])
            if not self._left:
                _require_taken(deleting, writer)

    def _start(self) -> DeletionWriter:
        deleting = self.deleting
        values = {store: _deleted_by(deleting, store, self._by) for store in deleting.stores}
        deleted_by = {store: value for store, value in values.items() if value is not None}
        writer = DeletionWriter(deleting.context, self._stamp, deleted_by)
        writer.noted = [] if self._for_ledger and deleting.context.sender.batches else None
        for reference in deleting.links(Rule.UNLINK):
            unlink.unlink(deleting.context, reference, deleting.targets(reference), deleting.taken(reference.child))
        return writer


def _move(deleting: DeleteSet, writer: DeletionWriter, stores: list[TableStore]) -> None:
    """Move some tables' rows, children first, and pin to them what was in the trash already."""
    context, schema, moving = deleting.context, deleting.context.schema, deleting.moving
    batches = [[rows for rows in moving.filters if rows.place.store in stores]]
    if not writer.can_share_statement(batches[0], "DELETE"):
        batches = []
        for group in reversed(schema.moving_groups(stores)):
            if is_cyclic(context, group):
                batches.append([moving[store.app_table].whole() for store in group])
            else:
                batches += [[rows] for rows in moving.filters_in(group[0].app_table)]
    infos = [store.info for store in stores]
    has_many = context.temporary or deleting.roots.key_set.size > key_sets.INLINE_ROWS
    unchecked = context.dialect.removing_many_parents(context, infos) if has_many else nullcontext()
    with context.dialect.relaxed_foreign_keys(context), unchecked:
        for filters in batches:
            links = (link for rows in filters for link in schema.parents(rows.place.store))
            parents = {link: rows for link in links for rows in deleting.with_moving_parent(link)}
            writer.move(filters, parents, deleting.marking.stores)
    pins.pin(context, earlier_children(deleting, stores))


def earlier_children(deleting: DeleteSet, stores: list[TableStore]) -> Iterator[RowFilter]:
    """Select the rows in the trash, and the unlink records, that refer to the rows which leave these tables."""
    for store in stores:
        children = (each for each in deleting.context.schema.children(store) if each.child.record)
        for reference, place in stored_keys(store, children):
            if not isinstance(reference, RecordKey):  # `DeletionWriter.move` pins those.
                yield referring(reference, place, deleting.moving[store.app_table].targets(reference))


def _deleted_by(deleting: DeleteSet, store: TableStore, by: str | None) -> Any:
    """Return `by` as a value for the table's `deleted_by`, or None if it does not fit or names no row that stays."""
    if by is None or not store.deleted_by:
        return None
    context, column = deleting.context, store.info.columns[store.deleted_by]
    if (value := as_deleted_by(store, by)) is None:
        return None
    filled = (rows.narrowed(lambda row: row[column.name].is_not(None)) for rows in deleting.taken(store))
    if store.adopted and any(rows.exists(context) for rows in filled):  # A restore could not give those values back.
        return None
    for reference in context.schema.parents(store):
        if reference.names_deleter:
            app_table = reference.parent.app_table
            named = RowFilter.where(app_table, partial(reference.finds, {column.name: raw(value)}))
            context.execute(context.share(reference.parent, named.select(app_table[reference.link.parent_columns[0]])))
            if not named.live.outside(deleting.moving.filters_in(app_table)).exists(context):
                return None
    return value


def _require_taken(deleting: DeleteSet, writer: DeletionWriter) -> None:
    """Refuse to report a delete that a trigger, rule or row policy has quietly cut short."""
    roots = deleting.roots
    kept = [roots.store] if not writer.noted and writer.counts[roots.store] < roots.live_count else []
    for reached, event in ((deleting.marking, "UPDATE"), (deleting.moving, "DELETE")):
        intercepted = (rows for rows in reached.filters if rows.place.store.info.intercepts(event))
        kept += [rows.place.store for rows in intercepted if rows.live.exists(deleting.context)]
    if kept:
        raise Refused(
            f"Some rows of {kept[0].name} were not deleted, so nothing was. A trigger, rule or row policy "
            "kept them, or their key is NULL. Let this user delete and update them."
        )
