"""Predictions for each kind of target."""

import json

import numpy as np
import pytest
from pydantic import TypeAdapter

from app.api.responses import encode_json
from app.config import get_settings
from app.exceptions import InvalidInputError, LimitExceededError
from app.learning.model.model import Model
from app.learning.model.prediction import Predictions, predict_table
from app.tables.readers.json_rows.reader import read_json_arrays, read_json_rows
from tests.support.fitting import SMALL_JOB, build_orders_request, generate_order_rows, train_job

X = np.random.default_rng(0).normal(size=(300, 3))
UNAMBIGUOUS_ROWS = [[2, -2, -2], [-2, 2, -2], [-2, 2, 4]]
TAG_LISTS = np.array([";".join(["z", *np.array([*"abc"])[mask]]) for mask in X > 0])


def train_on_arrays(y, **fields):
    body = {"data": {"x": X.tolist(), "y": y.tolist()}, "seed": 0, **SMALL_JOB, **fields}
    return train_job(body).model


def serialize_response(batch):
    """Return the JSON that a client receives, after validating it against `Predictions`."""
    response = json.loads(encode_json(batch.build_response("model_1")))
    TypeAdapter(Predictions).validate_python(response)
    return response


@pytest.mark.parametrize(
    ("y", "fields", "expected", "csv_header"),
    [
        (X[:, 0] > 0, {}, [True, False, False], "prediction,probability_False,probability_True"),
        (
            X[:, 0] > 0,
            {"positive_class": False},
            [True, False, False],
            "prediction,probability_True",
        ),
        (X.argmax(axis=1) * 10, {"task": "multiclass"}, [0, 10, 20], "prediction,probability_0,"),
        (np.eye(3)[X.argmax(axis=1)], {}, [0, 1, 2], "prediction,probability_0,probability_1"),
        (X > 0, {}, [[1, 0, 0], [0, 1, 0], [0, 1, 1]], "prediction_y_1,prediction_y_2"),
        (
            TAG_LISTS,
            {"task": "multilabel"},
            [["a", "z"], ["b", "z"], ["b", "c", "z"]],
            "prediction_a,prediction_b",
        ),
    ],
    ids=["binary", "positive class", "numbered classes", "one-hot", "multilabel", "tags"],
)
def test_predicted_classes_keep_training_representation(y, fields, expected, csv_header):
    model = Model.from_bytes(train_on_arrays(y, **fields).to_bytes())
    batch = predict_table(model, read_json_arrays(UNAMBIGUOUS_ROWS))
    response = serialize_response(batch)
    assert repr(response["predictions"]) == repr(expected)  # repr distinguishes True, 1 and 1.0
    assert np.shape(response["probabilities"]) == (3, len(response["classes"]))
    assert batch.to_csv().decode("utf-8-sig").startswith(csv_header)


def test_multiple_targets_keep_their_units_in_one_array():
    y = X[:, :2] * [1, 1000] + [0, 5000]
    batch = predict_table(train_on_arrays(y, epochs=60), read_json_arrays(X))
    predictions = batch.build_response("model_1")["predictions"]
    assert isinstance(predictions, np.ndarray)
    assert (np.abs(predictions - y).mean(axis=0) < [1, 150]).all()


QUANTILE_LOSS = {"name": "quantile", "params": {"quantile": [0.9, 0.1, 0.5]}}


def test_quantile_interval_has_nominal_coverage():
    body = build_orders_request("days", generate_order_rows(1500), **SMALL_JOB, loss=QUANTILE_LOSS)
    assert train_job(body).result.metrics["coverage"] == pytest.approx(0.8, abs=0.12)


def test_quantiles_of_undertrained_model_do_not_cross():
    body = build_orders_request("days", loss=QUANTILE_LOSS, model={"hidden": [4]}, epochs=1)
    table = read_json_rows(generate_order_rows(seed=1))
    response = serialize_response(predict_table(train_job(body).model, table))
    assert response["quantiles"] == [0.9, 0.1, 0.5]
    upper, lower, median = np.transpose(response["predictions"])
    assert ((lower <= median) & (median <= upper)).all()


def test_overflowing_prediction_is_rejected_with_row_number():
    body = {"data": {"x": [1, 2, 3], "y": [1, 3, 9]}, "loss": "poisson", "features": "raw"}
    model = train_job(body | SMALL_JOB | {"model": {"hidden": []}, "epochs": 300, "seed": 0}).model
    with pytest.raises(InvalidInputError, match=r"\brow 2\b") as error:
        predict_table(model, read_json_arrays([1, 1e30]))
    assert error.value.code == "out_of_range"


def test_predictions_above_memory_limit_are_rejected_with_maximum_row_count(monkeypatch):
    model = train_job(build_orders_request("returned", **SMALL_JOB | {"epochs": 1})).model
    monkeypatch.setattr(get_settings(), "max_job_bytes", 1000)
    with pytest.raises(LimitExceededError, match=r"\b20 rows") as error:
        predict_table(model, read_json_rows(generate_order_rows(21)))
    assert error.value.code == "too_many_predictions"
