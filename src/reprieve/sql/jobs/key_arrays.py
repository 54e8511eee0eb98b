"""Send a portion's keys as one array, where the server has arrays.

A temporary table would cost each batch five statements, and no statement that names it could be built only once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from reprieve.sql.cascade.rows import walk_columns
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import RAW, Condition, Expression, cast
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import key_sets
from reprieve.sql.storage.key_sets import Keys, KeySet, ListedKeys, Positions
from reprieve.sql.storage.row_filters import RowFilter, prepared

_LIMIT = sa.bindparam("reprieve_limit", type_=sa.Integer)


class _ArrayKeys(ListedKeys):
    """`rows` has only the array's text, and `types` only the name of its type."""

    def _list_parameters(self) -> dict[str, Any]:
        return {"array": self.rows[0][0]}

    def find(self, values: Sequence[Expression]) -> Condition:
        return values[0] == sa.any_(self._array())

    def test(self, values: Sequence[Expression]) -> Condition:
        return values[0].in_(sa.select(sa.func.unnest(self._array())))

    def _array(self) -> Expression:
        name, value = (self.placeholder + "array", None) if self.placeholder else (None, self.rows[0][0])
        return cast(sa.bindparam(name, value, RAW), self.types[0])


class _ArrayKeySet(KeySet):
    """It can begin a walk, which adds nothing to such a set, and reads no `rows` of one as large as this."""

    def __init__(self, context: VerbContext, size: int, keys: _ArrayKeys) -> None:
        super().__init__(context)
        self.size, self._keys = size, keys

    def keys(self, positions: Positions | None = None) -> Keys:
        return self._keys


def read_as_array(context: VerbContext, rows: RowFilter, limit: int) -> KeySet | None:
    """Lock up to `limit` rows and return their `WalkColumns`, if those are many, and are only a plain key."""
    store, columns = rows.place.store, walk_columns(context, rows.place)
    column = store.info.columns[store.key[0]]
    is_plain = column.kind in (Kind.INTEGER, Kind.UUID) or column.cast in ("text", "character varying")
    if not (context.dialect.address_list_type and limit > key_sets.INLINE_ROWS and len(columns.values) == 1):
        return None
    if column.custom_type or not is_plain or not all(map(_is_indexed, context.schema.children(store))):
        return None

    def build() -> Select:
        found = context.lock(columns.select(rows.condition).limit(_LIMIT)).subquery()
        return sa.select(sa.func.count(), context.dialect.as_text(sa.func.array_agg(found.c.c0)))

    select, parameters = prepared(context, "key array", [rows], build)
    size, text = context.execute(select, {**(parameters or {}), _LIMIT.key: limit}).one()
    keys = _ArrayKeys([[text]], (f"{column.cast}[]",))
    return _ArrayKeySet(context, size, keys) if size > key_sets.INLINE_ROWS else None


def _is_indexed(reference: Reference) -> bool:
    """Without an index, each child would be compared with the whole array."""
    indexes = (index for index in reference.child.info.indexes if index.valid and not index.predicate)
    return any(tuple(index.columns[:1]) == reference.link.columns for index in indexes)
