"""Confusion matrix, calibration curve and threshold table of the last epoch."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Float64Array
from app.core.metrics.classification import count_class_outcomes
from app.core.metrics.inputs import MetricInputs

_CALIBRATION_BIN_COUNT = 10
_TABLE_THRESHOLDS = np.arange(1, 20) / 20


def compute_confusion_matrix(inputs: MetricInputs) -> Float64Array:
    """Return weighted counts [actual, predicted]; for multilabel, [labels, 2, 2]."""
    class_count = inputs.class_count
    if inputs.task == "multilabel":
        true_positives, predicted, actual = (counts[-1] for counts in count_class_outcomes(inputs))
        false_positives, false_negatives = predicted - true_positives, actual - true_positives
        true_negatives = inputs.sum_rows(~inputs.is_predicted_positive & ~inputs.is_positive)[-1]
        outcomes = [true_negatives, false_positives, false_negatives, true_positives]
        cells = np.stack(outcomes, axis=1).reshape(-1, 2, 2)
        return cells if inputs.weights is not None else cells.astype(np.int64)
    if inputs.task == "binary":
        flat_indices = inputs.is_positive[:, 0] * 2 + inputs.is_predicted_positive[-1, :, 0]
    else:
        flat_indices = inputs.actual_class * class_count + inputs.predicted_class[-1]
    counts = np.bincount(flat_indices, inputs.weights, class_count**2)
    return counts.reshape(class_count, class_count)  # type: ignore[return-value]


@dataclass(frozen=True)
class CalibrationBin:
    """The mean predicted probability and the observed frequency in the bin (`low`, `high`]."""

    low: float
    high: float
    count: int
    predicted: float
    observed: float


def compute_calibration(inputs: MetricInputs) -> list[CalibrationBin]:
    """Bin the top-class probability for multiclass, and all labels together for multilabel."""
    p, weights = inputs.predictions[-1], inputs.weights
    if inputs.task == "multiclass":
        p, outcomes = p.max(axis=1), inputs.predicted_class[-1] == inputs.actual_class
    else:
        weights = None if weights is None else weights.repeat(p.shape[1])
        p, outcomes = p.ravel(), np.maximum(inputs.y.ravel(), 0)
    edges = np.arange(_CALIBRATION_BIN_COUNT + 1) / _CALIBRATION_BIN_COUNT
    bins = edges[1:-1].searchsorted(p)
    counts, totals = np.bincount(bins), np.bincount(bins, weights)
    predicted, observed = (
        np.bincount(bins, values if weights is None else values * weights)
        for values in (p, outcomes)
    )
    return [
        CalibrationBin(
            float(edges[i]),
            float(edges[i + 1]),
            int(counts[i]),
            float(predicted[i] / totals[i]),
            float(observed[i] / totals[i]),
        )
        for i in totals.nonzero()[0]
    ]


@dataclass(frozen=True)
class Threshold:
    """The result of predicting positive where the probability is above `threshold`."""

    threshold: float
    false_alarms: float
    misses: float
    cost: float
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class Thresholds:
    cheapest: Threshold
    table: list[Threshold]


def compute_thresholds(
    inputs: MetricInputs, false_alarm: float = 1.0, miss: float = 1.0
) -> Thresholds:
    """Evaluate the thresholds of a binary task, given the cost of each kind of error.

    The search for the minimum cost covers all distinct scores, not only those in the table.
    """
    p = inputs.predictions[-1, :, 0]
    order = p.argsort()
    p, positive = p[order], inputs.is_positive[order, 0]
    weights = 1.0 if inputs.weights is None else inputs.weights[order]
    del order
    # Index i is the threshold that predicts negative for the i lowest scores.
    false_negatives, false_positives = np.zeros((2, len(p) + 1))
    np.cumsum(positive * weights, out=false_negatives[1:])
    np.cumsum((~positive * weights)[::-1], out=false_positives[-2::-1])
    costs = false_negatives * miss + false_positives * false_alarm
    costs[1:-1][p[1:] == p[:-1]] = np.inf  # no threshold separates equal scores
    if p[0] <= 0:
        costs[0] = np.inf

    def evaluate_threshold(threshold: float) -> Threshold:
        i = p.searchsorted(threshold, side="right")
        true_positives = float(false_negatives[-1] - false_negatives[i])
        predicted_positives = true_positives + float(false_positives[i])
        positives = float(false_negatives[-1])
        return Threshold(
            threshold,
            float(false_positives[i]),
            float(false_negatives[i]),
            float(costs[i]),
            true_positives / predicted_positives if predicted_positives else None,
            true_positives / positives if positives else None,
        )

    best_index = int(costs.argmin())
    lower_score = p[best_index - 1] if best_index else 0.0
    upper_score = p[best_index] if best_index < len(p) else 1.0
    midpoint = (lower_score + upper_score) / 2
    cheapest = evaluate_threshold(float(midpoint if midpoint < upper_score else lower_score))
    return Thresholds(cheapest, [evaluate_threshold(t) for t in _TABLE_THRESHOLDS.tolist()])
