"""The order of an install's steps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar

from reprieve.core.wording import listed
from reprieve.errors import SchemaChanged
from reprieve.graph import Way
from reprieve.results import Step
from reprieve.sql.install.caught_rows import settling
from reprieve.sql.install.db_objects import DbObjects
from reprieve.sql.install.indexes import index_steps
from reprieve.sql.install.installer import InstallPlan, NotableStep
from reprieve.sql.install.internal_tables import create_internal_tables, save_catalog, upgrade_statements
from reprieve.sql.install.keeping import check_keeping
from reprieve.sql.install.removal import exclusion_steps
from reprieve.sql.install.stamps import deleted_at_steps, deleted_at_updates
from reprieve.sql.install.statements import require_no_job
from reprieve.sql.install.subscribers import alters, require_subscribers_ready
from reprieve.sql.install.summary import Summarizer
from reprieve.sql.install.target import InstallTarget
from reprieve.sql.install.trash_tables import pinning_converted, trash_steps
from reprieve.sql.install.uniques import Uniques
from reprieve.sql.install.ways import MarkedRowMove
from reprieve.sql.schema.reading import RUN_INSTALL


class _Conversion(NotableStep):
    remedy: ClassVar = "Correct the expression: it is SQL over the columns that the deleted rows had."


def plan_install(target: InstallTarget) -> InstallPlan:
    """List the steps, reading but not writing. The catalog comes last, since it says that the rest is there."""
    installer, schema = target.installer, target.schema
    check_keeping(target)
    before, request = target.current.catalog.tables, target.request
    changes_way = any(
        name in before and before[name].way is not each.way for name, each in target.catalog.tables.items()
    )
    if changes_way and (request.mark or request.move):
        require_no_job(target.context, "change how a table keeps its deleted rows")
    _record_options(target)
    former_roles = _settle_roles(target)
    if not target.request.catching_up:
        installer.choose_privacy(schema)
    moving, new_marks = list(MarkedRowMove(target).steps()), list(deleted_at_steps(target))
    if target.request.catching_up and (changes := [step for step in (*new_marks, *moving) if step.statements]):
        raise SchemaChanged(f'A migration calls for the step "{changes[0].description}". {RUN_INSTALL}')
    installer.online &= not moving
    uniques = [] if target.request.catching_up else [Uniques(target, store) for store in target.stores]
    rebuilds = {
        each.store.name: Step(f"Rebuild {each.store.name} without its UNIQUE constraints", tuple(statements))
        for each in uniques
        if (
            statements := installer.drop_unique_constraints(
                target.current.stores[each.store.name].info, each.to_make_live_only
            )
        )
    }
    db_objects = DbObjects(target, rebuilds)
    dropping = list(target.missing_tables.dropping_steps())
    altering = [*new_marks, *moving, *rebuilds.values()]
    by_table = [(store.info, step) for step in new_marks for store in target.stores if alters(step, store)]
    steps = [
        *create_internal_tables(target.context),
        *target.missing_tables.pruning_steps(),
        *db_objects.before_storage(),
        *rebuilds.values(),
        *target.renames.steps,
        *new_marks,
        *dropping,
        *trash_steps(target),
        *moving,
        *installer.before_objects(schema),
        *db_objects.after_storage(),
        *exclusion_steps(target),
        *installer.grant_steps(schema, former_roles),
    ]
    for each in uniques:
        indexing, narrowing = list(index_steps(target, each.store, each.to_make_live_only)), list(each.steps())
        steps += [*indexing, *narrowing]
        altering += narrowing
        by_table += [(each.store.info, step) for step in narrowing]
    if statements := installer.record_schema(schema, changed=bool(steps)):
        steps.append(Step("Record the tables' definitions, so that a migration is noticed", tuple(statements)))
    steps += _recording(target, changed=bool(steps))
    for_subscribers = require_subscribers_ready(target, steps, by_table)
    if not steps or target.request.catching_up:
        return InstallPlan(steps)
    notable = [*target.renames.steps, *dropping, *(step for step in steps if isinstance(step, NotableStep))]
    summary = Summarizer(target, db_objects, altering, notable).summary(steps)
    return InstallPlan(steps, bool(moving), summary, for_subscribers)


def _record_options(target: InstallTarget) -> None:
    catalog, request = target.catalog, target.request
    if request.catch_deletes is not None:
        catalog.catch_deletes = request.catch_deletes
    if request.views is not None:
        catalog.views = request.views
    for record in catalog.tables.values():
        record.keeps_view &= catalog.views and record.way is Way.MARK
    catalog.trash_access = target.schema.config.trash_access or catalog.trash_access
    if target.schema.config.subscribers_need_tables is not None:
        catalog.subscribers_need_tables = target.schema.config.subscribers_need_tables


def _recording(target: InstallTarget, changed: bool) -> Iterator[Step]:
    """Write the catalog, in one transaction with the changes to rows that must happen exactly once."""
    conversions = {name: each.conversions for name, each in target.trash_columns.items() if each.conversions}
    converting = [statement for each in conversions.values() for statement in each.statements]
    converting += pinning_converted(target)
    changed |= bool(converting) or any(each.has_changed for each in target.trash_columns.values())
    filing, linking = settling(target, changed)
    for step in save_catalog(target, changed or bool(linking)):
        statements = (
            *upgrade_statements(target.current),
            *filing,
            *converting,
            *linking,
            *deleted_at_updates(target),
            *step.statements,
        )
        values = [
            f"{name}.{done.column} = {done.expression}" for name, each in conversions.items() for done in each.done
        ]
        description = f"Set {listed(values)} in the trash. {step.description}" if values else step.description
        yield (_Conversion if values else Step)(description, statements)
    if statements := tuple(sql for each in target.trash_columns.values() for sql in each.dropping_old_values()):
        yield Step("Drop the old values of the converted columns from the trash", statements)


def _settle_roles(target: InstallTarget) -> list[str]:
    """Record the roles that marked rows are to be hidden from, and return the former ones. `none` names no role."""
    installer, typed = target.installer, target.request.row_security
    earlier = target.catalog.roles
    former = installer.find_roles(earlier, target.schema, strict=False) if earlier else []
    named = [role for role in typed if role.strip().lower() != "none"]
    target.catalog.roles = installer.find_roles(named, target.schema, strict=True) if typed else former
    return former
