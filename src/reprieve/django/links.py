"""The engine's graph, read off the models."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.apps import apps
from django.db import connections, router
from django.db.models import ForeignKey, Model
from django.db.models.signals import class_prepared

from reprieve.django.fields import marker_of
from reprieve.graph import Link, Rule, components

# By name, since the DB_ ones came with Django 6.1.
_RULES = {
    **dict.fromkeys(("CASCADE", "DB_CASCADE"), Rule.CASCADE),
    **dict.fromkeys(("PROTECT", "RESTRICT"), Rule.RESTRICT),
    **dict.fromkeys(("SET_NULL", "DB_SET_NULL", "SET_DEFAULT", "DB_SET_DEFAULT", "set_on_delete"), Rule.UNLINK),
    "DO_NOTHING": Rule.IGNORE,
}


def table_name(db_table: str) -> str:
    """Spell a table as the engine does: `"sales"."order"` is `sales.order`."""
    return db_table.replace('"', "").replace("`", "")


def table_of(model: Any) -> str:
    return table_name(model._meta.db_table)


def rule_of(field: Any) -> Rule | None:
    """Return None for an `on_delete` of the project's own, which could do anything."""
    handler = field.remote_field.on_delete
    return _RULES.get(handler.__name__) if getattr(handler, "__module__", "") == "django.db.models.deletion" else None


def foreign_keys(model: Any) -> list[Any]:
    """Return the references in a model's own table."""
    fields = () if model._meta.proxy else model._meta.local_fields
    return [field for field in fields if isinstance(field, ForeignKey) and not isinstance(field.related_model, str)]


def generic_relations(model: Any) -> list[Any]:
    return [field for field in model._meta.private_fields if hasattr(field, "bulk_related_objects")]


@dataclass(frozen=True)
class Reach:
    """How far soft deletion extends among a project's models. Each set holds table names."""

    models: dict[str, Any]
    marking: frozenset[str]
    undoable: frozenset[str]
    """A delete here could take or change a soft-deletable row, so it always goes to the trash."""
    referred_to: frozenset[str]
    """Rows in the trash may refer to these."""
    connected: frozenset[str]
    """All that has a path of links to a table that marks, and so needs a trash table."""

    def model(self, table: str) -> Any:
        """Find the model of a table that the engine has named, perhaps with a schema that Django leaves implicit."""
        return self.models.get(table) or self.models.get(table.rpartition(".")[2])


def reach_of(models: Iterable[Any]) -> Reach:
    models = sorted(models, key=lambda model: (bool(model._meta.proxy), not model._meta.managed))
    parents: dict[str, set[str]] = defaultdict(set)
    owners: dict[str, set[str]] = defaultdict(set)
    neighbours: dict[str, set[str]] = defaultdict(set)
    for child, parent, rule in _edges(models):
        parents[child].add(parent)
        owners[child].update([parent] if rule is Rule.CASCADE else [])
        neighbours[child].add(parent)
        neighbours[parent].add(child)
    marking = frozenset(table_of(model) for model in models if marker_of(model))
    connected = _closure(marking, neighbours)
    undoable = _closure(marking.union(*(parents[table] for table in marking)), owners)
    referred_to = frozenset(parent for table in connected for parent in parents[table])
    return Reach({table_of(model): model for model in reversed(models)}, marking, undoable, referred_to, connected)


def project_models() -> list[Any]:
    # Not get_models(), which a test's available_apps narrows while the tables stay.
    return [model for app in apps.all_models.values() for model in app.values() if not model._meta.swapped]


@cache
def project_reach() -> Reach:
    return reach_of(project_models())


class_prepared.connect(lambda **_: project_reach.cache_clear(), weak=False)


def links_of(models: Iterable[Any], alias: str) -> list[Link]:
    """Return the links among some models. Generic relations cost a look at the content types."""
    models = list(models)
    links = [link for model in models for field in foreign_keys(model) for link in _links(field, alias)]
    if generic := [field for model in models for field in generic_relations(model)]:
        links += _generic_links(generic, alias)
    return links


def existing_tables(alias: str) -> set[str]:
    """Return the tables that Django can see, and on PostgreSQL every table under its schema's name too."""
    connection = connections[alias]
    tables = set(connection.introspection.table_names())
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT schemaname || '.' || tablename FROM pg_tables")
            tables.update(name for (name,) in cursor.fetchall())
    return tables


def _closure(starts: Iterable[str], edges: dict[str, set[str]]) -> frozenset[str]:
    return frozenset(table for group in components(starts, edges.__getitem__) for table in group)


def _edges(models: list[Any]) -> Iterator[tuple[str, str, Rule | None]]:
    for model in models:
        for field in foreign_keys(model):
            if rule_of(field) is not Rule.IGNORE or field.db_constraint:
                yield table_of(model), table_of(field.related_model), rule_of(field)
            if field.remote_field.parent_link:
                yield table_of(field.related_model), table_of(model), Rule.CASCADE
        for field in generic_relations(model):
            yield table_of(field.related_model), table_of(model), Rule.CASCADE


def _links(field: Any, alias: str) -> Iterator[Link]:
    child, parent = (
        (table_of(field.model), (field.column,)),
        (table_of(field.related_model), (field.target_field.column,)),
    )
    rule, kind = rule_of(field), getattr(field.remote_field.on_delete, "__name__", "")
    if rule is Rule.IGNORE and field.db_constraint:
        return  # DO_NOTHING leaves it to the foreign key, and so does the engine.
    replacement = _replacement(field, alias) if rule is Rule.UNLINK else None
    if rule is Rule.UNLINK and not replacement and not field.null:
        rule = Rule.RESTRICT
    rule = rule or Rule.RESTRICT
    yield Link(*child, *parent, rule, fixed=rule is Rule.RESTRICT, protect=kind == "PROTECT", replacement=replacement)
    if field.remote_field.parent_link:  # However a multi-table child is deleted, its parent's row goes too.
        yield Link(*parent, *child, Rule.CASCADE)


def _replacement(field: Any, alias: str) -> Any:
    """Return a function for the value that SET or SET_DEFAULT stores, or None where that is always NULL."""
    handler = field.remote_field.on_delete
    if handler.__name__.endswith("SET_NULL"):
        return None
    if handler.__name__ == "set_on_delete":
        (source,) = handler.deconstruct()[1]
    else:
        source = field.db_default if handler.__name__.startswith("DB_") else field.default

    def value() -> Any:
        found = source() if callable(source) else source
        found = getattr(found, field.target_field.attname) if isinstance(found, Model) else found
        return field.get_db_prep_save(found, connections[alias])

    return None if source is None else value


def _generic_links(relations: list[Any], alias: str) -> Iterator[Link]:
    types = apps.all_models["contenttypes"]["contenttype"]._default_manager
    home = alias if router.allow_migrate_model(alias, types.model) else router.db_for_write(types.model)
    existing = existing_tables(alias)
    if table_of(types.model) not in (existing if home == alias else existing_tables(home)):
        return
    types = types.db_manager(home)
    types.clear_cache()  # type: ignore[attr-defined]  # A flush gives content types new ids.
    # A content type made before its table would be in the way of a RenameModel that is yet to run.
    for field in (field for field in relations if table_of(field.model) in existing):
        child = field.related_model._meta
        kind, key = child.get_field(field.content_type_field_name), child.get_field(field.object_id_field_name)
        value = types.get_for_model(field.model, field.for_concrete_model).pk  # type: ignore[attr-defined]
        reference = table_of(key.model), (key.column,), table_of(field.model)
        yield Link(*reference, rule=Rule.CASCADE, type_column=kind.column, type_value=value)
