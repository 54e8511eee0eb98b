"""The console service for someone whose grant has a scope."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

from reprieve import errors
from reprieve.core import names
from reprieve.core.confirmation import check_restoration
from reprieve.core.keys import exact_key
from reprieve.core.requests import LARGEST_PAGE
from reprieve.core.reused_keys import CURRENT
from reprieve.errors import NotFound, ReprieveError
from reprieve.graph import Graph, Table
from reprieve.results import DeletedRow, Deletion, LeftRows, Page, Plan, Restoration, RowRef, State
from reprieve.sql.verbs.restore.wanted import Unfinished
from reprieve.trash import Trash
from reprieve.web.access import Action, Grant, OutOfScope
from reprieve.web.confirming import check_confirmed
from reprieve.web.failures import log
from reprieve.web.masks import AnyRow
from reprieve.web.service import AnyHold, ConsoleService, Key, row_not_found
from reprieve.web.targets import RowToErase

_KEYS_AT_ONCE = 200
"""Fewer than a page holds, since several deleted rows can have had one key."""


class TenantService(ConsoleService):
    """Answers for another tenant's rows and deletions as if they did not exist.

    `dependents` are tables with no scope column that a tenant's delete may take rows from. Those are never listed.
    """

    def __init__(self, trash: Trash, grant: Grant, dependents: Sequence[str]) -> None:
        super().__init__(trash, grant)
        self._dependents = dependents

    @cached_property
    def graph(self) -> Graph:
        whole = self.masks.graph
        own = {name: table for name, table in whole.tables.items() if table.scope}
        return Graph(own.values(), (link for link in whole.links if link.child in own and link.parent in own))

    @cached_property
    def _countable(self) -> set[str]:
        """The tables whose rows a tenant's plan or deletion may count."""
        tables = self.masks.graph.tables
        dependents = (names.resolve(name, tables, "table", errors.ConfigError) for name in self._dependents)
        return {*self.graph.tables, *dependents}

    def unscoped(self, action: Action) -> Trash:
        self.require(action)
        raise OutOfScope

    # Live rows

    def _own_filters(self, table: Table, where: Mapping[str, Any]) -> Mapping[str, Any] | None:
        column = table.scope
        assert column, "The graph has only tables with a scope column."
        own = {name for name in where if name.strip().casefold() == column.strip().casefold()}
        if any(str(where[name]) != self.scope for name in own):
            return None
        return {name: where[name] for name in where.keys() - own} | {column: self.scope}

    def _own_keys(self, table: Table, keys: list[Key]) -> list[Key]:
        own = self._browse(table, {}, keys=keys, limit=LARGEST_PAGE, related=False)
        for key in keys if len(own) < len(keys) else ():  # One is missing, or is named twice.
            if not self._browse(table, {}, keys=[key], related=False):
                raise row_not_found(table, key)
        return [row.ref.key for row in own]

    def _preview(self, table: Table, keys: list[Key], cascade: bool) -> Plan:
        if not self.trash.stays_within(self.scope, table.name, keys, cascade=cascade):
            raise OutOfScope
        return super()._preview(table, keys, cascade)

    def _delete(
        self, table: Table, keys: list[Key], cascade: bool, reason: str | None, expect: Plan | None, background: bool
    ) -> Deletion:
        plan = self._preview(table, keys, cascade)
        check_confirmed(plan, expect, background)
        try:
            return super()._delete(table, keys, cascade, reason, plan, background)
        except errors.Blocked:  # The blockers are new, so nothing has checked whose they are.
            raise errors.PlanChanged from None

    def _preview_erase(self, table: Table, key: Key, target: RowToErase) -> Plan:
        options = self.erase_options(target)
        if isinstance(target.pick, int):
            self._require_own(target.pick)
        try:
            within = self.trash.stays_within(self.scope, table.name, key, erase=True, **options)
            if not within and options["pick"] == CURRENT:
                self._own_keys(table, [key])
        except NotFound:  # Its message lists the other rows that have had the key.
            raise row_not_found(table, key) from None
        if not within:
            raise OutOfScope
        plan = super()._preview_erase(table, key, target)
        if not (self._owns_all({*plan.deletions, *plan.holds}) and all(self.visible_refs(plan.held_rows))):
            raise OutOfScope
        return plan

    def require_own_row(self, table: Table, key: Key) -> None:
        self._own_keys(table, [key])
        self.plan_of_erase(RowToErase(table.name, key, cascade=True))

    def visible_refs(self, refs: Sequence[RowRef]) -> list[bool]:
        own: set[tuple[str, str, str | None]] = set()
        for name in filter(self.has_keys, {ref.table for ref in refs}):
            keys = [ref.key for ref in refs if ref.table == name and ref.key]
            for start in range(0, len(keys), _KEYS_AT_ONCE):
                some = keys[start : start + _KEYS_AT_ONCE]
                live = self._browse(self.graph.tables[name], {}, keys=some, limit=LARGEST_PAGE, related=False)
                deleted = self.trash.find(table=name, key=some, scope=self.scope, limit=LARGEST_PAGE)
                own.update(_identity(row.ref) for row in (*live, *deleted))
        return [_identity(ref) in own for ref in refs]

    def erase_options(self, target: RowToErase) -> dict[str, Any]:
        """Always pick one row, since `AmbiguousKey` would reveal that another has had the key."""
        return {"cascade": target.cascade, "pick": target.pick or CURRENT}

    # The trash

    def _deletions(self, **filters: Any) -> Page[Deletion]:
        if filters.pop("scope", None) not in (None, self.scope):
            return Page(())
        return super()._deletions(**filters, scope=self.scope)

    def _owned(self, deletions: Sequence[Deletion]) -> Sequence[Deletion]:
        fit = [
            each
            for each in deletions
            if each.table in self.graph.tables and {*each.counts, *each.unlinked} <= self._countable
        ]
        within = self.trash.deletions_within(self.scope, [each.id for each in fit if each.id])
        return [each for each in fit if each.id in within]

    def _require_own(self, number: int) -> None:
        self.deletion(number)

    def visible_ids(self, numbers: Collection[int]) -> set[int]:
        within = self.trash.deletions_within(self.scope, numbers)
        return {each.id for each in self._owned([self.trash.deletion(number) for number in within]) if each.id}

    def _owns_all(self, numbers: Iterable[int]) -> bool:
        wanted = set(numbers)
        return self.visible_ids(wanted) == wanted

    def _restore(self, run: Callable[..., Restoration], dry_run: bool, expect: Restoration | None) -> Restoration:
        try:
            result = run(dry_run=True)
            involved = (number for left in result.left for number in (*left.deletions, *left.waiting_for))
            if not (
                self._owns_all({*result.deletions, *result.waiting_for, *involved})
                and self._is_all_in_ledger(result)
                and all(left.other is None or self._can_see(left.other, left.row) for left in result.left)
            ):
                raise OutOfScope
            check_restoration(result, expect)
            left = tuple(map(self._own_left, result.left))
            if not dry_run:  # A job that is being cancelled takes more rows between the two calls.
                cancels = any(self.trash.deletion(number).state is State.DELETING for number in result.deletions)
                result = run(expect=None if cancels else result)
        except errors.RestoreRefused as refusal:
            own = self._own_refusal(refusal)
            if isinstance(own, errors.RestoreRefused):
                own.partial_helps = refusal.partial_helps and self._may_restore_part(run)
            raise own from None
        others = tuple(sorted(self.visible_ids(result.others), reverse=True))
        return replace(result, relinked={}, missing={}, lacks=self._own_names(result.lacks), others=others, left=left)

    def _may_restore_part(self, run: Callable[..., Restoration]) -> bool:
        """A partial restore can meet another tenant's rows beyond the first that were in the way."""
        with suppress(errors.Refused):
            self._restore(partial(run, partial=True), True, None)
            return True
        return False

    def _is_all_in_ledger(self, result: Restoration) -> bool:
        """Tell whether all that returns or stays is from its deletions, and none a parent that other code marked."""
        numbers = {*result.deletions, *(number for left in result.left for number in left.deletions)}
        in_ledger = sum((Counter(self.trash.deletion(number).counts) for number in numbers), Counter[str]())
        counted = (result.counts, result.waiting, *(left.counts for left in result.left))
        return sum(map(Counter, counted), Counter[str]()) <= in_ledger

    def _own_refusal(self, refusal: errors.RestoreRefused) -> ReprieveError:
        """Give the cause if it lies in the tenant's rows, and name only those. `redacted` writes the messages."""
        if isinstance(refusal, Unfinished):
            return refusal if self._owns_all([refusal.deletion.id or 0]) else OutOfScope()
        if isinstance(refusal, errors.NotRestorable):
            return errors.NotRestorable("It has been restored or purged already.")
        if isinstance(refusal, errors.ParentDeleted):
            own = refusal.deletions and self._owns_all(refusal.deletions)
            return errors.ParentDeleted("", refusal.deletions) if own else OutOfScope()
        if isinstance(refusal, errors.Conflict):
            if not self._can_see(refusal.rival, refusal.row):
                return OutOfScope()
            row = refusal.row if self._can_see(refusal.row) else RowRef(refusal.rival.table, {})
            return errors.Conflict(row, refusal.rival, refusal.columns, refusal.rival_deleted)
        if isinstance(refusal, errors.ParentGone):
            parent = refusal.parent_table if refusal.parent_table in self.graph.tables else None
            orphan = self._own_ref(refusal.row)
            return errors.ParentGone("", orphan, parent) if orphan else OutOfScope()
        log.error("%s", refusal)  # The database's own words can quote any row.
        return errors.RestoreRefused("The database refused these rows. The server's log has the details.")

    def _own_left(self, left: LeftRows) -> LeftRows:
        if not {left.table, *left.counts} <= self._countable:
            raise OutOfScope
        return replace(left, row=left.row and self._own_ref(left.row), message=left.cause.value)

    def _own_ref(self, ref: RowRef) -> RowRef | None:
        """Name a row of the tenant's. One that is never listed is named by its table alone."""
        if ref.table in self._countable and not self.has_keys(ref.table):
            return RowRef(ref.table, {})
        return ref if self._can_see(ref) else None

    def _can_see(self, ref: RowRef, besides: RowRef | None = None) -> bool:
        """Tell whether the tenant has a row, live or deleted, with this key and label, `besides` a returning one."""
        if not (ref.key and self.has_keys(ref.table)):
            return False
        live = self._browse(self.graph.tables[ref.table], {}, keys=[ref.key], related=False)
        deleted = self.trash.find(table=ref.table, key=ref.key, scope=self.scope)
        return sum(row.ref.label == ref.label for row in (*live, *deleted)) > (ref == besides)

    # What is shown

    def _shown_row(self, row: AnyRow) -> AnyRow:
        links = {link.name for link in self.masks.graph.children(row.ref.table) if link.child in self.graph.tables}
        related = {name: count for name, count in row.related.items() if name in links}
        parents = {name: parent for name, parent in row.parents.items() if parent.table in self.graph.tables}
        shown: Any = replace(row, related=related, parents=parents)
        if isinstance(row, DeletedRow) and not parents:
            shown = replace(shown, needs_parents=False)
        return cast(AnyRow, super()._shown_row(shown))

    def _shown_plan(self, plan: Plan) -> Plan:
        staying = tuple(each for each in plan.staying if not each.owned)  # Other tenants' rows can be what keeps those.
        tables = {*plan.counts, *plan.unlinked, *plan.kept, *(each.table for each in staying)}
        if not {*tables, *(each.table for each in plan.blockers)} <= self._countable:
            raise OutOfScope
        blockers = (
            replace(
                each,
                samples=each.samples if each.table in self.graph.tables else (),
                deletions=tuple(sorted(self.visible_ids(each.deletions))),
            )
            for each in plan.blockers
        )
        return super()._shown_plan(replace(plan, blockers=tuple(blockers), staying=staying, uncovered=()))

    def shown_holds(self, holds: Iterable[AnyHold]) -> list[AnyHold]:
        """Of a hold that others placed, a tenant learns only that it is in force."""
        withheld: dict[str, Any] = {"reason": "legal hold", "placed_at": None, "placed_by": None, "scope": None}
        return [
            hold if hold.scope == self.scope else replace(hold, **withheld)
            for hold in holds
            if hold.scope == self.scope or hold.in_force
        ]

    def _shown_deletion(self, deletion: Deletion) -> Deletion:
        """Only the rows that a deletion still holds can be checked for whose they are."""
        if deletion.id and deletion.hold is not None:
            holds = self.shown_holds(self.trash.holds(deletion.id))
            reasons = (hold.reason for hold in holds if hold.in_force and hold.reason)
            deletion = replace(deletion, hold="; ".join(dict.fromkeys(reasons)) or None)
        deletion = replace(deletion, action=None)
        counts = deletion.counts if deletion.state in (State.RESTORABLE, State.DELETING) else {}
        return super()._shown_deletion(
            replace(deletion, counts=counts, unlinked={}, where=None, lacks=self._own_names(deletion.lacks))
        )

    def _own_names(self, names: Iterable[str]) -> tuple[str, ...]:
        """Of some tables and `table.column` names, keep those of the tables that a tenant knows of."""
        return tuple(name for name in names if {name, name.rpartition(".")[0]} & self._countable)


def _identity(ref: RowRef) -> tuple[str, str, str | None]:
    return ref.table, exact_key(ref.key), ref.label
