"""`GET /v1/advice`."""

import pytest

from benchmarks.harness.client import assert_success
from tests.support.problems import assert_error


@pytest.mark.parametrize(
    ("query", "output", "loss", "metric"),
    [
        ("task=regression", "linear", "mse", "mae"),
        ("task=regression&outliers=true", "linear", "mae", "mae"),
        ("task=regression&labels=counts", "exponential", "poisson", "mae"),
        (
            "task=multiclass&labels=integer",
            "softmax",
            "sparse_categorical_crossentropy",
            "accuracy",
        ),
        ("task=multiclass&labels=one_hot", "softmax", "categorical_crossentropy", "accuracy"),
        ("task=binary", "sigmoid", "binary_crossentropy", "accuracy"),
        ("task=multilabel", "sigmoid", "binary_crossentropy", "accuracy"),
    ],
)
def test_advice_recommends_output_loss_and_metric(api_client, query, output, loss, metric):
    advice = assert_success(api_client.get(f"/v1/advice?{query}"))
    assert (advice["output_activation"], advice["loss"], advice["metric"]) == (output, loss, metric)
    assert {"output_activation": output, "loss": loss, "caution": None} in advice["pairs"]
    assert metric in advice["metrics"]
    assert advice["reason"]
    assert "adam" in advice["optimizers"]


@pytest.mark.parametrize(
    ("query", "code", "fragments"),
    [
        ("task=ranking", "invalid_request", ["'multiclass'"]),
        ("task=regression&labels=one_hot", "wrong_labels", ["'one_hot'", "'regression'"]),
        ("task=regression&outlier=true", "unknown_field", ["'outliers'"]),
    ],
)
def test_invalid_query_is_rejected(api_client, query, code, fragments):
    assert_error(api_client.get(f"/v1/advice?{query}"), code, fragments)
