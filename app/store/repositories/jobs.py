"""The client's operations on jobs: get, list, cancel and delete."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import BindParameter, ColumnElement, Connection, bindparam, delete, func, select

from app.exceptions import ConflictError
from app.store import job_states
from app.store.blobs import BlobStore
from app.store.database import Database, SqlRow
from app.store.job_states import ACTIVE_STATUSES, TERMINAL_STATUSES, JobStatus, TerminalStatus
from app.store.records import JsonObject, Page, convert_timestamp
from app.store.repositories.datasets import delete_unused_inline_datasets
from app.store.repositories.references import create_not_found_error
from app.store.tables import NOW, idempotency_keys, jobs, specs, uses


@dataclass(frozen=True)
class JobRecord:
    """A job's row and its spec. `app.store.tables.jobs` describes the columns."""

    id: str
    status: JobStatus
    comparison_id: str | None
    revision: int
    attempt: int
    cancel_requested: bool
    last_epoch: int
    progress: JsonObject | None
    blocked_reason: JsonObject | None
    warnings: list[JsonObject]
    error: JsonObject | None
    diagnosis: JsonObject | None
    result: JsonObject | None
    spec: JsonObject
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def has_ended(self) -> bool:
        return self.status not in ACTIVE_STATUSES


class JobRevision(NamedTuple):
    """The columns that an event stream polls to detect a change."""

    id: str
    revision: int
    status: JobStatus
    last_epoch: int
    progress: JsonObject | None


@dataclass(frozen=True)
class JobStatistics:
    queued_count: int
    running_count: int
    oldest_wait_seconds: float
    outcome_counts: dict[TerminalStatus, int]
    rows_per_second: float
    """The sum over all running jobs."""


_JOB_IDS: BindParameter[list[str]] = bindparam("job_ids", expanding=True)
_SELECT_RECORDS = select(
    *(specs.c.spec if field.name == "spec" else jobs.c[field.name] for field in fields(JobRecord))
).join_from(jobs, specs)
_SELECT_RECORD_BY_ID = _SELECT_RECORDS.where(jobs.c.id == bindparam("job_id"))
_SELECT_RECORDS_BY_IDS = _SELECT_RECORDS.where(jobs.c.id.in_(_JOB_IDS)).order_by(jobs.c.id)
_SELECT_REVISIONS = select(*jobs.c[JobRevision._fields]).where(jobs.c.id.in_(_JOB_IDS))
_QUEUE_POSITION = func.row_number().over(order_by=[jobs.c.queued_at, jobs.c.id])
_QUEUE = (
    select(jobs.c.id, _QUEUE_POSITION.label("position")).where(jobs.c.status == "queued").subquery()
)
_SELECT_QUEUE_POSITIONS = select(_QUEUE).where(_QUEUE.c.id.in_(_JOB_IDS))
_COUNT_BY_STATUS = select(jobs.c.status, func.count().label("job_count")).group_by(jobs.c.status)
_SELECT_OLDEST_WAIT = select(NOW - func.min(jobs.c.queued_at)).where(jobs.c.status == "queued")
_SELECT_RUNNING_PROGRESS = select(jobs.c.progress).where(jobs.c.status == "running")


