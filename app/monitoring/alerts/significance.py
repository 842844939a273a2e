"""A one-sided test of whether a window of periods has a higher mean loss than a reference.

The variance has two components: the sampling of rows, and ordinary variation between periods.
Without the second, any day with enough rows would be significant. Losses are right-skewed, so the
means are compared as cube roots (Wilson-Hilferty) and each variance is an upper estimate.

`benchmarks.alerts` measures the error rates that the constants give.
"""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import BoolArray, Float64Array
from app.monitoring.alerts.series import LossSummary, Schedule

_TINY = 1e-100
_PRIOR_VARIATION = 0.08  # coefficient of variation between periods
_LARGE_VARIATION = 0.3
_PRIOR_PERIOD_COUNT = 6
_PRIOR_ROW_COUNT = 8
# A long reference does not make the tails of the loss normal.
_MAX_DEGREES_OF_FREEDOM = 22
_INITIAL_DEGREES_OF_FREEDOM = 30
_AUTOCORRELATION_FACTOR = 3.0  # inflates the variance of a mean of many consecutive periods


@dataclass(frozen=True)
class Reference:
    """Arrays with one entry per window."""

    summary: LossSummary
    is_initial: BoolArray
    """The reference is too short to estimate the variation between periods."""
    value: float | None = None
    """Replaces the mean of `summary`, and has no sampling error."""


def compute_z_scores(
    window: LossSummary, reference: Reference, schedule: Schedule, is_whole_season: bool
) -> Float64Array:
    """Return standard normal scores, which are positive where `window` is worse."""
    summary = reference.summary
    expected = summary.mean if reference.value is None else reference.value
    # Variances are relative to the squared mean, unless the loss can be negative.
    is_relative = (expected >= 0) & (window.mean > 0) & (summary.mean >= 0)
    window_scale = np.where(is_relative, window.mean, 1.0) ** 2 + _TINY
    reference_scale = np.where(is_relative, summary.mean, 1.0) ** 2 + _TINY
    ratio = np.where(is_relative, expected / np.maximum(window.mean, _TINY), 1.0)
    difference = np.where(is_relative, 3 * (1 - np.cbrt(ratio)), window.mean - expected)

    # A window of a few rows cannot estimate its variance. A count of rare events has a relative
    # variance that is inversely proportional to its mean, which is the lower bound.
    reference_row_variance = summary.row_variance / reference_scale
    row_count = window.effective_row_count
    own_fraction = (row_count - 1) / (row_count - 1 + _PRIOR_ROW_COUNT)
    row_variance = np.maximum(
        own_fraction * window.row_variance / window_scale
        + (1 - own_fraction) * reference_row_variance,
        reference_row_variance * np.minimum(ratio, 1),
    )

    prior_scale = np.where(is_relative, 1.0, np.square(expected))
    period_variance, degrees_of_freedom = _estimate_period_variance(
        reference, reference_scale, prior_scale, schedule, is_whole_season
    )
    # The cube root saturates, so a large variation between periods is taken as lognormal.
    log_ratio = -np.log(np.clip(ratio, _TINY, 1))
    is_converted = (reference.is_initial | (period_variance > _LARGE_VARIATION**2)) & (
        log_ratio > 1e-6
    )
    period_variance *= np.where(is_converted, difference / (log_ratio + _TINY), 1.0) ** 2
    variance = row_variance / row_count + period_variance * _compute_mean_factor(window)
    if reference.value is None:
        variance += period_variance * _compute_mean_factor(summary)
        # A reference can lack the rare large losses that the window has.
        variance += np.maximum(reference_row_variance, row_variance) / summary.effective_row_count
    else:
        variance[(summary.period_count == 0) & (row_count < _PRIOR_ROW_COUNT)] = np.inf
    return _convert_t_to_z(difference / np.sqrt(variance + _TINY), degrees_of_freedom)


def _estimate_period_variance(
    reference: Reference,
    reference_scale: Float64Array,
    prior_scale: Float64Array,
    schedule: Schedule,
    is_whole_season: bool,
) -> tuple[Float64Array, Float64Array]:
    """Return the variance between periods, shrunk towards a prior, and its degrees of freedom."""
    summary = reference.summary
    observed = summary.adjusted_period_variance if is_whole_season else summary.period_variance
    observed = observed / reference_scale
    observed_count = np.maximum(summary.period_count - 1, 0)
    degrees_of_freedom = observed_count + _PRIOR_PERIOD_COUNT
    prior = _PRIOR_VARIATION**2 * prior_scale
    shrunk = (observed_count * observed + _PRIOR_PERIOD_COUNT * prior) / degrees_of_freedom
    degrees_of_freedom = np.minimum(degrees_of_freedom, _MAX_DEGREES_OF_FREEDOM)
    initial = schedule.initial_variation**2 * prior_scale
    return (
        np.maximum(observed, np.where(reference.is_initial, initial, shrunk)),
        np.where(reference.is_initial, _INITIAL_DEGREES_OF_FREEDOM, degrees_of_freedom),
    )


def _compute_mean_factor(summary: LossSummary) -> Float64Array:
    """Return the variance of the mean of the periods, relative to that of one period."""
    fraction = 1 / summary.effective_period_count
    return fraction * (_AUTOCORRELATION_FACTOR - (_AUTOCORRELATION_FACTOR - 1) * fraction)


def _convert_t_to_z(t: Float64Array, degrees_of_freedom: Float64Array) -> Float64Array:
    """Wallace's (1959) approximation of the normal score that has the tail probability of `t`."""
    factor = (8 * degrees_of_freedom + 1) / (8 * degrees_of_freedom + 3)
    magnitude = np.sqrt(degrees_of_freedom * np.log1p(t * t / degrees_of_freedom))
    z_scores: Float64Array = np.sign(t) * factor * magnitude
    return z_scores
