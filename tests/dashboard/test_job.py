"""The view of a running or finished job."""

import json
import math

import pytest
from playwright.sync_api import expect

from benchmarks.harness.client import assert_success
from benchmarks.harness.processes import wait_until
from tests.support.dashboard import (
    LONG_JOB_FIELDS,
    SHORT_JOB_FIELDS,
    drop_file,
    get_button,
    parse_number,
    read_curve_y_positions,
    read_table_cells,
    record_canvas_texts,
    run_curl_snippet,
    wait_for_chart_epoch,
    wait_for_resource_id,
)


@pytest.fixture(scope="module")
def fraud_job(api_client, dataset_id):
    return api_client.run_job(
        {"dataset": dataset_id, "target": "fraud", **SHORT_JOB_FIELDS, "epochs": 60}
    )


def test_running_job_keeps_updating_after_reload_and_can_be_cancelled(
    page, api_client, dataset_id, cancel_jobs_on_teardown
):
    job_id = api_client.submit_job({"dataset": dataset_id, "target": "fraud", **LONG_JOB_FIELDS})[
        "id"
    ]
    page.goto(f"/#/jobs/{job_id}")
    epoch_before_reload = wait_for_chart_epoch(page, after=wait_for_chart_epoch(page))
    expect(page.locator(".banner")).to_contain_text("of 1,000,000")
    expect(page.locator(".banner")).to_contain_text("left")
    page.get_by_label("Log scale").check()

    page.reload()
    expect(page.get_by_label("Log scale")).to_be_checked()
    wait_for_chart_epoch(page, after=wait_for_chart_epoch(page, after=epoch_before_reload))
    get_button(page, "Cancel").click()

    expect(page.locator(".facts")).to_contain_text("Cancelled")
    expect(page.get_by_text("How good is it?")).to_be_visible()
    final_epoch = api_client.get_job(job_id)["curve"]["epoch"][-1]
    assert wait_for_chart_epoch(page, after=final_epoch - 1) == final_epoch


def test_chart_draws_both_curves_baseline_and_best_epoch(page, fraud_job):
    record_canvas_texts(page)
    page.goto(f"/#/jobs/{fraud_job['id']}")
    result = fraud_job["result"]
    annotations = {
        f"Best epoch {result['best_epoch']}",
        f"Baseline {result['baseline']['value']:.4g}",
    }
    wait_until(lambda: annotations <= set(page.evaluate("[...canvasTexts]")), "the annotations")
    training_y, validation_y = read_curve_y_positions(page, 0), read_curve_y_positions(page, 1)
    assert validation_y[0] < 0.4 < validation_y[-1]
    assert training_y[0] < 0.4 < training_y[-1]

    page.get_by_label("Log scale").check()
    wait_until(
        lambda: read_curve_y_positions(page, 0) not in ([], training_y), "the curve to be redrawn"
    )


def test_drag_zooms_chart_and_hover_shows_values(page, fraud_job):
    page.goto(f"/#/jobs/{fraud_job['id']}")
    box = page.locator(".u-over").bounding_box()
    left_x, center_y = box["x"], box["y"] + box["height"] / 2
    page.mouse.move(left_x + box["width"] * 30.5 / 59, center_y)
    page.mouse.down()
    page.mouse.move(left_x + box["width"] * 39.5 / 59, center_y, steps=3)
    page.mouse.up()
    page.mouse.move(left_x + 2, center_y)
    expect(page.locator(".legend > span")).to_have_text("Epoch 31")
    values = [parse_number(text) for text in page.locator(".legend b").all_inner_texts()]
    curve = fraud_job["curve"]
    assert values == pytest.approx([curve["loss"][30], curve["val_loss"][30]], rel=1e-3)
    get_button(page, "Reset zoom").click()
    page.mouse.move(left_x + 2, center_y)
    expect(page.locator(".legend > span")).to_have_text("Epoch 1")


def test_classifier_view_shows_verdict_metrics_confusion_matrix_and_importance(page, fraud_job):
    page.goto(f"/#/jobs/{fraud_job['id']}")
    result = fraud_job["result"]
    expect(page.locator(".verdict")).to_contain_text(fraud_job["diagnosis"]["detail"])
    _, model_accuracy, baseline_accuracy = read_table_cells(page, "Scores")[0]
    assert model_accuracy == f"{result['metrics']['accuracy']:.1%}"
    assert baseline_accuracy == f"{result['baseline']['metrics']['accuracy']:.1%}"
    matrix = read_table_cells(page, "Confusion matrix")
    assert [row[0] for row in matrix] == ["no", "yes"]
    assert [[parse_number(cell) for cell in row[1:]] for row in matrix] == result[
        "confusion_matrix"
    ]
    importance = page.locator(".card", has_text="Which columns matter?")
    expect(importance.locator(".bars > span").first).to_have_text("amount")
    assert json.loads(run_curl_snippet(page, "Run this job again"))["spec"] == fraud_job["spec"]


