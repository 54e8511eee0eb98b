"""Find the rows of a job that need one unique value. A partial restore leaves them all, if it sees them at once."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects.values import STAMP, inline
from reprieve.sql.jobs.stored_values import UnstorableValue, encode
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage.unconverted import find_unconverted
from reprieve.sql.verbs.restore.conflicts import keys_needing_one_value
from reprieve.sql.verbs.restore_job.part import Part

MOST_RIVALS = 500
_MOST_DELETIONS = 100


def find_rivals(part: Part, store: TableStore) -> list[list[Any]] | None:
    """Return their keys, as JSON. With None they cannot be listed, and the table has to return at one moment."""
    context, job, found = part.context, part.job, list[list[Any]]()
    stamps = [sa.literal(stamp, STAMP) for stamp, each in job.entries.items() if store.name in each.counts]
    if not store.key or len(stamps) > _MOST_DELETIONS or find_unconverted(context, store, job.have(store.trash.stamp)):
        return None
    for select in keys_needing_one_value(part, store, stamps) if stamps else ():
        keys = context.execute(select.limit(inline(MOST_RIVALS + 1))).all()
        if len(found) + len(keys) > MOST_RIVALS or any(None in key for key in keys):
            return None
        try:
            found += map(encode, keys)
        except UnstorableValue:
            return None
    return found
