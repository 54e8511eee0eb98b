"""A deletion's counts as the server has noted them, so that its entry can be sent along with its writes."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass

import sqlalchemy as sa

from reprieve.results import Counts
from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.values import Expression, sql_text

LIVE_ROOTS = "reprieve_live_roots"


@dataclass
class NotedCounts:
    notes: tuple[str | None, ...]
    """The table that each of the server's counts belongs to, if the ledger counts those rows."""
    tables: tuple[str, ...]
    """In the order in which the entry has them."""
    live_roots: int
    read: Callable[[], Counts]
    """Gives the same counts, once the writes have been answered."""

    def values(self, dialect: Dialect, root_table: str) -> dict[str, Expression]:
        """Return the entry's `counts`, spelled as `ledger.encode` would, and its `roots`.

        If fewer roots were taken than the parameter `LIVE_ROOTS` says, `roots` is NULL, and the server refuses.
        """

        def total(table: str) -> str:
            return " + ".join(dialect.noted_count(n) for n, name in enumerate(self.notes) if name == table) or "0"

        parts = (
            f"{dialect.literal(json.dumps(name, ensure_ascii=False) + ': ')} || nullif({total(name)}, 0)"
            for name in self.tables
        )
        listed = f"array_to_string(ARRAY[{', '.join(parts)}], ', ')"
        all_taken = sql_text(total(root_table)) >= sa.bindparam(LIVE_ROOTS, type_=sa.BigInteger)
        return {
            "counts": sql_text(f"'{{' || {listed} || '}}'"),
            "roots": sa.case((all_taken, sa.bindparam("roots", type_=sa.BigInteger))),
        }
