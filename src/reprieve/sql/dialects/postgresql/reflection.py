"""Read PostgreSQL's catalogs. A partitioned table stands for all of its partitions."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

import sqlalchemy as sa

from reprieve.sql.dialects.reflected import (
    LIVE_ONLY_COMMENT,
    PREFIX,
    Column,
    ForeignKey,
    Index,
    Kind,
    ReflectedSchema,
    TableInfo,
    Trigger,
)
from reprieve.sql.dialects.sending import run_sql

INTERNAL_SCHEMA = "reprieve"
DEFAULT_SCHEMA = "public"
FIRST, LAST = "!", "~"
"""Triggers fire in the order of their names, so one of these goes before the name of a few of reprieve's."""
IS_OUR_TRIGGER = f"starts_with(ltrim(tgname, '{FIRST}{LAST}'), '{PREFIX}')"

NAME = f"CASE n.nspname WHEN '{DEFAULT_SCHEMA}' THEN c.relname::text ELSE n.nspname || '.' || c.relname END"
TABLES = """pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'"""

_TABLES = f"""
SELECT c.oid::bigint, {NAME}, n.nspname::text, c.relname::text, c.relkind = 'p', c.relrowsecurity OR c.relhasrules,
       c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid), c.relrowsecurity,
       pg_has_role(c.relowner, 'USAGE'), has_any_column_privilege(c.oid, 'SELECT'), has_schema_privilege(n.oid, 'USAGE')
FROM {TABLES}
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
ORDER BY 2"""


def columns_query(tables: str) -> str:
    """Select each column of some tables: its table's oid, and then what `read_column` takes.

    A domain is replaced by its base type: the trash must not enforce the domain's constraints on old rows.
    Nothing is looked up by its name, which fails in a schema that the user may not use.
    """
    return f"""
WITH RECURSIVE domains (id, base, typmod, required) AS (
    SELECT d.oid, d.typbasetype, d.typtypmod, d.typnotnull
    FROM pg_type d JOIN pg_type b ON b.oid = d.typbasetype WHERE d.typtype = 'd' AND b.typtype <> 'd'
    UNION ALL SELECT d.oid, base, typmod, required OR d.typnotnull
    FROM domains JOIN pg_type d ON d.typbasetype = id AND d.typtype = 'd')
SELECT a.attrelid::bigint, a.attname::text, format_type(b.oid, m.typmod), format_type(b.oid, -1), b.typname::text,
       b.typcategory::text, m.typmod, NOT (a.attnotnull OR d.required IS TRUE),
       CASE WHEN a.attcollation <> b.typcollation THEN
           (SELECT concat(nullif(collnamespace::regnamespace::text, 'pg_catalog') || '.', quote_ident(collname))
            FROM pg_collation WHERE oid = a.attcollation) END,
       CASE WHEN a.attidentity <> '' THEN
                (SELECT format('nextval(%L)', s.relnamespace::regnamespace || '.' || quote_ident(s.relname))
                 FROM pg_depend JOIN pg_class s ON classid = s.tableoid AND objid = s.oid AND s.relkind = 'S'
                 WHERE refclassid = s.tableoid AND (refobjid, refobjsubid, deptype) = (a.attrelid, a.attnum, 'i'))
            WHEN a.atthasdef AND a.attgenerated = '' THEN
                (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                 WHERE adrelid = a.attrelid AND adnum = a.attnum) END,
       a.attgenerated <> '', a.attidentity = 'a',
       CASE WHEN b.typnamespace <> 'pg_catalog'::regnamespace THEN
           (SELECT format('OPERATOR(%s.=)', min(oprnamespace)::regnamespace) FROM pg_operator
            WHERE oprname = '=' AND oprleft = b.oid AND oprright = b.oid HAVING count(*) > 0) END,
       CASE WHEN e.typnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
                 AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = e.tableoid AND objid = e.oid AND deptype = 'e')
            THEN format('%s.%I%s', e.typnamespace::regnamespace, e.typname, CASE WHEN e.oid <> b.oid THEN '[]' END) END,
       CASE WHEN a.attgenerated = 'v' THEN
           (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum) END
FROM pg_attribute a
LEFT JOIN domains d ON d.id = a.atttypid
JOIN pg_type b ON b.oid = coalesce(d.base, a.atttypid)
JOIN pg_type e ON e.oid = CASE WHEN b.typcategory = 'A' AND b.typelem <> 0 THEN b.typelem ELSE b.oid END,
LATERAL (SELECT coalesce(d.typmod, a.atttypmod)) m (typmod)
WHERE a.attnum > 0 AND NOT a.attisdropped AND a.attrelid IN ({tables})
ORDER BY a.attrelid, a.attnum"""


