"""The fitted target: its columns, task and classes, and the encoding of a table's labels."""

from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from app.core.arrays import Float64Array, Int64Array
from app.core.losses.definitions import Task
from app.exceptions import InvalidInputError
from app.formatting import format_count, format_values
from app.request_context import reserve_memory
from app.schemas import FailFastList, Schema
from app.tables.size_limits import check_job_bytes
from app.tables.table import Column, Table
from app.tables.target_columns import build_target_matrix, select_target_columns, split_tags
from app.tables.vocabulary import (
    BOOLEAN_LITERALS,
    MISSING_CODE,
    UNKNOWN_CODE,
    Label,
    Vocabulary,
    normalize_label,
)

_TAG_MATRIX_COPIES = 3  # the encoded matrix, and the two copies that job planning makes


class Target(Schema):
    columns: Annotated[FailFastList[str], Field(min_length=1)]
    task: Task
    classes: FailFastList[Label] | None = None
    """The class labels in output order. For a binary task: the negative, then the positive."""

    @model_validator(mode="after")
    def _check_class_count(self) -> Self:
        class_count = len(self.classes or ())
        is_valid_by_task = {
            "regression": class_count == 0,
            "binary": class_count == 2,
            "multiclass": class_count >= 2,
            "multilabel": class_count >= 1,
        }
        if not is_valid_by_task[self.task]:
            raise ValueError(f"A {self.task} target cannot have {class_count} classes")
        return self

    @property
    def output_count(self) -> int:
        return 1 if self.task == "binary" else len(self.classes or self.columns)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return build_class_vocabulary(self.classes or [])

    def get_labelled_rows(self, table: Table) -> Int64Array:
        """Return the indices of the rows in which no target value is missing."""
        return np.flatnonzero(~np.isnan(self.encode(table)).any(axis=1))

    def encode(self, table: Table) -> Float64Array:
        """Return the targets of `table`, with NaN for missing values.

        Regression: values, [rows, outputs]. Binary and multiclass: class indices, [rows, 1].
        Multilabel: 0 or 1, [rows, classes].
        """
        columns = select_target_columns(table, self.columns if table.y is None else None)
        if self.task in ("binary", "multiclass"):
            if len(columns) == 1:
                return self._encode_labels(columns[0])[:, None]
            return self._encode_one_hot(columns)[:, None]
        if self.task == "multilabel" and len(self.columns) == 1 and self.classes != self.columns:
            return self._encode_tags(columns[0])
        if len(columns) != len(self.columns):
            raise InvalidInputError(
                "shape_mismatch",
                f"`y` has {format_count(len(columns), 'column')}, but the model has "
                f"{format_count(self.output_count, 'output')}.",
            )
        return build_target_matrix(columns, "number" if self.task == "regression" else "boolean")

    def _encode_labels(self, column: Column) -> Float64Array:
        codes, labels = column.get_codes()
        class_indices = np.array([*self._vocabulary.get_codes(labels), MISSING_CODE])[codes]
        is_unknown = class_indices == UNKNOWN_CODE
        if is_unknown.any():
            row_index = int(is_unknown.argmax())
            raise self._create_unknown_class_error(column, labels[codes[row_index]], row_index)
        return np.where(class_indices == MISSING_CODE, np.nan, class_indices)

    def _encode_one_hot(self, columns: list[Column]) -> Float64Array:
        one_hot = build_target_matrix(columns, "boolean")
        row_sums = one_hot.sum(axis=1)
        invalid_rows = np.flatnonzero((row_sums != 1) & ~np.isnan(row_sums))
        if len(invalid_rows):
            row_number = columns[0].get_row_number(invalid_rows[0])
            cause = f"row {row_number:,} has {row_sums[invalid_rows[0]]:g} ones"
        elif len(columns) != len(self.classes or ()):
            cause = f"it has {len(columns)} columns"
        else:
            return np.where(np.isnan(row_sums), np.nan, one_hot.argmax(axis=1))
        raise InvalidInputError(
            "invalid_target",
            f"A {self.task} target in several columns must be one-hot, with a column for each "
            f"class, but {cause}. If a row may have several labels, set `task` to 'multilabel'.",
        )

    def _encode_tags(self, column: Column) -> Float64Array:
        codes, labels = column.factorize()
        peak_bytes = 8 * self.output_count * (len(labels) + _TAG_MATRIX_COPIES * len(codes))
        check_job_bytes(peak_bytes)
        reserve_memory(peak_bytes)
        multi_hot_by_code = np.zeros((len(labels) + 1, self.output_count))
        multi_hot_by_code[MISSING_CODE] = np.nan
        for code, label in enumerate(labels):
            for tag in split_tags(label):
                [class_index] = self._vocabulary.get_codes([tag])
                if class_index < 0:
                    row_index = int(np.argmax(codes == code))
                    raise self._create_unknown_class_error(column, tag, row_index)
                multi_hot_by_code[code, class_index] = 1
        return multi_hot_by_code[codes]

    def _create_unknown_class_error(
        self, column: Column, label: Label, row_index: int
    ) -> InvalidInputError:
        return InvalidInputError(
            "unknown_class",
            f"Column {format_values([column.name])} has {format_values([label])} in row "
            f"{column.get_row_number(row_index):,}, but the classes are "
            f"{format_values(self.classes or (), 10)}. Remove such rows, or train on data that "
            "includes this class.",
        )


def build_class_vocabulary(classes: list[Label]) -> Vocabulary:
    """Map labels to class indices. If the classes are false and true, any boolean literal maps."""
    class_indices: dict[Any, int] = {label: index for index, label in enumerate(classes)}
    booleans = [BOOLEAN_LITERALS.get(normalize_label(label)) for label in classes]
    if booleans in ([0, 1], [1, 0]):
        synonyms = {literal: booleans.index(value) for literal, value in BOOLEAN_LITERALS.items()}
        class_indices = synonyms | class_indices
    return Vocabulary(class_indices)
