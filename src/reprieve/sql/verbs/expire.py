"""Delete a table's old rows, as its `expire` says. Each batch is an ordinary deletion of a range of keys."""

from __future__ import annotations

import operator
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sa

from reprieve.core import wording
from reprieve.core.requests import Attribution, DeleteRequest, ExpireRequest, Selection
from reprieve.errors import Blocked, ConfigError, SchemaChanged, UsageError, Vetoed
from reprieve.graph import Rule, reachable
from reprieve.results import Deletion
from reprieve.sql.dialects.values import Condition, equal, inline
from reprieve.sql.jobs.batch_loop import BatchLoop, Outcome
from reprieve.sql.jobs.working import FIRST_BATCH, next_size
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.schema.expiry import Expiry
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.reading import RUN_INSTALL
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.expired_rows import is_old, is_unreadable
from reprieve.sql.storage.row_filters import RowFilter, children_of, compare_rows
from reprieve.sql.storage.trash_indexes import index_large_trash
from reprieve.sql.verbs.background.starting import Repeated, start_delete
from reprieve.sql.verbs.delete import delete

MOST_COUNTED = 100_000
_FIRST_PARENTS = 10
"""The first batch, for a table whose rows take others with them."""
MOST_DESCENDANTS = 20_000
"""A batch that would take or unlink more is halved, and a single row becomes a job."""
_LARGEST_BATCH = 20_000
_MOST_VETOES = 100
"""After so many single rows in a row, the hook is taken to object to the whole table."""
_DEEPEST = 4
_WHO = Attribution(reason="expired")


def expiring_tables(context: VerbContext) -> list[str]:
    context.verify([])
    return [name for name in context.schema.catalog.tables if context.schema.settings(name).expire]


def old_rows(context: VerbContext, table: str, now: datetime) -> RowFilter:
    """Select the live rows that are old enough."""
    store, expiry = _setting(context, table)
    try:
        expiry.check(store.info.columns[expiry.column])
    except UsageError as error:
        raise ConfigError(f"expire under [tables.{table}] no longer fits the table: {error}") from error
    return RowFilter.where(store.app_table, lambda row: is_old(expiry, row, now)).live


def count_some(context: VerbContext, rows: RowFilter, most: int = MOST_COUNTED) -> int:
    """Count, but no further than `most`."""
    some = rows.select(inline(1)).limit(inline(most)).subquery()
    return int(context.execute(sa.select(sa.func.count()).select_from(some)).scalar_one())


def expire(runner: Runner, request: ExpireRequest) -> list[str]:
    """Return why some rows had to stay."""
    return _Run(runner, request).run()


def _setting(context: VerbContext, table: str) -> tuple[TableStore, Expiry]:
    store, expiry = context.schema.stores.get(table), context.schema.settings(table).expire
    if store:
        context.verify([store])
        context.schema.require_matching_trash([store])
    if not (store and expiry and expiry.column in store.info.columns):
        raise SchemaChanged(f"{table}, or the column that its expire names, was renamed or dropped. {RUN_INSTALL}")
    return store, expiry


@dataclass(frozen=True)
class _Range:
    """The old rows that come `after` one key and `up_to` another. A table with no key is ordered by its time."""

    after: Sequence[Any] | None
    up_to: Sequence[Any] | None
    rows: int = 0
    is_large: bool = False

    def of(self, rows: RowFilter, order: Sequence[str]) -> RowFilter:
        ends = (self.after, operator.gt, operator.gt), (self.up_to, operator.lt, operator.le)
        return rows.narrowed(
            lambda row: sa.and_(
                sa.true(), *(compare_rows(row.columns(order), key, one, last) for key, one, last in ends if key)
            )
        )


class _Described(sa.Grouping[Any]):
    """A condition that the ledger spells in words."""

    inherit_cache = True
    words = ""

    def __str__(self) -> str:
        return self.words


@dataclass
class _Position:
    """How far one pass over the table has come."""

    now: datetime
    size: int
    after: Sequence[Any] | None = None
    has_deleted: bool = False
    """It has deleted rows of a table that others refer to."""
    refused: int = 0
    """The rows that were tried alone, and blocked or vetoed. `cause` is why the last one was."""
    cause: str = ""
    vetoes_in_a_row: int = 0


