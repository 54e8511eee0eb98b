"""The digests by which a restore's job knows, in a later batch, the rows that an earlier one has brought back."""

from __future__ import annotations

from collections.abc import Collection

import sqlalchemy as sa

from reprieve.sql.dialects.values import inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage.held_rows import internal_table
from reprieve.sql.storage.key_sets import chunks

FORGOTTEN_AT_ONCE = 20_000


def add(context: VerbContext, deletion: int, digests: Collection[str]) -> None:
    if digests:
        rows = [{"deletion": deletion, "digest": digest} for digest in sorted(digests)]
        context.connection.execute(_table(context).insert(), rows)


def known(context: VerbContext, deletions: Collection[int], digests: Collection[str]) -> set[str]:
    """Return those of some digests that one of the deletions has."""
    row, found = _table(context).c, set[str]()
    for chunk in chunks(sorted(digests)):
        select = sa.select(row.digest).where(row.deletion.in_(deletions), row.digest.in_(chunk))
        found.update(context.execute(context.current(select)).scalars())
    return found


def are_many(context: VerbContext, deletions: Collection[int]) -> bool:
    """Tell whether `forget` would leave some."""
    row = _table(context).c
    select = sa.select(row.id).where(row.deletion.in_(deletions)).offset(inline(FORGOTTEN_AT_ONCE)).limit(inline(1))
    return context.execute(context.current(select)).first() is not None


def forget(context: VerbContext, deletions: Collection[int]) -> bool:
    """Remove as many of their digests as one batch may, and tell whether that was all."""
    table = _table(context)
    some = sa.select(table.c.id).where(table.c.deletion.in_(deletions)).limit(inline(FORGOTTEN_AT_ONCE))
    ids = context.execute(context.current(some)).scalars().all()
    for chunk in chunks(ids):
        context.execute(table.delete().where(table.c.id.in_(chunk)))
    return len(ids) < FORGOTTEN_AT_ONCE


def _table(context: VerbContext) -> sa.TableClause:
    return internal_table(context, "returned_rows")
