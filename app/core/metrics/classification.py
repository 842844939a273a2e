"""Classification metrics of thresholded predictions. Each returns [epochs]."""

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.core.metrics.inputs import MetricInputs, average_defined


def compute_accuracy(inputs: MetricInputs) -> Float64Array:
    if inputs.task == "multiclass":
        return inputs.average_rows(inputs.predicted_class == inputs.actual_class)
    accuracy_by_label = inputs.average_rows(inputs.is_predicted_positive == inputs.is_positive)
    accuracy: Float64Array = accuracy_by_label.mean(axis=1)
    return accuracy


def compute_top_k_accuracy(inputs: MetricInputs, k: int) -> Float64Array:
    """Ties go to the lower class index, as in accuracy, so constant scores perform at chance."""
    outputs, actual = inputs.outputs, inputs.actual_class[None, :, None]
    actual_scores = np.take_along_axis(outputs, actual, axis=2)
    wins_ties = np.arange(outputs.shape[2]) < actual
    ranks_higher = np.where(wins_ties, outputs >= actual_scores, outputs > actual_scores)
    return inputs.average_rows(ranks_higher.sum(axis=2) < k)


def count_class_outcomes(inputs: MetricInputs) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return weighted true positives, predicted and actual positives, each [epochs, classes]."""
    if inputs.task != "multiclass":
        is_predicted, is_actual = inputs.is_predicted_positive, inputs.is_positive
        return (
            inputs.sum_rows(is_predicted & is_actual),
            inputs.sum_rows(is_predicted),
            inputs.sum_rows(is_actual[None]),
        )
    class_count = inputs.class_count

    def count_by_class(class_indices: Int64Array, weights: Float64Array | None) -> Float64Array:
        flat_indices = class_indices + class_count * np.arange(len(class_indices))[:, None]
        if weights is not None:
            weights = np.broadcast_to(weights, class_indices.shape).ravel()
        counts = np.bincount(flat_indices.ravel(), weights, len(class_indices) * class_count)
        return counts.reshape(-1, class_count).astype(np.float64)

    predicted, actual, weights = inputs.predicted_class, inputs.actual_class, inputs.weights
    true_positives = (predicted == actual) * (1.0 if weights is None else weights)
    return (
        count_by_class(predicted, true_positives),
        count_by_class(predicted, weights),
        count_by_class(actual[None], weights),
    )


def _macro_average(
    inputs: MetricInputs, values: Float64Array, occurrence_counts: Float64Array
) -> Float64Array:
    """Average over the classes that occur or are predicted. An undefined value counts as 0."""
    if inputs.task == "binary":
        return values[:, 0]
    return average_defined(np.where(occurrence_counts > 0, np.nan_to_num(values), np.nan))


def compute_precision(inputs: MetricInputs) -> Float64Array:
    true_positives, predicted, actual = count_class_outcomes(inputs)
    return _macro_average(inputs, true_positives / predicted, predicted + actual)


def compute_recall(inputs: MetricInputs) -> Float64Array:
    true_positives, predicted, actual = count_class_outcomes(inputs)
    return _macro_average(inputs, true_positives / actual, predicted + actual)


def compute_f1(inputs: MetricInputs) -> Float64Array:
    true_positives, predicted, actual = count_class_outcomes(inputs)
    return _macro_average(inputs, 2 * true_positives / (predicted + actual), predicted + actual)


def compute_cost(inputs: MetricInputs) -> Float64Array:
    """Return the mean cost per row of a binary task's errors, or NaN without `inputs.costs`."""
    if inputs.costs is None:
        return np.full(len(inputs.outputs), np.nan)
    is_predicted, is_actual = inputs.is_predicted_positive, inputs.is_positive
    false_alarm_rate = inputs.average_rows(is_predicted & ~is_actual)[:, 0]
    miss_rate = inputs.average_rows(~is_predicted & is_actual)[:, 0]
    return inputs.costs.false_alarm * false_alarm_rate + inputs.costs.miss * miss_rate
