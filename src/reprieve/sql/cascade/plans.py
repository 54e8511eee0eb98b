"""What a call would take and touch, counted from its walk. Previews, verbs and scope checks all use this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import sqlalchemy as sa

from reprieve.core.confirmation import fingerprint
from reprieve.core.masking import is_masked
from reprieve.graph import Rule
from reprieve.results import Blocker, Branch, Counts, RowRef, StayingRows
from reprieve.sql.cascade.owned import OwnedParents
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.row_filters import RowFilter, count, disjoint, prepared

SAMPLES = 3
_PAGE = 500
_EXCLUDED = "{0} is excluded and has no trash. Remove those rows yourself, or include it: `reprieve install {0}`."


class Cascade(ABC):
    """The rows that a call names and those that would go with them. With `cascade`, restricting links are followed."""

    def __init__(self, context: VerbContext, cascade: bool) -> None:
        self.context = context
        self.cascade = cascade
        self.owned: OwnedParents | None = None
        """The parents that the rows own, if their tables can own any."""

    @property
    @abstractmethod
    def stores(self) -> list[TableStore]:
        """The tables that may have such rows, parents first."""

    @abstractmethod
    def taken(self, store: TableStore) -> list[RowFilter]:
        """Select a table's rows. They can overlap."""

    @abstractmethod
    def children(self, reference: Reference) -> list[RowFilter]:
        """Select, each once, the rows that refer to any of them through one link. A delete counts only live ones."""

    @abstractmethod
    def advice(self, reference: Reference) -> str | None:
        """Say what to do about a link that blocks the call, unless the usual advice is right."""

    def described(self, blocker: Blocker, filters: Sequence[RowFilter]) -> Blocker:
        """Add to a blocker what else is known of its rows."""
        return blocker

    def cascades(self, reference: Reference) -> bool:
        return reference.link.effect(self.cascade) is Rule.CASCADE

    def links(self, rule: Rule) -> list[Reference]:
        """Return the links with this effect that point at `stores`."""
        stores, children = self.stores, self.context.schema.children
        return self.context.cached(
            ("links", rule, self.cascade, *stores),
            lambda: [each for store in stores for each in children(store) if each.link.effect(self.cascade) is rule],
        )

    def touched(self) -> list[RowFilter]:
        """Select all that the call would take, unlink, keep or be blocked by."""
        links = (*self.links(Rule.UNLINK), *self.links(Rule.KEEP), *self.links(Rule.RESTRICT))
        return [rows for filters in (*map(self.taken, self.stores), *map(self.children, links)) for rows in filters]

    def blockers(self) -> tuple[Blocker, ...]:
        """Find the rows that refer to these through a restricting link, and would stay."""
        found = []
        for reference in self.links(Rule.RESTRICT):
            inside = [] if reference.link.protect else self.taken(reference.child)
            filters = [rows.outside(inside) for rows in self._depending(reference)]
            if each := blocker(self.context, reference, filters):
                name = reference.child.name
                advice = (
                    _EXCLUDED.format(name) if self.context.schema.catalog.excludes(name) else self.advice(reference)
                )
                found.append(self.described(replace(each, advice=advice), filters))
        return tuple(found)

    def unlinked(self) -> Counts:
        """Count the rows that stay live and lose a reference, each once however many it loses."""
        losing: dict[TableStore, list[RowFilter]] = defaultdict(list)
        for reference in self.links(Rule.UNLINK):
            losing[reference.child] += self._losing(reference)
        return {
            store.name: rows for store, filters in losing.items() if (rows := count(self.context, disjoint(filters)))
        }

    def kept_rows(self) -> list[RowFilter]:
        """Select, each once, the rows that stay because they refer to these through a `keep` link."""
        return disjoint([rows for reference in self.links(Rule.KEEP) for rows in self.left_by(reference)])

    def kept(self) -> Counts:
        return count_by_table(self.context, self.kept_rows())

    def left_by(self, reference: Reference) -> list[RowFilter]:
        """Select the `children` through one link that are not taken themselves."""
        return [rows.outside(self.taken(reference.child)) for rows in self.children(reference)]

    def branches(self, counts: Counts) -> Iterator[Branch]:
        """Count the rows that each link leads to, given the `counts` of those taken."""
        selects = {Rule.CASCADE: self._depending, Rule.UNLINK: self._losing, Rule.KEEP: self.left_by}
        for rule, select in selects.items():
            for reference in self.links(rule):
                child = reference.child
                if rule is Rule.CASCADE and [rows.via for rows in self.taken(child)] == [reference]:
                    rows = counts.get(child.name, 0)
                else:
                    rows = count(self.context, select(reference))
                if rows:
                    yield Branch(reference.parent.name, child.name, reference.link.name, rule, rows)
        yield from self.owned.branches() if self.owned else ()

    def staying_parents(self) -> tuple[StayingRows, ...]:
        """Say which owned parents stay, and why."""
        return tuple(self.owned.staying()) if self.owned else ()

    def _depending(self, reference: Reference) -> list[RowFilter]:
        """Select the `children`, but for those whose parent goes only because they do."""
        owners = self.owned.going.children(reference) if self.owned else []
        return [rows.outside(owners) for rows in self.children(reference)]

    def _losing(self, reference: Reference) -> list[RowFilter]:
        child = reference.child
        return [
            rows.live.outside(self.taken(child)) for rows in self.children(reference) if rows.place is child.app_table
        ]


def count_by_table(context: VerbContext, filters: Iterable[RowFilter]) -> Counts:
    """Count the rows of filters that do not overlap."""
    counts = Counter[str]()
    for rows in filters:
        counts[rows.place.store.name] += rows.count(context)
    return dict(+counts)


def blocker(context: VerbContext, reference: Reference, filters: Iterable[RowFilter]) -> Blocker | None:
    """Count and sample the rows that are in the way through one link. The filters must not overlap."""
    store, link, total = reference.child, reference.link, 0
    samples: list[RowRef] = []
    for rows in filters:
        if number := rows.count(context):
            total += number
            select = rows.select(*rows.place.columns(store.naming)).limit(inline(SAMPLES))
            with context.dialect.escaping(context.connection):
                samples += map(store.ref, context.execute(context.current(select)))
    return Blocker(link.child, link.name, link.parent, total, tuple(samples[:SAMPLES]), link.fixed) if total else None


def fingerprint_of(context: VerbContext, roots: Iterable[RowFilter]) -> str:
    """Digest the rows that a call names, so that a confirmation holds for those rows and no others."""
    with context.dialect.escaping(context.connection):
        return fingerprint(
            row for rows in roots for row in read_rows(context, rows, compared_columns(context, rows.place.store))
        )


def read_rows(context: VerbContext, rows: RowFilter, names: Sequence[str]) -> Iterator[Sequence[object]]:
    """Stream some columns. No other statement may run until the last row is read."""

    def build() -> Select:
        return context.current(rows.select(*rows.place.columns(names) or [sa.null()]))

    return context.stream(*prepared(context, ("read", *names, context.write), [rows], build), page=_PAGE)


def compared_columns(context: VerbContext, store: TableStore) -> list[str]:
    """Leave out what changes by itself, what this user may not read, and what the digest must not give away."""
    left_out = {
        *store.mark_columns,
        *context.schema.settings(store.name).volatile,
        *context.dialect.unreadable_columns(context, store.info),
    }
    return [
        name
        for name in store.info.columns
        if name in store.key or not (name in left_out or is_masked(context.schema.graph, store.name, name))
    ]
