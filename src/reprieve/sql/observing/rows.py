"""A verb's rows as an observer sees them: by table, in chunks, and with values as the driver has them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NoReturn

import sqlalchemy as sa

from reprieve.core.observing import Verb
from reprieve.core.spool import Spool
from reprieve.sql.cascade.roots import Key, with_keys
from reprieve.sql.cascade.walk import RowSet, both_places
from reprieve.sql.dialects.values import RAW, STAMP, Stamp, raw
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage.key_sets import ListedKeys
from reprieve.sql.storage.row_filters import RowFilter, all_rows

Values = dict[str, Any]
CHUNK = 500
_NO_LIMIT = 2**62


class VerbRows(ABC):
    """`tables` may have rows, parents first, and the observer has asked to see those that are `watched`."""

    def __init__(self, context: VerbContext, verb: Verb, stores: Iterable[TableStore], watched: list[str]) -> None:
        self.context = context
        self.verb = verb
        self.tables = [store.name for store in stores]
        self.watched = watched

    @abstractmethod
    def filters(self, store: TableStore) -> list[RowFilter]:
        """Select a table's rows, each once."""

    def has(self, table: str) -> bool:
        return any(rows.exists(self.context) for rows in self.filters(self._store(table)))

    def read(self, table: str, columns: Sequence[str] | None = None) -> Spool[Values]:
        """Read some columns, or all, of a table's rows."""
        return self._read(self.filters(self._store(table)), columns)

    def find(self, table: str, keys: Sequence[Key]) -> list[Values]:
        """Read those of a table's rows that have one of a few keys."""
        filters = [with_keys(rows.place, keys).within(rows) for rows in self.filters(self._store(table))]
        return [row for chunk in self._read(filters, None) for row in chunk]

    def deleted_together(self, table: str, columns: Sequence[str]) -> Iterator[Spool[Values]]:
        """For each deletion that has some of a table's rows, read all the rows of that table that it has."""
        store = self._store(table)
        places = [place for place in both_places(store) if place.keeps_deleted]
        for stamps in self.stamps_by_deletion(store):
            yield self._read([RowFilter.where(place, partial(_has_stamp, stamps)) for place in places], columns)

    def stamps_by_deletion(self, store: TableStore) -> list[set[Stamp]]:
        """For each deletion that has some of a table's rows, return the stamps that its rows have at this moment."""
        deleted = (rows for rows in self.filters(store) if rows.place.keeps_deleted)
        selects = [rows.select(rows.place.stamp).where(rows.place.deleted).distinct() for rows in deleted]
        return [{stamp} for stamp in {stamp for select in selects for (stamp,) in self.context.execute(select)}]

    def lasting_name(self, table: str) -> str:
        """Return a name for a table that stays the same when the table is renamed."""
        record = self._store(table).record
        assert record
        return record.storage

    def _store(self, table: str) -> TableStore:
        return self.context.schema.stores.get(table) or self.context.store(table)

    def _read(self, filters: Sequence[RowFilter], columns: Sequence[str] | None) -> Spool[Values]:
        """Read to the end before the observer runs statements of its own. Each place's rows come in key order."""
        spool = Spool[Values]()
        for place in dict.fromkeys(rows.place for rows in filters):
            names = list(place.store.info.columns if columns is None else columns)
            selects = [
                self.context.current(rows.select(*place.columns(names))) for rows in filters if rows.place is place
            ]
            select: Any = selects[0] if len(selects) == 1 else sa.union_all(*(sa.select(s.subquery()) for s in selects))
            order = [select.selected_columns[names.index(name)] for name in place.store.key if name in names]
            found = self.context.stream(select.order_by(*order), page=CHUNK)
            while chunk := [dict(zip(names, row, strict=True)) for row in islice(found, CHUNK)]:
                spool.append(chunk)
        return spool


