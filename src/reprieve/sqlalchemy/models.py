"""What an application's models say: which tables mark their deleted rows, and what its relationships cascade to."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, TypeAlias, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.dialects import mysql
from sqlalchemy.sql import operators, visitors

from reprieve.config import Config
from reprieve.errors import UsageError
from reprieve.graph import Link, Rule, Way
from reprieve.sql.linking import MARKER

Mapper: TypeAlias = orm.Mapper[Any]
Relationship: TypeAlias = orm.RelationshipProperty[Any]
SchemaOf: TypeAlias = Callable[[Any], str | None]
Fact = TypeVar("Fact")


class Stamp(sa.TypeDecorator[datetime]):
    """The type of `deleted_at`: microseconds in the database, and an aware UTC time in Python."""

    impl = sa.DateTime
    cache_ok = True

    def __init__(self) -> None:
        super().__init__(timezone=True)

    def __repr__(self) -> str:
        return "Stamp()"

    def load_dialect_impl(self, dialect: sa.Dialect) -> sa.types.TypeEngine[Any]:
        return mysql.DATETIME(fsp=6) if dialect.name in ("mysql", "mariadb") else self.impl_instance

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        utc = self.process_result_value(value, dialect) if isinstance(value, datetime) else None
        return value if utc is None else utc if dialect.name == "postgresql" else utc.replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


Stamp.__module__ = "reprieve.sqlalchemy"  # Alembic writes this into migrations.


def table_name(table: Any, schema_of: SchemaOf = lambda table: table.schema) -> str:
    """Spell a table as `Trash` takes it."""
    return ".".join(filter(None, (schema_of(table), table.name)))


def root_table(mapper: Mapper) -> Any:
    """Return the table whose row stands for a whole object: under joined inheritance, that of the base class."""
    while mapper.inherits and not mapper.concrete:
        mapper = mapper.inherits
    return mapper.local_table


def registry_of(base: Any) -> orm.registry:
    """Find the registry of a declarative base class, SQLModel included."""
    for candidate in (base, getattr(base, "_sa_registry", None), getattr(base, "registry", None)):
        if isinstance(candidate, orm.registry):
            return candidate
    raise UsageError(f"{base!r} is not a declarative base. Pass the class that your models inherit from.")


class Models:
    """The tables and mappers of some registries, including those that are declared later."""

    def __init__(self, config: Config, registries: Iterable[orm.registry] = ()) -> None:
        self.config = config
        self.registries = list(registries)
        self._markers: dict[Mapper, str | None] = {}
        self._remembered: dict[object, Any] = {}

    @property
    def mappers(self) -> list[Mapper]:
        return [mapper for registry in self.registries for mapper in registry.mappers]

    @property
    def tables(self) -> list[sa.Table]:
        return [table for registry in self.registries for table in registry.metadata.tables.values()]

    @property
    def version(self) -> tuple[int, ...]:
        """A value that changes when a model is added."""
        return tuple(len(registry._managers) for registry in self.registries)

    def remember(self, work_out: Callable[[Mapper], Fact], mapper: Mapper) -> Fact:
        """Call a function of a mapper once, and again only after a model has been added."""
        if (key := (work_out, mapper, self.version)) not in self._remembered:
            self._remembered[key] = work_out(mapper)
        return cast(Fact, self._remembered[key])

    def covers(self, mapper: Mapper) -> bool:
        """Tell whether a mapper's deletes are reprieve's. One with the mixin is never left to delete for good."""
        if mapper.registry in self.registries:
            return True
        if any(isinstance(column.type, Stamp) for column in mapper.columns):
            raise UsageError(f"{mapper.class_.__name__} has a base class that was not passed to enable(). Add it.")
        return False

    def table(self, named: Any) -> sa.Table | None:
        """Return the models' own table for any object of that name, such as a reflected table or `table("orders")`."""
        if not isinstance(named, sa.TableClause):
            return None
        found = (registry.metadata.tables.get(table_name(named)) for registry in self.registries)
        return next((table for table in found if table is not None), None)

    def marker(self, named: Any) -> sa.Column[Any] | None:
        """Return a table's `deleted_at`, if that is how its rows are deleted."""
        if not isinstance(named, sa.TableClause) or self.config.way_of(table_name(named)) is Way.MOVE:
            return None
        table = self.table(named)
        for column in (named if table is None else table).columns:
            kind = getattr(column.type, "impl_instance", column.type)
            ours = isinstance(column.type, Stamp) or (table is not None and isinstance(kind, sa.DateTime | sa.Date))
            if ours and isinstance(column, sa.Column) and column.name.lower() == MARKER and column.nullable:
                return column
        return None

    def marker_attribute(self, mapper: Mapper) -> str | None:
        """Return the name of the attribute that says whether an object is marked."""
        if mapper not in self._markers:
            markers = (self.marker(table) for table in mapper.tables)
            mapped = (mapper._columntoproperty.get(marker) for marker in markers if marker is not None)
            self._markers[mapper] = next((attribute.key for attribute in mapped if attribute), None)
        return self._markers[mapper]

    def links(self, schema_of: SchemaOf = lambda table: table.schema) -> list[Link]:
        """Return the links that relationships and joined inheritance give a rule to."""
        found: dict[object, Link] = {}
        for mapper in self.mappers:
            stated = [_link(relationship, schema_of) for relationship in mapper.relationships]
            stated += [link for relationship in mapper.relationships for link in _secondary(relationship, schema_of)]
            if mapper.inherits and mapper._inherits_equated_pairs:
                stated.append(_joining(mapper._inherits_equated_pairs, Rule.CASCADE, schema_of))
            for link in filter(None, stated):
                if link.rule is Rule.CASCADE or link.identity not in found:
                    found[link.identity] = link
        return sorted(found.values(), key=lambda link: repr(link.identity))


