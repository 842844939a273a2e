"""The stored background represents the training rows, contains none of them, and is validated."""

from dataclasses import replace

import numpy as np
import pytest

from app.exceptions import InvalidInputError
from app.learning.explanation.approximate_background import approximate_background
from app.learning.model.model import Model
from app.tables.readers.json_rows.reader import read_json_arrays, read_json_rows
from tests.support.fitting import SMALL_JOB, train_job
from tests.support.shapley import to_dense_matrix


def train_raw_model(x, y):
    body = {"data": {"x": x.tolist(), "y": y.tolist()}, "features": "raw", "seed": 0}
    return train_job(body | SMALL_JOB).model


def test_base_value_is_mean_prediction_for_correlated_columns():
    rng = np.random.default_rng(0)
    x = rng.lognormal(sigma=0.5, size=(1000, 1)) + 0.05 * rng.normal(size=(1000, 3))
    model = train_raw_model(x, x.prod(axis=1))  # independent columns would halve the mean
    predictions = model.compute_outputs(model.features.transform(read_json_arrays(x))[0])
    base_value = model.compute_outputs(model.background).mean()
    assert base_value == pytest.approx(predictions.mean(), rel=0.08)


@pytest.mark.parametrize("row_count", [12, 60, 400])
def test_background_contains_no_training_row(row_count):
    x = np.random.default_rng(0).normal(size=(row_count, 6)).astype(np.float32)
    background = train_raw_model(x, x[:, 0]).background.dense
    shared_cell_counts = (background[:, None] == x).sum(axis=2)
    assert shared_cell_counts.max() <= 4


def test_background_has_marginals_of_training_rows_but_no_text_of_theirs(mixed_model, mixed_rows):
    features = mixed_model.features
    inputs, _ = features.transform(read_json_rows(mixed_rows, features.table_format))
    training, background = to_dense_matrix(inputs), to_dense_matrix(mixed_model.background)
    source_columns = np.array(features.get_source_columns())
    is_compared = np.isin(source_columns, ["amount", "noise", "carrier", "gift"])
    assert np.abs(background.mean(axis=0) - training.mean(axis=0))[is_compared].max() < 0.1
    is_text = source_columns == "review"
    norms = np.linalg.norm(background[:, is_text], axis=1).round(5)
    assert set(norms) == {0, 1}  # missing, or normalized
    assert (background[:, is_text] @ training[:, is_text].T).max() < 0.9  # cosine similarity


def test_approximate_background_has_about_the_same_base_value(mixed_model):
    stored, approximate = mixed_model.background, approximate_background(mixed_model.features)
    expected = mixed_model.compute_outputs(stored)
    base_value = mixed_model.compute_outputs(approximate).mean()
    assert base_value == pytest.approx(expected.mean(), abs=0.25 * expected.std())


@pytest.mark.parametrize(
    ("field", "corrupt"),
    [
        ("dense", lambda dense: dense[:, 1:].copy()),
        ("dense", lambda dense: dense * np.float32("nan")),
        ("dense", lambda dense: dense.repeat(10, axis=0)),
        ("indptr", lambda indptr: indptr[::-1].copy()),
        ("indices", lambda indices: indices + 10**6),
        ("indices", lambda indices: indices - 1),
        ("data", lambda data: data[1:]),
    ],
)
def test_invalid_background_in_model_file_is_rejected(mixed_model, field, corrupt):
    background = mixed_model.background
    if field == "dense":
        background = replace(background, dense=corrupt(background.dense))
    else:
        changes = {field: corrupt(getattr(background.sparse, field))}
        background = replace(background, sparse=replace(background.sparse, **changes))
    with pytest.raises(InvalidInputError, match=f"background.{field}") as error:
        Model.from_bytes(replace(mixed_model, background=background).to_bytes())
    assert error.value.code == "invalid_model"
