"""Read the conditions of CHECK constraints out of a CREATE TABLE statement."""

from __future__ import annotations

import re
from collections.abc import Iterator

_TOKEN = r"""--[^\n]*|/\*.*?\*/|'(?:{character})*'|"[^"]*"|`[^`]*`|\w+|\S"""


def checks_in(definition: str, *, backslash_escapes: bool) -> Iterator[str]:
    character = r"[^'\\]|\\." if backslash_escapes else "[^']"
    start, depth = None, 0
    for token in re.finditer(_TOKEN.format(character=character), definition, re.DOTALL):
        if start is None:
            start = token.end() if token[0].upper() == "CHECK" else None
        elif token[0] in "()":
            depth += 1 if token[0] == "(" else -1
            if not depth:
                yield definition[start : token.end()].strip()
                start = None
