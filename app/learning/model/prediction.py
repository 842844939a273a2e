"""Predictions for new rows, with the labels and units of the training data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired

import numpy as np
from numpy.typing import NDArray

from app.config import get_settings
from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError, LimitExceededError
from app.learning.model.explanations import Explanation, ExplanationBatch
from app.learning.model.model import Model
from app.request_context import reserve_memory
from app.schemas import Note, ResponseDict, document_as
from app.tables.export import export_csv
from app.tables.formats import ColumnFormat
from app.tables.table import Column, Table
from app.tables.vocabulary import Label

RowValues = NDArray[Any] | list[Any]
"""One entry per row. Numbers stay in arrays, which orjson serializes directly."""

_BYTES_PER_OUTPUT = 48  # in arrays and as serialized text
_THRESHOLDED_TASKS = ("binary", "multilabel")


class Predictions(ResponseDict):
    """One entry per input row, in order; `null` for a blank row or a repeated header."""

    model_id: str
    predictions: Annotated[RowValues, document_as(list[Label | list[Label] | None])]
    """A value or a class per row, or a list if the model has several targets or quantiles."""
    classes: NotRequired[list[Label] | None]
    probabilities: NotRequired[Annotated[RowValues, document_as(list[list[float] | None] | None)]]
    """One column per entry of `classes`."""
    threshold: NotRequired[float | None]
    quantiles: NotRequired[list[float] | None]
    ids: NotRequired[
        Annotated[dict[str, RowValues], document_as(dict[str, list[Label | None]] | None)]
    ]
    """The values of the input's id columns."""
    explanations: NotRequired[Annotated[RowValues, document_as(list[Explanation | None] | None)]]
    """With `explain`: the contributions of each row's most influential columns."""
    warnings: list[Note]


@dataclass(frozen=True)
class PredictionBatch:
    model: Model
    values: Float64Array
    """[rows, outputs]: regression values or probabilities."""
    threshold: float
    id_columns: dict[str, Column]
    warnings: list[Note]
    input_indices: Int64Array | None
    """The index of each row in the input, if the reader skipped any input rows."""
    explanations: ExplanationBatch | None = None

    def build_response(self, model_id: str) -> Predictions:
        target = self.model.target
        response = Predictions(
            model_id=model_id,
            predictions=self._align_rows(self._decode_predictions()),
            warnings=self.warnings,
        )
        if target.classes:
            response["classes"] = target.classes
            response["probabilities"] = self._align_rows(self._compute_class_probabilities())
        if target.task in _THRESHOLDED_TASKS:
            response["threshold"] = self.threshold
        if quantiles := self.model.objective.quantiles:
            response["quantiles"] = list(quantiles)
        if self.id_columns:
            response["ids"] = {
                name: self._align_rows(column.to_list()) for name, column in self.id_columns.items()
            }
        if self.explanations:
            response["explanations"] = self._align_rows(self.explanations.build_json_rows())
        return response

    def to_csv(self) -> bytes:
        columns = self._build_prediction_columns()
        if classes := self.model.target.classes:
            columns |= _split_columns("probability", classes, self._compute_class_probabilities())
        table_format = self.model.features.table_format
        if self.explanations:
            columns |= self.explanations.build_csv_columns(len(self.values), table_format.decimal)
        id_columns = {
            f"{name} (id)" if name in columns else name: column
            for name, column in self.id_columns.items()
        }
        return export_csv(id_columns | columns, table_format, self.input_indices)

    def _build_prediction_columns(self) -> dict[str, Column | RowValues]:
        target = self.model.target
        if target.task in ("binary", "multiclass"):
            column_format = ColumnFormat(name="prediction", type="category")
            class_indices = self._compute_class_indices()
            return {"prediction": Column(column_format, class_indices, target.classes)}
        if target.classes:
            return _split_columns("prediction", target.classes, self._apply_threshold())
        if self.values.shape[1] == 1:
            return {"prediction": self.values[:, 0]}
        suffixes = self.model.objective.quantiles or target.columns
        return _split_columns("prediction", suffixes, self.values)

    def _align_rows(self, values: RowValues) -> RowValues:
        """Insert None for each input row that the reader skipped. `values` may be a prefix."""
        if self.input_indices is None:
            return values
        input_indices = self.input_indices[: len(values)]
        aligned: list[Any] = [None] * (input_indices[-1] + 1)
        value_list = values if isinstance(values, list) else values.tolist()
        for index, value in zip(input_indices.tolist(), value_list, strict=True):
            aligned[index] = value
        return aligned

    def _decode_predictions(self) -> RowValues:
        """Return the predictions in the representation of the training data's target."""
        target = self.model.target
        if target.classes is None:
            return self.values[:, 0] if self.values.shape[1] == 1 else self.values
        classes = np.array(target.classes, object)
        if target.task != "multilabel":
            labels: list[Label] = classes[self._compute_class_indices()].tolist()
            return labels
        if target.classes == target.columns:  # one indicator column per label
            return self._apply_threshold()
        return [classes[is_predicted].tolist() for is_predicted in self.values > self.threshold]

    def _compute_class_indices(self) -> NDArray[np.int32]:
        if self.model.target.task == "binary":
            return self._apply_threshold()[:, 0]
        indices: NDArray[np.int32] = self.values.argmax(axis=1).astype(np.int32)
        return indices

    def _apply_threshold(self) -> NDArray[np.int32]:
        return (self.values > self.threshold).astype(np.int32)

    def _compute_class_probabilities(self) -> Float64Array:
        """Return [rows, classes]. A binary model outputs only the positive class's probability."""
        if self.model.target.task == "binary":
            return np.concatenate([1 - self.values, self.values], axis=1)
        return self.values


