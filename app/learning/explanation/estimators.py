"""Chooses the coalitions of columns to predict, and combines them into Shapley values.

A coalition takes its columns from the explained row, and the others from one background row. The
steps index a matrix of terms: term `b` is background row `b`, and term `background_count +
b * column_count + c` is the difference between the explained row and row `b` in column `c`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from app.core.arrays import BoolArray, Float64Array
from app.learning.explanation.forward_pass import BIAS_SLOT, SLOT_COUNT, Steps
from app.learning.model.background_tensors import MAX_BACKGROUND_ROWS

TARGET_COALITION_COUNT = 3072  # for each explained row
MAX_EXACT_COLUMNS = SLOT_COUNT - 1
_MIN_BACKGROUND_ROWS = 16

type PredictSteps = Callable[[Steps], Float64Array]


class Attribution(NamedTuple):
    base_value: float
    contributions: Float64Array  # [columns]


def choose_background_count(column_count: int) -> int:
    """Return the number of background rows that fits in TARGET_COALITION_COUNT, within bounds."""
    row_count = TARGET_COALITION_COUNT // _count_min_coalitions(column_count)
    return min(max(row_count, _MIN_BACKGROUND_ROWS), MAX_BACKGROUND_ROWS)


def count_max_coalitions(background_count: int, column_count: int) -> int:
    """Return an upper bound on the number of coalitions that explain one row."""
    return max(TARGET_COALITION_COUNT, background_count * _count_min_coalitions(column_count))


def _count_min_coalitions(column_count: int) -> int:
    """Return the number of coalitions that one background row needs."""
    return 1 << column_count if column_count <= MAX_EXACT_COLUMNS else 2 * column_count


class ExactEstimator:
    """Predicts every coalition with every background row."""

    def __init__(self, background_count: int, column_count: int) -> None:
        self._background_count = background_count
        coalitions = np.arange(2**column_count)  # bit masks
        sizes = np.bitwise_count(coalitions).astype(np.int64)
        # A coalition adds its lowest column to the most recent coalition that is one smaller.
        lowest_columns = np.bitwise_count((coalitions & -coalitions) - 1)
        background_rows = np.arange(background_count)[:, None]
        term_indices = background_count + background_rows * column_count + lowest_columns
        term_indices[:, :1] = background_rows
        slots = np.tile(sizes, background_count)
        self._steps = Steps(term_indices.ravel(), np.where(slots, slots - 1, BIAS_SLOT), slots)

        bits = 1 << np.arange(column_count)
        # [columns, coalitions without the column]
        self._excluding = np.array([coalitions[coalitions & bit == 0] for bit in bits])
        self._including = self._excluding | bits[:, None]
        subset_counts = [math.comb(column_count - 1, size) for size in range(column_count)]
        self._weights = 1 / (column_count * np.array(subset_counts)[sizes[self._excluding]])

    def estimate_values(self, predict_steps: PredictSteps, is_nonzero: BoolArray) -> Attribution:
        values = predict_steps(self._steps).reshape(self._background_count, -1).mean(axis=0)
        increments = values[self._including] - values[self._excluding]
        return Attribution(float(values[0]), (increments * self._weights).sum(axis=1))


class PermutationEstimator:
    """Gives each background row its own permutations of the columns, each with its reverse.

    Such an antithetic pair is exact for interactions of up to two columns.
    """

    def __init__(self, background_count: int, column_count: int, seed: int) -> None:
        pair_count = max(1, TARGET_COALITION_COUNT // (2 * column_count * background_count))
        keys = np.random.default_rng(seed).random((background_count, pair_count, column_count))
        orders = keys.argsort(axis=2)
        # [background rows, permutations, columns]
        self._orders = np.concatenate([orders, orders[..., ::-1]], axis=1)
        background_rows = np.arange(background_count)
        differences = background_rows[:, None, None] * column_count + self._orders
        positions = np.broadcast_to(np.arange(column_count), differences.shape)
        # Every permutation ends at the explained row, so only the last one takes its last step.
        is_step = positions < column_count - 1
        is_step[-1, -1, -1] = True

        # Each background row is a step into slot 0, followed by its permutations in slot 1.
        terms = np.column_stack(
            [background_rows, (background_count + differences).reshape(background_count, -1)]
        )
        sources = np.insert(
            np.minimum(positions, 1).reshape(background_count, -1), 0, BIAS_SLOT, axis=1
        )
        is_listed = np.insert(is_step.reshape(background_count, -1), 0, True, axis=1)
        self._steps = np.stack(
            [terms[is_listed], sources[is_listed], sources[is_listed] != BIAS_SLOT]
        )
        self._is_required = sources[is_listed] != 1

        # The step that gives each coalition of each permutation, from the empty to the full one.
        step_indices = is_listed.cumsum().reshape(is_listed.shape) - 1
        coalition_steps = np.where(is_step, step_indices[:, 1:].reshape(is_step.shape), -1)
        self._coalition_steps = np.insert(coalition_steps, 0, step_indices[:, :1], axis=2)

    def estimate_values(self, predict_steps: PredictSteps, is_nonzero: BoolArray) -> Attribution:
        """Skips the steps whose term is false in `is_nonzero`: they repeat the previous value."""
        is_predicted = is_nonzero.take(self._steps[0]) | self._is_required
        step_values = predict_steps(Steps(*self._steps.compress(is_predicted, axis=1)))
        values = step_values.take(is_predicted.cumsum() - 1).take(self._coalition_steps)
        totals = np.bincount(self._orders.ravel(), (values[..., 1:] - values[..., :-1]).ravel())
        return Attribution(float(values[:, 0, 0].mean()), totals / values[..., 0].size)
