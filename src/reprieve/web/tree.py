"""A plan's branches and blockers as a tree."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from reprieve.graph import Rule
from reprieve.results import Blocker, Branch, Plan

DEEPEST = 8
"""Below this many levels, tables are listed beside their parents."""


@dataclass
class Node:
    """The rows that one link leads to."""

    via: Branch | Blocker
    children: list[Node] = field(default_factory=list)

    @property
    def rule(self) -> Rule:
        return self.via.rule if isinstance(self.via, Branch) else Rule.RESTRICT

    @property
    def column(self) -> str:
        return self.via.link.removeprefix(f"{self.via.table}.")


@dataclass
class Tree:
    children: list[Node]
    overlaps: bool
    """Some rows are reached through two links, so the branches add up to more than the total."""


def erased_rows(plan: Plan) -> int:
    """Count the rows that an erase destroys, and those that it only blanks because kept rows refer to them."""
    blanked: Counter[str] = Counter()
    for rows in plan.staying:
        blanked |= Counter({rows.table: rows.count if rows.parent else 0})
    return sum(plan.counts.values()) + blanked.total()


def plan_tree(plan: Plan) -> Tree:
    """Put each link in the tree once, under the appearance of its parent that is nearest the root."""
    below: dict[str, list[Branch | Blocker]] = defaultdict(list)
    reached = Counter({plan.table: plan.roots})
    for via in plan.branches:
        below[via.parent].append(via)
        reached[via.table] += via.count if via.rule is Rule.CASCADE else 0
    for blocker in plan.blockers:
        below[blocker.parent].append(blocker)
    top: list[Node] = []
    queue = deque([(plan.table, top, 1)])
    while below:
        table, children, depth = queue.popleft() if queue else (next(iter(below)), top, 1)
        for each in below.pop(table, ()):
            children.append(node := Node(each))
            if node.rule is Rule.CASCADE:
                queue.append((each.table, node.children if depth < DEEPEST else children, depth + 1))
    return Tree(top, reached.total() > erased_rows(plan))
