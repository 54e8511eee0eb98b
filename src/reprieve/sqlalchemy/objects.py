"""Delete and restore mapped objects through the engine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.orm.exc import StaleDataError

from reprieve.errors import Blocked, Refused, UsageError
from reprieve.graph import components
from reprieve.requests import Attribution
from reprieve.results import Deletion, Restoration
from reprieve.sql.batches import chunks
from reprieve.sql.work import Work
from reprieve.sqlalchemy.bridge import Bridge, Joined, matching
from reprieve.sqlalchemy.catching_up import Change, State, catch_up, is_marked
from reprieve.sqlalchemy.models import Mapper, cascades_without_link, root_table


class StaleObject(Refused, StaleDataError):
    """The object's row has been changed or deleted since the object was loaded."""


def describe(state: State) -> str:
    return f"{state.class_.__name__} {', '.join(map(str, state.identity or ()))}"


def delete_objects(
    bridge: Bridge, session: orm.Session, doomed: Mapping[State, Attribution], **options: Any
) -> list[Change]:
    """Make one deletion for each table and attribution. It is for the caller to `catch_up` with them."""
    groups: dict[tuple[Any, Attribution], list[State]] = defaultdict(list)
    for state, who in _with_cascades_that_have_no_link(bridge, doomed).items():
        groups[root_table(state.mapper), who].append(state)
    sort: Any = sa.schema.sort_tables_and_constraints
    order = sort(list(dict.fromkeys(table for table, _ in groups))) if len(groups) > 1 else []
    position = {table: number for number, (table, _) in enumerate(order)}
    todo = sorted(groups, key=lambda group: -position.get(group[0], 0))
    joined = {group: bridge.join(session, groups[group][0].mapper) for group in todo}
    for group in todo:
        _check_versions(joined[group], groups[group])
    changes: list[Change] = []
    while todo:  # Children go first. If that order is blocked, as in a cycle, the others get their turn.
        blocked = {}
        for group in todo:
            (table, who), states = group, groups[group]
            rows = joined[group].choose(states[0].mapper.primary_key, [state.identity for state in states])
            stated = options if any(state in doomed for state in states) else {}
            try:
                changes.append(Change(joined[group], joined[group].delete(table, who, **rows, **stated), states))
            except Blocked as error:
                blocked[group] = error
        if len(blocked) == len(todo):
            raise blocked[todo[0]]
        todo = list(blocked)
    return changes


def _with_cascades_that_have_no_link(bridge: Bridge, doomed: Mapping[State, Attribution]) -> dict[State, Attribution]:
    """Add what such cascades reach. Only the relationships that lead to one of them are loaded."""
    found, seen, todo = dict(doomed), set(doomed), list(doomed.items())
    while todo:
        state, who = todo.pop()
        for relationship in bridge.models.remember(_to_load, state.mapper):
            for _, _, related, _ in relationship.cascade_iterator("delete", state, state.dict, set()):
                if related.has_identity and cascades_without_link(relationship):
                    found.setdefault(related, who)
                if related not in seen:
                    seen.add(related)
                    todo.append((related, who))
    return found


def _to_load(mapper: Mapper) -> list[Any]:
    def cascades(source: Mapper) -> list[Any]:
        every = (relationship for kind in source.self_and_descendants for relationship in kind.relationships)
        return [relationship for relationship in every if relationship.cascade.delete and not relationship.viewonly]

    def leads_to_one(first: Any) -> bool:
        reached = components([first], lambda relationship: cascades(relationship.mapper))
        return any(cascades_without_link(relationship) for group in reached for relationship in group)

    return [first for first in cascades(mapper) if mapper.isa(first.parent) and leads_to_one(first)]


