"""Read the entities and links from the configuration, and check them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from reprieve.config import Config, Duration, TableConfig
from reprieve.core import names
from reprieve.core.durations import parse_duration
from reprieve.core.keys import parse_keys
from reprieve.dynamodb.client.values import Key
from reprieve.dynamodb.records import INTERNAL_PREFIX, HeldKey, ItemName, Record, UnlinkRecord, digest
from reprieve.dynamodb.schema.entities import Entity, EntityConfig, Reference
from reprieve.dynamodb.schema.templates import Template
from reprieve.errors import ConfigError, InvalidKey
from reprieve.graph import Graph, Link, Rule, Table, Way, reachable
from reprieve.results import RowRef

Section = TypeVar("Section")


class Options(msgspec.Struct, forbid_unknown_fields=True):
    """The `[dynamodb]` section."""

    separator: str = "#"
    index_lag: Duration = "1s"
    region: str | None = None
    indexes: dict[str, str] = {}
    formats: dict[str, str] = {}


class Schema:
    """The entities and their links. Making one sends no request."""

    def __init__(self, config: Config, stored_names: Mapping[str, str] | None = None) -> None:
        """`stored_names` has, for each entity that has been renamed, what the trash and the ledger call it."""
        self.stored_names = dict(stored_names or {})
        self.reported = {name: tuple(events) for name in config.entities if (events := config.table(name).events)}
        """The attributes that each entity's events have, if it has any."""
        self.present_names = {stored: name for name, stored in self.stored_names.items()}
        if not config.entities:
            raise ConfigError(
                "DynamoDB has no schema to read, and the configuration describes no entities. Add to reprieve.toml, "
                'for each kind of item: [entities.resource] with pk = "TEAM#{team}" and sk = "RES#{id}".'
            )
        self.options = _convert(config.dynamodb, Options, "dynamodb")
        self.index_lag = parse_duration(self.options.index_lag).total_seconds()
        self.entities = {name: self._entity(name, config) for name in config.entities}
        for typed in config.tables:
            # A misspelt name would silently give its items the default retention.
            name = names.resolve(typed, self.entities, "entity", ConfigError)
            if config.table(name) is not config.tables[typed]:
                raise ConfigError(
                    f"Write the settings of {name} in one section, [tables.{name}], not [tables.{typed!r}]."
                )
            if config.way_of(name) is Way.MARK:
                raise ConfigError(f"On DynamoDB items always move. Take way out of [tables.{typed}].")
            if config.table(name).expire:
                raise ConfigError(f"On DynamoDB, use the table's time to live. Take expire out of [tables.{typed}].")
        self._by_precision = sorted(
            self.entities.values(), key=lambda entity: -entity.pk.literal_length - entity.sk.literal_length
        )
        shapes: dict[object, str] = {}
        for entity in self.entities.values():
            if (other := shapes.setdefault((entity.pk.pattern, entity.sk.pattern), entity.name)) != entity.name:
                raise ConfigError(f"The entities {other} and {entity.name} have the same keys. Describe them as one.")
        declared = config.declared_links()
        for owning in (link for link in declared if link.owns):
            raise ConfigError(f"The link {owning.name!r} has owns, which DynamoDB does not support. Take that out.")
        indexes, formats = (_by_link(each, declared) for each in (self.options.indexes, self.options.formats))
        references = [self._reference(link, formats.get(link.name), indexes.get(link.name)) for link in declared]
        self.links = [link for link in references if link.rule is not Rule.IGNORE]
        for link in references:
            read = (*link.attributes, link.link.type_column)
            link.child.link_attributes += [name for name in read if name and name not in link.child.fields]
        for link in self.links:
            link.child.parents.append(link)
            link.parent.children.append(link)
        tables = [_table(entity, config.table(entity.name)) for entity in self.entities.values()]
        self.graph = Graph(tables, [link.link for link in references])
        self._mark_nonlocal()

    def entity(self, typed: str) -> Entity:
        """Find an entity by its name as someone typed it."""
        return self.entities[self.graph.table(typed).name]

    def entity_of(self, content: Record | UnlinkRecord | HeldKey) -> Entity:
        """Return the entity of an item in the trash."""
        entity = self.entities.get(content.entity)
        if entity is None or entity.read(content.key) is None:
            raise undescribed(content.entity)
        return entity

    def names_of(self, record: Record) -> list[ItemName]:
        """Return the names by which a record can be referred to, its full one first."""
        return self.entity_of(record).names(record.key)

    def digest(self, name: ItemName) -> str:
        """Hash a name for the trash or the ledger. Renaming its entity does not change the result."""
        return digest((self.stored_names.get(name[0], name[0]), name[1]))

    def recognise(self, key: Key) -> Entity | None:
        """Return the entity that a key fits: of several, the one with the most fixed text."""
        if key[0].startswith(INTERNAL_PREFIX):
            return None
        return next((entity for entity in self._by_precision if entity.read(key) is not None), None)

    def keys(self, entity: Entity, typed: Any) -> list[Key]:
        """Read keys as a caller wrote them."""
        keys: dict[Key, None] = {}
        for values in parse_keys(self.graph.tables[entity.name], typed):
            key = entity.key(dict(zip(entity.fields, map(str, values), strict=True)))
            if key is None or self.recognise(key) is not entity:
                raise InvalidKey(
                    f"{','.join(map(str, values))[:200]!r} is not a key of {entity.name} ({entity.pk.text}, "
                    f"{entity.sk.text}). Give each value without its prefix: none may be empty, too long for a key, "
                    f"or hold {self.options.separator or 'the text between fields'!r}."
                )
            keys[key] = None
        return list(keys)

    def ref(self, record: Record) -> RowRef:
        """Name a record for a person."""
        return self.entity_of(record).ref(record.key, record.item())

    def _entity(self, name: str, config: Config) -> Entity:
        own = _convert(config.entities[name], EntityConfig, f"entities.{name}")
        label = names.several(config.table(name).label or ())
        pk, sk = (Template(text, self.options.separator) for text in (own.pk, own.sk))
        return Entity(name, pk, sk, own, label, config.table(name).scope or None)

    def _reference(self, link: Link, format: str | None, index: str | None) -> Reference:
        if link.rule is Rule.KEEP:
            raise ConfigError(
                f"The link {link.name!r} has the rule keep, which DynamoDB does not support. "
                "Use unlink to have its items stay without the reference, or ignore to leave them as they are."
            )
        if not link.parent:
            raise ConfigError(
                f"The link {link.name!r} names no parent, and DynamoDB has no foreign key to supply one. "
                f'Write it as {{ parent = "...", rule = "{link.rule}" }}.'
            )
        child, parent = (
            self.entities[names.resolve(name, self.entities, "entity", ConfigError)]
            for name in (link.child, link.parent)
        )
        template = (
            None if format is None else _checked_format(Template(format, self.options.separator), link, child, parent)
        )
        targets = template.fields if template else _targets(link, parent)
        sources = {} if template else dict(zip(targets, link.columns, strict=True))
        for name in parent.fields:
            tenant = template is not None and name in parent.pk.fields and child.pk.text == parent.pk.text
            if tenant or (name not in targets and _inherited(name, link, child, parent)):
                sources[name] = name
        link = dataclasses.replace(link, child=child.name, parent=parent.name, parent_columns=targets)
        reference = Reference(link, child, parent, sources, template, index)
        if link.rule is Rule.UNLINK and not reference.attributes:
            raise ConfigError(f"The link {link.name!r} is part of a key, so it cannot unlink. Choose another rule.")
        return reference

    def _mark_nonlocal(self) -> None:
        """Find the entities that can lie outside the partition of a parent or an ancestor."""

        def apart(link: Reference) -> bool:
            renamed = {name: f"{{{link.sources[name]}}}" for name in link.sources}
            return link.parent.pk.fill(renamed) != link.child.pk.text

        outside = (link.child for link in self.links if apart(link))
        for entity in reachable(
            outside, lambda parent: (link.child for link in parent.children if link.needs_live_parent)
        ):
            entity.local = False


