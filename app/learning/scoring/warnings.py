"""Warnings about valid inputs whose loss is probably not what the user intended."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from app.core.arrays import BoolArray, Float64Array
from app.core.losses import Task
from app.core.losses.definitions import Range
from app.core.losses.regression import EPSILON
from app.core.metrics import METRICS, MetricInputs, find_metric
from app.formatting import format_count
from app.learning.scoring.row_mapping import RowMapping
from app.learning.scoring.validation import compute_normalization_errors
from app.schemas import Note

_DEFAULT_FOCAL_ALPHA = 0.25
_MIN_ROW_COUNT_FOR_OUTLIERS = 5
_OUTLIER_LOSS_RATIO = 25  # to the other rows' mean squared error, so 5 times their error


def collect_loss_warnings(
    inputs: MetricInputs, loss: float, baseline_loss: float, contributions: Float64Array
) -> Iterator[Note]:
    """Yield warnings about the total. `contributions` [rows] are its weighted terms."""
    rounding_tolerance = 1e-9 * abs(baseline_loss) + 1e-12 * abs(loss)
    if len(contributions) > 1 and loss - baseline_loss > rounding_tolerance:
        yield Note(
            code="worse_than_baseline",
            detail=f"The loss is {loss:.4g}, but the same prediction for every row scores "
            f"{baseline_loss:.4g}. Check that the rows are in the same order and that the columns "
            "are correct.",
        )
    if inputs.objective.loss.name in ("mse", "quadratic_cost") and inputs.task == "regression":
        if inputs.weights is not None:
            contributions = contributions[inputs.weights > 0]
        yield from _detect_outliers(contributions)


def collect_input_warnings(inputs: MetricInputs, row_mapping: RowMapping | None) -> Iterator[Note]:
    """Yield warnings about the parameters, the labels and the predictions."""
    objective, y_true, y_pred = inputs.objective, inputs.y, inputs.outputs[0]
    loss, params = objective.loss, objective.params
    if params.get("apply_class_balancing") is False and params["alpha"] != _DEFAULT_FOCAL_ALPHA:
        detail = "params.alpha has no effect, as in Keras, unless apply_class_balancing is true."
        yield Note(code="unused_parameter", detail=detail)

    if inputs.from_logits or loss.takes_margins:
        yield from _detect_probabilities(inputs)
    elif loss.output in ("sigmoid", "softmax"):
        yield from _detect_extreme_probabilities(inputs, row_mapping)
    elif loss.name == "poisson":
        problem = "a positive count has a prediction below 1e-7, whose logarithm was clipped."
        yield from _report_rows(
            inputs, row_mapping, "clipped", (y_pred < EPSILON) & (y_true > 0), problem
        )
    elif loss.name == "msle":
        problem = "a negative prediction was clipped to 1e-7."
        yield from _report_rows(inputs, row_mapping, "clipped", y_pred < 0, problem)
    elif loss.name == "mape":
        yield from detect_zero_labels(inputs, row_mapping)
    elif loss.name == "cosine_similarity":
        squared_norms = np.minimum(
            np.einsum("ij,ij->i", y_true, y_true), np.einsum("ij,ij->i", y_pred, y_pred)
        )
        is_zero_vector = squared_norms[:, None] < EPSILON**2
        problem = "a vector has a norm near 0, so it has no direction and scores about 0."
        yield from _report_rows(inputs, row_mapping, "zero_vectors", is_zero_vector, problem)
    elif objective.quantiles:
        ordered = y_pred[:, np.argsort(objective.quantiles)]
        is_crossing = ordered[:, 1:] < ordered[:, :-1]
        problem = "a lower quantile is predicted above a higher one. Check the column order."
        yield from _report_rows(inputs, row_mapping, "crossing_quantiles", is_crossing, problem)


def includes_mape(metric_names: Iterable[str], task: Task) -> bool:
    """Return whether one of the valid scalar `metric_names` is `mape` or an alias of it."""
    return any(find_metric(name, task) is METRICS["mape"] for name in metric_names)


def detect_zero_labels(inputs: MetricInputs, row_mapping: RowMapping | None) -> Iterator[Note]:
    is_zero_label = (abs(inputs.y) < EPSILON) & (inputs.y != inputs.predictions[0])
    problem = "the label is 0, so the error is divided by 1e-7 and inflates mape. Use mae or wape."
    yield from _report_rows(inputs, row_mapping, "zero_labels", is_zero_label, problem)


def _report_rows(
    inputs: MetricInputs, row_mapping: RowMapping | None, code: str, mask: BoolArray, problem: str
) -> Iterator[Note]:
    """Yield one warning if `mask` [rows, columns] is true in any row of positive weight."""
    is_affected = mask.any(axis=1)
    if inputs.weights is not None:
        is_affected &= inputs.weights > 0
    if is_affected.any():
        rows = format_count(int(is_affected.sum()), "row")
        index = (
            row_mapping.input_indices[is_affected].min() if row_mapping else is_affected.argmax()
        )
        detail = f"In {rows} (the first at index {index}), {problem}"
        yield Note(code=code, detail=detail)


def _detect_outliers(contributions: Float64Array) -> Iterator[Note]:
    """Warn if outliers among the top 1% of the rows contribute over half of the loss."""
    row_count, total = len(contributions), contributions.sum()
    top_count = math.ceil(row_count / 100)
    if row_count < _MIN_ROW_COUNT_FOR_OUTLIERS or top_count * contributions.max() <= total / 2:
        return
    top_values = np.sort(np.partition(contributions, -top_count)[-top_count:])[::-1]
    mean_of_others = (total - top_values.sum()) / (row_count - top_count)
    outliers = top_values[top_values > _OUTLIER_LOSS_RATIO * mean_of_others]
    loss_fraction = outliers.sum() / total
    if loss_fraction > 0.5:
        yield Note(
            code="outliers",
            detail=f"{format_count(len(outliers), 'row')} of {row_count:,} made "
            f"{loss_fraction:.0%} of the loss. See `worst`; mae and huber are less sensitive to "
            "outliers.",
        )


def _detect_probabilities(inputs: MetricInputs) -> Iterator[Note]:
    """Warn if predictions that are interpreted as logits or margins are valid probabilities."""
    loss, y_pred = inputs.objective.loss, inputs.outputs[0]
    if not Range(0, 1).contains_interval(y_pred.min(), y_pred.max()):
        return
    if loss.output == "softmax" and compute_normalization_errors(y_pred).max() >= 0:
        return
    if loss.takes_margins:
        interpretation, fix = "margins", "use binary_crossentropy"
    else:
        interpretation, fix = "logits", "omit from_logits"
    yield Note(
        code="looks_like_probabilities",
        detail=f"y_pred is interpreted as {interpretation}, but its values look like "
        f"probabilities. If they are, {fix}.",
    )


def _detect_extreme_probabilities(
    inputs: MetricInputs, row_mapping: RowMapping | None
) -> Iterator[Note]:
    y_true, y_pred = inputs.y, inputs.outputs[0]
    if y_pred.min() >= EPSILON and y_pred.max() <= 1 - EPSILON:
        return
    problem = (
        "the true label has a probability below 1e-7. It was clipped to 1e-7, which understates "
        "the loss. Logits, with from_logits, are never clipped."
    )
    yield from _report_rows(
        inputs, row_mapping, "clipped", _find_clipped_probabilities(inputs), problem
    )
    if _is_zero_or_one(y_pred) and y_true.shape == y_pred.shape and not _is_zero_or_one(y_true):
        detail = "y_pred contains only 0 and 1, and y_true does not. Are they swapped?"
        yield Note(code="maybe_swapped", detail=detail)


def _find_clipped_probabilities(inputs: MetricInputs) -> BoolArray:
    """Mask the probabilities whose clipping matters: a correct one shifts the loss by only 1e-7."""
    y_true, y_pred = inputs.y, inputs.outputs[0]
    has_smoothing = bool(inputs.objective.params.get("label_smoothing"))
    has_class_indices = y_true.shape != y_pred.shape
    if has_class_indices and not has_smoothing:  # only the true class contributes to the loss
        y_pred = np.take_along_axis(y_pred, inputs.actual_class[:, None], axis=1)
    is_clipped: BoolArray = y_pred < EPSILON
    if has_class_indices:
        return is_clipped
    is_clipped &= (y_true > 0) | has_smoothing
    if inputs.objective.loss.output == "sigmoid":
        is_clipped |= (y_pred > 1 - EPSILON) & ((y_true < 1) | has_smoothing)
    return is_clipped


def _is_zero_or_one(values: Float64Array) -> bool:
    return bool(((values == 0) | (values == 1)).all())
