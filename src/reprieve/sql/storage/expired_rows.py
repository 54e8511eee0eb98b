"""The rows that a table's `expire` makes old enough. A value that may not be a time is never old."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta

import sqlalchemy as sa

from reprieve.sql.dialects.key_types import Timestamp
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.values import RAW, Condition, Expression, inline, is_false, raw
from reprieve.sql.schema.expiry import PER_SECOND, Expiry, zone_named
from reprieve.sql.schema.places import Place

FURTHEST_ZONE = timedelta(hours=12)
"""How much older than it is a local time can look, when it is read as UTC."""
_FEWEST_SECONDS = 10**8
"""March 1973. A smaller number is more likely to have another unit than to be so old."""
_FIRST_DAY = date(1, 1, 3)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"


def is_old(expiry: Expiry, place: Place, now: datetime) -> Condition:
    """Select the rows that are older than `after`, in a form that the column's index serves."""
    column, value = place.store.info.columns[expiry.column], sa.type_coerce(place[expiry.column], RAW)
    expiry.check(column)
    cutoff = now - timedelta(seconds=expiry.after)
    if expiry.unit:
        last = (cutoff - _EPOCH) // timedelta(seconds=1) * PER_SECOND[expiry.unit]
        return sa.and_(_is_number(expiry, place, value), value < inline(last))
    local = _local(expiry, cutoff)
    if column.kind is Kind.DATE:  # The whole day has to be over. A zero date or `-infinity` is no time at all.
        return sa.and_(value >= raw(_FIRST_DAY), value < raw(local.date()))
    if column.kind is not Kind.TIMESTAMP:
        return _old_text(value, cutoff, local)
    if not column.zoned:
        return sa.and_(value >= raw(datetime.combine(_FIRST_DAY, datetime.min.time())), value < raw(local))
    if isinstance(place[expiry.column].type, Timestamp):
        return sa.and_(place[expiry.column] > raw(_EPOCH), place[expiry.column] < raw(cutoff))
    return sa.and_(value >= raw(datetime.combine(_FIRST_DAY, datetime.min.time(), UTC)), value < raw(cutoff))


def is_unreadable(expiry: Expiry, place: Place) -> Condition | None:
    """Select the rows whose value is neither a time nor NULL, 0 or empty, if the column's type allows any."""
    value = sa.type_coerce(place[expiry.column], RAW)
    if not expiry.unit and place.store.info.columns[expiry.column].kind in (Kind.DATE, Kind.TIMESTAMP):
        return None
    unset = [inline(0), *([raw("")] if place.store.dialect.keeps_text_in_any_column else [])]
    return sa.and_(value.not_in(unset), is_false(_is_number(expiry, place, value) if expiry.unit else _is_time(value)))


def _local(expiry: Expiry, cutoff: datetime) -> datetime:
    """Return the time on a clock before which every reading is older than `cutoff`, even one that came twice."""
    if expiry.zone is None:
        offset = -FURTHEST_ZONE
    else:
        moments = (cutoff, cutoff + timedelta(hours=2))
        offset = min(each.astimezone(zone_named(expiry.zone)).utcoffset() or timedelta() for each in moments)
    return cutoff.astimezone(UTC).replace(tzinfo=None) + offset


def _is_number(expiry: Expiry, place: Place, value: Expression) -> Condition:
    large = value >= inline(_FEWEST_SECONDS * PER_SECOND[expiry.unit or "s"])
    if not place.store.dialect.keeps_text_in_any_column:
        return large
    return sa.and_(large, sa.func.typeof(value).in_(["integer", "real"]))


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
