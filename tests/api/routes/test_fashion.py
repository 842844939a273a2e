"""An end-to-end test on Fashion-MNIST, from upload to prediction, with each broker."""

import gzip
import io
from pathlib import Path

import numpy as np
import pytest

from benchmarks.harness.client import assert_success
from benchmarks.harness.recovery import get_streamed_epochs
from tests.support.dependencies import skip_missing_dependency

DATASET_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")
EPOCH_COUNT = 15

pytestmark = pytest.mark.integration


@pytest.fixture(params=["filesystem", "redis"])
def client(request):
    """A client of a server that uses the broker `request.param`."""
    if not DATASET_DIRECTORY.exists():
        skip_missing_dependency("Debian's dataset-fashion-mnist")
    if request.param == "filesystem":
        return request.getfixturevalue("api_client")
    redis = request.getfixturevalue("redis")
    return request.getfixturevalue("deployment").start_server(broker_url=redis.url).client


def encode_npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def read_idx_file(name, header_bytes):
    content = gzip.decompress((DATASET_DIRECTORY / name).read_bytes())
    return np.frombuffer(content, np.uint8, offset=header_bytes)


def read_split(split_name):
    images = read_idx_file(f"{split_name}-images-idx3-ubyte.gz", header_bytes=16)
    labels = read_idx_file(f"{split_name}-labels-idx1-ubyte.gz", header_bytes=8)
    return images.reshape(-1, 28, 28), labels


def test_784_128_10_network_reaches_87_percent_test_accuracy(client):
    train_images, train_labels = read_split("train")
    test_images, test_labels = read_split("t10k")
    dataset = client.upload_dataset(encode_npz(x=train_images, y=train_labels), "fashion.npz")
    job = client.submit_job(
        {
            "dataset": dataset["id"],
            "task": "multiclass",
            "model": {"hidden": [128]},
            "optimizer": "adam",
            "epochs": EPOCH_COUNT,
            "seed": 0,
        }
    )

    *events, end_event = client.stream_events(f"/v1/jobs/{job['id']}/events")

    assert get_streamed_epochs(events) == list(range(1, EPOCH_COUNT + 1))
    model_path = f"/v1/models/{end_event.data['result']['model_id']}"
    assert assert_success(client.get(model_path))["layers"] == [784, 128, 10]
    files = {"file": ("test.npz", encode_npz(x=test_images))}
    predictions = assert_success(client.post(f"{model_path}/predict", files=files))["predictions"]
    assert np.mean(predictions == test_labels) >= 0.87
