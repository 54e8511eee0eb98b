"""Show a restore's rows to the application's observer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NoReturn

from reprieve.core.observing import Verb
from reprieve.core.partial import Obstruction
from reprieve.errors import Conflict, ParentDeleted, RestoreRefused
from reprieve.results import Obstacle, RowRef
from reprieve.sql.cascade.roots import Key, NamedRow, read_named, with_keys
from reprieve.sql.cascade.walk import groups_of
from reprieve.sql.dialects.values import Stamp
from reprieve.sql.observing import observer_of, watched
from reprieve.sql.observing.rows import Returning
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage import ledger
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.restore.leaving import CannotReturn
from reprieve.sql.verbs.restore.restore_set import RestoreSet
from reprieve.sql.verbs.restore.wanted import RowsByKey


def let_observer_add_rows(restoring: RestoreSet) -> None:
    if restoring.taken and (rows := _returning(restoring)):
        observer_of(restoring.context).gathering(rows)


def show_to_observer(restoring: RestoreSet) -> Callable[[], None] | None:
    """Return what is to be called once the rows are live and reprieve has stopped writing."""
    rows = _returning(restoring)
    try:
        return observer_of(restoring.context).restoring(rows) if rows else None
    except Conflict as conflict:
        keys = [tuple(conflict.row.key.values())]
        raise CannotReturn(Obstruction.of(conflict), partial(_with_keys, restoring, conflict.row.table, keys)) from None


def _with_keys(restoring: RestoreSet, table: str, keys: Sequence[Key]) -> Iterator[RowFilter]:
    for place, chunk in product(restoring.context.store(table).places, chunks(keys)):
        yield with_keys(place, chunk).narrowed(restoring.includes)


def _returning(restoring: RestoreSet) -> Returning | None:
    context = restoring.context
    if not watched(context, Verb.RESTORE, restoring.stores):
        return None
    context.joined = True  # The application's statements follow reprieve's, so its settings have to be undone.
    return _Returning(restoring, [store for group in groups_of(context, restoring.stores) for store in group])


class _Returning(Returning):
    def __init__(self, restoring: RestoreSet, stores: list[TableStore]) -> None:
        super().__init__(restoring.context, Verb.RESTORE, stores, watched(restoring.context, Verb.RESTORE, stores))
        self._restoring = restoring

    def filters(self, store: TableStore) -> list[RowFilter]:
        return [self._restoring.revived(place) for place in store.places]

    def stamps_by_deletion(self, store: TableStore) -> list[set[Stamp]]:
        """The returning rows have been given one stamp, so those of different deletions can no longer be told apart."""
        sources = {stamp for stamp, counts in self._restoring.taken.items() if counts[store.name]}
        if len(sources) > 1:
            raise RestoreRefused(f"These rows of {store.name} cannot return together. Restore one deletion at a time.")
        return [{*sources, self._restoring.value}]

    def add(self, table: str, keys: Sequence[Key]) -> None:
        groups = defaultdict(list)
        for row in self._deleted(table, keys):
            if row.stamp in self._restoring.taken:
                groups[row.place, row.stamp].append(row.identity)
        for (place, stamp), identities in groups.items():
            self._restoring.take_with_descendants(RowsByKey(place, stamp, identities))

    def wait_for(self, table: str, key: Key, message: str, waiting: Sequence[Key]) -> NoReturn:
        latest = self._deleted(table, [key])[:1]
        entries = ledger.by_stamp(self.context, [row.stamp for row in latest if row.stamp]).values()
        ids = [entry.id for entry in entries if entry.id]
        store, rows = self._store(table), partial(_with_keys, self._restoring, table, waiting)
        row = RowRef(table, dict(zip(store.key, waiting[0], strict=True)))
        if not latest:
            parent = RowRef(table, dict(zip(store.key, key, strict=True)))
            gone = RestoreRefused(f"{message} It is not in the trash either. Put {parent} back, then restore again.")
            raise CannotReturn(Obstruction(Obstacle.PARENT_GONE, gone, table, (), row), rows)
        remedy = f"Restore {f'deletion {ids[0]}' if ids else 'it'} first, or add --with-parents (with_parents=True)."
        refusal = ParentDeleted(f"{message} {remedy}", ids, latest[0].ref)
        raise CannotReturn(Obstruction(Obstacle.PARENT_DELETED, refusal, table, (), row), rows)

    def _deleted(self, table: str, keys: Sequence[Key]) -> list[NamedRow]:
        found = (read_named(self.context, with_keys(place, keys)) for place in self._store(table).places)
        return [row for rows in found for row in rows if row.stamp is not None]
