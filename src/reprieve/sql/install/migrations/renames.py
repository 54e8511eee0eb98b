"""Follow a migration that renamed a table or a column: by identity where the database has one, or else as told."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from reprieve.core import names
from reprieve.errors import SchemaChanged, UsageError
from reprieve.results import Step
from reprieve.sql.dialects.reflected import ReflectedSchema, TableInfo
from reprieve.sql.install.statements import count_key, drop_table, has_rows, is_restorable
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema import linking
from reprieve.sql.schema.catalog import Catalog, LinkRecord, TableRecord
from reprieve.sql.schema.identities import Identities
from reprieve.sql.schema.settings import TableSettings


class Renames:
    """Applies the renamings to `catalog`, `identities` and `reflected.internal`. `steps` apply them to the database."""

    def __init__(
        self,
        context: VerbContext,
        catalog: Catalog,
        reflected: ReflectedSchema,
        identities: Identities,
        told: Mapping[str, str],
    ) -> None:
        self.context, self.catalog, self.reflected, self.identities = context, catalog, reflected, identities
        self.steps: list[Step] = []
        self.columns: dict[str, dict[str, str]] = {}
        """Per table: the new name of each renamed column, by its old one."""
        self.late: dict[str, dict[str, str]] = {}
        """The same for those that an earlier install took for one column dropped and another added."""
        tables = {old: new for old, new in told.items() if old in catalog.tables or "." not in old}
        self._told = set(tables)
        for old, new in {**self._known_tables(tables), **tables}.items():
            self._table(old, linking.find_table(reflected, new).name)
        for typed, new in told.items():
            if typed not in tables:
                table, _, old = typed.rpartition(".")
                info = linking.find_table(reflected, table)
                self._column(info, old, linking.find_column(info, new.removeprefix(f"{table}.")))
        for name in catalog.tables.keys() & reflected.tables.keys():
            self._known_columns(reflected.tables[name])

    def _links(self) -> list[LinkRecord]:
        return [*self.catalog.numbered.values(), *self.catalog.from_models, *self.catalog.from_config]

    def _known_tables(self, told: Mapping[str, str]) -> dict[str, str]:
        found = {}
        for old in sorted(self.catalog.tables.keys() - told.keys()):
            if not (new := self.identities.renamed_table(old)) or new not in self.reflected.tables:
                continue
            if old not in self.reflected.tables and new not in self.catalog.tables:
                found[old] = new
            else:
                self._refuse_if_it_matters(
                    old, new, f"The table that was {old} is now {new}, and one of those names has another table"
                )
        return found

    def require_reused_names_explained(self, new_tables: Iterable[TableInfo]) -> None:
        """Stop where, for want of identities, a new table could be an installed one whose name was used again.

        One that has the columns of a table that is gone is taken for neither, until `--rename` says what it is.
        """
        context, before = self.context, self.context.schema.catalog.tables
        gone = [
            set(record.columns) for name, record in self.catalog.tables.items() if name not in self.reflected.tables
        ]
        for new in (
            () if self.identities.from_same_database else (info for info in new_tables if set(info.columns) not in gone)
        ):
            for old in sorted(before.keys() & self.catalog.tables.keys() & self.reflected.tables.keys() - self._told):
                alike = set(before[old].columns) == set(new.columns)
                if alike and context.dialect.may_be_older(context.connection, new, self.reflected.tables[old]):
                    self._refuse_if_it_matters(
                        old, new.name, f"{new.name} is new, and may be the table that was called {old}"
                    )

    def _refuse_if_it_matters(self, old: str, new: str, doubt: str) -> None:
        if self.catalog.tables[old].settings.protective() != TableSettings() or is_restorable(self.context, old):
            raise SchemaChanged(
                f"{doubt}. Say where the deleted rows and settings of {old} belong: "
                f"install with --rename {old}={new}, or --rename {old}={old}."
            )

    def _table(self, old: str, new: str) -> None:
        catalog, internal, dialect = self.catalog, self.reflected.internal, self.context.dialect
        if new in catalog.tables and (old not in catalog.tables or old in self.reflected.tables):
            return  # It has been followed already.
        old, statements = names.resolve(old, catalog.tables, "installed table"), []
        if duplicate := catalog.tables.pop(new, None):  # An install has already taken it for a new table.
            storage = [internal.pop(name, None) for name in (duplicate.trash, duplicate.unlinks)]
            if old == new or any(has_rows(self.context, info) for info in storage) or is_restorable(self.context, new):
                raise UsageError(f"{new} has a trash of its own. Restore or purge its deletions, then rename {old}.")
            statements += [drop_table(dialect, info) for info in storage if info]
            catalog.numbered = {n: link for n, link in catalog.numbered.items() if new not in (link.child, link.parent)}
        catalog.tables[new] = catalog.tables.pop(old)
        self.identities.before.pop(new, None)
        if identity := self.identities.before.pop(old, None):
            self.identities.before[new] = identity
        for link in self._links():
            link.child, link.parent = (new if name == old else name for name in (link.child, link.parent))
        ledger = dialect.qualified(dialect.internal_table("deletions"))
        was, now = count_key(dialect, old), count_key(dialect, new)
        statements += [
            f"UPDATE {ledger} SET root_table = {dialect.literal(new)} WHERE root_table = {dialect.literal(old)}",
            *(
                f"UPDATE {ledger} SET {column} = REPLACE({column}, {was}, {now}) "
                f"WHERE {column} <> REPLACE({column}, {was}, {now})"
                for column in ("counts", "unlinked")
            ),
        ]
        if "events" in internal:
            events, name = dialect.qualified(internal["events"]), dialect.literal
            statements.append(f"UPDATE {events} SET table_name = {name(new)} WHERE table_name = {name(old)}")
        self.steps.append(Step(f"Record that {old} is now called {new}", tuple(statements)))

    def _known_columns(self, info: TableInfo) -> None:
        """Follow each column whose new name is free. One that has taken another's name counts as replacing it."""
        record = self.catalog.tables[info.name]
        while renamed := self.identities.renamed_columns(info.name):
            free = [old for old, new in renamed.items() if old in record.columns and not _has(record, new)]
            if not free:
                # Which of them a protective setting now means cannot be known, so it means both.
                record.settings = record.settings.protecting_too(renamed)
                return
            self._column(info, free[0], renamed[free[0]])

    def _column(self, info: TableInfo, old: str, new: str) -> None:
        record = self.catalog.tables.get(info.name)
        if record and not _has(record, old) and not _has(record, new):
            old = names.resolve(old, [*record.columns, *record.retired], f"column in the trash of {info.name} called")
        if record and _has(record, new) and old in info.columns:
            return  # It has been followed already, and its name has been used again.
        for link in self._links():
            if link.child == info.name:
                link.columns = tuple(new if name == old else name for name in link.columns)
                link.type_column = new if link.type_column == old else link.type_column
            if link.parent == info.name:
                link.parent_columns = tuple(new if name == old else name for name in link.parent_columns)
        if not record or not _has(record, old):
            return
        if (
            record.managed
            and old.lower() == linking.DELETED_AT != new.lower()
            and is_restorable(self.context, info.name)
        ):
            raise SchemaChanged(
                f"{info.name}.{old} is now {new}, so the rows that it marks would count as live. Give it its name "
                f"back, run `reprieve install --move {info.name}`, and then rename it."
            )
        record.settings = record.settings.with_columns(lambda name: new if name == old else name)
        if _has(record, new):
            self.late.setdefault(info.name, {})[old] = new
            return
        self.columns.setdefault(info.name, {})[old] = new
        record.rename_column(old, new)
        if (before := self.identities.before.get(info.name)) and old in before.columns:
            before.columns[new] = before.columns.pop(old)
        internal = filter(None, map(self.reflected.internal.get, (record.trash, record.unlinks)))
        if statements := tuple(
            self._rename(each, old, new) for each in internal if new not in each.columns and old in each.columns
        ):
            self.steps.append(Step(f"Rename {info.name}.{old} to {new} in the trash", statements))

    def _rename(self, internal: TableInfo, old: str, new: str) -> str:
        dialect = self.context.dialect
        internal.columns[new] = replace(internal.columns.pop(old), name=new)
        for index in internal.indexes:
            index.columns = tuple(new if column == old else column for column in index.columns)
        return f"ALTER TABLE {dialect.qualified(internal)} RENAME COLUMN {dialect.quote(old)} TO {dialect.quote(new)}"


def _has(record: TableRecord, column: str) -> bool:
    return column in record.columns or column in record.retired
