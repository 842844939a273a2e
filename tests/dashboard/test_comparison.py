"""The comparison form and view."""

import pytest
from playwright.sync_api import expect

from benchmarks.harness.client import assert_success
from benchmarks.harness.processes import wait_until
from tests.support.dashboard import (
    LONG_JOB_FIELDS,
    get_button,
    parse_number,
    read_curve_y_positions,
    read_table_cells,
    wait_for_resource_id,
)


def test_comparison_shows_all_curves_and_leaderboard(page, api_client, dataset_id):
    page.goto(f"/#/datasets/{dataset_id}?target=fraud&hidden=8&epochs=30&seed=1")
    page.get_by_text("Compare several settings").click()
    expect(get_button(page, "Run the comparison")).to_be_disabled()
    page.get_by_role("checkbox", name="sgd").check()
    page.get_by_role("checkbox", name="adam", exact=True).check()
    page.get_by_label("Learning rates").fill("0.01, 0.0001")
    get_button(page, "Run the comparison").click()
    comparison_id = wait_for_resource_id(page, "comparisons")

    expect(page.locator(".facts")).to_contain_text("Finished")
    leaderboard = assert_success(api_client.get(f"/v1/comparisons/{comparison_id}"))["leaderboard"]
    rows = read_table_cells(page, "Leaderboard")
    assert [row[1] for row in rows] == [
        "{optimizer} · rate {learning_rate}".format(**entry["varied"]) for entry in leaderboard
    ]
    scores = [entry["score"] for entry in leaderboard]
    assert [parse_number(row[2]) for row in rows] == pytest.approx(scores, rel=1e-3)
    wait_until(
        lambda: all(read_curve_y_positions(page, index) for index in range(4)), "four curves"
    )

    page.locator(".legend button").nth(2).click()
    wait_until(lambda: not read_curve_y_positions(page, 2), "the curve to hide")
    page.get_by_role("link", name=rows[0][1], exact=True).click()
    assert wait_for_resource_id(page, "jobs") == leaderboard[0]["job_id"]


def test_comparison_of_losses_plots_common_metric_and_cancels_all_jobs(
    page, api_client, dataset_id, cancel_jobs_on_teardown
):
    job_request = {"dataset": dataset_id, "target": "margin", **LONG_JOB_FIELDS}
    request = {"job": job_request, "vary": {"loss": ["mse", "huber"]}, "rank_by": "rmse"}
    comparison = assert_success(api_client.post("/v1/comparisons", json=request))
    page.goto(f"/#/comparisons/{comparison['id']}")
    expect(page.locator(".chart h2")).to_have_text("RMSE by epoch")
    expect(page.locator(".legend > span")).to_contain_text("Epoch")
    get_button(page, "Cancel").click()
    expect(page.locator(".facts")).to_contain_text("Cancelled")
    statuses = {api_client.get_job(job_id)["status"] for job_id in comparison["jobs"]}
    assert statuses == {"cancelled"}
