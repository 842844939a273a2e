"""Each process's peak RSS during upload, training and prediction on 1,000,000 x 30 numbers."""

import time

import numpy as np
import polars as pl

from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.processes import read_peak_rss_bytes
from benchmarks.harness.reporting import (
    create_argument_parser,
    format_duration,
    format_megabytes,
    print_table,
)

ROW_COUNT = 1_000_000
COLUMN_COUNT = 30
# 300 MB, plus four copies of the table in float32.
TARGET_BYTES = 300 * 10**6 + 4 * ROW_COUNT * COLUMN_COUNT * 4
# A substring of each process's command line.
COMMAND_PATTERNS = {"training": "spawn_main", "Celery": "-m worker", "API": "app.cli serve"}


def write_table(path):
    values = np.random.default_rng(0).normal(size=(ROW_COUNT, COLUMN_COUNT - 1)).round(5)
    frame = pl.DataFrame(values, [f"x{index}" for index in range(COLUMN_COUNT - 1)])
    frame.with_columns(y=(pl.col("x0") * pl.col("x1") > 0).cast(pl.Int8)).write_csv(path)


def run_workflow(client, table_path):
    """Yield the name of each step after it has run."""
    with table_path.open("rb") as file:
        dataset_id = assert_success(client.post("/v1/datasets", files={"file": file}))["id"]
    yield "upload"

    job_id = client.submit_job({"dataset": dataset_id, "target": "y"})["id"]
    job = client.wait_for_job(job_id, timeout_seconds=600)
    assert job["result"]["metrics"]["accuracy"] > 0.9, job
    yield "train with the defaults"

    predict_path = f"/v1/models/{job['result']['model_id']}/predict"
    response = client.post(predict_path, json={"dataset": dataset_id})
    assert len(assert_success(response)["predictions"]) == ROW_COUNT
    yield "predict the dataset, as JSON"

    with table_path.open("rb") as file:
        response = client.post(predict_path, params={"format": "csv"}, files={"file": file})
    assert response.content.count(b"\n") == ROW_COUNT + 1
    yield "predict the file, as CSV"


def format_peak_memory(server):
    """Yield a table cell for each of COMMAND_PATTERNS."""
    processes = server.get_process_tree()
    for pattern in COMMAND_PATTERNS.values():
        [pid] = [process.pid for process in processes if pattern in " ".join(process.cmdline())]
        yield format_megabytes(read_peak_rss_bytes(pid))


def measure_workflow(server, table_path):
    yield ["start", "", *format_peak_memory(server)]
    start_time = time.perf_counter()
    for step_name in run_workflow(server.client, table_path):
        seconds = time.perf_counter() - start_time
        yield [step_name, format_duration(seconds), *format_peak_memory(server)]
        start_time = time.perf_counter()


def main():
    create_argument_parser(__doc__).parse_args()
    with Deployment() as deployment:
        table_path = deployment.directory / "table.csv"
        write_table(table_path)
        print_table(
            f"Peak memory for {ROW_COUNT:,} x {COLUMN_COUNT} numbers "
            f"(target: {format_megabytes(TARGET_BYTES)} per process)",
            ["After", "Time", *COMMAND_PATTERNS],
            measure_workflow(deployment.start_server(), table_path),
        )


if __name__ == "__main__":
    main()
