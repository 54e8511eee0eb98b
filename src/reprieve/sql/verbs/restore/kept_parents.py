"""When a row can leave the trash while the parent that it refers to by a `keep` link is deleted or gone.

With a foreign key, that parent has to be in its table. Without one, no other row may have taken its key.
"""

from __future__ import annotations

import sqlalchemy as sa

from reprieve.sql.dialects.values import Condition, inline
from reprieve.sql.schema.places import Place
from reprieve.sql.schema.references import Reference
from reprieve.sql.verbs.restore.restore_set import RestoreSet


def needs_kept_parent(restoring: RestoreSet, reference: Reference, row: Place) -> Condition:
    """Test whether a row in the trash can return only with its parent, given that the parent is not in its table."""
    if reference.link.foreign_key or not reference.keeps:
        return sa.true()

    def holds_key(other: Place) -> Condition:
        select = sa.select(inline(1)).where(reference.finds(row, other))
        if other.moved:
            pin = row[reference.pin]
            select = select.where(sa.or_(other.move > pin, sa.and_(other.move != pin, other.stamp == restoring.stamp)))
        return restoring.context.current(select).correlate_except(other.source).exists()

    parent = reference.parent
    return sa.or_(*(holds_key(place.alias()) for place in [parent.app_table, *[parent.trash] * bool(parent.record)]))
