"""The rows that legal holds on rows protect. They are found anew each time, so rows that came later are among them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import sqlalchemy as sa

from reprieve.graph import Rule, reachable
from reprieve.results import RowRef
from reprieve.sql.cascade.held import HeldRow, by_table, typed_key, with_digests
from reprieve.sql.cascade.owned import parents_now_or_before
from reprieve.sql.cascade.roots import with_identities
from reprieve.sql.cascade.walk import Route, RowSet, both_places
from reprieve.sql.dialects.values import GONE, RAW, STAMP
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import RecordKey, Reference
from reprieve.sql.storage.key_sets import ListedKeys
from reprieve.sql.storage.row_filters import RowFilter, all_rows, parents_of

MOST_NAMED = 20
"""How many held rows a refusal or a plan names."""
Among = Callable[[Place], list[RowFilter]]


def without_locks(context: VerbContext) -> VerbContext:
    """Return a context that reads what is committed and locks nothing, so that no held row's writer has to wait.

    In the caller's transaction only a locking read is sure to see what is committed.
    """
    reader = copy.copy(context)
    reader.write = context.write and context.joined
    return reader


def protected_by(context: VerbContext, holds: Sequence[HeldRow], among: Among = lambda at: [all_rows(at)]) -> RowSet:
    """Find the held rows, their descendants, the rows that their erase would blank, and the parents that those own.

    The holds have to be located. A row that may have another key by now is looked for `among` some rows only.
    """
    schema, protected = context.schema, RowSet(context)
    starts = list(_held_rows(context, holds, among))
    reach = reachable((rows.place.store for rows in starts), lambda at: [each.child for each in schema.children(at)])
    schema.require_matching_trash(store for store in reach if store.record and not store.info.unsupported)
    protected.descend(Route("protect", lambda reference: reference.link.needs_live_parent), starts)
    links = [each for store in protected.stores for each in schema.children(store) if _is_kept_or_blanked(each)]
    staying = [rows for reference in links for rows in _children_now_or_before(protected, reference)]
    protected.ascend(protected.filters, lambda reference: reference.link.owns, find=parents_now_or_before)
    for rows in staying:
        protected.add(rows)
    return protected


def to_release(holds: Sequence[HeldRow], in_the_way: Callable[[Sequence[HeldRow]], bool]) -> tuple[RowRef, ...]:
    """Name the rows of the holds that are `in_the_way`, asking of many at once, since most are not."""

    def find(some: Sequence[HeldRow]) -> Iterator[HeldRow]:
        if not (some and in_the_way(some)):
            return
        if half := len(some) // 2:
            yield from find(some[:half])
            yield from find(some[half:])
        else:
            yield some[0]

    return tuple({str(each.row): each.row for each in islice(find(holds), MOST_NAMED)}.values())


def _held_rows(context: VerbContext, holds: Sequence[HeldRow], among: Among) -> Iterator[RowFilter]:
    schema = context.schema
    for place in dict.fromkeys(row.place for each in holds for row in each.found):
        rows = (row.identity for each in holds for row in each.found if row.place is place)
        yield from with_identities(place, list(dict.fromkeys(rows)))
    for store, compared, some in by_table([each for each in holds if not each.unchanged]):
        yield from _orphans(context, store, some)
        for place in both_places(store):
            if not all(each.found for each in some):
                yield all_rows(place)
            elif digests := [each.digest for each in some if each.digest]:
                yield from (rows.within(with_digests(context, place, compared, digests)) for rows in among(place))
    gone = {each.hold.row.table for each in holds if not each.store}
    for name in sorted({link.child for link in schema.catalog.numbered.values() if link.parent in gone}):
        yield from map(all_rows, both_places(schema.stores[name]) if name in schema.stores else ())


def _orphans(context: VerbContext, store: TableStore, holds: Sequence[HeldRow]) -> Iterator[RowFilter]:
    """Select the rows in the trash whose parent had a held key, and was removed by other code."""
    keys = ListedKeys([key for each in holds for key in typed_key(context, store, each)], (RAW,) * len(store.key))

    def of(reference: Reference) -> RowFilter:
        rows = RowFilter.matching(reference.child.trash, keys, reference.values, None)
        return rows.narrowed(lambda row: sa.and_(reference.applies(row), row[reference.pin] == sa.literal(GONE, STAMP)))

    for reference in context.schema.pinned(store) if keys.rows else ():
        same_kinds = all(referring.kind is referred.kind for referring, referred in reference.pairs)
        if reference.link.needs_live_parent and reference.link.parent_columns == store.key and same_kinds:
            yield of(reference)


def _is_kept_or_blanked(reference: Reference) -> bool:
    blanked = reference.link.rule is Rule.UNLINK and reference.child.table.personal and not reference.names_deleter
    return reference.link.rule is Rule.KEEP or bool(blanked)


def _children_now_or_before(parents: RowSet, reference: Reference) -> Iterator[RowFilter]:
    """Select the rows that refer to some parents, or did until those were deleted."""
    child = reference.child
    yield from parents.children(reference)
    for place in both_places(reference.parent) if reference.keeps_unlink_records else ():
        for records in parents[place].children(reference, [child.unlinks]):
            yield from parents_of(parents.context, RecordKey(child), records)
