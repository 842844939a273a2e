"""Request ids and the access log."""

import json
import re

from benchmarks.harness.client import assert_success
from benchmarks.harness.processes import wait_until
from benchmarks.harness.samples import JOB_REQUEST


def find_log_entries(server, **expected_fields):
    complete_lines = server.log.split("\n")[:-1]
    entries = [json.loads(line) for line in complete_lines if line.startswith("{")]
    return [entry for entry in entries if expected_fields.items() <= entry.items()]


def test_log_links_request_id_to_job_id_and_worker(server, api_client):
    request_id = "checkout-17"
    response = api_client.post("/v1/jobs", json=JOB_REQUEST, headers={"X-Request-ID": request_id})
    assert response.headers["x-request-id"] == request_id
    job_id = assert_success(response)["id"]
    api_client.wait_for_job(job_id)

    def has_worker_entry():
        return any("worker" in entry["logger"] for entry in find_log_entries(server, job_id=job_id))

    assert find_log_entries(server, request_id=request_id, job_id=job_id)
    assert find_log_entries(
        server, request_id=request_id, method="POST", path="/v1/jobs", status=202
    )
    wait_until(has_worker_entry)


def test_invalid_request_id_is_replaced(api_client):
    response = api_client.get("/healthz", headers={"X-Request-ID": '"} {"level": "error'})
    assert re.fullmatch("[0-9a-f]{16}", response.headers["x-request-id"])
