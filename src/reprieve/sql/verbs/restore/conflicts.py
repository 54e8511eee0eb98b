"""Find why a table refuses returning rows: another row has a key or a unique value, or they have no partition."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any

import sqlalchemy as sa

from reprieve.core.partial import Obstruction
from reprieve.errors import Conflict, RestoreRefused
from reprieve.results import Obstacle
from reprieve.sql.cascade.walk import groups_of
from reprieve.sql.dialects.failures import explain
from reprieve.sql.dialects.reflected import Index
from reprieve.sql.dialects.statements import Select, savepoint
from reprieve.sql.dialects.values import Condition, Expression, equal, inline, is_false, sql_text
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.verbs.restore.leaving import CannotReturn
from reprieve.sql.verbs.restore.restore_set import RestoreSet


@contextmanager
def naming_conflicts(restoring: RestoreSet, with_marked_children: Iterable[TableStore]) -> Iterator[None]:
    """Let the database's own constraints find a conflict, which costs nothing, and only then look for the two rows."""
    stores = list(dict.fromkeys([*restoring.stores, *(store for store in with_marked_children if store.adopted)]))
    stores = [store for group in groups_of(restoring.context, stores) for store in group]
    _refuse(restoring, stores, only_tolerant=True)
    try:
        with savepoint(restoring.context.sender.connection, "revive"):
            yield
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated or restoring.context.dialect.classify(error.orig):
            raise
        _refuse(restoring, stores, only_tolerant=False)
        for store in (store for store in stores if store in restoring.moved):
            _require_partitions(restoring, store)
        triggered = [store.name for store in stores if store in restoring.moved and store.info.user_triggers("INSERT")]
        if triggered:
            raise RestoreRefused(
                f"The database refused the rows: {explain(error)} If an insert trigger on {', '.join(triggered)} is "
                f"the cause, have it do nothing when {restoring.context.dialect.is_writing_sql}, then restore again."
            ) from error
        if not restoring.context.dialect.is_constraint_violation(error):
            raise
        raise RestoreRefused(
            f"The rows no longer fit the table's constraints: {explain(error)} "
            "Change the other row or the constraint, or correct the values in that table's trash with "
            "`reprieve install --convert 'table.column=EXPRESSION'`, then restore again."
        ) from error


def conflicting_values(restoring: RestoreSet, store: TableStore) -> Iterator[tuple[list[Expression], Select]]:
    """Yield each unique index's parts, and the values of them that a returning trash row cannot have in the table."""
    for index in _unique(store):
        values = [sql_text(part) for part in index.parts]
        returning = _as_restored(restoring, store.trash, index, [], restoring.stamp)
        parts = [returning.c[f"part{n}"] for n in range(len(values))]
        other = _with_same_values(restoring, store, index, parts, [inline(1)]).correlate(returning)
        yield values, columns_of(parts).where(other.exists())
        yield values, columns_of(parts).group_by(*parts).having(sa.func.count() > inline(1))


def keys_needing_one_value(restoring: RestoreSet, store: TableStore, stamps: Sequence[Expression]) -> Iterator[Select]:
    """Select, for each unique index, the keys of the rows with `stamps` that could not all return."""
    for index in _unique(store):
        parts, names = _returning(restoring, store, index, store.key, stamps)
        if restoring.context.execute(_repeated(index, parts).limit(1)).first():
            yield columns_of(names).where(_is_repeated(restoring, store, index, parts, stamps))


def _unique(store: TableStore) -> list[Index]:
    return [index for index in store.info.indexes if index.unique and index.parts]


def _refuse(restoring: RestoreSet, stores: list[TableStore], only_tolerant: bool) -> None:
    for store in stores:
        for index in _unique(store):
            if (index.tolerates_duplicates or not only_tolerant) and (
                stopped := _find_conflict(restoring, store, index)
            ):
                raise stopped


def _find_conflict(restoring: RestoreSet, store: TableStore, index: Index) -> CannotReturn | None:
    """Name a returning row and one in its way, which may be returning too."""
    context, width, app_table = restoring.context, len(index.parts), store.app_table
    parts, names = _returning(restoring, store, index, store.naming)
    if row := context.execute(
        sa.select(*parts, *names).where(_is_taken(restoring, store, index, parts)).limit(1)
    ).first():
        values = [sa.literal(value, part.type) for value, part in zip(row, parts, strict=False)]
        columns = [sa.case((app_table.deleted, inline(1)), else_=inline(0)), *app_table.columns(store.naming)]
        found = context.execute(_with_same_values(restoring, store, index, values, columns)).first()
        first, (is_deleted, *rival), test = row[width:], found or (False, *row[width:]), _is_taken
    elif twice := context.execute(_repeated(index, parts).limit(1)).first():
        values = [sa.literal(value, part.type) for value, part in zip(twice, parts, strict=True)]
        pair = context.execute(sa.select(*names).where(_same(index, parts, values)).limit(2)).all()
        first, is_deleted, rival, test = pair[0], True, list(pair[-1]), _is_repeated
    else:
        return None

    def rows() -> list[RowFilter]:
        """Select all the rows with such a conflict. Of two that return, nothing says which is to have the value."""
        known_by = store.key or [name for name in index.columns if name in store.info.columns]
        parts, names = _returning(restoring, store, index, known_by)
        if not names:
            return []
        keys = KeySet(context).fill(columns_of(names).where(test(restoring, store, index, parts))).keys()
        return [RowFilter.fixed(at, restoring.includes(at), keys.find(at.columns(known_by))) for at in store.places]

    named = [column or part.strip() for column, part in zip(index.columns, index.parts, strict=True)]
    return CannotReturn(Obstruction.of(Conflict(store.ref(first), store.ref(rival), named, bool(is_deleted))), rows)


