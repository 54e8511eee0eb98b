"""Gather the rows that a restore is asked for under one stamp, which is then all that later steps need to know."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reprieve.errors import Conflict, NotRestorable, SchemaChanged
from reprieve.requests import Selection
from reprieve.results import Deletion, RowRef, State, format_key
from reprieve.sql import ledger
from reprieve.sql.batches import Batch, Keys, chunks, columns_of
from reprieve.sql.dialects.base import Select
from reprieve.sql.references import Reference
from reprieve.sql.roots import Key, key_term, missing, typed_keys
from reprieve.sql.storage import MOVE, Place, Store
from reprieve.sql.values import STAMP, Condition, Expression, Stamp, as_time, inline
from reprieve.sql.work import Work

_CLAIM = sa.bindparam("reprieve_claim", type_=STAMP)


@dataclass
class Named:
    """Rows asked for by key that are in one place under one stamp. In the trash, each key ends with its move."""

    place: Place
    stamp: Stamp
    keys: list[Key] = field(default_factory=list)

    def conditions(self) -> Iterable[tuple[Condition, Mapping[str, Any]]]:
        values = self.place.columns([*self.place.store.key, *([MOVE] if self.place.moved else [])])
        for chunk in chunks(self.keys):
            keys = Keys.of("named", chunk, tuple(range(len(values))), [value.type for value in values])
            yield keys.find(values), keys.parameters


@dataclass
class Wanted:
    """Whole deletions and single rows. `with_parents` adds to them."""

    description: str
    table: str
    deletions: list[Deletion] = field(default_factory=list)
    rows: list[Named] = field(default_factory=list)
    asked: list[Named] = field(default_factory=list)
    """The rows that the caller named."""

    def __str__(self) -> str:
        return self.description

    @classmethod
    def of(cls, work: Work, target: int | Selection) -> Wanted:
        if isinstance(target, int):
            deletion = _restorable(ledger.get(work, target))
            return cls(f"Deletion {target}", deletion.table, [deletion])
        store = work.schema.store(target.table)
        work.verify([store])
        keys = typed_keys(store, target.keys)
        rows = _locate(work, store, keys)
        description = (
            str(RowRef(store.name, dict(zip(store.key, keys[0], strict=True))))
            if len(keys) == 1
            else f"Each of these {store.name} rows"
        )
        if not rows:
            raise NotRestorable(f"{description} is not deleted, so there is nothing to restore.")
        return cls(description, store.name, _rooted_at(work, rows), list(rows), rows)

    def widen(self, work: Work, deletions: Sequence[int], marked_parent: RowRef | None) -> bool:
        """Ask for these too, and tell whether that is anything new."""
        known = {deletion.id for deletion in self.deletions}
        new = [_restorable(ledger.get(work, number)) for number in deletions if number not in known]
        self.deletions += new
        if marked_parent and marked_parent.key and (store := work.schema.stores[marked_parent.table]).key:
            rows = [row for row in _locate(work, store, [tuple(marked_parent.key.values())]) if row not in self.rows]
            self.rows += rows
            return bool(new or rows)
        return bool(new)


class Claim:
    """`stamp` is on every row that may return; `counts` has their number per table, and is kept up to date."""

    def __init__(self, work: Work, wanted: Wanted) -> None:
        self.work = work
        self.wanted = wanted
        self.counts: Counter[Store] = Counter()
        self.taken: dict[Stamp, Counter[str]] = defaultdict(Counter)
        whole = {deletion.stamp: deletion for deletion in wanted.deletions if deletion.stamp}
        rows = [named for named in wanted.rows if named.stamp not in whole]
        self.sources: dict[Stamp, Deletion] = {**ledger.by_stamp(work, (named.stamp for named in rows)), **whole}  # type: ignore[dict-item]
        for deletion in self.sources.values():
            _restorable(deletion)
        ledger.keep_in_sight(work, self.sources.values())
        known = work.schema.catalog.tables  # A table that is not there was dropped, and its trash given up.
        tables = {name for deletion in whole.values() for name in deletion.counts if name in known}
        self.now = self.enlist(map(self._store, sorted(tables)))
        in_place = len(whole) == 1 and not rows  # The usual case needs no new stamp, and so no extra write.
        self.value: Stamp = next(iter(whole)) if in_place else self.now
        work.parameters[_CLAIM.key] = self.value
        self.stamp = _CLAIM
        self.moved: set[Store] = set()
        """The tables that had claimed rows in the trash when `look_in_trash` last asked."""
        self.recorded_since = (
            min(map(as_time, self.sources))
            if all(named.stamp in self.sources for named in rows) and self.sources
            else None
        )
        """The oldest stamp asked for, unless other code wrote one of them."""
        self._asked = [(named.place, *each) for named in wanted.asked for each in named.conditions()]
        if not in_place and not wanted.asked:
            self._asked = self._remember(wanted.deletions[0], tables)
        for stamp, deletion in whole.items():
            for name in tables & deletion.counts.keys():
                store = self._store(name)
                if in_place:
                    self.counts[store] = deletion.counts[name]
                for place in () if in_place else store.places:
                    self._take(place, stamp, sa.true())
        for named in rows:
            self._take_with_descendants(named)

    def enlist(self, stores: Iterable[Store]) -> datetime:
        """Check tables that are about to be written, and their children, whose pins and references may be."""
        stores = list(stores)
        children = [reference.child for store in stores for reference in self.work.schema.children(store)]
        return self.work.verify(dict.fromkeys([*stores, *children]), stores)

    def look_in_trash(self, store: Store) -> bool:
        """Tell whether a table has claimed rows in its trash. One that marks seldom has."""
        select = self.work.cached(
            ("in trash", store), lambda: self.work.current(sa.select(inline(1)).where(self.holds(store.trash)).limit(1))
        )
        if not store.marker or self.work.execute(select).first():
            self.moved.add(store)
        return store in self.moved

    def holds(self, place: Place) -> Condition:
        return place.held_by(self.stamp)

    def revives(self, place: Place) -> Condition:
        """Select the rows that will be live, leaving out those that only go back to their table, still marked."""
        marker = place.store.marker
        if not (place.moved and marker):
            return self.holds(place)
        return sa.and_(self.holds(place), place[marker.name] == self.work.dialect.to_marker(self.stamp, marker))

    def parents(self, reference: Reference) -> Batch:
        """Collect, of the claimed rows in the parent's trash, the values that children refer to and the moves."""
        trash, key = reference.parent.trash, ("claimed parents", reference)

        def build() -> Select:
            return self.work.current(columns_of([*reference.targets(trash), trash[MOVE]]).where(self.holds(trash)))

        return Batch(self.work, "parents").fill(self.work.cached(key, build), key=key)

    def update_children(self, reference: Reference, parents: Batch, column: str, value: Expression | None) -> int:
        """Set a column of the trash rows of other stamps that refer to `parents`, finding them by index."""
        work, trash, keys = self.work, reference.child.trash, parents.keys()

        def build(moves: Sequence[Stamp] = ()) -> sa.Update:
            pin = trash[reference.pin]
            found = sa.and_(trash.stamp_column.in_(moves), pin == trash.stamp) if moves else reference.indexed(trash)
            referring = keys.find([*reference.values(trash), pin])
            return trash.update({column: value}).where(found, referring, trash.stamp != self.stamp)

        statements = [work.cached(keys.shape and ("children", reference, keys.shape, column), build)]
        if work.dialect.supports_partial_indexes:
            moves = [move for move in parents.distinct(len(keys.positions) - 1) if move != self.value]
            statements += map(build, chunks(moves))
        return sum(work.count(statement, keys.parameters) for statement in statements)

    def returns_what_was_asked(self) -> bool:
        asked = self._asked or [(place, sa.true(), {}) for store in +self.counts for place in store.places]
        return any(
            self.work.execute(
                self.work.current(sa.select(inline(1)).where(rows, self.revives(place)).limit(1)), values
            ).first()
            for place, rows, values in asked
        )

    def settle(self, handed: Mapping[Stamp, Counter[str]]) -> tuple[int, ...]:
        """Bring the ledger's counts into line, and return the deletions that gave up rows, newest first."""
        changes: dict[Stamp, Counter[str]] = defaultdict(Counter)
        whole = {deletion.stamp for deletion in self.wanted.deletions}
        for stamp, deletion in self.sources.items():
            changes[stamp].subtract(deletion.counts if stamp in whole else self.taken[stamp])
        for stamp, counts in handed.items():
            changes[stamp].update(counts)
        ledger.adjust(self.work, changes, self.now, State.RESTORED)
        return tuple(self.sources[stamp].id or 0 for stamp in sorted(self.sources, key=as_time, reverse=True))

    def _remember(self, deletion: Deletion, tables: set[str]) -> list[tuple[Place, Condition, Mapping[str, Any]]]:
        """Note a deletion's rows before they are mixed with others. Those with no key are known by their references."""
        remembered = []
        for store in map(self._store, tables & deletion.counts.keys()):
            names = store.key or [name for link in self.work.schema.graph.parents(store.name) for name in link.columns]
            for place in store.places if names else ():
                values = place.columns([*names, *([MOVE] if place.moved else [])])
                rows = columns_of(values).where(place.held_by(sa.literal(deletion.stamp, STAMP)))
                keys = Batch(self.work, "asked").fill(self.work.current(rows)).keys()
                # A NULL reference matches nothing, and such a row is given the benefit of the doubt.
                found = sa.or_(keys.find(values), *(value.is_(None) for value in ([] if store.key else values)))
                remembered.append((place, found, keys.parameters))
        return remembered

    def _store(self, name: str) -> Store:
        if name not in self.work.schema.stores:
            raise SchemaChanged(
                f"The table {name} is gone, so its rows have nowhere to return to. If it was renamed, run "
                f"`reprieve install --rename {name}=NEW`; otherwise create it again and run `reprieve install`."
            )
        return self.work.schema.stores[name]

    def _take(self, place: Place, stamp: Stamp, rows: Condition, parameters: Mapping[str, Any] | None = None) -> int:
        # Where `rows` can find them, the stamp is only tested: it may be on millions of others.
        held = place.held_by(_bound(stamp)) if parameters is None else place.stamp == _bound(stamp)
        count = self.work.count(place.update(place.stamped(self.stamp)).where(rows, held), parameters)
        self.counts[place.store] += count
        self.taken[stamp][place.store.name] += count
        return count

    def _take_with_descendants(self, named: Named) -> None:
        """Follow every link down from the named rows, as far as rows share their stamp."""
        queue: deque[tuple[Place, Condition, Mapping[str, Any]]] = deque(
            (named.place, *each) for each in named.conditions()
        )
        while queue:
            place, rows, parameters = queue.popleft()
            if not self.counts[place.store]:
                self.enlist([place.store])
            steps = []
            for reference in self.work.schema.children(place.store):
                values = [*reference.targets(place), *([place[MOVE]] if place.moved else [])]
                select = self.work.current(columns_of(values).where(rows, place.stamp == _bound(named.stamp)))
                parents = Batch(self.work, "parents", [tuple(range(len(values)))]).fill(select, parameters)
                if parents.size and reference.link.binds:
                    steps += [
                        (child, below, parents.keys().parameters)
                        for child, below in _below(reference, place, parents, named.stamp)
                    ]
            if self._take(place, named.stamp, rows, parameters):
                queue.extend(steps)


