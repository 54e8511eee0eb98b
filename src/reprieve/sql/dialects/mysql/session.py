"""The settings and the errors of a session on MariaDB or MySQL."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import sqlalchemy as sa

from reprieve.sql.dialects.base import Context
from reprieve.sql.dialects.reflected import PREFIX

_DEPTH = f"{PREFIX}changed_settings"
"""How many changes are waiting to be undone on a connection. Each keeps the earlier values under names of its own."""


def setting_statements(settings: Mapping[str, str], tag: object) -> tuple[str, str]:
    """Return a statement that changes session variables, and one that puts them back. `tag` names their copies."""
    saved = {name: f"@{PREFIX}was_{tag}_{name.lstrip('@')}" for name in settings}
    changes = [*(f"{saved[name]} = {name}" for name in saved), *(f"{n} = {v}" for n, v in settings.items() if n != v)]
    return f"SET {', '.join(changes)}", f"SET {', '.join(f'{name} = {was}' for name, was in saved.items())}"


@contextmanager
def changed_settings(context: Context, settings: Mapping[str, str]) -> Iterator[None]:
    """Change session variables for a while. No rollback would put them back."""
    notes = context.connection.info
    depth = notes.get(_DEPTH, 0)
    change, undo = setting_statements(settings, depth)
    context.sender.command(change)
    notes[_DEPTH] = depth + 1
    try:
        yield
    finally:
        notes[_DEPTH] = depth
        if not context.connection.invalidated:
            context.sender.command(undo)


def error_number(error: sa.exc.DBAPIError) -> object:
    return error.orig.args[0] if error.orig and error.orig.args else None
