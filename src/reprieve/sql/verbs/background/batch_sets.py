"""What one batch of a background delete takes: the ordinary `DeleteSet`, from rows of any table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime

from reprieve.core.observing import Verb
from reprieve.core.requests import Selection
from reprieve.graph import Rule
from reprieve.results import Counts
from reprieve.sql.cascade.app_marks import marked_by_app
from reprieve.sql.cascade.plans import Cascade
from reprieve.sql.cascade.roots import LiveRoots
from reprieve.sql.cascade.rows import spend, walk_columns
from reprieve.sql.jobs.portions import Portion
from reprieve.sql.observing import watched
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import pins
from reprieve.sql.storage.key_sets import KeySet
from reprieve.sql.storage.row_filters import RowFilter, referring, union
from reprieve.sql.verbs.delete.delete_set import DeleteSet
from reprieve.sql.verbs.delete.observed import take_observed
from reprieve.sql.verbs.delete.taking import Taker, earlier_children


class PortionRoots(LiveRoots):
    """A portion in the place of the rows that a call names. Some may be marked already."""

    def __init__(self, context: VerbContext, portion: Portion, must_move: bool) -> None:
        self.context, self.store, self.must_move = context, portion.rows.place.store, must_move
        self.filters, self.row, self.already_deleted = [portion.rows], None, 0
        columns = walk_columns(context, portion.rows.place)
        self.key_set = portion.read or KeySet(context, columns.lookups)
        if columns.of and not portion.read:
            self.key_set.fill(context.lock(columns.select(portion.rows.condition)))

    @property
    def live_count(self) -> int:
        """It is not known. The job itself refuses a portion that is not taken."""
        return 0


class BatchSet(DeleteSet):
    """`ahead` selects, for each link, the rows whose parent is opened and will move later."""

    def __init__(self, roots: PortionRoots, cascade: bool, ahead: Mapping[Reference, RowFilter]) -> None:
        self._ahead = ahead
        super().__init__(roots.context, Selection(roots.store.name, (), cascade=cascade), roots)

    def with_moving_parent(self, reference: Reference) -> list[RowFilter]:
        filters = super().with_moving_parent(reference)
        return [union([*filters, self._ahead[reference]])] if reference in self._ahead else filters

    def is_blocked(self) -> bool:
        """Tell whether there are `blockers`, without counting them."""
        restricted = any(
            rows.outside([] if link.link.protect else self.taken(link.child)).exists(self.context)
            for link in self.links(Rule.RESTRICT)
            for rows in self._depending(link)
        )
        return restricted or bool(self.links(Rule.KEEP) and self.blockers())

    def spend_on_references(self) -> None:
        """Count the rows that would be unlinked or pinned, of which one parent can have any number."""
        context = self.context
        for reference in self.links(Rule.UNLINK):
            for keys in self.targets(reference):
                spend(context, referring(reference, reference.child.app_table, keys))
                spend(context, referring(reference, reference.child.trash, keys))
        for rows in earlier_children(self, self.moving.stores):
            if rows.form or pins.may_have_unpinned(context, rows):
                spend(context, rows)


class FollowsRestrictions(Cascade):
    """Also takes the rows that would block a batch. That is right only if the job would come to them later."""

    def cascades(self, reference: Reference) -> bool:
        return super().cascades(reference) or self._is_followed(reference)

    def links(self, rule: Rule) -> list[Reference]:
        found = [each for each in super().links(rule) if not self._is_followed(each)]
        return [*found, *self.followed()] if rule is Rule.CASCADE else found

    def followed(self) -> list[Reference]:
        return list(filter(self._is_followed, super().links(Rule.RESTRICT)))

    def _is_followed(self, reference: Reference) -> bool:
        link = reference.link
        return link.effect(self.cascade) is Rule.RESTRICT and not link.protect and bool(reference.child.record)


class ThroughRestrictions(FollowsRestrictions, BatchSet):
    def in_the_way(self) -> Iterator[tuple[Reference, list[RowFilter]]]:
        """Yield each restricting link that was followed, with the rows that would have blocked the batch through it."""
        for reference in self.followed():
            staying = [rows.live for rows in self.marking.children(reference)]
            leaving = (each for rows in self.moving.children(reference) for each in blocking(self.context, rows, True))
            yield reference, [*staying, *leaving]
        for reference in filter(self._keeps_in_table, self.links(Rule.KEEP)):
            yield reference, [rows.live for rows in self.moving.children(reference)]

    def _keeps_in_table(self, reference: Reference) -> bool:
        return reference.keeps and reference.needs_parent_in_table and bool(reference.child.record)

    def _moves(self, reference: Reference) -> bool:
        return super()._moves(reference) or self._keeps_in_table(reference)

    def _leaving(self, reference: Reference, children: RowFilter) -> RowFilter:
        return children if self._keeps_in_table(reference) else super()._leaving(reference, children)

    def _staying(self, reference: Reference, children: RowFilter) -> RowFilter:
        return children.live if self._is_followed(reference) else super()._staying(reference, children)


class RootsAlone(BatchSet):
    """Marks rows before what is below them, so that they are hidden and refuse new children."""

    @classmethod
    def of(cls, context: VerbContext, portion: Portion) -> RootsAlone:
        return cls(PortionRoots(context, portion, False), False, {})

    def cascades(self, reference: Reference) -> bool:
        return False

    def links(self, rule: Rule) -> list[Reference]:
        return []

    def children(self, reference: Reference) -> list[RowFilter]:
        return []


def write(deleting: BatchSet, stamp: datetime | None, by: str | None) -> tuple[Counts, datetime]:
    """Take the rows under a stamp, or else under a new one."""
    context = deleting.context
    now = context.verify(deleting.involved, deleting.moving.stores)
    deleting.require_movable()
    context.access.require_private_trash_to_move(deleting.moving.stores)
    taker = Taker(deleting, stamp or now, by)
    if observed := watched(context, Verb.DELETE, deleting.stores):
        take_observed(taker, observed)
    else:
        taker.take(deleting.stores)
    return taker.counts, stamp or now


def blocking(context: VerbContext, children: RowFilter, parent_moves: bool) -> list[RowFilter]:
    """Of the children through a restricting link, select those that a delete cannot simply take along."""
    theirs = parent_moves and children.place.store.adopted
    return [children.live, *([marked_by_app(context, children)] if theirs else [])]
