"""Verdicts, thresholds and progress of jobs, and live jobs in many tabs."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from benchmarks.harness.client import assert_success
from tests.support.dashboard import (
    LONG_JOB_FIELDS,
    SHORT_JOB_FIELDS,
    get_button,
    read_table_cells,
    wait_for_chart_epoch,
)

MAX_BROWSER_CONNECTION_COUNT = 6


@pytest.fixture
def long_job_request(dataset_id, cancel_jobs_on_teardown):
    return {"dataset": dataset_id, "target": "fraud", **LONG_JOB_FIELDS}


def test_healthy_verdict_is_replaced_after_cancellation_or_leak_warning(
    page, api_client, dataset_id
):
    job_request = {"dataset": dataset_id, "target": "fraud", **SHORT_JOB_FIELDS, "epochs": 2}
    request = {"job": job_request, "vary": {"batch_size": [16, 32, 64]}}
    comparison_id = assert_success(api_client.post("/v1/comparisons", json=request))["id"]
    path = f"/v1/comparisons/{comparison_id}"
    jobs = [api_client.wait_for_job(job_id) for job_id in api_client.get(path).json()["jobs"]]
    leak_warning = {"code": "target_leak", "detail": "Possible target leakage."}
    overrides = [{}, {"status": "cancelled"}, {"warnings": [leak_warning]}]
    comparison = api_client.get(path).json()
    for job, override, row in zip(jobs, overrides, comparison["leaderboard"], strict=True):
        diagnosis = {"verdict": "healthy", "detail": "", "suggestion": None}
        job |= {"diagnosis": diagnosis, "warnings": []} | override
        row |= {"job_id": job["id"], "status": job["status"], "verdict": "healthy"}
    page.route(f"**{path}", lambda route: route.fulfill(json=comparison))
    page.route("**/v1/jobs?*", lambda route: route.fulfill(json={"items": jobs}))

    page.goto(f"/#/comparisons/{comparison_id}")
    expect(page.locator("td .badge")).to_have_text(["Healthy", "Cancelled", "Possible leak"])
    page.goto("/#/jobs")
    verdicts = [row[2].splitlines()[0] for row in read_table_cells(page, "Jobs")]
    assert verdicts == ["Healthy", "–", "Possible leak"]
    for job, tone in zip(jobs, ["good", "neutral", "warning"], strict=True):
        page.route(f"**/v1/jobs/{job['id']}?*", lambda route, _, job=job: route.fulfill(json=job))
        page.goto(f"/#/jobs/{job['id']}")
        expect(page.locator(f".verdict.{tone}")).to_be_visible()


def test_suggestion_of_default_settings_is_shown(page, api_client):
    content = "x,y\n" + "".join(f"{index % 2},{index // 2 % 2}.5\n" for index in range(80))
    request = {"dataset": api_client.upload_dataset(content)["id"], "target": "y"}
    job = api_client.run_job(request | SHORT_JOB_FIELDS | {"optimizer": "sgd", "validation": None})
    assert job["diagnosis"]["suggestion"]["model"] is None
    page.goto(f"/#/jobs/{job['id']}")
    expect(page.locator(".changes")).to_contain_text("Optimizer: sgd → auto")


def test_predictions_show_threshold(page, api_client, dataset_id):
    costs = {"false_alarm": 1, "miss": 30}
    job = api_client.run_job(
        {"dataset": dataset_id, "target": "fraud", "costs": costs, **SHORT_JOB_FIELDS}
    )
    page.goto(f"/#/jobs/{job['id']}")
    get_button(page, "Try it on the rows it learned from").click()
    expect(page.locator(".threshold")).to_contain_text("“yes”")
    expect(page.locator(".threshold b")).to_have_text("3.23%")  # 1 / 31


def test_rate_search_shows_progress_and_ends_without_epochs(page, api_client, long_job_request):
    job = api_client.submit_job(long_job_request | {"learning_rate": "auto"})
    page.goto(f"/#/jobs/{job['id']}")
    expect(page.locator(".banner")).to_contain_text("so far")
    expect(page.locator("progress:indeterminate")).to_be_visible()
    get_button(page, "Cancel").click()
    expect(page.locator(".legend > span")).to_have_text("No epoch was completed")


def test_more_tabs_than_connections_follow_live_job(page, api_client, long_job_request):
    # Slow epochs keep the curve short, so that seven charts are cheap to draw.
    job_id = api_client.submit_job(long_job_request | {"model": {"hidden": [512, 512]}})["id"]
    with ExitStack() as stack:
        tabs = [
            stack.enter_context(page.context.new_page())
            for _ in range(MAX_BROWSER_CONNECTION_COUNT)
        ]
        for tab in [*tabs, page]:
            tab.set_viewport_size({"width": 360, "height": 300})
            tab.goto(f"/#/jobs/{job_id}")
        for tab in tabs:
            wait_for_chart_epoch(tab)
        wait_for_chart_epoch(tabs[0], after=wait_for_chart_epoch(page))
        get_button(page, "Cancel").click()
        for tab in tabs:
            expect(tab.locator(".facts")).to_contain_text("Cancelled")
        final_epoch = api_client.get_job(job_id)["curve"]["epoch"][-1]
        assert wait_for_chart_epoch(tabs[0], after=final_epoch - 1) == final_epoch


def test_legend_swatches_of_ten_runs_are_distinct(page, api_client, long_job_request):
    request = {"job": long_job_request, "vary": {"batch_size": list(range(1, 11))}}
    comparison_id = assert_success(api_client.post("/v1/comparisons", json=request))["id"]
    api_client.post(f"/v1/comparisons/{comparison_id}/cancel")
    page.goto(f"/#/comparisons/{comparison_id}")
    lines = page.locator(".legend .swatch path")
    expect(lines).to_have_count(10)
    styles = lines.evaluate_all(
        "lines => lines.map(line => getComputedStyle(line)).map(s => s.stroke + s.strokeDasharray)"
    )
    assert len(set(styles)) == 10
