"""Matches a table's columns to those that a model requires, by name or by position."""

from app.exceptions import InvalidInputError
from app.formatting import format_count, format_values
from app.tables.formats import NUMERIC_TYPES, TableFormat
from app.tables.inference.column_types import cast_column
from app.tables.inference.dialect_selection import check_dataset_dialects
from app.tables.table import Column, Table


def select_required_columns(table: Table, reference_format: TableFormat) -> dict[str, Column]:
    """Return the required columns, with the names and the numeric types of `reference_format`."""
    available_columns = _match_columns(table, reference_format)
    if table.dialect_evidence:
        check_dataset_dialects(table, reference_format, list(available_columns))
    columns = {}
    for name in reference_format.required_columns:
        column = available_columns[name]
        column_format = reference_format.column_formats[name]
        if column.format is not column_format and column_format.type in NUMERIC_TYPES:
            column = cast_column(column, column_format)
        columns[name] = column
    return columns


def _match_columns(table: Table, reference_format: TableFormat) -> dict[str, Column]:
    """Return all columns by their names in `reference_format`. Raises if a required one is absent.

    Columns are matched by name, or by position if either side has no header.
    """
    required_names = reference_format.required_columns
    if table.x is None and all(map(table.columns.__contains__, required_names)):
        return table.columns
    if table.x is None and table.dialect.has_header and reference_format.has_header:
        names = reference_format.match_names(list(table.columns))
    else:
        names = _get_positional_names(len(table.columns), reference_format)
    columns = dict(zip(names, table.columns.values(), strict=True))
    if missing_names := [name for name in required_names if name not in columns]:
        unknown_names = [name for name in names if name not in reference_format.column_formats]
        hint = f" Unknown columns: {format_values(unknown_names)}." if unknown_names else ""
        raise InvalidInputError(
            "missing_column",
            f"The model needs {format_values(missing_names, 20)}, which the input does not have."
            f"{hint} Add each column, with empty cells for unknown values.",
        )
    return columns


def _get_positional_names(column_count: int, reference_format: TableFormat) -> list[str]:
    names = reference_format.get_positional_names(column_count)
    if names is None:
        required_names = reference_format.required_columns
        raise InvalidInputError(
            "wrong_width",
            f"Each row has {format_count(column_count, 'value')}, but the model expects "
            f"{len(required_names):,}, in this order: {format_values(required_names, 30)}.",
        )
    return names