def _returning(
    restoring: RestoreSet, store: TableStore, index: Index, names: Sequence[str], stamps: Sequence[Expression] = ()
) -> tuple[list[Any], list[Any]]:
    """Return the index's parts, and `names`, as the columns of one subquery of the returning rows in every place."""
    selects = [
        sa.select(_as_restored(restoring, place, index, list(names), stamp))
        for place, stamp in product(store.places, stamps or [restoring.stamp])
    ]
    columns = list(sa.union_all(*selects).subquery().c)
    return columns[: len(index.parts)], columns[len(index.parts) :]


def _is_taken(restoring: RestoreSet, store: TableStore, index: Index, parts: list[Any]) -> Condition:
    return _with_same_values(restoring, store, index, parts, [inline(1)]).correlate(parts[0].table).exists()


def _is_repeated(
    restoring: RestoreSet, store: TableStore, index: Index, parts: list[Any], stamps: Sequence[Expression] = ()
) -> Condition:
    repeated = _repeated(index, _returning(restoring, store, index, (), stamps)[0]).subquery()
    return sa.exists().where(_same(index, list(repeated.c), parts)).correlate_except(repeated)


def _repeated(index: Index, parts: list[Any]) -> Select:
    known = [part.is_not(None) for part in parts if index.nulls_distinct]
    return sa.select(*parts).where(*known).group_by(*parts).having(sa.func.count() > inline(1))


def _require_partitions(restoring: RestoreSet, store: TableStore) -> None:
    context, trash = restoring.context, store.trash
    if (condition := context.dialect.fits_a_partition(context, store.info)) is None:
        return
    fits: Condition = sql_text(condition)
    if any(column.custom_type for column in store.info.columns.values()):  # The trash keeps such a value as text.
        typed = sa.select(*(trash[name] for name in store.info.columns)).correlate(trash.source).lateral()
        fits = sa.exists().select_from(typed).where(fits).correlate_except(typed)
    rows = RowFilter.fixed(trash, restoring.includes(trash), is_false(fits))
    if found := context.execute(rows.select(*trash.columns(store.naming)).limit(1)).first():
        row = store.ref(found)
        refusal = RestoreRefused(
            f"Cannot restore {row}: {store.name} no longer has a partition for it. Add one, then restore again."
        )
        raise CannotReturn(Obstruction(Obstacle.NO_PARTITION, refusal, store.name, (), row), lambda: [rows])


def _as_restored(restoring: RestoreSet, place: Place, index: Index, names: list[str], stamp: Expression) -> sa.Subquery:
    """Select the index's parts, and `names`, of the returning rows that the index will cover once they are back."""
    values = place.to_table(stamp)
    # The index's SQL names columns without a table, so it is given rows that have the same names.
    rows = sa.select(*(value.label(sa.quoted_name(name, True)) for name, value in values.items())).where(
        place.with_stamp(stamp)
    )
    restored = restoring.context.current(rows).subquery()
    parts = [sql_text(part).label(f"part{n}") for n, part in enumerate(index.parts)]
    naming = [restored.c[name].label(f"name{n}") for n, name in enumerate(names)]
    return sa.select(*parts, *naming).select_from(restored).where(_covers(index)).subquery()


def _with_same_values(
    restoring: RestoreSet, store: TableStore, index: Index, values: list[Any], columns: list[Expression]
) -> Select:
    app_table = store.app_table
    same = _same(index, [sql_text(part) for part in index.parts], values)
    select = (
        sa.select(*columns)
        .select_from(app_table.source)
        .where(same, _covers(index), is_false(restoring.includes(app_table)))
    )
    return restoring.context.current(select)


def _same(index: Index, parts: list[Any], values: list[Any]) -> Condition:
    if index.nulls_distinct:
        return equal(parts, values)
    return sa.and_(*(part.is_not_distinct_from(value) for part, value in zip(parts, values, strict=True)))


def _covers(index: Index) -> Condition:
    return sql_text(index.predicate) if index.predicate else sa.true()
