"""Rows that delete capture kept as text, since a migration had left no place for them in the trash.

Each is stored with its table's shape at the time. More migrations may have followed, so a value goes into its column
only if that is certain to be right. Any other waits for `--convert`, as those in the trash do.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

import msgspec

from reprieve.graph import Way
from reprieve.sql.dialects.postgresql.reflection import read_column
from reprieve.sql.dialects.reflected import PREFIX, Column, TableInfo
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.values import as_time
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.catalog import ColumnChange, TableRecord, set_aside_name
from reprieve.sql.schema.column_changes import Comparison
from reprieve.sql.schema.identities import CATALOG, Identities, TableIdentity
from reprieve.sql.schema.reading import Schema

SHAPES, UNFILED = "shapes", "unfiled"
FILLED = "is new, and the rows that stayed in the table have values of their own there"
AT_INSTALL = "'epoch'"
"""The stamp of the rows of `shapes` that say how the last install left each table."""
DIGEST = "md5(s.name || s.description::text)"
ROWS = f"reprieve.{UNFILED} u JOIN reprieve.{SHAPES} s USING (stamp, name)"
_SHAPES = f"""SELECT {DIGEST}, min(stamp), max(stamp), s.name, s.description::text,
    json_agg(DISTINCT link) FILTER (WHERE link IS NOT NULL)::text
FROM reprieve.{SHAPES} s LEFT JOIN LATERAL (
    SELECT DISTINCT link FROM reprieve.{UNFILED} u WHERE (u.stamp, u.name) = (s.stamp, s.name)) l ON true
WHERE stamp > {AT_INSTALL} GROUP BY s.name, s.description ORDER BY 2"""


@dataclass(eq=False)
class Shape:
    """A table as it was for the deletions from `first` to `last`."""

    digest: str
    first: datetime
    last: datetime
    called: str
    """The name that the ledger counts its rows under."""
    identity: TableIdentity
    columns: dict[str, Column]
    links: list[str]
    """For each foreign key that overwrote references, its action and its columns' numbers. Deleted rows have ''."""
    table: str | None
    """The installed table that it is now."""
    values: dict[str, tuple[str, Column]] = field(default_factory=dict)
    """Once that is decided: for each column of the trash, the SQL for its value in a row `u`, and its type."""
    added: list[Column] = field(default_factory=list)
    """Those of them that the trash is to gain for the purpose."""
    current: dict[str, str] = field(default_factory=dict)
    """The columns whose values are still right, by the names that they had."""

    def value(self, name: str) -> str:
        return f"(u.row_values ->> '{self.identity.columns[name].number}')"

    def keep(self, name: str, into: Column, is_new: bool = False) -> None:
        self.added += [replace(into, collation=None)] if is_new else []
        self.values[into.name] = f"{self.value(name)}::{self.columns[name].in_trash.type}", into

    def named_by(self, identity: TableIdentity | None) -> dict[str, str] | None:
        """Return its name for each column of the same table at another time. None if that is another table."""
        if not identity or identity.id != self.identity.id:
            return None
        own = {column.number: name for name, column in self.identity.columns.items()}
        return {name: own[column.number] for name, column in identity.columns.items() if column.number in own}


def read_shapes(context: VerbContext, schema: Schema) -> list[Shape]:
    """Read them, oldest first. `schema` has the renamings and the new tables in its catalog."""
    if SHAPES not in schema.reflected.internal:
        return []
    identities, tables, shapes = schema.identities, schema.catalog.tables, []
    known = {
        each.id: name for time in (identities.before, identities.now) for name, each in time.items() if name in tables
    }
    for digest, first, last, name, text, links in run_sql(context.connection, _SHAPES):
        described = json.loads(text)
        identity, called = msgspec.convert(described["identity"], TableIdentity), described["called"]
        loaded = described["database"] != identities.now[CATALOG].id
        table = known.get(identity.id) or next((each for each in (name, called) if loaded and each in tables), None)
        columns = {column.name: column for column in (read_column(row[1:]) for row in described["columns"])}
        for column in columns.values():
            column.type = column.type if column.custom_type or _is_type(context, column.type) else "text"
        links = json.loads(links or "[]")
        shapes.append(Shape(digest, as_time(first), as_time(last), called, identity, columns, links, table))
    return shapes


