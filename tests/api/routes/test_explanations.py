"""The `explain` option of the prediction route."""

import csv
import io

import polars as pl
import pytest

from benchmarks.harness.client import assert_problem, assert_success
from tests.support.fitting import SMALL_JOB, build_orders_request, generate_order_rows
from tests.support.problems import assert_error

ROWS = generate_order_rows(30, seed=1)
ROWS_CSV = pl.DataFrame(ROWS).write_csv()


@pytest.fixture(scope="module")
def model_path(api_client):
    job = api_client.run_job(build_orders_request("returned", **SMALL_JOB))
    return f"/v1/models/{job['result']['model_id']}"


@pytest.fixture(scope="module")
def expected(api_client, model_path):
    body = {"rows": ROWS, "explain": 2}
    return assert_success(api_client.post(f"{model_path}/predict", json=body))


def test_explain_only_adds_explanations(api_client, model_path, expected):
    plain = assert_success(api_client.post(f"{model_path}/predict", json={"rows": ROWS}))
    assert expected == plain | {"explanations": expected["explanations"]}
    for explanation, (_, positive) in zip(
        expected["explanations"], plain["probabilities"], strict=True
    ):
        assert explanation.keys() == {"base_value", "columns", "remainder"}
        first, second = (item["contribution"] for item in explanation["columns"])
        total = explanation["base_value"] + first + second + explanation["remainder"]
        assert total == pytest.approx(positive)


def test_all_sources_and_imported_model_give_same_explanations(api_client, model_path, expected):
    model_file = api_client.get(f"{model_path}/download").content
    imported_id = assert_success(api_client.post("/v1/models", files={"file": model_file}))["id"]
    x = [[row[name] for name in ("amount", "noise", "carrier", "shop")] for row in ROWS]
    for path, request in (
        (model_path, {"json": {"x": x}}),
        (model_path, {"json": {"dataset": api_client.upload_dataset(ROWS_CSV)["id"]}}),
        (model_path, {"files": {"file": ROWS_CSV}}),
        (f"/v1/models/{imported_id}", {"json": {"rows": ROWS}}),
    ):
        actual = assert_success(api_client.post(f"{path}/predict?explain=2", **request))
        assert actual["explanations"] == expected["explanations"]


def test_csv_has_same_contributions_as_json(api_client, model_path, expected):
    response = api_client.post(f"{model_path}/predict?explain=2&format=csv", content=ROWS_CSV)
    rows = csv.DictReader(io.StringIO(response.content.decode("utf-8-sig")))
    for row, explanation in zip(rows, expected["explanations"], strict=True):
        item = explanation["columns"][1]
        assert row["column_2"] == item["column"]
        assert float(row["contribution_2"]) == item["contribution"]


def test_negative_class_has_opposite_contributions(api_client, model_path, expected):
    body = {"rows": ROWS[:1], "explain": 2, "explain_output": "no"}
    [negative] = assert_success(api_client.post(f"{model_path}/predict", json=body))["explanations"]
    positive = expected["explanations"][0]
    assert negative["base_value"] == 1 - positive["base_value"]
    assert negative["columns"][0]["contribution"] == -positive["columns"][0]["contribution"]
    assert negative["remainder"] == pytest.approx(-positive["remainder"])


def test_explain_rows_explains_leading_rows_of_table_above_limit(api_client, model_path, expected):
    header, first_line, *lines = ROWS_CSV.splitlines(keepends=True)
    content = "".join([header, first_line, "\n", *lines * 400])
    path = f"{model_path}/predict?explain=2"
    assert_problem(api_client.post(path, content=content), 413)
    actual = assert_success(api_client.post(f"{path}&explain_rows=2", content=content))
    first, second = expected["explanations"][:2]
    assert actual["explanations"] == [first, None, second]
    response = api_client.post(f"{path}&explain_rows=2&format=csv", content=content)
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert len(rows) == len(actual["predictions"]) == 2 + 400 * len(lines)
    assert [index for index, row in enumerate(rows) if row["remainder"]] == [0, 2]


@pytest.mark.parametrize(
    ("query", "code", "fragment"),
    [
        ("explain=0", "invalid_request", "explain"),
        ("explain_output=yes", "conflicting_fields", "explain_output"),
        ("explain_rows=1", "conflicting_fields", "explain_rows"),
        ("explain=1&explain_output=maybe", "unknown_output", "maybe"),
    ],
)
def test_invalid_options_are_rejected(api_client, model_path, query, code, fragment):
    response = api_client.post(f"{model_path}/predict?{query}", json={"rows": ROWS})
    assert_error(response, code, [fragment])
