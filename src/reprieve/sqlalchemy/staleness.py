"""Keep an object that was loaded before its row was deleted from changing that row, or bringing it back."""

from __future__ import annotations

from collections import defaultdict
from contextlib import nullcontext, suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm

from reprieve.errors import NotFound, NotInstalled, UnknownTable
from reprieve.sql.batches import INLINE_ROWS
from reprieve.sqlalchemy.bridge import ATTRIBUTE, Bridge, matching
from reprieve.sqlalchemy.catching_up import State, is_marked
from reprieve.sqlalchemy.models import Mapper, Models, root_table
from reprieve.sqlalchemy.objects import StaleObject, describe

_GUARD = "_reprieve_guard"
_KNOWN = sa.bindparam("reprieve_known_deleted", type_=sa.Integer)


class _Guard:
    """Adds "and it is live" to a flush's UPDATEs. For a deleted row the ORM then raises StaleDataError by itself."""

    def __init__(self, connection: sa.Connection, models: Models) -> None:
        self.models = models
        self.saving: dict[Mapper, set[Any]] = {}
        """The base mappers being saved, each with the keys of the objects that are known to be deleted."""
        sa.event.listen(connection, "before_execute", self.narrow, retval=True)

    def narrow(self, _: Any, statement: Any, many: Any, one: Any, options: Any) -> tuple[Any, Any, Any]:
        if not self.saving or not isinstance(statement, sa.Update):
            return statement, many, one
        # Only the ORM's own statements use their mapper's cache.
        mapper = next(
            (mapper for mapper in self.saving if options.get("compiled_cache") is mapper._compiled_cache), None
        )
        marker = self.models.marker(statement.table)
        if mapper is None or marker is None:
            return statement, many, one
        if not (known := self.saving[mapper]):
            return statement.where(marker.is_(None)), many, one
        owner = mapper._sorted_tables[statement.table]
        equated = [{column, *owner._equivalent_columns.get(column, ())} for column in mapper.primary_key]
        labels = [column._label for same in equated for column in same if column.table is statement.table]
        rows = [{**row, _KNOWN.key: int(tuple(map(row.get, labels)) in known)} for row in many or [one]]
        return statement.where(marker.is_(None) | (_KNOWN == 1)), rows, {}


def before_update(mapper: Mapper, connection: sa.Connection, state: State) -> None:
    bridge: Bridge | None = getattr(state.session, ATTRIBUTE, None)
    attribute = bridge and bridge.models.marker_attribute(mapper)
    if not bridge or not attribute:
        return
    was = state.committed_state.get(attribute)
    changed = attribute in state.committed_state and was != state.dict.get(attribute)
    if changed and was is not None and not isinstance(was, orm.base.LoaderCallableStatus):
        raise StaleObject(
            f"{describe(state)} is deleted, and saving this {attribute} would lose track of that. Use restore()."
        )
    if _GUARD not in vars(connection):
        vars(connection)[_GUARD] = _Guard(connection, bridge.models)
    known = vars(connection)[_GUARD].saving.setdefault(mapper.base_mapper, set())
    if not changed and is_marked(bridge.models, state):
        known.add(tuple(state.identity or ()))


def after_update(mapper: Mapper, connection: sa.Connection, _: State) -> None:
    if guard := vars(connection).get(_GUARD):
        guard.saving.pop(mapper.base_mapper, None)


def refuse_merge(bridge: Bridge, session: orm.Session, stale: State) -> None:
    """Raise if a detached object's row is deleted. `merge` would take it for a new one, and insert it again."""
    joined = bridge.join(session, stale.mapper)
    rows = joined.choose(stale.mapper.primary_key, [stale.identity])
    with suppress(NotFound, NotInstalled, UnknownTable):
        if joined.trash.preview(joined.name(root_table(stale.mapper)), **rows).already_deleted:
            raise StaleObject(f"{describe(stale)} has been deleted since it was loaded. Restore it, then merge.")


def explain_duplicate(
    models: Models, connection: sa.Connection, saved: list[State], error: sa.exc.IntegrityError
) -> None:
    """Name the deleted row behind a duplicate key, since no query would show it."""
    by_mapper: dict[Mapper, list[State]] = defaultdict(list)
    for state in saved[:INLINE_ROWS]:
        by_mapper[state.mapper].append(state)
    with suppress(sa.exc.SQLAlchemyError), nullcontext() if connection.in_transaction() else connection.begin():
        for mapper, states in by_mapper.items():
            for table in mapper.tables:
                if found := _deleted_holder(models, connection, table, states):
                    error.add_detail(found)
                    return


def _deleted_holder(models: Models, connection: sa.Connection, table: Any, states: list[State]) -> str | None:
    if (marker := models.marker(table)) is None:
        return None
    mapped = states[0].mapper._columntoproperty
    constraints = [key for key in table.constraints if isinstance(key, sa.UniqueConstraint)]
    for key in (table.primary_key, *constraints, *(index for index in table.indexes if index.unique)):
        columns = list(key.columns)
        if not columns or not all(column in mapped for column in columns):
            continue
        values = ([state.dict.get(mapped[column].key) for column in columns] for state in states)
        holders = sa.select(marker, *table.primary_key).where(matching(columns, [v for v in values if None not in v]))
        live_first = connection.execute(holders.order_by(marker.is_not(None)).limit(1)).first()
        if live_first and live_first[0] is not None:
            return (
                f"{table.name} {', '.join(map(str, live_first[1:]))} is deleted, and has the same "
                f"{', '.join(column.name for column in columns)}. Restore or purge that row, or use another value."
            )
    return None
