"""Work out all that an erase would do, for the user to confirm, and then do that and no more."""

from __future__ import annotations

from collections import Counter, defaultdict
from datetime import datetime
from typing import Any

from django.contrib.admin.models import DELETION
from django.utils.html import format_html

from reprieve.core.attribution import acting, current_actor
from reprieve.core.confirmation import fingerprint
from reprieve.core.requests import Selection
from reprieve.core.wording import listed
from reprieve.django.admin import finding, refusals
from reprieve.django.admin.access import Access, root_table
from reprieve.django.admin.changes import log
from reprieve.django.admin.listings import Right
from reprieve.django.admin.targets import Refusal, Target, entry_link, item_link
from reprieve.django.admin.wording import amount, amounts
from reprieve.django.bookkeeping.copies import is_copy
from reprieve.django.tables import model_of
from reprieve.errors import PlanChanged
from reprieve.results import Blocker, Erasure, StayingRows, format_key

MOST_NAMED = 20
NOTHING = "Nothing was erased."


class Erasing:
    """The erase of one target. Making it raises `Refusal` if the user may not, or if it cannot be done."""

    def __init__(self, access: Access, target: Target) -> None:
        self.access, self.target = access, target
        deletion, item = target.deletion, target.item
        self.table = table = item.table if item else root_table(deletion)
        roots = {item.row} if item else access.roots_of(deletion)
        if not item and len(roots) != deletion.counts[table]:
            raise _not_allowed()
        # The deletion's id tells its rows from others with their keys. With no id, such a key is refused.
        self.keys, self.options = (
            sorted(key for _, key in roots),
            dict[str, Any](pick=deletion.id, cascade=deletion.cascade),
        )
        selection = Selection(table, self.keys, **self.options)
        self.plan = plan = access.trash.preview_erase(table, self.keys, **self.options)
        self.effect = access.as_live.rows.erased_with(selection)
        if self.effect.roots != {table: roots}:
            raise PlanChanged
        # Logs and histories go with what they are about, whoever may delete them otherwise.
        taken = {
            name: rows
            for name, rows in self.effect.destroyed.items()
            if (model := model_of(name)) and not is_copy(model)
        }
        if not access.may_take(self.effect.roots, taken):
            raise _not_allowed()
        if plan.holds or plan.held_rows:
            raise Refusal(format_html("{} {}", NOTHING, refusals.on_hold(access, plan.holds)))
        shown = (self.effect.destroyed, self.effect.unlinked)
        rows = (
            [n, name, " ".join(sorted(key for _, key in each[name]))] for n, each in enumerate(shown) for name in each
        )
        self.digest = fingerprint([[plan.fingerprint, plan.counts, plan.unlinked, plan.deletions], *rows])

    def describe(self) -> dict[str, Any]:
        """Return the lists of the confirmation page."""
        by_stamp: dict[datetime | None, Counter[str]] = defaultdict(Counter)
        for table, rows in self.effect.destroyed.items():
            for stamp, _ in rows:
                by_stamp[stamp][table] += 1
        live = by_stamp.pop(None, Counter[str]())
        by_stamp.pop(self.target.deletion.stamp, None)
        return {
            "blockers": [self._blocker(each) for each in self.plan.blockers],
            "destroyed": [amount(count, table) for table, count in self.plan.counts.items()],
            "live": [amount(count, table) for table, count in live.items()],
            "others": self._other_deletions(by_stamp),
            "unlinked": self._unlinked(),
            "blanked": [self._fields(each, each.blanked) for each in self.plan.staying if each.blanked],
            "unblanked": [self._fields(each, each.unblanked) for each in self.plan.staying if each.unblanked],
        }

    def carry_out(self, confirmed: str | None) -> Erasure:
        if confirmed != self.digest:
            raise PlanChanged
        request = self.access.request
        with acting(by=request.user):
            actor = current_actor()
            erasure = self.access.trash.erase(
                self.table, self.keys, **self.options, by=actor["by"], scope=actor["scope"], expect=self.plan
            )
        log(request, self.table, amount(self.plan.roots, self.table), DELETION, "Erased.")
        return erasure

    def _other_deletions(self, losses: dict[Any, Counter[str]]) -> list[Any]:
        stamps = sorted(losses, reverse=True)
        entries = finding.entries_of(self.access, finding.restorable(self.access, stamps[:MOST_NAMED]))
        lines, rest = [], sum(losses.values(), Counter[str]())
        for entry in (entry for entry in entries if entry.counts):
            lost = losses[entry.deletion.stamp]
            rest -= lost
            left = (
                "Nothing of it is left" if lost == Counter(entry.deletion.counts) else "The rest can still be restored"
            )
            lines.append(
                format_html("The deletion of {} loses {}. {}.", entry_link(self.access, entry), amounts(lost), left)
            )
        return [*lines, *([f"Other deletions lose {amounts(rest)}."] if rest else [])]

    def _unlinked(self) -> list[str]:
        unlinked = self.effect.unlinked
        seen = {table: len(self.access.among(table, Right.VIEW, rows)) for table, rows in unlinked.items()}
        hidden = any(seen[table] < len(rows) for table, rows in unlinked.items())
        lines = [amount(count, table) for table, count in seen.items() if count]
        return [*lines, *["Objects that you do not have permission to view"] * hidden]

    def _fields(self, rows: StayingRows, columns: tuple[str, ...]) -> str:
        model = model_of(rows.table)
        if model is None or not self.access.always(rows.table, Right.VIEW):
            return "Objects that you do not have permission to view"
        names = {field.column: str(field.verbose_name) for field in model._meta.concrete_fields}
        return f"{amount(rows.count, rows.table)}: {listed([names.get(column, column) for column in columns])}"

    def _blocker(self, blocker: Blocker) -> Any:
        found = (finding.items_with_key(self.access, each.table, format_key(each.key)) for each in blocker.samples)
        links = [item_link(self.access, items[0]) for items in found if items]
        if not links:
            return "Objects that you do not have permission to view"
        more = ", and others" * (blocker.count > len(links))
        return format_html(", ".join(["{}"] * len(links)) + more, *links)


def _not_allowed() -> Refusal:
    return Refusal(f"{NOTHING} To erase that, you need permission to delete it and everything that would go with it.")
