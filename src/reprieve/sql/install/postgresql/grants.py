"""Give each trash table the grants of its table, and row security where a grant cannot do the job.

One query compares the two and returns the statements that are needed. `install` runs it, and so does an event trigger
whenever a grant changes. It reads only system catalogs, since the event trigger has a superuser's rights.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from reprieve.config import TrashAccess
from reprieve.core.wording import listed
from reprieve.errors import Refused
from reprieve.results import Step
from reprieve.sql.dialects.postgresql.reflection import INTERNAL_SCHEMA
from reprieve.sql.dialects.reflected import PREFIX
from reprieve.sql.install.installer import Installer
from reprieve.sql.install.migrations.unfiled import SHAPES, UNFILED
from reprieve.sql.install.postgresql.guards import DEFERRED_CHECKS
from reprieve.sql.install.postgresql.publications import ROW_ID
from reprieve.sql.install.postgresql.trigger_sql import dollar_quoted
from reprieve.sql.schema.places import LINK, MOVE, PIN, STAMP_COLUMN
from reprieve.sql.schema.reading import Schema

ACCESS_POLICY = f"{PREFIX}gate"
"""Begins the name of the policy on each of reprieve's tables. Its comment names the application's table, if any."""
BOOKKEEPING = f"'^({STAMP_COLUMN}|{MOVE}|{ROW_ID}|{LINK}|{PIN}(_[0-9]+)?)$'"
"""Matches the columns of a trash table or of unlink records that hold no value of the application's."""
CHANGING_RIGHTS = "'reprieve.changing_rights'"
"""A setting that keeps the event triggers from acting on our own statements."""

LEDGER_WRITERS = f"""SELECT rolname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
aclexplode(relacl) a LEFT JOIN pg_roles r ON r.oid = a.grantee
WHERE nspname = '{INTERNAL_SCHEMA}' AND relname = 'deletions' AND privilege_type = 'INSERT' AND grantee <> relowner"""
_WRITES = "('INSERT', 'UPDATE', 'DELETE')"
_QUOTED = """concat('"', replace(n.nspname, '"', '""'), '"."', replace(c.relname, '"', '""'), '"')"""

# reprieve's tables, each with the application's table that it serves as trash.
# `live` is NULL for the ledger and its like, and once a table is gone.
INTERNAL_TABLES_QUERY = f"""SELECT o.oid, o.relname, o.relowner, o.relacl, o.relrowsecurity, p.polpermissive,
           d.description IS NULL AS shared, l.oid AS live, l.relrowsecurity AS live_secured,
           l.relnamespace AS live_schema, l.acl AS live_acl
    FROM pg_class o JOIN pg_policy p ON p.polrelid = o.oid AND starts_with(p.polname, '{ACCESS_POLICY}')
    LEFT JOIN pg_description d ON d.classoid = p.tableoid AND d.objoid = p.oid
    LEFT JOIN (SELECT c.oid, c.relrowsecurity, c.relnamespace, {_QUOTED} AS name,
                      coalesce(c.relacl, acldefault('r', c.relowner)) AS acl
               FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p')
              ) l ON l.name = d.description
    WHERE o.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = '{INTERNAL_SCHEMA}')"""

# A grant counts only with the use of the table's schema, which members of the grantee may have in its place.
_USABLE = """LATERAL (
        SELECT a.grantee WHERE has_schema_privilege(a.grantee, s.live_schema, 'USAGE')
        UNION SELECT u.grantee FROM pg_namespace n, aclexplode(n.nspacl) u
        WHERE NOT has_schema_privilege(a.grantee, s.live_schema, 'USAGE') AND n.oid = s.live_schema
          AND u.privilege_type = 'USAGE' AND (a.grantee = 0 OR pg_has_role(u.grantee, a.grantee, 'USAGE'))) g"""

