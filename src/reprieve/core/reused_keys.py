"""Choose among the rows that have had the same key, which may be different people's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from reprieve.core.names import first_few
from reprieve.errors import AmbiguousKey, NotFound, UsageError
from reprieve.results import RowRef

Pick: TypeAlias = int | str | None
CURRENT, ALL = "current", "all"
_MOST_NAMED = 5


@dataclass(frozen=True)
class KeyHolder:
    """A row that has the key, in its table (`current`) or in the trash. `found` is for the back end's own use."""

    row: RowRef
    current: bool
    deletion: int | None
    found: Any = None

    def __str__(self) -> str:
        if self.current:
            return f"{self.row} in the table (--pick {CURRENT})"
        if self.deletion is None:
            return f"{self.row} in the trash"
        return f"{self.row} in deletion {self.deletion} (--pick {self.deletion})"


def choose(holders: Sequence[KeyHolder], pick: Pick) -> list[KeyHolder]:
    """Return those that are meant, of one or more rows with one key. Refuse to guess."""
    pick = read_pick(pick)
    listed = first_few(holders, _MOST_NAMED, "; ")
    if pick is None and len(holders) > 1:
        raise AmbiguousKey(
            f"{len(holders):,} rows have had this key: {listed}. "
            f"Say which is meant with --pick (pick=), or take them all with --pick {ALL}."
        )
    if not (chosen := picked(holders, pick)):
        raise NotFound(f"--pick {pick} fits no row with this key. Choose from: {listed}.")
    return chosen


def picked(holders: Sequence[KeyHolder], pick: Pick) -> list[KeyHolder]:
    """Return those that `pick` fits, which may be none."""
    pick = read_pick(pick)
    return [each for each in holders if pick in (None, ALL, each.deletion) or (pick == CURRENT and each.current)]


def read_pick(pick: Pick) -> Pick:
    """Return a deletion's id as a number, `CURRENT`, `ALL` or None."""
    if pick is None:
        return None
    text = str(pick).strip().lower()
    if text in (CURRENT, ALL):
        return text
    if text.isdecimal() and len(text) < 20:
        return int(text)
    raise UsageError(f"Cannot pick {pick!r}. Give a deletion's id, {CURRENT} or {ALL}.")


def not_in_deletion(deletion: int, row: RowRef) -> NotFound:
    """Refuse to restore a row from a deletion that does not have it."""
    return NotFound(f"Deletion {deletion} has no {row}. `reprieve show {deletion} {row.table}` lists its rows.")
