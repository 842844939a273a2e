"""The inputs of the stress benchmark. Each builder prepares its data and returns a Scenario."""

import gzip
import io
import math
import socket
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl

from benchmarks.harness.client import assert_success
from benchmarks.harness.recovery import wait_for_epoch
from benchmarks.harness.samples import JOB_REQUEST
from benchmarks.oversized_inputs import OVERSIZED_INPUTS

UPLOAD_COUNT = 50
TIMEOUT_SECONDS = 300
REJECTION_STATUSES = (413, 422)


class Scenario(NamedTuple):
    run: Callable[[], list]
    """Returns the status of each request."""
    expected_statuses: tuple
    max_seconds: float = 5
    name: str = ""


class Fixtures(NamedTuple):
    dataset_id: str
    small_model_id: str
    large_model_id: str
    long_job_id: str
    comparison_id: str
    checkpointed_job_id: str


def generate_numbers(row_count, column_count=20):
    return np.random.default_rng(0).random((row_count, column_count)).round(6)


def dump_json(document):
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def create_fixtures(deployment, scale):
    """Train the models and jobs on a server with default limits, then stop it."""
    server = deployment.start_server()
    client = server.client
    x = generate_numbers(max(1000, int(200_000 * scale)))
    dataset_id = client.upload_arrays(x, x.sum(axis=1))["id"]
    small_job = client.run_job(
        {"dataset": dataset_id, "epochs": 1, "model": {"hidden": [256, 256]}}
    )
    width = int(8300 * math.sqrt(scale))  # 276 MB of weights at scale 1
    large_request = JOB_REQUEST | {
        "model": {"hidden": [width, width], "members": 1},
        "optimizer": {"name": "sgd", "learning_rate": 1e-6},
    }
    large_job = client.run_job(large_request)
    long_request = JOB_REQUEST | {"epochs": int(200_000 * scale), "model": {"hidden": []}}
    comparison = assert_success(
        client.post("/v1/comparisons", json={"job": long_request, "vary": {"batch_size": [2, 4]}})
    )
    for job_id in comparison["jobs"]:
        client.wait_for_job(job_id, timeout_seconds=TIMEOUT_SECONDS)
    checkpointed_job_id = client.submit_job(large_request | {"epochs": 10**6})["id"]
    wait_for_epoch(client, checkpointed_job_id)
    server.stop(TIMEOUT_SECONDS)  # Checkpoints the job, and requeues it.
    return Fixtures(
        dataset_id,
        small_job["result"]["model_id"],
        large_job["result"]["model_id"],
        comparison["jobs"][0],
        comparison["id"],
        checkpointed_job_id,
    )


