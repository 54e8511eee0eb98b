"""Everything that is read once: the tables, the catalog, and the graph and stores that follow from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any

import msgspec
import sqlalchemy as sa

from reprieve.config import DEFAULT_RETENTION, Config, Triggers
from reprieve.core.durations import parse_duration
from reprieve.core.labels import label_columns
from reprieve.errors import NotInstalled, SchemaChanged, Unsupported
from reprieve.graph import Graph, Link, Rule, Table, Way, components
from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.naming import versioned
from reprieve.sql.dialects.reflected import HIDDEN_CHILD_TRIGGER, PREFIX, Kind, ReflectedSchema, TableInfo
from reprieve.sql.schema import linking
from reprieve.sql.schema.catalog import FORMAT, Catalog, CatalogRow, TableRecord, read_catalog, set_aside_name
from reprieve.sql.schema.column_changes import Comparison
from reprieve.sql.schema.identities import Identities
from reprieve.sql.schema.places import TableStore, pin_column
from reprieve.sql.schema.references import Reference
from reprieve.sql.schema.settings import TableSettings, stated_settings

RUN_INSTALL = "Run `reprieve install` (or Trash.install()), then try again."


@dataclass(eq=False)
class Schema:
    """One reading of a database. It never changes; a verb that finds it out of date makes the back end read another."""

    dialect: Dialect
    config: Config
    model_links: Sequence[Link] | None
    model_tables: Mapping[str, bool]
    """Each table of an ORM's models, which may be in another database, and whether its model asks for marking."""
    reflected: ReflectedSchema
    catalog: Catalog
    stored: CatalogRow
    identities: Identities
    signatures: Mapping[str, object]

    def __post_init__(self) -> None:
        self.revision, self.format = self.stored.revision, self.stored.format
        self.stated = stated_settings(self.config, self.reflected, [*self.model_tables, *self.catalog.tables])
        self.cache: dict[object, Any] = {}
        self._checked: set[str] = set()
        self._children: dict[TableStore, list[Reference]] = {}
        self._parents: dict[TableStore, list[Reference]] = {}
        self._merge_links()
        numbers = {record.link().identity: number for number, record in self.catalog.numbered.items()}
        self.graph = Graph(map(self._table, self.reflected.tables.values()), self.links)
        self.stores = {
            name: TableStore(self.dialect, self.reflected.tables[name], table, self.catalog.tables.get(name))
            for name, table in self.graph.tables.items()
        }
        self.references = {
            link: Reference(link, self.stores[link.child], self.stores[link.parent], numbers.get(link.identity))
            for link in self.links
        }
        self._pinned: dict[str, list[Reference]] = {name: [] for name in self.stores}
        without_records = set(self.catalog.without_records)
        for reference in self.references.values():
            reference.child.linked.update(reference.link.columns)
            reference.parent.linked.update(reference.link.parent_columns)
            if reference.number is not None:
                self._pinned[reference.parent.name].append(reference)
                reference.child.pins.append(pin_column(reference.number))
                can_unlink = reference.child.key and (reference.cleared or reference.number in self.catalog.replacing)
                if can_unlink and reference.number not in without_records:
                    reference.child.unlinkable[reference.number] = reference.link.columns

    @classmethod
    def read(
        cls,
        dialect: Dialect,
        connection: sa.Connection,
        config: Config,
        links: Sequence[Link] | None,
        model_tables: Mapping[str, bool],
    ) -> Schema:
        dialect.require_supported(connection)
        # Signatures come first. If a migration runs in between, they are out of date and the schema is read again.
        signatures = dialect.signatures(connection)
        reflected = dialect.reflect(connection)
        stored = read_catalog(dialect, connection, reflected)
        for name, record in stored.catalog.tables.items():
            if record.triggers and name in reflected.tables:
                dialect.recall_triggers(connection, reflected.tables[name], record.triggers)
        if stored.catalog.dumped_by_others:  # Perhaps neither policies nor event triggers follow a change of rights.
            pairs = (
                (reflected.tables.get(n), reflected.internal.get(r.trash)) for n, r in stored.catalog.tables.items()
            )
            for info in dialect.more_open(connection, [(info, trash) for info, trash in pairs if info and trash]):
                info.trash_is_more_open = True
        identities = Identities.decode(stored.identities, reflected.identities)
        return cls(dialect, config, links, model_tables, reflected, stored.catalog, stored, identities, signatures)

    def settings(self, table: str) -> TableSettings:
        """Return the settings in force for a table, which may be one that is gone."""
        record = self.catalog.tables.get(table)
        recorded = record.settings if record else TableSettings()
        return msgspec.structs.replace(recorded, **self.stated[table]) if table in self.stated else recorded

    def triggers(self, table: str) -> Triggers | None:
        """Return what the user has said of a table's triggers, or of all tables'."""
        usual = self.catalog.triggers if self.config.triggers is None else Triggers.read(self.config.triggers)
        return self.settings(table).triggers or usual

    def retention_of(self, tables: Iterable[str]) -> timedelta:
        """Return how long a deletion with rows in `tables` is kept: the longest that any of them asks for."""
        own = (self.settings(name).retention for name in tables)
        periods = [self.usual_retention if seconds is None else timedelta(seconds=seconds) for seconds in own]
        return max(periods, default=self.usual_retention)

    @cached_property
    def usual_retention(self) -> timedelta:
        """The period of the tables that have none of their own."""
        if self.config.retention is None and self.catalog.retention is not None:
            return timedelta(seconds=self.catalog.retention)
        return parse_duration(DEFAULT_RETENTION if self.config.retention is None else self.config.retention)

    def store(self, name: str) -> TableStore:
        """Find a table by its name as someone typed it."""
        return self.stores[linking.find_table(self.reflected, name).name]

    @cached_property
    def ambiguous_names(self) -> set[str]:
        """The bare names that several schemas have a table of."""
        uses = Counter(info.table for info in self.reflected.tables.values())
        return {name for name, count in uses.items() if count > 1}

    @cached_property
    def installed(self) -> list[TableStore]:
        return [store for store in self.stores.values() if store.record]

    @cached_property
    def installed_tables(self) -> list[TableInfo]:
        return [store.info for store in self.installed]

    def children(self, store: TableStore) -> list[Reference]:
        """Return the links that point at a table, except ignored ones. The list must not be changed."""
        if (found := self._children.get(store)) is None:
            found = self._children[store] = [self.references[link] for link in self.graph.children(store.name)]
        return found

    def parents(self, store: TableStore) -> list[Reference]:
        """Return the links from a table, except ignored ones. The list must not be changed."""
        if (found := self._parents.get(store)) is None:
            found = self._parents[store] = [self.references[link] for link in self.graph.parents(store.name)]
        return found

    def moving_groups(self, stores: Iterable[TableStore]) -> list[list[TableStore]]:
        """Order tables parents first, grouping those whose rows have to be copied or compared at one moment.

        A group is a cycle, or a parent and a child that has either insert or delete triggers, but not both. Such a
        trigger could change the parent when the child moves, with none to change it back.
        """
        chosen = dict.fromkeys(stores)
        found: list[list[TableStore]] | None = self.cache.get(key := ("moving groups", *chosen))
        if found is None:
            found = self.cache[key] = self._moving_groups(chosen)
        return found

    def _moving_groups(self, chosen: Collection[TableStore]) -> list[list[TableStore]]:
        def after(store: TableStore) -> list[TableStore]:
            one_way = bool(store.info.user_triggers("INSERT")) != bool(store.info.user_triggers("DELETE"))
            parents = [reference.parent for reference in self.parents(store)] if one_way else []
            return [other for other in (*(link.child for link in self.children(store)), *parents) if other in chosen]

        order = {name: n for n, group in enumerate(self.graph.groups(store.name for store in chosen)) for name in group}
        return [sorted(group, key=lambda store: order[store.name]) for group in components(chosen, after)]

    def pinned(self, store: TableStore) -> list[Reference]:
        """Return the links that point at a table and have a pin column, ignored ones included."""
        return self._pinned[store.name]

    def pinned_parents(self, store: TableStore) -> list[Reference]:
        """Return the links from a table that have a pin column, ignored ones included."""
        return [link for link in self.references.values() if link.child is store and link.number is not None]

    @cached_property
    def has_zoned_deleted_at(self) -> bool:
        return any(store.deleted_at and store.deleted_at.zoned for store in self.installed)

    def is_inaccessible(self, table: str) -> bool:
        """Tell whether a table has no trash and may not be read. A foreign key to it is left to the database."""
        return not self.reflected.tables[table].readable and table not in self.catalog.tables

    def require_install(self) -> None:
        if not self.revision:
            raise NotInstalled(f"reprieve is not installed here, or this user cannot see its tables. {RUN_INSTALL}")
        if self.format < FORMAT:
            raise NotInstalled(
                f"This database holds reprieve's format {self.format}, and has to be upgraded. {RUN_INSTALL}"
            )

    def require_settings(self, store: TableStore) -> None:
        """Refuse to show a table's rows while a column that is masked, or holds the tenant, may have another name."""
        if lost := sorted(self.settings(store.name).protected_columns - store.info.columns.keys()):
            raise SchemaChanged(f"{store.name}.{lost[0]} was renamed or dropped, and a setting names it. {RUN_INSTALL}")

    def require_matching_trash(self, stores: Iterable[TableStore]) -> None:
        """Refuse to write to tables whose trash could not take every value, or give it back."""
        for store in stores:
            if store.name in self._checked or self.catalog.excludes(store.name):
                continue
            if store.info.unsupported:
                raise Unsupported(f"Rows of {store.name} cannot be deleted safely: {store.info.unsupported}.")
            if problem := self.drift(store):
                raise SchemaChanged(f"{problem}. {RUN_INSTALL}")
            self._checked.add(store.name)

    def drift(self, store: TableStore) -> str | None:
        """Say how a table or its links have changed since `install` last updated its trash, if they have."""
        trash = self.reflected.internal.get(store.internal_table("trash").name) if store.record else None
        if not store.record or not trash:
            return f"{store.name} has no trash table"
        if store.record.way is Way.MARK and not (store.deleted_at and store.deleted_at.microseconds):
            return f"{store.name} marks its deleted rows, but has no deleted_at that holds microseconds"
        if store.adopted and store.deleted_at and not store.info.holds_stamps(store.deleted_at.name):
            return f"{store.name}.{store.deleted_at.name} can no longer hold the time of a deletion"
        if problem := self._column_drift(store.record, store.info, trash):
            return problem
        if store.info.trash_is_more_open:
            return f"The rights on {store.name} have changed, and its trash has not followed"
        if store.info.has_row_security and self._lacks_check_for_hidden_rows(store, store.record):
            return f"{store.name} has gained row security"
        unlinks = self.reflected.internal.get(store.internal_table("unlinks").name)
        if set(store.unlink_columns) - set(unlinks.columns if unlinks else ()):
            return f"The key or a reference of {store.name} has changed"
        children = (each for each in self.children(store) if not self.catalog.excludes(each.child.name))
        for reference in (*self.parents(store), *children):
            if reference.number is None or (reference.link.rule is Rule.UNLINK and not reference.keeps_unlink_records):
                return f"The link {reference.link.name} to {reference.parent.name} is new, or has begun to unlink"
        parents = (each.parent for each in self.parents(store))
        for each in (store, *(parent for parent in parents if not parent.info.has_our_triggers)):
            if each.info.outdated_triggers or self._has_lost_triggers_to_another(each):
                return f"{each.name} was rebuilt or altered, and reprieve's triggers have not followed"
        return None

    def _has_lost_triggers_to_another(self, store: TableStore) -> bool:
        """Tell whether a table was renamed, which takes its triggers along, and another has been given its name."""
        if not store.record or store.info.has_our_triggers or self.identities.now:
            return False
        storage = store.record.storage
        starts = tuple(versioned(f"{kind}_{storage}")[:-8] for kind in ("guard", "keys", "catch"))
        others = (each.info for each in self.stores.values() if not each.record and each.info.table != storage)
        return any(trigger.name[:-8] in starts for info in others for trigger in info.triggers)

    def _column_drift(self, record: TableRecord, info: TableInfo, trash: TableInfo) -> str | None:
        comparison = Comparison(info, trash, record, self.identities)
        unknown = [name for name in info.columns if name not in trash.columns]
        for name in (*comparison.gained, *unknown, *comparison.retyped, *comparison.uncertain):
            return f"{info.name}.{name} is new or has changed, and the trash table has not followed"
        for name in comparison.lost:
            return f"{info.name}.{name} was renamed or dropped, and the trash table has not followed"
        if any(name.startswith(set_aside_name(self.revision)) for name in trash.columns):
            return f"An install was interrupted while it changed the trash of {info.name}"
        if other := self.identities.renamed_table(info.name):
            return f"The table that was {info.name} is now {other}"
        return None

    def _lacks_check_for_hidden_rows(self, store: TableStore, record: TableRecord) -> bool:
        """Tell whether deleting a parent could pass over, or destroy, rows of a table that a policy hides."""
        acts = any(key.on_delete.startswith(("CASCADE", "SET")) for key in store.info.foreign_keys)
        if acts and not any(trigger.name.startswith(HIDDEN_CHILD_TRIGGER) for trigger in store.info.triggers):
            return True
        checks = (trigger.name.rpartition("_")[0] for trigger in self.reflected.internal["deletions"].triggers)
        return f"{PREFIX}left_{record.storage}" not in checks and any(
            each.parent.deleted_at or (each.parent.record and not each.link.foreign_key)
            for each in self.parents(store)
            if not each.keeps
        )

    def _merge_links(self) -> None:
        reflected, catalog = self.reflected, self.catalog
        keys = linking.foreign_key_links(reflected)
        models = [record.link() for record in catalog.from_models] if self.model_links is None else self.model_links
        self.from_models = linking.resolve_links(reflected, models, keys, strict=False)
        known = linking.merge_links(reflected, keys, self.from_models)
        stated = self.config.links is not None
        configured = self.config.declared_links() if stated else [record.link() for record in catalog.from_config]
        self.from_config = linking.resolve_links(reflected, configured, known, strict=stated)
        # A link that only an earlier install knew of has no effect, but the pins that were made for it stay true.
        dormant = [replace(record.link(), rule=Rule.IGNORE, fixed=False) for record in catalog.numbered.values()]
        dormant = linking.resolve_links(reflected, dormant, [], strict=False)
        links = linking.merge_links(reflected, dormant, known, self.from_config)
        links = [link for link in links if not (link.foreign_key and self.is_inaccessible(link.parent))]
        # An excluded table has no trash, so no verb may take or unlink its rows.
        self.links = [
            replace(link, rule=Rule.RESTRICT, fixed=True, replacement=None)
            if link.rule is not Rule.IGNORE and catalog.excludes(link.child)
            else link
            for link in links
        ]

    def _table(self, info: TableInfo) -> Table:
        record = self.catalog.tables.get(info.name)
        settings = self.settings(info.name)
        if settings.label is None:
            label = label_columns(name for name, column in info.columns.items() if column.kind is Kind.TEXT)
        else:
            label = tuple(name for name in settings.label if name in info.columns)
        way = record.way if record else Way.MOVE
        stated = settings.scope, settings.masked, (*settings.personal,), settings.account, settings.events
        return Table(info.name, info.key, way, label, *stated)
