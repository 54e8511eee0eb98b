"""Small pieces of DDL that several steps share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects.base import Dialect, run_sql
from reprieve.sql.structure import Shape
from reprieve.sql.work import Work


def create_table(dialect: Dialect, shape: Shape, columns: Mapping[str, str]) -> str:
    listed = ",\n".join(f"    {dialect.quote(name)} {definition}".rstrip() for name, definition in columns.items())
    return f"CREATE TABLE {dialect.qualified(shape)} (\n{listed}\n){dialect.table_options}"


def render(work: Work, statement: sa.ClauseElement) -> str:
    """Write a statement out with its values, as a step has to be."""
    # A driver's own parameter style would have each percent sign doubled.
    plain: Any = type(work.connection.dialect)
    return str(statement.compile(dialect=plain(paramstyle="named"), compile_kwargs={"literal_binds": True}))


def has_rows(work: Work, shape: Shape | None, condition: str = "1 = 1") -> bool:
    query = f"SELECT 1 FROM {work.dialect.qualified(shape)} WHERE {condition} LIMIT 1" if shape else None
    return query is not None and run_sql(work.connection, query).first() is not None
