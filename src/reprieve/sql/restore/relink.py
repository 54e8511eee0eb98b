"""Give back the references that were cleared when the returning rows were deleted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa

from reprieve.errors import Conflict
from reprieve.results import Counts
from reprieve.sql import unlink
from reprieve.sql.batches import Batch, Keys, columns_of
from reprieve.sql.references import Reference
from reprieve.sql.restore.claim import Claim
from reprieve.sql.storage import Store
from reprieve.sql.values import equal, inline

Due = tuple[Reference, Keys]


def relink(claim: Claim, stores: Sequence[Store], moved: Sequence[Store]) -> Counts:
    """Count the rows that were live all along and get a reference back. `moved` have just had rows put back."""
    work = claim.work
    due: dict[Store, list[Due]] = defaultdict(list)
    for store in stores:
        places = [place for place in store.places if store in moved or not place.moved]
        for reference in work.schema.parents(store):
            if reference.recorded and reference.link.columns == (store.deleted_by,):
                for place in places:  # A live row was deleted by no one.
                    unlink.forget(work, reference, place, claim.revives(place))
        for reference in work.schema.pinned(store):
            for place in places if reference.recorded and unlink.has_records(work, reference) else ():
                rows = work.current(columns_of(reference.targets(place)).where(claim.revives(place)))
                parents = Batch(work, f"parents{len(due[reference.child])}").fill(rows)
                if parents.size and unlink.has_due(work, reference, parents.keys()):
                    due[reference.child].append((reference, parents.keys()))
    counts = {child.name: _count(claim, child, links) for child, links in due.items() if links}
    for reference, keys in (each for links in due.values() for each in links):
        _refuse_duplicates(claim, reference, keys)
        unlink.relink(work, reference, keys)
    return {name: count for name, count in counts.items() if count}


def _count(claim: Claim, store: Store, links: list[Due]) -> int:
    work, home, trash = claim.work, store.home, store.trash
    same_row = equal(trash.columns(store.key), home.columns(store.key))
    returning = sa.exists().where(same_row, trash.stamp == claim.stamp).correlate(home.source)
    parts = [
        sa.select(*home.columns(store.key)).where(
            unlink.due_children(work, reference, keys, home), home.live, ~returning
        )
        for reference, keys in links
    ]
    parameters = {name: value for _, keys in links for name, value in keys.parameters.items()}
    count: int = work.execute(
        sa.select(sa.func.count()).select_from(sa.union(*parts).subquery()), parameters
    ).scalar_one()
    return count


def _refuse_duplicates(claim: Claim, reference: Reference, keys: Keys) -> None:
    """Name the two rows if both once had the same parent through a one-to-one link."""
    work, store, linking = claim.work, reference.child, set(reference.link.columns)
    home, records = store.home, unlink.records_of(store)
    for index in store.shape.indexes:
        names = [name for name in index.columns if name in store.shape.columns]
        if not (index.unique and linking <= set(names) and len(names) == len(index.columns)):
            continue
        values = [(records if name in linking else home)[name] for name in names]
        covered = sa.or_(home.live, claim.holds(home)) if index.predicate else sa.true()
        rows = sa.and_(
            unlink.due_children(work, reference, keys, home), covered, *(value.is_not(None) for value in values)
        )
        twice = sa.select(*values).where(rows).group_by(*values).having(sa.func.count() > inline(1)).limit(1)
        if (index.predicate is None or store.marker) and (found := work.execute(twice, keys.parameters).first()):
            same = equal(values, [sa.literal(value, column.type) for value, column in zip(found, values, strict=True)])
            pair = work.execute(sa.select(*home.columns(store.naming)).where(rows, same).limit(2), keys.parameters)
            row, rival = map(store.ref, pair)
            raise Conflict(row, rival, names)
