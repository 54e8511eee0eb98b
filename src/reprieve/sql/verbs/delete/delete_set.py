"""What a delete reaches, found without writing."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import sqlalchemy as sa

from reprieve.core.requests import Selection
from reprieve.graph import Rule, reachable
from reprieve.results import Blocker, Plan
from reprieve.sql.cascade.app_marks import is_recorded
from reprieve.sql.cascade.owned import OwnedParents, owning_links
from reprieve.sql.cascade.plans import Cascade, blocker
from reprieve.sql.cascade.roots import LiveRoots
from reprieve.sql.cascade.walk import Route, RowSet
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.keeping import require_keepable
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import app_triggers
from reprieve.sql.storage.key_sets import Keys
from reprieve.sql.storage.row_filters import RowFilter, any_of, count, disjoint


class DeleteSet(Cascade):
    """`marking` has the rows that stay in their tables, and `moving` those that leave them. A row in both moves.

    A row can stay only if its table keeps deleted rows and its parents stay. So `moving` includes rows that were marked
    earlier, and `marking` can be complete before `moving` is begun.

    In an adopted table a marked row can have live children. So `marking` passes through such rows, and changes none.
    """

    def __init__(self, context: VerbContext, selection: Selection, roots: LiveRoots | None = None) -> None:
        super().__init__(context, selection.cascade)
        self.roots = roots = roots or LiveRoots(context, selection)
        self._walk([])
        if context.schema.graph.owned and owning_links(context, self.stores):
            self._add_owned(may_move=True)
            if self.owned and self.owned.going.size and any(self._kept_in_the_way()):
                self._walk([])
                self._add_owned(may_move=False)

    def _add_owned(self, *, may_move: bool) -> None:
        owners = [rows for store in self.stores for rows in self.taken(store)]
        self.owned = OwnedParents(self.context, owners, self._leaving_or_marked, deleted_too=False, may_move=may_move)
        if self.owned.going.size:  # They add no live children, but marked ones may have to move with them.
            self._walk(self.owned.going.filters)

    def _walk(self, owned: list[RowFilter]) -> None:
        context, roots = self.context, self.roots
        self.marking, self.moving = (RowSet(context, lambda store: [store.app_table], exact=False) for _ in range(2))
        self._newly_marked = RowSet(context, lambda store: [store.app_table], exact=False)
        if not roots.filters:
            return
        context.needs_time_zone = not roots.store.key  # The caller's condition is all that can select the roots.
        app_table = roots.store.app_table
        stay = app_table.keeps_deleted and not roots.must_move
        (self.marking if stay else self.moving)[app_table].start_with(roots.filters[0], roots.key_set)
        for rows in owned:
            (self.marking if rows.place.keeps_deleted else self.moving).add(rows)
        self.marking.descend(Route(("mark", type(self), self.cascade), self._marks, self._staying))
        links = (link for link in self.links(Rule.CASCADE) if not self._marks(link))
        leaving = [rows for link in links for rows in self.marking.children(link)]
        self.moving.descend(Route(("move", type(self), self.cascade), self._moves, self._leaving), leaving)
        for reached in (self.marking, self.moving):
            for store in reached.stores:
                context.access.require_children_visible(store, removing=reached is self.moving)

    @property
    def stores(self) -> list[TableStore]:
        return list(dict.fromkeys([*self.marking.stores, *self.moving.stores]))

    @property
    def involved(self) -> list[TableStore]:
        """Every table that was read or may be written."""
        children = (link.child for store in self.stores for link in self.context.schema.children(store))
        return list(dict.fromkeys([self.roots.store, *children, *(self.owned.involved if self.owned else ())]))

    def taken(self, store: TableStore) -> list[RowFilter]:
        return [rows.live for reached in (self.moving, self.marking) for rows in reached.filters_in(store.app_table)]

    def children(self, reference: Reference) -> list[RowFilter]:
        live = [rows.live for reached in self._parents(reference) for rows in reached.children(reference)]
        return [*disjoint(live), *self._restricting_app_marks(reference)]

    def targets(self, reference: Reference) -> list[Keys]:
        """Return what the children through one link refer to."""
        app_table = reference.parent.app_table
        return [
            reached[app_table].targets(reference)
            for reached in self._parents(reference)
            if reached.filters_in(app_table)
        ]

    def with_moving_parent(self, reference: Reference) -> list[RowFilter]:
        """Select, by one filter or none, the rows to pin to this deletion through a link when they move."""
        return self.moving.children(reference)

    def advice(self, reference: Reference) -> str | None:
        child, columns = reference.child, reference.link.columns
        if not reference.link.fixed and any(
            rows.exists(self.context) for rows in self._restricting_app_marks(reference)
        ):
            return (
                f"Rows that the application has marked count too, since they would have to leave {child.name}. "
                "Take them along with --cascade (cascade=True), or give that link a rule in reprieve.toml."
            )
        if child.key or not any(
            key.on_delete == "SET NULL" and key.columns == columns for key in child.info.foreign_keys
        ):
            return None
        return (
            f"{child.name} has no primary key, so setting them to NULL could not be undone. "
            "Give it a key, or give that link the rule cascade in reprieve.toml."
        )

    def blockers(self) -> tuple[Blocker, ...]:
        return (*super().blockers(), *self._kept_in_the_way())

    def _kept_in_the_way(self) -> Iterator[Blocker]:
        """Find the kept rows whose foreign keys need marked rows that would have to move with their parents."""
        for reference in (each for each in self.links(Rule.KEEP) if each.link.foreign_key):
            require_keepable(reference)
            staying = (rows.outside(self.moving.filters) for rows in self.moving.children(reference))
            if each := blocker(self.context, reference, staying):
                above = reachable([reference.parent], self._moving_parents)
                marks = " ".join(
                    f"--mark {store.name}" for store in self.stores if store in above and not store.deleted_at
                )
                advice = (
                    f"Those rows are kept, so their rows of {each.parent} cannot follow a parent to the trash. "
                    f"Have that parent stay too, with `reprieve install {marks}`, or delete the kept rows first."
                )
                yield replace(each, fixed=True, advice=advice)

    def left_by(self, reference: Reference) -> list[RowFilter]:
        """Leave out the children of rows that were marked earlier, and now only move."""
        if not (reference.parent.deleted_at and reference.parent in self.moving.stores):
            return super().left_by(reference)
        parents = RowSet(self.context, lambda store: [store.app_table], exact=False)
        for rows in self.taken(reference.parent):
            parents.add(rows)
        return [rows.live.outside(self.taken(reference.child)) for rows in parents.children(reference)]

    def _moving_parents(self, store: TableStore) -> list[TableStore]:
        return [link.parent for link in self.context.schema.parents(store) if link.parent in self.stores]

    def plan(self, blockers: tuple[Blocker, ...], now: datetime) -> Plan:
        context, roots = self.context, self.roots
        counts = {store.name: rows for store in self.stores if (rows := count(context, disjoint(self.taken(store))))}
        return Plan(
            table=roots.store.name,
            roots=roots.key_set.size,
            counts=counts,
            branches=tuple(self.branches(counts)),
            unlinked=self.unlinked(),
            kept=self.kept(),
            staying=self.staying_parents(),
            blockers=blockers,
            root=roots.row,
            already_deleted=roots.already_deleted,
            purge_at=now + context.schema.retention_of(counts),
        )

    def require_movable(self) -> None:
        """Refuse to move rows past delete triggers, which could do what a restore would not undo."""

        def has_rows(store: TableStore) -> bool:
            return any(rows.exists(self.context) for rows in self.moving.filters_in(store.app_table))

        app_triggers.require_movable(self.context, self.moving.stores, has_rows)

    def _leaving_or_marked(self, store: TableStore) -> list[RowFilter]:
        return [
            *self.moving.filters_in(store.app_table),
            *(rows.live for rows in self.marking.filters_in(store.app_table)),
        ]

    def _parents(self, reference: Reference) -> tuple[RowSet, RowSet]:
        """Return the rows whose children are affected. A row that was only passed through keeps what refers to it."""
        if not reference.parent.adopted or reference.link.needs_live_parent:
            return self.moving, self.marking
        app_table = reference.parent.app_table
        for rows in () if self._newly_marked.filters_in(app_table) else self.marking.filters_in(app_table):
            self._newly_marked.add(rows.live)
        return self.moving, self._newly_marked

    def _restricting_app_marks(self, reference: Reference) -> list[RowFilter]:
        """Select the application's marked rows that block the delete, since their parents would leave their table."""
        child = reference.child
        if not child.adopted or reference.link.effect(self.cascade) is not Rule.RESTRICT:
            return []
        marked = [
            rows for rows in map(_deleted, self.moving.children(reference)) if rows.count(self.context, lock=True)
        ]
        return [rows.outside(self.moving.filters_in(child.app_table)) for rows in marked]

    def _staying(self, reference: Reference, children: RowFilter) -> RowFilter:
        passed_through = reference.child.adopted and self.context.schema.children(reference.child)
        return children if passed_through else children.live

    def _marks(self, reference: Reference) -> bool:
        return self.cascades(reference) and reference.can_mark_children

    def _moves(self, reference: Reference) -> bool:
        return self.cascades(reference) or (reference.needs_parent_in_table and reference.can_mark_children)

    def _leaving(self, reference: Reference, children: RowFilter) -> RowFilter:
        """A restricting link takes no live row, but what reprieve has deleted by now has to leave with its parent."""
        if self.cascades(reference):
            return children
        marked = self.marking.filters_in(children.place)
        if reference.child.adopted and _deleted(children).exists(self.context):
            name = reference.child.name
            return children.narrowed(
                lambda row: sa.or_(is_recorded(self.context, name, row.stamp), any_of(marked, row))
            )
        return children.narrowed(lambda row: sa.or_(row.deleted, any_of(marked, row)), "deleted by now", marked)


def _deleted(rows: RowFilter) -> RowFilter:
    return rows.narrowed(lambda row: row.deleted, "deleted")
