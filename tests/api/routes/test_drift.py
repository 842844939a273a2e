"""The drift route, and the profile of a model whose file has none."""

import io
import zipfile

import polars as pl
import pytest

from benchmarks.harness.client import assert_problem, assert_success
from tests.support.fitting import SMALL_JOB, generate_order_rows

ROWS = [row | {"amount": row["amount"] + 30} for row in generate_order_rows(200, seed=1)]


def write_csv(rows):
    return pl.DataFrame(rows).write_csv()


def train_model(api_client):
    """Return the model's path and the id of its dataset."""
    dataset_id = api_client.upload_dataset(write_csv(generate_order_rows()))["id"]
    request = {"dataset": dataset_id, "target": "days", "ignore": ["returned", "kind"], "seed": 1}
    job = api_client.run_job(request | SMALL_JOB)
    return f"/v1/models/{job['result']['model_id']}", dataset_id


def measure_drift(api_client, model_path, **request):
    request = request or {"json": {"rows": ROWS}}
    report = assert_success(api_client.post(f"{model_path}/drift", **request))
    assert model_path.endswith(report.pop("model_id"))
    return report


def import_model(api_client, content):
    model = assert_success(api_client.post("/v1/models", files={"file": content}))
    return f"/v1/models/{model['id']}"


def remove_profile(content):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as archive:
        for name in ("model.json", "weights.safetensors"):
            archive.writestr(name, source.read(name))
    return file.getvalue()


@pytest.fixture(scope="module")
def model_path(api_client):
    return train_model(api_client)[0]


def test_all_sources_give_the_same_report(api_client, model_path):
    report = measure_drift(api_client, model_path)
    assert [column["column"] for column in report["columns"] if column["drifted"]] == ["amount"]
    assert (report["rows"], report["drifted"], report["prediction"]["drifted"]) == (200, True, True)
    names = ["amount", "noise", "carrier", "shop"]
    upper_csv = write_csv([{name.upper(): row[name] for name in names[::-1]} for row in ROWS])
    for request in (
        {"json": {"x": [[row[name] for name in names] for row in ROWS]}},
        {"json": {"dataset": api_client.upload_dataset(upper_csv)["id"]}},
        {"files": {"file": upper_csv}},
    ):
        assert measure_drift(api_client, model_path, **request) == report


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"rows": [{"amount": 1}]}, "missing_column"),
        ({"rows": ROWS[:1], "threshold": 0.1}, "unknown_field"),
        ({}, "invalid_source"),
    ],
)
def test_invalid_request_is_rejected(api_client, model_path, body, code):
    assert assert_problem(api_client.post(f"{model_path}/drift", json=body))["code"] == code


def test_model_without_profile_builds_it_once_from_its_dataset(server, api_client):
    model_path, dataset_id = train_model(api_client)
    expected = measure_drift(api_client, model_path)
    old_file = remove_profile(api_client.get(f"{model_path}/download").content)
    used_path, unused_path = (import_model(api_client, old_file) for _ in range(2))
    assert measure_drift(api_client, used_path) == expected

    assert api_client.delete(f"/v1/datasets/{dataset_id}").is_success
    assert measure_drift(api_client, used_path) == expected
    copy_path = import_model(api_client, api_client.get(f"{used_path}/download").content)
    assert measure_drift(api_client, copy_path) == expected
    response = api_client.post(f"{unused_path}/drift", json={"rows": ROWS})
    assert assert_problem(response, 409)["code"] == "dataset_gone"

    model_id = used_path.rpartition("/")[2]
    profile_path = server.settings["data_dir"] / "blobs" / f"profile_{model_id}"
    assert profile_path.exists()
    assert api_client.delete(used_path).is_success
    assert not profile_path.exists()
