import io
import itertools
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.harness.client import assert_problem, assert_success

TIME = "2027-01-04T10:00:00Z"
INTERVALS = {"hour": "1h", "day": "1d", "week": "1w", "month": "1mo"}
_monitor_numbers = itertools.count()


class MonitorClient:
    def __init__(self, client, **definition):
        self.client = client
        self.path = f"/v1/monitors/test-{next(_monitor_numbers)}"
        assert self.put_definition(**definition).status_code == 201

    def put_definition(self, **definition):
        return self.client.put(self.path, json={"loss": "mae"} | definition)

    def post_rows(self, route, rows, **query):
        body = {"json": {"rows": rows}} if isinstance(rows, list) else {"files": {"file": rows}}
        return self.client.post(f"{self.path}/{route}", params=query, **body)

    def store_predictions(self, rows, **query):
        return assert_success(self.post_rows("predictions", rows, **query))

    def store_labels(self, rows, **query):
        return assert_success(self.post_rows("labels", rows, **query))

    def get_summary(self, *keys):
        monitor = assert_success(self.client.get(self.path))
        return tuple(monitor[key] for key in keys)

    def list_points(self, *keys, **query):
        points = assert_success(self.client.get(f"{self.path}/history", params=query))["points"]
        return [tuple(point[key] for key in keys) for point in points] if keys else points


