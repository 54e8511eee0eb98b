"""The order of an install's steps."""

from __future__ import annotations

from reprieve.results import Step
from reprieve.sql.dialects.enforcer import Plan
from reprieve.sql.install.bookkeeping import create_bookkeeping, save_catalog
from reprieve.sql.install.choices import remember
from reprieve.sql.install.fixtures import Fixtures
from reprieve.sql.install.indexes import index_steps
from reprieve.sql.install.markers import marker_steps
from reprieve.sql.install.target import Target
from reprieve.sql.install.trash_tables import trash_steps
from reprieve.sql.install.uniques import Uniques


def plan_install(target: Target) -> Plan:
    """List the steps, reading but not writing. The catalog comes last, since it says that the rest is there."""
    enforcer = target.enforcer
    if target.request.catch_deletes is not None:
        remember(target, "catch_deletes", target.request.catch_deletes)
    uniques = [Uniques(target, store) for store in target.stores]
    rebuilds = {
        each.store.name: Step(f"Rebuild {each.store.name}, to take UNIQUE out of its definition", tuple(statements))
        for each in uniques
        if (statements := enforcer.detach(target.current.stores[each.store.name].shape, each.to_narrow))
    }
    fixtures = Fixtures(target, rebuilds)
    steps = [
        *create_bookkeeping(target.work),
        *fixtures.before_storage(),
        *rebuilds.values(),
        *target.rename_steps,
        *marker_steps(target),
        *trash_steps(target),
        *fixtures.after_storage(),
    ]
    for each in uniques:
        steps += [*index_steps(target, each.store, each.to_narrow), *each.steps()]
    if statements := enforcer.after_nets(target.schema, "catch_deletes" in target.catalog.options, bool(steps)):
        steps.append(Step("Tell the nets under DELETE which schema they are for", tuple(statements)))
    return Plan([*steps, *save_catalog(target, changed=bool(steps))])
