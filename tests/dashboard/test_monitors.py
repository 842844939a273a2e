"""The monitor views: creation, uploads, history and alerts."""

import json
import random

import pytest
from playwright.sync_api import expect

from benchmarks.harness.client import assert_success
from tests.support.dashboard import (
    drop_file,
    get_button,
    get_card,
    read_curve_y_positions,
    read_table_cells,
    run_curl_snippet,
)

SEGMENT_COLUMN = "<i>store"
SEGMENT_NAME = "<img src=x>"
PREDICTIONS_CSV = """order,time,forecast
A,2027-01-04T10:00:00Z,10
B,2027-01-04T11:00:00Z,20
C,2027-01-04T23:30:00Z,30
"""


def generate_month_rows():
    """Return 28 days of rows for two stores. SEGMENT_NAME's error increases from 26 January."""
    rng = random.Random(1)
    rows = []
    for day in range(1, 29):
        for index in range(80):
            store, label = SEGMENT_NAME if index % 2 else "south", rng.uniform(20, 60)
            error = rng.gauss(0, 12 if day >= 26 and store == SEGMENT_NAME else 2)
            time = f"2027-01-{day:02}T{index % 24:02}:00:00Z"
            row = {"id": f"{day}-{index}", "time": time, "y_pred": label + error, "y_true": label}
            rows.append(row | {SEGMENT_COLUMN: store})
    return rows


@pytest.fixture(scope="module")
def monitor_url(api_client):
    path = "/v1/monitors/dashboard-month"
    assert_success(api_client.put(path, json={"loss": "mae", "metrics": ["wape", "bias"]}))
    assert_success(api_client.post(f"{path}/predictions", json={"rows": generate_month_rows()}))
    yield "/#/monitors/dashboard-month"
    api_client.delete(path)


def test_monitor_is_created_filled_and_deleted(page, api_client):
    page.goto("/#/monitors")
    page.get_by_role("link", name="New monitor").click()
    page.get_by_label("Name").fill("dashboard-new")
    page.locator("[name=loss]").select_option("huber")
    page.get_by_label("Time zone").fill("Europe/Nowhere")
    page.get_by_label("WAPE").check()
    page.get_by_text("More options").click()
    page.get_by_label("delta").fill("2")
    get_button(page, "Create the monitor").click()
    expect(page.get_by_role("alert")).to_contain_text("Europe/Nowhere")
    page.get_by_label("Time zone").fill("Europe/Paris")
    get_button(page, "Create the monitor").click()
    expect(page.get_by_role("heading", name="No predictions yet")).to_be_visible()

    card = get_card(page, "Add predictions")
    drop_file(page, "forecasts.csv", PREDICTIONS_CSV, card)
    card.get_by_label("Id column").fill("order")
    get_button(card, "Store the predictions").click()
    expect(card.get_by_role("alert")).to_contain_text("y_pred")
    card.get_by_label("Prediction column").fill("forecast")
    get_button(card, "Store the predictions").click()
    expect(card.locator(".notice.good")).to_contain_text("3 predictions from forecasts.csv")
    expect(page.get_by_role("heading", name="Waiting for labels")).to_be_visible()

    card = get_card(page, "Add labels")
    drop_file(page, "sales.csv", "id,y_true\nA,11\nB,29\nZ,5\n", card)
    get_button(card, "Store the labels").click()
    expect(card.locator(".notice.warning").first).to_contain_text("prediction yet: 1")
    expect(page.locator(".facts")).to_contain_text("1 pending label")
    # C is on 5 January in Paris. The Huber losses of A and B are 0.5 and 16.
    assert [row[:4] + row[5:] for row in read_table_cells(page, "Periods")] == [
        ["5 Jan 2027", "0", "1", "\N{EN DASH}", "\N{EN DASH}"],
        ["4 Jan 2027", "2", "0", "8.25", "25.0%"],
    ]

    get_button(page, "Delete").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.locator("h1")).to_have_text("Monitors")
    assert api_client.get("/v1/monitors/dashboard-new").status_code == 404


def test_creation_does_not_replace_existing_monitor(page, api_client, monitor_url):
    page.goto("/#/monitors?create")
    page.get_by_label("Name").fill("dashboard-month")
    page.get_by_label("Name").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("dashboard-month")
    assert api_client.get("/v1/monitors/dashboard-month").json()["metrics"] == ["wape", "bias"]


