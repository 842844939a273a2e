"""Prediction latency for 1 and 100,000 rows, versus a scikit-learn pipeline behind FastAPI."""

import http.client
import sys
import tempfile
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import pandas as pd
from fastapi import FastAPI, Response
from pydantic import BaseModel
from sklearn.compose import make_column_transformer
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.harness.deployment import run_temporary_server
from benchmarks.harness.processes import Process, find_free_port
from benchmarks.harness.reporting import create_argument_parser, print_table
from benchmarks.harness.timing import format_ratio, time_interleaved

NUMERIC_COLUMNS = [f"amount_{index}" for index in range(10)]
CATEGORICAL_COLUMNS = [f"kind_{index}" for index in range(10)]
CATEGORIES = np.array(["card", "transfer", "cash on delivery", "voucher", "wallet", "invoice"])
TRAINING_ROW_COUNT = 10_000
REQUEST_FIELDS_BY_MODEL = {
    "the peer's architecture": {"features": "standard", "model": {"hidden": [100]}},
    "default": {},
}


class Endpoint(NamedTuple):
    port: int
    path: str


class PeerRequest(BaseModel):
    rows: list[dict[str, Any]]


def generate_orders(row_count, seed):
    """Return a DataFrame of features, and "yes" or "no" labels."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(row_count, len(NUMERIC_COLUMNS)))
    codes = rng.integers(len(CATEGORIES), size=(row_count, len(CATEGORICAL_COLUMNS)))
    logit = values[:, 0] * values[:, 1] + values[:, 2]
    logit[codes[:, 0] == 2] += 1
    logit[codes[:, 1] == 0] -= 1
    labels = np.where(logit > rng.logistic(size=row_count) / 2, "yes", "no")
    columns = [*(100 + 30 * values).round(2).T, *CATEGORIES[codes].T]
    frame = pd.DataFrame(dict(zip(NUMERIC_COLUMNS + CATEGORICAL_COLUMNS, columns, strict=True)))
    return frame, labels


@asynccontextmanager
async def fit_peer_pipeline(app):
    preprocessor = make_column_transformer(
        (StandardScaler(), NUMERIC_COLUMNS),
        (OneHotEncoder(handle_unknown="ignore"), CATEGORICAL_COLUMNS),
    )
    pipeline = make_pipeline(preprocessor, MLPClassifier(early_stopping=True, random_state=0))
    app.state.pipeline = pipeline.fit(*generate_orders(TRAINING_ROW_COUNT, seed=0))
    yield


peer_app = FastAPI(lifespan=fit_peer_pipeline)


@peer_app.post("/predict")
def predict_with_peer(body: PeerRequest):
    """The peer is optimized: one pass through the pipeline, and orjson for the response."""
    pipeline = peer_app.state.pipeline
    probabilities = pipeline.predict_proba(pd.DataFrame(body.rows))
    content = {
        "predictions": pipeline.classes_[probabilities.argmax(axis=1)].tolist(),
        "classes": pipeline.classes_.tolist(),
        "probabilities": np.ascontiguousarray(probabilities),
    }
    return Response(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY))


def post_body(endpoint, body, request_count=1):
    """Return the last response's content. http.client adds little to the server's time."""
    with closing(http.client.HTTPConnection("127.0.0.1", endpoint.port)) as connection:
        for _ in range(request_count):
            connection.request("POST", endpoint.path, body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            content = response.read()
            assert response.status == 200, content
    return content


def train_talweg_models(client):
    """Return the prediction Endpoint of each model, by name."""
    frame, labels = generate_orders(TRAINING_ROW_COUNT, seed=0)
    dataset_id = client.upload_dataset(frame.assign(returned=labels).to_csv(index=False))["id"]
    endpoints = {}
    for name, fields in REQUEST_FIELDS_BY_MODEL.items():
        job = client.run_job({"dataset": dataset_id, "target": "returned", "seed": 0, **fields})
        path = f"/v1/models/{job['result']['model_id']}/predict"
        endpoints[f"Talweg, {name}"] = Endpoint(client.base_url.port, path)
    return endpoints


def compare_endpoints(endpoints):
    for row_count, request_count in ((1, 200), (100_000, 1)):
        frame, labels = generate_orders(max(row_count, 2), seed=1)
        body = orjson.dumps({"rows": frame[:row_count].to_dict("records")})
        timings = time_interleaved(
            {
                name: partial(post_body, endpoint, body, request_count)
                for name, endpoint in endpoints.items()
            }
        )
        for name, endpoint in endpoints.items():
            probabilities = orjson.loads(post_body(endpoint, body))["probabilities"]
            yield [
                f"{row_count:,}",
                name,
                timings[name].divide_by(request_count),
                format_ratio(timings["scikit-learn"], timings[name]),
                f"{log_loss(labels, probabilities):.3f}" if row_count > 1 else "",
            ]


def main():
    create_argument_parser(__doc__).parse_args()
    port = find_free_port()
    command = [sys.executable, "-m", "uvicorn", "benchmarks.prediction:peer_app", "--port", port]
    with (
        tempfile.TemporaryDirectory() as directory,
        Process([*command, "--no-access-log"], Path(directory, "peer.log"), port) as peer,
        run_temporary_server() as client,
    ):
        peer.wait_until_listening()
        endpoints = {"scikit-learn": Endpoint(port, "/predict"), **train_talweg_models(client)}
        header = ["Rows", "Server and model", "Time", "Speedup (target 3x)", "Log loss"]
        print_table("Predicting JSON rows of 20 columns", header, compare_endpoints(endpoints))


if __name__ == "__main__":
    main()
