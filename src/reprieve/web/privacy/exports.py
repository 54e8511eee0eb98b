"""What is held about a person, as a download."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import IO

from starlette.responses import Response, StreamingResponse

from reprieve.errors import NotFound
from reprieve.results import Export, Plan
from reprieve.web.access import Action, OutOfScope
from reprieve.web.background.service import is_large
from reprieve.web.failures import log
from reprieve.web.service import ConsoleService, row_not_found
from reprieve.web.targets import RowToErase

_CHUNK = 256 * 1024


def preview(service: ConsoleService, target: RowToErase) -> tuple[Plan, Export | None]:
    """Return the plan of the same row's erase and, unless that is blocked or large, what the export would have."""
    plan = _plan(service, target)
    if (plan.blockers and not target.cascade) or is_large(plan.counts, plan.kept):
        return plan, None
    with tempfile.TemporaryFile() as file:
        return plan, _write(service, target, file)


def download(service: ConsoleService, target: RowToErase) -> Response:
    """Write the zip to a file with no name, and stream that.

    So a slow browser keeps no transaction open, and a failure is an error and never a file that is cut short.
    """
    service.require(Action.EXPORT)
    if service.scope is not None:
        _plan(service, target)
    with ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile())
        export = _write(service, target, file)
        table = service.graph.table(target.table).name
        on_failure.pop_all()
    log.info("%r exported a row of %s: %s", service.grant.actor, table, export.counts)
    # A key or a label can be personal, and a file's name outlasts the file in a browser's history.
    name = "-".join([*re.findall(r"\w+", table, re.ASCII), "export.zip"])
    headers = {
        "Content-Disposition": f'attachment; filename="{name}"',
        "Content-Length": str(file.seek(0, os.SEEK_END)),
    }
    return StreamingResponse(_read(file), media_type="application/zip", headers=headers)


def _plan(service: ConsoleService, target: RowToErase) -> Plan:
    service.require(Action.EXPORT)
    plan = service.plan_of_erase(target)
    # With `cascade` an export goes on past what blocks an erase, where nothing has checked whose the rows are.
    if service.scope is not None and plan.blockers and target.cascade:
        raise OutOfScope
    return plan


def _write(service: ConsoleService, target: RowToErase, file: IO[bytes]) -> Export:
    table, key = service.table_and_key(target.table, target.key)
    try:
        export = service.trash.export(table.name, key, out=file, **service.erase_options(target))
    except NotFound:  # Its message lists the other rows that have had the key.
        raise row_not_found(table, key) from None
    # A tenant is never shown the rows of a table with no scope column.
    if service.scope is not None and not export.counts.keys() <= service.graph.tables.keys():
        raise OutOfScope
    return export


def _read(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, _CHUNK), b"")
