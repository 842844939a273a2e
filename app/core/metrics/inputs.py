"""The targets and predictions that metrics take, with cached derived arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from app.core.arrays import BoolArray, Float64Array, Int64Array
from app.core.losses import Objective, Task
from app.core.losses.dispatch import compute_output_activation


class ErrorCosts(NamedTuple):
    false_alarm: float
    miss: float


@dataclass
class MetricInputs:
    """`outputs` is [epochs, rows, outputs], so that short epochs amortize the cost of a call.

    `y` is [rows, targets], in the format of the objective. `weights` is [rows].
    """

    task: Task
    objective: Objective
    y: Float64Array
    outputs: Float64Array
    weights: Float64Array | None = None
    threshold: float = 0.5
    from_logits: bool = False
    costs: ErrorCosts | None = None

    @property
    def class_count(self) -> int:
        """The number of classes of a binary or multiclass task."""
        return max(2, int(self.outputs.shape[2]))

    @cached_property
    def predictions(self) -> Float64Array:
        """A classifier's probabilities. With several quantiles, the one nearest to the median."""
        outputs = self.outputs
        if self.from_logits:
            rows = outputs.reshape(-1, outputs.shape[2])
            activated = compute_output_activation(self.objective.output_code, rows)
            return activated.reshape(outputs.shape)
        if quantiles := self.objective.quantiles:
            median_index = int(np.abs(np.subtract(quantiles, 0.5)).argmin())
            return outputs[:, :, median_index : median_index + 1]
        return self.objective.to_probabilities(outputs)

    @cached_property
    def is_positive(self) -> BoolArray:
        """Soft labels are thresholded at 0.5."""
        return self.y > 0.5

    @cached_property
    def is_predicted_positive(self) -> BoolArray:
        return self.predictions > self.threshold

    @cached_property
    def actual_class(self) -> Int64Array:
        if self.task == "binary":
            return self.is_positive[:, 0].astype(np.int64)
        return self.y[:, 0].astype(np.int64) if self.y.shape[1] == 1 else self.y.argmax(axis=1)

    @cached_property
    def predicted_class(self) -> Int64Array:
        outputs = self.outputs
        if outputs.shape[2] == 2:  # argmax is slow on short rows
            return (outputs[:, :, 1] > outputs[:, :, 0]).astype(np.int64)
        class_indices: Int64Array = outputs.argmax(axis=2)
        return class_indices

    def sum_rows(self, values: Float64Array | BoolArray) -> Float64Array:
        """Return the weighted sum of `values` [epochs, rows, ...] over the rows."""
        weights = self.weights
        operands = (
            ("er...->e...", values) if weights is None else ("er...,r->e...", values, weights)
        )
        total: Float64Array = np.einsum(*operands, dtype=np.float64)
        return total

    def average_rows(self, values: Float64Array | BoolArray) -> Float64Array:
        return self.sum_rows(values) / (len(self.y) if self.weights is None else self.weights.sum())


def average_defined(values: Float64Array) -> Float64Array:
    """Return the mean over the last axis, ignoring NaN. The result is NaN if all values are."""
    mean: Float64Array = np.nansum(values, axis=-1) / (~np.isnan(values)).sum(axis=-1)
    return mean
