"""An export as a zip: `index.html`, `data.json`, and a file in `csv/` for each table.

A zip is written one file at a time. So the rows go to temporary files first, which have no names.
"""

from __future__ import annotations

import csv
import io
import itertools
import re
import stat
import tempfile
import time
import unicodedata
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any

import msgspec

from reprieve.core.collector import Collector, Columns
from reprieve.core.exporting import page
from reprieve.core.exporting.cells import Cells, as_csv_text, as_text

_BLOCK = 256 * 1024
_LONGEST_FILE_NAME = 60
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
_ENCODER = msgspec.json.Encoder()
_STATES = ("no", "yes")


class _Row(msgspec.Struct, gc=False):
    values: Any
    deleted: bool


class _Parts:
    """Bytes that are written now and copied later."""

    def __init__(self) -> None:
        self.file = tempfile.SpooledTemporaryFile(_BLOCK)  # noqa: SIM115

    def write(self, data: bytes | memoryview | str) -> None:
        self.file.write(data.encode(errors="backslashreplace") if isinstance(data, str) else data)

    @property
    def size(self) -> int:
        return self.file.seek(0, io.SEEK_END)

    def read(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        end = self.size if end is None else end
        self.file.seek(start)
        for position in range(start, end, _BLOCK):
            yield self.file.read(min(_BLOCK, end - position))


class Archive(Collector):
    _parts: tuple[_Parts, ...] = ()

    def start(self) -> None:
        super().start()
        self.close()
        self._parts = self._json, self._csv, self._html = _Parts(), _Parts(), _Parts()
        self._files: dict[str, str] = {}
        """By table, the name of its CSV file."""
        self._spans: dict[str, tuple[int, int]] = {}
        """By table, where that file lies in `_csv`."""

    def close(self) -> None:
        for parts in self._parts:
            parts.file.close()

    def write(self, file: IO[bytes]) -> None:
        """Write the zip. The file need not be seekable."""
        export, encode = self.summary(), msgspec.json.encode
        facts = {"counts": export.counts, "deleted": export.deleted, "masked": export.masked}
        opening = encode(facts | {"deletions": self.deletions})[:-1] + b',"rows":{'
        for text in page.closing(export, self.deletions):
            self._html.write(text)
        with zipfile.ZipFile(file, "w") as archive:
            html = itertools.chain([page.opening(export, self._files).encode()], self._html.read())
            _add(archive, "index.html", self._html.size, html)
            _add(archive, "data.json", self._json.size, itertools.chain([opening], self._json.read(), [b"}}\n"]))
            for table, (start, end) in self._spans.items():
                _add(archive, self._files[table], end - start, self._csv.read(start, end))

    def _keep(self, table: str, names: Sequence[str], pages: Iterable[Columns]) -> None:
        start, written, as_object = self._csv.size, 0, _object_maker(names)
        for *columns, flags in pages:
            if not written:
                self._begin_table(table, names)
            cells, deleted = list(map(Cells, columns)), list(map(bool, flags))
            plain = [each.plain for each in cells]
            objects = map(as_object, *plain) if plain else ({} for _ in deleted)
            self._json.write(b",\n" if written else b"")
            self._json.write(memoryview(msgspec.json.encode(list(map(_Row, objects, deleted))))[1:-1])
            self._write_csv(zip(*(each.for_csv() for each in cells), map(_STATES.__getitem__, deleted), strict=True))
            shown = itertools.islice(zip(*plain, deleted, strict=True), max(page.MOST_ROWS - written, 0))
            self._html.write("".join(page.table_rows(shown)))
            written += len(deleted)
        if written:
            self._json.write(b"]")
            self._html.write(page.table_end(written, self._files[table]))
            self._spans[table] = start, self._csv.size

    def _begin_table(self, table: str, names: Sequence[str]) -> None:
        self._json.write((b",\n" if self._files else b"\n") + msgspec.json.encode(table) + b":[")
        self._files[table] = file = _file_name(table, self._files.values())
        self._html.write(page.table_start(table, file, names))
        flag = next(name for length in itertools.count() if (name := "row_is_deleted" + "_" * length) not in names)
        self._csv.write("\ufeff")  # Without it, Excel does not read the file as UTF-8.
        self._write_csv([[*(as_csv_text(as_text(name)) for name in names), flag]])

    def _write_csv(self, rows: Iterable[Sequence[Any]]) -> None:
        """Write rows of text and numbers. All text is quoted, as some spreadsheets also split at a semicolon or a tab.

        A JSON array that needs no escape is such a line between brackets, and takes a fifth of the time to make.
        """
        lines = _ENCODER.encode_lines(listed := list(rows))
        if b"\\" not in lines:
            self._csv.write(lines[1:-2].replace(b"]\n[", b"\r\n") + b"\r\n")
            return
        csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC).writerows(listed)
        self._csv.write(text.getvalue())


def _object_maker(names: Sequence[str]) -> Callable[..., Any]:
    """Return what makes a JSON object of a row's values. A struct is quicker, but takes no name that needs escapes."""
    if any(re.search(r'["\\\0-\x1f]', name) for name in names):
        return lambda *values: dict(zip(names, values, strict=True))
    fields = {f"c{position}": name for position, name in enumerate(names)}
    return msgspec.defstruct("Values", list(fields), rename=fields, gc=False)


def _file_name(table: str, taken: Iterable[str]) -> str:
    """Name a table's CSV file so that every file system keeps it, apart from the others and inside the folder."""
    stem = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFKC", table))[:_LONGEST_FILE_NAME].strip("_-") or "table"
    stem += "_" if _RESERVED_ON_WINDOWS.fullmatch(stem) else ""
    known = {name.casefold() for name in taken}
    names = (f"csv/{stem}{f'-{number}' if number > 1 else ''}.csv" for number in itertools.count(1))
    return next(name for name in names if name.casefold() not in known)


def _add(archive: zipfile.ZipFile, name: str, size: int, blocks: Iterable[bytes]) -> None:
    info = zipfile.ZipInfo(name, time.localtime()[:6])
    info.compress_type, info.external_attr = zipfile.ZIP_DEFLATED, (stat.S_IFREG | 0o600) << 16
    info.file_size = size  # By which zipfile knows whether it needs the format for large files.
    info._compresslevel = 1  # type: ignore[attr-defined]  # It is public, as compress_level, only from Python 3.13.
    with archive.open(info, "w") as member:
        for block in blocks:
            member.write(block)
