"""Explanations against exact Shapley values, for every column type and every kind of output."""

import csv
import io
import json
import weakref
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from pydantic import TypeAdapter

from app.api.responses import encode_json
from app.exceptions import InvalidInputError, LimitExceededError
from app.learning.explanation import limits
from app.learning.explanation.approximate_background import approximate_background
from app.learning.explanation.explain import ExplanationRequest, explain_table
from app.learning.model.prediction import Predictions
from app.tables.readers.json_rows.reader import read_json_arrays, read_json_rows
from tests.support.fitting import SMALL_JOB, train_job
from tests.support.shapley import compute_exact_values

X = np.random.default_rng(0).normal(size=(300, 9))
QUANTILE_LOSS = {"name": "quantile", "params": {"quantile": [0.9, 0.5, 0.1]}}
CROSSING_QUANTILES = {"loss": QUANTILE_LOSS, "epochs": 1, "model": {"hidden": [16], "members": 2}}
TARGETS = {
    "binary": (X[:, 0] * X[:, 1] > 0, {}),
    "hinge": (X[:, 0] > 0, {"loss": "squared_hinge"}),
    "poisson": (np.exp(X[:, 0]).round(), {"loss": "poisson"}),
    "multiclass": (np.array([*"abc"])[X[:, :3].argmax(axis=1)], {}),
    "multilabel": (X[:, :3] > 0, {}),
    "targets": (X[:, :2] * [1, 10], {}),
    "quantiles": (X[:, 0] + X[:, 8], CROSSING_QUANTILES),
    "linear": (X[:, 0], {"model": {"hidden": []}, "features": "raw"}),
    "panels": (
        X[:, 0] * X[:, 1] > X[:, 2],
        {"model": {"hidden": [136], "members": 2}, "epochs": 5},
    ),
}


@cache
def train_on_arrays(name, column_count=3):
    y, fields = TARGETS[name]
    data = {"x": X[:, :column_count].tolist(), "y": y.tolist()}
    return train_job({"data": data, "seed": 0, **SMALL_JOB, **fields}).model


def explain(model, table, column_count=100, output=None, thread_count=1):
    """Return the JSON that a client receives, after validating it against `Predictions`."""
    request = ExplanationRequest(column_count, output)
    batch = explain_table(model, table, request, thread_count=thread_count)
    response = json.loads(encode_json(batch.build_response("model_1")))
    TypeAdapter(Predictions).validate_python(response)
    return response


def read_rows(model, rows):
    return read_json_rows(rows, model.features.table_format)


def get_contributions(explanation):
    return {item["column"]: item["contribution"] for item in explanation["columns"]}


def sum_parts(explanation):
    contributions = get_contributions(explanation).values()
    return explanation["base_value"] + sum(contributions) + explanation["remainder"]


@pytest.mark.parametrize("has_background", [True, False])
@pytest.mark.parametrize(
    "changes", [{}, {"carrier": "unseen", "ordered": None, "gift": None, "review": None}]
)
def test_every_column_type_gets_its_exact_shapley_value(
    mixed_model, mixed_rows, changes, has_background
):
    model = mixed_model if has_background else replace(mixed_model, background=None)
    row = mixed_rows[0] | changes
    table = read_rows(model, [row])
    response = explain(model, table)
    [explanation] = response["explanations"]
    background = model.background if has_background else approximate_background(model.features)
    base_value, expected = compute_exact_values(model, background, table)
    assert explanation["base_value"] == pytest.approx(base_value, abs=1e-4)
    assert get_contributions(explanation) == pytest.approx(expected, abs=1e-4)
    values = {item["column"]: item["value"] for item in explanation["columns"]}
    assert values == {name: row[name] for name in expected}
    warning_codes = [warning["code"] for warning in response["warnings"]]
    assert ("approximate_background" in warning_codes) != has_background


@pytest.mark.parametrize(
    ("name", "output", "expected_output", "output_index"),
    [
        ("binary", None, None, 0),
        ("hinge", None, None, 0),
        ("poisson", None, None, 0),
        ("linear", None, None, 0),
        ("multiclass", None, "c", 2),
        ("multiclass", "a", "a", 0),
        ("multilabel", None, "y_3", 2),
        ("targets", None, "y_1", 0),
        ("targets", "y_2", "y_2", 1),
        ("quantiles", None, 0.5, 1),
        ("quantiles", "0.1", 0.1, 2),
    ],
)
def test_selected_output_is_explained_exactly(name, output, expected_output, output_index):
    model, table = train_on_arrays(name), read_json_arrays([[-0.5, -1, 1.5]])
    response = explain(model, table, output=output)
    [explanation] = response["explanations"]
    assert explanation.get("output") == expected_output
    _, expected = compute_exact_values(model, model.background, table, output_index)
    assert get_contributions(explanation) == pytest.approx(expected, abs=1e-4)
    values = np.ravel(response.get("probabilities", response["predictions"]))
    prediction = values[1 if model.target.task == "binary" else output_index]
    assert sum_parts(explanation) == pytest.approx(prediction, abs=1e-12)


