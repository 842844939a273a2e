"""Wall-clock timing of interleaved runs."""

import statistics
import time
from typing import NamedTuple

from benchmarks.harness.reporting import format_duration


class Timing(NamedTuple):
    """A summary of repeated measurements. Timings are ordered by their median."""

    median_seconds: float
    relative_spread: float
    """Half the interquartile range, as a fraction of the median."""

    @classmethod
    def from_samples(cls, seconds):
        if len(seconds) == 1:
            return cls(seconds[0], 0.0)
        lower_quartile, median, upper_quartile = statistics.quantiles(seconds, method="inclusive")
        return cls(median, (upper_quartile - lower_quartile) / 2 / median)

    def divide_by(self, operation_count):
        """Return the timing of one operation, if each sample ran `operation_count` of them."""
        return self._replace(median_seconds=self.median_seconds / operation_count)

    def __str__(self):
        return f"{format_duration(self.median_seconds)} ±{self.relative_spread:.0%}"


def measure_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def time_interleaved(functions, round_count=5):
    """Return a Timing for each key of the mapping `functions`.

    Each round calls every function once, so that a drift in machine speed affects all equally.
    One warm-up round precedes the `round_count` measured rounds.
    """
    samples = {key: [] for key in functions}
    for _ in range(1 + round_count):
        for key, function in functions.items():
            samples[key].append(measure_seconds(function))
    return {key: Timing.from_samples(seconds[1:]) for key, seconds in samples.items()}


def format_ratio(numerator, denominator):
    """Format the ratio of the medians of two Timings."""
    return f"{numerator.median_seconds / denominator.median_seconds:.2f}x"