def links(*bases: Any) -> list[Link]:
    """Return the rules that models give their links, for `Trash(engine, links=...)`."""
    return Models(Config(), map(registry_of, bases)).links()


def cascades_without_link(relationship: Relationship) -> bool:
    """Tell whether a relationship's delete cascade is one that no link can express, such as one to a parent."""
    return relationship.cascade.delete and not relationship.viewonly and _link(relationship) is None


def _link(relationship: Relationship, schema_of: SchemaOf = lambda table: table.schema) -> Link | None:
    pairs = relationship.synchronize_pairs
    if relationship.viewonly or relationship.direction is not orm.ONETOMANY or not pairs:
        return None
    if not all(isinstance(getattr(column, "table", None), sa.Table) for pair in pairs for column in pair):
        return None
    columns: list[Any] = [child for _, child in pairs]
    actions = {(key.ondelete or "").upper() for column in columns for key in column.foreign_keys}
    extras = list(_beyond(relationship.primaryjoin, pairs))
    if not relationship.cascade.delete:
        # SQLAlchemy would set these to NULL, unless it has been told to leave that to the database.
        unlinks = actions and actions <= {"", "NO ACTION"} and not relationship.passive_deletes and not extras
        nullable = any(column.nullable and not column.primary_key for column in columns)
        return _joining(pairs, Rule.UNLINK, schema_of) if unlinks and nullable else None
    target = relationship.mapper
    if target.inherits and columns[0] in target.inherits._columntoproperty:  # Other classes use that column too.
        return None
    if not extras:
        return _joining(pairs, Rule.CASCADE, schema_of)
    kind = _type_test(extras[0], columns[0].table) if len(extras) == 1 and not actions else None
    return kind and _joining(pairs, Rule.CASCADE, schema_of, type_column=kind[0], type_value=kind[1])


def _secondary(relationship: Relationship, schema_of: SchemaOf) -> Iterator[Link]:
    """Yield the links of a many-to-many's table. SQLAlchemy deletes its rows along with their objects."""
    if isinstance(relationship.secondary, sa.Table) and not relationship.viewonly:
        for pairs in (relationship.synchronize_pairs, relationship.secondary_synchronize_pairs or ()):
            keys = [key for _, column in pairs for key in column.foreign_keys]
            if keys and all((key.ondelete or "NO ACTION").upper() in ("NO ACTION", "CASCADE") for key in keys):
                yield _joining(pairs, Rule.CASCADE, schema_of)


def _joining(pairs: Any, rule: Rule, schema_of: SchemaOf, **kind: Any) -> Link:
    parents, children = zip(*pairs, strict=True)
    return Link(
        table_name(children[0].table, schema_of),
        tuple(str(column.name) for column in children),
        table_name(parents[0].table, schema_of),
        tuple(str(column.name) for column in parents),
        rule,
        **kind,
    )


def _beyond(condition: Any, pairs: Any) -> Iterator[Any]:
    """Yield the parts of a join condition other than the equality of a pair."""
    if isinstance(condition, sa.Grouping):
        yield from _beyond(condition.element, pairs)
    elif getattr(condition, "operator", None) is operators.and_:
        for part in condition.clauses:
            yield from _beyond(part, pairs)
    else:
        leaves = {e for e in visitors.iterate(condition) if isinstance(e, sa.ColumnClause | sa.BindParameter)}
        if getattr(condition, "operator", None) is not operators.eq or not any(leaves == set(p) for p in pairs):
            yield condition


def _type_test(condition: Any, table: sa.Table) -> tuple[str, str | int] | None:
    """Read `table.column == constant`, which makes a reference polymorphic."""
    if not isinstance(condition, sa.BinaryExpression) or condition.operator is not operators.eq:
        return None
    for column, value in ((condition.left, condition.right), (condition.right, condition.left)):
        ours = isinstance(column, sa.Column) and column.table.name == table.name
        if ours and isinstance(value, sa.BindParameter) and type(constant := value.value) in (str, int):
            return str(column.name), constant  # type: ignore[return-value]
    return None
