"""Use cases for training jobs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from app.learning.planning.resolver import resolve_job
from app.learning.schemas.request import JobRequest
from app.learning.schemas.spec import Preview
from app.services.submission import JobSubmitter
from app.store.downsampling import Points
from app.store.job_states import ACTIVE_STATUSES, JobStatus
from app.store.records import JsonObject, Page
from app.store.repositories.curves import CurveRepository
from app.store.repositories.jobs import JobRecord, JobRepository, JobRevision
from app.store.repositories.submissions import IdempotencyKey

# Includes the store's types that appear in this interface, because callers cannot import the store.
__all__ = [
    "ACTIVE_STATUSES",
    "DEFAULT_MAX_POINTS",
    "IdempotencyKey",
    "JobOverview",
    "JobRevision",
    "JobService",
    "JobStatus",
    "JobWithCurve",
    "JsonObject",
    "Points",
]

DEFAULT_MAX_POINTS = 5000


@dataclass(frozen=True, slots=True)
class JobOverview:
    record: JobRecord
    queue_position: int | None
    """Starts at 1. None unless the job is queued."""


@dataclass(frozen=True, slots=True)
class JobWithCurve:
    overview: JobOverview
    curve: Points


class JobService:
    def __init__(
        self, jobs: JobRepository, curves: CurveRepository, submitter: JobSubmitter
    ) -> None:
        self._jobs = jobs
        self._curves = curves
        self._submitter = submitter

    def submit_job(
        self, request: JobRequest, idempotency_key: IdempotencyKey | None
    ) -> JobWithCurve:
        """Plan and queue a job, or return the job that `idempotency_key` has already created."""
        job_id = self._submitter.find_submission_id(idempotency_key)
        if job_id is None:
            loaded = self._submitter.load_request(request)
            plan = resolve_job(loaded.request, loaded.inputs)
            job_id = self._submitter.enqueue_jobs([plan], loaded.inline_table, idempotency_key)
        return self.get_job(job_id)

    def preview_job(self, request: JobRequest) -> Preview:
        """Plan a job without storing anything. The spec omits the request's inline `data`."""
        loaded = self._submitter.load_request(request)
        return resolve_job(loaded.request, loaded.inputs).preview

    def get_job(
        self, job_id: str, after_epoch: int = 0, max_points: int = DEFAULT_MAX_POINTS
    ) -> JobWithCurve:
        """Return the job, with its curve after `after_epoch` downsampled to `max_points`."""
        record = self._jobs.get_job(job_id)
        curve = self._curves.read_downsampled_points(
            job_id, after_epoch, record.last_epoch, max_points
        )
        [overview] = self._add_queue_positions([record])
        return JobWithCurve(overview, curve or _create_empty_curve(record.spec))

    def check_job_exists(self, job_id: str) -> None:
        """Raise NotFoundError if no job has this id."""
        self._jobs.get_job(job_id)

    def list_jobs(
        self,
        cursor: str | None,
        limit: int,
        *,
        status: JobStatus | None = None,
        dataset_id: str | None = None,
        comparison_id: str | None = None,
    ) -> Page[JobOverview]:
        page = self._jobs.list_jobs(
            cursor, limit, status=status, dataset_id=dataset_id, comparison_id=comparison_id
        )
        return Page(self._add_queue_positions(page.items), page.next_cursor)

    def cancel_job(self, job_id: str) -> None:
        """Request cancellation. A running job ends once its worker has stored the best model."""
        self._jobs.cancel_jobs([job_id])

    def delete_job(self, job_id: str) -> None:
        self._jobs.delete_job(job_id)

    def get_revisions(self, job_ids: Collection[str]) -> Sequence[JobRevision]:
        """Return the fields that event streams poll. Deleted jobs are omitted."""
        return self._jobs.get_revisions(job_ids)

    def get_queue_positions(self, job_ids: Collection[str]) -> dict[str, int]:
        return self._jobs.get_queue_positions(job_ids)

    def read_curve_points(self, job_id: str, after_epoch: int, last_epoch: int) -> Points:
        """Return every point from `after_epoch` + 1 to `last_epoch`, without downsampling."""
        return self._curves.read_points(job_id, after_epoch, last_epoch)

    def _add_queue_positions(self, records: Sequence[JobRecord]) -> list[JobOverview]:
        queued_ids = [record.id for record in records if record.status == "queued"]
        positions = self._jobs.get_queue_positions(queued_ids)
        return [JobOverview(record, positions.get(record.id)) for record in records]


def _create_empty_curve(spec: JsonObject) -> Points:
    """Return the columns that the curve of a job with this stored spec has, without points."""
    loss_names = ["loss", "val_loss"] if spec["validation"] else ["loss"]
    names = ["epoch", *loss_names, "learning_rate", "gradient_norm", *spec["metrics"]]
    return {name: np.empty(0) for name in names}
