"""Monitors that an alias feeds with its predictions."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from benchmarks.harness.client import assert_problem, assert_success

_name_numbers = itertools.count()


def generate_orders(row_count):
    rng = np.random.default_rng(0)
    return [
        {
            "order_id": f"A-{index}",
            "price": (price := round(rng.uniform(5, 100), 2)),
            "returned": "yes" if price + rng.normal(0, 20) > 60 else "no",
            "size": "SML"[int(price // 34)],
        }
        for index in range(row_count)
    ]


@pytest.fixture(scope="module")
def models(api_client):
    def train_model(target, **options):
        request = {"data": {"rows": generate_orders(120)}, "target": target, "epochs": 3}
        request |= {"ignore": list({"returned", "size"} - {target}), "validation": None}
        return api_client.run_job(request | options)["result"]["model_id"]

    return {
        "binary": train_model("returned", seed=1),
        "retrained": train_model("returned", seed=2),
        "multiclass": train_model("size"),
        "regression": train_model("price", ignore=[]),
    }


class Shop:
    """An alias, and a monitor of the same name."""

    def __init__(self, client, model_id):
        self.client, self.name = client, f"feed-{next(_name_numbers)}"
        self.path = f"/v1/monitors/{self.name}"
        self.set_alias(model_id)

    def set_alias(self, model_id, **options):
        body = {"model": model_id} | options
        assert_success(self.client.put(f"/v1/aliases/{self.name}", json=body))

    def put_monitor(self, feed=None, **definition):
        body = {"loss": "bce", "feed": {"alias": self.name} | (feed or {})} | definition
        return self.client.put(self.path, json=body)

    def predict_rows(self, rows, model=None):
        path = f"/v1/models/{model or self.name}/predict"
        return assert_success(self.client.post(path, json={"rows": rows}))

    def send_labels(self, rows, target):
        labels = [{"id": row["order_id"], "y_true": row[target]} for row in rows]
        return assert_success(self.client.post(f"{self.path}/labels", json={"rows": labels}))

    def get_monitor(self):
        return assert_success(self.client.get(self.path))

    def list_points(self, **query):
        return assert_success(self.client.get(f"{self.path}/history", params=query))["points"]


def list_warning_codes(response):
    return sorted(warning["code"] for warning in response["warnings"])


@pytest.mark.parametrize(
    ("task", "target", "definition"),
    [
        ("binary", "returned", {}),
        ("binary", "returned", {"classes": ["yes", "no"]}),
        ("multiclass", "size", {"loss": "sparse_categorical_crossentropy"}),
        (
            "multiclass",
            "size",
            {"loss": "sparse_categorical_crossentropy", "classes": ["S", "L", "M"]},
        ),
        ("regression", "price", {"loss": "mse"}),
    ],
)
def test_history_equals_the_loss_of_the_responses(api_client, models, task, target, definition):
    shop, rows = Shop(api_client, models[task]), generate_orders(30)
    assert assert_success(shop.put_monitor(**definition))["feed"]["id"] == "order_id"
    shop.predict_rows(rows)
    response = shop.predict_rows(rows)  # a retry
    assert shop.get_monitor()["pending"] == 30
    shop.send_labels(rows, target)
    labels = [row[target] for row in rows]
    if task == "regression":
        losses = np.subtract(response["predictions"], labels) ** 2
    else:
        indices = list(map(response["classes"].index, labels))
        losses = -np.log(np.array(response["probabilities"])[range(30), indices])
    [point] = shop.list_points()
    assert point["value"] == pytest.approx(losses.mean())
    assert (datetime.now(UTC) - datetime.fromisoformat(point["time"])).days <= 1
    assert shop.get_monitor()["segment_columns"] == ["model_id"]


def test_only_the_alias_feeds_and_a_promotion_is_visible(api_client, models):
    shop, rows = Shop(api_client, models["binary"]), generate_orders(9)
    assert_success(shop.put_monitor())
    shop.predict_rows(rows[:2])
    shop.predict_rows(rows[2:4], model=models["binary"])
    shop.predict_rows(rows[2:4], model=Shop(api_client, models["binary"]).name)
    shop.set_alias(models["retrained"])
    shop.predict_rows(rows[4:7])
    assert_success(api_client.put(shop.path, json={"loss": "bce", "classes": ["no", "yes"]}))
    shop.predict_rows(rows[7:])
    counts = {point["group"]: point["pending"] for point in shop.list_points(group_by="model_id")}
    assert counts == {models["binary"]: 2, models["retrained"]: 3}


def test_named_columns_keep_their_text(api_client, models):
    shop = Shop(api_client, models["binary"])
    assert_success(shop.put_monitor({"id": "basket", "time": "paid_at"}, segments=["zip"]))
    csv = "price,basket,paid_at,zip,email\n10,007,2026-03-01T23:30:00-02:00,01000,a@b.example\n"
    response = api_client.post(f"/v1/models/{shop.name}/predict", files={"file": csv.encode()})
    assert assert_success(response)["warnings"] == []
    shop.predict_rows([{"price": 9, "basket": 2**60 + 1, "paid_at": "2026-03-02", "zip": "01000"}])
    labels = [{"order_id": each, "returned": "no"} for each in ("007", str(2**60 + 1))]
    assert shop.send_labels(labels, "returned")["unmatched"] == 0
    [point] = shop.list_points(group_by="zip")
    assert (point["time"], point["group"], point["n"]) == ("2026-03-02T00:00:00Z", "01000", 2)
    assert shop.get_monitor()["segment_columns"] == ["zip", "model_id"]


def test_incomplete_rows_are_predicted_stored_and_reported(api_client, models):
    shop = Shop(api_client, models["binary"])
    assert_success(shop.put_monitor({"time": "paid_at"}, segments=["zip"]))
    batches = [
        [{"price": 10}, {"price": 10}],
        [{"price": 10, "order_id": "A", "paid_at": "2026-03-01"}, {"price": 20}],
        [{"price": 30, "order_id": None, "paid_at": "soon"}],
    ]
    for rows in batches * 2:
        codes = list_warning_codes(shop.predict_rows(rows))
        assert codes == ["missing_id", "missing_segment", "missing_time"]
    assert shop.get_monitor()["pending"] == 5
    assert shop.list_points()[0]["time"] == "2026-03-01T00:00:00Z"


def test_concurrent_predictions_are_all_stored(api_client, models):
    shop = Shop(api_client, models["binary"])
    assert_success(shop.put_monitor())
    with ThreadPoolExecutor(8) as executor:
        responses = list(
            executor.map(shop.predict_rows, [[row] for row in generate_orders(40)] * 2)
        )
    assert not any(response["warnings"] for response in responses)
    assert shop.get_monitor()["pending"] == 40


def test_forced_incompatible_model_predicts_and_reports_the_feed(api_client, models):
    shop = Shop(api_client, models["binary"])
    assert_success(shop.put_monitor())
    shop.set_alias(models["regression"], force=True)
    assert list_warning_codes(shop.predict_rows(generate_orders(2))) == ["feed_interrupted"]
    monitor = shop.get_monitor()
    assert (monitor["pending"], list_warning_codes(monitor)) == (0, ["feed_interrupted"])
    api_client.delete(shop.path)
    assert shop.predict_rows(generate_orders(2))["warnings"] == []


@pytest.mark.parametrize(
    ("task", "definition", "code"),
    [
        ("binary", {"feed": {"alias": "no-such-alias"}}, "invalid_feed"),
        ("binary", {"loss": "mae"}, "invalid_feed"),
        ("binary", {"classes": ["cat", "dog"]}, "invalid_feed"),
        ("binary", {"from_logits": True}, "invalid_feed"),
        ("binary", {"feed": {"time": "price"}}, "invalid_feed"),
        ("binary", {"feed": {"id": "ordr_id"}}, "unknown_column"),
        ("binary", {"alerts": {"group_by": ["size"]}}, "unknown_column"),
        ("binary", {"loss": "nope"}, "unknown_loss"),
        ("multiclass", {}, "invalid_feed"),
        ("regression", {}, "invalid_feed"),
        ("regression", {"loss": "poisson"}, "invalid_feed"),
    ],
)
def test_misconfigured_feed_is_rejected(api_client, models, task, definition, code):
    shop = Shop(api_client, models[task])
    assert assert_problem(shop.put_monitor(**definition))["code"] == code
    assert api_client.get(shop.path).status_code == 404
