"""How many live and deleted rows each table has."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from reprieve.results import Census
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.values import Condition
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage.key_sets import TABLES_PER_STATEMENT, chunks

COUNTED_EXACTLY = 100_000
"""A table that the statistics put above this many rows is not counted."""


def census(context: VerbContext) -> list[Census]:
    """Deleted rows are always counted, since an index finds them."""
    stores = [store for name, store in context.schema.stores.items() if not context.schema.is_inaccessible(name)]
    estimates, result = _estimates(context), []
    for some in chunks(stores, TABLES_PER_STATEMENT):
        sizes = [size for store in some for size in _sizes(store, estimates.get(store.name))]
        counts = iter(context.execute(sa.select(*sizes)).one())
        for store, total, marked, moved in zip(some, counts, counts, counts, strict=False):
            result.append(Census(store.name, max(total - marked, 0), marked + moved, store.name in estimates))
    return result


def _estimates(context: VerbContext) -> dict[str, int]:
    query = context.dialect.sizes_query
    sizes = {
        (schema, table): int(size or 0) for schema, table, size in (run_sql(context.connection, query) if query else ())
    }
    reflected = context.schema.reflected
    return {
        name: size
        for name, info in reflected.tables.items()
        if (size := sizes.get((info.schema or reflected.default_schema, info.table), 0)) > COUNTED_EXACTLY
    }


def _sizes(store: TableStore, estimate: int | None) -> list[Any]:
    def count(place: Place, *conditions: Condition) -> Any:
        return sa.select(sa.func.count()).select_from(place.source).where(*conditions).scalar_subquery()

    return [
        count(store.app_table) if estimate is None else sa.literal(estimate, sa.BigInteger),
        count(store.app_table, store.app_table.deleted),
        count(store.trash) if store.record else sa.literal(0),
    ]
