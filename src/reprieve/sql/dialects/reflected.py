"""A database's tables as its own catalogs describe them."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

PREFIX = "reprieve_"
"""Begins the name of reprieve's columns, indexes and triggers, and of its tables if they have no schema."""
LIVE_ONLY_COMMENT = "reprieve: live rows only"
"""The comment on a unique index that `install` has limited to live rows, and not the application itself."""
REVEALING = "reprieve, reprieve"
"""With this in PostgreSQL's search path, our row policies let marked rows through."""
SEEN_BY = f"{PREFIX}seen_by"
"""A column that the ledger has under row security. It names the transaction that last wrote an entry, which sees it."""
HIDDEN_CHILD_TRIGGER = f"{PREFIX}unseen"
"""Begins the name of the triggers that keep a foreign key from acting on rows that a policy hides."""
_INTEGER_BITS = {"tiny": 8, "small": 16, "medium": 24, "big": 64}


class Kind(Enum):
    """A column's family of types."""

    INTEGER = auto()
    NUMBER = auto()
    TEXT = auto()
    UUID = auto()
    BYTES = auto()
    BOOLEAN = auto()
    DATE = auto()
    TIMESTAMP = auto()
    OTHER = auto()


@dataclass
class Column:
    name: str
    type: str
    """As DDL spells it, without the collation."""
    kind: Kind = Kind.OTHER
    nullable: bool = True
    collation: str | None = None
    default: str | None = None
    """A SQL expression."""
    generated: bool = False
    identity: bool = False
    """The database refuses an explicit value unless it is told to accept one."""
    on_update: str | None = None
    zoned: bool = False
    """A timestamp that is an instant, not a wall-clock reading."""
    microseconds: bool = False
    cast: str = ""
    """The type with no length, so that casting to it cannot cut a value short."""
    comment: str = ""
    equals: str = "="
    """Its type's own equality operator, spelled so that no search path is needed to find it."""
    integer_bits: int | None = None
    """The size of the integers that it can store, where that does not depend on its declared type."""
    single_precision: bool = False
    """A 4-byte float."""
    custom_type: str | None = None
    """The full name of its type, if the application defined that: an enum, a composite, a range, or an array of one."""
    virtual: str | None = None
    """The SQL that computes it on each read, where triggers are not given its value."""

    @property
    def in_trash(self) -> Column:
        """The column as reprieve's tables have it. They depend on no type that a migration could want to drop."""
        if not self.custom_type:
            return self
        return replace(self, type="text", kind=Kind.TEXT, cast="text", collation=None, equals="=", custom_type=None)

    @property
    def has_default(self) -> bool:
        """Whether it has a default other than NULL."""
        return bool(self.default and not self.default.upper().lstrip("(").startswith("NULL"))

    def matches_type_of(self, original: Column) -> bool:
        """Tell whether this column of a trash table has the type of the `original`."""
        return self.type == original.in_trash.type and self.collation in (None, original.collation)

    def can_store(self, value: object) -> bool:
        """Tell whether a value of the right family is certain to fit the column's length or range."""
        spelling = self.type.lower()
        if self.kind is Kind.TEXT and not spelling.startswith("enum"):
            length = re.search(r"\((\d+)\)", spelling)
            return not length or len(str(value)) <= int(length[1])
        if self.kind is Kind.INTEGER and isinstance(value, int):
            bits = next((bits for size, bits in _INTEGER_BITS.items() if spelling.startswith(size)), 32)
            sign_bits = 0 if "unsigned" in spelling and not self.integer_bits else 1
            return 0 <= value < 2 ** ((self.integer_bits or bits) - sign_bits)
        return self.kind is Kind.UUID


@dataclass
class Index:
    name: str
    columns: tuple[str | None, ...]
    """None stands for an expression."""
    parts: tuple[str, ...] = ()
    """What is compared, as SQL over unqualified columns."""
    unique: bool = False
    primary: bool = False
    predicate: str | None = None
    tolerates_duplicates: bool = False
    """A duplicate may not fail at once: the check is deferred, or resolves conflicts by itself."""
    valid: bool = True
    constraint: bool = False
    """It was declared as a constraint, and cannot be dropped as an index."""
    definition: str | None = None
    nulls_distinct: bool = True
    live_only: bool = False
    """It is the application's unique index, which `install` has limited to live rows."""
    replica_identity: bool = False

    def leads_with(self, columns: Collection[str]) -> bool:
        """Tell whether it can find rows by these columns, among those that it covers."""
        return self.valid and set(self.columns[: len(columns)]) == set(columns)


@dataclass
class ForeignKey:
    name: str
    columns: tuple[str, ...]
    parent: str
    parent_columns: tuple[str, ...]
    on_delete: str = "NO ACTION"
    cleared: tuple[str, ...] = ()
    """The columns that SET NULL names, if it names any."""
    deferrable: bool = False
    validated: bool = False
    """Every row is known to have its parent."""
    follows_updates: bool = False
    """It is ON UPDATE CASCADE, in a database where that fires triggers."""


@dataclass
class Trigger:
    name: str
    events: frozenset[str]
    """Of INSERT, UPDATE and DELETE."""
    definition: str = ""
    definer: str = ""
    """The account that it runs as, on a server where that can be dropped."""


