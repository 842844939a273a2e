"""Parses text cells as a typed column, given the column's type and dialect."""

from collections import Counter

import numpy as np
import polars as pl

from app.core.arrays import Float64Array
from app.formatting import format_values
from app.schemas import Note
from app.tables.formats import DEFAULT_CENTURY_START, ColumnFormat, DateOrder, DecimalMark
from app.tables.inference import date_conversion, date_parsing, number_parsing, semantic_types
from app.tables.inference.numeric_columns import build_date_column, build_numeric_column
from app.tables.inference.parse_context import ExpectedValue, ParseContext
from app.tables.inference.raw_columns import NumericCells
from app.tables.inference.text_cells import TextCells
from app.tables.table import Column
from app.tables.vocabulary import BOOLEAN_LITERALS, MISSING_CODE

_MIN_CASE_VARIANT_LENGTH = 3  # in shorter labels, such as `m` and `M`, case is often significant


def parse_number_column(
    cells: TextCells, decimal_mark: DecimalMark | None, context: ParseContext
) -> Column:
    numbers = number_parsing.parse_numbers(cells.number_labels, decimal_mark or ".")
    units = number_parsing.find_units(cells.number_labels.filter(numbers.is_not_null()))
    expected = f"a number such as 1234{decimal_mark or '.'}5"
    values = _expand_parsed_labels(cells, numbers.to_numpy(), expected, context)
    if cells.binary_numbers is not None:
        values = np.where(np.isnan(cells.binary_numbers), values, cells.binary_numbers)
    numeric_cells = NumericCells(values, decimal_mark, ", ".join(units) or None, name=cells.name)
    return build_numeric_column(numeric_cells, context)


def parse_date_column(
    cells: TextCells, date_order: DateOrder | None, context: ParseContext
) -> Column:
    dates = cells.dates
    century_start = None
    if dates.has_two_digit_year.any():
        if reference_column := context.get_reference_column(cells.name):
            century_start = reference_column.century_start
        else:
            seconds = dates.get_seconds(date_order)[dates.has_two_digit_year]
            century_start = date_conversion.choose_century_start(seconds, has_two_digit_years=True)
        if century_start != DEFAULT_CENTURY_START:
            dates = date_parsing.parse_dates(cells.labels, century_start)
    values = _expand_parsed_labels(
        cells, dates.get_seconds(date_order), ExpectedValue.DATE, context
    )
    utc_offsets = cells.expand_to_rows(dates.utc_offsets, np.nan)
    numeric_cells = NumericCells(values, name=cells.name, utc_offsets=utc_offsets)
    return build_date_column(numeric_cells, context, date_order, century_start)


def parse_time_column(cells: TextCells, context: ParseContext) -> Column:
    values = _expand_parsed_labels(cells, cells.times, ExpectedValue.TIME, context)
    return Column(ColumnFormat(name=cells.name, type="time"), values)


def parse_boolean_column(cells: TextCells, context: ParseContext) -> Column:
    """Return a column whose labels are the most frequent literals for false and for true."""
    literals = cells.labels.str.to_lowercase()
    booleans = literals.replace_strict(BOOLEAN_LITERALS, default=None).cast(pl.Float64).to_numpy()
    values = _expand_parsed_labels(cells, booleans, ExpectedValue.BOOLEAN, context)
    labels = ["false", "true"]
    for code in (0, 1):
        row_counts = np.where(booleans == code, cells.row_counts, 0)
        if row_counts.any():
            labels[code] = cells.labels[int(row_counts.argmax())]
    codes = np.nan_to_num(values, nan=MISSING_CODE).astype(np.int32)
    return Column(ColumnFormat(name=cells.name, type="boolean"), codes, labels)


def parse_label_column(cells: TextCells, context: ParseContext) -> Column:
    """Return a column of type category, text or id."""
    labels, codes = cells.labels, cells.codes
    # For a model's column, the model's vocabulary determines whether `NA` is a label or a marker.
    if context.get_reference_column(cells.name) is None and not context.keeps_text:
        is_missing = cells.find_missing_labels()
        if is_missing.any():
            new_codes = np.cumsum(~is_missing, dtype=np.int32) - 1
            new_codes[is_missing] = MISSING_CODE
            codes = cells.expand_to_rows(new_codes, MISSING_CODE)
            labels = labels.filter(~is_missing)
    column_type = context.get_text_type(cells.name)
    if column_type is None:
        column_type = semantic_types.infer_label_type(cells.name, labels, int((codes >= 0).sum()))
    column_format = ColumnFormat(name=cells.name, type=column_type)
    if column_type != "category":
        return Column(column_format, codes, labels)
    categories = labels.to_list()
    _check_case_variants(cells.name, categories, context)
    return Column(column_format, codes, categories)


def _expand_parsed_labels(
    cells: TextCells, label_values: Float64Array, expected: str, context: ParseContext
) -> Float64Array:
    """Return each row's value, and report the labels that failed to parse, whose value is NaN."""
    values: Float64Array = cells.expand_to_rows(label_values, np.nan)
    is_unreadable = np.isnan(label_values) & cells.value_mask
    if is_unreadable.any():
        codes = np.where(cells.expand_to_rows(is_unreadable, False), cells.codes, MISSING_CODE)
        context.report_unreadable_cells(cells.name, codes, cells.labels, expected, values)
    return values


def _check_case_variants(column_name: str, labels: list[str], context: ParseContext) -> None:
    """Warn of the first group of labels that differ only in case."""
    for lowercase_label, count in Counter(map(str.lower, labels)).items():
        if count > 1 and len(lowercase_label) >= _MIN_CASE_VARIANT_LENGTH:
            variants = [label for label in labels if label.lower() == lowercase_label]
            detail = (
                f"Column {format_values([column_name])} has {format_values(variants)}, which are "
                "treated as distinct labels. If they are the same label, use the same case."
            )
            context.warnings.append(Note(code="similar_labels", detail=detail))
            return