def test_alerts_are_listed_and_marked_in_chart(page, monitor_url):
    page.goto("/#/monitors")
    row = page.get_by_role("row", name="dashboard-month")
    expect(row.locator(".badge")).to_have_text("Alerting")
    row.get_by_role("link").click()
    rows = read_table_cells(page, "Alerts")
    history = json.loads(run_curl_snippet(page, "Get this history"))
    assert [row[:3] for row in rows] == [
        [
            f"{int(alert['time'][8:10])} Jan 2027",
            "Active" if alert["active"] else "Past",
            f"{alert['value']:.4g}",
        ]
        for alert in reversed(history["alerts"])
    ]
    last_point = history["points"][-1]
    expect(page.locator(".legend b")).to_have_text(
        [f"{last_point['value']:.4g}", f"{last_point['baseline']['value']:.4g}"]
    )
    expect(page.locator(".plot canvas")).to_be_visible()
    y_positions = read_curve_y_positions(page, 0)
    assert y_positions[-1] < y_positions[0] - 0.1

    # A swatch in the markers' color lets the same helper find the markers.
    page.locator(".legend .swatch").first.evaluate("swatch => swatch.style.color = 'var(--bad)'")
    marker_positions = read_curve_y_positions(page, 0)
    assert marker_positions
    assert max(marker_positions) < y_positions[0] - 0.1


def test_history_parameters_are_applied_and_persist_after_reload(page, api_client, monitor_url):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(monitor_url)
    page.get_by_label("Frequency").select_option("week")
    page.get_by_label("Time zone").fill("Asia/Tokyo")
    page.get_by_label("Time zone").press("Enter")
    page.get_by_label("From").fill("2027-01-11")
    page.get_by_label("Split by").select_option(SEGMENT_COLUMN)
    expect(page.locator(".legend button")).to_contain_text([SEGMENT_NAME, "south"])
    page.locator("[name=segment]").select_option(label=SEGMENT_NAME)
    page.locator("[name=metric]").select_option("wape")

    query = {"frequency": "week", "time_zone": "Asia/Tokyo", "start": "2027-01-11"}
    history = api_client.get(
        "/v1/monitors/dashboard-month/history", params=query | {"group_by": SEGMENT_COLUMN}
    ).json()
    points = [point for point in reversed(history["points"]) if point["group"] == SEGMENT_NAME]
    for _ in range(2):
        expect(get_card(page, "WAPE over time")).to_contain_text(
            f"By week in Asia/Tokyo, from 2027-01-11, where {SEGMENT_COLUMN} is {SEGMENT_NAME}."
        )
        expect(page.locator(".legend b")).to_have_text([f"{points[0]['metrics']['wape']:.1%}"])
        assert [row[:5] for row in read_table_cells(page, "Periods")] == [
            [f"Week of {day} Jan 2027", SEGMENT_NAME, str(point["n"]), "0", f"{point['value']:.4g}"]
            for day, point in zip((25, 18, 11), points, strict=True)
        ]
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.reload()


def test_history_recovers_from_error_and_cancels_stale_request(page, monitor_url):
    page.goto(f"{monitor_url}?time_zone=Europe/Nowhere")
    expect(page.get_by_role("alert").filter(has_text="Europe/Nowhere")).to_be_visible()
    page.get_by_label("Time zone").fill("UTC")
    page.get_by_label("Time zone").press("Enter")
    assert len(read_table_cells(page, "Periods")) == 10
    get_button(get_card(page, "Periods"), "Show more").click()
    assert len(read_table_cells(page, "Periods")) == 28

    page.route("**/history?frequency=hour*", lambda _route: None)
    with page.expect_request("**/history?frequency=hour*"):
        page.get_by_label("Frequency").select_option("hour")
    with page.expect_event("requestfailed", lambda request: "frequency=hour" in request.url):
        page.get_by_label("Frequency").select_option("month")
    assert [row[:2] for row in read_table_cells(page, "Periods")] == [["Jan 2027", "2,240"]]

    page.get_by_label("From").fill("2028-01-01")
    expect(page.get_by_role("heading", name="No predictions in this range")).to_be_visible()
    page.goto("/#/monitors/unknown")
    expect(page.locator("h1")).to_have_text("Not found")


def test_classifier_history_has_only_scalar_metrics_and_distinct_repeated_hours(page, api_client):
    path = "/v1/monitors/dashboard-classes"
    definition = {"loss": "zero_one", "classes": ["no", "yes"], "time_zone": "Europe/Paris"}
    assert_success(
        api_client.put(path, json=definition | {"metrics": ["accuracy", "confusion_matrix"]})
    )
    rows = [
        {"id": 1, "time": "2026-10-25T00:30:00Z", "y_pred": "yes", "y_true": "yes"},
        {"id": 2, "time": "2026-10-25T01:30:00Z", "y_pred": "yes", "y_true": "no"},
    ]
    assert_success(api_client.post(f"{path}/predictions", json={"rows": rows}))
    page.goto("/#/monitors/dashboard-classes?frequency=hour")
    assert read_table_cells(page, "Periods") == [
        ["25 Oct 2026, 02:00 UTC+01:00", "1", "0", "1", "0", "0.0%"],
        ["25 Oct 2026, 02:00 UTC+02:00", "1", "0", "0", "0", "100.0%"],
    ]
    expect(page.locator("[name=metric] option")).to_have_text(["Loss", "Accuracy"])
    api_client.delete(path)
