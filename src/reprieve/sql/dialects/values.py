"""How values cross between Python and the database."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.engine import Dialect

Expression: TypeAlias = sa.ColumnElement[Any]
Condition: TypeAlias = sa.ColumnElement[bool]
Stamp: TypeAlias = datetime | str | float
"""An aware time. On SQLite, a mark that other code wrote in another spelling stays as it was written."""

EARLIEST = datetime(1980, 1, 1, tzinfo=UTC)
LATEST = datetime(3000, 1, 1, tzinfo=UTC)
"""A `deleted_at` outside these is a placeholder, such as a zero date or infinity, and not the time of a deletion."""

LIVE = datetime(1970, 1, 1, 0, 0, 1, 1, UTC)
"""Stands for the stamp of a live row where NULL has to mean that there is no row."""
DANGLING = datetime(1970, 1, 1, 0, 0, 1, 2, UTC)
"""The pin of a reference that had no parent even before its row was deleted."""
GONE = datetime(1970, 1, 1, 0, 0, 1, 3, UTC)
"""The pin of a reference whose parent was destroyed, or removed by other code, while in its own table."""
ERASED = datetime(1970, 1, 2, 0, 0, 0, 1, UTC)
"""The stamp of a blanked parent: a row that was erased or purged, and stays only because kept rows refer to it."""


class SqlTable(sa.TableClause):
    """A table of the application's or of ours. A dialect can change how it is written, without changing others'."""

    inherit_cache = True


def name_of(table: sa.TableClause) -> str:
    return f"{table.schema}.{table.name}" if table.schema else table.name


class TemporaryTable(sa.TableClause):
    """A temporary table of keys, which rows are only ever added to."""

    inherit_cache = True


class Raw(sa.types.UserDefinedType[Any]):
    """Leaves a value as the driver gives or takes it, with no conversion and no cast."""

    cache_ok = True
    compares_loosely = False
    """The database may take two values of it for equal that a key keeps apart."""

    def exactly(self, value: Expression) -> Expression:
        """Return what tells such values apart."""
        return value

    def get_col_spec(self, **_: Any) -> str:
        return ""

    def literal_processor(self, dialect: Dialect) -> Any:
        text: Any = sa.String()
        return lambda value: str(value) if isinstance(value, int) else text.literal_processor(dialect)(str(value))


class StampType(sa.TypeDecorator[Any]):
    """A UTC time: zoned on PostgreSQL, naive on MySQL, and text with six decimals on SQLite."""

    impl = Raw
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        if not isinstance(value, datetime) or dialect.name == "postgresql":
            return value
        naive = value.astimezone(UTC).replace(tzinfo=None)
        return naive.isoformat(" ", "microseconds") if dialect.name == "sqlite" else naive

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        if isinstance(value, str) and len(value) == len("2000-01-01 00:00:00.000000") and value[10:20:9] == " .":
            with suppress(ValueError):  # MySQL's zero date is no time at all.
                value = datetime.fromisoformat(value) if value[20:].isdigit() else value
        return as_time(value) if isinstance(value, datetime) else value


RAW = Raw()
STAMP = StampType()


def as_time(stamp: Stamp) -> datetime:
    """Read any stamp as an aware time. One that is not a time at all counts as just made, so it is never overdue."""
    try:
        if isinstance(stamp, int | float):
            return datetime.fromtimestamp(stamp / 1000 if stamp > 1e11 else stamp, UTC)
        time = datetime.fromisoformat(stamp) if isinstance(stamp, str) else stamp
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError, AttributeError):
        return datetime.now(UTC)


def raw(value: Any) -> Expression:
    """Bind a value that is already in the driver's form."""
    return sa.literal(value, RAW)


def inline(number: int) -> Expression:
    """Write a number of our own into the statement, where drivers that type their parameters need not guess."""
    return sa.literal_column(str(int(number)), sa.Integer)


def sql_text(text: str) -> Expression:
    """Use SQL text as an expression, colons and percent signs included."""
    return sa.type_coerce(sa.text("(" + text.replace(":", r"\:") + "\n)"), RAW)


def cast(value: Expression, spelling: str) -> Expression:
    """Cast to a type as the database spells it. SQLAlchemy's own cast leaves out, on MySQL, a type it does not know."""
    return sa.Function("CAST", value.op("AS")(sa.literal_column(spelling)), type_=RAW)


def unindexed(condition: Condition) -> Condition:
    """Say the same in a form that no index serves, so that old statistics cannot make the planner start from it."""
    return is_false(is_false(condition))


def finds_a_row(select: sa.Select[Any], source: sa.FromClause) -> Condition:
    """Test whether a SELECT from `source` has a row, by one lookup for each outer row. EXISTS could become a join."""
    return select.limit(inline(1)).correlate_except(source).scalar_subquery().is_not(None)


def is_false(condition: Condition) -> Condition:
    """Negate a condition, counting NULL as false."""
    # PostgreSQL expects a third of the rows to pass `<`. For `=` it expects almost none, and plans a nested loop.
    return sa.case((condition, inline(1)), else_=inline(0)) < inline(1)


def is_erased(stamp: Expression) -> Condition:
    """Test for `ERASED`, with an answer that is never NULL."""
    return sa.and_(stamp.is_not(None), stamp == sa.literal(ERASED, STAMP))


def equal(left: Any, right: Any) -> Condition:
    """Compare two lists of expressions pairwise."""
    return sa.and_(*(one == other for one, other in zip(left, right, strict=True)))


def during(
    stamp: Expression,
    since: datetime | None,
    before: datetime | None,
    convert: Callable[[Expression], Expression] = lambda bound: bound,
) -> Condition:
    """Select a range of time that may be open at either end. `convert` gives a bound the type of `stamp`."""
    return sa.and_(
        sa.true() if since is None else stamp >= convert(sa.literal(since, STAMP)),
        sa.true() if before is None else stamp < convert(sa.literal(before, STAMP)),
    )


def among(expressions: Any, rows: Any) -> Condition:
    """Write `(a, b) IN rows`, or `a IN rows` for one expression."""
    if isinstance(rows, sa.Select):
        exact = [
            (expression.type.exactly(expression), column.type.exactly(column))
            for expression, column in zip(expressions, rows.selected_columns, strict=True)
            if isinstance(expression.type, Raw)
            and isinstance(column.type, Raw)
            and expression.type.compares_loosely
            and column.type.compares_loosely
        ]
        expressions = [*expressions, *(left for left, _ in exact)]
        rows = rows.add_columns(*(right for _, right in exact)) if exact else rows
    first, *others = expressions
    return (sa.tuple_(first, *others) if others else first).in_(rows)