def _below(reference: Reference, parent: Place, parents: Batch, stamp: Stamp) -> list[tuple[Place, Condition]]:
    keys, trash = parents.keys(), reference.child.trash
    if parent.moved:
        values = [*reference.values(trash), trash[reference.pin]]
        return [(trash, sa.and_(trash.held_by(_bound(stamp)), keys.test(values)))]
    return [
        (
            place,
            sa.and_(
                keys.find(reference.values(place)),
                reference.applies(place),
                reference.unpinned(place) if place.moved else sa.true(),
            ),
        )
        for place in reference.child.places
    ]


def _bound(stamp: Stamp) -> Expression:
    return sa.literal(stamp, STAMP)


def _rooted_at(work: Work, rows: list[Named]) -> list[Deletion]:
    """Return the deletion whose only root is the one row asked for: restoring that whole spares finding the rest."""
    (named, *others), store = rows, rows[0].place.store
    if others or len(named.keys) > 1 or (named.place.moved and named.keys[0][-1] != named.stamp):
        return []
    root = (store.name, 1, format_key(dict(zip(store.key, named.keys[0], strict=False))))
    entries = ledger.by_stamp(work, [named.stamp]).values()
    return [_restorable(entry) for entry in entries if (entry.table, entry.roots, entry.key) == root]


