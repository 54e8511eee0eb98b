"""Read links and their rules from relationships and joined inheritance."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.sql import operators, visitors

from reprieve.graph import Link, Rule
from reprieve.sqlalchemy.declarations import kept_pairs
from reprieve.sqlalchemy.internals import inheritance_pairs
from reprieve.sqlalchemy.models import (
    Mapper,
    Relationship,
    SchemaOf,
    attribute_of,
    declared_schema,
    registry_of,
    table_name,
)


def links(*bases: Any) -> list[Link]:
    """Return the rules that models give their links, for `Trash(engine, links=...)`."""
    return links_of(mapper for base in bases for mapper in registry_of(base).mappers)


def links_of(mappers: Iterable[Mapper], schema_of: SchemaOf = declared_schema) -> list[Link]:
    """Return the links that mappers give a rule to. Where two disagree, `keep` wins, and then `cascade`."""
    mappers = list(mappers)
    relationships = [relationship for mapper in mappers for relationship in mapper.relationships]
    stated = [link for relationship in relationships if (link := _one_to_many(relationship, schema_of))]
    stated += [link for relationship in relationships for link in _secondary(relationship, schema_of)]
    children = {link.child for link in stated}
    stated += [link for mapper in mappers for link in _inheritance(mapper, children, schema_of)]
    found: dict[object, Link] = {}
    for link in stated:
        if link.rule is Rule.CASCADE or link.identity not in found:
            found[link.identity] = link
    kept = (_link(pairs, Rule.KEEP, schema_of) for mapper in mappers for pairs in kept_pairs(mapper))
    found |= {link.identity: link for link in kept}
    return sorted(found.values(), key=lambda link: repr(link.identity))


def cascades_without_link(relationship: Relationship) -> bool:
    """Tell whether a relationship's delete cascade is one that no link can express, such as one to a parent."""
    return relationship.cascade.delete and not relationship.viewonly and not _one_to_many(relationship, declared_schema)


def _one_to_many(relationship: Relationship, schema_of: SchemaOf) -> Link | None:
    pairs = relationship.synchronize_pairs
    if relationship.viewonly or relationship.direction is not orm.ONETOMANY or not _joins_tables(pairs):
        return None
    columns: list[Any] = [child for _, child in pairs]
    if relationship.cascade.delete:
        shared = _is_shared(relationship.mapper, columns[0])
        return None if shared else _cascade(relationship.primaryjoin, pairs, schema_of)
    # SQLAlchemy would set these to NULL, unless it has been told to leave that to the database.
    unlinks = (
        _actions(pairs) == {"NO ACTION"}
        and not relationship.passive_deletes
        and not any(True for _ in _extra_conditions(relationship.primaryjoin, pairs))
        and any(column.nullable and not column.primary_key for column in columns)
    )
    return _link(pairs, Rule.UNLINK, schema_of) if unlinks else None


def _secondary(relationship: Relationship, schema_of: SchemaOf) -> Iterator[Link]:
    """Yield the links of a many-to-many's table. SQLAlchemy deletes its rows along with their objects."""
    if not isinstance(relationship.secondary, sa.Table) or relationship.viewonly:
        return
    for condition, pairs in (
        (relationship.primaryjoin, relationship.synchronize_pairs),
        (relationship.secondaryjoin, relationship.secondary_synchronize_pairs or ()),
    ):
        if actions := _actions(pairs):
            if actions <= {"NO ACTION", "CASCADE"}:
                yield _link(pairs, Rule.CASCADE, schema_of)
        elif _joins_tables(pairs) and (link := _cascade(condition, pairs, schema_of)):
            yield link


def _inheritance(mapper: Mapper, children: set[str], schema_of: SchemaOf) -> Iterator[Link]:
    """Keep the rows of one object together. `children` are the tables that relationships lead to."""
    if not (pairs := inheritance_pairs(mapper)):
        return
    yield _link(pairs, Rule.CASCADE, schema_of)
    if any(
        table_name(kind.local_table, schema_of) in children or _refers_elsewhere(kind) or _has_unique_values(kind)
        for kind in mapper.self_and_descendants
    ):  # A cascade can arrive at this table, or a partial restore leave its row. The base row has to do the same.
        yield _link([(extension, base) for base, extension in pairs], Rule.CASCADE, schema_of)


def _refers_elsewhere(mapper: Mapper) -> bool:
    """Tell whether a subclass's table has a foreign key besides the one to the row that it extends."""
    extending = {column for _, column in inheritance_pairs(mapper)}
    keys = mapper.local_table.foreign_keys if extending else ()
    return any(key.parent not in extending for key in keys)


def _has_unique_values(mapper: Mapper) -> bool:
    """Tell whether a subclass's table has a unique constraint or index besides its key."""
    table = mapper.local_table
    constrained = any(isinstance(each, sa.UniqueConstraint) for each in getattr(table, "constraints", ()))
    return constrained or any(index.unique for index in getattr(table, "indexes", ()))


def _is_shared(target: Mapper, column: Any) -> bool:
    """Tell whether classes that are not a `target` use its column too. A link would take their rows as well."""
    others = (other for other in target.base_mapper.self_and_descendants if not other.isa(target))
    return any(attribute_of(other, column) for other in others)


def _joins_tables(pairs: Any) -> bool:
    return bool(pairs) and all(
        isinstance(getattr(column, "table", None), sa.Table) for pair in pairs for column in pair
    )


def _actions(pairs: Any) -> set[str]:
    """Return the ON DELETE actions of the foreign keys that the referring columns have."""
    return {(key.ondelete or "NO ACTION").upper() for _, child in pairs for key in child.foreign_keys}


def _cascade(condition: Any, pairs: Any, schema_of: SchemaOf) -> Link | None:
    """Express a join as a link, if it tests nothing but its pairs of columns and perhaps a type column."""
    extras = list(_extra_conditions(condition, pairs))
    if not extras:
        return _link(pairs, Rule.CASCADE, schema_of)
    kind = _type_test(extras[0], pairs[0][1].table) if len(extras) == 1 and not _actions(pairs) else None
    return kind and _link(pairs, Rule.CASCADE, schema_of, type_column=kind[0], type_value=kind[1])


def _link(pairs: Any, rule: Rule, schema_of: SchemaOf, **kind: Any) -> Link:
    parents, children = zip(*pairs, strict=True)
    return Link(
        table_name(children[0].table, schema_of),
        tuple(str(column.name) for column in children),
        table_name(parents[0].table, schema_of),
        tuple(str(column.name) for column in parents),
        rule,
        **kind,
    )


def _extra_conditions(condition: Any, pairs: Any) -> Iterator[Any]:
    """Yield the parts of a join condition other than the equality of a pair."""
    if isinstance(condition, sa.Grouping):
        yield from _extra_conditions(condition.element, pairs)
    elif getattr(condition, "operator", None) is operators.and_:
        for part in condition.clauses:
            yield from _extra_conditions(part, pairs)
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
