"""Put moved rows back as they were, in spite of insert triggers that take them for new ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from reprieve.errors import RestoreRefused
from reprieve.graph import reachable
from reprieve.results import Origin
from reprieve.sql.cascade.walk import groups_of
from reprieve.sql.dialects.statements import Select, savepoint
from reprieve.sql.dialects.values import Condition, equal, inline, is_false, raw
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import app_triggers
from reprieve.sql.storage.key_sets import SelectedKeys
from reprieve.sql.storage.row_filters import RowFilter, all_rows, referring
from reprieve.sql.verbs.restore.restore_set import RestoreSet


class _ChildrenCreated(Exception):
    """Triggers have given the restored rows children."""


def reinsert(restoring: RestoreSet, moved: Sequence[TableStore]) -> Callable[[], dict[TableStore, int]]:
    """Insert the returning trash rows, parents first. Return a function that counts them by table."""
    context, schema = restoring.context, restoring.context.schema
    app_triggers.require_returnable(context, moved)
    if any(deletion.origin is Origin.CAUGHT for deletion in restoring.sources.values()):
        for store in moved:  # TRUNCATE can restart a sequence.
            context.dialect.advance_sequences(context, store.info, partial(_highest, restoring.rows(store.trash)))
    inserted: list[tuple[list[TableStore], Sequence[int]]] = []
    with context.dialect.relaxed_foreign_keys(context):
        for together in schema.moving_groups(moved):
            fired = False
            for group in groups_of(context, together):
                off = app_triggers.switched_off(context, group, "INSERT")
                firing = [store for store in group if store.info.user_triggers("INSERT") and store not in off]
                counts = _insert_with_triggers(restoring, group, firing) if firing else _insert(restoring, group)
                inserted.append((group, counts))
                fired |= bool(firing)
            for store in together if fired else ():
                _undo_overwrites(restoring, store, sa.true())
    return lambda: {store: count for group, counts in inserted for store, count in zip(group, counts, strict=True)}


def _highest(rows: RowFilter, column: str) -> Select:
    return rows.select(sa.func.max(rows.place[column]))


def _insert(restoring: RestoreSet, group: list[TableStore]) -> Sequence[int]:
    context = restoring.context
    step = context.cached(
        ("reinsert", *group), lambda: context.dialect.together([_statement(restoring, s, sa.true()) for s in group])
    )
    return app_triggers.write(context, group, "INSERT", lambda: step(context, {}), RestoreRefused)


def _statement(restoring: RestoreSet, store: TableStore, part: Condition) -> sa.Insert:
    trash = store.trash
    values = {
        name: value for name, value in trash.to_table(restoring.stamp).items() if not store.info.columns[name].generated
    }
    return restoring.context.dialect.insert(
        store.app_table.source, store.info, values, sa.and_(restoring.includes(trash), part)
    )


def _insert_with_triggers(restoring: RestoreSet, group: list[TableStore], firing: list[TableStore]) -> Sequence[int]:
    """Insert, and remove what triggers create in the place of real children, such as a new user's empty profile."""
    context, schema = restoring.context, restoring.context.schema

    def insert() -> Sequence[int]:
        can_split = len(group) == 1 and group[0].key
        return [_insert_in_parts(restoring, group[0], sa.true())] if can_split else _insert(restoring, group)

    below = [
        _with_keys_of(restoring.rows(store.trash), reference)
        for store in firing
        for reference in schema.children(store)
        if reference.link.needs_live_parent and reference.child not in group
    ]
    below = [rows for rows in below if not _count(context, rows)]
    with suppress(_ChildrenCreated), savepoint(context.connection, "triggers"):
        counts = insert()
        if any(_count(context, rows) for rows in below):
            raise _ChildrenCreated
        return counts
    # A trigger may as well have re-pointed old rows. Only a table's growth proves that they are new, so count first.
    descendants = reachable(
        (rows.place.store for rows in below), lambda store: [r.child for r in schema.children(store)]
    )
    before = {store: _count(context, all_rows(store.app_table)) for store in descendants}
    counts = insert()
    for rows in below:
        _remove_new(context, rows, before)
    return counts


def _remove_new(context: VerbContext, rows: RowFilter, before: dict[TableStore, int]) -> bool:
    """Delete `rows` and their descendants if they are all that their tables have gained. Tell whether none is left."""
    store, found = rows.place.store, _count(context, rows)
    if not found:
        return True
    if store not in before or found != _count(context, all_rows(store.app_table)) - before[store]:
        return False
    others = {other: count for other, count in before.items() if other is not store}
    children = (_with_keys_of(rows, reference) for reference in context.schema.children(store))
    return all(_remove_new(context, each, others) for each in children) and bool(context.count(rows.delete()))


