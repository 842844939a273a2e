"""Event streams of jobs and comparisons."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import TypeAdapter

from app.api.schemas.comparisons import Comparison
from app.api.streaming.broadcaster import MAX_CHUNK_POINTS
from benchmarks.harness.client import assert_problem, assert_success
from benchmarks.harness.recovery import build_stateful_job, generate_fraud_csv, get_streamed_epochs

LONG_CURVE_EPOCH_COUNT = 2 * MAX_CHUNK_POINTS + 5
SUBSCRIBER_COUNT = 10


@pytest.fixture(scope="module")
def dataset_id(api_client):
    return api_client.upload_dataset(generate_fraud_csv())["id"]


@pytest.fixture(scope="module")
def long_stream_path(api_client):
    """The stream of a succeeded job whose curve spans three chunks."""
    request = {
        "data": {"x": [[0], [1]], "y": [0.5, 2]},
        "model": {"hidden": []},
        "validation": None,
        "epochs": LONG_CURVE_EPOCH_COUNT,
    }
    return f"/v1/jobs/{api_client.run_job(request)['id']}/events"


def concatenate_curve_events(events):
    curve = defaultdict(list)
    for event in events:
        if event.name == "curve":
            for name, values in event.data.items():
                curve[name] += values
    return curve


def submit_comparison(client, dataset_id):
    """Submit three jobs, of which the last diverges. Return the comparison's path and job ids."""
    job_request = build_stateful_job(dataset_id, 40) | {"optimizer": "sgd"}
    request = {"job": job_request, "vary": {"learning_rate": [0.1, 0.001, 1e30]}}
    response = client.post("/v1/comparisons", json=request)
    assert response.status_code == 202
    return response.headers["Location"], response.json()["jobs"]


def test_concurrent_subscribers_receive_each_point_once_and_then_end(api_client, dataset_id):
    job_id = api_client.submit_job(build_stateful_job(dataset_id, 1500))["id"]

    def read_stream(_):
        return list(api_client.stream_events(f"/v1/jobs/{job_id}/events"))

    with ThreadPoolExecutor(SUBSCRIBER_COUNT) as executor:
        streams = list(executor.map(read_stream, range(SUBSCRIBER_COUNT)))
    job = api_client.get_job(job_id)
    for events in streams:
        assert concatenate_curve_events(events) == job["curve"]
        assert {event.name for event in events} == {"status", "progress", "curve", "end"}
        assert events[-2:] == [("status", {"status": "succeeded"}, None), ("end", job, "end")]


@pytest.mark.parametrize(
    "last_epoch", [0, 1, MAX_CHUNK_POINTS, LONG_CURVE_EPOCH_COUNT - 1, LONG_CURVE_EPOCH_COUNT]
)
def test_stream_resumes_after_last_event_id_header(api_client, long_stream_path, last_epoch):
    events = api_client.stream_events(long_stream_path, headers={"Last-Event-ID": str(last_epoch)})
    assert get_streamed_epochs(events) == list(range(last_epoch + 1, LONG_CURVE_EPOCH_COUNT + 1))


def test_stream_resumes_after_last_event_id_query_parameter(api_client, long_stream_path):
    query = {"last_event_id": LONG_CURVE_EPOCH_COUNT - 1}
    events = api_client.stream_events(long_stream_path, params=query)
    assert get_streamed_epochs(events) == [LONG_CURVE_EPOCH_COUNT]


def test_reconnect_after_end_event_returns_204(api_client, long_stream_path):
    assert api_client.get(long_stream_path, headers={"Last-Event-ID": "end"}).status_code == 204


@pytest.mark.parametrize("event_id", ["-1", "1,2", "x"])
def test_invalid_last_event_id_is_rejected(api_client, long_stream_path, event_id):
    problem = assert_problem(api_client.get(long_stream_path, headers={"Last-Event-ID": event_id}))
    assert problem["code"] == "invalid_event_id"


def test_comparison_stream_resumes_after_any_curve_event(api_client, dataset_id):
    path, job_ids = submit_comparison(api_client, dataset_id)
    events = list(api_client.stream_events(f"{path}/events"))
    comparison = assert_success(api_client.get(path))
    assert events[-1].data == comparison
    assert TypeAdapter(Comparison).validate_python(comparison)["status"] == "succeeded"
    jobs = [api_client.get_job(job_id) for job_id in job_ids]
    assert [job["status"] for job in jobs] == ["succeeded", "succeeded", "failed"]

    curve_event_indices = [index for index, event in enumerate(events) if event.name == "curve"]
    assert curve_event_indices
    for index in curve_event_indices:
        headers = {"Last-Event-ID": events[index].id}
        resumed_events = api_client.stream_events(f"{path}/events", headers=headers)
        all_events = [*events[: index + 1], *resumed_events]
        for job in jobs:
            job_events = [event for event in all_events if event.data.get("job_id") == job["id"]]
            assert get_streamed_epochs(job_events) == job["curve"]["epoch"]


def test_comparison_is_listed_and_streams_until_deleted(api_client, dataset_id):
    path, job_ids = submit_comparison(api_client, dataset_id)
    *_, end_event = api_client.stream_events(f"{path}/events")
    comparison_id = end_event.data["id"]

    jobs = assert_success(api_client.get("/v1/jobs", params={"comparison": comparison_id}))["items"]
    assert [job["id"] for job in jobs] == job_ids[::-1]
    comparisons = assert_success(api_client.get("/v1/comparisons"))["items"]
    assert comparison_id in [comparison["id"] for comparison in comparisons]

    assert api_client.delete(f"/v1/jobs/{job_ids[0]}").status_code == 204
    *_, end_event = api_client.stream_events(f"{path}/events")
    assert end_event.data["jobs"] == job_ids[1:]

    assert api_client.delete(path).status_code == 204
    assert_problem(api_client.get(f"/v1/jobs/{job_ids[1]}"), 404)
