"""The measures of a date column. None changes merely because time passes."""

import numpy as np

from app.core.arrays import Float64Array
from app.learning.drift.binning import fit_histogram
from app.learning.model.drift_profile import Histogram, Measure
from app.tables.features.date_parts import DATE_PARTS, DatePart
from app.tables.formats import SECONDS_PER_DAY

_CYCLE_EDGES: dict[Measure, list[float]] = {
    "weekday": [1, 2, 3, 4, 5, 6],
    "hour": [3, 6, 9, 12, 15, 18, 21],
}
# Dates with a wider interquartile range, such as dates of birth, do not follow the clock.
_MIN_IQR_YEARS = 5
_MAX_SECONDS = 1e15  # far inside the range of datetime64


def fit_date_histograms(seconds: Float64Array, parts: set[DatePart | None]) -> list[Histogram]:
    """Return the histograms of a column from which the model derives `parts`."""
    measures = measure_dates(seconds)
    years = measures.pop("period")
    first_year = [] if np.isnan(years).all() else [float(np.nanmin(years))]
    histograms = [fit_histogram("period", years, first_year)]
    for measure, values in measures.items():
        if measure == "year" or measure in parts:
            histograms.append(fit_histogram(measure, values, _CYCLE_EDGES.get(measure)))
    return histograms


def measure_dates(seconds: Float64Array) -> dict[Measure, Float64Array]:
    """Return the values of each measure that these dates cover well enough to compare."""
    is_missing = np.isnan(seconds)
    dates = np.sort(np.clip(seconds[~is_missing], -_MAX_SECONDS, _MAX_SECONDS))
    years = dates.astype("datetime64[s]").astype("datetime64[Y]").astype(float) + 1970
    measures: dict[Measure, Float64Array] = {"period": np.concatenate([years, seconds[is_missing]])}
    if not len(dates):
        return measures
    if years[3 * len(years) // 4] - years[len(years) // 4] >= _MIN_IQR_YEARS:
        measures["year"] = years
    in_weeks = _select_whole_cycles(dates, 7 * SECONDS_PER_DAY)
    if len(in_weeks) and _is_daily(in_weeks):
        measures["weekday"] = DATE_PARTS["weekday"].extract(in_weeks)
    if len(in_days := _select_whole_cycles(dates, SECONDS_PER_DAY)):
        measures["hour"] = DATE_PARTS["hour"].extract(in_days)
    return measures


def _select_whole_cycles(sorted_dates: Float64Array, cycle_seconds: int) -> Float64Array:
    """Return the dates in a whole number of cycles, so that no phase is covered more often."""
    margin = len(sorted_dates) // 20  # a few stray dates must not extend the range
    start, end = sorted_dates[margin], sorted_dates[-1 - margin]
    if not (sorted_dates % SECONDS_PER_DAY).any():  # a date without a time covers its whole day
        end += SECONDS_PER_DAY
    stop = start + (end - start) // cycle_seconds * cycle_seconds
    return sorted_dates[sorted_dates.searchsorted(start) : sorted_dates.searchsorted(stop)]


def _is_daily(sorted_dates: Float64Array) -> bool:
    """Return False for weekly or monthly dates, whose weekday is the same for many rows."""
    days = sorted_dates // SECONDS_PER_DAY
    distinct_count = 1 + np.count_nonzero(np.diff(days))
    return bool(distinct_count > 1 and distinct_count >= min(np.ptp(days) / 4, len(days) / 2))
