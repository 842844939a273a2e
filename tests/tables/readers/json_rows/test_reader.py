"""Both fast paths agree with the general JSON reader, and invalid JSON is rejected."""

import io
import json
import random

import pytest

from app.config import get_settings
from app.tables.readers.decoding import BLOCK_SIZE
from app.tables.readers.dispatch import read_table
from app.tables.readers.json_rows import parsing, reader
from tests.support.tables import capture_error, read_content
from tests.tables.readers.samples import capture_outcome, get_cells

JSON_VALUES = [
    *(None, True, False, 0, 1, 7, 1.0, 1.234, 2**60 + 1, 1e39, [1, 2], {"b": 1}),
    *("", " a", "a", "NA", "Leo\u0301n", "a\u00a0b", "yes", "1,5", "7", 'n": "{', "09:30", "24:00"),
    *("2026-01-31", "20260131", "2026-02-30", "2026-01-31T12:00", "2026-01-31 12:00:00.25"),
    *("2026-01-31T12:00:00Z", "2026-01-31T12:00:00+05:30", "2026-W05-6"),
]


def list_filled_parts(columns):
    filled_parts = {}
    for name, parts in columns:
        filled_parts[name] = {
            part_type: part.to_list() for part_type, part in parts.items() if part.count()
        }
    return filled_parts


@pytest.mark.parametrize(
    "training_cell", ["1.5", "a", "yes", "2026-01-31", "2026-01-31T10:00:00+01:00", "10:30"]
)
def test_canonical_fast_path_matches_general_reader(training_cell, monkeypatch):
    training_table = read_content(f"a\n{training_cell}\n", header=True, separator=",")
    reference_format = training_table.table_format.replace(required_columns=["a"])
    canonical_values = [
        value
        for value in JSON_VALUES
        if reader.read_canonical_column("a", [value, None], reference_format.column_formats["a"])
    ]
    assert len(canonical_values) > 1

    def read_value(value):
        rows = [{"a": value}, {"a": None}]
        contents, warning_codes, _ = capture_outcome(reader.read_json_rows, rows, reference_format)
        return contents, warning_codes

    fast_outcomes = list(map(read_value, canonical_values))
    monkeypatch.setattr(reader, "read_canonical_column", lambda *_: None)
    assert fast_outcomes == list(map(read_value, canonical_values))


def test_polars_fast_path_matches_general_reader(monkeypatch):
    monkeypatch.setattr(parsing, "_SAMPLE_BYTES", 1)
    rng = random.Random(0)
    fast_path_count = 0
    for _ in range(200):
        first_row = {"a": rng.choice(JSON_VALUES), "n": 1}
        last_row = {rng.choice("aab"): rng.choice(JSON_VALUES), "n": 2}
        rows = [first_row, first_row, last_row]
        batch = parsing._parse_with_polars("\n".join(map(json.dumps, rows)).encode())
        if batch is None:
            continue
        fast_path_count += 1
        actual = list_filled_parts(batch.columns)
        if last_row == {"b": None, "n": 2}:
            actual.setdefault("b", {})  # polars may omit an unsampled key that is always null.
        assert actual == list_filled_parts(parsing.split_rows(rows))
    assert fast_path_count > 30


def test_array_supports_nested_objects_and_large_keys():
    rows = [{"key": 2**60 + 1, "user": {"kg": 1.234}, "text": "}, {"}, {"key": 5, "user": None}]
    assert get_cells(read_content(json.dumps(rows))) == {
        "key": [str(2**60 + 1), "5"],
        "user.kg": [1.234, None],
        "text": ["}, {", None],
    }


@pytest.mark.parametrize("second_line", ['{"a": 2,}', "[2]"])
def test_invalid_line_is_rejected_with_line_number(second_line):
    error = capture_error(read_content, f'{{"a": 1}}\n{second_line}\n')
    assert error.code == "invalid_json"
    assert "Line 2" in error.detail


def test_deep_nesting_is_rejected():
    text = '{"a": ' + "[" * 100_000 + "]" * 100_000 + "}"
    assert capture_error(read_content, text).code == "json_too_deep"


def test_oversized_line_is_rejected_before_its_end_is_read(monkeypatch):
    monkeypatch.setattr(get_settings(), "max_unpacked_bytes", 16 * BLOCK_SIZE)
    file = io.BytesIO(b'{"a": "' + b"x" * (4 * BLOCK_SIZE) + b'"}\n')
    assert capture_error(read_table, file).code == "too_large_unpacked"
    assert file.tell() < 3 * BLOCK_SIZE


@pytest.mark.slow
def test_line_limit_does_not_apply_to_minified_array(monkeypatch):
    monkeypatch.setattr(get_settings(), "max_unpacked_bytes", 16 * BLOCK_SIZE)
    assert len(read_content(json.dumps([{"a": "x" * (BLOCK_SIZE // 40)}] * 100))) == 100
