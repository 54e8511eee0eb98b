"""Hand `delete()` to the engine at Django's Collector, which every model and every queryset class goes through."""

from __future__ import annotations

from collections import Counter
from typing import Any

from django.db import IntegrityError
from django.db.models import Model, ProtectedError, QuerySet, RestrictedError
from django.db.models.deletion import Collector

from reprieve.django import verbs
from reprieve.django.fields import marker_of
from reprieve.django.links import foreign_keys, project_reach, rule_of, table_of
from reprieve.django.verbs import Rows
from reprieve.django.visibility import with_deleted
from reprieve.django.wrapping import around
from reprieve.errors import Blocked, NotFound, NotInstalled, UnknownTable, Unsupported
from reprieve.graph import Rule
from reprieve.namesakes import CURRENT
from reprieve.results import Blocker, Deletion


def is_undoable(model: Any) -> bool:
    """Tell whether every delete of a model goes to the trash. A migration's models delete as Django does."""
    return model.__module__ != "__fake__" and table_of(model) in project_reach().undoable


@around(Collector, "collect")
def _collect(original: Any, collector: Any, objs: Any, *args: Any, **kwargs: Any) -> Any:
    # Only Model.delete() and QuerySet.delete() pass an origin to the class itself. Others want to see what it collects.
    plain = type(collector) is Collector
    if plain and collector.origin is not None and not hasattr(collector, "trash_rows"):
        target = objs if isinstance(objs, QuerySet) else collector.origin
        asked = isinstance(objs, QuerySet) or (isinstance(target, Model) and list(objs) == [target])
        collector.trash_rows = _for_the_trash(target, collector.using) if asked else None
        if rows := collector.trash_rows:
            if kwargs.get("keep_parents") and rows.model._meta.concrete_model._meta.parents:
                raise Unsupported(
                    f"{rows.model._meta.label} is deleted and restored together with its parent's row, so "
                    "keep_parents=True cannot be undone. Copy the parent's fields to a new row, then delete this one."
                )
            return None
    return original(collector, objs, *args, **kwargs)


@around(Collector, "delete")
def _delete(original: Any, collector: Any) -> Any:
    rows = getattr(collector, "trash_rows", None)
    if rows is None:
        collected = [model for model, instances in collector.data.items() if instances]
        for model in filter(is_undoable, [*collected, *(each.model for each in collector.fast_deletes)]):
            raise Unsupported(
                f"This Collector would destroy rows of {model._meta.label} or their references for good. "
                "Call delete() on the instance or the queryset, or erase() to destroy them."
            )
        return original(collector)
    try:
        counts = _by_label(rows.model, verbs.delete(rows))
    except Blocked as error:
        raise _as_django_error(rows, error) from error
    if rows.instance is not None and not marker_of(rows.model):
        rows.instance.pk = None
    return sum(counts.values()), counts


def _for_the_trash(target: Any, alias: str) -> Rows | None:
    model = target.model if isinstance(target, QuerySet) else target._meta.model
    if is_undoable(model):
        return Rows(target, alias)
    if model.__module__ == "__fake__" or table_of(model) not in project_reach().referred_to:
        return None
    # Destroying a tag that a deleted post had would leave that post's deletion impossible to restore.
    rows = Rows(target, alias)
    try:
        keys = rows.keys()
        plan = rows.trash.preview_erase(rows.table, keys, pick=CURRENT) if keys else None
    except (NotFound, NotInstalled, UnknownTable):
        return None
    return rows if plan and (plan.deletions or plan.blockers) else None


def _by_label(root: Any, deletion: Deletion) -> dict[str, int]:
    """Count as Django does: by model, and the rows asked for under the class that they were asked for through."""
    counts = Counter({root._meta.label: deletion.roots})
    for table, count in deletion.counts.items():
        model = project_reach().model(table)
        counts[model._meta.label if model else table] += count - (deletion.roots if table == deletion.table else 0)
    return dict(+counts)


def samples_of(blocker: Blocker, alias: str) -> list[Any]:
    """Load the few rows that the engine names of those that block a delete."""
    model = project_reach().model(blocker.table)
    if model is None:
        return []
    names = {field.column: field.attname for field in model._meta.concrete_model._meta.local_concrete_fields}
    rows = with_deleted(model._base_manager.using(alias))
    return [
        row for sample in blocker.samples for row in rows.filter(**{names[c]: v for c, v in sample.key.items()})[:1]
    ]


def _as_django_error(rows: Rows, error: Blocked) -> IntegrityError:
    by_kind: dict[str, dict[str, Blocker]] = {}
    for blocker in error.blockers:
        model = project_reach().model(blocker.table)
        for field in foreign_keys(model) if model else ():
            if blocker.link.endswith(f".{field.column}") and rule_of(field) is Rule.RESTRICT:
                by_kind.setdefault(field.remote_field.on_delete.__name__, {})[f"{model.__name__}.{field.name}"] = (
                    blocker
                )
    for kind, adjective, raised in (
        ("PROTECT", "protected", ProtectedError),
        ("RESTRICT", "restricted", RestrictedError),
    ):
        if blockers := by_kind.get(kind):
            return raised(
                f"Cannot delete some instances of model {rows.model.__name__!r} because they are referenced through "
                f"{adjective} foreign keys: {', '.join(map(repr, blockers))}. {' '.join(map(str, blockers.values()))}",
                {row for blocker in blockers.values() for row in samples_of(blocker, rows.alias)},
            )
    reasons = " ".join(map(str, error.blockers))
    return IntegrityError(f"Cannot delete {error.plan.subject}. {reasons} Delete or re-point those rows first.")
