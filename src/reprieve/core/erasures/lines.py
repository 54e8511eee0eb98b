"""The lines of an erasure log, and how they reach and leave its file."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeAlias

import msgspec

Receipt: TypeAlias = tuple[int, datetime]
"""An erase's id in the ledger, and its stamp. The id alone is used again after a backup is restored."""
_START = re.compile(r'(?=\{\s*"erase"\s*:)')
# A log is ASCII, so these can only come from the way it was saved: byte order marks, and the zeros of UTF-16.
_ENCODING_BYTES = b"\x00\xef\xbb\xbf\xfe\xff"


class Outcome(StrEnum):
    DONE = "done"
    ROLLED_BACK = "rolled back"


class LoggedRow(msgspec.Struct, frozen=True, omit_defaults=True):
    """The keyed digests of a row that an erase was asked for. `recognising` makes and compares them."""

    key: str
    values: str = ""
    own: tuple[str, ...] = ()
    """One for each value that belongs to this row alone."""
    identity: str = ""
    others: tuple[str, ...] = ()
    """The `values` of the other rows that have had the key, and that were not erased."""
    parts: tuple[str, ...] = ()
    """One for each `Part`, by which an earlier version of the row is known."""


class Line(msgspec.Struct, frozen=True, omit_defaults=True):
    """Either some `rows` of an erase, written before its commit, or its `outcome`, written afterwards."""

    erase: int
    at: Annotated[datetime, msgspec.Meta(tz=True)]
    outcome: Outcome | None = None
    table: str = ""
    storage: str = ""
    """The table's name in reprieve's own records, which a renaming does not change."""
    cascade: bool = False
    secret: str = ""
    """Names the secret that the digests were made with."""
    identity: tuple[str, ...] = ()
    rows: tuple[LoggedRow, ...] = ()
    later: tuple[str, ...] = ()
    """The `values` of a few rows that stayed. A backup that has one of them had given out every lower key."""
    rules: tuple[str, ...] = ()
    """Those of `TableFacts`. A backup from before they were installed would erase in another way."""

    @property
    def receipt(self) -> Receipt:
        return self.erase, self.at

    def __str__(self) -> str:
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":"))


def append(path: Path, texts: Iterable[object], mode: int = 0o666) -> None:
    """Add lines to a file, creating it if need be, and wait until they are on the disk."""
    is_new = not path.exists()
    with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX)
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":  # A crash or an editor left the last line unfinished.
                file.write(b"\n")
        for text in texts:
            file.write(f"{text}\n".encode())
            file.flush()
        os.fsync(file.fileno())
    if is_new and sys.platform != "win32":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def read_texts(path: Path, last_bytes: int | None = None) -> Iterator[str]:
    """Yield the lines of a file, or of its end, however it was saved."""
    with path.open("rb") as file:
        if last_bytes:
            file.seek(max(file.seek(0, os.SEEK_END) - last_bytes, 0))
        for data in file:
            yield data.translate(None, _ENCODING_BYTES).decode("ascii", "replace").strip()


def read_lines(path: Path, last_bytes: int | None = None) -> Iterator[tuple[int, Line | None]]:
    """Yield each line with its number, or None in place of one that cannot be read."""
    for number, text in enumerate(read_texts(path, last_bytes), 1):
        for part in filter(None, _START.split(text)):  # Logs that were joined may share a line.
            try:
                line = msgspec.json.decode(part, type=Line)
            except (msgspec.DecodeError, RecursionError):
                yield number, None
            else:
                yield number, line if line.outcome or (line.table and line.rows) else None


def outcomes(lines: Iterable[Line]) -> dict[Receipt, Outcome | None]:
    """Return how each erase ended, or None if the log does not say. `DONE` is proof, so it overrules the other."""
    found: dict[Receipt, Outcome | None] = {}
    for line in lines:
        known = found.get(line.receipt)
        found[line.receipt] = known if known is Outcome.DONE else line.outcome or known
    return found
