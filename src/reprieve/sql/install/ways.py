"""Change a table from marking to moving, with its deleted rows still restorable."""

from __future__ import annotations

from collections.abc import Iterator

import sqlalchemy as sa

from reprieve.config import Triggers
from reprieve.core.wording import listed
from reprieve.errors import Refused
from reprieve.graph import components
from reprieve.results import Step
from reprieve.sql.cascade.app_marks import is_recorded
from reprieve.sql.cascade.walk import Route, RowSet
from reprieve.sql.dialects.reflected import Column
from reprieve.sql.dialects.values import STAMP, Condition, Expression, among
from reprieve.sql.install.installer import render
from reprieve.sql.install.target import InstallTarget
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.catalog import ColumnChange
from reprieve.sql.schema.places import STAMP_COLUMN, Place, TableStore
from reprieve.sql.schema.references import RecordKey, Reference, stored_keys
from reprieve.sql.storage.app_triggers import may_write
from reprieve.sql.storage.row_filters import RowFilter, exists
from reprieve.sql.verbs.destroy import require_visible


class MarkedRowMove:
    """Moves to the trash the marked rows of tables that stop marking, and the marked rows that refer to those.

    The marks that the application has set in an adopted table that stops marking are data, and stay.
    """

    def __init__(self, target: InstallTarget) -> None:
        self.context, self.schema, self.dialect = target.context, target.schema, target.context.dialect
        self.installer = target.installer
        self.formers = target.former_marks
        self.mark_columns: dict[TableStore, Column] = {
            store: former.column
            for store in target.stores
            if (former := self.formers.get(store.name)) and former.column
        }
        changing = [store for store in self.mark_columns if not store.deleted_at]
        require_visible(
            self.context,
            [each for store in changing for each in (store, *(r.child for r in self.schema.children(store)))],
        )
        self.leaving = [
            store for store in changing if exists(self.context, store.app_table, self._ours_now(store.app_table))
        ]
        self.groups = components(
            self.leaving,
            lambda store: [each.child for each in self.schema.children(store) if each.child in self.mark_columns],
        )
        self.stores = [store for group in self.groups for store in group]

    def steps(self) -> Iterator[Step]:
        if not self.leaving:
            return
        self._refuse_orphans()
        self._refuse_triggers()
        now = self.dialect.now(self.context.connection)
        self.move = self.dialect.typed_stamp(sa.literal(now, STAMP))
        for store in self.leaving:
            column = self.mark_columns[store]
            if store.record and self.formers[store.name].is_spoilt and (column.has_default or not column.nullable):
                store.record.changes.append(ColumnChange(column.name, "is no longer NULL in a live row", now))
        rows = {store: self._rows(store) for store in self.stores}
        statements = [render(self.context, self._copy(store, condition)) for store, condition in rows.items()]
        statements += [render(self.context, update) for store in self.stores for update in self._pin(store)]
        for group in reversed(self.groups):
            removals = [
                store.app_table.delete().where(
                    self._refers_to_moved(RecordKey(store), store.app_table) if store.key else rows[store]
                )
                for store in group
            ]
            statements += self.installer.delete_together([render(self.context, removal) for removal in removals])
        description = f"Move the deleted rows of {listed(store.name for store in self.leaving)} to the trash"
        yield Step(description, tuple(self.installer.moving_rows([store.info for store in self.stores], statements)))

    def _marked(self, app_table: Place) -> Condition:
        deleted_at = self.mark_columns.get(app_table.store)
        return app_table[deleted_at.name].is_not(None) if deleted_at else sa.false()

    def _stamp(self, app_table: Place) -> Expression:
        deleted_at = self.mark_columns[app_table.store]
        return self.dialect.from_deleted_at(app_table[deleted_at.name], deleted_at)

    def _ours(self, app_table: Place, name_in_ledger: str) -> Condition:
        """Select the marked rows, but for those that an adopted table has from its application."""
        if not self.formers[app_table.store.name].adopted:
            return self._marked(app_table)
        return sa.and_(self._marked(app_table), is_recorded(self.context, name_in_ledger, self._stamp(app_table)))

    def _ours_now(self, app_table: Place) -> Condition:
        """Do as `_ours` before the install, when the ledger does not yet know that a table was renamed."""
        return self._ours(app_table, self.formers[app_table.store.name].name_in_ledger)

    def _goes_whole(self, store: TableStore) -> bool:
        """In a cycle all marked rows go, since no one statement can tell which of them are below a row that does."""
        group = next(group for group in self.groups if store in group)
        return store in self.leaving or self.schema.graph.is_cyclic([each.name for each in group])

    def _refuse_orphans(self) -> None:
        context = VerbContext(self.context.connection, self.schema, write=False, joined=self.context.joined)
        going, whole = (
            RowSet(context, lambda store: [store.app_table], exact=False),
            set(filter(self._goes_whole, self.stores)),
        )
        route = Route(
            None,
            lambda link: link.child in self.stores and link.child not in whole,
            lambda _, rows: rows.narrowed(self._marked),
        )
        going.descend(route, [RowFilter.where(store.app_table, self._ours_now) for store in whole])
        staying = [
            reference
            for store in self.stores
            for reference in self.schema.children(store)
            if reference.link.foreign_key or not reference.keeps
            if any(rows.narrowed(going.lacks).exists(context) for rows in going.children(reference))
        ]
        context.tidy()
        for reference in staying:
            raise Refused(
                f"Rows that are in no deletion refer to deleted rows of {reference.parent.name} through "
                f"{reference.link.name}, so those cannot move. Re-point or remove them first. `reprieve doctor` lists "
                "the live ones."
            )

    def _refuse_triggers(self) -> None:
        for store in self.stores:
            triggers = may_write(self.context, self.context.schema.stores[store.name], "DELETE")
            if triggers and self.schema.triggers(store.name) is not Triggers.RUN:
                raise Refused(
                    f"Moving the deleted rows of {store.name} would fire {listed(triggers)}, and a restore may not "
                    'undo what that does. Restore or purge them first, or set triggers = "run" for that table.'
                )

    def _rows(self, store: TableStore) -> Condition:
        if self._goes_whole(store):
            return self._ours(store.app_table, store.name)
        below = (
            self._refers_to_moved(each, store.app_table)
            for each in self.schema.parents(store)
            if each.parent in self.stores
        )
        return sa.and_(self._marked(store.app_table), sa.or_(*below))

    def _refers_to_moved(self, reference: Reference, place: Place) -> Condition:
        trash = reference.parent.trash.alias()
        targets = (value.label(f"v{number}") for number, value in enumerate(reference.targets(trash)))
        # The outer SELECT is for MySQL, which will not otherwise read the table that it is updating.
        moved = sa.select(sa.select(*targets).where(trash.move == self.move).distinct().subquery())
        return sa.and_(reference.applies(place), among(reference.values(place), moved))

    def _copy(self, store: TableStore, rows: Condition) -> sa.Insert:
        app_table = store.app_table
        values = app_table.to_trash(self.move) | {STAMP_COLUMN: self._stamp(app_table)}
        if self.formers[store.name].is_spoilt and not store.deleted_at:
            values[self.mark_columns[store].name] = sa.null()
        for reference in self.schema.pinned_parents(store):
            parent = reference.parent.app_table.alias()
            present = sa.exists().where(reference.joins(app_table, parent)).correlate_except(parent.source)
            if (pin := reference.first_pin(app_table, self.move, None, present)) is not None:
                values[reference.pin] = pin
        return sa.insert(store.trash.source).from_select(list(values), sa.select(*values.values()).where(rows))

    def _pin(self, store: TableStore) -> Iterator[sa.Update]:
        for reference, place in stored_keys(store, self.schema.pinned(store)):
            update = place.update({str(reference.pin_in(place)): self.move})
            yield update.where(reference.unpinned(place), self._refers_to_moved(reference, place))
