"""Digests by which an erased row can be told from a later one with its key, without keeping any of its values."""

from __future__ import annotations

import hashlib
import hmac
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any
from uuid import UUID

from reprieve.core.erasures.lines import LoggedRow
from reprieve.core.reused_keys import Pick
from reprieve.core.serialize import plain
from reprieve.results import RowRef

_ADDRESS_OR_UUID = re.compile(r"[^@\s]+@[^@\s]+\.[^@\s]+|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_RANDOM_UUID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?[47][0-9a-f]{3}-?[89ab][0-9a-f]{3}-?[0-9a-f]{12}", re.IGNORECASE)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d")


@dataclass(frozen=True)
class TableFacts:
    """What the schema and the settings say about telling a table's rows apart."""

    name: str
    storage: str
    identity: tuple[str, ...] = ()
    """The columns that, by the configuration, never change and differ between rows that have had one key."""
    unique: Collection[str] = ()
    """The columns that no two live rows share a value of."""
    personal: Collection[str] = ()
    common: Collection[str] = ()
    """The columns in which a new row can have an earlier one's value by chance, such as keys and references."""
    changing: Collection[str] = ()
    """The columns that change by themselves, or when a row is deleted."""
    defaults: Mapping[str, str] = field(default_factory=dict)
    """The SQL of each column's default."""
    rules: tuple[str, ...] = ()
    """The settings that shape an erase, in any table. Each is a word, a space and the table's `storage`."""
    storages: Collection[str] = ()
    """Those of all the tables."""

    def is_common(self, name: str, value: object) -> bool:
        return name in self.common or (name in self.defaults and str(value) in self.defaults[name])


@dataclass(frozen=True)
class StoredRow:
    """A row, live or deleted. `pick` chooses it among those that have had its key, if anything does."""

    ref: RowRef
    values: Mapping[str, Any]
    pick: Pick
    blanked: bool = False
    """It is what an erase or a purge has left of a row, for the sake of kept rows."""


@dataclass(frozen=True)
class Part:
    """Some of a row's `texts`: all of them, all but one, or an email address. With `time`, also its earliest time.

    No other text is a part by itself, since a digest of a lone name or diagnosis would be easy to guess.
    """

    texts: tuple[str, ...]
    is_all: bool = False
    time: str = ""


class Digests:
    """Digests the rows of one table. Without the secret, no guess at a value can be tested against them."""

    def __init__(self, secret: str, facts: TableFacts) -> None:
        self._secret, self._facts = secret.encode(), facts

    def of(self, row: StoredRow, others: Sequence[StoredRow] = ()) -> LoggedRow:
        """Describe a row, leaving out whatever it shares with the `others` that have had its key."""
        key, facts = self.key(row), self._facts
        own = [self._digest("own", key, _text(value)) for name, value in row.values.items() if self._is_own(row, name)]
        declared = [row.values.get(name) for name in facts.identity]
        identity = self._digest("identity", key, *map(_text, declared)) if declared and None not in declared else ""
        spared = [self.of(other) for other in others]
        shared = {digest for each in spared for digest in (each.values, *each.own, each.identity, *each.parts)}
        whole = self.whole(row)
        return LoggedRow(
            key,
            "" if whole in shared else whole,
            tuple(sorted(set(own) - shared)),
            "" if identity in shared else identity,
            tuple(each.values for each in spared if each.values != whole),
            tuple(sorted(self.parts(row).keys() - shared)),
        )

    def whole(self, row: StoredRow) -> str:
        values = (value for name, value in row.values.items() if name not in self._facts.changing and value is not None)
        return self._digest("values", self.key(row), *sorted(map(_text, values)))

    def parts(self, row: StoredRow) -> dict[str, Part]:
        key = self.key(row)
        return {self._digest("part", key, part.time, *part.texts): part for part in _parts(self._facts, row)}

    def key(self, row: StoredRow) -> str:
        return self._digest("key", *key_parts(row))

    def _is_own(self, row: StoredRow, name: str) -> bool:
        """Tell whether a value is one person's. A unique number need not be: it may come from a counter, as keys do."""
        facts, value = self._facts, row.values[name]
        if name not in facts.unique or facts.is_common(name, value) or not value or not isinstance(value, str | UUID):
            return False
        text = str(value)
        if isinstance(value, UUID) or ("@" not in text and _ADDRESS_OR_UUID.fullmatch(text)):
            return True
        return not _is_from_key(row, text) and (name in facts.personal or bool(_ADDRESS_OR_UUID.fullmatch(text)))

    def _digest(self, *parts: str) -> str:
        return hmac.digest(self._secret, json.dumps(parts).encode(), "sha256")[:12].hex()


