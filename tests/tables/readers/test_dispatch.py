"""Every format and dialect of a table gives the same columns, and other files are rejected."""

import csv
import datetime as dt
import gzip
import json
import random
import zipfile

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from app.config import get_settings
from app.exceptions import TalwegError
from app.learning.model.prediction import predict_table
from app.tables.profile import profile_table
from app.tables.readers.json_rows import parsing as json_parsing
from app.tables.readers.json_rows.reader import parse_json_rows, read_json_rows
from tests.support.fitting import SMALL_JOB, train_job
from tests.support.tables import capture_error, get_contents, read_content
from tests.tables.readers.samples import (
    CLEAN_CSV,
    CLEAN_FRAME,
    CLEAN_ROWS,
    SPANISH_CSV,
    TITLED_SHEET,
    write_arrow,
    write_bytes,
    write_csv,
    write_json,
    write_parquet,
    write_xlsx,
)

QUOTED_CSV = write_csv(CLEAN_ROWS, quoting=csv.QUOTE_ALL)
HEADER_LINE = CLEAN_CSV.splitlines(keepends=True)[0]
EQUIVALENT_FILES = {
    **{
        f"spanish {encoding}": SPANISH_CSV.encode(encoding)
        for encoding in ("cp1252", "utf-8-sig", "utf-16", "utf-16-le")
    },
    **{
        f"separator {separator!r}": write_csv(CLEAN_ROWS, delimiter=separator)
        for separator in ";\t|"
    },
    "CR CR LF line endings": CLEAN_CSV.replace("\n", "\r\r\n"),
    "CR line endings": CLEAN_CSV.replace("\n", "\r"),
    "no final newline": CLEAN_CSV.strip(),
    "all cells quoted": QUOTED_CSV,
    "space after separator": QUOTED_CSV.replace(",", ", "),
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "trailing separator in header": CLEAN_CSV.replace("\n", ",\n", 1),
    "decomposed accents": CLEAN_CSV.replace("á", "a\u0301"),
    "export metadata": "sep=,\nExported,2026-05-01\n\n" + CLEAN_CSV + "\n(4 rows)\n",
    "units row": CLEAN_CSV.replace("\n", "\n,,,€,uds,\n", 1),
    "repeated header": CLEAN_CSV.replace("2026-02-03", HEADER_LINE + "2026-02-03"),
    "gzip": gzip.compress(SPANISH_CSV.encode("cp1252")),
    "xlsx": write_xlsx(cover=[["Read me"]], sales=TITLED_SHEET),
    "parquet": write_bytes(CLEAN_FRAME.write_parquet),
    "arrow": write_bytes(CLEAN_FRAME.write_ipc),
    "arrow stream": write_bytes(CLEAN_FRAME.write_ipc_stream),
    "json lines": CLEAN_FRAME.write_ndjson().replace("\n", "\r\n\r\n", 1),
    "json lines with NaN": CLEAN_FRAME.write_ndjson().replace("null", "NaN"),
    "json array": json.dumps(json.loads(CLEAN_FRAME.write_json()), indent=2),
    "json array with NaN": CLEAN_FRAME.write_json().replace("null", "NaN"),
}


