"""Validates the arrays of a loss request against the loss's domain. Nothing is coerced."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses import Objective, Task
from app.core.losses.definitions import Range, locate_first_true
from app.core.metrics import MetricInputs, find_metric
from app.exceptions import InvalidInputError
from app.learning.scoring.inputs import LossInputs
from app.learning.scoring.labels import (
    EncodedLabels,
    LabelArray,
    convert_to_class_indices,
    convert_to_numbers,
    index_classes,
)
from app.learning.scoring.row_weights import apply_class_weights, validate_weights
from app.learning.scoring.schemas import LossOptions
from app.schemas import Note
from app.tables.vocabulary import Label, format_label

HARD_LABEL_HINT = "For predicted class labels, use the loss zero_one."

_IGNORED_CLASS_INDEX = -1


@dataclass(frozen=True)
class ValidatedRequest:
    inputs: MetricInputs
    """Its weights are the product of all sources of row weights."""
    classes: list[Label] | None
    class_weights: Float64Array | None
    reference_outputs: Float64Array | None
    warnings: Sequence[Note] = ()


def validate_inputs(loss_name: str, inputs: LossInputs, options: LossOptions) -> MetricInputs:
    return validate_request(loss_name, inputs, options).inputs


def validate_request(loss_name: str, inputs: LossInputs, options: LossOptions) -> ValidatedRequest:
    """Convert `inputs` to numeric matrices."""
    if misplaced_options := options.params.keys() & LossOptions.__pydantic_fields__:
        detail = f"params.{min(misplaced_options)} belongs beside `params`, not in it."
        raise InvalidInputError("unknown_parameter", detail)
    objective = Objective(loss_name, options.params)
    y_pred = _convert_predictions(inputs.y_pred, "y_pred")
    _check_shapes(objective, inputs.y_true, y_pred)
    y_true = _convert_labels(objective, inputs.y_true, options.classes, y_pred.shape[1])
    y_true = y_true.reshape(len(y_pred), -1)

    weights = validate_weights(inputs.sample_weight, len(y_pred))
    if (ignored_class := objective.params.get("ignore_class")) is not None:
        is_included = y_true[:, 0] != ignored_class
        y_true = np.where(is_included[:, None], y_true, 0.0)
        weights = np.where(is_included, 1.0 if weights is None else weights, 0.0)
    _check_labels(objective, y_true, y_pred.shape[1])
    _check_predictions(objective, y_pred, "y_pred", options.from_logits)
    y_reference = None
    if inputs.y_reference is not None:
        y_reference = _convert_predictions(inputs.y_reference, "y_reference")
        if y_reference.shape != y_pred.shape:
            raise InvalidInputError(
                "shape_mismatch",
                f"y_reference has the shape {y_reference.shape}, but y_pred has {y_pred.shape}. "
                "Send the reference's predictions for the same rows and columns.",
            )
        _check_predictions(objective, y_reference, "y_reference", options.from_logits)

    task = _infer_task(objective, y_true, y_pred, options)
    validated = MetricInputs(
        task, objective, y_true, y_pred[None], weights, from_logits=options.from_logits
    )
    class_weights = apply_class_weights(validated, options.class_weight, options.classes)
    return ValidatedRequest(validated, options.classes, class_weights, y_reference)


def compute_normalization_errors(distributions: Float64Array) -> Float64Array:
    """Return |row sum - 1| minus a tolerance for rounding to two decimals; positive is invalid."""
    tolerance = min(0.005 * distributions.shape[1], 0.05)
    errors: Float64Array = abs(np.einsum("ij->i", distributions) - 1) - tolerance - 1e-9
    return errors


def _convert_predictions(values: LabelArray, field: str) -> Float64Array:
    return convert_to_numbers(values, field, HARD_LABEL_HINT).reshape(len(values), -1)


def _get_matrix_shape(labels: LabelArray) -> tuple[int, int]:
    return len(labels), labels.shape[1] if len(labels.shape) > 1 else 1


def _check_shapes(objective: Objective, y_true: LabelArray, y_pred: Float64Array) -> None:
    loss, output_count = objective.loss, y_pred.shape[1]
    row_count, column_count = _get_matrix_shape(y_true)
    accepts_one_column = loss.labels in ("indices", "vectors") or objective.quantiles
    if row_count != len(y_pred):
        fix = "Send one label for each row of predictions."
    elif loss.name == "cosine_similarity" and output_count == 1:
        fix = "It compares vectors: send a single pair of vectors as [[...]]."
    elif loss.output == "softmax" and output_count == 1:
        fix = (
            "It requires one probability per class: send a single row as [[...]]. "
            "For one probability per row, use binary_crossentropy."
        )
    elif loss.labels == "indices" and column_count > 1:
        fix = "It takes one class per row. For one-hot rows, use categorical_crossentropy."
    elif column_count == output_count or (column_count == 1 and accepts_one_column):
        return
    elif column_count == 1 and loss.labels == "one_hot":
        fix = "It takes one-hot rows. For integer labels, use sparse_categorical_crossentropy."
    elif column_count == 1 and loss.labels == "binary":
        fix = "Send only the positive class's column, or use sparse_categorical_crossentropy."
    elif column_count == 1 and loss.name == "quantile":
        fix = "For a prediction interval, list one quantile per column in params.quantile."
    else:
        fix = "The shapes must be equal: nothing is broadcast."
    raise InvalidInputError(
        "shape_mismatch",
        f"y_true has the shape ({row_count}, {column_count}) and y_pred has {y_pred.shape}, which "
        f"are incompatible for {loss.name}. {fix}",
    )


def _convert_labels(
    objective: Objective, y_true: LabelArray, classes: list[Label] | None, output_count: int
) -> Float64Array:
    """Return `y_true` as numbers. With `classes`, `ignore_class` is also converted to an index."""
    label_format = objective.loss.labels
    if classes is None:
        if label_format == "numbers":
            fix = "Send numbers without quotes. For classes, use a cross-entropy."
        elif label_format == "binary":
            fix = "Add `classes`, as [negative, positive]."
        else:
            fix = "Add `classes`, the label of each column of y_pred."
        return convert_to_numbers(y_true, "y_true", fix)

    has_two_classes = label_format == "binary" and (
        output_count == 1 or isinstance(y_true, EncodedLabels)
    )
    if label_format == "numbers" or len(classes) != (2 if has_two_classes else output_count):
        if label_format == "numbers":
            expected = "none: omit it"
        elif has_two_classes:
            expected = "[negative, positive]"
        else:
            expected = f"one for each of {output_count} columns"
        raise InvalidInputError(
            "invalid_classes",
            f"classes has {len(classes)} labels, but {objective.loss.name} requires {expected}.",
        )
    class_indices = index_classes(classes)
    _, column_count = _get_matrix_shape(y_true)
    if not has_two_classes and column_count == output_count:
        return convert_to_numbers(y_true, "y_true", "Use 0 and 1.")
    if isinstance(ignored_class := objective.params.get("ignore_class"), float):
        class_indices[format_label(ignored_class)] = _IGNORED_CLASS_INDEX
        objective.params["ignore_class"] = _IGNORED_CLASS_INDEX
    return convert_to_class_indices(y_true, class_indices)


def _check_labels(objective: Objective, y_true: Float64Array, output_count: int) -> None:
    loss = objective.loss
    objective.check_targets(y_true, output_count, "y_true")
    if y_true.shape[1] < output_count and not objective.quantiles:
        is_invalid = (y_true < 0) | (y_true >= output_count) | (y_true != np.floor(y_true))
        expected = f"a class index from 0 to {output_count - 1}. For other labels, add `classes`"
    elif loss.takes_margins:
        negative_label = -1 if (y_true == -1).any() else 0
        is_invalid = (y_true != 1) & (y_true != negative_label)
        expected = "all labels in {-1, 1}, or all in {0, 1}"
    else:
        if loss.labels == "one_hot":
            fix = "For several labels per row, use binary_crossentropy."
            _check_distributions(y_true, "y_true", fix)
        return
    if is_invalid.any():
        field_path, index = locate_first_true("y_true", is_invalid)
        detail = f"{field_path} is {y_true[index]:.10g}, but {loss.name} requires {expected}."
        raise InvalidInputError("invalid_label", detail)


def _check_predictions(
    objective: Objective, y_pred: Float64Array, field: str, from_logits: bool
) -> None:
    loss = objective.loss
    if loss.output not in ("sigmoid", "softmax"):
        if from_logits:
            detail = f"from_logits is true, but {loss.name} does not take logits. Omit it."
            raise InvalidInputError("invalid_request", detail)
        fix = "For unbounded predictions, use mse or mae."
        loss.predictions.check_values(y_pred, field, loss.name, fix)
    elif not from_logits:
        fix = "Are these logits? Then set from_logits to true."
        loss.predictions.check_values(y_pred, field, loss.name, fix)
        if loss.output == "softmax":
            _check_distributions(y_pred, field, f"Include every class's probability. {fix}")


def _check_distributions(distributions: Float64Array, name: str, fix: str) -> None:
    is_invalid = compute_normalization_errors(distributions) > 0
    if is_invalid.any():
        field_path, index = locate_first_true(name, is_invalid)
        detail = f"{field_path} sums to {distributions[index].sum():.6g}, but must sum to 1. {fix}"
        raise InvalidInputError("not_a_distribution", detail)


def _infer_task(
    objective: Objective, y_true: Float64Array, y_pred: Float64Array, options: LossOptions
) -> Task:
    label_format, output_count = objective.loss.labels, y_pred.shape[1]
    if label_format in ("one_hot", "indices"):
        return "multiclass"
    if label_format == "vectors" and y_true.shape != y_pred.shape:
        return "multiclass"
    binary_task: Task = "binary" if output_count == 1 else "multilabel"
    if label_format == "binary":
        return binary_task
    # A regression loss can also score a classifier, as mse does in the Brier score.
    if not _has_classification_options(options) or objective.quantiles:
        return "regression"
    if ((y_true != 0) & (y_true != 1)).any():
        return "regression"
    if output_count > 1 and (y_true.sum(axis=1) == 1).all():
        return "multiclass"
    has_probabilities = Range(0, 1).contains_interval(y_pred.min(), y_pred.max())
    return binary_task if has_probabilities else "regression"


def _has_classification_options(options: LossOptions) -> bool:
    try:
        for name in options.metrics:
            find_metric(name, "regression")
    except InvalidInputError:
        return True
    return bool(options.class_weight or options.costs)
