"""What a model's `info` can say about privacy: which links keep their rows, and which columns are personal."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm

from reprieve.errors import UsageError
from reprieve.sql.integration import ModelSettings
from reprieve.sqlalchemy.models import Mapper, SchemaOf, declared_schema, table_name

_KEEP, _PERSONAL = "reprieve.keep", "reprieve.personal"


def keep() -> dict[str, Any]:
    """Return the `info` of a foreign key, its column or its relationship, whose rows stay when their parent goes."""
    return {_KEEP: True}


def personal(replacement: str | float | None = None) -> dict[str, Any]:
    """Return the `info` of a column that an erase blanks in the rows that it keeps, or sets to `replacement`."""
    return {_PERSONAL: replacement}


def declared_settings(tables: Iterable[sa.Table], schema_of: SchemaOf = declared_schema) -> ModelSettings:
    """Return the personal columns of each table that has any, with their replacements."""
    found = ((table, {c.name: c.info[_PERSONAL] for c in table.columns if _PERSONAL in c.info}) for table in tables)
    return {table_name(table, schema_of): {"personal": columns} for table, columns in found if columns}


def kept_pairs(mapper: Mapper) -> Iterator[Any]:
    """Yield the pairs of parent and child columns of each link that a mapper declares to keep its rows."""
    through = set()
    for relationship in (each for each in mapper.relationships if _KEEP in each.info):
        if relationship.direction is orm.MANYTOMANY or not relationship.synchronize_pairs:
            raise UsageError(f"keep() cannot tell which columns {relationship} means. Put it on their foreign key.")
        through |= {child for _, child in relationship.synchronize_pairs}
        yield relationship.synchronize_pairs
    for table in (each for each in mapper.tables if isinstance(each, sa.Table)):
        for key in table.foreign_key_constraints:
            if any(_KEEP in each.info for each in (key, *key.elements, *key.columns)):
                yield [(each.column, each.parent) for each in key.elements]
        for column in table.columns:
            if _KEEP in column.info and not column.foreign_keys and column not in through:
                raise UsageError(f"{column} has keep() and no foreign key. Put keep() on its relationship instead.")
