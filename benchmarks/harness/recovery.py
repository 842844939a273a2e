"""Jobs for fault injection, and the check that a fault leaves their results bitwise identical."""

import hashlib
import io
import zipfile
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.harness.client import assert_success
from benchmarks.harness.processes import wait_until

FAST_RECOVERY_SETTINGS = {"lease_seconds": 2, "checkpoint_seconds": 0.03, "max_threads": 1}
_CALIBRATION_EPOCH_COUNT = 1000


class JobDigest(NamedTuple):
    """Equal for two jobs only if their curves and weights are bitwise identical."""

    epoch_count: int
    loss: float
    curve_sha256: str
    weights_sha256: str


def generate_fraud_csv(row_count=600):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 6))
    labels = x[:, 0] * x[:, 1] + x[:, 2] + rng.normal(size=row_count) > 0
    lines = ["a,b,c,d,e,f,fraud"]
    for row, is_fraud in zip(x, labels, strict=True):
        cells = [f"{value:.4f}" for value in row]
        lines.append(",".join([*cells, "yes" if is_fraud else "no"]))
    return "\n".join(lines) + "\n"


def build_stateful_job(dataset_id, epochs, seed=1):
    """Return a job request that uses every kind of state that a checkpoint must store."""
    return {
        "dataset": dataset_id,
        "target": "fraud",
        "features": "standard",
        "model": {"hidden": [32, 16], "dropout": 0.1},
        "optimizer": {"name": "adam", "learning_rate": 0.001},
        "schedule": {"name": "cosine", "warmup_epochs": 1},
        "early_stopping": {"patience": 1_000_000},
        "metrics": ["accuracy"],
        "batch_size": 8,
        "epochs": epochs,
        "seed": seed,
    }


def build_long_job(dataset_id):
    """Return a job request that runs until the caller cancels it."""
    return build_stateful_job(dataset_id, 1_000_000)


def estimate_epoch_count(client, dataset_id, cpu_seconds):
    """Return how many epochs of a stateful job take `cpu_seconds`, whatever the machine's load."""
    workers = [psutil.Process(worker["pid"]) for worker in client.list_workers()]

    def get_cpu_seconds():
        return sum(worker.cpu_times().user for worker in workers)

    initial_cpu_seconds = get_cpu_seconds()
    job = client.run_job(build_stateful_job(dataset_id, _CALIBRATION_EPOCH_COUNT))
    assert job["status"] == "succeeded"
    return int(_CALIBRATION_EPOCH_COUNT * cpu_seconds / (get_cpu_seconds() - initial_cpu_seconds))


def hash_job_result(client, job_id):
    """Return the JobDigest of a job, which must have succeeded."""
    job = client.get_job(job_id, max_points=10**6)
    assert job["status"] == "succeeded", job["error"]
    download = client.get(f"/v1/models/{job['result']['model_id']}/download").raise_for_status()
    weights = zipfile.ZipFile(io.BytesIO(download.content)).read("weights.safetensors")
    return JobDigest(
        epoch_count=len(job["curve"]["epoch"]),
        loss=job["result"]["loss"],
        curve_sha256=hashlib.sha256(repr(job["curve"]).encode()).hexdigest(),
        weights_sha256=hashlib.sha256(weights).hexdigest(),
    )


def get_streamed_epochs(events):
    """Concatenate the epoch numbers of the `curve` events."""
    return [epoch for event in events if event.name == "curve" for epoch in event.data["epoch"]]


def wait_for_epoch(client, job_id, epoch=1):
    """Return the job once its curve has reached `epoch`."""

    def get_job_if_reached():
        job = client.get_job(job_id, max_points=2)
        return job if max(job["curve"]["epoch"], default=0) >= epoch else None

    return wait_until(get_job_if_reached, f"epoch {epoch} of {job_id}")


def find_worker_process(client, job_id):
    """Wait until a worker claims the job, and return its `psutil.Process`."""

    def find_pid():
        pids_by_job_id = {worker["job_id"]: worker["pid"] for worker in client.list_workers()}
        return pids_by_job_id.get(job_id)

    return psutil.Process(wait_until(find_pid, f"a worker to claim {job_id}"))


class RecoveryScenario:
    """A job request of about one CPU second, and the digest of its fault-free run."""

    def __init__(self, client):
        self.client = client
        self.dataset_id = client.upload_dataset(generate_fraud_csv())["id"]
        self.epoch_count = estimate_epoch_count(client, self.dataset_id, cpu_seconds=1.2)
        self.job_request = build_stateful_job(self.dataset_id, self.epoch_count)
        self.expected_result = hash_job_result(client, client.run_job(self.job_request)["id"])

    def start_job(self):
        """Submit the job, and return its id once a third of its epochs have run."""
        job_id = self.client.submit_job(self.job_request)["id"]
        assert wait_for_epoch(self.client, job_id, self.epoch_count // 3)["status"] == "running"
        return job_id

    def assert_job_recovered(self, job_id, resumed):
        """Assert that the job streams each epoch once, and stores one model, with the same digest.

        If `resumed`, also assert that a later attempt continued from a checkpoint.
        """
        events = list(self.client.stream_events(f"/v1/jobs/{job_id}/events"))
        assert get_streamed_epochs(events) == list(range(1, self.epoch_count + 1))
        assert hash_job_result(self.client, job_id) == self.expected_result
        models = assert_success(self.client.get("/v1/models"))["items"]
        assert [model["job_id"] for model in models].count(job_id) == 1
        if resumed:
            assert events[-1].data["attempts"] > 1
            progress_epochs = [event.data["epoch"] for event in events if event.name == "progress"]
            assert min(progress_epochs) > self.epoch_count // 10
