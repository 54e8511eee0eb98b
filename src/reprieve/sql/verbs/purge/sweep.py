"""Destroy one batch of the due rows, children first."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import sqlalchemy as sa

from reprieve.core.observing import Verb
from reprieve.results import EventKind
from reprieve.sql.cascade.rows import links_to
from reprieve.sql.cascade.walk import Route, RowSet, groups_of, is_cyclic
from reprieve.sql.dialects.statements import savepoint
from reprieve.sql.dialects.values import Condition, inline
from reprieve.sql.observing import watched
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.keeping import staying_tables
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage import outbox
from reprieve.sql.storage.row_filters import RowFilter, Test, compare_rows
from reprieve.sql.storage.unlink import records_naming
from reprieve.sql.verbs.blanking import clear_kept_references, clearable_links
from reprieve.sql.verbs.destroy import RowsKept, clear, destroy, with_children
from reprieve.sql.verbs.purge.blanked_parents import leave_needed
from reprieve.sql.verbs.purge.due import Due, DueRows
from reprieve.sql.verbs.purge.failures import require_purgeable
from reprieve.sql.verbs.purge.obstacles import blocking_links, find_stuck

MOST_LAYERS = 20
"""How many layers of childless rows one batch takes off a cycle of tables before it takes what is left together."""


Cursor: TypeAlias = tuple[Any, ...]
"""A row's values in the order of the index."""


@dataclass(frozen=True)
class KeyRange:
    """The rows of a stamp index beyond `after`, up to and including `end`. None leaves that side open.

    Where a server keeps deleted index entries for a while, each batch is told where the last one ended.
    """

    order: Sequence[str] = ()
    after: Cursor | None = None
    end: Cursor | None = None

    @classmethod
    def find(
        cls, context: VerbContext, rows: RowFilter, order: Sequence[str], after: Cursor | None, size: int
    ) -> KeyRange:
        """Return the range that has the next `size` of `rows`."""
        columns = rows.place.columns(order)
        select = cls(order, after).of(rows).select(*columns).order_by(*columns)
        end = context.execute(select.offset(inline(size - 1)).limit(inline(1))).first()
        return cls(order, after, end and tuple(end))

    def of(self, rows: RowFilter) -> RowFilter:
        return rows.narrowed(self._has) if self.after or self.end else rows

    def _has(self, place: Place) -> Condition:
        columns = place.columns(self.order)
        return sa.and_(
            compare_rows(columns, self.after, operator.gt, operator.gt) if self.after else sa.true(),
            compare_rows(columns, self.end, operator.lt, operator.le) if self.end else sa.true(),
        )


@dataclass(frozen=True)
class SweepProgress:
    """How far earlier batches came: the steps that are `done`, and `cursors` into the places that are not."""

    done: frozenset[Hashable] = frozenset()
    cursors: Mapping[Hashable, Cursor] = field(default_factory=dict)


