"""Typed batches of predictions and labels, and their validation against a monitor's loss."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from app.core.arrays import Float64Array, Int64Array
from app.core.losses.definitions import locate_first_true
from app.core.metrics import MetricInputs
from app.exceptions import InvalidInputError
from app.learning.scoring import EncodedLabels, LossInputs, LossOptions
from app.learning.scoring.hard_labels import validate_hard_labels
from app.learning.scoring.labels import LabelArray
from app.learning.scoring.report_metrics import check_metric_name, compute_report_metrics
from app.learning.scoring.validation import validate_inputs
from app.monitoring.blocks import SEGMENT_PREFIX
from app.monitoring.definition import ScoringDefinition

_PLACEHOLDER_ROW_COUNT = 2


@dataclass(frozen=True)
class Predictions:
    ids: pl.Series
    """[rows] text, as `format_keys` returns it."""
    times: Int64Array
    """[rows] microseconds since 1970 UTC."""
    y_pred: Float64Array
    """[rows, outputs]"""
    y_true: Float64Array | None = None
    """[rows, labels], with NaN for a pending label. With `classes`, class indices."""
    weights: Float64Array | None = None
    segments: dict[str, pl.Series] = field(default_factory=dict)
    """[rows] text for each column name, as `format_segment_values` returns it."""


@dataclass(frozen=True)
class Labels:
    ids: pl.Series
    y_true: Float64Array
    """As in `Predictions`."""


def check_definition(definition: ScoringDefinition) -> None:
    """Raise the error that a loss request with the same options would."""
    if definition.objective.loss.output == "softmax" and definition.output_count == 1:
        raise InvalidInputError(
            "invalid_classes",
            f"{definition.loss} requires `classes`, the class of each probability in y_pred, such "
            "as [0, 1, 2]. For one probability per row, use binary_crossentropy.",
        )
    if definition.has_hard_labels and not definition.classes:
        raise InvalidInputError(
            "invalid_classes",
            "zero_one requires `classes`, all labels that can occur. With two, list them as "
            "[negative, positive].",
        )
    y_true, y_pred = _create_placeholders(definition)
    labels: LabelArray = y_true
    if definition.class_indices and definition.classes:
        labels = EncodedLabels(y_true[:, 0].astype(np.int64), definition.classes[:2])
    options = definition.loss_options
    predictions = labels if definition.has_hard_labels and definition.output_count == 1 else y_pred
    inputs = validate_rows(definition, LossInputs(labels, predictions), options)
    compute_report_metrics(inputs, options)


def validate_rows(
    definition: ScoringDefinition, inputs: LossInputs, options: LossOptions | None = None
) -> MetricInputs:
    """Validate `inputs` as the loss route does. `options` defaults to those for stored rows."""
    options = options or definition.indexed_loss_options
    if definition.has_hard_labels:
        return validate_hard_labels(inputs, options).inputs
    return validate_inputs(definition.loss, inputs, options)


def check_values(
    definition: ScoringDefinition,
    y_true: Float64Array,
    y_pred: Float64Array | None = None,
    weights: Float64Array | None = None,
) -> None:
    """Raise for the first row that the loss would reject, whichever rows it is later scored with.

    Valid placeholders replace pending labels and absent predictions. They are also appended as
    rows, so that a batch whose weights are all 0 is accepted.
    """
    extra_labels, extra_predictions = _create_placeholders(definition)
    if y_pred is None:
        y_pred = np.broadcast_to(extra_predictions[0], (len(y_true), definition.output_count))
    for name, values, expected_count in (
        ("y_true", y_true, definition.label_count),
        ("y_pred", y_pred, definition.output_count),
    ):
        if values.shape[1] != expected_count:
            raise InvalidInputError(
                "shape_mismatch",
                f"{name} has {values.shape[1]} values per row, but the monitor expects "
                f"{expected_count}. Correct its `outputs` or `classes`.",
            )
    if not (is_finite := np.isfinite(y_pred)).all():
        field_path, index = locate_first_true("y_pred", ~is_finite)
        detail = f"{field_path} is {y_pred[index]}, but must be a finite number."
        raise InvalidInputError("invalid_number", detail)
    inputs = LossInputs(
        np.concatenate([np.where(np.isnan(y_true), extra_labels[0], y_true), extra_labels]),
        np.concatenate([y_pred, extra_predictions]),
        None if weights is None else np.append(weights, np.ones(_PLACEHOLDER_ROW_COUNT)),
    )
    task = validate_rows(definition, inputs).task
    for name in [*definition.metrics, *(["thresholds"] if definition.costs else [])]:
        check_metric_name(name, task)


def convert_predictions(definition: ScoringDefinition, predictions: Predictions) -> pl.DataFrame:
    """Validate `predictions`, and return them in the columns of a block."""
    y_true = predictions.y_true
    if y_true is None:
        y_true = np.full((len(predictions.ids), definition.label_count), np.nan)
    y_true = _normalize_labels(definition, y_true)
    check_values(definition, y_true, predictions.y_pred, predictions.weights)
    columns = {
        "id": predictions.ids,
        "time": pl.Series(predictions.times),
        "y_pred": pl.Series(predictions.y_pred),
        "y_true": pl.Series(y_true),
    }
    if predictions.weights is not None:
        columns["weight"] = pl.Series(predictions.weights)
    for name, values in predictions.segments.items():
        if "\0" in name:  # Arrow cannot export it.
            detail = f"The column name {name!r:.60} contains a NUL character. Remove it."
            raise InvalidInputError("invalid_name", detail)
        columns[SEGMENT_PREFIX + name] = values
    return pl.DataFrame(columns)


def convert_labels(definition: ScoringDefinition, labels: Labels, now: int) -> pl.DataFrame:
    """Validate `labels`, and return those that are not missing as the rows of a block."""
    y_true = _normalize_labels(definition, labels.y_true)
    check_values(definition, y_true)
    columns = {"id": labels.ids, "time": np.full(len(y_true), now), "y_true": pl.Series(y_true)}
    return pl.DataFrame(columns).filter(~np.isnan(y_true[:, 0]))


def _normalize_labels(definition: ScoringDefinition, y_true: Float64Array) -> Float64Array:
    """Store the negative class of a margin loss as 0, because it rejects -1 beside 0."""
    if definition.objective.loss.takes_margins:
        return np.where(y_true == -1, 0.0, y_true)
    return y_true


def _create_placeholders(definition: ScoringDefinition) -> tuple[Float64Array, Float64Array]:
    """Return valid labels and predictions. A classifier's labels are of two classes."""
    loss, output_count = definition.objective.loss, definition.output_count
    y_true = np.ones((_PLACEHOLDER_ROW_COUNT, definition.label_count))
    if loss.labels == "one_hot":
        y_true = np.eye(*y_true.shape)
    elif loss.labels != "numbers":
        y_true[0] = 0
    if definition.has_hard_labels:
        return y_true, np.zeros((_PLACEHOLDER_ROW_COUNT, output_count))
    return y_true, np.full((_PLACEHOLDER_ROW_COUNT, output_count), 1 / max(output_count, 2))
