"""A link as SQL: how a child's columns are matched with its parent's, wherever the two rows are.

A row in the trash, like an unlink record, has a pin for each link: the move of its parent if that is in the trash too,
and otherwise NULL. So a key that is used again never makes the new row the parent of an old one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlalchemy as sa

from reprieve.graph import Link, Rule
from reprieve.sql.dialects.reflected import Column, Kind
from reprieve.sql.dialects.values import DANGLING, LIVE, RAW, STAMP, Condition, Expression, equal, inline, raw
from reprieve.sql.schema.coercion import coerce
from reprieve.sql.schema.linking import cleared_columns
from reprieve.sql.schema.places import LINK, MOVE, PIN, Place, TableStore, UnlinkTable, pin_column

DASHED_UUID = 36
"""The length of a UUID that is written with dashes."""


class Reference:
    """A link between two stores. `number` is None until `install` has given it a pin column."""

    def __init__(self, link: Link, child: TableStore, parent: TableStore, number: int | None) -> None:
        self.link = link
        self.child = child
        self.parent = parent
        self.number = number
        self.dialect = child.dialect
        self.keeps = link.rule is Rule.KEEP
        self.cleared = cleared_columns(child.info, link)
        if self.keeps and not child.key:  # Only a reference that may be given back needs a key.
            self.cleared = tuple(name for name in link.columns if child.info.columns[name].nullable)
        self.can_clear = bool(self.cleared) or link.rule is Rule.UNLINK
        """Whether a child can do without the reference."""
        self.validated = any(
            key.validated and (key.columns, key.parent) == (link.columns, link.parent)
            for key in child.info.foreign_keys
        )
        self.pairs = [
            (child.info.columns[referring], parent.info.columns[referred])
            for referring, referred in zip(link.columns, link.parent_columns, strict=True)
        ]
        """Each column of the child, with the column of the parent that it refers to."""
        # A polymorphic link often keeps integer or UUID keys in a text column.
        self._as_text = [
            referring.kind is Kind.TEXT and referred.kind is not Kind.TEXT for referring, referred in self.pairs
        ]
        referring, referred = self.pairs[0]
        hexadecimal = (
            referred.type.lower() == "char(32)"
            and referring.kind is Kind.TEXT
            and referring.can_store("-" * DASHED_UUID)
        )
        self.drops_dashes = bool(link.type_column) and hexadecimal and len(self.pairs) == 1
        """Without a type for UUIDs a key is stored as 32 digits, but a text column may refer to it with dashes."""

    @property
    def pin(self) -> str:
        """The pin column in the child's trash."""
        assert self.number is not None
        return pin_column(self.number)

    @property
    def keeps_unlink_records(self) -> bool:
        """Whether there can be unlink records for it."""
        return self.number is not None and self.number in self.child.unlinkable

    @property
    def can_mark_children(self) -> bool:
        """Whether its children can be marked. When their parent moves to the trash, those move with it."""
        return self.child.app_table.keeps_deleted

    @property
    def needs_parent_in_table(self) -> bool:
        """Whether a child can be in its table only while its parent is in its own."""
        return self.link.needs_live_parent or (self.keeps and self.link.foreign_key)

    @property
    def names_deleter(self) -> bool:
        """Whether its one column is `deleted_by`, which only says who deleted a row."""
        return self.link.columns == (self.child.deleted_by,)

    # The two sides of a match

    def read(self, child: Any, column: Column) -> Expression:
        """Read a child's column as its parent spells the key."""
        value: Expression = child[column.name]
        if not self.drops_dashes:
            return value
        digits = sa.func.replace(value, sa.literal_column("'-'"), sa.literal_column("''"), type_=RAW)
        return sa.case((sa.func.length(value) == inline(DASHED_UUID), digits), else_=value)

    def values(self, child: Any) -> list[Expression]:
        """Return a child's side of the match. `child` is a place, or anything else that gives columns by name."""
        return [
            self.dialect.as_referenced(self.read(child, referring), referring, referred)
            for referring, referred in self.pairs
        ]

    def targets(self, parent: Place) -> list[Expression]:
        """Return a parent's side of the match, in the child's types, so that the child's index can be used."""
        return [
            self.dialect.convert(parent[referred.name], referring) if as_text else parent[referred.name]
            for (referring, referred), as_text in zip(self.pairs, self._as_text, strict=True)
        ]

    def pinned_values(self, child: Place) -> list[Expression]:
        """Return the `values` of a child that has a pin, and the pin: all that names a parent in the trash."""
        return [*self.values(child), child[str(self.pin_in(child))]]

    def pinned_targets(self, parent: Place) -> list[Expression]:
        """Return a parent's `targets`, and in the trash its move too."""
        return [*self.targets(parent), *([parent.move] if parent.moved else [])]

    def pin_in(self, child: Place) -> str | None:
        """Name the pin column in a place, if its rows have pins."""
        return child.pin_of(self.number)

    # Conditions on a child

    def applies(self, child: Place) -> Condition:
        """Select the polymorphic rows that name this parent's table, or the unlink records of this link."""
        if isinstance(child, UnlinkTable):
            return child[LINK] == inline(self.number or 0)
        return child[self.link.type_column] == child.constant(self._type_value) if self.link.type_column else sa.true()

    def refers(self, child: Place) -> Condition:
        """Select the rows that have a reference at all."""
        return sa.and_(self.applies(child), *(child[name].is_not(None) for name in self.link.columns))

    def needs_parent(self, child: Place) -> Condition:
        """Do as `refers`, but leave out the rows whose parent was missing even before they were deleted."""
        pin = self.pin_in(child)
        return sa.and_(
            self.refers(child), child[pin].is_distinct_from(sa.literal(DANGLING, STAMP)) if pin else sa.true()
        )

    def has_partial_index(self, child: Place) -> bool:
        """Tell whether the link's index in a place leaves out the rows whose pin equals their stamp.

        Those moved with their parent. Leaving them out keeps a large delete quick, and the index of stamps finds them.
        """
        return child.moved and not isinstance(child, UnlinkTable) and self.dialect.supports_partial_indexes

    def indexed(self, child: Place) -> Condition:
        """Select the rows that the link's index covers."""
        return child[self.pin].is_distinct_from(child.stamp_column) if self.has_partial_index(child) else sa.true()

    def unindexed(self, trash: Place) -> Condition:
        """Select the rows that a partial index leaves out."""
        return trash[self.pin] == trash.stamp

    def unpinned(self, child: Place) -> Condition:
        """Select the rows whose parent is in its own table."""
        pin = self.pin_in(child)
        return sa.and_(child[pin].is_(None), self.indexed(child)) if pin else sa.true()

    # Conditions on both

    def finds(self, child: Any, parent: Place) -> Condition:
        """Match a child's values with a parent, in the parent's types, so that the parent's index can be used."""
        values = (
            self.dialect.convert(value, referred) if as_text else value
            for value, (_, referred), as_text in zip(self.values(child), self.pairs, self._as_text, strict=True)
        )
        matches = [value == parent[name] for value, name in zip(values, self.link.parent_columns, strict=True)]
        return sa.and_(*(map(self.dialect.selective, matches) if parent.moved else matches))

    def pinned_to(self, child: Place, parent: Place) -> Condition:
        """Test that a child's pin says that its parent is in this place, and in the trash, has this row's move."""
        if not (pin := self.pin_in(child)):
            return sa.false() if parent.moved else sa.true()
        return child[pin] == parent.move if parent.moved else child[pin].is_(None)

    def joins(self, child: Place, parent: Place) -> Condition:
        """Match each child with its parent in these two places, never with a later row that has the same key."""
        return sa.and_(
            self.applies(child), equal(self.values(child), self.targets(parent)), self.pinned_to(child, parent)
        )

    def parent_stamp(self, child: Place, lock: Callable[[Any], Any]) -> Expression:
        """Look up the stamp of a child's parent: `LIVE` if it has none, and NULL if there is no such row."""
        app_table = self.parent.app_table.alias()
        stamp = sa.func.coalesce(app_table.stamp, self.dialect.typed_stamp(sa.literal(LIVE, STAMP)), type_=STAMP)
        select = lock(
            sa.select(stamp).select_from(app_table.source).where(self.finds(child, app_table)).limit(inline(1))
        )
        in_app_table: Expression = select.scalar_subquery()
        if not child.moved and self.keeps and self.parent.record and not self.link.foreign_key:
            last = self.parent.trash.alias()
            moved = sa.select(last.stamp).where(self.finds(child, last)).order_by(last.move.desc()).limit(inline(1))
            return sa.func.coalesce(in_app_table, self.dialect.current(moved).scalar_subquery(), type_=STAMP)
        if not child.moved:
            return in_app_table
        if not self.parent.record:
            return sa.case((self.pinned_to(child, app_table), in_app_table))
        trash = self.parent.trash.alias()
        in_trash = sa.select(trash.stamp).where(self.finds(child, trash), self.pinned_to(child, trash)).limit(inline(1))
        return sa.case(
            (self.pinned_to(child, app_table), in_app_table), else_=self.dialect.current(in_trash).scalar_subquery()
        )

    # What is written

    def first_pin(
        self,
        child: Place,
        stamp: Expression,
        parent_moves: Condition | None,
        parent_stays: Condition | None,
        earlier_move: Expression | None = None,
    ) -> Expression | None:
        """Return the pin of a row that `stamp` is moving to the trash, or None if that is always NULL.

        `parent_moves` tests whether the same deletion moves its parent, and `parent_stays` whether the parent is in its
        own table. Without them, the first never holds and the second always does. Any other parent has the
        `earlier_move`, or was missing all along.
        """
        cases = [] if parent_moves is None else [(parent_moves, stamp)]
        if parent_stays is not None:
            missing = self.dialect.typed_stamp(sa.literal(DANGLING, STAMP))
            elsewhere = missing if earlier_move is None else sa.func.coalesce(earlier_move, missing)
            cases.append((sa.and_(self.refers(child), ~parent_stays), elsewhere))
        return sa.case(*cases) if cases else None

    def to_record(self, child: Place) -> dict[str, Expression]:
        """Return the unlink record of a row that is losing this reference."""
        values = {name: child[name] for name in (*child.key, *self.link.columns)} | {LINK: inline(self.number or 0)}
        pin = self.pin_in(child)
        return values | {PIN: child[pin]} if pin else values

    def without(self, child: Place, replacement: object = None) -> dict[str, Any]:
        """Return the values of a row that has lost this reference."""
        pin = self.pin_in(child)
        return dict.fromkeys(self.cleared, raw(replacement)) | ({pin: sa.null()} if pin else {})

    def replaces(self, records: UnlinkTable) -> Condition:
        """Test for the records that a new one with the same key replaces: those of any link with these columns."""
        same = (number for number, columns in self.child.unlinkable.items() if columns == self.link.columns)
        return records.has_link(sorted(same))

    @cached_property
    def _type_value(self) -> object:
        assert self.link.type_column
        return coerce(self.child, self.link.type_column, self.link.type_value)


@dataclass(unsafe_hash=True)
class RecordKey(Reference):
    """The reference from an unlink record to the row that it is about: the row's key, with `MOVE` as the pin."""

    store: TableStore

    def __post_init__(self) -> None:
        store = self.store
        super().__init__(Link(store.name, store.key, store.name, store.key), store, store, None)

    def values(self, child: Any) -> list[Expression]:
        return [child[name] for name in self.link.columns]

    def pin_in(self, child: Place) -> str:
        return MOVE

    def applies(self, child: Place) -> Condition:
        return sa.true()


def stored_keys(store: TableStore, children: Iterable[Reference]) -> Iterator[tuple[Reference, Place]]:
    """Yield each way in which reprieve's own tables can name a row of `store`, given the links that point at it.

    Their pins have to follow the row: when it moves to the trash, when it returns, and when it is gone for good.
    """
    if store.unlinkable:
        yield RecordKey(store), store.unlinks
    for reference in children:
        if reference.keeps_unlink_records:
            yield reference, reference.child.unlinks
        yield reference, reference.child.trash
