"""`talweg serve` on a 40 MB tmpfs in a private mount namespace."""

import errno
import subprocess
from pathlib import Path

import pytest

from benchmarks.harness.client import assert_problem, assert_success
from benchmarks.harness.deployment import COMMAND, TalwegProcess
from benchmarks.harness.processes import find_program, wait_until
from benchmarks.harness.recovery import FAST_RECOVERY_SETTINGS, RecoveryScenario, generate_fraud_csv
from tests.support.dependencies import skip_missing_dependency

pytestmark = pytest.mark.integration

DISK_BYTES = 40 * 2**20


@pytest.fixture
def small_disk_server(tmp_path):
    unshare_command = [find_program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare_command, "true"]).returncode != 0:
        skip_missing_dependency("support for user namespaces")
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    mount_script = f'mount -t tmpfs -o size={DISK_BYTES} tmpfs "$0" && exec "$@"'
    command = [*unshare_command, "sh", "-c", mount_script, mount_point, *COMMAND]
    settings = {"data_dir": mount_point, "workers": 1, **FAST_RECOVERY_SETTINGS}
    with TalwegProcess("serve", tmp_path / "log", settings, command) as server:
        yield server.wait_until_ready()


def get_data_directory(server):
    """Return the path of the server's data directory from outside its mount namespace."""
    return Path(f"/proc/{server.pid}/root{server.settings['data_dir']}")


def fill_disk(path):
    with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
        path.write_bytes(bytes(DISK_BYTES + 2**20))


def test_full_disk_is_reported_and_corrupts_nothing(small_disk_server):
    client = small_disk_server.client
    data_directory = get_data_directory(small_disk_server)
    scenario = RecoveryScenario(client)
    unused_dataset_id = client.upload_dataset(generate_fraud_csv())["id"]
    job_id = scenario.start_job()
    fill_disk(data_directory / "filler")

    response = client.post("/v1/datasets", files={"file": ("more.csv", generate_fraud_csv(50_000))})
    assert assert_problem(response, 503)["code"] == "storage_full"

    def has_storage_full_warning():
        return "storage_full" in [warning["code"] for warning in client.get_job(job_id)["warnings"]]

    def list_blob_prefixes():
        return sorted(path.name.split("_")[0] for path in data_directory.glob("blobs/*"))

    wait_until(has_storage_full_warning, "the job's warning")
    assert client.delete(f"/v1/datasets/{unused_dataset_id}").status_code == 204
    (data_directory / "filler").unlink()
    scenario.assert_job_recovered(job_id, resumed=False)
    assert not has_storage_full_warning()
    datasets = assert_success(client.get("/v1/datasets"))["items"]
    assert [dataset["id"] for dataset in datasets] == [scenario.dataset_id]
    expected_prefixes = ["dataset", "marker", "model", "model", "model"]
    wait_until(lambda: list_blob_prefixes() == expected_prefixes, "the loose blobs to be swept")
