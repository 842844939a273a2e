"""The defaults, warnings and errors of resolving a job request."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from app.config import get_settings
from app.core.engine.activations import ACTIVATIONS
from app.core.engine.optimizers import OPTIMIZERS
from app.core.engine.schedules import SCHEDULES
from app.core.losses import LOSSES
from app.exceptions import InvalidInputError, LimitExceededError, TalwegError
from app.learning.schemas.request import JobRequest
from tests.support.fitting import build_orders_request, generate_order_rows, preview_job, train_job


def get_warning_codes(preview):
    return {warning.code for warning in preview.warnings}


def resolve_orders_spec(target, rows=None, **fields):
    return preview_job(build_orders_request(target, rows, **fields)).spec


@pytest.mark.parametrize(
    ("target", "task", "output", "loss", "metric"),
    [
        ("days", "regression", "linear", "mse", "mae"),
        ("kind", "multiclass", "softmax", "sparse_categorical_crossentropy", "accuracy"),
        ("returned", "binary", "sigmoid", "binary_crossentropy", "accuracy"),
    ],
)
def test_target_determines_output_loss_and_metric(target, task, output, loss, metric):
    preview = preview_job(build_orders_request(target))
    spec = preview.spec
    assert (spec.task, spec.model.output_activation, spec.loss.name) == (task, output, loss)
    assert spec.metrics == [metric]
    assert preview.reasons.keys() >= {"task", "model", "loss", "optimizer", "validation"}
    assert "seed" not in preview.reasons
    assert get_warning_codes(preview) == {"id_columns"}


def test_spec_builder_sets_every_request_field():
    assert resolve_orders_spec("days").model_fields_set == set(JobRequest.model_fields)


def test_target_outliers_warning_recommends_mae():
    rows = generate_order_rows()
    rows[7]["days"] = rows[90]["days"] = 900
    preview = preview_job(build_orders_request("days", rows))
    assert preview.spec.loss.name == "mse"
    [detail] = [warning.detail for warning in preview.warnings if warning.code == "target_outliers"]
    assert " 2 " in detail
    assert "'mae'" in detail
    spec = resolve_orders_spec("days", rows, loss="mae")
    assert (spec.model.output_activation, spec.metrics) == ("linear", ["mae"])


@pytest.mark.parametrize(
    ("fields", "task"),
    [
        ({}, "regression"),
        ({"loss": "sparse_categorical_crossentropy"}, "multiclass"),
        ({"model": {"output_activation": "softmax"}}, "multiclass"),
        ({"model": {"output_activation": "sigmoid"}, "loss": "quadratic_cost"}, "multiclass"),
    ],
)
def test_integer_targets_are_classes_only_with_classifier_loss_or_output(fields, task):
    data = {"x": [[index] for index in range(30)], "y": [0, 1, 2] * 10}
    preview = preview_job({"data": data, **fields})
    assert preview.spec.task == task
    assert ("few_target_values" in get_warning_codes(preview)) == (task == "regression")


def test_softmax_over_two_classes_has_two_units():
    model = train_job(build_orders_request("returned", loss="cce", epochs=1)).model
    assert (model.target.task, model.network.layer_sizes[-1]) == ("multiclass", 2)


@pytest.mark.parametrize("target", ["returned", "kind"])
@pytest.mark.parametrize("loss", ["mse", "quadratic_cost", "euclidean_distance"])
def test_distance_loss_trains_classifier_with_warning(target, loss):
    body = build_orders_request(
        target, loss=loss, model={"hidden": [8]}, epochs=20, learning_rate=0.03
    )
    warning = preview_job(body).warnings[-1]
    assert warning.code == "slow_pair"
    assert "cross-entropy" in warning.detail.lower()
    result = train_job(body).result
    assert result.loss < result.baseline.value


def test_specified_model_and_optimizer_get_no_preset_values():
    spec = resolve_orders_spec("days", model={"hidden": [8]}, optimizer="adam", epochs=7)
    assert (spec.model.hidden, spec.model.members, spec.model.dropout) == ([8], 1, 0)
    assert spec.optimizer.model_dump() == {
        "name": "adam",
        "learning_rate": 0.001,
        "beta_1": 0.9,
        "beta_2": 0.999,
        "epsilon": 1e-7,
        "lazy_sparse_updates": False,
    }
    assert spec.schedule.model_dump() == {"name": "constant", "warmup_epochs": 0}
    assert (spec.epochs, spec.early_stopping) == (7, None)


def test_constant_schedule_without_epochs_stops_early_unless_disabled():
    assert resolve_orders_spec("days", optimizer="sgd").early_stopping
    assert not resolve_orders_spec("days", optimizer="sgd", early_stopping=None).early_stopping


def test_learning_rate_shorthand_keeps_other_defaults():
    expected = resolve_orders_spec("days").with_learning_rate(0.5)
    assert resolve_orders_spec("days", learning_rate=0.5) == expected


def test_sgd_with_momentum_resolves_to_momentum_optimizer():
    optimizer = resolve_orders_spec("days", optimizer={"name": "SGD", "momentum": 0.5}).optimizer
    assert (optimizer.name, optimizer.momentum, optimizer.learning_rate) == ("momentum", 0.5, 0.01)


@pytest.mark.parametrize(("batch_size", "update_count"), [(32, 1875), (7000, 9), ("full", 1)])
def test_updates_per_epoch_include_partial_batch(batch_size, update_count):
    x = list(range(60_000))
    body = {"data": {"x": x, "y": x}, "batch_size": batch_size, "validation": None}
    assert preview_job(body).updates_per_epoch == update_count


def test_constant_column_is_excluded_unless_features_are_raw():
    data = {"x": [[index, 5] for index in range(30)], "y": list(range(30))}
    assert "constant_columns" in get_warning_codes(preview_job({"data": data}))
    assert np.isfinite(train_job({"data": data, "epochs": 2}).curve["loss"]).all()
    raw_model = train_job({"data": data, "epochs": 1, "features": "raw"}).model
    assert raw_model.network.layer_sizes[0] == 2


def test_too_few_rows_disable_validation_with_warning():
    preview = preview_job({"data": {"x": [[0], [1], [2]], "y": [1.5, 2.5, 4]}})
    assert preview.spec.validation is None
    assert "no_validation" in get_warning_codes(preview)


INITIAL_WEIGHTS = [{"kernel": [[1, 2]], "bias": [0, 0]}]
SOFTMAX_WITH_BCE = {"model": {"output_activation": "softmax"}, "loss": "bce"}
SIGMOID_WITH_CCE = {"model": {"output_activation": "sigmoid"}, "loss": "cce"}
CONFLICT = "conflicting_fields"


@pytest.mark.parametrize(
    ("target", "fields", "code", "pattern"),
    [
        ("kind", SOFTMAX_WITH_BCE, "wrong_pair", "sparse_categorical"),
        ("returned", SOFTMAX_WITH_BCE, "wrong_pair", "sigmoid output"),
        ("kind", SIGMOID_WITH_CCE, "wrong_pair", "softmax output"),
        ("returned", {"loss": "accuracy"}, "metric_as_loss", "`metrics`"),
        ("returned", {"loss": "hinge"}, "loss_does_not_train", "hinge"),
        (
            "days",
            {"loss": {"name": "huber", "params": {"detla": 1}}},
            "unknown_parameter",
            "'delta'",
        ),
        ("noise", {"loss": "poisson"}, "out_of_range", "at least 0"),
        ("days", {"optimizer": "adma"}, "unknown_optimizer", "'adam'"),
        (
            "days",
            {"optimizer": {"name": "adam", "momentum": 0.9}},
            "unknown_parameter",
            "momentum or nesterov",
        ),
        (
            "days",
            {"optimizer": {"learning_rate": 1}, "learning_rate": 2},
            CONFLICT,
            "`optimizer.learning_rate`",
        ),
        ("days", {"schedule": {"name": "cosine", "every": 3}}, "unknown_parameter", "every.*step"),
        ("days", {"schedule": {"warmup_epochs": 5}, "epochs": 3}, CONFLICT, "5.*3 epochs"),
        ("days", {"model": {"activation": "rleu"}}, "unknown_activation", "'relu'"),
        ("days", {"metrics": ["accuracy"]}, "wrong_metric", "accuracy.*regression"),
        ("days", {"costs": {"false_alarm": 1, "miss": 2}}, CONFLICT, "`costs`.*binary"),
        ("days", {"class_weight": "balanced"}, "invalid_weight", "binary or multiclass"),
        ("returned", {"class_weight": {"yse": 2}}, "unknown_class", "'yse'.*'yes'"),
        ("days", {"sample_weight": "noise"}, "invalid_weight", "'noise'.*at least 0"),
        ("days", {"sample_weight": "shop"}, "invalid_weight", r"'shop'.*row 1\b"),
        ("days", {"ignore": ["amonut"]}, "unknown_column", "'amount'"),
        ("days", {"features": "standard", "bins": 4}, CONFLICT, "`bins`"),
        ("days", {"features": "raw"}, "not_a_number", "'order_id'.*'raw'"),
        ("days", {"validation": {"fraction": 0.1, "folds": 3}}, CONFLICT, "`fraction`.*`folds`"),
        ("days", {"validation": {"by": "random", "column": "shop"}}, CONFLICT, "`column`"),
        ("days", {"validation": {"by": "time"}}, "invalid_split", "validation.column"),
        ("days", {"validation": {"folds": 3}, "model": {"members": 2}}, CONFLICT, "members.*2.*3"),
        (
            "days",
            {"model": {"initial_weights": INITIAL_WEIGHTS}, "features": "standard"},
            "shape_mismatch",
            r"\[1, 2\].*\[17, 1\]",
        ),
        ("days", {"dataset": "dataset_1"}, "invalid_source", "both `dataset` and `data`"),
        ("days", {"data": None}, "invalid_source", "neither `dataset` nor `data`"),
        ("days", {"data": {"y": [1]}}, "invalid_source", "`x` and `y`"),
    ],
)
def test_invalid_request_is_rejected_with_code_and_values(target, fields, code, pattern):
    with pytest.raises(InvalidInputError, match=pattern) as error:
        preview_job(build_orders_request(target) | fields)
    assert error.value.code == code


def test_misplaced_field_error_names_parent_object():
    with pytest.raises(ValidationError, match=r"'dropout'.*`model`"):
        JobRequest.model_validate({"dropout": 0.1})


@pytest.mark.parametrize(
    ("limits", "fields", "code"),
    [
        ({}, {"epochs": 1_000_001}, "too_many_epochs"),
        ({}, {"model": {"hidden": [2**31 - 1] * 100}}, "too_many_parameters"),
        ({}, {"model": {"hidden": [3_000_000]}, "features": "standard"}, "job_too_large"),
        ({"max_job_bytes": 10**5}, {}, "job_too_large"),
        ({"max_classes": 3}, {}, "too_many_classes"),
    ],
)
def test_job_above_limit_is_rejected_with_setting_name(monkeypatch, limits, fields, code):
    for name, value in limits.items():
        monkeypatch.setattr(get_settings(), name, value)
    with pytest.raises(LimitExceededError, match="TALWEG_MAX_") as error:
        resolve_orders_spec("kind", **fields)
    assert error.value.code == code


def sample_fields(**strategies):
    """Return a strategy for dicts with any subset of the given keys."""
    return st.fixed_dictionaries({}, optional=strategies)


def sample_value(*values):
    return st.sampled_from(values)


REQUEST_FIELDS = sample_fields(
    task=sample_value("regression", "binary", "multiclass", "multilabel"),
    features=sample_value("standard", "auto"),
    model=sample_fields(
        hidden=sample_value([], [1], [5, 3]),
        activation=sample_value(*ACTIVATIONS),
        dropout=sample_value(0, 0.99),
        members=sample_value(1, 2, 4),
    ),
    loss=sample_value(*LOSSES, {"name": "quantile", "params": {"quantile": [0.9, 0.1]}}),
    optimizer=sample_fields(
        name=sample_value(*OPTIMIZERS),
        clip_norm=sample_value(1e-9),
        weight_decay=sample_value(0, 1e6),
    ),
    learning_rate=sample_value(1e-30, 0.1, 1e30, "auto"),
    schedule=sample_value(*SCHEDULES),
    batch_size=sample_value(1, 7, 10**9, "full"),
    validation=sample_value(
        None, {}, {"folds": 2}, {"fraction": 0.999}, {"column": "shop", "folds": 2}
    ),
    early_stopping=sample_value({"patience": 1}),
    sample_weight=sample_value("amount"),
)


@pytest.mark.slow
@settings(max_examples=150, deadline=None, derandomize=True)
@given(REQUEST_FIELDS, sample_value("days", "returned", "kind"), sample_value(2, 5, 40))
def test_accepted_request_resolves_idempotently_and_trains(fields, target, row_count):
    body = build_orders_request(target, generate_order_rows(row_count), epochs=2, **fields)
    try:
        spec = preview_job(body).spec
    except TalwegError:
        return
    assert preview_job(spec.model_dump(mode="json")).spec == spec
    job = train_job(body)
    assert (job.model is None) == (job.outcome.diagnosis.verdict == "diverged")
    assert np.isfinite(job.curve.get("loss", [])).all()
