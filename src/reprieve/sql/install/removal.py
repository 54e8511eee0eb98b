"""Suspend and uninstall. Both go by what is there and not by the catalog, so an interrupted run can be repeated."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from reprieve.core.wording import EVENTS_WAITING, counted
from reprieve.errors import Refused
from reprieve.results import State, Step
from reprieve.sql.dialects.reflected import PREFIX, TableInfo
from reprieve.sql.install.db_objects import drop_by_table
from reprieve.sql.install.indexes import internal_indexes
from reprieve.sql.install.installer import DbObject, Installer, InstallPlan
from reprieve.sql.install.statements import drop_table, has_rows, is_restorable, require_no_job
from reprieve.sql.install.target import InstallTarget
from reprieve.sql.install.uniques import has_duplicates, making_global, spelled
from reprieve.sql.schema.catalog_copy import STEM
from reprieve.sql.schema.internal_tables import DJANGO_NOTES, internal_tables
from reprieve.sql.schema.reading import Schema
from reprieve.sql.storage.held_rows import holds_on, with_held_rows
from reprieve.sql.storage.key_sets import TABLES_PER_STATEMENT, chunks

_REMEDY = (
    "Restore them, or destroy them with `reprieve purge --older-than 0s`, then uninstall. "
    "Purge takes rows that the application marked only after `reprieve install --mark TABLE`."
)
_RELEASE = "Release it first. `reprieve hold` lists the holds on rows."
_KINDS = ("trash", "unlinks")
_KEY_TRACKING = (f"{PREFIX}keys_", f"{PREFIX}loaded_")


def plan_suspension(installer: Installer, typed: Sequence[str]) -> InstallPlan:
    """Drop the views and triggers that could stop a migration. The next install creates them again."""
    schema = installer.context.schema
    infos = [schema.store(name).info for name in typed] or list(schema.reflected.tables.values())
    names, quoted = {info.name for info in infos}, [installer.dialect.quote(info.table) for info in infos]

    def is_in_the_way(db_object: DbObject) -> bool:
        if db_object.name.startswith(f"{PREFIX}{STEM}_"):
            return False
        if typed and db_object.table in names:
            return True
        return not _can_stay(schema, db_object) and (not typed or any(name in db_object.source for name in quoted))

    steps = list(drop_by_table(each for each in installer.inventory().found if each.source and is_in_the_way(each)))
    for info in infos:
        if statements := installer.drop_indexes(info, installer.indexes_in_the_way(info)):
            steps.append(Step(f"Drop reprieve's indexes on {info.name}", tuple(statements)))
    return InstallPlan(steps)


def _can_stay(schema: Schema, db_object: DbObject) -> bool:
    """Key tracking goes on, so that a key which is used again meanwhile is not taken for the row that had it.

    A database that checks its triggers whenever a table changes would not let a column that they read be dropped.
    That matters only for a column outside the table's key.
    """
    store = schema.stores.get(db_object.table or "")
    links = [reference.link for reference in schema.children(store)] if store else []
    reads_more = store and any(not set(link.parent_columns) <= set(store.key) for link in links)
    return db_object.name.startswith(_KEY_TRACKING) and not (db_object.blocks_storage and reads_more)


def plan_removal(installer: Installer) -> InstallPlan:
    reflected = installer.context.schema.reflected
    shared = {*internal_tables(installer.dialect), *installer.trigger_tables}
    internal = [
        info for name, info in reflected.internal.items() if name in shared or name.startswith(("trash_", "unlinks_"))
    ]
    _refuse_to_lose_or_show(installer, internal)
    steps = list(drop_by_table(installer.inventory().found))
    for info in reflected.tables.values():
        steps += _restore_indexes(installer, info, explain=bool(internal))
    for info in (info for info in reflected.tables.values() if info.table == DJANGO_NOTES):
        steps.append(Step(f"Drop {info.name}", (drop_table(installer.dialect, info),)))
    return InstallPlan([*steps, *_drop_tables(installer, sorted(internal, key=lambda info: info.name != "catalog"))])


def exclusion_steps(target: InstallTarget) -> Iterator[Step]:
    """Remove what an earlier install made for the tables that are now excluded. Their triggers have gone before."""
    context, installer = target.context, target.installer
    for store in (store for store in target.current.installed if target.catalog.excludes(store.name)):
        internal = (target.current.reflected.internal.get(store.internal_table(kind).name) for kind in _KINDS)
        infos = list(filter(None, internal))
        if store.deleted_at and not store.adopted:
            raise Refused(f"{store.name} is managed. Install with --move {store.name} first, and then exclude it.")
        require_no_job(context, f"exclude {store.name}")
        if held := holds_on(context, store.name):
            raise Refused(f"{store.name} cannot be excluded while {held} is on legal hold. Release that first.")
        if is_restorable(context, store.name) or any(has_rows(context, info) for info in infos):
            raise Refused(
                f"Excluding {store.name} would lose what the trash holds of it. Restore or purge those deletions first."
            )
        yield from _restore_indexes(installer, store.info, explain=True)
        yield Step(f"Drop the empty trash of {store.name}", tuple(drop_table(context.dialect, info) for info in infos))


def _drop_tables(installer: Installer, internal: list[TableInfo]) -> Iterator[Step]:
    """Drop them in groups, since a server has room for only so many locks.

    The catalog is in the first, so that no delete can begin to fill a trash table that is still to be dropped.
    """
    groups = chunks(internal, TABLES_PER_STATEMENT)
    for group in groups:
        description = "Drop the trash tables and the ledger" if group is groups[0] else "Drop more trash tables"
        last = group is groups[-1]
        statements = (
            installer.drop_last_tables(group) if last else [drop_table(installer.dialect, info) for info in group]
        )
        yield Step(description, tuple(statements))


def _refuse_to_lose_or_show(installer: Installer, internal: list[TableInfo]) -> None:
    context, schema = installer.context, installer.context.schema
    if has_rows(context, schema.reflected.internal.get("events")):
        raise Refused(EVENTS_WAITING)
    require_no_job(context, "uninstall")
    if ledger := schema.reflected.internal.get("deletions"):
        open_ = f"state IN ('{State.RESTORABLE}', '{State.PURGING}')"
        if count := installer.rows(f"SELECT count(*) FROM {context.dialect.qualified(ledger)} WHERE {open_}")[0][0]:
            raise Refused(f"Uninstalling would lose the rows of {counted(count, 'deletion')}. {_REMEDY}")
        if held := installer.rows(f"SELECT id FROM {context.dialect.qualified(ledger)} WHERE hold IS NOT NULL LIMIT 1"):
            raise Refused(f"Uninstalling would lift the legal hold on deletion {held[0][0]}. Release it first.")
    for table in with_held_rows(context):
        raise Refused(f"Uninstalling would lift the legal hold on a row of {table}. {_RELEASE}")
    marked = [
        store
        for store in schema.installed
        if store.deleted_at and has_rows(context, store.info, f"NOT ({installer.live(store)})")
    ]
    # Where no row is deleted, an unlink record is of a parent that other code has removed or brought back.
    needed = ("trash_", "unlinks_") if marked else ("trash_",)
    for info in internal:
        if info.name.startswith(needed) and has_rows(context, info):
            raise Refused(
                f"Uninstalling would lose what {context.dialect.qualified(info)} holds for deleted rows. {_REMEDY}"
            )
    if marked and (roles := schema.catalog.roles):
        raise Refused(f"Uninstalling would show the deleted rows of {marked[0].name} to {', '.join(roles)}. {_REMEDY}")


def _restore_indexes(installer: Installer, info: TableInfo, explain: bool) -> Iterator[Step]:
    staying = False
    for index in info.indexes:
        if index.live_only and has_duplicates(installer, info, index):
            staying = True
            if explain:
                yield Step(f"Leave {spelled(info, index)} unique among live rows only: deleted rows share its values")
        elif index.live_only:
            yield making_global(installer, info, index, "it was before")
    if statements := [
        *installer.drop_indexes(info, internal_indexes(info)),
        *([] if staying else installer.drop_live_flag(info)),
    ]:
        yield Step(f"Drop reprieve's indexes on {info.name}", tuple(statements))
