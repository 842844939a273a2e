"""Defaults and startup under cgroup limits, Kubernetes and macOS."""

import os
import runpy
import subprocess
import sys
from typing import NamedTuple

import pytest

from app import config, system_resources
from app.cli import supervisor
from app.cli.client import ApiClient
from app.system_resources import get_cpu_count, get_memory_bytes
from benchmarks.harness.deployment import build_environment
from benchmarks.harness.processes import wait_until

GIB = 2**30
HOST_CPU_COUNT, HOST_MEMORY_BYTES = 64, 256 * GIB
V1_MEMBERSHIP = "5:memory:/docker/id\n4:cpuset:/\n3:cpu,cpuacct:/docker/id\n1:name=systemd:/\n0::/"


class CgroupCase(NamedTuple):
    membership: str | None  # The content of /proc/self/cgroup
    files: dict  # Contents by path under /sys/fs/cgroup
    expected_cpu_count: int
    expected_memory_bytes: int


CGROUP_CASES = {
    "v2 namespace": CgroupCase(
        "0::/", {"cpu.max": "150000 100000", "memory.max": 2 * GIB}, 2, 2 * GIB
    ),
    "v2 unlimited": CgroupCase(
        "0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 256 * GIB
    ),
    "v2 fraction of a CPU": CgroupCase("0::/", {"cpu.max": "10000 100000"}, 1, 256 * GIB),
    "v2 above the host": CgroupCase(
        "0::/", {"cpu.max": "9900 100", "memory.max": 2**50}, 64, 256 * GIB
    ),
    "v2 ancestor": CgroupCase(
        "0::/pod/app",
        {
            "pod/cpu.max": "300000 100000",
            "pod/memory.max": 4 * GIB,
            "pod/app/cpu.max": "max 100000",
            "pod/app/memory.max": 8 * GIB,
            "other/memory.max": GIB,
        },
        3,
        4 * GIB,
    ),
    "v2 outside the namespace": CgroupCase("0::/../other", {}, 64, 256 * GIB),
    "v1 mounted at the container's cgroup": CgroupCase(
        V1_MEMBERSHIP,
        {
            "cpu/cpu.cfs_quota_us": 400000,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": GIB,
        },
        4,
        GIB,
    ),
    "v1 unlimited": CgroupCase(
        V1_MEMBERSHIP,
        {
            "cpu/docker/id/cpu.cfs_quota_us": -1,
            "cpu/docker/id/cpu.cfs_period_us": 100000,
            "memory/docker/id/memory.limit_in_bytes": 9223372036854771712,
        },
        64,
        256 * GIB,
    ),
    "no cgroups": CgroupCase(None, {}, 64, 256 * GIB),
}


def write_cgroup_tree(root, membership, files):
    contents = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    if membership:
        contents["proc/self/cgroup"] = membership
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")


@pytest.mark.parametrize("case", CGROUP_CASES.values(), ids=CGROUP_CASES)
def test_resources_follow_cgroup_limits(case, tmp_path, monkeypatch):
    write_cgroup_tree(tmp_path, case.membership, case.files)
    monkeypatch.setattr(os, "process_cpu_count", lambda: HOST_CPU_COUNT)
    monkeypatch.setattr(system_resources, "_PHYSICAL_MEMORY_BYTES", HOST_MEMORY_BYTES)
    assert get_cpu_count(tmp_path) == case.expected_cpu_count
    assert get_memory_bytes(tmp_path) == case.expected_memory_bytes


@pytest.mark.parametrize(
    ("cpu_count", "memory_bytes", "worker_count", "max_job_bytes"),
    [(64, 2 * GIB, 2, GIB), (64, GIB // 4, 1, GIB // 8), (3, 64 * GIB, 3, 8 * GIB)],
)
def test_defaults_follow_resources(
    cpu_count, memory_bytes, worker_count, max_job_bytes, monkeypatch
):
    monkeypatch.setattr(system_resources, "get_cpu_count", lambda: cpu_count)
    monkeypatch.setattr(system_resources, "get_memory_bytes", lambda: memory_bytes)
    assert runpy.run_path(config.__file__)["Settings"]().workers == worker_count
    assert runpy.run_path(config.__file__)["Settings"]().max_job_bytes == max_job_bytes


THREAD_COUNTS_SCRIPT = """
import pathlib, sys
import app.cli.startup
app.cli.startup.limit_thread_pools(pathlib.Path(sys.argv[1]))
import numpy, polars, threadpoolctl
print({polars.thread_pool_size(), *(p["num_threads"] for p in threadpoolctl.threadpool_info())})
"""


@pytest.mark.integration
def test_native_thread_pools_follow_cpu_quota(tmp_path):
    write_cgroup_tree(tmp_path, "0::/", {"cpu.max": "100000 100000"})
    variables = {
        name: value for name, value in build_environment().items() if "_THREADS" not in name
    }
    command = [sys.executable, "-c", THREAD_COUNTS_SCRIPT, tmp_path]
    assert subprocess.check_output(command, env=variables, text=True).strip() == "{1}"


def test_kubernetes_service_variables_change_no_setting(monkeypatch):
    def read_settings():
        client_url = ApiClient(None).redacted_url
        return config.Settings(), client_url

    monkeypatch.delenv("TALWEG_PORT", raising=False)
    expected = read_settings()
    variables = {
        "SERVICE_HOST": "127.0.0.1",
        "SERVICE_PORT": "80",
        "SERVICE_PORT_HTTP": "80",
        "PORT": "tcp://127.0.0.1:80",
        "PORT_80_TCP": "tcp://127.0.0.1:80",
        "PORT_80_TCP_PROTO": "tcp",
        "PORT_80_TCP_PORT": "80",
        "PORT_80_TCP_ADDR": "127.0.0.1",
    }
    for service in ("TALWEG", "TALWEG_API", "TALWEG_WORKERS", "TALWEG_DATABASE"):
        for name, value in variables.items():
            monkeypatch.setenv(f"{service}_{name}", value)
    assert read_settings() == expected


@pytest.mark.integration
def test_worker_is_restarted_after_killpg_raises_permission_error(monkeypatch):
    process_groups = []

    def deny_signal(process_group, _):
        process_groups.append(process_group)
        raise PermissionError

    monkeypatch.setattr(supervisor, "WORKER_COMMAND", ["true"])
    monkeypatch.setattr(os, "killpg", deny_signal)
    with supervisor.WorkerSupervisor():
        wait_until(lambda: len(set(process_groups)) >= 2, "a second worker", timeout_seconds=10)
