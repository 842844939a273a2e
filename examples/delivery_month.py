"""A month of delivery estimates: serve, monitor, see drift, get the alert, retrain and promote.

On day 12 the shop starts to use a slower carrier. A parcel's delivery time is known 5 days later.
"""

import json
import uuid
from datetime import date, timedelta

from connection import client, post_json, request_json, submit_and_wait
from tecnomarket import generate_deliveries

NEW_CARRIER_DAY = 12
LABEL_DELAY_DAYS = 5
NAME = f"delivery-{uuid.uuid4().hex[:8]}"  # of the alias and the monitor, new on each run
MONITOR_PATH = f"/v1/monitors/{NAME}"


def load_parcels(*days):
    """Return the parcels of those days of March 2026. Day 0 is the last of February."""
    rows = []
    for day in days:
        new_carrier_fraction = 0.5 if day >= NEW_CARRIER_DAY else 0
        rows += generate_deliveries(date(2026, 2, 28) + timedelta(day), new_carrier_fraction)
    return rows


def train_model(rows):
    request = {"data": {"rows": rows}, "target": "days", "ignore": ["shipped_on"], "loss": "mae"}
    request |= {"model": {"hidden": [16], "members": 1}, "epochs": 40, "seed": 0}
    return submit_and_wait("/v1/jobs", request)["result"]["model_id"]


def promote_if_better(day, model_id, dataset_id):
    response = client.put(
        f"/v1/aliases/{NAME}", json={"model": model_id, "if_better_on": dataset_id}
    )
    if response.status_code == 409:
        print(f"refused   day {day}: {response.json()['detail']}")
        return
    comparison = response.raise_for_status().json()["changes"][-1]["comparison"]
    old_loss, new_loss = comparison["reference"]["value"], comparison["value"]
    print(
        f"promoted  day {day}: on unseen parcels, MAE falls from {old_loss:.2f} to {new_loss:.2f}"
    )


def retrain_model(day):
    """Train two candidates, and compare each with the current model on the newest labelled day."""
    test_day = day - LABEL_DELAY_DAYS
    test_file = ("test.json", json.dumps(load_parcels(test_day)))
    dataset_id = request_json("POST", "/v1/datasets", files={"file": test_file})["id"]
    recent_rows = load_parcels(*range(test_day - 7, test_day))
    # A faulty export, in which the delivery times are in hours.
    faulty_rows = [row | {"days": 24 * row["days"]} for row in recent_rows]
    for rows in (faulty_rows, recent_rows):
        promote_if_better(day, train_model(rows), dataset_id)


request_json("PUT", f"/v1/aliases/{NAME}", json={"model": train_model(load_parcels(*range(-6, 1)))})
feed = {"alias": NAME, "id": "order_id", "time": "shipped_on"}
request_json("PUT", MONITOR_PATH, json={"loss": "mae", "feed": feed, "segments": ["carrier"]})

has_drifted = was_alerting = False
retraining_day = None
for day in range(1, 32):
    # The checkout asks for estimates. The monitor stores each one.
    parcels = load_parcels(day)
    for parcel in parcels:
        del parcel["days"]
    post_json(f"/v1/models/{NAME}/predict", {"rows": parcels})

    # Drift needs no labels.
    drift = post_json(f"/v1/models/{NAME}/drift", {"rows": parcels})
    if drift["drifted"] and not has_drifted:
        print(f"drift     day {day}: {drift['columns'][0]['column']} has changed")
        has_drifted = True

    if day > LABEL_DELAY_DAYS:
        delivered = load_parcels(day - LABEL_DELAY_DAYS)
        labels = [{"id": parcel["order_id"], "y_true": parcel["days"]} for parcel in delivered]
        post_json(f"{MONITOR_PATH}/labels", {"rows": labels})

    monitor = request_json("GET", MONITOR_PATH)
    if monitor["alerting"] and not was_alerting:
        print(f"alert     day {day}: {monitor['active_alerts'][0]['detail']}")
        retraining_day = day + 3  # by then, there are enough labels of the new carrier
    elif was_alerting and not monitor["alerting"]:
        print(f"recovered day {day}: the alert has ended")
    was_alerting = monitor["alerting"]
    if day == retraining_day:
        retrain_model(day)

print(f"stored    {monitor['n']} labelled and {monitor['pending']} pending, in {MONITOR_PATH}")
