"""Oversized and concurrent requests against an API with the defaults of a 2 GB container.

Exits with status 1 if a scenario takes over 5 s or gets an unexpected status, if the API's peak RSS
exceeds 2 GB, or if the p99 latency of /healthz or of a one-row prediction exceeds 100 ms. The p99
is checked overall, and for each scenario with at least 100 probe requests. Requires Linux.
At scale 1 it writes about 12 GB to the temporary directory.
"""

import multiprocessing
import re
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness.client import Client, assert_success
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.processes import read_peak_rss_bytes, wait_until
from benchmarks.harness.reporting import (
    create_argument_parser,
    format_duration,
    format_megabytes,
    print_table,
)
from benchmarks.stress_scenarios import create_fixtures, generate_scenarios

MEMORY_CAP_BYTES = 2 * 10**9
CONTAINER_DEFAULTS = {
    "max_api_memory_bytes": MEMORY_CAP_BYTES * 45 // 100,
    "max_unpacked_bytes": MEMORY_CAP_BYTES // 2,
    "max_job_bytes": MEMORY_CAP_BYTES // 2,
}
MAX_P99_SECONDS = 0.1
MIN_P99_SAMPLE_COUNT = 100
PROBE_INTERVAL_SECONDS = 0.02


class Probe(NamedTuple):
    """A small request that is repeated during each scenario, to measure the API's latency."""

    method: str
    path: str
    body: dict | None = None


def run_probe(url, probe, started_path, stop_path):
    """Return latencies from each request's scheduled time, which avoids coordinated omission."""
    latencies = []
    with Client(url) as client:
        assert_success(client.request(probe.method, probe.path, json=probe.body))
        started_path.touch()
        scheduled_time = time.perf_counter()
        while not (stop_path.exists() and latencies):
            time.sleep(max(0, scheduled_time - time.perf_counter()))
            assert_success(client.request(probe.method, probe.path, json=probe.body))
            latencies.append(time.perf_counter() - scheduled_time)
            scheduled_time += PROBE_INTERVAL_SECONDS
    return latencies


@contextmanager
def record_probe_latencies(pool, url, probes, directory):
    """Run each probe in a process of `pool`. Yields a dict that gets the latencies on exit."""
    stop_path = directory / "stop"
    started_paths = [directory / f"started-{index}" for index in range(len(probes))]
    for path in (stop_path, *started_paths):
        path.unlink(missing_ok=True)
    futures = [
        pool.submit(run_probe, url, probe, started_path, stop_path)
        for probe, started_path in zip(probes, started_paths, strict=True)
    ]
    latencies_by_path = {}
    try:
        wait_until(lambda: all(map(Path.exists, started_paths)), "the probes to start")
        yield latencies_by_path
    finally:
        stop_path.touch()
    for probe, future in zip(probes, futures, strict=True):
        latencies_by_path[probe.path] = future.result()


def read_and_reset_peak_rss(pid):
    peak_bytes = read_peak_rss_bytes(pid)
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets VmHWM; see proc(5).
    return peak_bytes


def is_p99_exceeded(latencies):
    return np.percentile(latencies, 99) > MAX_P99_SECONDS


def measure_scenarios(api, scenarios, probes, directory, failures):
    """Yield a table row for each scenario, then one for all. Appends to `failures`."""
    all_latencies_by_path = {probe.path: [] for probe in probes}
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(len(probes), context) as pool:
        for scenario in scenarios:
            with record_probe_latencies(pool, api.url, probes, directory) as latencies_by_path:
                start_time = time.perf_counter()
                statuses = Counter(scenario.run())
                seconds = time.perf_counter() - start_time
            peak_bytes = read_and_reset_peak_rss(api.pid)
            checks = {
                "status": statuses.keys() <= set(scenario.expected_statuses),
                "time": seconds <= scenario.max_seconds,
                "peak RSS": peak_bytes <= MEMORY_CAP_BYTES,
            }
            for path, latencies in latencies_by_path.items():
                all_latencies_by_path[path] += latencies
                # Count scheduled requests too: a stalled probe completes fewer of them.
                if max(len(latencies), seconds / PROBE_INTERVAL_SECONDS) >= MIN_P99_SAMPLE_COUNT:
                    checks[f"p99 of {path}"] = not is_p99_exceeded(latencies)
            failures += [f"{scenario.name}: {name}" for name, is_ok in checks.items() if not is_ok]
            yield [
                scenario.name,
                ", ".join(f"{count} x {status}" for status, count in sorted(statuses.items())),
                format_duration(seconds),
                format_megabytes(peak_bytes),
                *map(format_latencies, latencies_by_path.values()),
            ]
    for path, latencies in all_latencies_by_path.items():
        if is_p99_exceeded(latencies):
            failures.append(f"all scenarios: p99 of {path}")
    yield ["All", "", "", "", *map(format_latencies, all_latencies_by_path.values())]


def format_latencies(latencies):
    return f"{format_duration(np.percentile(latencies, 99))} / {format_duration(max(latencies))}"


def main():
    parser = create_argument_parser(__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the input sizes")
    parser.add_argument("--only", default="", help="a regular expression for scenario names")
    options = parser.parse_args()
    failures = []
    with Deployment() as deployment:
        fixtures = create_fixtures(deployment, options.scale)
        max_json_bytes = int(2**28 * options.scale)
        api = deployment.start_api(**CONTAINER_DEFAULTS, max_json_bytes=max_json_bytes)
        scenarios = generate_scenarios(
            api, fixtures, options.scale, deployment.directory, re.compile(options.only).search
        )
        probes = [
            Probe("GET", "/healthz"),
            Probe("POST", f"/v1/models/{fixtures.small_model_id}/predict", {"x": [[0.5] * 20]}),
        ]
        print_table(
            f"Stress at scale {options.scale:g}",
            ["Input", "Status", "Time", "Peak RSS", "/healthz p99 / max", "Prediction p99 / max"],
            measure_scenarios(api, scenarios, probes, deployment.directory, failures),
        )
    if failures:
        sys.exit("Failed:\n" + "\n".join(failures))


if __name__ == "__main__":
    main()
