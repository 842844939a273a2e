"""Startup, worker supervision and shutdown of `talweg serve`."""

import os
import re
import signal
import subprocess

import psutil
import pytest

from app.cli.client import ApiClient
from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import COMMAND, TalwegProcess, build_environment
from benchmarks.harness.processes import find_program, is_alive, wait_until
from benchmarks.harness.recovery import get_streamed_epochs
from benchmarks.harness.samples import JOB_REQUEST, LONG_JOB_REQUEST

pytestmark = pytest.mark.integration


def assert_startup_fails(subcommand, **settings):
    """Assert that the process exits with status 1 and no traceback, and return its stderr."""
    result = subprocess.run(
        [*COMMAND, subcommand], env=build_environment(**settings), capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def wait_until_exited(processes, timeout_seconds=60):
    wait_until(lambda: not any(map(is_alive, processes)), "the processes to exit", timeout_seconds)


def test_banner_has_server_url_and_working_curl_command(server):
    find_program("curl")
    match = server.wait_for(lambda: re.search(r"curl (.*\\\n)+.*", server.log), "the banner")
    assert f"ready at {server.url}" in server.log
    assert '"value":1.13205' in subprocess.check_output(match[0], shell=True, text=True)


def test_killed_worker_is_restarted_and_sigint_stops_all_processes(tmp_path):
    # Packages in the working directory must not shadow Talweg's.
    for package_name in ("app", "worker"):
        (tmp_path / package_name).mkdir()
        (tmp_path / package_name / "__init__.py").write_text("raise SystemExit('not Talweg')")
    settings = {"data_dir": tmp_path / "data", "workers": 1}
    with TalwegProcess("serve", tmp_path / "log", settings, cwd=tmp_path) as server:
        client = server.wait_until_ready().client
        _, *initial_descendants = server.get_process_tree()
        [worker] = psutil.Process(server.pid).children()
        worker.kill()
        wait_until_exited(initial_descendants)
        assert client.run_job(JOB_REQUEST)["status"] == "succeeded"
        assert f'"exit_status":{-signal.SIGKILL}' in server.log

        job = client.submit_job(LONG_JOB_REQUEST)
        events = client.stream_events(f"/v1/jobs/{job['id']}/events")
        next(event for event in events if event.name == "curve")
        processes = server.get_process_tree()
        log_offset = len(server.log)
        os.killpg(server.pid, signal.SIGINT)  # Ctrl-C signals the whole process group.
        assert server.popen.wait(30) == 0
        wait_until_exited(processes, timeout_seconds=5)
        assert '"level":"error"' not in server.log[log_offset:]
        assert "Traceback" not in server.log[log_offset:]


def test_sigkill_leaves_no_orphans_and_client_resumes_stream(deployment):
    server = deployment.start_server()
    job_path = f"/v1/jobs/{server.client.submit_job(LONG_JOB_REQUEST)['id']}"
    stream = ApiClient(server.url).stream_events(f"{job_path}/events")
    first_curve_event = next(event for event in stream if event.name == "curve")
    processes = server.get_process_tree()
    server.popen.kill()
    wait_until_exited(processes)

    assert_success(deployment.start_api(port=server.port).client.post(f"{job_path}/cancel"))
    deployment.start_worker()  # The job ends once a worker has stored its model.
    events = [first_curve_event, *stream]
    job = events[-1].data
    assert job["status"] == "cancelled"
    assert get_streamed_epochs(events) == list(range(1, job["curve"]["epoch"][-1] + 1))


def test_sigint_interrupts_compilation(deployment, tmp_path, monkeypatch):
    cache_directory = tmp_path / "compiled"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache_directory))
    server = deployment.start_process("serve")

    def get_complete_process_tree():
        processes = server.get_process_tree()
        return processes if len(processes) == 4 else None

    server.wait_for(lambda: any(cache_directory.rglob("lock")), "compilation to start")
    processes = server.wait_for(get_complete_process_tree, "the worker's process pool")
    os.killpg(server.pid, signal.SIGINT)
    server.popen.wait(30)
    wait_until_exited(processes)
    assert len(list(cache_directory.rglob("*.nbi"))) < 3
    assert "Traceback" not in server.log


def test_port_conflict_error_names_setting(server, tmp_path):
    assert "TALWEG_PORT" in assert_startup_fails("serve", port=server.port, data_dir=tmp_path)


@pytest.mark.parametrize(
    ("subcommand", "settings", "expected_texts"),
    [
        ("api", {"host": "0.0.0.0"}, ["TALWEG_API_KEY"]),
        ("worker", {"max_columns": "many"}, ["TALWEG_MAX_COLUMNS"]),
        (
            "serve",
            {"broker_url": "redis://:hunter2/x@127.0.0.1"},
            ["TALWEG_BROKER_URL", "percent-encoded"],
        ),
    ],
)
def test_invalid_setting_error_names_setting(subcommand, settings, expected_texts, tmp_path):
    message = assert_startup_fails(subcommand, data_dir=tmp_path, **settings)
    for expected_text in expected_texts:
        assert expected_text in message
    assert "hunter2" not in message
