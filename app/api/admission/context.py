"""Runs a request's blocking work in a thread, under the budget.

A request starts as a light request: it holds its route's semaphore, and bypasses the budget. It
becomes a heavy request once it needs more than LIGHT_BYTES or has used LIGHT_CPU_SECONDS. It then
releases the semaphore, and queues for memory and a CPU slot.
"""

import asyncio
import math
import threading
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from functools import partial, wraps

from anyio import CapacityLimiter, to_thread
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope

from app.api.admission.budget import Budget, Reservation, create_busy_error
from app.config import get_settings
from app.request_context import current_request

LIGHT_BYTES = 8 * 2**20
LIGHT_CPU_SECONDS = 0.25
LIGHT_THREADS_PER_ROUTE = 4
# The body itself, plus about twice its size for parsing.
_PEAK_BYTES_PER_BODY_BYTE = 3
# Most requests end sooner, and so never create the task that detects a disconnect.
_DISCONNECT_WATCH_DELAY_SECONDS = 0.02
# A thread that often releases the GIL for microseconds retakes it before a waiter wakes, and each
# release restarts the waiter's switch interval. A periodic sleep prevents that starvation.
_GIL_YIELD_INTERVAL_SECONDS = 0.003
_GIL_YIELD_SECONDS = 0.00005


class SharedResources:
    """The budget, counters and thread limits that all requests of an application share."""

    def __init__(self, budget: Budget, max_buffered_bytes: int) -> None:
        self.budget = budget
        self.max_buffered_bytes = max_buffered_bytes
        self.body_bytes = 0
        """The total size of the bodies that the requests in progress have received."""
        self.light_semaphores: dict[object, asyncio.Semaphore] = defaultdict(
            partial(asyncio.Semaphore, LIGHT_THREADS_PER_ROUTE)
        )
        # `light_semaphores` and the budget's slots and queue bound the thread count.
        self.thread_limiter = CapacityLimiter(math.inf)
        # Uploads must not take the default pool's threads, which serve the other routes.
        self.spool_limiter = CapacityLimiter(2)
        # These threads mostly wait for a commit that they share.
        self.feed_limiter = CapacityLimiter(64)


class Admission:
    """One request's use of the shared resources. Implements `RequestContext`."""

    def __init__(self, resources: SharedResources, scope: Scope, receive: Receive) -> None:
        self.resources = resources
        self.reservation = Reservation()
        self._scope = scope
        self._receive = receive
        self._body_bytes = 0
        self._is_disconnected = False
        self._light_semaphore: asyncio.Semaphore | None = None
        self._disconnect_watcher: asyncio.Handle | asyncio.Task[None]
        self._reserve_lock = threading.Lock()
        self._gil_yield_time = math.inf

    async def run_in_thread[T](self, work: Callable[[], T], body_bytes: int) -> T:
        self._loop = asyncio.get_running_loop()
        self._body_bytes += body_bytes
        self._disconnect_watcher = self._loop.call_later(
            _DISCONNECT_WATCH_DELAY_SECONDS, self._start_watcher
        )
        try:
            # Reserve the estimated peak at once, so that the reservation need not grow.
            peak_bytes = _PEAK_BYTES_PER_BODY_BYTE * body_bytes
            if peak_bytes > LIGHT_BYTES:
                peak_bytes = min(peak_bytes, self.resources.budget.capacity_bytes)
                await self._reserve_bytes(max(body_bytes, peak_bytes))
            elif not self.reservation.has_slot:
                semaphore = self.resources.light_semaphores[self._scope.get("endpoint")]
                await semaphore.acquire()
                self._light_semaphore = semaphore
            return await to_thread.run_sync(
                self._call_in_context, work, limiter=self.resources.thread_limiter
            )
        finally:
            self._disconnect_watcher.cancel()
            self._release_light_semaphore()

    def reserve_memory(self, peak_bytes: int, unless: Callable[[], bool] | None = None) -> None:
        self.raise_if_cancelled()
        size_bytes = self._body_bytes + peak_bytes
        if size_bytes > max(LIGHT_BYTES, self.reservation.size_bytes):
            self._reserve_from_thread(size_bytes, unless)

    def raise_if_cancelled(self) -> None:
        if self._is_disconnected:
            raise ClientDisconnect
        if time.monotonic() > self._gil_yield_time:
            time.sleep(_GIL_YIELD_SECONDS)
            self._gil_yield_time = time.monotonic() + _GIL_YIELD_INTERVAL_SECONDS
        is_light = not self.reservation.has_slot and threading.get_ident() == self._thread_id
        if is_light and time.thread_time() > self._cpu_deadline:
            self._reserve_from_thread(LIGHT_BYTES)

    def _call_in_context[T](self, work: Callable[[], T]) -> T:
        current_request.set(self)  # The thread runs in a copy of the context.
        self._thread_id = threading.get_ident()
        self._cpu_deadline = time.thread_time() + LIGHT_CPU_SECONDS
        self._gil_yield_time = time.monotonic() + _GIL_YIELD_INTERVAL_SECONDS
        self.raise_if_cancelled()
        return work()

    def _reserve_from_thread(
        self, size_bytes: int, unless: Callable[[], bool] | None = None
    ) -> None:
        with self._reserve_lock:
            coroutine = self._reserve_bytes(size_bytes, unless)
            asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _reserve_bytes(
        self, size_bytes: int, unless: Callable[[], bool] | None = None
    ) -> None:
        self._release_light_semaphore()
        if self._is_disconnected:
            raise ClientDisconnect
        timeout_seconds = get_settings().max_queued_request_seconds
        try:
            async with asyncio.timeout(timeout_seconds):
                await self.resources.budget.reserve(self.reservation, size_bytes, unless)
        except TimeoutError:
            raise create_busy_error(
                f"the request was queued for {timeout_seconds:g} seconds "
                "(TALWEG_MAX_QUEUED_REQUEST_SECONDS)"
            ) from None

    def _release_light_semaphore(self) -> None:
        if self._light_semaphore:
            self._light_semaphore.release()
            self._light_semaphore = None

    def _start_watcher(self) -> None:
        self._disconnect_watcher = self._loop.create_task(self._watch_for_disconnect())

    async def _watch_for_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._is_disconnected = True
        self.resources.budget.abort_wait(self.reservation, ClientDisconnect())


current_admission: ContextVar[Admission] = ContextVar("current_admission")
get_admission = current_admission.get


async def run_admitted[T](work: Callable[[], T], body_bytes: int = 0) -> T:
    """Call `work` in a thread. The request's body must have been received.

    `body_bytes` is the size of the body that `work` reads. `reserve_memory` adds to it.
    """
    return await get_admission().run_in_thread(work, body_bytes)


def admitted[**P, T](endpoint: Callable[P, T]) -> Callable[P, Awaitable[T]]:
    """Decorate a blocking endpoint whose cost depends on the data that it loads."""

    @wraps(endpoint)
    async def run_endpoint(*args: P.args, **kwargs: P.kwargs) -> T:
        return await run_admitted(partial(endpoint, *args, **kwargs))

    return run_endpoint