def _insert_in_parts(restoring: RestoreSet, store: TableStore, part: Condition) -> int:
    """Insert by halves if need be: rows that a trigger gives the same NOW() can collide on a unique index."""
    context, key = restoring.context, store.trash.columns(store.key)
    try:
        with savepoint(context.connection, "part"):
            statement = _statement(restoring, store, part)
            return app_triggers.write(context, [store], "INSERT", lambda: [context.count(statement)], RestoreRefused)[0]
    except sa.exc.IntegrityError:
        keys = sa.select(*key).where(restoring.includes(store.trash), part)
        size = context.execute(sa.select(sa.func.count()).select_from(keys.subquery())).scalar_one()
        if (
            size < 2
            or context.execute(sa.select(sa.func.count()).select_from(keys.distinct().subquery())).scalar() < size
        ):
            raise
    middle = context.execute(keys.order_by(*key).offset(size // 2).limit(1)).one()
    lower = sa.tuple_(*key) < sa.tuple_(*map(raw, middle))
    total = 0
    for half in (sa.and_(part, lower), sa.and_(part, is_false(lower))):
        total += _insert_in_parts(restoring, store, half)
        _undo_overwrites(restoring, store, half)
    return total


def _with_keys_of(parents: RowFilter, reference: Reference) -> RowFilter:
    """Select the rows in the child's own table that refer to the keys of `parents`, even if those are in the trash."""
    return referring(
        reference, reference.child.app_table, SelectedKeys(parents.select(*reference.targets(parents.place)))
    )


def _count(context: VerbContext, rows: RowFilter) -> int:
    """Count without locking, since this may go through a whole table."""
    return int(context.execute(rows.select(sa.func.count())).scalar_one())


def _undo_overwrites(restoring: RestoreSet, store: TableStore, part: Condition) -> None:
    """Compare the rows that were inserted from `part` of the trash with their originals, and correct them or refuse."""
    context, rows = restoring.context, sa.and_(restoring.includes(store.trash), part)
    columns = _overwritten(restoring, store, rows)
    for without_triggers in (False, True) if store.key else ():
        if not columns or (without_triggers and not context.dialect.can_switch_triggers(context, store.info)):
            break
        rewrite = store.app_table.update({name: store.trash[name] for name in columns}).where(rows, _same_row(store))
        if without_triggers:
            with context.dialect.keeping_values(context, store.info):
                context.execute(rewrite)
        else:
            app_triggers.update(context, store.app_table, rewrite, RestoreRefused)
        columns = _overwritten(restoring, store, rows)
    if columns:
        raise RestoreRefused(
            f"A trigger overwrites {store.name}.{', '.join(columns)}, so its rows cannot come back as they were. "
            f'To accept new values there, set volatile = ["{columns[0]}"] under [tables.{store.name}] in reprieve.toml.'
        )


def _same_row(store: TableStore) -> Condition:
    return equal(store.app_table.columns(store.key), store.trash.columns(store.key))


def _overwritten(restoring: RestoreSet, store: TableStore, rows: Condition) -> list[str]:
    """Return the columns whose values in the table are not those in the trash."""
    context, app_table, trash = restoring.context, store.app_table, store.trash
    exact = context.dialect.exact_form
    names = [
        name
        for name, column in store.info.columns.items()
        if not column.generated
        and name not in store.mark_columns
        and name not in context.schema.settings(store.name).volatile
    ]

    def lost(columns: list[str]) -> bool:
        wanted = sa.select(*map(exact, trash.columns(columns))).where(rows)
        return (
            context.execute(sa.except_(wanted, sa.select(*map(exact, app_table.columns(columns)))).limit(1)).first()
            is not None
        )

    if not store.key:
        return [name for name in names if lost([name])] if lost(names) else []
    differs = (sa.case((exact(app_table[name]).is_distinct_from(exact(trash[name])), inline(1))) for name in names)
    found, *changes = context.execute(
        sa.select(sa.func.count(), *map(sa.func.count, differs)).where(rows, _same_row(store))
    ).one()
    if found < context.execute(sa.select(sa.func.count()).where(rows)).scalar_one():
        raise RestoreRefused(
            f"A trigger on {store.name} changes or drops the key of a restored row. Make it keep a key that is given."
        )
    return [name for name, changed in zip(names, changes, strict=True) if changed]
