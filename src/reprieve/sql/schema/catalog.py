"""What `install` recorded: each table's way, storage and settings, and each link's number and rule."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase

import msgspec
import sqlalchemy as sa

from reprieve.config import TrashAccess, Triggers
from reprieve.errors import Refused, Unsupported
from reprieve.graph import Link, Rule, Way
from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.reflected import PREFIX, ReflectedSchema
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.schema.catalog_copy import read_copy
from reprieve.sql.schema.format_1 import from_format_1
from reprieve.sql.schema.settings import TableSettings

FORMAT = 2
SET_ASIDE = f"{PREFIX}was_"


def set_aside_name(revision: int, column: str = "") -> str:
    """Name the trash column that keeps another's old values. With no `column`, return what such names begin with."""
    return f"{SET_ASIDE}{revision}_{column and hashlib.sha256(column.encode()).hexdigest()[:8]}"


class ColumnChange(msgspec.Struct, omit_defaults=True):
    """What a migration did to a column while rows were in the trash, where its effect on those rows is not certain."""

    column: str
    cause: str
    """What happened, as the rest of a sentence that begins with the column."""
    until: datetime
    """It concerns the rows that left their table up to this time."""
    kept_in: str | None = None
    """The trash column that their earlier values were set aside in."""
    expression: str | None = None
    """From `--convert`. It is recorded only while an earlier change to the column has none."""
    assumed: bool = False
    """The column is new and the rows have its default, which is right while the table's older rows have it too."""
    last_key: int | None = None
    """The highest key of those older rows, if the key is one integer."""
    since: datetime | None = None
    """It concerns no row that left before this time. Those from then on were caught between a migration and install."""

    def covers(self, move: datetime) -> bool:
        return (self.since or move) <= move <= self.until


class TableRecord(msgspec.Struct, omit_defaults=True):
    way: Way
    storage: str
    """The end of the names of its trash table and its unlink table. It stays the same when the table is renamed."""
    chosen: bool = False
    """Moving was asked for, so the table does not begin to mark when it gains a `deleted_at`."""
    managed: bool = False
    """Marking was asked for. A table that marks only because it has a `deleted_at` is adopted, and not managed."""
    keeps_view: bool = False
    """An earlier release gave it a view, which stays even if the table is adopted."""
    settings: TableSettings = TableSettings()
    columns: list[str] = []
    """The table's columns at the last install, in order."""
    changes: list[ColumnChange] = []
    """Oldest first."""
    converted: dict[str, list[str]] = {}
    """The expressions that each column has been converted with, so that repeating an install repeats none."""
    retired: list[str] = []
    """Columns that the table has dropped, kept in the trash while they hold values."""
    triggers: dict[str, str] = {}
    """The event of each of the application's triggers by name, on a server that lists them only for some users."""
    unstamped: dict[int, int] = {}
    """By deletion, how many of the rows that it marked here lost their stamps in a migration, and may seem deleted."""
    blanked_parents: bool = False
    """A `keep` link has been able to leave blanked parents in it."""
    index_links: bool = False
    """`doctor` has asked for an index on each link that has none."""
    index_live_links: bool = False
    """`doctor` has asked for an index of live rows on each link."""

    def rename_column(self, old: str, new: str) -> None:
        self.columns, self.retired = (
            [new if name == old else name for name in each] for each in (self.columns, self.retired)
        )
        for change in self.changes:
            change.column = new if change.column == old else change.column

    @property
    def trash(self) -> str:
        return f"trash_{self.storage}"

    @property
    def unlinks(self) -> str:
        return f"unlinks_{self.storage}"


class LinkRecord(msgspec.Struct, omit_defaults=True):
    """What one source said of a link."""

    child: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    rule: Rule
    fixed: bool = False
    protect: bool = False
    type_column: str | None = None
    type_value: str | int | None = None
    owns: bool = False
    keeps_rule: bool = False

    @classmethod
    def of(cls, link: Link) -> LinkRecord:
        record = cls(**{name: getattr(link, name) for name in cls.__struct_fields__})
        if link.replacement:  # Only the application can compute the new value, so others must not delete past the link.
            record.rule, record.fixed = Rule.RESTRICT, True
        return record

    def link(self) -> Link:
        return Link(**msgspec.structs.asdict(self))


class Catalog(msgspec.Struct, omit_defaults=True):
    tables: dict[str, TableRecord] = {}
    numbered: dict[int, LinkRecord] = {}
    """The links that have a pin column. A number is never used again."""
    last_number: int = 0
    replacing: list[int] = []
    """The links that unlink by storing another value, which their columns need not be nullable for."""
    without_records: list[int] = []
    """The links that have never had a rule that unlinks, and so have no place for unlink records."""
    from_models: list[LinkRecord] = []
    from_config: list[LinkRecord] = []
    """These two lists apply in a process that has no models, or no config file."""
    retention: float | None = None
    """In seconds, for the tables that have no period of their own."""
    triggers: Triggers | None = None
    """For the tables that have no such setting of their own."""
    erasure_log: str | None = None
    erasure_secret: str | None = None
    """The key of the digests in the erasure log."""
    catch_deletes: bool = False
    trash_access: TrashAccess = TrashAccess.AUTO
    dumped_by_others: bool = False
    """An install has found a role whose `pg_dump` would stop at row security on reprieve's tables."""
    subscribers_need_tables: bool = True
    roles: list[str] = []
    """Those that row security hides marked rows from."""
    needs_application: dict[str, list[str]] = {}
    """By table, the verbs for which the application has code to run. A process without that code refuses them."""
    views: bool = True
    """Managed tables have a view of their live rows."""
    all_tables: bool = False
    """An install has named no tables, so a new table is wanted too."""
    excluded: list[str] = []
    """The patterns of `--exclude`. They do not apply to a table that has been installed by name since."""

    def excludes(self, table: str) -> bool:
        return table not in self.tables and any(fnmatchcase(table, pattern) for pattern in self.excluded)

    def require_included(self, table: str) -> None:
        if self.excludes(table):
            raise Refused(f"{table} is excluded, so it has no trash. Include it with `reprieve install {table}`.")

    def copy(self) -> Catalog:
        return msgspec.json.decode(self.encode(), type=Catalog)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


@dataclass(frozen=True)
class CatalogRow:
    """The catalog's one row. `revision` is 0 until an install has written it."""

    catalog: Catalog = field(default_factory=Catalog)
    revision: int = 0
    format: int = FORMAT
    identities: str | None = None
    """As `Identities.decode` takes them."""


def read_catalog(dialect: Dialect, connection: sa.Connection, reflected: ReflectedSchema) -> CatalogRow:
    """Read the catalog, converting one of an earlier format to the current one."""
    if "catalog" not in reflected.internal:
        return CatalogRow()
    row = run_sql(connection, f"SELECT * FROM {dialect.qualified(dialect.internal_table('catalog'))}").first()
    if row is None:  # The schema was loaded without its data.
        return CatalogRow(msgspec.json.decode(json.dumps(read_copy(dialect, connection, reflected)), type=Catalog))
    if row.format > FORMAT:
        raise Unsupported(
            f"This database holds reprieve's format {row.format}, and this release reads {FORMAT}. Upgrade reprieve."
        )
    contents = row.contents
    if row.format == 1:
        contents = msgspec.json.encode(from_format_1(msgspec.json.decode(contents), reflected))
    catalog = msgspec.json.decode(contents, type=Catalog)
    for record in catalog.tables.values() if row.format == 1 else ():
        record.keeps_view = record.way is Way.MARK
    return CatalogRow(catalog, row.revision, row.format, getattr(row, "identities", None))
