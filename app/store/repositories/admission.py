"""Admission control: a job starts only if its memory estimate fits beside the running jobs'.

A job that does not fit stays queued with `waiting_for_memory` set. Memory is reserved for the first
such job, so the jobs behind it cannot starve it. A job without an estimate needs the whole budget.
"""

from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import Connection, Select, bindparam, select, update

from app.store.job_states import QueuedJob
from app.store.tables import jobs


@dataclass(frozen=True)
class MemoryBudget:
    pool: str
    """Identifies the budget. Workers with the same `pool` share `limit_bytes`."""
    limit_bytes: int


class _Candidate(NamedTuple):
    id: str
    memory_bytes: int | None
    cancel_requested: bool
    queued_at: float
    waiting_for_memory: bool

    def has_priority_over(self, other: _Candidate) -> bool:
        """Compare in the order of `_SELECT_WAITING`: cancelled jobs first, then queue order."""
        if self.cancel_requested != other.cancel_requested:
            return self.cancel_requested
        return (self.queued_at, self.id) < (other.queued_at, other.id)


_SELECT_QUEUED = select(*jobs.c[_Candidate._fields]).where(jobs.c.status == "queued")
_SELECT_CANDIDATE = _SELECT_QUEUED.where(
    jobs.c.id == bindparam("job_id"), jobs.c.attempt == bindparam("attempt_count")
)
_SELECT_WAITING = _SELECT_QUEUED.where(jobs.c.waiting_for_memory).order_by(
    jobs.c.cancel_requested.desc(), jobs.c.queued_at, jobs.c.id
)
_SELECT_FIRST_WAITING = _SELECT_WAITING.limit(1)
_SELECT_RUNNING_ESTIMATES = select(jobs.c.memory_bytes).filter_by(
    status="running", memory_pool=bindparam("pool")
)


def select_waiting_jobs(limit: int) -> Select[str, int]:
    """Select the id and attempt count of the first `limit` jobs that wait for memory."""
    return _SELECT_WAITING.with_only_columns(jobs.c.id, jobs.c.attempt).limit(limit)


def admit_job(connection: Connection, job: QueuedJob, budget: MemoryBudget) -> bool:
    """Return whether `job` may be claimed now. If it does not fit `budget`, mark it as waiting.

    The caller must hold the advisory lock.
    """
    parameters = {"job_id": job.id, "attempt_count": job.attempt_count}
    row = connection.execute(_SELECT_CANDIDATE, parameters).first()
    if row is None:
        return False
    candidate = _Candidate(*row)
    reserved_bytes = _get_reserved_bytes(connection, candidate, budget)
    required_bytes = candidate.memory_bytes or budget.limit_bytes
    # A job that exceeds the whole budget runs alone.
    if reserved_bytes == 0 or reserved_bytes + required_bytes <= budget.limit_bytes:
        return True
    if not candidate.waiting_for_memory:
        _mark_as_waiting(connection, candidate, budget)
    return False


def _get_reserved_bytes(connection: Connection, candidate: _Candidate, budget: MemoryBudget) -> int:
    """Sum the estimates of the running jobs, and of the first waiting job if it has priority."""
    estimates = list(connection.scalars(_SELECT_RUNNING_ESTIMATES, {"pool": budget.pool}))
    row = connection.execute(_SELECT_FIRST_WAITING).first()
    if row is not None and _Candidate(*row).has_priority_over(candidate):
        estimates.append(row.memory_bytes)
    return sum(estimate or budget.limit_bytes for estimate in estimates)


def _mark_as_waiting(connection: Connection, candidate: _Candidate, budget: MemoryBudget) -> None:
    memory_bytes = candidate.memory_bytes
    estimate = f"about {memory_bytes / 1e6:,.1f} MB" if memory_bytes else "all"
    detail = (
        f"The job needs {estimate} of the worker's memory budget of "
        f"{budget.limit_bytes / 1e6:,.1f} MB (TALWEG_WORKER_MEMORY_BYTES). It starts when the jobs "
        "ahead of it have released enough memory."
    )
    connection.execute(
        update(jobs)
        .filter_by(id=candidate.id, status="queued")
        .values(
            waiting_for_memory=True,
            blocked_reason={"code": "waiting_for_memory", "detail": detail},
            revision=jobs.c.revision + 1,
        )
    )
