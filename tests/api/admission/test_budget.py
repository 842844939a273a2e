"""The budget's invariants under random interleavings, and its admission order."""

import asyncio
import random
from collections import Counter

import pytest

from app.api.admission.budget import Budget, Reservation
from app.config import get_settings
from app.exceptions import LimitExceededError, OverloadedError

CAPACITY_BYTES = 1000
SLOT_COUNT = 3
REQUEST_COUNT = 30


class FakeCache:
    def __init__(self, size_bytes):
        self.size_bytes = size_bytes

    def evict_bytes(self, byte_count):
        self.size_bytes = max(0, self.size_bytes - max(0, byte_count))


def run_in_event_loop(function):
    async def call_function():
        function()

    asyncio.run(call_function())


@pytest.mark.parametrize("seed", range(40))
def test_random_requests_stay_within_capacity_and_all_finish(seed):
    rng = random.Random(seed)
    cache = FakeCache(rng.randrange(CAPACITY_BYTES // 2))
    budget = Budget(CAPACITY_BYTES, SLOT_COUNT, [cache])
    outcomes = Counter()

    def simulate_request(reservation):
        """Yield each future that the request waits for, or None for a step that runs."""
        try:
            for size_bytes in sorted(rng.sample(range(1, 1050), rng.randint(1, 4))):
                future = budget.reserve(reservation, size_bytes)
                if rng.random() < 0.05:
                    budget.abort_wait(reservation, ConnectionError())
                yield future
                future.result()
                assert reservation.has_slot
                assert reservation.size_bytes == size_bytes
            budget.release(reservation, retained_bytes=rng.randrange(200))
            yield None
            outcomes["completed"] += 1
        except (OverloadedError, LimitExceededError, ConnectionError) as error:
            outcomes[type(error)] += 1
        budget.release(reservation)

    def run_requests():
        reservations = [Reservation() for _ in range(REQUEST_COUNT)]
        futures = dict.fromkeys(map(simulate_request, reservations))
        while futures:
            runnable = [
                request for request, future in futures.items() if future is None or future.done()
            ]
            assert runnable, "deadlock"
            request = rng.choice(runnable)
            try:
                futures[request] = next(request)
            except StopIteration:
                del futures[request]
            reserved_bytes = sum(reservation.size_bytes for reservation in reservations)
            assert reserved_bytes + cache.size_bytes <= CAPACITY_BYTES
            assert sum(reservation.has_slot for reservation in reservations) <= SLOT_COUNT

    run_in_event_loop(run_requests)
    assert (budget.reserved_bytes, budget.waiter_count) == (0, 0)
    assert outcomes.total() == REQUEST_COUNT
    assert outcomes["completed"] > 0


def test_newest_request_is_rejected_when_all_wait_to_grow():
    def run_steps():
        budget = Budget(capacity_bytes=100, slot_count=2)
        oldest, newest = Reservation(), Reservation()
        budget.reserve(oldest, 50)
        budget.reserve(newest, 50)
        newest_growth = budget.reserve(newest, 80)
        oldest_growth = budget.reserve(oldest, 80)
        assert isinstance(newest_growth.exception(), OverloadedError)
        assert not oldest_growth.done()
        budget.release(newest)
        assert oldest.size_bytes == 80

    run_in_event_loop(run_steps)


def test_cache_is_evicted_only_when_waiting_frees_no_memory():
    def run_steps():
        cache = FakeCache(40)
        budget = Budget(capacity_bytes=100, slot_count=2, caches=[cache])
        first, second = Reservation(), Reservation()
        budget.reserve(first, 50)
        assert not budget.reserve(second, 70).done()
        assert cache.size_bytes == 40
        budget.release(first)
        assert (second.size_bytes, cache.size_bytes) == (70, 30)

    run_in_event_loop(run_steps)


def test_full_queue_rejects_new_requests(monkeypatch):
    monkeypatch.setattr(get_settings(), "max_queued_requests", 1)

    def run_steps():
        budget = Budget(capacity_bytes=100, slot_count=1)
        budget.reserve(Reservation(), 10)
        assert not budget.reserve(Reservation(), 10).done()
        with pytest.raises(OverloadedError):
            budget.reserve(Reservation(), 10)

    run_in_event_loop(run_steps)


def test_unsent_response_does_not_delay_cache_eviction():
    def run_steps():
        budget = Budget(capacity_bytes=100, slot_count=2, caches=[FakeCache(40)])
        sending_response = Reservation()
        budget.reserve(sending_response, 50)
        budget.release(sending_response, retained_bytes=10)
        assert budget.reserve(Reservation(), 70).done()

    run_in_event_loop(run_steps)
