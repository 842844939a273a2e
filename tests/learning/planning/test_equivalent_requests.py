"""Requests that differ only in case, Unicode normal form or order give the same results."""

import unicodedata

import numpy as np
import pytest

from app.exceptions import InvalidInputError
from app.learning.evaluation.evaluate import EvaluationOptions, compute_evaluation
from app.learning.evaluation.evaluation_set import build_evaluation_set
from app.learning.evaluation.importance import ImportanceOptions, measure_importance
from app.learning.planning.prepared_data import prepare_data
from app.learning.scoring import EncodedLabels, LossInputs, LossOptions
from app.learning.scoring.request import score_predictions
from app.learning.scoring.validation import validate_inputs
from app.tables.readers.json_rows.reader import read_json_arrays, read_json_rows
from tests.support.fitting import (
    SMALL_JOB,
    build_orders_request,
    generate_order_rows,
    load_job_inputs,
    preview_job,
    train_job,
)

NFC, NFD = (unicodedata.normalize(form, "León") for form in ("NFC", "NFD"))
ROWS = [
    {"weight": 1.0 + index % 7, "size": index / 7, "y": index % 5 + index / 9}
    for index in range(60)
]
WEIGHTS = [row["weight"] for row in ROWS]


@pytest.fixture(scope="module")
def weighted_model():
    body = {"data": {"rows": ROWS}, "target": "Y", "sample_weight": "Weight", "seed": 1}
    return train_job(body | SMALL_JOB | {"epochs": 1}).model


@pytest.fixture(scope="module")
def days_model():
    return train_job(build_orders_request("days", **SMALL_JOB | {"epochs": 1})).model


def test_group_labels_are_normalized_like_table_cells():
    group_by = EncodedLabels(np.arange(3), [NFC, NFD, f" {NFC}"])
    inputs = LossInputs(np.array([1.0, 3.0, 5.0]), np.zeros(3), group_by=group_by)
    [group] = score_predictions("mae", inputs, LossOptions())["groups"]
    assert (group["group"], group["n"], group["value"], group["share"]) == (NFC, 3, 3.0, 1.0)


@pytest.mark.parametrize(("label", "key"), [(NFC, NFD), (NFD, NFC), (NFD, NFD)])
def test_loss_classes_and_class_weights_match_in_any_normal_form(label, key):
    loss_inputs = LossInputs(EncodedLabels(np.arange(2), ["Lugo", label]), np.array([0.2, 0.7]))
    options = LossOptions(classes=["Lugo", key], class_weight={key: 3})
    assert validate_inputs("binary_crossentropy", loss_inputs, options).weights.tolist() == [1, 3]


def test_job_class_weights_match_in_any_normal_form():
    rows = [{"size": index / 7, "city": [NFC, "Lugo"][index % 2]} for index in range(40)]
    body = {"data": {"rows": rows}, "target": "city", "class_weight": {NFD: 3}}
    assert prepare_data(*load_job_inputs(body)).labels.weights.tolist() == [3, 1] * 20
    with pytest.raises(InvalidInputError) as error:
        prepare_data(*load_job_inputs(body | {"class_weight": {NFD: 3, NFC: 2}}))
    assert error.value.code == "invalid_weight"


@pytest.mark.parametrize("name", ["weight", "Weight", "WEIGHT"])
def test_evaluation_matches_weight_column_ignoring_case(weighted_model, name):
    rows = [{name: row["weight"], "size": row["size"], "y": row["y"]} for row in ROWS]
    table = read_json_rows(rows, weighted_model.labelled_table_format)
    assert build_evaluation_set(weighted_model, table).labels.weights.tolist() == WEIGHTS


def test_array_rows_are_weighted_and_grouped_by_position(weighted_model):
    x = np.array([list(row.values()) for row in ROWS])
    evaluation_set = build_evaluation_set(weighted_model, read_json_arrays(x, x[:, 2]))
    assert evaluation_set.labels.weights.tolist() == WEIGHTS
    report = compute_evaluation(
        "model", weighted_model, evaluation_set, EvaluationOptions(group_by="Weight")
    )
    assert {group["group"] for group in report["groups"]} == set(WEIGHTS)
    unweighted_table = read_json_arrays(x[:, 1:2], x[:, 2])
    assert build_evaluation_set(weighted_model, unweighted_table).labels.weights is None


def test_importance_matches_column_names_ignoring_case(days_model):
    evaluation_set = build_evaluation_set(days_model, read_json_rows(generate_order_rows(30)))
    options = ImportanceOptions(columns=["Amount", "amount"], repeats=1)
    [column] = measure_importance("model", days_model, evaluation_set, options).columns
    assert column.column == "amount"


@pytest.mark.parametrize(
    "changes",
    [
        {"target": ["days"]},
        {"target": "Days"},
        {"ignore": ["returned", "kind"]},
        {"ignore": ["Returned", "KIND", "kind"]},
        {"model": {"activation": "ReLU"}},
    ],
)
def test_start_from_accepts_equivalent_field(days_model, changes):
    body = build_orders_request("days", start_from="model")
    expected = preview_job(body, start_model=days_model).spec
    assert preview_job(body | changes, start_model=days_model).spec == expected


@pytest.mark.parametrize("changes", [{"target": ["days", "noise"]}, {"ignore": ["kind"]}])
def test_start_from_rejects_changed_field(days_model, changes):
    body = build_orders_request("days", start_from="model")
    with pytest.raises(InvalidInputError) as error:
        preview_job(body | changes, start_model=days_model)
    assert error.value.code == "conflicting_fields"
