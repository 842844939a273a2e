"""At prediction, a cell's value depends on that cell and on the model, never on the other rows."""

import random

import pytest

from app.exceptions import InvalidInputError
from app.tables.formats import ColumnFormat, TableFormat
from app.tables.inference.column_types import cast_column
from app.tables.readers.json_rows.reader import read_json_rows
from tests.support.tables import capture_error, fit_transformer, read_content, read_csv_cells

DAY_FIRST_DATES = ["17/04/2025", "01/02/2025"]
COMMA_NUMBERS = ["1,5", "2,25"]
POINT_NUMBERS = ["1.5", "2.25"]


def read_json_cells(cells, reference_format):
    return read_json_rows([{"value": cell} for cell in cells], reference_format)


def build_reference_format(training_cells):
    return read_csv_cells(training_cells).table_format.replace(required_columns=["value"])


def get_values(table):
    return table.columns["value"].to_list()


@pytest.mark.parametrize("read_cells", [read_csv_cells, read_json_cells])
@pytest.mark.parametrize(
    ("training_cells", "cells", "option_name"),
    [
        (DAY_FIRST_DATES, ["02/11/2025", "03/11/2025", "11/25/2025"], "date_order"),
        (DAY_FIRST_DATES, ["25/11/2025", "11/25/2025"], "date_order"),
        (COMMA_NUMBERS, ["1.234", "2.345", "3.5"], "decimal"),
        (POINT_NUMBERS, ["1,234", "2,345", "3,5"], "decimal"),
    ],
)
def test_cell_in_other_dialect_is_rejected(read_cells, training_cells, cells, option_name):
    detail = capture_error(read_cells, cells, build_reference_format(training_cells)).detail
    assert cells[-1] in detail
    assert f"`{option_name}`" in detail


def test_outlier_in_other_column_does_not_change_date_order():
    training_format = read_content("a;b\n17/04/2025;18/04/2025\n").table_format
    reference_format = training_format.replace(required_columns=["a"])
    error = capture_error(read_content, "a;b\n02/11/2025;11/25/2025\n", reference_format)
    assert "11/25/2025" in error.detail


def test_whole_file_in_other_dialect_overrides_model():
    cells = ["11/02/2025", "11/25/2025", "11/26/2025", "11/27/2025"]
    table = read_csv_cells(cells, build_reference_format(DAY_FIRST_DATES))
    assert get_values(table)[0] == "2025-11-02"


def test_date_order_option_overrides_model():
    cells = ["11/02/2025", "11/25/2025"]
    table = read_csv_cells(cells, build_reference_format(DAY_FIRST_DATES), date_order="mdy")
    assert get_values(table)[0] == "2025-11-02"


@pytest.mark.parametrize(
    ("training_cells", "candidate_cells"),
    [
        (COMMA_NUMBERS, ["1.234", "1,234", "7", "2,5", "3.5", "4.25", "abc", "NA", "5 kg"]),
        (POINT_NUMBERS, ["1.234", "1,234", "7", "2,5", "4,25", "3.5", "abc", "-", "007"]),
        (
            DAY_FIRST_DATES,
            [
                *("02/11/2025", "25/11/2025", "11/25/2025", "03/04/68", "46053", "soon", "n/a"),
                *("2025-11-02", "2025-11-02T12:00:00Z", "2025-11-02 12:00:00-08:00"),
            ],
        ),
        (
            ["2026-02-16 12:00:00 -0800", "2026-02-17 13:00:00 -0800"],
            ["2026-02-10 12:00:00", "2026-02-10T20:00:00Z", "2026-02-10", "03/04/2026", "46053"],
        ),
        (["09:30", "17:45"], ["09:30", "9:30 pm", "23:59:59", "25:30", "noon", "NA"]),
        (["NA", "EU", "1", "2026-01-31"], ["NA", "EU", "1", "1.0", "2026-01-31", "?", "new"]),
    ],
)
@pytest.mark.slow
def test_cell_has_same_inputs_in_every_accepted_batch(training_cells, candidate_cells):
    features, _ = fit_transformer(read_csv_cells(training_cells * 2), excluded_columns=["key"])
    rng = random.Random(0)
    # At most two cells of a batch are in another dialect, which is too few to override the model's.
    batches = [[cell] for cell in candidate_cells]
    batches += [rng.sample(candidate_cells, 3) for _ in range(12)]
    inputs_by_cell = {}
    for batch_index, cells in enumerate(batches):
        read_cells = read_json_cells if batch_index % 2 else read_csv_cells
        try:
            table = read_cells(cells, features.table_format)
        except InvalidInputError as error:
            assert any(cell in error.detail for cell in cells)
            continue
        for row, cell in enumerate(cells):
            inputs, _ = features.transform(table.take(slice(row, row + 1)))
            sparse_indices = inputs.sparse.indices.tolist() if inputs.sparse else None
            actual = (inputs.dense.tolist(), sparse_indices)
            assert inputs_by_cell.setdefault(cell, actual) == actual, (cell, cells)
    assert len(inputs_by_cell) >= len(candidate_cells) - 2


def test_unreadable_cell_is_rejected_unless_missing_in_training_or_by_option():
    reference_format = build_reference_format(["1.5", "2", "3", "pending"])
    error = capture_error(read_csv_cells, ["1", "2", "3", "abc"], reference_format)
    assert "'abc' in row 4" in error.detail
    assert get_values(read_csv_cells(["pending"], reference_format)) == [None]
    assert get_values(read_csv_cells(["1", "abc"], reference_format, missing=["abc"])) == [1, None]


@pytest.mark.parametrize("read_cells", [read_csv_cells, read_json_cells])
@pytest.mark.parametrize(
    ("training_zone", "cells"),
    [
        ("-08:00", ["2026-02-10 12:00:00-08:00", "2026-02-10 12:00:00", "2026-02-10T20:00:00Z"]),
        ("", ["2026-02-10 12:00:00-08:00", "2026-02-10 12:00:00"]),
        ("Z", ["2026-02-10 04:00:00-08:00", "2026-02-10 12:00:00"]),
    ],
)
def test_dates_are_converted_to_utc_offset_of_training_data(read_cells, training_zone, cells):
    reference_format = build_reference_format([f"2026-02-16T09:00:00{training_zone}"])
    for cell in cells:
        assert get_values(read_cells([cell], reference_format)) == ["2026-02-10T12:00:00"]


def test_stored_format_without_offset_or_century_defaults_to_utc_and_1969():
    column_format = ColumnFormat(name="value", type="date", date_order="dmy")
    reference_format = TableFormat(columns=[column_format], required_columns=["value"])
    table = read_csv_cells(["2026-02-10 12:00:00 -0800", "16/07/68", "16/07/69"], reference_format)
    expected = ["2026-02-10T20:00:00", "2068-07-16T00:00:00", "1969-07-16T00:00:00"]
    assert get_values(table) == expected
    dataset_column = read_csv_cells(["2026-02-10 12:00:00 -0800"]).columns["value"]
    assert cast_column(dataset_column, column_format).to_list() == expected[:1]
