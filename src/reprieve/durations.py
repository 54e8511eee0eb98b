"""Lengths of time as people type them."""

import re
from datetime import timedelta
from functools import lru_cache

import pytimeparse2

from reprieve.errors import UsageError

LONGEST = timedelta(days=365 * 200)


@lru_cache(maxsize=256)
def _seconds(text: str) -> float | None:
    has_unit = text == "0" or re.search("[a-z]", text, re.IGNORECASE)
    return pytimeparse2.parse(text) if has_unit and len(text) < 100 else None


def parse_duration(value: str | timedelta) -> timedelta:
    """Read `90d`, `90 days`, `12h` or `1w 2d`."""
    seconds: float | None
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    else:
        text = str(value).strip()
        # A purge that reads "6m" as minutes when months were meant cannot be taken back.
        if re.fullmatch(r"[\d.]+\s*m", text, re.IGNORECASE):
            raise UsageError(f"{value!r} could be minutes or months. Write {text[:-1]}min or {text[:-1]}months.")
        seconds = _seconds(text)
    if seconds is None or not 0 <= seconds <= LONGEST.total_seconds():
        raise UsageError(f"{value!r} is not a length of time up to 200 years. Write it like 90d, '90 days' or 12h.")
    return timedelta(seconds=seconds)