# Given `readable`, the roles that are themselves granted every table. A membership can end with no event trigger
# firing, so none is counted on.
_READERS = """private AS (SELECT oid FROM served WHERE NOT shared EXCEPT SELECT oid FROM readable WHERE grantee = 0),
readers AS (
    SELECT grantee FROM readable JOIN private USING (oid)
    GROUP BY 1 HAVING count(DISTINCT oid) = (SELECT count(*) FROM private)
    UNION SELECT grantee FROM readable WHERE grantee = 0 AND NOT EXISTS (SELECT FROM private))"""
_READS_ALL = "(grantee IN (SELECT grantee FROM readers) OR 0 IN (SELECT grantee FROM readers))"
_ROLE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE quote_ident(pg_get_userbyid(grantee)) END"
_APPLY = """DECLARE change text; jit text := current_setting('jit');
BEGIN
    PERFORM set_config({busy}, 'on', true), set_config('jit', 'off', true);
    FOR change IN {changes}
    LOOP
        EXECUTE change;
    END LOOP;
    PERFORM set_config({busy}, '', true), set_config('jit', jit, true);
END"""


def changes(*, always_secure: bool, secure_ledger: bool = True, installing: bool = True) -> str:
    """Return the query for the statements that bring reprieve's tables' grants and row security into line.

    Unless `always_secure`, they have row security only while one of the application's does, which stops a dump
    anyway. With `secure_ledger`, the ledger also has it while a role that may write to it cannot read every table.

    A trash that holds a column which its table has lost may hold what was once kept from a role. So it gains no
    reader but one that can delete from the table, or read every table.

    Unless `installing`, the trash's columns may lag behind a migration, so none is newly granted by its name;
    grants are left on a trash that its policy protects; and no trash is locked that need not be.
    """
    return f"""WITH served AS MATERIALIZED ({INTERNAL_TABLES_QUERY}),
own AS (
    SELECT oid, relname, relowner, relacl, shared FROM served
    UNION ALL SELECT oid, relname, relowner, relacl, true FROM pg_class
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = '{INTERNAL_SCHEMA}')
      AND (relname IN ('catalog', '{DEFERRED_CHECKS}') OR relkind = 'S' AND oid IN (
          SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refobjid IN (SELECT oid FROM served)))),
granted AS MATERIALIZED (
    SELECT o.oid, a.grantee, a.privilege_type AS privilege, c.name, a.is_grantable AS passes_on
    FROM own o, LATERAL (SELECT ''::name, o.relacl UNION ALL SELECT attname, attacl FROM pg_attribute
                         WHERE attrelid = o.oid AND attacl IS NOT NULL AND NOT attisdropped) c (name, acl),
         aclexplode(c.acl) a
    WHERE a.grantee <> o.relowner),
live AS MATERIALIZED (
    SELECT s.oid, g.grantee, a.privilege_type AS privilege, c.name
    FROM served s, LATERAL (SELECT ''::name, s.live_acl UNION ALL SELECT attname, attacl FROM pg_attribute
                            WHERE attrelid = s.live AND attacl IS NOT NULL AND NOT attisdropped) c (name, acl),
         aclexplode(c.acl) a, {_USABLE}
    WHERE a.privilege_type = 'SELECT' OR a.privilege_type IN {_WRITES}),
readable AS MATERIALIZED (
    SELECT oid, grantee FROM (
        SELECT oid, grantee, privilege, name FROM live
        UNION ALL SELECT oid, grantee, privilege, name FROM granted JOIN served USING (oid)
        WHERE live IS NULL AND NOT shared) g
    WHERE privilege = 'SELECT' AND name = ''),
{_READERS},
writers AS MATERIALIZED (
    SELECT DISTINCT grantee FROM granted JOIN served USING (oid)
    WHERE relname = 'deletions' AND privilege IN {_WRITES}),
policed AS MATERIALIZED (
    SELECT oid FROM served
    WHERE NOT shared AND coalesce(live_secured, NOT polpermissive OR relrowsecurity AND NOT {installing})),
secured AS MATERIALIZED (
    SELECT oid, {always_secure} OR oid IN (TABLE policed)
        OR EXISTS (TABLE policed) AND (shared OR relrowsecurity OR {installing})
        OR shared AND {secure_ledger} AND EXISTS (SELECT FROM writers WHERE NOT {_READS_ALL}) AS secure
    FROM served),
holding_more AS MATERIALIZED (
    SELECT oid FROM served s WHERE EXISTS (
        SELECT attname FROM pg_attribute WHERE attrelid = s.oid AND attnum > 0 AND NOT attisdropped
          AND (NOT starts_with(attname, '{PREFIX}') OR starts_with(attname, '{PREFIX}was_'))
        EXCEPT SELECT attname FROM pg_attribute WHERE attrelid = s.live)),
copied AS MATERIALIZED (
    SELECT oid, grantee, privilege, name FROM live WHERE name = '' AND (
        privilege <> 'SELECT' OR oid NOT IN (TABLE holding_more) OR {_READS_ALL}
        OR (oid, grantee) IN (SELECT oid, grantee FROM live WHERE privilege = 'DELETE'
                              UNION SELECT oid, grantee FROM granted WHERE privilege = 'SELECT' AND name = ''))
    UNION SELECT * FROM (
        SELECT l.oid, grantee, privilege, attname FROM live l JOIN pg_attribute ON attrelid = l.oid AND NOT attisdropped
        WHERE name <> '' AND (attname = name OR attname ~ {BOOKKEEPING})) c
    WHERE {installing} OR (oid, grantee, privilege, attname) IN (SELECT oid, grantee, privilege, name FROM granted)),
wanted AS MATERIALIZED (
    SELECT * FROM (
        SELECT * FROM copied
        UNION SELECT oid, grantee, 'SELECT', '' FROM own, (TABLE readers UNION TABLE writers) r WHERE shared
        UNION SELECT s.oid, grantee, privilege, '' FROM served s, granted g JOIN served ledger USING (oid)
        WHERE s.shared AND ledger.relname = 'deletions' AND g.name = '' AND privilege IN {_WRITES}
        UNION SELECT own.oid, grantee, 'SELECT', '' FROM own, live WHERE relname = 'catalog'
        UNION SELECT oid, grantee, privilege, name
        FROM granted JOIN own USING (oid) LEFT JOIN (SELECT oid, live FROM served) s USING (oid)
        LEFT JOIN secured USING (oid)
        WHERE CASE WHEN shared THEN grantee IN (TABLE writers) OR privilege = 'SELECT' AND (secure OR {_READS_ALL})
                   WHEN live IS NULL THEN {_READS_ALL}
                   ELSE secure AND NOT {installing} END) w
    WHERE (oid, grantee) NOT IN (SELECT oid, relowner FROM own)
      AND (privilege = 'SELECT' OR oid NOT IN (SELECT oid FROM own WHERE relname IN ('{SHAPES}', '{UNFILED}')))
      AND (privilege <> 'SELECT' OR {_READS_ALL}
           OR oid NOT IN (SELECT oid FROM served JOIN secured USING (oid) WHERE relname = 'events' AND NOT secure))),
differing AS MATERIALIZED (
    SELECT oid, grantee, bool_or(w.name IS NULL OR passes_on) IS TRUE AS too_much
    FROM wanted w FULL JOIN granted g USING (oid, grantee, privilege, name)
    GROUP BY 1, 2 HAVING bool_or(w.name IS NULL OR g.name IS NULL OR passes_on)),
visitors AS (
    SELECT a.grantee FROM pg_namespace, aclexplode(nspacl) a
    WHERE nspname = '{INTERNAL_SCHEMA}' AND a.privilege_type = 'USAGE' AND a.grantee <> nspowner)
SELECT statement FROM (
    SELECT 1, format('ALTER TABLE {INTERNAL_SCHEMA}.%I ENABLE ROW LEVEL SECURITY', relname)
    FROM served JOIN secured USING (oid) WHERE secure AND NOT relrowsecurity
    UNION ALL SELECT 2, format('REVOKE ALL ON {INTERNAL_SCHEMA}.%I FROM %s CASCADE', relname, {_ROLE})
    FROM differing JOIN own USING (oid) WHERE too_much
    UNION ALL SELECT 3, format('GRANT %s ON {INTERNAL_SCHEMA}.%I TO %s', string_agg(
        privilege || CASE name WHEN '' THEN '' ELSE format(' (%I)', name) END, ', '), relname, {_ROLE})
    FROM wanted JOIN differing USING (oid, grantee) JOIN own USING (oid) GROUP BY relname, grantee
    UNION ALL SELECT 4, format('GRANT USAGE ON SCHEMA {INTERNAL_SCHEMA} TO %s', {_ROLE}) FROM (
        SELECT grantee FROM wanted EXCEPT TABLE visitors
        EXCEPT SELECT nspowner FROM pg_namespace WHERE nspname = '{INTERNAL_SCHEMA}') r
    UNION ALL SELECT 5, format('REVOKE USAGE ON SCHEMA {INTERNAL_SCHEMA} FROM %s CASCADE', {_ROLE}) FROM (
        SELECT grantee FROM granted INTERSECT TABLE visitors EXCEPT SELECT grantee FROM wanted
        EXCEPT SELECT relowner FROM own) r
    UNION ALL SELECT 6, format('ALTER TABLE {INTERNAL_SCHEMA}.%I DISABLE ROW LEVEL SECURITY', relname)
    FROM served JOIN secured USING (oid) WHERE relrowsecurity AND NOT secure
) s (turn, statement) ORDER BY turn, statement"""


