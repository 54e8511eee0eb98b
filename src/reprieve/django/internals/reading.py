"""Hide deleted rows where SQL is compiled, so that no manager, join or subquery can forget to."""

from __future__ import annotations

from copy import copy
from typing import Any

from django.db.models import DO_NOTHING, Q, QuerySet
from django.db.models.fields.related_descriptors import ForwardManyToOneDescriptor, ReverseOneToOneDescriptor
from django.db.models.sql.compiler import SQLCompiler, SQLDeleteCompiler, SQLUpdateCompiler
from django.db.models.sql.datastructures import Join
from django.db.models.sql.subqueries import UpdateQuery
from django.db.models.sql.where import AND, WhereNode

from reprieve.django.fields import DELETED_AT, deleted_at_of, is_marked
from reprieve.django.internals import patch
from reprieve.django.internals.orm import is_historical
from reprieve.django.internals.visibility import show_deleted, shows_deleted, with_deleted
from reprieve.django.meta import on_delete_of
from reprieve.django.models import MARKING_TABLES, SoftDeleteModel
from reprieve.django.tables import keeps


class _IsLive:
    """`alias.deleted_at IS NULL`. Every query makes one, and a real lookup would cost several times as much."""

    contains_aggregate = contains_over_clause = False

    def __init__(self, alias: str) -> None:
        self.alias = alias

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, tuple[()]]:
        # Django 6.1 quotes aliases too, under a new name.
        quote = getattr(compiler, "quote_name", None) or compiler.quote_name_unless_alias
        return f"{quote(self.alias)}.{connection.ops.quote_name(DELETED_AT)} IS NULL", ()

    def relabeled_clone(self, changes: dict[str, str]) -> _IsLive:
        return _IsLive(changes.get(self.alias, self.alias))


def _hides(query: Any, source: Any) -> bool:
    """Tell whether a query leaves out the marked rows of one of the tables in its FROM clause."""
    # A migration's models see every row: a backfill has to reach the deleted ones too.
    return _marks(query, source) and not shows_deleted(query) and not is_historical(query.model)


def _marks(query: Any, source: Any) -> bool:
    """A plain model can have the same table name as a soft-deletable one, so find which of them is meant."""
    if source.table_name not in MARKING_TABLES:
        return False
    if source.join_type:
        field = getattr(source.join_field, "field", source.join_field)
        models = [field.related_model, field.model, getattr(field, "through", None)]
    elif query.model and query.model._meta.db_table == source.table_name:
        models = [query.model]
    else:  # The subquery of an exclude() starts from another table, and compares a column of it.
        models = [column.target.model for column in query._gen_cols([query.where])]
    meant = next((model for model in models if model and model._meta.db_table == source.table_name), None)
    return meant is None or deleted_at_of(meant) is not None


def _and_live(where: Any, alias: str) -> WhereNode:
    conditions: Any = [where, _IsLive(alias)] if where else [_IsLive(alias)]
    return WhereNode(conditions, AND)


def _live_only(query: Any, where: Any) -> Any:
    """Add the condition for the first table in FROM, which in the subquery of an exclude() is not the model's."""
    for alias, source in query.alias_map.items():
        if query.alias_refcount[alias]:
            if source.join_type is None and _hides(query, source):
                return _and_live(where, alias)
            break
    return where


def _write_live_only(query: Any) -> None:
    if deleted_at_of(query.model) and not shows_deleted(query) and not is_historical(query.model):
        query.where = _and_live(query.where, query.get_initial_alias())


