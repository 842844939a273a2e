"""Loss endpoint latency: versus a plain FastAPI endpoint, and for each loss, metric and format."""

import http.client
import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl
import psutil
from fastapi import FastAPI
from pydantic import BaseModel

from app.core.losses import LOSSES
from benchmarks.harness.deployment import Deployment
from benchmarks.harness.processes import Process, find_free_port
from benchmarks.harness.reporting import (
    create_argument_parser,
    format_duration,
    format_megabytes,
    print_table,
)
from benchmarks.harness.timing import format_ratio, measure_seconds, time_interleaved

BINARY_LOSS = "binary_crossentropy"
MULTICLASS_LOSS = "sparse_categorical_crossentropy"
MILLION = 1_000_000
ROW_COUNTS = (101, 1_000_003)
MATRIX_FORMATS = ("json", "npz", "ipc")
BODY_FORMATS = (*MATRIX_FORMATS, "parquet", "csv")
METRICS_BY_LOSS = {
    BINARY_LOSS: (
        "accuracy precision recall f1 roc_auc pr_auc confusion_matrix calibration thresholds"
    ),
    MULTICLASS_LOSS: "accuracy top_3_accuracy f1 roc_auc confusion_matrix calibration",
    "mse": "rmse r2 mae",
}


class Workload(NamedTuple):
    row_count: int
    burst_length: int
    """Consecutive requests to one server. A single request finds the CPU caches cold, because
    the other server ran last; a burst amortizes that."""
    round_count: int


PEER_WORKLOADS = [
    Workload(100, 1, 500),
    Workload(100, 50, 20),
    Workload(10_000, 1, 200),
    Workload(10_000, 50, 10),
    Workload(MILLION, 1, 11),
]

peer_app = FastAPI()


class PeerRequest(BaseModel):
    y_true: list[float]
    y_pred: list[float]


def compute_crossentropy(y_true, y_pred):
    y_pred = np.clip(y_pred, 1e-7, 1 - 1e-7)
    return -(y_true * np.log(y_pred) + (1 - y_true) * np.log(1 - y_pred))


def compute_squared_error(y_true, y_pred):
    return (y_true - y_pred) ** 2


@peer_app.post("/v1/losses/{name}")
async def compute_peer_loss(name: str, body: PeerRequest):
    """Compute the same report with pydantic and NumPy."""
    y_true, y_pred = np.array(body.y_true), np.array(body.y_pred)
    loss_function = compute_crossentropy if name == BINARY_LOSS else compute_squared_error
    losses = loss_function(y_true, y_pred)
    mean_label = y_true.mean()
    worst_indices = np.argpartition(losses, -5)[-5:]
    return {
        "value": float(losses.mean()),
        "baseline": {
            "value": float(loss_function(y_true, mean_label).mean()),
            "prediction": float(mean_label),
        },
        "worst": [
            {
                "index": int(index),
                "loss": float(losses[index]),
                "y_true": y_true[index],
                "y_pred": y_pred[index],
            }
            for index in worst_indices[np.argsort(-losses[worst_indices])]
        ],
    }


class LossClient:
    """Uses http.client, whose overhead is small enough that the server dominates the timing."""

    def __init__(self, port):
        self._connection = http.client.HTTPConnection("127.0.0.1", port)

    def post_body(self, loss_and_query, body, request_count=1):
        """Send `body` `request_count` times, and return the content of the last response."""
        content_type = "application/json" if body.startswith(b"{") else "application/octet-stream"
        path = f"/v1/losses/{loss_and_query}"
        for _ in range(request_count):
            self._connection.request("POST", path, body, {"Content-Type": content_type})
            response = self._connection.getresponse()
            content = response.read()
            assert response.status == 200, content[:500]
        return content


def generate_arrays(loss_name, row_count, class_count=5):
    """Return labels, and predictions at full float64 precision, as a model would produce them."""
    rng = np.random.default_rng(0)
    label_kind = LOSSES[loss_name].labels
    if label_kind == "binary":
        y_pred = rng.random(row_count)
        y_true = (rng.random(row_count) < y_pred).astype(int)
    elif label_kind == "numbers" and loss_name != "cosine_similarity":
        y_true = rng.gamma(2, 10, row_count).round(2) + 1
        y_pred = y_true * rng.lognormal(0, 0.2, row_count)
    else:
        y_true = rng.integers(0, class_count, row_count)
        y_pred = rng.dirichlet(np.ones(class_count), row_count)
        if label_kind not in ("indices", "vectors"):
            y_true = np.eye(class_count)[y_true]
    return {"y_true": y_true, "y_pred": y_pred}


def encode_body(body_format, arrays):
    if body_format == "json":
        return orjson.dumps(arrays, option=orjson.OPT_SERIALIZE_NUMPY)
    file = io.BytesIO()
    if body_format == "npz":
        np.savez(file, **arrays)
    else:
        getattr(pl.DataFrame(arrays), f"write_{body_format}")(file)
    return file.getvalue()


