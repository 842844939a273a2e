"""Input that exceeds a limit is rejected with bounded memory and CPU time."""

import gzip
import http.client
import io
import json
import socket
import sys
import zipfile
from contextlib import closing

import numpy as np
import polars as pl
import psutil
import pytest

from benchmarks.harness.client import assert_problem, assert_success
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.samples import JOB_REQUEST, LOSS_REQUEST

MIB = 2**20
MAX_EXTRA_MEMORY_BYTES = 768 * MIB
MAX_CPU_SECONDS = 4
GZIP_BOMB_UNPACKED_BYTES = 2 * MAX_EXTRA_MEMORY_BYTES
FILE_UPLOAD_PATHS = ("/v1/datasets", "/v1/losses/mse")

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(sys.platform != "linux", reason="setting RLIMIT_DATA requires Linux"),
]


@pytest.fixture(scope="module")
def limited_api():
    """An API process with low limits, whose memory can grow by MAX_EXTRA_MEMORY_BYTES at most."""
    with Deployment(
        max_body_bytes=8 * MIB,
        max_json_bytes=4 * MIB,
        max_unpacked_bytes=32 * MIB,
        max_queued_jobs=2,
    ) as deployment:
        api = deployment.start_api()
        api.client.upload_dataset("a,b\n1,2\n")  # Starts threads, whose stacks count as data.
        process = psutil.Process(api.pid)
        limit_bytes = process.memory_info().data + MAX_EXTRA_MEMORY_BYTES
        process.rlimit(psutil.RLIMIT_DATA, (limit_bytes, limit_bytes))
        yield api


@pytest.fixture
def client(limited_api):
    """After the test, asserts that the API used little CPU time and still responds."""
    start_cpu_seconds = get_cpu_seconds(limited_api.pid)
    yield limited_api.client
    assert get_cpu_seconds(limited_api.pid) - start_cpu_seconds < MAX_CPU_SECONDS
    assert_success(limited_api.client.post("/v1/losses/mse", json=LOSS_REQUEST))


def get_cpu_seconds(pid):
    cpu_times = psutil.Process(pid).cpu_times()
    return cpu_times.user + cpu_times.system


def assert_limit_exceeded(response, setting_name):
    assert response.status_code in (413, 422), response.text[:500]
    assert setting_name in assert_problem(response, response.status_code)["detail"]