class JobRepository:
    def __init__(self, database: Database, blobs: BlobStore) -> None:
        self._database = database
        self._blobs = blobs

    def get_job(self, job_id: str) -> JobRecord:
        row = self._database.fetch_first_row(_SELECT_RECORD_BY_ID, job_id=job_id)
        if row is None:
            raise create_not_found_error("job", job_id)
        return _build_record(row)

    def get_jobs(self, job_ids: Collection[str]) -> list[JobRecord]:
        """Return the jobs in `job_ids` that exist, oldest first."""
        rows = self._database.fetch_rows(_SELECT_RECORDS_BY_IDS, job_ids=list(job_ids))
        return [_build_record(row) for row in rows]

    def list_jobs(
        self,
        cursor: str | None,
        limit: int,
        *,
        status: JobStatus | None = None,
        dataset_id: str | None = None,
        comparison_id: str | None = None,
    ) -> Page[JobRecord]:
        """Return a page of the jobs that match every filter that is not None."""
        filters = {"status": status, "dataset_id": dataset_id, "comparison_id": comparison_id}
        conditions = [jobs.c[name] == value for name, value in filters.items() if value is not None]
        page = self._database.fetch_page(_SELECT_RECORDS.where(*conditions), cursor, limit)
        return Page([_build_record(row) for row in page.items], page.next_cursor)

    def get_revisions(self, job_ids: Collection[str]) -> list[JobRevision]:
        """Return the revisions of the jobs in `job_ids` that exist."""
        rows = self._database.fetch_rows(_SELECT_REVISIONS, job_ids=list(job_ids))
        return [JobRevision(*row) for row in rows]

    def get_queue_positions(self, job_ids: Collection[str]) -> dict[str, int]:
        """Map each queued job in `job_ids` to its queue position, starting at 1."""
        if not job_ids:
            return {}
        rows = self._database.fetch_rows(_SELECT_QUEUE_POSITIONS, job_ids=list(job_ids))
        return {row.id: row.position for row in rows}

    def get_statistics(self) -> JobStatistics:
        counts = {row.status: row.job_count for row in self._database.fetch_rows(_COUNT_BY_STATUS)}
        oldest_wait_seconds = self._database.fetch_rows(_SELECT_OLDEST_WAIT)[0][0]
        running_jobs = self._database.fetch_rows(_SELECT_RUNNING_PROGRESS)
        return JobStatistics(
            queued_count=counts.get("queued", 0),
            running_count=counts.get("running", 0),
            oldest_wait_seconds=oldest_wait_seconds or 0.0,
            outcome_counts={status: counts.get(status, 0) for status in TERMINAL_STATUSES},
            rows_per_second=sum(
                job.progress["rows_per_second"] for job in running_jobs if job.progress
            ),
        )

    def cancel_jobs(self, job_ids: Collection[str]) -> None:
        """Request cancellation. Jobs that have ended and unknown ids are ignored."""
        with self._database.begin_write() as connection:
            job_states.cancel_jobs(connection, job_ids)

    def delete_job(self, job_id: str) -> None:
        with self._database.begin_write() as connection:
            if delete_ended_jobs(connection, self._blobs, jobs.c.id == job_id) == 0:
                raise create_not_found_error("job", job_id)
        self._blobs.sweep_loose_blobs()


def delete_ended_jobs(
    connection: Connection, blobs: BlobStore, condition: ColumnElement[bool]
) -> int:
    """Delete the jobs that match `condition`, with their curves and inline datasets.

    Their models remain. Returns the job count, or raises ConflictError if any job is active.
    """
    rows = connection.execute(select(jobs.c.id, jobs.c.status).where(condition)).all()
    for row in rows:
        if row.status in ACTIVE_STATUSES:
            raise ConflictError(
                "job_not_ended", f"The job '{row.id}' is {row.status}. Cancel it, then delete it."
            )
    job_ids = [row.id for row in rows]
    input_ids = set(connection.scalars(select(uses.c.source_id).where(uses.c.job_id.in_(job_ids))))
    connection.execute(delete(jobs).where(jobs.c.id.in_(job_ids)))
    connection.execute(delete(idempotency_keys).where(idempotency_keys.c.created_id.in_(job_ids)))
    delete_unused_inline_datasets(connection, blobs, input_ids)
    return len(job_ids)


def _build_record(row: SqlRow) -> JobRecord:
    # Positional, because a row's attributes are several times slower to read.
    *values, created_at, started_at, finished_at = row
    timestamps = [
        None if unix_seconds is None else convert_timestamp(unix_seconds)
        for unix_seconds in (created_at, started_at, finished_at)
    ]
    return JobRecord(*values + timestamps)
