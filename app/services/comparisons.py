"""Use cases for comparisons: jobs that are submitted together and ranked."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from app.learning.evaluation.leaderboard import ComparedJob, build_leaderboard
from app.learning.planning.comparison import expand_comparison
from app.learning.schemas.comparison import ComparisonRequest, Leaderboard
from app.learning.schemas.results import Diagnosis, Result
from app.learning.schemas.spec import Spec
from app.services.submission import JobSubmitter
from app.store.job_states import JobStatus
from app.store.records import JsonObject, Page
from app.store.repositories.comparisons import ComparisonRecord, ComparisonRepository
from app.store.repositories.curves import CurveRepository, StoredCurve
from app.store.repositories.jobs import JobRecord, JobRepository
from app.store.repositories.submissions import IdempotencyKey


@dataclass(frozen=True)
class ComparisonOverview:
    id: str
    status: JobStatus
    created_at: datetime
    job_ids: list[str]
    """In request order, without deleted jobs."""
    vary: JsonObject


@dataclass(frozen=True)
class RankedComparison:
    overview: ComparisonOverview
    leaderboard: Leaderboard


class ComparisonService:
    def __init__(
        self,
        comparisons: ComparisonRepository,
        jobs: JobRepository,
        curves: CurveRepository,
        submitter: JobSubmitter,
    ) -> None:
        self._comparisons = comparisons
        self._jobs = jobs
        self._curves = curves
        self._submitter = submitter

    def submit_comparison(
        self, request: ComparisonRequest, idempotency_key: IdempotencyKey | None
    ) -> RankedComparison:
        """Plan and queue the jobs, or return the comparison that the key has already created."""
        comparison_id = self._submitter.find_submission_id(idempotency_key)
        if comparison_id is None:
            loaded = self._submitter.load_request(request.job)
            request = request.model_copy(update={"job": loaded.request})
            plans = expand_comparison(request, loaded.inputs)
            stored_request = request.model_dump(mode="json", exclude={"job"}, exclude_unset=True)
            comparison_id = self._submitter.enqueue_jobs(
                plans, loaded.inline_table, idempotency_key, stored_request
            )
        return self.get_comparison(comparison_id)

    def get_comparison(self, comparison_id: str) -> RankedComparison:
        record = self._comparisons.get_comparison(comparison_id)
        jobs = self._jobs.get_jobs(record.job_ids)
        # The stored request omits `job`, because each job stores its spec.
        request = ComparisonRequest.model_validate({**record.request, "job": {}})
        leaderboard = build_leaderboard(request, [self._build_compared_job(job) for job in jobs])
        overview = _build_overview(record, {job.id: job.status for job in jobs})
        return RankedComparison(overview, leaderboard)

    def get_job_ids(self, comparison_id: str) -> list[str]:
        """Return the ids in request order, including those of deleted jobs."""
        return self._comparisons.get_comparison(comparison_id).job_ids

    def check_comparison_exists(self, comparison_id: str) -> None:
        """Raise NotFoundError if no comparison has this id."""
        self._comparisons.get_comparison(comparison_id)

    def list_comparisons(self, cursor: str | None, limit: int) -> Page[ComparisonOverview]:
        page = self._comparisons.list_comparisons(cursor, limit)
        overviews = []
        for record in page.items:
            statuses = {job.id: job.status for job in self._jobs.get_revisions(record.job_ids)}
            overviews.append(_build_overview(record, statuses))
        return Page(overviews, page.next_cursor)

    def cancel_comparison(self, comparison_id: str) -> list[str]:
        """Request cancellation of all its jobs, and return their ids."""
        job_ids = self.get_job_ids(comparison_id)
        self._jobs.cancel_jobs(job_ids)
        return job_ids

    def delete_comparison(self, comparison_id: str) -> None:
        self._comparisons.delete_comparison(comparison_id)

    def _build_compared_job(self, job: JobRecord) -> ComparedJob:
        return ComparedJob(
            job_id=job.id,
            status=job.status,
            spec=Spec.model_validate(job.spec),
            result=Result.model_validate(job.result) if job.result else None,
            diagnosis=Diagnosis.model_validate(job.diagnosis) if job.diagnosis else None,
            curve=StoredCurve(self._curves, job.id, job.last_epoch),
        )


def _build_overview(
    record: ComparisonRecord, statuses_by_job_id: Mapping[str, JobStatus]
) -> ComparisonOverview:
    return ComparisonOverview(
        id=record.id,
        status=aggregate_statuses(set(statuses_by_job_id.values())),
        created_at=record.created_at,
        job_ids=[job_id for job_id in record.job_ids if job_id in statuses_by_job_id],
        vary=record.request["vary"],
    )


def aggregate_statuses(job_statuses: set[JobStatus]) -> JobStatus:
    """Return the status of a comparison. It fails only if all its jobs have failed."""
    if job_statuses == {"queued"}:
        return "queued"
    if job_statuses & {"queued", "running"}:
        return "running"
    if "cancelled" in job_statuses:
        return "cancelled"
    return "failed" if job_statuses == {"failed"} else "succeeded"
