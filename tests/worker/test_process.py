"""A WorkerProcess and its threads in the test's process, with real training on SQLite."""

import threading
from contextlib import closing

import pytest

from app.store.repositories.workers import WorkerRepository
from benchmarks.harness.processes import wait_until
from tests.support.job_simulator import JobSimulator
from worker.job_runner import JobRunner
from worker.process import WorkerProcess

pytestmark = pytest.mark.slow


@pytest.fixture
def simulator(tmp_path):
    """A WorkerProcess opens its own store, so both must use the real clock."""
    database_url = f"sqlite:///{tmp_path / 'talweg.db'}"
    with closing(JobSimulator(tmp_path, database_url=database_url, turn_seconds=600)) as simulator:
        yield simulator


def start_worker_process(simulator, is_shutting_down=lambda: False, **settings):
    return closing(WorkerProcess(simulator.settings.model_copy(update=settings), is_shutting_down))


def create_queued_job_with_checkpoint(simulator):
    attempt = simulator.start_job()

    def has_stored_epoch():
        return simulator.get_job_row(attempt.job_id).last_epoch > 0

    runner = JobRunner(
        attempt, simulator.settings, simulator.store, simulator.publisher, has_stored_epoch
    )
    runner.run_attempt()
    assert simulator.get_job_row(attempt.job_id).status == "queued"
    return attempt.job_id


@pytest.mark.parametrize(("budget_bytes", "expects_preemption"), [(10**9, False), (1, True)])
def test_busy_process_stores_model_of_job_cancelled_in_queue(
    simulator, budget_bytes, expects_preemption
):
    jobs = simulator.store.jobs
    cancelled_id = create_queued_job_with_checkpoint(simulator)
    running_id = simulator.submit_job()
    shutdown = threading.Event()

    def cancel_queued_job():
        try:
            wait_until(lambda: jobs.get_job(running_id).last_epoch > 0)
            jobs.cancel_jobs([cancelled_id])
            wait_until(lambda: jobs.get_job(cancelled_id).has_ended)
        finally:
            shutdown.set()

    with start_worker_process(
        simulator, shutdown.is_set, worker_memory_bytes=budget_bytes
    ) as process:
        cancel_thread = threading.Thread(target=cancel_queued_job)
        cancel_thread.start()
        process.handle_job_message(running_id, 0)
        cancel_thread.join()
    job = simulator.get_job_row(cancelled_id)
    assert (job.status, job.result["stopped_by"]) == ("cancelled", "cancel")
    assert simulator.store.models.load_model(job.result["model_id"])
    requeued_at = simulator.get_job_row(running_id).sent_at
    assert (requeued_at < job.finished_at) == expects_preemption


def test_process_runs_job_waiting_for_memory_without_message(simulator):
    first_id, second_id = simulator.submit_job(epochs=2), simulator.submit_job(epochs=2)
    with start_worker_process(simulator, worker_memory_bytes=1) as process:
        attempt = simulator.claim_job(first_id, budget=process._budget)
        process.handle_job_message(second_id, 0)
        blocked_reason = simulator.store.jobs.get_job(second_id).blocked_reason
        assert blocked_reason["code"] == "waiting_for_memory"
        process.handle_job_message(*attempt.requeue_job(keep_queue_position=True))
    jobs = simulator.store.jobs.get_jobs([first_id, second_id])
    assert [(job.status, job.attempt) for job in jobs] == [("succeeded", 2), ("succeeded", 1)]


def test_heartbeat_continues_after_exception(simulator, monkeypatch):
    calls = []

    def fail_heartbeat(*arguments):
        calls.append(arguments)
        raise RuntimeError

    monkeypatch.setattr(WorkerRepository, "update_heartbeat", fail_heartbeat)
    with start_worker_process(simulator, lease_seconds=0.1):
        wait_until(lambda: len(calls) > 1, "a second heartbeat")
