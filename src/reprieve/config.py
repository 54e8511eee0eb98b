"""reprieve.toml."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from reprieve.core import names
from reprieve.core.durations import parse_duration
from reprieve.errors import ConfigError, UsageError
from reprieve.graph import Link, Rule, Way

DEFAULT_PATH = Path("reprieve.toml")
DEFAULT_RETENTION = "90d"
LARGEST_FILE = 1_000_000
MOST_KEY_PARTS = 20
MOST_DIGITS = 1_000
# The time that tomllib takes grows with the square of a dotted key's parts, and Python refuses a very long number.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_TOO_MANY_PARTS = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{MOST_KEY_PARTS}}}")
_TOO_LONG_NUMBER = re.compile(rf"[=\[,]\s*+[+-]?\d\w{{{MOST_DIGITS}}}")

Duration: TypeAlias = Any
"""Text such as `90d`, or a timedelta. `parse_duration` checks it."""


class Triggers(StrEnum):
    """What to do about a table's own triggers that write other rows, when its rows are deleted and restored."""

    RUN = "run"
    SKIP = "skip"

    @classmethod
    def read(cls, typed: str) -> Triggers:
        return cls(names.resolve(typed, set(cls), "value of triggers called", ConfigError))


class TrashAccess(StrEnum):
    """What keeps PostgreSQL's roles from deleted values, when their rights change after an install."""

    AUTO = "auto"
    """Row policies, unless they would stop another role's dump. Then event triggers, if a superuser installs."""
    POLICIES = "policies"
    EVENT_TRIGGERS = "event_triggers"
    GRANTS = "grants"
    """Neither. Grants and row security are copied at each install."""


