"""Scores the rows of one period and group, with the code of the loss route."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses.dispatch import compute_weighted_mean
from app.core.metrics import MetricInputs
from app.exceptions import InvalidInputError
from app.learning.scoring import LossInputs
from app.learning.scoring.report_metrics import compute_report_metrics
from app.learning.scoring.row_losses import compute_best_constant, compute_row_losses
from app.learning.scoring.schemas import BestConstant, GroupKey
from app.monitoring.definition import ScoringDefinition
from app.monitoring.rows import validate_rows


@dataclass(frozen=True, slots=True)
class PeriodStatistics:
    """The optional values are None without a labelled row of positive weight, or on overflow."""

    start: int
    """The start of the period, in microseconds since 1970 UTC."""
    end: int
    """Exclusive."""
    group: GroupKey
    row_count: int
    """The number of labelled rows."""
    pending_count: int
    metrics: dict[str, Any]
    """JSON values."""
    loss_mean: float | None = None
    loss_variance: float | None = None
    """The weighted mean of the squared deviations of the row losses from `loss_mean`."""
    effective_row_count: float = 0.0
    """Kish's effective sample size, which is `row_count` if all weights are equal."""
    baseline: BestConstant | None = None


@np.errstate(all="ignore")
def score_rows(
    definition: ScoringDefinition,
    y_true: Float64Array,
    y_pred: Float64Array,
    weights: Float64Array | None,
) -> dict[str, Any]:
    """Return the fields of `PeriodStatistics` that depend on the rows, which may be pending."""
    is_labelled = ~np.isnan(y_true[:, 0])
    row_count = int(np.count_nonzero(is_labelled))
    counts = {"row_count": row_count, "pending_count": len(y_true) - row_count}
    if row_count < len(y_true):
        y_true, y_pred = y_true[is_labelled], y_pred[is_labelled]
        weights = None if weights is None else weights[is_labelled]
    inputs = (
        _validate_weighted_rows(definition, LossInputs(y_true, y_pred, weights))
        if row_count
        else None
    )
    if inputs is None:
        return counts | {"metrics": dict.fromkeys(definition.metrics)}

    losses, weights = compute_row_losses(inputs), inputs.weights
    loss_mean = compute_weighted_mean(losses, weights)
    baseline = compute_best_constant(inputs, "mean")
    if definition.has_hard_labels and definition.classes:
        assert isinstance(baseline["prediction"], float)
        baseline["prediction"] = definition.classes[int(baseline["prediction"])]
    metrics, _ = compute_report_metrics(inputs, definition.indexed_loss_options)
    return counts | {
        "metrics": metrics,
        "loss_mean": loss_mean,
        "loss_variance": compute_weighted_mean((losses - loss_mean) ** 2, weights),
        "effective_row_count": _compute_effective_count(weights, row_count),
        "baseline": baseline if math.isfinite(baseline["value"]) else None,
    }


def _validate_weighted_rows(
    definition: ScoringDefinition, inputs: LossInputs
) -> MetricInputs | None:
    """Return None if the weights sum to 0, the only error that ingestion cannot exclude."""
    try:
        return validate_rows(definition, inputs)
    except InvalidInputError as error:
        if error.code != "invalid_weights":
            raise
        return None


def _compute_effective_count(weights: Float64Array | None, row_count: int) -> float:
    if weights is None:
        return float(row_count)
    fractions = weights / weights.sum()
    return float(1 / np.square(fractions).sum())