# UNIQUE with WITHOUT OVERLAPS is an exclusion constraint by another name.
_INDEXES = f"""
SELECT i.indrelid::bigint, x.relname::text,
       (SELECT json_agg(json_build_array(
                   (SELECT attname FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = u.number),
                   pg_get_indexdef(i.indexrelid, k::int, false)) ORDER BY k)
        FROM unnest(i.indkey::int2[]) WITH ORDINALITY u (number, k) WHERE k <= i.indnkeyatts)::text,
       i.indisprimary OR i.indisunique AND NOT i.indisexclusion, i.indisprimary,
       pg_get_expr(i.indpred, i.indrelid), NOT i.indimmediate, i.indisvalid,
       EXISTS (SELECT FROM pg_constraint WHERE conrelid = i.indrelid AND conindid = i.indexrelid AND contype <> 'f'),
       pg_get_indexdef(i.indexrelid), i.indisreplident,
       CASE WHEN i.indisunique AND i.indpred IS NOT NULL THEN obj_description(i.indexrelid, 'pg_class') END
FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
WHERE i.indrelid IN (SELECT c.oid FROM {TABLES})
ORDER BY x.relname"""


def column_names(table: str, numbers: str) -> str:
    """Give the names of some columns of a table, as the text of a JSON array."""
    return f"""(SELECT coalesce(json_agg(attname ORDER BY place), '[]')
                FROM unnest({numbers}) WITH ORDINALITY u (number, place)
                JOIN pg_attribute ON attrelid = {table} AND attnum = number)::text"""


def root_of(table: str) -> str:
    """Give the oid of a table, or of the partitioned table that it is part of."""
    return f"coalesce(pg_partition_root({table})::oid, {table})::bigint"


def _foreign_keys(version: tuple[Any, ...]) -> str:
    cleared = "confdelsetcols" if version >= (15,) else "NULL::smallint[]"
    enforced, period = ("conenforced", "conperiod") if version >= (18,) else ("true", "false")
    return f"""
SELECT {root_of("conrelid")}, {root_of("confrelid")}, conname::text, {column_names("conrelid", "conkey")},
       {column_names("confrelid", "confkey")}, {column_names("conrelid", cleared)}, confdeltype::text, condeferrable,
       convalidated AND conrelid::bigint = {root_of("conrelid")}, confupdtype = 'c', {enforced}, {period}
FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY conname"""


CHECKS = r"""
WITH RECURSIVE types (name, id) AS (
    SELECT attname, atttypid FROM pg_attribute WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped
    UNION ALL SELECT name, typbasetype FROM types JOIN pg_type t ON t.oid = id AND typtype = 'd')
SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint WHERE contype = 'c' AND conrelid = {oid}
UNION ALL SELECT regexp_replace(pg_get_expr(conbin, 0), '\mVALUE\M', quote_ident(name), 'g')
FROM types JOIN pg_constraint ON contype = 'c' AND contypid = id"""

_TRIGGERS = f"""
SELECT {root_of("tgrelid")},
       CASE WHEN {IS_OUR_TRIGGER} THEN ltrim(tgname, '{FIRST}{LAST}') ELSE tgname::text END, tgtype::int
FROM pg_trigger WHERE NOT tgisinternal AND tgparentid = 0 AND tgenabled IN ('O', 'A') ORDER BY tgname"""


def identity_of(oid: str) -> str:
    """An oid can be given again after a dump is loaded, but not together with the transaction that made the table."""
    return f"concat({oid}, ':', (SELECT xmin FROM pg_attribute WHERE attrelid = {oid} AND attname = 'ctid'))"


TABLE_IDENTITY = f"""json_build_array(
        {identity_of("c.oid")},
        c.relfilenode::bigint + CASE WHEN c.relkind = 'r' THEN 0 ELSE (
            SELECT coalesce(sum(relfilenode::bigint), 0)
            FROM pg_partition_tree(c.oid) JOIN pg_class ON oid = relid) END,
        (SELECT coalesce(json_object_agg(a.attname, json_build_array(
            a.attnum, a.xmin::text,
            hashtext(concat(a.attname, a.atttypid, a.atttypmod, a.attcollation, a.attnotnull, a.atthasmissing, a.attacl,
                a.attidentity, CASE WHEN a.atthasdef THEN (
                    SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                    WHERE adrelid = c.oid AND adnum = a.attnum) END)),
            CASE WHEN a.atttypid >= 16384 THEN (
                SELECT json_object_agg(id, part) FROM pg_type t JOIN pg_type b
                    ON b.oid = CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END
                JOIN pg_type e
                    ON e.oid = CASE WHEN b.typcategory = 'A' AND b.typelem <> 0 THEN b.typelem ELSE b.oid END,
                LATERAL (
                    SELECT oid::text, enumlabel::text FROM pg_enum WHERE enumtypid = e.oid
                    UNION ALL SELECT 'form', concat(
                        e.typtype, b.typcategory, (SELECT rngsubtype FROM pg_range WHERE rngtypid = e.oid),
                        (SELECT string_agg(atttypid::text, ',' ORDER BY attnum) FROM pg_attribute
                         WHERE attrelid = e.typrelid AND attnum > 0 AND NOT attisdropped))
                ) parts (id, part) WHERE t.oid = a.atttypid) END,
            array_to_string(a.attmissingval, ''))), '{{}}')
         FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped))"""
