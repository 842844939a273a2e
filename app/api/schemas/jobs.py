"""Job responses. Stored JSON and curve arrays go to orjson as they are, without validation."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from app.learning.schemas.results import Curve, Diagnosis, Progress, Result
from app.learning.schemas.spec import Spec
from app.schemas import Note, ResponseDict, document_as, omit_if_none
from app.services.jobs import JobOverview, JobStatus, JobWithCurve, JsonObject, Points


class QueuePlace(ResponseDict):
    """The progress of a queued job that has not started."""

    queue_position: Annotated[int, Field(description="The job at position 1 runs next.")]


class JobProgress(Progress):
    queue_position: int | None = omit_if_none()
    """Present while a job that has already started is queued again."""


class JobSummary(ResponseDict):
    id: str
    status: JobStatus
    comparison_id: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    attempts: Annotated[
        int,
        Field(
            description="How many times a worker has claimed the job: once, plus once after each "
            "preemption or recovery."
        ),
    ]
    spec: Annotated[JsonObject, document_as(Spec)]
    progress: Annotated[JsonObject | None, document_as(JobProgress | QueuePlace | None)]
    result: Annotated[JsonObject | None, document_as(Result | None)]
    diagnosis: Annotated[JsonObject | None, document_as(Diagnosis | None)]
    warnings: Annotated[list[JsonObject], document_as(list[Note])]
    error: Annotated[JsonObject | None, document_as(Note | None)]


class Job(JobSummary):
    curve: Annotated[Points, document_as(Curve)]


def build_job_summary(job: JobOverview) -> JobSummary:
    record = job.record
    warnings = record.warnings
    if record.blocked_reason:
        warnings = [*warnings, record.blocked_reason]
    return {
        "id": record.id,
        "status": record.status,
        "comparison_id": record.comparison_id,
        "created_at": record.created_at,
        "started_at": record.started_at,
        "finished_at": record.finished_at,
        "attempts": record.attempt,
        "spec": record.spec,
        "progress": build_progress(record.progress, job.queue_position),
        "result": record.result,
        "diagnosis": record.diagnosis,
        "warnings": warnings,
        "error": record.error,
    }


def build_job(job: JobWithCurve) -> Job:
    return {**build_job_summary(job.overview), "curve": job.curve}


def build_progress(
    stored_progress: JsonObject | None, queue_position: int | None
) -> JsonObject | None:
    """Return a `JobProgress`, or a `QueuePlace` if the job is queued and has no stored progress."""
    if queue_position is None:
        return stored_progress
    return {**(stored_progress or {}), **QueuePlace(queue_position=queue_position)}
