"""The model view: reasons for predictions, drift, and the comparison with another model."""

import json
import random

import pytest
from playwright.sync_api import expect

from benchmarks.harness.client import assert_success
from tests.support.dashboard import (
    SHORT_JOB_FIELDS,
    drop_file,
    get_button,
    get_card,
    parse_number,
    read_table_cells,
    run_curl_snippet,
)

COLUMN_NAME = "<img src=x>"
DRIFT_TITLE = "Have the inputs drifted?"
COMPARISON_TITLE = "Is it better than another model?"


def generate_deliveries_csv(seed, row_count=300, distance_offset=0):
    """`days` and `late` depend on the distance, in COLUMN_NAME, and on `carrier`."""
    rng = random.Random(seed)
    lines = [f"{COLUMN_NAME},carrier,weight,route,days,late"]
    for index in range(row_count):
        distance, carrier = rng.uniform(0, 10) + distance_offset, rng.choice(["<b>air</b>", "road"])
        days = distance + 2 * (carrier == "road") + rng.gauss(0, 0.5)
        late = "yes" if days > 6 else "no"
        lines.append(f"{distance:.3f},{carrier},{rng.random():.3f},{index % 20},{days:.3f},{late}")
    return "\n".join(lines)


@pytest.fixture(scope="module")
def model_ids(api_client):
    """Two models of `days`, of which "weak" lacks the distance, and a classifier of `late`."""
    dataset_id = api_client.upload_dataset(generate_deliveries_csv(seed=1))["id"]
    base_request = {"dataset": dataset_id, **SHORT_JOB_FIELDS, "learning_rate": 0.03}
    fields_by_name = {
        "strong": {"target": "days", "ignore": ["late"]},
        "weak": {"target": "days", "ignore": ["late", COLUMN_NAME]},
        "binary": {"target": "late", "ignore": ["days"], "positive_class": "no"},
    }
    model_ids = {
        name: api_client.run_job(base_request | fields)["result"]["model_id"]
        for name, fields in fields_by_name.items()
    }
    assert_success(api_client.put("/v1/aliases/days-current", json={"model": model_ids["weak"]}))
    yield model_ids
    api_client.delete("/v1/aliases/days-current")


@pytest.mark.parametrize(
    ("model_name", "base_label"),
    [("strong", "Average prediction"), ("binary", "Average chance of no")],
)
def test_reasons_sum_to_prediction_and_cover_only_displayed_rows(
    page, model_ids, model_name, base_label
):
    page.goto(f"/#/models/{model_ids[model_name]}")
    card = get_card(page, "Predict new rows")
    with page.expect_response("**/predict?*") as response:
        drop_file(page, "new.csv", generate_deliveries_csv(seed=2, row_count=50), card)
    body = response.value.json()
    assert (len(body["predictions"]), len(body["explanations"])) == (50, 10)

    for index, explanation in enumerate(body["explanations"]):
        reasons = card.locator("td.reasons").nth(index)
        expect(reasons.locator("li > :first-child")).to_have_text(
            [
                base_label,
                *(f"{item['column']} = {item['value']}" for item in explanation["columns"]),
                "Other columns",
            ]
        )
        total = sum(map(parse_number, reasons.locator(".number").all_inner_texts()))
        if model_name == "binary":
            probability = body["probabilities"][index][body["classes"].index("no")]
            assert total == pytest.approx(100 * probability, abs=0.3)
        else:
            assert total == pytest.approx(body["predictions"][index], abs=0.01)
    assert page.locator("main img").count() == 0


def test_predictions_are_displayed_if_explanations_exceed_limit(page, model_ids):
    page.route(
        "**/predict?explain*", lambda route: route.fulfill(status=413, json={"detail": "Limit."})
    )
    page.goto(f"/#/models/{model_ids['strong']}")
    card = get_card(page, "Predict new rows")
    drop_file(page, "new.csv", generate_deliveries_csv(seed=2, row_count=3), card)
    assert [len(row) for row in read_table_cells(page, "Predictions")] == [2, 2, 2]
    expect(card.locator(".notice.warning")).to_contain_text("Limit.")


