"""Quotes and line endings are parsed across blocks, and malformed records are rejected."""

import csv
import random
import tracemalloc

import numpy as np
import pytest

from tests.support.tables import capture_error, read_content
from tests.tables.readers.samples import get_cells, get_rows, write_csv


@pytest.mark.usefixtures("small_csv_blocks")
@pytest.mark.parametrize("seed", range(8))
def test_csv_module_output_round_trips_across_blocks(seed):
    rng = random.Random(seed)
    separator = rng.choice(",;\t|")
    rows = []
    for index in range(1500):
        characters = "".join(rng.choices('ab"\n,; é', k=rng.randrange(30)))
        rows.append([f"w{characters}w", rng.gauss(0, 1e3), 3 * index])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    text = write_csv([["text", "x", "n"], *rows], delimiter=separator, quoting=quoting)
    assert get_rows(read_content(text, separator=separator)) == rows


@pytest.mark.parametrize("row", ["7,8", "7,8,9,10", "7,8,9,"])
def test_ragged_row_is_rejected_with_line_number(row):
    text = 'a,b,c\n1,"two\nlines",3\n' + "4,5,6\n" * 200 + row + "\n4,5,6\n"
    error = capture_error(read_content, text)
    assert error.code == "ragged_row"
    assert "Line 204 " in error.detail


@pytest.mark.parametrize("following_lines", ["3,z\n4,z\n", '3,z\n4,5" nail\n'])
def test_unclosed_quote_is_rejected_with_line_number(following_lines):
    error = capture_error(read_content, 'a,b\n1,x\n2,"y\n' + following_lines)
    assert error.code == "unclosed_quote"
    assert "line 3" in error.detail


def test_quote_inside_unquoted_cell_is_literal():
    table = read_content('item,n\n5" nail,1\nscrew,2\n7" nail,3\n')
    assert table.columns["item"].to_list() == ['5" nail', "screw", '7" nail']


def test_blank_line_inside_quoted_cell_is_preserved():
    table = read_content('comment,n\n"a\n\nb",4\n\nc,7\n')
    assert get_cells(table) == {"comment": ["a\n\nb", "c"], "n": [4, 7]}


def test_backslash_escape_is_rejected():
    text = 'comment,n\n"9\\" long, light",4\n"red, wool",7\n'
    assert capture_error(read_content, text).code == "backslash_escape"


def test_oversized_cell_is_rejected_with_line_length():
    error = capture_error(read_content, "a,b\n1," + "x" * 5_000_000 + "\n")
    assert error.code == "cell_too_long"
    assert "5,000,002" in error.detail


def test_blank_lines_allocate_no_rows():
    content = b"a,b\n1,2\n" + b"\n" * 10_000_000 + b"3,4\n"
    tracemalloc.start()
    try:
        table = read_content(content)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert np.array_equal(table.input_indices, [0, 10_000_001])
    assert peak_bytes < 150e6
