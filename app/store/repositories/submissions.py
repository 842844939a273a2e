"""Submissions: one transaction that queues a job, or all the jobs of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from sqlalchemy import Connection, bindparam, func, insert, select

from app.exceptions import InvalidInputError, OverloadedError
from app.learning.schemas.spec import Preview, Spec
from app.store import job_states
from app.store.blobs import BlobStore
from app.store.database import Database, SqlRow
from app.store.ids import generate_id
from app.store.job_states import QueuedJob
from app.store.records import JsonObject
from app.store.repositories.references import ReferencedKind, create_not_found_error, lock_resource
from app.store.tables import comparisons, datasets, idempotency_keys, jobs, specs, uses
from app.tables.serialization import serialize_table
from app.tables.table import Table

_COUNT_QUEUED = select(func.count()).where(jobs.c.status == "queued")
_SELECT_IDEMPOTENCY_KEY = select(idempotency_keys).filter_by(key=bindparam("key"))


class PlannedJob(Protocol):
    """The part of the planner's result that is stored."""

    @property
    def preview(self) -> Preview: ...

    @property
    def estimated_bytes(self) -> int:
        """The job's estimated peak memory in a worker."""


@dataclass(frozen=True)
class IdempotencyKey:
    key: str
    fingerprint: str
    """A hash of the request that carried `key`."""


@dataclass(frozen=True)
class Submission:
    id: str
    """The id of the job, or of the comparison."""
    queued_jobs: list[QueuedJob]
    """The messages that the caller must publish. Empty if the request was a duplicate."""


class _DuplicateRequestError(Exception):
    """Rolls back a submission whose idempotency key a concurrent request has committed."""

    def __init__(self, created_id: str) -> None:
        self.created_id = created_id


class SubmissionRepository:
    def __init__(self, database: Database, blobs: BlobStore, max_queued_jobs: int) -> None:
        self._database = database
        self._blobs = blobs
        self._max_queued_jobs = max_queued_jobs

    def find_by_idempotency_key(self, key: IdempotencyKey | None) -> str | None:
        """Return the id of the job or comparison that a previous request with `key` created."""
        if key is None:
            return None
        row = self._database.fetch_first_row(_SELECT_IDEMPOTENCY_KEY, key=key.key)
        if row is None:
            return None
        _check_fingerprint(row, key)
        return str(row.created_id)

    def add_submission(
        self,
        plans: Sequence[PlannedJob],
        inline_table: Table | None,
        idempotency_key: IdempotencyKey | None,
        comparison_request: JsonObject | None = None,
    ) -> Submission:
        """Queue one job for each of `plans`. They are durable when this returns.

        Without `comparison_request`, `plans` has one item. `inline_table` is stored as a
        dataset that all the jobs read.
        """
        job_ids = sorted(generate_id("job") for _ in plans)
        comparison_id = None if comparison_request is None else generate_id("comparison")
        created_id = comparison_id or job_ids[0]
        if inline_table is None:
            inline_dataset_id = None
            transaction = self._database.begin_write()
        else:
            inline_dataset_id = generate_id("dataset")
            transaction = self._blobs.write_blob(inline_dataset_id, serialize_table(inline_table))
        try:
            with transaction as connection:
                self._database.acquire_advisory_lock(connection)
                if idempotency_key is not None:
                    _insert_idempotency_key(connection, idempotency_key, created_id)
                self._check_queue_capacity(connection, len(job_ids))
                if inline_dataset_id is not None:
                    connection.execute(insert(datasets), {"id": inline_dataset_id, "inline": True})
                if comparison_id is not None:
                    row = {"id": comparison_id, "job_ids": job_ids, "request": comparison_request}
                    connection.execute(insert(comparisons), row)
                for job_id, plan in zip(job_ids, plans, strict=True):
                    _insert_job(connection, job_id, plan, inline_dataset_id, comparison_id)
        except _DuplicateRequestError as duplicate:
            return Submission(duplicate.created_id, queued_jobs=[])
        return Submission(created_id, [QueuedJob(job_id, attempt_count=0) for job_id in job_ids])

    def _check_queue_capacity(self, connection: Connection, new_job_count: int) -> None:
        queued_count = connection.execute(_COUNT_QUEUED).scalar_one()
        if queued_count + new_job_count > self._max_queued_jobs:
            raise OverloadedError(
                "queue_full",
                f"The queue holds {queued_count} jobs, and {new_job_count} more would exceed its "
                f"limit of {self._max_queued_jobs} (TALWEG_MAX_QUEUED_JOBS). Try again later.",
            )


def _check_fingerprint(row: SqlRow, key: IdempotencyKey) -> None:
    if row.fingerprint != key.fingerprint:
        raise InvalidInputError(
            "idempotency_key_reused",
            f"The Idempotency-Key '{key.key}' was already used by a different request, which "
            f"created '{row.created_id}'. Use a new key for a new request.",
        )


def _insert_idempotency_key(connection: Connection, key: IdempotencyKey, created_id: str) -> None:
    existing_row = connection.execute(_SELECT_IDEMPOTENCY_KEY, {"key": key.key}).first()
    if existing_row is not None:
        _check_fingerprint(existing_row, key)
        raise _DuplicateRequestError(existing_row.created_id)
    row = {"key": key.key, "fingerprint": key.fingerprint, "created_id": created_id}
    connection.execute(insert(idempotency_keys), row)


def _insert_job(
    connection: Connection,
    job_id: str,
    plan: PlannedJob,
    inline_dataset_id: str | None,
    comparison_id: str | None,
) -> None:
    spec = plan.preview.spec
    if inline_dataset_id is not None:
        spec = spec.model_copy(update={"dataset": inline_dataset_id, "data": None})
    job_states.submit_job(
        connection,
        job_id,
        dataset_id=spec.dataset,
        comparison_id=comparison_id,
        memory_bytes=plan.estimated_bytes,
        warnings=[warning.model_dump() for warning in plan.preview.warnings],
    )
    connection.execute(insert(specs), {"job_id": job_id, "spec": spec.model_dump(mode="json")})
    for input_id, kind in _get_input_kinds(spec).items():
        if not lock_resource(connection, kind, input_id):
            raise create_not_found_error(kind, input_id)
        connection.execute(insert(uses), {"job_id": job_id, "source_id": input_id})


def _get_input_kinds(spec: Spec) -> dict[str, ReferencedKind]:
    """Map the id of each dataset and model that the job reads to its kind."""
    kinds: dict[str, ReferencedKind] = {}
    if spec.dataset:
        kinds[spec.dataset] = "dataset"
    if spec.validation and spec.validation.dataset:
        kinds[spec.validation.dataset] = "dataset"
    if spec.start_from:
        kinds[spec.start_from] = "model"
    return kinds
