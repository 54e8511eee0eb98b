"""The places that a table's rows can be in: the table itself, live or marked, and its trash table.

A `Place` knows what identifies a row there, which rows are deleted and by which stamp, and what a row's values become
when it leaves for the other place. So a verb is written once, whether a table marks its deleted rows or moves them.

A moved row is identified by its key together with its move, the stamp of the deletion that took it out of its table.
docs/storage.md has the whole format.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, Generic, Self, TypeVar

import sqlalchemy as sa

from reprieve.core.labels import make_label
from reprieve.graph import Table, Way
from reprieve.results import RowRef
from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.key_types import Timestamp
from reprieve.sql.dialects.reflected import PREFIX, Column, TableInfo
from reprieve.sql.dialects.statements import LimitedDelete
from reprieve.sql.dialects.values import (
    RAW,
    STAMP,
    Condition,
    Expression,
    Raw,
    SqlTable,
    cast,
    during,
    inline,
    is_erased,
    raw,
)
from reprieve.sql.schema.catalog import TableRecord
from reprieve.sql.schema.linking import DELETED_AT, DELETED_BY, named

Made = TypeVar("Made")

STAMP_COLUMN = f"{PREFIX}stamp"
MOVE = f"{PREFIX}move"
PIN = f"{PREFIX}pin"
LINK = f"{PREFIX}link"
REPLACEMENT = f"{PREFIX}replacement"
IN_UTC = f"{PREFIX}in_utc"
"""The execution option of a statement that has to run with the session in UTC."""


def pin_column(number: int) -> str:
    """Name the trash column that says where a row's parent through a link is."""
    return f"{PIN}_{number}"


def table_clause(
    info: TableInfo, columns: Iterable[str], stamps: Iterable[str] = (), types: Mapping[str, Raw] | None = None
) -> sa.TableClause:
    """Describe a table to SQLAlchemy, with every name quoted and every value left as the driver has it."""
    typed: dict[str, Any] = {**dict.fromkeys(columns, RAW), **(types or {}), **dict.fromkeys(stamps, STAMP)}
    return SqlTable(
        sa.quoted_name(info.table, True),
        *(sa.column(sa.quoted_name(name, True), kind) for name, kind in typed.items()),
        schema=sa.quoted_name(info.schema, True) if info.schema else None,
    )


class shared_cached_property(Generic[Made]):
    """A cached property that gives every thread the same object: SQLAlchemy would take two for different tables."""

    def __init__(self, make: Callable[[Any], Made]) -> None:
        self.make = make

    def __get__(self, instance: Any, owner: Any = None) -> Made:
        made: Made = vars(instance).setdefault(self.make.__name__, self.make(instance))
        return made


