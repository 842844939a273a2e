"""Parses dates and times, such as `31/01/26 14:05`, `31 de enero de 2026` and `2026-W05`."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from app.core.arrays import BoolArray, Float64Array
from app.tables.formats import DEFAULT_CENTURY_START, SECONDS_PER_DAY, DateOrder
from app.tables.inference.date_conversion import convert_numeric_dates
from app.tables.inference.number_parsing import LETTER_PATTERN

# English, Spanish, French, German, Portuguese, Italian and Dutch.
_MONTH_NAMES = (
    "jan january ene enero janv janvier januar janeiro gen gennaio januari",
    "feb february febrero févr fév février februar fev fevereiro febbraio februari",
    "mar march marzo mars mär mrz märz março mrt maart",
    "apr april abr abril avr avril aprile",
    "may mayo mai maio mag maggio mei",
    "jun june junio juin juni junho giu giugno",
    "jul july julio juil juillet juli julho lug luglio",
    "aug august ago agosto août augustus",
    "sep sept september septiembre septembre set setembro settembre",
    "oct october octubre octobre okt oktober out outubro ott ottobre",
    "nov november noviembre novembre novembro",
    "dec december dic diciembre déc décembre dez dezember dezembro dicembre",
)
_MONTHS_BY_NAME = {
    name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()
}

_ISO_DATE = "^[12][0-9]{3}-[01][0-9]-[0-3][0-9]"
_ISO_TIME = "[0-9]{2}:[0-9]{2}:[0-9]{2}"
# The strptime formats that polars parses ten times faster than _DATE_PATTERN, with their patterns.
ISO_FORMATS = {
    "%Y-%m-%d": f"{_ISO_DATE}$",
    "%Y-%m-%d %H:%M:%S": f"{_ISO_DATE} {_ISO_TIME}$",
    "%Y-%m-%dT%H:%M:%S": f"{_ISO_DATE}T{_ISO_TIME}$",
    "%Y-%m-%dT%H:%M:%SZ": f"{_ISO_DATE}T{_ISO_TIME}Z$",
    "%Y-%m-%d %H:%M:%S%.f": rf"{_ISO_DATE} {_ISO_TIME}\.[0-9]+$",
    "%Y-%m-%dT%H:%M:%S%.f": rf"{_ISO_DATE}T{_ISO_TIME}\.[0-9]+$",
    "%Y-%m-%dT%H:%M:%S%.fZ": rf"{_ISO_DATE}T{_ISO_TIME}\.[0-9]+Z$",
}

# Weekday names and connecting words, which are removed before parsing.
_IGNORED_TEXT_PATTERN = (
    rf"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |^{LETTER_PATTERN}+, | (?:del?|of|at)(?-u:\b)|日"
)
_DATE_FIELD = rf"[0-9]{{4}}|[0-9][0-9]?|{LETTER_PATTERN}{{3,}}"
_FIELD_SEPARATOR = r"(?:st|nd|rd|th)?[-/., 年月]+"
_TIME_OF_DAY = (
    r"(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})(?::(?<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r" ?(?:(?<meridiem>[ap])\.? ?m\.?)?"
)
_TIME_ZONE = (
    r"(?<utc>z|utc|gmt)?"
    r"(?:(?<offset_sign>[-+])(?<offset_hours>[0-9]{2}):?(?<offset_minutes>[0-9]{2})?)?"
)
_DATE_PATTERN = (
    rf"^(?<field_1>{_DATE_FIELD})(?<separator>{_FIELD_SEPARATOR})(?<field_2>{_DATE_FIELD})"
    rf"(?:{_FIELD_SEPARATOR}(?<field_3>[0-9]{{4}}|[0-9]{{1,2}}))?"
    rf"(?:[t, ]+{_TIME_OF_DAY} ?{_TIME_ZONE})?$"
)
_FIELD_GROUPS = ("field_1", "field_2", "field_3")
_TIME_PATTERN = f"^{_TIME_OF_DAY}$"
_ISO_WEEK_PATTERN = "^[0-9]{4}-w[0-9]+$"
# A fast approximation with false positives, for distinguishing column names from values.
DATE_HINT_PATTERN = (
    r"^(?:[0-9]+[-/.][0-9]+[-/.][0-9]+|[0-9]{4}-W?[0-9]{2}$"
    rf"|[0-9]+[- ]{LETTER_PATTERN}+[- ][0-9]{{2}})"
)

_YEAR_1000_SECONDS = -970 * 365.25 * SECONDS_PER_DAY
_DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")


class ParsedDates(NamedTuple):
    """For each date order, each cell's seconds since 1970 in UTC, or NaN if it is invalid."""

    dmy: Float64Array
    mdy: Float64Array
    ymd: Float64Array
    utc_offsets: Float64Array
    """In seconds, or NaN for a cell without a time zone."""
    has_two_digit_year: BoolArray

    @property
    def valid_mask(self) -> BoolArray:
        """True for the cells that are valid in at least one date order."""
        return ~(np.isnan(self.dmy) & np.isnan(self.mdy) & np.isnan(self.ymd))

    def get_seconds(self, date_order: DateOrder | None) -> Float64Array:
        """Return the values in `date_order`, which is None if no cell depends on it."""
        return {"dmy": self.dmy, "mdy": self.mdy, "ymd": self.ymd}[date_order or "dmy"]