def test_regression_view_plots_predicted_against_actual(page, api_client, dataset_id):
    job = api_client.run_job({"dataset": dataset_id, "target": "margin", **SHORT_JOB_FIELDS})
    page.goto(f"/#/jobs/{job['id']}")
    actual, predicted = job["result"]["sample"].values()
    dots = page.locator(".scatter circle")
    expect(dots).to_have_count(len(actual))
    coordinates = dots.evaluate_all(
        "dots => dots.map(dot => [dot.cx, dot.cy].map(c => c.baseVal.value))"
    )
    assert coordinates.index(max(coordinates)) == actual.index(max(actual))
    assert coordinates.index(min(coordinates, key=lambda point: point[1])) == predicted.index(
        max(predicted)
    )


def test_dropped_file_is_predicted_and_downloadable(page, api_client, fraud_job, tmp_path):
    file_name = "it's new; really.csv"
    content = "order_id,amount,noise,margin\nB-1,20,.5,4\nB-2,480,.5,96"
    (tmp_path / file_name).write_text(content)
    path = f"/v1/models/{fraud_job['result']['model_id']}/predict"
    probabilities = assert_success(api_client.post(path, files={"file": content}))["probabilities"]

    page.goto(f"/#/jobs/{fraud_job['id']}")
    drop_file(page, "wrong.csv", "colour\nred\n")
    expect(page.get_by_role("alert")).to_contain_text("amount")
    drop_file(page, file_name, content)
    assert [row[:-1] for row in read_table_cells(page, "Predictions")] == [
        ["1", "B-1", "no", *(f"{probability:.1%}" for probability in probabilities[0])],
        ["2", "B-2", "yes", *(f"{probability:.1%}" for probability in probabilities[1])],
    ]
    with page.expect_download() as download:
        get_button(page, "Download all as CSV").click()
    downloaded = download.value.path().read_bytes().decode("utf-8-sig")
    assert "B-2,yes" in downloaded
    assert run_curl_snippet(page, "Get these predictions", tmp_path) == downloaded


def test_suggestion_button_submits_suggested_request(page, api_client, dataset_id):
    diverging_fields = {"optimizer": {"name": "sgd", "learning_rate": 1000}, "batch_size": "full"}
    job = api_client.run_job(
        {"dataset": dataset_id, "target": "margin", **SHORT_JOB_FIELDS, **diverging_fields}
    )
    page.goto(f"/#/jobs/{job['id']}?log=true")
    expect(page.locator(".verdict")).to_contain_text("Training blew up")
    expect(page.locator(".changes")).to_contain_text("Learning rate: 1000 →")
    with page.expect_request("**/v1/jobs") as submission:
        get_button(page, "Run the suggestion").click()
    assert submission.value.post_data_json == job["diagnosis"]["suggestion"]
    expect(page.get_by_text("How good is it?")).to_be_visible()
    assert wait_for_resource_id(page, "jobs") != job["id"]


def test_axis_ticks_are_finite_for_extreme_losses(page, fraud_job):
    record_canvas_texts(page)
    curve = {"epoch": [1, 2, 3]}
    page.route("**/v1/jobs/job_*", lambda route: route.fulfill(json=fraud_job | {"curve": curve}))
    page.goto("/")
    for index, losses in enumerate([[0, 0, 0], [1, 1e-300, 0], [1, 1e150, 1e307], [5, 5, 5]]):
        curve |= {"loss": losses, "val_loss": losses}
        for query in ("", "?log=true"):
            page.evaluate("canvasTexts.clear()")
            page.goto(f"/#/jobs/job_{index}{query}")
            page.wait_for_function("() => canvasTexts.has('3')")
            ticks = {
                text
                for text in page.evaluate("[...canvasTexts]")
                if not text.startswith(("Best", "Baseline"))
            }
            assert 4 <= len(ticks) <= 15, (losses, query)
            assert all(math.isfinite(parse_number(tick)) for tick in ticks)
