"""Selects the periods that each window of periods is compared with."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import BoolArray, Float64Array, Int64Array
from app.monitoring.alerts.series import LossSeries, Schedule, summarize_moments
from app.monitoring.alerts.significance import Reference, compute_z_scores

_MIN_BLOCK_LENGTH = 8
_MIN_ESTIMATION_COUNT = 4
_MIN_ESTIMATION_DAYS = 5.9  # from the first to the seventh day, in any time zone
_OUTLIER_FACTOR = 1.5
_OUTLIER_STANDARD_ERROR_COUNT = 3
_UNCERTAIN_OUTLIER_FACTOR = 5  # for a mean that a few rows dominate
_IMPROVEMENT_Z_SCORE = 3.5
_EQUALITY_Z_SCORE = 1.0
_BLOCK_TOLERANCE = 0.1
_MIN_RELATIVE_LABELLED_FRACTION = 0.9


@dataclass(frozen=True)
class ReferencePeriods:
    """For each period, the reference of the windows that start at it."""

    sums: Float64Array
    """[moments, periods]. Zero where there is no reference."""
    first_indices: Int64Array
    last_indices: Int64Array

    def take(self, indices: Int64Array) -> ReferencePeriods:
        return ReferencePeriods(
            self.sums[:, indices], self.first_indices[indices], self.last_indices[indices]
        )

    def build_reference(
        self, series: LossSeries, schedule: Schedule, value: float | None = None
    ) -> Reference:
        summary = summarize_moments(self.sums, schedule)
        span_days = series.start_days[self.last_indices] - series.start_days[self.first_indices]
        is_short = summary.period_count < _MIN_ESTIMATION_COUNT
        return Reference(summary, is_short | (span_days < _MIN_ESTIMATION_DAYS), value)


def select_date_range(
    series: LossSeries, moments: Float64Array, start_day: float, end_day: float
) -> ReferencePeriods:
    """Compare the periods that start at or after `end_day` with those that start in the range."""
    starts, codes = series.group_starts, series.group_codes
    is_selected = (series.start_days >= start_day) & (series.start_days < end_day)
    indices = np.arange(len(series))
    sums = np.add.reduceat(np.where(is_selected, moments, 0), starts, axis=1)[:, codes]
    sums[:, series.start_days < end_day] = 0
    return ReferencePeriods(
        sums,
        np.minimum.reduceat(np.where(is_selected, indices, indices[-1]), starts)[codes],
        np.maximum.reduceat(np.where(is_selected, indices, 0), starts)[codes],
    )


class AutomaticReferences:
    """Splits each group into blocks of `reference_days`. The reference is the first block.

    Within that block, it is the preceding periods. A later block replaces it if it is significantly
    better, and extends it if it is not worse. So a degradation never becomes the reference.
    """

    def __init__(self, series: LossSeries, moments: Float64Array, schedule: Schedule) -> None:
        self._series = series
        self._moments = moments
        self._schedule = schedule
        starts, codes = series.group_starts, series.group_codes
        elapsed_days = series.start_days - series.start_days[starts][codes]
        is_early = elapsed_days < schedule.reference_days - schedule.period_days / 2
        lengths = np.add.reduceat(is_early.astype(np.int64), starts)
        self._block_lengths = np.maximum(lengths, _MIN_BLOCK_LENGTH)[codes]
        self._block_numbers = series.offsets // self._block_lengths
        is_block_start = series.offsets % self._block_lengths == 0
        self._block_starts = np.flatnonzero(is_block_start)
        self._block_sizes = np.diff(self._block_starts, append=len(series))
        self._block_codes = np.cumsum(is_block_start) - 1
        self._is_outlier = self._find_outliers()

    def find_contaminated_periods(self, window_lengths: Int64Array) -> BoolArray:
        """Return the periods of each first block, from the window of its group's first alert on."""
        series = self._series
        indices = np.flatnonzero((window_lengths > 0) & ~self._is_outlier)
        indices = indices[np.diff(series.group_codes[indices], prepend=-1) != 0]
        limits = np.full(len(series.group_starts), len(series))
        limits[series.group_codes[indices]] = series.offsets[indices] - window_lengths[indices] + 1
        is_degraded: BoolArray = series.offsets >= limits[series.group_codes]
        return is_degraded & np.equal(self._block_numbers, 0)

    def select_periods(self, is_contaminated: BoolArray) -> ReferencePeriods:
        series, starts = self._series, self._block_starts
        is_included = ~(is_contaminated | self._is_outlier)
        moments = np.where(is_included, self._moments, 0)
        included_indices = np.where(is_included, np.arange(len(series)), 0)
        blocks = ReferencePeriods(
            np.add.reduceat(moments, starts, axis=1),
            starts,
            np.maximum.reduceat(included_indices, starts),
        )
        periods = self._accumulate_blocks(blocks).take(self._block_codes)
        sums, last_indices = periods.sums, periods.last_indices

        indices = series.group_starts
        sums[:, indices] = 0
        is_growing = np.append((self._block_numbers == 0) & (series.offsets > 0), False)
        while len(indices := indices[is_growing[indices + 1]] + 1):
            sums[:, indices] = sums[:, indices - 1] + moments[:, indices - 1]
            last_indices[indices] = np.minimum(last_indices[indices], indices - 1)
        return periods

    def _accumulate_blocks(self, blocks: ReferencePeriods) -> ReferencePeriods:
        """Return the reference of each block, which consists of earlier blocks."""
        series, schedule = self._series, self._schedule
        numbers = self._block_numbers[self._block_starts]
        result = blocks.take(np.arange(len(numbers)) - numbers)
        for number in range(2, numbers.max() + 1):
            indices = np.flatnonzero(numbers == number)
            current, candidate = result.take(indices - 1), blocks.take(indices - 1)
            old, new = (
                summarize_moments(current.sums, schedule),
                candidate.build_reference(series, schedule),
            )
            z_scores = compute_z_scores(old, new, schedule, True)
            increase, tolerance = new.summary.mean - old.mean, _BLOCK_TOLERANCE * np.abs(old.mean)
            min_fraction = _MIN_RELATIVE_LABELLED_FRACTION * old.labelled_fraction
            is_complete = new.summary.labelled_fraction >= min_fraction
            is_better = is_complete & (z_scores > _IMPROVEMENT_Z_SCORE) & (increase < -tolerance)
            is_added = is_complete & (z_scores > -_EQUALITY_Z_SCORE) & (increase <= tolerance)
            result.sums[:, indices] = current.sums * ~is_better + candidate.sums * is_added
            result.first_indices[indices] = np.where(
                is_better, candidate.first_indices, current.first_indices
            )
            result.last_indices[indices] = np.where(
                is_added, candidate.last_indices, current.last_indices
            )
        return result

    def _find_outliers(self) -> BoolArray:
        """Find isolated extreme periods. One in a reference would mask every later degradation."""
        series, codes, sizes = self._series, self._block_codes, self._block_sizes
        sorted_means = series.means[np.lexsort((series.means, codes))]
        # Fewer than one a week, so that a weekday that is always worse is ordinary.
        max_counts = np.minimum(np.maximum(sizes // 7 - 1, 1), sizes - 1)
        ordinary_means = sorted_means[self._block_starts + sizes - 1 - max_counts][codes]
        standard_errors = np.sqrt(series.variances / series.effective_row_counts)
        lower_bounds = series.means - _OUTLIER_STANDARD_ERROR_COUNT * standard_errors
        is_outlier = (lower_bounds > _OUTLIER_FACTOR * ordinary_means) | (
            series.means > _UNCERTAIN_OUTLIER_FACTOR * ordinary_means
        )
        result: BoolArray = is_outlier & (ordinary_means > 0) & (sizes >= _MIN_BLOCK_LENGTH)[codes]
        return result
