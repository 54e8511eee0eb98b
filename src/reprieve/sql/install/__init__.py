"""Bring reprieve's objects into line with the schema. Each step is found by comparing, so any run can be repeated."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import sqlalchemy as sa

from reprieve.config import Config
from reprieve.requests import InstallRequest
from reprieve.results import Installation
from reprieve.sql.dialects.enforcer import Enforcer, Plan
from reprieve.sql.install.failures import blame
from reprieve.sql.install.planning import plan_install
from reprieve.sql.install.removal import plan_removal
from reprieve.sql.install.suspension import plan_suspension
from reprieve.sql.install.target import Target
from reprieve.sql.transactions import joined_transaction, own_transaction
from reprieve.sql.work import Work

if TYPE_CHECKING:
    from reprieve.sql.backend import SqlBackend


def install(backend: SqlBackend, request: InstallRequest) -> Installation:
    if request.suspend:
        plan = partial(plan_suspension, typed=request.tables)
        return change_structure(_unconfigured(backend), plan, request.dry_run, request.may_commit)
    return change_structure(
        backend, lambda enforcer: plan_install(Target(enforcer, request)), request.dry_run, request.may_commit
    )


def uninstall(backend: SqlBackend, dry_run: bool, may_commit: bool = False) -> Installation:
    return change_structure(_unconfigured(backend), plan_removal, dry_run, may_commit)


def _unconfigured(backend: SqlBackend) -> SqlBackend:
    """Taking things down needs no config, and the config may be for the schema that a migration is about to make."""
    plain = copy.copy(backend)
    plain.config = Config()
    return plain


def change_structure(
    backend: SqlBackend, plan: Callable[[Enforcer], Plan], dry_run: bool, may_commit: bool
) -> Installation:
    """Plan without taking any lock, and only if there is something to do, plan again with other installs kept out."""
    joined = backend.caller is not None
    try:
        with backend.connect() as connection:
            may_commit = may_commit or (joined and not backend.dialect.in_transaction(connection))

            def look() -> Enforcer:
                return Enforcer.of(Work(connection, backend.read_schema(connection), write=False, joined=joined))

            with (joined_transaction if joined else own_transaction)(backend.dialect, connection, False):
                enforcer = look()
                final = plan(enforcer)
            if final.steps and not dry_run:
                try:
                    final = enforcer.apply(final, lambda: plan(look()), may_commit, backend.sleep)
                except sa.exc.DBAPIError as error:
                    if failure := blame(backend.dialect, final.steps, error):
                        raise failure from error
                    raise
            return Installation(tuple(final.steps), enforcer.script(final), dry_run)
    finally:
        backend.forget_schema()
