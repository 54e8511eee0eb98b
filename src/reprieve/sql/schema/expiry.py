"""A table's `expire`, and which of its rows that makes old enough. A value that may not be a time is never old."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
import sqlalchemy as sa

from reprieve.config import ExpireConfig
from reprieve.core import names
from reprieve.core.durations import parse_duration
from reprieve.errors import UsageError
from reprieve.sql.dialects.key_types import Timestamp
from reprieve.sql.dialects.reflected import Column, Kind, TableInfo
from reprieve.sql.dialects.values import RAW, Condition, Expression, inline, is_false, raw
from reprieve.sql.schema.linking import find_column
from reprieve.sql.schema.places import Place

PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
FURTHEST_ZONE = timedelta(hours=12)
"""How much older than it is a local time can look, when it is read as UTC."""
_FEWEST_SECONDS = 10**8
"""March 1973. A smaller number is more likely to have another unit than to be so old."""
_FIRST_DAY = date(1, 1, 3)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"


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

    def old(self, place: Place, now: datetime) -> Condition:
        """Select the rows that are older than `after`, in a form that the column's index serves."""
        column, value = place.store.info.columns[self.column], sa.type_coerce(place[self.column], RAW)
        self.check(column)
        cutoff = now - timedelta(seconds=self.after)
        if self.unit:
            last = (cutoff - _EPOCH) // timedelta(seconds=1) * PER_SECOND[self.unit]
            return sa.and_(self._is_number(place, value), value < inline(last))
        local = self._local(cutoff)
        if column.kind is Kind.DATE:  # The whole day has to be over. A zero date or `-infinity` is no time at all.
            return sa.and_(value >= raw(_FIRST_DAY), value < raw(local.date()))
        if column.kind is not Kind.TIMESTAMP:
            return _old_text(value, cutoff, local)
        if not column.zoned:
            return sa.and_(value >= raw(datetime.combine(_FIRST_DAY, datetime.min.time())), value < raw(local))
        if isinstance(place[self.column].type, Timestamp):
            return sa.and_(place[self.column] > raw(_EPOCH), place[self.column] < raw(cutoff))
        return sa.and_(value >= raw(datetime.combine(_FIRST_DAY, datetime.min.time(), UTC)), value < raw(cutoff))

    def unreadable(self, place: Place) -> Condition | None:
        """Select the rows whose value is neither a time nor NULL, 0 or empty, if the column's type allows any."""
        value = sa.type_coerce(place[self.column], RAW)
        if not self.unit and place.store.info.columns[self.column].kind in (Kind.DATE, Kind.TIMESTAMP):
            return None
        unset = [inline(0), *([raw("")] if place.store.dialect.keeps_text_in_any_column else [])]
        return sa.and_(value.not_in(unset), is_false(self._is_number(place, value) if self.unit else _is_time(value)))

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

    def _local(self, cutoff: datetime) -> datetime:
        """Return the time on a clock before which every reading is older than `cutoff`, even one that came twice."""
        if self.zone is None:
            offset = -FURTHEST_ZONE
        else:
            moments = (cutoff, cutoff + timedelta(hours=2))
            offset = min(each.astimezone(_zone(self.zone)).utcoffset() or timedelta() for each in moments)
        return cutoff.astimezone(UTC).replace(tzinfo=None) + offset

    def _is_number(self, place: Place, value: Expression) -> Condition:
        large = value >= inline(_FEWEST_SECONDS * PER_SECOND[self.unit or "s"])
        if not place.store.dialect.keeps_text_in_any_column:
            return large
        return sa.and_(large, sa.func.typeof(value).in_(["integer", "real"]))


def read_expiry(info: TableInfo, stated: ExpireConfig) -> Expiry:
    if not (after := parse_duration(stated.after)):
        raise UsageError("after = 0 would delete every row. Give an age such as 180d.")
    if stated.zone is not None:
        _zone(stated.zone)
    unit = None if stated.unit is None else names.resolve(stated.unit, PER_SECOND, "unit")
    expiry = Expiry(find_column(info, stated.column), after.total_seconds(), stated.zone, unit)
    expiry.check(info.columns[expiry.column])
    return expiry


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"{name!r} is not a time zone that is known here. Write it like UTC or Asia/Tokyo.") from None


def _matches(value: Expression, pattern: str) -> Condition:
    return value.bool_op("GLOB")(raw(pattern))


def _is_time(value: Expression) -> Condition:
    """Test for SQLite's ISO 8601 text. Its `julianday` would also take a number, a time of day, or `now`."""
    return sa.and_(sa.func.typeof(value) == "text", _matches(value, f"{_DAY}*"), sa.func.julianday(value).is_not(None))


def _old_text(value: Expression, cutoff: datetime, local: datetime) -> Condition:
    has_offset = sa.or_(_matches(value, "*[Zz]"), _matches(value, f"{_DAY}*[+-][0-9][0-9]:[0-9][0-9]"))
    limit = sa.case(
        (_matches(value, _DAY), local.date().isoformat()),
        (has_offset, cutoff.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "milliseconds")),
        else_=local.isoformat(" ", "milliseconds"),
    )
    roughly = value >= raw(_FIRST_DAY.isoformat()), value < raw((cutoff + timedelta(days=2)).date().isoformat())
    return sa.and_(*roughly, _is_time(value), sa.func.julianday(value) < sa.func.julianday(limit))