def _restorable(deletion: Deletion) -> Deletion:
    if deletion.state is State.RESTORED:
        raise NotRestorable(f"Deletion {deletion.id} has been restored already. There is nothing left to undo.")
    if deletion.state is not State.RESTORABLE:
        raise NotRestorable(
            f"Deletion {deletion.id} is {deletion.state}: its rows are gone for good. Only a backup has them."
        )
    return deletion


def _locate(work: Work, store: Store, keys: list[Key]) -> list[Named]:
    """Find the latest deleted row that has each key."""
    width = len(store.key)

    def read(place: Place, chunk: Sequence[Key]) -> list[Any]:
        term, move = key_term(store, chunk), place[MOVE] if place.moved else sa.null()
        select = sa.select(place.stamp, move, *place.columns(store.naming)).where(term.find(place))
        return list(work.execute(work.current(select.order_by(move) if place.moved else select), term.parameters))

    groups: dict[tuple[Place, Stamp], Named] = {}
    for chunk in chunks(keys):
        found = [{tuple(row[2 : 2 + width]): row for row in read(place, chunk)} for place in (store.home, store.trash)]
        for key in chunk:
            home, trash = found[0].get(key), found[1].get(key)
            if home is None and trash is None:  # The database's idea of equality can be wider than Python's.
                home, trash = ([None, *read(place, [key])][-1] for place in (store.home, store.trash))
            if home is None and trash is None:
                raise missing(store, key)
            if home is not None and home[0] is None and trash is not None and len(keys) == 1:
                raise Conflict(store.ref(trash[2:]), store.ref(home[2:]), store.key)
            place, row = (store.trash, trash) if home is None else (store.home, home)
            if row is not None and row[0] is not None:
                named = groups.setdefault((place, row[0]), Named(place, row[0]))
                named.keys.append((*row[2 : 2 + width], *([row[1]] if place.moved else [])))
    return list(groups.values())