def compare_with_peer(talweg_client, peer_client):
    for loss_name, workload in product(("mse", BINARY_LOSS), PEER_WORKLOADS):
        arrays = generate_arrays(loss_name, workload.row_count)
        body_formats = MATRIX_FORMATS if workload.row_count == MILLION else ["json"]
        requests = {
            name: partial(talweg_client.post_body, loss_name, encode_body(name, arrays))
            for name in body_formats
        }
        requests["peer"] = partial(peer_client.post_body, loss_name, encode_body("json", arrays))
        values = [orjson.loads(send_request())["value"] for send_request in requests.values()]
        np.testing.assert_allclose(values, values[-1], rtol=1e-9)

        bursts = {name: partial(send, workload.burst_length) for name, send in requests.items()}
        timings = time_interleaved(bursts, workload.round_count)
        peer_timing = timings["peer"].divide_by(workload.burst_length)
        for body_format in body_formats:
            talweg_timing = timings[body_format].divide_by(workload.burst_length)
            yield [
                loss_name,
                f"{workload.row_count:,}",
                body_format,
                workload.burst_length,
                talweg_timing,
                peer_timing,
                format_ratio(peer_timing, talweg_timing),
            ]


def time_sizes(client, loss_and_query, body_format="npz", row_counts=ROW_COUNTS, class_count=5):
    """Yield a Timing for each of `row_counts`."""
    loss_name = loss_and_query.partition("?")[0]
    for row_count in row_counts:
        body = encode_body(body_format, generate_arrays(loss_name, row_count, class_count))
        send_request = partial(client.post_body, loss_and_query, body)
        round_count = 20 if len(body) < 10**5 else 3
        yield time_interleaved({loss_name: send_request}, round_count)[loss_name]


def time_each_feature(client):
    for loss_name in LOSSES:
        yield [loss_name, *time_sizes(client, loss_name)]
    for loss_name, metrics in METRICS_BY_LOSS.items():
        for metric in metrics.split():
            yield [f"{loss_name}, {metric}", *time_sizes(client, f"{loss_name}?metrics={metric}")]
    for query in ("include=per_sample", "include=gradient", "group_by=y_true"):
        yield [f"{BINARY_LOSS}, {query}", *time_sizes(client, f"{BINARY_LOSS}?{query}")]
    for body_format in BODY_FORMATS:
        yield [f"mse, {body_format}", *time_sizes(client, "mse", body_format)]
    yield [f"{MULTICLASS_LOSS}, json", *time_sizes(client, MULTICLASS_LOSS, "json")]
    for body_format in MATRIX_FORMATS:
        timings = time_sizes(client, MULTICLASS_LOSS, body_format, (101, 5003), class_count=1000)
        yield [f"1,000 classes (large: 5,003 rows), {body_format}", *timings]


def measure_ten_million_rows(deployment):
    """Send each format to a new API process, while another client times small requests."""
    row_count = 10 * MILLION
    large_arrays = generate_arrays(BINARY_LOSS, row_count)
    small_arrays = generate_arrays("mse", 10)
    small_body = encode_body("json", small_arrays)
    for body_format in BODY_FORMATS:
        large_body = encode_body(body_format, large_arrays)
        api = deployment.start_api()
        api_process = psutil.Process(api.pid)
        probe_client = LossClient(api.port)
        probe_client.post_body("mse", encode_body(body_format, small_arrays))  # Warm-up
        send_small_request = partial(probe_client.post_body, "mse", small_body)
        send_large_request = partial(LossClient(api.port).post_body, BINARY_LOSS, large_body)

        initial_rss = peak_rss = api_process.memory_info().rss
        probe_seconds = []
        with ThreadPoolExecutor() as pool:
            large_request = pool.submit(measure_seconds, send_large_request)
            while not large_request.done():
                probe_seconds.append(measure_seconds(send_small_request))
                peak_rss = max(peak_rss, api_process.memory_info().rss)
                time.sleep(0.002)
        api.kill()
        target_bytes = 2 * len(large_body) + 48 * 2 * row_count  # 48 bytes per input value
        yield [
            body_format,
            format_megabytes(len(large_body)),
            format_megabytes(peak_rss - initial_rss),
            format_megabytes(target_bytes),
            format_duration(large_request.result()),
            format_duration(np.median(probe_seconds)),
            format_duration(max(probe_seconds)),
        ]


def start_peer_server(log_path):
    port = find_free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.losses:peer_app", "--port", port]
    return Process([*command, "--no-access-log", "--timeout-keep-alive", 60], log_path, port)


def main():
    parser = create_argument_parser(__doc__)
    parser.add_argument("--only", choices=["peer", "each", "large"], help="print only this table")
    selection = parser.parse_args().only
    with Deployment() as deployment:
        api = deployment.start_api()
        if selection in (None, "peer"):
            with start_peer_server(deployment.directory / "peer.log") as peer:
                peer.wait_until_listening()
                print_table(
                    "Losses, with baseline and worst rows",
                    ["Loss", "Rows", "Body", "Burst length", "Talweg", "FastAPI peer", "Speedup"],
                    compare_with_peer(LossClient(api.port), LossClient(peer.port)),
                )
        if selection in (None, "each"):
            print_table(
                "Every loss, metric and format",
                [
                    "Request (default: .npz, 5 classes)",
                    *(f"{count:,} rows" for count in ROW_COUNTS),
                ],
                time_each_feature(LossClient(api.port)),
            )
        if selection in (None, "large"):
            print_table(
                "Ten million rows",
                ["Body", "Size", "RSS increase", "Target", "Time", "Probe median", "Probe maximum"],
                measure_ten_million_rows(deployment),
            )


if __name__ == "__main__":
    main()
