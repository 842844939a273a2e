"""The entry points of type inference: raw columns to a table, and a column to another type."""

from dataclasses import replace

import numpy as np
import polars as pl

from app.core.arrays import Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values, suggest_name
from app.request_context import raise_if_cancelled
from app.tables.formats import NUMERIC_TYPES, ColumnFormat, ColumnType, ReadOptions, TableFormat
from app.tables.inference import semantic_types
from app.tables.inference.column_parser import Cells, ColumnParser
from app.tables.inference.dialect_selection import find_unanimous_dialect
from app.tables.inference.parse_context import ParseContext
from app.tables.inference.raw_columns import MixedCells, NumericCells, RawColumn
from app.tables.inference.text_cells import TextCells
from app.tables.table import Column, Table


def infer_table(
    columns: dict[str, RawColumn],
    options: ReadOptions,
    reference_format: TableFormat | None,
    dialect: TableFormat,
    input_indices: Int64Array | None = None,
) -> Table:
    """Return the typed table of `columns`.

    `reference_format` is the format of the model that will read the table, if any. `dialect` has
    the parameters that the reader detected, such as the separator.
    """
    names = list(columns)
    _check_type_option(options, names)
    missing_markers = list(options.missing)
    required_names = set(names)
    if reference_format:
        missing_markers += reference_format.missing_markers
        required_names = set(reference_format.required_columns)
    context = ParseContext(options, reference_format, names, input_indices)
    parser = ColumnParser(context, dialect.separator)

    column_cells = []
    for name, raw_column in columns.items():
        raise_if_cancelled()
        cells = _prepare_cells(name, raw_column, missing_markers, context.get_text_type(name))
        parser.analyze_column(cells)
        column_cells.append(cells)

    typed_columns = {}
    for cells in column_cells:
        raise_if_cancelled()
        if cells.name in required_names:
            column = _parse_column(cells, parser, context)
        else:
            column = _parse_optional_column(cells, parser, context)
        column.input_indices = input_indices
        typed_columns[cells.name] = column

    dialect = dialect.replace(
        decimal=options.decimal or find_unanimous_dialect(parser.decimal_evidence),
        date_order=options.date_order or find_unanimous_dialect(parser.date_order_evidence),
        missing_markers=missing_markers,
    )
    return Table(
        typed_columns,
        dialect=dialect,
        warnings=context.warnings,
        input_indices=input_indices,
        dialect_evidence=parser.inferred_evidence,
    )


def cast_column(
    column: Column, column_format: ColumnFormat, allow_unreadable: bool = False
) -> Column:
    """Convert `column` to `column_format`, whose type must be one of NUMERIC_TYPES.

    With `allow_unreadable`, cells that fail to parse become missing, unless all of them fail.
    """
    if column.type == column_format.type:
        source_offset, target_offset = column.format.utc_offset, column_format.utc_offset
        if source_offset == target_offset or source_offset == "local" or target_offset == "local":
            return column
        return Column(column_format, column.values + (target_offset - source_offset))
    is_numeric = column.type == "boolean" or (column.labels is None and not column.is_temporal)
    if is_numeric and column_format.type == "number":
        return column
    raw_column: RawColumn
    if is_numeric:
        raw_column = NumericCells(column.to_numbers().astype(float))
    else:
        raw_column = column.to_series().cast(pl.String)
    name = column_format.name
    options = ReadOptions(types={name: column_format.type} if allow_unreadable else {})
    reference_format = TableFormat(columns=[column_format], required_columns=[name])
    table = infer_table({name: raw_column}, options, reference_format, TableFormat())
    return table.named_columns[name]


def is_decimal_mark_allowed(
    column_name: str, decimal_mark: str, options: ReadOptions, reference_format: TableFormat | None
) -> bool:
    """Return whether a reader may parse a column with the `decimal_mark` of its first rows.

    Otherwise the reader must pass the column as text, so that all of its rows are analysed.
    """
    if reference_format and column_name in reference_format.column_formats:
        expected_mark = options.decimal or reference_format.get_decimal_mark(column_name) or "."
        return decimal_mark == expected_mark
    return not semantic_types.is_code_name(column_name)


def _check_type_option(options: ReadOptions, column_names: list[str]) -> None:
    if unknown_names := options.types.keys() - set(column_names):
        name = min(unknown_names)
        raise InvalidInputError(
            "unknown_column",
            f"Unknown column {format_values([name])} in the option `types`. "
            f"{suggest_name(name, column_names)}",
        )


def _prepare_cells(
    name: str, column: RawColumn, missing_markers: list[str], specified_type: ColumnType | None
) -> Cells:
    if isinstance(column, pl.Series):
        return TextCells(name, column, missing_markers)
    if isinstance(column, NumericCells):
        return _prepare_numeric_cells(name, column, missing_markers)
    numeric_cells = _prepare_numeric_cells(name, column.numeric, missing_markers)
    if specified_type is None or specified_type in NUMERIC_TYPES:
        has_text_values = TextCells(name, column.text, missing_markers).value_mask.any()
        if not has_text_values:
            return numeric_cells
    return TextCells(name, MixedCells(numeric_cells, column.text), missing_markers)


def _prepare_numeric_cells(
    name: str, cells: NumericCells, missing_markers: list[str]
) -> NumericCells:
    """Return `cells` with their `name`, and with NaN for numeric markers such as -999."""
    values = cells.values
    if missing_markers:
        markers = pl.Series(missing_markers).str.replace(",", ".").cast(pl.Float64, strict=False)
        values = np.where(np.isin(values, markers.to_numpy()), np.nan, values)
    return replace(cells, name=name, values=values)


def _parse_column(cells: Cells, parser: ColumnParser, context: ParseContext) -> Column:
    column = parser.parse_column(cells)
    if unreadable_cells := context.unreadable_cells.get(cells.name):
        column.format = column.format.model_copy(update={"unreadable": unreadable_cells})
    return column


def _parse_optional_column(cells: Cells, parser: ColumnParser, context: ParseContext) -> Column:
    """Parse a column that the model does not read, without errors or warnings."""
    warning_count = len(context.warnings)
    try:
        return _parse_column(cells, parser, context)
    except InvalidInputError:
        if isinstance(cells, NumericCells):
            return Column(ColumnFormat(name=cells.name, type="number"), cells.values)
        column_format = ColumnFormat(name=cells.name, type="category")
        return Column(column_format, cells.codes, cells.labels.to_list())
    finally:
        del context.warnings[warning_count:]
