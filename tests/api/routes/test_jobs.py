"""The job routes."""

import pytest

from benchmarks.harness.client import assert_problem, assert_success
from benchmarks.harness.recovery import (
    build_long_job,
    build_stateful_job,
    generate_fraud_csv,
    wait_for_epoch,
)

INLINE_JOB_REQUEST = {
    "data": {"x": [[0], [1], [2]], "y": [0.5, 1.5, 2.5]},
    "epochs": 3,
    "validation": None,
}


@pytest.fixture
def dataset_id(api_client):
    return api_client.upload_dataset(generate_fraud_csv())["id"]


def get_job_page(client, **query):
    return assert_success(client.get("/v1/jobs", params=query))


def test_submitted_job_succeeds_and_ignores_later_cancel(api_client, dataset_id):
    response = api_client.post("/v1/jobs", json=build_stateful_job(dataset_id, 20))
    assert response.status_code == 202
    accepted_job = response.json()
    assert response.headers["Location"] == f"/v1/jobs/{accepted_job['id']}"

    job = api_client.wait_for_job(accepted_job["id"])
    assert job["status"] == "succeeded"
    assert job["created_at"] <= job["finished_at"]
    assert job["curve"].keys() == accepted_job["curve"].keys()
    assert job["curve"]["epoch"] == list(range(1, 21))
    assert job["progress"]["epoch"] == 20
    assert assert_success(api_client.post(f"/v1/jobs/{job['id']}/cancel")) == job


def test_curve_is_sliced_by_after_and_downsampled_by_max_points(api_client, dataset_id):
    job_id = api_client.run_job(build_stateful_job(dataset_id, 200))["id"]
    full_curve = api_client.get_job(job_id)["curve"]

    for after_epoch in (150, 200):
        expected_curve = {name: values[after_epoch:] for name, values in full_curve.items()}
        assert api_client.get_job(job_id, after=after_epoch)["curve"] == expected_curve

    downsampled = api_client.get_job(job_id, max_points=30)["curve"]
    assert 10 < len(downsampled["epoch"]) <= 30
    assert min(downsampled["val_loss"]) == min(full_curve["val_loss"])
    assert downsampled["loss"] == [full_curve["loss"][epoch - 1] for epoch in downsampled["epoch"]]


def test_preview_returns_spec_without_creating_job(api_client, dataset_id):
    response = api_client.post("/v1/jobs/preview", json={"dataset": dataset_id, "target": "fraud"})
    assert assert_success(response)["spec"]["task"] == "binary"
    assert get_job_page(api_client, dataset=dataset_id)["items"] == []


def test_preview_echoes_inline_data(api_client):
    preview = assert_success(api_client.post("/v1/jobs/preview", json=INLINE_JOB_REQUEST))
    assert preview["spec"]["data"] == INLINE_JOB_REQUEST["data"]


def test_running_job_blocks_deletion_and_stores_model_on_cancel(api_client, dataset_id):
    job_id = api_client.submit_job(build_long_job(dataset_id))["id"]
    try:
        wait_for_epoch(api_client, job_id)
        dataset_problem = assert_problem(api_client.delete(f"/v1/datasets/{dataset_id}"), 409)
        assert job_id in dataset_problem["detail"]
        job_problem = assert_problem(api_client.delete(f"/v1/jobs/{job_id}"), 409)
        assert job_problem["code"] == "job_not_ended"
        workers = assert_success(api_client.get("/v1/workers"))["items"]
        assert job_id in [worker["job_id"] for worker in workers]
    finally:
        assert_success(api_client.post(f"/v1/jobs/{job_id}/cancel"))

    job = api_client.wait_for_job(job_id)
    assert (job["status"], job["result"]["stopped_by"]) == ("cancelled", "cancel")
    assert api_client.delete(f"/v1/datasets/{dataset_id}").status_code == 204
    model_id = job["result"]["model_id"]
    assert_success(api_client.post(f"/v1/models/{model_id}/predict", json={"x": [[0] * 6]}))


