"""Converting batches as they arrive gives the same table as inferring whole columns."""

import random

import pytest

from app.tables.readers.delimited import batches
from tests.support.tables import read_content
from tests.tables.readers.samples import capture_outcome

UNIFORM_COLUMNS = [
    ["3", "17", "250", "-4"],
    ["1.5", "2.25", "17.125", "3"],
    ["1,5", "2,25", "17,125", "3"],
    ["1,5 €", "2,25 €"],
    ["2026-01-31", "2026-02-01"],
    ["2026-01-31T10:00:00Z", "2026-02-01T11:30:00Z"],
]
OUTLIERS = ["", "NA", "12E3", "1.10", "1.234", "1,234", "007", "+5", " 8 ", "inf", "soon", "-999"]
OUTLIERS += ["4 $", " - € ", "15%", "2026-02-30", "2026-02-01T10:00:00+02:00", "1" * 17]


@pytest.mark.slow
def test_batch_conversion_matches_whole_column_inference(monkeypatch):
    monkeypatch.setattr(batches, "_FORMAT_SAMPLE_ROWS", 10)
    rng = random.Random(0)
    for _ in range(25):
        name = rng.choice(["value", "value", "code"])
        cells = rng.choice(UNIFORM_COLUMNS) * 6
        text = f"shop;{name}\n" + "".join(f"a;{cell}\n" for cell in cells)
        model_format = read_content(text).table_format.replace(required_columns=[name])
        reference_format = rng.choice([None, model_format])
        text += f"b;{rng.choice(OUTLIERS)}\n"
        options = rng.choice([{}, {"missing": ["-999"]}])
        actual = capture_outcome(read_content, text, reference_format, **options)
        with monkeypatch.context() as patch:
            patch.setattr(batches, "_detect_formats", lambda *_: {})
            assert actual == capture_outcome(read_content, text, reference_format, **options), text


@pytest.mark.usefixtures("small_csv_blocks")
@pytest.mark.parametrize(
    ("first_cells", "last_cell", "expected_type", "expected_value"),
    [
        ("28004", "08001", "category", "08001"),
        ("3", "2.5", "number", 2.5),
        ("3", "2,5", "number", 2.5),
        ("3", "soon", "category", "soon"),
        ("3,5 €", "4 $", "category", "4 $"),
        ("2026-01-31", "2026-02-01 10:30", "date", "2026-02-01T10:30:00"),
        ("01/02/2026", "02/13/2026", "date", "2026-02-13"),
    ],
)
def test_last_batch_affects_column_type(first_cells, last_cell, expected_type, expected_value):
    column = read_content("n;v\n" + f"1;{first_cells}\n" * 2500 + f"2;{last_cell}\n").columns["v"]
    assert (column.type, column.to_list()[-1]) == (expected_type, expected_value)
    assert len(column.values) == 2501
