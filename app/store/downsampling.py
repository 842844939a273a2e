"""Min-max downsampling of a training curve, which preserves its spikes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Points = dict[str, NDArray[Any]]
"""A curve's columns by name, each of shape (point_count,), sorted by the column `epoch`.

A curve without points is an empty dict.
"""


def select_rows(points: Points, indices: slice | NDArray[np.intp]) -> Points:
    return {name: column[indices] for name, column in points.items()}


def concatenate_points(parts: Sequence[Points]) -> Points:
    parts = [part for part in parts if part]
    if not parts:
        return {}
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def find_extreme_rows(
    columns: Sequence[NDArray[Any]], bucket_indices: NDArray[Any], reductions: Sequence[np.ufunc]
) -> NDArray[np.intp]:
    """Return the sorted indices of the rows that hold an extreme of their bucket.

    For each bucket, column and reduction, that is the first row whose value equals the reduction's
    result. `bucket_indices`, of shape (row_count,), is in ascending order.
    """
    values = np.stack(columns)  # (column_count, row_count)
    row_count = len(bucket_indices)
    row_indices = np.arange(row_count)
    bucket_starts = np.flatnonzero(np.diff(bucket_indices, prepend=-1))
    bucket_sizes = np.diff(bucket_starts, append=row_count)
    is_nan = np.isnan(values)
    is_selected = np.zeros(row_count, bool)
    for reduction in reductions:
        extremes = reduction.reduceat(values, bucket_starts, axis=1).repeat(bucket_sizes, axis=1)
        is_extreme = (values == extremes) | (is_nan & np.isnan(extremes))
        candidate_indices = np.where(is_extreme, row_indices, row_count)
        is_selected[np.minimum.reduceat(candidate_indices, bucket_starts, axis=1)] = True
    return np.flatnonzero(is_selected)


def downsample_curve(points: Points, max_points: int) -> Points:
    """Select the first and last points, and each bucket's minimum and maximum of each loss."""
    if not points or len(points["epoch"]) <= max_points:
        return points
    epoch_offsets = points["epoch"] - points["epoch"][0]
    losses = [points[name] for name in ("loss", "val_loss") if name in points]
    indices = np.array([0, len(epoch_offsets) - 1])
    bucket_count = (max_points - 2) // (2 * len(losses))
    if bucket_count > 0:
        epochs_per_bucket = epoch_offsets[-1] // bucket_count + 1
        bucket_indices = epoch_offsets // epochs_per_bucket
        extreme_indices = find_extreme_rows(losses, bucket_indices, [np.minimum, np.maximum])
        indices = np.union1d(indices, extreme_indices)
    return select_rows(points, indices)
