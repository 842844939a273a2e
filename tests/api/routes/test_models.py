"""The model, alias and inference routes."""

import csv
import io
import json

import numpy as np
import pytest
from sklearn import metrics

from app.api.parsing.bulk_rows import parse_bulk_body
from benchmarks.harness.client import assert_problem, assert_success
from tests.support.fitting import SMALL_JOB, build_orders_request, generate_order_rows
from tests.support.problems import assert_error

ROWS = generate_order_rows(60, seed=1)
INPUT_COLUMNS = ["amount", "noise", "carrier", "shop"]


def write_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def run_orders_job(api_client, target="returned", **options):
    return api_client.run_job(build_orders_request(target, **SMALL_JOB | options))


def get_model_path(job):
    return f"/v1/models/{job['result']['model_id']}"


def predict_rows(api_client, model_path, **body):
    return assert_success(api_client.post(f"{model_path}/predict", json=body))


@pytest.fixture(scope="module")
def job(api_client):
    return run_orders_job(api_client, costs={"false_alarm": 1, "miss": 4})


@pytest.fixture(scope="module")
def model_path(job):
    return get_model_path(job)


@pytest.fixture(scope="module")
def expected(api_client, model_path):
    """The model's predictions for ROWS."""
    return predict_rows(api_client, model_path, rows=ROWS)


def test_model_has_columns_classes_and_scores(api_client, job, model_path):
    model = assert_success(api_client.get(model_path))
    assert (model["job_id"], model["scores"]["loss"]) == (job["id"], job["result"]["loss"])
    assert (model["positive_class"], model["threshold"]) == ("yes", 0.2)
    assert [column["name"] for column in model["columns"]] == INPUT_COLUMNS
    assert model in assert_success(api_client.get("/v1/models", params={"limit": 1000}))["items"]


def test_predictions_apply_threshold_and_echo_ids(api_client, model_path, expected):
    negative, positive = np.transpose(expected["probabilities"])
    assert expected["classes"] == ["no", "yes"]
    assert negative + positive == pytest.approx(1)
    assert expected["predictions"] == np.where(positive > 0.2, "yes", "no").tolist()
    assert expected["ids"] == {"order_id": [row["order_id"] for row in ROWS]}
    overridden = predict_rows(api_client, model_path, rows=ROWS, threshold=0.9)
    assert overridden["predictions"] == np.where(positive > 0.9, "yes", "no").tolist()
    assert overridden["predictions"] != expected["predictions"]


def test_all_table_sources_give_same_predictions(api_client, model_path, expected):
    reordered_rows = [dict(reversed(row.items())) | {"extra": 1} for row in ROWS]
    x = [[row[name] for name in INPUT_COLUMNS] for row in ROWS]
    for request in (
        {"json": {"rows": reordered_rows}},
        {"json": {"x": x}},
        {"json": {"dataset": api_client.upload_dataset(write_csv(ROWS))["id"]}},
        {"files": {"file": write_csv(reordered_rows, delimiter=";")}},
        {"content": write_csv(ROWS), "headers": {"content-type": "text/csv"}},
        {"content": write_csv(ROWS)},
        {"content": json.dumps({"rows": ROWS})},
    ):
        actual = assert_success(api_client.post(f"{model_path}/predict", **request))
        assert (actual["probabilities"], actual["warnings"]) == (expected["probabilities"], [])


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize(
    ("irregular_cells", "is_bulk"),
    [
        ({}, True),
        ({"amount": None, "carrier": "drone [new]", "late": 1}, True),
        ({"amount": "101,5"}, True),
        ({"shop": "}, {"}, False),
        ({"noise": 2**60}, True),
    ],
)
def test_bulk_rows_match_small_request(api_client, model_path, irregular_cells, is_bulk, indent):
    rows = [*ROWS, ROWS[0] | irregular_cells]
    body = json.dumps({"threshold": 0.3, "rows": ROWS * 40 + rows, "format": "json"}, indent=indent)
    assert (parse_bulk_body(body.encode()) is not None) == is_bulk
    large = assert_success(api_client.post(f"{model_path}/predict", content=body))
    small = predict_rows(api_client, model_path, rows=rows, threshold=0.3)
    assert large["probabilities"][-len(rows) :] == small["probabilities"]
    assert large["ids"]["order_id"][-len(rows) :] == small["ids"]["order_id"]
    assert (large["threshold"], len(large["warnings"])) == (0.3, len(small["warnings"]))


