"""FastAPI exception handlers, which convert exceptions to problem responses."""

import errno
from http import HTTPStatus
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.api.errors.problems import create_error_response, create_problem_response
from app.api.errors.validation import convert_validation_errors
from app.exceptions import TalwegError, create_disk_full_error
from app.formatting import suggest_name

_MAX_QUOTED_PATH_LENGTH = 200


async def _handle_talweg_error(_: Request, error: TalwegError) -> Response:
    return create_error_response(error)


async def _handle_validation_error(_: Request, error: RequestValidationError) -> Response:
    return create_error_response(convert_validation_errors(error.errors()))


async def _handle_http_error(request: Request, error: HTTPException) -> Response:
    if isinstance(error.__cause__, TalwegError):  # FastAPI wraps errors from reading the body.
        return create_error_response(error.__cause__)
    if error.status_code == HTTPStatus.NOT_FOUND:
        return _create_not_found_response(request)
    if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
        return _create_method_not_allowed_response(request)
    code = HTTPStatus(error.status_code).name.lower()
    return create_problem_response(error.status_code, code, error.detail, error.headers)


async def _handle_os_error(_: Request, error: OSError) -> Response:
    """Report a full temporary directory, to which uploads are spooled."""
    if error.errno not in (errno.ENOSPC, errno.EDQUOT):
        raise error
    return create_error_response(create_disk_full_error())


async def _handle_client_disconnect(_: Request, __: ClientDisconnect) -> Response:
    return create_problem_response(
        400, "incomplete_body", "The connection closed before the request completed."
    )


def _create_not_found_response(request: Request) -> Response:
    path = request.scope["path"]
    static_paths = [route.path for route in request.app.routes if "{" not in route.path]
    hint = suggest_name(path, dict.fromkeys(static_paths))
    detail = f"No route matches {path[:_MAX_QUOTED_PATH_LENGTH]}. {hint}"
    return create_problem_response(404, "not_found", detail)


def _create_method_not_allowed_response(request: Request) -> Response:
    """List the methods of all matching routes. Starlette lists only those of the first."""
    path = request.scope["path"]
    methods: set[str] = set()
    for route in request.app.routes:
        if route.path_regex.match(path):
            methods.update(route.methods)
    allow_header = ", ".join(sorted(methods))
    detail = (
        f"{request.method} is not allowed for {path[:_MAX_QUOTED_PATH_LENGTH]}. "
        f"Allowed methods: {allow_header}."
    )
    return create_problem_response(405, "method_not_allowed", detail, {"Allow": allow_header})


EXCEPTION_HANDLERS: dict[Any, Any] = {
    TalwegError: _handle_talweg_error,
    RequestValidationError: _handle_validation_error,
    HTTPException: _handle_http_error,
    OSError: _handle_os_error,
    ClientDisconnect: _handle_client_disconnect,
}
