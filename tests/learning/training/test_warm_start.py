"""Training jobs that continue from a model with `start_from`."""

import numpy as np
import pytest

from app.core.arrays import NetworkInputs
from app.exceptions import InvalidInputError
from app.learning.evaluation.evaluate import EvaluationOptions, compute_evaluation
from app.learning.evaluation.evaluation_set import load_validation_set
from app.learning.model.fingerprints import hash_rows
from app.learning.model.model import Model
from tests.support.fitting import (
    SMALL_JOB,
    build_orders_request,
    generate_order_rows,
    preview_job,
    train_job,
)


def build_warm_start_request(rows, **overrides):
    return {"data": {"rows": rows}, "start_from": "model_1", **overrides}


def continue_training(start_model, rows):
    """Return the new model after a serialization round trip, and its validation rows' ids."""
    job = train_job(build_warm_start_request(rows), start_model=start_model)
    model = Model.from_bytes(job.model.to_bytes())
    validation_set = load_validation_set(model, job.job_inputs)
    evaluation = compute_evaluation("model", model, validation_set, EvaluationOptions())
    assert evaluation["value"] == pytest.approx(job.result.loss)
    return model, {rows[index]["order_id"] for index in validation_set.row_indices}


def test_warm_start_inherits_split_and_hyperparameters():
    first = train_job(build_orders_request("days", **SMALL_JOB | {"optimizer": "sgd", "epochs": 2}))
    request = build_warm_start_request(generate_order_rows(), epochs=10)
    second = train_job(request, start_model=first.model)
    assert second.outcome.spec.optimizer == first.outcome.spec.optimizer
    assert second.result.baseline == first.result.baseline
    assert second.curve["loss"][0] < first.curve["loss"][-1]
    assert second.result.loss < first.result.loss
    assert not preview_job(request, start_model=first.model).warnings


@pytest.mark.parametrize("validation", [{"fraction": 0.2}, {"folds": 2}])
def test_warm_start_validates_only_on_rows_never_trained_on(validation):
    old_rows, new_rows = generate_order_rows(), generate_order_rows(100, seed=3)
    request = build_orders_request("days", **SMALL_JOB | {"epochs": 1}, validation=validation)
    first_model = train_job(request).model
    second_model, old_validation_ids = continue_training(first_model, old_rows)
    untrained_ids = {row["order_id"] for row in new_rows}
    if "fraction" in validation:  # with folds, some member has trained on every old row
        untrained_ids |= old_validation_ids

    third_model, validation_ids = continue_training(second_model, new_rows + old_rows)
    assert validation_ids <= untrained_ids
    assert len(validation_ids) >= 0.2 * len(untrained_ids)
    _, next_validation_ids = continue_training(third_model, new_rows + old_rows)
    assert next_validation_ids == validation_ids

    preview = preview_job(build_warm_start_request(old_rows, seed=5), start_model=first_model)
    expected_codes = ["validation_seen"] if "folds" in validation else []
    assert [warning.code for warning in preview.warnings] == expected_codes


def test_row_hashes_rarely_collide_and_match_stored_values():
    bit_patterns = (np.arange(2**16)[:, None] >> np.arange(16)) & 1
    hashes = hash_rows(NetworkInputs(bit_patterns.astype(np.float32)))
    assert len(set(hashes)) > 2**16 - 5
    assert hashes[[1, 999]].tolist() == [243515222, 689263560]


@pytest.fixture(scope="module")
def classifier():
    return train_job(build_orders_request("kind", **SMALL_JOB, class_weight={"b": 2})).model


@pytest.fixture
def request_without_first_class():
    rows = [row for row in generate_order_rows(100, seed=2) if row["kind"] != "a"]
    return build_warm_start_request(rows, learning_rate=0.001)


def test_warm_start_retains_class_absent_from_new_rows(classifier, request_without_first_class):
    model = train_job(request_without_first_class, start_model=classifier).model
    assert model.target.classes == ["a", "b", "c", "d"]
    assert model.features == classifier.features
    assert model.spec.class_weight == {"b": 2}


def test_null_clears_inherited_class_weight(classifier, request_without_first_class):
    request = request_without_first_class | {"class_weight": None}
    assert preview_job(request, start_model=classifier).spec.class_weight is None


@pytest.mark.parametrize(
    ("field", "value"), [("model", {"hidden": [3]}), ("features", "standard"), ("target", "days")]
)
def test_warm_start_rejects_structural_change(
    classifier, request_without_first_class, field, value
):
    with pytest.raises(InvalidInputError) as error:
        preview_job(request_without_first_class | {field: value}, start_model=classifier)
    assert error.value.code == "conflicting_fields"
    assert field in error.value.detail
