"""The tables and rows that grants and row security hide from the connected role."""

from __future__ import annotations

from collections.abc import Sequence

from reprieve.sql.dialects.base import Context
from reprieve.sql.dialects.postgresql.reflection import INTERNAL_SCHEMA
from reprieve.sql.dialects.reflected import PREFIX, TableInfo
from reprieve.sql.dialects.sending import run_sql

ENTRIES_WITHIN = "entries_within"
"""The stem of a function that tells whether the ledger names only the tables that it is given, and no row is held."""
ENTRIES_WITHIN_BODY = f"""BEGIN
RETURN NOT EXISTS (SELECT FROM {INTERNAL_SCHEMA}.deletions
    WHERE root_table <> ALL ($1) OR counts::jsonb - $1 <> '{{}}')
    AND NOT EXISTS (SELECT FROM {INTERNAL_SCHEMA}.holds WHERE deletion IS NULL AND released_at IS NULL);
END"""

_FUNCTION = f"""SELECT format('{INTERNAL_SCHEMA}.%I', proname) FROM pg_proc
WHERE pronamespace = '{INTERNAL_SCHEMA}'::regnamespace AND starts_with(proname, '{PREFIX}{ENTRIES_WITHIN}')"""


def unreadable_tables(context: Context) -> set[str]:
    """Return the installed tables that the role has no right to read in full."""
    return _installed_where(
        context, "NOT (has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE'))"
    )


def filtered_tables(context: Context, infos: Sequence[TableInfo]) -> list[TableInfo]:
    # An event trigger may have given one of reprieve's tables row security since the schema was read.
    candidates = {info.oid: info for info in infos if info.has_row_security or info.schema == INTERNAL_SCHEMA}
    if not candidates:
        return []
    oids = ",".join(map(str, candidates))
    active = f"SELECT id::bigint FROM unnest('{{{oids}}}'::oid[]) t (id) WHERE row_security_active(id)"
    found = [candidates[oid] for oid in run_sql(context.connection, active).scalars()]
    if any(info.schema == INTERNAL_SCHEMA for info in found) and _sees_whole_ledger(context):
        return [info for info in found if info.schema != INTERNAL_SCHEMA]
    return found


def _sees_whole_ledger(context: Context) -> bool:
    """Tell whether the ledger's row policy hides no entry from the role."""
    if _installed_where(context, "row_security_active(oid)"):
        return False
    if not (unreadable := unreadable_tables(context)):
        return True
    function = run_sql(context.connection, _FUNCTION).scalar()
    names = ", ".join(context.dialect.literal(each.name) for each in context.installed if each.name not in unreadable)
    return bool(function and run_sql(context.connection, f"SELECT {function}(ARRAY[{names}]::text[])").scalar())


def _installed_where(context: Context, condition: str) -> set[str]:
    names = {info.oid: info.name for info in context.installed}
    query = f"SELECT oid::bigint FROM pg_class WHERE oid = ANY ('{{{','.join(map(str, names))}}}') AND {condition}"
    return {names[oid] for oid in run_sql(context.connection, query).scalars()}
