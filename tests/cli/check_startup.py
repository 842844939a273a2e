"""A misconfigured process exits with status 1 and one line that names the cause."""

import pytest

from benchmarks.harness.deployment import COLD_START_SECONDS
from benchmarks.harness.samples import JOB_REQUEST


def assert_exits_with_cause(process, cause):
    assert process.popen.wait(120) == 1
    assert cause in process.log.splitlines()[-1]
    assert "Traceback" not in process.log


def test_worker_with_other_storage_exits_whether_started_before_or_after_api(deployment, tmp_path):
    other_url = (tmp_path / "other").as_uri()
    early_worker = deployment.start_worker(storage_url=other_url)
    early_worker.wait_for(
        lambda: "worker ready" in early_worker.log, "the worker to start", COLD_START_SECONDS
    )
    api = deployment.start_api()
    assert_exits_with_cause(early_worker, "TALWEG_STORAGE_URL")

    late_worker = deployment.start_worker(storage_url=other_url, workers=2)
    assert_exits_with_cause(late_worker, "TALWEG_STORAGE_URL")
    assert "worker ready" not in late_worker.log

    # Another path to the same storage is accepted.
    (tmp_path / "mount").symlink_to(tmp_path / "data" / "blobs")
    deployment.start_worker(storage_url=(tmp_path / "mount").as_uri())
    assert api.client.run_job(JOB_REQUEST)["status"] == "succeeded"


@pytest.mark.parametrize("subcommand", ["api", "worker"])
def test_unwritable_compile_cache_is_reported(subcommand, deployment, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert_exits_with_cause(deployment.start_process(subcommand), "NUMBA_CACHE_DIR")
