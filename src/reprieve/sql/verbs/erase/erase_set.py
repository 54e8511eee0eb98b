"""What an erase reaches: the cascade over live, marked and moved rows alike, found without writing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import sqlalchemy as sa

from reprieve.core.observing import Verb
from reprieve.core.requests import Selection
from reprieve.errors import SchemaChanged, Unsupported
from reprieve.graph import Rule
from reprieve.results import Blocker, Deletion, Plan, State
from reprieve.sql.cascade.owned import OwnedParents, owning_links
from reprieve.sql.cascade.plans import Cascade, fingerprint_of
from reprieve.sql.cascade.walk import Route, RowSet, both_places
from reprieve.sql.dialects.values import Stamp
from reprieve.sql.jobs import records
from reprieve.sql.observing import observer_of, watched
from reprieve.sql.observing.rows import Erasing
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.keeping import staying_tables
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import ledger
from reprieve.sql.storage.missing_tables import trash_of_missing_tables
from reprieve.sql.storage.row_filters import RowFilter, all_rows
from reprieve.sql.verbs.destroy import require_visible, with_children
from reprieve.sql.verbs.erase.keeping import Keeping
from reprieve.sql.verbs.erase.roots import Roots
from reprieve.sql.verbs.erase.unlocked_rows import needs_lock
from reprieve.sql.verbs.restore_job import require_children_pinned


class EraseSet(Cascade):
    """The walk has `reached` rows `to_destroy`, and rows that are `staying` as blanked parents. See `Keeping`.

    `by_stamp` counts those of them that are in each of `deletions`.
    """

    destroys = True
    """False if the rows are only read."""

    def __init__(self, context: VerbContext, selection: Selection) -> None:
        super().__init__(context, selection.cascade)
        self.store = context.store(selection.table)
        context.schema.catalog.require_included(self.store.name)
        context.schema.require_matching_trash([self.store])
        context.dialect.disable_jit(context)
        require_visible(context, [self.store], ledger=True)
        self.reached = self.to_destroy = RowSet(context, needs_lock=needs_lock)
        self._start(selection)
        self.roots, self.root_count = self.named.filters, self.to_destroy.size
        route = Route(
            ("erase", type(self), self.cascade) if self.destroys else None,
            self.cascades,
            self.narrow,
            needs_matching_trash=True,
        )
        self.to_destroy.descend(route)
        while self._let_add(observer_of(context).extending):
            self.to_destroy.descend(route)
        if owning_links(context, self.stores):
            self.owned = OwnedParents(context, self.to_destroy.filters, self.taken, deleted_too=True)
            context.schema.require_matching_trash(self.owned.involved)
            for rows in self.owned.going.filters:
                self.to_destroy.add(rows)
        if self._let_add(observer_of(context).erasing) | self._let_add_copies_of_blanked_rows():
            self.to_destroy.descend(route)
        self.involved = with_children(context, self.stores)
        self.involved += [each for each in self.owned.involved if each not in self.involved] if self.owned else []
        self.now = context.verify(self.involved)
        context.schema.require_matching_trash(self.involved)
        self.jobs = records.unfinished(context)
        require_children_pinned(context, self.jobs, self.reached.filters)
        self.keeping = Keeping(self.reached, self.store, destroys=self.destroys)
        self.to_destroy, self.staying = self.keeping.to_destroy, self.keeping.staying
        self.involved += [each for each in with_children(context, self.to_destroy.stores) if each not in self.involved]
        require_visible(context, self.involved)
        self.keeping.require_unambiguous()
        self.count_deletions()
        self._require_within_reach()

    def _start(self, selection: Selection) -> None:
        self.named = Roots(self.context, self.store, selection)
        for rows in self.named.filters:
            self.reached.add(rows, self.named.size)  # With a limit their keys are read, and make one filter.

    def count_deletions(self) -> None:
        """The receipt of an unfinished erase is none of them, though that erase's roots have its stamp."""
        self.by_stamp = self._count_by_stamp(self.reached.filters)
        self.deletions: dict[Stamp, Deletion] = {
            stamp: entry
            for stamp, entry in ledger.by_stamp(self.context, self.by_stamp).items()
            if entry.state in ledger.OPEN and entry.state is not State.ERASING
        }

    @property
    def stores(self) -> list[TableStore]:
        return self.reached.stores

    def taken(self, store: TableStore) -> list[RowFilter]:
        return [rows for place in both_places(store) for rows in self.reached.filters_in(place)]

    def children(self, reference: Reference) -> list[RowFilter]:
        """A blanked parent blocks nothing: it loses the reference, or else the row that it refers to stays too."""
        found = self.reached.children(reference)
        if reference.link.effect(self.cascade) is Rule.RESTRICT and reference.child in staying_tables(
            self.context.schema
        ):
            return [rows.narrowed(lambda row: ~row.is_blanked_parent) for rows in found]
        return found

    def left_by(self, reference: Reference) -> list[RowFilter]:
        return [rows.outside(self.to_destroy.filters) for rows in super().left_by(reference)]

    def blockers(self) -> tuple[Blocker, ...]:
        return (*super().blockers(), *self.keeping.blockers())

    def touched(self) -> list[RowFilter]:
        return [*super().touched(), *self.keeping.touched()]

    def narrow(self, reference: Reference, children: RowFilter) -> RowFilter:
        """Return those of the children through a link that the walk takes."""
        return children

    def advice(self, reference: Reference) -> str:
        """The rows in the way of an erase may be deleted ones, so deleting them is no remedy."""
        if reference.link.fixed:
            return "That link is set to restrict, so erase or re-point those rows first, even if they are deleted."
        return "Erase them too with --cascade (cascade=True), or give that link a rule in reprieve.toml."

    def described(self, blocker: Blocker, filters: Sequence[RowFilter]) -> Blocker:
        """Say which deletions have the rows that are in the way, since no list of live rows shows them."""
        by_stamp = self._count_by_stamp(filters)
        ids = sorted(entry.id or 0 for entry in ledger.by_stamp(self.context, by_stamp).values())
        return replace(blocker, deleted=sum(each.total() for each in by_stamp.values()), deletions=tuple(ids))

    def plan(self, *, branches: bool, fingerprint: bool) -> Plan:
        counts = self.to_destroy.counts
        return Plan(
            table=self.store.name,
            roots=self.root_count,
            counts=dict(counts),
            unlinked=self.unlinked(),
            kept=self.kept(),
            blanked=self.keeping.blanked(),
            staying=(*self.keeping.described(), *self.staying_parents()),
            blockers=self.blockers(),
            root=self.named.row,
            missing=tuple(self.named.missing),
            branches=tuple(self.branches(counts + self.staying.counts)) if branches else (),
            deletions=tuple(sorted(entry.id or 0 for entry in self.deletions.values())),
            fingerprint=fingerprint_of(self.context, self.roots) if fingerprint else None,
        )

    def _let_add_copies_of_blanked_rows(self) -> bool:
        context, blanked = self.context, RowSet(self.context)
        children = (link.child for store in self.stores for link in context.schema.pinned(store))
        names = watched(context, Verb.ERASE, {store for store in children if store.table.personal})
        for rows in Keeping(self.reached, self.store, destroys=self.destroys).to_blank if names else ():
            if rows.place.store.name in names:
                blanked.add(rows)
        return self._let_add(observer_of(context).blanking, blanked)

    def _let_add(self, observe: Callable[[Erasing], None], rows: RowSet | None = None) -> bool:
        """Show all the rows, or some others, to a method of the observer, and tell whether it added any."""
        shown = self.reached if rows is None else rows
        found = Erasing(shown, self.reached, watched(self.context, Verb.ERASE, shown.stores))
        if found.watched:
            observe(found)
        return found.added

    def _require_within_reach(self) -> None:
        """Refuse to report an erase as done while a table would keep copies that the walk cannot find or remove."""
        context, tables = self.context, {store.name for store in self.stores}
        related = {link.child for link in context.schema.catalog.numbered.values() if link.parent in tables}
        related.update(*(entry.counts for entry in self.deletions.values()))
        for place in trash_of_missing_tables(context):
            if (name := place.store.name) in related and all_rows(place).exists(context):
                raise SchemaChanged(
                    f"The table {name} is gone, and its trash may hold rows that belong to this erase. If it was "
                    f"renamed, run `reprieve install --rename {name}=NEW`; if dropped, `--drop-column {name}`."
                )
        written = [*self.stores, *(rows.place.store for rows in self.keeping.to_blank)] if self.destroys else []
        for info in context.dialect.versioned_tables(context, [store.info for store in written]):
            raise Unsupported(
                f"{info.name} is system-versioned, so its history would keep every erased value. Drop its system "
                "versioning first; or delete the row, purge that deletion and run DELETE HISTORY."
            )

    def _count_by_stamp(self, filters: Sequence[RowFilter]) -> dict[Stamp, Counter[str]]:
        by_stamp: dict[Stamp, Counter[str]] = defaultdict(Counter)
        for rows in (rows for rows in filters if rows.place.keeps_deleted):
            select = rows.select(rows.place.stamp.label("stamp")).where(rows.place.deleted)
            stamps = self.context.current(select).subquery().c.stamp
            for stamp, number in self.context.execute(sa.select(stamps, sa.func.count()).group_by(stamps)):
                by_stamp[stamp][rows.place.store.name] += number
        return by_stamp