@patch(SQLCompiler, "pre_sql_setup")
def _select_live_rows(original: Any, compiler: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(compiler, *args, **kwargs)
    compiler.where = _live_only(compiler.query, compiler.where)
    return result


@patch(SQLUpdateCompiler, "pre_sql_setup")
def _update_live_rows(original: Any, compiler: Any) -> None:
    original(compiler)
    _write_live_only(compiler.query)


@patch(SQLDeleteCompiler, "as_sql")
def _delete_live_rows(original: Any, compiler: Any) -> Any:
    """Only `_raw_delete()` gets here with a table that marks. It must not destroy rows that its queryset hides."""
    _write_live_only(compiler.query)
    return original(compiler)


@patch(UpdateQuery, "get_related_updates")
def _update_the_same_rows_of_parents(original: Any, query: Any) -> Any:
    updates = original(query)
    for update in updates if shows_deleted(query) else ():
        show_deleted(update)
    return updates


@patch(Join, "as_sql")
def _join_live_rows(original: Any, join: Any, compiler: Any, connection: Any) -> Any:
    if _hides(compiler.query, join) and not keeps(join.join_field):
        # Django puts a filtered relation's condition in ON, so an outer join stays outer.
        join = copy(join)
        join.filtered_relation = _and_live(
            join.filtered_relation and join.filtered_relation.resolved_condition, join.table_alias
        )
    return original(join, compiler, connection)


@patch(Join, "__init__")
def _keep_rows_that_outlive_their_parent(original: Any, join: Any, *args: Any, **kwargs: Any) -> None:
    """Make the join outer where a live row can refer to a deleted parent: KEEP, or DO_NOTHING with no constraint."""
    original(join, *args, **kwargs)
    if not join.nullable:
        field, marks = join.join_field, _marks(None, join)
        unchecked = not getattr(field, "db_constraint", True)
        ignores = marks and unchecked and on_delete_of(field) is DO_NOTHING
        join.nullable = ignores or ((marks or unchecked) and keeps(field))


@patch(QuerySet, "__and__", "__or__", "__xor__")
def _combine_as_each_side_sees(original: Any, left: Any, right: Any) -> Any:
    """One query either hides or shows, so a side that differs becomes a subquery. So does a slice, as in Django."""
    if isinstance(right, QuerySet) and (shows_deleted(left.query) or shows_deleted(right.query)):
        left, right = _in_a_showing_query(left), _in_a_showing_query(right)
    return original(left, right)


def _in_a_showing_query(side: Any) -> Any:
    """Return the same rows in the same form. Annotations stay behind, since they were computed in the other view."""
    if side.query.is_empty() or (shows_deleted(side.query) and not side.query.is_sliced):
        return side
    rows = with_deleted(type(side)(side.model, using=side._db).filter(pk__in=side.values("pk")))
    for name in ("order_by", "standard_ordering", "select_related", "deferred_loading"):
        setattr(rows.query, name, getattr(side.query, name))
    if side._fields is not None:
        rows = rows._values(*side._fields)
    rows._iterable_class, rows._prefetch_related_lookups = side._iterable_class, side._prefetch_related_lookups
    return rows


# A deleted instance can reach the rows that were deleted with it, and a kept one its deleted parent.


@patch(ForwardManyToOneDescriptor, "get_queryset")
def _let_a_deleted_row_see_its_parent(original: Any, descriptor: Any, **hints: Any) -> Any:
    queryset = original(descriptor, **hints)
    return with_deleted(queryset) if _is_deleted(hints.get("instance")) or keeps(descriptor.field) else queryset


@patch(ForwardManyToOneDescriptor, "get_prefetch_querysets")
def _let_deleted_rows_see_their_parents(original: Any, descriptor: Any, instances: Any, querysets: Any = None) -> Any:
    if not querysets and (deleted := next(filter(_is_deleted, instances), None)):
        querysets = [descriptor.get_queryset(instance=deleted)]
    return original(descriptor, instances, querysets)


@patch(ReverseOneToOneDescriptor, "get_queryset")
def _let_a_deleted_row_see_its_one_to_one_child(original: Any, descriptor: Any, **hints: Any) -> Any:
    """Several deleted rows can have been its one-to-one child. The last was deleted with it, or has been left live."""
    queryset = original(descriptor, **hints)
    instance: Any = hints.get("instance")
    if not _is_deleted(instance) or not deleted_at_of(queryset.model):
        return queryset
    return with_deleted(queryset).filter(Q(deleted_at=instance.deleted_at) | Q(deleted_at=None))


def _is_deleted(instance: Any) -> bool:
    return isinstance(instance, SoftDeleteModel) and is_marked(instance)