def build_gzip_bomb():
    return gzip.compress(b"1,2\n" * (MIB // 4)) * (GZIP_BOMB_UNPACKED_BYTES // MIB)


def build_zip_bomb(*member_names):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in member_names:
            with archive.open(name, "w") as member:
                np.save(member, np.zeros(32 * MIB, np.uint8))
    return file.getvalue()


def build_parquet_bomb():
    """Return two million rows that all refer to one long dictionary entry."""
    file = io.BytesIO()
    text = pl.repeat("a" * 10_000, 2_000_000, dtype=pl.Categorical)
    pl.select(text=text, **dict.fromkeys("abcd", 0.0)).write_parquet(file)
    return file.getvalue()


def build_arrow_bomb():
    file = io.BytesIO()
    pl.DataFrame({"a": np.zeros(8 * MIB)}).write_ipc(file, compression="zstd")
    return file.getvalue()


def build_npz_with_huge_shapes_and_no_data():
    file = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
    with zipfile.ZipFile(file, "w") as archive:
        for name in ("x", "y", "y_true", "y_pred"):
            with archive.open(f"{name}.npy", "w") as member:
                np.lib.format.write_array_header_1_0(member, header)
    return file.getvalue()


def build_inline_data(labels):
    return {"x": [[index % 7] for index in range(len(labels))], "y": labels}


def test_oversized_content_length_is_rejected_before_body_is_sent(limited_api):
    connection = http.client.HTTPConnection("127.0.0.1", limited_api.port, timeout=60)
    with closing(connection):
        connection.request("POST", "/v1/datasets", headers={"Content-Length": 10**12})
        response = connection.getresponse()
        assert (response.status, json.load(response)["code"]) == (413, "body_too_large")


@pytest.mark.parametrize(
    ("path", "expected_code"),
    [
        ("/v1/jobs", "json_too_large"),
        ("/v1/datasets", "body_too_large"),
        ("/v1/losses/mse", "body_too_large"),
        ("/v1/models", "body_too_large"),
    ],
)
def test_oversized_chunked_body_is_rejected(client, path, expected_code):
    response = client.post(path, content=(b" " * MIB for _ in range(12)))
    assert assert_problem(response, 413)["code"] == expected_code


def test_oversized_header_closes_connection(limited_api):
    with socket.create_connection(("127.0.0.1", limited_api.port)) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"a" * 64 * MIB)


def test_json_below_body_limit_is_rejected_above_json_limit(client):
    response = client.post("/v1/jobs", content=b"[" + b"0," * 3 * MIB + b"0]")
    assert_limit_exceeded(response, "TALWEG_MAX_JSON_BYTES")


@pytest.mark.parametrize("depth", [40, 1_000_000])
@pytest.mark.parametrize(
    ("path", "field"),
    [("/v1/jobs", "data"), ("/v1/losses/mse", "params"), ("/v1/datasets", "cell")],
)
def test_deeply_nested_json_is_rejected(client, path, field, depth):
    body = f'{{"{field}": {"[" * depth}{"]" * depth}}}\n'
    response = client.post(path, content=body, headers={"Content-Type": "application/json"})
    assert_limit_exceeded(response, "TALWEG_MAX_JSON_DEPTH")


@pytest.mark.parametrize(
    "build_bomb",
    [
        pytest.param(build_gzip_bomb, id="gzip"),
        pytest.param(lambda: build_zip_bomb("x.npy", "y.npy"), id="npz"),
        pytest.param(
            lambda: build_zip_bomb("xl/workbook.xml", "xl/worksheets/sheet1.xml"), id="xlsx"
        ),
        pytest.param(build_parquet_bomb, id="parquet"),
        pytest.param(build_arrow_bomb, id="arrow"),
    ],
)
def test_decompression_bomb_is_rejected(client, build_bomb):
    files = {"file": build_bomb()}
    for path in FILE_UPLOAD_PATHS:
        assert_limit_exceeded(client.post(path, files=files), "TALWEG_MAX_UNPACKED_BYTES")


@pytest.mark.parametrize("path", FILE_UPLOAD_PATHS)
def test_npy_header_shape_is_checked_before_allocation(client, path):
    response = client.post(path, files={"file": build_npz_with_huge_shapes_and_no_data()})
    assert response.is_client_error


@pytest.mark.parametrize(
    "content",
    ["1," * 1_000_000 + "1\n", json.dumps({f"c{index}": 1 for index in range(300_000)})],
    ids=["csv", "jsonl"],
)
def test_table_with_too_many_columns_is_rejected(client, content):
    response = client.post("/v1/datasets", files={"file": content})
    assert_limit_exceeded(response, "TALWEG_MAX_COLUMNS")


OVERSIZED_JOB_FIELDS = {
    "TALWEG_MAX_CLASSES": {
        "data": build_inline_data([f"class {index // 2}" for index in range(100_000)])
    },
    "TALWEG_MAX_PARAMETERS": {"model": {"hidden": [10**9, 10**9]}},
    "TALWEG_MAX_EPOCHS": {"epochs": 10**9},
    "TALWEG_MAX_JOB_BYTES": {
        "data": build_inline_data([index / 3 for index in range(1000)]),
        "model": {"hidden": [30_000_000]},
        "features": "raw",
        "batch_size": "full",
    },
}


@pytest.mark.parametrize("setting_name", OVERSIZED_JOB_FIELDS)
def test_oversized_job_is_rejected(client, setting_name):
    response = client.post("/v1/jobs", json=JOB_REQUEST | OVERSIZED_JOB_FIELDS[setting_name])
    assert_limit_exceeded(response, setting_name)


def test_long_invalid_list_produces_short_error(client):
    weights = [{"kernel": [["x"] * 700_000], "bias": [0]}]
    response = client.post("/v1/jobs", json=JOB_REQUEST | {"model": {"initial_weights": weights}})
    assert len(assert_problem(response)["detail"]) < 1000


def test_full_job_queue_returns_429_with_retry_after(client):
    queued_jobs = [client.submit_job(JOB_REQUEST) for _ in range(2)]
    response = client.post("/v1/jobs", json=JOB_REQUEST)
    assert "TALWEG_MAX_QUEUED_JOBS" in assert_problem(response, 429)["detail"]
    assert int(response.headers["retry-after"]) > 0
    assert_success(client.post(f"/v1/jobs/{queued_jobs[0]['id']}/cancel"))
    client.submit_job(JOB_REQUEST)
