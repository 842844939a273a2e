"""The API key dialog, stream reconnection, and cross-origin access from the example page."""

import json
import sys
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import ROOT, Deployment, TalwegProcess
from benchmarks.harness.processes import Process, find_free_port
from tests.support.dashboard import (
    LONG_JOB_FIELDS,
    SHORT_JOB_FIELDS,
    get_button,
    run_curl_snippet,
    wait_for_chart_epoch,
)

API_KEY = "the-key-of-these-tests"


class ApiProcesses(NamedTuple):
    with_key: TalwegProcess
    without_key: TalwegProcess


@pytest.fixture(scope="module")
def example_origin(tmp_path_factory):
    """The origin of a static file server for examples/."""
    port = find_free_port()
    arguments = [port, "--bind", "127.0.0.1", "--directory", ROOT / "examples"]
    log_path = tmp_path_factory.mktemp("examples") / "http.log"
    with Process([sys.executable, "-m", "http.server", *arguments], log_path, port) as process:
        process.wait_until_listening()
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def apis(example_origin, server):
    """Two more API processes that use the shared server's data directory and worker."""
    with Deployment(
        data_dir=server.settings["data_dir"], cors_origins=example_origin
    ) as deployment:
        with_key = deployment.start_process("api", api_key=API_KEY)
        without_key = deployment.start_process("api")
        yield ApiProcesses(with_key.wait_until_ready(), without_key.wait_until_ready())


def enter_api_key(page, api_key):
    page.get_by_role("dialog").locator("input").fill(api_key)
    page.keyboard.press("Enter")


def test_api_key_is_requested_once_and_never_displayed(page, apis):
    page.goto(f"{apis.with_key.url}/#/jobs?status=queued")
    get_button(page, "Not now").click()
    get_button(page, "Try again").click()
    enter_api_key(page, "a guess")
    expect(page.get_by_role("alert")).to_contain_text("not the right one")
    enter_api_key(page, API_KEY)
    expect(page.get_by_text("No such jobs")).to_be_visible()

    page.reload()
    assert (
        json.loads(run_curl_snippet(page, "Get this list", TALWEG_API_KEY=API_KEY))["items"] == []
    )
    assert API_KEY not in page.content() + page.url


def test_live_curve_resumes_after_disconnection(
    page, api_client, apis, dataset_id, cancel_jobs_on_teardown
):
    job_id = api_client.submit_job({"dataset": dataset_id, "target": "fraud", **LONG_JOB_FIELDS})[
        "id"
    ]
    page.goto(f"{apis.with_key.url}/#/jobs/{job_id}")
    enter_api_key(page, API_KEY)
    wait_for_chart_epoch(page, after=wait_for_chart_epoch(page))

    page.context.set_offline(True)
    page.evaluate("window.stop()")  # Offline mode does not close an open stream.
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    epoch_at_disconnection = wait_for_chart_epoch(page)
    api_client.post(f"/v1/jobs/{job_id}/cancel")
    final_epoch = api_client.wait_for_job(job_id)["curve"]["epoch"][-1]
    with page.expect_request("**/events?*") as reconnection:
        page.context.set_offline(False)
    last_event_id = int(reconnection.value.url.partition("last_event_id=")[2])
    assert epoch_at_disconnection <= last_event_id <= final_epoch
    expect(page.locator(".facts")).to_contain_text("Cancelled")
    assert wait_for_chart_epoch(page, after=final_epoch - 1) == final_epoch


def test_example_page_draws_curve_from_another_origin(page, example_origin, apis):
    page.goto(f"{example_origin}/live_curve.html?api={apis.without_key.url}")
    expect(page.get_by_role("status")).to_have_text(
        "The job ended as succeeded, after 20000 epochs."
    )
    points = page.locator("polyline").get_attribute("points").split()
    heights = [1 - float(point.split(",")[1]) for point in points]
    assert len(points) == 1000
    assert heights[-1] < 0.5 * heights[0]


def test_example_page_requires_stream_token_when_api_has_key(page, example_origin, apis):
    client = apis.with_key.client
    job_id = client.submit_job(
        {"data": {"x": [[0], [1], [2]], "y": [1, 3, 5]}, **SHORT_JOB_FIELDS}
    )["id"]
    page_url = f"{example_origin}/live_curve.html?api={apis.with_key.url}&job={job_id}"
    page.goto(page_url)
    expect(page.get_by_role("status")).to_contain_text("No stream")
    token = assert_success(client.post(f"/v1/jobs/{job_id}/events/token"))["token"]
    page.goto(f"{page_url}&token={token}")
    expect(page.get_by_role("status")).to_contain_text("succeeded, after 20 epochs")