def _check_versions(joined: Joined, states: list[State]) -> None:
    """Lock the rows, and refuse if one has a new version, or was deleted after its object was loaded."""
    mapper = states[0].mapper.base_mapper
    counter = mapper.version_id_col
    if counter is None:
        return
    attribute, marker = mapper.get_property_by_column(counter).key, joined.models.marker(mapper.local_table)
    expected = {state: getattr(state.obj(), attribute) for state in states if not is_marked(joined.models, state)}
    live = sa.select(counter, *mapper.primary_key).where(sa.true() if marker is None else marker.is_(None))

    def read(work: Work) -> dict[Any, Any]:
        parts = chunks([state.identity for state in expected])
        queries = (work.lock(live.where(matching(mapper.primary_key, keys))) for keys in parts)
        return {tuple(key): version for query in queries for version, *key in work.execute(query)}

    current = joined.backend.run(read, write=True)
    for state, version in expected.items():
        if state.identity not in current or current[state.identity] != version:
            raise StaleObject(f"{describe(state)} has changed or been deleted since it was loaded. Load it again.")


def stored_state(instance: object) -> State:
    """Return the state of an object that has, or once had, a row."""
    state = sa.inspect(instance, raiseerr=False)
    if not isinstance(state, orm.InstanceState):
        raise UsageError(f"Expected an object of a mapped class, not {instance!r}.")
    if not state.has_identity:
        raise UsageError(f"This {state.class_.__name__} has no row yet. Add it to the session first.")
    return state


def _has_double(session: orm.Session, state: State) -> bool:
    """Tell whether the session holds another object for the same row."""
    return state.key is not None and state.key in session.identity_map


def delete_now(bridge: Bridge, session: orm.Session, instance: object, who: Attribution, **options: Any) -> Deletion:
    session.flush()
    state = stored_state(instance)
    if state.detached and not state.was_deleted and not _has_double(session, state):
        session.add(instance)
        session.flush()
    several = bridge.models.remember(_to_load, state.mapper)
    if several:  # SQLite's driver begins late, and releasing a savepoint outside a transaction would commit.
        joined = bridge.join(session, state.mapper)
        joined.backend.dialect.begin(joined.connection, True)
    with session.begin_nested() if several else nullcontext():
        changes = delete_objects(bridge, session, {state: who}, **options)
    catch_up(session, changes)
    (deletion,) = (change.result for change in changes if state in change.roots)
    assert isinstance(deletion, Deletion)
    return deletion


def restore_now(bridge: Bridge, session: orm.Session, target: object, with_parents: bool) -> Restoration:
    session.flush()
    roots: list[State] = []
    if isinstance(target, Deletion | int):
        joined = bridge.join(session, next(iter(_mappers_of(bridge, target)), None))
        number = target.id if isinstance(target, Deletion) else target
        restoration = joined.trash.restore(number, with_parents=with_parents)
    else:
        state = stored_state(target)
        joined = bridge.join(session, state.mapper)
        keys = joined.stored(state.mapper.primary_key, [state.identity])
        restoration = joined.trash.restore_row(joined.name(root_table(state.mapper)), keys, with_parents=with_parents)
        roots.append(state)
        if not state.persistent and not _has_double(session, state):
            _readmit(session, state)
    catch_up(session, [Change(joined, restoration, roots)])
    return restoration


def _mappers_of(bridge: Bridge, deletion: Deletion | int) -> Iterable[Mapper]:
    """Find a mapper to choose the database by, for a session that has several."""
    table = deletion.table.rpartition(".")[2] if isinstance(deletion, Deletion) else None
    return (mapper for mapper in bridge.models.mappers if getattr(mapper.local_table, "name", "") == table)


def _readmit(session: orm.Session, state: State) -> None:
    """Make the object of a row that is back persistent again."""
    instance, key = state.obj(), state.key
    for transaction in session._transaction._iterate_self_and_parents() if session._transaction else ():
        transaction._deleted.pop(state, None)  # Or the commit would detach it.
    orm.make_transient(instance)
    state.key = key
    state._expire(state.dict, set())
    session.add(instance)
    session.refresh(instance)
