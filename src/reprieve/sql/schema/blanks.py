"""What each `personal` column becomes in a row that stays."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from typing import Any, NoReturn

import sqlalchemy as sa

from reprieve.errors import ConfigError, InvalidKey
from reprieve.sql.dialects.reflected import Column, Index, Kind
from reprieve.sql.dialects.values import RAW, Expression, inline, raw
from reprieve.sql.schema.coercion import coerce
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.reading import Schema

RANDOM = "{random}"
"""In a replacement, it stands for hexadecimal digits that differ in each row."""
FEWEST_DIGITS, MOST_DIGITS = 12, 32
_EMPTY: dict[Kind, object] = {
    Kind.INTEGER: 0,
    Kind.NUMBER: 0,
    Kind.TEXT: "",
    Kind.BYTES: b"",
    Kind.BOOLEAN: False,
    Kind.UUID: "00000000-0000-0000-0000-000000000000",
    Kind.DATE: "1970-01-02",
    Kind.TIMESTAMP: "1970-01-02 00:00:00",
}
_EMPTY_BY_TYPE = {
    "jsonb?": "{}",
    r".*\[\]": "{}",
    "date": _EMPTY[Kind.DATE],
    "(datetime|timestamp).*": _EMPTY[Kind.TIMESTAMP],
    "inet": "0.0.0.0",
    "": "",
}


@dataclass(frozen=True)
class Blank:
    """A column's new `value`. If one `can_compare` it, a row that has it can be told from one that has not."""

    value: Expression
    can_compare: bool


def blanks(schema: Schema, store: TableStore) -> dict[str, Blank]:
    """Return the new value of each `personal` column, or refuse if one can have none."""
    schema.require_settings(store)
    personal = schema.settings(store.name).personal
    return {name: _Personal(schema, store, store.info.columns[name]).blank(given) for name, given in personal.items()}


def cannot_blank(store: TableStore, columns: str, cause: str, remedy: str) -> ConfigError:
    return ConfigError(
        f"personal under [tables.{store.name}] is not valid: {columns} cannot be blanked in a row that stays, since "
        f"{cause}. {remedy}."
    )


def mentions(sql: str, name: str) -> bool:
    """Tell whether some SQL may name a column."""
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", re.sub("'[^']*'", "", sql), re.IGNORECASE))


@dataclass
class _Personal:
    schema: Schema
    store: TableStore
    column: Column

    def blank(self, given: Any) -> Blank:
        column, unique = self.column, [index for index in self.store.info.indexes if self._is_unique_by(index)]
        self._require_writable(given)
        if given is None and column.nullable and all(index.nulls_distinct for index in unique):
            return Blank(sa.null(), can_compare=True)
        if (unique and given is None) or RANDOM in str(given):
            return Blank(self._random(given or RANDOM), can_compare=False)
        if unique:
            self._refuse("it is unique, and every row would get the same value", f"Put {RANDOM} in its replacement")
        return Blank(
            raw(self._constant(self._empty() if given is None else given)), can_compare=column.kind is Kind.TEXT
        )

    def _is_unique_by(self, index: Index) -> bool:
        name = self.column.name
        return index.unique and (
            name in index.columns or (None in index.columns and mentions(" ".join(index.parts), name))
        )

    def _require_writable(self, given: Any) -> None:
        store, column, name = self.store, self.column, self.column.name
        parents, without = self.schema.parents(store), "Take it out of personal"
        if column.generated or column.identity:
            self._refuse("the database computes it", "List the columns that it is computed from in its place")
        if name in store.key or any(name in each.link.parent_columns for each in self.schema.children(store)):
            self._refuse("rows are identified by it", f"{without}, or give {store.name} another key")
        if name == store.table.scope or column is store.deleted_at or any(name == r.link.type_column for r in parents):
            self._refuse("reprieve needs its value", without)
        if any(name in each.link.columns for each in parents) and not (column.nullable and given is None):
            self._refuse("it refers to another row, and so can only be set to NULL", f"{without}, or let it be NULL")

    def _empty(self) -> object:
        column = self.column
        by_type = (value for kind, value in _EMPTY_BY_TYPE.items() if re.fullmatch(kind, column.type.lower()))
        empty = None if self._labels else _EMPTY.get(column.kind, next(by_type, None))
        if empty is None:
            self._refuse(f"it is NOT NULL, and {column.type} has no empty value", self._give_one)
        return empty

    def _constant(self, given: Any) -> object:
        column = self.column
        given = int(given) if isinstance(given, bool) and column.kind is Kind.INTEGER else given
        try:
            value = coerce(self.store, column.name, given)
        except InvalidKey as error:
            self._refuse("its replacement is of another type", str(error).rstrip("."))
        if not self._fits(value):
            self._refuse(f"{given!r} does not fit {column.type}", self._give_one)
        return value

    def _fits(self, value: Any) -> bool:
        column = self.column
        if self._labels:
            return value in self._labels
        if digits := re.match(r"(?:numeric|decimal)\((\d+),\s*(\d+)\)", column.type.lower()):
            return bool(abs(Decimal(value)) < Decimal(10) ** (int(digits[1]) - int(digits[2])))
        if column.kind is Kind.INTEGER and value < 0:
            return "unsigned" not in column.type and column.can_store(-value - 1)
        return column.can_store(value) if column.kind in (Kind.TEXT, Kind.INTEGER) else True

    def _random(self, template: str) -> Expression:
        column, dialect = self.column, self.schema.dialect
        if column.kind is Kind.UUID and template == RANDOM:
            return sa.literal_column(dialect.random_uuid_sql, RAW)
        before, _, after = template.partition(RANDOM)
        sizes = range(MOST_DIGITS, FEWEST_DIGITS - 1, -1) if column.kind is Kind.TEXT else ()
        if not (size := next((size for size in sizes if column.can_store(before + "0" * size + after)), 0)):
            self._refuse(
                f"each row needs a value of its own, and {column.type} cannot take {FEWEST_DIGITS} random characters",
                "Let it be NULL, or make it a longer text",
            )
        digits = sa.func.substr(sa.literal_column(dialect.random_hex_sql), inline(1), inline(size), type_=sa.String)
        parts: list[Any] = [*self._text(before), digits, *self._text(after)]
        return sa.type_coerce(reduce(lambda left, right: left.concat(right), parts), RAW)

    def _text(self, text: str) -> list[Expression]:
        return [sa.literal(text, sa.String)] if text else []

    @property
    def _labels(self) -> list[str]:
        """The values of an enum whose type lists them."""
        listed = re.findall(r"'((?:[^']|'')*)'", self.column.type) if self.column.type.startswith("enum(") else ()
        return [label.replace("''", "'") for label in listed]

    @property
    def _give_one(self) -> str:
        return f"Give it a replacement that fits: personal = {{ {self.column.name} = ... }}"

    def _refuse(self, cause: str, remedy: str) -> NoReturn:
        raise cannot_blank(self.store, self.column.name, cause, remedy)