class Deleting(VerbRows):
    """The live rows that a delete is about to take."""

    root_table: str

    @abstractmethod
    def read_apart(self, columns: Sequence[str]) -> tuple[Spool[Values], Spool[Values]]:
        """Read the rows that the call named, and the other rows of their table."""

    @abstractmethod
    def taken_with(self, table: str) -> set[str]:
        """Name a table and those whose rows have to be taken before its own, or at the same moment."""

    @abstractmethod
    def take(self, table: str) -> None:
        """Take the rows of the tables that `taken_with` names, and unlink the rows that stay."""


class Returning(VerbRows):
    """The deleted rows that a restore is about to make live."""

    @abstractmethod
    def add(self, table: str, keys: Sequence[Key]) -> None:
        """Add those of some deleted rows that were deleted along with a row that was asked for."""

    @abstractmethod
    def wait_for(self, table: str, key: Key, message: str, waiting: Sequence[Key]) -> NoReturn:
        """Refuse the restore until a deleted row is restored, which `with_parents` then does.

        A partial restore leaves the rows of that table that are `waiting`, and shows the others again.
        """

    def rewrite(self, table: str, changes: Mapping[Key, Values]) -> None:
        """Give some rows, by key, other values to return with."""
        for rows in self.filters(self._store(table)):
            for key, values in changes.items() if changes and rows.exists(self.context) else ():
                row = with_keys(rows.place, [key]).within(rows)
                self.context.execute(row.update({name: raw(value) for name, value in values.items()}))


class Destroying(VerbRows):
    """The rows that a purge or an erase is about to destroy. Only an erase has live ones."""

    def __init__(self, rows: RowSet, verb: Verb, watched: list[str]) -> None:
        super().__init__(rows.context, verb, rows.stores, watched)
        self._rows = rows

    def filters(self, store: TableStore) -> list[RowFilter]:
        return [rows for rows in self._rows.filters if rows.place.store is store]

    def has_live(self, table: str) -> bool:
        return any(rows.exists(self.context) for rows in self._live(table))

    def read_live(self, table: str, columns: Sequence[str]) -> Spool[Values]:
        return self._read(self._live(table), columns)

    def _live(self, table: str) -> list[RowFilter]:
        return [rows.live for rows in self.filters(self._store(table)) if not rows.place.moved]


class Erasing(Destroying):
    """Rows that an erase has found. What is added to them goes into the set that it has `reached`."""

    def __init__(self, rows: RowSet, reached: RowSet, watched: list[str]) -> None:
        super().__init__(rows, Verb.ERASE, watched)
        self._reached = reached
        self.added = False

    def shared(self, table: str, column: str, values: Sequence[Any]) -> list[Values]:
        """Read a column of the rows, live or deleted, that have one of a few values there and are not being erased."""
        places = both_places(self._store(table))
        others = [_among(place, column, values).narrowed(self._rows.lacks) for place in places]
        return [row for chunk in self._read(others, [column]) for row in chunk]

    def add(
        self, table: str, where: Mapping[str, Sequence[Any]], column: str, chunks: Callable[[], Iterator[list[Any]]]
    ) -> None:
        """Add a table's rows, live or deleted, that have one of the values of `where` and a `column` among `chunks`."""
        store = self._store(table)
        self.context.schema.require_matching_trash([store])
        for place in both_places(store):
            candidates = all_rows(place)
            for name, values in where.items():
                candidates = candidates.within(_among(place, name, values))
            for values in chunks() if candidates.exists(self.context) else ():
                # With a limit their keys are read, and make one filter however many chunks there are.
                self._reached.add(_among(place, column, values).within(candidates), _NO_LIMIT)
                self.added = True


def _has_stamp(stamps: set[Stamp], row: Place) -> Any:
    return sa.or_(*(row.stamp == sa.literal(stamp, STAMP) for stamp in stamps))


def _among(place: Place, column: str, values: Sequence[Any]) -> RowFilter:
    keys = ListedKeys([[value] for value in values], (RAW,))
    return RowFilter.matching(place, keys, lambda row: [row[column]], ("among", column))
