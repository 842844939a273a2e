"""The job state machine. No other module writes `jobs.status`.

    Transition      From      To                            Made by
    submit_job      -         queued                        the API
    claim_job       queued    running                       a worker
    renew_lease     running   running                       the worker that holds the lease
    requeue_job     running   queued                        the worker that holds the lease
    finish_job      running   succeeded, failed, cancelled  the worker that holds the lease
    cancel_jobs     queued    cancelled                     the API, if there is no checkpoint
    recover_job     running   queued, failed, cancelled     a reconciler, after a worker is lost

Each claim increments `jobs.attempt`, which is the fencing token: `renew_lease` rejects any other
value, and a worker calls it first in every transaction. All functions run in the caller's
transaction and take the time from the database.
"""

from collections.abc import Collection
from typing import Literal, NamedTuple

from sqlalchemy import Connection, bindparam, func, insert, update

from app.store.records import JsonObject
from app.store.tables import NOW, jobs

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]
TerminalStatus = Literal["succeeded", "failed", "cancelled"]

ACTIVE_STATUSES: tuple[JobStatus, ...] = ("queued", "running")
TERMINAL_STATUSES: tuple[TerminalStatus, ...] = ("succeeded", "failed", "cancelled")


class LeaseLostError(Exception):
    """The attempt no longer owns the job, so all its further writes are rejected."""


class QueuedJob(NamedTuple):
    """The payload of a job message. It becomes stale when a claim increments the attempt count."""

    id: str
    attempt_count: int


class ClaimedJob(NamedTuple):
    checkpoint_key: str | None
    cancel_requested: bool
    warnings: list[JsonObject]


class LeasedJob(NamedTuple):
    checkpoint_key: str | None
    cancel_requested: bool
    last_epoch: int


class RunningJob(NamedTuple):
    """A running job as a reconciler read it."""

    id: str
    attempt_number: int
    worker_id: str
    sent_at: float
    crash_count: int
    cancel_requested: bool
    checkpoint_key: str | None
    has_lease_expired: bool


_NEXT_REVISION = jobs.c.revision + 1
_UPDATE_JOB = update(jobs).where(jobs.c.id == bindparam("job_id"))
_EXTEND_LEASE = _UPDATE_JOB.where(jobs.c.attempt == bindparam("expected_attempt")).values(
    lease_until=NOW + bindparam("lease_seconds"), revision=_NEXT_REVISION
)
_CLAIM = (
    _EXTEND_LEASE.where(jobs.c.status == "queued")
    .values(
        status="running",
        attempt=jobs.c.attempt + 1,
        started_at=func.coalesce(jobs.c.started_at, NOW),
        waiting_for_memory=False,
        blocked_reason=None,
    )
    .returning(jobs.c.checkpoint, jobs.c.cancel_requested, jobs.c.warnings)
)
_RENEW_LEASE = _EXTEND_LEASE.where(jobs.c.status == "running").returning(
    jobs.c.checkpoint, jobs.c.cancel_requested, jobs.c.last_epoch
)
_QUEUED_VALUES = {"status": "queued", "sent_at": NOW, "resends": 0, "blocked_reason": None}
_TERMINAL_VALUES = {"finished_at": NOW, "checkpoint": None, "blocked_reason": None}
_FINISH = _UPDATE_JOB.values(_TERMINAL_VALUES)


def submit_job(
    connection: Connection,
    job_id: str,
    *,
    dataset_id: str | None,
    comparison_id: str | None,
    memory_bytes: int,
    warnings: list[JsonObject],
) -> None:
    """Insert a queued job. `memory_bytes` is its estimated peak memory."""
    row = {
        "id": job_id,
        "status": "queued",
        "dataset_id": dataset_id,
        "comparison_id": comparison_id,
        "memory_bytes": memory_bytes,
        "warnings": warnings,
    }
    connection.execute(insert(jobs), row)


def claim_job(
    connection: Connection, job: QueuedJob, worker_id: str, memory_pool: str, lease_seconds: float
) -> ClaimedJob | None:
    """Start the next attempt by compare-and-set. Return None if `job` is stale or not queued."""
    parameters = {
        "job_id": job.id,
        "expected_attempt": job.attempt_count,
        "lease_seconds": lease_seconds,
        "worker_id": worker_id,
        "memory_pool": memory_pool,
    }
    row = connection.execute(_CLAIM, parameters).first()
    return None if row is None else ClaimedJob(*row)


def renew_lease(
    connection: Connection, job_id: str, attempt_number: int, lease_seconds: float
) -> LeasedJob:
    """Extend the lease and lock the job's row, or raise LeaseLostError.

    An expired lease can still be renewed until a reconciler has recovered the job.
    """
    parameters = {
        "job_id": job_id,
        "expected_attempt": attempt_number,
        "lease_seconds": lease_seconds,
    }
    row = connection.execute(_RENEW_LEASE, parameters).first()
    if row is None:
        raise LeaseLostError
    return LeasedJob(*row)


def requeue_job(connection: Connection, job_id: str, *, keep_queue_position: bool) -> None:
    """Return a job to the queue without counting a crash. Call `renew_lease` first."""
    statement = _UPDATE_JOB.values(_QUEUED_VALUES)
    if not keep_queue_position:
        statement = statement.values(queued_at=NOW)
    connection.execute(statement, {"job_id": job_id})


def finish_job(
    connection: Connection,
    job_id: str,
    status: TerminalStatus,
    *,
    result: JsonObject | None,
    diagnosis: JsonObject | None,
    warnings: list[JsonObject],
    error: JsonObject | None,
) -> None:
    """Record a job's outcome. Call `renew_lease` first, and discard the checkpoint blob."""
    parameters = {
        "job_id": job_id,
        "status": status,
        "result": result,
        "diagnosis": diagnosis,
        "warnings": warnings,
        "error": error,
    }
    connection.execute(_FINISH, parameters)


def cancel_jobs(connection: Connection, job_ids: Collection[str]) -> None:
    """Cancel the queued jobs without a checkpoint, and flag the other active jobs.

    A worker finishes a flagged job, because it must store the best model so far.
    """
    update_active = update(jobs).where(jobs.c.id.in_(job_ids), jobs.c.status.in_(ACTIVE_STATUSES))
    connection.execute(update_active.values(cancel_requested=True))
    connection.execute(
        update_active.where(jobs.c.status == "queued", jobs.c.checkpoint.is_(None)).values(
            status="cancelled",
            waiting_for_memory=False,
            revision=_NEXT_REVISION,
            **_TERMINAL_VALUES,
        )
    )


def recover_job(
    connection: Connection,
    job: RunningJob,
    status: JobStatus,
    *,
    error: JsonObject | None,
    is_worker_dead: bool,
) -> bool:
    """Count a crash and move `job` to `status`. A requeued job keeps its queue position.

    Returns False and changes nothing if, since `job` was read, it has a new status, attempt or
    checkpoint, or its worker has renewed the lease and is not known to be dead.
    """
    statement = (
        update(jobs)
        .filter_by(
            id=job.id, status="running", attempt=job.attempt_number, checkpoint=job.checkpoint_key
        )
        .values(crashes=job.crash_count + 1, revision=_NEXT_REVISION)
    )
    if not is_worker_dead:
        statement = statement.where(jobs.c.lease_until < NOW)
    if status == "queued":
        statement = statement.values(_QUEUED_VALUES)
    else:
        statement = statement.values(status=status, error=error, **_TERMINAL_VALUES)
    return connection.execute(statement).rowcount > 0
