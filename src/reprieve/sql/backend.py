"""The `Backend` for SQL databases."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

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
from reprieve.errors import NotInstalled, PermissionDenied, ReprieveError, SchemaChanged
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
from reprieve.sql.queries import listing
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.storage import ledger
from reprieve.sql.storage.trash_indexes import index_large_trash
from reprieve.sql.verbs.delete import delete_later, preview
from reprieve.sql.verbs.restore import restore
from reprieve.sql.verbs.restore.wanted import Unfinished

Result = TypeVar("Result")


class SqlBackend(Runner):
    """One method for each verb. Those that few processes use import their module on the first call."""

    catches_up = True
    """A verb that finds the schema changed runs `install` by itself."""

    seconds_between_polls = 1.0

    def graph(self) -> Graph:
        def read(context: VerbContext) -> Graph:
            if context.schema.revision:  # Another process may have installed tables or masks since.
                context.verify([])
            return context.schema.graph

        return self.run(read, installed=False)

    def preview(self, selection: Selection) -> Plan:
        return self._run_reading_ahead(lambda context: preview(context, selection))

    def delete(self, request: DeleteRequest) -> Deletion:
        if request.background:
            from reprieve.sql.verbs.background.starting import start_delete

            deletion = self._run_up_to_date(lambda context: start_delete(context, request), write=True)
        else:
            deletion = self._run_reading_ahead(lambda context: delete_later(context, request), write=True)()
        if deletion.action:
            self.end_action_at_commit()
        index_large_trash(self, deletion)
        return deletion

    def restore(self, request: RestoreRequest) -> Restoration:
        if not request.background:
            with suppress(Unfinished):
                return self._run_reading_ahead(lambda context: restore(context, request), write=True)
        from reprieve.sql.verbs.restore_job import restore_with_jobs

        return self._run_up_to_date(lambda context: restore_with_jobs(context, request), write=True)

    def action(self, deletion_id: int) -> tuple[int, ...]:
        return self.run(lambda context: ledger.ids_of(ledger.with_actions(context, [ledger.get(context, deletion_id)])))

    def deletions(self, wanted: DeletionFilter, paging: Paging) -> Page[Deletion]:
        return self.run(lambda context: listing.deletions(context, wanted, paging))

    def deletion(self, deletion_id: int) -> Deletion:
        return self.run(lambda context: ledger.get(context, deletion_id))

    def rows(self, deletion_id: int, table: str, scope: str | None, paging: Paging) -> Page[Row]:
        return self._run_up_to_date(lambda context: listing.rows(context, deletion_id, table, scope, paging))

    def install(self, request: InstallRequest) -> Installation:
        from reprieve.sql.install import install

        return install(self, request)

    def uninstall(self, dry_run: bool, may_commit: bool = False) -> Installation:
        from reprieve.sql.install import uninstall

        return uninstall(self, dry_run, may_commit)

    def doctor(self, fix: bool) -> list[Finding]:
        from reprieve.sql.doctor import doctor

        return doctor(self, fix)

    def set_hold(self, request: HoldRequest) -> Deletion:
        from reprieve.sql.verbs.holds import set_hold

        return self._run_up_to_date(lambda context: set_hold(context, request), write=True)

    def holds(self, deletion_id: int) -> Sequence[Hold]:
        from reprieve.sql.verbs.holds import holds_of

        return self.run(lambda context: holds_of(context, ledger.get(context, deletion_id)))

    def set_row_hold(self, request: RowHoldRequest) -> Sequence[RowHold]:
        from reprieve.sql.verbs.row_holds import set_row_hold

        return self._run_up_to_date(lambda context: set_row_hold(context, request), write=True)

    def row_holds(self, table: str | None, keys: Any) -> Sequence[RowHold]:
        from reprieve.sql.verbs.row_holds import list_row_holds

        return self._run_up_to_date(lambda context: list_row_holds(context, table, keys))

    def purge(self, request: PurgeRequest) -> Purge:
        from reprieve.sql.verbs.erase.logged import settle
        from reprieve.sql.verbs.purge import purge

        with suppress(NotInstalled):  # Purge reports the tables that it has to pass over, and goes on with the rest.
            self._run_up_to_date(_require_every_trash_to_match)
        if not request.dry_run:
            index_large_trash(self)
            settle(self)
        return purge(self, request)

    def preview_erase(self, selection: Selection) -> Plan:
        from reprieve.sql.verbs.erase import preview_erase

        return self._up_to_date(lambda: preview_erase(self, selection))

    def erase(self, request: DeleteRequest) -> Erasure:
        if request.background:
            from reprieve.sql.verbs.background.starting_erase import start_erase as erase
        else:
            from reprieve.sql.verbs.erase import erase

        return self._up_to_date(lambda: erase(self, request))

    def jobs(self, deletion_id: int | None) -> Sequence[Job]:
        from reprieve.sql.verbs.work import jobs

        return self.run(lambda context: jobs(context, deletion_id))

    def advance(self, job: Job, batch_size: int | None, pacing: Pacing) -> Deletion | Restoration | Erasure | None:
        from reprieve.sql.verbs.work import advance

        return self._up_to_date(lambda: advance(self, job, batch_size, pacing))

    def expiring_tables(self) -> Sequence[str]:
        from reprieve.sql.verbs.expire import expiring_tables

        return self.run(expiring_tables)

    def expire(self, request: ExpireRequest) -> Sequence[str]:
        from reprieve.sql.verbs.expire import expire

        return self._up_to_date(lambda: expire(self, request))

    def status(self) -> Status:
        from reprieve.sql.queries.status import status

        return status(self)

    def export(self, request: ExportRequest, collector: Collector) -> None:
        from reprieve.sql.verbs.export import export

        self._up_to_date(lambda: export(self, request, collector))

    def erasures(self) -> ErasureSource:
        from reprieve.sql.verbs.erase.logged import SqlErasures

        return SqlErasures(self, self._run_up_to_date)

    def events(self, paging: Paging) -> Page[Event]:
        from reprieve.sql.verbs.events import page

        return self.run(lambda context: page(context, paging))

    def acknowledge(self, ids: Sequence[int]) -> int:
        from reprieve.sql.verbs.events import acknowledge

        return acknowledge(self, ids)

    def find(self, request: FindRequest, paging: Paging) -> Page[DeletedRow]:
        from reprieve.sql.queries.find import find

        return self._run_up_to_date(lambda context: find(context, request, paging))

    def browse(self, request: BrowseRequest, paging: Paging) -> Page[Row]:
        from reprieve.sql.queries.browse import browse

        return self._run_up_to_date(lambda context: browse(context, request, paging))

    def count(self, request: BrowseRequest, up_to: int) -> int:
        from reprieve.sql.queries.browse import count

        return self._run_up_to_date(lambda context: count(context, request, up_to))

    def census(self) -> list[Census]:
        from reprieve.sql.queries.census import census

        return self._run_up_to_date(census)

    def stays_within(self, scope: str, selection: Selection, erase: bool) -> bool:
        from reprieve.sql.queries.scoping import stays_within

        return self._run_up_to_date(lambda context: stays_within(context, scope, selection, erase))

    def deletions_within(self, scope: str, ids: Sequence[int]) -> set[int]:
        from reprieve.sql.queries.scoping import deletions_within

        return self._run_up_to_date(lambda context: deletions_within(context, scope, ids))

    def _run_up_to_date(self, verb: Callable[[VerbContext], Result], *, write: bool = False) -> Result:
        return self._up_to_date(lambda: self.run(verb, write=write))

    def _run_reading_ahead(self, verb: Callable[[VerbContext], Result], *, write: bool = False) -> Result:
        def reading_ahead(context: VerbContext) -> Result:
            with context.sender.reading_ahead():
                return verb(context)

        return self._run_up_to_date(reading_ahead, write=write)

    def _up_to_date(self, call: Callable[[], Result]) -> Result:
        """Make a call. If a migration stops it, have the trash follow that, and make it again."""
        try:
            return call()
        except SchemaChanged as error:
            # On MySQL the caller's transaction would keep the trash table from being altered, until it ends.
            blocked = self.joins_caller() and not self.dialect.supports_transactional_ddl
            if blocked or not self.catches_up or isinstance(error, PermissionDenied):
                raise
        from reprieve.sql.install.catching_up import catch_up

        try:
            catch_up(self)
        except SchemaChanged:
            raise
        except ReprieveError:  # This user may not install, or a table is busy. The call says what to run.
            pass
        return call()


def _require_every_trash_to_match(context: VerbContext) -> None:
    schema = context.schema
    context.verify(schema.installed, before_writing=True)
    schema.require_matching_trash(store for store in schema.installed if not store.info.unsupported)
    if schema.catalog.tables.keys() - schema.stores.keys() and schema.stores.keys() - schema.catalog.tables.keys():
        raise SchemaChanged("A table may have been renamed.")
