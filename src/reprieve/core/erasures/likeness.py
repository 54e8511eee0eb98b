"""Decide whether a row that has an erased row's key is that row, as it was or in an earlier version."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from reprieve.core.erasures.lines import Line, LoggedRow
from reprieve.core.erasures.recognising import (
    Digests,
    Part,
    StoredRow,
    TableFacts,
    description,
    has_later_time,
    has_random_key,
    is_address,
    is_before,
    key_parts,
    own_texts,
)


class Likeness(Enum):
    SAME = auto()
    EARLIER = auto()
    """It is certainly the erased row too, unless another is the `SAME`."""
    ALIKE = auto()
    UNLIKE = auto()
    OTHER = auto()
    """It is certainly another row."""


@dataclass
class Evidence:
    """What a table's other rows say of those that have logged keys."""

    facts: TableFacts
    telling: set[str | tuple[str, ...]] = field(default_factory=set)
    """Those of their texts, times and whole descriptions that only the rows of one key have."""
    old_below: int | None = None
    """The highest key of a row that is known to be from the backup. A counter gives no newcomer a lower one."""

    @classmethod
    def gather(
        cls,
        facts: TableFacts,
        holders: Iterable[StoredRow],
        later: Collection[StoredRow],
        rows: Iterator[StoredRow],
    ) -> Evidence:
        """Read all of the table's `rows`. `later` are those that an erase logged as staying, and that are unchanged."""
        wanted = {each for row in (*holders, *later) for each in _marks(facts, row)}
        first: dict[str | tuple[str, ...], list[str]] = {}
        shared = set()
        for row in rows:
            key = key_parts(row)
            for each in wanted.intersection(_marks(facts, row)):
                if first.setdefault(each, key) != key:
                    shared.add(each)
        telling = wanted - shared
        # A row with no text of its own, or only such as a new row gets by itself, could be a newcomer as well.
        old = (row for row in later if any(text in telling for text in own_texts(facts, row)))
        return cls(facts, telling, max((_number(row) or 0 for row in old), default=None))

    def likeness(self, secret: str, line: Line, logged: LoggedRow, row: StoredRow) -> Likeness:
        digests = Digests(secret, replace(self.facts, identity=line.identity))
        now = digests.of(row)
        if now.identity and logged.identity:
            return Likeness.SAME if now.identity == logged.identity else Likeness.OTHER
        equal, shares_own = now.values == logged.values, not set(now.own).isdisjoint(logged.own)
        is_new = has_later_time(row, line.at)
        if (equal and (row.blanked or description(self.facts, row) in self.telling)) or (shares_own and not is_new):
            return Likeness.SAME
        if now.values in logged.others and not shares_own:
            return Likeness.OTHER
        number = _number(row)
        has_old_key = number is not None and self.old_below is not None and number < self.old_below
        is_old = has_old_key or (has_random_key(row) and not is_new)
        parts = [part for digest, part in digests.parts(row).items() if digest in logged.parts]
        if (shares_own and is_old) or any(self._proves(part, line, is_old, is_new) for part in parts):
            return Likeness.EARLIER
        return Likeness.ALIKE if equal or shares_own or parts else Likeness.UNLIKE

    def _proves(self, part: Part, line: Line, is_old: bool, is_new: bool) -> bool:
        """A namesake or a relative can share texts. So it also takes a sign that the row is from the backup."""
        telling = [text for text in part.texts if text in self.telling]
        has_address = any(map(is_address, telling))
        if part.time:
            return bool(telling) and part.time in self.telling and is_before(part.time, line.at)
        if is_old:
            return has_address or len(telling) > (0 if part.is_all else 1)
        return part.is_all and has_address and len(telling) > 1 and not is_new


def _marks(facts: TableFacts, row: StoredRow) -> list[str | tuple[str, ...]]:
    described = description(facts, row)
    return [described, *described] if described else []


def _number(row: StoredRow) -> int | None:
    key = list(row.ref.key.values())
    return key[0] if len(key) == 1 and isinstance(key[0], int) else None
