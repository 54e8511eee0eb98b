"""Bring reprieve's objects into line with the schema. Each step is found by comparing, so any run can be repeated."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reprieve.errors import Unsupported
from reprieve.requests import InstallRequest
from reprieve.results import Installation, Step
from reprieve.sql.dialects.base import run_sql
from reprieve.sql.install.bookkeeping import create_bookkeeping, save_catalog
from reprieve.sql.install.markers import marker_steps
from reprieve.sql.install.target import Target
from reprieve.sql.install.trash_tables import trash_steps
from reprieve.sql.work import Work

if TYPE_CHECKING:
    from reprieve.sql.backend import SqlBackend


def plan(work: Work, request: InstallRequest) -> list[Step]:
    """List the steps, reading but not writing. The catalog comes last, since it says that the rest is there."""
    target = Target(work, request)
    steps = [*create_bookkeeping(work), *target.rename_steps, *marker_steps(target), *trash_steps(target)]
    return [*steps, *save_catalog(target, changed=bool(steps))]


def install(backend: SqlBackend, request: InstallRequest) -> Installation:
    def run(work: Work) -> Installation:
        steps = plan(work, request)
        statements = [statement for step in steps for statement in step.statements]
        if statements and not request.dry_run:
            if work.joined and not request.may_commit and not work.dialect.supports_transactional_ddl:
                raise Unsupported(
                    "Installing would commit your transaction on this database. Call install() without using()."
                )
            for statement in statements:
                run_sql(work.connection, statement)
        return Installation(tuple(steps), work.dialect.script(statements), request.dry_run)

    backend.forget_schema()
    try:
        return backend.run(run, write=not request.dry_run, installed=False)
    finally:
        backend.forget_schema()
