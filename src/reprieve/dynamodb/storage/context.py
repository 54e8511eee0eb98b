"""What every verb works with."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from reprieve.config import Config
from reprieve.core.erasures.log import ErasureLog
from reprieve.dynamodb.client.table import TableClient
from reprieve.dynamodb.schema.catalog import CATALOG_KEY, Catalog
from reprieve.dynamodb.schema.reading import Schema
from reprieve.dynamodb.storage.ledger import Ledger, is_format_1, listing_key


@dataclass(frozen=True)
class VerbContext:
    """One table with its configuration. It keeps nothing from a call, so threads can share it."""

    config: Config
    schema: Schema
    client: TableClient
    ledger: Ledger
    erasure_log: ErasureLog | None
    erasure_secret: str | None
    between_batches: Callable[[int], None] | None = None
    """For a worker's own copy: called with the number of changes in each transaction that leaves more to write."""
    batch_size: int | None = None

    @classmethod
    def of(cls, client: TableClient, config: Config, catalog: Catalog) -> VerbContext:
        """`catalog` has to be `updated` with the configuration already."""
        config = catalog.applied_to(config)
        schema = Schema(config, catalog.stored_names)
        log = ErasureLog.in_force(config.erasure_log, catalog.erasure_log, catalog.erasure_secret)
        return cls(config, schema, client, Ledger(client, schema, catalog.periods), log, catalog.erasure_secret)


def read_catalog(client: TableClient) -> tuple[Catalog, bool]:
    """Return the catalog, and whether the ledger needs an upgrade. The first entry tells, as it is upgraded last."""
    found = dict(client.get([CATALOG_KEY, listing_key(1)]))
    return Catalog.read(found.get(CATALOG_KEY)), listing_key(1) in found and is_format_1(found[listing_key(1)])
