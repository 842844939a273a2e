"""Logs unhandled exceptions, and returns a 500 response that does not disclose them."""

import logging

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import logs
from app.api.errors.problems import create_problem_response

logger = logging.getLogger(__name__)


class UnhandledErrorMiddleware:
    """Unlike Starlette's 500 handler, this runs inside the CORS and request-id middleware."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_response_started = False

        async def send_and_track(message: Message) -> None:
            nonlocal has_response_started
            has_response_started = True
            await send(message)

        try:
            await self._app(scope, receive, send_and_track)
        except Exception:
            if has_response_started:
                raise
            logger.exception("request failed")
            detail = (
                f"Internal error. The log has the cause, under request id {logs.request_id.get()}."
            )
            await create_problem_response(500, "internal_error", detail)(scope, receive, send)
