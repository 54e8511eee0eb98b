"""Whether a delete, or a deletion, keeps to one tenant. Tables with no scope column have no say."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from reprieve.errors import ConfigError, InvalidKey, UsageError
from reprieve.graph import Rule
from reprieve.requests import Selection
from reprieve.sql import ledger
from reprieve.sql.batches import chunks
from reprieve.sql.coercion import coerce
from reprieve.sql.linking import find_column
from reprieve.sql.roots import find_roots
from reprieve.sql.storage import Place, Store
from reprieve.sql.values import STAMP, Condition, inline, is_false, raw
from reprieve.sql.walk import Walk
from reprieve.sql.work import Work


def scope_column(work: Work, store: Store) -> str | None:
    """Return the column that config says holds a table's tenant."""
    name = work.schema.config.table(store.name).scope
    try:
        return None if name is None else find_column(store.shape, name)
    except UsageError as error:
        raise ConfigError(f"The scope of {store.name} is not valid: {error}") from error


def in_scope(work: Work, place: Place, scope: object) -> Condition:
    """Select a tenant's rows, or every row of a table that has no tenants."""
    column = scope_column(work, place.store)
    try:
        return sa.true() if column is None else place[column] == raw(coerce(place.store, column, scope))
    except InvalidKey:
        return sa.false()


def stays_within(work: Work, scope: str, selection: Selection, erase: bool) -> bool:
    """Tell whether every row that a delete or an erase would take, unlink or be blocked by is the tenant's."""
    return not any(
        work.execute(sa.select(inline(1)).where(rows, is_false(in_scope(work, place, scope))).limit(1), values).first()
        for place, rows, values in (_erased if erase else _deleted)(work, selection)
        if scope_column(work, place.store)
    )


def deletions_within(work: Work, scope: str, ids: Sequence[int]) -> set[int]:
    """Return those of `ids` that are filed under the tenant and hold no row of another."""
    entries, stores, within = ledger.table(work), work.schema.stores, set[int]()
    for chunk in chunks(ids):
        found = (
            ledger.to_deletion(work, row) for row in work.execute(sa.select(entries).where(entries.c.id.in_(chunk)))
        )
        filed = {deletion.id: deletion for deletion in found if deletion.id and deletion.scope == scope}
        within |= filed.keys()
        tables = {name for deletion in filed.values() for name in deletion.counts} & stores.keys()
        for store in (stores[name] for name in tables if stores[name].record and scope_column(work, stores[name])):
            for place in store.places:
                stamp = sa.type_coerce(entries.c.stamp, STAMP)
                strays = sa.exists().where(place.held_by(stamp), is_false(in_scope(work, place, scope)))
                within -= set(work.execute(sa.select(entries.c.id).where(entries.c.id.in_(filed), strays)).scalars())
    return within


def _deleted(work: Work, selection: Selection) -> Iterator[tuple[Place, Condition, Mapping[str, Any]]]:
    walk = Walk(work, find_roots(work, selection), selection.cascade)
    touched = [(store.home, term) for store in walk.stores for term in walk.terms(store)]
    for rule in (Rule.UNLINK, Rule.RESTRICT):
        touched += [(reference.child.home, term) for reference, terms in walk.edges(rule) for term in terms]
    return ((home, sa.and_(term.find(home), home.live), term.parameters) for home, term in touched)


def _erased(work: Work, selection: Selection) -> Iterator[tuple[Place, Condition, Mapping[str, Any]]]:
    from reprieve.sql.erase.reach import Reach

    reach = Reach(work, selection)
    touched = [(rows.place, part) for rows in reach.doomed for part in rows.parts]
    for reference in (*reach.links(Rule.UNLINK), *reach.links(Rule.RESTRICT)):
        touched += reach.doomed.referrers(reference)
    return ((place, part.find(place), {}) for place, part in touched)