def _is_type(context: VerbContext, spelling: str) -> bool:
    """A type may have gone with its extension. And what a table holds must not become SQL unchecked."""
    query = f"SELECT to_regtype({context.dialect.literal(spelling)}) IS NOT NULL"
    is_plain = not {"-", "/"} & set(spelling)
    return is_plain and context.cached(("type", spelling), lambda: bool(run_sql(context.connection, query).scalar()))


class UnfiledRows:
    """Those of one table. `trash` and `identities.before` are as the last install left them, but for renamings."""

    def __init__(
        self, context: VerbContext, schema: Schema, table: str, shapes: list[Shape], renamed: Mapping[str, str]
    ) -> None:
        self.context, self.identities, self.table, self.renamed = context, schema.identities, table, renamed
        self.revision = schema.revision
        self.shapes = [shape for shape in shapes if shape.table == table]
        self.trash = schema.reflected.internal.get(schema.catalog.tables[table].trash) or TableInfo(table, None, table)
        self.info = schema.reflected.tables.get(table) or self.trash
        self.last = max((shape.last for shape in self.shapes if "" in shape.links), default=None)

    def holds(self, name: str, longer_than: int | None = None) -> bool:
        """Tell whether a row has a value for a column of the trash."""
        return any(self.has_value(s, old, longer_than) for s in self.shapes if (old := self._installed[s].get(name)))

    def has_value(self, shape: Shape, name: str, longer_than: int | None = None) -> bool:
        test = f"length({shape.value(name)}) > {-1 if longer_than is None else longer_than}"
        query = f"SELECT 1 FROM {ROWS} WHERE {DIGEST} = '{shape.digest}' AND {test} LIMIT 1"
        return run_sql(self.context.connection, query).first() is not None

    def last_before_change(self, name: str) -> datetime | None:
        """Return the last deletion whose rows have a column as the trash does, or not at all, and not as it is now."""
        behind = (shape for shape in self.shapes if "" in shape.links and not self._is_unchanged_since(shape, name))
        return max((s.last for s in behind if self.as_installed(s, name) or not self.source(s, name)), default=None)

    def more_changes(self, name: str, changes: Sequence[ColumnChange]) -> Iterator[ColumnChange]:
        """Yield a change for the rows that have a column neither as the trash nor as the table does."""
        spans: dict[str | None, list[Shape]] = {}
        for shape in (shape for shape in self.shapes if "" in shape.links and not self.is_current(shape, name)):
            source = self.source(shape, name)
            if any(
                each.column == name and each.covers(shape.last) and (each.kept_in or not source) for each in changes
            ):
                continue
            if not source or not self.info.columns[name].nullable or self.has_value(shape, source):
                spans.setdefault(source and shape.columns[source].in_trash.type, []).append(shape)
        for spelling, shapes in spans.items():
            first, last = shapes[0].first, max(shape.last for shape in shapes)
            if spelling is None:
                yield ColumnChange(name, FILLED, last, assumed=True)
            else:
                cause = f"was changed again after a DELETE was caught while it was {spelling}"
                yield ColumnChange(name, cause, last, set_aside_name(self.revision, f"{name} {spelling}"), since=first)

    def place(self, record: TableRecord, changes: Sequence[ColumnChange], in_trash: Callable[[Column], Column]) -> None:
        """Decide where each value goes, given the new `changes`."""
        for shape in self.shapes:
            aside = {each.column: each for each in changes if each.kept_in and each.covers(shape.last)}
            used = {self._place(shape, in_trash(column), aside.get(name)) for name, column in self.info.columns.items()}
            for name, old in self._installed[shape].items() if "" in shape.links else ():
                if old not in used and not name.startswith(PREFIX) and self.has_value(shape, old):
                    self._retire(shape, old, old if name in self.info.columns else name, record)

    def _place(self, shape: Shape, column: Column, change: ColumnChange | None) -> str | None:
        """Place the values for one column of the table, and name the shape's column that has them."""
        name, source = column.name, self.source(shape, column.name)
        if change and change.kept_in and change.since and source:
            shape.keep(source, replace(shape.columns[source].in_trash, name=change.kept_in), is_new=True)
        elif change and change.kept_in:
            if source := self.as_installed(shape, name) or source:
                shape.keep(source, replace(self.trash.columns[name].in_trash, name=change.kept_in))
        elif source and self.is_current(shape, name):
            shape.keep(source, column)
            shape.current[source] = name
        elif not source and column.default:
            shape.values[name] = f"({column.default})", column
        return source

    def _retire(self, shape: Shape, old: str, name: str, record: TableRecord) -> None:
        """Keep the values of a column that has been dropped, as the trash does."""
        if name in record.retired and self.as_installed(shape, name):
            shape.keep(old, self.trash.columns[name])
        elif name not in self.trash.columns and name not in self.info.columns:
            types = {each.columns[old].in_trash.type for each in self.shapes if old in each.columns}
            shape.keep(old, Column(name, "text" if len(types) > 1 else types.pop()), is_new=True)
            record.retired = sorted({*record.retired, name})

    def place_as_installed(self) -> None:
        """Decide the same for a table that is gone."""
        for shape in self.shapes:
            for name, column in self.trash.columns.items():
                if old := self.as_installed(shape, name):
                    shape.keep(old, column)

    def source(self, shape: Shape, name: str) -> str | None:
        """Name the shape's column that has become this one, or else that this one has replaced."""
        now = self._now[shape]
        return now.get(name) or (name if name in shape.columns and name not in now.values() else None)

    def is_current(self, shape: Shape, name: str) -> bool:
        """Tell whether a shape's values for a column of the table are still right."""
        return name in self._now[shape] and name not in self._since[shape].uncertain

    def as_installed(self, shape: Shape, name: str) -> str | None:
        """Name the shape's column that is as this column of the trash is."""
        old = self._installed[shape].get(name)
        if not old or name not in self.trash.columns:
            return None
        info, then = self._view(shape, self._installed[shape])
        comparison = self._compare(self.trash, self.identities.before.get(self.table), info, then)
        return None if name in comparison.uncertain or name in comparison.retyped else old

    def _is_unchanged_since(self, shape: Shape, name: str) -> bool:
        """A column that was added to replace another may not have been filled in while the other was still there."""
        old = self._installed[shape].get(name)
        replaced = old and old not in self._now[shape].values()
        return self.is_current(shape, name) and name not in self._since[shape].retyped and not replaced

    @cached_property
    def _installed(self) -> dict[Shape, dict[str, str]]:
        found = {}
        for shape in self.shapes:
            by_number = shape.named_by(self.identities.before.get(self.table)) or {}
            others = {self.renamed.get(name, name): name for name in shape.columns if name not in by_number.values()}
            taken = self.trash.columns if by_number else {}
            found[shape] = by_number | {new: old for new, old in others.items() if new not in taken}
        return found

    @cached_property
    def _now(self) -> dict[Shape, dict[str, str]]:
        now = self.identities.now.get(self.table)
        return {
            shape: by_number if (by_number := shape.named_by(now)) is not None else self._by_name(shape)
            for shape in self.shapes
        }

    def _by_name(self, shape: Shape) -> dict[str, str]:
        return {new: old for new, old in self._installed[shape].items() if new in self.info.columns}

    @cached_property
    def _since(self) -> dict[Shape, Comparison]:
        now = self.identities.now.get(self.table)
        return {shape: self._compare(*self._view(shape, self._now[shape]), self.info, now) for shape in self.shapes}

    def _view(self, shape: Shape, names: Mapping[str, str]) -> tuple[TableInfo, TableIdentity]:
        """Describe a shape with other names for its columns. It spells an extension's types with their schema."""
        columns = {}
        for new, old in names.items():
            column = columns[new] = replace(shape.columns[old], name=new)
            for other in filter(None, (self.trash.columns.get(new), self.info.columns.get(new))):
                column.type = other.type if column.type.endswith(f".{other.type}") else column.type
        identity = msgspec.structs.replace(
            shape.identity, columns={new: shape.identity.columns[old] for new, old in names.items()}
        )
        return TableInfo(self.table, None, self.table, columns), identity

    def _compare(
        self, old: TableInfo, before: TableIdentity | None, new: TableInfo, now: TableIdentity | None
    ) -> Comparison:
        stored = replace(old, columns={name: column.in_trash for name, column in old.columns.items()})
        record = TableRecord(Way.MOVE, "", columns=[name for name in new.columns if name in old.columns])
        times = [{self.table: each} if each else {} for each in (before, now)]
        if before and now and before.id == now.id:
            times = [{**time, CATALOG: now} for time in times]
        return Comparison(replace(new, name=self.table), stored, record, Identities(*times))
