"""Row mapping and class weights in loss reports. The route tests cover the loss values."""

import numpy as np
import pytest

from app.exceptions import InvalidInputError
from app.learning.scoring import (
    LossInputs,
    LossOptions,
    RowMapping,
    build_loss_report,
    score_predictions,
)
from app.learning.scoring.validation import validate_inputs
from tests.support.fitting import build_orders_request, preview_job

BINARY_INPUTS = LossInputs(y_true=np.array([0.0, 1.0]), y_pred=np.array([0.2, 0.4]))


def test_report_refers_to_input_rows():
    options = LossOptions(include=["per_sample", "gradient"])
    report = build_loss_report(
        validate_inputs("mse", LossInputs(np.zeros(2), np.array([1.0, 3.0])), options),
        options,
        classes=None,
        group_by=None,
        warnings=[],
        row_mapping=RowMapping(np.array([2, 0]), 4),
    )
    assert [(row["index"], row["loss"]) for row in report["worst"]] == [(0, 9), (2, 1)]
    np.testing.assert_array_equal(report["per_sample"], [9, np.nan, 1, np.nan])
    np.testing.assert_array_equal(report["gradient"], [3, np.nan, 1, np.nan])


def test_worst_rows_show_number_for_label_without_class_name():
    options = LossOptions(classes=["a"], metrics=["accuracy"])
    report = score_predictions("quadratic_cost", BINARY_INPUTS, options)
    assert [row["y_true"] for row in report["worst"]] == [1, "a"]


@pytest.mark.parametrize("key", ["1", "true", " 1"])
def test_class_weight_keys_select_positive_class(key):
    report = score_predictions("bce", BINARY_INPUTS, LossOptions(class_weight={key: 3}))
    assert {row["index"]: row["weight"] for row in report["worst"]} == {0: 1, 1: 3}


@pytest.mark.parametrize(
    ("y_true", "loss_name", "code"),
    [([0.0, 1.0], "bce", "unknown_class"), ([0.5, 2.0], "mse", "invalid_weights")],
)
def test_loss_request_rejects_invalid_class_weight(y_true, loss_name, code):
    inputs = LossInputs(np.array(y_true), BINARY_INPUTS.y_pred)
    with pytest.raises(InvalidInputError) as error:
        score_predictions(loss_name, inputs, LossOptions(class_weight={"z": 2}))
    assert error.value.code == code


@pytest.mark.parametrize(
    ("target", "class_weight", "code"),
    [
        ("kind", {"z": 2}, "unknown_class"),
        ("kind", {"a": 2, "A": 3}, "invalid_weight"),
        ("days", {"z": 2}, "invalid_weight"),
    ],
)
def test_job_rejects_invalid_class_weight(target, class_weight, code):
    with pytest.raises(InvalidInputError) as error:
        preview_job(build_orders_request(target, class_weight=class_weight))
    assert error.value.code == code
