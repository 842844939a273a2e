"""Selects a table's target columns, and converts their cells to numbers or tags."""

import re
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Float64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.tables.formats import ColumnFormat
from app.tables.inference.column_types import cast_column
from app.tables.table import Column, Table
from app.tables.vocabulary import MISSING_CODE, MISSING_VALUE_MARKERS, Label, normalize_label

_TAG_SEPARATOR_PATTERN = re.compile("[,;|]")


def select_target_columns(table: Table, names: list[str] | None) -> list[Column]:
    """Return the columns called `names`, which default to the columns of `table.y`."""
    if table.y is not None and names in (None, _generate_y_names(table.y)):
        return convert_y_to_columns(table.y)
    if names is not None:
        return [table.get_column(name) for name in names]
    if table.x is not None:
        raise InvalidInputError("no_target", "The arrays have no `y`. Send it together with `x`.")
    raise InvalidInputError(
        "no_target",
        f"Set `target` to the column to predict: one of {format_values(table.columns, 30)}.",
    )


def convert_y_to_columns(y: NDArray[Any]) -> list[Column]:
    """Return a column for each target of `y`, whose shape is [rows, targets]."""
    return [
        _convert_array_to_column(name, values)
        for name, values in zip(_generate_y_names(y), y.T, strict=True)
    ]


def _generate_y_names(y: NDArray[Any]) -> list[str]:
    target_count = y.shape[1]
    return ["y"] if target_count == 1 else [f"y_{index + 1}" for index in range(target_count)]


def _convert_array_to_column(name: str, values: NDArray[Any]) -> Column:
    if values.dtype.kind == "b":
        codes = values.astype(np.int32)
        return Column(ColumnFormat(name=name, type="boolean"), codes, [False, True])
    if values.dtype.kind == "U":
        labels, indices = np.unique(values, return_inverse=True)
        codes = np.where(values == "", MISSING_CODE, indices).astype(np.int32)
        return Column(ColumnFormat(name=name, type="category"), codes, labels.tolist())
    return Column(ColumnFormat(name=name, type="number"), values)


def build_target_matrix(
    columns: list[Column], value_type: Literal["number", "boolean"]
) -> Float64Array:
    """Return `columns` cast to `value_type`, with shape [rows, columns] and NaN for missing values.

    Raises for a cell that cannot be cast: as a missing target, it would silently exclude its row.
    """
    matrix = np.full((len(columns[0].values), len(columns)), np.nan)
    for index, column in enumerate(columns):
        # If no cell can be cast, the values stay NaN and the first cell is reported below.
        with suppress(InvalidInputError):
            column_format = ColumnFormat(name=column.name, type=value_type)
            cast = cast_column(column, column_format, allow_unreadable=True)
            matrix[:, index] = cast.to_numbers()
        for row_index in np.flatnonzero(np.isnan(matrix[:, index]) & ~column.missing_mask):
            [cell] = column.take(slice(row_index, row_index + 1)).to_list()
            if normalize_label(cell) not in MISSING_VALUE_MARKERS:
                expected = "a number" if value_type == "number" else "0 or 1"
                raise InvalidInputError(
                    "invalid_target",
                    f"Target {format_values([column.name])} has {format_values([cell])} in row "
                    f"{column.get_row_number(int(row_index)):,}; expected {expected}. "
                    "Correct the cell, or set another `task`.",
                )
    return matrix


def split_tags(label: Label) -> list[str]:
    """Return the classes in a multilabel cell such as `late; broken`."""
    parts = (part.strip() for part in _TAG_SEPARATOR_PATTERN.split(str(label)))
    return [part for part in parts if part]
