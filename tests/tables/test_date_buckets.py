from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from app.exceptions import InvalidInputError
from app.tables.date_buckets import (
    assign_date_buckets,
    find_next_bucket_start,
    format_bucket,
    load_time_zone,
)

INTERVALS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}


def parse_seconds(*texts):
    return np.array([datetime.fromisoformat(text).timestamp() for text in texts])


def list_bucket_labels(seconds, frequency, zone_name):
    buckets = assign_date_buckets(seconds, frequency, load_time_zone(zone_name))
    return [format_bucket(buckets.starts[code], frequency) for code in buckets.codes]


@pytest.mark.parametrize("zone_name", ["UTC", "Europe/Paris", "Asia/Kathmandu", "America/Denver"])
@pytest.mark.parametrize("frequency", INTERVALS)
def test_bucket_starts_match_polars(frequency, zone_name):
    seconds = np.random.default_rng(0).integers(1.70e9, 1.77e9, 500)
    times = pl.from_epoch(pl.Series(seconds)).dt.replace_time_zone("UTC")
    expected = times.dt.convert_time_zone(zone_name).dt.truncate(INTERVALS[frequency]).dt.epoch("s")
    buckets = assign_date_buckets(seconds + 0.999, frequency, load_time_zone(zone_name))
    starts = np.array([start.timestamp() for start in buckets.starts])
    assert starts.tolist() == sorted(set(expected))
    assert starts[buckets.codes].tolist() == expected.to_list()


def test_repeated_hour_is_two_buckets_of_one_day():
    seconds = parse_seconds("2026-10-25T00:30Z", "2026-10-25T01:30Z", "2026-10-25T22:59Z")
    assert list_bucket_labels(seconds, "hour", "europe/paris")[:2] == [
        "2026-10-25T02:00:00+02:00",
        "2026-10-25T02:00:00+01:00",
    ]
    assert list_bucket_labels(seconds, "day", "Europe/Paris") == ["2026-10-25"] * 3


@pytest.mark.parametrize("frequency", INTERVALS)
@pytest.mark.parametrize(
    ("zone_name", "transition"),
    [
        ("America/Santiago", "2026-09-06T04:00Z"),  # midnight is skipped
        ("America/Havana", "2026-11-01T05:00Z"),  # midnight is repeated
        ("America/St_Johns", "2009-11-01T02:31Z"),  # the clock returns to the previous day
        ("Australia/Lord_Howe", "2026-04-04T15:00Z"),  # back by half an hour
        ("Australia/Lord_Howe", "2026-10-03T15:30Z"),  # forward by half an hour
        ("Pacific/Chatham", "2026-04-04T14:00Z"),  # at 03:45
        ("Pacific/Apia", "2011-12-30T10:00Z"),  # a day is skipped
    ],
)
def test_buckets_partition_time_around_offset_transitions(zone_name, transition, frequency):
    time_zone = load_time_zone(zone_name)
    seconds = parse_seconds(transition) + 60 * np.r_[-120:0:10, -1, 0:121:10]
    buckets = assign_date_buckets(seconds, frequency, time_zone)
    starts = [start.timestamp() for start in buckets.starts]
    ends = [find_next_bucket_start(start, frequency).timestamp() for start in buckets.starts]
    assert starts[1:] == ends[:-1]
    for value, code in zip(seconds, buckets.codes, strict=True):
        assert starts[code] <= value < ends[code]
        [start] = assign_date_buckets(value[None], frequency, time_zone).starts
        assert start.timestamp() == starts[code]


def test_missing_timestamps_have_no_bucket():
    buckets = assign_date_buckets(np.array([np.nan, 5.0]), "day", load_time_zone("UTC"))
    assert buckets.codes.tolist() == [-1, 0]
    assert buckets.starts == [datetime(1970, 1, 1, tzinfo=UTC)]


@pytest.mark.parametrize("name", ["Paris", "", "Europe", "+01:00"])
def test_unknown_time_zone_is_rejected(name):
    with pytest.raises(InvalidInputError) as error:
        load_time_zone(name)
    assert error.value.code == "unknown_time_zone"


def test_timestamp_outside_the_calendar_is_rejected():
    with pytest.raises(InvalidInputError) as error:
        assign_date_buckets(np.array([0, 1e15]), "month", load_time_zone("UTC"))
    assert error.value.code == "invalid_date"
