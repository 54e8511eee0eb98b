"""What `install` asks of an engine beyond its `Dialect`: triggers, views, indexes, and a safe way to run DDL."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar

import sqlalchemy as sa

from reprieve.errors import Unsupported
from reprieve.results import Installation, Step, Summary
from reprieve.sql.dialects.naming import digest as digest
from reprieve.sql.dialects.naming import versioned as versioned
from reprieve.sql.dialects.reflected import PREFIX, Column, Index, TableInfo
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.install.migrations.unfiled import Shape
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.reading import Schema

NAME = "\0name\0"
"""Stands for an object's name in its definition, until the name has been made from that definition."""
VIEW_ALIAS = rf"{PREFIX}view_[0-9a-f]{{8}}"
"""reprieve's views are recognised by this alias for the table, which every database keeps in the view's definition."""


def render(context: VerbContext, statement: sa.ClauseElement) -> str:
    """Write a statement or an expression out with its values, as a step has to be."""
    kind: Any = type(context.connection.dialect)
    return str(statement.compile(dialect=_without_parameters(kind), compile_kwargs={"literal_binds": True}))


@cache
def _without_parameters(kind: Any) -> Any:
    """A driver's own parameter style would have each percent sign doubled."""
    return kind(paramstyle="named")


def as_script(statements: Iterable[str]) -> str:
    return "".join(f"{statement};\n" for statement in statements)


@dataclass(frozen=True)
class DbObject:
    """A trigger, function, view or policy. Its `statements` create one that is wanted, and drop one that is found."""

    name: str
    """It changes with the definition."""
    table: str | None
    """None for what belongs to no one table. It is created before the rest, and dropped after."""
    statements: tuple[str, ...]
    purpose: str = ""
    """Of one that is wanted: what it does, for the plan."""
    source: str = ""
    """Of one that is found: its definition, which quotes the tables that it uses. Empty if it cannot be suspended."""
    blocks_storage: bool = False
    """It has to be dropped before a trash table is altered."""
    effect: str = ""
    """Of one that is wanted: what it changes for the application, as a sentence for the plan's summary."""

    @property
    def is_view(self) -> bool:
        return bool(re.fullmatch(VIEW_ALIAS, self.name))

    def then(self, statements: Iterable[object]) -> DbObject:
        """Add statements that run once, when the object has been created."""
        return replace(self, statements=(*self.statements, *map(str, statements)))


class NotableStep(Step):
    """A step whose description is among the warnings of the plan's summary."""


@dataclass
class Inventory:
    found: list[DbObject] = field(default_factory=list)
    names_in_use: set[tuple[str | None, str]] = field(default_factory=set)
    """The schema and lower-case name of everything of the application's that a view's name could clash with."""


@dataclass(frozen=True)
class InstallPlan:
    steps: list[Step]
    atomic: bool = False
    """Rows change places, so the steps have to share one transaction where the database allows it."""
    summary: Summary | None = None
    for_subscribers: Sequence[str] = ()

    @property
    def statements(self) -> list[str]:
        return [statement for step in self.steps for statement in step.statements]


