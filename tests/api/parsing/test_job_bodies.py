"""Job and comparison bodies with large inline data."""

import hashlib
import json
import random

import orjson
import pytest

from app.api.parsing import job_bodies
from benchmarks.harness.client import assert_success
from benchmarks.harness.samples import JOB_REQUEST
from tests.support.json_values import generate_json_value


def test_fingerprint_equals_digest_of_sorted_document(monkeypatch):
    monkeypatch.setattr(job_bodies, "_ITEMS_PER_CHUNK", 2)
    rng = random.Random(0)
    for _ in range(100):
        value = generate_json_value(rng)
        expected = hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()
        assert job_bodies.compute_fingerprint(json.dumps(value).encode()) == expected


@pytest.mark.parametrize(
    "data",
    [
        {"x": [[row, row % 3 / 2] for row in range(40)], "y": [row % 2 for row in range(40)]},
        {"x": [[row, "ab"[row % 2]] for row in range(40)], "y": ["no", "yes"] * 20},
        {"x": [[None, 1], *([row, 2] for row in range(39))], "y": list(range(40))},
        {"rows": [{"a": row, "y": row % 2} for row in range(40)]},
        {"rows": [{"a": 1, "y": 1}, 2]},
        {"x": [[1], [2, 3]], "y": [1, 2]},
    ],
)
def test_large_and_small_bodies_give_same_preview(api_client, data):
    job = {"data": data, "seed": 1} | ({"target": "y"} if "rows" in data else {})
    small, large = (
        api_client.post("/v1/jobs/preview", content=json.dumps(job) + padding)
        for padding in ("", " " * 2**18)
    )
    assert large.status_code == small.status_code != 500
    assert small.is_client_error or large.json() == small.json()


def test_large_comparison_is_idempotent(api_client):
    body = json.dumps({"job": JOB_REQUEST, "vary": {"batch_size": [1, 2]}})
    headers = {"Idempotency-Key": "padded-comparison"}
    large, small = (
        assert_success(api_client.post("/v1/comparisons", content=body + padding, headers=headers))
        for padding in (" " * 2**18, "")
    )
    assert large["id"] == small["id"]
    assert api_client.wait_for_job(large["jobs"][0])["status"] == "succeeded"
