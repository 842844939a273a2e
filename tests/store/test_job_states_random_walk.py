"""Seeded random interleavings of all transitions, with the invariants checked after each."""

import random
from collections import Counter
from contextlib import closing

import pytest
from sqlalchemy import select

from app.store import tables
from app.store.job_states import ACTIVE_STATUSES, TERMINAL_STATUSES, LeaseLostError, QueuedJob
from app.store.repositories.attempts import JobOutcome
from tests.support.job_simulator import BUDGET, JobSimulator, buffer_epochs

MAX_CRASHES = 2
STEP_COUNT = 500
TRANSITIONS = {
    ("queued", "running"),
    ("queued", "cancelled"),
    ("running", "queued"),
    *(("running", status) for status in TERMINAL_STATUSES),
}


class RandomWalk:
    def __init__(self, simulator, seed):
        self.simulator = simulator
        self.random = random.Random(seed)
        self.jobs = {}
        self.attempts = []
        self.observed_transitions = set()
        self.rejected_write_count = 0

    def run_step(self):
        action_weights = {
            self.submit_job: 2,
            self.deliver_message: 6,
            self.write_from_attempt: 8,
            self.cancel_job: 1,
            self.run_reconciler: 3,
        }
        (action,) = self.random.choices(list(action_weights), list(action_weights.values()))
        action()
        self.check_invariants()

    def submit_job(self):
        job_id = self.simulator.submit_job(memory_bytes=self.random.choice([5, 5, 20, 60]))
        self.simulator.publisher.publish_messages([QueuedJob(job_id, 0)])

    def deliver_message(self):
        """Deliver, duplicate or drop a message, in any order."""
        messages = self.simulator.publisher.messages
        if not messages:
            return
        message = messages.pop(self.random.randrange(len(messages)))
        fault = self.random.choice(["duplicate", "drop", None, None, None])
        if fault == "duplicate":
            messages.append(message)
        if fault != "drop" and (attempt := self.simulator.claim_job(*message)):
            self.attempts.append(attempt)

    def write_from_attempt(self):
        """Write from a recent attempt. The write must succeed exactly if it owns the job."""
        if not self.attempts:
            return
        attempt = self.random.choice(self.attempts[-4:])
        job = self.jobs[attempt.job_id]
        if job.status == "running" and job.attempt == attempt.number:
            self.run_random_write(attempt, job)
            return
        with pytest.raises(LeaseLostError):
            self.run_random_write(attempt, job)
        assert self.simulator.get_job_row(job.id) == job
        self.rejected_write_count += 1

    def run_random_write(self, attempt, job):
        buffer_epochs(attempt, job.last_epoch + 1, job.last_epoch + self.random.randint(1, 3))
        match self.random.choice(["flush", "checkpoint", "requeue", "finish"]):
            case "flush":
                attempt.flush_progress()
            case "checkpoint":
                attempt.save_checkpoint(b"state")
            case "requeue":
                message = attempt.requeue_job(keep_queue_position=self.random.random() < 0.5)
                self.simulator.publisher.publish_messages([message])
            case "finish":
                attempt.finish_job(JobOutcome(self.random.choice(TERMINAL_STATUSES)))

    def cancel_job(self):
        if self.jobs:
            self.simulator.store.jobs.cancel_jobs([self.random.choice(list(self.jobs)[-5:])])

    def run_reconciler(self):
        self.simulator.clock.advance_time(self.random.uniform(0, 8))
        self.simulator.reconciler.recover_jobs()
        self.simulator.reconciler.resend_lost_messages()

    def finish_active_jobs(self):
        """Stop injecting faults, and run every job whose message arrives."""
        for _ in range(len(self.jobs)):
            if not any(job.status in ACTIVE_STATUSES for job in self.jobs.values()):
                return
            self.simulator.recover_after_lease_expiry()
            self.simulator.reconciler.resend_lost_messages()
            self.check_invariants()
            for message in self.simulator.publisher.pop_messages():
                if attempt := self.simulator.claim_job(*message):
                    self.check_invariants()
                    attempt.finish_job(JobOutcome("succeeded"))
                    self.check_invariants()

    def check_invariants(self):
        jobs = self.simulator.store.database.fetch_rows(select(tables.jobs).order_by("id"))
        for job in jobs:
            previous = self.jobs.get(job.id)
            if job != previous:
                self.check_job(job, previous or job)
                self.jobs[job.id] = job
        running_bytes = sum(job.memory_bytes for job in jobs if job.status == "running")
        assert running_bytes <= BUDGET.limit_bytes
        referenced_keys = {job.checkpoint for job in jobs} - {None}
        assert self.simulator.sweep_and_list_checkpoints() == referenced_keys

    def check_job(self, job, previous):
        assert previous.status in ACTIVE_STATUSES
        transition = (previous.status, job.status)
        if job.status != previous.status:
            assert transition in TRANSITIONS
            assert job.revision > previous.revision
            self.observed_transitions.add(transition)
        is_claim = transition == ("queued", "running")
        assert job.attempt == previous.attempt + (1 if is_claim else 0)
        assert job.last_epoch >= previous.last_epoch
        assert job.cancel_requested or not previous.cancel_requested
        if job.status in ACTIVE_STATUSES:
            assert job.finished_at is None
            assert job.crashes < MAX_CRASHES
        else:
            assert job.finished_at is not None
            assert job.checkpoint is None


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_random_walk_preserves_invariants_and_ends_every_job(seed, tmp_path):
    with closing(JobSimulator(tmp_path, lease_seconds=10, max_crashes=MAX_CRASHES)) as simulator:
        walk = RandomWalk(simulator, seed)
        for _ in range(STEP_COUNT):
            walk.run_step()
        walk.finish_active_jobs()

        assert walk.observed_transitions == TRANSITIONS
        assert walk.rejected_write_count > 0
        claim_counts = Counter((attempt.job_id, attempt.number) for attempt in walk.attempts)
        assert set(claim_counts.values()) == {1}
        for job in walk.jobs.values():
            assert job.status in TERMINAL_STATUSES
            losses = simulator.store.curves.read_points(job.id, 0, 10**6).get("loss", [])
            assert list(losses) == [1 / epoch for epoch in range(1, job.last_epoch + 1)]
