"""Parsing of date and time columns."""

import pytest

from app.tables.profile import profile_table
from app.tables.target_fitting import fit_target
from tests.support.tables import (
    capture_error,
    fit_transformer,
    get_contents,
    read_csv_cells,
    store_and_load_table,
)

TIMES = ["09:30", "9:30:15 PM", "00:05", "23:55", "NA"]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-01-31", "2026/1/31", "31/01/2026", "1/31/2026", "31.01.2026", "31.1.2026"),
        *("31-01-26", "31.01.26", "31 Jan 2026", "31-Jan-26", "January 31st, 2026"),
        *("31 de enero de 2026", "31. Januar 2026", "31 janv. 2026", "Sat, 31 Jan 2026"),
        *("2026-01-31T00:00:00Z", "2026-01-31 00:00:00+01:00", "1/31/2026 12:00 AM"),
        *("2026-01-31T00:00:00.000-0500", "2026年1月31日"),
    ],
)
@pytest.mark.slow
def test_date_formats_are_parsed(cell):
    table = read_csv_cells([cell, cell, ""])
    assert get_contents(table)["value"] == ("date", ["2026-01-31", "2026-01-31", None])


@pytest.mark.parametrize(
    ("name", "cell", "expected"),
    [
        ("when", "31/01/2026 2:05:09 pm", "2026-01-31T14:05:09"),
        ("when", "2026-01-31 14:05:09.250", "2026-01-31T14:05:09.250"),
        ("week", "2026-W05", "2026-01-26"),
        ("month", "2026-02", "2026-02-01"),
        ("month", "Feb 2026", "2026-02-01"),
        ("order_date", "46053", "2026-01-31"),
        ("order_date", "20260131", "2026-01-31"),
        ("timestamp", "1769817600", "2026-01-31"),
    ],
)
def test_timestamps_periods_and_numeric_dates_are_parsed(name, cell, expected):
    assert read_csv_cells([cell, cell], name=name).columns[name].to_list() == [expected] * 2


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["46174", "17/06/2026"], ["2026-06-01", "2026-06-17"]),
        (["9999-12-31", "2026-01-31"], ["9999-12-31", "2026-01-31"]),
    ],
)
def test_serial_numbers_and_distant_years_among_dates_are_parsed(cells, expected):
    assert get_contents(read_csv_cells(cells))["value"] == ("date", expected)


@pytest.mark.parametrize(
    ("years", "expected_years"),
    [
        (["68", "54", "45", "99", "04"], [1968, 1954, 1945, 1999, 2004]),
        (["54", "60"], [1954, 1960]),
        (["24", "26", "55"], [2024, 2026, 2055]),
    ],
)
def test_two_digit_years_minimize_range_and_keep_century_at_prediction(years, expected_years):
    cells = [f"16/07/{year}" for year in years]
    expected = [f"{year}-07-16" for year in expected_years]
    table = read_csv_cells(cells)
    assert table.columns["value"].to_list() == expected
    reference_format = table.table_format.replace(required_columns=["value"])
    assert read_csv_cells(cells[:1], reference_format).columns["value"].to_list() == expected[:1]


def test_time_column_is_parsed_stored_and_profiled():
    table = read_csv_cells(TIMES)
    expected = ["09:30:00", "21:30:15", "00:05:00", "23:55:00", None]
    assert get_contents(store_and_load_table(table))["value"] == ("time", expected)
    profile = profile_table(table).columns[1]
    assert (profile.min, profile.max) == ("00:05:00", "23:55:00")


def test_time_column_has_cyclic_features():
    features, _ = fit_transformer(read_csv_cells(TIMES))
    date_parts = [feature.date_part for feature in features.numeric_features]
    assert date_parts == [None, "day_sine", "day_cosine"]


def test_time_column_is_rejected_as_target():
    assert capture_error(fit_target, read_csv_cells(TIMES), ["value"]).code == "invalid_target"
