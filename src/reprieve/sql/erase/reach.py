"""What an erase reaches: the cascade over live, marked and moved rows alike, found without writing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from reprieve.graph import Rule, components
from reprieve.requests import Selection
from reprieve.results import Blocker, Branch, Deletion, Plan
from reprieve.sql import ledger
from reprieve.sql.destroy import blocker, require_visible, with_children
from reprieve.sql.erase.roots import add_roots
from reprieve.sql.holds import OPEN
from reprieve.sql.references import Reference
from reprieve.sql.rowsets import Part, RowSet, count
from reprieve.sql.storage import Store
from reprieve.sql.values import Stamp
from reprieve.sql.work import Work


@dataclass(frozen=True)
class _Kept(Blocker):
    """The rows in the way of an erase may be deleted ones, so deleting them is no remedy."""

    @property
    def remedy(self) -> str:
        if self.fixed:
            return "That link is set to restrict, so erase or re-point those rows first, even if they are deleted."
        return "Erase them too with --cascade (cascade=True), or give that link a rule in reprieve.toml."


class Reach:
    """`doomed` has the rows to destroy, and `held` counts those of them that each of `deletions` holds."""

    def __init__(self, work: Work, selection: Selection) -> None:
        self.work = work
        self.cascade = selection.cascade
        self.store = work.schema.store(selection.table)
        self.doomed = RowSet(work)
        work.schema.require_in_step([self.store])
        require_visible(work, [self.store])
        self.roots = add_roots(self.doomed, self.store, selection)
        self.root_count = self.doomed.size
        for group in components([self.store], self._followed):
            if any(link.parent in self.doomed.stores for store in group for link in work.schema.parents(store)):
                work.schema.require_in_step(group)
                self.doomed.descend(group, self._follows)
        self.stores = with_children(work, self.doomed.stores)
        self.now = work.verify(self.stores)
        work.schema.require_in_step(self.stores)
        require_visible(work, self.stores)
        self.held = self._tally()
        self.deletions: dict[Stamp, Deletion] = {
            stamp: entry for stamp, entry in ledger.by_stamp(work, self.held).items() if entry.state in OPEN
        }

    def links(self, rule: Rule) -> list[Reference]:
        """Return the links with this effect that point at a table with rows to destroy."""
        children = (link for store in self.doomed.stores for link in self.work.schema.children(store))
        return [reference for reference in children if reference.link.effect(self.cascade) is rule]

    def plan(self, *, branches: bool) -> Plan:
        counts = Counter[str]()
        for rows in self.doomed:
            counts[rows.place.store.name] += rows.size
        return Plan(
            table=self.store.name,
            roots=self.root_count,
            counts={store.name: counts[store.name] for store in self.doomed.stores},
            unlinked=self._unlinked(),
            blockers=tuple(self._blockers()),
            root=self.roots[0] if self.root_count == 1 else None,
            branches=tuple(self._branches()) if branches else (),
            deletions=tuple(sorted(entry.id or 0 for entry in self.deletions.values())),
        )

    def _follows(self, reference: Reference) -> bool:
        return reference.link.effect(self.cascade) is Rule.CASCADE

    def _followed(self, store: Store) -> list[Store]:
        return [reference.child for reference in self.work.schema.children(store) if self._follows(reference)]

    def _tally(self) -> dict[Stamp, Counter[str]]:
        held: dict[Stamp, Counter[str]] = defaultdict(Counter)
        for rows in self.doomed:
            place = rows.place
            for part in rows.parts if place in place.store.places else ():
                select = sa.select(place.stamp.label("stamp")).where(part.find(place), place.deleted)
                stamps = self.work.current(select).subquery().c.stamp
                for stamp, number in self.work.execute(sa.select(stamps, sa.func.count()).group_by(stamps)):
                    held[stamp][place.store.name] += number
        return held

    def _losing(self, reference: Reference) -> Iterator[Part]:
        """Select the live rows that stay and lose this reference."""
        for place, part in self.doomed.referrers(reference):
            if not place.moved:
                yield part.narrowed(lambda row: sa.and_(row.live, self.doomed.lacks(row)))

    def _unlinked(self) -> dict[str, int]:
        losing = RowSet(self.work)
        for reference in self.links(Rule.UNLINK):
            for part in self._losing(reference):
                losing[reference.child.home].add(part)
        return {rows.place.store.name: rows.size for rows in losing}

    def _blockers(self) -> Iterator[Blocker]:
        for reference in self.links(Rule.RESTRICT):
            rows = [
                (place, sa.and_(part.find(place), sa.true() if reference.link.protect else self.doomed.lacks(place)))
                for place, part in self.doomed.referrers(reference)
            ]
            if found := blocker(self.work, reference, rows):
                yield _Kept(**vars(found))

    def _branches(self) -> Iterator[Branch]:
        for rule in (Rule.CASCADE, Rule.UNLINK):
            for reference in self.links(rule):
                child = reference.child
                parts = self.doomed.referrers(reference)
                if rule is Rule.UNLINK:
                    parts = [(child.home, part) for part in self._losing(reference)]
                if rows := sum(count(self.work, place, part.find(place)) for place, part in parts):
                    yield Branch(reference.parent.name, child.name, reference.link.name, rule, rows)
