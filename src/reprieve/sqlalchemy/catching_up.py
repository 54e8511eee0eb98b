"""Bring the objects in a session into line with what the engine has done to their rows.

Values are replaced in place where that is possible, because an expired attribute cannot be read under asyncio.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.orm.attributes import set_committed_value
from sqlalchemy.orm.base import PassiveFlag
from sqlalchemy.sql.util import find_tables

from reprieve.results import Deletion, Restoration
from reprieve.sql.batches import chunks
from reprieve.sql.linking import DELETED_BY
from reprieve.sqlalchemy.bridge import Joined, matching
from reprieve.sqlalchemy.models import Mapper, Models, Relationship, root_table
from reprieve.sqlalchemy.visibility import lift_among

State: TypeAlias = orm.InstanceState[Any]
_MARKED_HERE = "reprieve.marked"
_QUIETLY = PassiveFlag.PASSIVE_OFF | PassiveFlag.NO_RAISE | PassiveFlag.NO_AUTOFLUSH


@dataclass
class Change:
    """One call of the engine, and the objects that it was asked about."""

    joined: Joined
    result: Deletion | Restoration
    roots: Sequence[State] = ()


def is_marked(models: Models, state: State) -> bool:
    """Tell whether an object is known to be marked, or may be: it was loaded with deleted rows, but not its marker."""
    attribute = models.marker_attribute(state.mapper)
    if attribute is None:
        return False
    if attribute in state.dict:
        return state.dict[attribute] is not None
    return _MARKED_HERE in vars(state).get("info", ()) or lift_among(state.load_options) is not None


def catch_up(session: orm.Session, changes: Iterable[Change]) -> None:
    for change in changes:
        if change.result.counts or change.roots:
            _CatchingUp(session, change).run()


def _by_table(counts: dict[str, int]) -> dict[str, int]:
    """Drop the schemas. A namesake in another schema is then looked at needlessly, which does no harm."""
    summed: dict[str, int] = defaultdict(int)
    for name, count in counts.items():
        summed[name.rpartition(".")[2].casefold()] += count
    return dict(summed)


def _names(tables: Iterable[Any]) -> set[str]:
    return {table.name.rpartition(".")[2].casefold() for table in tables}


class _CatchingUp:
    def __init__(self, session: orm.Session, change: Change) -> None:
        self.session = session
        self.joined = change.joined
        self.models = change.joined.models
        self.roots = set(change.roots)
        result = change.result
        self.deletion = result if isinstance(result, Deletion) else None
        self.counts = _by_table(result.counts if isinstance(result, Deletion) else result.counts | result.waiting)
        self.relinked = _by_table(result.unlinked if isinstance(result, Deletion) else result.relinked).keys()
        self.gone: set[State] = set()

    def run(self) -> None:
        # Going through a large session costs more than a small delete, so first see which classes it holds.
        classes = set(map(itemgetter(0), self.session.identity_map.keys()))
        family = (mapper for kind in classes for mapper in orm.class_mapper(kind).self_and_descendants)
        mappers = [mapper for mapper in dict.fromkeys(family) if mapper._identity_class in classes]
        for mapper in mappers:
            roots = (state for state in self.roots if state.mapper is mapper and self.session._contains_state(state))
            if states := self._loaded[mapper] if self._reaches_beyond_roots(mapper) else list(roots):
                self._reread(mapper, states)
        for mapper in mappers:
            for relationship in mapper.relationships:
                members = not set(relationship.mapper.self_and_descendants).isdisjoint(mappers)
                if (members or not self.deletion) and relationship.lazy not in ("dynamic", "write_only"):
                    self._follow(mapper, relationship)

    @cached_property
    def _loaded(self) -> dict[Mapper, list[State]]:
        loaded = defaultdict(list)
        for state in self.session.identity_map.all_states():
            if not state.expired or state in self.roots:  # The others will read the truth when they are next used.
                loaded[state.mapper].append(state)
        return loaded

    # Columns

    def _reaches_beyond_roots(self, mapper: Mapper) -> bool:
        """Tell whether objects of a class may have changed, other than those that the engine was asked about."""
        table = root_table(mapper)
        count = sum(self.counts.get(name, 0) for name in _names([table]))
        named = sum(root_table(state.mapper) is table for state in self.roots)
        if not _names(mapper.tables) & self.relinked and (
            not count or (self.deletion and count == self.deletion.roots == named)
        ):
            return False
        return self.session.get_bind(mapper=mapper).engine is self.joined.connection.engine

    def _changeable(self, mapper: Mapper) -> dict[str, Any]:
        """Return the attributes that the engine may have written, with their columns."""
        links = (link for graph in self.joined.known.graphs.values() for link in graph.links)
        linked = {name for link in links if not link.foreign_key for name in link.columns}
        relinked, marker = _names(mapper.tables) & self.relinked, self.models.marker_attribute(mapper)
        return {
            attribute.key: column
            for attribute in mapper.column_attrs
            if isinstance(column := attribute.columns[-1], sa.Column)
            and column.table in mapper.tables
            and not column.primary_key
            and (
                attribute.key == marker
                or (marker and column.name.lower() in DELETED_BY)
                or (relinked and (column.foreign_keys or column.name in linked))
            )
        }

    def _reread(self, mapper: Mapper, states: list[State]) -> None:
        changeable, key = self._changeable(mapper), mapper.primary_key
        select = sa.select(*key, *changeable.values()).select_from(mapper.persist_selectable)
        rows = {
            tuple(row[: len(key)]): row[len(key) :]
            for keys in chunks([state.identity for state in states])
            for row in self.joined.connection.execute(select.where(matching(key, keys)))
        }
        missing = []
        for state in states:
            if (row := rows.pop(state.identity or (), None)) is None:
                missing.append(state)
                continue
            for attribute, value in zip(changeable, row, strict=True):
                if attribute not in state.committed_state and not state.expired:
                    set_committed_value(state.obj(), attribute, value)
            marker = dict(zip(changeable, row, strict=True)).get(self.models.marker_attribute(mapper) or "")
            if marker is not None:
                self.gone.add(state)
                state.info[_MARKED_HERE] = True
            elif "info" in vars(state):
                state.info.pop(_MARKED_HERE, None)
        self.session._register_altered(states)  # So that rolling back to a savepoint expires them.
        if rows:  # An object was given its key in another form, such as "5" for 5, so being missed proves nothing.
            for state in missing:
                self.session.expire(state.obj())
        else:
            self.gone.update(missing)
            self.session._remove_newly_deleted(missing)

    # Relationships

    def _follow(self, mapper: Mapper, relationship: Relationship) -> None:
        targets = _names(relationship.mapper.tables)
        between = set() if relationship.secondary is None else _names(find_tables(relationship.secondary))
        relinked = (targets | _names(relationship.parent.tables)) & self.relinked
        if not relinked and not (targets | between) & self.counts.keys():
            return
        for state in self._loaded[mapper]:
            if relationship.key not in state.dict or relationship.key in state.committed_state or state.deleted:
                continue
            value = state.dict[relationship.key]
            members = list(orm.collections.collection_adapter(value)) if relationship.uselist else [value]
            members = [member for member in members if member is not None]
            theirs = [sa.inspect(member) for member in members]
            if self.deletion is None:
                unsure = relationship.uselist or value is None or bool(relinked)
            else:
                unjoined = between & self.counts.keys() and not self._explained_by(relationship, between)
                unsure = (
                    bool(unjoined)
                    or (state in self.gone and bool(between or targets & self.relinked) and bool(members))
                    or any(member.expired and member not in self.gone for member in theirs)
                    or (lift_among(state.load_options) is not None and not self.gone.isdisjoint(theirs))
                )
            if unsure:
                self._reload(relationship, state)
            elif not self.gone.isdisjoint(theirs):
                kept = [member for member, its in zip(members, theirs, strict=True) if its not in self.gone]
                set_committed_value(state.obj(), relationship.key, kept if relationship.uselist else None)
                self.session._register_altered([state])

    def _explained_by(self, relationship: Relationship, between: set[str]) -> bool:
        """Tell whether rows can have left a secondary table only along with the objects that they joined."""
        ends = _names([*relationship.mapper.tables, *relationship.parent.tables])
        assert self.deletion
        root = self.deletion.table.rpartition(".")[2].casefold()
        return root in ends and len(between) == 1 and len(getattr(relationship.secondary, "foreign_keys", ())) == 2

    def _reload(self, relationship: Relationship, state: State) -> None:
        """Expire a relationship, and load it at once if the application could not do that when it next looks."""
        self.session.expire(state.obj(), [relationship.key])
        self.session._register_altered([state])
        lazily = self.session.expire_on_commit and not self.joined.connection.dialect.is_async
        if not lazily or relationship.lazy in ("raise", "raise_on_sql"):
            state.manager[relationship.key].impl.get(state, state.dict, _QUIETLY)
