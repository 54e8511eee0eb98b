"""The `deleted_at` column of each table that marks."""

from __future__ import annotations

from collections.abc import Iterator

from reprieve.results import Step
from reprieve.sql.install.failures import Widening
from reprieve.sql.install.target import Target


def marker_steps(target: Target) -> Iterator[Step]:
    dialect = target.current.dialect
    for store in target.stores:
        was, marker = target.current.stores[store.name], store.marker
        if not marker:
            continue
        column = was.shape.columns.get(marker.name)
        if column is None:
            yield Step(f"Add {store.name}.{marker.name}", tuple(dialect.add_column(store.shape, marker)))
        elif not column.microseconds:
            yield Widening(
                f"Widen {store.name}.{marker.name} to microseconds", tuple(dialect.widen_marker(store.shape, marker))
            )
