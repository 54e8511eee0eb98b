"""What an erase or an export does when the rows that it names are not there."""

from __future__ import annotations

from collections.abc import Sequence

from reprieve.core.names import first_few
from reprieve.core.requests import Selection
from reprieve.errors import NotFound, UsageError
from reprieve.results import RowRef, format_key


class NoRoots(NotFound):
    """No row is named, so there is nothing to walk from. With `skip_missing`, the caller is not told so by an error."""

    def __init__(self, message: str, table: str, missing: Sequence[RowRef]) -> None:
        super().__init__(message)
        self.table = table
        self.missing = tuple(missing)


def require_roots(selection: Selection, table: str, found: int, missing: Sequence[RowRef]) -> None:
    """Refuse a call that names no row, or that has keys which no row has had and was not told to skip them."""
    if missing and not (found and selection.skip_missing):
        keys = first_few([format_key(each.key) for each in missing], separator="; ")
        cause = f"There is no {table} {keys}, live or deleted. Check the {'keys' if missing[1:] else 'key'}"
        if found:
            raise NotFound(f"{cause}. To erase the other rows all the same, add --skip-missing (skip_missing=True).")
        raise NoRoots(f"{cause}.", table, missing)
    if not found and selection.where is not None:
        raise NoRoots(f"No row of {table}, live or deleted, matches the condition. Check it.", table, ())
    if not found:
        raise UsageError(f"The list of keys is empty, so there is nothing to erase or export. Name a row of {table}.")
