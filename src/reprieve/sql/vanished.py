"""The trash of tables that were dropped or renamed. It stays until `install` is told which, or until it is empty."""

from __future__ import annotations

from reprieve.graph import Table
from reprieve.sql.storage import Place, Store
from reprieve.sql.structure import Shape
from reprieve.sql.work import Work


def vanished_trash(work: Work) -> list[Place]:
    """Return places that have only the bookkeeping columns, and whose stores are in no graph."""

    def build() -> list[Place]:
        schema = work.schema
        records = {name: record for name, record in schema.catalog.tables.items() if name not in schema.stores}
        stores = [Store(work.dialect, Shape(name, None, name), Table(name, ()), each) for name, each in records.items()]
        return [store.trash for store in stores if store.own("trash").name in schema.structure.own]

    return work.cached(("vanished",), build)
