"""Keep what `install` has made out of autogenerate's comparison of the models with the database."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from alembic.autogenerate.api import AutogenContext
from alembic.operations import ops
from alembic.util import to_list

from reprieve.alembic.builtin_operations import table_of
from reprieve.alembic.migration import migrator_of, trash_of
from reprieve.config import load_config
from reprieve.sql.integration import Index, TableSummary, add_to_config
from reprieve.sqlalchemy.declarations import declared_settings
from reprieve.sqlalchemy.models import Models, table_name


def _replaces(index: Index, declared: Any) -> bool:
    """Tell whether a live-only index is what `install` has made of a model's unique constraint or index."""
    if not (isinstance(declared, sa.UniqueConstraint) or (isinstance(declared, sa.Index) and declared.unique)):
        return False
    if None in index.columns:
        return bool(declared.name == index.name)
    return {column.name for column in declared.columns} == set(index.columns)


class Comparison:
    """The database and the models that one run of autogenerate compares."""

    def __init__(self, context: AutogenContext) -> None:
        self.context = context
        self.migrator = migrator_of(trash_of(context.migration_context))
        self.database = self.migrator.read()
        self.config = load_config(context.opts.get("reprieve_config"))
        metadatas = to_list(context.metadata, [])
        self.models = Models.using(self.config, metadatas)
        self.config = add_to_config(self.config, declared_settings(self.models.tables))
        self.tables = [
            table
            for metadata in metadatas
            for table in metadata.tables.values()
            if context.run_name_filters(table.name, "table", {"schema_name": table.schema})
            and context.run_object_filters(table, table.name, "table", False, None)
        ]
        """The models' tables, less those that env.py leaves out."""

    def find(self, table: Any) -> TableSummary | None:
        return self.database.find(table_name(table))

    def _live_only_indexes(self, table: Any) -> list[Index]:
        found = self.find(table)
        return found.live_only_indexes if found else []

    def includes_name(self, name: str | None, kind: str, _: Any) -> bool:
        return name is None or not self.database.is_internal(name, kind)

    def includes_object(self, item: Any, name: str | None, kind: str, reflected: bool, other: Any) -> bool:
        if kind == "column" and (reflected or other is not None):  # `install` may have added or widened it.
            table = self.find(item.table)
            return not (table and table.deleted_at == name)
        if kind not in ("index", "unique_constraint"):
            return True
        live_only = self._live_only_indexes(item.table)
        if (reflected or other is not None) and all(index.name != name for index in live_only):
            return True
        return not reflected and not any(_replaces(index, item) for index in live_only)

    def drop_unwanted_uniques(self, upgrade: ops.UpgradeOps) -> None:
        """Drop each live-only index that the models no longer ask for, as the plain one that a downgrade would make."""
        include_object = self.context.opts.get("include_object")
        for table in self.tables:
            declared = [*table.constraints, *table.indexes]
            for index in self._live_only_indexes(table):
                if any(_replaces(index, each) for each in declared):
                    continue
                plain = self._plain(table, index)
                if include_object and not include_object(plain, index.name, "index", True, None):
                    continue
                theirs = (each for each in upgrade.ops if isinstance(each, ops.ModifyTableOps))
                changes = next((each for each in theirs if table_of(each) == table_name(table)), None)
                if changes is None:
                    upgrade.ops.append(changes := ops.ModifyTableOps(table.name, [], schema=table.schema))
                dropping = (ops.DropIndexOp, ops.DropConstraintOp)
                others = [
                    each
                    for each in changes.ops
                    if not isinstance(each, dropping)
                    or index.name not in (getattr(each, "index_name", None), getattr(each, "constraint_name", None))
                ]
                changes.ops = [ops.DropIndexOp.from_index(plain), *others]

    def _plain(self, table: sa.Table, index: Index) -> sa.Index:
        predicate = self.migrator.original_predicate(index)
        where: dict[str, Any] = {f"{self.context.dialect.name}_where": sa.text(predicate)} if predicate else {}
        parts = [column or sa.text(part) for column, part in zip(index.columns, index.parts, strict=True)]
        plain = sa.Index(index.name, *parts, unique=True, **where)
        columns = (sa.Column(column) for column in index.columns if column)  # type: ignore[var-annotated]
        sa.Table(table.name, sa.MetaData(), *columns, plain, schema=table.schema)
        return plain
