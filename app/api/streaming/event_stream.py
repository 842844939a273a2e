"""One client's event stream, which delivers each epoch exactly once and in order.

The id of a `curve` event lists the last epoch sent for each job, separated by commas. A client can
therefore resume at any API process.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fastapi import Response
from fastapi.responses import StreamingResponse

from app.api.responses import encode_json
from app.api.schemas.comparisons import Comparison
from app.api.schemas.events import EventName, StatusChange
from app.api.schemas.jobs import Job
from app.api.streaming.broadcaster import JobBroadcaster, JobSnapshot
from app.exceptions import InvalidInputError, NotFoundError, ServiceUnavailableError
from app.services.jobs import JobStatus

_END_EVENT_ID = "end"
_KEEP_ALIVE_INTERVAL_SECONDS = 15
_KEEP_ALIVE_COMMENT = b": ping\n\n"
_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_EPOCH_PATTERN = re.compile("[0-9]{1,9}")


class EventStreamResponse(StreamingResponse):
    """Sends bytes that all clients share. FastAPI's SSE response encodes events for each client."""

    media_type = "text/event-stream"


@dataclass
class _JobCursor:
    """What a stream has sent about one job."""

    job_id: str
    include_job_id: bool
    last_epoch: int
    status: JobStatus | None = None
    progress_json: bytes | None = None

    def encode_event(self, name: EventName, data: bytes, event_id: str | None = None) -> bytes:
        """`data` is an encoded, non-empty JSON object."""
        if self.include_job_id:
            data = b'{"job_id":"%s",%s' % (self.job_id.encode(), data[1:])
        return _encode_event(name, data, event_id)


def create_stream_response(
    broadcaster: JobBroadcaster,
    job_ids: Sequence[str],
    last_event_id: str | None,
    *,
    read_end_data: Callable[[], Job | Comparison],
    include_job_id: bool,
) -> Response:
    """Stream the jobs' events. When all have ended, call `read_end_data` in a thread."""
    if last_event_id == _END_EVENT_ID:
        return Response(status_code=204)  # Stops an EventSource from reconnecting.
    last_epochs = _parse_event_id(last_event_id, len(job_ids))
    cursors = [
        _JobCursor(job_id, include_job_id, last_epoch)
        for job_id, last_epoch in zip(job_ids, last_epochs, strict=True)
    ]

    async def generate_events() -> AsyncIterator[bytes]:
        # The response has started, so just close it. The client gets the error when it reconnects.
        with suppress(NotFoundError, ServiceUnavailableError):
            async for events in _generate_events_until_ended(broadcaster, cursors):
                yield events
            end_data = await broadcaster.run_in_thread(lambda: encode_json(read_end_data()))
            yield _encode_event("end", end_data, _END_EVENT_ID)

    return EventStreamResponse(generate_events(), headers=_HEADERS)


async def _generate_events_until_ended(
    broadcaster: JobBroadcaster, cursors: list[_JobCursor]
) -> AsyncIterator[bytes]:
    with broadcaster.subscribe([cursor.job_id for cursor in cursors]) as (channels, changed):
        while True:
            changed.clear()
            # Read both now: the channels can change while this generator is suspended.
            snapshots = [channel.snapshot for channel in channels]
            have_all_ended = all(channel.has_ended for channel in channels)
            for cursor, snapshot in zip(cursors, snapshots, strict=True):
                if snapshot is None:
                    continue
                async for events in _generate_job_events(broadcaster, cursors, cursor, snapshot):
                    yield events
            if have_all_ended:
                return
            try:
                async with asyncio.timeout(_KEEP_ALIVE_INTERVAL_SECONDS):
                    await changed.wait()
            except TimeoutError:
                yield _KEEP_ALIVE_COMMENT


async def _generate_job_events(
    broadcaster: JobBroadcaster,
    all_cursors: list[_JobCursor],
    cursor: _JobCursor,
    snapshot: JobSnapshot,
) -> AsyncIterator[bytes]:
    """Advance `cursor` to `snapshot`, in as few writes as possible with one curve chunk in each."""
    if snapshot.status is None:  # The job has been deleted.
        return
    status_event = b""
    if snapshot.status != cursor.status:
        cursor.status = snapshot.status
        status_json = encode_json(StatusChange(status=snapshot.status))
        status_event = cursor.encode_event("status", status_json)

    # A terminal status follows the job's last points. Any other status precedes the points.
    events = b"" if snapshot.has_ended else status_event
    while cursor.last_epoch < snapshot.last_epoch:
        chunk = await broadcaster.get_next_chunk(cursor.job_id, snapshot, cursor.last_epoch)
        if chunk is None:
            break
        cursor.last_epoch = chunk.last_epoch
        events += cursor.encode_event("curve", chunk.json, _format_event_id(all_cursors))
        if cursor.last_epoch < snapshot.last_epoch:
            yield events
            events = b""
    if snapshot.progress_json and snapshot.progress_json != cursor.progress_json:
        cursor.progress_json = snapshot.progress_json
        events += cursor.encode_event("progress", snapshot.progress_json)
    if snapshot.has_ended:
        events += status_event
    if events:
        yield events


def _encode_event(name: EventName, data: bytes, event_id: str | None) -> bytes:
    id_line = b"id: %s\n" % event_id.encode() if event_id else b""
    return b"event: %s\ndata: %s\n%s\n" % (name.encode(), data, id_line)


def _format_event_id(cursors: list[_JobCursor]) -> str:
    return ",".join(str(cursor.last_epoch) for cursor in cursors)


def _parse_event_id(event_id: str | None, job_count: int) -> list[int]:
    """Return the last epoch that the client has received for each job."""
    if event_id is None:
        return [0] * job_count
    epochs = event_id.split(",")
    if len(epochs) != job_count or not all(map(_EPOCH_PATTERN.fullmatch, epochs)):
        raise InvalidInputError(
            "invalid_event_id",
            f"Last-Event-ID must be the id of an event of this stream, got '{event_id[:100]}'. "
            "Send the id of the last received event, or omit it to start from the beginning.",
        )
    return [int(epoch) for epoch in epochs]
