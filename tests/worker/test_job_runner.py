"""Preemption, shutdown and cancellation of real training, on manual clocks."""

import itertools
from contextlib import closing

import pytest

from app.exceptions import create_disk_full_error
from app.store.job_states import QueuedJob
from tests.support.job_simulator import JobSimulator
from worker.job_runner import JobRunner

TIME_SLICE_SECONDS = 30


@pytest.fixture
def simulator(tmp_path):
    settings = {"turn_seconds": TIME_SLICE_SECONDS, "checkpoint_seconds": 10**6, "max_threads": 1}
    with closing(JobSimulator(tmp_path, **settings)) as simulator:
        yield simulator


def run_attempt(simulator, attempt, seconds_per_step=0, is_shutting_down=lambda: False):
    """Run `attempt` on a clock that advances by `seconds_per_step` at each training step."""
    clock = itertools.count(0, seconds_per_step).__next__
    runner = JobRunner(
        attempt, simulator.settings, simulator.store, simulator.publisher, is_shutting_down, clock
    )
    runner.run_attempt()
    return simulator.get_job_row(attempt.job_id)


def start_job_with_competitor(simulator, epochs):
    """Return an attempt whose job was submitted one second before a job that is still queued."""
    attempt = simulator.start_job(epochs=epochs)
    simulator.submit_job()
    simulator.clock.advance_time(1)
    return attempt


def get_queue_position(simulator, job_id):
    return simulator.store.jobs.get_queue_positions([job_id])[job_id]


def test_job_is_preempted_to_end_of_queue_after_time_slice(simulator):
    attempt = start_job_with_competitor(simulator, epochs=1_000_000)
    job = run_attempt(simulator, attempt, seconds_per_step=TIME_SLICE_SECONDS + 1)
    assert (job.status, job.crashes) == ("queued", 0)
    assert get_queue_position(simulator, job.id) == 2
    assert simulator.sweep_and_list_checkpoints() == {job.checkpoint}
    assert simulator.publisher.messages == [QueuedJob(job.id, 1)]


def test_job_is_not_preempted_within_time_slice(simulator):
    attempt = start_job_with_competitor(simulator, epochs=3)
    assert run_attempt(simulator, attempt, seconds_per_step=0.001).status == "succeeded"


def test_job_is_not_preempted_when_queue_is_empty(simulator):
    attempt = simulator.start_job(epochs=3)
    assert run_attempt(simulator, attempt, TIME_SLICE_SECONDS + 1).status == "succeeded"


def test_job_is_not_preempted_while_broker_is_unreachable(simulator):
    attempt = start_job_with_competitor(simulator, epochs=3)
    simulator.publisher.is_broker_reachable = False
    assert run_attempt(simulator, attempt, TIME_SLICE_SECONDS + 1).status == "succeeded"


def test_job_is_not_preempted_when_checkpoint_fails(simulator, monkeypatch):
    attempt = start_job_with_competitor(simulator, epochs=3)
    failed_checkpoints = []

    def raise_disk_full(checkpoint):
        failed_checkpoints.append(checkpoint)
        raise create_disk_full_error()

    monkeypatch.setattr(attempt, "save_checkpoint", raise_disk_full)
    assert run_attempt(simulator, attempt, TIME_SLICE_SECONDS + 1).status == "succeeded"
    assert failed_checkpoints


def test_shutdown_saves_checkpoint_and_keeps_queue_position(simulator):
    attempt = start_job_with_competitor(simulator, epochs=1_000_000)
    job = run_attempt(simulator, attempt, is_shutting_down=lambda: True)
    assert (job.status, job.crashes) == ("queued", 0)
    assert get_queue_position(simulator, job.id) == 1
    assert simulator.sweep_and_list_checkpoints() == {job.checkpoint}


def test_job_is_preempted_for_cancelled_job_that_needs_its_memory(simulator):
    cancelled_attempt = simulator.start_job(memory_bytes=60)
    cancelled_attempt.save_checkpoint(b"state")
    message = cancelled_attempt.requeue_job(keep_queue_position=True)
    attempt = simulator.start_job(memory_bytes=60)
    simulator.store.jobs.cancel_jobs([message.id])
    assert simulator.claim_job(*message) is None
    assert run_attempt(simulator, attempt).status == "queued"
    assert simulator.claim_job(*message)


def test_cancelled_running_job_stores_its_model(simulator):
    attempt = simulator.start_job()

    def cancel_after_first_epoch():
        if simulator.get_job_row(attempt.job_id).last_epoch > 0:
            simulator.store.jobs.cancel_jobs([attempt.job_id])
        return False

    job = run_attempt(simulator, attempt, is_shutting_down=cancel_after_first_epoch)
    assert (job.status, job.result["stopped_by"]) == ("cancelled", "cancel")
    assert simulator.store.models.get_model(job.result["model_id"]).job_id == job.id


def test_runner_of_stale_attempt_stops_without_writing(simulator):
    attempt = simulator.start_job()
    simulator.recover_after_lease_expiry()
    expected_row = simulator.get_job_row(attempt.job_id)
    assert run_attempt(simulator, attempt) == expected_row


@pytest.mark.parametrize(
    ("error", "expected_code"), [(MemoryError, "out_of_memory"), (RuntimeError, "internal_error")]
)
def test_exception_in_training_fails_job(simulator, monkeypatch, error, expected_code):
    attempt = simulator.start_job()

    def raise_error(*_):
        raise error

    monkeypatch.setattr(attempt, "buffer_progress", raise_error)
    job = run_attempt(simulator, attempt)
    assert (job.status, job.error["code"]) == ("failed", expected_code)


def test_exception_in_lease_thread_is_logged_and_stops_attempt(simulator, monkeypatch, caplog):
    attempt = simulator.start_job()
    monkeypatch.setattr(attempt, "flush_progress", lambda: 1 / 0)
    job = run_attempt(simulator, attempt)
    logged_errors = [record.exc_info[0] for record in caplog.records if record.exc_info]
    assert logged_errors == [ZeroDivisionError]
    assert job.result is None
