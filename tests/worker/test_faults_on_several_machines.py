"""Faults with PostgreSQL, Redis and S3. Two APIs and two workers have no shared directory."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import redis

from app.config import Settings
from app.exceptions import ServiceUnavailableError
from app.queue.celery_config import QUEUE_NAME
from app.store import Store
from benchmarks.harness.client import assert_problem, assert_success
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.processes import wait_until
from benchmarks.harness.recovery import (
    FAST_RECOVERY_SETTINGS,
    build_long_job,
    build_stateful_job,
    find_worker_process,
    generate_fraud_csv,
    get_streamed_epochs,
    wait_for_epoch,
)
from benchmarks.harness.s3 import S3
from benchmarks.harness.servers import Postgres, Redis
from tests.support.cluster import Cluster

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    directory = tmp_path_factory.mktemp("machines")
    with Deployment(directory, **FAST_RECOVERY_SETTINGS) as deployment:
        s3 = deployment.enter_context(S3(directory))
        broker = deployment.enter_context(Redis(directory))
        database = deployment.enter_context(Postgres(directory))
        deployment.settings |= {
            "storage_url": s3.url,
            "broker_url": broker.url,
            "database_url": database.url,
        }
        with pytest.MonkeyPatch.context() as monkeypatch:
            set_s3_environment(monkeypatch, s3)
            processes = [
                deployment.start_process(subcommand, data_dir=directory / f"machine-{index}")
                for index, subcommand in enumerate(["api", "api", "worker", "worker"])
            ]
        s3.wait_until_ready()
        apis, workers = processes[:2], processes[2:]
        yield Cluster(deployment, apis, workers, s3=s3, broker=broker, database=database)
        assert not list(directory.glob("machine-*")), "a process wrote to its local disk"


@pytest.fixture
def second_client(cluster):
    """A client of the API process that `cluster.client` does not use."""
    return cluster.apis[1].client


def set_s3_environment(monkeypatch, s3):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)


def test_resources_and_streams_are_consistent_across_api_processes(cluster, second_client):
    clients = [cluster.client, second_client]
    s3 = cluster.servers["s3"]
    epoch_count = cluster.scenario.epoch_count // 2
    dataset_id = second_client.upload_dataset(generate_fraud_csv())["id"]
    job_id = cluster.client.submit_job(build_stateful_job(dataset_id, epoch_count))["id"]

    events = []
    while not events or events[-1].name != "end":
        client = clients[len(events) % 2]
        headers = {"Last-Event-ID": events[-1].id if events else ""}
        with closing(client.stream_events(f"/v1/jobs/{job_id}/events", headers=headers)) as stream:
            events.append(next(event for event in stream if event.id))
    assert get_streamed_epochs(events) == list(range(1, epoch_count + 1))

    model_id = events[-1].data["result"]["model_id"]
    predict_path = f"/v1/models/{model_id}/predict"
    first_prediction, second_prediction = (
        assert_success(client.post(predict_path, json={"dataset": dataset_id}))
        for client in clients
    )
    assert first_prediction == second_prediction

    blob_keys = {dataset_id, model_id}
    assert blob_keys <= s3.list_keys()
    for resource in (f"jobs/{job_id}", f"models/{model_id}", f"datasets/{dataset_id}"):
        assert second_client.delete(f"/v1/{resource}").status_code == 204
        assert_problem(cluster.client.get(f"/v1/{resource}"), 404)
    wait_until(lambda: blob_keys.isdisjoint(s3.list_keys()), "the blobs to be deleted")
    assert_problem(cluster.client.post(predict_path, json={"x": [[0] * 6]}), 404)


def test_concurrent_requests_with_one_idempotency_key_create_one_job(cluster, second_client):
    def submit_job(client):
        request = {"data": {"x": [[0], [1]], "y": [0, 1]}, "epochs": 2, "validation": None}
        response = client.post("/v1/jobs", json=request, headers={"Idempotency-Key": "key"})
        return assert_success(response)["id"]

    with ThreadPoolExecutor(8) as executor:
        (job_id,) = set(executor.map(submit_job, [cluster.client, second_client] * 4))
    assert cluster.client.wait_for_job(job_id)["status"] == "succeeded"


def test_comparison_runs_on_both_workers_and_cancel_ends_all_jobs(cluster, second_client):
    client = cluster.client
    job_request = build_long_job(cluster.scenario.dataset_id)
    request = {"job": job_request, "vary": {"batch_size": [4, 8, 16]}}
    comparison = assert_success(client.post("/v1/comparisons", json=request))
    running_ids = comparison["jobs"][:2]
    for job_id in running_ids:
        wait_for_epoch(client, job_id)
    assert len({find_worker_process(client, job_id).pid for job_id in running_ids}) == 2
    assert_success(second_client.post(f"/v1/comparisons/{comparison['id']}/cancel"))
    jobs = [client.wait_for_job(job_id) for job_id in comparison["jobs"]]
    assert [job["status"] for job in jobs] == ["cancelled"] * 3
    assert [job["result"] is not None for job in jobs] == [True, True, False]


def test_worker_suspended_beyond_lease_is_fenced(cluster):
    job_id = cluster.scenario.start_job()
    process = find_worker_process(cluster.client, job_id)
    (worker,) = (worker for worker in cluster.workers if process in worker.get_process_tree())
    worker.suspend_processes()
    wait_until(
        lambda: cluster.client.get_job(job_id, max_points=2)["attempts"] == 2, "a new attempt"
    )
    worker.resume_processes()
    cluster.scenario.assert_job_recovered(job_id, resumed=True)
    worker.wait_for(lambda: "job lease lost" in worker.log, "the stale attempt to stop")
    wait_until(lambda: len(cluster.list_workers()) == 2, "the worker to register again")


@pytest.mark.parametrize(
    ("inject_fault", "clear_fault"),
    [(Redis.kill, Redis.start), (Redis.suspend_processes, Redis.resume_processes)],
    ids=["killed", "suspended"],
)
def test_jobs_are_accepted_while_redis_is_unavailable(cluster, inject_fault, clear_fault):
    running_id = cluster.scenario.start_job()
    inject_fault(cluster.servers["broker"])
    response = cluster.client.post("/v1/jobs", json=cluster.scenario.job_request)
    assert response.status_code == 202
    assert assert_problem(cluster.client.get("/readyz"), 503)["code"] == "broker_unavailable"
    cluster.scenario.assert_job_recovered(running_id, resumed=False)
    clear_fault(cluster.servers["broker"])
    cluster.scenario.assert_job_recovered(response.json()["id"], resumed=False)


def test_queued_job_runs_after_redis_is_flushed(cluster):
    client = cluster.client
    long_job = build_long_job(cluster.scenario.dataset_id)
    running_ids = [client.submit_job(long_job)["id"] for _ in cluster.workers]
    for running_id in running_ids:
        wait_for_epoch(client, running_id)
    queued_id = client.submit_job(cluster.scenario.job_request)["id"]
    with redis.Redis.from_url(cluster.servers["broker"].url) as connection:
        wait_until(lambda: connection.llen(QUEUE_NAME), "the message")
        connection.flushall()
    for running_id in running_ids:
        assert_success(client.post(f"/v1/jobs/{running_id}/cancel"))
    cluster.scenario.assert_job_recovered(queued_id, resumed=False)


def test_job_and_stream_survive_database_restart(cluster, second_client):
    job_id = cluster.scenario.start_job()
    stream = second_client.stream_events(f"/v1/jobs/{job_id}/events")
    first_events = [next(stream), next(stream)]
    cluster.servers["database"].stop()
    problem = assert_problem(cluster.client.get(f"/v1/jobs/{job_id}"), 503)
    assert problem["code"] == "database_unavailable"
    cluster.servers["database"].start()
    expected_epochs = list(range(1, cluster.scenario.epoch_count + 1))
    assert get_streamed_epochs([*first_events, *stream]) == expected_epochs
    cluster.scenario.assert_job_recovered(job_id, resumed=False)


def test_nul_character_in_id_is_rejected(cluster):
    assert assert_problem(cluster.client.get("/v1/jobs/a%00b"))["code"] == "invalid_name"


def test_missing_bucket_fails_connection_check(cluster, monkeypatch, tmp_path):
    set_s3_environment(monkeypatch, cluster.servers["s3"])
    settings = Settings(data_dir=tmp_path, storage_url="s3://no-such-bucket")
    with closing(Store(settings)) as store, pytest.raises(ServiceUnavailableError) as caught:
        store.blobs.check_connection()
    assert caught.value.code == "storage_unavailable"


def test_job_survives_kill_of_api_process_that_accepted_it(cluster, second_client):
    job_id = second_client.submit_job(cluster.scenario.job_request)["id"]
    cluster.apis[1].kill()
    cluster.scenario.assert_job_recovered(job_id, resumed=False)


def test_job_blocked_on_storage_reports_reason_and_can_be_cancelled(cluster):
    """Last, because SeaweedFS is slow to restart. test_full_disk.py covers the recovery."""
    client = cluster.client
    job_id = cluster.scenario.start_job()
    cluster.servers["s3"].kill()

    def list_warning_codes():
        return [warning["code"] for warning in client.get_job(job_id)["warnings"]]

    wait_until(lambda: "storage_unavailable" in list_warning_codes(), "the job's warning")
    assert assert_problem(client.get("/readyz"), 503)["code"] == "storage_unavailable"
    assert_success(client.post(f"/v1/jobs/{job_id}/cancel"))
    job = client.wait_for_job(job_id)
    assert (job["status"], job["error"]["code"]) == ("cancelled", "storage_unavailable")
