"""Decide what a migration means for the rows in one table's trash.

The values of a column that has changed in an uncertain way are set aside in a column of reprieve's, and the change is
recorded. It stops the restore of those rows until `--convert` gives an expression for it. While a legal hold covers
rows of the table, no old value is dropped or overwritten.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from difflib import SequenceMatcher
from functools import cached_property
from itertools import pairwise

import msgspec
import sqlalchemy as sa

from reprieve.core.requests import InstallRequest
from reprieve.errors import SchemaChanged
from reprieve.graph import Way
from reprieve.sql.dialects.reflected import PREFIX, Column, Kind, TableInfo
from reprieve.sql.install.installer import Installer
from reprieve.sql.install.migrations.conversions import Conversions
from reprieve.sql.install.migrations.lacking import CAUSE, IncompleteRows
from reprieve.sql.install.migrations.unfiled import FILLED, Shape, UnfiledRows
from reprieve.sql.install.statements import has_rows
from reprieve.sql.schema import linking
from reprieve.sql.schema.catalog import SET_ASIDE, ColumnChange, set_aside_name
from reprieve.sql.schema.column_changes import REPLACED, Comparison
from reprieve.sql.schema.places import MOVE, table_clause
from reprieve.sql.schema.reading import Schema
from reprieve.sql.schema.widening import shortened_to
from reprieve.sql.storage.held_rows import holds_on
from reprieve.sql.storage.unconverted import remedy_for, was_filled_in


class TrashColumns:
    """Brings a table's record in `schema` up to date, and lists what has to be done to its trash and unlink records.

    `expressions` are those of `--convert` by column, and `renamed` has each column's new name by its old one.
    """

    def __init__(
        self,
        installer: Installer,
        schema: Schema,
        info: TableInfo,
        request: InstallRequest,
        expressions: Mapping[str, str],
        renamed: Mapping[str, str],
        shapes: list[Shape],
    ) -> None:
        context, self._follows_renames = installer.context, installer.capture_follows_renames
        self.context, self.dialect, self.schema, self.info = context, context.dialect, schema, info
        self.record, self.request = schema.catalog.tables[info.name], request
        self.internal = [
            found for name in (self.record.trash, self.record.unlinks) if (found := schema.reflected.internal.get(name))
        ]
        self.notes: list[str] = []
        """Sentences for the plan."""
        self.set_aside: dict[str, str] = {}
        """Each column that is to be emptied now, with the column of reprieve's that takes its values."""
        self.conversions: Conversions | None = None
        self._expressions, self._renamed = dict(expressions), renamed
        self._recorded = list(self.record.changes)
        self._held_columns: list[str] = []
        self._unfiled = UnfiledRows(context, schema, info.name, shapes, renamed)
        self._incomplete: IncompleteRows | None = None
        self.has_changed = False
        """A column is another, or has been rewritten, since its identity was recorded."""
        if self.record.trash in schema.reflected.internal and self.record.columns:
            self.trash, self._incomplete = self.internal[0], IncompleteRows.find(context, self.internal[0])
            self.comparison = Comparison(
                info, self.trash, self.record, schema.identities, not request.all_changes_known
            )
            self._decide()
            self.conversions = Conversions(context, info, self.record, self.internal, renamed)
            self._keep_held_values(self.conversions)
            self._describe()
            self._describe_widening()
            self.has_changed = bool(self.comparison.uncertain)
        elif self._unfiled.shapes:
            self._add_changes_of_unfiled_rows()
            for name in self._expressions.keys() & {change.column for change in self.record.changes}:
                self._attach(name, self._expressions[name])
            self._unfiled.place(self.record, self._new_changes, self.in_trash)
            self.internal = [self.dialect.internal_table(self.record.trash)]
            self.conversions = Conversions(context, info, self.record, self.internal, renamed)
            self._describe()
        self.record.columns = list(info.columns)

    @property
    def kept_columns(self) -> list[str]:
        """The columns of the trash that the table does not have, and that stay until the catalog has been written."""
        changes = [*self.record.changes, *(self.conversions.done if self.conversions else ())]
        return [*self.record.retired, *self._held_columns, *(each.kept_in for each in changes if each.kept_in)]

    @property
    def lacking(self) -> list[str]:
        """The columns that a DELETE may have been caught without."""
        return self._incomplete.lacking if self._incomplete else []

    def dropping_old_values(self) -> Iterator[str]:
        """Yield the statements that drop what was set aside for the conversions that are now done."""
        needed = {change.kept_in for change in self.record.changes}
        spent = {each.kept_in: each.column for each in self.conversions.done} if self.conversions else {}
        for kept_in, name in spent.items():
            for internal in self.internal if kept_in and kept_in not in needed else ():
                is_new = self.set_aside.get(name) == kept_in and name in internal.columns
                if is_new or kept_in in internal.columns or internal is self.internal[0]:
                    column = self.dialect.quote(str(kept_in))
                    yield f"ALTER TABLE {self.dialect.qualified(internal)} DROP COLUMN {column}"

    def setting_aside(self) -> Iterator[str]:
        """Yield the statements that have to come before the columns of reprieve's tables get their new types."""
        for internal in self.internal:
            for name, kept_in in self.set_aside.items():
                if old := internal.columns.get(name):
                    if kept_in not in internal.columns:
                        yield from self.dialect.add_column(
                            internal, Column(kept_in, old.in_trash.type, collation=old.collation)
                        )
                    source, target = self.dialect.quote(name), self.dialect.quote(kept_in)
                    change = f"SET {target} = {source}, {source} = NULL WHERE {source} IS NOT NULL"
                    yield f"UPDATE {self.dialect.qualified(internal)} {change}"

    def in_trash(self, column: Column) -> Column:
        """Describe a column as it is to be added to the trash, or retyped there."""
        table = self.schema.identities.now.get(self.info.name)
        identity, kept = table and table.columns.get(column.name), column.in_trash
        if identity and identity.first_value is not None:
            kept = replace(kept, default=self.dialect.literal(identity.first_value))
        # A column that has been emptied can be cast to any type through text.
        return replace(kept, cast=f"text::{kept.cast}") if column.name in self.set_aside else kept

    def _decide(self) -> None:
        self._forget_obsolete_changes()
        self._require_lost_columns_explained()
        for name, cause in self._uncertain().items():
            last = _latest(self._moves[1], self._unfiled.last_before_change(name))
            if last or (
                name in self._linking and any(has_rows(self.context, internal) for internal in self.internal[1:])
            ):
                self._set_aside(name, cause, last or self.dialect.now(self.context.connection))
        for name in filter(self._is_copied, self.comparison.gained):
            if last := _latest(self._moves[1], self._unfiled.last_before_change(name)):
                self.record.changes.append(self._new_column(name, last))
        self._add_changes_of_unfiled_rows()
        if self._incomplete:
            self._add_changes_of_incomplete_rows(self._incomplete)
        self._retire()
        for change in (each for each in self.record.changes if each.kept_in and each in self._recorded):
            if change.column in self.info.columns and self._is_listed(change.column, self.request.drop_columns):
                self._expressions.setdefault(change.column, self._given_up(change.column, change.cause))
        for name, expression in self._expressions.items():
            self._attach(name, expression)
        self._unfiled.place(self.record, self._new_changes, self.in_trash)

    @property
    def _new_changes(self) -> list[ColumnChange]:
        return [change for change in self.record.changes if not any(change is each for each in self._recorded)]

    def _add_changes_of_unfiled_rows(self) -> None:
        for name in filter(self._is_copied, self.info.columns if self._unfiled.shapes else ()):
            for change in self._unfiled.more_changes(name, self._new_changes):
                if change.kept_in and name in self._linking | self._constrained and name not in self._expressions:
                    raise self._needs_converting(change)
                self.record.changes.append(change)

    def _add_changes_of_incomplete_rows(self, rows: IncompleteRows) -> None:
        for change in self._new_changes:
            is_settled = change.column in self._linking or self._is_listed(change.column, self.request.drop_columns)
            self.record.changes.remove(change)
            self.record.changes += rows.split(change, keeps_expression=is_settled)
        lost = [] if self._follows_renames else list(self._renamed.values())
        lost += [name for name in self.info.columns if f"{self.info.name}.{name}" in rows.named]
        self.record.changes += [
            rows.change(n) for n in dict.fromkeys(lost) if self._is_copied(n) and n not in rows.lacking
        ]

    def _needs_converting(self, change: ColumnChange) -> SchemaChanged:
        problem = f"{self.info.name}.{change.column} {change.cause}, and deleted rows are found by it."
        return SchemaChanged(f"{problem} {remedy_for(self.info, [change])}")

    def _keep_held_values(self, conversions: Conversions) -> None:
        old = [name for name in (*self.trash.columns, *self.set_aside.values()) if name.startswith(SET_ASIDE)]
        if old and self._holds:
            self._held_columns = old
            if names := [change.column for change in conversions.done if change.kept_in]:
                self._note_hold(f"the old values of {', '.join(names)}")
            conversions.done = [msgspec.structs.replace(change, kept_in=None) for change in conversions.done]

    def _note_hold(self, values: str) -> None:
        self.notes.append(f"It keeps {values} while {self._holds} is on legal hold")

    def _describe(self) -> None:
        self.notes += [
            f"{change.column} {change.cause}, so the rows that are in the trash now cannot be restored yet. "
            + remedy_for(self.info, [change]).removesuffix(".")
            for change in self.record.changes
            if not change.assumed and change not in self._recorded
        ]

    def _describe_widening(self) -> None:
        self.notes += [
            f"{name} is now {self.info.columns[name].type}, and deleted rows keep their values. If the migration "
            f"also changed the values, add --convert '{self.info.name}.{name}=EXPRESSION' to this install"
            for name in self.comparison.retyped
            if name not in (*self._linking, *self.set_aside, *self._expressions)
            and self._holds_values(self.trash, name)
        ]

    def _forget_obsolete_changes(self) -> None:
        """Forget the changes whose rows have left the trash, or whose column is gone.

        One that has set nothing aside stays until there is more to record, so that a purge calls for no install.
        """
        recording = self._expressions or self.record.columns != list(self.info.columns)
        for change in self._recorded:
            rows_gone = self._moves[0] is None or self._moves[0] > change.until
            # What was set aside from a column that is gone now is kept as a dropped column's values are.
            unwanted = not change.kept_in or self._is_listed(change.column, self.request.drop_columns)
            if (rows_gone and (change.kept_in or recording)) or (unwanted and change.column not in self.info.columns):
                self.record.changes.remove(change)

    def _require_lost_columns_explained(self) -> None:
        """Stop where taking a renamed column for a dropped one would lose a setting, or lose track of deleted rows."""
        comparison, table = self.comparison, self.info.name
        gained = list(filter(self._is_copied, comparison.gained))
        lost = [name for name in comparison.lost if gained and not self._is_listed(name, self.request.drop_columns)]
        needed = [name for name in lost if name in self.schema.settings(table).protected_columns]
        gains_key = not set(self.info.key).isdisjoint(set(gained) - self._expressions.keys())
        needed += [
            name
            for name in filter(self._may_be_renamed, lost)
            if (gains_key or name in self._linking)
            and any(self._holds_values(internal, name) for internal in self.internal)
        ]
        if needed:
            old = f"{table}.{needed[0]}"
            raise SchemaChanged(
                f"{table} has lost {', '.join(lost)} and gained {', '.join(gained)}. If that was a renaming, "
                f"install with --rename {old}={gained[0]}; if {needed[0]} was dropped, with --drop-column {old}."
            )

    def _uncertain(self) -> dict[str, str]:
        """Add what the request and an interrupted install tell to what the comparison finds."""
        causes = {}
        for name in filter(self.info.columns.__contains__, self.record.columns):
            told = name in self._expressions or self._is_listed(name, self.request.drop_columns)
            if self._is_listed(name, self.request.dropped):
                causes[name] = REPLACED
            elif (told and name in self.comparison.retyped) or self._set_aside_name(name) in self.trash.columns:
                causes[name] = f"was converted to {self.info.columns[name].type}"
        causes |= dict(self._perhaps_replaced()) | self._perhaps_renamed | self.comparison.uncertain
        return {name: cause for name, cause in causes.items() if self._is_copied(name) and name in self.trash.columns}

    def _perhaps_replaced(self) -> Iterator[tuple[str, str]]:
        """A new column that is gone again may have taken the name of the one before it, which the order cannot show."""
        for before, name in pairwise(self.record.columns):
            if name in self.info.columns or before not in self.info.columns or not self._may_be_renamed(name):
                continue
            is_new = any(change.column == name and not change.kept_in for change in self._recorded)
            same_type = name in self.trash.columns and self.trash.columns[name].matches_type_of(
                self.info.columns[before]
            )
            if (
                is_new
                and same_type
                and not (before in self._linking or self._is_listed(name, self.request.drop_columns))
            ):
                yield before, f"may have been replaced by {name}, which is gone"

    @cached_property
    def _perhaps_renamed(self) -> dict[str, str]:
        """Find the columns whose values may now be under another name. A mask then covers both names."""
        found = {
            name: other
            for name, other in self.comparison.displaced.items()
            if name not in self._constrained and (other in self.record.columns or self._has_own_values(other))
        }
        self.record.settings = self.record.settings.protecting_too(found)
        return {name: f"may have been renamed to {other}, and its name used again" for name, other in found.items()}

    def _set_aside(self, name: str, cause: str, until: datetime) -> None:
        expression = self._expressions.pop(name, None) or self._known_expression(name, cause)
        change = ColumnChange(name, cause, until, self._set_aside_name(name), expression)
        if expression is None and name in self._linking:
            raise self._needs_converting(change)
        self.set_aside[name] = self._set_aside_name(name)
        self.record.changes.append(change)
        if expression:
            self._remember(name, expression)

    def _known_expression(self, name: str, cause: str) -> str | None:
        quoted = self.dialect.quote(name)
        if self._is_listed(name, self.request.drop_columns):
            return self._given_up(name, cause)
        if self.comparison.is_only_relabelled(name):
            labels = (map(self.dialect.literal, pair) for pair in self.comparison.relabelled(name).items())
            return f"CASE {quoted} {' '.join(f'WHEN {old} THEN {new}' for old, new in labels)} ELSE {quoted} END"
        if cause == REPLACED or self.comparison.is_different_column(name) or name not in self.comparison.retyped:
            return None
        return (
            quoted
            if (self.request.all_changes_known and name in self._linking) or self._has_nothing_to_convert(name)
            else None
        )

    def _given_up(self, name: str, cause: str) -> str:
        """Return what rows get in place of old values that the user can do without."""
        return (self.in_trash(self.info.columns[name]).default if cause == REPLACED else None) or "NULL"

    def _has_nothing_to_convert(self, name: str) -> bool:
        """Tell whether a column's values are all NULL, which it still allows, or all text that fits its lower limit."""
        column = self.info.columns[name]
        if self._set_aside_name(name) in self.trash.columns or any(each.column == name for each in self._recorded):
            return False  # Its values are elsewhere.
        if limit := shortened_to(self.trash.columns[name], column):
            return not any(self._holds_values(internal, name, longer_than=limit) for internal in self.internal)
        return column.nullable and not any(self._holds_values(internal, name) for internal in self.internal)

    def _new_column(self, name: str, until: datetime) -> ColumnChange:
        lost = [
            old
            for old in self.comparison.lost
            if not self._is_listed(old, self.request.drop_columns) and self._holds_values(self.trash, old)
        ]
        suspects = list(filter(self._may_be_renamed, lost))
        # An empty table cannot show that the new column was filled from one that is gone.
        if lost and not suspects and not has_rows(self.context, self.info):
            suspects = lost
        if suspects:
            nearest = max(suspects, key=lambda old: SequenceMatcher(None, old.lower(), name.lower()).ratio())
            hint = f"if it was renamed, install with --rename {self.info.name}.{nearest}={name}"
            return ColumnChange(name, f"is new and {nearest} is gone ({hint})", until)
        column, is_filling = self.info.columns[name], self._is_listed(name, self.request.filling)
        if not (is_filling or column.nullable or self.in_trash(column).default or has_rows(self.context, self.info)):
            return ColumnChange(name, "is new, and has to have a value though it has no default", until)
        if is_filling or not self._has_own_values(name):
            return ColumnChange(name, FILLED, until, assumed=True, last_key=self._last_key)
        return ColumnChange(name, FILLED, until)

    def _retire(self) -> None:
        """Keep the values of dropped columns. Even those that were given up may be what a conversion needs."""
        leftover = [
            name for name in self.trash.columns if name not in self.info.columns and not name.startswith(PREFIX)
        ]
        given_up = {name for name in leftover if self._is_listed(name, self.request.drop_columns)}
        if given_up and self._holds:
            self._note_hold(", ".join(sorted(given_up)))
            given_up = set()
        elif given_up and (waiting := next(filter(self._may_need_old_values, self.record.changes), None)):
            self.notes.append(
                f"It keeps {', '.join(sorted(given_up))} for now, as {waiting.column} may need converting"
            )
            given_up = set()
        self.record.retired = sorted(name for name in set(leftover) - given_up if self._holds_values(self.trash, name))
        if dropped := [name for name in leftover if name not in self.record.retired]:
            self.notes.append(f"It drops {', '.join(dropped)}, which the table no longer has")

    def _may_need_old_values(self, change: ColumnChange) -> bool:
        column, store = self.info.columns.get(change.column), self.context.schema.stores.get(self.info.name)
        if column is None:
            return False
        if not change.assumed or change.column in self._expressions:
            return True
        if store and store.record and change in store.record.changes:
            return was_filled_in(self.context, store, change)
        # The trash does not have the column yet, so only a NULL in every row shows that it was not filled in.
        return not column.nullable or bool(self.in_trash(column).default) or self._has_own_values(column.name)

    def _attach(self, name: str, expression: str) -> None:
        """Give an expression to the change that has waited longest, or else apply it to all of the trash, once."""
        changes = sorted((each for each in self.record.changes if each.column == name), key=lambda each: each.assumed)
        if changes:
            # Rows with no value of their own all get it, unless it is a renamed column that was caught without.
            is_lost = not self._follows_renames and expression in map(self.dialect.quote, self.record.retired)
            alike = [each for each in changes if not (changes[0].kept_in or each.kept_in) and each.expression is None]
            for change in alike or changes[:1]:
                change.expression = None if is_lost and change.cause == CAUSE else expression
        elif (last := _latest(self._moves[1], self._unfiled.last)) and expression not in self.record.converted.get(
            name, ()
        ):
            if self._holds:
                self.set_aside[name] = self._set_aside_name(name)
            self.record.changes.append(ColumnChange(name, "was filled in", last, self.set_aside.get(name), expression))
        self._remember(name, expression)

    def _remember(self, name: str, expression: str) -> None:
        if expression not in (used := self.record.converted.setdefault(name, [])):
            used.append(expression)

    # Facts

    @cached_property
    def _moves(self) -> tuple[datetime | None, datetime | None]:
        """When the first and the last of the rows in the trash left their table. Asked only if it matters."""
        changed = self.comparison.gained or self._uncertain() or self._expressions or self._recorded
        move = table_clause(self.trash, (), [MOVE]).c[MOVE]
        first, last = (
            self.context.execute(sa.select(sa.func.min(move), sa.func.max(move))).one() if changed else (None, None)
        )
        return first, last

    @cached_property
    def _holds(self) -> str | None:
        """What is on legal hold. The ledger still has the name that the table had at the last install."""
        before = self.context.schema.catalog.tables.items()
        return holds_on(self.context, next(name for name, each in before if each.storage == self.record.storage))

    @cached_property
    def _linking(self) -> set[str]:
        """The columns that tie the table's rows to others: the key, and both ends of each link."""
        name, found = self.info.name, set(self.info.key)
        for link in self.schema.catalog.numbered.values():
            found.update((*link.columns, link.type_column or "") if link.child == name else ())
            found.update(link.parent_columns if link.parent == name else ())
        return found

    @cached_property
    def _constrained(self) -> set[str]:
        """The columns of the key and of foreign keys. Those constraints would have gone with a renamed column."""
        return {*self.info.key, *(name for key in self.info.foreign_keys for name in key.columns)}

    @cached_property
    def _last_key(self) -> int | None:
        key = self.info.key
        if len(key) != 1 or self.info.columns[key[0]].kind is not Kind.INTEGER:
            return None
        last = self.context.execute(sa.select(sa.func.max(table_clause(self.info, key).c[key[0]]))).scalar()
        return last if isinstance(last, int) else None

    def _is_copied(self, name: str) -> bool:
        """Tell whether a restore gives back the value that the trash has for a column."""
        marks = self.record.way is Way.MARK and name.lower() in (linking.DELETED_AT, *linking.DELETED_BY)
        return not marks and not self.info.columns[name].generated

    def _has_own_values(self, name: str) -> bool:
        """Tell whether the table's rows differ in a column, or have a value that no default gave them."""
        column, stored = self.info.columns[name], table_clause(self.info, [name]).c[name]
        if column.nullable and not self.in_trash(column).default:
            return has_rows(self.context, self.info, f"{self.dialect.quote(name)} IS NOT NULL")
        return len(self.context.execute(sa.select(self.dialect.exact_form(stored)).distinct().limit(2)).all()) > 1

    def _holds_values(self, internal: TableInfo, name: str, longer_than: int | None = None) -> bool:
        present = self.context.schema.reflected.internal[internal.name].columns  # No renaming has been carried out yet.
        stored = next((old for old, new in self._renamed.items() if new == name and old in present), name)
        quoted = self.dialect.quote(stored)
        test = f"{quoted} IS NOT NULL" if longer_than is None else f"length({quoted}) > {longer_than}"
        return name in internal.columns and (
            has_rows(self.context, internal, test) or self._unfiled.holds(name, longer_than)
        )

    def _may_be_renamed(self, name: str) -> bool:
        return not self.comparison.is_identified and not self._is_listed(name, self.request.dropped)

    def _set_aside_name(self, name: str) -> str:
        return set_aside_name(self.schema.revision, name)

    def _is_listed(self, name: str, typed: tuple[str, ...]) -> bool:
        spellings = {f"{table}.{name}".casefold() for table in (self.info.name, self.info.table)}
        return any(each.strip().casefold() in spellings for each in typed)


def _latest(*times: datetime | None) -> datetime | None:
    return max(filter(None, times), default=None)
