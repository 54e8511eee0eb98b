"""The `where` of a call, in each form that it can take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from reprieve.errors import UsageError
from reprieve.sql.dialects.values import Condition, among, inline, raw, sql_text
from reprieve.sql.schema.coercion import coerce
from reprieve.sql.schema.linking import find_column
from reprieve.sql.schema.places import Place, TableStore


def condition(store: TableStore, where: Any, place: Place | None = None) -> Condition:
    """Read `where`: SQL text, a mapping of columns to values, an expression, or a SELECT of keys.

    It is on the table itself, or on a `place`. Where it names the table, that place has to go by the table's name.
    """
    row = place or store.app_table
    if isinstance(where, str):
        return sql_text(where)
    if isinstance(where, Mapping):
        columns = {find_column(store.info, name): value for name, value in where.items()}
        return sa.and_(
            sa.true(),
            *(
                row[name].is_(None) if value is None else row[name] == raw(coerce(store, name, value))
                for name, value in columns.items()
            ),
        )
    if isinstance(where, sa.TextClause):
        return where.self_group(sa.sql.operators.in_op)  # type: ignore[return-value]
    if isinstance(where, sa.SelectBase) and store.key:
        return among(row.columns(store.key), where)
    where = where.__clause_element__() if hasattr(where, "__clause_element__") else where
    if not isinstance(where, sa.ColumnElement):
        raise UsageError(f"where= takes SQL text, a mapping or a SQLAlchemy expression, not {type(where).__name__}.")
    foreign = [table for table in sa.select(inline(1)).where(where).get_final_froms() if not _is_table(table, store)]
    if foreign:  # Nothing would join it to the rows, so the condition would hold for all of them or none.
        raise UsageError(
            f"The condition is on {foreign[0].description}, not {store.name}. Put that part in a subquery."
        )
    mentioned = (getattr(element, "table", element) for element in sa.sql.visitors.iterate(where))
    return _CallersCondition(where, {table for table in mentioned if _is_table(table, store)}, row.moved)


def _is_table(element: Any, store: TableStore) -> bool:
    if not isinstance(element, sa.TableClause) or element.name.casefold() != store.info.table.casefold():
        return False
    return element.schema is None or store.info.schema in (None, element.schema)


class _CallersCondition(sa.ColumnElement[bool]):
    """A condition on the caller's own description of a table, for a statement that selects from ours."""

    inherit_cache = False

    def __init__(self, condition: Condition, tables: set[Any], on_trash: bool) -> None:
        self.condition = condition
        self.tables = tables
        self.on_trash = on_trash


@compiles(_CallersCondition)
def _compile_callers_condition(element: _CallersCondition, compiler: SQLCompiler, **options: Any) -> str:
    # Subqueries correlate with what they find on the stack. The names are the same, so the SQL refers to our FROM.
    compiler.stack.append({**compiler.stack[-1], "correlate_froms": element.tables, "asfrom_froms": element.tables})
    sql = compiler.process(element.condition, **{**options, "from_linter": None, "ambiguous_table_name_map": None})
    compiler.stack.pop()
    for table in element.tables if element.on_trash else ():  # The trash has the table's name, but in no schema.
        sql = sql.replace(f"{compiler.preparer.format_table(table)}.", f"{compiler.preparer.quote(table.name)}.")
    return f"({sql})"


def describe(where: Any) -> str | None:
    """Spell a condition for the ledger."""
    if isinstance(where, Mapping):
        return ",".join(f"{name}={value}" for name, value in where.items())
    return None if where is None else str(where)
