"""How a running job shares time and CPUs: its checkpoint interval and its thread count."""

import os

from app.config import CPU_COUNT
from app.store.repositories.workers import WorkerLoad

MAX_CHECKPOINT_TIME_FRACTION = 0.04
MAX_CHECKPOINT_INTERVAL_FACTOR = 5


def choose_checkpoint_interval(configured_seconds: float, write_seconds: float) -> float:
    """Return the seconds until the next checkpoint, given that the last took `write_seconds`.

    `configured_seconds` is extended, by up to MAX_CHECKPOINT_INTERVAL_FACTOR, to keep checkpoints
    within MAX_CHECKPOINT_TIME_FRACTION of the training time.
    """
    interval_seconds = max(configured_seconds, write_seconds / MAX_CHECKPOINT_TIME_FRACTION)
    return min(interval_seconds, MAX_CHECKPOINT_INTERVAL_FACTOR * configured_seconds)


def choose_thread_count(load: WorkerLoad, max_threads: int | None) -> int:
    """Divide the container's CPUs and the host's among their jobs, and return the smaller count."""
    machine_cpus_per_job = CPU_COUNT // load.machine_job_count
    host_cpus_per_job = (os.cpu_count() or CPU_COUNT) // load.host_job_count
    return max(1, min(machine_cpus_per_job, host_cpus_per_job, max_threads or CPU_COUNT))
