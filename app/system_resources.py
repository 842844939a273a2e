"""The CPU and memory that are available to this process, within any cgroup limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_ROOT = Path("/")
_PHYSICAL_MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
_THREAD_COUNT_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS")


def get_cpu_count(root: Path = _ROOT) -> int:
    """Return the CPUs in the affinity mask, capped by any cgroup CPU quota (rounded up)."""
    counts = [os.process_cpu_count() or 1]
    for directory in _list_cgroup_directories(root, "cpu"):
        quota_and_period = _read_integers(directory, "cpu.max") or _read_integers(
            directory, "cpu.cfs_quota_us", "cpu.cfs_period_us"
        )
        if quota_and_period:
            quota, period = quota_and_period
            if quota > 0:  # cgroup v1 writes -1 for no limit.
                counts.append(math.ceil(quota / period))
    return min(counts)


def get_memory_bytes(root: Path = _ROOT) -> int:
    """Return the physical memory, capped by any cgroup memory limit."""
    limits = [_PHYSICAL_MEMORY_BYTES]
    for directory in _list_cgroup_directories(root, "memory"):
        limits += _read_integers(directory, "memory.max")
        limits += _read_integers(directory, "memory.limit_in_bytes")
    return min(limits)


def limit_thread_pools(root: Path = _ROOT) -> None:
    """Default native thread pools to `get_cpu_count()`. Call before importing NumPy or polars."""
    for name in _THREAD_COUNT_VARIABLES:
        os.environ.setdefault(name, str(get_cpu_count(root)))


def _list_cgroup_directories(root: Path, controller: str) -> Iterator[Path]:
    """Yield this process's cgroup (v1 or v2) and its ancestors, whose limits all apply."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                mount = root / "sys/fs/cgroup" / (controller if controllers else "")
                cgroup = PurePosixPath(path).relative_to("/")
                yield from (mount / ancestor for ancestor in (cgroup, *cgroup.parents))


def _read_integers(directory: Path, *file_names: str) -> list[int]:
    """Return the integers in the files, or [] if a file is absent or holds `max` (no limit)."""
    try:
        text = " ".join((directory / name).read_text() for name in file_names)
        return [int(token) for token in text.split()]
    except OSError, ValueError:
        return []
