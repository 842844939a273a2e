"""Claims under a memory budget of 100 bytes."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import update

from app.store import tables
from app.store.repositories.admission import MemoryBudget
from app.store.repositories.attempts import JobOutcome
from tests.support.job_simulator import BUDGET, JobSimulator


@pytest.fixture
def simulator(tmp_path):
    with closing(JobSimulator(tmp_path)) as simulator:
        yield simulator


def test_job_over_remaining_budget_stays_queued_with_reason(simulator):
    running_attempt = simulator.start_job(memory_bytes=60)
    job_id = simulator.submit_job(memory_bytes=41)
    assert simulator.claim_job(job_id) is None
    job = simulator.store.jobs.get_job(job_id)
    assert (job.status, job.attempt) == ("queued", 0)
    assert job.blocked_reason["code"] == "waiting_for_memory"

    running_attempt.finish_job(JobOutcome("failed"))
    assert simulator.claim_job(job_id)
    assert simulator.store.jobs.get_job(job_id).blocked_reason is None
    assert simulator.start_job(memory_bytes=59)


@pytest.mark.parametrize("memory_bytes", [None, 2**40])
def test_job_without_estimate_or_over_whole_budget_runs_alone(simulator, memory_bytes):
    assert simulator.start_job(memory_bytes=memory_bytes)
    job_id = simulator.submit_job(memory_bytes=1)
    assert simulator.claim_job(job_id) is None
    assert simulator.claim_job(job_id, budget=MemoryBudget("another pool", 100))


def test_cancelling_waiting_job_releases_its_reservation(simulator):
    assert simulator.start_job(memory_bytes=60)
    large_id = simulator.submit_job(memory_bytes=90)
    small_id = simulator.submit_job(memory_bytes=10)
    assert simulator.claim_job(large_id) is None
    assert simulator.claim_job(small_id) is None
    simulator.store.jobs.cancel_jobs([large_id])
    assert simulator.store.jobs.get_job(large_id).blocked_reason is None
    assert simulator.claim_job(small_id)


def test_concurrent_claims_cannot_exceed_budget(postgres, tmp_path):
    with closing(JobSimulator(tmp_path, database_url=postgres.url)) as simulator:
        job_ids = [simulator.submit_job(memory_bytes=40) for _ in range(8)]
        barrier = threading.Barrier(len(job_ids))

        def claim_concurrently(job_id):
            barrier.wait()
            return simulator.claim_job(job_id, attempt_count=0)

        with ThreadPoolExecutor(len(job_ids)) as executor:
            attempts = [attempt for attempt in executor.map(claim_concurrently, job_ids) if attempt]
        assert 1 <= len(attempts) <= 2
        assert simulator.store.workers.get_worker_load().has_queued_jobs

        with simulator.store.database.begin_write() as connection:
            connection.execute(update(tables.jobs).values(sent_at=0))
        simulator.reconciler.resend_lost_messages()
        resent_ids = [job_id for job_id in job_ids if simulator.get_job_row(job_id).resends == 1]
        assert len(resent_ids) == len(job_ids) - len(attempts)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_random_arrivals_stay_within_budget_without_starvation(simulator, seed):
    """A small job arrives at every step, and always before the waiting jobs are retried."""
    generator = random.Random(seed)
    estimates, running_attempts, started_ids = {}, [], set()

    def try_claim(job_id):
        attempt = simulator.claim_job(job_id)
        if attempt:
            running_attempts.append(attempt)
            started_ids.add(job_id)
        running_bytes = sum(estimates[running.job_id] for running in running_attempts)
        assert len(running_attempts) == 1 or running_bytes <= BUDGET.limit_bytes
        return attempt

    def submit_and_try_claim(memory_bytes):
        job_id = simulator.submit_job(memory_bytes=memory_bytes)
        estimates[job_id] = memory_bytes
        try_claim(job_id)

    for _ in range(15):
        submit_and_try_claim(generator.choice([5, 20, 50, 70, 100, 150]))
    initial_ids = set(estimates)
    for _ in range(100):
        index = generator.choice([0, 0, -1]) if len(running_attempts) > 1 else 0
        running_attempts.pop(index).finish_job(JobOutcome("failed"))
        submit_and_try_claim(generator.randint(1, 10))
        while waiting_job := simulator.store.attempts.find_job_waiting_for_memory():
            if not try_claim(waiting_job.id):
                break
        assert running_attempts
        if initial_ids <= started_ids:
            break
    assert initial_ids <= started_ids
