"""Recovery from lost workers and lost messages, on a manual clock."""

from contextlib import closing

import pytest

from app.exceptions import ServiceUnavailableError
from app.store.job_states import QueuedJob
from app.store.repositories.recovery import MAX_RESENT_WAITING_JOBS
from tests.support.job_simulator import EPSILON_SECONDS, JobSimulator

LEASE_SECONDS = 10
MAX_CRASHES = 3


@pytest.fixture
def simulator(tmp_path):
    settings = {"lease_seconds": LEASE_SECONDS, "max_crashes": MAX_CRASHES}
    with closing(JobSimulator(tmp_path, **settings)) as simulator:
        yield simulator


def crash_attempts(simulator, job_id, crash_count):
    for _ in range(crash_count):
        assert simulator.claim_job(job_id)
        simulator.recover_after_lease_expiry()


def collect_resent_messages(simulator, elapsed_seconds):
    simulator.clock.advance_time(elapsed_seconds)
    simulator.reconciler.resend_lost_messages()
    return simulator.publisher.pop_messages()


def test_job_is_requeued_when_lease_expires(simulator):
    job_id = simulator.start_job().job_id
    simulator.submit_job()
    simulator.clock.advance_time(LEASE_SECONDS - EPSILON_SECONDS)
    simulator.reconciler.recover_jobs()
    assert simulator.get_job_row(job_id).status == "running"

    simulator.clock.advance_time(2 * EPSILON_SECONDS)
    simulator.reconciler.recover_jobs()
    job = simulator.get_job_row(job_id)
    assert (job.status, job.crashes) == ("queued", 1)
    assert simulator.store.jobs.get_queue_positions([job_id]) == {job_id: 1}
    assert simulator.publisher.messages == [QueuedJob(job_id, 1)]


def test_renewed_lease_does_not_expire(simulator):
    attempt = simulator.start_job()
    for _ in range(3):
        simulator.clock.advance_time(LEASE_SECONDS - 1)
        simulator.reconciler.recover_jobs()
        attempt.flush_progress()
    assert simulator.get_job_row(attempt.job_id).status == "running"


def test_job_of_dead_process_is_requeued_before_lease_expires(simulator):
    simulator.register_dead_worker("dead")
    simulator.store.workers.update_heartbeat("alive", LEASE_SECONDS)
    job_ids = [simulator.submit_job(), simulator.submit_job()]
    simulator.claim_job(job_ids[0], worker_id="dead")
    simulator.claim_job(job_ids[1], worker_id="alive")
    simulator.reconciler.recover_jobs()
    assert [job.status for job in simulator.store.jobs.get_jobs(job_ids)] == ["queued", "running"]
    assert simulator.store.workers.find_lost_workers().dead_ids == set()


def test_worker_is_deleted_when_heartbeat_expires(simulator):
    workers = simulator.store.workers
    workers.update_heartbeat("worker", LEASE_SECONDS)
    assert [worker.id for worker in workers.list_live_workers()] == ["worker"]
    simulator.clock.advance_time(LEASE_SECONDS + EPSILON_SECONDS)
    assert workers.list_live_workers() == []
    assert workers.find_lost_workers().expired_ids == {"worker"}
    simulator.reconciler.recover_jobs()
    assert workers.find_lost_workers().expired_ids == set()


@pytest.mark.parametrize("concurrent_event", ["renewal", "checkpoint", "recovery", "next claim"])
def test_recovery_based_on_outdated_read_has_no_effect(simulator, concurrent_event):
    attempt = simulator.start_job()
    simulator.clock.advance_time(LEASE_SECONDS + 1)
    (outdated_job,) = simulator.store.recovery.list_running_jobs()
    match concurrent_event:
        case "renewal":
            attempt.flush_progress()
        case "checkpoint":
            attempt.save_checkpoint(b"state")
        case "recovery":
            simulator.reconciler.recover_jobs()
        case "next claim":
            simulator.reconciler.recover_jobs()
            simulator.claim_job(attempt.job_id)
    expected_row = simulator.get_job_row(attempt.job_id)
    assert not simulator.store.recovery.recover_job(
        outdated_job, "queued", error=None, is_worker_dead=concurrent_event != "renewal"
    )
    assert simulator.get_job_row(attempt.job_id) == expected_row


@pytest.mark.parametrize("max_crashes", [1, 4])
def test_job_fails_at_max_crashes(tmp_path, max_crashes):
    with closing(JobSimulator(tmp_path, max_crashes=max_crashes)) as simulator:
        job_id = simulator.submit_job()
        crash_attempts(simulator, job_id, max_crashes)
        job = simulator.store.jobs.get_job(job_id)
    assert (job.status, job.attempt, job.error["code"]) == ("failed", max_crashes, "worker_crashed")
    assert len(simulator.publisher.messages) == max_crashes - 1


