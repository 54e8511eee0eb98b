"""Which tables an install works on."""

from __future__ import annotations

import glob
from dataclasses import replace
from fnmatch import fnmatchcase

from reprieve.core.requests import InstallRequest
from reprieve.errors import UnknownTable, UsageError
from reprieve.graph import components
from reprieve.sql.dialects.reflected import TableInfo
from reprieve.sql.schema import linking
from reprieve.sql.schema.reading import Schema

_MIGRATION_TOOLS: dict[str, tuple[str, ...]] = {
    "__diesel_schema_migrations": (),
    "__drizzle_migrations": (),
    "__efmigrationshistory": (),
    "__efmigrationslock": (),
    "__migrationhistory": (),
    "_prisma_migrations": (),
    "_sqlx_migrations": (),
    "_yoyo_log": (),
    "_yoyo_migration": (),
    "_yoyo_version": (),
    "alembic_version": (),
    "ar_internal_metadata": (),
    "atlas_schema_revisions": (),
    "databasechangelog": (),
    "databasechangeloglock": (),
    "django_migrations": (),
    "doctrine_migration_versions": (),
    "flyway_schema_history": (),
    "goose_db_version": (),
    "gorp_migrations": (),
    "knex_migrations": (),
    "knex_migrations_lock": (),
    "kysely_migration": (),
    "kysely_migration_lock": (),
    "mikro_orm_migrations": (),
    "pgmigrations": (),
    "phinxlog": (),
    "schema_migrations": (),
    "seaql_migrations": (),
    "sequelizedata": (),
    "sequelizemeta": (),
    "typeorm_metadata": (),
    "yoyo_lock": (),
    "migrations": ("batch id migration", "id name timestamp"),  # Laravel, TypeORM
}
"""The tables in which migration tools keep their history. A name that others use too has the tools' columns."""


def belongs_to_migration_tool(info: TableInfo) -> bool:
    forms = _MIGRATION_TOOLS.get(info.table.lower())
    return forms is not None and (not forms or " ".join(sorted(map(str.lower, info.columns))) in forms)


def is_wanted(schema: Schema, info: TableInfo) -> bool:
    """Tell whether an install that names no tables takes this one."""
    return info.owned and not (belongs_to_migration_tool(info) or schema.catalog.excludes(info.name))


def choose_tables(schema: Schema, request: InstallRequest) -> list[str]:
    """Take the tables asked for and those installed before, with all that refer to them or that they own.

    The choice is recorded in the schema's catalog, which loses the tables that are newly excluded.
    """
    graph, catalog = schema.graph, schema.catalog
    named = [
        linking.find_table(schema.reflected, name).name for name in (*request.tables, *request.mark, *request.move)
    ]
    _record_exclusions(schema, request, named)

    def is_allowed(name: str) -> bool:
        return name in named or not catalog.excludes(name)

    starts = [*named, *(name for name in catalog.tables if name in graph.tables)]
    if catalog.all_tables if request.catching_up else not request.tables:
        catalog.all_tables = True
        infos = schema.reflected.tables.values()
        # A hosted database has schemas of its own. A user who owns no table at all is left to the database to refuse.
        owns_any = any(info.owned for info in infos)
        starts += [info.name for info in infos if is_wanted(schema, info if owns_any else replace(info, owned=True))]

    def taken_with(name: str) -> list[str]:
        return list(filter(is_allowed, [*(link.child for link in graph.children(name)), *graph.owned_by([name])]))

    groups = components(starts, taken_with)
    return sorted(name for group in groups for name in group)


def _record_exclusions(schema: Schema, request: InstallRequest, named: list[str]) -> None:
    """Naming a table includes it again. A pattern that is already recorded leaves such a table included."""
    catalog = schema.catalog
    catalog.excluded = [pattern for pattern in catalog.excluded if pattern not in map(glob.escape, named)]
    for typed in request.exclude:
        if typed in catalog.excluded or (pattern := _pattern(schema, typed)) in catalog.excluded:
            continue
        if both := [name for name in named if glob.escape(name) == pattern]:
            raise UsageError(f"{both[0]} cannot be both installed and excluded. Choose one.")
        catalog.excluded.append(pattern)
        for name in [name for name in catalog.tables if name in schema.stores and fnmatchcase(name, pattern)]:
            if name not in named:
                del catalog.tables[name]
                catalog.numbered = {number: link for number, link in catalog.numbered.items() if link.child != name}


def _pattern(schema: Schema, typed: str) -> str:
    if typed in schema.stores or glob.escape(typed) == typed:
        return glob.escape(linking.find_table(schema.reflected, typed).name)
    if not any(fnmatchcase(name, typed) for name in schema.stores):
        raise UnknownTable(f"--exclude {typed[:100]!r} matches no table. Match names as `reprieve tables` shows them.")
    return typed
