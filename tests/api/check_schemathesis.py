"""Generated requests cause no 500 and no response outside the schema. Only CI runs this file."""

import subprocess

import pytest

from benchmarks.harness.client import assert_success
from benchmarks.harness.processes import find_program
from benchmarks.harness.samples import JOB_REQUEST, generate_orders_csv

CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture
def server(deployment):
    return deployment.start_server(max_epochs=300, max_parameters=500_000)


def run_schemathesis(server, working_directory, config_text="", options=()):
    (working_directory / "schemathesis.toml").write_text(config_text)
    command = [find_program("schemathesis"), "run", f"{server.url}/openapi.json", *options]
    command += ["--checks", ",".join(CHECKS), "--seed", "1", "--generation-database", "none"]
    command += ["--phases", "examples,coverage,fuzzing", "--max-examples", "25"]
    command += ["--suppress-health-check", "all", "--request-timeout", "60"]
    result = subprocess.run(command, cwd=working_directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_all_routes_conform_to_schema(server, tmp_path):
    run_schemathesis(server, tmp_path)


def test_routes_of_existing_resources_conform_to_schema(server, tmp_path):
    client = server.client
    dataset_id = client.upload_dataset(generate_orders_csv())["id"]
    job = client.run_job({"dataset": dataset_id, "target": "returned"})
    model_id = job["result"]["model_id"]
    comparison_request = {"job": JOB_REQUEST, "vary": {"batch_size": [1]}}
    comparison = assert_success(client.post("/v1/comparisons", json=comparison_request))
    assert_success(client.put("/v1/aliases/current", json={"model": model_id}))
    path_parameters = {
        "name": "huber",
        "dataset_id": dataset_id,
        "job_id": job["id"],
        "comparison_id": comparison["id"],
        "model": model_id,
        "alias": "current",
    }
    config_lines = [f'"path.{name}" = "{value}"' for name, value in path_parameters.items()]
    run_schemathesis(
        server,
        tmp_path,
        config_text="\n".join(["[parameters]", *config_lines]),
        options=["--include-path-regex", r"\{", "--exclude-method", "DELETE"],
    )