def test_checkpoint_resets_crash_count(simulator):
    job_id = simulator.submit_job()
    crash_attempts(simulator, job_id, MAX_CRASHES - 1)
    simulator.claim_job(job_id).save_checkpoint(b"state")
    assert simulator.get_job_row(job_id).crashes == 0

    # The loss of the attempt that wrote the checkpoint is the first crash of the new count.
    simulator.recover_after_lease_expiry()
    crash_attempts(simulator, job_id, MAX_CRASHES - 1)
    assert simulator.get_job_row(job_id).status == "failed"
    assert simulator.sweep_and_list_checkpoints() == set()


def test_requeue_without_checkpoint_keeps_crash_count(simulator):
    job_id = simulator.submit_job()
    crash_attempts(simulator, job_id, 1)
    simulator.claim_job(job_id).requeue_job(keep_queue_position=True)
    assert simulator.get_job_row(job_id).crashes == 1


def test_cancelled_job_without_checkpoint_ends_when_worker_is_lost(simulator):
    job_id = simulator.start_job().job_id
    simulator.store.jobs.cancel_jobs([job_id])
    simulator.recover_after_lease_expiry()
    assert simulator.get_job_row(job_id).status == "cancelled"
    assert simulator.publisher.messages == []


def test_cancelled_job_with_checkpoint_is_retried_until_max_crashes(simulator):
    attempt = simulator.start_job()
    attempt.save_checkpoint(b"state")
    simulator.store.jobs.cancel_jobs([attempt.job_id])
    simulator.recover_after_lease_expiry()
    crash_attempts(simulator, attempt.job_id, MAX_CRASHES - 1)
    job = simulator.get_job_row(attempt.job_id)
    assert (job.status, job.error) == ("cancelled", None)
    assert simulator.sweep_and_list_checkpoints() == set()


def test_lost_message_is_resent_with_capped_exponential_backoff(simulator):
    job_id = simulator.submit_job()
    for delay_seconds in (0.5, 1, 2, 4, 8, 8):
        assert collect_resent_messages(simulator, delay_seconds - EPSILON_SECONDS) == []
        assert collect_resent_messages(simulator, 2 * EPSILON_SECONDS) == [QueuedJob(job_id, 0)]

    message = simulator.claim_job(job_id).requeue_job(keep_queue_position=True)
    assert collect_resent_messages(simulator, 0.5 + EPSILON_SECONDS) == [message]


def test_lost_messages_are_resent_in_queue_order(simulator):
    attempt = simulator.start_job()
    waiting_id = simulator.submit_job()
    simulator.clock.advance_time(1)
    message = attempt.requeue_job(keep_queue_position=False)
    assert collect_resent_messages(simulator, 1) == [QueuedJob(waiting_id, 0), message]


def test_message_in_nonempty_broker_is_resent_only_after_later_message_is_claimed(simulator):
    lost_id = simulator.submit_job()
    simulator.clock.advance_time(1)
    claimed_id = simulator.submit_job()
    pending_message = QueuedJob(simulator.submit_job(), 0)
    simulator.publisher.publish_messages([pending_message])
    assert collect_resent_messages(simulator, 5) == [pending_message]

    simulator.claim_job(claimed_id)
    simulator.publisher.publish_messages([pending_message])
    assert collect_resent_messages(simulator, 0) == [pending_message, QueuedJob(lost_id, 0)]


def test_message_is_resent_without_backoff_after_broker_outage(simulator):
    job_id = simulator.submit_job()
    simulator.publisher.is_broker_running = False
    with pytest.raises(ServiceUnavailableError):
        collect_resent_messages(simulator, 1)
    simulator.publisher.is_broker_running = True
    assert collect_resent_messages(simulator, 0) == [QueuedJob(job_id, 0)]


def test_unreachable_broker_is_probed_without_overdue_messages(simulator):
    simulator.publisher.is_broker_reachable = False
    simulator.reconciler.resend_lost_messages()
    assert simulator.publisher.is_broker_reachable


def test_only_first_jobs_waiting_for_memory_are_resent(simulator):
    simulator.start_job(memory_bytes=100)
    job_ids = [simulator.submit_job() for _ in range(MAX_RESENT_WAITING_JOBS + 2)]
    for job_id in job_ids:
        assert simulator.claim_job(job_id) is None
    resent_ids = [message.id for message in collect_resent_messages(simulator, 1)]
    assert resent_ids == job_ids[:MAX_RESENT_WAITING_JOBS]