def test_drift_ranks_columns_and_displays_distributions(page, api_client, model_ids):
    content = generate_deliveries_csv(seed=3, distance_offset=5)
    dataset_id = api_client.upload_dataset(content, "shifted.csv")["id"]
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"/#/models/{model_ids['strong']}")
    card = get_card(page, DRIFT_TITLE)
    get_button(card, "Check for drift").click()
    expect(card.get_by_role("alert")).to_be_visible()

    card.get_by_label("Or use a dataset").select_option(dataset_id)
    get_button(card, "Check for drift").click()
    expect(card.locator(".notice.warning")).to_contain_text("1 of 4 columns")
    report = json.loads(run_curl_snippet(page, "Check this drift"))
    rows = read_table_cells(page, "Drift by column")
    assert [row[0] for row in rows] == [column["column"] for column in report["columns"]]
    assert rows[0][:3] == [COLUMN_NAME, "Drifted", f"{report['columns'][0]['psi']:.3f}"]

    get_button(card, "carrier").press("Enter")
    carrier = next(column for column in report["columns"] if column["column"] == "carrier")
    assert read_table_cells(page, "Distribution of carrier") == [
        [item["label"], f"{item['reference']:.1%}", f"{item['current']:.1%}"]
        for item in carrier["distributions"][0]["bins"]
    ]
    assert page.locator("main img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_stale_drift_response_does_not_replace_newer_result(page, model_ids):
    pending_routes = []
    page.route("**/drift", lambda route: pending_routes.append(route), times=1)
    page.goto(f"/#/models/{model_ids['strong']}")
    card = get_card(page, DRIFT_TITLE)
    drop_file(page, "first.csv", "a\n1\n", card)
    with page.expect_request("**/drift"):
        get_button(card, "Check for drift").click()
    drop_file(page, "second.csv", generate_deliveries_csv(seed=4), card)
    get_button(card, "Check for drift").click()
    expect(card.locator(".notice.good")).to_contain_text("300 rows of second.csv")

    with page.expect_event("requestfinished", lambda request: request.url.endswith("/drift")):
        pending_routes[0].continue_()
    page.evaluate("fetch('/v1/aliases').then(response => response.json())")  # Drains the callbacks.
    assert card.get_by_role("alert").count() == 0
    expect(card.locator(".notice.good")).to_contain_text("second.csv")


def test_comparison_displays_verdict_interval_and_excluded_rows(page, model_ids, tmp_path):
    training_lines = generate_deliveries_csv(seed=1).splitlines()[1:]
    content = "\n".join([generate_deliveries_csv(seed=5, row_count=200), *training_lines[:50]])
    (tmp_path / "new.csv").write_text(content)
    page.goto(f"/#/models/{model_ids['strong']}")
    card = get_card(page, COMPARISON_TITLE)
    card.get_by_label("Compare with").select_option("days-current")
    option_values = card.locator("[name=reference] option").evaluate_all(
        "options => options.map(option => option.value)"
    )
    assert set(option_values) & set(model_ids.values()) == {model_ids["weak"]}

    card.get_by_label("Cluster by").fill("route")
    drop_file(page, "new.csv", content, card)
    get_button(card, "Compare the models").click()
    verdict = card.locator(".notice.good")
    expect(verdict).to_contain_text("This model is better than days-current")
    evaluation = json.loads(run_curl_snippet(page, "Run this comparison", tmp_path))
    low, high = evaluation["reference"]["confidence_interval"]
    expect(verdict).to_contain_text(f"is {-evaluation['reference']['difference']:.4g} lower")
    expect(verdict).to_contain_text(f"{-high:.4g} to {-low:.4g} in its favour")
    assert evaluation["excluded_rows"] > 0
    card.get_by_label("Cluster by").fill("edited after the request")
    expect(card.locator("dd")).to_have_text(
        [
            f"{evaluation['value']:.4g}",
            f"{evaluation['reference']['value']:.4g}",
            model_ids["weak"],
            f"{evaluation['n']} rows of new.csv",
            f"{evaluation['excluded_rows']} rows",
            "route (20 clusters)",
        ]
    )


def test_comparison_distinguishes_worse_from_inconclusive(page, model_ids):
    page.goto(f"/#/models/{model_ids['weak']}")
    card = get_card(page, COMPARISON_TITLE)
    card.get_by_label("Compare with").select_option(model_ids["strong"])
    for row_count, expected_text in [(200, "is worse than"), (3, "do not show whether")]:
        drop_file(page, "new.csv", generate_deliveries_csv(seed=6, row_count=row_count), card)
        get_button(card, "Compare the models").click()
        expect(card.locator(".notice").first).to_contain_text(expected_text)
