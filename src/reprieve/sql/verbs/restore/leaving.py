"""For a partial restore, give the rows that cannot return back to the deletions that they came from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from reprieve.core.partial import Obstruction
from reprieve.graph import Rule
from reprieve.results import LeftRows
from reprieve.sql.cascade.walk import Route, RowSet
from reprieve.sql.schema.reading import Schema
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.row_filters import RowFilter, parents_of
from reprieve.sql.verbs.restore.restore_set import RestoreSet

_ALL = 2**62


class CannotReturn(Exception):
    """Some returning rows stop the restore. `rows` selects them, each once, and is called only to leave them."""

    def __init__(self, obstruction: Obstruction, rows: Callable[[], Iterable[RowFilter]] = tuple) -> None:
        super().__init__(str(obstruction.refusal))
        self.obstruction = obstruction
        self.rows = rows


def leave(restoring: RestoreSet, stopped: CannotReturn) -> LeftRows | None:
    """Take the rows out of the restore, with those they extend and all descendants. Return None if it has none."""
    context, reached = restoring.context, RowSet(restoring.context, lambda store: store.places, exact=False)

    def returning(rows: RowFilter) -> RowFilter:
        return rows.narrowed(lambda row: row.stamp == restoring.stamp)

    def add(rows: RowFilter, came_from: tuple[str, ...] = ()) -> None:
        reached.add(rows, _ALL)  # With a limit their keys are read, so later writes cannot change which they are.
        added, store = reached[rows.place], rows.place.store
        for reference in context.schema.parents(store):
            if added.key_set and reference.parent.name not in came_from and extends(context.schema, reference):
                for base in parents_of(context, reference, added.by_key()):
                    add(returning(base), (*came_from, store.name))

    count = 0
    for rows in stopped.rows():
        count += rows.count(context)
        add(rows)
    if not count:
        return None
    reached.descend(Route("leave", lambda link: link.link.needs_live_parent, lambda _, rows: returning(rows)))
    counts, deletions = Counter[str](), set[int]()
    for rows in reached.lasting_filters():
        for stamp, number in restoring.give_back(returning(rows)).items():
            counts[rows.place.store.name] += number
            deletions.update(entry.id for entry in [restoring.sources.get(stamp)] if entry and entry.id)
    return stopped.obstruction.leaving(count, counts, deletions) if counts else None


def extends(schema: Schema, reference: Reference) -> bool:
    """Tell whether a model's cascade joins two tables by the same key columns, as joined inheritance does."""
    link = reference.link
    same_key = link.columns == link.parent_columns and {*link.columns} == {*reference.child.key} == {
        *reference.parent.key
    }
    return same_key and link.rule is Rule.CASCADE and any(each.identity == link.identity for each in schema.from_models)
