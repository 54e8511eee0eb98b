"""A row with more below it than a batch can take. The job empties it first, and keeps it in its record meanwhile."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from operator import methodcaller
from typing import Any

from reprieve.sql.cascade.roots import with_identities
from reprieve.sql.cascade.rows import Rows
from reprieve.sql.jobs.portions import Progress
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.roots import storage_of
from reprieve.sql.jobs.stored_values import decode
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.key_sets import ListedKeys
from reprieve.sql.storage.row_filters import RowFilter, referring, union


@dataclass
class OpenedRecord:
    """What a job's record has of an opened row."""

    number: int
    storage: str
    keys: list[list[Any]]
    """It has several only for the roots that a delete marked when it was called."""
    parent: int | None = None
    """The `number` of the opened row that it was found under. None for a root."""
    link: int | None = None
    in_trash: bool = False
    moves: bool = False
    hidden: bool = False
    """It is marked already, so its turn is over once it is empty."""
    waiting: bool = False
    """It is empty, but can only go together with a row above it, as in a cycle."""
    targets: dict[str, list[Any]] = field(default_factory=dict)
    """By link number, what its children referred to when it was opened."""
    since: str | None = None
    """When it was opened, if it `moves`."""
    witness: int | None = None
    """See `verbs.background.pins_ahead`."""
    tables_from_below: int = 0
    """How many of its `verbs.background.moved_together.sources_from_below` have had their turn."""
    progress: Progress = field(default_factory=Progress)

    @classmethod
    def load(cls, stored: dict[str, Any]) -> OpenedRecord:
        return cls(**{**stored, "progress": Progress(**stored["progress"])})

    def stored(self) -> dict[str, Any]:
        return asdict(self)


class Opened:
    """An opened row as this batch finds it. It is read without a lock, so that the application can go on using it."""

    def __init__(self, context: VerbContext, record: OpenedRecord, place: Place) -> None:
        self.record = record
        self.place = place
        self.store = place.store
        rows = union(with_identities(place, list(map(decode, record.keys))))
        self.rows = rows.narrowed(lambda row: row.deleted, "deleted") if record.hidden else rows
        self.reached = Rows(context, place, exact=False)
        with context.without_locks():
            self.reached.read(self.rows)

    @property
    def exists(self) -> bool:
        return self.reached.key_set is not None

    def children(self, reference: Reference, places: Sequence[Place]) -> list[RowFilter]:
        keys = self.reached.targets(reference) if self.exists and not self.place.moved else None
        if not (isinstance(keys, ListedKeys) and self.store.dialect.index_tiebreak(None)):
            return list(self.reached.children(reference, places))
        # Given one value, MariaDB reads all of a parent's children, and not only those in a range of their own keys.
        keys = ListedKeys([*keys.rows, [None] * len(keys.types)], keys.types)
        return [referring(reference, place, keys) for place in places]


def is_emptying(context: VerbContext, job: JobRecord, filters: Sequence[RowFilter]) -> bool:
    """Tell whether a job has opened any of these rows. It may have pinned their children to its own stamp."""
    for record in map(OpenedRecord.load, job.position.get("opened", ())):
        for rows in (rows for rows in filters if record.moves and storage_of(rows.place.store) == record.storage):
            if with_stored_keys(rows.place, record.keys).within(rows).exists(context):
                return True
    return False


def with_stored_keys(place: Place, stored: Sequence[list[Any]]) -> RowFilter:
    """Select rows by their table's key, given as a job's record has it."""
    key = place.store.key
    keys = ListedKeys(list(map(decode, stored)), tuple(each.type for each in place.columns(key)))
    return RowFilter.matching(place, keys, methodcaller("columns", key), key)
