"""Tests each period, alone and with its predecessors, against its reference.

A short window finds a large increase at once, and a long one finds a small increase later.
"""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from app.core.arrays import BoolArray, Float64Array, Int64Array
from app.monitoring.alerts.references import (
    AutomaticReferences,
    ReferencePeriods,
    select_date_range,
)
from app.monitoring.alerts.series import LossSeries, Schedule, summarize_moments
from app.monitoring.alerts.significance import Reference, compute_z_scores

YEARLY_FALSE_ALERT_PROBABILITY = 0.05
"""Divided among the periods of a year and the groups (Bonferroni)."""

_MAX_SIGNIFICANCE_LEVEL = 1e-3
_MAX_ACTIVE_PERIOD_COUNT = 14


@dataclass(frozen=True)
class Detections:
    """Arrays of [periods]. Only the entries whose `window_lengths` is positive are alerts."""

    window_lengths: Int64Array
    z_scores: Float64Array
    window_means: Float64Array
    reference_means: Float64Array
    reference_first_indices: Int64Array
    reference_last_indices: Int64Array
    is_active: BoolArray
    """The last alert of its group, and the loss has not recovered since."""
    awaits_labels: BoolArray
    """Would be an alert if the pending rows had the same loss as the labelled rows."""
    has_reference: BoolArray

    @property
    def alert_indices(self) -> Int64Array:
        return np.flatnonzero(self.window_lengths)


