"""Time to upload, profile and store a table over HTTP, versus only parsing it with pandas."""

import gzip
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import run_temporary_server
from benchmarks.harness.reporting import create_argument_parser, print_table
from benchmarks.harness.timing import format_ratio, time_interleaved


class UploadCase(NamedTuple):
    name: str
    frame: pl.DataFrame
    write_file: Callable
    read_with_pandas: Callable | None = None
    """None if pandas needs another library or manual options to read the file."""


def generate_orders(row_count):
    """Return an id, a timestamp, 4 categorical and 11 numeric columns: 107 bytes per CSV row."""
    rng = np.random.default_rng(0)
    unix_seconds = np.sort(rng.integers(1_700_000_000, 1_760_000_000, row_count))
    return pl.DataFrame(
        {
            "order_id": "A" + pl.Series(rng.permutation(row_count) + 10**6).cast(pl.String),
            "placed": pl.Series(unix_seconds * 1000).cast(pl.Datetime("ms")),
            "customer": "c" + pl.Series(rng.integers(0, 100_000, row_count)).cast(pl.String),
            "city": rng.choice(["Málaga", "León", "Madrid", "A Coruña"], row_count),
            "payment": rng.choice(["card", "paypal", "transfer"], row_count),
            "returned": rng.choice(["yes", "no"], row_count),
            **{f"amount_{index}": rng.lognormal(3, 1, row_count).round(2) for index in range(6)},
            **{f"count_{index}": rng.integers(0, 500, row_count) for index in range(5)},
        }
    )


def generate_numbers(row_count, column_count):
    values = np.random.default_rng(0).normal(size=(row_count, column_count)).round(6)
    return pl.DataFrame(values, [f"x{index}" for index in range(column_count)])


def write_csv(frame, path):
    frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")


def write_gzipped_csv(frame, path):
    write_csv(frame, path)
    path.write_bytes(gzip.compress(path.read_bytes(), compresslevel=1))


def write_spanish_excel_csv(frame, path):
    euro_amounts = pl.col(pl.Float64).cast(pl.String).str.replace(".", ",", literal=True) + " €"
    text = frame.with_columns(euro_amounts).write_csv(
        separator=";", datetime_format="%d/%m/%Y %H:%M", line_terminator="\r\n"
    )
    path.write_bytes(text.encode("cp1252"))


def write_xlsx(frame, path):
    with path.open("wb") as file:
        frame.write_excel(file)


def write_npz(frame, path):
    with path.open("wb") as file:
        np.savez(file, x=frame.to_numpy(), y=np.zeros(len(frame)))


def generate_cases():
    large_orders = generate_orders(930_000)
    medium_orders = generate_orders(93_000)
    read_gzipped_csv = partial(pd.read_csv, compression="gzip")
    read_json_lines = partial(pd.read_json, lines=True)
    yield UploadCase("CSV, 930,000 orders", large_orders, write_csv, pd.read_csv)
    yield UploadCase("CSV, numbers only", generate_numbers(350_000, 30), write_csv, pd.read_csv)
    yield UploadCase("CSV, 5,000 columns", generate_numbers(2_100, 5_000), write_csv, pd.read_csv)
    yield UploadCase("CSV, 93,000 orders", medium_orders, write_csv, pd.read_csv)
    yield UploadCase("CSV, 1,000 orders", generate_orders(1_000), write_csv, pd.read_csv)
    yield UploadCase("CSV, gzipped", medium_orders, write_gzipped_csv, read_gzipped_csv)
    yield UploadCase("CSV from a Spanish Excel", medium_orders, write_spanish_excel_csv)
    yield UploadCase("JSON Lines", medium_orders, pl.DataFrame.write_ndjson, read_json_lines)
    yield UploadCase("xlsx", generate_orders(20_000), write_xlsx)
    yield UploadCase("Parquet", large_orders, pl.DataFrame.write_parquet)
    yield UploadCase("Arrow", large_orders, pl.DataFrame.write_ipc)
    yield UploadCase(".npz", generate_numbers(350_000, 30), write_npz)


def time_upload(client, case, path):
    """Write the case's table to `path`, and return its table row."""
    case.write_file(case.frame, path)
    datasets = []

    def upload_file():
        with path.open("rb") as file:
            datasets.append(assert_success(client.post("/v1/datasets", files={"file": file})))

    functions = {"Talweg": upload_file}
    if case.read_with_pandas:
        functions["pandas"] = partial(case.read_with_pandas, path)
    timings = time_interleaved(functions, round_count=3)
    for dataset in datasets:
        assert dataset["rows"] == len(case.frame)
        client.delete(f"/v1/datasets/{dataset['id']}")
    return [
        case.name,
        f"{case.frame.height:,} x {case.frame.width:,}",
        f"{path.stat().st_size / 1e6:.1f} MB",
        timings["Talweg"],
        timings.get("pandas", ""),
        format_ratio(timings["pandas"], timings["Talweg"]) if "pandas" in timings else "",
    ]


def main():
    create_argument_parser(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as directory, run_temporary_server(workers=1) as client:
        print_table(
            "Uploading a table",
            ["File", "Rows x columns", "Size", "Talweg", "pandas", "Speedup"],
            (time_upload(client, case, Path(directory, "table")) for case in generate_cases()),
        )


if __name__ == "__main__":
    main()