class TableStore:
    """One application table and what reprieve keeps for it. Before `install`, it has no `record` and no trash."""

    def __init__(self, dialect: Dialect, info: TableInfo, table: Table, record: TableRecord | None) -> None:
        self.dialect = dialect
        self.info = info
        self.table = table
        self.record = record
        self.pins: list[str] = []
        self.unlinkable: dict[int, tuple[str, ...]] = {}
        """The numbers and columns of the links that can have unlink records, under this or any other config."""
        self.name = info.name
        self.key = info.key
        deleted_at = named(info, DELETED_AT) if table.way is Way.MARK else None
        self.deleted_at: Column | None = info.columns[deleted_at] if deleted_at else None
        deleted_by = named(info, *DELETED_BY) if deleted_at else None
        self.deleted_by = deleted_by if deleted_by and info.columns[deleted_by].nullable and self.key else None
        self.mark_columns = [name for name in (deleted_at, None if self.adopted else self.deleted_by) if name]
        """The columns that are NULL in a live row."""
        self.linked: set[str] = {name for key in info.foreign_keys for name in key.columns}
        """The columns at either end of a link."""

    @property
    def _types(self) -> dict[str, Raw]:
        """Each column's type. The values of those that rows are found by have to come back from Python unchanged."""
        names = {*self.key, *self.linked, *self.info.float_keys}
        return {name: self.dialect.driver_type(column, name in names) for name, column in self.info.columns.items()}

    @shared_cached_property
    def app_table(self) -> Place:
        """The application's table itself, as opposed to its trash."""
        stamps = [self.deleted_at.name] if self.deleted_at else []
        source = table_clause(self.info, self.info.columns, stamps, self._types)
        return MarkingTable(self, source) if self.deleted_at else MovingTable(self, source)

    @shared_cached_property
    def trash(self) -> TrashTable:
        stamps = [STAMP_COLUMN, MOVE, *self.pins, *([self.deleted_at.name] if self.deleted_at else [])]
        columns = [*self.info.columns, *([self.dialect.row_id.name] if self.dialect.row_id else [])]
        return TrashTable(self, table_clause(self.internal_table("trash"), columns, stamps, self._types))

    @shared_cached_property
    def unlinks(self) -> UnlinkTable:
        columns = [*self.info.columns, LINK, REPLACEMENT]
        return UnlinkTable(self, table_clause(self.internal_table("unlinks"), columns, [MOVE, PIN], self._types))

    @property
    def adopted(self) -> bool:
        """Whether it marks only because it has a `deleted_at`, which the application may set for its own reasons."""
        return bool(self.deleted_at and self.record and not self.record.managed)

    @property
    def has_unmanaged_marks(self) -> bool:
        """Whether marks with no ledger entry are the application's: there is a `deleted_at`, but no one asked to mark.

        That stays so once the table is changed to moving, which takes its marked rows to the trash.
        """
        return bool(self.record and not self.record.managed and named(self.info, DELETED_AT))

    @property
    def may_have_marks(self) -> bool:
        """Whether it can have rows that other code marked. One that was changed to moving has those in its trash."""
        return bool(self.deleted_at or self.has_unmanaged_marks or (self.record and self.record.chosen))

    @property
    def marked_places(self) -> list[MarkingTable]:
        """The table itself, if deleted rows can be in it."""
        return [self.app_table] if isinstance(self.app_table, MarkingTable) else []

    @property
    def places(self) -> list[Place]:
        """Where its deleted rows can be."""
        return [*self.marked_places, self.trash] if self.record else []

    def internal_table(self, kind: str) -> TableInfo:
        """Locate reprieve's table of one `kind` for this table: `trash` or `unlinks`."""
        assert self.record, f"{self.name} is not installed"
        return self.dialect.internal_table(f"{kind}_{self.record.storage}")

    @property
    def unlink_columns(self) -> list[str]:
        """The table's columns that its unlink records have. It is empty if the table has no unlink table."""
        referring = [name for columns in self.unlinkable.values() for name in columns]
        return list(dict.fromkeys((*self.key, *referring))) if referring else []

    @cached_property
    def naming(self) -> tuple[str, ...]:
        """The columns that name a row to a person: its key, then its label. `ref` takes their values."""
        return (*self._identifying, *self.table.label)

    def ref(self, values: Sequence[Any]) -> RowRef:
        """Name a row from the values of its `naming` columns."""
        key = (bytes(value) if isinstance(value, memoryview) else value for value in values)
        return RowRef(
            self.name, dict(zip(self._identifying, key, strict=False)), make_label(values[len(self._identifying) :])
        )

    @cached_property
    def _identifying(self) -> tuple[str, ...]:
        return self.key or tuple(self.info.columns)[:3]


