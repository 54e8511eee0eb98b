"""Advice on the personal-looking columns that an erase would leave, with the TOML that would cover them.

The TOML can be added at the end of the configuration, unless it begins by saying what it replaces.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress

from reprieve.core import personal_names as guess
from reprieve.core.wording import listed
from reprieve.errors import UsageError
from reprieve.graph import Rule, reachable
from reprieve.results import UncoveredColumns
from reprieve.sql.dialects.reflected import Column, Kind
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.reading import Schema
from reprieve.sql.schema.references import Reference

_WITH_A_VALUE = {"date": "1970-01-02", "inet": "0.0.0.0"}
"""The types besides text that personal data has, each with a replacement that fits."""


def uncovered_in_schema(schema: Schema) -> Iterator[UncoveredColumns]:
    """Advise on what erasing a row of any table that seems to hold people would leave."""

    def below(store: TableStore) -> list[TableStore]:
        links = (each for each in schema.children(store) if each.link.needs_live_parent and not _is_by_actor(each))
        return [each.child for each in links]

    people = [store for store in schema.stores.values() if _holds_people(store)]
    erased = reachable(people, below)
    return uncovered(schema, people, [store for store in schema.stores.values() if store in erased])


def uncovered(
    schema: Schema,
    roots: Sequence[TableStore],
    erased: Sequence[TableStore],
    *,
    blanked_parents: Collection[TableStore] = (),
    has_children: Callable[[Reference], bool] = lambda _: True,
    has_parents: Callable[[Reference], bool] = lambda _: True,
) -> Iterator[UncoveredColumns]:
    """Advise on an erase that begins in `roots`. The functions tell whether a link leads to any rows that stay."""
    advised = set(blanked_parents)
    for store in blanked_parents:
        yield from _to_blank(schema, store, "They stay for the sake of kept rows.")
    for reference in (each for store in erased for each in schema.children(store)):
        child, link = reference.child, reference.link
        stays = link.rule in (Rule.KEEP, Rule.UNLINK) and not _is_by_actor(reference)
        if stays and child not in advised and child is not reference.parent and not _holds_others(child):
            why = f"The rows are {'kept' if link.rule is Rule.KEEP else 'only unlinked'} by {link.name}."
            if (found := list(_to_blank(schema, child, why))) and has_children(reference):
                advised.add(child)
                yield from found
    yield from _to_own(schema, erased, has_parents)
    yield from _to_link(schema, [store for store in roots if _holds_people(store)])


def _to_blank(schema: Schema, store: TableStore, why: str) -> Iterator[UncoveredColumns]:
    known = schema.settings(store.name).personal
    if not (columns := [name for name in _personal_looking(store) if name not in known]):
        return
    typed = _section_of(schema, store)
    section = f"tables.{_key(typed or store.name)}"
    replaces = typed and schema.config.tables[typed].personal is not None
    given = {name: _replacement(store, name) if value is None else value for name, value in known.items()}
    given |= {name: _replacement(store, name) for name in columns}
    pairs = [f"{_key(name)} = {_value(value)}" for name, value in given.items()]
    if typed and not replaces:  # A section cannot be opened twice, but one can be added below it.
        config = "\n".join([f"[{section}.personal]", *pairs])
    else:
        has_values = any(value is not None for value in known.values())
        config = f"[{section}]\npersonal = " + (f"{{ {', '.join(pairs)} }}" if has_values else _value([*given]))
        config = f"# In place of the personal that this section has:\n{config}" if replaces else config
    yield UncoveredColumns(store.name, tuple(columns), f"{config}\n", why)


def _to_own(
    schema: Schema, erased: Sequence[TableStore], has_rows: Callable[[Reference], bool]
) -> Iterator[UncoveredColumns]:
    """Find the parents that seem to describe the row that refers to them."""
    links: dict[TableStore, list[Reference]] = defaultdict(list)
    for reference in (each for store in erased for each in schema.parents(store)):
        parent, link = reference.parent, reference.link
        if link.owns or link.type_column or parent in erased or not parent.key or _holds_others(parent):
            continue
        is_own = guess.holds_details(parent.info.table) or _is_unique(reference.child, link.columns)
        if is_own and not _holds_groups(reference.child) and _personal_looking(parent) and has_rows(reference):
            links[parent].append(reference)
    for parent, references in links.items():
        why = f"They are parents through {listed(each.link.name for each in references)}, with no owner."
        config = "\n".join(_owning(schema, each) for each in references)
        yield UncoveredColumns(parent.name, tuple(_personal_looking(parent)), config, why)


def _owning(schema: Schema, reference: Reference) -> str:
    link = reference.link
    stated = schema.config.links and any(each.identity == link.identity for each in schema.from_config)
    if not stated:
        return _link(link.name, owns=True)
    parent = {} if link.foreign_key else {"parent": link.parent, "parent_columns": link.parent_columns}
    return "# In place of the entry that [links] has for it:\n" + _link(link.name, rule=link.rule, owns=True, **parent)


def _to_link(schema: Schema, people: Sequence[TableStore]) -> Iterator[UncoveredColumns]:
    """Find the tables that no link leads to from anyone, and that have a person's email address or key."""
    linked = {(link.child, name) for link in schema.links for name in link.columns}
    advised, everyone = set[TableStore](), filter(_holds_people, schema.stores.values())
    below_people = reachable(
        everyone, lambda at: [each.child for each in schema.children(at) if not _is_by_actor(each)]
    )
    for person in sorted(
        people, key=lambda store: (not store.table.account, guess.noun_of(store.info.table) != "user")
    ):
        reached = below_people | {each.parent for each in schema.parents(person)}
        for store in schema.stores.values():
            if store in reached or store in advised or _holds_others(store) or schema.catalog.excludes(store.name):
                continue
            columns = _personal_looking(store, keys_too=True)
            pairs = ((own, theirs) for own, theirs in _naming(store, person) if (store.name, own) not in linked)
            if columns and (pair := next(pairs, None)):
                advised.add(store)
                config = _link(f"{store.name}.{pair[0]}", parent=person.name, parent_columns=pair[1:], rule="cascade")
                why = f"{pair[0]} seems to name a row of {person.name}, but no link says so."
                why += "" if _is_unique(person, pair[1:]) else f" Make {person.name}.{pair[1]} unique first."
                yield UncoveredColumns(store.name, tuple(columns), config, why)


