"""The schema as it will be once `install` has run."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from reprieve.config import Triggers
from reprieve.core.erasures.log import to_record
from reprieve.core.requests import InstallRequest
from reprieve.errors import SchemaChanged, UsageError
from reprieve.graph import Rule, Way
from reprieve.sql.dialects.naming import fit_name
from reprieve.sql.dialects.reflected import TableInfo
from reprieve.sql.install.choosing import choose_tables
from reprieve.sql.install.deleted_at import can_adopt, managed_deleted_at, require_no_marks_in_trash
from reprieve.sql.install.former_marks import FormerMarks
from reprieve.sql.install.installer import Installer
from reprieve.sql.install.migrations.conversions import expressions_by_table
from reprieve.sql.install.migrations.missing_tables import MissingTables
from reprieve.sql.install.migrations.renames import Renames
from reprieve.sql.install.migrations.trash_columns import TrashColumns
from reprieve.sql.install.migrations.unfiled import read_shapes
from reprieve.sql.install.unlinking import links_without_records
from reprieve.sql.observing import record_needs
from reprieve.sql.schema import linking
from reprieve.sql.schema.catalog import LinkRecord, TableRecord
from reprieve.sql.schema.identities import Identities
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.reading import Schema
from reprieve.sql.schema.settings import TableSettings

_LONGEST_STORAGE_NAME = 36  # Leaves room for the prefixes and suffixes of its tables and indexes.


class InstallTarget:
    """`schema` has the new `catalog`, and any new `deleted_at` columns. `stores` are the tables to work on."""

    def __init__(self, installer: Installer, request: InstallRequest) -> None:
        self.installer = installer
        self.context = context = installer.context
        self.request = request
        self.current = context.schema
        linked, chosen = self._start(request.rename)
        if found := {old: new for each in self.former_marks.values() for old, new in each.found_renaming.items()}:
            linked, chosen = self._start({**request.rename, **found})
        if not request.all_changes_known:
            self.renames.require_reused_names_explained(
                self.reflected.tables[name] for name in chosen if name not in self.catalog.tables
            )
        for name in chosen:
            self._record(self.reflected.tables[name])
            self._record_unstamped(self.reflected.tables[name])
        self._require_missing_explained(linked)
        self.shapes = read_shapes(context, linked)
        self.trash_columns = self._compare_columns(linked, chosen)
        self._record_settings(linked)
        record_needs(context, self.catalog)
        self.missing_tables = MissingTables(context, self.catalog, request.drop_columns)
        linked = self._schema()  # Excluding or including a table changes the rules of its links.
        self._number_links(linked)
        self.catalog.without_records = links_without_records(
            linked, self.current.catalog.last_number, request.unlinking
        )
        self.schema = self._schema()
        self.stores: list[TableStore] = self.schema.installed

    def _start(self, rename: Mapping[str, str]) -> tuple[Schema, list[str]]:
        """Copy what is recorded, and follow the renamings. Return the schema so far, and the tables to work on."""
        self.catalog = self.current.catalog.copy()
        self.reflected = copy.deepcopy(self.current.reflected)
        self.identities = Identities(copy.deepcopy(self.current.identities.before), self.current.identities.now)
        self.renames = Renames(self.context, self.catalog, self.reflected, self.identities, rename)
        self._check_request()
        linked = self._schema()
        chosen = choose_tables(linked, self.request)
        self.former_marks = {
            name: FormerMarks(self.context, linked, name, self.renames.columns.get(name, {}))
            for name in chosen
            if name in self.catalog.tables and self.catalog.tables[name].way is Way.MARK
        }
        """By table, for those that have marked until now."""
        return linked, chosen

    def _schema(self) -> Schema:
        return replace(self.current, reflected=self.reflected, catalog=self.catalog, identities=self.identities)

    def _names(self, typed: tuple[str, ...]) -> list[str]:
        return [linking.find_table(self.reflected, name).name for name in typed]

    def _check_request(self) -> None:
        if both := set(self._names(self.request.mark)) & set(self._names(self.request.move)):
            raise UsageError(f"{both.pop()} cannot both mark and move. Choose one.")

    def _record(self, info: TableInfo) -> None:
        request, record = self.request, self.catalog.tables.get(info.name)
        deleted_at = linking.named(info, linking.DELETED_AT)
        asked, may_adopt = self.current.config.way_of(info.name), True
        for way, names in ((Way.MARK, request.mark), (Way.MOVE, request.move)):
            if info.name in self._names(names):
                if asked not in (None, way):
                    raise UsageError(f"The configuration says that {info.name} has to {asked}. Change it there.")
                asked = way
        if asked is None and self.current.model_tables.get(info.name) and deleted_at and not (record and record.chosen):
            asked = Way.MARK
        if record is None:
            record = self.catalog.tables[info.name] = TableRecord(Way.MOVE, self._storage_name(info))
        elif request.catching_up:
            asked, may_adopt = None, False
        former = self.former_marks.get(info.name)
        if asked:
            record.way = asked
        elif former:
            record.way = Way.MARK if deleted_at and not former.is_spoilt else Way.MOVE
        elif may_adopt and not record.chosen and can_adopt(self.context, info, record):
            record.way = Way.MARK
        record.chosen = record.way is Way.MOVE and bool(asked or record.chosen)
        record.managed = record.way is Way.MARK and bool(asked or record.managed)
        record.triggers = self.current.dialect.triggers_to_record(info)
        if record.way is Way.MARK:
            if not former:
                require_no_marks_in_trash(self.context, info, record)
            column = managed_deleted_at(self.context, info, bool(former and not former.is_spoilt) or not record.managed)
            info.columns[column.name] = column

    def _record_unstamped(self, info: TableInfo) -> None:
        record, former = self.catalog.tables[info.name], self.former_marks.get(info.name)
        if former and former.lost and former.may_seem_deleted:
            record.unstamped |= former.lost
        spellings = {f"{table}.{linking.DELETED_AT}".casefold() for table in (info.name, info.table)}
        if any(typed.strip().casefold() in spellings for typed in self.request.drop_columns):
            record.unstamped = {}

    def _require_missing_explained(self, linked: Schema) -> None:
        """Refuse to give default settings to a table that may be a protected one under another name."""
        known, explained = self.current.catalog.tables, (*self.request.drop_columns, *self.request.dropped)
        new = [name for name, record in self.catalog.tables.items() if not record.columns and name not in known]
        unsettled = [name for name in new if name not in linked.stated]
        for name, record in self.catalog.tables.items() if unsettled and not self.identities.from_same_database else ():
            gone = name not in self.reflected.tables and name not in explained
            if gone and record.settings.protective() != TableSettings():
                raise SchemaChanged(
                    f"{name} is gone and {unsettled[0]} is new, and {name} has settings of its own. If it was renamed, "
                    f"install with --rename {name}={unsettled[0]}; if it was dropped, with --drop-column {name}."
                )

    def _compare_columns(self, linked: Schema, tables: list[str]) -> dict[str, TrashColumns]:
        given, quote, found = expressions_by_table(self.reflected, self.request.convert), self.context.dialect.quote, {}
        for name in tables:
            changes = self.catalog.tables[name].changes
            # An earlier install took this renaming for a drop and an add. The old column has the new one's values.
            late = {
                new: quote(old)
                for old, new in self.renames.late.get(name, {}).items()
                if any(change.column == new and not change.kept_in for change in changes)
            }
            expressions, renamed = {**late, **given.get(name, {})}, self.renames.columns.get(name, {})
            request, former = self.request, self.former_marks.get(name)
            if former and former.is_spoilt:  # Its stamps are no values to keep or to convert.
                if former.needs_no_conversion:
                    expressions.setdefault(former.name, "NULL")
                if former.name not in former.info.columns and not former.has_app_marks_in_trash:
                    request = replace(request, drop_columns=(*request.drop_columns, f"{name}.{former.name}"))
            found[name] = TrashColumns(
                self.installer, linked, self.reflected.tables[name], request, expressions, renamed, self.shapes
            )
        return found

    def _record_settings(self, linked: Schema) -> None:
        """A config that has `links` is taken to be complete, so a setting that it leaves out is removed."""
        config = linked.config
        if config.retention is not None:
            self.catalog.retention = linked.usual_retention.total_seconds()
        self.catalog.erasure_log, self.catalog.erasure_secret = to_record(
            config.erasure_log, self.catalog.erasure_log, self.catalog.erasure_secret
        )
        if config.triggers is not None or config.links is not None:
            self.catalog.triggers = None if config.triggers is None else Triggers.read(config.triggers)
        for name, record in self.catalog.tables.items():
            if info := self.reflected.tables.get(name):
                kept = record.settings if config.links is None else record.settings.protective()
                record.settings = kept.with_columns({column: column for column in info.columns}.get)
            record.settings = msgspec.structs.replace(record.settings, **linked.stated.get(name, {}))

    def _storage_name(self, info: TableInfo) -> str:
        # Lower case, because MySQL's table names follow the file system and SQLite's ignore case.
        base = fit_name(info.name.replace(".", "_").lower(), _LONGEST_STORAGE_NAME)
        used = {record.storage for record in self.catalog.tables.values()}
        return next(
            name for number in range(len(used) + 1) if (name := f"{base}_{number + 1}" if number else base) not in used
        )

    def _number_links(self, linked: Schema) -> None:
        catalog, tables = self.catalog, self.reflected.tables
        catalog.from_models = [LinkRecord.of(link) for link in linked.from_models]
        catalog.from_config = [LinkRecord.of(link) for link in linked.from_config]
        links = {link.identity: link for link in linked.links}
        for number, record in list(catalog.numbered.items()):
            has_missing_end = any(
                name in catalog.tables and name not in tables for name in (record.child, record.parent)
            )
            if record.link().identity not in links and not has_missing_end:
                del catalog.numbered[number]
        numbers = {record.link().identity: number for number, record in catalog.numbered.items()}
        for identity, link in links.items():
            if identity not in numbers and link.rule is not Rule.IGNORE and link.child in catalog.tables:
                numbers[identity] = catalog.last_number = catalog.last_number + 1
            if identity in numbers:
                catalog.numbered[numbers[identity]] = LinkRecord.of(link)
                if link.replacement:
                    catalog.replacing.append(numbers[identity])
        catalog.replacing = sorted(set(catalog.replacing) & catalog.numbered.keys())
