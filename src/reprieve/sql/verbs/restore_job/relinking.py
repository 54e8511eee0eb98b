"""Give back, in batches of their own, the references to returned rows that were too many for those rows' batch.

Until then their unlink records stay pinned to the trash, as the job's own rows do, and are mended in the same way.
"""

from __future__ import annotations

from collections.abc import Sequence

import sqlalchemy as sa

from reprieve.results import Deletion
from reprieve.sql.dialects.values import GONE, STAMP, inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import PIN
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.key_sets import INLINE_ROWS, KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.restore_job.part import Part, mend_pins

MOST_RECORDS = INLINE_ROWS
"""In one batch. The keys of more would be in a temporary table, for which PostgreSQL can read every record."""


def has_many_records(context: VerbContext, deletions: Sequence[Deletion], most: int) -> bool:
    """Tell whether over `most` of a link's unlink records name rows that these deletions have moved."""
    names = {name for each in deletions for name in each.counts}
    stamps = [sa.literal(each.stamp, STAMP) for each in deletions]
    stores = (store for store in context.schema.installed if store.name in names)
    for link in (link for store in stores for link in context.schema.pinned(store)):
        if link.keeps_unlink_records:
            records = link.child.unlinks
            if RowFilter.fixed(records, link.applies(records), records[PIN].in_(stamps)).has_more_than(context, most):
                return True
    return False


def take_records(part: Part, reference: Reference, size: int) -> int:
    """Have a part apply up to `size` of a link's records whose parents have left the trash. Return how many."""
    context, records, parent = part.context, reference.child.unlinks, reference.parent.trash.alias()
    part.verify([reference.parent])
    in_trash = sa.select(inline(1)).where(reference.finds(records, parent), reference.pinned_to(records, parent))
    has_returned = context.current(in_trash).limit(inline(1)).correlate_except(parent.source).scalar_subquery()
    late = reference.applies(records), part.job.have(records[PIN]), has_returned.is_(None)
    key = records.columns(reference.child.key)
    keys = KeySet(context).fill(context.current(columns_of(key).where(*late)), limit=size)
    if not keys.size:
        return 0
    some = RowFilter.fixed(records, keys.keys().find(key), records.has_link([reference.number or 0]))
    part.found_again += mend_pins(context, part.job, some, reference)
    context.execute(some.delete().where(records[PIN] == sa.literal(GONE, STAMP)))
    part.records_due.append((reference, some.narrowed(reference.unpinned)))
    return keys.size
