"""Limits request bodies, and holds each reservation until its response has been sent."""

import asyncio
from collections.abc import Sequence

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.admission.budget import Budget, Cache, create_busy_error
from app.api.admission.context import LIGHT_BYTES, Admission, SharedResources, current_admission
from app.api.errors.problems import create_error_response
from app.config import get_settings
from app.exceptions import LimitExceededError
from app.system_resources import get_cpu_count

SEND_TIMEOUT_SECONDS = 60
_SEND_CHUNK_BYTES = 2**20
# More threads than this only compete with the event loop for the GIL.
_MAX_SLOT_COUNT = 8
# Bodies in progress may fill this multiple of `max_body_bytes` in the temporary directory.
_MAX_SPOOLED_BODY_COUNT = 8


class _SendTimeoutError(Exception):
    """The client read nothing for SEND_TIMEOUT_SECONDS."""


class AdmissionMiddleware:
    def __init__(self, app: ASGIApp, caches: Sequence[Cache] = ()) -> None:
        self._app = app
        slot_count = min(get_cpu_count(), _MAX_SLOT_COUNT)
        capacity_bytes = get_settings().max_api_memory_bytes
        budget = Budget(capacity_bytes, slot_count, caches)
        self.resources = SharedResources(budget, max_buffered_bytes=capacity_bytes // 16)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # FastAPI's `max_body_size` would respond in plain text, not with a problem.
        content_length = int(dict(scope["headers"]).get(b"content-length", 0))
        if content_length > get_settings().max_body_bytes:
            error = _create_body_size_error(f"{content_length:,}")
            return await create_error_response(error)(scope, receive, send)

        resources = self.resources
        received_bytes = 0
        admission = Admission(resources, scope, receive)
        reservation = admission.reservation

        async def receive_within_limits() -> Message:
            nonlocal received_bytes
            message = await receive()
            chunk_bytes = len(message.get("body", b""))
            received_bytes += chunk_bytes
            resources.body_bytes += chunk_bytes
            if received_bytes > get_settings().max_body_bytes:
                raise _create_body_size_error(f"at least {received_bytes:,}")
            max_total_bytes = _MAX_SPOOLED_BODY_COUNT * get_settings().max_body_bytes
            if received_bytes > LIGHT_BYTES and resources.body_bytes > max_total_bytes:
                raise create_busy_error(f"uploads in progress exceed {max_total_bytes:,} bytes")
            return message

        async def send_under_reservation(message: Message) -> None:
            if not reservation.size_bytes:
                await send(message)
            elif message["type"] == "http.response.start":
                # A streamed response has no length, and keeps its source arrays until it ends.
                length = dict(message["headers"]).get(b"content-length", reservation.size_bytes)
                resources.budget.release(reservation, retained_bytes=int(length))
                await send(message)
            else:
                await _send_in_chunks(message, send)

        token = current_admission.set(admission)
        try:
            await self._app(scope, receive_within_limits, send_under_reservation)
        except _SendTimeoutError:
            pass  # The server closes a connection whose response is incomplete.
        finally:
            current_admission.reset(token)
            resources.body_bytes -= received_bytes
            if reservation.size_bytes or resources.budget.waiter_count:
                resources.budget.release(reservation)


async def _send_in_chunks(message: Message, send: Send) -> None:
    """Apply backpressure: the server would copy a whole body into its write buffer."""
    body = memoryview(message.get("body", b""))
    for start in range(0, len(body) or 1, _SEND_CHUNK_BYTES):
        end = start + _SEND_CHUNK_BYTES
        more_body = end < len(body) or message.get("more_body", False)
        try:
            async with asyncio.timeout(SEND_TIMEOUT_SECONDS):
                await send({**message, "body": bytes(body[start:end]), "more_body": more_body})
        except TimeoutError:
            raise _SendTimeoutError from None
        await asyncio.sleep(0)  # `send` does not yield while the client keeps up.


def _create_body_size_error(formatted_size: str) -> LimitExceededError:
    return LimitExceededError(
        "body_too_large",
        f"The body has {formatted_size} bytes, and the limit is "
        f"{get_settings().max_body_bytes:,} (TALWEG_MAX_BODY_BYTES). "
        "Send fewer rows, or a more compact format such as Parquet.",
    )
