"""Kinds of statement that the dialects and the verbs both build."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from reprieve.errors import ReprieveError
from reprieve.sql.dialects.reflected import TableInfo
from reprieve.sql.dialects.sending import run_sql, sender_of
from reprieve.sql.dialects.values import Condition, Expression, inline

Select: TypeAlias = "sa.Select[*tuple[Any, ...]]"
Result: TypeAlias = "sa.CursorResult[*tuple[Any, ...]]"


@contextmanager
def savepoint(connection: sa.Connection, name: str, *, keep: bool = True) -> Iterator[None]:
    """Undo the block's writes if it raises, or in any case unless `keep`."""
    # A verb can run inside another, and on MySQL a savepoint replaces an open one of the same name.
    opened = vars(connection).setdefault("reprieve_savepoints", [])
    while name in opened:
        name += "_inner"
    sender = sender_of(connection)
    sender.command(f"SAVEPOINT reprieve_{name}")
    opened.append(name)
    try:
        yield
        may_fail = sender.is_waiting()
        if not keep:
            run_sql(connection, f"ROLLBACK TO SAVEPOINT reprieve_{name}")
        sender.command(f"RELEASE SAVEPOINT reprieve_{name}")
        if may_fail:
            sender.flush()
    except BaseException:
        with suppress(sa.exc.SQLAlchemyError, ReprieveError):
            sender.flush()
        # After a deadlock on MySQL, or a lost connection, the whole transaction is gone and the savepoint with it.
        with suppress(sa.exc.SQLAlchemyError):
            run_sql(connection, f"ROLLBACK TO SAVEPOINT reprieve_{name}")
            run_sql(connection, f"RELEASE SAVEPOINT reprieve_{name}")
        raise
    finally:
        opened.remove(name)


class Prefixed(sa.Executable, sa.ClauseElement):
    """Some SQL followed by a SELECT, as in CREATE TABLE AS."""

    inherit_cache = False

    def __init__(self, prefix: str, select: Select) -> None:
        self.prefix = prefix
        self.select = select


@compiles(Prefixed)
def _compile_prefixed(element: Prefixed, compiler: SQLCompiler, **options: Any) -> str:
    # A parent on the stack keeps the compiler from expecting the SELECT's rows as this statement's result.
    compiler.stack.append({"correlate_froms": set(), "asfrom_froms": set(), "selectable": element})  # type: ignore[typeddict-item]
    select = compiler.process(element.select, **options)
    compiler.stack.pop()
    common = compiler._render_cte_clause() if compiler.ctes else ""  # type: ignore[no-untyped-call]
    return f"{element.prefix} {common}{select}"


@dataclass(frozen=True)
class Transfer:
    """Rows to take out of `source` and put into `target`, whose `values` are computed from a row source."""

    source: sa.TableClause
    condition: Condition
    target: sa.TableClause
    values: Callable[[sa.FromClause], Mapping[str, Expression]]


@dataclass(frozen=True)
class LimitedDelete:
    """At most `limit` of the `rows` of a table."""

    table: Any
    info: TableInfo | None
    """None for a table of reprieve's."""
    rows: Condition
    limit: int
    still: Condition | None = None
    """What has to hold of a row that another transaction changes while the DELETE waits for it."""
    by_join: bool = False
    """`rows` finds them through another table."""

    def choose(self, *address: Expression) -> Select:
        return sa.select(*address).select_from(self.table).where(self.rows).limit(inline(self.limit)).correlate(None)
