"""The rows that a person means by what they typed: a key, or words from any text that is not secret.

No two databases ignore case, accents and width alike, and some cannot. So the database only leaves out the rows that
cannot match, and `Words` decides about the rest.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import islice
from typing import Any

import sqlalchemy as sa

from reprieve.core.masking import is_masked
from reprieve.core.matching import Words
from reprieve.errors import InvalidKey
from reprieve.sql.cascade.roots import typed_keys
from reprieve.sql.dialects.reflected import Column, Kind
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import Condition, Expression, equal, raw, sql_text
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore

VALUES_AT_ONCE = 50_000
"""How many values a partial search compares before it answers."""
_SCATTERED = 10
"""Rows that a filter picks lie among others, and take about this many times as long to read."""
_WIDE_SPACE = "\u3000"
_SPARE_ROWS = 200
_HOLDS_TEXT = re.compile(r"json|xml|^set\(|\[\]$", re.IGNORECASE)
_HOLDS_TIME = re.compile("date|time", re.IGNORECASE)


class Search:
    """A search of one table, in any of its places."""

    def __init__(self, context: VerbContext, store: TableStore, typed: str) -> None:
        self._context, self._store, self._typed, self._words = context, store, typed, Words(typed)
        self._open = {
            name: column
            for name, column in store.info.columns.items()
            if not is_masked(context.schema.graph, store.name, name) and column is not store.deleted_at
        }
        self._label = [name for name in store.table.label if name in self._open]
        self._others = [name for name, each in self._open.items() if name not in self._label and self._reads(each)]
        self.has_text = bool(self._label or self._others)
        positions = {name: n for n, name in enumerate(store.info.columns)}
        self._positions = [[positions[name] for name in some] for some in (self._label, self._others)]

    def cost(self, filtered: bool) -> int:
        """Return how much of `VALUES_AT_ONCE` a row takes."""
        return max(len(self._label) + len(self._others), 2) * (_SCATTERED if filtered else 1)

    def rows_at_once(self, filtered: bool) -> int:
        return max(VALUES_AT_ONCE // self.cost(filtered), 1)

    def by_key(self, place: Place) -> Condition | None:
        """Select the rows with this key, if it can be one."""
        store = self._store
        if store.key and all(name in self._open and self._open[name].kind is not Kind.OTHER for name in store.key):
            with suppress(InvalidKey):
                (key,) = typed_keys(store, self._typed)
                return equal(place.columns(store.key), map(raw, key))
        return None

    def by_text(self, place: Place, select: Select, most: int) -> list[Any]:
        """Return the first rows of a SELECT that have the words. It has to begin with all of the table's columns."""
        return first_matches(self._context, self._narrowed(place, select), self._matches, most)

    def count(self, place: Place, select: Select, most: int) -> int:
        """Count what `by_text` would return, without keeping the rows."""
        with _streamed(self._context, self._narrowed(place, select)) as rows:
            return sum(1 for _ in islice(filter(self._matches, rows), most))

    def _narrowed(self, place: Place, select: Select) -> Select:
        searched = place.columns([*self._label, *self._others])
        return select.where(may_have(self._context, self._words, searched) if searched else sa.false())

    def _matches(self, row: Sequence[Any]) -> bool:
        label, others = self._positions
        return self._words.are_in((row[n] for n in label), (row[n] for n in others))

    def _reads(self, column: Column) -> bool:
        untyped = column.kind is Kind.OTHER and self._context.dialect.keeps_text_in_any_column
        if column.kind in (Kind.UUID, Kind.DATE, Kind.TIMESTAMP) or (untyped and _HOLDS_TIME.search(column.type)):
            return self._words.may_be_time_or_uuid
        return column.kind is Kind.TEXT or untyped or bool(column.custom_type or _HOLDS_TEXT.search(column.type))


def may_have(context: VerbContext, words: Words, values: Sequence[Expression]) -> Condition:
    """Select at least the rows that have the words in these values, of which a label's come first."""
    dialect = context.dialect

    def uses_unicode() -> bool:
        return not dialect.unicode_query or bool(run_sql(context.connection, dialect.unicode_query).scalar())

    if not context.cached(("uses unicode",), uses_unicode):
        return sa.true()
    nothing = sql_text("''")
    parts: list[Expression] = [sa.func.coalesce(dialect.searchable(each), nothing, type_=sa.Text) for each in values]
    text = reduce(lambda joined, part: joined.concat(part), parts)
    bare = sa.func.replace(sa.func.replace(text, sql_text("' '"), nothing), _WIDE_SPACE, nothing)
    plainly = (sa.func.lower(bare, type_=sa.Text).contains(needle, autoescape=True) for needle in words.needles())
    hiding, *letters = words.other_spellings(_WIDE_SPACE)
    hidden = sa.or_(*(sa.and_(dialect.is_beyond_ascii(part), dialect.has_character(part, hiding)) for part in parts))
    escaped = text.contains("\\", escape="/")  # JSON can spell any character that way.
    return sa.or_(
        sa.and_(sa.true(), *plainly), escaped, sa.and_(hidden, *(dialect.has_character(text, each) for each in letters))
    )


def first_matches(context: VerbContext, select: Select, matches: Callable[[Any], bool], most: int) -> list[Any]:
    """Return the first rows of a SELECT that pass a test. Most do, so it begins by asking for little more than that."""
    context.dialect.disable_jit(context)
    rows = context.execute(select.limit(most + _SPARE_ROWS)).all()
    found = list(islice(filter(matches, rows), most))
    if len(found) == most or len(rows) < most + _SPARE_ROWS:
        return found
    with _streamed(context, select) as every:
        return list(islice(filter(matches, every), most))


@contextmanager
def _streamed(context: VerbContext, select: Select) -> Iterator[Iterable[Any]]:
    """Do as `VerbContext.stream`, for a reader that may stop before the end."""
    with context.execute(select.execution_options(yield_per=1_000)) as result:
        yield result
    context.dialect.close_cursor(context.connection)
