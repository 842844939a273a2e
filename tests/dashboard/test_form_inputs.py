"""Number formats and the narrow layout of the dataset view, and JSON parameters at /docs."""

import json
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from benchmarks.harness.processes import wait_until
from tests.support.dashboard import get_button, read_table_cells


def test_percent_column_is_shown_in_percent_with_checkbox_in_viewport(page, api_client):
    dataset = api_client.upload_dataset("discount,price\n0%,1234.56\n29.9%,1234.51\n")
    page.set_viewport_size({"width": 360, "height": 900})
    page.goto(f"/#/datasets/{dataset['id']}")
    ranges = [row[2].partition(" · ")[0] for row in read_table_cells(page, "Columns")]
    assert ranges == ["0 to 29.9 %", "1,234.51 to 1,234.56"]
    box = page.get_by_label("Leave out price").bounding_box()
    assert box["x"] + box["width"] <= 360


def test_integer_fields_accept_digit_groups(page, dataset_id):
    query = "target=fraud&batch_size=1,024&learning_rate=1.000&false_alarm=2&miss=1.000"
    page.goto(f"/#/datasets/{dataset_id}?{query}")
    expect(page.locator(".plan")).to_contain_text("costs 2, and a miss 1.")
    page.get_by_text("Advanced options").click()
    page.locator("[name=epochs]").fill("1.000")
    page.route("**/v1/jobs", lambda route: route.abort())
    with page.expect_request("**/v1/jobs") as submission:
        get_button(page, "Train").click()
    expected_fields = {"epochs": 1000, "batch_size": 1024, "learning_rate": 1}
    assert expected_fields.items() <= submission.value.post_data_json.items()


def test_api_reference_sends_object_parameters_as_json(page, api_client):
    parameters = {
        "params": {"delta": 2},
        "costs": {"false_alarm": 1, "miss": 2},
        "class_weight": {"1": 2},
        "types": {"y_true": "number"},
    }
    document = api_client.get("/openapi.json").json()
    path = "/v1/losses/{name}"
    operation = document["paths"][path]["post"]  # The rest would take seconds to render.
    operation["parameters"] = [
        entry for entry in operation["parameters"] if entry["name"] in ("name", *parameters)
    ]
    del operation["requestBody"]
    document["paths"] = {path: {"post": operation | {"responses": {}}}}
    document["components"]["schemas"] = {"Costs": document["components"]["schemas"]["Costs"]}
    page.route("**/openapi.json", lambda route: route.fulfill(json=document))
    page.goto("/docs#/Losses/compute_loss")
    for name, value in parameters.items():
        control = page.locator(f"tr[data-param-name={name}] input")
        expect(control).to_have_attribute("type", "text")
        control.fill(json.dumps(value))

    def has_all_parameters():
        with page.expect_request("**/v1/losses/*") as request:
            get_button(page, "Execute").press("Enter")
        query = parse_qs(urlsplit(request.value.url).query)
        return {name: json.loads(texts[0]) for name, texts in query.items()} == parameters

    wait_until(has_all_parameters, "Swagger UI's debounced inputs to apply")