def undescribed(entity: str) -> ConfigError:
    """Return the error for deleted items of an entity that the configuration does not describe."""
    return ConfigError(
        f"The trash holds {entity} items that the configuration does not describe. Put [entities.{entity}] back as it "
        f"was when they were deleted, or, if it has another name now, run `reprieve install --rename {entity}=NAME`."
    )


def _table(entity: Entity, settings: TableConfig) -> Table:
    masked, personal = tuple(settings.masked or ()), tuple(settings.personal or ())
    stated = masked, personal, bool(settings.account), tuple(settings.events or ())
    return Table(entity.name, entity.fields, Way.MOVE, entity.label, entity.scope, *stated)


def _convert(values: Mapping[str, Any], kind: type[Section], section: str) -> Section:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise ConfigError(f"[{section}] in the configuration is not valid: {error}") from error


def _by_link(settings: Mapping[str, str], links: list[Link]) -> dict[str, str]:
    known = {link.name for link in links}
    return {names.resolve(typed, known, "link", ConfigError): value for typed, value in settings.items()}


def _checked_format(template: Template, link: Link, child: Entity, parent: Entity) -> Template:
    one_attribute = len(link.columns) == 1 and link.columns[0] not in child.fields
    if not (one_attribute and template.fields and set(template.fields) <= set(parent.fields)):
        raise ConfigError(
            f"The format {template.text!r} does not suit the link {link.name!r}. The link needs exactly one attribute, "
            f"and the format fields of {parent.name}'s key: {', '.join(parent.fields)}."
        )
    return template


def _targets(link: Link, parent: Entity) -> tuple[str, ...]:
    """Return the parent's key fields that the link's columns hold."""
    what = f"key field of {parent.name} called"
    targets = tuple(names.resolve(name, parent.fields, what, ConfigError) for name in link.parent_columns)
    if not targets and set(link.columns) <= set(parent.fields):
        targets = link.columns
    elif not targets:
        targets = ("id",) if len(link.columns) == 1 and "id" in parent.fields else parent.fields[-len(link.columns) :]
    if len(set(targets)) != len(link.columns) or len(targets) != len(link.columns):
        raise ConfigError(
            f"The link {link.name!r} has {len(link.columns)} columns for the key of {parent.name} "
            f"({', '.join(parent.fields)}). List one key field for each in parent_columns."
        )
    return targets


def _inherited(name: str, link: Link, child: Entity, parent: Entity) -> bool:
    """Tell whether a key field that the link leaves out is the same in child and parent, as a tenant is."""
    in_partition = name in parent.pk.fields
    leading = parent.sk.text.partition(f"{{{name}}}")[0] + f"{{{name}}}"
    # Between items of one entity the templates always agree, which says nothing about the values.
    nested = child is not parent and (name in child.pk.fields or child.sk.text.startswith(leading))
    if name in child.fields and (in_partition or nested):
        return True
    if not in_partition and (name not in child.fields or link.parent_columns):
        return False
    raise ConfigError(
        f"The link {link.name!r} does not say which {name} its {parent.name} has. List every column that it needs, "
        f'as "{child.name}.a,b", with the key fields that they hold in parent_columns.'
    )