class _Section(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class LinkConfig(_Section):
    """The long form of an entry under `[links]`."""

    rule: str | None = None
    """It can be left out if the link `owns`. Then the link keeps the rule that it would have anyway."""
    owns: bool = False
    """The parent goes with the last row that owns it."""
    parent: str | None = None
    parent_columns: list[str] = []
    type_column: str | None = None
    parents: dict[str, str] = {}
    """For a polymorphic link: each value of `type_column`, and the table it stands for."""


class ExpireConfig(_Section):
    """A table's `expire`: `work` deletes the live rows whose `column` is a time more than `after` ago."""

    column: str
    after: Duration
    zone: str | None = None
    """The time zone of values that have none, such as `UTC`."""
    unit: str | None = None
    """For a number, what it counts since 1970: `s`, `ms`, `us` or `ns`."""


class TableConfig(_Section):
    """An entry under `[tables]`. A setting that is None leaves in force what `install` recorded."""

    retention: Duration = None
    way: str | None = None
    label: str | list[str] | None = None
    volatile: list[str] | None = None
    """Columns that the table's triggers may overwrite when a row is restored."""
    triggers: str | None = None
    """One of `Triggers`."""
    global_unique: list[str] | None = None
    """Unique constraints, by name or as `a,b`, that go on applying to deleted rows."""
    live_indexes: list[str] | None = None
    """Column lists, as `a,b`, to index for live rows."""
    scope: str | None = None
    """The column that holds the tenant, or empty text for none."""
    masked: list[str] | None = None
    """Columns to hide in the console and to leave out of searches, beyond those named like secrets."""
    personal: list[str] | dict[str, str | int | float | bool | None] | None = None
    """Columns with personal data, whose values an erase also removes from the ledger's texts."""
    about: list[str] | None = None
    """The references to the people whom `personal` describes. Empty if it describes only the row itself."""
    events: list[str] | None = None
    """Columns to report when a row is deleted, restored or destroyed."""
    identity: list[str] | None = None
    """Columns that never change, and that differ between rows which have had the same key."""
    account: bool | None = None
    """Its rows are the people who delete, so that a deletion's `by` can be one of their keys."""
    expire: ExpireConfig | None = None

    @staticmethod
    def replacements(personal: Iterable[str]) -> dict[str, Any]:
        """Read either form of `personal` as columns with the values that replace them."""
        return dict(personal) if isinstance(personal, Mapping) else dict.fromkeys(personal)


class Config(_Section):
    """The contents of reprieve.toml."""

    db: str | None = None
    retention: Duration = None
    """None leaves in force what `install` recorded, or else 90 days."""
    links: dict[str, str | LinkConfig] | None = None
    """None leaves the links that `install` recorded in force."""
    triggers: str | None = None
    """One of `Triggers`, for the tables that state none."""
    trash_access: TrashAccess | None = None
    """None leaves in force what `install` recorded."""
    subscribers_need_tables: bool | None = None
    """False if only change data capture reads PostgreSQL's publications. None leaves what `install` recorded."""
    erasure_log: str | None = None
    """The file that each erase is logged in, or empty text for none. None leaves what `install` recorded."""
    tables: dict[str, TableConfig] = {}
    entities: dict[str, dict[str, Any]] = {}
    dynamodb: dict[str, Any] = {}

    def table(self, name: str) -> TableConfig:
        """Return a table's settings, whichever letter case they are written under."""
        if name in self.tables:
            return self.tables[name]
        return next((found for key, found in self.tables.items() if key.casefold() == name.casefold()), _NO_SETTINGS)

    def retention_of(self, tables: Iterable[str]) -> timedelta:
        """Return how long a deletion with rows in `tables` is kept: the longest that any of them asks for."""
        usual = DEFAULT_RETENTION if self.retention is None else self.retention
        periods = [usual if (own := self.table(name).retention) is None else own for name in tables]
        return max(map(parse_duration, periods or [usual]))

    def way_of(self, table: str) -> Way | None:
        """Return the way that config gives a table, if it does."""
        way = self.table(table).way
        return None if way is None else Way(names.resolve(way, set(Way), "way", ConfigError))

    def declared_links(self) -> list[Link]:
        """Return `[links]` with names as they were typed. `parent` is empty where a foreign key is to supply it."""
        return [link for name, entry in (self.links or {}).items() for link in _read_links(name, entry)]


ConfigSource: TypeAlias = Config | Mapping[str, Any] | str | os.PathLike[str] | None
_NO_SETTINGS = TableConfig()


def load_config(source: ConfigSource = None) -> Config:
    """Read and check a path, a mapping shaped like the file, or ./reprieve.toml if there is one."""
    if source is None:
        source = DEFAULT_PATH if DEFAULT_PATH.exists() else Config()
    origin = "The configuration" if isinstance(source, Config | Mapping) else os.fspath(source)
    try:
        contents = source if isinstance(source, Config | Mapping) else _read(Path(source))
        config = contents if isinstance(contents, Config) else _convert(contents)
        _check_values(config)
        if config.erasure_log:
            folder = Path() if isinstance(source, Config | Mapping) else Path(source).parent
            log = os.path.abspath(folder / os.path.expanduser(config.erasure_log))
            config = msgspec.structs.replace(config, erasure_log=log)
    except OSError as error:
        raise ConfigError(f"Cannot read {origin}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{origin} is not UTF-8 text. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError, msgspec.ValidationError, UsageError) as error:
        raise ConfigError(f"{origin} is not valid: {error}") from error
    return config


def _check_values(config: Config) -> None:
    """Read each link, period and way once, so that a wrong one is reported now rather than when it is needed."""
    config.declared_links()
    config.retention_of([])
    if "\0" in (config.erasure_log or ""):
        raise ConfigError("erasure_log contains a NUL. Give the path of a file.")
    if config.triggers is not None:
        Triggers.read(config.triggers)
    for table in config.tables:
        config.way_of(table)
        config.retention_of([table])


def _read(path: Path) -> dict[str, Any]:
    with path.open(encoding="utf-8-sig") as file:
        text = file.read(LARGEST_FILE + 1)
    if len(text) > LARGEST_FILE:
        raise ConfigError(f"it is longer than {LARGEST_FILE:,} characters. Check that it is the right file.")
    for pattern, problem in (
        (_TOO_MANY_PARTS, f"a key of more than {MOST_KEY_PARTS} parts"),
        (_TOO_LONG_NUMBER, f"a number of more than {MOST_DIGITS:,} digits"),
    ):
        if found := pattern.search(text):
            line = text.count("\n", 0, found.end()) + 1
            raise ConfigError(f"line {line} has {problem}. Check that it is the right file.")
    try:
        contents = _with_known_keys(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        if "\N{NO-BREAK SPACE}" not in text:
            raise
        raise ConfigError(f"{error}. It has a no-break space, as pasted text can. Type a plain one.") from error
    if isinstance(contents.get("db"), str):
        contents["db"] = _relative_to_file(path, contents["db"].strip())
    # A file with no [links] means that there are none, and not that the recorded ones stay.
    return {"links": {}, **contents}


def _relative_to_file(file: Path, database: str) -> str:
    """Read a relative SQLite path from the file's folder, wherever the command is run."""
    scheme = "sqlite:///" if database.startswith("sqlite:///") else ""
    path = database.removeprefix(scheme)
    return database if ":" in path or not path else scheme + str(file.absolute().parent / Path(path).expanduser())


def _with_known_keys(contents: Mapping[str, Any]) -> dict[str, Any]:
    return {names.resolve(key, Config.__struct_fields__, "setting"): value for key, value in contents.items()}


def _convert(contents: Mapping[str, Any]) -> Config:
    contents = _with_known_keys(contents)
    if isinstance(contents.get("links"), Mapping):
        contents["links"] = dict(_flatten_links(contents["links"]))
    return msgspec.convert(contents, Config)


def _flatten_links(links: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    """Rejoin `orders.user_id = ...` written without quotes, which TOML reads as nested tables."""
    for name, entry in links.items():
        if isinstance(entry, Mapping) and "." not in name and not entry.keys() & set(LinkConfig.__struct_fields__):
            yield from _flatten_links(entry, f"{prefix}{name}.")
        else:
            yield prefix + name, entry


def _read_links(name: str, entry: str | LinkConfig) -> list[Link]:
    if isinstance(entry, str):
        entry = LinkConfig(rule=entry)
    child, _, listed = name.rpartition(".")
    if not child:
        raise ConfigError(f'the link {name!r} names no column. Write it as "table.column".')
    if bool(entry.type_column) != bool(entry.parents) or (entry.parents and entry.parent):
        raise ConfigError(f"the link {name!r} needs either parent, or both type_column and parents.")
    if entry.rule is None and not entry.owns:
        raise ConfigError(f"the link {name!r} needs a rule, or owns = true.")
    rule = Rule.RESTRICT if entry.rule is None else Rule(names.resolve(entry.rule, set(Rule), "rule", ConfigError))
    if entry.owns and rule is Rule.IGNORE:
        raise ConfigError(f"the link {name!r} cannot both own its parent and be ignored. Take one of the two out.")
    columns = tuple(column.strip() for column in listed.split(","))
    targets = entry.parents.items() or [(None, entry.parent or "")]
    theirs = tuple(entry.parent_columns)
    stated = entry.rule is not None
    link = Link(child, columns, "", theirs, rule, stated, owns=entry.owns, keeps_rule=not stated)
    return [replace(link, parent=parent, type_column=entry.type_column, type_value=value) for value, parent in targets]
