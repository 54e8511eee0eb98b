"""Pin rows to an opened parent before it moves, so that they need not be written again when it does.

Key tracking and other deletes do not follow such pins. So at least one child in the trash, the witness, keeps a true
pin. It tells the job if its parent is removed, is deleted by another call, or is replaced by a row with the same key.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

import sqlalchemy as sa

from reprieve.errors import Refused
from reprieve.graph import Rule
from reprieve.results import RowRef, State
from reprieve.sql.cascade.roots import with_keys
from reprieve.sql.dialects.values import GONE, STAMP, Condition, Stamp, as_time, inline
from reprieve.sql.jobs.opened import Opened
from reprieve.sql.jobs.portions import Source
from reprieve.sql.jobs.stored_values import decode, encode
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import RecordKey, Reference, stored_keys
from reprieve.sql.storage import ledger, pins
from reprieve.sql.storage.key_sets import ListedKeys, columns_of
from reprieve.sql.storage.row_filters import RowFilter, prepared, referring

_JOB = sa.bindparam("reprieve_job", type_=STAMP)


class KeyChanged(Refused):
    def __init__(self, opened: Opened) -> None:
        row = RowRef(opened.store.name, dict(zip(opened.store.key, decode(opened.record.keys[0]), strict=False)))
        super().__init__(
            f"The key of {row} was changed while its children were being deleted, and those in the trash cannot "
            "follow. Change it back, or restore this deletion with --partial, which leaves them in the trash."
        )


def current_targets(context: VerbContext, rows: RowFilter) -> dict[str, list[object]]:
    """Read, by link number, what the children of one row refer to."""
    links = _links(context, rows.place.store)

    def build() -> sa.Executable:
        return columns_of([inline(1), *(at for link in links for at in link.targets(rows.place))]).where(rows.condition)

    found = iter(context.execute(*prepared(context, "all targets", [rows], build)).first() or ())
    present = next(found, None)
    return {str(link.number): encode([next(found) for _ in link.pairs]) for link in links} if present else {}


class PinsAhead:
    """The pins of one job, whose rows have `stamp`."""

    def __init__(self, context: VerbContext, stamp: datetime) -> None:
        self.context, self.stamp = context, stamp
        context.parameters[_JOB.key] = stamp

    def children_to_pin(self, opened: Iterable[Opened]) -> dict[Reference, RowFilter]:
        """Select, for each link, the rows in their tables that are to be pinned ahead when they move."""
        parents = [each for each in opened if each.record.witness is not None]
        links = {link for each in parents for link in _links(self.context, each.store) if link.link.needs_live_parent}
        return {
            link: referring(link, link.child.app_table, _targets(link, [p for p in parents if p.store is link.parent]))
            for link in links
        }

    def sources(self, opened: Opened) -> Iterator[Source]:
        """Yield what is in reprieve's own tables and has yet to be pinned ahead."""
        for link, place in self._pinned_places(opened):
            if place is link.child.trash and link.link.rule is Rule.UNLINK:
                continue
            rows = referring(link, place, _targets(link, [opened]))
            if place is link.child.trash and link.number == opened.record.witness:
                yield Source(_own(rows), link, whole_subtrees=False, spare=1)
                rows = rows.narrowed(lambda row: row.stamp != _JOB, "not the job's")
            yield Source(rows, link, whole_subtrees=False)

    def pin(self, link: Reference, rows: RowFilter) -> None:
        self.context.execute(rows.update({str(link.pin_in(rows.place)): _JOB}))

    def find_witness(self, opened: Opened, tables: Sequence[TableStore]) -> None:
        """Look for one among the rows of these tables that the job has moved."""
        for link in _links(self.context, opened.store):
            if link.child in tables and link.link.needs_live_parent and self._has_witness(opened, link):
                opened.record.witness = link.number
                return

    def true_pin(self, opened: Opened) -> Stamp | None:
        """Return what the pins to an opened row should be, which is None while it is the same row in its table."""
        context, record = self.context, opened.record
        link = next((each for each in _links(context, opened.store) if each.number == record.witness), None)
        witnessed = bool(link and self._has_witness(opened, link))
        if not witnessed and link and (pin := self._told_by_witness(opened, link)):
            return pin
        since = as_time(record.since or self.stamp)
        moves = [] if witnessed else [move for move in self._moves_of(opened) if as_time(move) >= since]
        if moves:
            return min(moves, key=as_time)
        if opened.exists:
            now = current_targets(context, opened.rows)
            if any(
                now.get(number, values) != values and None not in values for number, values in record.targets.items()
            ):
                raise KeyChanged(opened)
            record.targets, record.witness = now or record.targets, record.witness if witnessed else None
            return None
        if link and not witnessed:
            raise KeyChanged(opened)
        return GONE

    def make_true(self, opened: Opened, pin: Stamp | None, *, but_own: bool = False) -> None:
        """Give all that was pinned ahead to an opened row its `true_pin`, or all but the job's own rows."""
        for link, place in self._pinned_places(opened):
            name = str(link.pin_in(place))
            filters = list(self._pinned_to(opened, link, place, self.stamp))
            if but_own and place is link.child.trash:
                filters = [filters[0].narrowed(lambda row: row.stamp != _JOB)]
            if pin is not None and not opened.exists:  # On MySQL, a cascade removes a row without firing a trigger.
                filters.append(referring(link, place, _targets(link, [opened])))
            for rows in filters:
                value = None if pin is None else sa.literal(pin, STAMP)
                self.context.execute(pins.record_parent_gone(rows) if pin == GONE else rows.update({name: value}))

    def unpin(self, opened: Opened, returning: Callable[[Place], Condition]) -> None:
        """Do as `make_true` for some rows that are about to return, while the opened row stays opened."""
        for link in _links(self.context, opened.store):
            trash = link.child.trash
            rows = RowFilter.where(trash, returning).within(self._pinned(opened, link, trash, self.stamp))
            self.context.execute(rows.update({link.pin: None}))

    def taken_children(self, opened: Opened, pin: Stamp | None) -> Iterator[RowFilter]:
        """Select the job's rows whose parent is an opened row, once their pins are true."""
        for link in (each for each in _links(self.context, opened.store) if each.link.needs_live_parent):
            if pin is None:
                yield from map(_own, opened.children(link, link.child.places))
            else:
                yield from map(_own, self._pinned_to(opened, link, link.child.trash, pin))

    def _pinned_places(self, opened: Opened) -> list[tuple[Reference, Place]]:
        found = stored_keys(opened.store, _links(self.context, opened.store)) if opened.record.moves else ()
        return [(link, place) for link, place in found if not isinstance(link, RecordKey)]

    def _pinned(self, opened: Opened, link: Reference, place: Place, pin: Stamp) -> RowFilter:
        targets = _targets(link, [opened])
        keys = ListedKeys([[*row, pin] for row in targets.rows], (*targets.types, STAMP))
        return referring(link, place, keys, moved=True)

    def _pinned_to(self, opened: Opened, link: Reference, place: Place, pin: Stamp) -> Iterator[RowFilter]:
        """Select the rows with a pin to an opened row, by each index that finds some."""
        rows = self._pinned(opened, link, place, pin)
        yield rows.narrowed(link.indexed)
        if link.has_partial_index(place) and pin == self.stamp:
            left_out = RowFilter.where(place, lambda row: row.with_stamp(_JOB)).within(rows)
            left_out.via = link
            yield left_out

    def _has_witness(self, opened: Opened, link: Reference) -> bool:
        with self.context.without_locks():
            return _own(referring(link, link.child.trash, _targets(link, [opened]))).exists(self.context)

    def _told_by_witness(self, opened: Opened, link: Reference) -> Stamp | None:
        """Return the pin that the witness has been given, unless it is that of a job which is pinning ahead too."""
        trash = link.child.trash
        rows = RowFilter.matching(trash, _targets(link, [opened]), link.values, link).narrowed(link.applies)
        pin = trash[link.pin]
        select = _own(rows.narrowed(link.indexed)).select(pin).where(pin != _JOB).distinct()
        found = set(self.context.execute(select).scalars())
        if moves := found.intersection(self._moves_of(opened)):
            return max(moves, key=as_time)  # type: ignore[no-any-return]
        entries = ledger.by_stamp(self.context, found)
        return GONE if any(at not in entries or entries[at].state is not State.DELETING for at in found) else None

    def _moves_of(self, opened: Opened) -> Sequence[Stamp]:
        trash, key = opened.store.trash, decode(opened.record.keys[0])
        return self.context.execute(with_keys(trash, [key]).select(trash.move)).scalars().all()


def _links(context: VerbContext, store: TableStore) -> list[Reference]:
    return [each for each in context.schema.children(store) if each.number is not None and each.child.record]


def _targets(link: Reference, parents: Sequence[Opened]) -> ListedKeys:
    rows = (decode(each.record.targets.get(str(link.number), [None])) for each in parents)
    types = tuple(each.type for each in link.targets(link.parent.app_table))
    return ListedKeys([row for row in rows if None not in row], types)


def _own(rows: RowFilter) -> RowFilter:
    return rows.narrowed(lambda row: row.stamp == _JOB, "the job's")
