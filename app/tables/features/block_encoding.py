"""Encodes one table as dense and sparse inputs, one block of rows at a time."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import CsrMatrix, Float32Array, Float64Array, Int64Array
from app.formatting import format_count, format_values
from app.schemas import Note
from app.tables.features.categorical import NO_INPUT, CategoricalFeature
from app.tables.features.date_parts import DATE_PARTS
from app.tables.features.numeric import IMPUTED, OUT_OF_RANGE, NumericEncoder, NumericFeature
from app.tables.features.text import SparseEntries, TextFeature
from app.tables.table import Column

# Numeric values are gathered in tiles of about this many cells, which fit in the CPU cache.
_TILE_CELLS = 2**17
_MIN_TILE_ROWS = 64

_MAX_RANGE_WARNINGS = 20


@dataclass
class ArraySource:
    """Numeric features that are read directly from a table's `x`."""

    x: NDArray[Any]
    column_indices: Int64Array
    """For each numeric feature, its column in `x`."""


class DenseBlockEncoder:
    """Encodes the numeric features, and records missing and extreme values across blocks."""

    def __init__(
        self,
        features: list[NumericFeature],
        encoder: NumericEncoder,
        source: dict[str, Column] | ArraySource,
    ) -> None:
        self._features = features
        self._encoder = encoder
        self._source = source
        self._anomaly_counts = encoder.create_anomaly_counts()
        self._has_anomalies = False

    def encode(self, rows: range) -> Float32Array:
        dense = np.empty((len(rows), self._encoder.column_count), np.float32)
        feature_count = len(self._features)
        tile_row_count = _TILE_CELLS // max(feature_count, 1) + _MIN_TILE_ROWS
        tile = np.empty((min(tile_row_count, len(rows)), feature_count))
        for start in range(0, len(rows), tile_row_count):
            values = tile[: len(rows) - start]
            self._gather_values(slice(rows[start], rows[start] + len(values)), values)
            if self._encoder.encode(values, dense[start:], self._anomaly_counts):
                self._has_anomalies = True
        return dense

    def _gather_values(self, rows: slice, values: Float64Array) -> None:
        """Write the unscaled features of `rows` to `values`, of shape [rows, features]."""
        source = self._source
        if isinstance(source, ArraySource):
            values[:] = source.x[rows].take(source.column_indices, axis=1)
            return
        for index, feature in enumerate(self._features):
            numbers = source[feature.column].to_numbers(rows)
            if feature.date_part:
                numbers = DATE_PARTS[feature.date_part].extract(numbers)
            values[:, index] = numbers

    def get_imputed_columns(self) -> list[str]:
        """Return the columns that had missing values in these blocks, but none in training."""
        return list(self._get_row_counts(IMPUTED))

    def _get_row_counts(self, anomaly: int) -> dict[str, int]:
        if not self._has_anomalies:
            return {}
        counts = self._anomaly_counts[anomaly]
        return {self._features[index].column: int(counts[index]) for index in counts.nonzero()[0]}

    def get_warnings(self) -> list[Note]:
        warnings = []
        if names := self.get_imputed_columns():
            detail = (
                f"Some rows have missing values in {format_values(names)}, but no training row "
                "had. They are imputed with the training median or mean."
            )
            warnings.append(Note(code="missing_values", detail=detail))
        row_counts = self._get_row_counts(OUT_OF_RANGE)
        for name, row_count in islice(row_counts.items(), _MAX_RANGE_WARNINGS):
            detail = (
                f"Column {format_values([name])} has {format_count(row_count, 'row')} with a value "
                "far outside the range of the training data, so those predictions are unreliable. "
                "Check the units, or train on rows with such values."
            )
            warnings.append(Note(code="out_of_range", detail=detail))
        return warnings


@dataclass
class SparseBlockEncoder:
    """Encodes the categorical and text features, and records unseen and missing labels."""

    categorical_features: list[CategoricalFeature]
    text_features: list[TextFeature]
    columns: dict[str, Column]
    _unseen_labels: dict[str, Counter[Any]] = field(default_factory=dict, init=False)
    _unexpectedly_missing_columns: dict[str, None] = field(default_factory=dict, init=False)

    def encode(self, rows: range) -> CsrMatrix:
        row_count = len(rows)
        row_slice = slice(rows.start, rows.stop)
        active_inputs = np.empty((row_count, len(self.categorical_features)), np.int32)
        input_offset = 0
        for index, feature in enumerate(self.categorical_features):
            column = self.columns[feature.column].take(row_slice)
            if unseen_cells := feature.encode(column, input_offset, active_inputs[:, index]):
                self._unseen_labels.setdefault(feature.column, Counter()).update(unseen_cells)
            input_offset += feature.input_count
            if not feature.has_missing_indicator and column.missing_mask.any():
                self._unexpectedly_missing_columns[feature.column] = None
        is_active = active_inputs != NO_INPUT
        indices = active_inputs[is_active]
        values = np.ones(len(indices), np.float32)
        entry_counts = is_active.sum(axis=1)

        if self.text_features:
            parts = [SparseEntries(np.repeat(np.arange(row_count), entry_counts), indices, values)]
            for text_feature in self.text_features:
                for entries in text_feature.encode(
                    self.columns[text_feature.column].take(row_slice)
                ):
                    shifted_indices = (input_offset + entries.indices).astype(np.int32)
                    parts.append(SparseEntries(entries.rows, shifted_indices, entries.values))
                input_offset += text_feature.input_count
            entry_rows, indices, values = map(np.concatenate, zip(*parts, strict=True))
            order = entry_rows.argsort(kind="stable")
            indices, values = indices[order], values[order]
            entry_counts = np.bincount(entry_rows, minlength=row_count)

        indptr = np.zeros(row_count + 1, np.int64)
        entry_counts.cumsum(out=indptr[1:])
        return CsrMatrix(indptr, indices, values, column_count=input_offset)

    def get_warnings(self) -> list[Note]:
        warnings = []
        if names := list(self._unexpectedly_missing_columns):
            detail = (
                f"Some rows have missing labels in {format_values(names)}, but no training row "
                "had. Such rows are predicted from their other columns."
            )
            warnings.append(Note(code="missing_values", detail=detail))
        for name, label_counts in self._unseen_labels.items():
            is_redacted = any(
                each.redactions for each in self.categorical_features if each.column == name
            )
            examples = "" if is_redacted else f": {format_values(label_counts)}"
            detail = (
                f"Column {format_values([name])} has {format_count(label_counts.total(), 'row')} "
                f"with a label that is not in the training data{examples}. "
                "Such rows are predicted from their other columns."
            )
            warnings.append(Note(code="unseen_category", detail=detail))
        return warnings
