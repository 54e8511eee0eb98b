"""Turn the rows that a back end finds for an export into a result, or into a zip."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import IO

from reprieve.core.collector import Collector, Columns
from reprieve.core.exporting.archive import Archive
from reprieve.core.exporting.cells import Cells
from reprieve.core.exporting.files import opened
from reprieve.results import Export, ExportedRow


def export(collect: Callable[[Collector], None], out: str | os.PathLike[str] | IO[bytes] | None) -> Export:
    """Nothing is written to `out` until every row has been read."""
    if out is None:
        collect(kept := _InMemory())
        return replace(kept.summary(), rows=kept.rows, deletions=tuple(kept.deletions))
    with opened(out) as file, closing(Archive()) as archive:
        collect(archive)
        archive.write(file)
    return archive.summary()


class _InMemory(Collector):
    def start(self) -> None:
        super().start()
        self.rows: dict[str, list[ExportedRow]] = {}

    def _keep(self, table: str, names: Sequence[str], pages: Iterable[Columns]) -> None:
        for *columns, deleted in pages:
            rows = zip(*(Cells(column).plain for column in columns), deleted, strict=True)
            self.rows.setdefault(table, []).extend(
                ExportedRow(dict(zip(names, values, strict=True)), bool(flag)) for *values, flag in rows
            )
