from contextlib import closing

import pytest

from app.store.repositories.attempts import JobOutcome
from tests.support.job_simulator import EPSILON_SECONDS, JobSimulator, buffer_epochs


def test_statistics_count_jobs_by_status(tmp_path):
    with closing(JobSimulator(tmp_path)) as simulator:
        simulator.start_job().finish_job(JobOutcome("failed"))
        for _ in range(2):
            attempt = simulator.start_job()
            buffer_epochs(attempt, 1, 1)
            attempt.flush_progress()
        simulator.start_job()  # It has no progress yet.
        for _ in range(2):
            simulator.submit_job()
            simulator.clock.advance_time(3)
        statistics = simulator.store.jobs.get_statistics()
    assert (statistics.queued_count, statistics.running_count) == (2, 3)
    assert statistics.outcome_counts == {"succeeded": 0, "failed": 1, "cancelled": 0}
    assert statistics.oldest_wait_seconds == pytest.approx(6, abs=EPSILON_SECONDS)
    assert statistics.rows_per_second == 200
