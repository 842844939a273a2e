"""Detects whether a text column contains numbers, dates, times, booleans or labels."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from app.core.arrays import BoolArray
from app.formatting import format_values
from app.schemas import Note
from app.tables.formats import ColumnType
from app.tables.inference import date_parsing, number_parsing, semantic_types
from app.tables.inference.text_cells import TextCells
from app.tables.vocabulary import BOOLEAN_LETTER_PAIRS, BOOLEAN_WORDS, MISSING_VALUE_MARKERS

# Matches every number, date and time, but not labels such as `north` or `c12`.
_VALUE_HINT_PATTERN = re.compile(r"(?<!\w)\d|[A-Z]{3}\d")
_MAJORITY_FRACTION = 0.5
_MIN_DATE_FRACTION = 0.2  # the other values may be spreadsheet serial numbers
_MAX_BOOLEAN_LABELS = 20
# `1-2-10` may be a date, or a code such as aisle-rack-shelf.
_HYPHENATED_CODE_PATTERN = "^[0-9]{1,2}-[0-9]{1,2}-[0-9]{1,2}$"
_UNPADDED_FIELD_PATTERN = "(?:^|-)[0-9](?:-|$)"

# Tolerances for invalid cells. With few distinct values, as in `0, 1, 2, 3+`, they are labels.
_MAX_INVALID_FRACTION = 0.1
_MIN_LABELS_FOR_INVALID_FRACTION = 13
_MIN_LABELS_FOR_ONE_INVALID_ROW = 3


class DetectedType(NamedTuple):
    type: ColumnType | None
    """None for labels, whose type `semantic_types.infer_label_type` determines."""
    warning: Note | None = None


def detect_type(cells: TextCells, has_date_order_option: bool) -> DetectedType:
    if not cells.sample:
        return DetectedType("number")
    fractions = _estimate_type_fractions(cells.sample)
    if _is_date_column(cells, fractions):
        if not has_date_order_option and _has_hyphenated_codes(cells):
            cause = "they are unpadded, as in '1-2-10', and may be codes"
            return _report_mixed_column(cells, "date", cause)
        return DetectedType("date")
    if fractions["time"] >= _MAJORITY_FRACTION and _is_time_column(cells):
        return DetectedType("time")
    if sum(fractions.values()) < _MAJORITY_FRACTION:
        return DetectedType("boolean" if _is_boolean_column(cells) else None)
    most_frequent_type = max(fractions, key=fractions.__getitem__)
    if most_frequent_type == "time":
        return _report_invalid_cells(cells, "time", ~np.isnan(cells.times))
    if most_frequent_type == "date":
        is_date = cells.dates.valid_mask
        if cells.compute_row_fraction(is_date) >= _MAJORITY_FRACTION:
            return _report_invalid_cells(cells, "date", is_date)
    return _detect_number_type(cells)


def _estimate_type_fractions(sample: list[str]) -> dict[ColumnType, float]:
    """Return the fractions of `sample` that have the syntax of a number, a date and a time."""
    fractions: dict[ColumnType, float] = {"number": 0, "date": 0, "time": 0}
    # Most label columns return here, without a call to polars.
    hint_count = len(list(filter(_VALUE_HINT_PATTERN.search, sample)))
    if hint_count < _MAJORITY_FRACTION * len(sample):
        return fractions
    cells = pl.Series(sample)
    is_number = number_parsing.match_numbers(number_parsing.normalize_cells(cells))
    fractions["number"] = float(is_number.mean())
    if fractions["number"] < 1:
        fractions["date"] = float(date_parsing.match_dates(cells).mean())
        fractions["time"] = float(date_parsing.match_times(cells).mean())
    return fractions


def _has_few_invalid_cells(cells: TextCells, is_valid: BoolArray) -> bool:
    """Return whether the labels outside `is_valid` are rare enough to be data-entry errors."""
    valid_row_count = cells.row_counts[is_valid].sum()
    invalid_row_count = cells.row_counts[cells.value_mask & ~is_valid].sum()
    valid_label_count = is_valid.sum()
    if invalid_row_count == 0:
        return True
    if invalid_row_count == 1 and valid_label_count >= _MIN_LABELS_FOR_ONE_INVALID_ROW:
        return True
    return bool(
        valid_label_count >= _MIN_LABELS_FOR_INVALID_FRACTION
        and invalid_row_count <= _MAX_INVALID_FRACTION * (valid_row_count + invalid_row_count)
    )


def _is_date_column(cells: TextCells, fractions: dict[ColumnType, float]) -> bool:
    return (
        fractions["date"] >= _MIN_DATE_FRACTION
        and fractions["date"] + fractions["number"] >= _MAJORITY_FRACTION
        and _has_few_invalid_cells(cells, cells.dates.valid_mask)
    )


def _has_hyphenated_codes(cells: TextCells) -> bool:
    """Return whether the cells have the form `1-2-10`, under a name that suggests no date."""
    if not re.match(_HYPHENATED_CODE_PATTERN, cells.sample[0]):
        return False
    labels = cells.labels.filter(cells.value_mask)
    return (
        not semantic_types.is_date_name(cells.name)
        and labels.str.contains(_HYPHENATED_CODE_PATTERN).all()
        and labels.str.contains(_UNPADDED_FIELD_PATTERN).any()
    )


def _is_time_column(cells: TextCells) -> bool:
    """Return whether the cells are times of day. A single `25:30` implies durations instead."""
    is_valid = ~np.isnan(cells.times)
    if not _has_few_invalid_cells(cells, is_valid):
        return False
    is_duration = date_parsing.match_times(cells.labels) & ~is_valid
    return not is_duration.any()


def _is_boolean_column(cells: TextCells) -> bool:
    if cells.value_mask.sum() > _MAX_BOOLEAN_LABELS:
        return False
    literals = {label.lower() for label in cells.labels.to_list()} - MISSING_VALUE_MARKERS
    return literals <= BOOLEAN_WORDS.keys() or literals in BOOLEAN_LETTER_PAIRS


def _detect_number_type(cells: TextCells) -> DetectedType:
    is_number = number_parsing.match_numbers(cells.number_labels)
    if cells.compute_row_fraction(is_number) < _MAJORITY_FRACTION:
        return DetectedType(None)
    if _has_numeric_codes(cells, is_number):
        return DetectedType(None)
    units = number_parsing.find_units(cells.number_labels.filter(is_number))
    if len(units) > 1:
        return _report_mixed_column(cells, "number", f"mixes the units {format_values(units)}")
    if _has_few_invalid_cells(cells, is_number):
        return DetectedType("number")
    return _report_invalid_cells(cells, "number", is_number)


def _has_numeric_codes(cells: TextCells, is_number: BoolArray) -> bool:
    """Return whether the cells are identifiers that parsing as numbers would merge or discard."""
    decimal_mark = cells.decimal_evidence.get_majority()
    if not decimal_mark and cells.number_labels.str.contains(number_parsing.CODE_PATTERN).any():
        return True
    if semantic_types.is_key_name(cells.name) and (cells.value_mask & ~is_number).any():
        return True
    if decimal_mark and semantic_types.is_code_name(cells.name) and cells.binary_numbers is None:
        numbers = number_parsing.parse_numbers(cells.number_labels, decimal_mark)
        return numbers.drop_nulls().is_duplicated().any()
    return False


def _report_invalid_cells(
    cells: TextCells, majority_type: ColumnType, is_valid: BoolArray
) -> DetectedType:
    examples = cells.labels.filter(cells.value_mask & ~is_valid).head(3)
    return _report_mixed_column(cells, majority_type, f"also has {format_values(examples)}")


def _report_mixed_column(cells: TextCells, majority_type: ColumnType, cause: str) -> DetectedType:
    detail = (
        f"Column {format_values([cells.name])} contains mostly {majority_type}s but {cause}, so it "
        f"is parsed as labels. Correct those cells, or set its type to '{majority_type}' with the "
        "option `types`."
    )
    return DetectedType(None, Note(code="mixed_column", detail=detail))
