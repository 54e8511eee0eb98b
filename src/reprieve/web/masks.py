"""Results with their secrets taken out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any, TypeVar

from reprieve.core.labels import label_columns
from reprieve.core.masking import MASK, is_masked, without_secrets
from reprieve.graph import Graph
from reprieve.results import Blocker, Deletion, Event, Finding, LeftRows, Plan, Purge, Restoration, Row, RowRef

AnyRow = TypeVar("AnyRow", bound=Row)


class Masks:
    """Keys and labels are made of columns, so they are masked along with them."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._is_masked = cache(partial(is_masked, graph))

    def hides(self, table: str, columns: Iterable[str]) -> bool:
        """Tell whether any of a table's `columns` is masked. Of a table that has been dropped, none is known to be."""
        return table in self.graph.tables and any(self._is_masked(table, name) for name in columns)

    def hides_key(self, table: str) -> bool:
        return table in self.graph.tables and self.hides(table, self.graph.tables[table].key)

    def hides_label(self, table: str) -> bool:
        """Where no column is the label, as on DynamoDB, each row's is chosen from the attributes that it has."""
        known = self.graph.tables.get(table)
        return bool(known and self.hides(table, known.label or label_columns(known.masked)))

    def hides_name(self, table: str) -> bool:
        """Tell whether a search by key and label could be used to guess a secret."""
        return self.hides_key(table) or self.hides_label(table)

    def may_quote_secret(self, message: str) -> bool:
        """Tell whether a message names a masked column, or a table whose rows it would name by one."""
        words = re.findall(r"\w+", message)
        named = (table for table in self.graph.tables if table.rpartition(".")[2] in message)
        return any(self.hides_name(table) or self.hides(table, words) for table in named)

    def ref(self, ref: RowRef) -> RowRef:
        return RowRef(ref.table, self._values(ref.table, ref.key), None if self.hides_label(ref.table) else ref.label)

    def row(self, row: AnyRow) -> AnyRow:
        """On DynamoDB, the attributes that hold an item's keys have its key fields inside them."""
        table = row.ref.table
        parts = [str(value) for name, value in row.ref.key.items() if self.hides(table, [name])]
        values = {
            name: MASK if isinstance(value, str) and any(part in value for part in parts) else value
            for name, value in self._values(table, row.values).items()
        }
        open_links = {link.name for link in self.graph.parents(table) if not self.hides(table, link.columns)}
        parents = {name: self.ref(parent) for name, parent in row.parents.items() if name in open_links}
        return replace(row, ref=self.ref(row.ref), values=values, parents=parents)

    def plan(self, plan: Plan) -> Plan:
        blockers, held = tuple(map(self.blocker, plan.blockers)), tuple(map(self.ref, plan.held_rows))
        return replace(plan, root=plan.root and self.ref(plan.root), blockers=blockers, held_rows=held)

    def purge(self, purge: Purge) -> Purge:
        blockers, held = tuple(map(self.blocker, purge.blockers)), tuple(map(self.ref, purge.held_rows))
        return replace(purge, blockers=blockers, held_rows=held)

    def blocker(self, blocker: Blocker) -> Blocker:
        return replace(blocker, samples=tuple(map(self.ref, blocker.samples)))

    def deletion(self, deletion: Deletion) -> Deletion:
        table, words = deletion.table, re.findall(r"\w+", deletion.where or "")
        return replace(
            deletion,
            key=None if self.hides_key(table) else deletion.key,
            label=None if self.hides_label(table) else deletion.label,
            scope=None if self.hides_key(table) and (deletion.scope or "") in (deletion.key or "") else deletion.scope,
            where=MASK if self.hides(table, words) else deletion.where,
        )

    def restoration(self, result: Restoration) -> Restoration:
        return replace(result, left=tuple(map(self._left, result.left)))

    def _left(self, left: LeftRows) -> LeftRows:
        """Its message quotes the rows."""
        row, other = left.row and self.ref(left.row), left.other and self.ref(left.other)
        message = left.message if (row, other) == (left.row, left.other) else left.cause.value
        return replace(left, row=row, other=other, message=message)

    def event(self, event: Event) -> Event:
        return replace(event, key=self._values(event.table, event.key), values=self._values(event.table, event.values))

    def finding(self, finding: Finding) -> Finding:
        """Its problem may quote some rows as examples."""
        return replace(finding, problem=finding.check) if self.hides_name(finding.table or "") else finding

    def _values(self, table: str, values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: MASK if self.hides(table, [name]) else without_secrets(value) for name, value in values.items()}