"""Of the table `c`, as `TableIdentity` has it."""
IDENTITIES = f"""(
SELECT json_object_agg({NAME}, {TABLE_IDENTITY})::text
FROM {TABLES}
  AND (n.nspname <> 'reprieve' OR c.relname = 'catalog'))"""

_ACTIONS = {"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}
EVENTS = {"INSERT": 4, "DELETE": 8, "UPDATE": 16}
"""The bits of `pg_trigger.tgtype`."""
_CATEGORIES = {"S": Kind.TEXT, "N": Kind.NUMBER, "B": Kind.BOOLEAN}
_KINDS = {
    **dict.fromkeys(("int2", "int4", "int8"), Kind.INTEGER),
    **dict.fromkeys(("timestamp", "timestamptz"), Kind.TIMESTAMP),
    "uuid": Kind.UUID,
    "bytea": Kind.BYTES,
    "date": Kind.DATE,
}
_INHERITED = "other tables inherit from it, and their rows would come back in the wrong table. Use partitions instead"
_PERIOD = (
    "the foreign key {key} of {child} refers to it by a PERIOD, which reprieve cannot follow. "
    "Delete its rows with SQL, or drop that key"
)


def reflect(connection: sa.Connection) -> ReflectedSchema:
    # On a wide schema the planner would have these queries compiled, which takes ten times as long as running them.
    settings = "SELECT current_schema()::text, current_setting('jit'), set_config('jit', 'off', true)"
    current, jit, _ = run_sql(connection, settings).one()
    reflected = _read(connection, current)
    reflected.identities = run_sql(connection, f"SELECT {IDENTITIES}").scalar()
    run_sql(connection, f"SELECT set_config('jit', '{jit}', true)")
    return reflected


def read_column(row: Any) -> Column:
    name, spelling, cast, base, category, typmod, *properties, equals, custom_type, virtual = row
    kind = _KINDS.get(base) or _CATEGORIES.get(category, Kind.OTHER)
    column = Column(name, spelling, kind, *properties)
    column.zoned, column.microseconds = base == "timestamptz", kind is Kind.TIMESTAMP and typmod in (-1, 6)
    column.custom_type, column.virtual = custom_type, virtual
    column.cast = f"text::{cast}" if category == "E" else cast
    column.equals, column.single_precision = equals or "=", base == "float4"
    return column


def _read(connection: sa.Connection, current: str | None) -> ReflectedSchema:
    reflected = ReflectedSchema(default_schema=DEFAULT_SCHEMA, current_schema=current)
    infos: dict[int, TableInfo] = {}
    for oid, name, schema, table, partitioned, has_policy_or_rule, inherited, secured, *rights in run_sql(
        connection, _TABLES
    ):
        internal = schema == INTERNAL_SCHEMA
        info = infos[oid] = TableInfo(
            table if internal else name,
            schema,
            table,
            partitioned=partitioned,
            has_policy_or_rule=has_policy_or_rule,
            oid=oid,
        )
        info.has_row_security, info.unsupported = secured, _INHERITED if inherited else None
        owned, selectable, usable = rights
        info.owned, info.readable = owned and usable, selectable and usable
        (reflected.internal if internal else reflected.tables)[info.name] = info

    def rows(query: str) -> list[tuple[TableInfo, Any]]:
        return [(infos[row[0]], row[1:]) for row in run_sql(connection, query) if row[0] in infos]

    for info, row in rows(columns_query(f"SELECT c.oid FROM {TABLES}")):
        info.columns[row[0]] = read_column(row)
    for info, (name, parts, *properties, replica_identity, comment) in rows(_INDEXES):
        columns, expressions = zip(*json.loads(parts), strict=True)
        index = Index(name, columns, expressions, *properties)
        index.nulls_distinct = "NULLS NOT DISTINCT" not in (index.definition or "")
        index.replica_identity, index.live_only = replica_identity, (comment or "").startswith(LIVE_ONLY_COMMENT)
        info.indexes.append(index)
    seen: Counter[object] = Counter()
    for info, (parent, name, *lists, action, deferrable, validated, follows, enforced, period) in rows(
        _foreign_keys(connection.dialect.server_version_info or ())
    ):
        columns, parent_columns, cleared = (tuple(json.loads(names)) for names in lists)
        seen[identity := (info.oid, columns, parent, action, enforced)] += 1
        if parent in infos and period:  # A child may have several parents, and its values equal none of theirs.
            infos[parent].unsupported = _PERIOD.format(key=name, child=info.name)
        elif parent in infos and seen[identity] == 1:
            key = ForeignKey(name, columns, infos[parent].name, parent_columns, _ACTIONS[action], cleared)
            key.deferrable, key.validated, key.follows_updates = deferrable, validated, follows
            (info.foreign_keys if enforced else info.unenforced_keys).append(key)
    for info, (name, bits) in rows(_TRIGGERS):
        events = frozenset(event for event, bit in EVENTS.items() if bits & bit)
        info.triggers.append(Trigger(name, events))
    return reflected
