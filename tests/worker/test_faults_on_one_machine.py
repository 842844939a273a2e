"""Faults with the defaults of `talweg serve`: SQLite, the filesystem broker and local blobs."""

import os
import signal
import sqlite3
from contextlib import closing

import pytest

from app.config import Settings
from app.queue.publisher import JobPublisher
from benchmarks.harness.client import assert_problem, assert_success
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.processes import is_alive, wait_until
from benchmarks.harness.recovery import (
    FAST_RECOVERY_SETTINGS,
    build_long_job,
    build_stateful_job,
    find_worker_process,
    get_streamed_epochs,
    hash_job_result,
    wait_for_epoch,
)
from tests.support.cluster import Cluster

pytestmark = pytest.mark.integration

MAX_CRASHES = 2


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    settings = {"max_crashes": MAX_CRASHES, "turn_seconds": 0.5, "max_queued_jobs": 4}
    directory = tmp_path_factory.mktemp("faults")
    with Deployment(directory, **FAST_RECOVERY_SETTINGS, **settings) as deployment:
        worker = deployment.start_worker()
        yield Cluster(deployment, apis=[deployment.start_api()], workers=[worker])


@pytest.fixture
def worker(cluster):
    return cluster.workers[0]


@pytest.fixture
def data_directory(cluster):
    return cluster.deployment.settings["data_dir"]


def connect_to_database(data_directory):
    return closing(sqlite3.connect(data_directory / "talweg.db", timeout=30))


def build_short_job(cluster):
    return build_stateful_job(cluster.scenario.dataset_id, 3)


def submit_long_job(cluster):
    return cluster.client.submit_job(build_long_job(cluster.scenario.dataset_id))["id"]


def test_job_resumes_from_checkpoint_after_worker_process_is_killed(cluster):
    job_id = cluster.scenario.start_job()
    find_worker_process(cluster.client, job_id).kill()
    cluster.scenario.assert_job_recovered(job_id, resumed=True)


def test_killed_main_process_leaves_no_child_and_no_running_job(cluster, worker):
    job_id = cluster.scenario.start_job()
    main_process, *children = worker.get_process_tree()
    main_process.kill()
    worker.popen.wait()
    wait_until(lambda: not any(map(is_alive, children)), "the worker's children to exit")
    cluster.client.wait_for_job(job_id, ["queued"])
    wait_until(lambda: cluster.client.get("/readyz").status_code == 503, "readiness to fail")
    worker.start()
    cluster.scenario.assert_job_recovered(job_id, resumed=True)


def test_jobs_and_stream_resume_after_all_processes_are_killed(cluster, worker):
    client, (api,) = cluster.client, cluster.apis
    job_id = cluster.scenario.start_job()
    queued_id = client.submit_job(build_short_job(cluster))["id"]
    path = f"/v1/jobs/{job_id}/events"
    first_event = next(event for event in client.stream_events(path) if event.name == "curve")
    worker.kill()
    api.kill()
    worker.start()
    api.start().wait_until_listening()
    cluster.scenario.assert_job_recovered(job_id, resumed=True)
    later_events = client.stream_events(path, headers={"Last-Event-ID": first_event.id})
    expected_epochs = list(range(1, cluster.scenario.epoch_count + 1))
    assert get_streamed_epochs([first_event, *later_events]) == expected_epochs
    assert client.wait_for_job(queued_id)["status"] == "succeeded"


def test_sigterm_requeues_job_and_queue_stays_manageable(cluster, worker, data_directory):
    client = cluster.client
    job_id = cluster.scenario.start_job()
    os.killpg(worker.pid, signal.SIGTERM)  # As a service manager does.
    assert worker.popen.wait(10) == 0
    assert client.get_job(job_id)["status"] == "queued"
    with connect_to_database(data_directory) as connection:
        query = "SELECT crashes, checkpoint IS NOT NULL FROM jobs WHERE id = ?"
        assert connection.execute(query, [job_id]).fetchone() == (0, 1)
    assert cluster.list_workers() == []

    queued_jobs = [client.submit_job(build_short_job(cluster)) for _ in range(3)]
    expected_progress = [{"queue_position": position} for position in (2, 3, 4)]
    assert [job["progress"] for job in queued_jobs] == expected_progress
    response = client.post("/v1/jobs", json=build_short_job(cluster))
    assert assert_problem(response, 429)["code"] == "queue_full"
    assert int(response.headers["Retry-After"]) > 0
    with closing(client.stream_events(f"/v1/jobs/{queued_jobs[2]['id']}/events")) as events:
        positions = (event.data["queue_position"] for event in events if event.name == "progress")
        assert next(positions) == 4
        cancelled_job = assert_success(client.post(f"/v1/jobs/{queued_jobs[0]['id']}/cancel"))
        assert (cancelled_job["status"], cancelled_job["result"]) == ("cancelled", None)
        assert next(positions) == 3

    worker.start()
    cluster.scenario.assert_job_recovered(job_id, resumed=True)
    assert [client.wait_for_job(job["id"])["attempts"] for job in queued_jobs] == [0, 1, 1]


