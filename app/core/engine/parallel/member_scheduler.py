"""Round-robin scheduling of ensemble members onto threads.

A thread locks a member, processes one quantum of chunks, and releases it. Members are independent
within an epoch, so the assignment does not affect results. A member that has finished the epoch
stays locked. The thread that brings the last member to this barrier therefore has exclusive access
to all of them: it evaluates the epoch and releases them.
"""

from collections.abc import Sequence

import numpy as np

from app.core.arrays import Int64Array
from app.core.engine.lowlevel.cpu_intrinsics import (
    atomic_add,
    atomic_exchange,
    atomic_load,
    spin_wait,
)
from app.core.jit import inlined

# The scheduler is an array with a row of counters, and a row with a lock for each member.
COUNTERS, LOCKS = 0, 1
COUNTER_COUNT = 4
NEXT_MEMBER, PROCESSED_CHUNKS, CHUNK_BUDGET, BARRIER_ARRIVALS = range(COUNTER_COUNT)
NO_MEMBER = -1


def create_scheduler(
    chunk_budget: int, first_member: int, has_finished_epoch: Sequence[bool]
) -> Int64Array:
    """Create the state for one time slice. Concurrent threads may overrun `chunk_budget`."""
    member_count = len(has_finished_epoch)
    scheduler = np.zeros((2, max(COUNTER_COUNT, member_count)), np.int64)
    scheduler[COUNTERS, NEXT_MEMBER] = first_member
    scheduler[COUNTERS, CHUNK_BUDGET] = chunk_budget
    scheduler[COUNTERS, BARRIER_ARRIVALS] = sum(has_finished_epoch)
    scheduler[LOCKS, :member_count] = has_finished_epoch
    return scheduler


def get_processed_chunks(scheduler: Int64Array) -> int:
    return int(scheduler[COUNTERS, PROCESSED_CHUNKS])


@inlined
def get_remaining_chunks(scheduler: Int64Array) -> int:
    budget = atomic_load(scheduler, COUNTERS, CHUNK_BUDGET)
    return int(budget - atomic_load(scheduler, COUNTERS, PROCESSED_CHUNKS))


@inlined
def acquire_member(scheduler: Int64Array, member_count: int) -> int:
    """Lock a member and return its index, or return NO_MEMBER once the budget is exhausted."""
    spin_count = 0
    while get_remaining_chunks(scheduler) > 0:
        member_index: int = atomic_add(scheduler, COUNTERS, NEXT_MEMBER, 1) % member_count
        if not atomic_exchange(scheduler, LOCKS, member_index, 1):
            return member_index
        spin_count = spin_wait(spin_count)
    return NO_MEMBER


@inlined
def add_processed_chunks(scheduler: Int64Array, chunk_count: int) -> None:
    atomic_add(scheduler, COUNTERS, PROCESSED_CHUNKS, chunk_count)


@inlined
def release_member(scheduler: Int64Array, member_index: int) -> None:
    atomic_exchange(scheduler, LOCKS, member_index, 0)


@inlined
def arrive_at_barrier(scheduler: Int64Array, member_count: int) -> bool:
    """Count one member as having finished the epoch, and return whether it is the last."""
    previous_arrivals = atomic_add(scheduler, COUNTERS, BARRIER_ARRIVALS, 1)
    return bool(previous_arrivals % member_count == member_count - 1)


@inlined
def stop_scheduling(scheduler: Int64Array) -> None:
    atomic_exchange(scheduler, COUNTERS, CHUNK_BUDGET, 0)
