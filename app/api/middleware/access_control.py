"""Checks a request's host, origin and credentials before it is routed."""

import hmac
import re
from abc import ABC, abstractmethod

from fastapi import Response
from pydantic import SecretStr
from starlette.datastructures import QueryParams
from starlette.types import ASGIApp, Receive, Scope, Send

from app.api.auth import StreamTokenSigner
from app.api.errors.problems import create_problem_response
from app.config import Settings

RawHeaders = dict[bytes, bytes]

PUBLIC_PATHS = re.compile(r"/(healthz|readyz|docs|openapi\.json|(docs|static)/.*)?")
_PORT_SUFFIX = re.compile(r":\d*$")


class _AccessMiddleware(ABC):
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            error_response = self.check_request(scope, dict(scope["headers"]))
            if error_response is not None:
                await error_response(scope, receive, send)
                return
        await self._app(scope, receive, send)

    @abstractmethod
    def check_request(self, scope: Scope, headers: RawHeaders) -> Response | None:
        """Return the error response, or None if the request is allowed."""


class HostOriginMiddleware(_AccessMiddleware):
    """Rejects DNS rebinding by the Host header, and cross-site requests by the Origin header."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        super().__init__(app)
        # DNS rebinding gains nothing where every request needs the API key.
        self._allowed_hosts = ["*"] if settings.api_key else settings.allowed_hosts
        self._allowed_origins = settings.cors_origins

    def check_request(self, scope: Scope, headers: RawHeaders) -> Response | None:
        host = headers.get(b"host", b"").decode("latin-1").lower()
        hostname = _PORT_SUFFIX.sub("", host)
        if not _is_allowed(hostname, self._allowed_hosts):
            return create_problem_response(
                403,
                "host_not_allowed",
                f"The host name '{hostname[:100]}' is not allowed. Add it to "
                "TALWEG_ALLOWED_HOSTS, or set TALWEG_API_KEY.",
            )
        if b"origin" not in headers:
            return None
        origin = headers[b"origin"].decode("latin-1").lower()
        is_same_origin = origin in (f"http://{host}", f"https://{host}")
        if is_same_origin or _is_allowed(origin, self._allowed_origins):
            return None
        return create_problem_response(
            403,
            "origin_not_allowed",
            f"The origin '{origin[:100]}' is not allowed. Add it to TALWEG_CORS_ORIGINS.",
        )


class ApiKeyMiddleware(_AccessMiddleware):
    """Requires the API key as a bearer token. An event stream also accepts its stream token."""

    def __init__(self, app: ASGIApp, api_key: SecretStr, token_signer: StreamTokenSigner) -> None:
        super().__init__(app)
        self._api_key = api_key
        self._token_signer = token_signer

    def check_request(self, scope: Scope, headers: RawHeaders) -> Response | None:
        path = scope["path"]
        if PUBLIC_PATHS.fullmatch(path):
            return None
        scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            if hmac.compare_digest(credentials.strip(), self._api_key.get_secret_value().encode()):
                return None
            return _create_unauthorized_response(
                "invalid_key", "The API key does not match TALWEG_API_KEY."
            )
        if token := QueryParams(scope["query_string"]).get("token"):
            if scope["method"] == "GET" and self._token_signer.is_valid_token(path, token):
                return None
            return _create_unauthorized_response(
                "invalid_token",
                "The token has expired, or was issued for another stream. To get a new one, POST "
                "to the stream's path followed by /token.",
            )
        return _create_unauthorized_response(
            "missing_key", "This route requires the API key. Send 'Authorization: Bearer <key>'."
        )


def _is_allowed(value: str, allowlist: list[str]) -> bool:
    return value in allowlist or "*" in allowlist


def _create_unauthorized_response(code: str, detail: str) -> Response:
    return create_problem_response(401, code, detail, {"WWW-Authenticate": "Bearer"})
