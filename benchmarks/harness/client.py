"""An HTTP client with helpers for common API calls, and assertions on responses."""

import io
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np

from benchmarks.harness.processes import wait_until

TERMINAL_STATUSES = ("succeeded", "failed", "cancelled")


class Event(NamedTuple):
    """A server-sent event, with its data decoded from JSON."""

    name: str
    data: Any
    id: str | None


def assert_success(response):
    """Assert that `response` has a 2xx status, and return its JSON body."""
    assert response.is_success, f"{response.status_code}: {response.text}"
    return response.json()


def assert_problem(response, status=422):
    """Assert that `response` is an RFC 9457 problem with `status`, and return its JSON body."""
    assert response.status_code == status, f"{response.status_code}: {response.text[:1000]}"
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()


class Client(httpx.Client):
    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.get("/readyz").status_code == 200
        return False

    def upload_dataset(self, content, name="table.csv", **options):
        """Upload `content` (a Path, bytes or text), and return the dataset."""
        if isinstance(content, Path):
            content, name = content.read_bytes(), content.name
        response = self.post("/v1/datasets", files={"file": (name, content)}, params=options)
        return assert_success(response)

    def upload_arrays(self, x, y):
        """Upload features `x` and targets `y` as an .npz file, and return the dataset."""
        file = io.BytesIO()
        np.savez(file, x=x, y=y)
        return self.upload_dataset(file.getvalue(), "arrays.npz")

    def submit_job(self, request):
        return assert_success(self.post("/v1/jobs", json=request))

    def get_job(self, job_id, **query):
        return assert_success(self.get(f"/v1/jobs/{job_id}", params=query))

    def list_workers(self):
        return assert_success(self.get("/v1/workers"))["items"]

    def wait_for_job(self, job_id, statuses=TERMINAL_STATUSES, timeout_seconds=120):
        """Return the job once its status is one of `statuses`."""

        def get_job_if_matching():
            job = self.get_job(job_id)
            return job if job["status"] in statuses else None

        description = f"job {job_id} to have a status in {statuses}"
        return wait_until(get_job_if_matching, description, timeout_seconds)

    def run_job(self, request):
        """Submit a job, and return it once it has any terminal status."""
        return self.wait_for_job(self.submit_job(request)["id"])

    def stream_events(self, path, **options):
        """Yield server-sent events as they arrive. `Event.id` is None if the event had no id."""
        with self.stream("GET", path, **options) as response:
            assert response.status_code == 200, response.read()
            fields = {}
            for line in response.iter_lines():
                if line:
                    name, _, value = line.partition(":")
                    fields[name] = value.removeprefix(" ")
                    continue
                if "data" in fields:
                    yield Event(fields.get("event"), json.loads(fields["data"]), fields.get("id"))
                fields = {}
