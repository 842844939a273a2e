"""Parquet and Arrow columns keep their stored types and values."""

import datetime as dt
import io
import json
import uuid
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from app.tables.profile import profile_table
from app.tables.readers.columnar import parquet
from app.tables.readers.columnar.reader import read_numeric_columns
from tests.support.tables import capture_error, get_contents, read_content
from tests.tables.readers.samples import (
    get_cells,
    write_arrow,
    write_bytes,
    write_json,
    write_parquet,
)

UUIDS = [uuid.UUID(int=2**127 + index) for index in range(2)]
LARGE_KEYS = [10**30 + 1, 10**30 + 2]
LABELS = ["b", "a", None, "b"] * 9
NOON = dt.datetime(2026, 1, 31, 12, tzinfo=dt.UTC)
ARRAYS_AND_VALUES = {
    "uuid": (pa.array([key.bytes for key in UUIDS], pa.uuid()), list(map(str, UUIDS))),
    "bytes": (pa.array(["León".encode(), None]), ["León", None]),
    "offset": (pa.array([NOON], pa.timestamp("us", "+05:30")), [NOON.timestamp() + 5.5 * 3600]),
    "time": (pa.array([dt.time(9, 30), None], pa.time32("ms")), [34200, None]),
    "keys": (pa.array(map(Decimal, LARGE_KEYS), pa.decimal128(38, 0)), list(map(str, LARGE_KEYS))),
    "decimal256": (pa.array([Decimal("1.25")], pa.decimal256(50, 2)), [1.25]),
    "float16": (pa.array([1.25, None]).cast(pa.float16()), [1.25, None]),
    "float32": (pa.array([1.25, None], pa.float32()), [1.25, None]),
    "dictionary": (pa.array(LABELS).dictionary_encode(), LABELS),
    "null": (pa.array([None, None]), [None, None]),
}


@pytest.mark.parametrize("write_table", [write_parquet, write_arrow])
@pytest.mark.parametrize(("array", "expected"), ARRAYS_AND_VALUES.values(), ids=ARRAYS_AND_VALUES)
def test_arrow_type_keeps_its_values(array, expected, write_table):
    column = read_content(write_table(pa.table({"value": array}))).columns["value"]
    if column.is_temporal:
        np.testing.assert_array_equal(column.values, np.array(expected, float))
    else:
        assert column.to_list() == expected


def test_nested_columns_are_flattened():
    frame = pl.DataFrame(
        {
            "at": [NOON],
            "ok": [True],
            "big": [2**60 + 1],
            "scores": [[0.25, 0.75]],
            "tags": [["a", "b"]],
            "user": [{"age": 30}],
        }
    )
    assert profile_table(read_content(write_bytes(frame.write_parquet))).preview == [
        {
            "at": "2026-01-31T12:00:00",
            "ok": True,
            "big": str(2**60 + 1),
            "scores_1": 0.25,
            "scores_2": 0.75,
            "tags": "a; b",
            "user.age": 30,
        }
    ]


@pytest.mark.parametrize("max_batch_bytes", [1, 40, 2**24])
def test_parquet_column_batches_preserve_order(max_batch_bytes, monkeypatch):
    monkeypatch.setattr(parquet, "_MAX_BATCH_BYTES", max_batch_bytes)
    columns = {"a": [0.5, 1.5], "b": [7, 3], "c": [2.5, 4.5], "d": ["x", "y"], "e": [9, 4]}
    content = write_parquet(pa.table(columns), row_group_size=1)
    assert list(get_cells(read_content(content)).items()) == list(columns.items())
    selected = read_numeric_columns(io.BytesIO(content), lambda _: ["e", "a", "b"])
    assert {name: values.tolist() for name, values in selected.items()} == {
        name: columns[name] for name in "eab"
    }


@pytest.mark.parametrize("zone", ["Europe/Madrid", "-03:00"])
def test_zoned_timestamps_match_their_iso_text(zone):
    timestamps = pa.array([NOON, NOON + dt.timedelta(150), NOON], pa.timestamp("us", zone))
    table = pa.table({"at": timestamps, "units": [4, 1, 9]})
    expected = get_contents(read_content(write_json(table.to_pylist())))
    assert get_contents(read_content(write_parquet(table))) == expected


@pytest.mark.parametrize(
    "array",
    [pa.array([b"\xff\xd8"]), pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8()))],
    ids=["bytes", "map"],
)
def test_unsupported_type_is_rejected_with_column_name(array):
    error = capture_error(read_content, write_parquet(pa.table({"photo": array})))
    assert error.code == "unreadable_column"
    assert "photo" in error.detail


def test_int96_timestamp_keeps_year_9999():
    table = pa.table({"valid_to": [dt.datetime(2026, 3, 1), dt.datetime(9999, 12, 31)]})
    content = write_parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_content(content).columns["valid_to"].to_list() == ["2026-03-01", "9999-12-31"]


@pytest.mark.parametrize(
    ("frequency", "ordinal", "expected_date"),
    [
        ("M", 660, "2025-01-01"),
        ("Q-DEC", 221, "2025-04-01"),
        ("Q-MAR", 224, "2025-04-01"),
        ("Y-DEC", 55, "2025-01-01"),
        ("W-SUN", 2890, "2025-05-12"),
        ("D", 20223, "2025-05-15"),
    ],
)
def test_pandas_period_becomes_its_start_date(frequency, ordinal, expected_date):
    metadata = {
        "ARROW:extension:name": "pandas.period",
        "ARROW:extension:metadata": json.dumps({"freq": frequency}),
    }
    schema = pa.schema([pa.field("period", pa.int64(), metadata=metadata)])
    table = read_content(write_parquet(pa.table([[ordinal, None]], schema=schema)))
    assert get_contents(table) == {"period": ("date", [expected_date, None])}


@pytest.mark.parametrize("write_table", [write_parquet, write_arrow])
def test_pandas_index_has_type_id(write_table):
    content = write_table(pa.table({"units": [5, 9, 2], "__index_level_0__": [7, 0, 3]}))
    assert [column.type for column in read_content(content).columns.values()] == ["number", "id"]
