"""Chooses bin edges, and counts the rows of each bin in the layout of `Histogram.counts`."""

import math

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.learning.model.drift_profile import Histogram, Measure

UNSEEN_BIN = -2
MISSING_BIN = -1

_DECILES = [index / 10 for index in range(1, 10)]
_TAIL_QUANTILES = [0.01, 0.99]
_MIN_ROWS_FOR_TAILS = 1000
_QUANTILE_TOLERANCE = 0.02

_MAX_UNGROUPED_LABELS = 30
_MAX_UNGROUPED_UNIQUE_LABELS = 3
_MAX_LABEL_GROUPS = 20
_MIN_GROUP_ROWS = 20
# Lower thresholds would select labels for their sampling noise, which biases their counts.
_MIN_ISOLATED_LABEL_FRACTION = 0.05


def fit_histogram(
    measure: Measure, values: Float64Array, edges: list[float] | None = None
) -> Histogram:
    """Return the histogram of `values`, by default with edges near their deciles."""
    if edges is None:
        edges = fit_quantile_edges(np.sort(values[np.isfinite(values)]))
    return Histogram(measure=measure, edges=edges, counts=count_values(values, edges).tolist())


def count_values(values: Float64Array, edges: list[float]) -> Int64Array:
    """Return the counts of `values`, in which NaN is missing."""
    # A vectorized sort is several times faster than a binary search for each value.
    stops = np.sort(values).searchsorted([*edges, np.nan, np.nan])
    counts = np.append(stops, len(values))
    counts[1:] -= stops
    return counts


def group_label_counts(label_counts: Int64Array, edges: list[float]) -> Int64Array:
    """Sum `label_counts` [labels + 2] by bin. Its last entries are unseen and missing rows."""
    label_count = len(label_counts) - 2
    boundaries = np.array([0, *edges, label_count, label_count + 1, label_count + 2], np.int64)
    return np.diff(np.concatenate([[0], label_counts.cumsum()])[boundaries])


def fit_label_histogram(
    measure: Measure, label_counts: Int64Array, training_counts: Int64Array | None = None
) -> Histogram:
    """Give each label a bin; or, if there are many, each frequent label and each range of others.

    `label_counts` is as for `group_label_counts`. `training_counts` [labels] are its rows that
    defined the labels. A new row has an unseen label as often as one of those has a unique label
    (the Good-Turing estimate), so such rows are counted as unseen.
    """
    label_counts = label_counts.copy()
    counts = label_counts[:UNSEEN_BIN]
    if training_counts is None:
        training_counts = np.zeros_like(counts)
    is_unique = training_counts == 1
    label_counts[UNSEEN_BIN] += is_unique.sum()
    if len(counts) <= _MAX_UNGROUPED_LABELS and is_unique.sum() <= _MAX_UNGROUPED_UNIQUE_LABELS:
        indices = np.arange(len(counts))  # a unique label keeps its row, or its bin would be empty
    else:
        counts -= is_unique
        row_count = int(counts.sum())
        group_count = min(_MAX_LABEL_GROUPS, row_count // _MIN_GROUP_ROWS)
        quantiles = np.linspace(0, row_count, group_count + 1)[1:-1]
        min_count = max(_MIN_GROUP_ROWS, _MIN_ISOLATED_LABEL_FRACTION * label_counts.sum())
        isolated = np.flatnonzero(counts >= min_count)
        group_stops = counts.cumsum().searchsorted(quantiles) + 1
        indices = np.unique(np.concatenate([group_stops, isolated, isolated + 1]))
    edges = [float(index) for index in indices if 0 < index < len(counts)]
    bin_counts = group_label_counts(label_counts, edges)
    # A range of only unique labels, between two frequent ones, also keeps one row.
    has_unique_label = np.add.reduceat(is_unique, [0, *map(int, edges)]) > 0
    bin_counts[:UNSEEN_BIN] = np.maximum(bin_counts[:UNSEEN_BIN], has_unique_label)
    return Histogram(
        measure=measure,
        edges=edges,
        counts=bin_counts.tolist(),
        doubleton_count=int(np.count_nonzero(training_counts == 2)),
    )


def fit_quantile_edges(sorted_values: Float64Array) -> list[float]:
    """Return round numbers near the quantiles. None equals a value, so none discloses a cell.

    A value that spans a quantile gets its own bin.
    """
    row_count = len(sorted_values)
    if row_count < 2:
        return []
    quantiles = np.array(_DECILES + (_TAIL_QUANTILES if row_count >= _MIN_ROWS_FOR_TAILS else []))
    tolerances = np.minimum(_QUANTILE_TOLERANCE, np.minimum(quantiles, 1 - quantiles) / 2)
    lows = sorted_values[np.floor((quantiles - tolerances) * (row_count - 1)).astype(int)]
    highs = sorted_values[np.ceil((quantiles + tolerances) * (row_count - 1)).astype(int)]
    is_tied = lows == highs
    rounded = _round_between(lows[~is_tied], highs[~is_tied])
    rounded_starts = sorted_values.searchsorted(rounded)
    is_cell = sorted_values[rounded_starts] == rounded

    # Each index below starts a new value, and gets an edge in the gap before that value.
    tied_values = lows[is_tied]
    tied_starts = sorted_values.searchsorted(tied_values)
    tied_stops = sorted_values.searchsorted(tied_values, "right")
    starts = np.concatenate([rounded_starts[is_cell], tied_starts, tied_stops])
    starts = np.unique(starts[(starts > 0) & (starts < row_count)])
    gap_edges = _round_between(sorted_values[starts - 1], sorted_values[starts])

    edges = np.concatenate([rounded[~is_cell], gap_edges])
    starts = sorted_values.searchsorted(edges)
    is_valid = sorted_values[starts] != edges  # adjacent floats have no number between them
    _, first_indices = np.unique(starts[is_valid], return_index=True)
    return [float(edge) for edge in edges[is_valid][first_indices]]


def _round_between(lows: Float64Array, highs: Float64Array) -> Float64Array:
    """Return a number with few digits inside each interval (low, high)."""
    numbers = []
    for low, high in zip(lows.tolist(), highs.tolist(), strict=True):
        digit_count = -math.floor(math.log10(0.99 * (high - low)))
        numbers.append(min(max(round((low + high) / 2, digit_count) + 0.0, low), high))
    return np.array(numbers)
