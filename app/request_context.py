"""Lets blocking code reserve memory and observe cancellation for the request that it serves.

The API sets `current_request`. Elsewhere, as in a worker, these functions do nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class RequestContext(Protocol):
    def reserve_memory(self, peak_bytes: int, unless: Callable[[], bool] | None = None) -> None: ...

    def raise_if_cancelled(self) -> None: ...


current_request: ContextVar[RequestContext | None] = ContextVar("current_request", default=None)
_retained_bytes = ContextVar("retained_bytes", default=0)


def reserve_memory(peak_bytes: int, unless: Callable[[], bool] | None = None) -> None:
    """Grow the request's reservation to at least `peak_bytes`, before they are allocated.

    Blocks while the API's memory budget is in use, or until `unless()` is true: the memory is then
    no longer needed. Raises if the request cannot be admitted.
    """
    if request := current_request.get():
        request.reserve_memory(_retained_bytes.get() + peak_bytes, unless)


@contextmanager
def retain_memory(size_bytes: int) -> Iterator[None]:
    """Add `size_bytes`, which the caller already holds, to each reservation in the block."""
    with _retained_bytes.set(_retained_bytes.get() + size_bytes):
        yield


def raise_if_cancelled() -> None:
    """Raise if the client has disconnected. Long loops call this between iterations.

    A request that has run for long may also block here, until a CPU slot is free.
    """
    if request := current_request.get():
        request.raise_if_cancelled()
