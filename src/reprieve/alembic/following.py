"""Watch Alembic's own operations, so that a migration written by hand needs no call of reprieve's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from alembic.operations import BatchOperations, Operations, ops

from reprieve.alembic.migration import Migration, find_store, read_schema
from reprieve.sql.linking import MARKER
from reprieve.sql.structure import Index
from reprieve.sqlalchemy import Stamp

OBSTRUCTED = (ops.AlterColumnOp, ops.DropColumnOp, ops.RenameTableOp, ops.DropTableOp)
"""What a view or a trigger can be in the way of, besides a batch, which may rebuild its table."""
_UNOBSTRUCTED = (
    ops.CreateTableOp,
    ops.AddColumnOp,
    ops.AddConstraintOp,
    ops.DropConstraintOp,
    ops.CreateIndexOp,
    ops.DropIndexOp,
)


def table_of(operation: Any) -> str:
    if isinstance(operation, ops.CreateForeignKeyOp):
        return ".".join(filter(None, (operation.kw.get("source_schema"), operation.source_table)))
    return ".".join(filter(None, (operation.schema, operation.table_name)))


def _follow(kind: type[ops.MigrateOperation]) -> None:
    original: Callable[[Any, Any], Any] = Operations._to_impl.dispatch(kind)

    @Operations.implementation_for(kind, replace=True)
    def implementation(operations: Any, operation: Any) -> Any:
        context = operations.migration_context
        if context.as_sql or not Migration.of(context).installed:
            return original(operations, operation)
        if isinstance(operation, ops.DropColumnOp):
            _free_column(operations, operation)
        migration, table = Migration.of(context), table_of(operation)
        migration.changed = True
        # Outside a revision, nothing would put back what is suspended.
        if context._migrations_fn and (isinstance(operation, OBSTRUCTED) or isinstance(operations, BatchOperations)):
            migration.suspend([table])
        _note(migration, table, operation)
        if isinstance(operation, ops.DropConstraintOp):
            for index in _narrowed(operations, table):
                if index.name == operation.constraint_name:  # What was a unique constraint is now a partial index.
                    return _drop_index(operations, operation, index)
        return original(operations, operation)


def _note(migration: Migration, table: str, operation: Any) -> None:
    if isinstance(operation, ops.CreateTableOp):
        migration.created.append(table)
    elif isinstance(operation, ops.AddColumnOp):
        if operation.column.name == MARKER and isinstance(operation.column.type, Stamp):
            migration.marked.append(table)
    elif isinstance(operation, ops.RenameTableOp):
        migration.rename(table, table.removesuffix(operation.table_name) + operation.new_table_name)
    elif isinstance(operation, ops.AlterColumnOp) and operation.modify_name:
        migration.rename_column(table, operation.column_name, operation.modify_name)


def _free_column(operations: Any, operation: ops.DropColumnOp) -> None:
    context, table = operations.migration_context, table_of(operation)
    store = find_store(read_schema(context), table)
    if store and store.marker and store.marker.name == operation.column_name:
        # Without the column its marked rows would be live again, so they move to the trash first.
        Migration.of(context).install(move=[store.name])
        Migration.of(context).given_up.append(f"{store.name}.{operation.column_name}")
        return
    for index in store.shape.indexes if store else ():  # A column's own constraint would have gone with it.
        if index.narrowed and index.columns == (operation.column_name,) and not _is_dropped(operations, index):
            _drop_index(operations, operation, index)


def _narrowed(operations: Any, table: str) -> list[Index]:
    store = find_store(read_schema(operations.migration_context), table)
    return [index for index in store.shape.indexes if index.narrowed] if store else []


def _is_dropped(operations: Any, index: Index) -> bool:
    """Tell whether a batch, whose operations run when it ends, is going to drop an index already."""
    waiting = operations.impl.batch if isinstance(operations, BatchOperations) else ()
    return any(name == "drop_index" and arguments[0].name == index.name for name, arguments, _ in waiting)


def _drop_index(operations: Any, operation: Any, index: Index) -> Any:
    return operations.invoke(ops.DropIndexOp(index.name, operation.table_name, schema=operation.schema))


for _kind in (*OBSTRUCTED, *_UNOBSTRUCTED):
    _follow(_kind)
