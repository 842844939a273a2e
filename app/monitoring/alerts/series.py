"""The loss of consecutive periods, and additive moments that summarize any set of them."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.tables.date_buckets import Frequency

_TINY = 1e-300
_SEASONAL_MARGIN = 1.25  # the differences between seasons are few, so their variance is noisy


@dataclass(frozen=True)
class Schedule:
    """The detection parameters of one frequency. Counts are of periods that have labels."""

    period_days: float
    window_lengths: tuple[int, ...]
    season_length: int
    """The periods in a repeating pattern, such as the weekdays."""
    min_reference_count: int
    reference_days: float
    initial_variation: float
    """The assumed coefficient of variation between periods, until it can be estimated."""


SCHEDULES: dict[Frequency, Schedule] = {
    "hour": Schedule(1 / 24, (1, 3, 8, 24), 24, 3, 14, 0.2),
    "day": Schedule(1, (1, 2, 4, 7, 14, 28), 7, 3, 28, 0.2),
    "week": Schedule(7, (1, 2, 4, 8), 52, 1, 56, 0.1),
    "month": Schedule(30.44, (1, 2, 4), 12, 1, 120, 0.1),
}


@dataclass(frozen=True)
class LossSeries:
    """Arrays of [periods], ordered by group and then by time. Every period has labelled rows."""

    group_codes: Int64Array
    """Consecutive, from 0."""
    start_days: Float64Array
    """Days since 1970 UTC."""
    row_counts: Float64Array
    pending_counts: Float64Array
    effective_row_counts: Float64Array
    means: Float64Array
    variances: Float64Array
    """Of the loss of one row."""

    def __len__(self) -> int:
        return len(self.means)

    @cached_property
    def group_starts(self) -> Int64Array:
        """[groups]: the index of each group's first period."""
        return np.flatnonzero(np.diff(self.group_codes, prepend=-1))

    @cached_property
    def offsets(self) -> Int64Array:
        """[periods]: the index of each period within its group."""
        return np.arange(len(self)) - self.group_starts[self.group_codes]

    def compute_moments(self, schedule: Schedule) -> Float64Array:
        """Return [moments, periods]. `summarize_moments` takes sums of its columns."""
        weights, means = self.row_counts, self.means
        lagged_indices = np.maximum(np.arange(len(self)) - schedule.season_length, 0)
        lags = (self.start_days - self.start_days[lagged_indices]) / schedule.period_days
        has_lag = (self.offsets >= schedule.season_length) & (lags < schedule.season_length + 0.5)
        return np.array(
            [
                np.ones(len(self)),
                weights,
                weights + self.pending_counts,
                weights * weights,
                weights * means,
                weights * means * means,
                weights * self.variances,
                weights / self.effective_row_counts,
                weights * weights / self.effective_row_counts,
                has_lag,
                has_lag * (means - means[lagged_indices]) ** 2 / 2,
            ]
        )


@dataclass(frozen=True)
class LossSummary:
    """Random-effects estimates for sets of periods. Each array has one entry per set."""

    period_count: Float64Array
    row_count: Float64Array
    effective_row_count: Float64Array
    labelled_fraction: Float64Array
    mean: Float64Array
    row_variance: Float64Array
    period_variance: Float64Array
    """The variance between periods that the sampling of rows does not explain."""
    adjusted_period_variance: Float64Array
    """`period_variance` without the seasonal pattern."""
    effective_period_count: Float64Array

    def take(self, indices: Int64Array) -> Self:
        return type(self)(*(getattr(self, field.name)[indices] for field in fields(self)))


def summarize_moments(sums: Float64Array, schedule: Schedule) -> LossSummary:
    """Estimate variance components by the method of moments, weighting periods by their rows."""
    period_count, row_count, total_count, squared_weight = sums[:4]
    weight = np.maximum(row_count, 1)
    mean, mean_square, within_variance, noise_factor, squared_row_weight = sums[4:9] / weight
    lag_count, lag_variance_sum = sums[9:]

    effective_row_count = weight / np.maximum(squared_row_weight, 1 / weight)
    effective_period_count = weight * weight / np.maximum(squared_weight, 1)
    between_variance = np.maximum(mean_square - mean * mean, 0)
    row_variance = within_variance + between_variance
    noise_variance = row_variance * np.maximum(noise_factor - 1 / effective_row_count, 0)
    bias_factor = np.where(period_count > 1, 1 - 1 / effective_period_count + _TINY, np.inf)
    period_variance = np.maximum(between_variance - noise_variance, 0) / bias_factor
    lag_variance = _SEASONAL_MARGIN * lag_variance_sum / np.maximum(lag_count, 1)
    adjusted_variance = np.clip(lag_variance - noise_variance / bias_factor, 0, period_variance)
    has_two_seasons = lag_count >= schedule.season_length
    return LossSummary(
        period_count=period_count,
        row_count=row_count,
        effective_row_count=effective_row_count,
        labelled_fraction=weight / np.maximum(total_count, 1),
        mean=mean,
        row_variance=row_variance,
        period_variance=period_variance,
        adjusted_period_variance=np.where(has_two_seasons, adjusted_variance, period_variance),
        effective_period_count=effective_period_count,
    )
