"""Create the tables that reprieve has one of, such as the ledger, and write the catalog."""

from __future__ import annotations

from collections.abc import Iterator

from reprieve.results import Origin, Step
from reprieve.sql.dialects.reflected import PREFIX
from reprieve.sql.install.target import InstallTarget
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.catalog import FORMAT
from reprieve.sql.schema.internal_tables import internal_tables
from reprieve.sql.schema.reading import Schema
from reprieve.sql.storage.ledger import CAUGHT


def create_internal_tables(context: VerbContext) -> Iterator[Step]:
    """Create the ledger and reprieve's other shared tables, or add what they lack."""
    dialect, internal = context.dialect, context.schema.reflected.internal
    statements = [] if "catalog" in internal else dialect.prepare_internal()
    for name, wanted in internal_tables(dialect).items():
        info, found = dialect.internal_table(name), internal.get(name)
        indexes = {f"{PREFIX}{name}_{stem}": index for stem, index in wanted.indexes.items()}
        if found is None:
            statements += dialect.create_table(info, wanted.columns, indexes)
            continue
        statements += [
            f"ALTER TABLE {dialect.qualified(info)} ADD COLUMN {dialect.quote(column)} {definition}"
            for column, definition in wanted.columns.items()
            if column not in found.columns
        ]
        present = {index.name for index in found.indexes}
        statements += [dialect.create_index(info, index, *indexes[index]) for index in indexes if index not in present]
    statements += _own_ledger_indexes(context)
    if statements:
        upgrading = context.schema.format < FORMAT
        yield Step(f"Upgrade the ledger to format {FORMAT}" if upgrading else "Create the ledger", tuple(statements))


def _own_ledger_indexes(context: VerbContext) -> Iterator[str]:
    """Create those of the dialect's `ledger_indexes` that are missing."""
    dialect, found = context.dialect, context.schema.reflected.internal.get("deletions")
    ledger, present = dialect.internal_table("deletions"), {index.name for index in found.indexes} if found else ()
    for stem, definition in dialect.ledger_indexes.items():
        if (name := f"{PREFIX}deletions_{stem}") not in present:
            yield f"CREATE INDEX {dialect.quote(name)} ON {dialect.qualified(ledger)} {definition}"


def save_catalog(target: InstallTarget, changed: bool) -> Iterator[Step]:
    """Write the catalog. Its new revision makes running processes read the schema again."""
    current, dialect = target.current, target.current.dialect
    same = current.format == FORMAT and not changed and target.catalog.copy() == current.catalog
    if current.revision and same and not any(map(target.identities.is_outdated, target.catalog.tables)):
        return
    table, contents = dialect.qualified(dialect.internal_table("catalog")), dialect.literal(target.catalog.encode())
    identities = dialect.identities_query
    statement = (
        f"UPDATE {table} SET format = {FORMAT}, revision = revision + 1, "
        f"contents = {contents}, identities = {identities}"
        if current.revision
        else f"INSERT INTO {table} (id, format, revision, contents, identities) "
        f"VALUES (1, {FORMAT}, 1, {contents}, {identities})"
    )
    yield Step("Record which tables mark and which move, their settings and the links' rules", (statement,))


def upgrade_statements(current: Schema) -> Iterator[str]:
    """Yield the changes to rows. They share a transaction with the catalog's new format, so they happen once."""
    if current.format == 1:
        ledger = current.dialect.qualified(current.dialect.internal_table("deletions"))
        reasons = f"'{CAUGHT} DELETE', '{CAUGHT} TRUNCATE'"
        yield f"UPDATE {ledger} SET origin = '{Origin.CAUGHT}' WHERE reason IN ({reasons})"
