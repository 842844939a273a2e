"""Prometheus metrics."""

import re

from prometheus_client.parser import text_string_to_metric_families

from app.config import Settings
from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import ROOT
from benchmarks.harness.processes import wait_until
from benchmarks.harness.samples import LONG_JOB_REQUEST, LOSS_REQUEST

SETTINGS_PAGE = ROOT / "docs" / "configuration.md"
METRICS_PAGE = ROOT / "docs" / "deployment.md"


def get_metric_value(client, name, **labels):
    for family in text_string_to_metric_families(client.get("/metrics").text):
        for sample in family.samples:
            if (sample.name, sample.labels) == (name, labels):
                return sample.value
    raise LookupError(f"No sample of {name} has the labels {labels}.")


def test_manual_lists_all_settings():
    documented_names = re.findall(r"^\| `(TALWEG_\w+)`", SETTINGS_PAGE.read_text(), re.MULTILINE)
    assert set(documented_names) == {f"TALWEG_{name.upper()}" for name in Settings.model_fields}


def test_manual_lists_all_metrics(api_client):
    documented_names = re.findall(r"^\| `(talweg_\w+)`", METRICS_PAGE.read_text(), re.MULTILINE)
    exported_names = re.findall(r"# TYPE (talweg_\w+)", api_client.get("/metrics").text)
    assert set(documented_names) == set(exported_names) - {"talweg_request_seconds_created"}


def test_latency_is_labelled_by_route_template(api_client):
    for loss_name in ("mse", "mae"):
        assert_success(api_client.post(f"/v1/losses/{loss_name}", json=LOSS_REQUEST))
    api_client.get("/no/such/path")

    def count_requests(**labels):
        return get_metric_value(api_client, "talweg_request_seconds_count", **labels)

    assert count_requests(method="POST", route="/v1/losses/{name}", status="200") >= 2
    assert count_requests(method="GET", route="other", status="404") >= 1


def test_gauges_track_queued_running_and_cancelled_jobs(api_client):
    def count_cancelled_jobs():
        return get_metric_value(api_client, "talweg_job_outcomes", status="cancelled")

    initial_cancelled_count = count_cancelled_jobs()
    running_job = api_client.submit_job(LONG_JOB_REQUEST)
    queued_job = api_client.submit_job(LONG_JOB_REQUEST)
    try:
        wait_until(lambda: get_metric_value(api_client, "talweg_rows_per_second") > 0)
        for name in ("queue_depth", "jobs_running", "workers", "store_up"):
            assert get_metric_value(api_client, f"talweg_{name}") == 1, name
        assert get_metric_value(api_client, "talweg_oldest_wait_seconds") > 0
    finally:
        for job in (queued_job, running_job):
            api_client.post(f"/v1/jobs/{job['id']}/cancel")
            api_client.wait_for_job(job["id"])
    assert count_cancelled_jobs() == initial_cancelled_count + 2
