"""Compares two histograms of the same bins: effect sizes and a two-sample test."""

import math
from typing import NamedTuple

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.learning.drift.binning import UNSEEN_BIN
from app.learning.model.drift_profile import Histogram

# The mean of a bin's term in G peaks at about 1.17, at an expected count between 1 and 2.
_MAX_BIN_CORRECTION = 0.17
# The normal approximation of the rank-sum test needs enough rows, and no dominant bin.
_MIN_RANK_TEST_ROWS = 20
_MAX_RANK_TEST_BIN_FRACTION = 0.6


class Shift(NamedTuple):
    psi: float
    """The population stability index."""
    total_variation: float
    """The fraction of rows that would have to change bins to undo the shift."""
    p_value: float


def compare_counts(reference: Histogram, current: Int64Array, is_ordered: bool) -> Shift:
    """Compare `reference` with nonzero counts of the same bins. Both are treated as samples."""
    counts = np.array([reference.counts, current], float)
    totals = counts.sum(axis=1, keepdims=True)
    fractions = counts / totals
    # One floor for both samples, so that a bin too rare for the smaller sample adds nothing.
    floored = np.maximum(fractions, 0.5 / totals.min())
    psi = (floored[1] - floored[0]) @ np.log(floored[1] / floored[0])
    p_values = [_run_g_test(counts, reference.doubleton_count)]
    if is_ordered and (rank_p_value := _run_rank_sum_test(counts[:, :UNSEEN_BIN])) is not None:
        p_values.append(rank_p_value)
    return Shift(
        psi=float(psi),
        total_variation=float(np.abs(fractions[1] - fractions[0]).sum() / 2),
        p_value=min(1.0, len(p_values) * min(p_values)),
    )


def compute_chi_square_survival(statistic: float, degrees_of_freedom: int) -> float:
    """Return P(X >= `statistic`), by the series of Abramowitz and Stegun 26.4.4 and 26.4.5."""
    if statistic <= 0:
        return 1.0
    half = statistic / 2
    is_odd = degrees_of_freedom % 2
    exponents = (index + is_odd / 2 for index in range(degrees_of_freedom // 2))
    series = sum(
        math.exp(exponent * math.log(half) - half - math.lgamma(exponent + 1))
        for exponent in exponents
    )
    return min(1.0, series + is_odd * math.erfc(math.sqrt(half)))


def _run_g_test(counts: Float64Array, doubleton_count: int) -> float:
    """Return the p-value of the likelihood-ratio test of homogeneity of `counts` [2, bins].

    G is the sum of a term for the unseen bin and one for the others. The reference's unseen count
    is a Good-Turing estimate, whose variance exceeds the binomial one by 2 * `doubleton_count`
    (Esty, 1983), so each term reduces the reference to its effective sample size.
    """
    degrees_of_freedom = int(np.count_nonzero(counts.any(axis=0))) - 1
    if not counts[:, UNSEEN_BIN].any():
        return compute_chi_square_survival(_compute_g_statistic(counts), degrees_of_freedom)
    seen = np.delete(counts, UNSEEN_BIN, axis=1)
    split = np.stack([seen.sum(axis=1), counts[:, UNSEEN_BIN]], axis=1)
    if split[0, 1] > split[0, 0]:  # nearly all labels are unique, so the count may be 0 by chance
        doubleton_count += 1
    seen[0] /= 1 + 2 * doubleton_count / max(split[0, 0], 1)
    split[0] /= 1 + 2 * doubleton_count / max(split[0].prod() / split[0].sum(), 1)
    # The reference can have a unique label although no label is left unseen.
    split[1, 1] = max(split[1, 1], min(split[0, 1], 1) * split[1].sum() / split[0].sum())
    statistic = _compute_g_statistic(seen) + _compute_g_statistic(split)
    return compute_chi_square_survival(statistic, degrees_of_freedom)


def _compute_g_statistic(counts: Float64Array) -> float:
    """Williams's correction is capped for each bin, or one rare bin would hide any shift."""
    counts = counts[:, counts.any(axis=0)]
    if counts.shape[1] < 2 or not counts.any(axis=1).all():
        return 0.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = 2 * np.sum(counts * np.log(np.where(counts > 0, counts / expected, 1)))
    correction = 1 + np.minimum(1 / (6 * expected.min(axis=0)), _MAX_BIN_CORRECTION).mean()
    return float(statistic / correction)


def _run_rank_sum_test(counts: Float64Array) -> float | None:
    """Return the p-value of the Mann-Whitney test on ordered bins, or None if it is unreliable.

    It has more power than the G-test against a shift in location.
    """
    totals = counts.sum(axis=1)
    if totals.min() < _MIN_RANK_TEST_ROWS:
        return None
    row_count = totals.sum()
    pooled = counts.sum(axis=0) / row_count
    if pooled.max() > _MAX_RANK_TEST_BIN_FRACTION:
        return None
    centered_ranks = pooled.cumsum() - pooled / 2 - 0.5
    mean_ranks = counts @ centered_ranks / totals
    variance = pooled @ centered_ranks**2 * (1 / totals).sum() * row_count / (row_count - 1)
    return compute_chi_square_survival(float((mean_ranks[1] - mean_ranks[0]) ** 2 / variance), 1)