class _Run:
    def __init__(self, runner: Runner, request: ExpireRequest) -> None:
        self.runner, self.request = runner, request
        self.largest = request.batch_size or _LARGEST_BATCH
        self.loop = BatchLoop(runner, request)
        self.at: _Position = request.memory.get("position") or runner.run(self._begin)
        self._made: Deletion | None = None
        self._may_free_rows = False

    def run(self) -> list[str]:
        while not self.loop.stopped:
            self.request.memory["position"] = self.at
            # The search may read a whole table, so it is no part of the transaction that writes.
            if batch := self._find(self.at.after):
                self._try(batch)
            elif self.at.has_deleted:  # A row may have been blocked by one that a later batch took.
                self.at = _Position(self.at.now, self.at.size)
            else:
                return self.runner.run(self._causes)
        return []

    def _begin(self, context: VerbContext) -> _Position:
        store, _ = _setting(context, self.request.table)
        first = _FIRST_PARENTS if context.schema.children(store) else FIRST_BATCH
        return _Position(context.verify([]), min(first, self.largest))

    def _try(self, batch: _Range) -> None:
        """Delete a range and go past it, or else halve the size of the next."""
        at, self._made = self.at, None
        if batch.is_large and at.size > 1:
            at.size = max(batch.rows // 2, 1)
            return
        try:
            write = self._start_job if batch.is_large else self._delete
            self.loop.run(write, batch, takes_turns=False, committed=self._committed)
        except (Blocked, Vetoed) as refusal:
            if at.size > 1:
                at.size = max(batch.rows // 2, 1)
                return
            at.refused, at.cause = at.refused + 1, str(refusal)
            at.vetoes_in_a_row += isinstance(refusal, Vetoed)
            if at.vetoes_in_a_row >= _MOST_VETOES:
                raise
            if self.request.progress:  # Other tasks get their turns here, too.
                self.request.progress(dict(self.loop.counts))
        if not self.loop.stopped:
            at.after = batch.up_to

    def _find(self, after: Sequence[Any] | None) -> _Range | None:
        def find(context: VerbContext) -> _Range | None:
            rows, order = self._candidates(context)
            columns = rows.place.columns(order)
            select = _Range(after, None).of(rows, order).select(*columns).order_by(*columns).limit(inline(self.at.size))
            found = context.execute(select).all()
            if not found:
                return None
            large = bool(rows.place.store.key) and _has_many_descendants(
                context, _Range(after, found[-1]).of(rows, order)
            )
            return _Range(after, found[-1], len(found), large)

        return self.runner.run(find)

    def _candidates(self, context: VerbContext) -> tuple[RowFilter, Sequence[str]]:
        rows = old_rows(context, self.request.table, self.at.now)
        store = rows.place.store
        expiry = context.schema.settings(store.name).expire
        assert expiry
        return rows.narrowed(lambda row: ~_surely_blocked(context, row)), store.key or [expiry.column]

    def _delete(self, context: VerbContext, batch: _Range) -> Outcome[_Range]:
        began, (rows, order) = time.monotonic(), self._candidates(context)
        expiry = context.schema.settings(self.request.table).expire
        assert expiry
        self._may_free_rows = bool(context.schema.children(rows.place.store))
        where = _Described(batch.of(rows, order).condition)
        where.words = f"{expiry.column} before {self.at.now - timedelta(seconds=expiry.after):%Y-%m-%d %H:%M} UTC"
        selection = Selection(self.request.table, None, where)
        self._made = delete(context, DeleteRequest(selection, _WHO, approve=self.request.approve))
        self.at.size = min(next_size(self.at.size, time.monotonic() - began, True, 1), self.largest)
        return Outcome(None, Counter(self._made.counts), worked=bool(self._made.counts))

    def _start_job(self, context: VerbContext, batch: _Range) -> Outcome[_Range]:
        rows, order = self._candidates(context)
        select = batch.of(rows, order).select(*rows.place.columns(order)).limit(inline(1))
        if key := context.execute(context.lock(select)).first():
            selection = Selection(self.request.table, [tuple(key)])
            with suppress(Repeated):
                start_delete(context, DeleteRequest(selection, _WHO, approve=self.request.approve, background=True))
        return Outcome(None)

    def _committed(self) -> None:
        if self._made and self._made.counts:
            self.at.has_deleted, self.at.vetoes_in_a_row = self._may_free_rows, 0
            index_large_trash(self.runner, self._made)
            self.request.deleted(self._made)

    def _causes(self, context: VerbContext) -> list[str]:
        table, causes = self.request.table, []
        store, expiry = _setting(context, table)
        blocked = old_rows(context, table, self.at.now).narrowed(lambda row: _surely_blocked(context, row))
        if staying := count_some(context, blocked) + self.at.refused:
            links = [link.link.name for link in _restricting(context, store)]
            cause = self.at.cause or (
                f"Other rows refer to them through {wording.listed(links)}. "
                "Delete or re-point those, or give the link a rule in reprieve.toml."
            )
            causes.append(f"Old enough, but not deleted: {wording.rows_of(staying, table)}. {cause}")
        unreadable = is_unreadable(expiry, store.app_table)
        if unreadable is not None and (rows := count_some(context, RowFilter.fixed(store.app_table, unreadable).live)):
            form = f'a number in unit = "{expiry.unit}" since 1970' if expiry.unit else "text like 2027-01-31 14:30:00"
            causes.append(
                f"In {wording.rows_of(rows, table)}, {expiry.column} is not {form}, so its age is not known. "
                "Correct the values, or the unit of expire."
            )
        return causes


def _has_many_descendants(context: VerbContext, roots: RowFilter) -> bool:
    """Count a few levels down, and no further than it takes to tell."""
    room, pending = MOST_DESCENDANTS, [(roots, 1)]
    while pending and room >= 0:
        parents, depth = pending.pop()
        for link in context.schema.children(parents.place.store):
            if link.link.rule in (Rule.CASCADE, Rule.UNLINK) and room >= 0:
                children = children_of(context, link, link.child.app_table, parents)
                room -= (found := count_some(context, children, room + 1))
                if found and link.link.rule is Rule.CASCADE and depth < _DEEPEST:
                    pending.append((children, depth + 1))
    return room < 0


def _taken_with(context: VerbContext, store: TableStore) -> set[TableStore]:
    def below(parent: TableStore) -> list[TableStore]:
        return [each.child for each in context.schema.children(parent) if each.link.rule is Rule.CASCADE]

    return set(reachable([store], below))


def _restricting(context: VerbContext, store: TableStore) -> list[Reference]:
    """Return the links whose live children block a delete from a table, whatever else that delete takes."""
    taken = _taken_with(context, store)
    links = (link for parent in sorted(taken, key=lambda each: each.name) for link in context.schema.children(parent))
    # Rows that refer to others of their table go first, and those others at the next pass.
    never_cascades = not any(
        each.link.rule is Rule.CASCADE and each.parent in taken for each in context.schema.parents(store)
    )
    others = taken - {store} if never_cascades and store.key else taken
    return [each for each in links if each.link.rule is Rule.RESTRICT and each.child not in others]


def _surely_blocked(context: VerbContext, root: Place) -> Condition:
    """Test for the usual blockers in SQL. Any other row is found by trying smaller batches, which is far slower."""
    restricting = _restricting(context, root.store)

    def blocked(row: Place, path: tuple[TableStore, ...]) -> list[Condition]:
        tests: list[Condition] = []
        for link in context.schema.children(row.store):
            child = link.child.app_table.alias()
            follows = link.link.rule is Rule.CASCADE and link.child not in path and len(path) < _DEEPEST
            below = blocked(child, (*path, link.child)) if follows else []
            if below or link in restricting:
                rows = sa.select(inline(1)).where(link.joins(child, row), child.live, sa.or_(*below or [sa.true()]))
                if link.child is root.store:
                    rows = rows.where(~equal(child.identity, root.identity))
                tests.append(rows.correlate_except(child.source).exists())
        return tests

    return sa.or_(sa.false(), *blocked(root, (root.store,)) if restricting else ())
