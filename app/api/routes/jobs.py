"""Training jobs: submit, preview, read, list, cancel and delete."""

from typing import Annotated

from fastapi import Query, Response
from starlette.concurrency import run_in_threadpool

from app.api.admission import admitted
from app.api.dependencies import BroadcasterDep, IdempotencyKeyDep, JobServiceDep
from app.api.parsing.job_bodies import serialize_in_chunks
from app.api.responses import create_json_response
from app.api.routing import create_router
from app.api.schemas.jobs import Job, JobSummary, build_job, build_job_summary
from app.api.schemas.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, create_page_response
from app.api.streaming.broadcaster import CANCEL_TIMEOUT_SECONDS
from app.learning.schemas.request import InlineData, JobRequest
from app.learning.schemas.spec import Preview
from app.services.jobs import DEFAULT_MAX_POINTS, JobStatus

_MAX_AFTER_EPOCH = 2**31 - 2  # The next epoch must fit in a 32-bit SQL integer.

AfterEpoch = Annotated[
    int, Query(ge=0, le=_MAX_AFTER_EPOCH, description="Return only the points after this epoch.")
]
MaxPoints = Annotated[
    int, Query(ge=2, description="A longer curve is downsampled, preserving its extrema.")
]

router = create_router("Jobs")


@router.post("/v1/jobs", status_code=202, response_model=Job)
@admitted
def submit_job(
    request: JobRequest, idempotency_key: IdempotencyKeyDep, service: JobServiceDep
) -> Response:
    """Validate a job, choose defaults for its unspecified fields, and queue it."""
    job = build_job(service.submit_job(request, idempotency_key))
    return create_json_response(job, 202, location=f"/v1/jobs/{job['id']}")


@router.post("/v1/jobs/preview", response_model=Preview)
@admitted
def preview_job(request: JobRequest, service: JobServiceDep) -> Response:
    """Return the spec that a job would run with, and the reasons. Nothing is queued or stored."""
    return _create_preview_response(service.preview_job(request), request.data)


@router.get("/v1/jobs", response_model=Page[JobSummary])
def list_jobs(
    service: JobServiceDep,
    status: JobStatus | None = None,
    dataset: str | None = None,
    comparison: str | None = None,
    cursor: Cursor = None,
    limit: Limit = DEFAULT_LIMIT,
) -> Response:
    """List jobs without their curves, newest first."""
    page = service.list_jobs(
        cursor, limit, status=status, dataset_id=dataset, comparison_id=comparison
    )
    return create_page_response([build_job_summary(job) for job in page.items], page.next_cursor)


@router.get("/v1/jobs/{job_id}", response_model=Job)
def get_job(
    job_id: str,
    service: JobServiceDep,
    after: AfterEpoch = 0,
    max_points: MaxPoints = DEFAULT_MAX_POINTS,
) -> Response:
    """Return a job's status, its curve so far and, once it has ended, its result and diagnosis."""
    return create_json_response(build_job(service.get_job(job_id, after, max_points)))


@router.post("/v1/jobs/{job_id}/cancel", response_model=Job)
async def cancel_job(job_id: str, service: JobServiceDep, broadcaster: BroadcasterDep) -> Response:
    """Cancel a job. Its best model so far is stored. A job that has ended is not changed."""
    await run_in_threadpool(service.cancel_job, job_id)
    await broadcaster.wait_until_ended([job_id], CANCEL_TIMEOUT_SECONDS)
    return await run_in_threadpool(get_job, job_id, service)


@router.delete("/v1/jobs/{job_id}", status_code=204)
def delete_job(job_id: str, service: JobServiceDep) -> None:
    """Delete a job that has ended, with its curve and inline data. Its model is not deleted."""
    service.delete_job(job_id)


def _create_preview_response(preview: Preview, inline_data: InlineData | None) -> Response:
    """Echo `inline_data` in the spec. It bypasses pydantic, which would copy it under the GIL."""
    document = preview.model_dump(mode="json")
    if inline_data:
        document["spec"]["data"] = {name: rows for name, rows in inline_data if rows is not None}
    return Response(b"".join(serialize_in_chunks(document)), media_type="application/json")
