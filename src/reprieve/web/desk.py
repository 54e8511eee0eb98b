"""`Trash` as one person may use it. Pages and the API reach the database through this and nothing else."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from reprieve import errors, names
from reprieve.errors import NotFound, ReprieveError, UsageError
from reprieve.graph import Graph, Table
from reprieve.keys import parse_keys
from reprieve.namesakes import CURRENT
from reprieve.requests import LARGEST_PAGE
from reprieve.results import (
    Census,
    Counts,
    Deletion,
    Erasure,
    Finding,
    Page,
    Plan,
    Purge,
    Restoration,
    Row,
    RowRef,
    State,
    format_key,
)
from reprieve.trash import Trash
from reprieve.web.access import Action, Forbidden, Grant, NotConfirmed, OutOfScope
from reprieve.web.masks import Masks

PAGE = 50
LONGEST_TYPED_NAME = 60
_READS_PER_PAGE = 20


@dataclass(frozen=True)
class Expected:
    """The counts that a person was shown."""

    counts: Counts
    unlinked: Counts = field(default_factory=dict)


@dataclass(frozen=True)
class Erasing:
    """The row to erase. Where several have had its key, `pick` is the deletion that holds it, or `current`."""

    table: str
    key: Any
    cascade: bool = False
    pick: int | Literal["current"] | None = None


class Desk:
    """Checks the action, keeps to the scope and masks secrets. What is another tenant's looks as if it were not there.

    `dependents` are tables with no scope column that a tenant's delete may take rows from. Those are never listed.
    """

    def __init__(self, trash: Trash, grant: Grant, dependents: Sequence[str] = ()) -> None:
        self._trash = trash
        self._dependents = dependents
        self.grant = grant
        self.scope = grant.scope

    def may(self, action: Action | str) -> bool:
        return action in self.grant.actions

    def require(self, *any_of: Action) -> None:
        if not any(map(self.may, any_of)):
            raise Forbidden(f"You are not allowed to {any_of[0]} here. Ask whoever runs this console.")

    @cached_property
    def graph(self) -> Graph:
        """The tables that this person can browse, and the links among them."""
        whole = self.masks.graph
        if self.scope is None:
            return whole
        own = {name: table for name, table in whole.tables.items() if self._trash.config.table(name).scope}
        return Graph(own.values(), (link for link in whole.links if link.child in own and link.parent in own))

    @cached_property
    def masks(self) -> Masks:
        return Masks(self._trash.config, self._trash.graph())

    def has_keys(self, table: str) -> bool:
        """Tell whether single rows of a table can be named."""
        return table in self.graph.tables and bool(self.graph.tables[table].key) and not self.masks.hides_key(table)

    # Live rows

    def browse(
        self,
        name: str,
        where: Mapping[str, str],
        search: str | None,
        limit: int = PAGE,
        after: str | None = None,
        partial: bool = False,
    ) -> Page[Row]:
        self.require(Action.VIEW)
        table = self.graph.table(name)
        filterable = self._filterable(table)
        where = {names.resolve(name, filterable, "key or reference to filter by called"): where[name] for name in where}
        if search and self.masks.hides_name(table.name):
            raise UsageError(f"{table.name} cannot be searched, because its key or label is masked.")
        if not self.masks.hides_key(table.name):
            page = self._live(table, where, search=search, limit=limit, after=after, partial=partial)
        else:  # A cursor spells out a key, so these pages go by position.
            start = _position(after)
            page = self._live(table, where, limit=min(start + limit, LARGEST_PAGE))
            page = Page(page.items[start:], str(len(page)) if page.next and len(page) < LARGEST_PAGE else None)
        return Page(tuple(map(self._shown_row, page)), page.next)

    def preview(self, table: str, key: Any, cascade: bool) -> Plan:
        self.require(Action.DELETE, Action.VIEW)
        named, values = self._named(table, key)
        if self.scope is not None:
            values = self._own_row(named, values).key
            self._confine(self._trash.stays_within(self.scope, named.name, values, cascade=cascade))
        return self._shown_plan(self._trash.preview(named.name, values, cascade=cascade))

    def delete(self, table: str, key: Any, cascade: bool, reason: str | None, expect: Expected | None) -> Deletion:
        self.require(Action.DELETE)
        named, values = self._named(table, key)
        plan = Plan(named.name, 1, expect.counts, expect.unlinked) if expect else None
        if self.scope is not None:
            plan = _confirmed(self.preview(table, key, cascade), expect)
        reason = (reason or "").replace("\r\n", "\n").strip() or None
        try:
            deletion = self._trash.delete(
                named.name, values, cascade=cascade, by=self.grant.actor, reason=reason, scope=self.scope, expect=plan
            )
        except errors.Blocked:
            if self.scope is None:
                raise
            raise errors.PlanChanged from None  # The blockers are new, so nothing has checked whose they are.
        return self.masks.deletion(deletion)

    def preview_erase(self, target: Erasing) -> Plan:
        self.require(Action.ERASE)
        table, key = self._named(target.table, target.key)
        options = self._erase_options(target)
        if self.scope is not None and isinstance(target.pick, int):
            self.deletion(target.pick)
        try:
            if self.scope is not None and not self._trash.stays_within(
                self.scope, table.name, key, erase=True, **options
            ):
                if options["pick"] == CURRENT:
                    self._own_row(table, key)
                raise OutOfScope
            plan = self._trash.preview_erase(table.name, key, **options)
        except NotFound:  # Its message lists the other rows that have had the key.
            raise _no_row(table, key) from None
        self._confine(self._owns_all(plan.deletions))
        return self._shown_plan(plan)

    def erase(self, target: Erasing, typed: str, expect: Expected | None) -> Erasure:
        plan = _confirmed(self.preview_erase(target), expect)
        if _as_typed(typed) != _as_typed(name := name_to_type(plan, target.key)):
            raise NotConfirmed(f"To confirm, type the name {name!r}.")
        table, key = self._named(target.table, target.key)
        options = self._erase_options(target)
        if self.masks.hides_label(table.name):  # The engine compares the root too, label and all.
            plan = replace(plan, root=self._trash.preview_erase(table.name, key, **options).root)
        try:
            return self._trash.erase(table.name, key, by=self.grant.actor, scope=self.scope, expect=plan, **options)
        except (errors.Blocked, NotFound):
            raise errors.PlanChanged from None

    def _erase_options(self, target: Erasing) -> dict[str, Any]:
        """A tenant always names one row, since a refusal to guess would tell that another has had the key."""
        return {"cascade": target.cascade, "pick": target.pick or (None if self.scope is None else CURRENT)}

    # The trash

    def deletions(self, *, limit: int = PAGE, after: str | None = None, **filters: Any) -> Page[Deletion]:
        """`filters` are those of `Trash.deletions`."""
        self.require(Action.VIEW)
        if filters.get("table"):
            filters["table"] = self.graph.table(filters["table"]).name
        if self.scope is not None:
            if filters.get("scope") not in (None, self.scope):
                return Page(())
            filters["scope"] = self.scope
        found: list[Deletion] = []
        for _ in range(_READS_PER_PAGE):  # A short page would tell how many were left out of it.
            page = self._trash.deletions(**filters, limit=limit - len(found), after=after)
            unmasked = [each for each in page if not (filters.get("search") and self.masks.hides_name(each.table))]
            found += self._owned(unmasked)
            if not (after := page.next) or len(found) == limit:
                break
        return Page(tuple(map(self._shown_deletion, found)), after)

    def deletion(self, number: int) -> Deletion:
        self.require(*Action)
        try:
            (deletion,) = self._owned([self._trash.deletion(number)])
        except (NotFound, ValueError):
            raise NotFound(f"There is no deletion {number}.") from None
        return self._shown_deletion(deletion)

    def rows(self, number: int, table: str, limit: int = PAGE, after: str | None = None) -> Page[Row]:
        self.require(Action.VIEW)
        self.deletion(number)
        page = self._trash.rows(number, self.graph.table(table).name, limit=limit, after=after)
        return Page(tuple(map(self._shown_row, page)), page.next)

    def restore(self, number: int, with_parents: bool, dry_run: bool) -> Restoration:
        self.require(Action.RESTORE)
        self.deletion(number)
        if self.scope is None:
            return self._trash.restore(number, with_parents=with_parents, dry_run=dry_run)
        try:
            result = self._trash.restore(number, with_parents=with_parents, dry_run=True)
            self._confine(self._owns_all({*result.deletions, *result.waiting_for}) and self._is_recorded(result))
            if not dry_run:
                result = self._trash.restore(number, with_parents=with_parents)
        except errors.RestoreRefused as refusal:
            raise self._own_refusal(refusal, with_parents) from None
        return replace(result, relinked={})

    def restore_row(self, table: str, key: Any, with_parents: bool, dry_run: bool) -> Restoration:
        """A key can have been another tenant's before, so this is for unscoped grants."""
        self.require(Action.RESTORE)
        self._confine(self.scope is None)
        named, values = self._named(table, key)
        return self._trash.restore_row(named.name, values, with_parents=with_parents, dry_run=dry_run)

    def set_hold(self, number: int, reason: str | None) -> Deletion:
        """Place a legal hold, or with no `reason` lift it."""
        self.require(Action.HOLD)
        self.deletion(number)
        changed = self._trash.release(number) if reason is None else self._trash.hold(number, reason.strip())
        return self._shown_deletion(changed)

    # The whole database

    def census(self) -> list[Census]:
        return self._everything().census()

    def backlog(self) -> Purge:
        purge = self._everything().purge(dry_run=True)
        return replace(purge, blockers=tuple(map(self.masks.blocker, purge.blockers)))

    def findings(self) -> list[Finding]:
        return [self.masks.finding(each) for each in self._everything().doctor()]

    def _everything(self) -> Trash:
        self.require(Action.VIEW)
        self._confine(self.scope is None)
        return self._trash

    # Keeping to the scope

    def _named(self, name: str, key: Any) -> tuple[Table, dict[str, Any]]:
        table = self.graph.table(name)
        if not self.has_keys(table.name):
            raise UsageError(f"Rows of {table.name} have no key that the console can use. Use the command line.")
        (values,) = parse_keys(table, [key])
        return table, dict(zip(table.key, values, strict=True))

    def _filterable(self, table: Table) -> set[str]:
        """Return the columns that lead from row to row. Any other might be a secret under another spelling."""
        columns = set(table.key)
        for link in self.graph.parents(table.name):
            columns |= {*link.columns, *filter(None, [link.type_column])}
        for link in self.graph.children(table.name):
            columns |= set(link.parent_columns)
        return {name for name in columns if not self.masks.hides(table.name, [name])}

    def _live(self, table: Table, where: Mapping[str, Any], **options: Any) -> Page[Row]:
        if self.scope is not None and (column := self._trash.config.table(table.name).scope):
            own = {name for name in where if name.strip().casefold() == column.strip().casefold()}
            if any(str(where[name]) != self.scope for name in own):
                return Page(())
            where = {**{name: where[name] for name in where.keys() - own}, column: self.scope}
        return self._trash.browse(table.name, where=where, **options)

    def _own_row(self, table: Table, key: Mapping[str, Any]) -> RowRef:
        for row in self._live(table, key, limit=1):
            return row.ref
        raise _no_row(table, key)

    @cached_property
    def _countable(self) -> set[str]:
        tables = self.masks.graph.tables
        return {
            *self.graph.tables,
            *(names.resolve(name, tables, "table", errors.ConfigError) for name in self._dependents),
        }

    def _confine(self, inside: bool) -> None:
        if not inside:
            raise OutOfScope

    def _owned(self, deletions: Sequence[Deletion]) -> Sequence[Deletion]:
        if self.scope is None:
            return deletions
        fit = [
            each
            for each in deletions
            if each.table in self.graph.tables and {*each.counts, *each.unlinked} <= self._countable
        ]
        within = self._trash.deletions_within(self.scope, [each.id for each in fit if each.id])
        return [each for each in fit if each.id in within]

    def _owns_all(self, numbers: Iterable[int]) -> bool:
        if self.scope is None:
            return True
        deletions = [self._trash.deletion(number) for number in numbers]
        return len(self._owned(deletions)) == len(deletions)

    def _is_recorded(self, result: Restoration) -> bool:
        """Tell whether all that returns comes from its deletions, and none from a parent that other code marked."""
        held = sum((Counter(self._trash.deletion(number).counts) for number in result.deletions), Counter[str]())
        return Counter(result.counts) + Counter(result.waiting) <= held

    def _own_refusal(self, refusal: errors.RestoreRefused, with_parents: bool) -> ReprieveError:
        """Of the rows that a refusal names, keep only those that are known to be the tenant's."""
        if isinstance(refusal, errors.NotRestorable) and not with_parents:
            return refusal
        if isinstance(refusal, errors.ParentDeleted) and refusal.deletions and self._owns_all(refusal.deletions):
            return refusal
        if isinstance(refusal, errors.Conflict) and self.has_keys(refusal.rival.table):
            rival = refusal.rival
            if self._live(self.graph.tables[rival.table], rival.key, limit=1):
                return errors.Conflict(RowRef(rival.table, {}), rival, refusal.columns)
        return OutOfScope()

    def _shown_row(self, row: Row) -> Row:
        if self.scope is not None:
            links = {link.name for link in self.masks.graph.children(row.ref.table) if link.child in self.graph.tables}
            row = replace(row, related={name: count for name, count in row.related.items() if name in links})
        return self.masks.row(row)

    def _shown_plan(self, plan: Plan) -> Plan:
        if self.scope is not None:
            tables = {*plan.counts, *plan.unlinked, *(each.table for each in plan.blockers)}
            self._confine(tables <= self._countable)
            blockers = (
                each if each.table in self.graph.tables else replace(each, samples=()) for each in plan.blockers
            )
            plan = replace(plan, blockers=tuple(blockers))
        return self.masks.plan(plan)

    def _shown_deletion(self, deletion: Deletion) -> Deletion:
        if self.scope is not None:  # Only the rows that a deletion still holds can be checked for whose they are.
            counts = deletion.counts if deletion.state is State.RESTORABLE else {}
            deletion = replace(deletion, counts=counts, unlinked={}, where=None)
        return self.masks.deletion(deletion)


def name_to_type(plan: Plan, key: Any) -> str:
    """Return what a person has to type to confirm an erase: the row's label if it is short, else its key."""
    if plan.root and plan.root.label and len(plan.root.label) <= LONGEST_TYPED_NAME:
        return plan.root.label
    return format_key(key) if isinstance(key, Mapping) else str(key)


def _as_typed(name: str) -> str:
    """Leave out what a keyboard varies: letter case, full-width forms and spaces."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def _confirmed(plan: Plan, expect: Expected | None) -> Plan:
    if plan.blockers:
        raise errors.Blocked(plan)
    if expect and expect != Expected(plan.counts, plan.unlinked):
        raise errors.PlanChanged
    return plan


def _no_row(table: Table, key: Mapping[str, Any]) -> NotFound:
    return NotFound(f"There is no {RowRef(table.name, dict(key))}. Check the key.")


def _position(after: str | None) -> int:
    if after and not (after.isascii() and after.isdigit() and len(after) < 5):
        raise UsageError("That does not mark a page. Pass the `next` of the page before.")
    return int(after or 0)
