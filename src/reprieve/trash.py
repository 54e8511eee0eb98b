"""The facade: every verb, on any back end."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from reprieve.config import Config, ConfigSource, load_config
from reprieve.core import names
from reprieve.core.backend import Backend, OnCommit
from reprieve.core.confirmation import check_purge
from reprieve.core.durations import parse_duration
from reprieve.core.hooks import Hook, Hooks
from reprieve.core.partial import suggesting_partial
from reprieve.core.requests import (
    Attribution,
    BrowseRequest,
    DeleteRequest,
    DeletionFilter,
    ExportRequest,
    FindRequest,
    HoldRequest,
    InstallRequest,
    Paging,
    PurgeRequest,
    RestoreRequest,
    RowHoldRequest,
    Selection,
    WorkRequest,
    keys_or_condition,
    storable,
)
from reprieve.core.roots import NoRoots
from reprieve.core.working import Worker
from reprieve.errors import ConfigError, MissingExtra, NotFound, UsageError
from reprieve.graph import Graph, Link
from reprieve.results import (
    Census,
    Counts,
    DeletedRow,
    Deletion,
    Erasure,
    Event,
    Export,
    Finding,
    Hold,
    Installation,
    Job,
    Page,
    Plan,
    Purge,
    Replay,
    Restoration,
    Row,
    RowHold,
    State,
    Status,
    Work,
)

Result = TypeVar("Result", Deletion, Restoration, Purge, Erasure)
PlanHook = TypeVar("PlanHook", bound=Callable[[Plan], object])
DeletionHook = TypeVar("DeletionHook", bound=Callable[[Deletion], object])
RestorationHook = TypeVar("RestorationHook", bound=Callable[[Restoration], object])
DestructionHook = TypeVar("DestructionHook", bound=Callable[[Purge | Erasure], object])


class Trash:
    """Delete rows of one database so that they can be restored.

    `database` is a URL, the path of a SQLite file, a SQLAlchemy engine or a boto3 table; left out, it comes from
    `REPRIEVE_DB` or config. `links` come from an ORM's models: they override foreign keys, and config overrides them.
    Make one per process and share it between threads: it reads the schema once.
    """

    def __init__(
        self, database: Any = None, *, config: ConfigSource = None, links: Sequence[Link] | None = None
    ) -> None:
        self.config = load_config(config)
        self.hooks = Hooks()
        self.backend = _open_backend(database, self.config, links)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections that this object opened. An engine passed in is left alone."""
        self.backend.close()

    def using(self, connection: Any, *, on_commit: OnCommit | None = None) -> Self:
        """Return a `Trash` that joins the transaction of a SQLAlchemy connection or session, and never commits it.

        `on_commit` is for frameworks that commit behind SQLAlchemy's back: it is given what to run after they do.
        """
        joined = copy.copy(self)
        joined.backend = self.backend.using(connection, on_commit)
        return joined

    def graph(self) -> Graph:
        """Return the tables and links as reprieve sees them."""
        return self.backend.graph()

    def install(
        self,
        tables: Iterable[str] = (),
        *,
        mark: Iterable[str] = (),
        move: Iterable[str] = (),
        exclude: Iterable[str] = (),
        views: bool | None = None,
        catch_deletes: bool | None = None,
        row_security: Iterable[str] = (),
        index: bool = False,
        drop_columns: Iterable[str] = (),
        rename: Mapping[str, str] | None = None,
        convert: Mapping[str, str] | None = None,
        subscribers_ready: bool = False,
        dry_run: bool = False,
    ) -> Installation:
        """Create or update reprieve's objects, for all tables or for `tables` and those that refer to them.

        `exclude` leaves tables out, by name or by a pattern with `*`. `views=False` declines managed tables' views.
        `row_security` names PostgreSQL roles, and `index` asks for DynamoDB's link indexes. After a migration, `rename`
        maps `table.old` to `new` (or an old table to its new name), `convert` maps `table.column` to the SQL that
        gives deleted rows their value, and `drop_columns` lists each `table.column` whose values the trash may lose.

        If a PostgreSQL publication covers what would change, it refuses without `subscribers_ready`. A dry run with
        that gives the `subscriber_script` to run on each subscriber first.
        """
        if self.config.erasure_log and not dry_run:
            from reprieve.core.erasures.log import ErasureLog

            ErasureLog(Path(self.config.erasure_log)).create()
        return self.backend.install(
            InstallRequest(
                names.several(tables),
                names.several(mark),
                names.several(move),
                catch_deletes,
                names.several(row_security),
                index,
                names.several(drop_columns),
                rename or {},
                dry_run,
                convert=convert or {},
                exclude=names.several(exclude),
                views=views,
                subscribers_ready=subscribers_ready,
            )
        )

    def suspend(self, tables: Iterable[str] = (), *, dry_run: bool = False) -> Installation:
        """Drop the views and triggers that would stand in a migration's way. The next `install` puts them back."""
        return self.backend.install(InstallRequest(names.several(tables), dry_run=dry_run, suspend=True))

    def uninstall(self, *, dry_run: bool = False) -> Installation:
        """Remove reprieve's objects, unless that would lose restorable rows or show deleted ones."""
        return self.backend.uninstall(dry_run)

    def preview(self, table: str, keys: Any = None, *, where: Any = None, cascade: bool = False) -> Plan:
        """Count what `delete` would take, unlink or be blocked by, writing nothing."""
        return self.backend.preview(Selection(table, keys, where, cascade))

    def delete(
        self,
        table: str,
        keys: Any = None,
        *,
        where: Any = None,
        cascade: bool = False,
        by: object = None,
        reason: str | None = None,
        scope: object = None,
        expect: Plan | None = None,
        strict: bool = False,
        background: bool = False,
    ) -> Deletion:
        """Delete rows, and all that their links take with them, as one deletion.

        `keys` is one key or a list of them. `where` is a mapping of columns to values, a SQLAlchemy expression, or SQL
        text that you trust. If nothing chosen is live, the result has no id and no counts. `strict` makes DynamoDB
        refuse what does not fit one transaction; SQL databases always use one.

        With `background`, it checks for blockers, records a job for `work`, and returns a deletion that is `deleting`.
        """
        approve = self.hooks.approve if self.hooks.before_delete else None
        selection = Selection(table, keys, where, cascade)
        request = DeleteRequest(
            selection, Attribution.of(by, reason, scope), expect, approve, strict, background=background
        )
        return self._run_after_commit(self.hooks.after_delete, self.backend.delete(request))

    def restore(
        self,
        deletion_id: int | Iterable[int | None] | None,
        *,
        together: bool = False,
        partial: bool = False,
        with_parents: bool = False,
        by: object = None,
        dry_run: bool = False,
        expect: Restoration | None = None,
        background: bool = False,
    ) -> Restoration:
        """Undo a deletion, or a list of them at once. `with_parents` adds the deletions that would make it refuse.

        `together` adds those that were made in the same transaction. `partial` brings back what can return, and lists
        the rest as `left`. `expect` is the result of a dry run. If others would return now, it raises `PlanChanged`.
        With `background`, it records a job for `work`. Restoring a deletion that is still `deleting` cancels it.
        """
        several = isinstance(deletion_id, Iterable) and not isinstance(deletion_id, str | bytes)
        given: Any = deletion_id if several else [deletion_id]
        if not (ids := tuple(sorted(set(map(_checked_id, given))))):
            raise UsageError("Say which deletions to restore. `reprieve list` shows them.")
        return self._restore(
            RestoreRequest(
                target=ids,
                together=together,
                partial=partial,
                with_parents=with_parents,
                by=storable("by", by),
                dry_run=dry_run,
                expect=expect,
                background=background,
            )
        )

    def restore_row(
        self,
        table: str,
        keys: Any,
        *,
        pick: int | None = None,
        partial: bool = False,
        with_parents: bool = False,
        by: object = None,
        dry_run: bool = False,
        expect: Restoration | None = None,
    ) -> Restoration:
        """Restore a row, or a list of rows, with the descendants that were deleted along with it.

        Where several deleted rows have had a key, it takes the latest, or the one in the deletion `pick`.
        """
        return self._restore(
            RestoreRequest(
                target=Selection(table, keys, pick=None if pick is None else _checked_id(pick)),
                partial=partial,
                with_parents=with_parents,
                by=storable("by", by),
                dry_run=dry_run,
                expect=expect,
            )
        )

    def action(self, deletion_id: int | None, *, scope: object = None) -> tuple[int, ...]:
        """Return the restorable deletions of the transaction that made this one, newest first.

        With `scope`, it keeps those that `deletions_within` gives that tenant, and none unless this is one.
        """
        ids = self.backend.action(number := _checked_id(deletion_id))
        if scope is None:
            return ids
        within = self.deletions_within(scope, {number, *ids})
        return tuple(each for each in ids if each in within and number in within)

    def deletions(
        self,
        *,
        table: str | None = None,
        scope: object = None,
        by: object = None,
        search: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        state: State | str | None = State.RESTORABLE,
        held: bool = False,
        limit: int = 50,
        after: str | None = None,
    ) -> Page[Deletion]:
        """List deletions, newest first. `state=None` means any, and naive times are UTC.

        `table` lists those that began in it or have rows of it. `held` lists those on legal hold, whatever their state.
        """
        if state is not None:
            state = State(names.resolve(state, set(State), "state"))
        texts = storable("scope", scope), storable("by", by), storable("search", search)
        wanted = DeletionFilter(table, *texts, _aware(since), _aware(until), None if held else state, held)
        return self.backend.deletions(wanted, Paging(limit, after))

    def deletion(self, deletion_id: int | None) -> Deletion:
        """Return one entry of the ledger."""
        return self.backend.deletion(_checked_id(deletion_id))

    def find(
        self,
        text: object = None,
        *,
        table: str | None = None,
        key: Any = None,
        scope: object = None,
        limit: int = 50,
        after: str | None = None,
        partial: bool = False,
    ) -> Page[DeletedRow]:
        """Find deleted rows, whichever deletion holds them: first those whose key is `text`, then those with its words.

        In place of text, `key` finds every row of `table` that has had a key, or one of a list. `scope` keeps to one
        tenant's rows. A page that has a match by key, or is `partial`, answers early: a short one can have a `next`.
        """
        request = FindRequest(_typed(text), table, key, storable("scope", scope))
        return self.backend.find(request, Paging(limit, after, partial))

    def rows(
        self, deletion_id: int | None, table: str, *, scope: object = None, limit: int = 50, after: str | None = None
    ) -> Page[Row]:
        """List the rows of one table that a deletion holds. `scope` leaves out other tenants' rows and parents."""
        return self.backend.rows(_checked_id(deletion_id), table, storable("scope", scope), Paging(limit, after))

    def hold(
        self, deletion_id: int | None, reason: str = "legal hold", *, by: object = None, scope: object = None
    ) -> Deletion:
        """Keep a deletion's rows from being purged or erased until it is released, even once they are restored.

        A deletion can have several holds. `scope` is the tenant on whose behalf this one is placed.
        """
        who = Attribution.of(by, reason or "legal hold", scope)
        return self.backend.set_hold(HoldRequest(_checked_id(deletion_id), who))

    def release(self, deletion_id: int | None, *, hold: int | None = None, by: object = None) -> Deletion:
        """Lift every legal hold on a deletion, or only the one whose number is `hold`."""
        return self.backend.set_hold(HoldRequest(_checked_id(deletion_id), Attribution.of(by, None, None), hold))

    def holds(self, deletion_id: int | None) -> tuple[Hold, ...]:
        """List the legal holds that a deletion has or had, oldest first."""
        return tuple(self.backend.holds(_checked_id(deletion_id)))

    def hold_row(
        self, table: str, keys: Any, reason: str = "legal hold", *, by: object = None, scope: object = None
    ) -> tuple[RowHold, ...]:
        """Keep a row, or a list of rows, and all that an erase of it would reach, from being purged or erased.

        It can still be deleted and restored. The result has the holds that are now in force on those rows.
        """
        who = Attribution.of(by, reason or "legal hold", scope)
        return tuple(self.backend.set_row_hold(RowHoldRequest(Selection(table, keys), who)))

    def release_row(self, table: str, keys: Any, *, hold: int | None = None, by: object = None) -> tuple[RowHold, ...]:
        """Lift every legal hold on some rows, or only the one whose number is `hold`. Return those that it lifted."""
        request = RowHoldRequest(Selection(table, keys), Attribution.of(by, None, None), hold)
        return tuple(self.backend.set_row_hold(request))

    def row_holds(self, table: str | None = None, keys: Any = None) -> tuple[RowHold, ...]:
        """List the legal holds that rows have or had, oldest first: all, those of a table, or those of some rows."""
        if table is None and keys is not None:
            raise UsageError("Name the table that the keys belong to.")
        return tuple(self.backend.row_holds(table, keys if keys is None else Selection(str(table), keys).keys))

    def purge(
        self,
        *,
        older_than: timedelta | str | None = None,
        deletion: int | Deletion | None = None,
        dry_run: bool = False,
        batch_size: int = 10_000,
        time_budget: timedelta | str | None = None,
        pause: timedelta | str | None = None,
        max_lag: timedelta | str | None = None,
        lag_probe: Callable[[], float] | None = None,
        progress: Callable[[Counts], None] | None = None,
        stop: Callable[[], bool] | None = None,
        expect: Purge | None = None,
    ) -> Purge:
        """Destroy what is past its retention, or `older_than` an age, or in one `deletion`, a batch at a time.

        Between batches it reports the rows destroyed so far to `progress`, asks `stop` whether to end early, and waits
        while `lag_probe` (seconds; by default the server's own figure) reads over `max_lag`.

        With `expect`, a dry run's result, it takes nothing that has come due since, and raises `PlanChanged` if more
        would go even so.
        """
        if deletion is not None:
            deletion = _checked_id(deletion.id if isinstance(deletion, Deletion) else deletion)
        request = PurgeRequest(
            deletion,
            _duration(older_than),
            dry_run,
            batch_size,
            expect,
            time_budget=_duration(time_budget),
            pause=_duration(pause),
            max_lag=_duration(max_lag),
            lag_probe=lag_probe,
            progress=progress,
            stop=stop,
        )
        if expect:
            check_purge(self.backend.purge(replace(request, dry_run=True)), expect)
        result = self.backend.purge(request)
        return result if dry_run else self._run_after_commit(self.hooks.after_destroy, result)

    def preview_erase(
        self,
        table: str,
        keys: Any = None,
        *,
        where: Any = None,
        cascade: bool = False,
        pick: int | str | None = None,
        skip_missing: bool = False,
    ) -> Plan:
        """Count what `erase` would destroy or unlink. Name the deletions it would touch, and any holds."""
        selection = keys_or_condition(Selection(table, keys, where, cascade, pick, skip_missing))
        try:
            return self.backend.preview_erase(selection)
        except NoRoots as none:
            if not skip_missing:
                raise
            return Plan(none.table, 0, {}, missing=none.missing)

    def erase(
        self,
        table: str,
        keys: Any = None,
        *,
        where: Any = None,
        cascade: bool = False,
        pick: int | str | None = None,
        skip_missing: bool = False,
        by: object = None,
        reason: str | None = None,
        scope: object = None,
        expect: Plan | None = None,
        background: bool = False,
    ) -> Erasure:
        """Destroy a row and all that would cascade from it, live or deleted. This cannot be undone.

        `where` is as in `delete`, and is never stored. Where several rows have had the key, `pick` says which: the one
        in a deletion (its id), the `"current"` one in the table, or `"all"`. A key or a condition that fits no row
        raises `NotFound`, unless `skip_missing`. With `background`, it checks for blockers and holds, and records a job
        for `work`.
        """
        selection = keys_or_condition(Selection(table, keys, where, cascade, pick, skip_missing))
        request = DeleteRequest(selection, Attribution.of(by, reason, scope), expect, background=background)
        try:
            erasure = self.backend.erase(request)
        except NoRoots as none:
            if not skip_missing:
                raise
            return Erasure(None, {}, missing=none.missing)
        return self._run_after_commit(self.hooks.after_destroy, erasure)

    def export(
        self,
        table: str,
        keys: Any = None,
        *,
        where: Any = None,
        cascade: bool = False,
        pick: int | str | None = None,
        with_others: bool = False,
        out: str | os.PathLike[str] | IO[bytes] | None = None,
    ) -> Export:
        """Return the rows, live or deleted, that an erase would destroy or keep, without their masked columns.

        Other people's rows are only counted, unless `with_others`. With `out`, a path or a binary file, the rows are
        written there as a zip of JSON, CSV and a web page instead.
        """
        from reprieve.core.exporting import export

        request = ExportRequest(keys_or_condition(Selection(table, keys, where, cascade, pick)), with_others)
        return export(lambda collector: self.backend.export(request, collector), out)

    def work(
        self,
        *,
        jobs: int | Iterable[int | None] | None = None,
        every: timedelta | str | None = None,
        batch_size: int | None = None,
        time_budget: timedelta | str | None = None,
        pause: timedelta | str | None = None,
        max_lag: timedelta | str | None = None,
        lag_probe: Callable[[], float] | None = None,
        progress: Callable[[Counts], None] | None = None,
        stop: Callable[[], bool] | None = None,
        report: Callable[[Work], None] | None = None,
    ) -> Work:
        """Finish the jobs in the background, apply `expire`, and purge, with the pacing that `purge` has.

        Without a `batch_size`, batches are sized by how long they take.
        With `jobs`, the ids of deletions, it does only those. What it cannot do is in the result's `problems`, and
        holds up nothing else. With `every`, it runs until `stop` or the time budget says so: it takes up new jobs as
        they come, and expires and purges that often. `report` is given each part of the result as it happens.
        """
        given = jobs if isinstance(jobs, Iterable) and not isinstance(jobs, str | bytes) else [jobs]
        request = WorkRequest(
            None if jobs is None else tuple(map(_checked_id, given)),
            _duration(every),
            batch_size,
            report,
            time_budget=_duration(time_budget),
            pause=_duration(pause),
            max_lag=_duration(max_lag),
            lag_probe=lag_probe,
            progress=progress,
            stop=stop,
        )
        return Worker(self.backend, self.hooks, request).run()

    def jobs(self) -> tuple[Job, ...]:
        """List the unfinished jobs, oldest first."""
        return tuple(self.backend.jobs(None))

    def job(self, deletion_id: int | None) -> Job | None:
        """Return the unfinished job that a deletion is part of, if there is one."""
        return next(iter(self.backend.jobs(_checked_id(deletion_id))), None)

    def status(self) -> Status:
        """Return the jobs with their progress, and count what else is waiting."""
        return self.backend.status()

    def replay(self, log: str | os.PathLike[str] | None = None, *, by: object = None, dry_run: bool = False) -> Replay:
        """Erase again the rows of an erasure log that a backup has brought back. `log` is `erasure_log` by default.

        It goes on past an entry that it cannot decide or erase, and lists that in the result's `left`.
        """
        from reprieve.core.erasures.replay import Replayer

        return Replayer(self.backend.erasures(), self, storable("by", by), dry_run).run(Path(log) if log else None)

    def events(self, *, limit: int = 50, after: str | None = None) -> Page[Event]:
        """List the events that have not been acknowledged, oldest first.

        Use `after` only within one pass. An event that is committed late can come before those already seen.
        """
        return self.backend.events(Paging(limit, after))

    def acknowledge(self, events: Event | int | Iterable[Event | int]) -> int:
        """Destroy events that have been acted on, given them or their ids. Return how many were still there."""
        given: Any = events if isinstance(events, Iterable) and not isinstance(events, str | bytes) else [events]
        ids = [each.id if isinstance(each, Event) else each for each in given]
        if wrong := [each for each in ids if type(each) is not int]:
            raise UsageError(f"An event's id is a whole number, not {wrong[0]!r}. `reprieve events` shows them.")
        return self.backend.acknowledge(sorted({each for each in ids if 0 < each < 2**63}))

    def doctor(self, *, fix: bool = False) -> list[Finding]:
        """Look for broken guarantees and risks. `fix` applies the remedies that can be undone."""
        return self.backend.doctor(fix)

    def browse(
        self,
        table: str,
        *,
        where: Mapping[str, Any] | None = None,
        search: str | None = None,
        keys: Any = None,
        order: str | None = None,
        related: bool = True,
        limit: int = 50,
        after: str | None = None,
        partial: bool = False,
    ) -> Page[Row]:
        """List live rows whose columns equal `where`, that match `search`, and that have one of up to 1,000 `keys`.

        `order` names a column to sort by, after a `-` to descend. `related=False` saves looking up each row's parents
        and counting the rows that refer to it. With `partial`, a search on SQL in the order of the key reads only part
        of the table: a short or empty page can have a `next`.
        """
        request = BrowseRequest(table, where or {}, _typed(search), keys, order, related)
        return self.backend.browse(request, Paging(limit, after, partial))

    def count(
        self, table: str, *, where: Mapping[str, Any] | None = None, search: str | None = None, up_to: int = 10_000
    ) -> int:
        """Count the rows that `browse` would list, and stop at `up_to`."""
        if not 0 < up_to < 2**31:
            raise UsageError(f"up_to has to be between 1 and {2**31 - 1:,}, not {up_to}.")
        return self.backend.count(BrowseRequest(table, where or {}, _typed(search)), up_to)

    def census(self) -> list[Census]:
        """Count the live and the deleted rows of every table."""
        return self.backend.census()

    def stays_within(
        self,
        scope: object,
        table: str,
        keys: Any,
        *,
        cascade: bool = False,
        erase: bool = False,
        pick: int | str | None = None,
    ) -> bool:
        """Tell whether a delete, or an erase, would touch only one tenant's rows in the tables with a scope column."""
        return self.backend.stays_within(str(scope), Selection(table, keys, None, cascade, pick), erase)

    def deletions_within(self, scope: object, ids: Iterable[int]) -> set[int]:
        """Return those of `ids` that are filed under a tenant and hold no row of another."""
        return self.backend.deletions_within(str(scope), [_checked_id(each) for each in ids])

    def before_delete(self, hook: PlanHook) -> PlanHook:
        """Call `hook` with the plan before each delete writes. It vetoes by raising, and a retry calls it again."""
        self.hooks.before_delete.append(hook)
        return hook

    def after_delete(self, hook: DeletionHook) -> DeletionHook:
        """Call `hook` once for each delete that took rows, after it is committed."""
        self.hooks.after_delete.append(hook)
        return hook

    def after_restore(self, hook: RestorationHook) -> RestorationHook:
        """Call `hook` once for each restore, after it is committed."""
        self.hooks.after_restore.append(hook)
        return hook

    def after_destroy(self, hook: DestructionHook) -> DestructionHook:
        """Call `hook` once for each purge or erase that destroyed rows, after it is committed."""
        self.hooks.after_destroy.append(hook)
        return hook

    def _restore(self, request: RestoreRequest) -> Restoration:
        with suggesting_partial(self.backend.restore, request):
            result = self.backend.restore(request)
        return result if request.dry_run else self._run_after_commit(self.hooks.after_restore, result)

    def _run_after_commit(self, hooks: list[Hook], result: Result) -> Result:
        if hooks and result.counts and (isinstance(result, Purge) or not result.state.unfinished):
            self.backend.after_commit(lambda: self.hooks.run_all(hooks, result))
        return result


