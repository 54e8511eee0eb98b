"""The legal holds that forbid an erase: those on a row that it would destroy, blank or take a reference from."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import sqlalchemy as sa

from reprieve.core.holds import refuse_held, refuse_protected
from reprieve.graph import Rule
from reprieve.results import RowRef
from reprieve.sql.cascade.held import HeldRow, forget_destroyed, locate, read_held
from reprieve.sql.cascade.owned import parents_now_or_before
from reprieve.sql.cascade.protected import protected_by, to_release, without_locks
from reprieve.sql.cascade.walk import RowSet
from reprieve.sql.dialects.values import STAMP
from reprieve.sql.schema.places import Place
from reprieve.sql.storage import ledger
from reprieve.sql.storage.held_rows import HeldRows, recorded_key_forms
from reprieve.sql.storage.row_filters import RowFilter, Test
from reprieve.sql.storage.unlink import former_parents_of
from reprieve.sql.verbs.erase.erase_set import EraseSet


class Holds:
    """A held row's other ancestors need no test: their erase would cascade to it, or be blocked by it."""

    def __init__(self, erasing: EraseSet) -> None:
        self.erasing, self.context = erasing, erasing.context
        self._recorded = recorded_key_forms(self.context)

    def require_none(self) -> None:
        refuse_held(self.erasing.deletions.values(), "erase")
        refuse_protected(self._protecting(), "erase", self.on_rows())

    def on_deletions(self) -> tuple[int, ...]:
        """Return the held deletions that `require_none` would name, in turn."""
        held = (entry.id or 0 for entry in self.erasing.deletions.values() if entry.hold is not None)
        return tuple(sorted({*held, *self._protecting()}))

    def on_rows(self) -> tuple[RowRef, ...]:
        """Return the rows whose own holds are in the way."""
        if None not in self._recorded:
            return ()
        reader = without_locks(self.context)
        locate(reader, holds := read_held(reader))

        def in_the_way(some: Sequence[HeldRow]) -> bool:
            protected = protected_by(reader, some, self._near)
            return self._affects({store.name for store in protected.stores}, protected.has)

        return to_release(holds, in_the_way)

    def forget_erased(self) -> None:
        """Once the rows are gone, take their keys out of the holds that they had."""
        if None in self._recorded:
            forget_destroyed(self.context, [store.name for store in self.erasing.stores])

    def _protecting(self) -> list[int]:
        """Return the held deletions that protect some of these rows, without having them."""
        context = self.context
        on_hold = (each for each in ledger.on_hold(context) if each.state in ledger.OPEN)
        holds: list[tuple[int, Collection[str] | None, Test]] = [
            *((rows.deletion, rows.key_forms, rows.has) for rows in HeldRows.of(context, self._recorded)),
            *((each.id or 0, None, _taken_by(each.stamp)) for each in on_hold),
        ]
        return [hold for hold, tables, held in holds if self._affects(tables, held)]

    def _affects(self, tables: Collection[str] | None, held: Test) -> bool:
        return any(rows.exists(self.context) for rows in self._affected(tables, held))

    def _affected(self, tables: Collection[str] | None, held: Test) -> Iterator[RowFilter]:
        """Select the `held` rows that would be written, and the parents that they could not get back."""
        erasing = self.erasing
        yield from (rows.narrowed(held) for rows in self._written if tables is None or rows.place.store.name in tables)
        for reference in (*erasing.links(Rule.UNLINK), *erasing.links(Rule.KEEP)):
            child = reference.child
            if reference.names_deleter or not (tables is None or child.name in tables):
                continue
            for place in (child.app_table, child.trash):
                for former in former_parents_of(self.context, reference, RowFilter.where(place, held)):
                    yield from (
                        rows.within(former) for rows in erasing.taken(reference.parent) if rows.place is former.place
                    )

    @cached_property
    def _written(self) -> list[RowFilter]:
        """Leave out the rows that would block the erase, and those that only forget who deleted them."""

        def counts(rows: RowFilter) -> bool:
            via = rows.via
            return not (via and (via.names_deleter or via.link.effect(self.erasing.cascade) is Rule.RESTRICT))

        return list(filter(counts, self.erasing.touched()))

    @cached_property
    def _ancestors(self) -> RowSet:
        ancestors = RowSet(without_locks(self.context))
        ancestors.ascend(self.erasing.touched(), lambda _: True, find=parents_now_or_before)
        return ancestors

    def _near(self, place: Place) -> list[RowFilter]:
        """Select the rows whose hold could matter here, so that a whole table need not be read for one."""
        return [*(rows for rows in self.erasing.touched() if rows.place is place), *self._ancestors.filters_in(place)]


def _taken_by(stamp: object) -> Test:
    """Test for a deletion's rows, and for the marked rows that it moved to the trash."""
    bound = sa.literal(stamp, STAMP)
    return lambda place: sa.or_(place.stamp == bound, place.move == bound)
