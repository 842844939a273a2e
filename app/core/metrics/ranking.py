"""Ranking metrics: areas under the ROC and precision-recall curves. Each returns [epochs]."""

import math
from typing import Any

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.core.jit import kernel
from app.core.metrics.inputs import MetricInputs, average_defined


@kernel
def _integrate_curves(
    scores: Float64Array,
    order: Int64Array,
    positives: Float64Array,
    negatives: Float64Array,
    areas: Float64Array,
) -> None:
    """Fill `areas` [epochs, 2] with ROC AUC and average precision, by sweeping the threshold.

    `scores` and its argsort `order` are [epochs, rows]. `positives` and `negatives` [rows] hold
    the weight that each row contributes to that class.
    """
    for epoch in range(len(scores)):
        epoch_scores, ascending_rows = scores[epoch], order[epoch]
        true_positives = false_positives = previous_true = previous_false = 0.0
        roc_area = pr_area = 0.0
        for rank in range(len(ascending_rows) - 1, -1, -1):
            row = ascending_rows[rank]
            true_positives += positives[row]
            false_positives += negatives[row]
            is_last_of_ties = (
                rank == 0 or epoch_scores[ascending_rows[rank - 1]] != epoch_scores[row]
            )
            if true_positives + false_positives > 0 and is_last_of_ties:
                new_true = true_positives - previous_true
                new_false = false_positives - previous_false
                roc_area += new_false * (true_positives + previous_true) / 2
                pr_area += new_true * true_positives / (true_positives + false_positives)
                previous_true, previous_false = true_positives, false_positives
        pair_weight = true_positives * false_positives
        areas[epoch, 0] = roc_area / pair_weight if pair_weight > 0 else math.nan
        areas[epoch, 1] = pr_area / true_positives if true_positives > 0 else math.nan


def _compute_areas(inputs: MetricInputs) -> Float64Array:
    """Return one-vs-rest areas [epochs, 2], averaged over the classes where they are defined."""
    is_multiclass = inputs.task == "multiclass"
    # Logits and margins keep an order that saturated probabilities would lose.
    outputs = inputs.predictions if is_multiclass else inputs.outputs
    weights: Any = 1.0 if inputs.weights is None else inputs.weights
    areas = np.empty((outputs.shape[2], len(outputs), 2))
    for j, area in enumerate(areas):
        positive = inputs.actual_class == j if is_multiclass else inputs.is_positive[:, j]
        scores = np.require(outputs[:, :, j], np.float64, ["C", "A", "W"])
        _integrate_curves(scores, scores.argsort(), positive * weights, ~positive * weights, area)
    return average_defined(areas.transpose(1, 2, 0))


def compute_roc_auc(inputs: MetricInputs) -> Float64Array:
    return _compute_areas(inputs)[:, 0]


def compute_pr_auc(inputs: MetricInputs) -> Float64Array:
    """Return the average precision, which does not interpolate between points."""
    return _compute_areas(inputs)[:, 1]