def _duration(span: timedelta | str | None) -> timedelta | None:
    return None if span is None else parse_duration(span)


def _typed(search: object) -> str:
    return (storable("search", search) or "").strip()


def _aware(time: datetime | None) -> datetime | None:
    return time.replace(tzinfo=UTC) if time and time.tzinfo is None else time


def _checked_id(deletion_id: object) -> int:
    if deletion_id is None:
        raise UsageError("This deletion has no id: it took nothing, or other code marked its rows. Name a row instead.")
    if not isinstance(deletion_id, int) or isinstance(deletion_id, bool):
        raise UsageError(f"A deletion's id is a whole number, not {deletion_id!r}. `reprieve list` shows them.")
    if not 0 < deletion_id < 2**63:
        raise NotFound("There is no deletion with that id. `reprieve list` shows them.")
    return deletion_id


def _open_backend(database: Any, config: Config, links: Sequence[Link] | None) -> Backend:
    """Choose the back end, importing only the libraries that it needs."""
    if database is None:
        database = os.environ.get("REPRIEVE_DB") or config.db
    if not database:
        raise ConfigError("No database was named. Pass --db URL, set REPRIEVE_DB, or set db in reprieve.toml.")
    dynamodb_url = isinstance(database, str) and database.strip().lower().startswith("dynamodb:")
    if dynamodb_url or type(database).__module__.startswith("boto3."):
        try:
            from reprieve.dynamodb import DynamoBackend
        except ModuleNotFoundError as error:
            raise MissingExtra("dynamodb") from error
        return DynamoBackend(database, config)
    from reprieve.sql.backend import SqlBackend

    return SqlBackend.open(database, config, links)
