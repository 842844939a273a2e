"""The dataset upload and the job form."""

import json

from playwright.sync_api import expect

from benchmarks.harness.client import assert_success
from tests.support.dashboard import (
    drop_file,
    generate_transactions_csv,
    get_button,
    read_table_cells,
    run_curl_snippet,
    wait_for_resource_id,
)


def test_dropped_file_shows_columns_and_starts_job(page, api_client):
    page.goto("/")
    drop_file(page, "week 12.csv", generate_transactions_csv(60))
    uploaded_id = wait_for_resource_id(page, "datasets")
    expect(page.locator("h1")).to_have_text("week 12.csv")
    assert [row[:2] for row in read_table_cells(page, "Columns")] == [
        ["order_id", "id"],
        ["amount", "number"],
        ["noise", "number"],
        ["fraud", "boolean"],
        ["margin", "number"],
    ]
    expect(get_button(page, "Train")).to_be_disabled()

    page.get_by_label("What should the model predict?").select_option("fraud")
    page.get_by_label("Leave out margin").check()
    expect(page.locator(".plan")).to_contain_text("whether fraud is “yes”")
    expect(page.locator(".notice.warning")).to_contain_text("order_id")
    expect(page.get_by_label("Epochs")).to_be_hidden()
    get_button(page, "Train").click()

    spec = api_client.wait_for_job(wait_for_resource_id(page, "jobs"))["spec"]
    assert (spec["dataset"], spec["target"], spec["ignore"]) == (uploaded_id, "fraud", ["margin"])


def test_ambiguous_file_is_parsed_again_with_selected_option(page):
    page.goto("/")
    drop_file(
        page, "sales.csv", "day,sold\n03/04/2026,1\n01/02/2026,5\n07/01/2026,2\n05/11/2026,9\n"
    )
    expect(page.get_by_role("alert")).to_contain_text("date_order")
    page.get_by_label("Date order").select_option("Day first")
    get_button(page, "Read the file again").click()
    assert read_table_cells(page, "Columns")[0][2] == "2026-01-07 to 2026-11-05"


def test_advanced_options_show_defaults_and_only_compatible_losses(page, api_client, dataset_id):
    page.goto(f"/#/datasets/{dataset_id}")
    for target, task in [("fraud", "binary"), ("margin", "regression")]:
        page.get_by_label("What should the model predict?").select_option(target)
        expect(page.locator(".plan")).to_contain_text(target)
        preview = assert_success(
            api_client.post("/v1/jobs/preview", json={"dataset": dataset_id, "target": target})
        )
        spec = preview["spec"]
        pairs = assert_success(api_client.get(f"/v1/advice?task={task}"))["pairs"]
        expect(page.locator("[name=loss] option")).to_have_text(
            [
                f"Auto: {spec['loss']['name']} · {spec['model']['output_activation']}",
                *(f"{pair['loss']} · {pair['output_activation']}" for pair in pairs),
            ]
        )
        epochs_field = page.locator(".field", has=page.locator("[name=epochs]"))
        expect(epochs_field.locator("input")).to_have_attribute(
            "placeholder", f"Auto: {spec['epochs']}"
        )
        expect(epochs_field).to_contain_text(preview["reasons"]["epochs"])


def test_specified_options_persist_after_reload_and_reach_job_spec(page, api_client, dataset_id):
    page.goto(f"/#/datasets/{dataset_id}?target=amount")
    page.get_by_text("Advanced options").click()
    page.get_by_label("Epochs").fill("many")
    expect(page.get_by_role("alert")).to_contain_text("epochs")
    page.get_by_label("Epochs").fill("3")
    page.get_by_label("Hidden layers").fill("6, 4")
    page.get_by_label("Held-out rows").fill("0")
    page.get_by_label("Loss and output").select_option(label="mae · exponential")
    page.locator("[name=optimizer]").select_option("rmsprop")

    page.reload()
    expect(page.locator(".plan")).to_contain_text("None are held out")
    curl_spec = json.loads(run_curl_snippet(page, "Start this job"))["spec"]
    get_button(page, "Train").click()
    spec = api_client.wait_for_job(wait_for_resource_id(page, "jobs"))["spec"]
    assert spec | {"seed": 0} == curl_spec | {"seed": 0}
    assert (spec["epochs"], spec["validation"], spec["model"]["hidden"]) == (3, None, [6, 4])
    assert (spec["loss"]["name"], spec["model"]["output_activation"]) == ("mae", "exponential")
    assert spec["optimizer"]["name"] == "rmsprop"


def test_sample_data_button_starts_job(page, api_client, cancel_jobs_on_teardown):
    page.goto("/")
    get_button(page, "Try it with shop data").click()
    job_id = wait_for_resource_id(page, "jobs")
    expect(page.get_by_role("link", name="tecnomarket-orders.csv")).to_be_visible()
    for event in api_client.stream_events(f"/v1/jobs/{job_id}/events"):
        if event.name == "curve" and event.data["epoch"][-1] >= 4:
            break
    job = api_client.get_job(job_id)
    assert job["curve"]["val_loss"][-1] < 0.9 * job["progress"]["baseline"]
    assert job["warnings"] == []


def test_job_can_be_started_with_keyboard_only(page, api_client):
    def focus_with_tab_key(locator):
        expect(locator).to_be_enabled()
        for _ in range(10):
            page.keyboard.press("Tab")
            if locator.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab does not reach {locator}")

    file = {
        "name": "a.csv",
        "mimeType": "text/csv",
        "buffer": generate_transactions_csv(40).encode(),
    }
    page.on("filechooser", lambda chooser: chooser.set_files(file))
    page.goto("/")
    focus_with_tab_key(page.locator("[type=file]"))
    page.keyboard.press("Space")
    wait_for_resource_id(page, "datasets")
    focus_with_tab_key(page.get_by_label("What should the model predict?"))
    page.keyboard.type("fraud")
    focus_with_tab_key(get_button(page, "Train"))
    page.keyboard.press("Enter")
    assert api_client.wait_for_job(wait_for_resource_id(page, "jobs"))["spec"]["target"] == "fraud"
    expect(page.locator("h1")).to_be_focused()
