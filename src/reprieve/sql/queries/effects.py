"""The very rows that a restore by key, or an erase, would affect, for a caller that has to judge each of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from reprieve.core.requests import RestoreRequest, Selection
from reprieve.graph import Rule
from reprieve.results import format_key
from reprieve.sql.dialects.statements import savepoint
from reprieve.sql.dialects.values import as_time
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import UnlinkTable
from reprieve.sql.storage.row_filters import RowFilter, children_of, parents_of
from reprieve.sql.verbs.erase.erase_set import EraseSet
from reprieve.sql.verbs.restore.observed import let_observer_add_rows
from reprieve.sql.verbs.restore.restore_set import RestoreSet
from reprieve.sql.verbs.restore.wanted import Wanted

RowsByTable: TypeAlias = dict[str, set[tuple[datetime | None, str]]]
"""Each row as its stamp, or None if it is live, and its key as `format_key` spells it. Keyless rows are numbered."""


@dataclass(frozen=True)
class EraseEffect:
    """The rows that an erase touches."""

    roots: RowsByTable
    destroyed: RowsByTable
    unlinked: RowsByTable
    """They stay, and are blanked or lose a reference or the chance to get one back.

    Those unlinked already are given as live.
    """
    parents: RowsByTable
    """They stay, and destroyed rows refer to them."""


def restored_rows(context: VerbContext, selection: Selection, stamp: datetime) -> RowsByTable | None:
    """Return the rows that a restore by key would take, or None if the last deleted with a key has another stamp.

    They are gathered as the restore would gather them, which is then rolled back.
    """
    context.dialect.serialize(context)
    wanted = Wanted.of(context, RestoreRequest(target=selection))
    if {as_time(named.stamp) for named in wanted.rows} != {stamp}:
        return None
    with savepoint(context.connection, "gather", keep=False), context.dialect.writing(context):
        restoring = RestoreSet(context, wanted)
        let_observer_add_rows(restoring)
        found = _identify(context, (restoring.rows(place) for store in +restoring.counts for place in store.places))
    return {table: {(stamp, key) for _, key in rows} for table, rows in found.items()}


def erase_effect(context: VerbContext, selection: Selection) -> EraseEffect:
    erasing = EraseSet(context, selection)
    filters, schema = [*erasing.to_destroy.filters, *erasing.staying.filters], context.schema
    destroyed = _identify(context, filters)
    unlinked = [rows for reference in erasing.links(Rule.UNLINK) for rows in erasing.children(reference)]
    unlinked += [*erasing.kept_rows(), *erasing.keeping.to_blank]
    unlinked += [
        children_of(context, reference, reference.child.unlinks, rows)
        for rows in filters
        for reference in schema.pinned(rows.place.store)
        if reference.keeps_unlink_records
    ]
    links = ((reference, rows) for rows in filters for reference in schema.parents(rows.place.store))
    parents = [rows for reference, children in links for rows in parents_of(context, reference, children)]

    def staying(some: list[RowFilter]) -> RowsByTable:
        found = _identify(context, some)
        return {table: left for table, rows in found.items() if (left := rows - destroyed.get(table, set()))}

    return EraseEffect(_identify(context, erasing.roots), destroyed, staying(unlinked), staying(parents))


def _identify(context: VerbContext, filters: Iterable[RowFilter]) -> RowsByTable:
    found: RowsByTable = defaultdict(set)
    for rows in filters:
        place, names = rows.place, rows.place.store.key
        stamp = None if isinstance(place, UnlinkTable) else place.stamp
        for *values, time in context.stream(rows.select(*place.columns(names), stamp)):
            here = found[place.store.name]
            key = format_key(dict(zip(names, values, strict=True))) if names else str(len(here))
            here.add((None if time is None else as_time(time), key))
    return dict(found)
