"""The `Backend` for DynamoDB."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from reprieve.config import Config
from reprieve.core.backend import Backend, OnCommit
from reprieve.core.collector import Collector
from reprieve.core.erasures.source import ErasureSource
from reprieve.core.requests import (
    BrowseRequest,
    DeleteRequest,
    DeletionFilter,
    ExpireRequest,
    ExportRequest,
    FindRequest,
    HoldRequest,
    InstallRequest,
    Pacing,
    Paging,
    PurgeRequest,
    RestoreRequest,
    RowHoldRequest,
    Selection,
)
from reprieve.dynamodb import doctor
from reprieve.dynamodb.client.table import TableClient
from reprieve.dynamodb.install import planning
from reprieve.dynamodb.queries import browse, export, find, scoping
from reprieve.dynamodb.records import FORMAT, check_format
from reprieve.dynamodb.schema.catalog import Catalog
from reprieve.dynamodb.schema.reading import Schema
from reprieve.dynamodb.storage import outbox
from reprieve.dynamodb.storage.context import VerbContext, read_catalog
from reprieve.dynamodb.verbs import delete, erase, holds, jobs, purge, restore
from reprieve.dynamodb.verbs.logged import DynamoErasures
from reprieve.errors import Unsupported
from reprieve.graph import Graph
from reprieve.results import (
    Census,
    DeletedRow,
    Deletion,
    Erasure,
    Event,
    Finding,
    Hold,
    Installation,
    Job,
    Page,
    Plan,
    Purge,
    Restoration,
    Row,
    RowHold,
    Status,
)


class DynamoBackend:
    """The verbs on the table at `dynamodb://TABLE`, or on a boto3 `Table`. `Trash` documents them."""

    seconds_between_polls = 60.0
    """Finding the jobs reads the whole ledger, which is paid for."""

    def __init__(self, database: Any, config: Config) -> None:
        self._client, self._config, self._schema = TableClient(database), config, Schema(config)
        self.as_configured = VerbContext.of(self._client, config, Catalog(FORMAT).updated(config, self._schema))
        """For work on live items alone, which needs nothing that the table has recorded."""
        self._context: VerbContext | None = None

    @property
    def context(self) -> VerbContext:
        """The configuration with the settings that the table has recorded, which are read on first use."""
        return self._context or self._reread()

    def _reread(self, *, any_format: bool = False) -> VerbContext:
        recorded, outdated = read_catalog(self._client)
        if outdated and not any_format:
            check_format(1)
        context = VerbContext.of(self._client, self._config, recorded.updated(self._config, self._schema))
        self._context = None if outdated else context
        return context

    def using(self, connection: Any, on_commit: OnCommit | None) -> Backend:
        raise Unsupported("DynamoDB has no open transaction to join. Call the verbs on the Trash itself.")

    def after_commit(self, callback: Callable[[], None]) -> None:
        callback()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def close(self) -> None:
        self._client.close()

    def graph(self) -> Graph:
        return (self._context or self._reread(any_format=True)).schema.graph

    def install(self, request: InstallRequest) -> Installation:
        try:
            return planning.install(self._client, self._config, request)
        finally:
            self._context = None

    def uninstall(self, dry_run: bool) -> Installation:
        try:
            return planning.uninstall(self.context, dry_run)
        finally:
            self._context = None

    def preview(self, selection: Selection) -> Plan:
        return delete.preview(self.context, selection)

    def delete(self, request: DeleteRequest) -> Deletion:
        return delete.delete(self.context, request)

    def restore(self, request: RestoreRequest) -> Restoration:
        return restore.restore(self.context, request)

    def action(self, deletion_id: int) -> tuple[int, ...]:
        return (deletion_id,) if self.context.ledger.entry(deletion_id).phase.restorable else ()

    def deletions(self, wanted: DeletionFilter, paging: Paging) -> Page[Deletion]:
        table = None if wanted.table is None else self.context.schema.entity(wanted.table).name
        return self.context.ledger.page(wanted, table, paging)

    def deletion(self, deletion_id: int) -> Deletion:
        return self.context.ledger.as_deletion(self.context.ledger.entry(deletion_id))

    def find(self, request: FindRequest, paging: Paging) -> Page[DeletedRow]:
        return find.find(self.context, request, paging)

    def rows(self, deletion_id: int, table: str, scope: str | None, paging: Paging) -> Page[Row]:
        return browse.rows(self.context, deletion_id, table, scope, paging)

    def set_hold(self, request: HoldRequest) -> Deletion:
        return holds.set_hold(self.context, request)

    def holds(self, deletion_id: int) -> Sequence[Hold]:
        return holds.holds_of(self.context.ledger.entry(deletion_id))

    def set_row_hold(self, request: RowHoldRequest) -> Sequence[RowHold]:
        raise Unsupported("DynamoDB does not support holds on live items. Delete the item, and hold that deletion.")

    def row_holds(self, table: str | None, keys: Any) -> Sequence[RowHold]:
        return ()

    def purge(self, request: PurgeRequest) -> Purge:
        context = self._reread()
        if not request.dry_run:
            DynamoErasures(context).settle()
        return purge.Purger(context, request).run()

    def preview_erase(self, selection: Selection) -> Plan:
        return erase.preview_erase(self.context, selection)

    def erase(self, request: DeleteRequest) -> Erasure:
        return erase.erase(self._reread(), request)

    def jobs(self, deletion_id: int | None) -> Sequence[Job]:
        return jobs.unfinished(self.context, deletion_id)

    def advance(self, job: Job, batch_size: int | None, pacing: Pacing) -> Deletion | Restoration | Erasure | None:
        return jobs.advance(self._reread(), job.deletion, batch_size, pacing)

    def expiring_tables(self) -> Sequence[str]:
        return ()

    def expire(self, request: ExpireRequest) -> Sequence[str]:
        raise Unsupported("expire is for SQL databases. On DynamoDB, use the table's own time to live.")

    def status(self) -> Status:
        return jobs.status(self._reread())

    def export(self, request: ExportRequest, collector: Collector) -> None:
        export.export(self._reread(), request, collector)

    def erasures(self) -> ErasureSource:
        return DynamoErasures(self._reread())

    def events(self, paging: Paging) -> Page[Event]:
        return outbox.page(self.context, paging)

    def acknowledge(self, ids: Sequence[int]) -> int:
        return outbox.acknowledge(self.context, ids)

    def doctor(self, fix: bool) -> list[Finding]:
        return doctor.doctor(self._reread(), fix)

    def browse(self, request: BrowseRequest, paging: Paging) -> Page[Row]:
        return browse.browse(self.context, request, paging)

    def count(self, request: BrowseRequest, up_to: int) -> int:
        return browse.count(self.context, request, up_to)

    def census(self) -> list[Census]:
        return browse.census(self.context)

    def stays_within(self, scope: str, selection: Selection, erase: bool) -> bool:
        return scoping.stays_within(self.context, scope, selection, erase)

    def deletions_within(self, scope: str, ids: Sequence[int]) -> set[int]:
        return scoping.deletions_within(self.context, scope, ids)
