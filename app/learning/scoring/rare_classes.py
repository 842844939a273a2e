"""Predicts how rows of a rare class would skew a difference in loss, even if none was observed.

Without a positive row, the model with the lower probabilities wins on every row, so the observed
differences alone would declare it better. The losses under the other label are known, however.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.core.losses.definitions import Range
from app.core.metrics import MetricInputs
from app.learning.scoring.mean_test import Moments
from app.learning.scoring.row_losses import compute_row_losses, sum_weights

_MIN_COMMON_ROW_COUNT = 100  # from this count, the observed skewness is sufficient
_MAX_RARE_CLASS_COUNT = 4  # each one takes two passes of the loss


def predict_rare_class_moments(
    inputs: MetricInputs,
    reference: MetricInputs,
    differences: Float64Array,
    class_weights: Float64Array | None,
) -> Moments | None:
    """Return the moments of the mean difference, if labels were drawn from the mean prediction."""
    if not _has_class_probabilities(inputs, reference):
        return None
    if inputs.task == "regression":
        inputs = replace(inputs, task="binary")
    jumps, probabilities = [], []
    for class_index, labels, probability in _generate_alternatives(inputs, reference):
        alternative_differences = compute_row_losses(replace(inputs, y=labels))
        alternative_differences -= compute_row_losses(replace(reference, y=labels))
        if class_weights is not None:
            row_weights = class_weights[inputs.actual_class]
            alternative_differences *= class_weights[class_index] / np.where(
                row_weights, row_weights, 1
            )
        jump = (alternative_differences - differences) / sum_weights(inputs)
        jumps.append(jump if inputs.weights is None else jump * inputs.weights)
        probabilities.append(probability)
    scale = max((float(abs(jump).max()) for jump in jumps), default=0.0)
    if not 0 < scale < np.inf:
        return None
    variance = third_moment = 0.0
    for jump, p in zip(jumps, probabilities, strict=True):
        jump /= scale
        row_variances = p * (1 - p) * jump * jump
        variance += float(row_variances.sum())
        third_moment += float((row_variances * (1 - 2 * p) * jump).sum())
    return Moments(variance, third_moment, scale)


def _has_class_probabilities(inputs: MetricInputs, reference: MetricInputs) -> bool:
    if inputs.task == "multiclass":
        return bool(inputs.outputs.shape[2] > 1)
    if inputs.task != "regression":
        return True
    # A regression loss can score a binary classifier, as mse does in the Brier score.
    arrays = inputs.y, inputs.outputs, reference.outputs
    return (
        inputs.outputs.shape[2] == 1
        and all(Range(0, 1).contains_interval(array.min(), array.max()) for array in arrays)
        and not ((inputs.y > 0) & (inputs.y < 1)).any()
    )


def _generate_alternatives(
    inputs: MetricInputs, reference: MetricInputs
) -> Iterator[tuple[int, Float64Array, Float64Array]]:
    """Yield each rare class, the labels with every row in it, and its probability [rows]."""

    def average_probabilities(column: int) -> Float64Array:
        total = inputs.predictions[0, :, column] + reference.predictions[0, :, column]
        return np.clip(total / 2, 0, 1)

    rows = slice(None) if inputs.weights is None else inputs.weights > 0
    if inputs.task == "multiclass":
        row_counts = np.bincount(inputs.actual_class[rows], minlength=inputs.class_count)
        for class_index in _select_rarest(row_counts):
            label = (
                class_index if inputs.y.shape[1] == 1 else np.eye(1, len(row_counts), class_index)
            )
            yield (
                class_index,
                np.full(inputs.y.shape, label, float),
                average_probabilities(class_index),
            )
        return
    is_positive = inputs.is_positive[rows]
    positive_counts = np.array([np.count_nonzero(column) for column in is_positive.T])
    for index in _select_rarest(np.r_[len(is_positive) - positive_counts, positive_counts]):
        class_index, column = divmod(index, len(positive_counts))
        labels = inputs.y.copy()
        labels[:, column] = class_index
        probability = average_probabilities(column)
        yield class_index, labels, probability if class_index else 1 - probability


def _select_rarest(row_counts: Int64Array) -> list[int]:
    indices = np.argsort(row_counts, kind="stable")[:_MAX_RARE_CLASS_COUNT]
    return [int(index) for index in indices if row_counts[index] < _MIN_COMMON_ROW_COUNT]
