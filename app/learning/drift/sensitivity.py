"""Estimates, without labels, how much a model's predictions depend on each column."""

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.learning.drift.predictions import take_with_training_dates
from app.learning.evaluation.importance import permute_inputs
from app.learning.model.model import Model
from app.request_context import current_request, raise_if_cancelled, reserve_memory
from app.tables.table import Column, sample_rows

_MIN_SAMPLE_ROWS = 64
_MAX_SAMPLE_ROWS = 500
_INPUT_COPY_COUNT = 4  # the cells, the inputs, their permuted copy and its sort keys
# A model with more columns is measured in groups of columns, and the largest effects are bisected.
_MAX_UNGROUPED_COLUMNS = 64
_INITIAL_GROUP_COUNT = 16
_BISECTION_COUNT = 16


def measure_sensitivity(
    model: Model, columns: dict[str, Column], rows: Int64Array, thread_count: int
) -> dict[str, float]:
    """Return each column's total Sobol index: the fraction of prediction variance that involves it.

    This is Jansen's estimator, averaged over the outputs of a regression. On a large table it costs
    at most one prediction for every two of the training `rows`.
    """
    features, column_count = model.features, len(columns)
    sample_size = len(rows) // (2 * min(column_count, _MAX_UNGROUPED_COLUMNS))
    rows = sample_rows(rows, min(max(sample_size, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS))
    table = take_with_training_dates(features, columns, rows)
    if current_request.get():  # a job reserves nothing, and so skips the estimate
        reserve_memory(_INPUT_COPY_COUNT * features.estimate_transform_bytes(table))
    inputs, _ = features.transform(table)
    column_indices = {name: index for index, name in enumerate(columns)}
    source_indices = np.array([column_indices[name] for name in features.get_source_columns()])
    permutation = np.random.default_rng(0).permutation(len(rows))

    def predict_permuted(group: range) -> Float64Array:
        raise_if_cancelled()
        is_permuted = (group.start <= source_indices) & (source_indices < group.stop)
        outputs = model.compute_outputs(
            permute_inputs(inputs, is_permuted, permutation), thread_count
        )
        return np.nan_to_num(model.objective.to_probabilities(outputs), posinf=0, neginf=0)

    predictions = predict_permuted(range(0))
    # The targets of a regression have their own units, but probabilities are comparable.
    variances = predictions.var(axis=0)
    if model.target.task != "regression":
        variances = np.full_like(variances, variances.mean())
    weights = np.divide(0.5, variances, out=np.zeros_like(variances), where=variances > 1e-300)

    def measure_effect(group: range) -> float:
        return float(np.mean(np.square(predict_permuted(group) - predictions) * weights))

    group_count = column_count if column_count <= _MAX_UNGROUPED_COLUMNS else _INITIAL_GROUP_COUNT
    effects = {
        group: measure_effect(group) for group in _split_range(range(column_count), group_count)
    }
    for _ in range(_BISECTION_COUNT):
        if divisible_groups := [group for group in effects if len(group) > 1]:
            largest = max(divisible_groups, key=effects.__getitem__)
            del effects[largest]
            effects |= {half: measure_effect(half) for half in _split_range(largest, 2)}
    names = list(columns)
    return {
        names[index]: float(f"{min(effect / len(group), 1):.3g}")
        for group, effect in effects.items()
        for index in group
    }


def _split_range(indices: range, part_count: int) -> list[range]:
    size = len(indices)
    return [
        indices[size * part // part_count : size * (part + 1) // part_count]
        for part in range(part_count)
    ]
