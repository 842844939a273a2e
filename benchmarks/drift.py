"""Drift on 100,000 rows through HTTP, versus Evidently on DataFrames in its own process."""

import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import orjson

from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import run_temporary_server
from benchmarks.harness.reporting import create_argument_parser, format_outcome, print_table
from benchmarks.harness.timing import format_ratio, time_interleaved
from benchmarks.prediction import TRAINING_ROW_COUNT, generate_orders

ROW_COUNT = 100_000
TARGET_SPEEDUP = 5
PEER_COMMAND = [
    *("uv", "run", "--quiet", "--no-project", "--with", "evidently", "--with", "pandas<3"),
    *("python", "-P", "-Wignore", Path(__file__).with_name("drift_peer.py")),
]
PEER_NAME = "Evidently"


def start_peer(directory, reference, current):
    paths = [Path(directory, "reference.csv"), Path(directory, "current.csv")]
    for frame, path in zip((reference, current), paths, strict=True):
        frame.to_csv(path, index=False)
    environment = os.environ | {"DO_NOT_TRACK": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([*PEER_COMMAND, *paths], env=environment, text=True, **pipes)


def run_peer(peer):
    """Return the number of drifted columns."""
    print(file=peer.stdin, flush=True)
    return int(peer.stdout.readline())


def post_rows(client, path, body):
    """Return the number of drifted columns."""
    report = assert_success(client.post(path, content=body))
    return sum(column["drifted"] for column in report["columns"])


def main():
    create_argument_parser(__doc__).parse_args()
    reference, labels = generate_orders(TRAINING_ROW_COUNT, seed=0)
    current, _ = generate_orders(ROW_COUNT, seed=1)
    current["amount_2"] += 15
    with (
        tempfile.TemporaryDirectory() as directory,
        start_peer(directory, reference, current) as peer,
        run_temporary_server() as client,
    ):
        dataset = client.upload_dataset(reference.assign(returned=labels).to_csv(index=False))
        job = client.run_job({"dataset": dataset["id"], "target": "returned", "seed": 0})
        path = f"/v1/models/{job['result']['model_id']}/drift"
        csv_body = current.to_csv(index=False).encode()
        bodies = {
            "Talweg, CSV": csv_body,
            "Talweg, Parquet": current.to_parquet(),
            "Talweg, JSON rows": orjson.dumps({"rows": current.to_dict("records")}),
            "Talweg, dataset": orjson.dumps({"dataset": client.upload_dataset(csv_body)["id"]}),
        }
        functions = {PEER_NAME: partial(run_peer, peer)}
        functions |= {name: partial(post_rows, client, path, body) for name, body in bodies.items()}
        timings = time_interleaved(functions, round_count=3)
        peer_timing = timings[PEER_NAME]
        rows = []
        for name, timing in timings.items():
            is_met = peer_timing.median_seconds >= TARGET_SPEEDUP * timing.median_seconds
            verdict = f"{format_ratio(peer_timing, timing)}: {format_outcome(is_met)}"
            rows.append([name, timing, verdict if name in bodies else "", functions[name]()])
    header = ["Input", "Time", "Speedup (target 5x)", "Drifted columns (1)"]
    print_table(f"Drift on {ROW_COUNT:,} rows of 20 columns", header, rows)


if __name__ == "__main__":
    main()
