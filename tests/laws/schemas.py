"""Random schemas, described without reference to any back end."""

from dataclasses import dataclass, replace
from functools import cached_property

from hypothesis import strategies as st

KEY_VALUES = 4
"""So few that keys and unique values are often used again."""


@dataclass(frozen=True)
class Table:
    """Beside its key and links, each table has `tag` (a number no other row ever has) and `shade` (0 to 2)."""

    name: str
    key: tuple[str, ...]
    marks: bool
    coded: bool
    """It has a unique column, `code`."""


@dataclass(frozen=True)
class Link:
    child: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    rule: str
    source: str
    """`foreign key`, `override` (a foreign key whose rule config sets), `config` or `polymorphic`."""
    required: bool = False
    unique: bool = False

    @property
    def name(self):
        return f"{self.child}.{','.join(self.columns)}"

    @property
    def type_column(self):
        """For a polymorphic link, the column that holds the parent table's name."""
        return f"{self.columns[0]}_type" if self.source == "polymorphic" else None

    @property
    def needs_live_parent(self):
        return self.rule in ("cascade", "restrict")

    @property
    def has_foreign_key(self):
        return self.source in ("foreign key", "override")

    @property
    def keeps(self):
        return self.rule == "keep"

    @property
    def needs_parent_in_table(self):
        return self.needs_live_parent or (self.keeps and self.has_foreign_key)

    def followed(self, cascade):
        """Tell whether a deletion made with or without `cascade` takes the children."""
        return self.rule == "cascade" or (cascade and self.rule == "restrict" and self.source == "foreign key")

    def reference(self, values):
        """Return the parent's values that a row refers to through this link, or None."""
        found = tuple(values[column] for column in self.columns)
        elsewhere = self.type_column and values[self.type_column] != self.parent
        return None if elsewhere or None in found else found

    def pointing_at(self, parent):
        """Return the column values that refer to a parent's values, or to nothing."""
        values = {own: parent and parent[theirs] for own, theirs in zip(self.columns, self.parent_columns, strict=True)}
        return values | ({self.type_column: parent and self.parent} if self.type_column else {})


@dataclass(frozen=True)
class Schema:
    tables: tuple[Table, ...]
    links: tuple[Link, ...]
    text_keys: bool = False

    def table(self, name):
        return next(table for table in self.tables if table.name == name)

    def links_from(self, name):
        return [link for link in self.links if link.child == name]

    def references(self, name):
        """Group a table's links by their columns: a polymorphic reference has one link per parent."""
        groups = {}
        for link in self.links_from(name):
            groups.setdefault(link.columns, []).append(link)
        return list(groups.values())

    def columns(self, name):
        table = self.table(name)
        linked = [column for link in self.links_from(name) for column in (*link.columns, link.type_column) if column]
        return list(dict.fromkeys([*table.key, "tag", "shade", *["code"] * table.coded, *linked]))

    def unique(self, name):
        """Return the column lists that are unique in a table, its key first."""
        table = self.table(name)
        linked = [link.columns for link in self.links_from(name) if link.unique]
        return [columns for columns in (table.key, ("code",) * table.coded, *linked) if columns]

    def is_target(self, name, columns):
        return any(link.parent == name and link.parent_columns == columns for link in self.links)

    @cached_property
    def key_values(self):
        return [f"k{number}" if self.text_keys else number for number in range(1, KEY_VALUES + 1)]


@dataclass(frozen=True)
class Shapes:
    """What a back end can hold. Repeating a choice makes it likelier."""

    marks: tuple[bool, ...] = (False, True)
    keys: tuple[tuple[str, ...], ...] = (("id",), ("id",), ("id",), ("id",), ("a", "b"), ("a", "b"), ())
    text_keys: tuple[bool, ...] = (False, True)
    rules: tuple[str, ...] = ("cascade", "cascade", "cascade", "cascade", "restrict", "restrict", "unlink", "unlink")
    sources: tuple[str, ...] = ("foreign key", "foreign key", "foreign key", "override", "config", "polymorphic")
    ignored_links: bool = True
    unique_columns: bool = True
    links_in_keys: bool = True
    """A link's columns may be the first columns of the child's key."""
    cycles: bool = True


KEEPING = Shapes(marks=(True, True, False), rules=("keep", "keep", "keep", "cascade", "cascade", "restrict", "unlink"))
"""Schemas with `keep` links. Their `shade` is a personal column."""


def rarely(draw, one_in):
    return draw(st.sampled_from(range(one_in))) == one_in - 1


@st.composite
def schemas(draw, shapes):
    tables = []
    for number in range(draw(st.sampled_from((2, 3, 3, 4, 4, 5)))):
        key = draw(st.sampled_from([key for key in shapes.keys if key or number]))
        coded = shapes.unique_columns and rarely(draw, 3)
        tables.append(Table(f"t{number}", key, draw(st.sampled_from(shapes.marks)), coded))
    links = []
    for position, child in enumerate(tables):
        for number in range(draw(st.sampled_from((1, 2, 2, 3) if position else (0, 0, 1)))):
            anywhere = shapes.cycles and (not position or rarely(draw, 4))
            if parents := [table for table in (tables if anywhere else tables[:position]) if table.key]:
                links += _reference(draw, shapes, child, number, parents, in_key=not anywhere and not number)
    return Schema(tuple(tables), tuple(links), draw(st.sampled_from(shapes.text_keys)))


def _reference(draw, shapes, child, number, parents, in_key):
    parent = draw(st.sampled_from(parents))
    source = draw(st.sampled_from(shapes.sources))
    # An unlink could not be undone in a table with no key, so there it blocks instead.
    rule = draw(st.sampled_from([rule for rule in shapes.rules if child.key or rule != "unlink"]))
    if shapes.ignored_links and source in ("config", "polymorphic") and rarely(draw, 8):
        rule = "ignore"
    if rule == "keep" and source in ("foreign key", "override"):
        source = "override" if parent.marks else "config"
    if source == "polymorphic" and len(parent.key) == 1:
        others = [table for table in parents if table is not parent and len(table.key) == 1]
        return [Link(child.name, (f"r{number}",), to.name, to.key, rule, source) for to in [parent, *others[:1]]]
    targets = ("code",) if parent.coded and rarely(draw, 3) else parent.key
    columns = tuple(f"r{number}{column}" for column in targets)
    link = Link(child.name, columns, parent.name, targets, rule, "config" if source == "polymorphic" else source)
    if (
        (link.needs_live_parent or link.keeps)
        and in_key
        and shapes.links_in_keys
        and len(targets) <= len(child.key)
        and rarely(draw, 5)
    ):
        return [replace(link, columns=child.key[: len(targets)], required=True)]
    if (link.needs_live_parent and rarely(draw, 3)) or (link.keeps and not rarely(draw, 3)):
        return [replace(link, required=True)]
    return [replace(link, unique=shapes.unique_columns and rarely(draw, 10))]
