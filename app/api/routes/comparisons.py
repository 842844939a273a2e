"""Comparisons: submit, read, list, cancel and delete."""

from fastapi import Response
from starlette.concurrency import run_in_threadpool

from app.api.admission import admitted
from app.api.dependencies import BroadcasterDep, ComparisonServiceDep, IdempotencyKeyDep
from app.api.responses import create_json_response
from app.api.routing import create_router
from app.api.schemas.comparisons import (
    Comparison,
    ComparisonSummary,
    build_comparison,
    build_comparison_summary,
)
from app.api.schemas.pagination import DEFAULT_LIMIT, Cursor, Limit, Page, create_page_response
from app.api.streaming.broadcaster import CANCEL_TIMEOUT_SECONDS
from app.learning.schemas.comparison import ComparisonRequest

router = create_router("Comparisons")


@router.post("/v1/comparisons", status_code=202, response_model=Comparison)
@admitted
def submit_comparison(
    request: ComparisonRequest, idempotency_key: IdempotencyKeyDep, service: ComparisonServiceDep
) -> Response:
    """Queue one job for each combination in `vary`, all with the same split and the same seed."""
    comparison = build_comparison(service.submit_comparison(request, idempotency_key))
    return create_json_response(comparison, 202, location=f"/v1/comparisons/{comparison['id']}")


@router.get("/v1/comparisons", response_model=Page[ComparisonSummary])
def list_comparisons(
    service: ComparisonServiceDep, cursor: Cursor = None, limit: Limit = DEFAULT_LIMIT
) -> Response:
    """List comparisons without their leaderboards, newest first."""
    page = service.list_comparisons(cursor, limit)
    summaries = [build_comparison_summary(comparison) for comparison in page.items]
    return create_page_response(summaries, page.next_cursor)


@router.get("/v1/comparisons/{comparison_id}", response_model=Comparison)
def get_comparison(comparison_id: str, service: ComparisonServiceDep) -> Response:
    """Return a comparison's status and its current leaderboard."""
    return create_json_response(build_comparison(service.get_comparison(comparison_id)))


@router.post("/v1/comparisons/{comparison_id}/cancel", response_model=Comparison)
async def cancel_comparison(
    comparison_id: str, service: ComparisonServiceDep, broadcaster: BroadcasterDep
) -> Response:
    """Cancel a comparison's queued and running jobs."""
    job_ids = await run_in_threadpool(service.cancel_comparison, comparison_id)
    await broadcaster.wait_until_ended(job_ids, CANCEL_TIMEOUT_SECONDS)
    return await run_in_threadpool(get_comparison, comparison_id, service)


@router.delete("/v1/comparisons/{comparison_id}", status_code=204)
def delete_comparison(comparison_id: str, service: ComparisonServiceDep) -> None:
    """Delete a comparison that has ended, with its jobs. Their models are not deleted."""
    service.delete_comparison(comparison_id)
