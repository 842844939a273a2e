"""Converts the columns of a table, or named arrays, to the arrays of a loss request."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from app.core.arrays import BoolArray, Float64Array, Int64Array
from app.core.losses.definitions import locate_first_true
from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.learning.scoring import EncodedLabels
from app.learning.scoring.date_groups import DateLabels, bucket_date_column, bucket_labels
from app.learning.scoring.labels import LabelArray, convert_to_numbers, encode_labels
from app.tables.date_buckets import Frequency
from app.tables.size_limits import check_column_count, check_unpacked_size
from app.tables.table import Column, Table

type NamedArrays = dict[str, NDArray[Any]]
type FileContent = Table | NamedArrays

MAX_NAME_LENGTH = 60
_FLOAT64_BYTES = 8


def find_labelled_rows(content: FileContent, label_names: list[str]) -> BoolArray:
    """Mask the rows that have any label. Raise for a cell that failed to parse."""
    if not isinstance(content, Table):
        _check_lengths(content, label_names)
        return reduce(np.logical_or, (_find_values(content[name], name) for name in label_names))
    columns = [content.columns[name] for name in label_names]
    for column in columns:
        if column.format.unreadable:
            raise InvalidInputError(
                "invalid_number",
                f"Column {format_values([column.name])} has "
                f"{format_values(column.format.unreadable)}, which is neither a label nor blank. "
                "Correct or clear such cells, or list them in the option `missing`.",
            )
    return reduce(np.logical_or, (~column.missing_mask for column in columns))


def take_rows(content: FileContent, names: list[str], indices: Int64Array) -> FileContent:
    """Return these rows of the columns `names`."""
    if not isinstance(content, Table):
        _check_lengths(content, names)
        return {name: content[name][indices] for name in names}
    return replace(
        content,
        named_columns={name: content.columns[name].take(indices) for name in names},
        x=None,
        y=None,
        input_indices=indices if content.input_indices is None else content.input_indices[indices],
    )


def stack_numbers(content: FileContent, names: list[str], hint: str = "") -> Float64Array:
    """`hint` ends the error for a text value."""
    # A column may be selected many times, and its values become float64 whatever their dtype.
    if isinstance(content, Table):
        value_count = len(content) * len(names)
    else:
        value_count = sum(content[name].size for name in names)
    check_unpacked_size(_FLOAT64_BYTES * value_count)
    fix = f"Correct that row, or select another column. {hint}".strip()
    columns = [
        convert_to_numbers(get_values(content, name), name[:MAX_NAME_LENGTH], fix) for name in names
    ]
    _check_lengths(dict(zip(names, columns, strict=True)), names)
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def get_values(
    content: FileContent, name: str, has_classes: bool = False, missing_hint: str = ""
) -> LabelArray:
    """Return numbers or encoded labels. Booleans are labels with `has_classes`, else 0 and 1."""
    if not isinstance(content, Table):
        return _convert_array(content[name], name)
    column = content.columns[name]
    _check_column(column, content, missing_hint)
    if column.labels is None or (column.type == "boolean" and not has_classes):
        return column.to_numbers()
    return EncodedLabels(*column.factorize())


def get_groups(content: FileContent, name: str) -> LabelArray:
    if not isinstance(content, Table):
        return _convert_array(content[name], name)
    codes, labels = content.columns[name].factorize()
    return EncodedLabels(codes + 1, [None, *labels])  # Missing values, code -1, form one group.


def get_clusters(content: FileContent, name: str) -> LabelArray:
    """Like `get_groups`, but without labels, because most rows may have distinct values."""
    if not isinstance(content, Table):
        return _convert_array(content[name], name)
    column = content.columns[name]
    if column.labels is None and not column.missing_mask.any():
        return column.values.astype(np.float64, copy=False)
    if isinstance(column.labels, list):
        return get_groups(content, name)
    ranks = column.to_series().rank("dense").fill_null(0)
    return ranks.cast(pl.Float64).to_numpy()


def get_date_buckets(
    content: FileContent, name: str, frequency: Frequency, time_zone_name: str
) -> DateLabels:
    if isinstance(content, Table) and content.columns[name].type == "date":
        return bucket_date_column(content.columns[name], frequency, time_zone_name)
    return bucket_labels(get_groups(content, name), name, frequency, time_zone_name)


def _check_column(column: Column, table: Table, missing_hint: str) -> None:
    quoted_name = format_values([column.name])
    if column.is_temporal:
        raise InvalidInputError(
            "invalid_number",
            f"Column {quoted_name} has the type {column.type}. Select a numeric column.",
        )
    missing_mask = column.missing_mask
    if missing_mask.any():
        index = table.get_input_index(int(missing_mask.argmax()))
        sentences = [
            f"Column {quoted_name} is missing or invalid in row {index + 1:,} (index {index}).",
            *(warning.detail for warning in table.warnings if quoted_name in warning.detail),
            f"Correct or remove the row. {missing_hint}".strip(),
        ]
        raise InvalidInputError("invalid_number", " ".join(sentences))


def _check_array(array: NDArray[Any], name: str) -> None:
    if array.ndim not in (1, 2) or array.size == 0 or array.dtype.kind not in "biufUS":
        raise InvalidInputError(
            "invalid_array",
            f"The array {format_values([name])} must hold numbers or strings of shape (rows,) or "
            f"(rows, columns), got {array.dtype} of shape {array.shape}.",
        )
    check_column_count(array.size // len(array))
    check_unpacked_size(max(array.itemsize, _FLOAT64_BYTES) * array.size)


def _convert_array(array: NDArray[Any], name: str) -> LabelArray:
    _check_array(array, name)
    if array.dtype.kind in "US":
        encoded = encode_labels(array)
        return EncodedLabels(encoded.codes, [_decode_label(label) for label in encoded.labels])
    numbers = array.astype(np.float64, copy=False)
    finite_mask = np.isfinite(numbers)
    if not finite_mask.all():
        location, index = locate_first_true(name[:MAX_NAME_LENGTH], ~finite_mask)
        raise InvalidInputError(
            "invalid_number",
            f"{location} is {numbers[index]}, but must be a finite number. Correct or remove the "
            "row.",
        )
    return numbers


def _decode_label(label: Any) -> str:
    """Return valid Unicode. NumPy strings can hold arbitrary bytes or lone surrogates."""
    encoded = label if isinstance(label, bytes) else label.encode(errors="replace")
    return encoded.decode(errors="replace")


def _find_values(array: NDArray[Any], name: str) -> BoolArray:
    """Mask the rows that are not entirely NaN or empty strings."""
    _check_array(array, name)
    is_present = np.strings.str_len(array) > 0 if array.dtype.kind in "US" else ~np.isnan(array)
    has_value: BoolArray = is_present.reshape(len(array), -1).any(axis=1)
    return has_value


def _check_lengths(arrays: NamedArrays, names: list[str]) -> None:
    if len({arrays[name].shape[:1] for name in names}) > 1:
        raise InvalidInputError(
            "shape_mismatch", f"The arrays {format_values(names)} must have the same length."
        )