@dataclass(frozen=True, eq=False)
class Place(ABC):
    """One table of a `TableStore`, or an alias of it, as SQL expressions. Statements and triggers both use these."""

    store: TableStore
    source: Any
    row_name: str | None = None
    """See `as_row`."""
    moved: ClassVar[bool] = False
    """Whether this is a table of reprieve's, whose rows have a move and pins."""
    keeps_deleted: ClassVar[bool] = True
    """Whether a deleted row can be here."""

    def __getitem__(self, column: str) -> Expression:
        found: Expression = self.source.c[column]
        if self.row_name:
            return sa.literal_column(f"{self.row_name}.{self.store.dialect.quote(column)}", found.type)
        return found

    def columns(self, names: Iterable[str]) -> list[Expression]:
        return [self[name] for name in names]

    def alias(self) -> Self:
        return self.over(self.source.alias())

    def over(self, source: sa.FromClause) -> Self:
        """Read the columns from a subquery or CTE that selects them from here under their own names."""
        return replace(self, source=source)

    def as_row(self, row_name: str) -> Self:
        """Read the columns from a row that SQL text names, such as a trigger's `OLD`. They keep their stored types."""
        return replace(self, row_name=row_name)

    def constant(self, value: object) -> Expression:
        """Bind a value, or for SQL text write it out."""
        if not self.row_name:
            return raw(value)
        return inline(value) if isinstance(value, int) else sa.literal_column(self.store.dialect.literal(str(value)))

    # What identifies a row

    @property
    def key(self) -> list[str]:
        """The columns that tell a row here from every other, if its table has a key."""
        return [*self.store.key, *([MOVE] if self.moved else [])]

    @property
    def identity(self) -> list[Expression]:
        return self.columns(self.key)

    @property
    def move(self) -> Expression:
        """The stamp of the deletion that took a row out of its table. It is NULL for a row that is still there."""
        return self[MOVE] if self.moved else sa.type_coerce(sa.null(), STAMP)

    def pin_of(self, number: int | None) -> str | None:
        """Name the column that says where a row's parent through a link is. A row in its own table needs none."""
        return None

    # Which rows are deleted

    @property
    @abstractmethod
    def live(self) -> Condition: ...

    @property
    @abstractmethod
    def deleted(self) -> Condition: ...

    @property
    @abstractmethod
    def stamp_column(self) -> Expression:
        """The indexed column that holds the stamp, in its own type."""

    def stored(self, stamp: Expression) -> Expression:
        """Convert a stamp to the type of `stamp_column`."""
        return stamp

    def as_stamp(self, value: Expression) -> Expression:
        """Convert a value of `stamp_column` to a stamp."""
        return sa.func.coalesce(value, value, type_=STAMP)

    @property
    def stamp(self) -> Expression:
        """A row's stamp, or NULL, in a form that no index serves.

        Statistics say that a new stamp has no rows. A planner that could find both sides of a join by stamp would
        believe them, and compare every row of one with every row of the other.
        """
        return self.as_stamp(self.stamp_column)

    @property
    def is_blanked_parent(self) -> Condition:
        """Test for a row that stays only for the sake of kept rows. See `schema.keeping`."""
        return is_erased(self.stamp) if self.keeps_deleted else sa.false()

    @property
    def indexed_stamps(self) -> Expression | None:
        """An indexed column, perhaps of another table, that has each value of `stamp_column`. There may be none."""
        return self.stamp_column

    def find_stamps(self, test: Callable[[Expression], Condition]) -> Condition:
        """Find, by index, the rows whose `stamp_column` passes a test."""
        return test(self.stamp_column)

    def with_stamp(self, stamp: Expression) -> Condition:
        """Find the rows of a stamp, by index."""
        return self.find_stamps(lambda column: self.store.dialect.selective(column == self.stored(stamp)))

    def with_stamps(self, stamps: Any) -> Condition:
        """Find the rows of several stamps, by index. They have to be of the type of `stamp_column`."""
        return self.find_stamps(lambda column: self.store.dialect.selective(column.in_(stamps)))

    def between(self, since: datetime | None, before: datetime | None) -> Condition:
        """Select a range of time by index, or every row where the index could miss one. Test the time as well."""
        if not self.store.dialect.orders_stamps:
            return sa.true()
        return during(self.stamp_column, since, before, self.stored)

    def revived_by(self, stamp: Expression) -> Condition:
        """Find the rows that are live once the rows of a stamp have been put back."""
        return self.with_stamp(stamp)

    # Writing

    def stamped(self, stamp: Expression) -> dict[str, Expression]:
        """Return the values that put a row here in the deletion with this stamp. They mark a live row."""
        deleted_at = self.store.deleted_at
        return {deleted_at.name: self.store.dialect.to_deleted_at(stamp, deleted_at)} if deleted_at else {}

    def to_trash(self, stamp: Expression) -> dict[str, Expression]:
        """Return the values that a row of the table itself has in the trash, but for its pins, if `stamp` moves it."""
        return {**{name: self[name] for name in self.store.info.columns}, STAMP_COLUMN: stamp, MOVE: stamp}

    def to_table(self, stamp: Expression) -> dict[str, Expression]:
        """Return the values that a row of `stamp` has in its table once that stamp's rows have been put back."""
        values, revived = {name: self[name] for name in self.store.info.columns}, self.revived_by(stamp)
        return values | {name: sa.case((revived, sa.null()), else_=values[name]) for name in self.store.mark_columns}

    def update(self, values: dict[str, Any], *, subqueries: bool = True) -> sa.Update:
        """Start an UPDATE that writes `values` only: a column that would update itself is assigned its own value.

        One whose condition has no `subqueries` can take a form that MariaDB runs in half the time.
        """
        columns = () if self.moved else self.store.info.columns.values()
        kept = {column.name: self[column.name] for column in columns if column.on_update}
        update = (self.store.dialect.update if subqueries else sa.update)(self.source).values({**kept, **values})
        # MySQL may pass another table's TIMESTAMP through the session's time zone, where an hour can come twice.
        copies_time = any(isinstance(getattr(value, "type", None), Timestamp) for value in values.values())
        return update.execution_options(**{IN_UTC: True}) if copies_time else update

    def delete(self) -> sa.Delete:
        return self.store.dialect.delete(self.source)

    def delete_some(self, rows: Condition, limit: int, still: Condition | None = None) -> sa.Executable:
        """Build a DELETE of at most `limit` rows. `still` has to hold of one that the application changes meanwhile."""
        return self.store.dialect.delete_some(LimitedDelete(self.source, self.store.info, rows, limit, still))

    @property
    def stamp_order(self) -> list[str]:
        """The columns that order the index of stamps, if a batch has to be told where in it to begin."""
        others = self.store.dialect.index_tiebreak(None if self.moved else self.store.info)
        return [self.stamp_column.name, *others] if others else []


