"""The tables and deletions that purge cannot work on. It reports them, and goes on with the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from reprieve.errors import PermissionDenied, Refused
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.reading import RUN_INSTALL
from reprieve.sql.verbs.destroy import require_visible, with_children

MOST_FAILURES = 10
"""After this many deletions have failed in one table, a run leaves the rest of that table's alone."""


@dataclass
class BatchAttempt:
    """What the current batch is working on, to know what to blame if the database refuses it."""

    entries: int = 0
    """How many deletions."""
    lowest_id: int = 0
    table: str | None = None


@dataclass
class Failures:
    """`causes` is by table. A run passes over `tables` altogether, and over the ledger's `entries`."""

    causes: dict[str, str] = field(default_factory=dict)
    tables: set[str] = field(default_factory=set)
    entries: dict[int, str] = field(default_factory=dict)

    def add(self, attempt: BatchAttempt, cause: str) -> None:
        """Pass over the one deletion of an attempt, or with none, over its table."""
        assert attempt.table
        self.causes.setdefault(attempt.table, cause)
        if attempt.entries:
            self.entries[attempt.lowest_id] = attempt.table
        if not attempt.entries or Counter(self.entries.values())[attempt.table] >= MOST_FAILURES:
            self.tables.add(attempt.table)


def require_purgeable(context: VerbContext, stores: Sequence[TableStore]) -> None:
    """Check the tables whose own rows may go, and those with a link that `install` has not seen.

    Any other trash may lag behind its table: purging a value that no longer fits is one way to let `install` finish.
    """
    marking = with_children(context, (store for store in stores if store.app_table.keeps_deleted))
    outdated = [store for store in stores if any(link.number is None for link in context.schema.children(store))]
    context.schema.require_matching_trash([*marking, *outdated])
    require_visible(context, marking)


def unpurgeable_tables(context: VerbContext) -> dict[str, str]:
    """Return the tables that `require_purgeable` refuses, each with the cause."""

    def cause(stores: Sequence[TableStore]) -> str | None:
        try:
            require_purgeable(context, stores)
        except (Refused, PermissionDenied) as error:
            return str(error)
        return None

    stores, internal = context.schema.installed, context.schema.reflected.internal
    found = {store.name: text for store in (stores if cause(stores) else ()) if (text := cause([store]))}
    lost = (store.name for store in stores if store.internal_table("trash").name not in internal)
    return found | {name: f"{name} has no trash table. {RUN_INSTALL}" for name in lost}
