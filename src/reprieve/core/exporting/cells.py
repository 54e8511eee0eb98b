"""One column of some rows, as JSON and CSV hold it.

Few values need any change, so a whole column is tested at once, and only one that fails is gone through in Python.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

import msgspec

from reprieve.core.masking import without_secrets
from reprieve.core.serialize import plain

_SPELLED_BY_MSGSPEC = {datetime, date, time, UUID, Decimal}
_EXACT_IN_A_SPREADSHEET = 10**15
_MISREAD = r"\s*(?:[-+=@'\uff0b\uff0d\uff1d\uff20]|0\d|\d{16}|[\d.]+[eE][-+]?\d+\s*(?:\0|\Z))|[\t\r\n]"
"""The start of text that a spreadsheet would run as a formula, or change by reading it as a number."""
_IS_MISREAD = re.compile(_MISREAD).match
_HAS_MISREAD = re.compile(rf"\0(?![A-Za-z])(?:{_MISREAD})").search
_HAS_JSON = re.compile(r"\0[\s{\[]").search
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f]")
_CONTROL_BYTES = bytes(code for code in range(1, 128) if _CONTROL.match(chr(code)))


class Cells:
    """`plain` has the values as JSON holds them, without the secrets inside them."""

    def __init__(self, values: Sequence[Any]) -> None:
        kinds = set(map(type, values))
        self._values = values
        self._present = [value for value in values if value is not None] if NoneType in kinds else values
        kinds -= {NoneType, int} if float in kinds else {NoneType}  # SQLite gives a whole number as an int.
        self._kind: type | None = kinds.pop() if len(kinds) == 1 else object if kinds else None
        self._joined = "\0" + "\0".join(self._present) if self._kind is str else ""
        self.plain: Sequence[Any] = values if self._is_plain() else self._converted()

    def for_csv(self) -> Sequence[Any]:
        """Return text and numbers, with an apostrophe before each that a spreadsheet would not show as it is."""
        if not self._suits_a_spreadsheet():
            return list(map(_for_csv, self._values, self.plain))
        return self.plain if self._present is self._values else ["" if each is None else each for each in self.plain]

    def _is_plain(self) -> bool:
        if self._kind is str:
            text = self._joined
            return not ("://" in text or _HAS_JSON(text) or (not text.isascii() and _SURROGATE.search(text)))
        return self._kind in (None, int, bool) or (self._kind is float and math.isfinite(sum(self._present)))

    def _converted(self) -> list[Any]:
        if self._kind in _SPELLED_BY_MSGSPEC:
            converted: list[Any] = msgspec.to_builtins(list(self._values))
            return converted
        return [_encodable(without_secrets(plain(value))) for value in self._values]

    def _suits_a_spreadsheet(self) -> bool:
        if self._kind in (int, float) and self.plain is self._values:
            return bool(max(max(self._present), -min(self._present)) < _EXACT_IN_A_SPREADSHEET)
        if self._kind is Decimal:
            return max(map(len, filter(None, self.plain))) < len(str(_EXACT_IN_A_SPREADSHEET))
        if self._kind is not str or self.plain is not self._values:
            return self._kind is None or self._kind in _SPELLED_BY_MSGSPEC
        encoded = self._joined.encode()
        has_control = len(encoded.translate(None, _CONTROL_BYTES)) < len(encoded)
        return not (has_control or encoded.count(0) > len(self._present) or _HAS_MISREAD(self._joined))


def as_text(value: object) -> str:
    """Spell a plain value for a person. A control character is written as an escape, such as `\\x00`."""
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def as_csv_text(text: str) -> str:
    return f"'{text}" if _IS_MISREAD(text) else text


def _for_csv(original: Any, value: Any) -> Any:
    if type(original) in (int, Decimal):
        digits = Decimal(original).as_tuple().digits
        is_rounded = len(bytes(digits).rstrip(b"\0")) > 15 or Decimal(original).adjusted() >= 15
        return f"'{value}" if is_rounded else value
    return value if isinstance(value, float) else as_csv_text(as_text(value))


def _encodable(value: Any) -> Any:
    """Write each lone surrogate, which JSON columns can hold and UTF-8 cannot, as an escape."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_encodable(name): _encodable(item) for name, item in value.items()}
    return [_encodable(item) for item in value] if isinstance(value, list) else value
