"""The HTTP client of the commands. It turns every failure into a message and an exit code."""

import math
import os
import time
from collections.abc import Container, Iterator
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple, NoReturn
from urllib.parse import quote

import httpx
from httpx_sse import connect_sse

from app.cli.exit_codes import ExitCode, exit_with_error
from app.cli.output import JsonObject
from app.kubernetes import is_service_link

_DEFAULT_PORT = "8000"
_REQUEST_TIMEOUT = httpx.Timeout(600, connect=5)
# Exceeds the interval of the server's keep-alive pings, so it expires only on a dead connection.
_STREAM_TIMEOUT = httpx.Timeout(45, connect=5)
_RECONNECT_TIMEOUT_SECONDS = 60
_RECONNECT_INTERVAL_SECONDS = 0.5


class StreamEvent(NamedTuple):
    name: str
    data: JsonObject


def build_api_path(*segments: str) -> str:
    return "/v1/" + "/".join(quote(segment, safe="") for segment in segments)


def build_run_path(run_id: str, action: str) -> str:
    """Return the path of `action` on a run, which is either a job or a comparison."""
    collection = "comparisons" if run_id.startswith("comparison_") else "jobs"
    return build_api_path(collection, run_id, action)


class ApiClient:
    def __init__(self, url: str | None) -> None:
        """`url` defaults to the loopback address, on TALWEG_PORT."""
        api_key = os.environ.get("TALWEG_API_KEY", "").strip()
        url = url or f"127.0.0.1:{_get_local_port()}"
        try:
            self._http_client = httpx.Client(
                base_url=url if "://" in url else f"http://{url}",
                headers={b"Authorization": f"Bearer {api_key}".encode()} if api_key else {},
                timeout=_REQUEST_TIMEOUT,
                mounts={"all://127.0.0.1": None, "all://localhost": None},  # Bypass any proxy.
            )
        except httpx.InvalidURL as error:
            exit_with_error(ExitCode.INVALID_REQUEST, f"Invalid --url or TALWEG_URL: {error}")
        self.redacted_url = self._http_client.base_url.copy_with(userinfo=b"")

    def send_request(
        self, method: str, path: str, handled_codes: Container[str] = (), **options: Any
    ) -> httpx.Response:
        """Return a successful response or a problem with one of `handled_codes`, or else exit.

        `options` go to `httpx.Client.request`.
        """
        try:
            response = self._http_client.request(method, path, **options)
        except httpx.TransportError as error:
            self._exit_unreachable(str(error))
        self._check_status(response, handled_codes)
        return response

    def get_json(self, path: str, **query: str | int | None) -> JsonObject:
        """Query parameters that are None are omitted."""
        parameters = {name: value for name, value in query.items() if value is not None}
        return self.parse_json(self.send_request("GET", path, params=parameters))

    def post_json(self, path: str, body: JsonObject | None = None) -> JsonObject:
        return self.parse_json(self.send_request("POST", path, json=body))

    def post_file(
        self,
        path: str,
        file_path: Path,
        query: list[tuple[str, str]],
        accept: str = "application/json",
    ) -> httpx.Response:
        try:
            with file_path.open("rb") as file:
                return self.send_request(
                    "POST",
                    path,
                    files={"file": (file_path.name, file)},
                    params=query,
                    headers={"Accept": accept},
                )
        except OSError as error:
            exit_with_error(ExitCode.INVALID_REQUEST, f"Cannot read {file_path}: {error.strerror}.")

    def parse_json(self, response: httpx.Response) -> JsonObject:
        content_type = response.headers.get("content-type")
        if content_type != "application/json":
            self._exit_unreachable(f"expected a JSON response, got Content-Type {content_type}")
        body: JsonObject = response.json()
        return body

    def stream_events(self, path: str) -> Iterator[StreamEvent]:
        """Yield server-sent events, up to and including `end`.

        The first connection must succeed. After a disconnection, reconnects with Last-Event-ID for
        up to _RECONNECT_TIMEOUT_SECONDS, retrying on 5xx responses too.
        """
        headers: dict[str, str] = {}
        has_connected = False
        reconnect_deadline = math.inf
        while True:
            cause = "the stream closed before its `end` event"
            try:
                with connect_sse(
                    self._http_client, "GET", path, headers=headers, timeout=_STREAM_TIMEOUT
                ) as source:
                    is_retryable = has_connected and source.response.is_server_error
                    if not is_retryable:
                        self._check_status(source.response)
                        has_connected = True
                        reconnect_deadline = math.inf
                        for event in source.iter_sse():
                            if event.data:
                                yield StreamEvent(event.event, event.json())
                            if event.event == "end":
                                return
                            if event.id:
                                headers = {"Last-Event-ID": event.id}
            except httpx.TransportError as error:
                cause = str(error)
            now = time.monotonic()
            reconnect_deadline = min(reconnect_deadline, now + _RECONNECT_TIMEOUT_SECONDS)
            if not has_connected or now > reconnect_deadline:
                self._exit_unreachable(cause)
            time.sleep(_RECONNECT_INTERVAL_SECONDS)

    def _check_status(self, response: httpx.Response, handled_codes: Container[str] = ()) -> None:
        if response.is_success:
            return
        response.read()
        if response.headers.get("content-type") != "application/problem+json":
            self._exit_unreachable(f"another service responded with status {response.status_code}")
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            message = "The API key is missing or invalid. Set TALWEG_API_KEY to the server's key."
            exit_with_error(ExitCode.ACCESS_DENIED, message)
        problem = response.json()
        if problem.get("code") not in handled_codes:
            exit_with_error(_get_exit_code(response), problem["detail"])

    def _exit_unreachable(self, cause: str) -> NoReturn:
        exit_with_error(
            ExitCode.SERVER_UNAVAILABLE,
            f"Cannot reach a Talweg server at {self.redacted_url} ({cause}). "
            "Start one with `talweg serve`, or set its address with --url or TALWEG_URL.",
        )


def _get_local_port() -> str:
    port = os.environ.get("TALWEG_PORT")
    return port if port and not is_service_link(port) else _DEFAULT_PORT


def _get_exit_code(error_response: httpx.Response) -> ExitCode:
    if error_response.status_code == HTTPStatus.FORBIDDEN:
        return ExitCode.ACCESS_DENIED
    if error_response.is_server_error or error_response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        return ExitCode.SERVER_UNAVAILABLE
    return ExitCode.INVALID_REQUEST
