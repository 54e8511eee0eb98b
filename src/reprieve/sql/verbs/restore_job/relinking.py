"""Give back, in batches of their own, the references to returned rows that were too many for those rows' batch.

Until then their unlink records stay pinned to the trash, as the job's own rows do, and are mended in the same way.
"""

from __future__ import annotations

import sqlalchemy as sa

from reprieve.sql.dialects.values import GONE, STAMP, inline
from reprieve.sql.schema.places import PIN
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.restore_job.part import Part, mend_pins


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
    some = RowFilter.fixed(records, keys.keys().find(key), reference.applies(records))
    part.found_again += mend_pins(context, part.job, some, [reference])
    context.execute(some.delete().where(records[PIN] == sa.literal(GONE, STAMP)))
    part.records_due.append((reference, some.narrowed(reference.unpinned)))
    return keys.size