class Sweep:
    """Destroys up to `room` rows. `large` says that the rows may take more batches than this one."""

    def __init__(self, due: Due, due_rows: DueRows, room: int, progress: SweepProgress, *, large: bool = True) -> None:
        self.due = due
        self.context = due.context
        self.attempt = due.attempt
        self.due_rows = due_rows
        self.room = room
        self.large = large
        self.done = set(progress.done)
        self.cursors = dict(progress.cursors)
        self.counts = Counter[str]()
        self.blanked = Counter[str]()
        self._written: dict[TableStore, None] = {}

    @property
    def progress(self) -> SweepProgress:
        return SweepProgress(frozenset(self.done), self.cursors)

    def run(self, stores: Sequence[TableStore], missing: Sequence[Place] = ()) -> bool:
        """Tell whether all that can go has gone."""
        context = self.context
        require_purgeable(context, stores)
        for place in missing:
            self.attempt.table = place.store.name
            if not self._once(self._empty, "rows", place):
                return False
        with context.dialect.writing(context):
            finished = all(map(self._sweep, reversed(groups_of(context, stores))))
        if (
            self._written
        ):  # Only now do reprieve's locks keep out a new foreign key, whose cascade a rollback can still undo.
            context.verify(with_children(context, self._written))
        return finished

    def _sweep(self, group: list[TableStore]) -> bool:
        self.attempt.table = group[0].name
        places, cyclic = [place for store in group for place in reversed(store.places)], is_cyclic(self.context, group)
        linked = [place for place in places if cyclic and any(blocking_links(self.context, self.due_rows, place))]
        for place in places:
            if place not in linked and not self._once(self._destroy_in_ranges, "rows", place):
                return False
        steps = [(self._destroy_leaves, "leaves"), (self._destroy_cycles, "cycles")] if linked else []
        if not all(self._once(step, name, *linked) for step, name in steps):
            return False
        staying = [store.app_table for store in group if store in staying_tables(self.context.schema)]
        return not staying or self.due_rows.are_blanked or self._once(self._leave_needed, "needed", *staying)

    def _leave_needed(self, *places: Place) -> bool:
        """Of the rows that are left, make blanked parents of those that kept rows need."""
        blanked = leave_needed(self.due, self.due_rows, [place.store for place in places], self.room)
        self._written |= dict.fromkeys(place.store for place in places if blanked)
        self.blanked += blanked
        self.room -= blanked.total()
        return self.room > 0

    def _once(self, step: Callable[..., bool], name: str, *places: Place) -> bool:
        """Run a step unless an earlier batch finished it, and tell whether it is finished now."""
        key = (name, *((place.store.name, place.moved) for place in places))
        if key not in self.done and self.room > 0 and step(*places):
            self.done.add(key)
        return key in self.done

    def _empty(self, place: Place) -> bool:
        due = RowFilter.where(place, self.due_rows.find)
        statement = place.delete_some(due.condition, self.room)
        if outbox.reported_columns(self.context, place.store):  # With no key, nothing could say which were taken.
            outbox.report(self.context, EventKind.DESTROYED, due)
            statement = due.delete()
        self._add_destroyed(Counter({place.store.name: self.context.count(statement)}))
        return self.room > 0

    def _destroy_in_ranges(self, place: Place) -> bool:
        room, key, key_range = self.room, (place.store.name, place.moved), KeyRange()
        if self.large and (order := place.stamp_order):
            key_range = KeyRange.find(self.context, self.due_rows.at(place), order, self.cursors.get(key), room)
        taken = last = self._take(place, key_range)
        # A trigger that keeps some rows makes a full batch look like the last one.
        while last and self.room > 0 and not place.moved and place.store.info.intercepts("DELETE"):
            taken += (last := self._take(place, key_range))
        if key_range.end is None:
            return self.room > 0
        if self.room > 0 or taken == room:  # Otherwise unlink records have used up the room.
            self.cursors[key] = key_range.end
        return False

    def _destroy_leaves(self, *places: Place) -> bool:
        """Destroy the rows of a cycle that have no children, layer by layer."""
        for _ in itertools.count() if self.context.dialect.cascades_recurse(self.context) else range(MOST_LAYERS):
            if not sum(self._take(place, KeyRange()) for place in places if self.room > 0):
                break
        return self.room > 0

    def _take(self, place: Place, key_range: KeyRange) -> int:
        """Destroy due rows that nothing refers to, and return how many."""
        context, store = self.context, place.store
        needs = list(blocking_links(context, self.due_rows, place))
        free = key_range.of(self.due_rows.at(place))
        if needs:
            free = free.narrowed(lambda row: sa.and_(*(~blocking.needs(row) for blocking in needs)))
        if (
            clearable_links(context, [store])
            or watched(context, Verb.PURGE, [store])
            or outbox.reported_columns(context, store)
        ):
            return self._take_locked(free)
        if place.moved:  # Nothing can come to refer to a row in the trash, so it needs no lock.
            if needs:
                dropped = self._drop_records(free)
            else:  # Then the records of every key range can go first, and need not be looked for again.
                dropped = self._once(lambda _: self._drop_records(self.due_rows.at(place)), "records", place)
            return self._delete(free) if dropped else 0
        if links_to(context, store) or any(records_naming(context, free)):
            return self._take_locked(free)
        deleted = self._delete(free)
        if deleted and any(records_naming(context, free)):  # A delete has just unlinked some of them.
            raise context.concurrent_change_error()
        return deleted

    def _delete(self, free: RowFilter) -> int:
        place = free.place
        deleted = self.context.count(place.delete_some(free.condition, self.room, self.due_rows.still(place)))
        if deleted and not place.moved:
            self._written[place.store] = None
        return self._add_destroyed(Counter({place.store.name: deleted}))

    def _take_locked(self, free: RowFilter) -> int:
        to_destroy = RowSet(self.context)
        to_destroy.add(free, self.room)
        if not to_destroy.size:
            return 0
        if self._is_needed(to_destroy):
            raise self.context.concurrent_change_error()
        room = self.room
        if not self._drop_records(to_destroy[free.place].whole()):
            return 0
        self.room = room
        return self._destroy(to_destroy, partly=True)

    def _drop_records(self, rows: RowFilter) -> bool:
        """Drop the unlink records that name some rows, and tell whether there is room left."""
        for records in records_naming(self.context, rows):
            if self.room > 0:
                self.room -= self.context.count(records.place.delete_some(records.condition, self.room))
        return self.room > 0

    def _destroy_cycles(self, *places: Place) -> bool:
        """Destroy rows that refer to each other. They go together, even if that makes the batch larger."""
        context, group = self.context, list(dict.fromkeys(place.store for place in places))
        stuck: RowSet | None = None
        while self.room > 0:
            to_destroy = self._cycle_rows(group, places, stuck.lacks if stuck else lambda _: sa.true())
            if self._is_needed(to_destroy):
                if stuck:
                    raise context.concurrent_change_error()
                stuck = find_stuck(context, self.due_rows, group)
                continue
            destroyed = 0
            with suppress(RowsKept), savepoint(context.connection, "cycle"):
                destroyed = self._destroy(to_destroy) if to_destroy.size else 0
            if not destroyed:
                return True
        return False

    def _cycle_rows(self, group: list[TableStore], places: Sequence[Place], can_go: Test) -> RowSet:
        """Take some due rows that `can_go`, and all such rows of the cycle that refer to them."""
        to_destroy, due = RowSet(self.context), self.due_rows
        for place in places:
            if not to_destroy.size:
                to_destroy.add(due.at(place).narrowed(can_go), max(self.room // len(group), 1))
        route = Route(
            None,
            lambda link: link.parent in group and link.child in group and not link.names_deleter,
            lambda _, rows: rows.narrowed(due.test).narrowed(can_go),
        )
        to_destroy.descend(route)
        return to_destroy

    def _is_needed(self, to_destroy: RowSet) -> bool:
        """Look again, now that the rows are locked, for others that refer to them."""
        return any(
            rows.narrowed(partial(blocking.needs, stays=to_destroy.lacks)).exists(self.context)
            for rows in to_destroy.filters
            for blocking in blocking_links(self.context, self.due_rows, rows.place)
        )

    def _destroy(self, to_destroy: RowSet, *, partly: bool = False) -> int:
        self._written |= dict.fromkeys(to_destroy.stores)
        for store in to_destroy.stores:
            for reference in (each for each in self.context.schema.children(store) if each.names_deleter):
                clear(to_destroy, reference)
        clear_kept_references(to_destroy, to_destroy)
        return self._add_destroyed(destroy(to_destroy, Verb.PURGE, partly=partly))

    def _add_destroyed(self, counts: Counter[str]) -> int:
        self.counts += counts
        self.room -= counts.total()
        return counts.total()
