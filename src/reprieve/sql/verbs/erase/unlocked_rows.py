"""The rows that an erase counts without locking them, on a server where a lock costs more than the DELETE.

Their parents are locked, so their number can only fall. If the DELETE finds fewer, another transaction has moved one
to the trash or elsewhere, and the erase starts again. That is enough only if nothing but their number is read.
"""

from __future__ import annotations

from reprieve.core.observing import Verb
from reprieve.sql.cascade.rows import links_to
from reprieve.sql.observing import watched
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage.row_filters import RowFilter


def needs_lock(context: VerbContext, rows: RowFilter) -> bool:
    """Tell whether rows that the walk has reached have to be locked all the same."""
    store, schema = rows.place.store, context.schema
    can_start_again = not context.joined and context.budget is None
    if not (context.dialect.locks_rows_by_writing and can_start_again and rows.via and rows.via.link.foreign_key):
        return True
    return bool(
        rows.place.keeps_deleted
        or links_to(context, store)
        or store.unlink_columns
        or store.table.personal
        or schema.settings(store.name).events
        or any(each.link.owns or not each.link.needs_live_parent for each in schema.parents(store))
        or watched(context, Verb.ERASE, [store])
    )
