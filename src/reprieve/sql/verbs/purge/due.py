"""Which rows are due: those of the ledger's old entries, and those that other code marked long ago.

The marks in a table that `has_unmanaged_marks` are never due, unless their rows can no longer leave the trash.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import compress
from typing import Any, TypeVar

import sqlalchemy as sa

from reprieve.core.requests import PurgeRequest
from reprieve.results import Origin, State
from reprieve.sql.cascade.app_marks import copied_stamp, is_recorded, marked_by_app
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import EARLIEST, GONE, STAMP, Condition, Expression, inline, sql_text
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage import ledger
from reprieve.sql.storage.expired_rows import FURTHEST_ZONE
from reprieve.sql.storage.key_sets import TABLES_PER_STATEMENT, chunks
from reprieve.sql.storage.row_filters import RowFilter, Test
from reprieve.sql.verbs.purge.adopted import entries_with_copied_stamps
from reprieve.sql.verbs.purge.failures import BatchAttempt, Failures, unpurgeable_tables
from reprieve.sql.verbs.purge.needed import NeededDeletions, holds_signature

Built = TypeVar("Built")

FIRST = sa.bindparam("reprieve_first", type_=STAMP)
LAST = sa.bindparam("reprieve_last", type_=STAMP)
"""The ends of the range of stamps that a batch works on. They are parameters, so that its statements are built once."""


@dataclass(frozen=True)
class DueRows:
    """Due rows, in any place. `find` and `test` are as in `RowFilter`; `still` confirms a found row cheaply.

    The rows of a deletion go on its date even if rows in the trash refer to them. One that other code marked
    waits for those rows, which could otherwise never be restored; `waits` selects such rows, if there are any.
    """

    find: Test
    test: Test
    still: Test
    waits: Test | None = None
    are_blanked: bool = False
    """They are blanked parents already."""

    def at(self, place: Place) -> RowFilter:
        return RowFilter(place, self.find, self.test)


def bound(stamp: Any) -> Expression:
    return sa.literal(stamp, STAMP)


class Due:
    """What a request covers at the time `now`, as conditions. `context` is set anew for each batch."""

    def __init__(self, context: VerbContext, request: PurgeRequest, now: datetime, failures: Failures) -> None:
        self.context = context
        self.request = request
        self.now = now
        self.ledger = ledger.table(context)
        self.entries = self.ledger.c
        schema = context.schema
        own_periods = any(schema.settings(name).retention is not None for name in schema.catalog.tables)
        names = schema.catalog.tables if request.older_than is None and own_periods else ()
        self._default = schema.retention_of(()) if request.older_than is None else request.older_than
        self._retention = {name: schema.retention_of([name]) for name in names}
        self._shortest = min(self._retention.values(), default=self._default)
        self._remembered: dict[Hashable, Any] = {}
        self.attempt = BatchAttempt()
        self.failures = failures
        refused = unpurgeable_tables(context) if request.deletion is None else {}
        self.causes = failures.causes | refused
        self.skipped = failures.tables | refused.keys()
        """The tables that purge cannot work on."""
        versions = [holds_signature(context, entries) for entries in (None, self.entries.stamp <= now)]
        self.has_row_holds = versions[0][0] > versions[0][1]
        """Whether a row has, or had, a hold of its own."""
        self.needed = NeededDeletions.find(context, self._kept_longer(), self.old(), self.has_row_holds)
        self._version = versions[self.needed.any_hold]
        self.failed = dict(failures.entries)
        """The entries that purge cannot work on, each with the table that is the cause."""
        self._pass_over_copied_stamps()

    def _pass_over_copied_stamps(self) -> None:
        context, due = self.context, sa.and_(self.is_open(), self.is_due())
        stores = [store for store in context.schema.installed if store.adopted and store.name not in self.skipped]
        stamp, counts, spans = self.entries.stamp, self.entries.counts, dict[str, tuple[datetime, datetime]]()
        select = sa.select(counts, sa.func.min(stamp), sa.func.max(stamp)).where(due)
        for text, first, last in context.stream(select.group_by(counts)) if stores else ():
            for name in json.loads(text):
                so_far = spans.get(name, (first, last))
                spans[name] = min(first, so_far[0]), max(last, so_far[1])
        for store in (store for store in stores if store.name in spans and self.has_trash(store)):
            if copied := list(entries_with_copied_stamps(context, store, due, *spans[store.name])):
                self.failed |= dict.fromkeys(copied, store.name)
                self.causes.setdefault(store.name, copied_stamp(store))

    def is_current(self, context: VerbContext) -> bool:
        """Tell whether it would be the same if it were made again in this transaction."""
        entries = self.entries.stamp <= self.now if self.needed.any_hold else None
        return context.schema is self.context.schema and holds_signature(context, entries) == self._version

    def remember(self, key: Hashable, build: Callable[[], Built]) -> Built:
        """Build something once for all the batches that need it: building can cost a third as much as a batch."""
        if key not in self._remembered:
            self._remembered[key] = build()
        built: Built = self._remembered[key]
        return built

    # The ledger

    def old(self) -> Condition:
        """Select the entries, in any state, that are old enough to purge, or the one that was asked for."""
        entries = self.entries
        if self.request.deletion is not None:
            return entries.id == self.request.deletion
        longer = sorted(((span, name) for name, span in self._retention.items() if span > self._shortest), reverse=True)
        cases = [(ledger.has_rows_in(self.context, name), self._cutoff(span)) for span, name in longer]
        return entries.stamp <= (sa.case(*cases, else_=self._cutoff()) if cases else self._cutoff())

    def _kept_longer(self) -> Condition | None:
        """Select the entries that are not due only because one of their tables asks for longer, if there can be any."""
        if self.request.deletion is not None or len(set(self._retention.values())) < 2:
            return None
        return sa.and_(self.entries.state == State.RESTORABLE.value, self.entries.stamp <= self._cutoff(), ~self.old())

    def is_open(self) -> Condition:
        return ledger.is_open(self.context)

    def is_due(self) -> Condition:
        """Test whether an entry is due, held or not. No index serves it, so the ledger is read by a range of stamps."""

        def build() -> Condition:
            old = sa.case((self.old(), inline(1)), else_=inline(0))
            begun = inline(1) if self.request.deletion is None else old
            states = {State.RESTORABLE.value: old, State.PURGING.value: begun}
            return sa.case(states, value=self.entries.state, else_=inline(0)) > inline(0)

        return self.remember("due", build)

    def chosen(self) -> Condition:
        """Test whether to purge an entry. One that an earlier run began is finished whatever its age."""

        def build() -> Condition:
            passed_over = self._is_among({*self.needed.by_retention, *self.failed})
            skipped = (ledger.has_rows_in(self.context, name) for name in sorted(self.skipped))
            return sa.and_(self.is_due(), ~self._is_held(), ~sa.or_(passed_over, *skipped))

        return self.remember("chosen", build)

    def _is_held(self) -> Condition:
        return sa.or_(self.entries.hold.is_not(None), self._is_among(self.needed.by_holds))

    def _is_among(self, ids: Collection[int]) -> Condition:
        """Write the ids into the SQL, since there can be more of them than a statement may have parameters."""
        return self.entries.id.op("IN", is_comparison=True)(sql_text(",".join(map(str, ids)))) if ids else sa.false()

    def set_range(self, first: datetime, last: datetime) -> None:
        """Set the range of stamps that `in_range` and `of_entries` mean."""
        self.context.parameters |= {FIRST.key: first, LAST.key: last}

    def in_range(self) -> Condition:
        """Select the chosen entries in the range."""
        return self.remember("in_range", lambda: sa.and_(self.entries.stamp.between(FIRST, LAST), self.chosen()))

    def _cutoff(self, span: timedelta | None = None) -> Expression:
        return self.context.dialect.typed_stamp(bound(self.now - (self._shortest if span is None else span)))

    # Rows

    def of_entries(self, *, single: bool) -> DueRows:
        """Return the rows of the chosen entries in the range, which may be a `single` stamp."""

        def still(place: Place) -> Condition:
            return place.stamp == FIRST if single else place.stamp.between(FIRST, LAST)

        if single:
            return DueRows(lambda place: place.with_stamp(FIRST), still, still)

        def test(place: Place) -> Condition:
            stamps = sa.select(self.entries.stamp).where(self.in_range(), self._counts_rows_of(place.store))
            return not_as_join(place.stamp.in_(self.current(stamps).correlate(None)))

        def find(place: Place) -> Condition:
            return sa.and_(
                place.find_stamps(lambda at: at.between(place.stored(FIRST), place.stored(LAST))), test(place)
            )

        return DueRows(find, test, still)

    def unrecorded(self) -> DueRows:
        """Return the due rows that no open entry counts: old marks by other code, and those that cannot return."""

        def find(place: Place) -> Condition:
            return sa.or_(sa.and_(self._may_be_old(place), self._is_old_mark(place)), self._cannot_return(place, True))

        return DueRows(
            find,
            partial(self._unrecorded_row, begun=True),
            lambda place: self._is_old(place.store, place.stamp),
            lambda _: sa.true(),
        )

    def recorded(self, place: Place, *, begun: bool = False) -> Condition:
        """Test for the rows of the chosen entries, or only of those that are being purged."""
        purging = self.entries.state == State.PURGING.value if begun else sa.true()
        return self.has_entry(place.stamp, sa.and_(self.chosen(), purging, self._counts_rows_of(place.store)))

    def _counts_rows_of(self, store: TableStore) -> Condition:
        """Test that an entry has rows in a table, where the application could have copied its stamp to."""
        return ledger.has_rows_in(self.context, store.name) if store.adopted else sa.true()

    def everything(self, *, begun: bool = False) -> DueRows:
        """Return the `recorded` rows and the `unrecorded` ones."""

        def rows(place: Place) -> Condition:
            return sa.and_(
                place.deleted, sa.or_(self.recorded(place, begun=begun), self._unrecorded_row(place, begun=begun))
            )

        return DueRows(rows, rows, lambda place: place.deleted, lambda place: ~self.recorded(place, begun=begun))

    def tables_with_unrecorded(self, *, begun: bool = True) -> list[str]:
        """Name the tables with `unrecorded` rows, `skipped` ones included.

        Unless `begun`, answer as if the chosen entries had been purged already.
        """
        stores = [store for store in self.context.schema.installed if self.has_trash(store)]
        places = [at for store in stores for at in store.places if self.request.deletion is None and not store.adopted]
        found = [place for place in self._with_old_rows(places) if self._has_unrecorded(place)]
        for some in chunks([store.trash for store in stores if store.has_unmanaged_marks], TABLES_PER_STATEMENT):
            stranded = (sa.exists().select_from(at.source).where(self._cannot_return(at, begun)) for at in some)
            found += compress(some, self.context.execute(sa.select(*stranded)).one())
        return list(dict.fromkeys(place.store.name for place in found))

    def unmanaged_marks(self) -> Iterator[RowFilter]:
        """Select the rows that the application marked, and that no purge will take."""
        for store in self.context.schema.installed if self.request.deletion is None else ():
            for place in store.places if store.has_unmanaged_marks and self.has_trash(store) else ():
                unrestored = self.entries.state != State.RESTORED.value
                moved = self.has_entry(place.move, unrestored) if place.moved else sa.false()
                rows = RowFilter.fixed(place, ~moved, ~self._cannot_return(place, False))
                yield marked_by_app(self.context, rows)

    def has_trash(self, store: TableStore) -> bool:
        """Tell whether a table has a trash that this user may look in."""
        unreadable = self.remember("unreadable", lambda: self.context.dialect.unreadable_tables(self.context))
        return (
            store.internal_table("trash").name in self.context.schema.reflected.internal
            and store.name not in unreadable
        )

    def stores_in(self, counts: Any) -> list[TableStore]:
        """Return the tables that are named in an entry's counts and are still there."""
        stores = self.context.schema.stores
        return [stores[name] for name in counts if name in stores and stores[name].record]

    def _with_old_rows(self, places: list[Place]) -> Iterator[Place]:
        """Ask each stamp index for its first entry. After a purge, few have one that is old enough to matter."""
        for some in chunks(places, TABLES_PER_STATEMENT):
            oldest = (
                sa.select(sa.func.min(at.stamp_column)).where(self._may_be_old(at)).scalar_subquery() for at in some
            )
            yield from compress(some, self.context.execute(sa.select(*(each.is_not(None) for each in oldest))).one())

    def _has_unrecorded(self, place: Place) -> bool:
        stamps = sa.select(place.stamp_column.label("value")).where(self._may_be_old(place)).distinct().subquery()
        unrecorded = self._is_unrecorded(place.store, place.as_stamp(stamps.c.value))
        select = sa.select(inline(1)).select_from(stamps).where(unrecorded).limit(inline(1))
        return self.context.execute(select).first() is not None

    def _may_be_old(self, place: Place) -> Condition:
        """Select, by the index of stamps, the deleted rows that may be old enough."""
        return sa.and_(place.deleted, place.between(EARLIEST, self.now - self._retention_of(place.store)))

    def _unrecorded_row(self, place: Place, *, begun: bool) -> Condition:
        return sa.and_(place.deleted, sa.or_(self._is_old_mark(place), self._cannot_return(place, begun)))

    def _is_old_mark(self, place: Place) -> Condition:
        unrecorded = self._is_unrecorded(place.store, place.stamp)
        if not (place.moved and self.needed.any_hold):
            return unrecorded
        return sa.and_(unrecorded, ~self.has_entry(place.move, sa.and_(self.is_open(), self._is_held())))

    def _cannot_return(self, place: Place, begun: bool) -> Condition:
        """Test for a row that the application marked, whose parent is destroyed or which a raw DELETE took."""
        if not (place.moved and place.store.has_unmanaged_marks):
            return sa.false()
        gone = place.stamp == bound(GONE)
        if place.store.adopted and self.context.schema.catalog.catch_deletes:
            gone = sa.or_(gone, self._was_caught(place, begun))
        return sa.and_(gone, self.left_long_ago(place))

    def left_long_ago(self, trash: Place) -> Condition:
        """Test whether a row has been in the trash for its table's period, or left with the deletion asked for."""
        if self.request.deletion is None:
            return trash.move <= self._cutoff(self._retention_of(trash.store))
        return self.has_entry(trash.move, self.entries.id == self.request.deletion)

    def _was_caught(self, trash: Place, begun: bool) -> Condition:
        """A DELETE that took marked rows alone has no entry. A row whose parent is in a deletion waits for that one."""
        context, state = self.context, self.entries.state
        going = sa.and_(self.chosen(), state == State.PURGING.value if begun else sa.true())
        over = sa.and_(self.entries.origin == Origin.CAUGHT.value, sa.or_(state == State.PURGED.value, going))
        conditions = [~is_recorded(context, trash.store.name, trash.stamp), ~self.has_entry(trash.move, ~over)]
        for link in context.schema.parents(trash.store):
            if link.link.needs_live_parent and link.number is not None and link.parent.record:
                parent = link.parent.trash.alias()
                held = link.joins(trash, parent), is_recorded(context, link.parent.name, parent.stamp)
                conditions.append(~sa.exists().where(*held).correlate_except(parent.source))
        return sa.and_(*conditions, self._is_unheld(trash.stamp))

    def _is_unheld(self, stamp: Expression) -> Condition:
        return sa.and_(sa.true(), *(stamp.not_in(some) for some in chunks(self.needed.stamps_by_holds)))

    def _is_unrecorded(self, store: TableStore, stamp: Expression) -> Condition:
        """Test for a stamp that has no open entry, and whose rows in `store` are due."""
        if self.request.deletion is not None or store.adopted:
            return sa.false()
        conditions = [~self.has_entry(stamp, self.is_open()), self._is_old(store, stamp), self._is_unheld(stamp)]
        if store.has_unmanaged_marks:
            conditions.append(self.has_entry(stamp, sa.true()))
        for other in self.context.schema.installed:  # Rows that share a stamp are one deletion, kept for the longest.
            kept_longer = self._retention_of(other) > self._retention_of(store)
            if kept_longer and other.app_table.keeps_deleted and self.has_trash(other):
                for row in (place.alias() for place in other.places):
                    shares = sa.exists().where(row.with_stamp(stamp)).correlate_except(row.source)
                    conditions.append(sa.or_(self._is_old(other, stamp), ~shares))
        return sa.and_(*conditions)

    def _is_old(self, store: TableStore, stamp: Expression) -> Condition:
        time = self.context.dialect.sortable(stamp)
        span = self._retention_of(store)
        if span and store.deleted_at and not store.deleted_at.zoned:
            span += FURTHEST_ZONE
        return time.between(bound(EARLIEST), bound(self.now - span - timedelta.resolution))

    def _retention_of(self, store: TableStore) -> timedelta:
        return self._retention.get(store.name, self._default)

    def has_entry(self, stamp: Expression, entries: Condition) -> Condition:
        select = sa.select(inline(1)).where(self.entries.stamp == stamp, entries).correlate_except(self.ledger)
        return not_as_join(self.current(select).exists())

    def current(self, select: Select) -> Select:
        """Read what is committed now. A transaction of our own does so without locking."""
        return self.context.current(select) if self.context.joined else select


def not_as_join(subquery: Condition) -> Condition:
    """Keep a subquery from being planned as a join: on stale statistics, that can compare every pair of rows."""
    return sa.case((subquery, inline(1)), else_=inline(0)) > inline(0)