class MovingTable(Place):
    """An application's table whose deleted rows move to its trash. Every row in it is live."""

    keeps_deleted = False

    @property
    def live(self) -> Condition:
        return sa.true()

    @property
    def deleted(self) -> Condition:
        return sa.false()

    @property
    def stamp_column(self) -> Expression:
        return sa.type_coerce(sa.null(), STAMP)

    def as_stamp(self, value: Expression) -> Expression:
        return value

    def with_stamp(self, stamp: Expression) -> Condition:
        return sa.false()


class MarkingTable(Place):
    """An application's table whose deleted rows stay in it, with their stamp in `deleted_at`, until a parent moves."""

    @property
    def _deleted_at(self) -> Column:
        assert self.store.deleted_at
        return self.store.deleted_at

    @property
    def live(self) -> Condition:
        return self.stamp_column.is_(None)

    @property
    def deleted(self) -> Condition:
        return self.stamp_column.is_not(None)

    @property
    def stamp_column(self) -> Expression:
        return self[self._deleted_at.name]

    @property
    def indexed_stamps(self) -> Expression | None:
        return self.store.dialect.indexed_marks(self.store.info, self.source, self._deleted_at.name)

    def find_stamps(self, test: Callable[[Expression], Condition]) -> Condition:
        if self.row_name:
            return super().find_stamps(test)
        return self.store.dialect.find_marked(self.store.info, self.source, self._deleted_at.name, test)

    def stored(self, stamp: Expression) -> Expression:
        return self.store.dialect.to_deleted_at(stamp, self._deleted_at)

    def as_stamp(self, value: Expression) -> Expression:
        return super().as_stamp(self.store.dialect.from_deleted_at(value, self._deleted_at))

    def to_trash(self, stamp: Expression) -> dict[str, Expression]:
        """A row that is marked already keeps its stamp, and so stays in its own deletion."""
        mark = self.stamp_column
        return super().to_trash(stamp) | {
            self._deleted_at.name: sa.func.coalesce(mark, self.stored(stamp), type_=STAMP),
            STAMP_COLUMN: sa.func.coalesce(
                self.store.dialect.from_deleted_at(mark, self._deleted_at), stamp, type_=STAMP
            ),
        }

    def unmark(self, stamp: Expression, also: Mapping[str, Any]) -> sa.Update:
        """Build the UPDATE that makes the rows of a stamp live, and `also` sets other columns."""
        values = {**dict.fromkeys(self.store.mark_columns), **also}
        return self.update(values, subqueries=False).where(self.with_stamp(stamp))


