"""Tests whether a weighted mean is 0, for skewed and clustered values, in closed form.

The standard error is the cluster jackknife's (CR3), and the degrees of freedom come from Kish's
effective cluster count. With equal weights and no clusters, both are those of the t-test.

For skewed values the variance depends on the mean, so a sample that lacks the tail understates it.
As in Wilson's interval, each hypothesized mean is therefore tested with its own variance:

    (hypothesis - mean)² <= t² (variance + slope |hypothesis - mean|)

where `slope` is an upper estimate of third moment / variance in the direction of the hypothesis.
It is O(1 / n), so the result converges to the t-test's.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.core.losses.dispatch import compute_weighted_mean
from app.learning.scoring.student_t import compute_critical_value, compute_two_sided_p_value

SIGNIFICANCE_LEVEL = 0.05

# benchmarks.paired_comparison measures the error rates that these factors give.
_SKEWNESS_FACTOR = 1.5  # a sample underestimates the skewness of a long tail
_SMALL_SAMPLE_SKEWNESS_FACTOR = 20.0  # divided by the cluster count, and added to the above
_SKEWNESS_STANDARD_ERROR_COUNT = 1.5
_EFFECTIVE_COUNT_FACTOR = 1.25  # the jackknife already overstates the variance of unequal clusters
_SIGN_TEST_FACTOR = 0.7  # identical values are significant from 6 clusters, as in the sign test
_MAX_LEVERAGE = 1 - 1e-9  # a cluster's fraction of the total weight
_BLOCK_SIZE = 16_384  # the temporary arrays stay in the CPU cache


class Moments(NamedTuple):
    """Central moments of the sampling distribution of a mean, in units of `scale`."""

    variance: float = 0.0
    third_moment: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class MeanEstimate:
    mean: float
    confidence_interval: tuple[float, float] | None
    """Excludes 0 exactly if `p_value` < SIGNIFICANCE_LEVEL. None if one cluster has all weight."""
    p_value: float
    cluster_count: int
    """The clusters, or else the rows, of positive weight."""


def estimate_mean(
    values: Float64Array,
    weights: Float64Array | None = None,
    cluster_codes: Int64Array | None = None,
    *,
    expected_moments: Moments | None = None,
    resolution: float = 0.0,
) -> MeanEstimate:
    """Estimate the mean of finite `values`. The arrays are [rows], and clusters are independent.

    Args:
        expected_moments: What a model of the data predicts, including for unobserved outcomes.
        resolution: The rounding error of the mean, which is the minimum standard error.
    """
    if weights is not None and not weights.all():
        is_weighted = weights > 0
        values, weights = values[is_weighted], weights[is_weighted]
        cluster_codes = None if cluster_codes is None else cluster_codes[is_weighted]
    max_magnitude = float(max(values.max(), -values.min()))
    if cluster_codes is not None:
        values, weights = _average_clusters(values, weights, cluster_codes)
    cluster_count = len(values)
    leverages = None if weights is None else weights / weights.sum()
    if cluster_count == 1 or (leverages is not None and leverages.max() > _MAX_LEVERAGE):
        return MeanEstimate(compute_weighted_mean(values, leverages), None, 1.0, cluster_count)
    if max_magnitude == 0:
        return MeanEstimate(0.0, (0.0, 0.0), 1.0, cluster_count)

    # In units of `scale`, the sixth powers of the residuals cannot overflow.
    scale = max(max_magnitude, resolution)
    mean = compute_weighted_mean(values, leverages) / scale
    square_sum, cube_sum, sixth_power_sum = _sum_residual_powers(values, leverages, mean, scale)
    variance = max(square_sum * (1 - 1 / cluster_count), (resolution / scale) ** 2)
    effective_count = float(cluster_count)
    if leverages is not None:
        effective_count = min(effective_count, _EFFECTIVE_COUNT_FACTOR / _sum_squares(leverages))
    degrees_of_freedom = max(effective_count - 1, 1)

    skewness_factor = _SKEWNESS_FACTOR + _SMALL_SAMPLE_SKEWNESS_FACTOR / effective_count
    slopes = [0.0, skewness_factor * cube_sum / (square_sum or 1)]
    if expected_moments and expected_moments.variance:
        slopes.append(_compute_expected_slope(expected_moments, variance, scale))
    margin = _SKEWNESS_STANDARD_ERROR_COUNT * math.sqrt(sixth_power_sum) / (square_sum or 1)
    sign_slope = _SIGN_TEST_FACTOR * mean / effective_count
    lower_slope = max(margin - min(slopes), sign_slope)
    upper_slope = max(margin + max(slopes), -sign_slope)

    null_variance = variance + abs(mean) * (lower_slope if mean > 0 else upper_slope)
    t = mean / math.sqrt(null_variance) if null_variance else 0.0
    p_value = compute_two_sided_p_value(t, degrees_of_freedom)
    critical_value = compute_critical_value(SIGNIFICANCE_LEVEL, degrees_of_freedom)
    low = (mean - _solve_half_width(critical_value, variance, lower_slope)) * scale
    high = (mean + _solve_half_width(critical_value, variance, upper_slope)) * scale
    # At the boundary, rounding could make the two results disagree.
    if low <= 0 <= high:
        p_value = max(p_value, SIGNIFICANCE_LEVEL)
    else:
        p_value = min(p_value, math.nextafter(SIGNIFICANCE_LEVEL, 0))
    return MeanEstimate(mean * scale, (low, high), p_value, cluster_count)


def _average_clusters(
    values: Float64Array, weights: Float64Array | None, cluster_codes: Int64Array
) -> tuple[Float64Array, Float64Array]:
    """Return the weighted mean and the total weight of each non-empty cluster."""
    weight_sums = np.bincount(cluster_codes, weights).astype(np.float64, copy=False)
    totals = np.bincount(cluster_codes, values if weights is None else values * weights)
    is_present = weight_sums > 0
    weight_sums = weight_sums[is_present]
    return totals[is_present] / weight_sums, weight_sums


def _sum_residual_powers(
    values: Float64Array, leverages: Float64Array | None, mean: float, scale: float
) -> tuple[float, float, float]:
    """Sum the second, third and sixth powers of the change in `mean` if one value is omitted."""
    square_sum = cube_sum = sixth_power_sum = 0.0
    for start in range(0, len(values), _BLOCK_SIZE):
        block = slice(start, start + _BLOCK_SIZE)
        leverage = 1 / len(values) if leverages is None else leverages[block]
        residuals = values[block] / scale
        residuals -= mean
        residuals *= leverage / (1 - leverage)
        powers = residuals * residuals
        square_sum += float(powers.sum())
        powers *= residuals
        cube_sum += float(powers.sum())
        sixth_power_sum += _sum_squares(powers)
    return square_sum, cube_sum, sixth_power_sum


def _sum_squares(values: Float64Array) -> float:
    return float(np.einsum("i,i->", values, values))  # `dot` would start BLAS threads


def _compute_expected_slope(expected: Moments, observed_variance: float, scale: float) -> float:
    """Return third moment / variance in units of `scale`, with the larger of the two variances."""
    ratio = expected.scale / scale
    variance = max(expected.variance, observed_variance / ratio / ratio)
    return ratio * expected.third_moment / variance


def _solve_half_width(critical_value: float, variance: float, slope: float) -> float:
    """Return the positive root of x² = critical_value² (variance + slope x)."""
    shift = critical_value**2 * slope / 2
    return shift + math.hypot(shift, critical_value * math.sqrt(variance))
