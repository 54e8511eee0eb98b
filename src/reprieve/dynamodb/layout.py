"""The entities and links that config describes."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from reprieve import names
from reprieve.config import Config, Duration
from reprieve.durations import parse_duration
from reprieve.dynamodb.records import OURS, Item, Key, Name, Record, text_of
from reprieve.dynamodb.templates import Template
from reprieve.errors import ConfigError, InvalidKey
from reprieve.graph import Graph, Link, Rule, Table, Way
from reprieve.keys import parse_keys
from reprieve.labels import label_columns, make_label
from reprieve.results import RowRef

LONGEST_KEYS = (2048, 1024)
"""DynamoDB's limits, in bytes, on a partition key and a sort key."""

Section = TypeVar("Section")


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    """The `[dynamodb]` section."""

    separator: str = "#"
    index_lag: Duration = "1s"
    indexes: dict[str, str] = {}
    formats: dict[str, str] = {}


class EntityConfig(msgspec.Struct, forbid_unknown_fields=True):
    """An entry under `[entities]`."""

    pk: str
    sk: str
    version: str | None = None
    attributes: list[str] = []


@dataclass(eq=False)
class Entity:
    """The items whose keys fit a pair of templates."""

    name: str
    pk: Template
    sk: Template
    config: EntityConfig
    label: tuple[str, ...]
    scope: str | None
    """The key field or attribute that config says holds the tenant."""
    parents: list[Reference] = field(default_factory=list)
    children: list[Reference] = field(default_factory=list)
    link_attributes: list[str] = field(default_factory=list)
    """The attributes that any of its links reads."""
    local: bool = True
    """All its parents and ancestors share its partition."""

    def __post_init__(self) -> None:
        self.fields = tuple(dict.fromkeys(self.pk.fields + self.sk.fields))
        self.loose = Template(self.pk.text, ""), Template(self.sk.text, "")
        """The templates as they would be if a value could hold anything."""

    @property
    def tracked(self) -> bool:
        """Whether other records in the trash can refer to one of these."""
        return bool(self.children) or any(link.rule is Rule.UNLINK for link in self.parents)

    def read(self, key: Key) -> dict[str, str] | None:
        """Return the fields of a key that fits."""
        values: dict[str, str] = {}
        return values if self.pk.read(key[0], values) and self.sk.read(key[1], values) else None

    def key(self, values: Mapping[str, str]) -> Key | None:
        """Return the key with these fields, if they are all there and an item could have them."""
        pk, sk = self.pk.fill(values), self.sk.fill(values)
        if pk is None or sk is None or not storable((pk, sk)):
            return None
        return (pk, sk) if self.read((pk, sk)) == {name: values[name] for name in self.fields} else None

    def value(self, record: Record, name: str) -> str | None:
        """Return a key field, or an attribute as text."""
        return (self.read(record.key) or {}).get(name) or text_of(record.item().get(name))

    def belongs(self, record: Record, tenant: str | None) -> bool:
        """Tell whether an item is not some other tenant's."""
        return tenant is None or self.scope is None or self.value(record, self.scope) == tenant

    def name_by(self, fields: tuple[str, ...], values: Mapping[str, str]) -> Name:
        """Return what a link that holds `fields` calls an item."""
        return self.name, tuple((name, values[name]) for name in fields)

    def names(self, key: Key) -> list[Name]:
        """Return the name that is an item's whole key, then any others that links call it by."""
        values = self.read(key)
        spellings = dict.fromkeys([self.fields, *(link.fields for link in self.children)])
        return [self.name_by(fields, values) for fields in spellings] if values is not None else []

    def ref(self, key: Key, item: Item) -> RowRef:
        """Name an item for a person."""
        chosen = self.label or label_columns(name for name, value in item.items() if "S" in value)
        return RowRef(self.name, self.read(key) or {}, make_label(text_of(item.get(name)) for name in chosen))


@dataclass(eq=False)
class Reference:
    """A link, with the way from a child's values to its parent's key fields."""

    link: Link
    child: Entity
    parent: Entity
    sources: dict[str, str]
    """For each of the parent's fields that the child knows, the child's own key field or attribute that holds it."""
    format: Template | None
    """For a link whose one attribute holds the parent's fields within other text, as in `RES#{id}`."""
    index: str | None
    spelling_checked: bool = False

    def __post_init__(self) -> None:
        self.name = self.link.name
        self.rule = self.link.rule
        known = {*self.sources, *(self.format.fields if self.format else ())}
        self.fields = tuple(name for name in self.parent.fields if name in known)
        self.attributes = tuple(name for name in self.link.columns if name not in self.child.fields)

    def target(self, key: Key, item: Item) -> Name | None:
        """Return the name of the parent that an item refers to, if it refers to one."""
        return self._target(self.child.read(key) or {}, item)

    def seeming_target(self, key: Key, item: Item) -> Name | None:
        """Return the parent that an item of no entity would have, if its key is much like a child's."""
        own: dict[str, str] = {}
        (pk, sk), prefix = self.child.loose, self.child.sk.prefix({})
        alike = pk.read(key[0], own) and (
            sk.read(key[1], own) or (self.attributes and prefix and key[1].startswith(prefix))
        )
        return self._target(own, item) if alike else None

    def _target(self, own: Mapping[str, str], item: Item) -> Name | None:
        def value(name: str) -> str | None:
            return own[name] if name in own else text_of(item.get(name))

        if self.link.type_column and value(self.link.type_column) != str(self.link.type_value):
            return None
        values = {theirs: text for theirs, ours in self.sources.items() if (text := value(ours))}
        if self.format and not self.format.read(value(self.attributes[0]) or "", values):
            return None
        return self.parent.name_by(self.fields, values) if len(values) == len(self.fields) else None

    def child_values(self, parent: Name) -> dict[str, str]:
        """Return the key fields and attributes that every child of `parent` has."""
        values = {self.sources[name]: value for name, value in parent[1] if name in self.sources}
        if self.format:
            values[self.attributes[0]] = self.format.prefix(dict(parent[1]))
        return values | ({self.link.type_column: str(self.link.type_value)} if self.link.type_column else {})