def _naming(store: TableStore, person: TableStore) -> Iterator[tuple[str, str]]:
    """Yield the columns that seem to have a person's key or email address, each with the person's own column."""
    noun, theirs = guess.noun_of(person.info.table), person.info.columns
    for own in store.info.columns.values():
        if len(person.key) == 1 and guess.is_key_of(own.name, noun) and own.kind is theirs[person.key[0]].kind:
            yield own.name, person.key[0]
    emails = [each.name for each in theirs.values() if each.kind is Kind.TEXT and guess.is_email(each.name)]
    for own in store.info.columns.values() if emails else ():
        if own.kind is Kind.TEXT and guess.is_email(own.name, of=noun):
            yield own.name, emails[0]


def _personal_looking(store: TableStore, *, keys_too: bool = False) -> list[str]:
    """Leave out what could not be blanked, unless the whole row would go."""
    fixed = () if keys_too else {*store.key, *store.linked, store.table.scope}
    columns = (each for each in store.info.columns.values() if not (each.generated or each.name in fixed))
    return guess.personal_looking(
        [each.name for each in columns if each.kind is Kind.TEXT or _type(each) in _WITH_A_VALUE]
    )


def _holds_people(store: TableStore) -> bool:
    return store.table.account or (guess.holds_people(store.info.table) and bool(store.key))


def _holds_others(store: TableStore) -> bool:
    return store.table.account or guess.holds_others(store.info.table)


def _holds_groups(store: TableStore) -> bool:
    return _holds_others(store) and not _holds_people(store)


def _is_by_actor(reference: Reference) -> bool:
    return reference.names_deleter or any(map(guess.names_an_actor, reference.link.columns))


def _is_unique(store: TableStore, columns: Sequence[str]) -> bool:
    return any(index.unique and set(index.columns) <= set(columns) for index in store.info.indexes)


def _type(column: Column) -> str:
    return column.type.lower()


def _replacement(store: TableStore, name: str) -> str:
    is_unique = any(index.unique and name in index.columns for index in store.info.indexes)
    return _WITH_A_VALUE.get(_type(store.info.columns[name]), "{random}" if is_unique else "")


def _section_of(schema: Schema, store: TableStore) -> str | None:
    """Return the name that the configuration has a table's settings under."""
    for typed in schema.config.tables:
        with suppress(UsageError):
            if schema.store(typed) is store:
                return typed
    return None


def _link(name: str, **settings: object) -> str:
    return "\n".join([f"[links.{_value(name)}]", *(f"{key} = {_value(value)}" for key, value in settings.items()), ""])


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _value(value: object) -> str:
    """JSON spells text, numbers, booleans and lists as TOML does."""
    return json.dumps(value, ensure_ascii=False)
