"""Polls the subscribed jobs, encodes each change once, and notifies all subscribers."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from app.api.responses import encode_json
from app.api.schemas.jobs import build_progress
from app.exceptions import ServiceUnavailableError
from app.services.jobs import ACTIVE_STATUSES, JobRevision, JobService, JobStatus

CANCEL_TIMEOUT_SECONDS = 2
"""How long a cancel request waits for its jobs to end, so that its response can report the end."""
MAX_CHUNK_POINTS = 10_000

# The poll interval grows with the time since the last new job was subscribed to. The end of a short
# job is thus reported at once, and a long job causes few queries.
_POLL_INTERVAL_FRACTION = 1 / 25
_MIN_POLL_INTERVAL_SECONDS = 0.002
_MAX_POLL_INTERVAL_SECONDS = 0.04
_RETRY_INTERVAL_SECONDS = 1
_QUEUE_POSITION_TTL_SECONDS = 0.5
# Streams may use this fraction of the event loop's time. Beyond it, they get fewer, larger chunks.
_MAX_EVENT_LOOP_FRACTION = 0.25
_RECENT_CHUNK_COUNT = 8
_REPLAY_CACHE_BYTES = 32 * 2**20

logger = logging.getLogger(__name__)


class CurveChunk(NamedTuple):
    """The encoded points of the epochs `after_epoch` + 1 to `last_epoch`."""

    after_epoch: int
    last_epoch: int
    json: bytes


@dataclass(frozen=True, slots=True)
class JobSnapshot:
    status: JobStatus | None
    """None if the job has been deleted."""
    revision: int = 0
    queue_position: int | None = None
    progress_json: bytes | None = None
    last_epoch: int = 0
    recent_chunks: tuple[CurveChunk, ...] = ()

    @property
    def has_ended(self) -> bool:
        return self.status not in ACTIVE_STATUSES


@dataclass
class JobChannel:
    """Holds only the latest snapshot, so a slow subscriber needs no buffer and delays no other."""

    job_id: str
    snapshot: JobSnapshot | None = None
    """None until the first poll."""
    subscribers: set[asyncio.Event] = field(default_factory=set)

    @property
    def has_ended(self) -> bool:
        return self.snapshot is not None and self.snapshot.has_ended


class Subscription(NamedTuple):
    channels: list[JobChannel]
    changed: asyncio.Event
    """Set whenever one of `channels` gets a new snapshot."""


class JobBroadcaster:
    """Its public methods must be called from the event loop."""

    def __init__(self, jobs: JobService) -> None:
        self._jobs = jobs
        self._channels: dict[str, JobChannel] = {}
        self._poll_task: asyncio.Task[None] | None = None
        self._poll_requested = asyncio.Event()
        self._last_new_channel_time = 0.0
        self._queue_positions: dict[str, int] = {}
        self._queue_positions_expiry_time = 0.0
        # Dedicated threads, so that no number of streams can exhaust the shared pools.
        self._poll_executor = ThreadPoolExecutor(1, "stream-poll")
        self._read_executor = ThreadPoolExecutor(2, "stream-read")
        self._replay_lock = asyncio.Lock()
        self._replay_cache: LRUCache[tuple[str, int, int], CurveChunk] = LRUCache(
            _REPLAY_CACHE_BYTES, getsizeof=lambda chunk: len(chunk.json)
        )

    @contextmanager
    def subscribe(self, job_ids: Sequence[str]) -> Iterator[Subscription]:
        changed = asyncio.Event()
        channels = [self._channels.setdefault(job_id, JobChannel(job_id)) for job_id in job_ids]
        for channel in channels:
            channel.subscribers.add(changed)
        if any(channel.snapshot is None for channel in channels):
            self._last_new_channel_time = time.monotonic()
            self._queue_positions_expiry_time = 0.0
            self._poll_requested.set()
        if self._poll_task is None or self._poll_task.done():
            # The task outlives this request, and must not inherit its context variables.
            self._poll_task = asyncio.create_task(self._run_poll_loop(), context=Context())
        try:
            yield Subscription(channels, changed)
        finally:
            for channel in channels:
                channel.subscribers.discard(changed)
                if not channel.subscribers:
                    del self._channels[channel.job_id]

    async def wait_until_ended(self, job_ids: Sequence[str], timeout_seconds: float) -> None:
        """Return when all the jobs have ended, or after `timeout_seconds`."""
        with self.subscribe(job_ids) as (channels, changed), suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                while not all(channel.has_ended for channel in channels):
                    await changed.wait()
                    changed.clear()

    async def get_next_chunk(
        self, job_id: str, snapshot: JobSnapshot, after_epoch: int
    ) -> CurveChunk | None:
        """Return the points that follow `after_epoch`, or None if the job has been deleted."""
        for recent_chunk in snapshot.recent_chunks:
            if recent_chunk.after_epoch == after_epoch:
                return recent_chunk
        # Aligned ranges let streams that resume at different epochs share chunks.
        next_boundary = (after_epoch // MAX_CHUNK_POINTS + 1) * MAX_CHUNK_POINTS
        key = job_id, after_epoch, min(snapshot.last_epoch, next_boundary)
        # One replayed chunk at a time. The lock is not held while a client receives it.
        async with self._replay_lock:
            await asyncio.sleep(0)  # A series of cache hits must not starve the event loop.
            if cached_chunk := self._replay_cache.get(key):
                return cached_chunk
            if chunk := await self.run_in_thread(lambda: self._read_chunk(*key)):
                self._replay_cache[key] = chunk
            return chunk

    async def run_in_thread[T](self, read: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._read_executor.submit(read))

    async def _run_poll_loop(self) -> None:
        while self._channels:
            self._poll_requested.clear()
            try:
                updates = await asyncio.wrap_future(
                    self._poll_executor.submit(self._read_updates, list(self._channels.values()))
                )
            except Exception as error:
                if not isinstance(error, ServiceUnavailableError):
                    logger.exception("polling for event streams failed")
                await asyncio.sleep(_RETRY_INTERVAL_SECONDS)
                continue
            await _publish_updates(updates)
            await self._wait_for_next_poll()

    async def _wait_for_next_poll(self) -> None:
        elapsed_seconds = time.monotonic() - self._last_new_channel_time
        interval_seconds = max(
            elapsed_seconds * _POLL_INTERVAL_FRACTION, _MIN_POLL_INTERVAL_SECONDS
        )
        with suppress(TimeoutError):
            async with asyncio.timeout(min(interval_seconds, _MAX_POLL_INTERVAL_SECONDS)):
                await self._poll_requested.wait()

    def _read_updates(self, channels: list[JobChannel]) -> list[tuple[JobChannel, JobSnapshot]]:
        """Return a new snapshot for each channel whose job has changed. Runs in the poll thread."""
        active_channels = [channel for channel in channels if not channel.has_ended]
        revisions = self._jobs.get_revisions([channel.job_id for channel in active_channels])
        self._refresh_queue_positions(revisions)
        revisions_by_id = {job.id: job for job in revisions}
        updates = []
        for channel in active_channels:
            snapshot = self._read_snapshot(revisions_by_id.get(channel.job_id), channel.snapshot)
            if snapshot is not channel.snapshot:
                updates.append((channel, snapshot))
        return updates

    def _refresh_queue_positions(self, revisions: Sequence[JobRevision]) -> None:
        if time.monotonic() > self._queue_positions_expiry_time:
            self._queue_positions_expiry_time = time.monotonic() + _QUEUE_POSITION_TTL_SECONDS
            queued_ids = [job.id for job in revisions if job.status == "queued"]
            self._queue_positions = self._jobs.get_queue_positions(queued_ids)

    def _read_snapshot(self, job: JobRevision | None, previous: JobSnapshot | None) -> JobSnapshot:
        """Return `previous` itself if the job has not changed."""
        if job is None:
            return JobSnapshot(status=None)
        queue_position = self._queue_positions.get(job.id) if job.status == "queued" else None
        recent_chunks: tuple[CurveChunk, ...] = ()
        if previous is not None:
            if (previous.revision, previous.queue_position) == (job.revision, queue_position):
                return previous
            recent_chunks = self._extend_recent_chunks(job, previous)
        progress = build_progress(job.progress, queue_position)
        return JobSnapshot(
            status=job.status,
            revision=job.revision,
            queue_position=queue_position,
            progress_json=encode_json(progress) if progress else None,
            last_epoch=job.last_epoch,
            recent_chunks=recent_chunks,
        )

    def _extend_recent_chunks(
        self, job: JobRevision, previous: JobSnapshot
    ) -> tuple[CurveChunk, ...]:
        """Append the points since `previous`, unless there are more than MAX_CHUNK_POINTS."""
        new_point_count = job.last_epoch - previous.last_epoch
        if not 0 < new_point_count <= MAX_CHUNK_POINTS:
            return previous.recent_chunks
        chunk = self._read_chunk(job.id, previous.last_epoch, job.last_epoch)
        if chunk is None:
            return previous.recent_chunks
        return (*previous.recent_chunks, chunk)[-_RECENT_CHUNK_COUNT:]

    def _read_chunk(self, job_id: str, after_epoch: int, last_epoch: int) -> CurveChunk | None:
        points = self._jobs.read_curve_points(job_id, after_epoch, last_epoch)
        return CurveChunk(after_epoch, last_epoch, encode_json(points)) if points else None


async def _publish_updates(updates: list[tuple[JobChannel, JobSnapshot]]) -> None:
    """Notify each subscriber once, then sleep to stay within _MAX_EVENT_LOOP_FRACTION."""
    start_cpu_time = time.thread_time()
    subscribers: set[asyncio.Event] = set()
    for channel, snapshot in updates:
        channel.snapshot = snapshot
        subscribers |= channel.subscribers
    for subscriber in subscribers:
        subscriber.set()
        await asyncio.sleep(0)  # Other requests can run between any two subscribers.
    busy_seconds = time.thread_time() - start_cpu_time
    await asyncio.sleep(busy_seconds * (1 / _MAX_EVENT_LOOP_FRACTION - 1))
