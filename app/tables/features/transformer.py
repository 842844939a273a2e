"""The fitted feature transformer, which converts a table to network inputs."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from app.core.arrays import Int64Array, NetworkInputs
from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.request_context import raise_if_cancelled
from app.schemas import FailFastList, Note, StoredSchema, stored_as
from app.tables.features import tokenizer
from app.tables.features.block_encoding import ArraySource, DenseBlockEncoder, SparseBlockEncoder
from app.tables.features.blocks import concatenate_sparse_rows, split_by_count, split_by_size
from app.tables.features.categorical import CategoricalFeature
from app.tables.features.column_matching import select_required_columns
from app.tables.features.numeric import NumericEncoder, NumericFeature
from app.tables.features.text import TextFeature
from app.tables.formats import NUMERIC_TYPES, TableFormat
from app.tables.table import Column, Table

FeatureMode = Literal["raw", "standard", "auto"]
type Feature = NumericFeature | CategoricalFeature | TextFeature

_MAX_BLOCK_ROWS = 2**15
_MAX_BLOCK_BYTES = 2**24

# The working memory of encoding.
_DENSE_VALUE_BYTES = 4
_SPARSE_ENTRY_BYTES = 16  # an index and a value, each held twice
_SPARSE_ROW_BYTES = 24
_TEXT_ROW_BYTES = 32
_MAX_TEXT_CELL_BYTES = 2**19


class FeatureTransformer(StoredSchema):
    """The features of a model. `get_source_columns` defines the order of their inputs."""

    mode: FeatureMode
    table_format: Annotated[TableFormat, stored_as("conventions")]
    numeric_features: Annotated[FailFastList[NumericFeature], stored_as("numbers")] = []
    soft_clip_limit: Annotated[Annotated[float, Field(ge=1)] | None, stored_as("soft_limit")] = None
    """The asymptote L of soft clipping, which maps a scaled value z to z / sqrt(1 + (z / L)²)."""
    categorical_features: Annotated[FailFastList[CategoricalFeature], stored_as("categories")] = []
    text_features: Annotated[FailFastList[TextFeature], stored_as("texts")] = []

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        """Validate an imported model file, since the kernels do not check array bounds."""
        features: list[Feature] = [
            *self.numeric_features,
            *self.categorical_features,
            *self.text_features,
        ]
        names = {feature.column for feature in features}
        formats = self.table_format.column_formats
        if not names or names != set(self.required_columns):
            raise ValueError("The features must read exactly the columns in `conventions.needed`")
        if not names <= set(self.table_format.input_columns):
            raise ValueError("A feature reads a column that is unknown or excluded")
        if len(names) < len(self.required_columns) or len(formats) < len(self.table_format.columns):
            raise ValueError("`conventions` has a duplicate column")
        numeric_formats = (formats[feature.column] for feature in self.numeric_features)
        if any(column_format.type not in NUMERIC_TYPES for column_format in numeric_formats):
            raise ValueError("A numeric feature must read a number, boolean, date or time column")
        return self

    @property
    def required_columns(self) -> list[str]:
        """The columns that the features read, in the order of the training table."""
        return self.table_format.required_columns

    @property
    def input_count(self) -> int:
        """The size of the network's input layer, in which each bin is one input."""
        bin_counts = self._numeric_encoder.bin_counts
        unbinned_count = self._numeric_encoder.column_count - len(bin_counts)
        return unbinned_count + int(bin_counts.sum()) + self.sparse_input_count

    @cached_property
    def sparse_input_count(self) -> int:
        categorical_count = sum(feature.input_count for feature in self.categorical_features)
        return categorical_count + sum(feature.input_count for feature in self.text_features)

    @cached_property
    def block_row_count(self) -> int:
        """The maximum number of rows in a block. Blocks with long texts have fewer."""
        return max(1, min(_MAX_BLOCK_ROWS, _MAX_BLOCK_BYTES // self._row_bytes))

    @cached_property
    def _row_bytes(self) -> int:
        """The working memory of encoding one row, excluding its text features."""
        size_bytes = _DENSE_VALUE_BYTES * self._numeric_encoder.column_count
        if self.sparse_input_count:
            size_bytes += _SPARSE_ROW_BYTES + _SPARSE_ENTRY_BYTES * len(self.categorical_features)
        return size_bytes

    @cached_property
    def _numeric_encoder(self) -> NumericEncoder:
        return NumericEncoder(self.numeric_features, self.soft_clip_limit)

    @cached_property
    def _id_column_names(self) -> list[str]:
        return [column.name for column in self.table_format.columns if column.type == "id"]

    @cached_property
    def _x_indices_by_column_count(self) -> dict[int, Int64Array]:
        """For each accepted width of `x`, the column index of each numeric feature.

        Empty unless all required columns have the type `number`.
        """
        formats = self.table_format.column_formats
        if any(formats[name].type != "number" for name in self.required_columns):
            return {}
        x_indices = {}
        for names in reversed(self.table_format.positional_layouts):  # the preferred one overwrites
            indices_by_name = {name: index for index, name in enumerate(names)}
            indices = [indices_by_name[feature.column] for feature in self.numeric_features]
            x_indices[len(names)] = np.array(indices)
        return x_indices

    def hash_email_labels(self) -> FeatureTransformer:
        """Return a transformer with the same inputs, which stores no email address."""
        features = [feature.hash_email_labels() for feature in self.categorical_features]
        if features == self.categorical_features:
            return self
        fields = {name: getattr(self, name) for name in FeatureTransformer.model_fields}
        return self.model_validate(fields | {"categorical_features": features})

    def get_source_columns(self) -> list[str]:
        """Return the name of the source column of each network input."""
        numeric = self.numeric_features
        names = [feature.column for feature in numeric]
        names += [feature.column for feature in numeric if feature.has_missing_indicator]
        for feature in numeric:
            names += [feature.column] * feature.bin_count
        for categorical_feature in self.categorical_features:
            names += [categorical_feature.column] * categorical_feature.input_count
        for text_feature in self.text_features:
            names += [text_feature.column] * text_feature.input_count
        return names

    def get_id_columns(self, table: Table) -> dict[str, Column]:
        """Return the id columns of `table`, which are echoed with its predictions."""
        columns = table.named_columns
        return {name: columns[name] for name in self._id_column_names if name in columns}

    def estimate_block_bytes(self, table: Table) -> int:
        """Return an upper bound on the working memory of `transform_blocks`."""
        row_count = len(table)
        size_bytes = min(row_count, self.block_row_count) * self._row_bytes
        if self.text_features:
            max_text_bytes = row_count * len(self.text_features) * _MAX_TEXT_CELL_BYTES
            size_bytes += min(_MAX_BLOCK_BYTES, max_text_bytes) + _TEXT_ROW_BYTES * row_count
        return 2 * size_bytes  # the caller holds one block while the next is encoded

    def estimate_transform_bytes(self, table: Table) -> int:
        """Return an estimate of the peak memory of `transform`."""
        size_bytes = len(table) * self._row_bytes
        if self.text_features:
            columns = select_required_columns(table, self.table_format)
            for feature in self.text_features:
                entry_count = feature.estimate_entry_count(columns[feature.column])
                size_bytes += _SPARSE_ENTRY_BYTES * entry_count
        return size_bytes

    def transform(self, table: Table) -> tuple[NetworkInputs, list[Note]]:
        """Return the inputs of all rows of `table`, and the warnings."""
        warnings: list[Note] = []
        [inputs] = self.transform_blocks(table, warnings, max(len(table), 1))
        return inputs, warnings

    def transform_blocks(
        self, table: Table, warnings: list[Note], block_row_count: int | None = None
    ) -> Iterator[NetworkInputs]:
        """Yield the inputs in blocks of `block_row_count` rows, or by default of bounded memory.

        After the last block, appends the warnings for the whole table to `warnings`.
        """
        array_source = self._get_array_source(table)
        columns = {} if array_source else select_required_columns(table, self.table_format)
        dense_encoder = DenseBlockEncoder(
            self.numeric_features, self._numeric_encoder, array_source or columns
        )
        sparse_encoder = SparseBlockEncoder(self.categorical_features, self.text_features, columns)
        all_rows = range(len(table))
        if block_row_count:
            blocks = iter(split_by_count(all_rows, block_row_count))
        else:
            blocks = self._split_by_memory(all_rows, columns)
        for rows in blocks:
            raise_if_cancelled()
            dense = dense_encoder.encode(rows)
            if self.mode == "raw" and (imputed_names := dense_encoder.get_imputed_columns()):
                column = select_required_columns(table, self.table_format)[imputed_names[0]]
                raise create_raw_missing_value_error(column)
            sparse = None
            if self.sparse_input_count:
                parts = self._split_by_memory(rows, columns) if block_row_count else [rows]
                sparse = concatenate_sparse_rows([sparse_encoder.encode(part) for part in parts])
            yield NetworkInputs(dense, self._numeric_encoder.bin_counts, sparse)
        warnings += dense_encoder.get_warnings() + sparse_encoder.get_warnings()

    def _get_array_source(self, table: Table) -> ArraySource | None:
        """Return `table.x` as the source of all features, which avoids creating its columns."""
        if table.x is None:
            return None
        column_indices = self._x_indices_by_column_count.get(table.x.shape[1])
        return None if column_indices is None else ArraySource(table.x, column_indices)

    def _split_by_memory(self, rows: range, columns: dict[str, Column]) -> Iterator[range]:
        for block in split_by_count(rows, self.block_row_count):
            if not self.text_features or tokenizer.is_single_block(len(block)):
                yield block
                continue
            row_slice = slice(block.start, block.stop)
            text_lengths = [
                tokenizer.get_text_lengths(columns[feature.column].take(row_slice))
                for feature in self.text_features
            ]
            row_bytes = tokenizer.BYTES_PER_CHARACTER * np.sum(text_lengths, axis=0)
            for part in split_by_size(row_bytes, _MAX_BLOCK_BYTES):
                yield block[part.start : part.stop]


def create_raw_missing_value_error(column: Column) -> InvalidInputError:
    row_number = column.get_row_number(int(column.missing_mask.argmax()))
    return InvalidInputError(
        "missing_value",
        f"Column {format_values([column.name])} has a missing value in row {row_number:,}, and "
        "'raw' features do not impute. Add the value, or set `features` to 'standard' or 'auto'.",
    )
