"""Stream tokens for a browser's EventSource, which cannot send an Authorization header."""

from app.api.auth import StreamTokenSigner
from app.api.dependencies import ComparisonServiceDep, JobServiceDep, TokenSignerDep
from app.api.routing import create_router
from app.api.schemas.events import StreamToken

router = create_router("Stream tokens")


@router.post("/v1/jobs/{job_id}/events/token")
def create_job_stream_token(
    job_id: str, service: JobServiceDep, signer: TokenSignerDep
) -> StreamToken:
    """Issue a short-lived token that authorizes only this job's event stream."""
    service.check_job_exists(job_id)
    return _issue_stream_token(signer, f"/v1/jobs/{job_id}/events")


@router.post("/v1/comparisons/{comparison_id}/events/token")
def create_comparison_stream_token(
    comparison_id: str, service: ComparisonServiceDep, signer: TokenSignerDep
) -> StreamToken:
    """Issue a short-lived token that authorizes only this comparison's event stream."""
    service.check_comparison_exists(comparison_id)
    return _issue_stream_token(signer, f"/v1/comparisons/{comparison_id}/events")


def _issue_stream_token(signer: StreamTokenSigner, path: str) -> StreamToken:
    token = signer.issue_token(path)
    return StreamToken(token=token, url=f"{path}?token={token}", expires_in=signer.lifetime_seconds)
