"""Validation splits and fitted features."""

import numpy as np
import pytest

from app.exceptions import InvalidInputError
from app.learning.planning.job_inputs import JobInputs
from app.learning.planning.prepared_data import prepare_data
from app.learning.schemas.request import JobRequest
from tests.support.fitting import build_orders_request, generate_order_rows, load_job_inputs


def prepare_orders(target, rows=None, **fields):
    return prepare_data(*load_job_inputs(build_orders_request(target, rows, **fields)))


def test_validation_split_of_sorted_table_is_stratified():
    rows = sorted(generate_order_rows(), key=lambda row: row["kind"])
    prepared_data = prepare_orders("kind", rows, validation={"fraction": 0.25})
    y = prepared_data.labels.y[:, 0].astype(int)
    validation_counts = np.bincount(y[prepared_data.validation_rows])
    assert np.abs(validation_counts - np.bincount(y) / 4).max() <= 1


def test_table_in_date_order_holds_out_latest_rows():
    dates = np.datetime64("2026-01-01") + np.arange(400)
    rows = [row | {"day": str(day)} for row, day in zip(generate_order_rows(), dates, strict=True)]
    prepared_data = prepare_orders("days", rows)
    assert (prepared_data.choices.validation.by, len(prepared_data.splits)) == ("time", 1)
    assert prepared_data.training_rows.max() < prepared_data.validation_rows.min()


def test_group_split_is_disjoint_and_excludes_group_column():
    rows = generate_order_rows()
    prepared_data = prepare_orders("days", rows, validation={"column": "shop"})
    shops = np.array([row["shop"] for row in rows])
    assert set(shops[prepared_data.training_rows]).isdisjoint(shops[prepared_data.validation_rows])
    assert "shop" not in prepared_data.features.required_columns


def test_features_do_not_depend_on_validation_rows():
    rows, fields = generate_order_rows(), {"validation": {"fraction": 0.3}, "features": "standard"}
    original = prepare_orders("days", rows, **fields)
    for row_index in original.validation_rows:
        rows[row_index] |= {"amount": 1e6, "carrier": "drone"}
    assert prepare_orders("days", rows, **fields).features == original.features


def test_supplied_features_are_not_fitted_again():
    features = prepare_orders("days", generate_order_rows(seed=1)).features
    request, job_inputs = load_job_inputs(build_orders_request("days"))
    assert prepare_data(request, job_inputs).features != features
    assert prepare_data(request, job_inputs, features).features is features


def test_training_dataset_is_rejected_as_validation_dataset():
    _, job_inputs = load_job_inputs(build_orders_request("days"))
    request = JobRequest(dataset="dataset_1", target="days", validation={"dataset": "dataset_1"})
    with pytest.raises(InvalidInputError, match="`validation` has dataset") as error:
        prepare_data(request, JobInputs(job_inputs.table, job_inputs.table))
    assert error.value.code == "conflicting_fields"
