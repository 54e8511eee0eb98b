"""System checks for what cannot work."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from django.core.checks import CheckMessage, Error, Tags, Warning, register
from django.db import connections

from reprieve.django.bookkeeping.declarations import overrides, receivers, undeclared
from reprieve.django.databases import SUPPORTED_VENDORS, databases_of, databases_with_trash
from reprieve.django.fields import DELETED_AT, DeletedAtField, deleted_at_of
from reprieve.django.internals.orm import project_models
from reprieve.django.keeping import personal_fields
from reprieve.django.meta import concrete, foreign_keys, generic_relations, rule_of
from reprieve.django.models import SoftDeleteManager, SoftDeleteModel
from reprieve.django.options import project_config, project_options
from reprieve.django.tables import is_undoable, project_tables
from reprieve.errors import ConfigError, ReprieveError
from reprieve.graph import Rule

_SHAPE = "Make it a dict shaped like reprieve.toml, or that file's path."


@register(Tags.models)
def check_project(app_configs: Any = None, **_: Any) -> list[CheckMessage]:
    if unreadable := _check_settings(lambda: project_options().require_known_labels(project_models())):
        return unreadable  # The other checks depend on which models the settings choose.
    labels = app_configs and {app.label for app in app_configs}
    models = [model for model in project_models() if not labels or model._meta.app_label in labels]
    checks = _check_base_class, _check_references, _check_personal
    return [
        *_check_settings(project_config),
        *(message for model in models for check in checks for message in check(model)),
        *_check_handlers(models),
        *(message for alias in databases_with_trash() for message in _check_database(alias)),
    ]


def _check_settings(read: Callable[[], object], hint: str | None = _SHAPE) -> list[CheckMessage]:
    try:
        read()
    except (ReprieveError, TypeError) as error:
        return [Error(f"settings.REPRIEVE cannot be used. {error}", hint=hint, id="reprieve.E001")]
    return []


def _check_base_class(model: Any) -> Iterator[CheckMessage]:
    if not issubclass(model, SoftDeleteModel) or model._meta.proxy:
        return
    if not isinstance(next((field for field in model._meta.fields if field.name == DELETED_AT), None), DeletedAtField):
        hint = "Remove the model's own definition of the field. The column and its values stay."
        yield Error(f"{DELETED_AT} overrides the field of SoftDeleteModel.", hint=hint, obj=model, id="reprieve.E002")
    if type(model._meta.managers_map.get("objects")) is SoftDeleteManager:
        others = (base for base in model.__mro__ if hasattr(base, "_meta") and not issubclass(base, SoftDeleteModel))
        for base in others:
            if base._meta.abstract and any(manager.name == "objects" for manager in base._meta.local_managers):
                hint = f"List {base.__name__} first. Its manager will hide deleted rows too."
                problem = f"SoftDeleteModel.objects hides the manager of {base.__name__}."
                yield Warning(problem, hint=hint, obj=model, id="reprieve.W001")


def _check_references(model: Any) -> Iterator[CheckMessage]:
    for field in foreign_keys(model):
        if rule_of(field) is None and is_undoable(field.related_model):
            problem = "A custom on_delete function cannot be undone, and will not be called."
            hint = "Use one of Django's, such as CASCADE, PROTECT or SET()."
            yield Error(problem, hint=hint, obj=field, id="reprieve.E003")
        parent = concrete(field.related_model)
        if rule_of(field) is Rule.KEEP and field.db_constraint and not deleted_at_of(parent):
            problem = f"KEEP needs a deleted {parent._meta.object_name} to stay in its table."
            hint = f"Have {parent._meta.object_name} inherit SoftDeleteModel, or give the field db_constraint=False."
            yield Error(problem, hint=hint, obj=field, id="reprieve.E008")
        if deleted_at_of(model) and rule_of(field) is Rule.CASCADE and parent in project_tables().excluded:
            problem = f"{parent._meta.label} is excluded, so its delete() is refused whenever it would cascade here."
            hint = 'Remove it from REPRIEVE["exclude"], change on_delete, or call erase() on such a row.'
            yield Warning(problem, hint=hint, obj=field, id="reprieve.W002")
    for field in (*foreign_keys(model), *generic_relations(model)):
        child, parent = (field.related_model, model) if field.one_to_many else (model, field.related_model)
        affects_child = is_undoable(parent) and (field.one_to_many or rule_of(field) != "ignore")
        if affects_child and databases_of(parent) and databases_of(parent).isdisjoint(databases_of(child)):
            problem = "The two models are in different databases, and no delete can span them."
            hint = "Use on_delete=DO_NOTHING with db_constraint=False, or route both to one database."
            yield Error(problem, hint=hint, obj=field, id="reprieve.E004")


def _check_personal(model: Any) -> Iterator[CheckMessage]:
    try:
        personal_fields(model)
    except (ConfigError, TypeError) as error:
        hint = "List the names of the model's fields, or map each to its replacement."
        yield Error(str(error), hint=hint, obj=model, id="reprieve.E009")


def _check_handlers(models: list[Any]) -> Iterator[CheckMessage]:
    """A cascade sends signals, but only a model's own `delete()` calls its overrides."""
    tables, handlers = project_tables(), []
    for model in (model for model in models if concrete(model) in tables.trashable):
        is_root = concrete(model) in tables.undoable or concrete(model) in tables.referred_to
        handlers += [*receivers(model), *(overrides(model) if is_root else ())]
    distinct = {handler.name: handler for handler in reversed(handlers)}.values()
    for handler in undeclared(distinct):
        yield Error(handler.problem(), hint=handler.remedy(), obj=handler.sender, id="reprieve.E007")
    for handler in (each for each in distinct if not each.is_known):
        yield from _check_settings(handler.undoing, hint=None)


def _check_database(alias: str) -> Iterator[CheckMessage]:
    connection = connections[alias]
    if connection.vendor not in SUPPORTED_VENDORS:
        hint = "Route soft-deletable models to PostgreSQL, MySQL, MariaDB or SQLite."
        yield Error(f"The database {alias!r} is {connection.display_name}.", hint=hint, id="reprieve.E005")
    level = connection.settings_dict["OPTIONS"].get("isolation_level")
    if connection.vendor == "postgresql" and level is not None:
        from django.db.backends.postgresql.psycopg_any import IsolationLevel

        if level in (IsolationLevel.REPEATABLE_READ, IsolationLevel.SERIALIZABLE):
            problem = f"The database {alias!r} is above READ COMMITTED, where a delete could miss a new child row."
            yield Error(problem, hint="Remove isolation_level from its OPTIONS.", id="reprieve.E006")
