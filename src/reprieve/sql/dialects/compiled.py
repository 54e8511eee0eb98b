"""SQL that is compiled once, for statements that are run again and again.

For each execution SQLAlchemy expands the lists of keys and describes the result, which takes longer than a small
statement does on the server. This module keeps both. It reads two private names of SQLAlchemy's compiler.
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakSet

import sqlalchemy as sa

Parameters = Mapping[str, Any]
Processor = Callable[[Any], Any]
_MOST_KEPT = 2_000
_MOST_SPELLINGS = 50
_EXACT_UP_TO = 4


class _Source(NamedTuple):
    """Where a value is among the parameters: by name, then by its place in a list, then by its place in a row."""

    name: str
    row: int | None = None
    column: int | None = None


@dataclass(eq=False)
class Spelling:
    """A statement's text, for lists of certain lengths."""

    sql: str
    names: Sequence[str] | None
    """Those of the values, unless the driver takes them by position."""
    sources: Sequence[tuple[Any, Processor | None]]
    """For each value, its `_Source` or the value itself, and what converts it for the driver."""

    def values(self, parameters: Parameters) -> list[Any]:
        values = []
        for value, process in self.sources:
            if type(value) is _Source:
                name, row, column = value
                value = parameters[name]
                if row is not None:
                    value = value[row if row < len(value) else -1]
                    value = value if column is None else value[column]
            values.append(process(value) if process else value)
        return values


class Compiled:
    """One statement, for parameters of certain names."""

    def __init__(self, statement: Any, dialect: sa.Dialect, parameters: Parameters) -> None:
        self._compiler = compiler = statement.compile(dialect=dialect, column_keys=sorted(parameters))
        self.given = [name for name in dict.fromkeys(compiler.bind_names.values()) if name in parameters]
        # An INSERT or UPDATE writes each column that a parameter is named for.
        columns = statement.table.c.keys() if isinstance(statement, sa.Insert | sa.Update) else ()
        self._needed = frozenset(self.given)
        self._unexpected = frozenset([*compiler.bind_names.values(), *columns]).difference(parameters)
        self._lists = [name for name in self.given if compiler.binds[name].expanding]
        self._spellings: dict[tuple[int, ...], Spelling] = {}
        results = compiler._result_columns
        processors = (column.type.dialect_impl(dialect).result_processor(dialect, None) for column in results)
        self._processors = [(number, process) for number, process in enumerate(processors) if process]
        self._row: Any = namedtuple("_row", [str(each.keyname) for each in results], rename=True)  # type: ignore[misc]

    def takes(self, parameters: Parameters) -> bool:
        return self._needed <= parameters.keys() and self._unexpected.isdisjoint(parameters)

    def spelling(self, parameters: Parameters) -> Spelling:
        lengths = tuple([_padded(len(parameters[name])) for name in self._lists])
        if (found := self._spellings.get(lengths)) is None:
            if len(self._spellings) >= _MOST_SPELLINGS:
                self._spellings.clear()
            found = self._spellings[lengths] = self._spell(parameters, lengths)
        return found

    def rows(self, fetched: Sequence[Sequence[Any]]) -> list[Any]:
        """Convert what the driver has read. The columns of a SELECT that is not plain text are attributes too."""
        rows = []
        for row in fetched:
            values = list(row)
            for number, process in self._processors:
                values[number] = process(values[number])
            rows.append(tuple.__new__(self._row, values))
        return rows

    def _spell(self, parameters: Parameters, lengths: Sequence[int]) -> Spelling:
        """Have SQLAlchemy expand the statement with a `_Source` for each value, and see where it puts them."""
        compiler, sources = self._compiler, dict[str, Any]((name, _Source(name)) for name in self.given)
        for name, length in zip(self._lists, lengths, strict=True):
            width = len(getattr(compiler.binds[name].type, "types", ()))
            sources[name] = [
                tuple(_Source(name, row, column) for column in range(width)) if width else _Source(name, row)
                for row in range(length)
            ]
        state = compiler.construct_expanded_state(sources, escape_names=False)
        processors = {**compiler._bind_processors, **state.processors}
        names = list(state.positiontup if compiler.positional else state.parameters)
        return Spelling(
            state.statement,
            None if compiler.positional else [compiler.escaped_bind_names.get(name, name) for name in names],
            [(state.parameters[name], processors.get(name)) for name in names],
        )


class CompiledStatements:
    """Those of one engine. Most statements are built for one use, so one is compiled only when it comes again."""

    def __init__(self) -> None:
        self._seen: WeakSet[Any] = WeakSet()
        self._compiled: dict[Any, Compiled] = {}
        self.followers: dict[Compiled, Any] = {}
        """For a sender that reads ahead: what came after each statement the last time."""

    def get(self, statement: Any, dialect: sa.Dialect, parameters: Parameters) -> Compiled | None:
        if (found := self._compiled.get(statement)) is not None:
            return found if found.takes(parameters) else None
        if statement not in self._seen or statement.get_execution_options():
            self._seen.add(statement)
            return None
        if len(self._compiled) >= _MOST_KEPT:
            self._compiled.clear()
            self.followers.clear()
        return self._compiled.setdefault(statement, Compiled(statement, dialect, parameters))


def _padded(length: int) -> int:
    """Round a list's length up to a power of two, so that a statement has few spellings. Its last value is repeated."""
    return length if length <= _EXACT_UP_TO else 1 << (length - 1).bit_length()
