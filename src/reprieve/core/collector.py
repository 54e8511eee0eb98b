"""What a back end hands the rows of an export to."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reprieve.core.masking import is_masked, without_secrets
from reprieve.core.serialize import plain
from reprieve.graph import Graph
from reprieve.results import Counts, Deletion, Export

Rows = Sequence[Sequence[Any]]
"""Some rows, each as its values followed by whether it is deleted."""
Columns = Sequence[Sequence[Any]]
"""The same, column by column."""


class Collector(ABC):
    """Counts the rows, and passes them to `_keep`. A back end calls `start` first in each attempt."""

    def start(self) -> None:
        """Forget what an earlier attempt gave."""
        self.counts, self.deleted = Counter[str](), Counter[str]()
        self.masked: dict[str, tuple[str, ...]] = {}
        self.deletions: list[dict[str, Any]] = []
        self.withheld: Counts = {}

    def add_table(self, table: str, names: Sequence[str], pages: Iterable[Rows], masked: Iterable[str]) -> None:
        """Take all of one table's rows, which have none of the `masked` columns. No page may be empty."""

        def counted() -> Iterator[Columns]:
            for page in pages:
                columns = list(zip(*page, strict=True))
                self.counts[table] += len(page)
                self.deleted[table] += sum(columns[-1])
                yield columns

        self._keep(table, names, counted())
        if self.counts[table] and (left_out := tuple(masked)):
            self.masked[table] = left_out

    def add_deletion(self, graph: Graph, entry: Deletion) -> None:
        """Take a ledger entry that is about the person's rows alone. Who made it is not the person's to know."""

        def unless_masked(text: str | None, columns: Iterable[str]) -> str | None:
            return None if any(is_masked(graph, entry.table, name) for name in columns) else text

        said = {
            "label": unless_masked(entry.label, graph.tables[entry.table].label),
            "where": unless_masked(entry.where, re.findall(r"\w+", entry.where or "")),
            "reason": entry.reason,
        }
        facts = {"id": entry.id, "stamp": entry.stamp, "state": entry.state, "table": entry.table}
        self.deletions.append(plain(facts) | without_secrets(said))

    def summary(self) -> Export:
        """Return the result, but for the rows and the ledger's entries."""
        return Export(dict(+self.counts), deleted=dict(+self.deleted), masked=self.masked, withheld=self.withheld)

    @abstractmethod
    def _keep(self, table: str, names: Sequence[str], pages: Iterable[Columns]) -> None: ...