def test_cancel_interrupts_first_epoch(api_client):
    dataset_id = api_client.upload_dataset(generate_fraud_csv(20_000))["id"]
    slow_epoch_fields = {"model": {"hidden": [1500, 1500]}, "batch_size": 1}
    job_id = api_client.submit_job(build_long_job(dataset_id) | slow_epoch_fields)["id"]
    events = api_client.stream_events(f"/v1/jobs/{job_id}/events")
    next(event for event in events if event.data.get("fraction"))  # Waits for training to start.

    assert_success(api_client.post(f"/v1/jobs/{job_id}/cancel"))

    *_, end_event = events
    assert (end_event.data["status"], end_event.data["curve"]["epoch"]) == ("cancelled", [])


def test_inline_dataset_is_deleted_with_last_referencing_job(api_client, server):
    first_job = api_client.run_job(INLINE_JOB_REQUEST)
    second_job = api_client.run_job(first_job["spec"])
    assert second_job["curve"] == first_job["curve"]
    dataset_id = first_job["spec"]["dataset"]
    assert assert_success(api_client.get(f"/v1/datasets/{dataset_id}"))["rows"] == 3
    assert dataset_id not in api_client.get("/v1/datasets").text

    blob_path = server.settings["data_dir"] / "blobs" / dataset_id
    assert api_client.delete(f"/v1/jobs/{first_job['id']}").status_code == 204
    assert blob_path.exists()
    assert api_client.delete(f"/v1/jobs/{second_job['id']}").status_code == 204
    assert not blob_path.exists()
    assert_success(api_client.get(f"/v1/models/{first_job['result']['model_id']}"))


def test_job_list_is_filtered_and_paginated(api_client, dataset_id):
    job_ids = [api_client.run_job(build_stateful_job(dataset_id, 1))["id"] for _ in range(5)]
    ids_by_page = []
    cursor = ""
    while cursor is not None:
        page = get_job_page(
            api_client, dataset=dataset_id, status="succeeded", limit=2, cursor=cursor
        )
        ids_by_page.append([job["id"] for job in page["items"]])
        cursor = page["next_cursor"]
    newest_first = job_ids[::-1]
    assert ids_by_page == [newest_first[:2], newest_first[2:4], newest_first[4:]]
    assert get_job_page(api_client, dataset=dataset_id, status="failed")["items"] == []


def test_idempotency_key_identifies_one_request_until_job_is_deleted(api_client):
    def post_job(request):
        return api_client.post("/v1/jobs", json=request, headers={"Idempotency-Key": "order-17"})

    job_id = assert_success(post_job(INLINE_JOB_REQUEST))["id"]
    reordered_request = dict(reversed(INLINE_JOB_REQUEST.items()))
    assert assert_success(post_job(reordered_request))["id"] == job_id
    problem = assert_problem(post_job(INLINE_JOB_REQUEST | {"epochs": 4}))
    assert problem["code"] == "idempotency_key_reused"

    api_client.wait_for_job(job_id)
    api_client.delete(f"/v1/jobs/{job_id}")
    assert assert_success(post_job(INLINE_JOB_REQUEST))["id"] != job_id


@pytest.mark.parametrize("resource", ["job", "comparison"])
@pytest.mark.parametrize(
    ("method", "path_suffix"),
    [
        ("GET", ""),
        ("GET", "/events"),
        ("POST", "/events/token"),
        ("POST", "/cancel"),
        ("DELETE", ""),
    ],
)
def test_unknown_id_returns_404_with_list_path(api_client, resource, method, path_suffix):
    response = api_client.request(method, f"/v1/{resource}s/unknown{path_suffix}")
    problem = assert_problem(response, 404)
    assert problem["code"] == f"{resource}_not_found"
    assert f"GET /v1/{resource}s" in problem["detail"]


def test_job_with_unknown_dataset_returns_404(api_client):
    response = api_client.post("/v1/jobs", json={"dataset": "unknown", "target": "y"})
    assert assert_problem(response, 404)["code"] == "dataset_not_found"
