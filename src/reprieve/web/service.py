"""`Trash` as one person may use it. Pages and the API go through this, or through the modules that build on it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeVar

from reprieve import errors
from reprieve.core import names
from reprieve.core.keys import parse_keys
from reprieve.core.requests import LARGEST_PAGE, read_position
from reprieve.errors import NotFound, UsageError
from reprieve.graph import Graph, Table
from reprieve.results import (
    Census,
    DeletedRow,
    Deletion,
    Erasure,
    Finding,
    Hold,
    Page,
    Plan,
    Purge,
    Restoration,
    Row,
    RowRef,
    State,
)
from reprieve.sql.backend import SqlBackend
from reprieve.trash import Trash
from reprieve.web import targets
from reprieve.web.access import Action, Forbidden, Grant, NotYourHold
from reprieve.web.background.worker import LocalWorker
from reprieve.web.confirming import check_confirmed, check_typed, expected, name_to_type
from reprieve.web.masks import AnyRow, Masks
from reprieve.web.targets import (
    Confirmed,
    DeletedRows,
    Matching,
    NothingSelected,
    RowsToDelete,
    RowToErase,
    TooManyRows,
    ToRestore,
)

PAGE = 50
_READS_PER_PAGE = 20

Key = dict[str, Any]
AnyHold = TypeVar("AnyHold", bound=Hold)


class ConsoleService:
    """Checks each action against the grant, and masks secrets. `TenantService` also keeps to a scope."""

    def __init__(self, trash: Trash, grant: Grant, worker: LocalWorker | None = None) -> None:
        self.trash = trash
        """It makes none of the checks, so a page never calls it."""
        self.worker = worker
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
        return self.masks.graph

    @cached_property
    def masks(self) -> Masks:
        return Masks(self.trash.graph())

    @property
    def is_sql(self) -> bool:
        """DynamoDB has no holds on live rows, and reads its whole ledger to list the jobs."""
        return isinstance(self.trash.backend, SqlBackend)

    def has_keys(self, table: str) -> bool:
        """Tell whether single rows of a table can be named."""
        return table in self.graph.tables and bool(self.graph.tables[table].key) and not self.masks.hides_key(table)

    def can_name_root(self, deletion: Deletion) -> bool:
        """Tell whether a deletion's `key` names its root. With a value like `1,b=2` in it, it cannot be read back."""
        with suppress(UsageError):
            return deletion.key is not None and bool(self.table_and_key(deletion.table, deletion.key))
        return False

    # Live rows

    def browse(
        self,
        name: str,
        where: Mapping[str, str],
        search: str | None,
        limit: int = PAGE,
        after: str | None = None,
        partial: bool = False,
        order: str | None = None,
    ) -> Page[Row]:
        self.require(Action.VIEW)
        table = self.graph.table(name)
        where = self._filters(table, where, search)
        if not self.masks.hides_key(table.name):
            page = self._browse(table, where, search=search, limit=limit, after=after, partial=partial, order=order)
        else:  # A cursor would reveal the masked key, so these pages go by position.
            start = read_position(after)
            page = self._browse(table, where, limit=min(start + limit, LARGEST_PAGE), order=order)
            page = Page(page.items[start:], str(len(page)) if page.next and len(page) < LARGEST_PAGE else None)
        return Page(tuple(map(self._shown_row, page)), page.next)

    def count(self, name: str, where: Mapping[str, str], search: str | None, up_to: int) -> int:
        self.require(Action.VIEW)
        table = self.graph.table(name)
        own = self._own_filters(table, self._filters(table, where, search))
        return 0 if own is None else self.trash.count(table.name, where=own, search=search, up_to=up_to)

    def preview(self, target: RowsToDelete) -> Plan:
        self.require(Action.DELETE, Action.VIEW)
        return self._preview(*self._roots(target), target.cascade)

    def first_rows(self, target: RowsToDelete, limit: int) -> Page[Row]:
        """Return the first few of the rows that are asked for, if this person may see them."""
        if not self.may(Action.VIEW):
            return Page(())
        if isinstance(wanted := target.rows, Matching):
            return self.browse(target.table, wanted.where, wanted.search, min(limit, wanted.first or limit))
        table, keys = self._table_and_keys(target.table, wanted[:limit])
        return Page(tuple(map(self._shown_row, self._browse(table, {}, keys=keys, limit=limit))))

    def delete(self, target: RowsToDelete, reason: str | None, expect: Confirmed | None, background: bool) -> Deletion:
        self.require(Action.DELETE)
        if isinstance(target.rows, Matching) and not (expect and expect.fingerprint):
            raise UsageError("To delete what matches, pass the whole preview as expect, so that no other row goes.")
        table, keys = self._roots(target)
        plan = expect.as_plan(table.name) if expect else None
        deletion = self._delete(table, keys, target.cascade, _tidied(reason), plan, background)
        self._hand_to_worker(deletion.state, [deletion.id])
        return self.masks.deletion(deletion)

    def preview_erase(self, target: RowToErase) -> Plan:
        self.require(Action.ERASE)
        return self.plan_of_erase(target)

    def plan_of_erase(self, target: RowToErase) -> Plan:
        """The caller has to require an action."""
        return self._shown_plan(self._preview_erase(*self.table_and_key(target.table, target.key), target))

    def erase(
        self, target: RowToErase, typed: str, reason: str | None, expect: Confirmed | None, background: bool
    ) -> Erasure:
        self.require(Action.ERASE)
        if background:  # Another tenant's row could come to refer to these while the job runs, and be lost for good.
            self.unscoped(Action.ERASE)
        table, key = self.table_and_key(target.table, target.key)
        plan = self._preview_erase(table, key, target)
        shown = self._shown_plan(plan)
        check_confirmed(shown, expect.as_plan(table.name) if expect else None, background)
        if expect and not background:
            expect.check_staying(shown)
        check_typed(typed, name_to_type(shown, target.key))
        options: dict[str, Any] = {"by": self.grant.actor, "reason": _tidied(reason), "scope": self.scope}
        options |= self.erase_options(target)
        try:
            erasure = self.trash.erase(
                table.name, key, expect=expected(plan, background), background=background, **options
            )
        except (errors.Blocked, NotFound):
            raise errors.PlanChanged from None
        self._hand_to_worker(erasure.state, [erasure.id])
        return erasure if self.scope is None else replace(erasure, staying=shown.staying)

    def _hand_to_worker(self, state: State, deletions: Iterable[int | None]) -> None:
        if self.worker and state.unfinished:
            self.worker.take(filter(None, deletions))

    # The trash

    def deletions(self, *, limit: int = PAGE, after: str | None = None, **filters: Any) -> Page[Deletion]:
        """`filters` are those of `Trash.deletions`."""
        self.require(Action.VIEW)
        if filters.get("table"):
            filters["table"] = self.graph.table(filters["table"]).name
        found: list[Deletion] = []
        for _ in range(_READS_PER_PAGE):  # Fill the page, as a short one would reveal how many are hidden.
            page = self._deletions(**filters, limit=limit - len(found), after=after)
            unmasked = [each for each in page if not (filters.get("search") and self.masks.hides_name(each.table))]
            found += self._owned(unmasked)
            if not (after := page.next) or len(found) == limit:
                break
        return Page(tuple(map(self._shown_deletion, found)), after)

    def find(
        self, text: str | None, table: str | None, key: Any = None, scope: str | None = None, **paging: Any
    ) -> Page[DeletedRow]:
        """Find deleted rows. One has no `deletion` if other code marked it, or this person may not see that one."""
        self.require(Action.VIEW)
        table = table and self.graph.table(table).name
        if table and key is not None:
            _, key = self.table_and_key(table, key)
        if self.scope is not None and scope not in (None, self.scope):
            return Page(())
        page = self.trash.find(text, table=table, key=key, scope=self.scope or scope, **paging)
        visible = self.visible_ids({row.deletion for row in page if row.deletion})
        rows = (row if row.deletion in visible else replace(row, deletion=None) for row in page)
        return Page(tuple(self._shown_row(row) for row in rows if row.table in self.graph.tables), page.next)

    def deletion(self, number: int) -> Deletion:
        self.require(*Action)
        try:
            (deletion,) = self._owned([self.trash.deletion(number)])
        except (NotFound, ValueError):
            raise NotFound(f"There is no deletion {number}.") from None
        return self._shown_deletion(deletion)

    def visible_deletions(self, numbers: Iterable[int]) -> list[Deletion]:
        """Return those of these deletions that this person may see."""
        self.require(*Action)
        return [self._shown_deletion(each) for each in self._owned([self.trash.deletion(n) for n in numbers])]

    def rows(self, number: int, table: str, limit: int = PAGE, after: str | None = None) -> Page[Row]:
        self.require(Action.VIEW)
        self._require_own(number)
        page = self.trash.rows(number, self.graph.table(table).name, scope=self.scope, limit=limit, after=after)
        return Page(tuple(map(self._shown_row, page)), page.next)

    def restore(self, target: ToRestore, dry_run: bool, expect: Confirmed | None) -> Restoration:
        self.require(Action.RESTORE)
        options: dict[str, Any] = {
            "with_parents": target.with_parents,
            "partial": target.partial,
            "by": self.grant.actor,
        }
        if isinstance(rows := target.what, DeletedRows):
            if rows.pick is None:  # The key can have been another tenant's before.
                self.unscoped(Action.RESTORE)
            else:
                self._require_own(rows.pick)
            table, keys = self._table_and_keys(rows.table, rows.keys)
            run, empty = partial(self.trash.restore_row, table.name, keys, pick=rows.pick, **options), not keys
        else:
            for number in rows:
                self._require_own(number)
            numbers = self._with_actions(rows) if target.together else set(rows)
            run, empty = partial(self._restore_deletions, numbers, target.background, **options), not numbers
        if empty:
            raise NothingSelected
        result = self._restore(run, dry_run, expect.as_restoration() if expect else None)
        self._hand_to_worker(result.state, result.deletions)
        return self.masks.restoration(result)

    def _restore_deletions(
        self, numbers: set[int], background: bool, dry_run: bool = False, **rest: Any
    ) -> Restoration:
        return self.trash.restore(numbers, dry_run=dry_run, background=background and not dry_run, **rest)

    def action(self, number: int) -> set[int]:
        """Return the restorable deletions that were made in one transaction with this, if this person may see them."""
        self.require(*Action)
        return self.visible_ids(self.trash.action(number, scope=self.scope))

    def _with_actions(self, named: Sequence[int]) -> set[int]:
        """Add the others of their transactions. As in `Trash.restore`, one that is named may be restored already."""
        restored = {number for number in named if self.trash.deletion(number).state is State.RESTORED}
        return {each for number in named for each in (number, *self.action(number))} - restored or restored

    # Legal holds

    def holds(self, number: int) -> list[Hold]:
        self.require(Action.VIEW, Action.HOLD)
        self._require_own(number)
        return self.shown_holds(self.trash.holds(number))

    def may_release(self, hold: Hold) -> bool:
        """A tenant lifts only the holds that were placed for it."""
        return self.may(Action.HOLD) and hold.in_force and self.scope in (None, hold.scope)

    def hold(self, number: int, reason: str) -> Deletion:
        self.require(Action.HOLD)
        self._require_own(number)
        return self._shown_deletion(self.trash.hold(number, reason.strip(), by=self.grant.actor, scope=self.scope))

    def to_release(self, number: int, chosen: Collection[int]) -> list[Hold]:
        self.require(Action.HOLD)
        return self.releasable(self.holds(number), chosen, f"Deletion {number}")

    def releasable(self, holds: Sequence[AnyHold], chosen: Collection[int], subject: str) -> list[AnyHold]:
        """Return the `chosen` holds that are in force, or if none is chosen, all that this person may lift."""
        if unknown := set(chosen) - {hold.number for hold in holds}:
            raise NotFound(f"{subject} has no hold {min(unknown)}.")
        in_force = [hold for hold in holds if hold.in_force and (not chosen or hold.number in chosen)]
        own = [hold for hold in in_force if self.may_release(hold)]
        if own != in_force and (chosen or not own):
            raise NotYourHold
        return own

    def release(self, number: int, chosen: Collection[int]) -> Deletion:
        for hold in self.to_release(number, chosen):
            self.trash.release(number, hold=hold.number, by=self.grant.actor)
        return self.deletion(number)

    # The whole database

    def census(self) -> list[Census]:
        return self.unscoped(Action.VIEW).census()

    def backlog(self) -> Purge:
        return self.masks.purge(self.unscoped(Action.VIEW).purge(dry_run=True))

    def findings(self) -> list[Finding]:
        return [self.masks.finding(each) for each in self.unscoped(Action.VIEW).doctor()]

    # Reading a request

    def table_and_key(self, name: str, key: Any) -> tuple[Table, Key]:
        table, (values,) = self._table_and_keys(name, [key])
        return table, values

    def _table_and_keys(self, name: str, keys: Sequence[Any]) -> tuple[Table, list[Key]]:
        table = self.graph.table(name)
        if not self.has_keys(table.name):
            raise UsageError(f"Rows of {table.name} have no key that the console can use. Use the command line.")
        return table, [dict(zip(table.key, values, strict=True)) for values in parse_keys(table, list(keys))]

    def _roots(self, target: RowsToDelete) -> tuple[Table, list[Key]]:
        if isinstance(target.rows, Matching):
            table, _ = self._table_and_keys(target.table, [])
            return table, self._matching_keys(table, target.rows)
        if not target.rows:
            raise NothingSelected
        table, keys = self._table_and_keys(target.table, target.rows)
        return table, self._own_keys(table, keys)

    def _matching_keys(self, table: Table, wanted: Matching) -> list[Key]:
        self.require(Action.VIEW)
        where, after = self._filters(table, wanted.where, wanted.search), None
        keys: list[Key] = []
        while room := (wanted.first or targets.MOST_AT_ONCE) - len(keys):
            page = self._browse(
                table, where, search=wanted.search, limit=min(room, LARGEST_PAGE), after=after, related=False
            )
            keys += [row.ref.key for row in page]
            if not (after := page.next):
                break
        if after and not wanted.first:
            raise TooManyRows
        return keys

    def _browse(self, table: Table, where: Mapping[str, Any], **options: Any) -> Page[Row]:
        own = self._own_filters(table, where)
        return Page(()) if own is None else self.trash.browse(table.name, where=own, **options)

    def _filters(self, table: Table, where: Mapping[str, str], search: str | None) -> dict[str, str]:
        """Return `where` with its columns' own names, and refuse a filter or a search that could probe for a secret."""
        if search and self.masks.hides_name(table.name):
            raise UsageError(f"{table.name} cannot be searched, because its key or label is masked.")
        filterable = self._filterable(table)
        return {names.resolve(name, filterable, "key or reference to filter by called"): where[name] for name in where}

    def _filterable(self, table: Table) -> set[str]:
        """Return the key and link columns that are not masked."""
        columns = set(table.key)
        for link in self.graph.parents(table.name):
            columns |= {*link.columns, *filter(None, [link.type_column])}
        for link in self.graph.children(table.name):
            columns |= set(link.parent_columns)
        return {name for name in columns if not self.masks.hides(table.name, [name])}

    # What `TenantService` overrides, to keep to its scope

    def unscoped(self, action: Action) -> Trash:
        self.require(action)
        return self.trash

    def _own_filters(self, table: Table, where: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """Add what keeps to the scope. None means that no row can match."""
        return where

    def _own_keys(self, table: Table, keys: list[Key]) -> list[Key]:
        return keys

    def _preview(self, table: Table, keys: list[Key], cascade: bool) -> Plan:
        return self._shown_plan(self.trash.preview(table.name, keys, cascade=cascade))

    def _delete(
        self, table: Table, keys: list[Key], cascade: bool, reason: str | None, expect: Plan | None, background: bool
    ) -> Deletion:
        who: dict[str, Any] = {"by": self.grant.actor, "reason": reason, "scope": self.scope}
        expect = expected(expect, background)
        return self.trash.delete(table.name, keys, cascade=cascade, expect=expect, background=background, **who)

    def _preview_erase(self, table: Table, key: Key, target: RowToErase) -> Plan:
        """Return the plan unmasked, since `erase` passes it as `expect=`."""
        try:
            return self.trash.preview_erase(table.name, key, **self.erase_options(target))
        except NotFound:  # Its message lists the other rows that have had the key.
            raise row_not_found(table, key) from None

    def erase_options(self, target: RowToErase) -> dict[str, Any]:
        return {"cascade": target.cascade, "pick": target.pick or None}

    def _restore(self, run: Callable[..., Restoration], dry_run: bool, expect: Restoration | None) -> Restoration:
        return run(dry_run=dry_run, expect=expect)

    def _deletions(self, **filters: Any) -> Page[Deletion]:
        return self.trash.deletions(**filters)

    def _owned(self, deletions: Sequence[Deletion]) -> Sequence[Deletion]:
        return deletions

    def visible_ids(self, numbers: Collection[int]) -> set[int]:
        return set(numbers)

    def _require_own(self, number: int) -> None:
        """Refuse a deletion that is another tenant's. An unscoped grant needs no check."""

    def require_own_row(self, table: Table, key: Key) -> None:
        """Refuse a row that is another tenant's, or from which an erase would reach any that is."""

    def visible_refs(self, refs: Sequence[RowRef]) -> list[bool]:
        """Tell for each row, live or deleted, whether this person may know of it."""
        return [True] * len(refs)

    def _shown_row(self, row: AnyRow) -> AnyRow:
        return self.masks.row(row)

    def shown_holds(self, holds: Iterable[AnyHold]) -> list[AnyHold]:
        return list(holds)

    def _shown_plan(self, plan: Plan) -> Plan:
        return self.masks.plan(plan)

    def _shown_deletion(self, deletion: Deletion) -> Deletion:
        return self.masks.deletion(deletion)


def row_not_found(table: Table, key: Key) -> NotFound:
    """Say that a row does not exist, in the same words as if it is another tenant's."""
    return NotFound(f"There is no {RowRef(table.name, key)}. Check the key.")


def _tidied(reason: str | None) -> str | None:
    return (reason or "").replace("\r\n", "\n").strip() or None
