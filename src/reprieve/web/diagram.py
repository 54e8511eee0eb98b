"""Lay the link graph out for drawing: parents on the left, and links routed between the boxes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from rich.cells import cell_len, set_cell_size

from reprieve.graph import Graph, Link

MOST_TABLES = 20
"""Of a larger schema, only one table and its neighbours are drawn."""
WIDTH, HEIGHT = 164, 56
_GAP_X, _GAP_Y, _LANE, _MARGIN = 96, 28, 10, 28
_LONGEST_CAPTION = 18
_SORTING_PASSES = 4

Point = tuple[float, float]


@dataclass(frozen=True)
class Box:
    table: str
    x: float
    y: float

    @property
    def caption(self) -> str:
        fits = cell_len(self.table) <= _LONGEST_CAPTION
        return self.table if fits else set_cell_size(self.table, _LONGEST_CAPTION - 1).rstrip() + "…"


@dataclass(frozen=True)
class Arrow:
    """From parent to child, as a delete cascades. The rule is written at `middle`."""

    link: Link
    path: str
    middle: Point


@dataclass(frozen=True)
class Diagram:
    boxes: list[Box]
    arrows: list[Arrow]
    width: float
    height: float
    focus: str | None
    """The table that is drawn with its neighbours, if this is not the whole graph."""
    left_out: int
    """How many of its neighbours did not fit."""


def draw(graph: Graph, focus: str | None = None) -> Diagram:
    """Draw the linked tables, or as many as fit of those nearest to `focus`."""
    neighbours: dict[str, list[str]] = defaultdict(list)
    for link in graph.links:
        neighbours[link.parent].append(link.child)
        neighbours[link.child].append(link.parent)
    if focus is None and len(neighbours) > MOST_TABLES:
        focus = max(neighbours, key=lambda name: len(neighbours[name]))
    tables = sorted(neighbours) if focus is None else list(dict.fromkeys([focus, *neighbours[focus]]))[:MOST_TABLES]
    # Links that differ only in their columns would be drawn on top of each other.
    links = {
        (link.parent, link.child, link.rule, link.owns): link
        for link in graph.links
        if link.parent in tables and link.child in tables and focus in (None, link.parent, link.child)
    }
    levels = _levels(graph, tables, list(links.values()))
    routes: dict[Link, list[Hashable]] = {}
    for link in links.values():
        left, right = sorted((link.parent, link.child), key=levels.__getitem__)
        lanes = {(link, level): level for level in range(levels[left] + 1, levels[right])}
        levels.update(lanes.items())
        routes[link] = [left, *lanes, right]
    centres, height = _place(levels, [route for route in routes.values() if route[0] != route[-1]])
    boxes = [Box(name, centres[name][0] - WIDTH / 2, centres[name][1] - HEIGHT / 2) for name in tables]
    width = max((box.x for box in boxes), default=0) + WIDTH + _MARGIN
    left_out = len(set(neighbours[focus]) - set(tables)) if focus else 0
    return Diagram(boxes, _arrows(routes, centres), width, height, focus, left_out)


def _levels(graph: Graph, tables: list[str], links: list[Link]) -> dict[Hashable, int]:
    """Put each table to the right of its parents, or in a cycle, of those that came before it."""
    order = [name for group in graph.groups(tables) for name in group]
    pairs = [sorted((link.parent, link.child), key=order.index) for link in links if link.parent != link.child]
    levels: dict[Hashable, int] = {}
    for name in order:
        levels[name] = max((levels[left] + 1 for left, right in pairs if right == name), default=0)
    for name in reversed(order):  # Then as close to its children as it can get.
        levels[name] = min((levels[right] - 1 for left, right in pairs if left == name), default=levels[name])
    return levels


def _place(levels: dict[Hashable, int], routes: list[list[Hashable]]) -> tuple[dict[Hashable, Point], float]:
    """Sort each column by where its neighbours are, a few times over, which undoes most crossings."""
    columns: list[list[Hashable]] = [[] for _ in range(max(levels.values(), default=0) + 1)]
    for node, level in levels.items():
        columns[level].append(node)
    beside: dict[tuple[Hashable, int], list[Hashable]] = defaultdict(list)
    for left, right in (pair for route in routes for pair in pairwise(route)):
        beside[right, 1].append(left)
        beside[left, -1].append(right)

    def size(node: Hashable) -> int:
        return (HEIGHT if isinstance(node, str) else _LANE) + _GAP_Y

    height = max(sum(map(size, column)) for column in columns) + 2 * _MARGIN - _GAP_Y
    centres: dict[Hashable, Point] = {}

    def stack(column: list[Hashable]) -> None:
        top = (height - sum(map(size, column))) / 2
        for node in column:
            centres[node] = (_MARGIN + WIDTH / 2 + levels[node] * (WIDTH + _GAP_X), top + size(node) / 2)
            top += size(node)

    for column in columns:
        stack(column)
    for direction in (-1, 1) * _SORTING_PASSES:
        for column in columns[::direction]:
            column.sort(key=lambda node: fmean(centres[other][1] for other in beside[node, direction] or [node]))
            stack(column)
    return centres, height


def _arrows(routes: dict[Link, list[Hashable]], centres: dict[Hashable, Point]) -> list[Arrow]:
    ports: dict[tuple[Hashable, int], list[tuple[float, Link]]] = defaultdict(list)
    for link, route in routes.items():
        if link.parent != link.child:
            ports[route[0], 1].append((centres[route[1]][1], link))
            ports[route[-1], -1].append((centres[route[-2]][1], link))

    def port(node: Hashable, side: int, link: Link) -> Point:
        sharing = [each for _, each in sorted(ports[node, side], key=lambda entry: entry[0])] or [link]
        offset = (sharing.index(link) - (len(sharing) - 1) / 2) * min(18, (HEIGHT - 16) / len(sharing))
        return centres[node][0] + side * (WIDTH / 2 + 2), centres[node][1] + offset

    arrows = []
    for link, route in routes.items():
        if link.parent == link.child:
            x, y = centres[link.child][0] + WIDTH / 2 - 20, centres[link.child][1] - HEIGHT / 2
            arrows.append(Arrow(link, f"M{x},{y} c0,-22 -32,-22 -32,-2", (x - 68, y - 12)))
            continue
        points = [port(node, side, link) for node in route for side in (-1, 1) if (node, side) not in _ends(route)]
        points = points if route[0] == link.parent else points[::-1]
        curves = (f"C{(a + x) / 2},{b} {(a + x) / 2},{y} {x},{y}" for (a, b), (x, y) in pairwise(points))
        (a, b), (x, y) = points[len(points) // 2 - 1 : len(points) // 2 + 1]
        arrows.append(Arrow(link, "M{},{} ".format(*points[0]) + " ".join(curves), ((a + x) / 2, (b + y) / 2)))
    return arrows


def _ends(route: list[Hashable]) -> tuple[tuple[Hashable, int], ...]:
    """Return the far sides of a route's first and last box, which it does not touch."""
    return (route[0], -1), (route[-1], 1)
