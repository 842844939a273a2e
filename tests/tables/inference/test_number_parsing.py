"""Parsing of number columns."""

import numpy as np
import polars as pl
import pytest

from app.tables.formats import ReadOptions, TableFormat
from app.tables.inference.column_types import infer_table
from app.tables.inference.raw_columns import MixedCells, NumericCells
from tests.support.tables import get_contents, get_warning_codes, read_csv_cells


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,56 €", "-19,90 €", "7 €"], [1234.56, -19.9, 7]),
        (["$1,234.50", "-$3", "$-4", "($1,200)", "$(5.25)"], [1234.5, -3, -4, -1200, -5.25]),
        (["1\u00a0234,5", "12\u202f000", "3,5-"], [1234.5, 12000, -3.5]),
        (["CHF 1'234.50", "CHF 2’000.25"], [1234.5, 2000.25]),
        (["₹1,23,456.5", "₹12"], [123456.5, 12]),
        (["R$ 1.234,5", "R$ 2"], [1234.5, 2]),
        ([" - € ", "38,35 €", "€ -"], [0, 38.35, 0]),
        (["1,5E+03", "2e-2", "+3", ",5"], [1500, 0.02, 3, 0.5]),
        (["−7.5", "１２.５", ".5", "5."], [-7.5, 12.5, 0.5, 5]),
        (["12.5 kg", "3kg"], [12.5, 3]),
        (["3,99 Kg", "17,03 kg"], [3.99, 17.03]),
        (["7,1%", "100 %"], [0.071, 1]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0.125", "1.234"], [0.125, 1.234]),
        (["1.1", "1.10", "1.2"], [1.1, 1.1, 1.2]),
        (["1", ":", "2", ": "], [1, None, 2, None]),
        (["1", "NA", "n/a", " ", "-", "?", "NULL", "#DIV/0!", "None"], [1, *[None] * 8]),
    ],
)
def test_formatted_numbers_are_parsed_without_warnings(cells, expected):
    table = read_csv_cells(cells)
    assert get_contents(table)["value"] == ("number", expected)
    assert table.warnings == []


@pytest.mark.parametrize("cell", ["about 2", "inf", "1e999", "1e300"])
def test_single_invalid_number_is_missing_with_warning(cell):
    table = read_csv_cells(["1.5", cell, "3", "4"])
    assert table.columns["value"].to_list() == [1.5, None, 3, 4]
    assert get_warning_codes(table.warnings) == ["unreadable_cells"]
    assert "row 2" in table.warnings[0].detail


def test_unreadable_cell_warning_quotes_cell():
    [warning] = read_csv_cells(["1.5", "about 2", "3", "4"]).warnings
    assert "'about 2' in row 2" in warning.detail


def test_missing_option_adds_markers():
    table = read_csv_cells(["3", "-999", "x"], missing=["-999", "x"])
    assert table.columns["value"].to_list() == [3, None, None]


@pytest.mark.parametrize("has_reference_format", [False, True])
def test_binary_numbers_are_unaffected_by_decimal_mark_of_text_cells(has_reference_format):
    reference_format = None
    if has_reference_format:
        training_format = read_csv_cells(["1,5", "2,25"]).table_format
        reference_format = training_format.replace(required_columns=["value"])
    numeric_cells = NumericCells(np.array([1.234, np.nan, np.nan, 2.345]))
    cells = MixedCells(numeric_cells, pl.Series([None, "-", "3,5", None]))
    table = infer_table({"value": cells}, ReadOptions(), reference_format, TableFormat())
    assert table.columns["value"].to_list() == [1.234, None, 3.5, 2.345]
