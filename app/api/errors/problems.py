"""RFC 9457 problem responses: the format of every error that the API returns."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import Response

from app.exceptions import (
    ConflictError,
    InvalidInputError,
    LimitExceededError,
    NotFoundError,
    OverloadedError,
    ServiceUnavailableError,
    TalwegError,
)
from app.logs import mask_secrets
from app.schemas import Schema

MEDIA_TYPE = "application/problem+json"
RETRY_AFTER_SECONDS = 5

_STATUS_CODES = {
    NotFoundError: 404,
    ConflictError: 409,
    LimitExceededError: 413,
    InvalidInputError: 422,
    OverloadedError: 429,
    ServiceUnavailableError: 503,
}
# The layers that raise these errors know no HTTP paths, so the API appends them.
_HINTS_BY_CODE = {
    "comparison_not_found": "GET /v1/comparisons lists the comparisons.",
    "dataset_not_found": "GET /v1/datasets lists the datasets.",
    "job_not_found": "GET /v1/jobs lists the jobs.",
    "model_not_found": "GET /v1/models lists the models.",
}


class Problem(Schema):
    """An error, in the format of RFC 9457."""

    type: str
    title: str
    status: int
    code: str
    """A stable, machine-readable identifier of the error."""
    detail: str
    """A human-readable message with the field, its value, the expected value and the fix."""


def build_problem(status_code: int, code: str, detail: str) -> Problem:
    return Problem(
        type="about:blank",
        title=HTTPStatus(status_code).phrase,
        status=status_code,
        code=code,
        detail=detail.encode(errors="replace").decode(),  # It may quote a lone surrogate.
    )


def create_problem_response(
    status_code: int, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    problem = build_problem(status_code, code, detail)
    return Response(problem.model_dump_json(), status_code, headers, MEDIA_TYPE)


def create_error_response(error: TalwegError) -> Response:
    detail = error.detail
    if isinstance(error, ServiceUnavailableError):
        detail = mask_secrets(detail)
    if error.code in _HINTS_BY_CODE:
        detail = f"{detail} {_HINTS_BY_CODE[error.code]}"
    is_retryable = isinstance(error, OverloadedError | ServiceUnavailableError)
    headers = {"Retry-After": str(RETRY_AFTER_SECONDS)} if is_retryable else None
    return create_problem_response(_get_status_code(error), error.code, detail, headers)


def _get_status_code(error: TalwegError) -> int:
    for error_type, status_code in _STATUS_CODES.items():
        if isinstance(error, error_type):
            return status_code
    return 422