def test_bulk_arrays_match_small_request(api_client):
    x = np.random.default_rng(0).normal(size=(100, 3)).tolist()
    job = api_client.run_job({"data": {"x": x, "y": [row[0] for row in x]}, **SMALL_JOB})
    model_path = get_model_path(job)
    expected = predict_rows(api_client, model_path, x=x)["predictions"]
    for last_row in ([1, 2, 3], [1, None, 3]):
        actual = predict_rows(api_client, model_path, x=[*x * 60, last_row])["predictions"]
        assert actual[:-1] == expected * 60
    response = api_client.post(f"{model_path}/evaluate", json={"x": x * 60, "y": [0] * 6000})
    assert assert_success(response)["value"] == pytest.approx(np.mean(np.square(expected)))


def test_unseen_category_is_predicted_with_warning(api_client, model_path):
    rows = [row | {"carrier": "drone"} for row in ROWS[:2]] + ROWS[2:]
    actual = predict_rows(api_client, model_path, rows=rows)
    [warning] = actual["warnings"]
    assert len(actual["predictions"]) == len(rows)
    assert "2 rows" in warning["detail"]
    assert "'drone'" in warning["detail"]
    csv_response = api_client.post(f"{model_path}/predict?format=csv", json={"rows": rows})
    assert csv_response.headers["talweg-warnings"] == warning["code"]


def test_csv_predictions_match_json_and_escape_formulas(api_client, model_path, expected):
    body = {"rows": [ROWS[0] | {"order_id": "=1+1"}, *ROWS[1:]]}
    response = api_client.post(f"{model_path}/predict", json=body, headers={"accept": "text/csv"})
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert rows[0]["order_id"] == "'=1+1"
    assert [row["prediction"] for row in rows] == expected["predictions"]
    probabilities = [[float(row["probability_no"]), float(row["probability_yes"])] for row in rows]
    assert probabilities == expected["probabilities"]


@pytest.mark.parametrize(
    ("route", "body", "code", "fragment"),
    [
        (
            "predict",
            {"rows": [{"amount": 1, "noise": 2, "shop": "a"}]},
            "missing_column",
            "'carrier'",
        ),
        ("predict", {"row": ROWS}, "unknown_field", "'rows'"),
        ("predict", {"rows": ROWS[0]}, "invalid_source", "`rows` as an object"),
        ("predict", {"rows": [1]}, "invalid_row", "rows[0]"),
        ("predict", {"rows": []}, "no_rows", "rows"),
        ("predict", {"rows": ROWS * 40, "x": [[1]]}, "invalid_source", "`x`"),
        ("predict", {"x": [[1, 2]]}, "wrong_width", "2 values"),
        ("predict", {"rows": ROWS, "threshold": 2}, "invalid_request", "threshold"),
        ("predict?formt=csv", {"rows": ROWS}, "unknown_field", "'format'"),
        ("predict", ROWS, "invalid_source", "a list"),
        ("evaluate", {"rows": [ROWS[0] | {"returned": None}]}, "invalid_target", "target"),
        ("evaluate", {"rows": [ROWS[0] | {"returned": "perhaps"}]}, "invalid_target", "'perhaps'"),
        ("evaluate", {"rows": ROWS, "metrics": ["acuracy"]}, "unknown_metric", "'accuracy'"),
        ("importance", {"rows": ROWS, "columns": ["amonut"]}, "unknown_column", "'amount'"),
    ],
)
def test_invalid_request_is_rejected(api_client, model_path, route, body, code, fragment):
    assert_error(api_client.post(f"{model_path}/{route}", json=body), code, [fragment])


@pytest.mark.parametrize("route", ["predict", "evaluate", "importance"])
def test_unknown_model_takes_precedence_over_invalid_body(api_client, route):
    response = api_client.post(f"/v1/models/absent/{route}", content="{")
    assert_error(response, "model_not_found", status=404)


def test_evaluation_matches_loss_route(api_client, model_path, expected):
    y_true = [row["returned"] for row in ROWS]
    y_pred = [positive for _, positive in expected["probabilities"]]
    options = {"metrics": ["recall", "confusion_matrix"], "include": ["per_sample"]}
    loss_request = {"y_true": y_true, "y_pred": y_pred, "classes": ["no", "yes"], "threshold": 0.2}
    path = f"{model_path}/evaluate"
    report = assert_success(api_client.post(path, json={"rows": ROWS, **options}))
    assert report.pop("model_id") == expected["model_id"]
    assert report == assert_success(api_client.post("/v1/losses/bce", json=loss_request | options))
    assert report["value"] == pytest.approx(metrics.log_loss(y_true, y_pred))


