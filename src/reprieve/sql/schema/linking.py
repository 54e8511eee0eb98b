"""Settle the links: foreign keys first, then what models say, then what config says."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from reprieve.core import names
from reprieve.errors import ConfigError, UnknownTable, UsageError
from reprieve.graph import Link, Rule
from reprieve.sql.dialects.reflected import ForeignKey, ReflectedSchema, TableInfo

DELETED_AT = "deleted_at"
DELETED_BY = ("deleted_by", "deleted_by_id")


def find_table(reflected: ReflectedSchema, name: str) -> TableInfo:
    """Find a table by its name as someone typed it, with or without its schema."""
    tables = reflected.tables
    nearer = f"{reflected.current_schema}.{name}"
    if name in tables and nearer in tables:
        raise UnknownTable(f"Two schemas have a table {name!r}. Write {nearer} or {reflected.default_schema}.{name}.")
    if name in tables or nearer in tables:
        return tables.get(name) or tables[nearer]
    folded = name.strip().casefold()
    if not any(folded == known.casefold() for known in tables):
        qualified = [info for info in tables.values() if f"{reflected.default_schema}.{info.name}".casefold() == folded]
        fits = qualified or [info for info in tables.values() if info.table.casefold() == folded]
        if len(fits) == 1:
            return fits[0]
        if fits:
            raise UnknownTable(f"Several schemas have a table {name!r}. Write {' or '.join(fit.name for fit in fits)}.")
    return tables[names.resolve(name, tables, "table", UnknownTable)]


def find_column(info: TableInfo, name: str) -> str:
    """Find a column by its name as someone typed it."""
    return names.resolve(name, info.columns, f"column of {info.name} called")


def named(info: TableInfo, *spellings: str) -> str | None:
    """Return the column that has one of these names, in any letter case."""
    return next((name for name in info.columns if name.lower() in spellings), None)


def cleared_columns(info: TableInfo, link: Link) -> tuple[str, ...]:
    """Return the columns that unlinking overwrites. A required part of a composite link, such as a tenant, stays."""
    if link.replacement or not info.key:
        return link.columns if info.key else ()
    keys = (*info.foreign_keys, *info.unenforced_keys)
    listed = next((key.cleared for key in keys if key.columns == link.columns and key.cleared), ())
    return listed or tuple(name for name in link.columns if info.columns[name].nullable and name not in info.key)


def foreign_key_links(reflected: ReflectedSchema) -> list[Link]:
    return [
        Link(info.name, key.columns, key.parent, key.parent_columns, _default_rule(info, key), foreign_key=enforced)
        for info in reflected.tables.values()
        for keys, enforced in ((info.unenforced_keys, False), (info.foreign_keys, True))
        for key in keys
    ]


def resolve_links(
    reflected: ReflectedSchema, declared: Iterable[Link], known: list[Link], *, strict: bool
) -> list[Link]:
    """Spell declared links as the database does. Unless `strict`, drop those whose tables or columns are not there."""
    resolved = []
    for link in declared:
        try:
            resolved += _resolve(reflected, link, known)
        except UsageError as error:
            if strict:
                raise ConfigError(f"The link {link.name!r} is not valid: {error}") from error
    return resolved


def merge_links(reflected: ReflectedSchema, *layers: list[Link]) -> list[Link]:
    """Combine descriptions of links, the later overriding the earlier."""
    merged: dict[object, Link] = {}
    for layer in layers:
        for link in layer:
            if (earlier := merged.get(link.identity)) and earlier.foreign_key:
                # A foreign key would refuse or destroy the rows that `ignore` means to leave.
                rule = Rule.RESTRICT if link.rule is Rule.IGNORE else link.rule
                link = replace(link, rule=rule, foreign_key=True)
            merged[link.identity] = link
    return [_make_safe(reflected.tables[link.child], link) for link in merged.values()]


def _default_rule(info: TableInfo, key: ForeignKey) -> Rule:
    if key.on_delete == "SET NULL" and all(info.columns[name].nullable for name in key.cleared or key.columns):
        return Rule.UNLINK
    return Rule.CASCADE if key.on_delete == "CASCADE" else Rule.RESTRICT


def _make_safe(info: TableInfo, link: Link) -> Link:
    # Deleting an administrator must not take what that administrator deleted.
    if link.needs_live_parent and link.columns == (named(info, *DELETED_BY),):
        link = replace(link, rule=Rule.UNLINK, fixed=True)
    # With no key, a restore could not tell which rows to give the reference back to.
    if link.rule is Rule.UNLINK and not cleared_columns(info, link):
        return replace(link, rule=Rule.RESTRICT, fixed=True, replacement=None)
    return link


def _resolve(reflected: ReflectedSchema, link: Link, known: list[Link]) -> list[Link]:
    child = reflected.tables.get(link.child) or find_table(reflected, link.child)
    columns = tuple(find_column(child, name) for name in link.columns)
    parent = (reflected.tables.get(link.parent) or find_table(reflected, link.parent)) if link.parent else None
    same = [
        other
        for other in known
        if other.child == child.name
        and set(other.columns) == set(columns)
        and (parent is None or (other.parent == parent.name and not link.type_column and not other.type_column))
    ]
    if link.rule is Rule.IGNORE and link.fixed and any(other.foreign_key for other in same):
        raise UsageError("it has a foreign key, which would not allow ignore. Use cascade, restrict or unlink.")
    if same:
        stated = {"rule": link.rule, "fixed": link.fixed, "protect": link.protect, "replacement": link.replacement}
        stated = ({} if link.keeps_rule else stated) | {"owns": link.owns, "keeps_rule": link.keeps_rule}
        resolved = [replace(other, **stated) for other in same]  # type: ignore[arg-type]
    elif parent is None:
        rest = "owns = true" if link.keeps_rule else f'rule = "{link.rule}"'
        raise UsageError(f'it has no foreign key. Name its parent: {{ parent = "table", {rest} }}.')
    else:
        parent_columns = tuple(find_column(parent, name) for name in link.parent_columns) or parent.key
        if len(parent_columns) != len(columns):
            raise UsageError(
                f"its columns do not match the key of {parent.name}. List the right ones in parent_columns."
            )
        type_column = link.type_column and find_column(child, link.type_column)
        spelled = replace(link, child=child.name, columns=columns, parent=parent.name, parent_columns=parent_columns)
        resolved = [replace(spelled, type_column=type_column, foreign_key=False)]
    for keyless in (each.parent for each in resolved if each.owns and not reflected.tables[each.parent].key):
        raise UsageError(f"{keyless} has no primary key, so its rows cannot be owned. Give it one, or take owns out.")
    if link.rule is Rule.UNLINK and not cleared_columns(child, resolved[0]):
        cause = "it cannot be set to NULL" if child.key else "its table has no primary key"
        raise UsageError(f"{cause}, so it cannot be unlinked. Use cascade or restrict.")
    return resolved
