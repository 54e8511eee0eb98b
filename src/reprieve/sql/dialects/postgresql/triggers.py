"""The application's triggers: finding out what they write, and switching them off for a few statements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from reprieve.sql.dialects.postgresql.reflection import EVENTS, INTERNAL_SCHEMA, IS_OUR_TRIGGER, root_of
from reprieve.sql.dialects.reflected import PREFIX, TableInfo
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.trigger_source import only_reads

KEEPING_VALUES = "reprieve.keeping_values"
"""While this setting is on, reprieve's triggers undo what the application's do to a row that is updated."""
_LOCK_TIMEOUT = "200ms"
"""How long the application's writes can be kept queueing behind a wait to switch triggers off."""
_TABLES = """SELECT t FROM unnest('{{{oids}}}'::oid[]) t
UNION SELECT relid FROM unnest('{{{oids}}}'::oid[]) t, pg_partition_tree(t)"""
_TRIGGERS = f"""SELECT tgrelid::regclass::text, quote_ident(tgname), tgenabled = 'A' FROM pg_trigger
WHERE tgrelid IN ({{tables}}) AND NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgtype & {{bit}} <> 0
AND NOT {IS_OUR_TRIGGER}"""
_AS_REPLICA = f"""SELECT set_config('session_replication_role', 'replica', true)
WHERE current_setting('is_superuser')::boolean AND current_setting('session_replication_role') = 'origin'
AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class IN ({{tables}})) AND NOT EXISTS (
    SELECT FROM pg_trigger WHERE tgrelid IN ({{tables}}) AND NOT tgisinternal AND tgtype & {{bit}} <> 0
    AND NOT {IS_OUR_TRIGGER})"""
_DEFERRABLE = """SELECT DISTINCT format('%s.%I', connamespace::regnamespace, conname), condeferred FROM pg_constraint
WHERE condeferrable AND (conrelid IN ({tables}) OR confrelid IN ({tables}))"""
_FUNCTIONS = f"""SELECT tgname::text, lanname::text, prosrc
FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid JOIN pg_language l ON l.oid = prolang
WHERE NOT tgisinternal AND {root_of("tgrelid")} = {{oid}}"""
_OWN_ROW_ONLY = (
    "insert_username",
    "moddatetime",
    "suppress_redundant_updates_trigger",
    "tsvector_update_trigger_bycolumn",
    "tsvector_update_trigger_byid",
)
"""The compiled trigger functions that come with PostgreSQL and write nothing else."""
# The statistics of the current transaction also count large objects.
# A deferred trigger has not run yet when the statement ends.
_WRITTEN = f"""SELECT sum(pg_stat_get_xact_tuples_inserted(c.oid) + pg_stat_get_xact_tuples_updated(c.oid)
    + pg_stat_get_xact_tuples_deleted(c.oid))::bigint
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE relkind = 'r' AND nspname <> '{INTERNAL_SCHEMA}' AND current_setting('track_counts')::boolean AND NOT EXISTS (
    SELECT FROM pg_trigger WHERE tgdeferrable AND NOT tgisinternal AND NOT starts_with(tgname, '{PREFIX}')
    AND {root_of("tgrelid")} IN ({{oids}}))"""


def writing_triggers(connection: sa.Connection, info: TableInfo, event: str) -> list[str]:
    writing = {
        name
        for name, language, source in run_sql(connection, _FUNCTIONS.format(oid=info.oid))
        if not (only_reads(source) if language == "plpgsql" else source in _OWN_ROW_ONLY)
    }
    return sorted(writing & {trigger.name for trigger in info.user_triggers(event)})


def rows_written(connection: sa.Connection, infos: Sequence[TableInfo]) -> int | None:
    return run_sql(connection, _WRITTEN.format(oids=", ".join(str(info.oid) for info in infos))).scalar()


def needs_no_lock(connection: sa.Connection, info: TableInfo, event: str) -> bool:
    """Tell whether this user can switch a table's triggers off by a setting, which blocks no other writer."""
    triggers = _TRIGGERS.format(tables=_TABLES.format(oids=info.oid), bit=EVENTS[event])
    query = f"SELECT current_setting('is_superuser')::boolean AND NOT EXISTS ({triggers} AND tgenabled = 'A')"
    return bool(run_sql(connection, query).scalar())


@contextmanager
def foreign_keys_off(connection: sa.Connection, infos: Sequence[TableInfo]) -> Iterator[None]:
    """Switch off the triggers that enforce foreign keys, if this user can and no other DELETE trigger would notice."""
    tables = _TABLES.format(oids=",".join(str(info.oid) for info in infos))
    switched = run_sql(connection, _AS_REPLICA.format(tables=tables, bit=EVENTS["DELETE"])).first()
    yield  # A rollback undoes the setting.
    if switched:
        run_sql(connection, "SET LOCAL session_replication_role = origin")


@contextmanager
def keeping_values(connection: sa.Connection) -> Iterator[None]:
    run_sql(connection, f"SET LOCAL {KEEPING_VALUES} = 'on'")
    yield
    run_sql(connection, f"SET LOCAL {KEEPING_VALUES} = ''")


@contextmanager
def triggers_off(connection: sa.Connection, infos: Sequence[TableInfo], event: str, alone: bool) -> Iterator[None]:
    """If the block raises, the rollback switches them on again."""
    tables = _TABLES.format(oids=",".join(str(info.oid) for info in infos))
    settings = "SELECT current_setting('lock_timeout'), current_setting('session_replication_role')"
    timeout, role = run_sql(connection, settings).one()
    if alone and needs_no_lock(connection, infos[0], event):
        before = ["SET LOCAL session_replication_role = replica"]
        after = [f"SET LOCAL session_replication_role = {role}"]
    else:
        triggers = run_sql(connection, _TRIGGERS.format(tables=tables, bit=EVENTS[event])).all()
        # ALTER TABLE refuses a table that has deferred checks waiting.
        constraints = run_sql(connection, _DEFERRABLE.format(tables=tables)).all()
        check = [f"SET CONSTRAINTS {name} IMMEDIATE" for name, _ in constraints]
        defer = [f"SET CONSTRAINTS {name} DEFERRED" for name, deferred in constraints if deferred]
        disable = (f"ALTER TABLE ONLY {table} DISABLE TRIGGER {name}" for table, name, _ in triggers)
        brief, as_before = (f"SET LOCAL lock_timeout = '{each}'" for each in (_LOCK_TIMEOUT, timeout))
        before = [*check, brief, *disable, as_before, *defer]
        enable = (
            f"ALTER TABLE ONLY {table} ENABLE {'ALWAYS ' * always}TRIGGER {name}" for table, name, always in triggers
        )
        after = [*check, *enable, *defer]
    for statement in before:
        run_sql(connection, statement)
    yield
    for statement in after:
        run_sql(connection, statement)
