"""Chooses the length and the thread count of each time slice. Neither affects results."""

SLICE_SECONDS = 0.02
TRIAL_SECONDS = 0.003
SLICES_BETWEEN_TRIALS = 8
SLICES_BEFORE_FIRST_TRIAL = 2  # at the start, and after a change of mode
MAX_BUDGET_GROWTH = 16  # from one slice to the next


class ThreadAutotuner:
    """Uses multiple threads only while their measured throughput exceeds that of one thread.

    Multithreading is slower when other processes compete for the cores or the cores share no
    cache, and both can change during a run. So a short trial slice periodically measures the
    other mode.
    """

    def __init__(self) -> None:
        self._prefers_parallel = True
        self._can_parallelize = False
        self._slices_until_trial = SLICES_BEFORE_FIRST_TRIAL
        self._throughput = 0.0  # moving average of chunks per second in the preferred mode

    def choose_thread_count(self, max_threads: int) -> int:
        self._can_parallelize = max_threads > 1
        is_trial = self._slices_until_trial == 0
        is_parallel = not self._prefers_parallel if is_trial else self._prefers_parallel
        return max_threads if self._can_parallelize and is_parallel else 1

    def choose_chunk_budget(self, chunk_count: int, seconds: float) -> int:
        """Record that a slice processed `chunk_count` chunks in `seconds`, and size the next."""
        throughput = chunk_count / seconds
        if self._slices_until_trial > 0:
            self._throughput = (throughput + (self._throughput or throughput)) / 2
            if self._can_parallelize:
                self._slices_until_trial -= 1
        elif self._can_parallelize and throughput > self._throughput:
            self._prefers_parallel = not self._prefers_parallel
            self._throughput, self._slices_until_trial = throughput, SLICES_BEFORE_FIRST_TRIAL
        else:
            self._slices_until_trial = SLICES_BETWEEN_TRIALS
        target_seconds = SLICE_SECONDS if self._slices_until_trial else TRIAL_SECONDS
        budget = round(min(throughput, self._throughput) * target_seconds)
        return max(1, min(budget, MAX_BUDGET_GROWTH * chunk_count))
