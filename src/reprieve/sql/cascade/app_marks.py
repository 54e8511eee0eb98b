"""Tell the marks that an application has set in an adopted table from reprieve's.

A mark is reprieve's only while an open deletion has that stamp and counts rows of that table. The stamp alone is not
enough, since the application can copy it, as a trigger that fills a history table does.
"""

from __future__ import annotations

from contextlib import suppress

import sqlalchemy as sa

from reprieve.errors import InvalidKey
from reprieve.results import Deletion, State
from reprieve.sql.dialects.values import Condition, Expression, inline, is_erased
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.coercion import coerce
from reprieve.sql.schema.keeping import staying_tables
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage import ledger
from reprieve.sql.storage.row_filters import RowFilter


def has_rows_of(entry: Deletion | None, store: TableStore) -> bool:
    """Tell whether the rows of a table that have an entry's stamp are that deletion's."""
    if entry and entry.state is State.ERASING:  # It counts rows only once they are gone.
        return store.name == entry.table
    return bool(entry and entry.state in ledger.OPEN and store.name in entry.counts)


def is_recorded(context: VerbContext, table: str, stamp: Expression) -> Condition:
    """Test in SQL what `has_rows_of` tells, given a row's stamp and its table's name in the ledger.

    A blanked parent's mark is reprieve's too.
    """
    entries = ledger.table(context)
    select = sa.select(inline(1)).where(
        entries.c.stamp == stamp, ledger.is_open(context), ledger.has_rows_in(context, table)
    )
    # A transaction of our own reads what is committed without locking. EXISTS could be planned as a slow join.
    select = context.current(select) if context.joined else select
    recorded = select.correlate_except(entries).scalar_subquery().is_not(None)
    if not staying_tables(context.schema):
        return recorded
    return sa.or_(is_erased(stamp), recorded)


def marked_by_app(context: VerbContext, rows: RowFilter) -> RowFilter:
    """Keep the rows that are deleted and belong to no deletion."""
    return rows.narrowed(lambda row: sa.and_(row.deleted, ~is_recorded(context, row.store.name, row.stamp)))


def as_deleted_by(store: TableStore, by: str | None) -> object:
    """Return what a deletion made `by` someone can store in a table's `deleted_by`, or None."""
    with suppress(InvalidKey):
        if by is not None and store.deleted_by:
            value = coerce(store, store.deleted_by, by)
            return value if store.info.columns[store.deleted_by].can_store(value) else None
    return None


def copied_stamp(store: TableStore) -> str:
    """Explain why a deletion whose stamp is on too many rows can be neither restored nor purged."""
    return (
        f"The application has copied a deletion's time into the deleted_at of other rows of {store.name}, and those "
        "cannot be told from the rows that the deletion took. Give the copies another time."
    )
