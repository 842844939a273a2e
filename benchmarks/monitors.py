"""Ingestion into a monitor, and the history of a year, through HTTP."""

import io
import sqlite3
import threading
from contextlib import closing

import numpy as np
import polars as pl

from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.processes import read_peak_rss_bytes
from benchmarks.harness.reporting import (
    create_argument_parser,
    format_duration,
    format_megabytes,
    format_outcome,
    print_table,
)
from benchmarks.harness.timing import Timing, measure_seconds

PATH = "/v1/monitors/demand"
FILE_ROW_COUNT = 10**6
MIN_ROWS_PER_SECOND = 200_000
MAX_HISTORY_SECONDS = 0.2
YEAR_SECONDS = 365 * 86400
YEAR_START = np.datetime64("2026-01-01", "ms")


def generate_rows(file_index, first_second, last_second, row_count=FILE_ROW_COUNT):
    """Return labelled predictions in random order, with text ids and 20 stores."""
    rng = np.random.default_rng(file_index)
    seconds = rng.integers(first_second, last_second, row_count)
    demand = rng.gamma(2, 10, row_count)
    return pl.DataFrame(
        {
            "id": "order-"
            + pl.Series(file_index * FILE_ROW_COUNT + np.arange(row_count)).cast(str),
            "time": pl.Series(YEAR_START + 1000 * seconds).dt.replace_time_zone("UTC"),
            "y_pred": demand.round(4),
            "y_true": rng.poisson(demand),
            "store": "store-" + pl.Series(rng.integers(20, size=row_count)).cast(str),
        }
    )


def encode_csv(rows):
    return rows.write_csv(datetime_format="%Y-%m-%dT%H:%M:%SZ").encode()


def encode_parquet(rows):
    file = io.BytesIO()
    rows.write_parquet(file)
    return file.getvalue()


def time_upload(client, content, route="predictions"):
    headers = {"Content-Type": "application/octet-stream"}
    return measure_seconds(
        lambda: assert_success(client.post(f"{PATH}/{route}", content=content, headers=headers))
    )


def time_history(client, **query):
    return measure_seconds(lambda: client.get(f"{PATH}/history", params=query).raise_for_status())


def describe_upload(case, seconds, has_target=True):
    rate = FILE_ROW_COUNT / seconds
    verdict = format_outcome(rate >= MIN_ROWS_PER_SECOND)
    return case, f"{rate:,.0f} rows/s", f"200,000 rows/s: {verdict}" if has_target else ""


def describe_history(case, seconds, has_target=True):
    verdict = format_outcome(seconds < MAX_HISTORY_SECONDS)
    return case, format_duration(seconds), f"200 ms: {verdict}" if has_target else ""


def record_lock_waits(database_path, stop_event, waits):
    """Take SQLite's write lock ten times a second, as a running job does."""
    with closing(sqlite3.connect(database_path, timeout=60, isolation_level=None)) as connection:
        while not stop_event.wait(0.1):
            waits.append(measure_seconds(lambda: connection.execute("BEGIN IMMEDIATE")))
            connection.execute("COMMIT")


def measure_cases(client, file_count):
    """The last file spans the whole year, so that it invalidates every cached point."""
    assert_success(client.put(PATH, json={"loss": "mae", "metrics": ["wape", "rmse"]}))
    bounds = np.linspace(0, YEAR_SECONDS, file_count).astype(int)
    for index in range(file_count - 1):
        rows = generate_rows(index, bounds[index], bounds[index + 1])
        if index == 0:
            seconds = time_upload(client, encode_csv(rows))
            yield describe_upload("CSV into an empty monitor", seconds)
        elif (seconds := time_upload(client, encode_parquet(rows))) and index == file_count - 2:
            yield describe_upload(f"Parquet, after {index} million rows", seconds)
    rows = generate_rows(file_count - 1, 0, YEAR_SECONDS)
    seconds = time_upload(client, encode_csv(rows))
    yield describe_upload(f"CSV that spans the year, after {file_count - 1} million rows", seconds)

    yield describe_history("Daily history, first request after that file", time_history(client))
    timing = Timing.from_samples([time_history(client) for _ in range(9)])
    yield describe_history("Daily history, repeated", timing.median_seconds)
    points = assert_success(client.get(f"{PATH}/history"))["points"]
    assert (len(points), sum(point["n"] for point in points)) == (365, file_count * FILE_ROW_COUNT)

    content = encode_csv(generate_rows(file_count, YEAR_SECONDS - 3600, YEAR_SECONDS, 100))
    yield "100 new predictions", format_duration(time_upload(client, content)), ""
    yield describe_history("Daily history, first request after them", time_history(client))
    for case, query in (
        ("another time zone", {"time_zone": "Europe/Paris"}),
        ("20 stores", {"group_by": "store"}),
    ):
        for kind in ("nothing cached", "repeated"):
            yield describe_history(f"Daily, {case}, {kind}", time_history(client, **query))
    seconds = time_upload(client, encode_csv(rows.select("id", "y_true")), "labels")
    yield describe_upload("CSV of labels that spans the year", seconds, has_target=False)


def main():
    parser = create_argument_parser(__doc__)
    parser.add_argument("--millions", type=int, default=10, help="stored rows (default: 10)")
    options = parser.parse_args()
    with Deployment() as deployment:
        api = deployment.start_api()
        stop_event, waits = threading.Event(), []
        arguments = (deployment.settings["data_dir"] / "talweg.db", stop_event, waits)
        threading.Thread(target=record_lock_waits, args=arguments, daemon=True).start()
        title = f"A monitor of {options.millions} million rows on SQLite"
        print_table(
            title, ["Case", "Result", "Target"], measure_cases(api.client, options.millions)
        )
        stop_event.set()
        print(f"| Longest wait for the write lock | {format_duration(max(waits))} | |")
        print(f"| Peak memory of the API | {format_megabytes(read_peak_rss_bytes(api.pid))} | |")
        print(f"| Database | {format_megabytes(arguments[0].stat().st_size)} | |")


if __name__ == "__main__":
    main()