def write_zipped_csv(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("sales.csv", CLEAN_CSV)


def read_all_formats(rows, columnar_rows, reference_format):
    """Return the table by format. `columnar_rows` has null where `rows` has a missing marker."""
    arrow_table = pa.Table.from_pylist(columnar_rows)
    document = write_json(rows).encode()
    files = {
        "xlsx": write_xlsx(data=[list(rows[0]), *(row.values() for row in rows)]),
        "json lines": "\n".join(map(write_json, rows)),
        "json array": document,
        "parquet": write_parquet(arrow_table, row_group_size=16),
        "arrow": write_arrow(arrow_table),
        "arrow stream": write_arrow(arrow_table, pa.ipc.new_stream, "lz4"),
    }
    tables = {name: read_content(content, reference_format) for name, content in files.items()}
    tables["inline"] = read_json_rows(json.loads(document), reference_format)
    parsed_rows = parse_json_rows(document, 1, len(document) - 1)
    tables["large body"] = read_json_rows(parsed_rows, reference_format)
    return tables


def generate_rows(rng, row_count):
    """Return rows with some missing markers, and the same rows with null in their positions."""
    start = dt.datetime(2025, 1, 1)
    generators = {
        "weight": lambda: rng.randrange(1000, 9999) / 1000,
        "units": lambda: rng.randrange(-50, 5000),
        "sold_on": lambda: start.date() + dt.timedelta(rng.randrange(700)),
        "seen_at": lambda: start + dt.timedelta(seconds=rng.randrange(10**7)),
        "slot": lambda: dt.time(rng.randrange(24), rng.randrange(60)),
        "paid": lambda: rng.random() < 0.5,
        "city": lambda: rng.choice(["León", "A Coruña", 'the "bay"', "x: n"]),
    }

    def generate_row():
        return {name: generate() for name, generate in generators.items()}

    clean_rows = [generate_row() for _ in range(row_count)]
    rows = [dict(row) for row in clean_rows]
    for name in generators:
        for index in rng.sample(range(row_count), rng.randrange(3)):
            clean_rows[index][name] = None
            rows[index][name] = None if name == "city" else rng.choice([None, "n/a", "-"])
    return rows, clean_rows


def test_clean_csv_has_expected_types_and_values():
    assert get_contents(read_content(CLEAN_CSV)) == {
        "fecha": ("date", ["2026-01-31", "2026-02-01", "2026-02-03", "2026-03-04"]),
        "ciudad": ("category", ["Málaga", "León", "A Coruña", "Málaga"]),
        "cp": ("category", ["08001", "28004", "08001", "41002"]),
        "importe": ("number", [1234.56, 19.9, None, -7.25]),
        "unidades": ("number", [3, 1, 12, 1500]),
        "devuelto": ("boolean", [1, 0, 0, 1]),
    }


@pytest.mark.parametrize("content", EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
@pytest.mark.slow
def test_equivalent_file_matches_clean_csv(content):
    assert get_contents(read_content(content)) == get_contents(read_content(CLEAN_CSV))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_all_formats_give_same_table_and_predictions(seed, monkeypatch):
    monkeypatch.setattr(json_parsing, "_BLOCK_BYTES", 700)
    rows, clean_rows = generate_rows(random.Random(seed), 40)
    expected = read_content(
        pl.DataFrame(clean_rows).write_csv(datetime_format="%FT%T", time_format="%T")
    )
    types = [column.type for column in expected.columns.values()]
    assert types == ["number", "number", "date", "date", "time", "boolean", "category"]
    assert expected.columns["weight"].to_list() == [row["weight"] for row in clean_rows]
    for name, table in read_all_formats(rows, clean_rows, None).items():
        assert get_contents(table) == get_contents(expected), name

    request = {"data": {"rows": json.loads(write_json(rows))}, "target": "units"}
    model = train_job(request | SMALL_JOB | {"epochs": 2}).model
    expected_predictions = predict_table(model, expected).values[:9]
    assert np.ptp(expected_predictions) > 0
    tables = read_all_formats(rows[:9], clean_rows[:9], model.features.table_format)
    for name, table in tables.items():
        predictions = predict_table(model, table).values
        np.testing.assert_allclose(predictions, expected_predictions, rtol=1e-5, err_msg=name)


@pytest.mark.parametrize("marker", ["-", "n/a"])
def test_stored_numbers_ignore_reference_decimal_comma(marker):
    reference_format = read_content("shop;kg\na;1.234,5\nb;2,5\nc;3,25\n").table_format
    clean_rows = [{"shop": "a", "kg": kg} for kg in (1.234, 2.345, 3.456, None)]
    rows = [*clean_rows[:3], {"shop": "a", "kg": marker}]
    for name, table in read_all_formats(rows, clean_rows, reference_format).items():
        assert table.columns["kg"].to_list() == [1.234, 2.345, 3.456, None], name


@pytest.mark.parametrize("content", [b"", b"a,b\n\n"])
def test_file_without_rows_is_rejected(content):
    assert capture_error(read_content, content).code == "no_rows"


@pytest.mark.parametrize(
    ("content", "expected_value"),
    [(b"\x89PNG\r\n\x1a\n" + bytes(50), "image/png"), (write_bytes(write_zipped_csv), "sales.csv")],
    ids=["png", "zip"],
)
def test_unsupported_format_is_identified_in_error(content, expected_value):
    error = capture_error(read_content, content)
    assert error.code == "unreadable_file"
    assert expected_value in error.detail


@pytest.mark.parametrize("name", ["gzip", "parquet", "xlsx"])
def test_truncated_file_is_rejected(name):
    error = capture_error(read_content, EQUIVALENT_FILES[name][:-20])
    assert error.code == "unreadable_file"
    assert "truncated" in error.detail  # The code alone also covers unsupported formats.


@pytest.mark.parametrize("name", ["gzip", "xlsx", "parquet", "arrow", "json lines"])
def test_column_and_size_limits_are_enforced(name, monkeypatch):
    monkeypatch.setattr(get_settings(), "max_columns", 5)
    assert capture_error(read_content, EQUIVALENT_FILES[name]).code == "too_many_columns"
    monkeypatch.setattr(get_settings(), "max_columns", 10)
    monkeypatch.setattr(get_settings(), "max_unpacked_bytes", 100)
    assert capture_error(read_content, EQUIVALENT_FILES[name]).code == "too_large_unpacked"


@pytest.mark.slow
def test_corrupted_file_is_read_or_rejected():
    rng = random.Random(0)
    outcomes = set()
    for content in [*EQUIVALENT_FILES.values()] * 3:
        corrupted = bytearray(content.encode() if isinstance(content, str) else content)
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(len(corrupted))
            end = start + rng.choice([0, 1, 9])
            corrupted[start:end] = rng.choice([b"", b'"', b"\n", b";", b"\xff"])
        try:
            profile = profile_table(read_content(bytes(corrupted)))
        except TalwegError:
            outcomes.add("rejected")
        else:
            assert profile.rows > 0
            outcomes.add("read")
    assert outcomes == {"read", "rejected"}
