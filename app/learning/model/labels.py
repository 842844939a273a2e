"""A table's encoded targets and row weights."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.learning.schemas.request import JobRequest
from app.learning.scoring.class_weights import build_class_weights, check_class_weight_task
from app.tables.table import Table
from app.tables.target import Target
from app.tables.vocabulary import Vocabulary

_INVALID_WEIGHT_CODE = "invalid_weight"
_MAX_SAMPLE_WEIGHT = 1e30


@dataclass(frozen=True)
class Labels:
    y: Float64Array
    """[rows, targets]; NaN for a missing target."""
    weights: Float64Array | None
    """[rows]: the sample weight times the class weight."""

    def get_usable_rows(self) -> Int64Array:
        """Return the indices of the rows that have every target and a positive weight."""
        is_usable = ~np.isnan(self.y).any(axis=1)
        if self.weights is not None:
            is_usable &= self.weights > 0
        return np.flatnonzero(is_usable)

    def count_minority_class(self, rows: Int64Array) -> int:
        """Return how many of `rows` belong to the less frequent class of a binary task."""
        positive_count = int(self.y[rows, 0].sum())
        return min(positive_count, len(rows) - positive_count)

    def take(self, rows: Int64Array) -> Labels:
        return Labels(self.y[rows], None if self.weights is None else self.weights[rows])


def read_labels(table: Table, target: Target, request: JobRequest) -> Labels:
    """Encode the targets, and apply `request.sample_weight` and explicit class weights."""
    y = target.encode(table)
    weights = None
    if request.sample_weight is not None:
        weights = _read_sample_weights(table, request.sample_weight)
    if isinstance(request.class_weight, dict):
        class_weights = resolve_class_weights(target, request.class_weight)
        row_weights = class_weights[np.nan_to_num(y[:, 0]).astype(int)]
        weights = row_weights if weights is None else weights * row_weights
    return Labels(y, weights)


def compute_balanced_class_weights(table: Table, target: Target) -> dict[str, float]:
    """Return the `class_weight` that gives every class the same total weight."""
    check_class_weight_task(target.task, _INVALID_WEIGHT_CODE)
    class_names = _format_class_names(target)
    y = target.encode(table)
    counts = np.bincount(y[~np.isnan(y)].astype(int), minlength=len(class_names))
    weights = counts.sum() / len(class_names) / np.maximum(counts, 1)
    return dict(zip(class_names, weights.tolist(), strict=True))


def _read_sample_weights(table: Table, column_name: str) -> Float64Array:
    column = table.get_column(column_name)
    weights = np.asarray(column.values, float)
    is_valid = (weights >= 0) & (weights < _MAX_SAMPLE_WEIGHT) & (column.type == "number")
    if is_valid.all() and weights.any():
        return weights
    row_index = int(is_valid.argmin())
    value = format_values(column.take(slice(row_index, row_index + 1)).to_list())
    raise InvalidInputError(
        _INVALID_WEIGHT_CODE,
        f"The sample_weight column {format_values([column_name])} has {value} in row "
        f"{column.get_row_number(row_index):,}. Every weight must be a number of at least 0, "
        "and at least one must be positive.",
    )


def resolve_class_weights(target: Target, class_weight: dict[str, float]) -> Float64Array:
    """Return the weight of each class. Keys match classes as the cells of a table do."""
    check_class_weight_task(target.task, _INVALID_WEIGHT_CODE)
    class_names = _format_class_names(target)
    vocabulary = Vocabulary({name: index for index, name in enumerate(class_names)})
    class_indices = list(vocabulary.get_codes(class_weight))
    return build_class_weights(class_weight, class_indices, class_names, _INVALID_WEIGHT_CODE)


def _format_class_names(target: Target) -> list[str]:
    """Return the classes as the keys of a JSON object."""
    return [
        str(label).lower() if isinstance(label, bool) else str(label)
        for label in target.classes or ()
    ]
