"""Guards: triggers that refuse a live row whose parent is deleted.

In an adopted table the application may set `deleted_at` for its own reasons, so only reprieve's marks count there.
"""

from __future__ import annotations

from collections.abc import Sequence

import sqlalchemy as sa

from reprieve.sql.dialects.values import ERASED, STAMP
from reprieve.sql.install.triggers.trigger_sql import TriggerSet, any_of, foreign_key, in_order
from reprieve.sql.schema.keeping import staying_tables
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.ledger import OPEN


def referring_columns(references: Sequence[Reference]) -> list[str]:
    """Return the child's columns that decide what a row refers to."""
    names = (name for each in references for name in (*each.link.columns, each.link.type_column))
    return list(dict.fromkeys(filter(None, names)))


class Guards(TriggerSet):
    purpose = "guards against deleted parents"

    def is_enforced(self, reference: Reference) -> bool:
        """Tell whether something else, such as a foreign key, refuses a row whose parent has moved to the trash."""
        return reference.link.foreign_key

    def guarded(self, store: TableStore) -> list[Reference]:
        return in_order(
            each
            for each in self.schema.parents(store)
            if each.parent.deleted_at or (each.parent.record and not self.is_enforced(each))
        )

    def tables(self) -> list[TableStore]:
        return [store for store in self.schema.installed if self.guarded(store)]

    def has_open_entry(self, stamp: str) -> str:
        """Tell whether a stamp is that of a deletion which still holds rows, or that of a blanked parent."""
        states = ", ".join(f"'{state.value}'" for state in OPEN)
        is_open = f"EXISTS (SELECT 1 FROM {self.ledger} d WHERE d.stamp = {stamp} AND d.state IN ({states}))"
        if not any(store.adopted for store in staying_tables(self.schema)):
            return is_open
        return any_of([f"{stamp} = {self.text(sa.literal(ERASED, STAMP))}", is_open])

    def refuses_children(self, parent: TableStore, row: str) -> str:
        """Tell whether a row has a mark that no live row may be put under. Only a marked row costs a lookup."""
        marked = self.marked(parent, row)
        if not parent.adopted:
            return marked
        stamp = self.text(parent.app_table.as_row(row).stamp)
        return f"CASE WHEN {marked} THEN {self.has_open_entry(stamp)} ELSE 1 = 0 END"

    def parent_marked(self, reference: Reference, row: str, lock: str = "") -> str:
        """Give 1 if the parent `refuses_children`, 0 if it does not, and NULL if it is not in its table."""
        parent, found = reference.parent, self.parent_of(reference, row, "p")
        state = f"min(CASE WHEN {self.refuses_children(parent, 'p')} THEN 1 ELSE 0 END)"
        return f"(SELECT {state} FROM {self.app_table(parent)} p WHERE {found}{lock})"

    def parent_deleted(self, reference: Reference, row: str, lock: str = "") -> str:
        """Tell whether the parent is marked or has moved. A parent that never existed does not count."""
        marked, parent = self.parent_marked(reference, row, lock), reference.parent
        if not parent.record:
            return f"{marked} = 1"
        moved = f"SELECT 1 FROM {self.trash(parent)} p WHERE {self.parent_of(reference, row, 'p')} LIMIT 1{lock}"
        return f"coalesce({marked}, ({moved})) = 1"

    def newly_refers(self, reference: Reference) -> str:
        """Tell whether an update has re-pointed a row, or has made it live under a parent that it needs."""
        repointed, key = self.changed(referring_columns([reference])), foreign_key(reference)
        if key and key.follows_updates:  # The row is only following its parent's new key.
            repointed += f" AND (NOT ({self.refers(reference, 'OLD')}) OR {self.has_parent(reference, 'OLD')})"
        revived = (
            self.marked(reference.child, "OLD")
            if reference.link.needs_live_parent and reference.child.deleted_at
            else None
        )
        return any_of([repointed, revived])

    def needs_check(self, reference: Reference, event: str) -> str:
        return self.all_of(self.refers(reference, "NEW"), None if event == "INSERT" else self.newly_refers(reference))

    def refusal(self, reference: Reference) -> str:
        return f"{reference.link.name} refers to a deleted row of {reference.parent.name}"
