"""Which of a project's models soft deletion affects, and the model of each table."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.core.signals import setting_changed
from django.db import router
from django.db.models import ForeignKey
from django.db.models.signals import class_prepared

from reprieve.django.fields import deleted_at_of
from reprieve.django.internals.orm import project_models
from reprieve.django.meta import concrete, foreign_keys, generic_relations, rule_of, table_of
from reprieve.django.options import project_options, stated_rules
from reprieve.graph import Rule, reachable


@dataclass(frozen=True)
class ModelTables:
    """Some concrete models, grouped by how soft deletion affects them."""

    models: dict[str, Any]
    """By table. Where several share a name, the one that soft deletion affects, or else the one that manages it."""
    proxies: dict[Any, list[Any]]
    opted_in: frozenset[Any]
    """These have the base class, the settings choose them, or a `KEEP` field refers to them."""
    excluded: frozenset[Any]
    undoable: frozenset[Any]
    """A delete here could take or change a row that has opted in, so it always goes to the trash."""
    referred_to: frozenset[Any]
    """Rows in the trash may refer to these, so a delete here goes to the trash if one of them needs its rows."""
    trashable: frozenset[Any]
    """Some `delete()` can take rows of these to the trash."""
    connected: frozenset[Any]
    """Some chain of references joins these to a model that has opted in, so each needs a trash table."""


def tables_of(models: Iterable[Any]) -> ModelTables:
    models, options = list(models), project_options()
    parents, needed, cascades_from, cascades_to, neighbours = (defaultdict[Any, set[Any]](set) for _ in range(5))
    for child, parent, rule in (edges := list(_edges(models))):
        parents[child].add(parent)
        # The trash needs content types too, but only a management command deletes one.
        if rule is not Rule.UNLINK and parent._meta.label != "contenttypes.ContentType":
            needed[child].add(parent)
        if rule is Rule.CASCADE:
            cascades_from[child].add(parent)
            cascades_to[parent].add(child)
        neighbours[child].add(parent)
        neighbours[parent].add(child)
    marking = {concrete(model) for model in models if deleted_at_of(model)}
    excluded = frozenset(concrete(model) for model in models if options.excludes(model))
    kept_for = {parent for _, parent, rule in edges if rule is Rule.KEEP}
    opted_in = frozenset(marking.union(kept_for, map(concrete, filter(options.chooses, models))) - excluded)
    connected = frozenset(reachable(opted_in, neighbours.__getitem__))
    starts = opted_in.union(*(parents[model] for model in marking))
    undoable = frozenset(reachable(starts, cascades_from.__getitem__) - excluded)
    referred_to = frozenset(parent for model in connected for parent in parents[model]) - excluded
    trashable = frozenset(reachable(undoable, lambda model: cascades_to[model] | (needed[model] - excluded)))
    by_preference = sorted(map(concrete, models), key=lambda model: (model in connected, model._meta.managed))
    by_table = {table_of(model): model for model in by_preference}
    proxies = defaultdict(list)
    for model in (model for model in models if model._meta.proxy):
        proxies[concrete(model)].append(model)
    return ModelTables(by_table, dict(proxies), opted_in, excluded, undoable, referred_to, trashable, connected)


@cache
def project_tables() -> ModelTables:
    return tables_of(project_models())


for signal in (class_prepared, setting_changed):
    signal.connect(lambda **_: project_tables.cache_clear(), weak=False)


def model_of(table: str) -> Any:
    """Find the model of a table that the back end has named, perhaps with a schema that Django leaves implicit."""
    models = project_tables().models
    return models.get(table) or models.get(table.rpartition(".")[2])


def keeps(field: Any) -> bool:
    """Tell whether a relation's rows stay when their parent is deleted, as its `on_delete` or the settings say."""
    if not isinstance(field, ForeignKey):
        return False
    stated = stated_rules().get((table_of(field.model).casefold(), str(field.column).casefold()))
    return (stated or rule_of(field)) is Rule.KEEP


def models_in(alias: str) -> list[Any]:
    """Return the project's models, leaving out those that only share a name with a table of this database."""
    models, connected = project_models(), project_tables().connected
    uses = Counter(map(table_of, set(map(concrete, models))))
    return [
        model
        for model in models
        if uses[table_of(model)] == 1 or (concrete(model) in connected and router.allow_migrate_model(alias, model))
    ]


def is_undoable(model: Any) -> bool:
    """Tell whether every delete of a model goes to the trash. A migration's models delete as Django does."""
    return concrete(model) in project_tables().undoable


def _edges(models: list[Any]) -> Iterator[tuple[Any, Any, Rule | None]]:
    """Yield the child, the parent and the rule of each reference."""
    for model in models:
        for field in foreign_keys(model):
            if rule_of(field) is not Rule.IGNORE or field.db_constraint:
                yield model, concrete(field.related_model), rule_of(field)
            if field.remote_field.parent_link:
                yield concrete(field.related_model), model, Rule.CASCADE
        for field in generic_relations(model):
            yield concrete(field.related_model), concrete(model), Rule.CASCADE
