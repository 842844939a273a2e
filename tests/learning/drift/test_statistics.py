"""The effect sizes and the tests, against SciPy and by simulation."""

import numpy as np
import pytest
from scipy import stats

from app.learning.drift import binning
from app.learning.drift.statistics import compare_counts, compute_chi_square_survival
from app.learning.model.drift_profile import Histogram


def create_histogram(counts):
    return Histogram(measure="value", edges=list(range(1, len(counts))), counts=[*counts, 0, 0])


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 7, 30, 65])
def test_chi_square_survival_matches_scipy(degrees_of_freedom):
    for statistic in (0, 0.01, 3, 40, 500, 1e7):
        actual = compute_chi_square_survival(statistic, degrees_of_freedom)
        assert actual == pytest.approx(stats.chi2.sf(statistic, degrees_of_freedom), rel=1e-9)


def test_psi_and_g_test_match_scipy():
    reference, current = np.array([5000, 3000, 2000]), np.array([940, 640, 420])
    shift = compare_counts(create_histogram(reference), np.append(current, [0, 0]), False)
    expected_psi = stats.entropy(reference, current) + stats.entropy(current, reference)
    g_test = stats.chi2_contingency([reference, current], lambda_="log-likelihood")
    assert shift.psi == pytest.approx(expected_psi)
    assert shift.total_variation == pytest.approx(0.03)
    assert shift.p_value == pytest.approx(g_test.pvalue, rel=0.01)


def test_ordered_bins_use_the_mann_whitney_test():
    reference, current = [100] * 10, list(range(5, 25, 2))
    samples = [np.repeat(range(10), counts) for counts in (reference, current)]
    expected = stats.mannwhitneyu(*samples, use_continuity=False).pvalue
    shift = compare_counts(create_histogram(reference), np.array([*current, 0, 0]), True)
    assert shift.p_value == pytest.approx(2 * expected)


@pytest.mark.parametrize(
    ("label_count", "row_count"), [(10, 40), (25, 100), (40, 240), (200, 40), (200, 1000)]
)
def test_unseen_label_estimate_keeps_the_significance_level(label_count, row_count):
    """With a few rows for each label, the Good-Turing estimate has its largest error."""
    rng = np.random.default_rng(0)
    probabilities = np.full(label_count, 1 / label_count)
    rejection_count = 0
    for _ in range(200):
        training, current = rng.multinomial([row_count, 10**6], probabilities)
        is_seen = training > 0
        label_counts = np.append(training[is_seen], [0, 0])
        histogram = binning.fit_label_histogram("value", label_counts, training[is_seen])
        current_counts = np.append(current[is_seen], [current[~is_seen].sum(), 0])
        counts = binning.group_label_counts(current_counts, histogram.edges)
        rejection_count += compare_counts(histogram, counts, False).p_value < 0.001
    assert rejection_count <= 3
