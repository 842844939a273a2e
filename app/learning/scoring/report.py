"""Builds a loss report: the value, its baseline, the worst rows, metrics and warnings."""

import math
from collections.abc import Sequence

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses.dispatch import compute_weighted_mean
from app.core.metrics import MetricInputs
from app.learning.scoring.comparison import (
    ReferenceInputs,
    collect_comparison_warnings,
    compare_predictions,
)
from app.learning.scoring.groups import compute_groups
from app.learning.scoring.inputs import GroupBy
from app.learning.scoring.report_metrics import compute_report_metrics, list_scalar_metrics
from app.learning.scoring.row_losses import (
    compute_best_constant,
    compute_row_losses,
    create_overflow_error,
    sum_weights,
)
from app.learning.scoring.row_mapping import RowMapping
from app.learning.scoring.schemas import PerRowLossReport, ReportOptions
from app.learning.scoring.warnings import (
    collect_input_warnings,
    collect_loss_warnings,
    detect_zero_labels,
    includes_mape,
)
from app.learning.scoring.worst_rows import list_worst_rows
from app.schemas import Note
from app.tables.vocabulary import Label


@np.errstate(all="ignore")
def build_loss_report(
    inputs: MetricInputs,
    options: ReportOptions,
    *,
    classes: Sequence[Label] | None,
    group_by: GroupBy | None,
    warnings: Sequence[Note],
    row_mapping: RowMapping | None,
    reference: ReferenceInputs | None = None,
) -> PerRowLossReport:
    """Report on `inputs`, which hold one epoch. `warnings` precede those that scoring adds."""
    objective, weights = inputs.objective, inputs.weights
    y_true, y_pred = inputs.y, inputs.outputs[0]
    metrics, metric_warnings = compute_report_metrics(inputs, options)
    if objective.loss.name != "mape" and includes_mape(list_scalar_metrics(options), inputs.task):
        metric_warnings += detect_zero_labels(inputs, row_mapping)
    weight_sum = sum_weights(inputs)
    reduction_factor = 1 if options.reduction == "mean" else weight_sum
    baseline = compute_best_constant(inputs, options.reduction)
    baseline_loss = baseline["value"]

    gradient = np.empty(y_pred.shape) if "gradient" in options.include else None
    losses = compute_row_losses(inputs, gradient)
    loss = compute_weighted_mean(losses, weights) * reduction_factor
    contributions = _compute_contributions(inputs, losses)
    total_contribution = float(contributions.sum())
    if not (math.isfinite(loss) and math.isfinite(total_contribution)):
        raise create_overflow_error("loss", inputs, contributions)
    if not (math.isfinite(baseline_loss) and np.isfinite(baseline["prediction"]).all()):
        raise create_overflow_error("baseline", inputs, abs(y_true).max(axis=1))

    report: PerRowLossReport = {
        "loss": objective.loss.name,
        "value": loss,
        "n": len(y_true),
        "baseline": baseline,
        "worst": list_worst_rows(
            inputs, losses, contributions, total_contribution, options.worst, classes, row_mapping
        ),
        "warnings": [
            *warnings,
            *collect_input_warnings(inputs, row_mapping),
            *collect_loss_warnings(inputs, loss, baseline_loss, contributions),
            *metric_warnings,
        ],
    }
    if classes:
        report["classes"] = list(classes)
    if metrics:
        report["metrics"] = metrics
    if reference is not None:
        report["reference"] = compare_predictions(inputs, reference, options.reduction, losses)
        report["warnings"] += collect_comparison_warnings(report["reference"], len(y_true))
    if group_by is not None:
        report["groups"], notes = compute_groups(group_by, inputs, options, losses, contributions)
        report["warnings"] += notes
    if "per_sample" in options.include:
        report["per_sample"] = row_mapping.align_values(losses) if row_mapping else losses
    if gradient is not None:
        gradient = _scale_gradient(inputs, gradient, reduction_factor / weight_sum)
        report["gradient"] = row_mapping.align_values(gradient) if row_mapping else gradient
    return report


def _compute_contributions(inputs: MetricInputs, losses: Float64Array) -> Float64Array:
    """Return each row's weighted excess over the loss of a perfect prediction."""
    min_losses = inputs.objective.compute_min_losses(inputs.y)
    excess = losses if min_losses is None else np.maximum(losses - min_losses, 0, out=min_losses)
    return excess if inputs.weights is None else excess * inputs.weights


def _scale_gradient(inputs: MetricInputs, gradient: Float64Array, scale: float) -> Float64Array:
    """Apply `scale` and the row weights in place. A single column is returned as [rows]."""
    gradient *= scale if inputs.weights is None else inputs.weights[:, None] * scale
    if not np.isfinite(gradient).all():
        raise create_overflow_error("gradient", inputs, np.abs(gradient).max(axis=1))
    return gradient[:, 0] if gradient.shape[1] == 1 else gradient
