"""Names for reprieve's objects in a database."""

from __future__ import annotations

import hashlib

from reprieve.sql.dialects.reflected import PREFIX

LONGEST_NAME = 63


def fit_name(name: str, room: int = LONGEST_NAME) -> str:
    """Shorten a name to what every database keeps, and keep it distinct."""
    encoded = name.encode()
    if len(encoded) <= room:
        return name
    return f"{encoded[: room - 9].decode(errors='ignore')}_{hashlib.sha256(encoded).hexdigest()[:8]}"


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]


def versioned(stem: str, *definition: object) -> str:
    """Name an object for its definition, so that an outdated one is noticed."""
    return f"{fit_name(PREFIX + stem, LONGEST_NAME - 9)}_{digest(*definition)}"