def get_iso_offset(iso_format: str) -> float | None:
    """Return the UTC offset that one of ISO_FORMATS implies."""
    return 0.0 if iso_format.endswith("Z") else None


def parse_iso_dates(cells: pl.Series, iso_format: str) -> pl.Series:
    """Return each cell's seconds since 1970, or null."""
    datetimes = cells.str.to_datetime(iso_format, time_unit="us", strict=False, cache=False)
    seconds = datetimes.dt.epoch("us") / 1e6
    # %Y also accepts two digits, and would parse `31-01-26` as the year 31.
    return seconds.set((seconds < _YEAR_1000_SECONDS).fill_null(False), None)


def parse_dates(cells: pl.Series, century_start: int = DEFAULT_CENTURY_START) -> ParsedDates:
    """Parse each cell independently. A number is interpreted by `convert_numeric_dates`."""
    if (iso_dates := _parse_uniform_iso_dates(cells)) is not None:
        return iso_dates
    groups = _normalize_cells(cells).str.extract_groups(_DATE_PATTERN).struct.unnest()
    numbers = cells.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
    week_starts = parse_iso_dates(cells + "-1", "%G-W%V-%u")
    fallback = week_starts.fill_null(pl.Series(convert_numeric_dates(numbers)))
    has_four_digit_year = pl.concat_str(_FIELD_GROUPS, separator=" ").str.contains("[0-9]{4}")
    parsed = groups.select(
        *(
            _build_seconds_expression(order, century_start).fill_null(fallback).alias(order)
            for order in _DATE_ORDERS
        ),
        utc_offsets=_build_offset_expression(),
        has_two_digit_year=(~has_four_digit_year).fill_null(False),
    )
    return ParsedDates(*(column.to_numpy() for column in parsed))


def _parse_uniform_iso_dates(cells: pl.Series) -> ParsedDates | None:
    """Return None unless all cells are in the same one of ISO_FORMATS."""
    first_cell = cells[0] if len(cells) else ""
    for iso_format, pattern in ISO_FORMATS.items():
        if not re.match(pattern, first_cell):
            continue
        parsed = parse_iso_dates(cells, iso_format)
        if not parsed.has_nulls():
            seconds = parsed.to_numpy()
            utc_offsets = np.full(len(cells), get_iso_offset(iso_format), float)
            return ParsedDates(seconds, seconds, seconds, utc_offsets, np.zeros(len(cells), bool))
    return None


def parse_times(cells: pl.Series) -> Float64Array:
    """Return each cell's seconds since midnight, or NaN. `24:00` is 0."""
    groups = _normalize_cells(cells).str.extract_groups(_TIME_PATTERN).struct.unnest()
    expression = pl.when(pl.col("hour").is_not_null()).then(_build_time_expression())
    seconds = groups.select(expression).to_series().to_numpy()
    return np.where(seconds <= SECONDS_PER_DAY, seconds % SECONDS_PER_DAY, np.nan)


def match_dates(cells: pl.Series) -> BoolArray:
    """Return a mask of the cells with the syntax of a date. This is much faster than parsing."""
    return _normalize_cells(cells).str.contains(f"{_DATE_PATTERN}|{_ISO_WEEK_PATTERN}").to_numpy()


