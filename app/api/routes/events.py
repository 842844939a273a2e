"""Server-Sent Event streams of a job or a comparison."""

from typing import Annotated, Any

from fastapi import Depends, Header, Query, Response
from starlette.concurrency import run_in_threadpool

from app.api.dependencies import BroadcasterDep, ComparisonServiceDep, JobServiceDep
from app.api.routing import create_router
from app.api.schemas.comparisons import build_comparison
from app.api.schemas.events import ComparisonEvent, JobEvent
from app.api.schemas.jobs import build_job
from app.api.streaming.event_stream import EventStreamResponse, create_stream_response

router = create_router("Events")


async def _get_last_event_id(
    header: Annotated[str | None, Header(alias="Last-Event-ID")] = None,
    last_event_id: Annotated[
        str | None, Query(description="For clients that cannot set the `Last-Event-ID` header.")
    ] = None,
) -> str | None:
    # A reconnecting browser repeats its original query, and adds a header with a newer id.
    return header or last_event_id or None


LastEventIdDep = Annotated[str | None, Depends(_get_last_event_id)]


def _describe_responses(event_type: object) -> dict[int | str, dict[str, Any]]:
    return {
        200: {"description": "A stream of events. The last one is `end`.", "model": event_type},
        204: {"description": "The client has already received `end`."},
    }


@router.get(
    "/v1/jobs/{job_id}/events",
    response_class=EventStreamResponse,
    responses=_describe_responses(JobEvent),
)
async def stream_job(
    job_id: str, last_event_id: LastEventIdDep, service: JobServiceDep, broadcaster: BroadcasterDep
) -> Response:
    """Stream `status`, `progress` and `curve` (new points) events, and then `end` with the job.

    The curve is replayed from its first epoch, or from after the event in `Last-Event-ID`.
    """
    await run_in_threadpool(service.check_job_exists, job_id)
    return create_stream_response(
        broadcaster,
        [job_id],
        last_event_id,
        read_end_data=lambda: build_job(service.get_job(job_id)),
        include_job_id=False,
    )


@router.get(
    "/v1/comparisons/{comparison_id}/events",
    response_class=EventStreamResponse,
    responses=_describe_responses(ComparisonEvent),
)
async def stream_comparison(
    comparison_id: str,
    last_event_id: LastEventIdDep,
    service: ComparisonServiceDep,
    broadcaster: BroadcasterDep,
) -> Response:
    """Stream the events of all jobs, each with a `job_id`, and then `end` with the leaderboard."""
    job_ids = await run_in_threadpool(service.get_job_ids, comparison_id)
    return create_stream_response(
        broadcaster,
        job_ids,
        last_event_id,
        read_end_data=lambda: build_comparison(service.get_comparison(comparison_id)),
        include_job_id=True,
    )
