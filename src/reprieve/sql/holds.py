"""Legal holds."""

from __future__ import annotations

from dataclasses import replace

from reprieve.errors import NotRestorable
from reprieve.results import Deletion, State
from reprieve.sql import ledger
from reprieve.sql.work import Work

OPEN = (State.RESTORABLE, State.PURGING)
"""The states of a deletion that still holds rows."""


def set_hold(work: Work, deletion_id: int, reason: str | None) -> Deletion:
    """Place a hold, or lift it if there is no `reason`. It also stops a purge that has begun, at the next batch."""
    work.verify([])
    work.dialect.serialize(work)
    deletion = ledger.get(work, deletion_id)
    if reason is not None and deletion.state not in OPEN:
        raise NotRestorable(
            f"Deletion {deletion_id} is {deletion.state}, so it has no rows. Hold one that `reprieve list` shows."
        )
    ledger.update(work, deletion_id, hold=reason)
    return replace(deletion, hold=reason)
