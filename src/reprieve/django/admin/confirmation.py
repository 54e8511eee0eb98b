"""Confirm a delete with counts from the database, where Django would load every related object."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from django.db import connections
from django.db.models import QuerySet
from django.template.response import SimpleTemplateResponse
from django.utils import formats, timezone
from django.utils.text import capfirst

from reprieve.core.confirmation import fingerprint
from reprieve.django.admin.access import Access
from reprieve.django.admin.listings import Right, is_overridden
from reprieve.django.admin.wording import amount, plural
from reprieve.django.blockers import samples_of
from reprieve.django.tables import is_undoable, model_of
from reprieve.django.verbs import Rows
from reprieve.errors import PlanChanged
from reprieve.results import Plan

MOST_NAMED = 20
FIELD = "reprieve_plan"
_CONFIRMING_INPUT = re.compile(rb"""(?=<input[^>]* name=["']post["'])""")


def add_digest(request: Any, response: Any) -> None:
    """Give a confirmation the digest of its plan, so that it holds only while that is unchanged.

    The digest is added to the rendered page, so that any template will do.
    """

    def add_field(rendered: Any) -> None:
        field = f'<input type="hidden" name="{FIELD}" value="{request.reprieve_plan}">'
        rendered.content = _CONFIRMING_INPUT.sub(field.encode(), rendered.content)

    if hasattr(request, "reprieve_plan") and isinstance(response, SimpleTemplateResponse):
        response.add_post_render_callback(add_field)


def describe(model_admin: Any, request: Any, objs: Any, by_loading: Callable[[], Any]) -> Any:
    """Return what `ModelAdmin.get_deleted_objects` does. `by_loading` is Django's own way to find that out."""
    if not is_undoable(model_admin.model) or not (isinstance(objs, QuerySet) or len(objs) == 1):
        return by_loading()
    rows = Rows(objs if isinstance(objs, QuerySet) else objs[0])
    confirmed = request.POST.get(FIELD)
    if confirmed and connections[rows.alias].in_atomic_block:
        _lock(rows)
    plan = rows.trash.preview(rows.table, **rows.selection())
    request.reprieve_plan = fingerprint([[plan.fingerprint, plan.counts, plan.unlinked]])
    if confirmed and confirmed != request.reprieve_plan:
        raise PlanChanged
    models = {table: model_of(table) for table in plan.counts}
    counts = Counter[str]()
    for table, count in plan.counts.items():
        counts[plural(table)] += count
    site = model_admin.admin_site
    related = [model for table, model in models.items() if plan.counts[table] > plan.roots * (table == plan.table)]
    admins = [site.get_model_admin(model) for model in related if model and site.is_registered(model)]
    if any(is_overridden(each, "has_delete_permission") for each in admins):
        lacking = by_loading()[2]  # Such a method may judge each object, so it has to see them.
    else:
        lacking = {each.opts.verbose_name for each in admins if not each.has_delete_permission(request)}
        if not all(model_admin.has_delete_permission(request, obj) for obj in objs):
            lacking.add(model_admin.opts.verbose_name)
    outline = _outline(Access(request, site, rows.alias), rows.model, objs, plan)
    return outline, dict(counts), lacking, _blockers(plan, rows.alias)


def _lock(rows: Rows) -> None:
    """Keep the rows as they are from the comparison until the delete."""
    keys = [rows.instance.pk] if rows.instance is not None else list(rows.queryset.values_list("pk", flat=True))
    list(rows.model._base_manager.using(rows.alias).filter(pk__in=keys).select_for_update().values_list("pk"))


def _outline(access: Access, model: Any, objs: Any, plan: Plan) -> list[Any]:
    lines = [f"{capfirst(model._meta.verbose_name)}: {obj}" for obj in objs[:MOST_NAMED]]
    if plan.roots > MOST_NAMED:
        lines.append(f"and {plan.roots - MOST_NAMED:,} more")
    kept = (amount(count, table) for table, count in plan.unlinked.items() if access.always(table, Right.VIEW))
    lines += [f"Kept, without their reference: {each}" for each in kept]
    staying = (amount(count, table) for table, count in plan.kept.items() if access.always(table, Right.VIEW))
    lines += [f"Kept: {each}" for each in staying]
    if plan.purge_at:
        lines.append(f"All of this can be restored until {formats.date_format(timezone.localtime(plan.purge_at))}.")
    return lines


def _blockers(plan: Plan, alias: str) -> list[str]:
    lines = []
    for blocker in plan.blockers:
        names = ", ".join([*map(str, samples_of(blocker, alias)), *["…"] * (blocker.count > len(blocker.samples))])
        lines.append(": ".join(filter(None, [amount(blocker.count, blocker.table), names])))
    return lines
