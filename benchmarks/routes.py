"""Latency of the routes and commands that no other benchmark covers, at three table sizes."""

import subprocess
from functools import partial

import polars as pl

from benchmarks.harness.deployment import COMMAND, Deployment, build_environment
from benchmarks.harness.reporting import create_argument_parser, print_table
from benchmarks.harness.timing import time_interleaved
from benchmarks.tables import generate_orders, write_csv

ROW_COUNTS = (1_003, 20_003, 200_003)


def prepare_actions(server, row_count):
    """Upload a table and train on it. Return the functions to time, by name."""
    client = server.client
    table_path = server.log_path.with_name(f"{row_count}.csv")
    is_late = (pl.col("amount_0") > 30) ^ (pl.col("payment") == "card")
    write_csv(generate_orders(row_count).with_columns(late=is_late).drop("customer"), table_path)
    dataset_id = client.upload_dataset(table_path)["id"]
    job_request = {"dataset": dataset_id, "target": "late", "model": {"hidden": [32]}, "epochs": 3}
    job = client.run_job(job_request)
    model_id = job["result"]["model_id"]
    model_path = f"/v1/models/{model_id}"
    dataset_body = {"dataset": dataset_id}
    table_upload = {"file": table_path.read_bytes()}
    model_upload = {"file": client.get(f"{model_path}/download").content}

    def bind_request(method, path, **options):
        return lambda: client.request(method, path, **options).raise_for_status()

    def bind_command(arguments):
        command = [*COMMAND, *arguments.split()]
        environment = build_environment(url=server.url)
        return partial(subprocess.run, command, env=environment, check=True, capture_output=True)

    return {
        "Get a dataset": bind_request("GET", f"/v1/datasets/{dataset_id}"),
        "Preview a job": bind_request("POST", "/v1/jobs/preview", json=job_request),
        "Replay a job's stream": bind_request("GET", f"/v1/jobs/{job['id']}/events"),
        "Predict a dataset": bind_request("POST", f"{model_path}/predict", json=dataset_body),
        "Predict a file, as CSV": bind_request(
            "POST", f"{model_path}/predict?format=csv", files=table_upload
        ),
        "Evaluate on a dataset": bind_request("POST", f"{model_path}/evaluate", json=dataset_body),
        "Importance": bind_request("GET", f"{model_path}/importance"),
        "Download a model": bind_request("GET", f"{model_path}/download"),
        "Import a model": bind_request("POST", "/v1/models", files=model_upload),
        "Update an alias": bind_request("PUT", "/v1/aliases/late", json={"model": model_id}),
        "`talweg --help`": bind_command("--help"),
        "`talweg jobs`": bind_command("jobs"),
        "`talweg loss`": bind_command(f"loss mae {table_path} --true amount_0 --pred amount_1"),
        "`talweg train`, 3 epochs": bind_command(
            f"train {table_path} -t late --hidden 32 --set epochs=3"
        ),
        "`talweg predict`": bind_command(f"predict {model_id} {table_path}"),
    }


def time_actions(server):
    actions_by_size = {row_count: prepare_actions(server, row_count) for row_count in ROW_COUNTS}
    for name in actions_by_size[ROW_COUNTS[0]]:
        functions = {row_count: actions[name] for row_count, actions in actions_by_size.items()}
        yield [name, *time_interleaved(functions, round_count=3).values()]


def main():
    create_argument_parser(__doc__).parse_args()
    with Deployment() as deployment:
        header = ["Action", *(f"{row_count:,} rows" for row_count in ROW_COUNTS)]
        print_table("Other routes and commands", header, time_actions(deployment.start_server()))


if __name__ == "__main__":
    main()