class Layout:
    """Config, checked and joined up. It needs no request."""

    def __init__(self, config: Config) -> None:
        if not config.entities:
            raise ConfigError(
                "DynamoDB has no schema to read, and the configuration describes no entities. Add to reprieve.toml, "
                'for each kind of item: [entities.resource] with pk = "TEAM#{team}" and sk = "RES#{id}".'
            )
        self.settings = _convert(config.dynamodb, Settings, "dynamodb")
        self.index_lag = parse_duration(self.settings.index_lag).total_seconds()
        self.entities = {name: self._entity(name, config) for name in config.entities}
        for typed in config.tables:
            # A misspelt name would silently give its items the default retention.
            if config.way_of(names.resolve(typed, self.entities, "entity", ConfigError)) is Way.MARK:
                raise ConfigError(f"On DynamoDB items always move. Take way out of [tables.{typed}].")
        self._by_precision = sorted(
            self.entities.values(), key=lambda entity: -entity.pk.literal_length - entity.sk.literal_length
        )
        shapes: dict[object, str] = {}
        for entity in self.entities.values():
            if (twin := shapes.setdefault((entity.pk.pattern, entity.sk.pattern), entity.name)) != entity.name:
                raise ConfigError(f"The entities {twin} and {entity.name} have the same keys. Describe them as one.")
        declared = config.declared_links()
        indexes, formats = (_by_link(each, declared) for each in (self.settings.indexes, self.settings.formats))
        references = [self._reference(link, formats.get(link.name), indexes.get(link.name)) for link in declared]
        self.links = [link for link in references if link.rule is not Rule.IGNORE]
        for link in references:
            read = (*link.attributes, link.link.type_column)
            link.child.link_attributes += [name for name in read if name and name not in link.child.fields]
        for link in self.links:
            link.child.parents.append(link)
            link.parent.children.append(link)
        tables = [Table(entity.name, entity.fields, label=entity.label) for entity in self.entities.values()]
        self.graph = Graph(tables, [link.link for link in references])
        self._find_strays()

    def entity(self, typed: str) -> Entity:
        """Find an entity by its name as someone typed it."""
        return self.entities[self.graph.table(typed).name]

    def entity_of(self, record: Record) -> Entity:
        """Return the entity of an item in the trash."""
        entity = self.entities.get(record.entity)
        if entity is None or entity.read(record.key) is None:
            raise ConfigError(
                f"The trash holds {record.entity} items that the configuration no longer describes. "
                f"Put [entities.{record.entity}] back as it was when they were deleted."
            )
        return entity

    def recognise(self, key: Key) -> Entity | None:
        """Return the entity that a key fits: of several, the one with the most fixed text."""
        if key[0].startswith(OURS):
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
                    f"or hold {self.settings.separator or 'the text between fields'!r}."
                )
            keys[key] = None
        return list(keys)

    def ref(self, record: Record) -> RowRef:
        """Name a record for a person."""
        return self.entity_of(record).ref(record.key, record.item())

    def _entity(self, name: str, config: Config) -> Entity:
        own = _convert(config.entities[name], EntityConfig, f"entities.{name}")
        label = config.table(name).label or ()
        pk, sk = (Template(text, self.settings.separator) for text in (own.pk, own.sk))
        return Entity(name, pk, sk, own, (label,) if isinstance(label, str) else tuple(label), config.table(name).scope)

    def _reference(self, link: Link, format: str | None, index: str | None) -> Reference:
        if not link.parent:
            raise ConfigError(
                f"The link {link.name!r} names no parent, and DynamoDB has no foreign key to supply one. "
                f'Write it as {{ parent = "...", rule = "{link.rule}" }}.'
            )
        child, parent = (
            self.entities[names.resolve(name, self.entities, "entity", ConfigError)]
            for name in (link.child, link.parent)
        )
        template = None if format is None else _format(Template(format, self.settings.separator), link, child, parent)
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

    def _find_strays(self) -> None:
        def apart(link: Reference) -> bool:
            renamed = {name: f"{{{link.sources[name]}}}" for name in link.sources}
            return link.parent.pk.fill(renamed) != link.child.pk.text

        strays = [link.child for link in self.links if apart(link)]
        while strays:
            if (entity := strays.pop()).local:
                entity.local = False
                strays += [link.child for link in entity.children if link.link.binds]


def storable(key: Key) -> bool:
    """Tell whether DynamoDB would accept these values, or prefixes, as keys."""
    sizes = (len(text.encode(errors="replace")) for text in key)
    valid = all(text.encode(errors="replace").decode() == text for text in key)
    return valid and all(size <= limit for size, limit in zip(sizes, LONGEST_KEYS, strict=True))


def _convert(values: Mapping[str, Any], kind: type[Section], section: str) -> Section:
    try:
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        raise ConfigError(f"[{section}] in the configuration is not valid: {error}") from error


def _by_link(settings: Mapping[str, str], links: list[Link]) -> dict[str, str]:
    known = {link.name for link in links}
    return {names.resolve(typed, known, "link", ConfigError): value for typed, value in settings.items()}


def _format(template: Template, link: Link, child: Entity, parent: Entity) -> Template:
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
