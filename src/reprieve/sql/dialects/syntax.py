"""How a server spells names, expressions and DDL. Nothing here needs a connection."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, TypeAlias

import sqlalchemy as sa

from reprieve.sql.dialects.key_types import FloatKey
from reprieve.sql.dialects.reflected import PREFIX, Column, Kind, TableInfo
from reprieve.sql.dialects.values import RAW, Condition, Expression, Raw, cast

Indexes: TypeAlias = Mapping[str, tuple[Sequence[str], str | None]]
"""The columns and the predicate of each index, by its name."""


class Syntax(ABC):
    """The base of `Dialect`. Its defaults are standard SQL."""

    internal_schema: ClassVar[str | None] = None
    stamp_type: ClassVar[str]
    serial_type: ClassVar[str]
    long_text_type: ClassVar[str] = "text"
    table_options: ClassVar[str] = ""
    row_id: ClassVar[Column | None] = None
    """A column that a table of reprieve's needs if it has no key."""
    keeps_text_in_any_column: ClassVar[bool] = False
    """Text that is no number stays as it is when its column is given a numeric type."""
    row_address: ClassVar[str]
    """What tells one row of a table of reprieve's from another, for the length of a statement."""
    supports_partial_indexes: ClassVar[bool] = True
    is_distinct: ClassVar[str] = "IS DISTINCT FROM"
    json_function: ClassVar[str] = "json_build_object"
    """Makes a JSON object of names and values in turn."""
    orders_stamps: ClassVar[bool] = True
    """Stamps compare by time as they are stored, even those that other code wrote."""
    random_uuid_sql: ClassVar[str] = "gen_random_uuid()"
    random_hex_sql: ClassVar[str] = "encode(sha256(uuid_send(gen_random_uuid())), 'hex')"
    """Gives at least 32 hexadecimal digits, which differ in each row."""

    # Names and literals

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def literal(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def qualified(self, info: TableInfo) -> str:
        return ".".join(self.quote(part) for part in (info.schema, info.table) if part)

    def internal_table(self, name: str) -> TableInfo:
        """Return where one of reprieve's own tables lives."""
        return TableInfo(name, self.internal_schema, name if self.internal_schema else PREFIX + name)

    # Expressions

    def to_deleted_at(self, stamp: Expression, deleted_at: Column) -> Expression:
        """Convert a stamp to the type of a `deleted_at` column."""
        return stamp

    def from_deleted_at(self, value: Expression, deleted_at: Column) -> Expression:
        """Convert a `deleted_at` value to a stamp."""
        return value

    def typed_stamp(self, stamp: Expression) -> Expression:
        """Give a bound stamp its type where no column implies one, as in CASE or in a SELECT list."""
        return stamp

    def session_time(self, stamp: Expression) -> Expression:
        """Convert a stamp to what a clock shows in the session's time zone."""
        return cast(self.typed_stamp(stamp), "timestamp")

    def sortable(self, stamp: Expression) -> Expression:
        """Convert a stamp that other code may have written to one that compares with ours by time."""
        return stamp

    def without_index(self, column: Expression) -> Expression:
        """Wrap a column under DISTINCT, so that the planner does not read all of its index."""
        return column

    def selective(self, condition: Condition) -> Condition:
        """Have an equality use its index even if statistics say that the table has only one value, or one row."""
        return condition

    def find_marked(
        self, info: TableInfo, source: sa.FromClause, deleted_at: str, test: Callable[[Expression], Condition]
    ) -> Condition:
        """Select by index the rows of `source`, which is a table or its alias, whose `deleted_at` passes a test."""
        return test(source.c[deleted_at])

    def indexed_marks(self, info: TableInfo, source: sa.FromClause, deleted_at: str) -> Expression | None:
        """Return an indexed column that has the stamp of every marked row of a table, if there is one."""
        ours = any(index.name.startswith(PREFIX) and index.leads_with([deleted_at]) for index in info.indexes)
        return source.c[deleted_at] if ours or info.indexes_marks(deleted_at) else None

    def convert(self, value: Expression, column: Column) -> Expression:
        """Convert a value so that it can be compared with a column of another family of types."""
        return cast(value, column.cast)

    def as_stored(self, value: Expression, column: Column) -> Expression:
        """Give a value the type that it would have in a column, where the database converts none by itself."""
        return value

    def as_text(self, value: Expression) -> Expression:
        return cast(value, "text")

    def exact_form(self, value: Expression) -> Expression:
        """Return what is equal for two values only if they are identical, whatever their type or collation."""
        return self.as_text(value)

    def as_referenced(self, value: Expression, referring: Column, parent: Column) -> Expression:
        """Make a child's column compare the way a foreign key compares it with its parent."""
        return self.convert(value, parent) if parent.kind is Kind.TEXT and referring.kind is not Kind.TEXT else value

    def searchable(self, value: Expression) -> Expression:
        """Convert a value to text that can be joined to any other, and whose ASCII is lowered whatever the locale."""
        return self.as_text(value)

    @abstractmethod
    def has_character(self, text: Expression, ranges: Sequence[tuple[int, int]]) -> Condition:
        """Test for a character in any of some ranges of code points, which have no ASCII punctuation."""

    def is_beyond_ascii(self, text: Expression) -> Condition:
        return sa.func.char_length(text) != sa.func.octet_length(text)

    @abstractmethod
    def key_digest(self, values: Sequence[tuple[Expression, Column]]) -> Expression:
        """Return indexable text that is equal only for the same values, whatever the session's settings are."""

    def json_object(self, values: Sequence[tuple[Expression, Column]]) -> Expression:
        """Return the text of a JSON object of some columns. Bytes are `0x` hex, and fractions are text."""
        names = (sa.literal_column(self.literal(column.name), RAW) for _, column in values)
        pairs = zip(names, (self.json_value(*each) for each in values), strict=True)
        return self.as_text(getattr(sa.func, self.json_function)(*(part for pair in pairs for part in pair)))

    def json_value(self, value: Expression, column: Column) -> Expression:
        if column.kind is Kind.BYTES:
            return sa.func.concat(sa.literal_column("'0x'"), sa.func.encode(value, sa.literal_column("'hex'")))
        return self.as_text(value) if column.custom_type or column.kind is Kind.NUMBER else value

    def assignable(self, value: Expression, column: Column) -> Expression:
        """Prepare a value of any type to be stored in the trash's copy of a column."""
        return value

    def driver_type(self, column: Column, is_key: bool) -> Raw:
        """Return the type that carries a column's values. Those of a key have to come back from Python unchanged."""
        return FloatKey() if is_key and column.single_precision else RAW

    def key_value(self, value: object) -> object:
        """Convert a date, decimal or UUID to what the driver takes."""
        return value

    # DDL

    def column_type(self, column: Column) -> str:
        return column.type + (f" COLLATE {column.collation}" if column.collation else "")

    def new_deleted_at(self, name: str, coarse: Column | None = None) -> Column:
        """Describe a `deleted_at` that is to be added, or to replace a `coarse` one."""
        return Column(name, self.stamp_type, Kind.TIMESTAMP, microseconds=True, cast=self.stamp_type)

    def prepare_internal(self) -> list[str]:
        """Return the statements that have to come before the first of reprieve's tables is created."""
        return []

    def create_table(self, info: TableInfo, columns: Mapping[str, str], indexes: Indexes) -> list[str]:
        """Return the statements that create a table of reprieve's, from each column's definition."""
        indexing = (self.create_index(info, name, *index) for name, index in indexes.items())
        return [self._table_definition(info, columns), *indexing]

    def _table_definition(self, info: TableInfo, columns: Mapping[str, str], *more: str) -> str:
        parts = [*(f"{self.quote(name)} {definition}".rstrip() for name, definition in columns.items()), *more]
        listed = ",\n".join(f"    {part}" for part in parts)
        return f"CREATE TABLE {self.qualified(info)} (\n{listed}\n){self.table_options}"

    def create_index(self, info: TableInfo, name: str, columns: Sequence[str], predicate: str | None = None) -> str:
        """Index `columns`: only the rows that fit `predicate`, where the database can."""
        where = f" WHERE {predicate}" if predicate and self.supports_partial_indexes else ""
        return (
            f"CREATE INDEX {self.quote(name)} ON {self.qualified(info)} ({', '.join(map(self.quote, columns))}){where}"
        )

    def drop_index(self, info: TableInfo, name: str) -> str:
        return f"DROP INDEX {self.qualified(TableInfo(name, info.schema, name))}"

    def add_column(self, info: TableInfo, column: Column) -> list[str]:
        """Add a nullable column, giving existing rows the value that `column`'s own table gave its rows."""
        table, name = self.qualified(info), self.quote(column.name)
        fill = [f"UPDATE {table} SET {name} = {column.default}"] if column.default else []
        return [f"ALTER TABLE {table} ADD COLUMN {name} {self.column_type(column)}", *fill]

    @abstractmethod
    def retype_column(self, info: TableInfo, column: Column) -> list[str]:
        """Give a column of a table of reprieve's the type of `column`, failing if a value would not fit."""

    def widen_deleted_at(self, info: TableInfo, deleted_at: Column) -> list[str]:
        """Change a `deleted_at` column into one from `new_deleted_at`."""
        return [f"ALTER TABLE {self.qualified(info)} ALTER COLUMN {self.quote(deleted_at.name)} TYPE {deleted_at.type}"]
