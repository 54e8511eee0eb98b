"""Each table's settings: what the configuration states, and otherwise what `install` recorded."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from datetime import timedelta
from functools import partial
from typing import Any

import msgspec

from reprieve.config import Config, TableConfig, Triggers
from reprieve.core import names
from reprieve.core.durations import parse_duration
from reprieve.errors import ConfigError, UnknownTable, UsageError
from reprieve.sql.dialects.reflected import ReflectedSchema, TableInfo
from reprieve.sql.schema.expiry import Expiry, read_expiry
from reprieve.sql.schema.linking import find_column, find_table

Columns = tuple[str, ...]
MOST_REPORTED = 50
"""A function of PostgreSQL's takes 100 arguments."""
PROTECTIVE = ("retention", "scope", "masked", "personal", "about", "account", "events")
"""Losing one of these could destroy or reveal data, so leaving it out of the configuration does not remove it."""


class TableSettings(msgspec.Struct, frozen=True, omit_defaults=True):
    """A `TableConfig` with its columns spelled as the database spells them."""

    retention: float | None = None
    """In seconds."""
    label: Columns | None = None
    scope: str | None = None
    masked: Columns = ()
    personal: dict[str, Any] = {}
    """Each column, with the value that replaces it."""
    about: Columns | None = None
    account: bool = False
    events: Columns = ()
    identity: Columns = ()
    volatile: Columns = ()
    triggers: Triggers | None = None
    global_unique: tuple[Columns | str, ...] = ()
    """The columns of each constraint, or the name of one that is on an expression."""
    live_indexes: tuple[Columns, ...] = ()
    expire: Expiry | None = None

    @property
    def protected_columns(self) -> set[str]:
        """The columns that a protective setting names."""
        return {*self.masked, *self.personal, *self.events, *([self.scope] if self.scope else [])}

    def protective(self) -> TableSettings:
        """Return the protective settings alone."""
        return TableSettings(**{name: getattr(self, name) for name in PROTECTIVE})

    def as_config(self) -> TableConfig:
        """Return the section of the configuration that states these settings, and leaves out those that are empty."""

        def typed(entries: Collection[Columns | str]) -> list[str] | None:
            return [each if isinstance(each, str) else ",".join(each) for each in entries] or None

        replaces = any(value is not None for value in self.personal.values())
        return TableConfig(
            retention=None if self.retention is None else timedelta(seconds=self.retention),
            label=None if self.label is None else list(self.label),
            scope=self.scope,
            masked=typed(self.masked),
            personal=dict(self.personal) if replaces else typed(self.personal),
            about=None if self.about is None else list(self.about),
            account=self.account or None,
            events=typed(self.events),
            identity=typed(self.identity),
            volatile=typed(self.volatile),
            triggers=self.triggers,
            global_unique=typed(self.global_unique),
            live_indexes=typed(self.live_indexes),
            expire=self.expire.as_config() if self.expire else None,
        )

    def protecting_too(self, renamed: Mapping[str, str]) -> TableSettings:
        """Have masked and personal columns be so under their new names too. Expire nothing by a column in doubt."""
        masked = (renamed.get(name, name) for name in self.masked)
        personal = {renamed.get(name, name): value for name, value in self.personal.items()}
        return msgspec.structs.replace(
            self,
            masked=tuple(dict.fromkeys([*self.masked, *masked])),
            personal={**personal, **self.personal},
            about=None if renamed.keys() & {*(self.about or ())} else self.about,
            identity=() if renamed.keys() & {*self.identity} else self.identity,
            expire=None if self.expire and self.expire.column in renamed else self.expire,
        )

    def with_columns(self, now_called: Callable[[str], str | None]) -> TableSettings:
        """Give each column its present name, and leave out those that have none."""

        def present(columns: Collection[str]) -> Columns:
            return tuple(filter(None, map(now_called, columns)))

        def is_whole(columns: Columns) -> bool:
            return len(present(columns)) == len(columns)

        return msgspec.structs.replace(
            self,
            label=self.label and (present(self.label) or None),
            scope=self.scope and now_called(self.scope),
            masked=tuple(dict.fromkeys(present(self.masked))),
            personal={name: value for old, value in self.personal.items() if (name := now_called(old))},
            about=self.about and (present(self.about) or None),
            events=tuple(dict.fromkeys(present(self.events))),
            identity=present(self.identity) if is_whole(self.identity) else (),
            volatile=present(self.volatile),
            global_unique=tuple(
                each if isinstance(each, str) else present(each)
                for each in self.global_unique
                if isinstance(each, str) or is_whole(each)
            ),
            live_indexes=tuple(map(present, filter(is_whole, self.live_indexes))),
            expire=self.expire and self.expire.with_column(now_called(self.expire.column)),
        )


