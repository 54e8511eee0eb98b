"""Restore a deletion, or a mapped object, in the database that has it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm

from reprieve.errors import NotFound, NotInstalled, UsageError
from reprieve.results import Deletion, Restoration
from reprieve.sqlalchemy.internals import note_restored
from reprieve.sqlalchemy.models import root_table
from reprieve.sqlalchemy.routing import Setup, is_sharded, writing_bind
from reprieve.sqlalchemy.session_trash import SessionTrash
from reprieve.sqlalchemy.states import State, has_other_object, stored_state
from reprieve.sqlalchemy.synchronizing import VerbOutcome, synchronize


def restore_now(setup: Setup, session: orm.Session, target: object, **options: Any) -> Restoration:
    """Flush, then restore a deletion, its id, a list of those, or an object."""
    session.flush()
    roots: list[State] = []
    if isinstance(target, Deletion | int | list | tuple | set):
        deletions = [target] if isinstance(target, Deletion | int) else list(target)
        if not deletions or not all(isinstance(each, Deletion | int) for each in deletions):
            raise UsageError("A list to restore has to have deletions or their ids. Restore objects one by one.")
        trash, *others = (_trash_that_has(setup, session, each) for each in deletions)
        if any(other.connection is not trash.connection for other in others):
            raise UsageError("These deletions are in different databases. Restore those of each by themselves.")
        restoration = trash.verbs.restore(map(_id_of, deletions), **options)
    elif options.pop("together", False):
        raise UsageError("together=True undoes whole deletions. Pass the deletion or its id, and not an object.")
    elif options.pop("background", False):
        raise UsageError("background=True restores whole deletions. Pass the deletion or its id, and not an object.")
    else:
        state = stored_state(target)
        trash = setup.trash_for(session, state)
        keys = trash.stored_keys(state.mapper.primary_key, [state.identity])
        restoration = trash.verbs.restore_row(trash.name(root_table(state.mapper)), keys, **options)
        roots.append(state)
        if not state.persistent and not has_other_object(session, state):
            note_restored(session, state)
            session.refresh(target)
    synchronize(session, [VerbOutcome(trash, restoration, roots)])
    return restoration


def _id_of(target: Deletion | int) -> int | None:
    return target.id if isinstance(target, Deletion) else target


def _trash_that_has(setup: Setup, session: orm.Session, target: Deletion | int) -> SessionTrash:
    """Find the database that has a deletion. Each numbers its own, so an id alone may not tell."""
    if not is_sharded(session):
        found = [setup.trash_on(session, bind) for bind in _binds(setup, session, target)]
        if len(found) > 1:  # If none has it, the first will say so.
            found = [trash for trash in found if _has(trash, target)] or found[:1]
        if len(found) == 1:
            return found[0]
    raise UsageError(
        f"This session uses several databases, and deletion {_id_of(target)} could be in more than one. "
        "Restore one of its objects, or use the Trash of its database."
    )


def _binds(setup: Setup, session: orm.Session, target: Deletion | int) -> list[Any]:
    """Return the binds of the models that a deletion could have started from, or else the session's own."""
    mappers = setup.models.mappers
    if isinstance(target, Deletion):
        name = target.table.rpartition(".")[2]
        mappers = [mapper for mapper in mappers if getattr(mapper.local_table, "name", "") == name] or mappers
    binds = {}
    for mapper in mappers:
        with suppress(sa.exc.UnboundExecutionError):
            bind = setup.bind_for(session, mapper)
            binds[bind.engine.pool] = bind
    return list(binds.values()) or [writing_bind(session)]


def _has(trash: SessionTrash, target: Deletion | int) -> bool:
    with suppress(NotFound, NotInstalled):
        stamp = trash.verbs.deletion(_id_of(target)).stamp
        return not isinstance(target, Deletion) or stamp == target.stamp
    return False
