"""Tell a parent that a job has brought back from a later row with its key.

Key tracking does not see the job's rows, which are still pinned to the trash. So the job stores the digests of
`root_values` for each parent as it returns, and compares them before it puts children under that row.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from reprieve.errors import RestoreRefused
from reprieve.results import RowRef
from reprieve.sql.jobs.root_values import Key, digests_of
from reprieve.sql.jobs.roots import storage_of
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.restore_job import returned_rows


@dataclass(frozen=True)
class Parents:
    """Some rows, the `columns` by which children refer to them, and the `deletion` that those are pinned to."""

    rows: RowFilter
    columns: tuple[str, ...]
    deletion: int


def in_their_table(context: VerbContext, rows: RowFilter, deletion: int, children: Collection[str]) -> list[Parents]:
    """Select by key the rows that some are, or are copies of, if one of the tables `children` can refer to them."""
    store, found = rows.place.store, []
    links = (each.link for each in context.schema.pinned(store) if each.child.name in children)
    for names in sorted({link.parent_columns for link in links}):
        keys = KeySet(context).fill(context.current(columns_of(rows.place.columns(names)).where(rows.condition)))
        if keys.size:
            by_key = keys.keys().find(store.app_table.columns(names))
            found.append(Parents(RowFilter.fixed(store.app_table, by_key), names, deletion))
    return found


@dataclass(frozen=True)
class KnownParents:
    """`widths` and `trusted` are those of `Progress`."""

    widths: Mapping[str, int] = field(default_factory=dict)
    trusted: Collection[str] = ()

    def note(self, context: VerbContext, all_parents: Iterable[Parents]) -> None:
        for parents in all_parents:
            digests = {digest for _, some in self._digests(context, parents) for digest in some}
            returned_rows.add(context, parents.deletion, digests)

    def require(self, context: VerbContext, parents: Parents) -> None:
        """Refuse unless these are rows that were noted. Where several have one key, a child refers to them all."""
        found = list(self._digests(context, parents))
        known = returned_rows.known(context, [parents.deletion], {digest for _, some in found for digest in some})
        same = {repr(key) for key, digests in found if digests & known}
        for key in (key for key, _ in found if repr(key) not in same):
            store = parents.rows.place.store
            raise RestoreRefused(
                f"{RowRef(store.name, dict(zip(parents.columns, key, strict=True)))} has changed since it returned, "
                "and may be another row with the same key. If it is, give it another key or remove it for good. "
                f"{question_about(store)} `reprieve restore {parents.deletion} --background` has the job go on."
            )

    def _digests(self, context: VerbContext, parents: Parents) -> Iterator[tuple[Key, set[str]]]:
        store = parents.rows.place.store
        if (storage := storage_of(store)) not in self.trusted:
            width = self.widths.get(storage, len(store.info.columns))
            for key, digests in digests_of(context, parents.rows, width, parents.columns):
                yield key, {f"{storage}:{digest}" for digest in digests}


def question_about(store: TableStore) -> str:
    """Return the words by which a job's stop asks about a table, and by which the answer finds that table again."""
    return f"If no key of {store.name} has been used again,"