class Grants:
    """`watched` says that event triggers will follow each change of rights."""

    def __init__(self, installer: Installer, schema: Schema, watched: bool) -> None:
        self.installer = installer
        self.schema = schema
        self.access = schema.catalog.trash_access
        self.watched = watched
        by_default = self.access is TrashAccess.AUTO and not schema.catalog.dumped_by_others
        self.always_secure = bool(schema.catalog.roles) or by_default or self.access is TrashAccess.POLICIES

    def steps(self, tables_change: bool) -> Iterator[Step]:
        query = changes(always_secure=self.always_secure, secure_ledger=self.access is not TrashAccess.GRANTS)
        if tables_change or self.installer.rows(f"{query} LIMIT 1"):
            block = _APPLY.format(busy=CHANGING_RIGHTS, changes=query)
            description = "Give each trash table the grants of its table, and no others"
            if self.always_secure:
                description += ", under row security"
            yield Step(description, (f"DO {dollar_quoted(block)}",))

    def ledger_steps(self, former_roles: Sequence[str]) -> Iterator[Step]:
        """Let the catalog's roles write to the ledger, and no longer the former ones. Their other grants follow."""
        quote, ledger, roles = self.installer.dialect.quote, f"{INTERNAL_SCHEMA}.deletions", self.schema.catalog.roles
        for role in (role for role in former_roles if role not in roles):
            yield Step(f"Revoke the rights of {role} on the ledger", (f"REVOKE ALL ON {ledger} FROM {quote(role)}",))
        granted = {name for (name,) in self.installer.rows(LEDGER_WRITERS)} if roles else set()
        for role in (role for role in roles if role not in granted):
            grant = f"GRANT SELECT, INSERT, UPDATE, DELETE ON {ledger} TO {quote(role)}"
            yield Step(f"Let {role} delete and restore the rows that it can see", (grant,))

    def check_dumps(self) -> None:
        """pg_dump stops at a table whose row security applies to it. Say whose does, or what goes without."""
        installer, before = self.installer, self.installer.context.schema.catalog
        ledger = self.schema.reflected.internal.get("deletions")
        if not ledger:
            installer.warn(
                "A dump of chosen schemas or tables (pg_dump -n, -t) has triggers that call into the schema reprieve. "
                "To load it into another database without errors, add -n reprieve."
            )
        if installer.catching_up or (ledger and ledger.has_row_security and self.always_secure):
            return
        if self.always_secure:
            if roles := roles_that_dump(installer, self.schema, read_only=False):
                installer.effects.append(
                    f"pg_dump as {listed(roles)} needs --enable-row-security, since row security keeps the trash "
                    'private. With trash_access = "grants" it does not, and rights follow only at each install.'
                )
            elif self.access is TrashAccess.AUTO:
                installer.warn("If you add a backup role, run install again, so that its pg_dump can read the trash.")
            return
        if self.access is not TrashAccess.AUTO:
            return
        backups = [] if ledger and ledger.has_row_security else roles_that_dump(installer, self.schema, read_only=True)
        if backups and (writers := self._writers_who_read_less()):
            raise Refused(
                f"{listed(writers)} may write to the ledger but is not itself granted every table, so the ledger needs "
                f"row security, and that would stop pg_dump for {listed(backups)}. Grant {listed(writers)} SELECT on "
                f"every table, or take its rights on the ledger; or give {listed(backups)} BYPASSRLS; or set "
                'trash_access = "policies" in the configuration, and dump with --enable-row-security.'
            )
        if not self.watched and not before.dumped_by_others:
            installer.warn(
                "So that a backup role can go on dumping, the trash has its tables' grants and no row security. After "
                "you change a grant or enable row security, the trash follows at the next install, delete or purge."
            )

    def _writers_who_read_less(self) -> list[str]:
        """A ledger that is still to be made will have the default privileges."""
        if ledger := self.schema.reflected.internal.get("deletions"):
            lists = f"SELECT relacl, relowner FROM pg_class WHERE oid = {ledger.oid}"
        else:
            lists = f"""SELECT defaclacl, defaclrole FROM pg_default_acl
                WHERE defaclobjtype = 'r' AND pg_get_userbyid(defaclrole) = current_user
                  AND defaclnamespace IN (0, (SELECT oid FROM pg_namespace WHERE nspname = '{INTERNAL_SCHEMA}'))"""
        query = f"""WITH served AS (
            SELECT c.oid, false AS shared, relnamespace AS live_schema,
                   coalesce(relacl, acldefault('r', relowner)) AS acl FROM {_tables(self.schema)}),
        readable AS (
            SELECT s.oid, g.grantee FROM served s, aclexplode(acl) a, {_USABLE} WHERE privilege_type = 'SELECT'),
        {_READERS}
        SELECT DISTINCT {_ROLE} FROM ({lists}) l (acl, owner), aclexplode(acl)
        WHERE privilege_type IN {_WRITES} AND grantee <> owner AND NOT {_READS_ALL} ORDER BY 1"""
        return [name for (name,) in self.installer.rows(query)]


def roles_that_dump(installer: Installer, schema: Schema, read_only: bool) -> list[str]:
    """Return the roles that can dump every installed table, and that row security on reprieve's tables would stop."""
    ledger = schema.reflected.internal.get("deletions")
    owner = f"(SELECT relowner FROM pg_class WHERE oid = {ledger.oid})" if ledger else "current_user"
    query = f"""SELECT rolname::text FROM pg_roles r
    WHERE rolcanlogin AND NOT rolbypassrls AND NOT pg_has_role(r.oid, {owner}, 'USAGE') AND NOT EXISTS (
        SELECT FROM {_tables(schema)} AND (
            c.relrowsecurity OR NOT has_table_privilege(r.oid, c.oid, 'SELECT')
            OR NOT has_schema_privilege(r.oid, c.relnamespace, 'USAGE')
            OR {read_only} AND has_table_privilege(r.oid, c.oid, 'INSERT, UPDATE, DELETE'))) ORDER BY 1"""
    return [name for (name,) in installer.rows(query)] if schema.installed else []


def _tables(schema: Schema) -> str:
    return f"pg_class c WHERE c.oid = ANY ('{{{','.join(str(each.info.oid) for each in schema.installed)}}}')"
