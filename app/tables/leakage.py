"""Detects target leakage: input columns from which the target can be computed almost exactly."""

import numpy as np
import polars as pl

from app.core.arrays import BoolArray, Float64Array, Int64Array
from app.formatting import format_values
from app.schemas import Note
from app.tables.table import Column, Table, sample_rows
from app.tables.target import Target

_MIN_ROW_COUNT = 30
_MIN_SAMPLE_ROWS = 1000
_MAX_SAMPLE_CELLS = 300_000
_MAX_CHECKED_OUTPUTS = 10

# Leaks through one column.
_MIN_REPEATED_LABEL_FRACTION = 0.8
_MAX_RELATIVE_SQUARED_ERROR = 0.02
_MAX_RELATIVE_SQUARED_RANK_ERROR = 0.2
_MAX_RELATIVE_CLASS_CHANGES = 0.05
_MIN_EXPECTED_CLASS_CHANGES = 10

# Leaks through a linear combination of columns.
_MAX_REGRESSORS = 200
_MAX_MISSING_FRACTION = 0.2
_MIN_COEFFICIENT = 1e-3
_MAX_UNEXPLAINED_VARIANCE = 1e-6
_MAX_LINEAR_TERMS = 3


def find_leaks(
    table: Table, rows: Int64Array, target: Target, column_names: list[str]
) -> list[Note]:
    """Return a warning that lists the leaking columns among `column_names`, if there are any."""
    if table.x is not None or len(rows) < _MIN_ROW_COUNT or not column_names:
        return []
    rows = sample_rows(rows, max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // len(column_names)))
    # In a file that is sorted by target, ties in any column would otherwise have similar targets.
    sample = table.take(np.random.default_rng(0).permutation(rows))
    columns = [sample.get_column(name) for name in column_names]
    leaking_names = []
    for y in target.encode(sample).T[:_MAX_CHECKED_OUTPUTS]:
        if y.min() < y.max():
            leaking_names += _find_leaking_columns(columns, y, target.task == "regression")
    if not leaking_names:
        return []
    detail = (
        f"Possible target leakage: {format_values(target.columns)} can be computed almost exactly "
        f"from {format_values(dict.fromkeys(leaking_names), 10)}. If that data is unavailable at "
        "prediction time, the scores are too optimistic: add it to `ignore`."
    )
    return [Note(code="target_leak", detail=detail)]


def _find_leaking_columns(columns: list[Column], y: Float64Array, is_regression: bool) -> list[str]:
    names = [column.name for column in columns if _is_target_determined(column, y, is_regression)]
    if is_regression and not names:
        return _find_linear_terms(columns, y)
    return names


def _is_target_determined(column: Column, y: Float64Array, is_regression: bool) -> bool:
    """Return whether rows that are adjacent when sorted by `column` have nearly equal targets."""
    if column.type == "text" or (is_regression and column.type == "date"):
        return False
    order = np.argsort(column.values, kind="stable")
    is_compared = np.ones(len(y) - 1, bool)
    if column.labels is not None:
        # Labels are unordered, so only rows with the same label are compared.
        is_compared = np.diff(column.values[order]) == 0
        if is_compared.sum() < _MIN_REPEATED_LABEL_FRACTION * len(y):
            return False
    y = y[order]
    if is_regression:
        if _compute_relative_error(y, is_compared) >= _MAX_RELATIVE_SQUARED_ERROR:
            return False
        # A few extreme rows can dominate the variance of `y`, but not that of its ranks.
        ranks = pl.Series(y).rank().to_numpy()
        return _compute_relative_error(ranks, is_compared) < _MAX_RELATIVE_SQUARED_RANK_ERROR
    class_counts = np.bincount(y.astype(int))
    expected_changes = len(y) - (class_counts**2).sum() / len(y)  # in a random order
    change_count = np.count_nonzero(np.diff(y)[is_compared])
    if column.labels is None:
        change_count -= np.count_nonzero(class_counts) - 1  # the boundaries between the classes
    return bool(
        expected_changes >= _MIN_EXPECTED_CLASS_CHANGES
        and change_count < _MAX_RELATIVE_CLASS_CHANGES * expected_changes
    )


def _compute_relative_error(values: Float64Array, is_compared: BoolArray) -> float:
    """Return the mean squared difference of adjacent values, relative to independent ones."""
    return float(np.mean(np.diff(values)[is_compared] ** 2) / (2 * values.var()))


def _find_linear_terms(columns: list[Column], y: Float64Array) -> list[str]:
    """Return the columns of which `y` is an exact linear combination, if there are only a few."""
    numeric_columns = [column for column in columns if column.type == "number"]
    regressors = [
        column
        for column in numeric_columns[:_MAX_REGRESSORS]
        if column.missing_mask.mean() < _MAX_MISSING_FRACTION
    ]
    if not regressors:
        return []
    matrix = np.column_stack([*(column.values for column in regressors), y])
    matrix = matrix[~np.isnan(matrix).any(axis=1)]
    if len(matrix) < max(_MIN_ROW_COUNT, 2 * len(regressors)):
        return []
    matrix -= matrix.mean(axis=0)
    matrix /= np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    correlations = matrix.T @ matrix
    target_correlations = correlations[:-1, -1]
    coefficients = np.linalg.lstsq(correlations[:-1, :-1], target_correlations, rcond=1e-12)[0]
    term_indices = np.flatnonzero(np.abs(coefficients) > _MIN_COEFFICIENT)
    r_squared = coefficients @ target_correlations
    if 1 - r_squared < _MAX_UNEXPLAINED_VARIANCE and len(term_indices) <= _MAX_LINEAR_TERMS:
        return [regressors[index].name for index in term_indices]
    return []
