"""Pass each row whose other parent is still deleted to the earliest deletion that would have taken it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product

import sqlalchemy as sa

from reprieve.core.names import first_few
from reprieve.core.partial import Obstruction
from reprieve.errors import ParentDeleted, ParentGone
from reprieve.graph import Rule
from reprieve.results import Counts, Deletion, Obstacle, RowRef, State
from reprieve.sql.cascade.app_marks import has_rows_of
from reprieve.sql.cascade.walk import RowSet, groups_of, is_cyclic
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import ERASED, LIVE, STAMP, Condition, Expression, Stamp, as_time, inline
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import ledger, unlink
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.restore.beyond_app_marks import marks_under_deletions
from reprieve.sql.verbs.restore.kept_parents import needs_kept_parent
from reprieve.sql.verbs.restore.leaving import CannotReturn
from reprieve.sql.verbs.restore.restore_set import RestoreSet
from reprieve.sql.verbs.restore.wanted import Unfinished

_CAN_RETURN = (State.RESTORABLE, State.DELETING, State.RESTORING)


@dataclass(frozen=True)
class PlacedLink:
    """One link, for the returning rows in one place."""

    reference: Reference
    place: Place


def parent_stamps(restoring: RestoreSet, placed_link: PlacedLink) -> set[Stamp | None]:
    """Lock the returning rows' parents against deletion, and return their stamps. None means that one is missing."""
    reference, place, context = placed_link.reference, placed_link.place, restoring.context

    def build() -> Select:
        names = [*reference.link.columns, *filter(None, [reference.pin_in(place)])]
        values = [context.dialect.without_index(place[name]).label(place[name].name) for name in names]
        distinct = sa.select(*values).where(restoring.includes(place), reference.needs_parent(place)).distinct()
        referring = context.current(distinct).subquery()
        stamp = reference.parent_stamp(place.over(referring), partial(context.share, reference.parent))
        return sa.select(stamp).select_from(referring).distinct()

    def look() -> set[Stamp | None]:
        return {row[0] for row in context.read(context.cached(("parent stamps", placed_link, context.role), build))}

    stamps = look()
    # A parent can vanish while its lock is waited for. By now the delete that moved it has pinned its children.
    return (look() if None in stamps else stamps) - {LIVE, restoring.value}


