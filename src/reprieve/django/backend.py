"""The back end, run in Django's transactions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import sqlalchemy as sa
from django import db
from django.apps import apps
from django.contrib.auth import get_user_model
from django.db import connections, transaction

from reprieve.config import Config
from reprieve.core.attribution import current_actor
from reprieve.core.requests import DeleteRequest, HoldRequest, InstallRequest, RestoreRequest, storable
from reprieve.django.admin_log import forgetting
from reprieve.django.bookkeeping import notes
from reprieve.django.bookkeeping.menders import menders_of
from reprieve.django.bookkeeping.observer import DjangoObserver
from reprieve.django.fields import DELETED_AT, deleted_at_of
from reprieve.django.internals.connection import (
    SharedConnection,
    atomic,
    call_at_rollback,
    forgetting_callbacks_on_failure,
)
from reprieve.django.internals.known_code import INDEXES_WITH_TRIGGERS
from reprieve.django.keeping import personal_fields
from reprieve.django.links import existing_tables
from reprieve.django.meta import table_of
from reprieve.django.tables import models_in, project_tables
from reprieve.errors import Contention, NotInstalled
from reprieve.graph import Link
from reprieve.results import Deletion, Erasure, Installation, Restoration
from reprieve.sql.integration import RUN_INSTALL, ModelSettings, Snapshot, SqlBackend, VerbContext, sender_of, translate

Result = TypeVar("Result")


class DjangoBackend(SqlBackend):
    """Runs each verb in the calling thread's transaction on one database alias, or in an `atomic` of its own."""

    catches_up = False  # `migrate` does that.

    def __init__(self, alias: str, config: Config, links: Sequence[Link] | None) -> None:
        shared = SharedConnection(alias)
        super().__init__(shared.engine, config, links, owns_engine=False)
        self.alias = alias
        self.caller = shared
        self._on_commit = partial(_on_commit, alias)
        self.observer = DjangoObserver(alias)

    def install(self, request: InstallRequest) -> Installation:
        if not (request.suspend or request.dry_run) and _needs_notes(self.alias):
            notes.create_table(connections[self.alias])
        if not request.tables and not request.suspend:
            request = replace(request, move=(*request.move, *self.not_to_mark(models_in(self.alias))))
        return super().install(request)

    def restore(self, request: RestoreRequest) -> Restoration:
        return super().restore(replace(request, by=_or_acting(request.by)))

    def set_hold(self, request: HoldRequest) -> Deletion:
        return super().set_hold(replace(request, who=replace(request.who, by=_or_acting(request.who.by))))

    def at_end(self, committed: Callable[[], None], rolled_back: Callable[[], None]) -> None:
        wrapper = connections[self.alias]
        call_at_rollback(wrapper, rolled_back)
        if wrapper.in_atomic_block:  # Django has no hook for after a commit by hand.
            self.after_commit(committed)

    def end_action_at_commit(self) -> None:
        """`SharedConnection` sees each commit."""

    def erase(self, request: DeleteRequest) -> Erasure:
        erase = super().erase

        def with_the_log() -> Erasure:
            with forgetting(self, request.selection):
                return erase(request)

        return self.in_one_transaction(with_the_log) if apps.is_installed("django.contrib.admin") else erase(request)

    def in_one_transaction(self, work: Callable[[], Result]) -> Result:
        """Run several verbs in the caller's transaction, or in one that is begun and repeated as a verb's own is."""
        return work() if self.joins_caller() else self.run(lambda _: work(), write=True)

    def model_tables(self) -> dict[str, bool]:
        marking = {table_of(model) for model in models_in(self.alias) if deleted_at_of(model)}
        return {table: table in marking for table in project_tables().models}

    def not_to_mark(self, models: Iterable[Any]) -> tuple[str, ...]:
        """Return the tables with a `deleted_at` of their own, whose models would go on showing a marked row."""
        theirs = [
            table_of(model)
            for model in models
            if not deleted_at_of(model) and any(field.column == DELETED_AT for field in model._meta.local_fields)
        ]
        return tuple(name for name in theirs if (table := self.snapshot().find(name)) and not table.deleted_at)

    def snapshot(self) -> Snapshot:
        return Snapshot(self)

    def run(self, verb: Callable[[VerbContext], Result], *, write: bool = False, installed: bool = True) -> Result:
        try:
            return super().run(verb, write=write, installed=installed)
        except db.OperationalError as error:  # From connecting, beginning or committing, or from a receiver.
            cause, connecting = error.__cause__ or error, connections[self.alias].connection is None
            self._note_deadlock(error)
            raise translate(self.dialect, self.engine.url, cause, connecting=connecting) from error
        except NotInstalled as error:
            first = "" if project_tables().opted_in else 'Use SoftDeleteModel, or name a model in REPRIEVE["models"]. '
            error.args = (str(error).replace(RUN_INSTALL, f"{first}Run `manage.py migrate`, then try again."),)
            raise
        except Contention as error:
            self._note_deadlock(error)
            raise

    def _note_deadlock(self, error: Exception) -> None:
        wrapper = connections[self.alias]
        if wrapper.in_atomic_block and wrapper.vendor == "mysql" and "deadlock" in str(error).lower():
            wrapper.set_rollback(True)  # The server has rolled back the whole transaction, not the statement.

    def model_settings(self) -> ModelSettings:
        settings: dict[str, dict[str, Any]] = defaultdict(dict)
        for table, name, value in _implied_settings():
            settings[table][name] = value
        for field, replacement in (each for model in models_in(self.alias) for each in personal_fields(model).items()):
            settings[table_of(field.model)].setdefault("personal", {})[field.column] = replacement
        return settings

    def joins_caller(self) -> bool:
        return self.caller is not None and not connections[self.alias].get_autocommit()

    @contextmanager
    def transaction(self, connection: sa.Connection, write: bool, joined: bool) -> Iterator[None]:
        """Begin through Django, so that signal receivers and `on_commit` know of the transaction."""
        wrapper = connections[self.alias]
        if joined or self.caller is None:
            with forgetting_callbacks_on_failure(wrapper), super().transaction(connection, write, joined):
                yield
        else:
            with atomic(wrapper, write, self.dialect.isolation):
                yield
                if wrapper.needs_rollback:
                    sender_of(connection).flush()
                else:
                    sender_of(connection).commit()


def _or_acting(by: str | None) -> str | None:
    return storable("by", current_actor()["by"]) if by is None else by


def _needs_notes(alias: str) -> bool:
    noting = (model for model in project_tables().connected if any(mender.topic for mender in menders_of(model)))
    return not existing_tables(alias).isdisjoint(map(table_of, noting))


def _implied_settings() -> Iterator[tuple[str, str, object]]:
    if apps.is_installed("django.contrib.auth"):
        yield table_of(get_user_model()), "account", True  # `acting` records a user by its key.
    for table, model in project_tables().models.items():
        if model._meta.label in INDEXES_WITH_TRIGGERS:
            yield table, "triggers", "run"


def _on_commit(alias: str, callback: Callable[[], None]) -> None:
    if connections[alias].in_atomic_block:
        transaction.on_commit(callback, using=alias)
    else:  # Either it is committed, or the caller commits by hand, which Django has no hook for.
        callback()
