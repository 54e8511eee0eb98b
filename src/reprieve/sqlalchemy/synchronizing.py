"""Update the objects in a session after a delete, a restore or an erase has changed their rows.

Values are replaced in place where that is possible, because an expired attribute cannot be read under asyncio.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.orm.attributes import set_committed_value
from sqlalchemy.sql.util import find_tables

from reprieve.graph import Way
from reprieve.results import Deletion, Erasure, Restoration
from reprieve.sql.integration import DELETED_BY
from reprieve.sqlalchemy.internals import load_relationship, note_altered, note_deleted
from reprieve.sqlalchemy.internals.visibility import included_by
from reprieve.sqlalchemy.models import Mapper, Relationship, root_table
from reprieve.sqlalchemy.routing import is_sharded, setup_of
from reprieve.sqlalchemy.session_trash import SessionTrash
from reprieve.sqlalchemy.stamp import Stamp
from reprieve.sqlalchemy.states import State, note_mark


@dataclass
class VerbOutcome:
    """One delete, restore or erase, and the objects that it was asked for."""

    trash: SessionTrash
    result: Deletion | Restoration | Erasure
    roots: Sequence[State] = ()


def synchronize(session: orm.Session, changes: Iterable[VerbOutcome]) -> None:
    for change in changes:
        if change.result.counts or change.roots:
            _Synchronizer(session, change).run()


def _bare(name: str) -> str:
    """Drop the schema. A table of that name elsewhere is then looked at needlessly, which does no harm."""
    return name.rpartition(".")[2].casefold()


def _by_table(counts: dict[str, int]) -> dict[str, int]:
    summed: dict[str, int] = defaultdict(int)
    for name, count in counts.items():
        summed[_bare(name)] += count
    return dict(summed)


def _names(tables: Iterable[Any]) -> set[str]:
    return {_bare(table.name) for table in tables}


class _Synchronizer:
    def __init__(self, session: orm.Session, change: VerbOutcome) -> None:
        self.session = session
        self.trash = change.trash
        self.models = change.trash.models
        self.roots = set(change.roots)
        result = change.result
        self.deletion = result if isinstance(result, Deletion) else None
        self.counts = _by_table(result.counts | result.waiting if isinstance(result, Restoration) else result.counts)
        self.blanked = {_bare(each.table) for each in result.staying} if isinstance(result, Erasure) else set()
        """The tables in which any column may have changed."""
        relinked = result.relinked if isinstance(result, Restoration) else result.unlinked
        self.relinked = _by_table(relinked).keys() | self.blanked
        self.erased = isinstance(result, Erasure)
        self.gone: set[State] = set()

    def run(self) -> None:
        # Going through a large session costs more than a small delete, so first see which classes it holds.
        classes = set(map(itemgetter(0), self.session.identity_map.keys()))
        family = (mapper for kind in classes for mapper in orm.class_mapper(kind).self_and_descendants)
        mappers = [mapper for mapper in dict.fromkeys(family) if mapper.identity_key_from_primary_key(())[0] in classes]
        roots = [state for state in self.roots if self.session.identity_map.contains_state(state)]
        finished = self.deletion if self.deletion and not self.deletion.state.unfinished else None
        took_every_root = finished is not None and finished.roots == len(self.roots)
        for mapper in mappers:
            if self._reaches_beyond_roots(mapper):
                self._update_columns(mapper, self._loaded[mapper], all_deleted=False)
            else:
                self._update_columns(mapper, [root for root in roots if root.mapper is mapper], took_every_root)
        for mapper in mappers:
            for relationship in mapper.relationships:
                members = not set(relationship.mapper.self_and_descendants).isdisjoint(mappers)
                if (members or not self.deletion) and relationship.lazy not in ("dynamic", "write_only"):
                    self._update_relationship(mapper, relationship)

    @cached_property
    def _loaded(self) -> dict[Mapper, list[State]]:
        loaded = defaultdict(list)
        for state in self.session.identity_map.all_states():
            # An expired object will read its row when it is next used.
            if state.identity_token == self.trash.identity_token and (not state.expired or state in self.roots):
                loaded[state.mapper].append(state)
        return loaded

    # Columns

    def _reaches_beyond_roots(self, mapper: Mapper) -> bool:
        """Tell whether objects of a class may have changed, other than the roots."""
        table = root_table(mapper)
        count = self.counts.get(_bare(table.name), 0)
        named = sum(root_table(state.mapper) is table for state in self.roots)
        only_roots = not count or (self.deletion and count == self.deletion.roots == named)
        if only_roots and not _names(mapper.tables) & self.relinked:
            return False
        if is_sharded(self.session):  # The identity token tells which objects are in this database.
            return True
        return setup_of(self.session).bind_for(self.session, mapper).engine is self.trash.connection.engine

    def _changeable(self, mapper: Mapper) -> dict[str, Any]:
        """Return the attributes that the verb may have written, with their columns."""
        linking = self.trash.database.link_columns
        relinked, deleted_at = _names(mapper.tables) & self.relinked, self.models.deleted_at_attribute(mapper)
        return {
            attribute.key: column
            for attribute in mapper.column_attrs
            if isinstance(column := attribute.columns[-1], sa.Column)
            and column.table in mapper.tables
            and not column.primary_key
            and (
                attribute.key == deleted_at
                or (_bare(column.table.name) in self.blanked and not attribute.deferred)
                or (deleted_at and column.name.lower() in DELETED_BY)
                or (relinked and (column.foreign_keys or column.name in linking))
            )
        }

    def _predict(self, mapper: Mapper, states: list[State], changeable: dict[str, Any]) -> dict[Any, Any] | None:
        """Return what `SessionTrash.read` would for objects that have all just been deleted, if that takes no query.

        The query would add a sixth to the time of a small delete.
        """
        assert self.deletion
        way = self.trash.database.ways.get(self.trash.name(root_table(mapper)))
        if way is Way.MOVE:
            return {}
        if way is Way.MARK and [type(column.type) for column in changeable.values()] == [Stamp]:
            return {state.identity: (self.deletion.stamp,) * 2 for state in states}
        return None

    def _update_columns(self, mapper: Mapper, states: list[State], all_deleted: bool) -> None:
        """Give objects their rows' new values, and take those whose rows have moved out of the session."""
        if not states:
            return
        changeable, deleted_at = self._changeable(mapper), self.models.deleted_at_column(mapper)
        rows = self._predict(mapper, states, changeable) if all_deleted else None
        if rows is None:
            rows = self.trash.read(
                mapper, states, [sa.null() if deleted_at is None else deleted_at, *changeable.values()]
            )
        if _names(mapper.tables) & self.blanked:  # A deferred column is read again when it is next used.
            deferred = [attribute.key for attribute in mapper.column_attrs if attribute.deferred]
            for state in states if deferred else ():
                self.session.expire(state.obj(), deferred)
        missing, altered = [], set()
        for state in states:
            if (row := rows.pop(state.identity, None)) is None:
                missing.append(state)
                continue
            stamp, *values = row
            for attribute, value in zip(changeable, values, strict=True):
                known = attribute in state.dict and state.dict[attribute] == value
                if not known and attribute not in state.committed_state and not state.expired:
                    set_committed_value(state.obj(), attribute, value)
                    altered.add(state)
            note_mark(state, stamp is not None)
            if stamp is not None:
                self.gone.add(state)
        note_altered(self.session, [*altered, *missing])
        if rows:  # An object was given its key in another form, such as "5" for 5, so being missed proves nothing.
            for state in missing:
                self.session.expire(state.obj())
        else:
            self.gone.update(missing)
            note_deleted(self.session, missing)

    # Relationships

    def _update_relationship(self, mapper: Mapper, relationship: Relationship) -> None:
        targets = _names(relationship.mapper.tables)
        secondary = set() if relationship.secondary is None else _names(find_tables(relationship.secondary))
        relinked = (targets | _names(relationship.parent.tables)) & self.relinked
        if not relinked and not (targets | secondary) & self.counts.keys():
            return
        lost_secondary_rows = secondary & self.counts.keys() and not self._went_with_an_end(relationship, secondary)
        members_stay = bool(secondary or targets & self.relinked)
        for state in self._loaded[mapper]:
            if relationship.key not in state.dict or relationship.key in state.committed_state or state.deleted:
                continue
            value = state.dict[relationship.key]
            members = list(orm.collections.collection_adapter(value)) if relationship.uselist else [value]
            members = [member for member in members if member is not None]
            theirs = [sa.inspect(member) for member in members]
            if self.deletion is None:
                unsure = relationship.uselist or value is None or bool(relinked) or self.erased
            else:
                unsure = lost_secondary_rows or self._cannot_tell(state, theirs, members_stay)
            if unsure:
                self._reload(relationship, state)
            elif not self.gone.isdisjoint(theirs):
                kept = [member for member, its in zip(members, theirs, strict=True) if its not in self.gone]
                set_committed_value(state.obj(), relationship.key, kept if relationship.uselist else None)
                note_altered(self.session, [state])

    def _cannot_tell(self, owner: State, members: list[State], members_stay: bool) -> bool:
        """Tell whether a relationship may have changed in another way than by losing the members that are gone.

        `members_stay` says that its members can outlive their owner.
        """
        if members_stay and members and owner in self.gone:
            return True
        if any(member.expired and member not in self.gone for member in members):
            return True
        return included_by(owner.load_options) is not None and not self.gone.isdisjoint(members)

    def _went_with_an_end(self, relationship: Relationship, secondary: set[str]) -> bool:
        """Tell whether rows can have left a secondary table only along with the objects that they joined."""
        ends = _names([*relationship.mapper.tables, *relationship.parent.tables])
        root = self.deletion and _bare(self.deletion.table)
        return root in ends and len(secondary) == 1 and len(getattr(relationship.secondary, "foreign_keys", ())) == 2

    def _reload(self, relationship: Relationship, state: State) -> None:
        """Expire a relationship, and load it at once if the application could not do that when it next looks."""
        self.session.expire(state.obj(), [relationship.key])
        note_altered(self.session, [state])
        lazily = self.session.expire_on_commit and not self.trash.connection.dialect.is_async
        if not lazily or relationship.lazy in ("raise", "raise_on_sql"):
            load_relationship(state, relationship.key)
