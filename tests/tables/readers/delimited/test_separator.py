"""The separator is detected, or the file is rejected as ambiguous."""

import pytest

from tests.support.tables import capture_error, get_contents, read_content
from tests.tables.readers.samples import CLEAN_CSV, CLEAN_ROWS, get_cells, write_csv


def write_space_separated(rows):
    return write_csv([[cell or "NA" for cell in row] for row in rows], delimiter=" ")


def write_right_aligned(rows):
    return "\n".join("".join(f'"{cell}"'.rjust(14) for cell in row) for row in rows)


@pytest.mark.parametrize("write_text", [write_space_separated, write_right_aligned])
def test_space_separator_is_detected(write_text):
    text = write_text(CLEAN_ROWS)
    table = read_content(text)
    assert get_contents(table) == get_contents(read_content(CLEAN_CSV))
    reference_format = table.table_format.replace(required_columns=["importe", "cp"])
    assert get_contents(read_content(text, reference_format)) == get_contents(table)


@pytest.mark.parametrize(
    "lines",
    [
        ["team", "Toys", "Home Office", "Garden Tools"],
        ["full name", "Ana Gil", "Li Wei"],
        ["tags", "x", "y", "a;b", "c;d"],
    ],
)
def test_single_column_is_not_split(lines):
    name, *cells = lines
    assert get_cells(read_content("\n".join(lines) + "\n")) == {name: cells}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("w;d\n3,99 kg; - € \n17,03 kg;38,35 €\n", {"w": [3.99, 17.03], "d": [0, 38.35]}),
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("1,5;2,5\n3,5;4,5\n", {"column_1": [1.5, 3.5], "column_2": [2.5, 4.5]}),
    ],
)
def test_decimal_comma_is_not_separator(text, expected):
    assert get_cells(read_content(text)) == expected


def test_tab_is_detected_after_long_first_cell():
    text = "review\tlabel\n" + "slow box " * 900 + "\tbad\n" + "fast refund\tgood\n" * 9
    table = read_content(text)
    assert (list(table.columns), len(table)) == (["review", "label"], 10)


def test_ambiguous_separator_is_rejected():
    error = capture_error(read_content, "Report, May\n\na;b\nx;2\ny;4\n")
    assert error.code == "ambiguous_separator"
