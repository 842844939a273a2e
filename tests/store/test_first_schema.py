"""`first_schema` is a data directory that the first release wrote. Never regenerate it."""

import json
import shutil
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from app.api.schemas.jobs import JobSummary
from benchmarks.harness.client import assert_success

FIXTURE_DIRECTORY = Path(__file__).with_name("first_schema")


def test_data_directory_of_first_release_is_usable(deployment):
    expected = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
    shutil.copytree(FIXTURE_DIRECTORY, deployment.settings["data_dir"])
    client = deployment.start_server().client

    dataset = assert_success(client.get(f"/v1/datasets/{expected['dataset']['id']}"))
    assert dataset["rows"] == expected["dataset"]["rows"]
    job = client.get_job(expected["job"]["id"])
    assert job.pop("curve") == expected["job"]["curve"]
    assert TypeAdapter(JobSummary).validate_python(job)["result"].loss == expected["job"]["loss"]
    assert client.run_job(job["spec"])["status"] == "succeeded"

    prediction = assert_success(
        client.post("/v1/models/fraud/predict", json={"rows": expected["rows"]})
    )
    np.testing.assert_allclose(prediction["probabilities"], expected["probabilities"], atol=1e-5)
    explained = assert_success(
        client.post("/v1/models/fraud/predict?explain=2", json={"rows": expected["rows"][:1]})
    )
    assert len(explained["explanations"][0]["columns"]) == 2
    assert "approximate_background" in [warning["code"] for warning in explained["warnings"]]
    drift = assert_success(client.post("/v1/models/fraud/drift", json={"dataset": dataset["id"]}))
    assert (drift["rows"], drift["drifted"]) == (dataset["rows"], False)
    comparison = assert_success(client.get(f"/v1/comparisons/{expected['comparison']['id']}"))
    assert [row["job_id"] for row in comparison["leaderboard"]] == expected["comparison"]["ranking"]

    assert_success(client.put("/v1/monitors/demand", json={"loss": "mae"}))
    row = {"id": 1, "time": "2027-01-04", "y_pred": 10, "y_true": 12}
    assert_success(client.post("/v1/monitors/demand/predictions", json={"rows": [row]}))
    assert assert_success(client.get("/v1/monitors/demand/history"))["points"][0]["value"] == 2

    resumed_job = client.wait_for_job(expected["paused_job"])
    assert (resumed_job["status"], resumed_job["attempts"]) == ("succeeded", 2)
    assert resumed_job["curve"]["epoch"] == list(range(1, resumed_job["spec"]["epochs"] + 1))
