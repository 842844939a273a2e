"""Scores a job's final model against the baseline, and sets its decision threshold."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses.dispatch import compute_weighted_mean
from app.core.metrics import (
    MetricInputs,
    compute_confusion_matrix,
    compute_metrics,
    compute_thresholds,
)
from app.learning.model.labels import Labels
from app.learning.model.model import Model
from app.learning.schemas.results import Baseline, Sample, Scores
from app.learning.schemas.spec import Spec
from app.learning.scoring.warnings import detect_zero_labels, includes_mape
from app.schemas import Note
from app.tables.table import sample_rows

_DEFAULT_METRICS = {
    "regression": ["mae", "rmse", "r2"],
    "binary": ["accuracy", "precision", "recall", "f1", "roc_auc", "pr_auc"],
    "multiclass": ["accuracy", "f1"],
    "multilabel": ["accuracy", "precision", "recall", "f1"],
}
_MAX_CONFUSION_MATRIX_CLASS_COUNT = 100
_PREDICTION_SAMPLE_SIZE = 300


def get_planned_threshold(spec: Spec) -> float:
    """Return the decision threshold that is known before training.

    For calibrated probabilities, the minimum-cost threshold follows from `spec.costs` alone. It has
    less variance than one fitted to a few validation positives.
    """
    if spec.costs and _is_calibrated(spec):
        return spec.costs.false_alarm / (spec.costs.false_alarm + spec.costs.miss)
    return 0.5


def score_model(
    model: Model, labels: Labels, outputs: Float64Array, baseline_prediction: Float64Array
) -> tuple[Model, list[Note]]:
    """Return `model` with its threshold and scores, and warnings for undefined `spec.metrics`."""
    spec = model.spec
    model = replace(model, threshold=_choose_threshold(model, labels, outputs))
    metric_names = list_reported_metrics(model)
    inputs = model.build_metric_inputs(labels, outputs)
    metrics, warnings = compute_metrics(spec.metrics, inputs)
    if includes_mape(spec.metrics, spec.task):
        warnings += detect_zero_labels(inputs, row_mapping=None)
    other_metrics, _ = compute_metrics(
        [name for name in metric_names if name not in metrics], inputs
    )

    baseline_outputs = np.broadcast_to(baseline_prediction, outputs.shape)
    baseline_inputs = model.build_metric_inputs(labels, baseline_outputs)
    baseline_metrics, _ = compute_metrics(metric_names, baseline_inputs)
    prediction = baseline_prediction.tolist()
    scores = Scores(
        loss=compute_mean_loss(inputs),
        scored_on="validation" if spec.validation else "training",
        rows=len(outputs),
        baseline=Baseline(
            value=compute_mean_loss(baseline_inputs),
            prediction=prediction[0] if len(prediction) == 1 else prediction,
            metrics=baseline_metrics,
        ),
        metrics=metrics | other_metrics,
    )
    return replace(model, scores=scores), warnings


def list_reported_metrics(model: Model) -> list[str]:
    interval_metrics = ["coverage"] if model.objective.quantiles else []
    spec = model.spec
    cost_metrics = ["cost"] if spec.costs else []
    return [*spec.metrics, *_DEFAULT_METRICS[spec.task], *interval_metrics, *cost_metrics]


def compute_mean_loss(inputs: MetricInputs) -> float:
    losses = inputs.objective.compute_row_losses(inputs.y, inputs.outputs[0])
    return compute_weighted_mean(losses, inputs.weights)


def sample_predictions(inputs: MetricInputs) -> Sample | None:
    """Return actual and predicted values of a regression's first target; None for a classifier."""
    if inputs.task != "regression":
        return None
    row_indices = sample_rows(np.arange(len(inputs.y)), _PREDICTION_SAMPLE_SIZE)
    return Sample(
        actual=inputs.y[row_indices, 0].tolist(),
        predicted=inputs.predictions[0, row_indices, 0].tolist(),
    )


def build_confusion_matrix(inputs: MetricInputs) -> list[list[Any]] | None:
    """Return the matrix as nested lists; None for a regression or for too many classes."""
    if inputs.task == "regression" or inputs.outputs.shape[2] > _MAX_CONFUSION_MATRIX_CLASS_COUNT:
        return None
    matrix: list[list[Any]] = compute_confusion_matrix(inputs).tolist()
    return matrix


def _choose_threshold(model: Model, labels: Labels, outputs: Float64Array) -> float:
    costs = model.spec.costs
    if costs is None or _is_calibrated(model.spec):
        return get_planned_threshold(model.spec)
    inputs = model.build_metric_inputs(labels, outputs)
    return compute_thresholds(inputs, costs.false_alarm, costs.miss).cheapest.threshold


def _is_calibrated(spec: Spec) -> bool:
    """Whether training minimizes the unmodified log loss, a proper scoring rule."""
    return (
        spec.loss.name == "binary_crossentropy"
        and not spec.loss.params["label_smoothing"]
        and spec.class_weight is None
    )