def test_evaluation_indices_count_unlabelled_rows(api_client, model_path):
    path = f"{model_path}/evaluate"
    report = assert_success(api_client.post(path, json={"rows": ROWS, "include": ["per_sample"]}))
    file = write_csv([ROWS[0] | {"returned": None}, *ROWS])
    query = {"include": "per_sample", "group_by": "carrier", "metrics": "f1,roc_auc"}
    shifted = assert_success(api_client.post(path, params=query, files={"file": file}))
    assert shifted["per_sample"] == [None, *report["per_sample"]]
    assert shifted["worst"][0]["index"] == report["worst"][0]["index"] + 1
    assert shifted["warnings"][0]["code"] == "rows_without_target"
    assert {group["group"] for group in shifted["groups"]} == {"post", "van", "bike"}
    assert list(shifted["metrics"]) == ["f1", "roc_auc"]


def test_evaluation_on_validation_rows_matches_job_result(api_client, job, model_path):
    report = assert_success(api_client.get(f"{model_path}/evaluate"))
    assert report["value"] == pytest.approx(job["result"]["loss"])
    assert report["metrics"] == job["result"]["metrics"]


@pytest.mark.parametrize("validation", [{"fraction": 0.3}, {"folds": 3}])
def test_importance_ranks_informative_columns_first(api_client, validation):
    model_path = get_model_path(run_orders_job(api_client, "days", validation=validation))
    for response in (
        api_client.get(f"{model_path}/importance"),
        api_client.post(f"{model_path}/importance", json={"rows": ROWS}),
    ):
        columns = assert_success(response)["columns"]
        importances = {column["column"]: column["importance"] for column in columns}
        assert list(importances)[:2] == ["amount", "carrier"]
        # Shuffling a term of the target adds twice its variance to the squared error.
        assert importances["amount"] == pytest.approx(2 * 4, rel=0.4)
        assert importances["carrier"] == pytest.approx(2 * 4 * 2 / 9, rel=0.4)
        assert abs(importances["noise"]) < 0.2
        assert abs(importances["shop"]) < 0.2


def test_alias_is_reassigned_rolled_back_and_deleted(api_client):
    first_id, second_id = (
        run_orders_job(api_client, epochs=1, seed=seed)["result"]["model_id"] for seed in (1, 2)
    )
    alias = "returns-current"
    alias_path = f"/v1/aliases/{alias}"

    def get_serving_model_id():
        return predict_rows(api_client, f"/v1/models/{alias}", rows=ROWS[:1])["model_id"]

    for model_id in (first_id, second_id):
        assert_success(api_client.put(alias_path, json={"model": model_id}))
        assert get_serving_model_id() == model_id
    assert assert_success(api_client.get(alias_path))["history"] == [first_id]
    assert assert_success(api_client.get(f"/v1/models/{second_id}"))["aliases"] == [alias]
    assert_problem(api_client.delete(f"/v1/models/{second_id}"), 409)

    rolled_back = assert_success(api_client.post(f"{alias_path}/rollback"))
    assert rolled_back in assert_success(api_client.get("/v1/aliases"))["items"]
    assert get_serving_model_id() == first_id
    assert_problem(api_client.post(f"{alias_path}/rollback"), 409)
    job = api_client.run_job({"data": {"rows": generate_order_rows()}, "start_from": alias})
    assert (job["status"], job["spec"]["start_from"]) == ("succeeded", first_id)

    assert api_client.delete(alias_path).status_code == 204
    assert api_client.delete(f"/v1/models/{first_id}").status_code == 204
    for name in (first_id, alias):
        assert_problem(api_client.post(f"/v1/models/{name}/predict", json={"rows": ROWS}), 404)
    assert_problem(api_client.put(alias_path, json={"model": first_id}), 404)
    assert_problem(api_client.put("/v1/aliases/a b", json={"model": second_id}))


def test_imported_model_predicts_identically(api_client, model_path, expected, deployment):
    model_file = api_client.get(f"{model_path}/download").content
    other_client = deployment.start_api().client
    for request in ({"files": {"file": model_file}}, {"content": model_file}):
        response = other_client.post("/v1/models", **request)
        assert (response.status_code, response.json()["job_id"]) == (201, None)
    imported_path = response.headers["location"]
    actual = predict_rows(other_client, imported_path, rows=ROWS)
    assert actual == expected | {"model_id": response.json()["id"]}
    assert other_client.get(f"{imported_path}/download").content == model_file
    assert_error(other_client.get(f"{imported_path}/importance"), "dataset_gone", status=409)
    assert_error(other_client.post("/v1/models", content=model_file[:-30]), "invalid_model")
