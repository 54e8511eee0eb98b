"""Place, lift and list legal holds on rows."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from reprieve.core.keys import parse_keys
from reprieve.core.requests import Attribution, RowHoldRequest
from reprieve.errors import NotFound, PermissionDenied
from reprieve.graph import Table
from reprieve.results import RowHold
from reprieve.sql.cascade.held import (
    HeldRow,
    compared_columns,
    digest_of,
    locate,
    read_held,
    read_with_digests,
    spelled,
    with_digests,
)
from reprieve.sql.cascade.roots import (
    NamedRow,
    named_keys,
    read_named,
    rows_by_key,
    typed_keys,
    with_identities,
    with_keys,
)
from reprieve.sql.cascade.walk import both_places
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.storage.held_rows import internal_table, key_form
from reprieve.sql.storage.key_sets import chunks


def set_row_hold(context: VerbContext, request: RowHoldRequest) -> list[RowHold]:
    """Place or lift holds. A new one also stops a purge that has begun, at the next batch."""
    context.dialect.serialize(context)
    return (_lift if request.who.reason is None else _place)(context, request)


def list_row_holds(context: VerbContext, table: str | None, keys: Any) -> list[RowHold]:
    context.verify([])
    return _results(_named(context, table, keys, in_force=None))


def _place(context: VerbContext, request: RowHoldRequest) -> list[RowHold]:
    """Hold the row that has each key, or else the one that had it last. Repeating a request changes nothing."""
    store, who = context.store(request.rows.table), request.who
    context.schema.catalog.require_included(store.name)
    now, keys = context.verify([store]), named_keys(context, store, request.rows.keys)
    rows = [found[0] for found in rows_by_key(store, keys, partial(read_named, context, lock=True))]
    named = {(row.place, spelled(row.identity)): row for row in rows}

    def on_these_rows() -> list[HeldRow]:
        holds = _named(context, store.name, None, in_force=True)
        return [each for each in holds if any((row.place, spelled(row.identity)) in named for row in each.found)]

    same = (who.reason, who.by, who.scope)
    repeated = (each for each in on_these_rows() if (each.hold.reason, each.hold.placed_by, each.hold.scope) == same)
    held = {(each.found[0].place, spelled(each.found[0].identity)) for each in repeated if len(each.found) == 1}
    for some in chunks([row for identity, row in named.items() if identity not in held]):
        _record(context, store, some, who, now)
    return _results(on_these_rows())


def _record(context: VerbContext, store: TableStore, rows: Sequence[NamedRow], who: Attribution, now: datetime) -> None:
    assert store.record
    holds, held = internal_table(context, "holds"), internal_table(context, "held_rows")
    compared = compared_columns(context, store)
    by_place = ((place, [row.identity for row in rows if row.place is place]) for place in both_places(store))
    filters = (each for place, identities in by_place for each in with_identities(place, identities))
    read = [found for each in filters for found in read_with_digests(context, each, compared)]
    uses = _count_rows_with(context, store, compared, [digest for _, digest in read if digest])
    newest = context.current(
        sa.select(holds.c.id).where(holds.c.deletion.is_(None)).order_by(holds.c.id.desc()).limit(1)
    )
    for row, digest in read:
        context.execute(holds.insert().values(reason=who.reason, placed_at=now, placed_by=who.by, scope=who.scope))
        if (number := context.execute(newest).scalar()) is None:
            raise PermissionDenied("Only a role that can read all of every table can hold a row. Connect as one.")
        name = {"key": dict(zip(store.key, spelled(row.key), strict=True)), "compared": compared}
        values = {"storage": store.record.storage, "key_form": key_form(context, store), "since": row.move or now}
        values |= {"row_key": digest if uses[digest] == 1 else "", "row_name": json.dumps(name)}
        context.execute(held.insert().values(hold=number, **values))


def _count_rows_with(
    context: VerbContext, store: TableStore, compared: Sequence[str], digests: list[str]
) -> Counter[str]:
    """Count the rows that have each of some digests."""
    uses = Counter[str]()
    for place in both_places(store) if digests else ():
        rows = with_digests(context, place, compared, digests)
        found = rows.select(digest_of(context, place, compared).label("digest")).subquery().c.digest
        uses.update({row[0]: row[1] for row in context.execute(sa.select(found, sa.func.count()).group_by(found))})
    return uses


def _lift(context: VerbContext, request: RowHoldRequest) -> list[RowHold]:
    """The digest of the row's values goes with the hold, and so does the reason, which may tell of a person."""
    now, table, keys = context.verify([]), request.rows.table, request.rows.keys
    named = _named(context, table, keys, in_force=None)
    if request.number not in (None, *(each.hold.number for each in named)):
        raise NotFound(f"No such row of {table} has a hold {request.number!r}. `reprieve hold` lists the holds.")
    if not named:  # A mistyped key must not look like a row that was released.
        store = context.store(table)
        list(rows_by_key(store, named_keys(context, store, keys), partial(read_named, context)))
    lifted = [each for each in named if each.hold.in_force and request.number in (None, each.hold.number)]
    holds, held = internal_table(context, "holds"), internal_table(context, "held_rows")
    values: dict[str, Any] = {"reason": None, "released_at": now, "released_by": request.who.by}
    for each in lifted:
        key = dict(zip(each.row.key, spelled((*each.row.key.values(),)), strict=True))
        context.execute(holds.update().where(holds.c.id == each.hold.number).values(values))
        forgetting = held.update().values(row_key="", row_name=json.dumps({"key": key}))
        context.execute(forgetting.where(held.c.hold == each.hold.number))
    return [replace(hold, **values) for hold in _results(lifted)]


def _named(context: VerbContext, table: str | None, keys: Any, *, in_force: bool | None) -> list[HeldRow]:
    """Locate the holds on a table's rows. A row can be named by the key that it has, or had when it was held."""
    holds, store = read_held(context, in_force=in_force), None
    if table is not None:
        if not (of_missing_table := [each for each in holds if not each.store and each.hold.row.table == table]):
            store = context.store(table)
        holds = [each for each in holds if each.store is store] if store else of_missing_table
    context.schema.require_matching_trash({each.store: None for each in holds if each.store})
    locate(context, holds)
    if keys is None or not holds:
        return holds
    # The recorded key may be of a form that the table no longer has.
    forms = {
        tuple(each.hold.row.key) for each in holds if each.key and not (store and each.form == key_form(context, store))
    }
    as_typed = {spelled(key) for form in forms for key in parse_keys(Table(str(table), form), keys)}
    if any(each.key in as_typed for each in holds) or not store:
        return [each for each in holds if each.key in as_typed]
    typed = typed_keys(store, keys)
    rows = (
        row
        for place in both_places(store)
        for some in chunks(typed)
        for row in read_named(context, with_keys(place, some))
    )
    wanted = {*map(spelled, typed), *(spelled(row.key) for row in rows)}
    return [each for each in holds if each.keys & wanted]


def _results(holds: Sequence[HeldRow]) -> list[RowHold]:
    return [replace(each.hold, row=each.row) for each in holds]
