"""A table's profile: summary statistics of each column, and a preview of the first rows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.schemas import Note, Schema, omit_if_none
from app.tables.formats import ColumnFormat
from app.tables.table import Column, Table
from app.tables.target_columns import convert_y_to_columns
from app.tables.vocabulary import Label

PREVIEW_ROW_COUNT = 10

_MAX_TOP_VALUES = 5
_MAX_CELL_LENGTH = 200
_MAX_ARRAY_COLUMNS = 100
_MAX_DISPLAYED_INTEGER = 1e16  # larger floats are displayed with an exponent


class TopValue(Schema):
    value: Label
    count: int


class ColumnProfile(ColumnFormat):
    """A column's format and summary statistics."""

    missing: int
    """The number of missing values."""
    min: int | float | str | None = omit_if_none()
    max: int | float | str | None = omit_if_none()
    mean: float | None = omit_if_none()
    distinct: int | None = omit_if_none()
    """The number of distinct labels."""
    top: list[TopValue] | None = omit_if_none()
    """The most frequent labels."""


class Profile(Schema):
    rows: int
    columns: list[ColumnProfile]
    """For arrays, limited to the first 100 columns of `x` and of `y`."""
    shapes: dict[str, list[int]] | None = omit_if_none()
    """For arrays, the shapes of `x` (with each row flattened) and `y`."""
    encoding: str | None = omit_if_none()
    separator: str | None = omit_if_none()
    preview: list[dict[str, Any]]
    """The parsed values of the first rows."""
    warnings: list[Note]


def profile_table(table: Table) -> Profile:
    columns = list(table.columns.values())
    shapes = {}
    if table.x is not None:
        columns = columns[:_MAX_ARRAY_COLUMNS]
        shapes["x"] = list(table.x.shape)
    if table.y is not None:
        columns += convert_y_to_columns(table.y)[:_MAX_ARRAY_COLUMNS]
        shapes["y"] = list(table.y.shape)
    return Profile(
        rows=len(table),
        columns=[_profile_column(column) for column in columns],
        shapes=shapes or None,
        encoding=table.dialect.encoding,
        separator=table.dialect.separator,
        preview=_build_preview(columns),
        warnings=table.warnings,
    )


def _build_preview(columns: list[Column]) -> list[dict[str, Any]]:
    cells_by_name = {
        column.name: _format_cells(column.take(slice(PREVIEW_ROW_COUNT))) for column in columns
    }
    rows = zip(*cells_by_name.values(), strict=True)
    return [dict(zip(cells_by_name, row, strict=True)) for row in rows]


def _profile_column(column: Column) -> ColumnProfile:
    is_missing = column.missing_mask
    missing_count = int(np.count_nonzero(is_missing))
    values = column.values[~is_missing] if missing_count else np.ascontiguousarray(column.values)
    profile = ColumnProfile(**column.format.model_dump(), missing=missing_count)
    if not len(values):
        return profile
    if column.labels is None:
        extremes = Column(column.format, np.array([values.min(), values.max()]))
        profile.min, profile.max = _format_cells(extremes)
        if column.type == "number":
            profile.mean = float(values.mean(dtype=np.float64))
    else:
        label_counts = np.bincount(values)
        profile.distinct = int(np.count_nonzero(label_counts))
        profile.top = _find_top_values(column, label_counts, min(_MAX_TOP_VALUES, profile.distinct))
    return profile


def _find_top_values(column: Column, label_counts: NDArray[Any], top_count: int) -> list[TopValue]:
    codes = np.argsort(-label_counts, kind="stable")[:top_count]
    labels = Column(column.format, codes, column.labels).to_list()
    return [
        TopValue(value=_truncate_cell(label), count=count)
        for label, count in zip(labels, label_counts[codes].tolist(), strict=True)
    ]


def _format_cells(column: Column) -> list[Any]:
    """Return the cells as JSON values."""
    if column.type == "boolean":
        return Column(column.format, column.values, [False, True]).to_list()
    if column.labels is None and not column.is_temporal:
        return [_format_number(value) for value in column.values.astype(float).tolist()]
    return [_truncate_cell(cell) for cell in column.to_list()]


def _format_number(value: float) -> int | float | None:
    if math.isnan(value):
        return None
    return int(value) if value.is_integer() and abs(value) < _MAX_DISPLAYED_INTEGER else value


def _truncate_cell[T](cell: T) -> T | str:
    if isinstance(cell, str) and len(cell) > _MAX_CELL_LENGTH:
        return cell[:_MAX_CELL_LENGTH] + "…"
    return cell