@dataclass
class TableInfo:
    """One table."""

    name: str
    """What reprieve calls it: `table`, or `schema.table` outside the default schema."""
    schema: str | None
    table: str
    columns: dict[str, Column] = field(default_factory=dict)
    indexes: list[Index] = field(default_factory=list)
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    unenforced_keys: list[ForeignKey] = field(default_factory=list)
    """Foreign keys that the database neither checks nor acts on."""
    triggers: list[Trigger] = field(default_factory=list)
    partitioned: bool = False
    has_policy_or_rule: bool = False
    """Row security or a rewrite rule applies to it."""
    owned: bool = True
    """This user may alter it."""
    readable: bool = True
    """This user may use its schema, and select from it."""
    has_row_security: bool = False
    """Row security is switched on for it."""
    trash_is_more_open: bool = False
    """Rights have changed, and its trash has not followed."""
    unsupported: str | None = None
    """Why its rows cannot be deleted safely, with the remedy."""
    oid: int = 0
    strict: bool = False
    """It takes only SQLite's basic types, so a time has to be TEXT."""
    has_live_flag: bool = False
    """It has the hidden column that live-only indexes need where none can be partial."""
    outdated_triggers: bool = False
    """It has been rebuilt or altered since `install`, so reprieve's triggers are gone or may have missed writes."""
    marked_keys: TableInfo | None = None
    """The table of reprieve's that lists its marked rows in place of an index, while that is known to be complete."""

    def __getstate__(self) -> dict[str, object]:
        """Let `deepcopy` go through a copy, since another thread may fill a cached property meanwhile."""
        return dict(vars(self))

    @cached_property
    def key(self) -> tuple[str, ...]:
        """The primary key, or else a unique index that can stand for one."""
        for index in sorted(self.indexes, key=lambda index: (not index.primary, len(index.columns), index.name)):
            columns = tuple(name for name in index.columns if name in self.columns)
            whole = index.unique and index.valid and not index.predicate and columns == index.columns
            if whole and (index.primary or not any(self.columns[name].nullable for name in columns)):
                return columns
        return ()

    @cached_property
    def float_keys(self) -> frozenset[str]:
        """The 4-byte floats that rows are found by, which have to be read and written with every bit."""
        keys = [*(index.columns for index in self.indexes if index.unique), *(k.columns for k in self.foreign_keys)]
        floats = (name for name, column in self.columns.items() if column.single_precision)
        return frozenset(name for name in floats if any(name in key for key in keys))

    def holds_stamps(self, name: str) -> bool:
        """Tell whether a column, as it is defined, is NULL until it is set, and then keeps any stamp exactly."""
        column = self.columns[name]
        sets_itself = column.has_default or column.generated or column.on_update
        in_key = name in self.key or any(name in key.columns for key in self.foreign_keys)
        has_time = column.microseconds and column.type.lower() != "date"  # SQLite would store one; its readers fail.
        return has_time and column.nullable and not sets_itself and not in_key

    def indexes_marks(self, name: str) -> bool:
        """Tell whether an index of the application's finds every marked row by the column with this name."""
        return any(
            index.leads_with([name])
            and re.fullmatch(rf"(\W*{name}\W+IS NOT NULL\W*)?", index.predicate or "", re.IGNORECASE)
            for index in self.indexes
            if not index.name.startswith(PREFIX)
        )

    @property
    def has_our_triggers(self) -> bool:
        return any(trigger.name.startswith(PREFIX) for trigger in self.triggers)

    def user_triggers(self, event: str) -> list[Trigger]:
        """Return the triggers on `event` that are not reprieve's own."""
        return [trigger for trigger in self.triggers if event in trigger.events and not trigger.name.startswith(PREFIX)]

    def intercepts(self, event: str) -> bool:
        """Tell whether a trigger, rule or row policy could change what a statement does."""
        return self.has_policy_or_rule or bool(self.user_triggers(event))


@dataclass
class ReflectedSchema:
    """The application's tables by reprieve's name for them, and reprieve's own by theirs, without prefix or schema."""

    tables: dict[str, TableInfo] = field(default_factory=dict)
    internal: dict[str, TableInfo] = field(default_factory=dict)
    default_schema: str | None = None
    """The schema whose tables have bare names."""
    current_schema: str | None = None
    """The schema that the connection would look in first."""
    identities: str | None = None
    """As `Identities.decode` takes them."""


@dataclass
class Account:
    """A user or role. Each grant is a privilege, a database, a table and a column, with None for all of them."""

    database: str | None
    grants: set[tuple[str, str | None, str | None, str | None]] = field(default_factory=set)

    def may(self, privilege: str, info: TableInfo, column: str | None = None) -> bool:
        database = info.schema or self.database
        scopes = (
            (None, None, None),
            (database, None, None),
            (database, info.table, None),
            (database, info.table, column),
        )
        return any((privilege, *scope) in self.grants for scope in scopes)

    def readable(self, info: TableInfo) -> set[str]:
        return {name for name in info.columns if self.may("SELECT", info, name)}
