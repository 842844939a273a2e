"""Assigns each request an id, writes its access log line, and records its latency."""

import logging
import random
import re
from http import HTTPMethod
from time import perf_counter

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import logs
from app.api.middleware.access_control import PUBLIC_PATHS

REQUEST_LATENCY = Histogram(
    "talweg_request_seconds",
    "Time from a request to the start of its response.",
    ["method", "route", "status"],
    buckets=[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60],
    registry=None,
)
_STANDARD_METHODS = frozenset(HTTPMethod)
_VALID_REQUEST_ID = re.compile(rb"[\w.:-]{1,100}")

logger = logging.getLogger(__name__)


class RequestLoggingMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time = perf_counter()
        request_id = _choose_request_id(scope)
        logs.request_id.set(request_id.decode())
        extra_headers = [(b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")]
        status_code: int | None = None
        latency_seconds = 0.0

        async def send_and_measure(message: Message) -> None:
            nonlocal status_code, latency_seconds
            if message["type"] == "http.response.start":
                status_code = message["status"]
                latency_seconds = perf_counter() - start_time
                message["headers"] = [*message.get("headers", ()), *extra_headers]
            await send(message)

        try:
            await self._app(scope, receive, send_and_measure)
        finally:
            if status_code is not None:
                _record_latency(scope, status_code, latency_seconds)
                _log_request(scope, status_code, latency_seconds)


def _choose_request_id(scope: Scope) -> bytes:
    """Return the client's X-Request-ID if it is safe to log, or else a random id."""
    header: bytes = dict(scope["headers"]).get(b"x-request-id", b"")
    return header if _VALID_REQUEST_ID.fullmatch(header) else b"%016x" % random.getrandbits(64)


def _record_latency(scope: Scope, status_code: int, latency_seconds: float) -> None:
    # Unknown methods and paths get the label "other", which bounds the label cardinality.
    method = scope["method"] if scope["method"] in _STANDARD_METHODS else "other"
    route_path = getattr(scope.get("route"), "path", "other")
    REQUEST_LATENCY.labels(method, route_path, status_code).observe(latency_seconds)


def _log_request(scope: Scope, status_code: int, latency_seconds: float) -> None:
    is_probe_or_asset = PUBLIC_PATHS.fullmatch(scope["path"]) and status_code in (200, 304, 503)
    if not logger.isEnabledFor(logging.DEBUG if is_probe_or_asset else logging.INFO):
        return
    fields = {
        "method": scope["method"],
        "path": logs.mask_secrets(scope["raw_path"].decode("latin-1")),
        "status": status_code,
        "ms": round(latency_seconds * 1000, 2),
        "client": scope["client"][0] if scope["client"] else None,
        "request_id": logs.request_id.get(),
    }
    if job_id := scope.get("path_params", {}).get("job_id"):
        escaped_job_id = ascii(job_id)[1:-1]
        fields["job_id"] = logs.mask_secrets(escaped_job_id)
    # Bypass `logger`: creating a LogRecord would take a tenth of a small request's time.
    logs.write_log_line("debug" if is_probe_or_asset else "info", __name__, "request", fields)
