"""Tables, the links between them, and what each link does when its parent is deleted."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeVar

from reprieve.core import names
from reprieve.core.rules import Rule as Rule
from reprieve.errors import UnknownTable

Node = TypeVar("Node", bound=Hashable)


class Way(StrEnum):
    """Where a table's deleted rows are kept."""

    MARK = "mark"
    MOVE = "move"


@dataclass(frozen=True)
class Link:
    """A reference from `columns` of a child table to a parent."""

    child: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...] = ()
    """The parent's key, when left empty."""
    rule: Rule = Rule.RESTRICT
    fixed: bool = False
    """The rule was stated on purpose, so `cascade=True` does not override it."""
    foreign_key: bool = False
    type_column: str | None = None
    """For a polymorphic reference: the link holds only for rows with `type_value` in this column."""
    type_value: str | int | None = None
    protect: bool = False
    """With `restrict`: block even when the referring row is inside the deletion."""
    replacement: Callable[[], object] | None = field(default=None, compare=False)
    """With `unlink`: gives the value to store in place of NULL."""
    owns: bool = False
    """The parent goes with the last row that owns it, unless another row still refers to it."""
    keeps_rule: bool = field(default=False, compare=False)
    """Only `owns` was stated, so `rule` yields to that of a foreign key or a model."""

    @property
    def name(self) -> str:
        """The link as config spells it."""
        return f"{self.child}.{','.join(self.columns)}"

    @property
    def identity(self) -> tuple[str, tuple[str, ...], str, str | None]:
        """What two descriptions of the same reference have in common, whatever their rules."""
        return self.child, self.columns, self.parent, None if self.type_value is None else str(self.type_value)

    @property
    def needs_live_parent(self) -> bool:
        """Whether a child can be live only while its parent is."""
        return self.rule in (Rule.CASCADE, Rule.RESTRICT)

    def effect(self, cascade: bool) -> Rule:
        """Return the rule as it applies to a deletion made with or without `cascade`."""
        return Rule.CASCADE if cascade and self.rule is Rule.RESTRICT and not self.fixed else self.rule


@dataclass(frozen=True)
class Table:
    """A table, or an entity on DynamoDB."""

    name: str
    key: tuple[str, ...]
    way: Way = Way.MOVE
    label: tuple[str, ...] = ()
    """The columns that name a row to a person."""
    scope: str | None = None
    """This and the fields below are as in `TableConfig`, whether config states them or `install` recorded them."""
    masked: tuple[str, ...] = ()
    personal: tuple[str, ...] = ()
    account: bool = False
    events: tuple[str, ...] = ()


class Graph:
    """Tables by name, and their links."""

    def __init__(self, tables: Iterable[Table], links: Iterable[Link]) -> None:
        self.tables: Mapping[str, Table] = {table.name: table for table in tables}
        self.links = tuple(links)
        self._to_children: dict[str, list[Link]] = {name: [] for name in self.tables}
        self._to_parents: dict[str, list[Link]] = {name: [] for name in self.tables}
        for link in self.links:
            if link.rule is not Rule.IGNORE:
                self._to_children[link.parent].append(link)
                self._to_parents[link.child].append(link)
        self.owned = frozenset(link.parent for link in self.links if link.owns)
        """The tables whose rows can go with their last owner."""

    def table(self, name: str) -> Table:
        """Find a table by its name as someone typed it."""
        return self.tables[names.resolve(name, self.tables, "table", UnknownTable)]

    def children(self, table: str) -> list[Link]:
        """Return the links that point at `table`, except ignored ones."""
        return self._to_children[table]

    def parents(self, table: str) -> list[Link]:
        """Return the links from `table`, except ignored ones."""
        return self._to_parents[table]

    def owned_by(self, tables: Iterable[str]) -> list[str]:
        """Return the tables that rows of `tables` can own, directly or through other owned rows."""

        def owned(name: str) -> list[str]:
            return [link.parent for link in self.parents(name) if link.owns]

        return sorted(reachable((parent for name in tables for parent in owned(name)), owned))

    def groups(self, tables: Iterable[str]) -> list[list[str]]:
        """Order `tables` parents first. Those that refer to each other in a cycle share a group."""
        chosen = dict.fromkeys(tables)
        return components(chosen, lambda name: [link.child for link in self.children(name) if link.child in chosen])

    def is_cyclic(self, group: list[str]) -> bool:
        """Tell whether rows of a group from `groups` can refer to each other."""
        return len(group) > 1 or any(link.child == link.parent for link in self.children(group[0]))


def components(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[list[Node]]:
    """Return the strongly connected components that `starts` reach, each before those it leads to.

    This is Tarjan's algorithm with an explicit stack, so a long chain of tables cannot exhaust Python's.
    """
    found: list[list[Node]] = []
    lowest: dict[Node, int] = {}
    done: set[Node] = set()
    pending: list[Node] = []
    path: list[tuple[Node, int, Iterator[Node]]] = []

    def enter(node: Node) -> None:
        lowest[node] = len(pending)
        path.append((node, len(pending), iter(successors(node))))
        pending.append(node)

    for start in starts:
        if start not in lowest:
            enter(start)
        while path:
            node, position, remaining = path[-1]
            for successor in remaining:
                if successor not in lowest:
                    enter(successor)
                    break
                if successor not in done:
                    lowest[node] = min(lowest[node], lowest[successor])
            else:
                path.pop()
                if lowest[node] == position:
                    found.append(pending[position:])
                    done.update(pending[position:])
                    del pending[position:]
                else:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
    return found[::-1]


def reachable(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """Return `starts` and all that they lead to. `successors` is called once for each."""
    pending = list(dict.fromkeys(starts))
    found = set(pending)
    while pending:
        for node in successors(pending.pop()):
            if node not in found:
                found.add(node)
                pending.append(node)
    return found
