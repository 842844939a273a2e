"""Conversions of parsed dates: numeric encodings, UTC offsets and the two-digit year window."""

from typing import Literal

import numpy as np
import polars as pl

from app.core.arrays import Float64Array
from app.tables.formats import DEFAULT_CENTURY_START, SECONDS_PER_DAY

_UNIX_EPOCH_SERIAL_DAY = 25569  # 1970-01-01 in a spreadsheet
_MAX_DATE_SECONDS = 1e12
# If the earliest two-digit year would be later than this, it is in the twentieth century.
_MAX_FIRST_YEAR = 2035


def convert_numeric_dates(numbers: Float64Array) -> Float64Array:
    """Return seconds since 1970, or NaN. Each number's magnitude determines its encoding."""
    integers = pl.Series(numbers).cast(pl.Int64, strict=False)
    january_first = integers * 10000 + 101
    yyyymmdd = pl.select(pl.when(integers < 3000).then(january_first).otherwise(integers))
    dates = yyyymmdd.to_series().cast(pl.String).str.to_date("%Y%m%d", strict=False)
    calendar_seconds = dates.cast(pl.Float64).to_numpy() * SECONDS_PER_DAY
    seconds_by_range = {
        (1000, 3000): calendar_seconds,  # a year
        (3000, 1e5): np.round((numbers - _UNIX_EPOCH_SERIAL_DAY) * SECONDS_PER_DAY),  # a serial day
        (1e7, 3e7): calendar_seconds,  # YYYYMMDD
        (1e8, 1e10): numbers,  # Unix seconds
        (1e11, 1e13): numbers / 1000,  # Unix milliseconds
    }
    range_masks = [(low <= numbers) & (numbers < high) for low, high in seconds_by_range]
    return np.select(range_masks, list(seconds_by_range.values()), np.nan)


def choose_century_start(seconds: Float64Array, has_two_digit_years: bool) -> int:
    """Return the first year of a 100-year window that is centred on the dates `seconds`.

    With `has_two_digit_years` their centuries are unknown, and are chosen to minimize the range of
    years: 45, 68, 99 and 04 span 1945 to 2004.
    """
    seconds = seconds[np.abs(seconds) < _MAX_DATE_SECONDS]
    if not len(seconds):
        return DEFAULT_CENTURY_START
    years = seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970
    if not has_two_digit_years:
        return int(np.clip(np.median(years) - 50, 0, 9999))
    two_digit_years = np.unique(years % 100)
    # The range starts after the longest interval between consecutive years, modulo 100.
    intervals = np.diff(two_digit_years, prepend=two_digit_years[-1] - 100)
    first_year = 2000 + int(two_digit_years[intervals.argmax()])
    year_range = 100 - int(intervals.max())
    if first_year > _MAX_FIRST_YEAR or first_year + year_range >= DEFAULT_CENTURY_START + 100:
        first_year -= 100
    return first_year - (100 - year_range) // 2


def choose_utc_offset(utc_offsets: Float64Array | float | None) -> int | Literal["local"]:
    """Return the most frequent of `utc_offsets`, or `local` if no date has a time zone."""
    offsets = np.atleast_1d(np.asarray(utc_offsets, float))
    distinct, counts = np.unique(offsets[np.abs(offsets) <= SECONDS_PER_DAY], return_counts=True)
    return int(distinct[counts.argmax()]) if len(distinct) else "local"


def convert_to_utc_offset(
    seconds: Float64Array,
    source_offsets: Float64Array | float | None,
    target_offset: int | Literal["local"],
) -> Float64Array:
    """Shift the dates that have a time zone from UTC to a `ColumnFormat.utc_offset`."""
    if source_offsets is None or target_offset == 0:
        return seconds
    shifts = source_offsets if target_offset == "local" else target_offset
    return seconds + np.where(np.isnan(source_offsets), 0, shifts)
