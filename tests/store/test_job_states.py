"""The transitions that the API and the workers make. test_reconciler.py covers recovery."""

from contextlib import closing

import pytest

from app.schemas import Note
from app.store.job_states import TERMINAL_STATUSES, LeaseLostError, QueuedJob
from app.store.repositories.attempts import JobOutcome
from tests.support.job_simulator import EPSILON_SECONDS, JobSimulator, buffer_epochs

WRITE_OPERATIONS = {
    "flush_progress": lambda attempt: attempt.flush_progress(),
    "save_checkpoint": lambda attempt: attempt.save_checkpoint(b"stale"),
    "requeue_job": lambda attempt: attempt.requeue_job(keep_queue_position=True),
    "finish_job": lambda attempt: attempt.finish_job(JobOutcome("succeeded")),
}


@pytest.fixture
def simulator(tmp_path):
    with closing(JobSimulator(tmp_path, lease_seconds=10)) as simulator:
        yield simulator


def approximate_time(unix_seconds):
    return pytest.approx(unix_seconds, abs=EPSILON_SECONDS)


def assert_writes_are_rejected(simulator, attempt):
    expected_row = simulator.get_job_row(attempt.job_id)
    expected_checkpoints = simulator.sweep_and_list_checkpoints()
    buffer_epochs(attempt, 1, 5)
    for write in WRITE_OPERATIONS.values():
        with pytest.raises(LeaseLostError):
            write(attempt)
    assert simulator.get_job_row(attempt.job_id) == expected_row
    assert simulator.store.curves.read_points(attempt.job_id, 0, 5) == {}
    assert simulator.sweep_and_list_checkpoints() == expected_checkpoints


def test_claim_starts_attempt_with_lease(simulator):
    job_id = simulator.submit_job()
    assert simulator.get_job_row(job_id).status == "queued"
    simulator.clock.advance_time(3)
    attempt = simulator.claim_job(job_id, attempt_count=0, worker_id="first")
    job = simulator.get_job_row(job_id)
    assert (job.status, job.attempt, job.worker_id, attempt.number) == ("running", 1, "first", 1)
    assert job.started_at == approximate_time(simulator.clock.unix_seconds)
    assert job.lease_until == approximate_time(simulator.clock.unix_seconds + 10)


@pytest.mark.parametrize("attempt_count", [0, 1, 2])
def test_message_for_running_job_has_no_effect(simulator, attempt_count):
    job_id = simulator.start_job().job_id
    expected_row = simulator.get_job_row(job_id)
    assert simulator.claim_job(job_id, attempt_count, worker_id="second") is None
    assert simulator.get_job_row(job_id) == expected_row


def test_only_current_message_claims_requeued_job(simulator):
    attempt = simulator.start_job()
    message = attempt.requeue_job(keep_queue_position=True)
    assert message == QueuedJob(attempt.job_id, attempt_count=1)
    assert simulator.claim_job(attempt.job_id, attempt_count=0) is None
    assert simulator.claim_job(attempt.job_id, attempt_count=2) is None
    assert simulator.claim_job(*message).number == 2


def test_message_for_unknown_job_is_ignored(simulator):
    assert simulator.claim_job("job_unknown", attempt_count=0) is None


@pytest.mark.parametrize("operation", WRITE_OPERATIONS)
def test_every_write_renews_lease_and_stores_buffered_progress(simulator, operation):
    attempt = simulator.start_job()
    previous_revision = simulator.get_job_row(attempt.job_id).revision
    simulator.clock.advance_time(7)
    buffer_epochs(attempt, 1, 3)
    WRITE_OPERATIONS[operation](attempt)
    job = simulator.get_job_row(attempt.job_id)
    assert job.lease_until == approximate_time(simulator.clock.unix_seconds + 10)
    assert (job.last_epoch, job.progress["epoch"]) == (3, 3)
    assert job.revision > previous_revision


def test_stale_attempt_is_fenced_before_and_after_next_claim(simulator):
    stale_attempt = simulator.start_job()
    stale_attempt.save_checkpoint(b"valid")
    simulator.recover_after_lease_expiry()
    assert_writes_are_rejected(simulator, stale_attempt)
    next_attempt = simulator.claim_job(stale_attempt.job_id)
    assert_writes_are_rejected(simulator, stale_attempt)
    assert next_attempt.read_checkpoint() == b"valid"