class AlertDetector:
    def __init__(self, series: LossSeries, schedule: Schedule, min_increase: float) -> None:
        """`series` must not be empty."""
        self._series = series
        self._schedule = schedule
        self._min_increase = min_increase
        self._moments = series.compute_moments(schedule)
        test_count = len(series.group_starts) * 365 / schedule.period_days
        level = min(YEARLY_FALSE_ALERT_PROBABILITY / test_count, _MAX_SIGNIFICANCE_LEVEL)
        self._critical_z_score = -NormalDist().inv_cdf(level)

    def compare_automatically(self, value: float | None = None) -> Detections:
        """With `value`, the automatic reference only estimates the ordinary variation."""
        references = AutomaticReferences(self._series, self._moments, self._schedule)
        periods = references.select_periods(np.zeros(len(self._series), bool))
        detections = self._test_windows(periods, value)
        is_contaminated = references.find_contaminated_periods(detections.window_lengths)
        if not is_contaminated.any():
            return detections
        return self._test_windows(references.select_periods(is_contaminated), value)

    def compare_with_range(self, start_day: float, end_day: float) -> Detections:
        periods = select_date_range(self._series, self._moments, start_day, end_day)
        return self._test_windows(periods, None, min_reference_count=1)

    def _test_windows(
        self, periods: ReferencePeriods, value: float | None, min_reference_count: int | None = None
    ) -> Detections:
        series, schedule, count = self._series, self._schedule, len(self._series)
        reference = periods.build_reference(series, schedule, value)
        expected_means = reference.summary.mean if value is None else np.full(count, value)
        min_count = 0 if value is not None else min_reference_count or schedule.min_reference_count
        has_reference = reference.summary.period_count >= min_count

        window_lengths, z_scores = np.zeros(count, np.int64), np.zeros(count)
        window_means, awaits_labels = np.zeros(count), np.zeros(count, bool)
        sums, min_means = self._moments.copy(), series.means.copy()
        worst_terms = series.row_counts * series.means
        worst_counts = series.row_counts.copy()
        terms = worst_terms.copy()
        for length in range(1, min(schedule.window_lengths[-1], int(series.offsets.max()) + 1) + 1):
            if shift := length - 1:
                sums[:, shift:] += self._moments[:, :-shift]
                is_worse = terms[:-shift] > worst_terms[shift:]
                np.copyto(worst_terms[shift:], terms[:-shift], where=is_worse)
                np.copyto(worst_counts[shift:], series.row_counts[:-shift], where=is_worse)
            if length not in schedule.window_lengths:
                continue
            first_indices = np.maximum(np.arange(count) - shift, 0)
            means, expected = sums[4] / sums[1], expected_means[first_indices]
            # Neither a degradation that has ended nor one extreme period may raise later alerts.
            if shift:
                trimmed_means = (sums[4] - worst_terms) / (sums[1] - worst_counts).clip(1)
            else:
                trimmed_means = means
            indices = np.flatnonzero(
                (series.offsets >= shift)
                & has_reference[first_indices]
                & (window_lengths == 0)
                & self._exceeds_min_increase(means, expected)
                & (np.minimum(min_means, trimmed_means) > (means + expected) / 2)
            )
            np.minimum(min_means, means, out=min_means)
            scores, is_pending = self._score_windows(
                sums[:, indices], reference, first_indices[indices], length
            )
            awaits_labels[indices] |= is_pending
            is_alert = scores > self._critical_z_score
            indices = indices[is_alert]
            window_lengths[indices], z_scores[indices] = length, scores[is_alert]
            window_means[indices] = means[indices]

        first_indices = np.arange(count) - np.maximum(window_lengths - 1, 0)
        detections = Detections(
            window_lengths=window_lengths,
            z_scores=z_scores,
            window_means=window_means,
            reference_means=expected_means[first_indices],
            reference_first_indices=periods.first_indices[first_indices],
            reference_last_indices=periods.last_indices[first_indices],
            is_active=np.zeros(count, bool),
            awaits_labels=awaits_labels & (window_lengths == 0),
            has_reference=has_reference,
        )
        self._mark_active_alerts(detections, reference)
        return detections

    def _exceeds_min_increase(self, means: Float64Array, expected: Float64Array) -> BoolArray:
        return means - expected > self._min_increase * np.abs(expected)

    def _score_windows(
        self, sums: Float64Array, references: Reference, first_indices: Int64Array, length: int
    ) -> tuple[Float64Array, BoolArray]:
        """Return the z-scores, and whether only pending labels prevent each alert.

        The first labels to arrive are often the errors, such as chargebacks and returns. So a row
        that is pending, beyond the reference's fraction of such rows, counts as a loss of 0.
        """
        schedule, summary = self._schedule, references.summary.take(first_indices)
        reference = Reference(summary, references.is_initial[first_indices], references.value)
        window = summarize_moments(sums, schedule)
        is_whole_season = length % schedule.season_length == 0
        scores = compute_z_scores(window, reference, schedule, is_whole_season)
        fraction = np.minimum(window.labelled_fraction / summary.labelled_fraction, 1)
        if (fraction == 1).all():
            return scores, np.zeros(len(scores), bool)
        fraction[window.mean < 0] = 1
        bound = replace(
            window, mean=window.mean * fraction, row_variance=window.row_variance * fraction**2
        )
        bound_scores = compute_z_scores(bound, reference, schedule, is_whole_season)
        expected = summary.mean if reference.value is None else np.full(1, reference.value)
        bound_scores[~self._exceeds_min_increase(bound.mean, expected)] = 0
        return bound_scores, scores > self._critical_z_score

    def _mark_active_alerts(self, detections: Detections, reference: Reference) -> None:
        """A group recovers when its latest periods are clearly nearer the reference's loss."""
        series, summary = self._series, reference.summary
        alert_indices = detections.alert_indices
        is_last = np.diff(series.group_codes[alert_indices], append=-1) != 0
        group_ends = np.append(series.group_starts[1:], len(series))
        max_age_days = _MAX_ACTIVE_PERIOD_COUNT * self._schedule.period_days
        min_start_day = series.start_days.max() - max_age_days
        for index in alert_indices[is_last & (series.start_days[alert_indices] >= min_start_day)]:
            latest = np.arange(group_ends[series.group_codes[index]] - 1, index, -1)
            row_counts = series.row_counts[latest]
            means = np.cumsum(row_counts * series.means[latest]) / np.cumsum(row_counts)
            variances = summary.row_variance[index] / np.cumsum(series.effective_row_counts[latest])
            variances += summary.period_variance[index] / np.arange(1, len(latest) + 1)
            midpoint = (detections.window_means[index] + detections.reference_means[index]) / 2
            detections.is_active[index] = not (means + np.sqrt(variances) < midpoint).any()


def compute_p_value(z_score: float) -> float:
    return math.erfc(z_score / math.sqrt(2)) / 2
