"""The roles that marked rows are hidden from, and their way into the trash."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from reprieve import names
from reprieve.errors import UsageError
from reprieve.results import Step
from reprieve.sql.dialects.enforcer import Enforcer
from reprieve.sql.dialects.postgresql.policies import TRANSACTION
from reprieve.sql.dialects.postgresql.reflection import OWN_SCHEMA
from reprieve.sql.schema import Schema
from reprieve.sql.structure import SEEN_BY

_GRANTED = f"""SELECT rolname::text, relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace,
aclexplode(relacl) a JOIN pg_roles r ON r.oid = a.grantee
WHERE nspname = '{OWN_SCHEMA}' AND privilege_type = 'SELECT'"""


def find_roles(enforcer: Enforcer, typed: Sequence[str], schema: Schema, strict: bool) -> list[str]:
    """Spell roles as the server does. Unless `strict`, leave out those that have been dropped."""
    oids = ",".join(str(store.shape.oid) for store in schema.installed if store.marker)
    owns = f"EXISTS (SELECT FROM pg_class WHERE oid = ANY ('{{{oids}}}') AND pg_has_role(r.oid, relowner, 'USAGE'))"
    exempt = dict(enforcer.rows(f"SELECT rolname::text, rolsuper OR rolbypassrls OR {owns} FROM pg_roles r"))
    roles = sorted({names.resolve(name, exempt, "role") for name in typed if strict or name in exempt})
    for role in roles:
        if strict and exempt[role]:
            raise UsageError(
                f"Row security does not apply to {role}: it owns the tables, is a superuser or has BYPASSRLS. "
                "Have the application connect as a role of its own, and name that."
            )
    return roles


def prepare_ledger(schema: Schema) -> Iterator[Step]:
    ledger = schema.structure.own.get("deletions")
    if not ledger or SEEN_BY not in ledger.columns:
        alter = f"ALTER TABLE {OWN_SCHEMA}.deletions"
        yield Step(
            "Prepare the ledger for row security",
            (f"{alter} ADD COLUMN {SEEN_BY} text", f"{alter} ALTER COLUMN {SEEN_BY} SET DEFAULT {TRANSACTION}"),
        )


def access(
    enforcer: Enforcer, schema: Schema, roles: Sequence[str], former: Sequence[str], private: bool
) -> Iterator[Step]:
    dialect = enforcer.dialect
    tables = ["deletions", *(store.own("trash").name for store in schema.installed)]
    tables += [store.own("unlinks").name for store in schema.installed if store.unlinkable]
    for role in map(dialect.quote, (role for role in former if role not in roles)):
        objects = (f"ALL TABLES IN SCHEMA {OWN_SCHEMA}", f"SCHEMA {OWN_SCHEMA}")
        yield Step(f"Close the trash to {role}", tuple(f"REVOKE ALL ON {each} FROM {role}" for each in objects))
    granted = {tuple(row) for row in enforcer.rows(_GRANTED)} if roles else set()
    for role in roles:
        if missing := [dialect.qualified(dialect.own(table)) for table in tables if (role, table) not in granted]:
            grants = (
                f"USAGE ON SCHEMA {OWN_SCHEMA}",
                f"SELECT ON {OWN_SCHEMA}.catalog",
                f"SELECT, INSERT, UPDATE, DELETE ON {', '.join(missing)}",
            )
            statements = tuple(f"GRANT {grant} TO {dialect.quote(role)}" for grant in grants)
            yield Step(f"Let {role} delete and restore the rows that it can see", statements)
    own = schema.structure.own
    if locked := [own[table] for table in tables if not private and table in own and own[table].secured]:
        statements = tuple(f"ALTER TABLE {dialect.qualified(shape)} DISABLE ROW LEVEL SECURITY" for shape in locked)
        yield Step("Take row security off the trash, since no table has it", statements)
