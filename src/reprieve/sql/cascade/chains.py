"""Go down many levels of a table that refers to itself in one recursive query, for a walk that is deep and narrow."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from reprieve.sql.cascade.rows import Rows
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import among, equal, inline
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import key_sets
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter, all_rows, identified, referring

_SHALLOW = 5
"""How many levels are read one by one first. Most trees end there, and it is cheaper."""
_FEWEST_LEVELS = 8


class Chain:
    """One walk down a link from a table to itself. `narrow` is that of the walk's `Route`."""

    def __init__(self, rows: Rows, reference: Reference, narrow: Callable[[Reference, RowFilter], RowFilter]) -> None:
        self.rows = rows
        self.reference = reference
        self._taken = narrow(reference, all_rows(rows.place)).narrowed(reference.applies, "applies")
        self._depth = 0
        # With a key, and one parent at most for each row, a recursion meets no row twice.
        info, referred = reference.parent.info, set(reference.link.parent_columns)
        whole = (index for index in info.indexes if index.unique and index.valid and not index.predicate)
        self._helps = bool(info.key and self._taken.form) and any(set(index.columns) <= referred for index in whole)

    def below(self, level: KeySet) -> list[Any]:
        """Lock and return some descendants of `level` that are new: as many as fit beside it in memory.

        The recursion sees one snapshot, and a row can be re-pointed before its lock is taken. So a row counts only if
        the locked rows themselves lead to it. Any that are missed are found when the walk reads the children of these.
        """
        self._depth += 1
        room = key_sets.INLINE_ROWS - level.size
        if self._depth < _SHALLOW or not self._helps or room // level.size < _FEWEST_LEVELS:
            return []
        under = self._lock(level, room)
        referred, reached = self.rows.columns.of[self.reference], list(level.rows)
        for parent in reached:  # It grows meanwhile.
            reached += under.pop(repr(tuple(parent[position] for position in referred)), ())
        self._helps = not under  # The database's idea of equality can be wider than Python's, as with letter case.
        return reached[level.size :]

    def _lock(self, level: KeySet, room: int) -> dict[str, list[Any]]:
        """Return the rows that the recursion finds, by what they refer to now."""
        context, app_table, columns = self.rows.context, self.rows.place, self.rows.columns
        keys = self._recurse(level, room // level.size).limit(inline(room)).subquery()
        found = among(app_table.identity, sa.select(keys))
        select = context.lock(columns.select(found, self._taken.test(app_table), also=self.reference.values(app_table)))
        width, under = len(columns.values), defaultdict(list)
        for row in context.execute(select):
            under[repr(row[width:])].append(row[:width])
        return under

    def _recurse(self, level: KeySet, depth: int) -> Select:
        """Select the keys of the descendants of `level`. MariaDB and MySQL allow a `depth` of 1,000 by default."""
        reference, app_table, columns = self.reference, self.rows.place, self.rows.columns
        # Leaving out the rows that are known also ends the recursion if rows refer to each other in a cycle.
        new = self._taken.within(self.rows.unseen()).outside([identified(app_table, level.keys(columns.key))])
        children = referring(reference, app_table, level.keys(columns.of[reference])).within(new)
        top, row, width = app_table.alias(), app_table.alias(), len(app_table.key)
        first = columns_of([*top.identity, *reference.targets(top), inline(1)]).where(children.find(top))
        chain = first.cte("reprieve_chain", recursive=True, nesting=True)
        *found, reached = chain.c
        later = columns_of([*row.identity, *reference.targets(row), reached + inline(1)]).where(
            equal(reference.values(row), found[width:]), new.test(row), reached < inline(depth)
        )
        return sa.select(*list(chain.union_all(later).c)[:width])