def test_duplicate_messages_start_no_second_attempt(cluster, data_directory):
    with closing(JobPublisher(Settings(data_dir=data_directory))) as publisher:
        job_id = cluster.client.submit_job(cluster.scenario.job_request)["id"]
        duplicates = [(job_id, attempt_count) for attempt_count in (0, 0, 1, 2)]
        publisher.publish_messages([*duplicates, ("job_unknown", 0)])
        cluster.scenario.assert_job_recovered(job_id, resumed=False)
        wait_until(lambda: publisher.count_messages() == 0, "the duplicates to be consumed")
    assert cluster.client.get_job(job_id)["attempts"] == 1


def test_locked_database_rejects_submissions_and_job_survives(cluster, data_directory):
    job_id = cluster.scenario.start_job()
    with connect_to_database(data_directory) as connection:
        connection.execute("BEGIN IMMEDIATE")
        assert cluster.client.get_job(job_id)["status"] == "running"
        response = cluster.client.post("/v1/jobs", json=cluster.scenario.job_request)
        problem = assert_problem(response, 503)
        assert problem["code"] == "database_unavailable"
        assert "locked" in problem["detail"]
    cluster.scenario.assert_job_recovered(job_id, resumed=False)


def test_preemption_lets_short_jobs_finish_before_long_job(cluster):
    client = cluster.client
    preempted_id = cluster.scenario.start_job()
    long_id = submit_long_job(cluster)
    wait_for_epoch(client, long_id)
    assert client.run_job(build_short_job(cluster))["status"] == "succeeded"
    assert client.wait_for_job(preempted_id)["status"] == "succeeded"
    assert hash_job_result(client, preempted_id) == cluster.scenario.expected_result
    assert client.get_job(long_id)["status"] in ("queued", "running")
    assert_success(client.post(f"/v1/jobs/{long_id}/cancel"))
    assert client.wait_for_job(long_id)["status"] == "cancelled"


def test_job_cancelled_while_requeued_gets_model_when_worker_starts(
    cluster, worker, data_directory
):
    client = cluster.client
    job_id = submit_long_job(cluster)
    wait_for_epoch(client, job_id)
    assert worker.stop(timeout_seconds=10) == 0
    assert client.get_job(job_id)["status"] == "queued"
    # A worker that a previous test killed during a write leaves a blob until the write timeout.
    with connect_to_database(data_directory) as connection:
        query = "SELECT key FROM loose_blobs WHERE delete_at > 0"
        abandoned_keys = tuple(key for (key,) in connection.execute(query))

    def list_checkpoint_files():
        paths = data_directory.glob("blobs/checkpoint_*")
        return [path for path in paths if not path.name.startswith(abandoned_keys)]

    assert list_checkpoint_files()
    assert assert_success(client.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "queued"
    worker.start()
    job = client.wait_for_job(job_id)
    assert job["status"] == "cancelled"
    model = assert_success(client.get(f"/v1/models/{job['result']['model_id']}"))
    assert model["job_id"] == job_id
    wait_until(lambda: not list_checkpoint_files(), "the checkpoints to be deleted")


def test_job_fails_after_max_crashes(cluster, worker):
    worker.kill()
    # A checkpoint between two crashes would reset the crash count.
    cluster.deployment.start_worker(checkpoint_seconds=600)
    job_id = submit_long_job(cluster)
    for _ in range(MAX_CRASHES):
        process = find_worker_process(cluster.client, job_id)
        process.kill()
        process.wait()
    error = cluster.client.wait_for_job(job_id)["error"]
    assert error["code"] == "worker_crashed"
    assert f"{MAX_CRASHES} times" in error["detail"]
