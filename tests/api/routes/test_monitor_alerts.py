"""Alerts in a monitor's history, in its status and in /metrics."""

import itertools
from datetime import date, timedelta

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.harness.client import assert_problem, assert_success
from benchmarks.harness.processes import wait_until

_monitor_numbers = itertools.count()


def format_day(day):
    return (date(2026, 1, 1) + timedelta(day)).isoformat()


def send_days(client, path, days, **scales_by_store):
    rng = np.random.default_rng(days[0])
    rows = [
        {
            "id": f"{store}-{day}-{index}",
            "time": f"{format_day(day)}T12:00:00",
            "y_pred": 0,
            "y_true": scale * rng.normal(),
            "store": store,
        }
        for day in days
        for store, scale in scales_by_store.items()
        for index in range(60)
    ]
    assert_success(client.post(f"{path}/predictions", json={"rows": rows}))
    return rows


def get_history(client, path, **query):
    return assert_success(client.get(f"{path}/history", params=query))


def get_alert_gauge(client, path):
    for family in text_string_to_metric_families(client.get("/metrics").text):
        if family.name == "talweg_monitor_alerts":
            values = {sample.labels["monitor"]: sample.value for sample in family.samples}
            return values.get(path.rpartition("/")[2])
    raise LookupError("talweg_monitor_alerts")


@pytest.fixture
def path(api_client):
    path = f"/v1/monitors/alerts-{next(_monitor_numbers)}"
    yield path
    api_client.delete(path)


def test_alert_is_reported_everywhere_until_recovery(api_client, path):
    definition = {"loss": "mae", "time_zone": "Europe/Paris", "alerts": {"group_by": ["store"]}}
    assert not assert_success(api_client.put(path, json=definition))["alerting"]
    reference_rows = send_days(api_client, path, range(28), north=1, south=1)
    assert get_history(api_client, path)["alerts"] == []
    wait_until(lambda: get_alert_gauge(api_client, path) == 0)

    send_days(api_client, path, [28], north=5, south=1)
    wait_until(lambda: get_alert_gauge(api_client, path) == 2)
    history = get_history(api_client, path)
    [alert], point = history["alerts"], history["points"][-1]
    assert [alert[key] for key in ("time", "n", "value")] == [point["time"], 120, point["value"]]
    expected_value = np.mean([abs(row["y_true"]) for row in reference_rows])
    assert alert["reference_value"] == pytest.approx(expected_value)
    assert alert["reference_end"] == alert["time"] == "2026-01-29T00:00:00+01:00"
    assert 0 < alert["p_value"] < 1e-4
    assert get_history(api_client, path, start=format_day(28))["alerts"] == [alert]
    assert get_history(api_client, path, end=format_day(28))["alerts"] == []
    [store_alert] = get_history(api_client, path, group_by="store")["alerts"]
    assert store_alert["group"] == "north"
    monitor = assert_success(api_client.get(path))
    assert (monitor["alerting"], monitor["active_alerts"]) == (True, [alert, store_alert])
    assert monitor in assert_success(api_client.get("/v1/monitors"))["items"]

    send_days(api_client, path, [29], north=1, south=1)
    assert not assert_success(api_client.get(path))["alerting"]
    assert get_history(api_client, path)["alerts"] == [alert | {"active": False}]
    assert get_alert_gauge(api_client, path) == 0
    api_client.delete(path)
    assert get_alert_gauge(api_client, path) is None


def test_changing_the_reference_changes_the_status(api_client, path):
    def put_reference(reference):
        body = {"loss": "mae", "alerts": {"reference": reference}}
        monitor = assert_success(api_client.put(path, json=body))
        return monitor["alerting"], [warning["code"] for warning in monitor["warnings"]]

    put_reference(None)
    send_days(api_client, path, range(10), north=3)
    send_days(api_client, path, range(10, 20), north=1)
    send_days(api_client, path, range(20, 23), north=3)
    assert put_reference(None) == (False, [])
    assert put_reference({"start": format_day(10), "end": format_day(20)}) == (True, [])
    assert put_reference({"value": 2.4}) == (False, [])
    assert put_reference({"value": 0.8}) == (True, [])
    assert put_reference({"end": "2020-01-01"}) == (False, ["empty_reference"])


def test_recent_hours_of_a_long_history_use_the_first_reference(api_client, path):
    assert_success(api_client.put(path, json={"loss": "mae"}))
    send_days(api_client, path, range(14), north=1)
    send_days(api_client, path, [200], north=8)
    [alert] = get_history(api_client, path, frequency="hour", start=format_day(200))["alerts"]
    assert alert["reference_start"] == "2026-01-01T12:00:00Z"


@pytest.mark.parametrize(
    "alerts",
    [
        {"reference": {}},
        {"reference": {"start": "2026-01-01"}},
        {"reference": {"value": 1, "end": "2026-01-01"}},
        {"reference": {"start": "2026-02-01", "end": "2026-01-01T00:00:00Z"}},
        {"group_by": ["shop"]},
    ],
)
def test_invalid_settings_are_rejected(api_client, path, alerts):
    body = {"loss": "mae", "segments": ["store"], "alerts": alerts}
    assert_problem(api_client.put(path, json=body))
    assert api_client.get(path).status_code == 404
