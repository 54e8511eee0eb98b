"""One batch of a restore in the background: some rows of one table, and the ancestors that have yet to return.

Parents return before their children, and one parent can have millions. So the job's own rows keep their pins when a
parent leaves the trash, and each is mended when its turn comes. Every other pin is kept true, as by any restore.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from reprieve.core.confirmation import fingerprint
from reprieve.graph import Rule
from reprieve.results import Deletion
from reprieve.sql.cascade.walk import RowSet
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import (
    GONE,
    LIVE,
    RAW,
    STAMP,
    Condition,
    Expression,
    Stamp,
    among,
    equal,
    finds_a_row,
    inline,
    unindexed,
)
from reprieve.sql.jobs.roots import storage_of
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import PIN, Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import ledger, pins, unlink
from reprieve.sql.storage.held_rows import record_some
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter, any_of, compare_rows, exists, referring
from reprieve.sql.verbs.restore.restore_set import RestoreSet
from reprieve.sql.verbs.restore.unstamped import require_stamped
from reprieve.sql.verbs.restore.wanted import Wanted
from reprieve.sql.verbs.restore_job import returned_rows
from reprieve.sql.verbs.restore_job.parents import KnownParents, Parents, in_their_table


@dataclass(frozen=True)
class Sources:
    """The deletions of a job, by stamp, and the time at which it `began`."""

    entries: dict[Stamp, Deletion]
    began: datetime
    parents: KnownParents = field(default_factory=KnownParents)
    first_tables: Collection[str] = ()
    """The tables in which they had rows when the job began."""

    @property
    def tables(self) -> set[str]:
        """The tables in which they still have rows."""
        return {name for each in self.entries.values() for name in each.counts}

    def have(self, stamp: Expression) -> Condition:
        return stamp.in_([sa.literal(each, STAMP) for each in self.entries])

    def pinned_late(self, reference: Reference, row: Place) -> Condition:
        """Test for the job's rows whose parent may have returned without their pin saying so."""
        return sa.and_(self.have(row.stamp), row[reference.pin].is_not(None), self.have(row[reference.pin]))


