"""Take rows from among the live ones: mark them where they are, or move them to the trash."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from reprieve.results import EventKind
from reprieve.sql.dialects.base import PreparedWrites
from reprieve.sql.dialects.statements import Transfer
from reprieve.sql.dialects.values import RAW, Expression, raw
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import app_triggers, outbox
from reprieve.sql.storage.pins import NEW_STAMP, pin_own_records
from reprieve.sql.storage.row_filters import RowFilter, prepared

_BY = sa.bindparam("reprieve_by", type_=RAW)


@dataclass
class DeletionWriter:
    """The writes of one deletion. `deleted_by` has the value for each table's column of that name, if there is one."""

    context: VerbContext
    stamp: datetime
    deleted_by: Mapping[TableStore, Any]
    noted: list[TableStore | None] | None = None
    """For each count that the server has noted, the table if the rows were live. None unless it has noted them all."""
    _written: list[tuple[Sequence[TableStore | None], Sequence[int]]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.context.parameters[NEW_STAMP.key] = self.stamp

    @property
    def counts(self) -> Counter[TableStore]:
        """The rows that were live."""
        counts = Counter[TableStore]()
        for stores, numbers in self._written:
            for store, number in zip(stores, numbers, strict=True):
                if store:
                    counts[store] += number
        return counts

    def can_share_statement(self, filters: Sequence[RowFilter], event: str) -> bool:
        """Tell whether these rows can be written by one statement, which saves most of a small delete's time."""
        stores = {rows.place.store for rows in filters}
        return (
            self.context.dialect.supports_joint_writes
            and len(stores) == len(filters)
            and all(rows.form for rows in filters)
            and not any(store in self.deleted_by or store.info.intercepts(event) for store in stores)
        )

    def mark(self, filters: Sequence[RowFilter]) -> None:
        """Mark the live rows among these."""
        if filters and self.can_share_statement(filters, "UPDATE"):
            self._mark(filters)
            return
        for rows in filters:
            self._mark([rows])

    def move(
        self, filters: Sequence[RowFilter], parents: Mapping[Reference, RowFilter], marking: Collection[TableStore]
    ) -> None:
        """Move rows of different tables at once. Those that are marked already keep their stamps.

        `parents` tests, for each link, whether a row's parent moves too. `marking` are the tables in which this
        deletion marks rows.
        """
        context, stores = self.context, [rows.place.store for rows in filters]
        # A row that was reached through a link has a parent in this deletion, which moves unless it may be marked.
        certain = tuple(rows.via for rows in filters if rows.via and rows.via.parent not in marking)
        self._report(filters)
        parts = [(rows, live) for rows in filters for live in (True, False) if live or rows.place.keeps_deleted]
        note = self._next_note(filters, "DELETE")

        def build() -> PreparedWrites:
            transfers = [self._transfer(rows, live, parents, certain) for rows, live in parts]
            return context.dialect.transfer(transfers, note)

        if self.deleted_by.keys() & stores:
            step, parameters = build(), None
        else:
            purpose = "move", len(filters), certain, note
            step, parameters = prepared(context, purpose, [*filters, *parents.values()], build)
        moved = app_triggers.write(context, stores, "DELETE", partial(step, context, parameters or {}))
        self._count([rows.place.store if live else None for rows, live in parts], moved)
        for number, (rows, live) in enumerate(parts):
            if rows.place.store.unlinkable and moved[number]:
                pin_own_records(context, _arrived(rows, live))

    def _report(self, filters: Sequence[RowFilter]) -> None:
        for rows in filters:
            if outbox.reported_columns(self.context, rows.place.store):
                outbox.report(self.context, EventKind.DELETED, rows.live, self.stamp)

    def _mark(self, filters: Sequence[RowFilter]) -> None:
        context, stores = self.context, [rows.place.store for rows in filters]
        by, note = self.deleted_by.get(stores[0]), self._next_note(filters, "UPDATE")
        self._report(filters)

        def update(rows: RowFilter) -> sa.Update:
            app_table = rows.place
            values = app_table.stamped(NEW_STAMP) | ({} if by is None else {str(app_table.store.deleted_by): _BY})
            return app_table.update(values, subqueries=not rows.form).where(rows.live.condition)

        step, parameters = prepared(
            context,
            ("mark", by is None, note),
            filters,
            lambda: context.dialect.together([*map(update, filters)], note),
        )
        counts = app_triggers.write(
            context, stores, "UPDATE", partial(step, context, {**(parameters or {}), _BY.key: by})
        )
        self._count(stores, counts)

    def _next_note(self, filters: Sequence[RowFilter], event: str) -> int | None:
        if self.noted is not None and not self.can_share_statement(filters, event):
            self.noted = None
        return None if self.noted is None else len(self.noted)

    def _count(self, stores: Sequence[TableStore | None], counts: Sequence[int]) -> None:
        self._written.append((stores, counts))
        if self.noted is not None:
            self.noted += stores

    def _last_move(self, reference: Reference, row: Place) -> Expression | None:
        """Look up the parent of a kept row, which may have left for the trash before it."""
        if not (reference.keeps and reference.parent.record):
            return None
        parent = reference.parent.trash.alias()
        last = sa.select(sa.func.max(parent.move)).where(reference.finds(row, parent))
        return self.context.dialect.current(last).correlate_except(parent.source).scalar_subquery()

    def _transfer(
        self, rows: RowFilter, live: bool, parents: Mapping[Reference, RowFilter], certain: Collection[Reference]
    ) -> Transfer:
        app_table, store = rows.place, rows.place.store
        stamp = self.context.dialect.typed_stamp(NEW_STAMP)

        def pin(reference: Reference, row: Place) -> Expression | None:
            if reference in certain:
                return stamp
            moves = parents[reference].test(row) if reference in parents else None
            if reference.validated or reference is rows.via:
                return reference.first_pin(row, stamp, moves, None)
            parent = reference.parent.app_table.alias()
            found = sa.select(parent[reference.link.parent_columns[0]]).where(reference.finds(row, parent))
            stays = self.context.dialect.current(found).correlate_except(parent.source).exists()
            return reference.first_pin(row, stamp, moves, stays, self._last_move(reference, row))

        def values(source: sa.FromClause) -> dict[str, Expression]:
            row = app_table.over(source)
            copied = row.to_trash(stamp)
            if live and store in self.deleted_by:
                copied[str(store.deleted_by)] = raw(self.deleted_by[store])
            for reference in self.context.schema.parents(store):
                if reference.number is not None and (value := pin(reference, row)) is not None:
                    copied[reference.pin] = value
            return copied

        condition = sa.and_(rows.condition, app_table.live if live else app_table.deleted)
        return Transfer(app_table.source, condition, store.trash.source, values)


def _arrived(rows: RowFilter, live: bool) -> RowFilter:
    """Select the copies in the trash of rows that have just moved. Only those that were live have the new stamp."""
    trash = rows.place.store.trash
    if live:
        return RowFilter.where(trash, lambda row: row.with_stamp(NEW_STAMP), "new stamp")
    return RowFilter.where(trash, lambda row: row.move == NEW_STAMP, "new move").within(rows)
