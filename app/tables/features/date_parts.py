"""Calendar features of dates and times, such as the weekday and cyclic encodings."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from app.core.arrays import Float64Array
from app.tables.formats import SECONDS_PER_DAY

DatePart = Literal[
    "weekday",
    "hour",
    "day_of_month",
    "day_of_year",
    "week_sine",
    "week_cosine",
    "day_sine",
    "day_cosine",
    "year_sine",
    "year_cosine",
]

# In seconds.
_DAY = SECONDS_PER_DAY
_WEEK = 7 * _DAY
_YEAR = 365.2425 * _DAY

_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and Monday is 0


class DatePartDefinition(NamedTuple):
    extract: Callable[[Float64Array], Float64Array]
    """Maps seconds since 1970 to the part's values."""
    min_range_seconds: float
    """The range of dates that the training rows must cover for the part to be learnable."""
    is_cyclic: bool = False
    """Whether the part is a sine or a cosine, which is not binned."""


def _extract_day_of_month(seconds: Float64Array) -> Float64Array:
    days = np.nan_to_num(seconds // _DAY).astype(np.int64).astype("datetime64[D]")
    return np.where(np.isnan(seconds), np.nan, (days - days.astype("datetime64[M]")).astype(float))


def _compute_day_angle(seconds: Float64Array) -> Float64Array:
    return seconds % _DAY * (math.tau / _DAY)


def _compute_week_angle(seconds: Float64Array) -> Float64Array:
    return seconds // _DAY % 7 * (math.tau / 7)


def _compute_year_angle(seconds: Float64Array) -> Float64Array:
    return seconds * (math.tau / _YEAR)


def _define_cyclic_part(
    function: np.ufunc,
    compute_angle: Callable[[Float64Array], Float64Array],
    min_range_seconds: float,
) -> DatePartDefinition:
    return DatePartDefinition(
        lambda seconds: function(compute_angle(seconds)), min_range_seconds, is_cyclic=True
    )


# In the order of a date column's features.
DATE_PARTS: dict[DatePart, DatePartDefinition] = {
    "hour": DatePartDefinition(lambda seconds: seconds % _DAY / 3600, _DAY),
    "day_sine": _define_cyclic_part(np.sin, _compute_day_angle, _DAY),
    "day_cosine": _define_cyclic_part(np.cos, _compute_day_angle, _DAY),
    "weekday": DatePartDefinition(lambda seconds: (seconds // _DAY + _EPOCH_WEEKDAY) % 7, _WEEK),
    "week_sine": _define_cyclic_part(np.sin, _compute_week_angle, _WEEK),
    "week_cosine": _define_cyclic_part(np.cos, _compute_week_angle, _WEEK),
    "day_of_month": DatePartDefinition(_extract_day_of_month, 90 * _DAY),
    "day_of_year": DatePartDefinition(lambda seconds: seconds % _YEAR / _DAY, 0.95 * _YEAR),
    "year_sine": _define_cyclic_part(np.sin, _compute_year_angle, 0.75 * _YEAR),
    "year_cosine": _define_cyclic_part(np.cos, _compute_year_angle, 0.75 * _YEAR),
}
TIME_PARTS: tuple[DatePart, ...] = ("day_sine", "day_cosine")
