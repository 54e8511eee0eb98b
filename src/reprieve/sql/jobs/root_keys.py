"""Follow the rows that a job knows by their keys, since a key can be given to another row while the job waits."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reprieve.sql.cascade.plans import read_rows
from reprieve.sql.cascade.roots import with_identities
from reprieve.sql.cascade.walk import RowSet
from reprieve.sql.dialects.values import STAMP, Condition, among, equal, is_false
from reprieve.sql.jobs import records
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.jobs.root_values import in_doubt
from reprieve.sql.jobs.roots import JobRoots, storage_of
from reprieve.sql.jobs.stored_values import decode, encode
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage.row_filters import RowFilter, union


def as_at_call(named: RowFilter, called: datetime) -> list[RowFilter]:
    """Select the rows that had some keys at the call: that in the table, or else the first to have moved since."""
    store, since = named.place.store, sa.literal(called, STAMP)

    def moved_since(row: Place) -> Condition:
        return sa.and_(named.lists[0].find(row.columns(store.key)), row.move >= since)

    def never_moved(row: Place) -> Condition:
        trash = store.trash.alias()
        moved = sa.select(*trash.columns(store.key)).where(moved_since(trash)).correlate(None)
        return is_false(among(row.identity, moved))

    def is_first(row: Place) -> Condition:
        trash = store.trash.alias()
        earlier = equal(trash.columns(store.key), row.columns(store.key)), trash.move < row.move
        select = sa.exists().where(*earlier, trash.move >= since).correlate_except(trash.source)
        return sa.and_(moved_since(row), ~select)

    return [named.narrowed(never_moved), RowFilter.where(store.trash, is_first)]


def forget_erased(erased: RowSet, jobs: Iterable[JobRecord], own: JobRecord | None = None) -> None:
    """Take out of some jobs the keys of the roots that are about to be erased, by the job `own` or by a call."""
    context = erased.context
    stores = {storage_of(store): store for store in erased.stores if store.record}
    for found in jobs:
        store = stores.get(found.request.get("storage", ""))
        if store and found.request.get("keys") and (keys := list(_roots_among(erased, store, found))):
            job = own if own and own.deletion == found.deletion else records.claim(context, found.deletion, wait=True)
            if job:
                forget(context, job, keys)


def forget(context: VerbContext, job: JobRecord, keys: Iterable[Collection[Any]]) -> None:
    gone = set(map(_spelled, keys))
    job.request["keys"] = [key for key in job.request["keys"] if json.dumps(key) not in gone]
    job.request["digests"] = {key: each for key, each in job.request.get("digests", {}).items() if key not in gone}
    records.save_request(context, job)


def spare_in_doubt(context: VerbContext, deletion_id: int) -> bool:
    """Have a job forget the keys that may now be other rows', and tell whether there were any."""
    if not (job := records.claim(context, deletion_id, wait=True)):
        return False
    found = (rows for each in JobRoots(context, job.request).filters() for rows in as_at_call(each, job.created_at))
    if keys := [key for rows in found for key in in_doubt(context, job, rows)]:
        forget(context, job, keys)
        job.stopped_because = None
        records.save(context, job)
    return bool(keys)


def _roots_among(erased: RowSet, store: TableStore, job: JobRecord) -> Iterator[Collection[Any]]:
    context, listed = erased.context, set(map(json.dumps, job.request["keys"]))
    keys = (key for rows in erased.filters if rows.place.store is store for key in read_rows(context, rows, store.key))
    shared = {key for key in map(_spelled, keys) if key in listed}
    for named in with_identities(store.app_table, [decode(json.loads(key)) for key in sorted(shared)]):
        for rows in as_at_call(named, job.created_at):
            if filters := erased.filters_in(rows.place):
                yield from read_rows(context, rows.within(union(filters)), store.key)


def _spelled(key: Iterable[Any]) -> str:
    return json.dumps(encode(key))
