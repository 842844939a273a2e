"""The memory and CPU slots that heavy requests share. Used from the event loop only."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from app.config import get_settings
from app.exceptions import LimitExceededError, OverloadedError


class Cache(Protocol):
    @property
    def size_bytes(self) -> int: ...

    def evict_bytes(self, byte_count: int) -> None: ...


@dataclass(eq=False)
class Reservation:
    size_bytes: int = 0
    has_slot: bool = False


@dataclass(frozen=True)
class _Waiter:
    size_bytes: int
    future: asyncio.Future[None]
    unless: Callable[[], bool] | None
    """Returns true once the memory is no longer needed."""


class Budget:
    """Keeps reservations plus caches within `capacity_bytes`.

    New reservations are admitted in FIFO order, after admitted ones have grown. If every admitted
    reservation is waiting to grow, the newest fails with OverloadedError, which prevents
    deadlock. Caches are evicted only when no running request will free memory.
    """

    def __init__(self, capacity_bytes: int, slot_count: int, caches: Sequence[Cache] = ()) -> None:
        self.capacity_bytes = capacity_bytes
        self._slot_count = slot_count
        self._caches = caches
        self._admitted: list[Reservation] = []
        self._waiters: dict[Reservation, _Waiter] = {}

    @property
    def reserved_bytes(self) -> int:
        return sum(reservation.size_bytes for reservation in self._admitted)

    @property
    def waiter_count(self) -> int:
        return len(self._waiters)

    @property
    def _cached_bytes(self) -> int:
        return sum(cache.size_bytes for cache in self._caches)

    def reserve(
        self, reservation: Reservation, size_bytes: int, unless: Callable[[], bool] | None = None
    ) -> asyncio.Future[None]:
        """Return a future that resolves once `reservation` has a slot and `size_bytes`.

        It resolves without either if `unless()` becomes true first.
        """
        if size_bytes > self.capacity_bytes:
            raise LimitExceededError(
                "request_too_large",
                f"The request needs about {size_bytes:,} bytes of memory, and the limit is "
                f"{self.capacity_bytes:,} (TALWEG_MAX_API_MEMORY_BYTES). Send less data, or give "
                "the API more memory.",
            )
        if not reservation.has_slot and len(self._waiters) >= get_settings().max_queued_requests:
            raise create_busy_error(
                f"{len(self._waiters)} large requests are queued (TALWEG_MAX_QUEUED_REQUESTS)"
            )
        future = asyncio.get_running_loop().create_future()
        self._waiters[reservation] = _Waiter(size_bytes, future, unless)
        self._dispatch_waiters()
        return future

    def abort_wait(self, reservation: Reservation, error: Exception) -> None:
        """Fail the pending `reserve` of `reservation`, if any."""
        if reservation in self._waiters:
            self._resolve_waiter(reservation, error)
            self._dispatch_waiters()

    def release(self, reservation: Reservation, retained_bytes: int = 0) -> None:
        """Release the slot, and all memory above `retained_bytes`."""
        if waiter := self._waiters.pop(reservation, None):
            waiter.future.cancel()
        reservation.has_slot = False
        reservation.size_bytes = min(reservation.size_bytes, retained_bytes)
        if not reservation.size_bytes and reservation in self._admitted:
            self._admitted.remove(reservation)
        self._dispatch_waiters()

    def _dispatch_waiters(self) -> None:
        for reservation, waiter in list(self._waiters.items()):
            if waiter.future.cancelled() or (waiter.unless and waiter.unless()):
                self._resolve_waiter(reservation)
        blocked_reservations = self._grow_admitted_reservations()
        if not blocked_reservations:
            self._admit_new_reservations()
        elif blocked_reservations == self._admitted:  # Deadlock: fail the newest.
            cause = "concurrent requests use the memory budget (TALWEG_MAX_API_MEMORY_BYTES)"
            self._resolve_waiter(blocked_reservations[-1], create_busy_error(cause))

    def _grow_admitted_reservations(self) -> list[Reservation]:
        """Grant the admitted reservations that wait to grow. Return those that do not fit."""
        growing = [reservation for reservation in self._admitted if reservation in self._waiters]
        # Responses that are being sent do not count: a slow client would delay every request.
        is_idle = all(
            reservation in self._waiters for reservation in self._admitted if reservation.has_slot
        )
        blocked_reservations = []
        for reservation in growing:
            if self._try_grant(reservation, may_evict=is_idle):
                is_idle = False
            else:
                blocked_reservations.append(reservation)
        return blocked_reservations

    def _admit_new_reservations(self) -> None:
        for reservation in list(self._waiters):
            used_slot_count = sum(admitted.has_slot for admitted in self._admitted)
            if used_slot_count >= self._slot_count:
                return
            if not self._try_grant(reservation, may_evict=used_slot_count == 0):
                return

    def _try_grant(self, reservation: Reservation, may_evict: bool) -> bool:
        size_bytes = max(reservation.size_bytes, self._waiters[reservation].size_bytes)
        growth_bytes = size_bytes - reservation.size_bytes
        max_cached_bytes = self.capacity_bytes - self.reserved_bytes - growth_bytes
        if max_cached_bytes < 0 or (self._cached_bytes > max_cached_bytes and not may_evict):
            return False
        for cache in self._caches:
            cache.evict_bytes(self._cached_bytes - max_cached_bytes)
        if reservation not in self._admitted:
            self._admitted.append(reservation)
        reservation.size_bytes = size_bytes
        reservation.has_slot = True
        self._resolve_waiter(reservation)
        return True

    def _resolve_waiter(self, reservation: Reservation, error: Exception | None = None) -> None:
        future = self._waiters.pop(reservation).future
        if future.cancelled():
            return
        if error:
            future.set_exception(error)
        else:
            future.set_result(None)


def create_busy_error(cause: str) -> OverloadedError:
    return OverloadedError(
        "server_busy", f"The API is at capacity: {cause}. Retry the request later."
    )
