"""A table's `expire`, checked against its column."""

from __future__ import annotations

from datetime import UTC, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec

from reprieve.config import ExpireConfig
from reprieve.core import names
from reprieve.core.durations import parse_duration
from reprieve.errors import UsageError
from reprieve.sql.dialects.reflected import Column, Kind, TableInfo
from reprieve.sql.schema.linking import find_column

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Expiry(msgspec.Struct, frozen=True, omit_defaults=True):
    """An `ExpireConfig`, with its column spelled as the database spells it."""

    column: str
    after: float
    """In seconds."""
    zone: str | None = None
    unit: str | None = None

    def as_config(self) -> ExpireConfig:
        return ExpireConfig(column=self.column, after=timedelta(seconds=self.after), zone=self.zone, unit=self.unit)

    def with_column(self, name: str | None) -> Expiry | None:
        return None if name is None else msgspec.structs.replace(self, column=name)

    def check(self, column: Column) -> None:
        """Refuse a column whose type is no time, or says less or more than the setting assumes."""
        is_number, any_type = column.kind in (Kind.INTEGER, Kind.NUMBER), column.integer_bits is not None
        described = f"{column.name} is of type {column.type}"
        if is_number and not self.unit:
            raise UsageError(f'{described}. Say what it counts since 1970, such as unit = "s" or unit = "ms".')
        if not (is_number or column.kind in (Kind.DATE, Kind.TIMESTAMP) or any_type) or column.kind is Kind.BOOLEAN:
            raise UsageError(f"{described}. Name a column that is a time, a date, or a number counted since 1970.")
        if self.unit and column.kind in (Kind.DATE, Kind.TIMESTAMP, Kind.TEXT):
            raise UsageError(f"{described}, and unit is for numbers. Leave it out.")
        if self.zone and (self.unit or column.zoned):
            raise UsageError(f"The values of {column.name} do not depend on a time zone. Leave out zone.")


def read_expiry(info: TableInfo, stated: ExpireConfig) -> Expiry:
    if not (after := parse_duration(stated.after)):
        raise UsageError("after = 0 would delete every row. Give an age such as 180d.")
    if stated.zone is not None:
        zone_named(stated.zone)
    unit = None if stated.unit is None else names.resolve(stated.unit, PER_SECOND, "unit")
    expiry = Expiry(find_column(info, stated.column), after.total_seconds(), stated.zone, unit)
    expiry.check(info.columns[expiry.column])
    return expiry


def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"{name!r} is not a time zone that is known here. Write it like UTC or Asia/Tokyo.") from None