def match_times(cells: pl.Series) -> BoolArray:
    """Return a mask of the cells with the syntax of a time, including durations such as `25:30`."""
    return _normalize_cells(cells).str.contains(_TIME_PATTERN).to_numpy()


def _normalize_cells(cells: pl.Series) -> pl.Series:
    return cells.str.normalize("NFKC").str.to_lowercase().str.replace_all(_IGNORED_TEXT_PATTERN, "")


@lru_cache(maxsize=64)
def _build_seconds_expression(date_order: DateOrder, century_start: int) -> pl.Expr:
    """Return an expression from the groups of _DATE_PATTERN to seconds since 1970 in UTC."""
    fields = _build_fields_expression(date_order)
    year, month, day = (fields.struct.field(name) for name in ("year", "month", "day"))
    year = pl.when(year < 100).then((year - century_start) % 100 + century_start).otherwise(year)
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    local_seconds = date.cast(pl.Float64) * SECONDS_PER_DAY + _build_time_expression()
    return local_seconds - _build_offset_expression().fill_null(0)


def _build_fields_expression(date_order: DateOrder) -> pl.Expr:
    """Return a struct of year, month and day. `date_order` applies only to ambiguous layouts."""
    texts = [pl.col(group) for group in _FIELD_GROUPS]
    first, second, third = (text.cast(pl.Int32, strict=False) for text in texts)
    is_first_year, is_second_year, is_third_year = (
        text.str.contains("^[0-9]{4}$") for text in texts
    )
    first_month, second_month = (
        text.replace_strict(_MONTHS_BY_NAME, default=None) for text in texts[:2]
    )
    is_dotted = pl.col("separator") == "."
    has_no_day = third.is_null() & ~is_dotted
    has_six_digits = pl.concat_str(texts).str.len_bytes() == 6
    ordered_fields = {
        "dmy": (third, second, first),
        "mdy": (third, first, second),
        "ymd": (first, second, third),
    }
    # The first layout whose condition holds gives (year, month, day).
    layouts = [
        (has_no_day & is_first_year, (first, second_month.fill_null(second), pl.lit(1))),  # 2026-01
        (has_no_day & is_second_year, (second, first_month.fill_null(first), pl.lit(1))),  # 01/2026
        (is_first_year, (first, second_month.fill_null(second), third)),  # 2026/1/31
        (first_month.is_not_null(), (third, first_month, second)),  # Jan 31, 2026
        (second_month.is_not_null(), (third, second_month, first)),  # 31 Jan 2026
        # Dotted dates are always day-first. Shorter forms, such as 1.2.10, are version numbers.
        (is_dotted & (is_third_year | has_six_digits), ordered_fields["dmy"]),
        (~is_dotted & (texts[2].str.len_bytes() > 1), ordered_fields[date_order]),  # 03/04/26
    ]
    return pl.coalesce(
        pl.when(condition).then(pl.struct(year=year, month=month, day=day))
        for condition, (year, month, day) in layouts
    )


def _build_time_expression() -> pl.Expr:
    """Return an expression for seconds since midnight: 0 without a time, and null if invalid."""
    hour, minute, second = map(_cast_group_to_float, ("hour", "minute", "second"))
    is_valid = (hour <= 24) & (minute < 60) & (second < 61)
    meridiem = pl.col("meridiem")
    meridiem_hours = pl.when(meridiem == "p").then(12).otherwise(0)
    hour = pl.when(meridiem.is_null()).then(hour).otherwise(hour % 12 + meridiem_hours)
    return pl.when(is_valid).then((hour * 60 + minute) * 60 + second)


def _build_offset_expression() -> pl.Expr:
    """Return an expression for the UTC offset in seconds, which is null without a time zone."""
    hours, minutes = map(_cast_group_to_float, ("offset_hours", "offset_minutes"))
    seconds = (hours * 60 + minutes) * 60
    offset = pl.when(pl.col("offset_sign") == "-").then(-seconds).otherwise(seconds)
    return pl.when(pl.coalesce("offset_sign", "utc").is_not_null()).then(offset)


def _cast_group_to_float(group: str) -> pl.Expr:
    return pl.col(group).str.replace(",", ".").cast(pl.Float64).fill_null(0)
