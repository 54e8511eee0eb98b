"""Place and lift legal holds."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from reprieve.core.holds import holds_after, reasons_in_force
from reprieve.core.requests import HoldRequest
from reprieve.errors import NotRestorable
from reprieve.results import Deletion, Hold
from reprieve.sql.running.context import VerbContext
from reprieve.sql.storage import ledger
from reprieve.sql.storage.held_rows import HOLD_COLUMNS, internal_table, open_hold, record_rows


def holds_of(context: VerbContext, deletion: Deletion) -> list[Hold]:
    """Return a deletion's holds. One that format 1 placed may be only in the ledger."""
    holds = list(_read(context, deletion).values())
    unrecorded = deletion.hold is not None and reasons_in_force(holds) is None
    return [*holds, Hold(len(holds) + 1, deletion.hold)] if unrecorded else holds


def set_hold(context: VerbContext, request: HoldRequest) -> Deletion:
    """Place or lift a hold. A new one also stops a purge that has begun, at the next batch."""
    now = context.verify([])
    context.dialect.serialize(context)
    deletion, placing = ledger.get(context, request.deletion), request.who.reason is not None
    if deletion.hold is not None:
        open_hold(context, deletion)
    elif placing and deletion.state not in ledger.OPEN:
        raise NotRestorable(
            f"Deletion {deletion.id} is {deletion.state}, so it has no rows. Hold one that `reprieve list` shows."
        )
    table, held_rows = internal_table(context, "holds"), internal_table(context, "held_rows")
    before = _read(context, deletion)
    after = holds_after(request, list(before.values()), now)
    for (row, old), new in zip(before.items(), after, strict=False):
        if new != old:
            context.execute(table.update().where(table.c.id == row).values(_values(new)))
    for new in after[len(before) :]:
        context.execute(table.insert().values(deletion=deletion.id, **_values(new)))
    deletion = replace(deletion, hold=reasons_in_force(after))
    if deletion.hold is None:
        context.execute(held_rows.delete().where(held_rows.c.deletion == deletion.id))
    elif placing:
        # The application can bring back a marked row by itself. One in the trash is recorded if a restore takes it.
        stores = filter(None, map(context.schema.stores.get, deletion.counts))
        record_rows(context, deletion, [place for store in stores for place in store.marked_places])
    ledger.update(context, request.deletion, hold=deletion.hold)
    return deletion


def _read(context: VerbContext, deletion: Deletion) -> dict[int, Hold]:
    """Return the holds by the ids of their rows."""
    holds = internal_table(context, "holds").c
    select = sa.select(holds.id, *(holds[name] for name in HOLD_COLUMNS)).where(holds.deletion == deletion.id)
    rows = context.execute(context.current(select.order_by(holds.id)))
    return {row: Hold(number, *values) for number, (row, *values) in enumerate(rows, 1)}


def _values(hold: Hold) -> dict[str, Any]:
    return {name: getattr(hold, name) for name in HOLD_COLUMNS}
