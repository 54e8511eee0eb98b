"""The settings that `install` recorded in the table. They stay in force where a configuration leaves them out."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta

import msgspec

from reprieve.config import Config, TableConfig
from reprieve.core import names
from reprieve.core.durations import parse_duration
from reprieve.core.erasures.log import to_record
from reprieve.dynamodb.client.table import TableClient
from reprieve.dynamodb.client.values import Item
from reprieve.dynamodb.records import COMMON, DATA, FORMAT, INTERNAL_PREFIX, REVISION, at_revision, check_format, token
from reprieve.dynamodb.schema.entities import Entity
from reprieve.dynamodb.schema.reading import Schema
from reprieve.errors import ConfigError, UsageError

CATALOG_KEY = COMMON, f"{INTERNAL_PREFIX}settings"


class EntitySettings(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is recorded of one entity. Losing any of it could destroy or reveal data."""

    name: str
    keys: tuple[str, str]
    """Its templates without the names of their fields. They identify it when its name changes."""
    retention: float | None = None
    """In seconds."""
    scope: str | None = None
    masked: list[str] = []
    personal: list[str] = []
    account: bool = False
    events: list[str] = []

    def updated(self, entity: Entity, stated: TableConfig) -> EntitySettings:
        """Return these settings with whatever the configuration states in their place."""
        return EntitySettings(
            entity.name,
            entity.shape,
            self.retention if stated.retention is None else parse_duration(stated.retention).total_seconds(),
            self.scope if stated.scope is None else stated.scope or None,
            self.masked if stated.masked is None else list(stated.masked),
            self.personal if stated.personal is None else list(stated.personal),
            self.account if stated.account is None else stated.account,
            self.events if stated.events is None else list(stated.events),
        )


class Catalog(msgspec.Struct, frozen=True, omit_defaults=True):
    """What `install` recorded: the storage format and the settings."""

    format: int
    retention: float | None = None
    entities: dict[str, EntitySettings] = {}
    """By the name that the trash and the ledger use, which is the first that the entity had."""
    revision: str = ""
    erasure_log: str | None = None
    erasure_secret: str | None = None
    """The key of the digests in the erasure log."""

    @classmethod
    def read(cls, item: Item | None) -> Catalog:
        """Read the stored item, if there is one."""
        if item is None:
            return cls(FORMAT)
        fields = msgspec.json.decode(item[DATA]["S"])
        check_format(fields["format"])
        return msgspec.convert(fields | {"revision": item[REVISION]["S"]}, cls)

    def write(self, client: TableClient) -> None:
        """Store these, unless another process has recorded others since they were read."""
        data = msgspec.json.encode(msgspec.structs.replace(self, revision="")).decode()
        item = {DATA: {"S": data}, REVISION: {"S": token()}}
        client.transact([client.action("Put", CATALOG_KEY, at_revision(client, self.revision), item)])

    @property
    def is_blank(self) -> bool:
        """Whether it says nothing that needs to be recorded."""
        plain = all(each == EntitySettings(stored, each.keys) for stored, each in self.entities.items())
        return plain and self.retention is None and self.erasure_secret is None

    @property
    def stored_names(self) -> dict[str, str]:
        """For each entity that has been renamed, the name that the trash and the ledger use."""
        return {each.name: stored for stored, each in self.entities.items() if each.name != stored}

    @property
    def periods(self) -> dict[str, float]:
        """The retention periods that are stated, in seconds by entity. The empty name stands for all others."""
        stated = {"": self.retention} | {each.name: each.retention for each in self.entities.values()}
        return {name: seconds for name, seconds in stated.items() if seconds is not None}

    def updated(self, config: Config, schema: Schema, renamed: Mapping[str, str] | None = None) -> Catalog:
        """Return these settings with what the configuration states. `renamed` maps old names to present ones."""
        by_keys = {each.keys: stored for stored, each in self.entities.items()}
        by_name = {each.name: stored for stored, each in self.entities.items()}
        found = {entity: by_keys[entity.shape] for entity in schema.entities.values() if entity.shape in by_keys}
        for old, new in (renamed or {}).items():
            entity = schema.entities[names.resolve(new, schema.entities, "entity", ConfigError)]
            if old in schema.entities:
                raise UsageError(f"The configuration still describes {old}. Rename it there first.")
            if old in by_name or found.get(entity) != old:
                found = {other: stored for other, stored in found.items() if stored != by_name.get(old, old)}
                found[entity] = by_name.get(old, old)
        entities = dict(self.entities)
        for entity in schema.entities.values():
            if entity not in found and (stored := by_name.get(entity.name)) and stored not in found.values():
                found[entity] = stored
            elif entity not in found:
                stored = entity.name
                while stored in entities:
                    stored += "'"
                found[entity] = stored
            # An entity that was recorded under its new name, before `--rename` was given, has settings there.
            before = entities.get(found[entity]) or self.entities.get(by_keys.get(entity.shape, ""))
            before = before or EntitySettings(entity.name, entity.shape)
            entities[found[entity]] = before.updated(entity, config.table(entity.name))
        in_use = {entity.name for entity in found}
        entities = {s: each for s, each in entities.items() if s in found.values() or each.name not in in_use}
        retention = self.retention if config.retention is None else parse_duration(config.retention).total_seconds()
        return Catalog(FORMAT, retention, entities, self.revision, self.erasure_log, self.erasure_secret)

    def with_erasure_log(self, config: Config) -> Catalog:
        """Return these settings with the configuration's erasure log, for `install` to record."""
        log, secret = to_record(config.erasure_log, self.erasure_log, self.erasure_secret)
        return msgspec.structs.replace(self, erasure_log=log, erasure_secret=secret)

    def applied_to(self, config: Config) -> Config:
        """Return a configuration in which each of its entities has these settings."""
        tables = {
            each.name: msgspec.structs.replace(
                config.table(each.name),
                retention=None if each.retention is None else timedelta(seconds=each.retention),
                scope=each.scope,
                masked=each.masked,
                personal=each.personal,
                account=each.account,
                events=each.events,
            )
            for each in self.entities.values()
            if each.name in config.entities
        }
        retention = None if self.retention is None else timedelta(seconds=self.retention)
        return msgspec.structs.replace(config, retention=retention, tables=tables)