def encode_parquet(**columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


def create_row(row_id, **fields):
    return {"id": row_id, "time": TIME, "y_pred": 1} | fields


def test_monitor_lifecycle(api_client):
    monitor = MonitorClient(api_client, loss="mean_absolute_error", time_zone="europe/paris")
    monitor.store_predictions([create_row("a", store="north"), create_row("b", y_true=4)])
    monitor.store_labels([{"id": "c", "y_true": 1}])
    keys = ("loss", "time_zone", "n", "pending", "unmatched_labels", "last_time", "segment_columns")
    assert monitor.get_summary(*keys) == ("mae", "Europe/Paris", 1, 1, 1, TIME, ["store"])
    assert monitor.list_points("time", "value") == [("2027-01-04T00:00:00+01:00", 3)]
    page = assert_success(api_client.get("/v1/monitors?limit=1"))
    assert page["items"] == [assert_success(api_client.get(monitor.path))]

    assert monitor.put_definition(loss="mse", metrics=["mae"]).status_code == 200
    assert monitor.list_points("value", "metrics") == [(9, {"mae": 3})]
    for definition in ({"loss": "bce"}, {"outputs": 2}):
        problem = assert_problem(monitor.put_definition(**definition), 409)
        assert problem["code"] == "incompatible_monitor"

    assert api_client.delete(monitor.path).status_code == 204
    assert assert_problem(monitor.post_rows("labels", []), 404)["code"] == "monitor_not_found"
    assert monitor.put_definition().status_code == 201
    assert monitor.list_points() == []


@pytest.mark.parametrize(
    ("definition", "code"),
    [
        ({"loss": "nope"}, "unknown_loss"),
        ({"loss": "mae", "metrics": ["nope"]}, "unknown_metric"),
        ({"loss": "bce", "metrics": ["top_3"]}, "wrong_metric"),
        ({"loss": "mae", "time_zone": "Paris"}, "unknown_time_zone"),
        ({"loss": "mae", "classes": ["a", "b"]}, "invalid_classes"),
        ({"loss": "sparse_categorical_crossentropy"}, "invalid_classes"),
        ({"loss": "bce", "classes": ["a", "b"], "class_weight": {"c": 2}}, "unknown_class"),
    ],
)
def test_invalid_definition_is_rejected(api_client, definition, code):
    assert assert_problem(api_client.put("/v1/monitors/invalid", json=definition))["code"] == code
    assert_problem(api_client.get("/v1/monitors/invalid"), 404)


def test_ids_are_equal_across_formats(api_client):
    monitor = MonitorClient(api_client)
    ids = ["17", "18.0", "007", "7", "12345678901234567890", "12345678901234567891", "NA"]
    monitor.store_predictions("id,time,y_pred\n" + "".join(f"{key},{TIME},1\n" for key in ids))
    for row_id in (17, 17.0, "17", "17.0", 18, "007", 12345678901234567891, "NA"):
        assert monitor.store_labels([{"id": row_id, "y_true": 1}])["unmatched"] == 0
    assert monitor.store_labels(encode_parquet(id=[17.0, 18.0], y_true=[1, 1]))["replaced"] == 2
    assert monitor.store_labels("id,y_true\n007,1\n")["replaced"] == 1
    assert monitor.get_summary("n", "pending") == (5, 2)


def test_segment_values_do_not_depend_on_their_batch(api_client):
    monitor = MonitorClient(api_client)
    for index, value in enumerate([3, 3.0, "3", "003", True, "NA", "yes", None, 2.5]):
        monitor.store_predictions([create_row(f"json-{index}", store=value)])
    for index, text in enumerate(["3", "003", "TRUE", "NA", "yes", "", "2.5"]):
        monitor.store_predictions(f"Store,id,time,y_pred\n{text},csv-{index},{TIME},1\n")
    monitor.store_predictions(encode_parquet(id=["p"], time=[TIME], y_pred=[1], store=[True]))
    assert monitor.list_points("group", "pending", group_by="store") == [
        (True, 3),
        (2.5, 2),
        (3, 4),
        ("003", 2),
        ("NA", 2),
        ("yes", 2),
        (None, 2),
    ]


def test_duplicates_in_one_request_apply_in_order(api_client):
    monitor = MonitorClient(api_client)
    report = monitor.store_predictions(
        [create_row("b"), create_row("a", y_true=10), create_row("a", y_pred=3)]
    )
    assert (report["stored"], report["skipped"]) == (2, 1)
    assert [warning["code"] for warning in report["warnings"]] == ["duplicate_ids"]
    assert monitor.list_points("n", "value") == [(1, 7)]
    monitor.store_labels([{"id": "a", "y_true": value} for value in (4, 5, None)])
    assert monitor.list_points("n", "value") == [(1, 2)]


@pytest.mark.parametrize(
    ("time", "expected"),
    [
        ("2027-01-04T10:00:00+05:30", "2027-01-04T04:30:00Z"),
        ("2027-01-04 10:00", "2027-01-04T09:00:00Z"),
        ("2027-07-04", "2027-07-03T22:00:00Z"),
        ("13/01/2027", "2027-01-12T23:00:00Z"),
        ("2026-10-25T02:30:00", "2026-10-25T00:30:00Z"),  # repeated by a clock change
        ("2027-03-28T02:30:00", "2027-03-28T01:30:00Z"),  # skipped by a clock change
        (1799056800, TIME),
        (1799056800000, TIME),
    ],
)
def test_time_is_read_alike_alone_and_beside_other_formats(api_client, time, expected):
    monitor = MonitorClient(api_client, time_zone="Europe/Paris")
    monitor.store_predictions([create_row("a", time=time)])
    assert monitor.get_summary("last_time") == (expected,)
    monitor.store_predictions(f"id,time,y_pred\nb,2001-01-01T00:00:00Z,1\na,{time},1\n")
    assert monitor.get_summary("last_time") == (expected,)


def test_stored_timestamps_keep_their_time_zone(api_client):
    monitor = MonitorClient(api_client, time_zone="Europe/Paris")
    naive = pl.Series([datetime.fromisoformat("2027-01-04T11:00")])
    times = [naive, naive.dt.replace_time_zone("Europe/Paris").dt.convert_time_zone("Asia/Tokyo")]
    for index, time in enumerate(times):
        monitor.store_predictions(encode_parquet(id=[index], time=time, y_pred=[1]))
    assert monitor.get_summary("first_time", "last_time") == (TIME, TIME)


def test_ambiguous_date_requires_date_order(api_client):
    monitor = MonitorClient(api_client)
    content = "id,time,y_pred\na,13/04/2027,1\nb,03/04/2027,1\n"
    assert assert_problem(monitor.post_rows("predictions", content))["code"] == "ambiguous_date"
    monitor.put_definition(date_order="dmy")
    monitor.store_predictions(content)
    assert monitor.get_summary("first_time") == ("2027-04-03T00:00:00Z",)


@pytest.mark.parametrize(
    ("definition", "fields", "code"),
    [
        ({}, {"id": None}, "missing_value"),
        ({}, {"id": "1.23457E+19"}, "invalid_id"),
        ({}, {"time": "soon"}, "invalid_date"),
        ({}, {"store\0": "north"}, "invalid_name"),
        ({}, {"y_pred": None}, "missing_value"),
        ({}, {"y_pred": "high"}, "unreadable_column"),
        ({}, {"y_true": "high"}, "unreadable_column"),
        ({}, {"sample_weight": -1}, "out_of_range"),
        ({"loss": "bce"}, {"y_pred": 1.5}, "out_of_range"),
        ({"loss": "bce"}, {"y_true": "fraud"}, "text_label"),
        ({"loss": "bce", "classes": ["ok", "fraud"]}, {"y_true": "maybe"}, "unknown_class"),
        ({"loss": "poisson"}, {"y_true": -1}, "out_of_range"),
        ({"loss": "mse", "metrics": ["accuracy"]}, {"y_true": 2}, "wrong_metric"),
    ],
)
def test_invalid_row_rejects_whole_request(api_client, definition, fields, code):
    monitor = MonitorClient(api_client, **definition)
    valid_row = create_row("a", sample_weight=1)
    response = monitor.post_rows("predictions", [valid_row, valid_row | {"id": "b"} | fields])
    assert assert_problem(response)["code"] == code
    if "y_true" in fields:
        response = monitor.post_rows("labels", [{"id": "b"} | fields])
        assert assert_problem(response)["code"] == code
    assert monitor.get_summary("n", "pending", "unmatched_labels") == (0, 0, 0)


def test_columns_are_selected_by_name(api_client):
    monitor = MonitorClient(api_client, segments=["shop"])
    content = "order;day;forecast;w;shop;note\n1;2027-01-04;1,5;3;a;x\n2;2027-01-04;2,5;0;b;y\n"
    assert assert_problem(monitor.post_rows("predictions", content))["code"] == "unknown_column"
    monitor.store_predictions(content, id="order", time="day", y_pred="forecast", sample_weight="w")
    monitor.store_labels("order,sold\n1,2\n2,9\n", id="order", y_true="sold")
    assert monitor.list_points("n", "value", group_by="shop") == [(1, 0.5), (1, None)]
    response = api_client.get(f"{monitor.path}/history?group_by=note")
    assert assert_problem(response)["code"] == "unknown_column"


def test_bounds_select_rows_within_a_period(api_client):
    monitor = MonitorClient(api_client, time_zone="Asia/Kolkata")
    times = [f"2027-01-04T{hour:02}:00:00" for hour in range(24)]
    monitor.store_predictions([create_row(time, time=time) for time in times])
    for query, expected in (
        ({}, [(24,)]),
        ({"start": times[3], "end": "2027-01-04T05:00:00+05:30"}, [(2,)]),
        ({"start": "2027-01-04", "end": "2027-01-05"}, [(24,)]),
        ({"end": "2027-01-04"}, []),
    ):
        assert monitor.list_points("pending", **query) == expected
    for query in ("end=20270105", "start=2027-01-04&end=2027-01-04"):
        assert (
            assert_problem(api_client.get(f"{monitor.path}/history?{query}"))["code"]
            == "invalid_request"
        )


SCENARIOS = [
    (
        {"loss": "mae", "metrics": ["wape", "r2"]},
        lambda rng: (rng.normal(), rng.normal()),
        ("day", "Europe/Paris", 4),
    ),
    (
        {"loss": "bce", "metrics": ["auc", "f1"], "threshold": 0.3}
        | {"classes": ["ok", "fraud"], "class_weight": {"fraud": 3}},
        lambda rng: (str(rng.choice(["ok", "fraud"])), rng.random()),
        ("hour", "Asia/Kathmandu", 0.2),
    ),
    (
        {"loss": "sparse_categorical_crossentropy", "classes": [7, 5, 6], "from_logits": True}
        | {"metrics": ["accuracy", "confusion_matrix"], "params": {"ignore_class": 6}},
        lambda rng: (int(rng.integers(5, 8)), rng.normal(size=3).tolist()),
        ("week", "America/Denver", 20),
    ),
    (
        {"loss": "quantile", "params": {"quantile": [0.1, 0.9]}, "metrics": ["coverage"]},
        lambda rng: (rng.normal(), sorted(rng.normal(size=2).tolist())),
        ("month", "Australia/Lord_Howe", 70),
    ),
    (
        {"loss": "categorical_crossentropy", "classes": ["a", "b", "c"], "metrics": ["f1"]},
        lambda rng: (np.eye(3)[rng.integers(3)].tolist(), rng.dirichlet([1, 1, 1]).tolist()),
        ("day", "UTC", 2),
    ),
    (
        {"loss": "zero_one", "classes": ["b", "a", "c"], "metrics": ["f1"]},
        lambda rng: rng.choice(["a", "b", "c"], 2).tolist(),
        ("day", "UTC", 1),
    ),
]


def assert_close(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key, value in expected.items():
            assert_close(actual[key], value)
    elif isinstance(expected, str):
        assert actual == expected
    else:
        np.testing.assert_allclose(np.array(actual, float), np.array(expected, float), rtol=1e-9)


def assert_points_match_loss_route(monitor, definition, rows, frequency, time_zone):
    times = pl.Series([datetime.fromisoformat(row["time"]) for row in rows])
    starts = times.dt.convert_time_zone(time_zone).dt.truncate(INTERVALS[frequency]).dt.epoch("s")
    rows_by_key = {}
    for start, row in zip(starts, rows, strict=True):
        rows_by_key.setdefault((start, row["store"]), []).append(row)
    points = monitor.list_points(frequency=frequency, time_zone=time_zone, group_by="store")
    keys = [(datetime.fromisoformat(point["time"]).timestamp(), point["group"]) for point in points]
    assert keys == sorted(rows_by_key)

    options = {name: value for name, value in definition.items() if name != "loss"}
    for key, point in zip(keys, points, strict=True):
        labelled = [row for row in rows_by_key[key] if row["y_true"] is not None]
        assert (point["n"], point["n"] + point["pending"]) == (len(labelled), len(rows_by_key[key]))
        names = ("y_true", "y_pred", "sample_weight")
        arrays = {name: [row[name] for row in labelled] for name in names}
        response = monitor.client.post(f"/v1/losses/{definition['loss']}", json=arrays | options)
        if not labelled or response.json().get("code") == "invalid_weights":
            assert point["value"] is point["baseline"] is None
            continue
        for name in ("value", "baseline", "metrics"):
            assert_close(point[name], assert_success(response)[name])


@pytest.mark.parametrize(("definition", "draw_values", "calendar"), SCENARIOS)
def test_history_equals_loss_route_after_random_writes(
    api_client, definition, draw_values, calendar
):
    frequency, time_zone, day_count = calendar
    rng = np.random.default_rng(0)
    monitor = MonitorClient(api_client, **definition)
    first_time = datetime(2027, 3, 28, tzinfo=UTC) - timedelta(days=day_count / 2)
    predictions, labels = {}, {}
    for step in range(8):
        is_weighted, rows = rng.random() < 0.5, []
        for row_id in rng.integers(150, size=50).tolist():
            y_true, y_pred = draw_values(rng)
            row = {"id": row_id, "y_true": y_true if rng.random() < 0.4 else None}
            if row["y_true"] is not None:
                labels[row_id] = y_true
            if step % 3:
                time = first_time + timedelta(days=day_count * rng.random())
                row |= {"time": time.isoformat(), "y_pred": y_pred, "store": int(rng.integers(2))}
                row |= {"sample_weight": rng.random()} if is_weighted else {}
                predictions[row_id] = {"sample_weight": 1} | row
            rows.append(row)
        assert_success(monitor.post_rows("predictions" if step % 3 else "labels", rows))
        if step in (5, 7):  # Steps 6 and 7 must invalidate the cached points.
            expected = [row | {"y_true": labels.get(row["id"])} for row in predictions.values()]
            assert_points_match_loss_route(monitor, definition, expected, frequency, time_zone)
    assert monitor.get_summary("unmatched_labels") == (len(labels.keys() - predictions.keys()),)