class TrashTable(Place):
    """The moved rows of a table. If that table marks, their `deleted_at` says the same as their stamp."""

    moved = True

    def __getitem__(self, column: str) -> Expression:
        found, described = super().__getitem__(column), self.store.info.columns.get(column)
        if described and described.custom_type and not self.row_name:  # The trash keeps such a value as text.
            return cast(found, described.custom_type).label(found.name)
        return found

    def with_columns(self, names: Iterable[str]) -> Self:
        """Name columns too that only the trash has."""
        types = {column.name: column.type for column in self.source.c}
        return self.over(table_clause(self.store.internal_table("trash"), names, types=types))

    def pin_of(self, number: int | None) -> str:
        assert number is not None
        return pin_column(number)

    @property
    def live(self) -> Condition:
        return sa.false()

    @property
    def deleted(self) -> Condition:
        return sa.true()

    @property
    def stamp_column(self) -> Expression:
        return self[STAMP_COLUMN]

    def stamped(self, stamp: Expression) -> dict[str, Expression]:
        return {STAMP_COLUMN: stamp, **super().stamped(stamp)}

    def revived_by(self, stamp: Expression) -> Condition:
        """Leave out the marked rows that moved with a parent. They go back to their table, but stay marked."""
        marks = super().stamped(stamp)
        return sa.and_(self.with_stamp(stamp), *(self[name] == value for name, value in marks.items()))

    def delete_some(self, rows: Condition, limit: int, still: Condition | None = None) -> sa.Executable:
        return self.store.dialect.delete_some(LimitedDelete(self.source, None, rows, limit))

    @property
    def mark(self) -> Expression:
        """The stamp that a row's `deleted_at` holds. The table has to be one that marks."""
        assert self.store.deleted_at
        return self.store.dialect.from_deleted_at(self[self.store.deleted_at.name], self.store.deleted_at)


class UnlinkTable(TrashTable):
    """A table's unlink records, which have no stamps.

    Each has a child's key and `MOVE`, and of the reference that it lost, the `LINK`, the values and the `PIN`.
    """

    def pin_of(self, number: int | None) -> str:
        return PIN

    def delete_some(self, rows: Condition, limit: int, still: Condition | None = None) -> sa.Executable:
        return self.store.dialect.delete_some(LimitedDelete(self.source, None, rows, limit, by_join=True))

    def has_link(self, numbers: Iterable[int]) -> Condition:
        """Test records that are found by key. A planner could otherwise use the link's index, and read all of it."""
        return self[LINK].op("+")(inline(0)).in_([inline(number) for number in numbers])