def predict_table(
    model: Model, table: Table, threshold: float | None = None, thread_count: int = 1
) -> PredictionBatch:
    """Predict every row of `table`. `threshold` overrides the model's decision threshold."""
    if threshold is not None and model.target.task not in _THRESHOLDED_TASKS:
        raise InvalidInputError(
            "conflicting_fields",
            f"`threshold` requires a binary or multilabel model, but the task is "
            f"{model.target.task}. Omit it.",
        )
    check_prediction_size(model, table)
    output_bytes = _BYTES_PER_OUTPUT * model.network.layer_sizes[-1] * len(table)
    reserve_memory(model.features.estimate_block_bytes(table) + output_bytes)
    warnings = list(table.warnings)
    blocks = model.features.transform_blocks(table, warnings)
    outputs = np.concatenate([model.compute_outputs(inputs, thread_count) for inputs in blocks])
    check_finite(outputs, table)
    return PredictionBatch(
        model=model,
        values=model.objective.to_probabilities(outputs),
        threshold=model.threshold if threshold is None else threshold,
        id_columns=model.features.get_id_columns(table),
        warnings=warnings,
        input_indices=table.input_indices,
    )


def check_prediction_size(model: Model, table: Table) -> None:
    output_count = model.network.layer_sizes[-1]
    max_row_count = get_settings().max_job_bytes // (_BYTES_PER_OUTPUT * output_count)
    row_count = table.count_input_rows()
    if row_count > max_row_count:
        raise LimitExceededError(
            "too_many_predictions",
            f"{row_count:,} rows of {output_count:,} outputs would exceed TALWEG_MAX_JOB_BYTES. "
            f"Send at most {max_row_count:,} rows per request.",
        )


def check_finite(outputs: Float64Array, table: Table | None = None) -> None:
    """Raise if a row of `outputs` is not finite. `table` maps that row to its input row."""
    if np.isfinite(outputs).all():
        return
    row_index = int(np.isfinite(outputs).all(axis=1).argmin())
    if table is not None:
        row_index = table.get_input_index(row_index)
    raise InvalidInputError(
        "out_of_range",
        f"The prediction for row {row_index + 1:,} overflows: its inputs are far outside the "
        "range of the training data. Check their units.",
    )


def _split_columns(
    prefix: str, suffixes: Sequence[Label], matrix: NDArray[Any]
) -> dict[str, Column | RowValues]:
    """Return each column of `matrix` under the name `{prefix}_{suffix}`."""
    return {f"{prefix}_{suffix}": column for suffix, column in zip(suffixes, matrix.T, strict=True)}