class HandOver:
    """Finds the returning rows that have a parent which stays deleted. `handed` counts those passed to each stamp."""

    def __init__(self, restoring: RestoreSet) -> None:
        self.restoring = restoring
        self.context = restoring.context
        self.handed: dict[Stamp, Counter[str]] = defaultdict(Counter)
        self._entries: dict[Stamp, Deletion | None] = {ERASED: Deletion(None, "", {}, ERASED, State.PURGED)}
        self._samples: dict[str, tuple[RowRef, RowRef]] = {}
        self._waited_for: dict[str, set[Stamp]] = defaultdict(set)
        self._with_parent_marked_by_others: set[PlacedLink] = set()
        self._kept: dict[PlacedLink, None] = {}
        """The `keep` links through which rows in the trash refer to deleted parents."""
        self._app_marks: dict[tuple[PlacedLink, Stamp], RowSet] = {}
        """The parents that the application marked, by the stamp of a deletion that reaches through them."""

    def run(self) -> None:
        for group in groups_of(self.context, self.restoring.stores):
            self._hand_over_group(group, is_cyclic(self.context, group))

    def hand_to(self, stamp: Stamp, rows: RowFilter) -> None:
        """Pass some more returning rows to a deletion that has been handed others. Another code's mark gets none."""
        if self._entries[stamp]:
            values = rows.place.stamped(sa.literal(stamp, STAMP)) | self.restoring.without_deleter(rows.place)
            self._count_handed(rows.place.store, [(stamp, self.context.count(rows.update(values)))])

    def waiting(self) -> Counts:
        """Count the rows that were handed over, and so stay deleted."""
        return dict(sum(self.handed.values(), Counter[str]()))

    def receivers(self) -> tuple[int, ...]:
        """Return the deletions that they now belong to."""
        return self._ids(self.handed)

    def refusal(self) -> CannotReturn | None:
        """Explain why rows were handed over, for when that leaves nothing to return."""
        if not self._samples:
            return None
        # What keeps only the descendants deleted is no reason to refuse, so it is not named.
        table = (
            self.restoring.wanted.table if self.restoring.wanted.table in self._samples else next(iter(self._samples))
        )
        return CannotReturn(self._waiting(*self._samples[table], self._waited_for[table]))

    def require_parents_returning(self) -> None:
        """Refuse if a row would be live while its parent, which other code marked, cannot leave the trash."""
        for placed_link in self._kept:
            self._require_kept_parents(placed_link)
        for placed_link in (
            placed_link
            for placed_link in self._with_parent_marked_by_others
            if placed_link.place.moved and placed_link.reference.parent.record
        ):
            parent = placed_link.reference.parent.trash.alias()
            stamps = [stamp for stamp in parent_stamps(self.restoring, placed_link) if stamp is not None]
            if not (rows := self._sample(placed_link, stamps, [parent])):
                continue
            staying = partial(self._children_of, placed_link, stamps, [parent])
            if not parent.store.adopted:
                raise CannotReturn(self._waiting(*rows, (), placed_link), staying)
            # The application's mark stays. Its row goes back with the deletion that moved it, or with that of a parent.
            waited_for = self._keeping_in_trash(placed_link.reference, self.restoring.rows(placed_link.place), parent)
            why = self._waiting(*rows, waited_for, placed_link) if waited_for else self._gone(placed_link, rows[0])
            raise CannotReturn(why, staying)

    def _require_kept_parents(self, placed_link: PlacedLink) -> None:
        """Refuse if a kept row cannot do without a parent that stays in the trash."""
        reference, place, restoring = placed_link.reference, placed_link.place, self.restoring
        parent = reference.parent.trash.alias()
        rows = restoring.revived(place).narrowed(partial(needs_kept_parent, restoring, reference))
        staying = reference.joins(place, parent), parent.stamp != restoring.stamp
        columns = [*place.columns(place.store.naming), *parent.columns(parent.store.naming)]
        select = rows.select(*(column.label(None) for column in columns)).where(*staying).limit(1)
        if found := self.context.execute(self.context.current(select)).first():
            row, waited_for = (
                place.store.ref(found[: len(place.store.naming)]),
                self._keeping_in_trash(reference, rows, parent),
            )
            other = parent.store.ref(found[len(place.store.naming) :])
            why = self._waiting(row, other, waited_for, placed_link) if waited_for else self._gone(placed_link, row)
            under = self.context.current(sa.select(inline(1)).where(*staying)).correlate_except(parent.source).exists()
            raise CannotReturn(why, lambda: [RowFilter.fixed(place, rows.condition, under)])

    def require_unrestricted(self, store: TableStore) -> None:
        """Refuse to leave the application's marked rows in the trash for a deletion that they would have blocked."""
        for reference in self.context.schema.parents(store):
            if reference.link.rule is not Rule.RESTRICT or reference.names_deleter or not reference.parent.record:
                continue
            parent, marks = reference.parent.trash.alias(), self.restoring.app_marks(store)
            stamps = self._keeping_in_trash(reference, marks, parent)
            if blocked := [stamp for stamp in stamps if not self._follows(reference, self._entries[stamp])]:
                rows = self._sample(PlacedLink(reference, store.trash), blocked) or _NO_SAMPLE
                raise CannotReturn(self._waiting(*rows, blocked))

    def _keeping_in_trash(self, reference: Reference, rows: RowFilter, parent: Place) -> list[Stamp]:
        """Return the stamps of the restorable deletions that have, or else have moved, the parents of some rows."""
        joined = rows.narrowed(partial(reference.joins, parent=parent))
        select = joined.select(parent.stamp, parent.move).where(parent.stamp != self.restoring.stamp).distinct()
        pairs = self.context.execute(self.context.current(select)).all()
        entries = ledger.by_stamp(self.context, {stamp for pair in pairs for stamp in pair})
        self._entries |= entries
        found = {stamp if stamp in entries else move for stamp, move in pairs} & entries.keys()
        return [stamp for stamp in found if entries[stamp].state is State.RESTORABLE and stamp != self.restoring.value]

    def _hand_over_group(self, stores: list[TableStore], cyclic: bool) -> None:
        """Hand over what can be. Then unlink, or refuse, for the rows that still have a deleted or missing parent."""
        while True:
            stamps = self._read_parents(place for store in stores for place in store.marked_places)
            # Only now: until those parents were locked, a delete could have moved marked rows to the trash.
            stamps |= self._read_parents(store.trash for store in stores if self.restoring.look_in_trash(store))
            deleted = {placed_link: self._deleted_parents(placed_link, found) for placed_link, found in stamps.items()}
            if not self._hand_earliest(deleted, cyclic):
                break
        for placed_link, found in stamps.items():
            if None in found and placed_link.place.moved:
                self._parent_missing(placed_link)
        for placed_link in [placed_link for placed_link in deleted if placed_link.reference.link.rule is Rule.UNLINK]:
            self._unlink(placed_link, deleted.pop(placed_link))
        for placed_link, waited_for in deleted.items():
            if gone := [at for at in waited_for if (entry := self._entries[at]) and entry.state not in _CAN_RETURN]:
                why = self._gone(placed_link, (self._sample(placed_link, gone) or _NO_SAMPLE)[0])
                raise CannotReturn(why, partial(self._children_of, placed_link, gone))
        for placed_link, waited_for in deleted.items():
            if waited_for:
                rows = self._sample(placed_link, waited_for) or _NO_SAMPLE
                why = self._waiting(*rows, {stamp for each in deleted.values() for stamp in each}, placed_link)
                raise CannotReturn(why, partial(self._children_of, placed_link, waited_for))

    def _read_parents(self, places: Iterable[Place]) -> dict[PlacedLink, set[Stamp | None]]:
        placed_links = (
            PlacedLink(reference, place) for place in places for reference in self.context.schema.parents(place.store)
        )
        stamps = {placed_link: parent_stamps(self.restoring, placed_link) for placed_link in placed_links}
        new = {stamp for found in stamps.values() for stamp in found if stamp is not None} - self._entries.keys()
        if new:
            self._entries |= {**dict.fromkeys(new), **ledger.by_stamp(self.context, new)}
        return stamps

    def _deleted_parents(self, placed_link: PlacedLink, stamps: set[Stamp | None]) -> list[Stamp]:
        """Return the parents' stamps. Leave out a mark by other code if these rows were live while it was set."""
        since, link, deleted = self.restoring.recorded_since, placed_link.reference.link, []
        parent, has_app_marks = placed_link.reference.parent, False
        if placed_link.reference.keeps:
            self._kept |= {placed_link: None} if stamps - {None} and placed_link.place.moved and parent.record else {}
            return []
        for stamp in stamps:
            if stamp is None or placed_link.reference.names_deleter:
                continue
            entry = self._entries[stamp]
            if parent.adopted and stamp != ERASED and not has_rows_of(entry, parent):
                has_app_marks = True
                self._with_parent_marked_by_others.add(placed_link)
            elif entry is None and (not link.needs_live_parent or (since and as_time(stamp) < since)):
                self._with_parent_marked_by_others.add(placed_link)
            else:
                deleted.append(stamp)
        beyond = self._beyond_app_marks(placed_link) if has_app_marks and link.needs_live_parent else ()
        return list(dict.fromkeys([*deleted, *beyond]))

    def _beyond_app_marks(self, placed_link: PlacedLink) -> Iterator[Stamp]:
        """Yield the stamps of the deletions that reach the rows through parents that the application marked."""
        reference, place = placed_link.reference, placed_link.place
        for entry, marks in marks_under_deletions(self.restoring, reference, place, self._follows):
            assert entry.stamp
            if any(rows.narrowed(self.restoring.includes).exists(self.context) for rows in marks.children(reference)):
                self._entries[entry.stamp], self._app_marks[placed_link, entry.stamp] = entry, marks
                yield entry.stamp

    def _hand_earliest(self, deleted: dict[PlacedLink, list[Stamp]], cyclic: bool) -> bool:
        """Hand rows over, and tell whether any could be."""
        candidates = [
            (stamp, placed_link)
            for placed_link, found in deleted.items()
            for stamp in found
            if self._would_have_taken(placed_link, stamp)
        ]
        candidates.sort(key=lambda candidate: as_time(candidate[0]))
        for stamp, placed_link in candidates:
            self._waited_for[placed_link.place.store.name].add(stamp)
        # Consecutive stamps of one link share a statement. In a cycle, each hand-over can change which is earliest.
        runs = groupby(candidates[:1] if cyclic else candidates, key=lambda candidate: candidate[1])
        handed = sum(
            self._hand_over(placed_link, chunk)
            for placed_link, run in runs
            for chunk in chunks([stamp for stamp, _ in run])
        )
        if candidates and not handed:
            raise self.context.concurrent_change_error()
        return bool(candidates)

    def _unlink(self, placed_link: PlacedLink, stamps: list[Stamp]) -> None:
        """Clear references that outlived their parent: after a raw DELETE, or because the link had another rule."""
        for chunk in chunks(stamps):
            for parent in self._parent_places(placed_link):
                unlink.clear(self.context, placed_link.reference, self._under(placed_link, parent, chunk))

    def _would_have_taken(self, placed_link: PlacedLink, stamp: Stamp) -> bool:
        """Tell whether the deletion of a parent would have taken these rows, had they been live then."""
        entry = self._entries[stamp]
        if (entry and entry.state is not State.RESTORABLE) or self.restoring.has_left(stamp):
            return False
        return self._follows(placed_link.reference, entry, stamp)

    def _follows(self, reference: Reference, entry: Deletion | None, stamp: Stamp | None = None) -> bool:
        """Tell whether a deletion, or else a mark by other code with `stamp`, takes the children through a link."""
        # A row that goes back to the stamp it came from needs no link to have been followed.
        asked_of = self.restoring.taken.keys() - self.restoring.not_asked
        came_from, link = asked_of == {entry.stamp if entry else stamp}, reference.link
        return (came_from and link.needs_live_parent) or link.effect(bool(entry and entry.cascade)) is Rule.CASCADE

    def _parent_places(self, placed_link: PlacedLink) -> list[Place]:
        return [
            place.alias() for place in placed_link.reference.parent.places if placed_link.place.moved or not place.moved
        ]

    def _under(self, placed_link: PlacedLink, parent: Place, stamps: Sequence[Stamp]) -> RowFilter:
        """Select the returning rows, joined with their `parent`, if that has one of `stamps`."""
        rows = self.restoring.rows(placed_link.place)
        held = self._holder(placed_link, parent, stamps).in_(stamps)
        return rows.narrowed(lambda row: sa.and_(placed_link.reference.joins(row, parent), held))

    def _children_of(
        self, placed_link: PlacedLink, stamps: Sequence[Stamp], parents: list[Place] | None = None
    ) -> Iterator[RowFilter]:
        """Select the rows that `_under` does, without the join."""
        for parent, chunk in product(parents or self._parent_places(placed_link), chunks(stamps)):
            held = self._holder(placed_link, parent, chunk).in_(chunk)
            found = sa.select(inline(1)).where(placed_link.reference.joins(placed_link.place, parent), held)
            under = self.context.current(found).correlate_except(parent.source).exists()
            yield RowFilter.fixed(placed_link.place, self.restoring.includes(placed_link.place), under)

    def _holder(self, placed_link: PlacedLink, parent: Place, stamps: Sequence[Stamp]) -> Expression:
        """Give a parent's stamp. For one that the application marked, give the first of `stamps` that reaches it."""
        reached = [
            (marks.has(parent), self.context.dialect.typed_stamp(sa.literal(stamp, STAMP)))
            for stamp in stamps
            if (marks := self._app_marks.get((placed_link, stamp))) is not None and marks.filters_in(parent)
        ]
        return sa.type_coerce(sa.case(*reached, else_=parent.stamp), STAMP) if reached else parent.stamp

    def _hand_over(self, placed_link: PlacedLink, stamps: Sequence[Stamp]) -> int:
        place, store, total = placed_link.place, placed_link.place.store, 0
        if store.name not in self._samples and (sample := self._sample(placed_link, stamps)):
            self._samples[store.name] = sample
        for parent in self._parent_places(placed_link):
            rows, holder = self._under(placed_link, parent, stamps), self._holder(placed_link, parent, stamps)
            tally = rows.select(holder.label("stamp")).select_from(parent.source)
            tallied = self.context.current(tally).subquery()
            counts = self.context.execute(sa.select(tallied.c.stamp, sa.func.count()).group_by(tallied.c.stamp)).all()
            if not counts:
                continue
            # Whoever made this deletion did not make that one.
            values = place.stamped(holder) | self.restoring.without_deleter(place)
            if self.context.count(rows.update(values)) != sum(count for _, count in counts):
                raise self.context.concurrent_change_error()
            total += self._count_handed(store, [(stamp, count) for stamp, count in counts])
        return total

    def _count_handed(self, store: TableStore, counts: Sequence[tuple[Stamp, int]]) -> int:
        for stamp, count in counts:
            self.handed[stamp][store.name] += count
            self.restoring.counts[store] -= count
        # Count them there now, or their children would take them for rows that the application marked.
        added = {stamp: Counter({store.name: count}) for stamp, count in counts}
        ledger.adjust(self.context, added, self.restoring.now, State.RESTORED)
        self._entries |= ledger.by_stamp(self.context, added)
        return sum(count for _, count in counts)

    def _parent_missing(self, placed_link: PlacedLink) -> None:
        reference, place = placed_link.reference, placed_link.place
        orphans = sa.and_(
            self.restoring.includes(place),
            reference.needs_parent(place),
            reference.parent_stamp(place, self.context.current).is_(None),
        )
        # Destroying the parent would have cleared the reference of a live row.
        if reference.link.rule is Rule.UNLINK or (reference.keeps and reference.can_clear):
            self.context.execute(place.update(reference.without(place)).where(orphans))
            return
        orphans = sa.and_(orphans, needs_kept_parent(self.restoring, reference, place))
        if row := self.context.execute(sa.select(*place.columns(place.store.naming)).where(orphans).limit(1)).first():
            self._require_no_job(placed_link, orphans, place.store.ref(row))
            raise CannotReturn(self._gone(placed_link, place.store.ref(row)), lambda: [RowFilter.fixed(place, orphans)])

    def _require_no_job(self, placed_link: PlacedLink, orphans: Condition, row: RowRef) -> None:
        """A job pins rows to a parent that it has yet to move. That parent is not gone."""
        place, entries = placed_link.place, ledger.table(self.context).c
        pin = place[placed_link.reference.pin]
        jobs = sa.select(entries.stamp).where(entries.state == State.DELETING.value)
        stamps = self.context.execute(sa.select(pin).where(orphans, pin.in_(jobs)).distinct()).scalars().all()
        if stamps:
            self._entries |= ledger.by_stamp(self.context, stamps)
            why = self._waiting(row, RowRef(placed_link.reference.parent.name, {}), stamps, placed_link)
            raise CannotReturn(why, lambda: [RowFilter.fixed(place, orphans, pin.in_(stamps))])

    def _sample(
        self, placed_link: PlacedLink, stamps: Iterable[Stamp], parents: list[Place] | None = None
    ) -> tuple[RowRef, RowRef] | None:
        """Return one returning row and its parent, which has one of `stamps`."""
        place, some = placed_link.place, list(stamps)[:100]
        for parent in parents or self._parent_places(placed_link):
            columns = [*place.columns(place.store.naming), *parent.columns(parent.store.naming)]
            select = self._under(placed_link, parent, some).select(*(column.label(None) for column in columns))
            if row := self.context.execute(self.context.current(select.limit(1))).first():
                split = len(place.store.naming)
                return place.store.ref(row[:split]), parent.store.ref(row[split:])
        return None

    def _ids(self, stamps: Iterable[Stamp]) -> tuple[int, ...]:
        entries = (self._entries[stamp] for stamp in sorted(stamps, key=as_time, reverse=True))
        return tuple(entry.id for entry in entries if entry and entry.id)

    def _waiting(
        self, row: RowRef, parent: RowRef, stamps: Collection[Stamp], through: PlacedLink | None = None
    ) -> Obstruction:
        ids = self._ids(stamps)
        first = f"deletion{'s' * (len(ids) > 1)} {first_few(ids)}" if ids else "that row"
        message = (
            f"Cannot restore {row} while {parent} is deleted. "
            f"Restore {first} first, or restore them together with --with-parents (with_parents=True)."
        )
        if busy := [each for each in map(self._entries.get, stamps) if each and each.state.unfinished]:
            message = f"Cannot restore {row}, which refers to a row of {parent.table}. {Unfinished(busy[0])}"
        columns = through.reference.link.columns if through else ()
        return Obstruction(Obstacle.PARENT_DELETED, ParentDeleted(message, ids, parent), row.table, columns, row)

    def _gone(self, placed_link: PlacedLink, row: RowRef) -> Obstruction:
        link = placed_link.reference.link
        cause = f"Cannot restore {row}: the row of {link.parent} that its {', '.join(link.columns)} refers to is gone"
        refusal = ParentGone(f"{cause} for good. To restore the rest, erase {row} first.", row, link.parent)
        return Obstruction(Obstacle.PARENT_GONE, refusal, link.child, link.columns, row, f"{cause} for good.")


_NO_SAMPLE = (RowRef("a row", {}), RowRef("its parent", {}))
