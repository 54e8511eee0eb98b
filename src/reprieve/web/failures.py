"""Errors as a browser or an API client gets them: with a status, and with nothing in them that it may not see."""

from __future__ import annotations

import logging
from itertools import compress

from reprieve import errors
from reprieve.core import wording
from reprieve.errors import ReprieveError
from reprieve.sql.verbs.restore.wanted import Unfinished
from reprieve.web.access import Forbidden, NotSignedIn, OutOfScope
from reprieve.web.service import ConsoleService

log = logging.getLogger("reprieve.web")

_STATUSES: dict[type[ReprieveError], int] = {
    NotSignedIn: 401,
    Forbidden: 403,
    errors.NotFound: 404,
    errors.UnknownTable: 404,
    errors.ConfigError: 500,
    errors.UsageError: 400,
    errors.NotInstalled: 503,
    errors.Refused: 409,
    errors.Contention: 503,
    errors.Unreachable: 503,
    ReprieveError: 500,
}


def status_of(error: ReprieveError) -> int:
    return next(status for kind, status in _STATUSES.items() if isinstance(error, kind))


def redacted(error: ReprieveError, service: ConsoleService | None) -> ReprieveError:
    """Rebuild an error whose message or attributes can quote a secret, or tell a tenant of other tables."""
    status = status_of(error)
    concealed = status not in (401, 403) and (
        service is None or (service.scope is not None and (status >= 500 or isinstance(error, errors.Unsupported)))
    )
    if status >= 500 or concealed:
        log.error("%s", error, exc_info=error if isinstance(error, errors.HookFailed) else None)
    if isinstance(error, errors.HookFailed):
        return errors.HookFailed("The change was made, but a hook then failed. The server's log has the details.", None)
    if concealed and isinstance(error, errors.Contention):
        return errors.Contention("Another transaction was using these rows, so nothing was changed. Try again.")
    if concealed:
        return ReprieveError("That failed. The server's log has the details.")
    shown = error if service is None else _masked(error, service)
    if isinstance(error, errors.RestoreRefused) and isinstance(shown, errors.RestoreRefused):
        shown.partial_helps = error.partial_helps
    return shown


def _masked(error: ReprieveError, service: ConsoleService) -> ReprieveError:
    if isinstance(error, errors.Blocked):
        return errors.Blocked(service.masks.plan(error.plan))
    if isinstance(error, Unfinished):
        own = service.visible_deletions([error.deletion.id or 0])
        return Unfinished(own[0]) if own else OutOfScope()
    if isinstance(error, errors.AmbiguousKey):
        return errors.AmbiguousKey('Several rows have had this key. Pass pick: a deletion\'s id, or "current".')
    if isinstance(error, errors.OnHold):
        held = [each.id for each in service.visible_deletions(error.deletions) if each.id]
        seen = compress(error.rows, service.visible_refs(error.rows))
        if not (rows := [service.masks.ref(row) for row in seen]) and not held:
            return OutOfScope()
        named = wording.listed([*([wording.deletions_named(held)] if held else []), *rows])
        return errors.OnHold(f"Some of these rows are on legal hold. Release {named} first.", held, rows)
    if isinstance(error, errors.Conflict):
        return errors.Conflict(
            service.masks.ref(error.row), service.masks.ref(error.rival), error.columns, error.rival_deleted
        )
    if isinstance(error, errors.ParentGone):
        row = service.masks.ref(error.row)
        remedy = "Pass partial to restore the rest." if error.partial_helps else "Erase it, or leave it to be purged."
        return errors.ParentGone(f"A row that {row} refers to is gone for good. {remedy}", row, error.parent_table)
    if isinstance(error, errors.ParentDeleted):
        first = wording.deletions_named(error.deletions) if error.deletions else "their parent"
        message = f"These rows belong to one that is still deleted. Restore {first} first, or pass with_parents."
        return errors.ParentDeleted(message, error.deletions)
    return error
