"""Bin edges and counts."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from app.learning.drift import binning

VALUES = st.one_of(st.floats(-3e38, 3e38), st.integers(0, 3), st.just(np.nan))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(VALUES, min_size=1, max_size=60))
def test_edges_are_never_cells_and_counts_match_brute_force(cells):
    values = np.array(cells, float)
    histogram = binning.fit_histogram("value", values)
    assert not set(histogram.edges) & set(cells)
    expected = [0] * len(histogram.counts)
    for value in values:
        expected[-1 if np.isnan(value) else sum(edge <= value for edge in histogram.edges)] += 1
    assert histogram.counts == expected


def test_dominant_value_has_its_own_bin():
    values = np.concatenate([np.zeros(990), [-3.2] * 4, [7.7] * 6])
    assert binning.fit_histogram("value", values).counts == [4, 990, 6, 0, 0]


def test_many_labels_are_grouped_and_a_frequent_one_is_isolated():
    label_counts = np.array([*[10] * 500, 3000, *[10] * 499, 0, 7])
    histogram = binning.fit_label_histogram("value", label_counts)
    assert {500, 501} <= set(histogram.edges)
    assert len(histogram.edges) <= 21
    assert (sum(histogram.counts), histogram.counts[-1]) == (label_counts.sum(), 7)
