"""Finds and describes the rows that contribute most to a loss."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.core.metrics import MetricInputs
from app.learning.scoring.row_mapping import RowMapping
from app.learning.scoring.schemas import WorstRow
from app.tables.vocabulary import Label

_BLOCK_SIZE = 256


def list_worst_rows(
    inputs: MetricInputs,
    losses: Float64Array,
    contributions: Float64Array,
    total_contribution: float,
    max_count: int,
    classes: Sequence[Label] | None,
    row_mapping: RowMapping | None,
) -> list[WorstRow]:
    """Return up to `max_count` rows of positive weight, by descending contribution."""
    if max_count == 0:
        return []
    indices, weights = _find_top_indices(contributions, max_count), inputs.weights
    if weights is not None:
        indices = indices[weights[indices] > 0]
    input_indices = indices if row_mapping is None else row_mapping.input_indices[indices]
    labels = convert_rows_to_json(inputs.y[indices])
    if inputs.task in ("binary", "multiclass") and inputs.y.shape[1] == 1:
        labels = [_decode_class(label, classes) for label in labels]
    columns = zip(
        input_indices.tolist(),
        losses[indices].tolist(),
        (contributions[indices] / (total_contribution or 1.0)).tolist(),
        labels,
        convert_rows_to_json(inputs.outputs[0, indices]),
        strict=True,
    )
    rows: list[WorstRow] = [
        {"index": index, "loss": loss, "share": fraction, "y_true": y_true, "y_pred": y_pred}
        for index, loss, fraction, y_true, y_pred in columns
    ]
    if weights is not None:
        for row, weight in zip(rows, weights[indices].tolist(), strict=True):
            row["weight"] = weight
    return rows


def convert_rows_to_json(matrix: Float64Array) -> list[Any]:
    """Return a list of floats if `matrix` has one column, and otherwise a list of lists."""
    rows: list[Any] = (matrix[:, 0] if matrix.shape[1] == 1 else matrix).tolist()
    return rows


def _decode_class(label: float, classes: Sequence[Label] | None) -> Label:
    if not label.is_integer():  # a soft label
        return label
    # For a vector loss with one column, `classes` has one name but the labels may be 0 and 1.
    return classes[int(label)] if classes and label < len(classes) else int(label)


def _find_top_indices(values: Float64Array, count: int) -> Int64Array:
    """Return the first `count` indices of a stable descending argsort, without a full sort.

    The top values lie in the `count` blocks with the largest maxima.
    """
    if len(values) <= _BLOCK_SIZE * count:
        return np.argsort(-values, kind="stable")[:count]
    block_maxima = np.maximum.reduceat(values, np.arange(0, len(values), _BLOCK_SIZE))
    top_blocks = _find_top_indices(block_maxima, count)
    candidates = (np.sort(top_blocks)[:, None] * _BLOCK_SIZE + np.arange(_BLOCK_SIZE)).ravel()
    candidates = candidates[candidates < len(values)]
    candidates = candidates[values[candidates] >= block_maxima[top_blocks[-1]]]
    indices: Int64Array = candidates[np.argsort(-values[candidates], kind="stable")[:count]]
    return indices
