"""What an erase does not destroy: kept rows, unlinked rows, and the parents that kept rows cannot do without."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import sqlalchemy as sa

from reprieve.core.wording import listed
from reprieve.errors import Refused
from reprieve.graph import Rule
from reprieve.results import Blocker, Counts, StayingRows
from reprieve.sql.cascade.plans import blocker, count_by_table
from reprieve.sql.cascade.roots import read_named
from reprieve.sql.cascade.walk import RowSet, both_places
from reprieve.sql.dialects.values import Condition, Stamp, equal, inline
from reprieve.sql.schema.blanks import blanks
from reprieve.sql.schema.keeping import (
    blanks_children,
    can_stay,
    others_described,
    require_about_parent,
    require_keepable,
    staying_tables,
)
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import RecordKey, Reference
from reprieve.sql.storage import unlink
from reprieve.sql.storage.row_filters import RowFilter, children_of, count, disjoint, parents_of
from reprieve.sql.verbs.blanking import blank, clear_kept_references, leave_as_blanked_parents
from reprieve.sql.verbs.destroy import with_children


class Keeping:
    """Splits the rows that an erase has `reached` into those `to_destroy` and those `staying` as blanked parents.

    `to_destroy` also has the earlier blanked parents whose last children it takes.
    """

    def __init__(self, reached: RowSet, root: TableStore, *, destroys: bool) -> None:
        self.context = context = reached.context
        self.reached, self.root = reached, root
        self.staying, self.to_destroy = RowSet(context), reached
        self._links = [each for store in reached.stores for each in context.schema.children(store)]
        self._tables = staying_tables(context.schema) if destroys else []
        self._above = RowSet(context, lambda store: [store.app_table])
        self._needed = RowSet(context)
        """The blanked parents `_above` the reached rows that other rows go on referring to."""
        for reference in (each for each in self._links if each.keeps and destroys):
            require_keepable(reference)
        if self._tables:
            self._split()

    # Which rows stay

    def _split(self) -> None:
        reached, above = self.reached, self._above
        above.ascend(
            reached.filters,
            lambda link: link.parent in self._tables,
            lambda rows: rows.narrowed(lambda row: row.is_blanked_parent).outside(reached.filters),
        )
        self.context.schema.require_matching_trash(with_children(self.context, above.stores))
        needed = self._needed
        while True:
            before = self.staying.size + needed.size
            for candidates, found in ((reached, self.staying), (above, needed)):
                for store in (store for store in candidates.stores if store in self._tables):
                    for reference in self.context.schema.children(store):
                        for children in self._needing(candidates, reference, needed):
                            parents = next(parents_of(self.context, reference, children))
                            found.add(parents.within(candidates[store.app_table].whole()))
            if self.staying.size + needed.size == before:
                break
        if self.staying.size or above.size > needed.size:
            self.to_destroy = reached.without(self.staying)
            for rows in above.filters:
                self.to_destroy.add(rows.outside(needed.filters))

    def _needing(self, parents: RowSet, reference: Reference, needed: RowSet) -> Iterator[RowFilter]:
        """Select the rows that stay and cannot lose their reference to `parents`, as far as is known by now."""
        app_table, earlier = reference.parent.app_table, parents is self._above
        if (reference.can_clear and not earlier) or not parents.filters_in(app_table):
            return
        places = both_places(reference.child) if reference.keeps else [reference.child.app_table]
        for rows in parents[app_table].children(reference, places):
            others = rows.outside([*self.reached.filters, *self._above.filters])
            if reference.keeps or earlier:
                yield others
            elif reference.child in self._tables:
                yield others.narrowed(lambda row: row.is_blanked_parent)
            yield from (rows.within(each) for found in (self.staying, needed) for each in found.filters_in(rows.place))

    def blockers(self) -> Iterator[Blocker]:
        """Find the blanked parents whose foreign keys need rows that could only leave their tables."""
        for reference in self._links if self._tables else ():
            if reference.link.foreign_key and not (reference.keeps or can_stay(reference.parent)):
                rows = list(self._needing(self.reached, reference, self._needed))
                if found := blocker(self.context, reference, rows):
                    advice = (
                        f"Kept rows need those rows, so their parents have to stay too. Let {found.parent} keep its "
                        f"deleted rows with `reprieve install --mark {found.parent}`, or erase the kept rows first."
                    )
                    yield replace(found, fixed=True, advice=advice)

    def require_unambiguous(self) -> None:
        """Refuse if kept rows, which have no foreign key, could as well belong to another row that has had the key."""
        context, reached = self.context, self.reached
        for reference in (each for each in self._links if each.keeps and not each.link.foreign_key):
            store, names, child = reference.parent, reference.link.parent_columns, reference.child.app_table
            for rows in (rows for place in both_places(store) for rows in reached.filters_in(place)):
                for other in (place for place in both_places(store) if place.moved or rows.place.moved):
                    reused = rows.narrowed(partial(self._has_namesake, names, other.alias()))
                    referred = reused.narrowed(partial(self._has_child, reference, child.alias()))
                    if referred.exists(context):
                        raise Refused(
                            f"Two rows have had the key of {read_named(context, referred)[0].ref}, and with no foreign "
                            f"key, {reference.link.name} cannot say which of them its rows belong to. Erase both with "
                            "--pick all, or first purge the deletion that has the earlier one."
                        )

    def _has_namesake(self, names: Sequence[str], other: Place, row: Place) -> Condition:
        same = equal(other.columns(names), row.columns(names)), self.reached.lacks(other), ~other.is_blanked_parent
        return self.context.current(sa.select(inline(1)).where(*same)).correlate_except(other.source).exists()

    def _has_child(self, reference: Reference, child: Place, parent: Place) -> Condition:
        refers = reference.applies(child), equal(reference.values(child), reference.targets(parent))
        select = sa.select(inline(1)).where(*refers, self.reached.lacks(child))
        return self.context.current(select).correlate_except(child.source).exists()

    # Which rows are blanked

    def _children(self, reference: Reference) -> list[RowFilter]:
        """Select, each once, the rows outside the erase that refer to it through a link, or did until a delete."""
        found = self.reached.children(reference) if reference.link.rule in (Rule.KEEP, Rule.UNLINK) else []
        if reference.keeps_unlink_records and self._blanks(reference):
            found += self._unlinked_earlier(reference)
        return [rows.outside([*self.reached.filters, *self.to_destroy.filters]) for rows in found]

    def _unlinked_earlier(self, reference: Reference) -> Iterator[RowFilter]:
        """Leave out the rows that have been given another parent since."""
        context, store = self.context, reference.child

        def still_unlinked(records: RowFilter, row: Place) -> Condition:
            select = sa.select(inline(1)).where(unlink.still_unlinked(reference, records, row))
            return context.current(select).correlate_except(store.unlinks.source).exists()

        for parents in (rows for place in reference.parent.places for rows in self.reached.filters_in(place)):
            records = children_of(context, reference, store.unlinks, parents)
            if records.exists(context):
                for rows in parents_of(context, RecordKey(store), records):
                    found = RowSet(context)[rows.place]  # By key, since blanking can drop the records.
                    if found.read(rows.narrowed(partial(still_unlinked, records))):
                        yield found.by_key()

    def _blanks(self, reference: Reference) -> bool:
        return blanks_children(self.context.schema, reference) and reference.child is not self.root

    @cached_property
    def _by_link(self) -> dict[Reference, list[RowFilter]]:
        pinned = (each for store in self.reached.stores for each in self.context.schema.pinned(store))
        links = dict.fromkeys([*self._links, *pinned])
        return {
            each: self._children(each)
            for each in links
            if each.keeps or (each.child.table.personal and not each.names_deleter)
        }

    @cached_property
    def to_blank(self) -> list[RowFilter]:
        """Select, each once, the kept and unlinked rows that have `personal` columns.

        A write locks them, in their table first, so that no delete can take one to the trash unblanked.
        """
        found = disjoint([rows for link, found in self._by_link.items() if self._blanks(link) for rows in found])
        return [rows for rows in found if rows.count(self.context, lock=True)]

    def touched(self) -> list[RowFilter]:
        return [*self.to_blank, *self.to_destroy.filters]

    def unlinked_to_blank(self) -> list[RowFilter]:
        """Select those of `to_blank` that no `keep` link leads to."""
        kept = [rows for link, found in self._by_link.items() if link.keeps for rows in found]
        return [rows.outside(kept) for rows in self.to_blank]

    # The plan

    def blanked(self) -> Counts:
        """Count the rows to blank, or refuse if some cannot be."""
        schema = self.context.schema
        for reference, filters in self._by_link.items():
            in_doubt = self._blanks(reference) and others_described(schema, reference)
            if in_doubt and any(rows.exists(self.context) for rows in filters):
                require_about_parent(schema, reference)
        parents = [rows for rows in self.staying.filters if rows.place.store.table.personal]
        for store in {rows.place.store for rows in (*parents, *self.to_blank)}:
            blanks(schema, store)
        return count_by_table(self.context, [*parents, *self.to_blank])

    def described(self) -> Iterator[StayingRows]:
        for rows in self.staying:
            store = rows.place.store
            links = [
                reference.link.name
                for reference in self.context.schema.children(store)
                if any(each.exists(self.context) for each in self._needing(self.reached, reference, self._needed))
            ]
            why = (
                f"Rows that stay refer to them through {listed(links)}, which cannot be cleared. "
                "They are marked for good, and go when the last of those rows does."
            )
            personal, left = store.table.personal, self._unblanked(rows.whole())
            yield StayingRows(store.name, rows.size, links[0], personal, why, parent=True, unblanked=left)
        for reference, filters in self._by_link.items():
            if number := count(self.context, disjoint(filters)):
                columns = reference.child.table.personal if self._blanks(reference) else ()
                yield StayingRows(reference.child.name, number, reference.link.name, columns, _why(reference, columns))

    def _unblanked(self, rows: RowFilter) -> tuple[str, ...]:
        """Return the columns in which blanked parents go on having values, but for keys, references and marks."""
        context, store = self.context, rows.place.store
        known = {*store.table.personal, *store.key, *store.linked, *store.mark_columns, store.deleted_by}
        known.update(context.dialect.unreadable_columns(context, store.info))
        names = [name for name, column in store.info.columns.items() if name not in known and not column.generated]
        if not names:
            return ()
        filled = context.execute(context.current(rows.select(*(sa.func.count(rows.place[name]) for name in names))))
        return tuple(name for name, number in zip(names, filled.one(), strict=True) if number)

    # Writing

    def write(self, receipt: Stamp) -> None:
        """Blank and mark, and then clear, since the references are what finds the rows."""
        for rows in reversed(self.to_blank):  # Each leaves out the earlier ones, by columns that may be blanked.
            blank(self.context, rows, receipt)
        leave_as_blanked_parents(self.staying, receipt)
        clear_kept_references(self.reached, self.to_destroy)


def _why(reference: Reference, blanked: Sequence[str]) -> str:
    name = reference.link.name
    why = f"They lose, or have lost, their reference through {name}."
    if reference.keeps:
        why = f"The link {name} has the rule keep." + " The reference is cleared." * reference.can_clear
    return why + " Their personal columns describe someone else." * bool(reference.child.table.personal and not blanked)
