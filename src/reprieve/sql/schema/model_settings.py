"""Add to the configuration the settings that an ORM's models declare or imply."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from msgspec import structs

from reprieve.config import Config, TableConfig
from reprieve.sql.schema.reading import Schema

ModelSettings: TypeAlias = Mapping[str, Mapping[str, Any]]
"""Fields of `TableConfig`, by table."""


def add_to_config(config: Config, settings: ModelSettings) -> Config:
    """What the configuration states comes first. A column is personal if either says so."""
    for table, declared in settings.items():
        section = config.table(table)
        values = {name: value for name, value in declared.items() if getattr(section, name) is None}
        if "personal" in declared:
            stated = TableConfig.replacements(section.personal or ())
            values["personal"] = {**declared["personal"], **stated}
        others = {name: each for name, each in config.tables.items() if name.casefold() != table.casefold()}
        config = structs.replace(config, tables={**others, table: structs.replace(section, **values)})
    return config


def add_to_schema(schema: Schema, settings: ModelSettings) -> Schema:
    """Leave out the tables and columns that a migration has yet to create."""
    present = {}
    for name, declared in settings.items():
        table = name.removeprefix(f"{schema.reflected.default_schema}.")
        if info := schema.reflected.tables.get(table):
            present[table] = dict(declared)
            if "personal" in declared:
                columns = {column: value for column, value in declared["personal"].items() if column in info.columns}
                present[table]["personal"] = {**schema.settings(table).personal, **columns}
    return replace(schema, config=add_to_config(schema.config, present)) if present else schema
