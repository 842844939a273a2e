"""Fuzzes the loss route against a reference implementation in decimal arithmetic."""

import json
import re
from decimal import Decimal, localcontext

import numpy as np
import pytest
from pydantic import TypeAdapter

from app.core.losses import LOSSES
from app.core.metrics import METRICS
from app.learning.scoring import LossReport

EPSILON = Decimal("1e-7")
EXTREME_VALUES = [0, 1, -1, 0.5, 2, 1e-7, 1e-300, 5e-324, 1 - 1e-16, 1e30, 1e160, -1e160, 1.7e308]
INVALID_VALUES = [None, "a", True, [], [[1]], {}, float("nan"), float("inf")]
OPTION_VALUES = {
    "reduction": ["sum"],
    "include": [["per_sample", "gradient"]],
    "metrics": [[name] for name in [*METRICS, "confusion_matrix", "calibration", "thresholds"]],
    "costs": [{"false_alarm": 1, "miss": 1e30}],
    "worst": [0, 1000, -1],
}
FIELD_NAME_PATTERN = re.compile(r"y_true|y_pred|sample_weight|group_by|metrics|worst")
REPORT_ADAPTER = TypeAdapter(LossReport)

# Functions of one label y and one prediction p, with the default parameters.
ELEMENTWISE_LOSSES = {
    "mse": lambda y, p: (y - p) ** 2,
    "mae": lambda y, p: abs(y - p),
    "huber": lambda y, p: (y - p) ** 2 / 2 if abs(y - p) < 1 else abs(y - p) - Decimal("0.5"),
    "log_cosh": lambda y, p: abs(y - p) + ((1 + (-2 * abs(y - p)).exp()) / 2).ln(),
    "mape": lambda y, p: 100 * abs(y - p) / max(abs(y), EPSILON),
    "msle": lambda y, p: ((1 + max(y, EPSILON)) / (1 + max(p, EPSILON))).ln() ** 2,
    "quantile": lambda y, p: abs(y - p) / 2,
    "poisson": lambda y, p: p - y * (p + EPSILON).ln(),
    "tweedie": lambda y, p: 4 * (y.sqrt() - p.sqrt()) ** 2 / p.sqrt(),
    "binary_crossentropy": lambda y, p: -y * p.ln() - (1 - y) * (1 - p).ln(),
    "binary_focal_crossentropy": lambda y, p: (
        (y + p - 2 * y * p) ** 2 * ELEMENTWISE_LOSSES["binary_crossentropy"](y, p)
    ),
    "categorical_crossentropy": lambda y, p: -y * p.ln(),
    "sparse_categorical_crossentropy": lambda y, p: -y * p.ln(),
    "categorical_focal_crossentropy": lambda y, p: -y * p.ln() * (1 - p) ** 2 / 4,
    "kl_divergence": lambda y, p: max(y, EPSILON) * (max(y, EPSILON) / p).ln(),
    "hinge": lambda y, p: max(1 - (p if y > 0 else -p), Decimal(0)),
    "squared_hinge": lambda y, p: ELEMENTWISE_LOSSES["hinge"](y, p) ** 2,
}


def compute_dot_product(left, right):
    return sum(a * b for a, b in zip(left, right, strict=True))


def compute_clipped_norm(vector):
    return max(compute_dot_product(vector, vector).sqrt(), EPSILON)


def compute_row_loss(name, y_true, y_pred):
    if len(y_true) < len(y_pred):
        y_true = [Decimal(y_true[0] == index) for index in range(len(y_pred))]
    squared_distance = sum((y - p) ** 2 for y, p in zip(y_true, y_pred, strict=True))
    if name == "euclidean_distance":
        return squared_distance.sqrt()
    if name == "quadratic_cost":
        return squared_distance / 2
    if name == "cosine_similarity":
        dot_product = compute_dot_product(y_true, y_pred)
        return -dot_product / compute_clipped_norm(y_true) / compute_clipped_norm(y_pred)
    if "categorical" in name:
        y_pred = [p / sum(y_pred) for p in y_pred]
    if LOSSES[name].predictions.high == 1:
        y_pred = [min(max(p, EPSILON), 1 - EPSILON) for p in y_pred]
    total = sum(ELEMENTWISE_LOSSES[name](y, p) for y, p in zip(y_true, y_pred, strict=True))
    return total if LOSSES[name].output == "softmax" else total / len(y_pred)


def compute_reference_loss(name, body):
    """Compute the loss of a request in decimal arithmetic, which does not overflow."""
    with localcontext(prec=40):
        row_losses = [
            compute_row_loss(name, list(map(Decimal, y_true)), list(map(Decimal, y_pred)))
            for y_true, y_pred in zip(body["y_true"], body["y_pred"], strict=True)
        ]
        weights = [Decimal(row[0]) for row in body.get("sample_weight", [[1]] * len(row_losses))]
        total = compute_dot_product(weights, row_losses)
        return float(total if body.get("reduction") == "sum" else total / sum(weights))


def generate_body(rng, loss):
    """Generate a valid request, then mutate some values, row lengths and options."""

    def choose_item(items):
        return items[rng.integers(len(items))]

    def choose_row():
        return choose_item(choose_item(list(body.values())))

    row_count, column_count = choose_item([1, 2, 6]), choose_item([1, 2, 2, 3, 3, 9])
    if column_count > 1:
        y_pred = rng.dirichlet(np.ones(column_count), row_count)
    else:
        y_pred = rng.random((row_count, 1))
    y_true = {
        "numbers": rng.poisson(2, y_pred.shape),
        "binary": rng.integers(0, 2, y_pred.shape),
        "one_hot": np.eye(column_count)[rng.integers(0, column_count, row_count)],
    }.get(loss.labels, rng.integers(0, column_count, (row_count, 1)))
    body = {"y_true": y_true.tolist(), "y_pred": y_pred.tolist()}
    for name in ("sample_weight", "group_by"):
        if rng.random() < 0.3:
            body[name] = rng.integers(0, 3, (row_count, 1)).tolist()

    for _ in range(choose_item([0, 1, 1, 3])):
        row = choose_row()
        value = choose_item(INVALID_VALUES if rng.random() < 0.1 else EXTREME_VALUES)
        row[rng.integers(len(row))] = value
    if rng.random() < 0.05:
        choose_row().append(0)
    for name, values in OPTION_VALUES.items():
        if rng.random() < 0.15:
            body[name] = choose_item(values)
    return body


@pytest.mark.parametrize("name", LOSSES)
def test_random_body_gives_reference_loss_or_error_with_field_name(api_client, name):
    rng, success_count = np.random.default_rng(0), 0
    for _ in range(80):
        body = generate_body(rng, LOSSES[name])
        response = api_client.post(f"/v1/losses/{name}", content=json.dumps(body))
        if response.status_code == 422:
            assert FIELD_NAME_PATTERN.search(response.json()["detail"]), body
            continue
        assert response.status_code == 200, body
        report = response.json()
        REPORT_ADAPTER.validate_python(report)  # Rejects null, which is how NaN is serialized.
        expected = compute_reference_loss(name, body)
        assert report["value"] == pytest.approx(expected, rel=1e-8, abs=1e-12), body
        success_count += 1
    assert success_count >= 10
