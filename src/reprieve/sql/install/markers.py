"""The `deleted_at` column of each table that marks, and the index that finds a stamp's rows."""

from __future__ import annotations

from collections.abc import Iterator

from reprieve.errors import Unsupported
from reprieve.results import Step
from reprieve.sql.install.ddl import has_rows
from reprieve.sql.install.target import Target
from reprieve.sql.structure import PREFIX


def marker_steps(target: Target) -> Iterator[Step]:
    dialect = target.current.dialect
    for store in target.stores:
        assert store.record
        was, marker = target.current.stores[store.name], store.marker
        if not marker:
            if was.marker and has_rows(target.work, was.shape, f"{dialect.quote(was.marker.name)} IS NOT NULL"):
                raise Unsupported(f"{store.name} has marked rows. Restore or purge them before it changes to moving.")
            continue
        column = was.shape.columns.get(marker.name)
        if column is None:
            yield Step(f"Add {store.name}.{marker.name}", tuple(dialect.add_column(store.shape, marker)))
        elif not column.microseconds:
            yield Step(
                f"Widen {store.name}.{marker.name} to microseconds", tuple(dialect.widen_marker(store.shape, marker))
            )
        name = f"{PREFIX}stamps_{store.record.storage}"
        if not any(index.name == name for index in was.shape.indexes):
            index = dialect.create_index(store.shape, name, [marker.name], f"{dialect.quote(marker.name)} IS NOT NULL")
            yield Step(f"Index the deleted rows of {store.name}", (index,))