class Part(RestoreSet):
    """It starts with no rows of the job's. `lost` are those that the job, at its end, has not found."""

    def __init__(self, context: VerbContext, wanted: Wanted, may_leave: bool, job: Sources) -> None:
        super().__init__(context, replace(wanted, deletions=[]), may_leave)
        self.job = job
        self.lost: Counter[str] = Counter()
        self.most_relinked: int | None = None
        """With more references than this to give back through a link, it leaves them to later parts."""
        self.returned: list[Parents] = []
        """The rows that it has put back, and that later parts may have children of."""
        self.found_again: list[Parents] = []
        """The parents of its rows that earlier parts have put back."""
        self.sources |= job.entries
        self.recorded_since = None if wanted.rows else min(each.stamp for each in job.entries.values() if each.stamp)
        self._notes_origins = may_leave and len(self.sources) > 1
        self._may_leave, self._mended = may_leave, 0
        ledger.keep_entries_visible(context, job.entries.values())
        require_stamped(context.schema, job.entries.values())
        for name in job.tables & {*context.schema.catalog.tables}:
            self._store(name)  # It refuses a table that is gone.

    def take(self, source: Deletion, rows: RowFilter) -> int:
        """Add some rows of one of the job's deletions, and return how many they are."""
        assert source.stamp
        before, first = self.counts.total(), not self.counts.total()
        if source.hold is not None and not first:
            record_some(self.context, source, [rows])
        self._take(source.stamp, [rows])
        if source.hold is not None:
            self.on_hold.append(source)
            if first:  # `rows` may have a limit, and select others each time.
                record_some(self.context, source, [self.rows(rows.place)])
        if not (taken := self.counts.total() - before) and not self.taken[source.stamp].total():
            del self.taken[source.stamp]
        elif first:
            self.usual_move = source.stamp
        return taken

    def add_ancestors(self, passed: Collection[str]) -> None:
        """Add the job's rows that these refer to, directly or through deleted rows, in tables that are not `passed`."""
        ancestors = RowSet(self.context)
        ancestors.ascend(
            [self.rows(place) for store in +self.counts for place in store.places],
            lambda link: link.parent.name not in passed and link.parent.record is not None,
            lambda rows: rows.narrowed(lambda row: unindexed(sa.and_(row.deleted, row.stamp != self.stamp))),
        )
        self.take_own(ancestors.lasting_filters())

    def take_own(self, filters: Sequence[RowFilter]) -> None:
        """Add those of some rows that belong to the job."""
        context = self.context
        for rows in filters:
            self.verify([rows.place.store])
            stamps = rows.select(rows.place.stamp).where(self.job.have(rows.place.stamp)).distinct()
            for stamp in context.execute(context.current(stamps)).scalars().all():
                source = self.job.entries[stamp]
                if not rows.place.store.adopted or rows.place.store.name in source.counts:
                    self.take(source, rows.narrowed(partial(_has_stamp, stamp)))

    def mend(self) -> None:
        """Make the pins true, if rows have been added since the last time."""
        if self._mended != (taken := sum(each.total() for each in self.taken.values())):
            self._mended = taken
            for store in +self.counts:
                self.found_again += mend_pins(self.context, self.job, self.rows(store.trash))
            carried = (self.rows(store.trash) for store in +self.counts if store.app_table.keeps_deleted)
            self.under_returned = [self._remember(rows) for rows in carried if rows.exists(self.context)]

    def others(self, rows: RowFilter) -> RowFilter:
        """Also leave out the rows that later batches are for. MySQL then need not read each child of a large parent."""
        left = [each for each in self.under_returned if self._may_leave and each.place is rows.place]

        def is_other(row: Place) -> Condition:
            return sa.or_(~self.job.have(row.stamp_column if row.moved else row.stamp), any_of(left, row))

        return super().others(rows).narrowed(is_other)

    def unpin(self, stores: Iterable[TableStore]) -> None:
        def staying(rows: RowFilter) -> RowFilter:
            assert rows.via
            late = partial(self.job.pinned_late, rows.via)
            return RestoreSet.others(self, rows).narrowed(lambda row: ~late(row))

        self.returned, self.relinks_later = [], []
        for store in (store for store in self.stores if store.unlinkable):
            # A row that returns is not one that was linked again, even if its reference comes in a later part.
            for place in store.places:
                records = unlink.records_about(self.context, self.revived(place))
                self._note_counted(store, records.select(*store.unlinks.columns(store.key)))
        for store in stores:
            if self._shares_key_with_later_row(store):
                pins.unpin(self.context, [self.rows(store.trash)], self.value, partial(RestoreSet.others, self))
            else:
                moved_earlier = (
                    self.rows(store.trash).narrowed(lambda row: ~self.job.have(row.move)).exists(self.context)
                )
                self.relinks_later += () if moved_earlier else self._links_with_many_records(store)
                others = staying if moved_earlier else self.others
                pins.unpin(self.context, [self.rows(store.trash)], self.usual_move, others, self.relinks_later)
            self.returned += self._returning_parents(store)

    def count_relinked(self, store: TableStore, keys: sa.Subquery) -> int:
        """Leave out the rows that an earlier part has brought back, or given another reference."""
        if len(store.unlinkable) < 2 and store.name not in self.job.first_tables:
            return super().count_relinked(store, keys)
        return self._note_counted(store, sa.select(keys))

    def _note_counted(self, store: TableStore, keys: Select) -> int:
        """Store digests of some keys, and return how many of them are new."""
        context, ids = self.context, [each.id or 0 for each in self.job.entries.values()]
        with context.dialect.escaping(context.connection):
            found = {f"{storage_of(store)}={fingerprint([key])[-16:]}" for key in context.execute(keys)}
        new = found - returned_rows.known(context, ids, found)
        returned_rows.add(context, ids[0], new)
        return len(new)

    def has_left(self, stamp: Stamp) -> bool:
        return self._may_leave and stamp in self.job.entries

    def missing(self, found: Counter[str]) -> Counter[str]:
        return super().missing(found) + self.lost

    def _links_with_many_records(self, store: TableStore) -> Iterator[Reference]:
        """A table that marks has none: its records have no pin to say that they are still to be applied."""
        context = self.context
        if self.most_relinked is None or store.app_table.keeps_deleted:
            return
        for link in (each for each in context.schema.pinned(store) if each.link.rule is Rule.UNLINK):
            if link.keeps_unlink_records and unlink.has_records(context, link):
                parents = pins.read_targets(context, link, self.rows(store.trash)).keys()
                if referring(link, link.child.unlinks, parents, moved=True).has_more_than(context, self.most_relinked):
                    yield link

    def _returning_parents(self, store: TableStore) -> Iterator[Parents]:
        context, rows = self.context, self.rows(store.trash)
        tables = self.job.tables | {each.child.name for each in self.relinks_later}
        if any(each.child.name in tables for each in context.schema.pinned(store)):
            moves = rows.select(store.trash.move).where(self.job.have(store.trash.move)).distinct()
            for move in context.execute(context.current(moves)).scalars().all():
                moved = rows.narrowed(partial(_has_move, move))
                yield from in_their_table(context, moved, self.job.entries[move].id or 0, tables)

    def _shares_key_with_later_row(self, store: TableStore) -> bool:
        """Tell whether a row that was in the way was deleted after the job began. `mend_pins` would choose that."""
        trash, other = store.trash, store.trash.alias()
        for names in {each.link.parent_columns for each in self.context.schema.pinned(store)}:
            same = map(self.context.dialect.selective, [equal(other.columns(names), trash.columns(names))])
            later = sa.select(inline(1)).where(*same, other.move > self.job.began, other.stamp != self.stamp)
            if RowFilter.fixed(trash, self.includes(trash), finds_a_row(later, other.source)).exists(self.context):
                return True
        return False


