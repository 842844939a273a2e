"""The dataset routes, and files that resemble well-known public datasets."""

import gzip
import json

import numpy as np
import polars as pl
import pytest

from benchmarks.harness.client import assert_problem, assert_success
from benchmarks.harness.samples import JOB_REQUEST
from tests.support.problems import assert_error

AMBIGUOUS_CSV = "price;size\n1.234;S\n12;M\n"


def preview_job(api_client, dataset, target):
    request = {"dataset": dataset["id"], "target": target}
    return assert_success(api_client.post("/v1/jobs/preview", json=request))


def get_warning_details(document):
    return {warning["code"]: warning["detail"] for warning in document["warnings"]}


def test_dataset_is_uploaded_listed_read_and_deleted(api_client):
    file = ("shop.csv", "price,size\n1.5,S\n,M\n")
    response = api_client.post("/v1/datasets", files={"file": file})
    dataset, path = response.json(), response.headers["location"]
    assert (response.status_code, dataset["name"], dataset["rows"]) == (201, "shop.csv", 2)
    assert [
        (column["name"], column["type"], column["missing"]) for column in dataset["columns"]
    ] == [
        ("price", "number", 1),
        ("size", "category", 0),
    ]
    assert dataset["preview"] == [{"price": 1.5, "size": "S"}, {"price": None, "size": "M"}]
    assert assert_success(api_client.get(path)) == dataset
    page = assert_success(api_client.get("/v1/datasets"))
    assert dataset["id"] in [item["id"] for item in page["items"]]
    assert api_client.delete(path).status_code == 204
    assert_problem(api_client.get(path), 404)


def test_inline_data_of_job_is_profiled_on_demand(api_client):
    dataset_id = api_client.run_job(JOB_REQUEST)["spec"]["dataset"]
    dataset = assert_success(api_client.get(f"/v1/datasets/{dataset_id}"))
    assert dataset["rows"] == len(JOB_REQUEST["data"]["x"])


def test_options_apply_from_form_or_query(api_client):
    options = {
        "name": "prices",
        "decimal": ",",
        "types": json.dumps({"size": "id"}),
        "missing": ["12", "x"],
    }
    for request in (
        {"files": {"file": AMBIGUOUS_CSV}, "data": options},
        {"files": {"file": AMBIGUOUS_CSV}, "params": options},
        {"content": gzip.compress(AMBIGUOUS_CSV.encode()), "params": options},
    ):
        dataset = assert_success(api_client.post("/v1/datasets", **request))
        assert [row["price"] for row in dataset["preview"]] == [1234, None]
        assert (dataset["name"], dataset["columns"][1]["type"]) == ("prices", "id")


@pytest.mark.parametrize(
    ("options", "code", "fragments"),
    [
        ({}, "ambiguous_number", ["`decimal`"]),
        ({"decimals": ","}, "unknown_field", ["'decimal'"]),
        ({"decimal": "comma"}, "invalid_request", ["'.'", "','"]),
        ({"types": "price"}, "invalid_request", ["`types`", "JSON object"]),
        ({"types": '{"price": "money"}'}, "invalid_request", ["types.price"]),
        ({"separator": "ab"}, "invalid_request", ["separator", "'tab'"]),
        ({"encoding": "rot13"}, "unknown_encoding", ["'rot13'"]),
        ({"skip_rows": 9}, "no_rows", ["skip_rows"]),
    ],
)
def test_invalid_read_option_is_rejected(api_client, options, code, fragments):
    response = api_client.post("/v1/datasets", files={"file": AMBIGUOUS_CSV}, params=options)
    assert_error(response, code, fragments)


def test_form_without_file_field_is_rejected(api_client):
    response = api_client.post("/v1/datasets", files={"data": AMBIGUOUS_CSV})
    assert_error(response, "missing_file", ["'file'", "'data'"])


def test_blank_numbers_are_missing_and_id_column_is_not_feature(api_client):
    lines = ["customerID,tenure,TotalCharges,Churn"]
    for index in range(99):
        charges = index * 9.5 if index % 9 else " "
        lines.append(f"{index:04}-VHVEG,{index % 7},{charges},{'Yes' if index % 2 else 'No'}")
    dataset = api_client.upload_dataset("\n".join(lines))
    assert [(column["type"], column["missing"]) for column in dataset["columns"]] == [
        ("id", 0),
        ("number", 0),
        ("number", 11),
        ("boolean", 0),
    ]
    preview = preview_job(api_client, dataset, "Churn")
    assert "'customerID'" in get_warning_details(preview)["id_columns"]


def test_decimal_commas_in_last_column_are_parsed(api_client):
    text = "Hour (Coded);Fire;Slowness (%)\r\n1;0;3,4\r\n2;0;23,4\r\n3;1;9\r\n"
    column = api_client.upload_dataset(text)["columns"][-1]
    assert (column["min"], column["max"]) == (3.4, 23.4)


def test_headerless_letter_column_has_26_classes(api_client):
    letters = "TFYNABCDEGHIJKLMOPQRSUVWXZ" * 4
    text = "".join(f"{letter},{index % 16},{index % 7}\n" for index, letter in enumerate(letters))
    dataset = api_client.upload_dataset(text)
    column = dataset["columns"][0]
    assert (dataset["rows"], column["name"], column["distinct"]) == (104, "column_1", 26)


def test_daily_rows_are_split_by_time_and_summands_of_target_are_leakage(api_client):
    casual, registered = np.random.default_rng(0).integers(100, 900, (2, 200))
    days = {"instant": np.arange(1, 201), "dteday": np.datetime64("2011-01-01") + np.arange(200)}
    counts = {"casual": casual, "registered": registered, "cnt": casual + registered}
    dataset = api_client.upload_dataset(pl.DataFrame(days | counts).write_csv())
    assert [column["type"] for column in dataset["columns"][:2]] == ["id", "date"]
    preview = preview_job(api_client, dataset, "cnt")
    validation = preview["spec"]["validation"]
    assert (validation["by"], validation["column"]) == ("time", "dteday")
    assert "'casual', 'registered'" in get_warning_details(preview)["target_leak"]


def test_prediction_file_is_parsed_in_format_of_training_file(api_client):
    lines = ["Devoluciones", "", "order_id;día;importe;devuelto"]
    for index in range(60):
        date, amount = f"{index % 28 + 1:02}/03/2026", f"{index % 3 + 1}.{index:03},50 €"
        lines.append(f"P{index};{date};{amount};{'Sí' if index % 3 == 2 else 'No'}")
    dataset = api_client.upload_dataset("\r\n".join(lines).encode("cp1252"))
    job = api_client.run_job({"dataset": dataset["id"], "target": "devuelto", "epochs": 3})
    path = f"/v1/models/{job['result']['model_id']}/predict"

    files = {"file": "importe;order_id;día\r\n1.250 €;=1+1;04/03/2026\r\n".encode("cp1252")}
    rows = [{"día": "2026-03-04", "importe": 1250}]
    from_file = assert_success(api_client.post(path, files=files))
    from_json = assert_success(api_client.post(path, json={"rows": rows}))
    assert from_file["classes"] == ["No", "Sí"]
    assert from_file["probabilities"] == from_json["probabilities"]
    csv_response = api_client.post(path, files=files, headers={"Accept": "text/csv"})
    assert csv_response.content.decode("utf-8-sig").splitlines()[1].startswith("'=1+1;")
