"""The file that an export goes to: private, and in its place only once it is whole."""

from __future__ import annotations

import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from reprieve.errors import UsageError


@contextmanager
def opened(out: str | os.PathLike[str] | IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield a file to write the zip to. A file object is left open, and its errors are the caller's own."""
    if not isinstance(out, str | os.PathLike):
        if not hasattr(out, "write") or hasattr(out, "encoding"):
            raise UsageError(f"out= takes a path or a file opened in binary mode, not {type(out).__name__}.")
        yield out
        return
    try:
        path = Path(out)
        if "\0" in str(path):
            raise UsageError("The name of the export's file contains a NUL. Remove it.")
        is_stream = path.exists() and not path.is_file()  # Such as a pipe. A folder fails to open.
        with path.open("wb") if is_stream else _replacing(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:
        raise UsageError(
            f"Cannot write the export to {out}: {error.strerror or error}. Check the path, and that there is room "
            "both there and in the folder for temporary files."
        ) from error


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    if path.exists() and path.stat().st_size and not zipfile.is_zipfile(path):
        raise UsageError(f"{path} exists and is not a zip, so it was left as it is. Give the export another name.")
    descriptor, name = tempfile.mkstemp(".part", ".reprieve-", path.parent)  # Only its owner can read it.
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        os.replace(name, path)
    finally:
        Path(name).unlink(missing_ok=True)
