"""Show a delete's rows to the application's observer, which can have them taken a few tables at a time."""

from __future__ import annotations

from collections.abc import Sequence

from reprieve.core.observing import Verb
from reprieve.core.spool import Spool
from reprieve.errors import Refused
from reprieve.graph import reachable
from reprieve.sql.observing import observer_of
from reprieve.sql.observing.rows import Deleting, Values
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage.row_filters import RowFilter, disjoint
from reprieve.sql.verbs.delete.taking import Taker


def take_observed(taker: Taker, watched: list[str]) -> None:
    deleting = taker.deleting
    context = deleting.context
    context.joined = True  # The application's statements follow reprieve's, so its settings have to be undone.
    observer_of(context).deleting(_Deleting(taker, watched))
    taker.take(deleting.stores)
    for store in deleting.stores:
        for reference in context.schema.children(store):
            if not reference.keeps and any(rows.exists(context) for rows in deleting.children(reference)):
                raise Refused(
                    f"Code that ran during this delete made a row of {reference.child.name} refer to a row that was "
                    "being deleted, so nothing was. Have that code leave out the reference."
                )


class _Deleting(Deleting):
    def __init__(self, taker: Taker, watched: list[str]) -> None:
        self._taker, self._set = taker, taker.deleting
        super().__init__(self._set.context, Verb.DELETE, self._set.stores, watched)
        self.root_table = self._set.roots.store.name

    def filters(self, store: TableStore) -> list[RowFilter]:
        return disjoint(self._set.taken(store))

    def read_apart(self, columns: Sequence[str]) -> tuple[Spool[Values], Spool[Values]]:
        roots = self._set.roots
        others = [rows.outside(roots.filters) for rows in self.filters(roots.store)]
        return self._read(roots.filters, columns), self._read(others, columns)

    def taken_with(self, table: str) -> set[str]:
        schema, stores, moving = self.context.schema, self._set.stores, self._set.moving.stores
        groups = schema.moving_groups(moving)
        together = {store: group for group in groups for store in group}

        def not_later(store: TableStore) -> list[TableStore]:
            links = (link for link in schema.children(store) if link.child in stores)
            children = [link.child for link in links if link.link.needs_live_parent or {store, link.child} <= {*moving}]
            return [*children, *together.get(store, ())]

        return {store.name for store in reachable([self._store(table)], not_later)}

    def take(self, table: str) -> None:
        self._taker.take([self._store(name) for name in self.taken_with(table)])