class Installer(ABC):
    """It reads through `context`, and writes nothing except in `apply`."""

    supports_views = True
    trigger_tables: ClassVar[tuple[str, ...]] = ()
    """The tables that this engine's triggers keep their state in."""
    capture_follows_renames: ClassVar[bool] = False
    """Whether delete capture still copies a column after a migration has renamed it."""
    upsert: ClassVar[str | None] = "ON CONFLICT ({parts}) WHERE {predicate}"
    """How an upsert has to name a live-only index, if it has to."""

    def __init__(self, context: VerbContext) -> None:
        self.context = context
        self.dialect = context.dialect
        self.online = not context.joined
        """Each step may commit, so indexes can be built while the application writes."""
        self.catching_up = False
        """A verb is waiting, so a step soon gives up on a table's lock. See `InstallRequest.catching_up`."""
        self.may_repeat = False
        """Planning and applying again would do no more than follow what has happened meanwhile."""
        self.warnings: list[str] = []
        self.effects: list[str] = []
        """Sentences on what the plan changes for the application, beyond each `DbObject.effect`."""

    def warn(self, text: str) -> None:
        """Put a sentence or two in the summary of the plan that is being made."""
        if text not in self.warnings:
            self.warnings.append(text)

    def rows(self, query: str) -> list[Any]:
        return list(run_sql(self.context.connection, query))

    def run(self, statements: Iterable[str]) -> None:
        for statement in statements:
            run_sql(self.context.connection, statement)

    # Triggers, views and policies

    @abstractmethod
    def inventory(self) -> Inventory:
        """Find what earlier installs have left."""

    @abstractmethod
    def db_objects(self, schema: Schema) -> Iterator[DbObject]:
        """Yield the guards, key tracking, delete capture and policies that a schema needs."""

    def failing_triggers(self) -> dict[str, list[str]]:
        """Return each account that can no longer run its triggers, with the tables whose writes fail because of it."""
        return {}

    def is_noticeable(self, db_object: DbObject) -> bool:
        """Tell whether the application could notice that an object has come or gone, as it could a view."""
        return db_object.is_view

    def guard_columns(self, schema: Schema, store: TableStore) -> list[Column]:
        """Return the columns that the guards need in a table's trash."""
        return []

    def record_schema(self, schema: Schema, changed: bool) -> list[str]:
        """Return the statements that record the schema which the triggers were made for."""
        return []

    def file_rows(self, schema: Schema, shapes: Sequence[Shape], changed: bool) -> tuple[list[str], list[str]]:
        """Return the statements, for before and after any conversions, that put rows kept as text in the trash."""
        return [], []

    def view(self, store: TableStore, view: TableInfo) -> DbObject:
        columns = [self.dialect.quote(name) for name in store.info.columns]
        select = f"SELECT {', '.join(columns)} FROM {self.dialect.qualified(store.info)} AS {NAME}"
        statements = self.create_view(view, f"{select} WHERE {self.live(store)}")
        alias = versioned("view", store.name, select, [column.type for column in store.info.columns.values()])
        return DbObject(
            alias, store.name, tuple(sql.replace(NAME, alias) for sql in statements), f"the view {view.table}"
        )

    @abstractmethod
    def create_view(self, view: TableInfo, select: str) -> list[str]:
        """Make a view that runs with its reader's rights."""

    def replace_objects(self, info: TableInfo | None, drop: Sequence[str], create: Sequence[str]) -> list[str]:
        """Replace some of a table's objects so that no write slips in between."""
        return [*drop, *create]

    def before_objects(self, schema: Schema) -> Iterator[Step]:
        """Add the tables and columns of reprieve's that only some triggers and policies need."""
        return iter(())

    def grant_steps(self, schema: Schema, former_roles: Sequence[str]) -> Iterator[Step]:
        """Keep the trash as private as the tables. Let the catalog's roles use it, and no longer the former ones."""
        return iter(())

    def choose_privacy(self, schema: Schema) -> None:
        """Record in the catalog how the trash is to be kept private, if the engine has a choice."""
        return

    def find_roles(self, typed: Sequence[str], schema: Schema, strict: bool) -> list[str]:
        """Spell the roles of `--row-security` as the server does. Unless `strict`, leave out those that are gone."""
        if typed:
            raise Unsupported("Only PostgreSQL has row security. Give the role the active_ views instead.")
        return []

    # Replication

    def row_id(self, columns: Sequence[Column], existing: TableInfo | None) -> Column | None:
        """Return the key that a trash table or unlink table with these columns needs, if it needs one."""
        return self.dialect.row_id

    def add_row_id(self, info: TableInfo) -> list[str]:
        """Give such a table the `row_id` that it did not need when it was created."""
        return []

    def for_subscribers(
        self, steps: Sequence[Step], altering: Sequence[tuple[TableInfo, Step]]
    ) -> tuple[set[str], list[str]]:
        """Return the publications whose subscribers could not follow these steps, and the DDL that they need first.

        `altering` are the steps that change the application's own tables.
        """
        return set(), []

    # Indexes

    def others_may_delete(self) -> bool:
        """Tell whether rows can be deleted by a user who could not index their trash once it is large."""
        return False

    def live(self, store: TableStore) -> str:
        assert store.deleted_at
        return f"{self.dialect.quote(store.deleted_at.name)} IS NULL"

    def add_index(self, info: TableInfo, name: str, columns: Sequence[str], predicate: str | None = None) -> list[str]:
        return [self.dialect.create_index(info, name, columns, predicate)]

    def indexes_stamps(self, store: TableStore) -> bool:
        """Tell whether a table that marks is to have an index of reprieve's on its `deleted_at`."""
        assert store.deleted_at
        return not (store.adopted and store.info.indexes_marks(store.deleted_at.name))

    def own_indexes(self, schema: Schema, store: TableStore) -> dict[str, Step | None]:
        """Return the other indexes that this engine needs on a table, by name. None if an earlier step creates one."""
        return {}

    def add_live_index(self, store: TableStore, name: str, columns: Sequence[str]) -> list[str]:
        return self.add_index(store.info, name, columns, self.live(store))

    def drop_indexes(self, info: TableInfo, indexes: Sequence[Index]) -> list[str]:
        return [self.dialect.drop_index(info, index.name) for index in indexes]

    def indexes_in_the_way(self, info: TableInfo) -> list[Index]:
        """Return the indexes of reprieve's that would keep a migration from dropping a column."""
        return []

    def covers_every_row(self, index: Index) -> bool:
        return not index.predicate

    def drop_unique_constraints(self, info: TableInfo, indexes: Sequence[Index]) -> list[str]:
        """Return the statements that have to come before all others if these unique indexes are to be live-only."""
        return []

    @abstractmethod
    def make_live_only(self, store: TableStore, index: Index) -> list[str]:
        """Limit a unique index to live rows, keeping its name, and its guarantee throughout."""

    @abstractmethod
    def make_global(self, info: TableInfo, index: Index) -> list[str]:
        """Undo `make_live_only`, so that the index covers deleted rows again."""

    def former_predicate(self, index: Index) -> str | None:
        """Return the predicate that a live-only index had before."""
        return None

    def drop_live_flag(self, info: TableInfo) -> list[str]:
        """Drop the column that a table needed while it had live-only indexes, if it has one."""
        return []

    # Running

    @abstractmethod
    def moving_rows(self, infos: Sequence[TableInfo], statements: Sequence[str]) -> list[str]:
        """Wrap statements that move rows of `infos`, as `Dialect.writing` and `Dialect.relaxed_foreign_keys` would."""

    def delete_together(self, statements: Sequence[str]) -> list[str]:
        """Delete rows of tables that refer to each other."""
        return list(statements)

    def drop_last_tables(self, infos: Sequence[TableInfo]) -> list[str]:
        """Drop the last of reprieve's tables, and whatever held them."""
        return [f"DROP TABLE {self.dialect.qualified(info)}" for info in infos]

    def result(self, plan: InstallPlan, dry_run: bool) -> Installation:
        # A name may contain a line break, so every line is made a comment.
        comment = "".join(f"-- {line}\n" for line in str(plan.summary or "").splitlines())
        subscribers = as_script(["BEGIN", *plan.for_subscribers, "COMMIT"] if plan.for_subscribers else [])
        return Installation(tuple(plan.steps), comment + self.script(plan), dry_run, plan.summary, subscribers)

    def script(self, plan: InstallPlan) -> str:
        """Write a plan out for the database's own client."""
        return as_script(plan.statements)

    @abstractmethod
    def apply(
        self, draft: InstallPlan, plan: Callable[[], InstallPlan], may_commit: bool, sleep: Callable[[float], None]
    ) -> InstallPlan:
        """Keep other installs out, `plan` again, and carry that out. No transaction of reprieve's is open."""