def mend_pins(context: VerbContext, job: Sources, rows: RowFilter, link: Reference | None = None) -> list[Parents]:
    """Pin some rows in the trash to their parents as those are now: back in their table, deleted again, or gone.

    Return the first of these. Refuse if one may be another row with the same key. For unlink records, give their link.
    """
    trash, values, in_table = rows.place, {}, []
    for reference in [link] if link else context.schema.pinned_parents(trash.store):
        column = str(reference.pin_in(trash))
        pin, late = trash[column], job.have(trash[column])
        names = [*reference.link.columns, column]
        columns = [context.dialect.without_index(trash[name]).label(trash[name].name) for name in names]
        applies = sa.true() if link else reference.applies(trash)
        referring = context.current(sa.select(*columns).where(rows.condition, applies, late).distinct())
        row = trash.over(referring.subquery())
        now = _present_pin(context, job, reference, row)
        select = sa.select(row[column], now).select_from(row.source).distinct()
        changes = context.execute(select).all()
        if any(new == GONE for _, new in changes):  # A parent can vanish while its lock is waited for.
            changes = context.execute(select).all()
        for old, new in ((old, new) for old, new in changes if new not in (old, GONE)):
            old_pin, new_pin = (context.dialect.typed_stamp(sa.literal(stamp, STAMP)) for stamp in (old, new))
            keys = KeySet(context)
            keys.fill(columns_of(reference.values(row)).where(row[column] == old_pin, now == new_pin))
            parents = Parents(_parents(reference, keys, new), reference.link.parent_columns, job.entries[old].id or 0)
            job.parents.require(context, parents)
            in_table += [parents] if new == LIVE else []
        found, cases = {new for _, new in changes}, []
        for stamp in found - {LIVE}:
            typed = context.dialect.typed_stamp(sa.literal(stamp, STAMP))
            known = KeySet(context, [tuple(range(len(names)))])
            known.fill(columns_of(reference.pinned_values(row)).where(now == typed))
            cases.append((sa.and_(reference.applies(trash), known.keys().test(reference.pinned_values(trash))), typed))
        if found:
            values[column] = sa.case(*cases, (late, sa.null()), else_=pin)
    if values:
        context.execute(rows.update(values))
    return in_table


def _parents(reference: Reference, keys: KeySet, pin: Stamp) -> RowFilter:
    """Select the rows that `keys` refer to: in their table if `pin` is `LIVE`, and otherwise in the trash."""
    place = reference.parent.app_table if pin == LIVE else reference.parent.trash
    rows = RowFilter.fixed(place, keys.keys().find(reference.targets(place)))
    return rows.narrowed(partial(_has_move, pin)) if place.moved else rows


