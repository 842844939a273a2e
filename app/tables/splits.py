"""Training and validation splits: random, stratified, by time and by group."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import BoolArray, Float64Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_count, format_values
from app.tables.formats import ColumnFormat
from app.tables.inference.column_types import cast_column
from app.tables.table import Column, Table

SplitBy = Literal["random", "stratified", "time", "group"]
Split = tuple[Int64Array, Int64Array]  # the training row indices, then the validation row indices

_TRAINING_ONLY = -1  # the fold of a row that is never held out
_MAX_STRATIFIED_TARGETS = 16
_MIN_ORDERED_STEP_COUNT = 4
_MIN_ORDERED_STEP_FRACTION = 0.85
_MAX_MISSING_DATE_FRACTION = 0.5


def split_rows(
    table: Table,
    rows: Int64Array,
    method: SplitBy,
    strata: NDArray[Any] | None = None,
    column_name: str | None = None,
    fraction: float = 0.2,
    fold_count: int | None = None,
    seed: int = 0,
) -> list[Split]:
    """Return `fold_count` splits of `rows`, or by default one that holds out `fraction` of them.

    `strata` is the encoded target of every row of `table`, for a stratified split. `column_name`
    is the key of a split by time or by group.
    """
    rng = np.random.default_rng(seed)
    if method in ("random", "stratified"):
        targets = None
        if method == "stratified" and strata is not None:
            targets = strata[rows].reshape(len(rows), -1)
        folds = _assign_row_folds(len(rows), targets, fraction, fold_count, rng)
        splits = _split_by_fold(rows, folds, fold_count)
        units = "rows"
    elif column_name is None:
        raise InvalidInputError(
            "invalid_split", f"A split by {method} requires `validation.column`."
        )
    else:
        keys = table.get_column(column_name).take(rows)
        if method == "time":
            splits = _split_by_time(rows, _get_timestamps(keys), fraction, fold_count)
        else:
            folds = _assign_group_folds(keys, fraction, fold_count, rng)
            splits = _split_by_fold(rows, folds, fold_count)
        units = f"distinct values in {format_values([column_name])}"
    if not all(len(training) and len(validation) for training, validation in splits):
        raise InvalidInputError(
            "invalid_split",
            f"There are too few {units} for {format_count(len(splits), 'validation split')}. "
            "Add rows, use another split method, or set `validation` to null.",
        )
    return splits


def find_ordering_date_column(table: Table) -> str | None:
    """Return the first date column by which the rows are mostly sorted, in either direction.

    The tolerance admits a concatenation of sorted series, such as one for each shop.
    """
    for column in table.named_columns.values():
        if column.type == "date" and _is_mostly_sorted(column):
            return column.name
    return None


def _is_mostly_sorted(column: Column) -> bool:
    is_missing = column.missing_mask
    steps = np.diff(column.values[~is_missing])
    ordered_count = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    min_count = max(_MIN_ORDERED_STEP_COUNT, _MIN_ORDERED_STEP_FRACTION * np.count_nonzero(steps))
    return bool(ordered_count >= min_count and is_missing.mean() < _MAX_MISSING_DATE_FRACTION)


def _split_by_fold(rows: Int64Array, folds: Int64Array, fold_count: int | None) -> list[Split]:
    return [(rows[folds != fold], rows[folds == fold]) for fold in range(fold_count or 1)]


def _assign_row_folds(
    row_count: int,
    targets: Float64Array | None,
    fraction: float,
    fold_count: int | None,
    rng: np.random.Generator,
) -> Int64Array:
    """Return each row's fold, stratified by `targets` of shape [rows, targets] if given."""
    order = rng.permutation(row_count)
    if targets is not None:
        order = order[np.lexsort(targets[order, :_MAX_STRATIFIED_TARGETS].T)]
    folds = np.empty(row_count, int)
    folds[order] = _interleave_folds(row_count, fraction, fold_count)
    if targets is not None and targets.shape[1] == 1:
        folds[order[_find_singleton_classes(targets[order, 0])]] = _TRAINING_ONLY
    return folds


def _interleave_folds(row_count: int, fraction: float, fold_count: int | None) -> Int64Array:
    """Return evenly spaced folds, so that every run of sorted rows is divided proportionally."""
    if fold_count:
        return np.arange(row_count) % fold_count
    validation_count = min(max(round(row_count * fraction), 1), row_count - 1)
    validation_indices = (np.arange(validation_count) + 0.5) * row_count / max(validation_count, 1)
    folds = np.full(row_count, _TRAINING_ONLY)
    folds[validation_indices.astype(int)] = 0
    return folds


def _find_singleton_classes(sorted_targets: Float64Array) -> BoolArray:
    """Return a mask of the rows that are alone in their class. A continuous target has none."""
    is_boundary = np.concatenate([[True], sorted_targets[1:] != sorted_targets[:-1], [True]])
    is_continuous = is_boundary.sum() > len(sorted_targets) / 4
    if is_continuous:
        return np.zeros(len(sorted_targets), bool)
    is_singleton: BoolArray = is_boundary[:-1] & is_boundary[1:]
    return is_singleton


def _get_timestamps(column: Column) -> Float64Array:
    """Return sort keys in which missing values come first, so that they are never held out."""
    if column.labels is not None:
        column = cast_column(column, ColumnFormat(name=column.name, type="date"))
    return np.where(column.missing_mask, -np.inf, column.values)


def _split_by_time(
    rows: Int64Array, timestamps: Float64Array, fraction: float, fold_count: int | None
) -> list[Split]:
    """Return expanding-window splits. Rows with equal timestamps are never separated."""
    distinct_timestamps, counts = np.unique(timestamps, return_counts=True)
    cutoffs = distinct_timestamps[1:]
    fractions_before_cutoff = np.cumsum(counts)[:-1] / len(timestamps)
    training_fractions = np.array([1 - fraction])
    if fold_count:
        training_fractions = np.arange(1, fold_count + 1) / (fold_count + 1)
    starts = [
        cutoffs[np.abs(fractions_before_cutoff - training_fraction).argmin()]
        if len(cutoffs)
        else np.inf
        for training_fraction in training_fractions
    ]
    return [
        (rows[timestamps < start], rows[(start <= timestamps) & (timestamps < end)])
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    ]


def _assign_group_folds(
    column: Column, fraction: float, fold_count: int | None, rng: np.random.Generator
) -> Int64Array:
    """Return each row's fold, which is the same for all rows with one value of `column`."""
    _, row_groups, group_sizes = np.unique(column.values, return_inverse=True, return_counts=True)
    order = rng.permutation(len(group_sizes))
    group_folds = np.full(len(group_sizes), _TRAINING_ONLY)
    if fold_count:
        # Largest groups first, in serpentine order (0, 1, 2, 2, 1, 0, ...), to balance the folds.
        order = order[np.argsort(-group_sizes[order], kind="stable")]
        phases = np.arange(len(order)) % (2 * fold_count)
        group_folds[order] = np.minimum(phases, 2 * fold_count - 1 - phases)
    elif len(group_sizes) > 1:
        size_errors = np.abs(np.cumsum(group_sizes[order])[:-1] - fraction * len(row_groups))
        group_folds[order[: size_errors.argmin() + 1]] = 0
    return group_folds[row_groups]
