"""Placing and lifting legal holds, and the errors for a verb that one forbids."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from reprieve.core.keys import exact_key
from reprieve.core.names import first_few
from reprieve.core.requests import HoldRequest
from reprieve.errors import NotFound, OnHold
from reprieve.results import Deletion, Hold, RowRef


def holds_after(request: HoldRequest, holds: Sequence[Hold], now: datetime) -> list[Hold]:
    """Return a deletion's holds as a request leaves them. Repeating a request changes nothing."""
    who = request.who
    if who.reason is not None:
        same = (who.reason, who.by, who.scope)
        if any(hold.in_force and (hold.reason, hold.placed_by, hold.scope) == same for hold in holds):
            return list(holds)
        return [*holds, Hold(len(holds) + 1, who.reason, now, who.by, who.scope)]
    if request.number not in (None, *(hold.number for hold in holds)):
        raise NotFound(
            f"Deletion {request.deletion} has no hold {request.number!r}. "
            f"`reprieve show {request.deletion}` lists its holds."
        )
    return [
        replace(hold, reason=None, released_at=now, released_by=who.by)
        if hold.in_force and request.number in (None, hold.number)
        else hold
        for hold in holds
    ]


def reasons_in_force(holds: Iterable[Hold]) -> str | None:
    """Return what `Deletion.hold` says of some holds."""
    return "; ".join(dict.fromkeys(hold.reason for hold in holds if hold.reason)) or None


def refuse_held(deletions: Iterable[Deletion], verb: str) -> None:
    """Raise `OnHold` if any of the deletions is held. `verb` is what the user should do again once it is not."""
    held = sorted(deletion.id for deletion in deletions if deletion.id and deletion.hold is not None)
    if held:
        listed = first_few(held)
        subject, them = (f"Deletions {listed} are", "them") if len(held) > 1 else (f"Deletion {listed} is", "it")
        raise OnHold(f"{subject} on legal hold. Lift {them} with {_releasing(held)}, then {verb}.", held)


def refuse_protected(holds: Iterable[int], verb: str, rows: Sequence[RowRef] = ()) -> None:
    """Raise `OnHold` for rows that the held deletions `holds` protect without having them, or the held `rows` do."""
    if held := sorted(set(holds)):
        subject, them = ("holds on deletions", "them") if len(held) > 1 else ("hold on deletion", "it")
        raise OnHold(
            f"Some of these rows, or rows that refer to them, are under the legal {subject} {first_few(held)}. "
            f"Lift {them} with {_releasing(held)}, then {verb}.",
            held,
            rows,
        )
    if rows:
        subject, them = ("holds", "them") if rows[1:] else ("hold", "it")
        named = "TABLE KEY" if rows[1:] else shlex.join([rows[0].table, exact_key(rows[0].key)])
        raise OnHold(
            f"Some of these rows are, or may be, under the legal {subject} on {first_few(rows, separator='; ')}. "
            f"Lift {them} with `reprieve release {named}`, then {verb}.",
            (),
            rows,
        )


def _releasing(held: Sequence[int]) -> str:
    return f"`reprieve release {'ID' if held[1:] else held[0]}`"
