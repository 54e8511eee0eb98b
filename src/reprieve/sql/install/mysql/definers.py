"""A trigger runs as the account that created it, its definer. Once that is dropped, every write that fires it fails."""

from __future__ import annotations

import sqlalchemy as sa

from reprieve.sql.dialects.mysql.session import changed_settings, error_number
from reprieve.sql.dialects.reflected import PREFIX
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.statements import savepoint
from reprieve.sql.running.context import VerbContext

_NO_SUCH_GRANT = 1141
_NO_SUCH_DEFINER = (1045, 1449)
"""MariaDB gives the first to a user who is not to know which accounts exist."""
_DENIED = 1142


def unusable_definers(context: VerbContext) -> set[str]:
    """Return the definers of reprieve's triggers that are known to be gone, or to have lost the right to run them."""
    reflected = context.schema.reflected
    infos = (*reflected.tables.values(), *reflected.internal.values())
    definers = {each.definer for info in infos for each in info.triggers if each.name.startswith(PREFIX)}
    definers -= {"", run_sql(context.connection, "SELECT CURRENT_USER()").scalar_one()}
    catalog = reflected.internal.get("catalog")
    tried = {trigger.definer for trigger in catalog.triggers} if catalog else set()
    return {each for each in definers if _is_gone(context, each) or (each in tried and _catalog_trigger_fails(context))}


def _is_gone(context: VerbContext, definer: str) -> bool:
    """The server answers only a user who may read the database `mysql`."""
    user, _, host = definer.rpartition("@")
    account = "@".join(map(context.dialect.quote, (user, host) if host else (user,)))  # A role has no host.
    try:
        run_sql(context.connection, f"SHOW GRANTS FOR {account}")
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated:
            raise
        return error_number(error) == _NO_SUCH_GRANT
    return False


def _catalog_trigger_fails(context: VerbContext) -> bool:
    """Fire the one trigger that touches nothing of the application's, and roll that back."""
    loading = f"@{PREFIX}loading"
    insert = f"INSERT INTO {PREFIX}catalog (id, format, revision, contents) VALUES (0, 0, 0, '')"
    try:
        with changed_settings(context, {loading: loading}), savepoint(context.connection, "definer", keep=False):
            run_sql(context.connection, insert)
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated:
            raise
        number = error_number(error)
        return number in _NO_SUCH_DEFINER or (number == _DENIED and "TRIGGER" in str(error.orig))
    return False
