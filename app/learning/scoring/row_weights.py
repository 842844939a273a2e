"""Validates the sample and class weights of a loss request, and multiplies them."""

from collections.abc import Mapping, Sequence

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses.definitions import Range
from app.core.metrics import MetricInputs
from app.exceptions import InvalidInputError
from app.learning.scoring.class_weights import build_class_weights, check_class_weight_task
from app.learning.scoring.inputs import flatten_row_values
from app.learning.scoring.labels import index_classes
from app.learning.scoring.schemas import MAX_SAMPLE_WEIGHT
from app.tables.vocabulary import Label, format_label

_MIN_WEIGHT_SUM = 1e-100


def validate_weights(sample_weight: Float64Array | None, row_count: int) -> Float64Array | None:
    if sample_weight is None:
        return None
    weights = flatten_row_values(sample_weight, "sample_weight", row_count)
    Range(0, MAX_SAMPLE_WEIGHT).check_values(
        weights, "sample_weight", "a weighted loss", "Use 0 to skip a row."
    )
    return weights


def apply_class_weights(
    inputs: MetricInputs, class_weight: Mapping[str, float], classes: Sequence[Label] | None
) -> Float64Array | None:
    """Multiply `inputs.weights` by the class weights, which are returned, and check the sum."""
    class_weights = None
    if class_weight:
        class_weights = _compute_class_weights(inputs, class_weight, classes)
        weights = class_weights[inputs.actual_class]
        inputs.weights = weights if inputs.weights is None else weights * inputs.weights
    if inputs.weights is not None:
        _check_weight_sum(inputs.weights)
    return class_weights


def _check_weight_sum(weights: Float64Array) -> None:
    weight_sum = weights.sum()
    if weight_sum < _MIN_WEIGHT_SUM:
        raise InvalidInputError(
            "invalid_weights",
            f"The weights (sample_weight, class_weight, params.ignore_class) sum to "
            f"{weight_sum:g}. At least one row must have a positive weight.",
        )


def _compute_class_weights(
    inputs: MetricInputs, class_weight: Mapping[str, float], classes: Sequence[Label] | None
) -> Float64Array:
    """Return the weight of each class."""
    check_class_weight_task(inputs.task, "invalid_weights")
    class_count = inputs.class_count
    default_classes = [-1, 1] if inputs.y.min() == -1 else range(class_count)
    class_indices = index_classes(classes or default_classes)
    class_names = list(class_indices)
    aliases = {}
    if inputs.task == "binary" and not classes:
        aliases = {"false": class_names[0], "true": class_names[1]}
    weights_by_name = {}
    for key, weight in class_weight.items():
        name = format_label(key)
        weights_by_name[aliases.get(name, name)] = weight
    key_indices = [class_indices.get(name, -1) for name in weights_by_name]
    weights = np.ones(class_count)  # `classes` has one name if a vector loss has one column
    weights[: len(class_names)] = build_class_weights(
        weights_by_name, key_indices, class_names, "invalid_weights"
    )
    return weights