def stated_settings(
    config: Config, reflected: ReflectedSchema, elsewhere: Collection[str]
) -> dict[str, dict[str, Any]]:
    """Return the fields of `TableSettings` that the configuration states, by table. Refuse a name that fits nothing.

    `elsewhere` are tables that need not be visible here: those of an ORM's models, and those installed before.
    """
    stated, absent = {}, {name.casefold(): name for name in elsewhere if name not in reflected.tables}
    for typed, section in config.tables.items():
        if (name := absent.get(typed.casefold())) is not None:
            fields = read_section(section, None)
        else:
            name = _spelled_in_full(reflected, typed)
            fields = read_section(section, reflected.tables[name])
        if name in stated:
            raise ConfigError(f"The configuration has two sections for {name}. Make them one.")
        stated[name] = fields
    return stated


def _spelled_in_full(reflected: ReflectedSchema, typed: str) -> str:
    try:
        name = typed if typed in reflected.tables else find_table(reflected, typed).name
    except UnknownTable as error:
        raise ConfigError(f"[tables.{typed}] in the configuration is not valid: {error}") from error
    if name.casefold() != typed.casefold():
        raise ConfigError(f'Write [tables."{name}"] in the configuration, in place of [tables.{typed}].')
    return name


def read_section(section: TableConfig, info: TableInfo | None) -> dict[str, Any]:
    """Return the fields of `TableSettings` that one section states."""
    fields = {}
    for setting, read in _readers(info).items():
        try:
            if (value := getattr(section, setting)) is not None:
                fields[setting] = read(value)
        except UsageError as error:
            raise ConfigError(f"{setting} under [tables.{info and info.name}] is not valid: {error}") from error
    return fields


def _readers(info: TableInfo | None) -> Mapping[str, Callable[[Any], Any]]:
    """Return how to read each setting. Those that name columns mean nothing without the table."""
    readers: dict[str, Callable[[Any], Any]] = {"retention": lambda period: parse_duration(period).total_seconds()}
    if info is None:
        return readers
    column = partial(find_column, info)

    def columns(typed: Collection[str]) -> Columns:
        return tuple(map(column, names.several(typed)))

    return readers | {
        "label": columns,
        "scope": lambda name: column(name) if name else None,
        "masked": columns,
        "personal": lambda typed: {column(name): value for name, value in TableConfig.replacements(typed).items()},
        "about": columns,
        "account": bool,
        "expire": partial(read_expiry, info),
        "events": lambda typed: _reported(columns(typed)),
        "identity": columns,
        "volatile": columns,
        "triggers": Triggers.read,
        "global_unique": lambda entries: tuple(_unique(info, entry) for entry in entries),
        "live_indexes": lambda entries: tuple(columns(entry.split(",")) for entry in entries),
    }


def _reported(columns: Columns) -> Columns:
    if len(set(columns)) > MOST_REPORTED:
        raise UsageError(f"An event has up to {MOST_REPORTED} columns. Name fewer.")
    return tuple(dict.fromkeys(columns))


def _unique(info: TableInfo, entry: str) -> Columns | str:
    unique = [index for index in info.indexes if index.unique]
    for index in unique:
        if index.name.casefold() == entry.strip().casefold():
            return index.name if None in index.columns else tuple(map(str, index.columns))
    columns = tuple(find_column(info, name) for name in entry.split(","))
    if not any(set(index.columns) == set(columns) for index in unique):
        raise UsageError(f"No unique constraint is on exactly {entry}. Give a constraint's name or all of its columns.")
    return columns
