"""Converts numeric cells to a typed column: number, date, time, boolean, id or category."""

from dataclasses import replace

import numpy as np

from app.core.arrays import Float64Array
from app.formatting import format_values
from app.schemas import Note
from app.tables.formats import SECONDS_PER_DAY, TEMPORAL_TYPES, ColumnFormat, ColumnType, DateOrder
from app.tables.inference import date_conversion, number_parsing, semantic_types
from app.tables.inference.parse_context import ExpectedValue, ParseContext
from app.tables.inference.raw_columns import NumericCells
from app.tables.table import MAX_MAGNITUDE, Column
from app.tables.vocabulary import MISSING_CODE

# A spreadsheet stores a time without a date on 1899-12-31. In seconds since 1970.
_SPREADSHEET_TIME_ORIGIN = -25568 * SECONDS_PER_DAY
_CENTURY_SAMPLE_ROWS = 1000


def build_numeric_column(cells: NumericCells, context: ParseContext) -> Column:
    name = cells.name
    column_type = context.get_specified_type(name) or cells.type or _infer_type(cells, context)
    if column_type == "date":
        return build_date_column(replace(cells, values=_convert_to_dates(cells, context)), context)
    values = _convert_values(cells, column_type, context)
    _check_unit(cells, context)
    column_format = ColumnFormat(
        name=name, type=column_type, decimal=cells.decimal, unit=cells.unit
    )
    if column_type == "boolean":
        labels = [False, True] if cells.type == "boolean" else [0, 1]
        codes = np.nan_to_num(values, nan=MISSING_CODE).astype(np.int32)
        return Column(column_format, codes, labels)
    if column_type in ("category", "text"):
        source_column = Column(ColumnFormat(name=name, type=cells.type or "number"), values)
        return Column(column_format, *source_column.factorize())
    return Column(column_format, values)


def build_date_column(
    cells: NumericCells,
    context: ParseContext,
    date_order: DateOrder | None = None,
    century_start: int | None = None,
) -> Column:
    """Return a date column of `cells`, whose values are in seconds since 1970."""
    if reference_column := context.get_reference_column(cells.name):
        utc_offset = reference_column.utc_offset
    else:
        utc_offset = date_conversion.choose_utc_offset(cells.utc_offsets)
    if century_start is None:
        sample = cells.values[:: len(cells.values) // _CENTURY_SAMPLE_ROWS + 1]
        century_start = date_conversion.choose_century_start(sample, has_two_digit_years=False)
    column_format = ColumnFormat(
        name=cells.name,
        type="date",
        date_order=date_order,
        utc_offset=utc_offset,
        century_start=century_start,
    )
    values = date_conversion.convert_to_utc_offset(cells.values, cells.utc_offsets, utc_offset)
    return Column(column_format, values)


def _infer_type(cells: NumericCells, context: ParseContext) -> ColumnType:
    if context.keeps_text:
        return "number"
    names = context.column_names
    is_first_column = len(names) > 2 and cells.name == names[0]
    # An empty first header cell is named `column_1`. Without a header, `column_2` follows it.
    has_empty_header = is_first_column and cells.name == "column_1" and names[1] != "column_2"
    if semantic_types.is_dataframe_index(cells.name, cells.values, has_empty_header):
        return "id"
    return semantic_types.infer_number_type(cells.name, cells.values, is_first_column)


def _convert_to_dates(cells: NumericCells, context: ParseContext) -> Float64Array:
    if cells.type == "date":
        return cells.values
    if cells.type == "time":
        return cells.values + _SPREADSHEET_TIME_ORIGIN
    seconds = date_conversion.convert_numeric_dates(cells.values)
    _report_discarded_values(cells, seconds, ExpectedValue.DATE, context)
    return seconds


def _convert_values(
    cells: NumericCells, column_type: ColumnType, context: ParseContext
) -> Float64Array:
    """Return the values as `column_type`, with NaN for those that are invalid in that type."""
    values = cells.values
    is_temporal = cells.type in TEMPORAL_TYPES
    expected: str
    if column_type == "time" and cells.type != "time":
        is_day_fraction = (values >= 0) & (values < 1) & (not is_temporal)
        converted = np.where(is_day_fraction, np.round(values * SECONDS_PER_DAY, 3), np.nan)
        expected = ExpectedValue.TIME
    elif column_type == "number" and is_temporal and cells.name not in context.options.types:
        converted = np.full(len(values), np.nan)
        expected = "a number"
    elif column_type == "boolean":
        converted = np.where(np.isin(values, (0, 1)), values, np.nan)
        expected = ExpectedValue.BOOLEAN
    elif max(np.fmax.reduce(values), -np.fmin.reduce(values)) > MAX_MAGNITUDE:
        converted = np.where(np.abs(values) <= MAX_MAGNITUDE, values, np.nan)
        expected = f"a number within ±{MAX_MAGNITUDE:.1e}"
    else:
        return values
    _report_discarded_values(cells, converted, expected, context)
    return converted


def _report_discarded_values(
    cells: NumericCells, converted: Float64Array, expected: str, context: ParseContext
) -> None:
    is_discarded = np.isnan(converted) & ~np.isnan(cells.values)
    if is_discarded.any():
        codes = np.where(is_discarded, np.cumsum(is_discarded, dtype=np.int32) - 1, MISSING_CODE)
        labels = replace(cells, values=cells.values[is_discarded]).to_text()
        context.report_unreadable_cells(cells.name, codes, labels, expected, converted)


def _check_unit(cells: NumericCells, context: ParseContext) -> None:
    reference_column = context.get_reference_column(cells.name)
    if reference_column is None or not reference_column.unit or cells.unit is None:
        return
    if cells.unit != number_parsing.normalize_unit(reference_column.unit):
        detail = (
            f"Column {format_values([cells.name])} is in {cells.unit}, but the training data was "
            f"in {reference_column.unit}."
        )
        context.warnings.append(Note(code="other_unit", detail=detail))
