"""Assigns timestamps to the hours, days, weeks or months of a time zone."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values, suggest_name
from app.tables.vocabulary import MISSING_CODE

Frequency = Literal["hour", "day", "week", "month"]

_SECONDS_PER_HOUR = 3600
# The margin keeps each bucket's bounds within the range of `datetime`, in any time zone.
_MIN_SECONDS = datetime(2, 1, 1, tzinfo=UTC).timestamp()
_MAX_SECONDS = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class DateBuckets:
    codes: Int64Array
    """[rows] indices into `starts`, or MISSING_CODE."""
    starts: list[datetime]
    """The start of each non-empty bucket, in chronological order."""


def load_time_zone(name: str) -> ZoneInfo:
    """Return the IANA time zone called `name`, ignoring case."""
    names = _index_time_zones()
    if name.lower() not in names:
        hint = suggest_name(name, names.values())
        raise InvalidInputError(
            "unknown_time_zone",
            f"time_zone must be an IANA name such as 'Europe/Paris', got {format_values([name])}. "
            f"{hint}",
        )
    return ZoneInfo(names[name.lower()])


def assign_date_buckets(
    seconds: Float64Array, frequency: Frequency, time_zone: ZoneInfo, max_count: float = math.inf
) -> DateBuckets:
    """Bucket `seconds` [rows] since 1970 UTC, where NaN is missing.

    Stops after `max_count + 1` buckets, so that a caller can reject the excess quickly.
    """
    is_missing = np.isnan(seconds)
    sorted_seconds = np.sort(np.floor(seconds[~is_missing]))
    starts: list[datetime] = []
    index = 0
    while index < len(sorted_seconds) and len(starts) <= max_count:
        starts.append(find_bucket_start(sorted_seconds[index], frequency, time_zone))
        end = find_next_bucket_start(starts[-1], frequency)
        index = int(sorted_seconds.searchsorted(end.timestamp()))
    codes = np.searchsorted([start.timestamp() for start in starts], seconds, side="right") - 1
    codes[is_missing] = MISSING_CODE
    return DateBuckets(codes, starts)


def find_bucket_start(seconds: float, frequency: Frequency, time_zone: ZoneInfo) -> datetime:
    """Return the start of the bucket that contains `seconds` since 1970 UTC.

    A week starts on Monday. The hour that repeats when daylight saving time ends is two buckets.
    Compare results by `timestamp()`, because `datetime` considers those two starts equal.
    """
    if not _MIN_SECONDS <= seconds < _MAX_SECONDS:
        raise InvalidInputError(
            "invalid_date",
            f"A date is {seconds:.0f} seconds from 1970, outside the years 2 to 9998. Correct it.",
        )
    local_time = datetime.fromtimestamp(math.floor(seconds), time_zone)
    if frequency == "hour":
        return _find_hour_start(local_time)
    day = local_time.date()
    if frequency == "week":
        day -= timedelta(days=day.weekday())
    start = _find_day_start(day.replace(day=1) if frequency == "month" else day, time_zone)
    # A clock that is set back across midnight returns to a day whose bucket has ended.
    next_start = find_next_bucket_start(start, frequency)
    return next_start if next_start.timestamp() <= seconds else start


def find_next_bucket_start(start: datetime, frequency: Frequency) -> datetime:
    """Return the exclusive end of the bucket that begins at `start`."""
    assert isinstance(start.tzinfo, ZoneInfo)
    if frequency == "hour":
        seconds = start.timestamp() + _SECONDS_PER_HOUR - _count_seconds_past_hour(start)
        last_start = _find_hour_start(datetime.fromtimestamp(seconds - 1, start.tzinfo))
        if last_start.timestamp() > start.timestamp():  # the UTC offset changed within the hour
            return last_start
        return datetime.fromtimestamp(seconds, start.tzinfo)
    day = start.date()
    if frequency == "month":
        day = (day.replace(day=1) + timedelta(days=31)).replace(day=1)
    else:
        day += timedelta(days=7 - day.weekday() if frequency == "week" else 1)
    return _find_day_start(day, start.tzinfo)


def format_bucket(start: datetime, frequency: Frequency) -> str:
    """Return ISO 8601: an hour with its UTC offset, or the first day of a longer bucket."""
    return start.isoformat() if frequency == "hour" else start.date().isoformat()


@cache
def _index_time_zones() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}


def _find_day_start(day: date, time_zone: ZoneInfo) -> datetime:
    """The round trip through a timestamp moves a midnight that does not exist to 01:00."""
    return datetime.fromtimestamp(datetime.combine(day, time(), time_zone).timestamp(), time_zone)


def _find_hour_start(local_time: datetime) -> datetime:
    """Return the last full hour, or the last change of the UTC offset if that is later."""
    high = int(local_time.timestamp())
    low = high - _count_seconds_past_hour(local_time)
    start = datetime.fromtimestamp(low, local_time.tzinfo)
    if start.utcoffset() == local_time.utcoffset():
        return start
    offset_index = bisect_left(
        range(low, high),
        True,
        key=lambda seconds: (
            datetime.fromtimestamp(seconds, local_time.tzinfo).utcoffset() == local_time.utcoffset()
        ),
    )
    return datetime.fromtimestamp(low + offset_index, local_time.tzinfo)


def _count_seconds_past_hour(local_time: datetime) -> int:
    return 60 * local_time.minute + local_time.second
