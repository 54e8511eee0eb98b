"""Tell a job's root from a later row with its key, after other code or a purge has removed it unseen.

The call stores digests of each root's values. A row is that root if it has the same `identity`; or with none declared,
if it has all the same values, or one that a new row would not have by chance: a UUID, a unique text or an exact time.
A root with no such value is also known by its children, which a foreign key would not have let outlive it.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reprieve.core.confirmation import fingerprint
from reprieve.core.observing import Verb
from reprieve.errors import Refused
from reprieve.graph import Rule
from reprieve.results import RowRef
from reprieve.sql.cascade.plans import compared_columns, read_rows
from reprieve.sql.cascade.roots import with_identities
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.values import STAMP, inline, is_false
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.stored_values import encode
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage.row_filters import RowFilter, children_of

_DIGITS = 12
_CHILD = "child:"
_MOST_ROOTS_WITH_CHILDREN, _CHILDREN_READ, _CHILDREN_NEEDED = 10, 20, 3
Key = tuple[Any, ...]


def describe(context: VerbContext, store: TableStore, filters: Sequence[RowFilter], width: int = 0) -> dict[str, Any]:
    """Return what a job's request has of its roots' values. A column that is added later is not compared."""
    width = width or len(store.info.columns)
    found = dict(each for rows in filters for each in digests_of(context, rows, width))
    in_table = not any(rows.place.moved for rows in filters)
    if in_table and len(found) <= _MOST_ROOTS_WITH_CHILDREN and not context.schema.settings(store.name).identity:
        for key in (key for key, digests in found.items() if len(digests) == 1):
            found[key] |= _children_digests(context, store, key)
    spelled = {json.dumps(encode(key)): " ".join(sorted(digests)) for key, digests in found.items()}
    return {"width": width, "digests": spelled}


def relies_on_children(job: JobRecord) -> bool:
    """Tell whether a root is known by rows that the job is taking, so that each batch has to describe it again."""
    stored = job.request.get("digests", {})
    return len(stored) <= _MOST_ROOTS_WITH_CHILDREN and any(_CHILD in digests for digests in stored.values())


def in_doubt(context: VerbContext, job: JobRecord, rows: RowFilter) -> list[Key]:
    """Return the keys of those rows that may not be the roots. One that has the job's own stamp is."""
    stored, stamp = job.request.get("digests"), sa.literal(job.created_at, STAMP)
    if not stored:
        return []
    rows = rows.narrowed(lambda row: is_false(row.stamp == stamp)) if rows.place.keeps_deleted else rows
    return [
        key
        for key, digests in list(digests_of(context, rows, job.request["width"]))
        if (known := stored.get(json.dumps(encode(key)))) and not digests & {*known.split()}
        if _CHILD not in known
        or len(_children_digests(context, rows.place.store, key) & {*known.split()}) < _CHILDREN_NEEDED
    ]


def require_same(context: VerbContext, job: JobRecord, rows: RowFilter) -> None:
    if keys := in_doubt(context, job, rows):
        store = rows.place.store
        row = RowRef(store.name, dict(zip(store.key, keys[0], strict=True)))
        undo = "spares it" if job.verb is Verb.ERASE else "cancels the job"
        raise Refused(
            f"{row} has changed since this {job.verb} was asked for, and may be another row with the same key. "
            f"If it is the same, {job.verb} it again, and this job then goes on. "
            f"If not, `reprieve restore {job.deletion}` {undo}."
        )


def digests_of(
    context: VerbContext, rows: RowFilter, width: int, known_by: Sequence[str] = ()
) -> Iterator[tuple[Key, set[str]]]:
    """Yield each row's key, or its values of `known_by`, with digests of which the same row has at least one later."""
    store = rows.place.store
    known_by = known_by or store.key
    identity, names = context.schema.settings(store.name).identity, _lasting_columns(context, store, width)
    unique = {index.columns[0] for index in store.info.indexes if index.unique and len(index.columns) == 1}
    referring = {name for each in context.schema.parents(store) for name in each.link.columns}
    columns = [store.info.columns[name] for name in identity or names]
    with context.dialect.escaping(context.connection):
        for found in read_rows(context, rows, [*known_by, *(column.name for column in columns)]):
            key, values = tuple(found[: len(known_by)]), found[len(known_by) :]
            telling = [
                [value]
                for column, value in zip(columns, values, strict=True)
                if value and not identity
                if (isinstance(value, datetime | str) and _is_exact_time(value))
                or (column.name in unique and column.kind is Kind.UUID)
                or (column.name in unique and column.kind is Kind.TEXT and column.name not in {*store.key, *known_by})
                if column.name not in referring
            ]
            yield key, {fingerprint([[*key, *each]])[-_DIGITS:] for each in (values, *telling)}


def _children_digests(context: VerbContext, store: TableStore, key: Key) -> set[str]:
    """Digest a few of a row's children, from the tables whose rows have more than a key and references."""
    (parent,), found = with_identities(store.app_table, [key]), set[str]()
    for link in context.schema.children(store):
        child = link.child
        if not (link.link.foreign_key and link.link.needs_live_parent and child.key):
            continue
        names = _lasting_columns(context, child, len(child.info.columns))
        if set(names) - {*child.key, *child.linked}:
            select = children_of(context, link, child.app_table, parent).select(*child.app_table.columns(names))
            with context.dialect.escaping(context.connection):
                rows = context.execute(select.limit(inline(_CHILDREN_READ))).all()
            found |= {_CHILD + fingerprint([[link.number, *row]])[-_DIGITS:] for row in rows}
        if len(found) >= _CHILDREN_READ:
            break
    return found


def _lasting_columns(context: VerbContext, store: TableStore, width: int) -> list[str]:
    """Leave out what changes by itself, and the references that deleting other rows can clear."""
    cleared = (each.link for each in context.schema.parents(store) if each.link.rule in (Rule.UNLINK, Rule.KEEP))
    changing = {store.deleted_by, *(name for link in cleared for name in link.columns)}
    compared = compared_columns(context, store)
    columns = list(store.info.columns.values())[:width]
    return [each.name for each in columns if each.name in compared and not (each.name in changing or each.on_update)]


def _is_exact_time(value: object) -> bool:
    """A time on the minute, or at the end of a day, is more likely to be one that many rows have."""
    with suppress(ValueError):
        time = datetime.fromisoformat(str(value))
        return bool(time.second or time.microsecond) and (time.minute, time.second) != (59, 59)
    return False
