"""Inference of column types."""

import random

import pytest

from tests.support.tables import (
    capture_error,
    format_csv_columns,
    get_contents,
    get_warning_codes,
    read_content,
    read_csv_cells,
)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("value", ["08001", "28004", "08001"]),
        ("value", ["0", "1", "2", "3+", "3+"]),
        ("value", ["500 g", "1.5 kg", "500 g"]),
        ("value", ["1.2.3", "1.2.10"]),
        ("value", ["12A", "3B"]),
        ("value", ["12E3", "14E2"]),
        ("value", ["T", "F", "Y", "N"]),
        ("value", ["EU", "NA", "US"]),
        ("value", ["NA", "APAC", "EU"]),
        ("value", ["+", "-"]),
        ("value", [":", "comma", "dot"]),
        ("value", ["None", "Basic", "Full"]),
        ("value", ["12345678901234567", "12345678901234568"]),
        ("app_version", ["1.1", "1.10", "1.2"]),
    ],
)
def test_labels_are_preserved(name, cells):
    assert get_contents(read_csv_cells(cells, name=name))[name] == ("category", cells)


@pytest.mark.parametrize(
    "cells",
    [
        pytest.param(["1-2-10", "3-4-11", "2-13-10"], id="valid_as_dates"),
        pytest.param(["1-2-10", "01-2-10", "2-13-10"], id="merged_as_dates"),
        pytest.param(["1-2-10", "13-2-10", "2-13-10"], id="invalid_in_either_order"),
        pytest.param(["1-2-10", "3-4-11", "2-13-10", "14-33-10"], id="invalid_date"),
    ],
)
def test_unpadded_hyphenated_cells_are_labels(cells):
    table = read_csv_cells(cells, name="shelf")
    assert get_contents(table)["shelf"] == ("category", cells)
    assert get_warning_codes(table.warnings) == ["mixed_column"]


@pytest.mark.parametrize(
    ("name", "cells", "options"),
    [
        ("value", ["01-02-10", "03-04-11", "02-13-10"], {}),
        ("order_date", ["1-2-10", "01-2-10", "2-13-10"], {}),
        ("value", ["1-2-10", "01-2-10", "2-13-10"], {"date_order": "mdy"}),
    ],
)
def test_hyphenated_cells_are_dates_if_padded_or_declared(name, cells, options):
    assert read_csv_cells(cells, name=name, **options).columns[name].type == "date"


def test_markers_among_labels_are_missing():
    table = read_csv_cells(["male", "NA", "?", "female"])
    assert table.columns["value"].to_list() == ["male", None, None, "female"]


def test_boolean_labels_are_most_frequent_literals():
    column = read_csv_cells(["Sí", "No", "SI", "Sí", ""]).columns["value"]
    assert (column.type, column.to_list()) == ("boolean", ["Sí", "No", "Sí", "Sí", None])


@pytest.mark.parametrize(
    ("cells", "expected_codes"),
    [
        ([*map(str, range(20)), *["soon"] * 10], ["mixed_column"]),
        (["Madrid", "MADRID", "León"], ["similar_labels"]),
        (["30-40", "40-50", "20-30"], []),
        (["7590-VHVEG", "5575-GNVDE"], []),
    ],
)
def test_label_column_warns_only_of_likely_errors(cells, expected_codes):
    assert get_warning_codes(read_csv_cells(cells).warnings) == expected_codes


@pytest.mark.parametrize(
    "format_cell",
    [
        pytest.param(lambda number: f"{number}.5", id="floats"),
        pytest.param(lambda number: f"{number % 3}", id="few_integers"),
        pytest.param(lambda number: f"{number % 28 + 1:02}-Dec-2026", id="dates"),
        pytest.param(lambda number: f"{number % 24:02}:{number % 60:02}", id="times"),
    ],
)
@pytest.mark.slow
def test_column_with_invalid_cells_always_warns(format_cell):
    rng = random.Random(0)
    for _ in range(6):
        row_count = rng.choice([5, 13, 60, 600])
        cells = [format_cell(rng.randrange(1000)) for _ in range(row_count)]
        invalid_count = rng.randint(1, row_count * 2 // 5)
        for row in rng.sample(range(row_count), invalid_count):
            cells[row] = rng.choice(["Pending", f"see note {row}"])
        table = read_csv_cells(cells)
        has_labels = table.columns["value"].labels is not None
        expected_code = "mixed_column" if has_labels else "unreadable_cells"
        assert get_warning_codes(table.warnings) == [expected_code]


@pytest.mark.parametrize(("first_name", "first_type"), [("instant", "id"), ("day", "number")])
def test_ids_codes_and_text_are_distinguished_from_numbers(first_name, first_type):
    rows = range(40)
    types_and_cells = {
        first_name: (first_type, [row + 1 for row in rows]),
        "week": ("number", [row + 1 for row in rows]),
        "customerID": ("id", [row * 7 for row in rows]),
        "token": ("id", [f"T{row}X" for row in rows]),
        "store_id": ("category", [row % 3 for row in rows]),
        "zip": ("category", [28000 + row % 5 for row in rows]),
        "price": ("number", [row * 13 for row in rows]),
        "paid": ("number", list(rows)),
        "subject": ("text", [f"box {row} is so late" for row in rows]),
    }
    columns = {name: cells for name, (_, cells) in types_and_cells.items()}
    table = read_content(format_csv_columns(columns, ","))
    for name, (expected_type, _) in types_and_cells.items():
        assert table.columns[name].type == expected_type, name


@pytest.mark.parametrize("name", ["order_id", "zip_code"])
def test_non_numeric_key_among_numeric_keys_is_preserved(name):
    cells = [*map(str, range(98100, 98140)), "98115-4820"]
    table = read_csv_cells(cells, name=name)
    assert table.columns[name].to_list() == cells
    assert table.warnings == []


@pytest.mark.parametrize("name", ["", "Unnamed: 0", "__index_level_0__"])
@pytest.mark.parametrize(
    ("index", "expected_type"), [([132, 9, 61], "id"), ([2021, 2022, 2023], "number")]
)
def test_dataframe_index_is_id_unless_it_contains_years(name, index, expected_type):
    content = format_csv_columns({name: index, "a": [0.5, 1.5, 2.5], "b": ["x", "y", "x"]}, ",")
    first_column, *_ = read_content(content).columns.values()
    assert first_column.type == expected_type


def test_types_option_overrides_inference():
    types = {"a": "category", "b": "number", "c": "date", "d": "id", "e": "boolean", "f": "text"}
    table = read_content("a,b,c,d,e,f\n1,007,46053,x,1,hi\n2,x,46054,x,0,ho\n", types=types)
    assert get_contents(table) == {
        "a": ("category", ["1", "2"]),
        "b": ("number", [7, None]),
        "c": ("date", ["2026-01-31", "2026-02-01"]),
        "d": ("id", ["x", "x"]),
        "e": ("boolean", [1, 0]),
        "f": ("text", ["hi", "ho"]),
    }


def test_types_option_with_unknown_column_suggests_name():
    error = capture_error(read_content, "price,b\n1,2", types={"prize": "id"})
    assert error.code == "unknown_column"
    assert "Did you mean 'price'" in error.detail


def test_types_option_is_rejected_if_no_cell_parses():
    error = capture_error(read_content, "a,b\nx,2", types={"a": "number"})
    assert error.code == "unreadable_column"
    assert "'x' in row 1" in error.detail
