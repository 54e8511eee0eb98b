"""What a migration has done to the `deleted_at` of a table that has marked until now, and to the stamps in it."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from functools import cached_property

import sqlalchemy as sa

from reprieve.results import State
from reprieve.sql.cascade.app_marks import is_recorded
from reprieve.sql.dialects.reflected import Column
from reprieve.sql.dialects.values import Condition, Expression
from reprieve.sql.install.statements import has_rows
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.column_changes import Comparison
from reprieve.sql.schema.linking import DELETED_AT
from reprieve.sql.schema.places import MOVE, STAMP_COLUMN, table_clause
from reprieve.sql.schema.reading import Schema
from reprieve.sql.storage import ledger

_CAN_RETURN = (State.RESTORABLE.value, State.DELETING.value, State.RESTORING.value)


class FormerMarks:
    """It reads the database as it is before the install. `linked` and `renamed` say what has been renamed since."""

    def __init__(self, context: VerbContext, linked: Schema, table: str, renamed: Mapping[str, str]) -> None:
        self.context = context
        self.info = context.schema.reflected.tables[table]
        record = linked.catalog.tables[table]
        self.adopted = not record.managed
        before = context.schema.catalog.tables
        self.name_in_ledger = next(name for name, each in before.items() if each.storage == record.storage)
        was = next((name for name in before[self.name_in_ledger].columns if name.lower() == DELETED_AT), DELETED_AT)
        self.name = renamed.get(was, was)
        """What its `deleted_at` is called now, in the trash and, unless it is gone, in the table."""
        self.trash = context.schema.reflected.internal.get(record.trash)
        self.is_retyped = False
        self._gained: list[str] = []
        if trash := linked.reflected.internal.get(record.trash):
            comparison = Comparison(self.info, trash, record, linked.identities)
            self.is_retyped = self.name in (*comparison.retyped, *comparison.uncertain)
            self._gained = comparison.gained

    @property
    def is_spoilt(self) -> bool:
        """Whether the table is adopted, and no longer has a `deleted_at` that holds stamps as it is."""
        usable = (
            self.name.lower() == DELETED_AT and self.name in self.info.columns and self.info.holds_stamps(self.name)
        )
        return self.adopted and not usable

    @property
    def needs_no_conversion(self) -> bool:
        """Whether its new type leaves NULL right for all of the trash, which has had only stamps there."""
        column = self.info.columns.get(self.name) if self.is_retyped else None
        return bool(column and column.nullable and not column.has_default and not self.has_app_marks_in_trash)

    @property
    def found_renaming(self) -> dict[str, str]:
        """The renaming that only the stamps show, as `--rename` would give it."""
        found = self.column if self.adopted else None
        return {f"{self.info.name}.{self.name}": found.name} if found and found.name != self.name else {}

    @cached_property
    def column(self) -> Column | None:
        """The column that has the stamps now. If the database cannot tell of a renaming, the stamps themselves do."""
        if column := self.info.columns.get(self.name):
            return column if column.microseconds or self.context.dialect.keeps_text_in_any_column else None
        gained = (self.info.columns[name] for name in self._gained)
        return next((each for each in gained if each.microseconds and self._count(self._stamps_in(each))), None)

    @cached_property
    def lost(self) -> Counter[int]:
        """By restorable deletion, the rows that it marked and that have lost its stamp through the migration."""
        if not self.trash or (self.name in self.info.columns and not self.is_retyped):
            return Counter()
        context, entries = self.context, ledger.table(self.context).c
        select = sa.select(entries.id, entries.counts).where(
            entries.state.in_(_CAN_RETURN), ledger.has_rows_in(context, self.name_in_ledger)
        )
        taken = Counter({number: json.loads(text)[self.name_in_ledger] for number, text in context.stream(select)})
        marked = self._count(self._stamps_in(self.column)) if self.column else Counter()
        return taken - marked - self._count(self._trash_stamps)

    @property
    def may_seem_deleted(self) -> bool:
        """Whether the `lost` rows could have a value, in that column or in a new one, that hides them."""
        return any(map(self._has_values, [self.name] if self.name in self.info.columns else self._gained))

    @cached_property
    def has_app_marks(self) -> bool:
        """Whether the table has marks that are not reprieve's."""
        if not self.adopted or not self.column:
            return self.adopted and self.name in self.info.columns and self._has_values(self.name)
        return self._has_unrecorded(self._stamps_in(self.column))

    @cached_property
    def has_app_marks_in_trash(self) -> bool:
        return bool(self.adopted and self.trash and self._has_unrecorded(self._trash_stamps))

    def app_marks_by_mover(self) -> Counter[int]:
        """Count the application's marked rows in the trash, by the restorable deletion that moved them."""
        assert self.trash
        stamp, move = table_clause(self.trash, (), [STAMP_COLUMN, MOVE]).c
        return self._count(move, ~is_recorded(self.context, self.name_in_ledger, stamp))

    @property
    def _trash_stamps(self) -> Expression:
        assert self.trash
        return table_clause(self.trash, (), [STAMP_COLUMN]).c[STAMP_COLUMN]

    def _stamps_in(self, column: Column) -> Expression:
        value = table_clause(self.info, (), [column.name]).c[column.name]
        return self.context.dialect.from_deleted_at(value, column)

    def _count(self, stamp: Expression, *conditions: Condition) -> Counter[int]:
        """Count rows by the restorable deletion whose stamp they have."""
        entries = ledger.table(self.context).c
        select = sa.select(entries.id, sa.func.count()).group_by(entries.id)
        select = select.where(entries.stamp == stamp, entries.state.in_(_CAN_RETURN), *conditions)
        return Counter(dict(self.context.stream(select)))

    def _has_unrecorded(self, stamp: Expression) -> bool:
        unrecorded = stamp.is_not(None), ~is_recorded(self.context, self.name_in_ledger, stamp)
        return self.context.execute(sa.select(stamp).where(*unrecorded).limit(1)).first() is not None

    def _has_values(self, name: str) -> bool:
        return has_rows(self.context, self.info, f"{self.context.dialect.quote(name)} IS NOT NULL")
