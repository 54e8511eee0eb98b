"""A restored row is not a new one: take back what insert triggers do to rows that they think are."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import sqlalchemy as sa

from reprieve.errors import RestoreRefused
from reprieve.sql.references import Reference
from reprieve.sql.restore.claim import Claim
from reprieve.sql.storage import Store
from reprieve.sql.values import Condition, among, equal, inline


@contextmanager
def undoing_triggers(claim: Claim, group: list[Store]) -> Iterator[None]:
    """Wrap the insertion of one group of tables, whose children have not come back yet."""
    work = claim.work
    triggered = [store for store in group if store.shape.user_triggers("INSERT")]
    childless = [
        reference
        for store in triggered
        for reference in work.schema.children(store)
        if reference.link.binds and reference.child not in group
        if not work.execute(work.current(sa.select(inline(1)).where(_children(claim, reference)).limit(1))).first()
    ]
    yield
    for reference in childless:  # Such as the empty profile made for each new user, where the real one is to go.
        work.execute(reference.child.home.delete().where(_children(claim, reference)))
    for store in triggered:
        for quietly in (nullcontext(), work.dialect.triggers_off(work, store.shape)):
            if store.key and (columns := _overwritten(claim, store)):
                with quietly:
                    _put_back(claim, store, columns)
            elif store.key:
                break
        else:
            if columns := _overwritten(claim, store):
                raise RestoreRefused(
                    f"A trigger on {store.name} overwrites {', '.join(columns)}, so its rows cannot come back as they "
                    f'were. To accept new values there, set volatile = ["{columns[0]}"] under [tables.{store.name}] '
                    "in reprieve.toml."
                )


def _children(claim: Claim, reference: Reference) -> Condition:
    home, trash = reference.child.home, reference.parent.trash
    parents = sa.select(*reference.targets(trash)).where(claim.holds(trash))
    return sa.and_(reference.applies(home), among(reference.values(home), parents))


def _same_row(claim: Claim, store: Store) -> Condition:
    return sa.and_(claim.holds(store.trash), equal(store.home.columns(store.key), store.trash.columns(store.key)))


def _overwritten(claim: Claim, store: Store) -> list[str]:
    """Return the columns whose values in the table are not those in the trash."""
    work, home, trash = claim.work, store.home, store.trash
    exact = work.dialect.comparable
    volatile = {name.casefold() for name in work.schema.config.table(store.name).volatile}
    markers = (store.marker and store.marker.name, store.deleted_by)
    names = [
        name
        for name, column in store.shape.columns.items()
        if not column.generated and name not in markers and name.casefold() not in volatile
    ]

    def lost(columns: list[str]) -> bool:
        wanted = sa.select(*map(exact, trash.columns(columns))).where(claim.holds(trash))
        return (
            work.execute(sa.except_(wanted, sa.select(*map(exact, home.columns(columns)))).limit(1)).first() is not None
        )

    if not store.key:
        return [name for name in names if lost([name])] if lost(names) else []
    differs = (sa.case((exact(home[name]).is_distinct_from(exact(trash[name])), inline(1))) for name in names)
    found, *changes = work.execute(
        sa.select(sa.func.count(), *map(sa.func.count, differs)).where(_same_row(claim, store))
    ).one()
    if found < work.execute(sa.select(sa.func.count()).where(claim.holds(trash))).scalar_one():
        raise RestoreRefused(
            f"A trigger on {store.name} changes or drops the key of a restored row. Make it keep a key that is given."
        )
    return [name for name, changed in zip(names, changes, strict=True) if changed]


def _put_back(claim: Claim, store: Store, columns: list[str]) -> None:
    claim.work.execute(store.home.update({name: store.trash[name] for name in columns}).where(_same_row(claim, store)))
