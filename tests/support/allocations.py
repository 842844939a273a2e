"""Measures the allocations of Python and NumPy."""

import tracemalloc
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class AllocationTrace:
    peak_bytes: int | None = None


@contextmanager
def trace_allocations():
    """Yield an `AllocationTrace`, whose `peak_bytes` is set when the block exits."""
    trace = AllocationTrace()
    tracemalloc.start()
    try:
        yield trace
    finally:
        _, trace.peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