def secret_name(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()[:8]


def key_parts(row: StoredRow) -> list[str]:
    """Return a key's parts as text, without the names that a migration could change."""
    return list(map(_text, row.ref.key.values()))


def description(facts: TableFacts, row: StoredRow) -> tuple[str, ...]:
    """Return the texts and times of a row that a later row would not have just because it has the key."""
    return tuple(
        _text(value)
        for name, value in sorted(row.values.items())
        if value and isinstance(value, str | bytes | memoryview | date | UUID)
        if not facts.is_common(name, value) and name not in facts.changing
    )


def own_texts(facts: TableFacts, row: StoredRow) -> tuple[str, ...]:
    """Return the row's `description` in order, less its times and whatever may have been made from its key."""
    return tuple(sorted(text for text in description(facts, row) if not (_as_time(text) or _is_from_key(row, text))))


def _parts(facts: TableFacts, row: StoredRow) -> Iterator[Part]:
    """Numbers and flags are in no part. They change often, and tell few rows apart."""
    texts, described = own_texts(facts, row), [(each, _as_time(each)) for each in description(facts, row)]
    # A time that a person or a rule chose, such as the end of a month, can come again.
    exact = ((time, text) for text, time in described if time and (time.microsecond or 0 < time.second < 59))
    earliest = min(exact, default=(None, ""))[1]
    for time in {"", earliest} if texts else ():
        for some in (texts[:at] + texts[at + 1 :] for at in range(len(texts))):
            if len(some) > (0 if time else 1):
                yield Part(some, time=time)
        yield from (Part((text,), time=time) for text in texts if is_address(text))
        yield Part(texts, is_all=True, time=time)


def _is_from_key(row: StoredRow, text: str) -> bool:
    """Tell whether a text may have been made from the row's key, and so be made again for the next row that has it."""
    numbers = {digits.lstrip("0") for digits in re.findall(r"\d+", text)}
    return any(part in numbers or (not part.isdigit() and part in text) for part in key_parts(row))


def is_address(text: str) -> bool:
    return "@" in text and bool(_ADDRESS_OR_UUID.fullmatch(text))


def has_random_key(row: StoredRow) -> bool:
    return bool(row.ref.key) and all(map(_RANDOM_UUID.fullmatch, key_parts(row)))


def is_before(time: str, moment: datetime) -> bool:
    return bool((found := _as_time(time)) and found < moment.replace(microsecond=0))


def has_later_time(row: StoredRow, moment: datetime) -> bool:
    """Tell whether a row may have been written after a moment."""
    return any(time and time >= moment.replace(microsecond=0) for time in map(_as_time, row.values.values()))


def _as_time(value: object) -> datetime | None:
    """Read a time, or text that spells one. With no zone it is taken to be in UTC."""
    with suppress(ValueError):
        time = datetime.fromisoformat(value) if isinstance(value, str) and _TIME.match(value) else value
        if isinstance(time, datetime):
            return time.replace(tzinfo=time.tzinfo or UTC)
    return None


def _text(value: object) -> str:
    """Spell a value in the same way, whichever driver and time zone it was read with."""
    if isinstance(value, datetime) and value.tzinfo:
        with suppress(OverflowError):
            value = value.astimezone(UTC)
    value = plain(value)
    return json.dumps(value, sort_keys=True) if isinstance(value, dict | list) else str(value)
