"""What the erasure log and its replay ask of a back end."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from reprieve.core.erasures.lines import Receipt
from reprieve.core.erasures.log import ErasureLog
from reprieve.core.erasures.recognising import StoredRow, TableFacts

Read = TypeVar("Read")


class ErasureSource(Protocol):
    def log(self) -> ErasureLog | None: ...
    def secret(self) -> str | None: ...
    def in_ledger(self, receipts: Collection[Receipt]) -> Collection[Receipt]: ...

    def facts(self, table: str, storage: str) -> TableFacts:
        """Find a table by its name in reprieve's records, or else by its own."""

    def read(self, table: str, use: Callable[[Iterator[StoredRow]], Read], keys: Sequence[Any] | None = None) -> Read:
        """Give `use` all of a table's rows, live or deleted, or those with some keys. It may be called again."""
