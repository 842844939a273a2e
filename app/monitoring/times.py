"""Converts times to microseconds since 1970 UTC. No cell's value depends on another cell."""

import numpy as np
import polars as pl

from app.core.arrays import BoolArray, Float64Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.monitoring.blocks import MICROSECONDS_PER_SECOND
from app.tables.formats import DateOrder
from app.tables.inference.date_conversion import convert_numeric_dates
from app.tables.inference.date_parsing import parse_dates, parse_iso_dates
from app.tables.table import Column

# A smaller number is a date in a calendar, such as 20270104, and so is local.
_MIN_UNIX_SECONDS = 1e8
_MIN_SECONDS = np.datetime64("1900-01-01", "s").astype(np.int64)
_MAX_SECONDS = np.datetime64("2200-01-01", "s").astype(np.int64)
_MICROSECONDS_PER_HOUR = 3600 * MICROSECONDS_PER_SECOND
_MAX_SKIPPED_HOURS = 24
# The general parser also reads these, but is several times slower.
_OFFSET_FORMATS = ("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z")


def read_times(column: Column, time_zone: str, date_order: DateOrder | None) -> Int64Array:
    """Return [rows]. A time without a UTC offset is in `time_zone`. No cell may be missing."""
    if column.type == "date":
        utc_offset = column.format.utc_offset
        seconds = column.values - (0 if utc_offset == "local" else utc_offset)
        is_local = np.full(len(seconds), utc_offset == "local")
    elif column.labels is None:
        seconds, is_local = _convert_numbers(column.values)
    else:
        seconds, is_local = _parse_labels(column, date_order)
    is_invalid = ~((seconds >= _MIN_SECONDS) & (seconds < _MAX_SECONDS)) | (column.type == "time")
    if is_invalid.any():
        raise InvalidInputError(
            "invalid_date",
            f"{describe_first_cell(column, is_invalid)}, but must be a time in the years 1900 to "
            "2199, such as 2027-01-04T10:00:00Z.",
        )
    times: Int64Array = np.round(seconds * MICROSECONDS_PER_SECOND).astype(np.int64)
    if time_zone != "UTC" and is_local.any():
        times[is_local] = _convert_local_times(times[is_local], time_zone)
    return times


def describe_first_cell(column: Column, mask: BoolArray) -> str:
    """Return the start of an error message about the first row of `column` in `mask`."""
    index = int(mask.argmax())
    [value] = column.take(slice(index, index + 1)).to_list()
    text = "missing" if value is None else format_values([value])
    return (
        f"Column {format_values([column.name])} is {text} in row {column.get_row_number(index):,}"
    )


def _convert_numbers(numbers: Float64Array) -> tuple[Float64Array, BoolArray]:
    return convert_numeric_dates(numbers), numbers < _MIN_UNIX_SECONDS


def _parse_labels(column: Column, date_order: DateOrder | None) -> tuple[Float64Array, BoolArray]:
    """Return each row's seconds or NaN, and whether they are in local time."""
    cells = pl.Series(values=column.labels, strict=False).cast(pl.String)
    codes = column.values
    numbers = cells.cast(pl.Float64, strict=False).to_numpy()
    if not np.isnan(numbers).any():
        return _convert_numbers(numbers[codes])
    for iso_format in _OFFSET_FORMATS:
        if not parse_iso_dates(cells.head(1), iso_format).has_nulls():
            parsed = parse_iso_dates(cells, iso_format)
            if not parsed.has_nulls():
                return parsed.to_numpy()[codes], np.zeros(len(codes), bool)

    dates = parse_dates(cells)
    is_local = np.isnan(dates.utc_offsets) & ~(numbers >= _MIN_UNIX_SECONDS)
    if date_order:
        return dates.get_seconds(date_order)[codes], is_local[codes]
    candidates = (dates.dmy, dates.mdy, dates.ymd)
    seconds = np.fmin.reduce(candidates)
    is_ambiguous = seconds < np.fmax.reduce(candidates)
    if is_ambiguous.any():
        raise InvalidInputError(
            "ambiguous_date",
            f"{describe_first_cell(column, is_ambiguous[codes])}, whose order of day, month and "
            "year is ambiguous. Set the monitor's `date_order` to 'dmy', 'mdy' or 'ymd', or use "
            "ISO 8601 dates.",
        )
    return seconds[codes], is_local[codes]


def _convert_local_times(times: Int64Array, time_zone: str) -> Int64Array:
    """A time that a clock change repeats or skips has the earlier UTC offset, as in `datetime`."""
    converted = pl.Series(dtype=pl.Int64).extend_constant(None, len(times))
    for hour_count in range(_MAX_SKIPPED_HOURS + 1):
        shift = hour_count * _MICROSECONDS_PER_HOUR
        local_times = pl.Series(times - shift).cast(pl.Datetime("us"))
        zoned = local_times.dt.replace_time_zone(
            time_zone, ambiguous="earliest", non_existent="null"
        )
        converted = converted.fill_null(zoned.dt.epoch("us") + shift)
        if not converted.has_nulls():
            break
    return converted.to_numpy()