def generate_scenarios(api, fixtures, scale, directory, is_selected):
    """Yield each Scenario for which `is_selected(name)` holds. Inputs are built one at a time."""

    def send_request(method, path, body=None, headers=None):
        connection = HTTPConnection("127.0.0.1", api.port, TIMEOUT_SECONDS, blocksize=2**20)
        with closing(connection):
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.read()
            return response.status

    def build_request(method, path, body, expected_statuses, headers=None):
        return Scenario(lambda: [send_request(method, path, body, headers)], expected_statuses)

    def build_upload(generate_content):
        return build_request("POST", "/v1/datasets", generate_content(), (201, *REJECTION_STATUSES))

    def run_concurrently(send, count):
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(lambda _: send(), range(count)))

    def open_unread_requests(stack, path, count):
        for _ in range(count):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", api.port)))
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())

    def build_unread_requests(path, count, next_path):
        """Abandon `count` requests once `next_path` has responded, then request it again."""

        def run():
            with ExitStack() as stack:
                open_unread_requests(stack, path, count)
                first_status = send_request("GET", next_path)
            return [first_status, send_request("GET", next_path)]

        return Scenario(run, (200,))

    def build_abandoned_importance():
        def run():
            with ExitStack() as stack:
                open_unread_requests(stack, f"{small_model_path}/importance?repeats=30", 12)
                statuses = [send_request("GET", small_model_path) for _ in range(50)]
            # This needs a CPU slot, so it responds only once the abandoned work has stopped.
            body = dump_json({"dataset": fixtures.dataset_id})
            return [*statuses, send_request("POST", f"{small_model_path}/predict", body)]

        return Scenario(run, (200,))

    def build_text_job():
        token_ids = np.random.default_rng(0).integers(50_000, size=(int(4000 * scale), 1500))
        rows = []
        for row in token_ids:
            rows.append({"text": " ".join(f"w{token_id}" for token_id in row), "y": row[0]})
        body = dump_json({"data": {"rows": rows}, "target": "y"})
        return build_request("POST", "/v1/jobs", body, (202, *REJECTION_STATUSES))

    def build_inline_job(as_rows):
        x = generate_numbers(int((150_000 if as_rows else 260_000) * scale))  # 48 MB at scale 1
        if as_rows:
            rows = pl.DataFrame(x, list("abcdefghijklmnopqrst")).to_dicts()
            job = {"data": {"rows": rows}, "target": "a"}
        else:
            job = {"data": {"x": x, "y": x.sum(axis=1).round(3)}}
        headers = {"Idempotency-Key": f"inline-{as_rows}"}
        return build_request("POST", "/v1/jobs", dump_json(job), (202,), headers)

    def build_large_predictions():
        path, body = f"/v1/models/{fixtures.large_model_id}/predict", b'{"x": [[1]]}'
        send = partial(send_request, "POST", path, body)
        return Scenario(partial(run_concurrently, send, 8), (200,))

    def build_import(spec_changes, model_changes, expected_statuses, model_id):
        content = api.client.get(f"/v1/models/{model_id}/download").content
        output = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(output, "w") as target:
            manifest = orjson.loads(source.read("model.json"))
            manifest["spec"] |= spec_changes
            manifest["spec"]["model"] |= model_changes
            target.writestr("model.json", orjson.dumps(manifest))
            target.writestr("weights.safetensors", source.read("weights.safetensors"))
        return build_request("POST", "/v1/models", output.getvalue(), expected_statuses)

    def build_oversized_json(path):
        chunks = [b'{"x": [', *[b"0," * 2**19] * (int(256 * scale) + 2)]
        return build_request("POST", path, chunks, (413,))

    def build_concurrent_uploads():
        path = directory / "upload.csv"
        pl.DataFrame(generate_numbers(int(562_000 * scale))).write_csv(path)

        def upload_file():
            with path.open("rb") as file:
                headers = {"Content-Length": path.stat().st_size, "Content-Type": "text/csv"}
                return send_request("POST", "/v1/datasets", file, headers)

        run = partial(run_concurrently, upload_file, UPLOAD_COUNT)
        return Scenario(run, (201, 429), TIMEOUT_SECONDS)

    def generate_label_columns():
        labels = np.random.default_rng(0).choice(list("abcde"), (100, int(2000 * scale)))
        return pl.DataFrame(labels).write_csv().encode()

    small_model_path = f"/v1/models/{fixtures.small_model_id}"
    long_job_path = f"/v1/jobs/{fixtures.long_job_id}"
    uploads = OVERSIZED_INPUTS | {
        "10 million blank lines": lambda: gzip.compress(
            b"a,b\n1,2\n" + b"\n" * int(10**7 * scale) + b"3,4\n"
        ),
        "1 million rows that end in CR CR LF": lambda: (
            b"a,b\r\r\n" + b"1,2\r\r\n" * int(10**6 * scale)
        ),
        "2,000 label columns": generate_label_columns,
    }
    builders = {name: partial(build_upload, generate) for name, generate in uploads.items()} | {
        "job of 4,000 long texts": build_text_job,
        "48 MB inline job, as arrays": partial(build_inline_job, as_rows=False),
        "48 MB inline job, as rows": partial(build_inline_job, as_rows=True),
        "8 predictions from a 276 MB model": build_large_predictions,
        "import of a 276 MB model": partial(build_import, {}, {}, (201,), fixtures.large_model_id),
        "import with too many parameters": partial(
            build_import,
            {},
            {"hidden": [20_000, 20_000]},
            REJECTION_STATUSES,
            fixtures.small_model_id,
        ),
        "import with a negative seed": partial(
            build_import, {"seed": -1}, {}, REJECTION_STATUSES, fixtures.small_model_id
        ),
        "cancelling a queued job with a checkpoint": partial(
            build_request, "POST", f"/v1/jobs/{fixtures.checkpointed_job_id}/cancel", None, (200,)
        ),
        "100 unread streams of a 200,000-epoch job": partial(
            build_unread_requests, f"{long_job_path}/events", 100, f"{long_job_path}?max_points=2"
        ),
        "12 abandoned importance requests": build_abandoned_importance,
        "chunked prediction past the JSON limit": partial(
            build_oversized_json, f"{small_model_path}/predict"
        ),
        "chunked job past the JSON limit": partial(build_oversized_json, "/v1/jobs"),
        "comparison of 200,000-epoch jobs": partial(
            build_request, "GET", f"/v1/comparisons/{fixtures.comparison_id}", None, (200,)
        ),
        "50 concurrent 100 MB uploads": build_concurrent_uploads,
    }
    for name, build_scenario in builders.items():
        if is_selected(name):
            yield build_scenario()._replace(name=name)