def _present_pin(context: VerbContext, job: Sources, reference: Reference, child: Place) -> Expression:
    """Look up what a pin should be, or `LIVE` in place of NULL. A parent that is in its table is locked."""
    live, gone = (context.dialect.typed_stamp(sa.literal(stamp, STAMP)) for stamp in (LIVE, GONE))
    app_table, trash = reference.parent.app_table.alias(), reference.parent.trash.alias()
    pin = child[str(reference.pin_in(child))]
    in_table = sa.select(live).select_from(app_table.source).where(reference.finds(child, app_table)).limit(inline(1))
    lookups = [context.share(reference.parent, in_table).correlate_except(app_table.source).scalar_subquery()]
    if reference.parent.record:
        # An aggregate could be planned as a scan of every row that has moved since.
        moves = sa.select(trash.move).where(
            reference.finds(child, trash), sa.or_(trash.move == pin, trash.move > job.began)
        )
        first = moves.order_by(context.dialect.without_index(trash.move)).limit(inline(1))
        lookups.insert(0, context.current(first).correlate_except(trash.source).scalar_subquery())
    return sa.func.coalesce(*lookups, gone, type_=STAMP)


def of_deletion(place: Place, source: Deletion) -> RowFilter:
    return RowFilter.where(place, lambda row: row.with_stamp(sa.literal(source.stamp, STAMP)))


def any_rows(place: Place, source: Deletion, limit: int) -> RowFilter | None:
    """Select up to `limit` rows of a deletion, for one statement. Return None if nothing tells its rows apart."""
    store, dialect, row = place.store, place.store.dialect, place.alias()
    key = () if place.moved or any(store.info.columns[name].nullable for name in store.key) else store.key
    if not (key or place.moved) and dialect.row_id:
        return None

    def address(of: Place) -> list[Expression]:
        return of.columns(key) or [sa.literal_column(dialect.row_address, RAW)]

    # MySQL allows LIMIT in a derived table, and not in the subquery of IN.
    chosen = columns_of(address(row)).select_from(row.source).where(of_deletion(place, source).find(row))
    some = sa.select(chosen.limit(inline(limit)).correlate(None).subquery())
    return RowFilter.fixed(place, among(address(place), some), _has_stamp(source.stamp, place))


def next_rows(
    context: VerbContext, place: Place, source: Deletion, limit: int, after: Sequence[Any] | None
) -> tuple[RowFilter, Sequence[Any] | None]:
    """Select a deletion's next rows in the order of their key. Also return the last key, or None if no row follows."""
    key, stamped = place.columns(place.store.key), _has_stamp(source.stamp, place)
    rows = [stamped, *([compare_rows(key, after, operator.gt, operator.gt)] if after else [])]
    last = context.execute(
        sa.select(*key).where(*rows).order_by(*key).offset(inline(limit - 1)).limit(inline(1))
    ).first()
    if last is None:  # They are few, so the index of stamps finds them soonest.
        return RowFilter.fixed(place, of_deletion(place, source).condition, *rows[1:]), None
    return RowFilter.fixed(place, *rows, compare_rows(key, last, operator.lt, operator.le)), last


def _has_stamp(stamp: Stamp | None, row: Place) -> Condition:
    return row.stamp == row.store.dialect.typed_stamp(sa.literal(stamp, STAMP))


def _has_move(move: Stamp, row: Place) -> Condition:
    return row.move == row.store.dialect.typed_stamp(sa.literal(move, STAMP))


def children_not_yet_pinned(context: VerbContext, job: Sources, parents: Iterable[RowFilter]) -> bool:
    """Tell whether the job has rows or unlink records that refer to `parents` with a pin that does not say so."""
    for rows in parents:
        for reference in context.schema.children(rows.place.store):
            child, parent, late = reference.child, rows.place.alias(), []
            if child.name in job.tables:
                late.append((child.trash, job.pinned_late(reference, child.trash)))
            if reference.keeps_unlink_records:
                late.append((child.unlinks, job.have(child.unlinks[PIN])))
            keys = sa.select(*reference.targets(parent)).where(rows.find(parent)).correlate(None)
            for place, is_late in late:
                if exists(context, place, is_late, reference.applies(place), among(reference.values(place), keys)):
                    return True
    return False
