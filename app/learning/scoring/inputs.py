"""The arrays of a loss request, and the removal of the rows that have no label."""

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import BoolArray, Float64Array
from app.exceptions import InvalidInputError
from app.learning.scoring.labels import EncodedLabels, LabelArray
from app.learning.scoring.row_mapping import RowMapping
from app.schemas import Note

GroupBy = LabelArray | dict[str, LabelArray]

SKIP_UNLABELLED_HINT = "To skip rows that have no label yet, set skip_unlabelled to true."


@dataclass
class LossInputs:
    """Finite, non-empty arrays, each [rows] or [rows, columns]."""

    y_true: LabelArray
    y_pred: LabelArray
    """Only `zero_one` takes labels, here and in `y_reference`."""
    sample_weight: Float64Array | None = None
    group_by: GroupBy | None = None
    y_reference: LabelArray | None = None
    cluster_by: GroupBy | None = None
    warnings: list[Note] = field(default_factory=list)
    row_mapping: RowMapping | None = None
    """Set if blank or unlabelled rows were skipped."""
    pending_count: int = 0
    """The number of rows that were skipped because they have no label."""


def check_has_labels(is_labelled: BoolArray) -> None:
    if not is_labelled.any():
        raise InvalidInputError(
            "no_labels",
            f"y_true has no label in any of its {len(is_labelled):,} rows. Send at least one.",
        )


def select_labelled_rows(inputs: LossInputs, is_labelled: BoolArray) -> LossInputs:
    """Remove the unlabelled rows from the arrays other than `y_true`, which already lacks them."""
    check_has_labels(is_labelled)
    row_count, indices = len(is_labelled), np.flatnonzero(is_labelled)

    def select_rows(name: str, values: GroupBy) -> GroupBy:
        if isinstance(values, dict):
            return {key: select_array(f"{name}.{key[:60]}", array) for key, array in values.items()}
        return select_array(name, values)

    def select_array(name: str, values: LabelArray) -> LabelArray:
        if len(values) != row_count:
            raise InvalidInputError(
                "shape_mismatch",
                f"{name} has {len(values):,} rows, but y_true has {row_count:,}, including nulls. "
                "Send one value for each row.",
            )
        return values.take_rows(indices) if isinstance(values, EncodedLabels) else values[indices]

    selected = replace(
        inputs, row_mapping=RowMapping(indices, row_count), pending_count=row_count - len(indices)
    )
    for name in ("y_pred", "sample_weight", "group_by", "y_reference", "cluster_by"):
        if (values := getattr(inputs, name)) is not None:
            setattr(selected, name, select_rows(name, values))
    return selected


def flatten_row_values[T: np.generic](values: NDArray[T], name: str, row_count: int) -> NDArray[T]:
    """Return `values`, which must be [row_count] or [row_count, 1], as [row_count]."""
    if values.size != row_count or len(values) != row_count:
        raise InvalidInputError(
            "shape_mismatch",
            f"{name} has the shape {values.shape}, but y_pred has {row_count:,} rows. "
            "Send one value for each row.",
        )
    return values.reshape(row_count)