@pytest.mark.parametrize(("keep_queue_position", "expected_position"), [(True, 1), (False, 2)])
def test_requeue_sets_queue_position_and_counts_no_crash(
    simulator, keep_queue_position, expected_position
):
    attempt = simulator.start_job()
    simulator.submit_job()
    simulator.clock.advance_time(1)
    attempt.blocked_reason = Note(code="storage_full", detail="")
    attempt.requeue_job(keep_queue_position=keep_queue_position)
    job = simulator.get_job_row(attempt.job_id)
    assert (job.status, job.crashes) == ("queued", 0)
    assert simulator.store.jobs.get_job(job.id).blocked_reason is None
    assert simulator.store.jobs.get_queue_positions([job.id]) == {job.id: expected_position}
    assert_writes_are_rejected(simulator, attempt)


def test_resumed_attempt_keeps_start_time_and_skips_stored_epochs(simulator):
    first_attempt = simulator.start_job()
    expected_start_time = simulator.get_job_row(first_attempt.job_id).started_at
    buffer_epochs(first_attempt, 1, 6)
    message = first_attempt.requeue_job(keep_queue_position=True)
    simulator.clock.advance_time(5)
    second_attempt = simulator.claim_job(*message)
    buffer_epochs(second_attempt, 3, 4)
    buffer_epochs(second_attempt, 5, 9)
    second_attempt.flush_progress()
    points = simulator.store.curves.read_points(message.id, 0, 20)
    assert points["loss"].tolist() == [1 / epoch for epoch in range(1, 10)]
    assert simulator.get_job_row(message.id).started_at == expected_start_time


def test_new_checkpoint_replaces_previous_blob(simulator):
    attempt = simulator.start_job()
    attempt.save_checkpoint(b"first")
    attempt.save_checkpoint(b"second")
    message = attempt.requeue_job(keep_queue_position=True)
    assert len(simulator.sweep_and_list_checkpoints()) == 1
    assert simulator.claim_job(*message).read_checkpoint() == b"second"


def test_missing_checkpoint_blob_restarts_training(simulator, tmp_path):
    attempt = simulator.start_job()
    attempt.save_checkpoint(b"state")
    message = attempt.requeue_job(keep_queue_position=True)
    (tmp_path / "blobs" / simulator.get_job_row(message.id).checkpoint).unlink()
    assert simulator.claim_job(*message).read_checkpoint() is None


@pytest.mark.parametrize("status", TERMINAL_STATUSES)
def test_terminal_status_is_final_and_frees_checkpoint(simulator, status):
    attempt = simulator.start_job()
    attempt.save_checkpoint(b"state")
    simulator.clock.advance_time(2)
    attempt.finish_job(JobOutcome(status))
    job = simulator.get_job_row(attempt.job_id)
    assert (job.status, job.checkpoint) == (status, None)
    assert job.finished_at == approximate_time(simulator.clock.unix_seconds)
    assert simulator.sweep_and_list_checkpoints() == set()

    assert_writes_are_rejected(simulator, attempt)
    assert simulator.claim_job(job.id) is None
    simulator.store.jobs.cancel_jobs([job.id])
    simulator.recover_after_lease_expiry()
    assert simulator.get_job_row(job.id) == job


def test_cancel_ends_queued_job_without_checkpoint(simulator):
    job_id = simulator.submit_job()
    simulator.store.jobs.cancel_jobs([job_id])
    job = simulator.store.jobs.get_job(job_id)
    assert (job.status, job.attempt) == ("cancelled", 0)
    assert job.finished_at.timestamp() == approximate_time(simulator.clock.unix_seconds)
    assert simulator.claim_job(job_id) is None


def test_cancel_leaves_queued_job_with_checkpoint_to_worker(simulator):
    attempt = simulator.start_job()
    attempt.save_checkpoint(b"state")
    message = attempt.requeue_job(keep_queue_position=True)
    assert simulator.store.attempts.list_queued_cancellations() == []
    simulator.store.jobs.cancel_jobs([message.id])
    assert simulator.store.attempts.list_queued_cancellations() == [message]
    assert simulator.claim_job(*message).cancel_requested


def test_cancel_reaches_running_attempt_at_next_write(simulator):
    attempt = simulator.start_job()
    simulator.store.jobs.cancel_jobs([attempt.job_id])
    assert not attempt.cancel_requested
    attempt.flush_progress()
    assert attempt.cancel_requested
    assert simulator.get_job_row(attempt.job_id).status == "running"