def test_sampled_contributions_are_close_to_exact_values():
    model = train_on_arrays("panels", 8)
    for row in X[:2, :8]:
        table = read_json_arrays([row.tolist()])
        [explanation] = explain(model, table)["explanations"]
        base_value, expected = compute_exact_values(model, model.background, table)
        assert get_contributions(explanation) == pytest.approx(expected, abs=0.01)  # probability
        assert explanation["base_value"] == pytest.approx(base_value, abs=1e-6)
        assert explanation["remainder"] == pytest.approx(0, abs=1e-6)


def test_sampling_is_exact_for_linear_model_with_values_equal_to_background():
    model = train_on_arrays("linear", 9)
    row = model.background.dense[0]  # raw features
    [explanation] = explain(model, read_json_arrays([row.tolist()]))["explanations"]
    weights = np.mean([layers[0].kernel[:, 0] for layers in model.network.members], axis=0)
    expected = model.network.output_scale * weights * (row - model.background.dense.mean(axis=0))
    expected = dict(zip(model.features.required_columns, expected, strict=True))
    assert get_contributions(explanation) == pytest.approx(expected, abs=1e-5)


def test_remainder_is_total_of_omitted_columns(mixed_model, mixed_rows):
    table = read_rows(mixed_model, mixed_rows[:1])
    [full], [top] = (explain(mixed_model, table, count)["explanations"] for count in (100, 2))
    contributions = list(get_contributions(full).values())
    assert contributions == sorted(contributions, key=abs, reverse=True)
    assert top["columns"] == full["columns"][:2]
    assert top["remainder"] == pytest.approx(sum(contributions[2:]), abs=1e-4)


def test_explanation_is_independent_of_other_rows_and_threads(mixed_model, mixed_rows):
    rows = [*mixed_rows[:19], mixed_rows[19] | {"ordered": "2024-05-01T10:30:00", "amount": 100}]
    wide_model = train_on_arrays("binary", 9)
    for model, table in (
        (mixed_model, read_rows(mixed_model, rows)),
        (wide_model, read_json_arrays(X[:20])),
    ):
        together = explain(model, table, thread_count=2)["explanations"]
        for index in (0, 11, 19):
            [alone] = explain(model, table.take(np.array([index])))["explanations"]
            assert repr(alone) == repr(together[index])


def test_csv_has_one_row_per_input_row_and_no_formulas(mixed_model, mixed_rows):
    rows = [mixed_rows[1] | {"review": "=1+1", "noise": -1e-7}, mixed_rows[2]]
    table = replace(read_rows(mixed_model, rows), input_indices=np.array([0, 2]))
    batch = explain_table(mixed_model, table, ExplanationRequest(6))
    first, blank, _ = csv.DictReader(io.StringIO(batch.to_csv().decode("utf-8-sig")))
    assert set(blank.values()) == {""}
    assert batch.build_response("model_1")["explanations"][1] is None
    values = {first[f"column_{rank}"]: first[f"value_{rank}"] for rank in range(1, 7)}
    assert (values["review"], values["noise"]) == ("'=1+1", "-0.0000001")
    parts = ["base_value", "remainder", *(f"contribution_{rank}" for rank in range(1, 7))]
    assert sum(float(first[name]) for name in parts) == pytest.approx(float(first["prediction"]))


def test_unknown_output_is_rejected_with_valid_outputs():
    with pytest.raises(InvalidInputError, match="'a', 'b'") as error:
        explain(train_on_arrays("multiclass"), read_json_arrays(X[:1, :3]), output="z")
    assert error.value.code == "unknown_output"


def test_rows_above_limit_are_rejected_with_maximum_row_count():
    table = read_json_arrays(np.zeros((limits.MAX_EXPLAINED_ROWS + 1, 3)))
    with pytest.raises(LimitExceededError, match="10,000 rows") as error:
        explain(train_on_arrays("binary"), table)
    assert error.value.code == "too_many_explanations"


def test_row_limit_is_lower_for_larger_model(monkeypatch):
    monkeypatch.setattr(limits, "_MAX_COST", 10**7)
    table = read_json_arrays(X[:5, :8])
    assert len(explain(train_on_arrays("linear", 8), table)["explanations"]) == 5
    with pytest.raises(LimitExceededError):
        explain(train_on_arrays("panels", 8), table)


def test_sampling_sorts_quantiles_after_averaging_members():
    model = train_on_arrays("quantiles", 9)
    for explanation in explain(model, read_json_arrays(X[:10]))["explanations"]:
        assert explanation["remainder"] == pytest.approx(0, abs=1e-5)


def test_cached_explainer_does_not_keep_model_in_memory():
    model = replace(train_on_arrays("binary"))
    explain(model, read_json_arrays(X[:1, :3]))
    reference = weakref.ref(model)
    del model
    assert reference() is None
