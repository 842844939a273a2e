"""Trains jobs with a known fault, and checks the verdict and the effect of the suggestion."""

import json
from itertools import islice
from typing import get_args

import numpy as np
import pytest

from app.learning.schemas.results import Verdict
from app.learning.training import diagnosis
from app.learning.training.diagnosis.suggestions import build_suggestion
from app.learning.training.session import TrainingSession
from tests.support.fitting import preview_job, train_job
from tests.support.training import NOISE, X, Y, build_array_request, resolve_request


def serialize_suggestion(outcome):
    return json.loads(outcome.diagnosis.suggestion.model_dump_json())


def train_suggestion(outcome):
    return train_job(serialize_suggestion(outcome)).outcome


def train_with_defaults(y, **overrides):
    request = {"data": {"x": X.tolist(), "y": y.tolist()}, "seed": 1, **overrides}
    return train_job(request).outcome


@pytest.fixture(scope="module")
def healthy_outcome():
    return train_job(build_array_request()).outcome


def test_healthy_job_has_no_suggestion_or_warning(healthy_outcome):
    assert healthy_outcome.diagnosis.verdict == "healthy"
    assert healthy_outcome.diagnosis.suggestion is None
    assert f"{healthy_outcome.result.loss:.4g}" in healthy_outcome.diagnosis.detail
    assert healthy_outcome.warnings == []


@pytest.mark.parametrize(
    ("optimizer", "learning_rate", "verdict"),
    [
        ("sgd", 1e20, "diverged"),
        ("sgd", 5, "diverged"),
        ("adam", 30, "rate_too_high"),
        ("rmsprop", 0.1, "rate_too_high"),
        ("adam", 3e-4, "rate_too_low"),
        ("sgd", 1e-3, "rate_too_low"),
        ("momentum", 1e-20, "rate_too_low"),
    ],
)
def test_suggestion_corrects_learning_rate(healthy_outcome, optimizer, learning_rate, verdict):
    outcome = train_job(build_array_request(optimizer, learning_rate)).outcome
    assert outcome.diagnosis.verdict == verdict
    assert f"rate of {learning_rate:g}" in outcome.diagnosis.detail
    corrected = train_suggestion(outcome)
    assert corrected.spec.optimizer.name == optimizer
    assert corrected.result.loss < 1.15 * healthy_outcome.result.loss
    assert outcome.result is None or corrected.result.loss < 0.95 * outcome.result.loss


def test_suggestion_corrects_divergence_on_large_raw_inputs():
    request = build_array_request(
        "sgd", 1e-4, x=1e4 * X, y=X[:, 0], features="raw", model={"hidden": []}
    )
    outcome = train_job(request).outcome
    assert outcome.diagnosis.verdict == "diverged"
    assert train_suggestion(outcome).result.loss < 0.01


@pytest.mark.parametrize("learning_rate", [1e-8, 0.01, 3])
@pytest.mark.slow
def test_random_target_is_no_better_than_baseline_at_any_rate(learning_rate):
    outcome = train_job(build_array_request(learning_rate=learning_rate, y=NOISE)).outcome
    assert outcome.diagnosis.verdict == "no_better_than_baseline"
    assert train_suggestion(outcome).result.loss < 1.05 * outcome.result.baseline.value


@pytest.mark.slow
def test_default_job_is_healthy():
    assert train_with_defaults(Y).diagnosis.verdict == "healthy"


@pytest.mark.slow
def test_default_job_on_random_target_suggests_linear_model():
    outcome = train_with_defaults(NOISE)
    assert outcome.diagnosis.verdict == "no_better_than_baseline"
    assert train_suggestion(outcome).spec.model.hidden == []


@pytest.mark.slow
def test_target_outliers_are_counted_and_suggestion_reduces_mae():
    is_outlier = np.arange(len(X)) % 50 == 0
    outcome = train_with_defaults(np.where(is_outlier, 10_000, 100 + 20 * X[:, 0]))
    assert outcome.diagnosis.verdict == "no_better_than_baseline"
    assert f"{is_outlier.sum()} outliers" in outcome.diagnosis.detail
    corrected = train_suggestion(outcome).result
    assert corrected.metrics["mae"] < corrected.baseline.value
    assert corrected.metrics["mae"] < 0.7 * outcome.result.metrics["mae"]


def test_suggestion_reduces_loss_of_overfitting_job():
    x = np.random.default_rng(1).normal(size=(400, 30))
    y = x[:, 0] + NOISE[:400] > 0
    request = build_array_request(learning_rate=0.003, x=x, y=y, model={"hidden": [64, 64]})
    outcome = train_job(request).outcome
    assert outcome.diagnosis.verdict == "overfitting"
    assert f"epoch {outcome.result.best_epoch}," in outcome.diagnosis.detail
    assert train_suggestion(outcome).result.loss < outcome.result.loss


def test_suggestion_reduces_loss_of_undertrained_job():
    outcome = train_with_defaults(Y, epochs=2)
    assert outcome.diagnosis.verdict == "still_improving"
    assert train_suggestion(outcome).result.loss < 0.9 * outcome.result.loss


def test_cancelled_job_suggests_original_epoch_count(single_batch_steps):
    session = TrainingSession(*resolve_request(build_array_request(epochs=60)))
    list(islice(session.run(), 3))
    outcome = session.build_outcome()
    assert outcome.diagnosis.verdict == "still_improving"
    assert outcome.diagnosis.suggestion.epochs == 60


@pytest.mark.parametrize("verdict", sorted(set(get_args(Verdict)) - {"healthy"}))
@pytest.mark.parametrize(
    "overrides",
    [
        {"start_from": "model_1"},
        {"validation": {"folds": 3}, "learning_rate": "auto", "optimizer": "lion"},
        {"model": {"initial_weights": [{"kernel": [[1]] * 4, "bias": [0]}]}, "features": "raw"},
        {"model": None, "optimizer": None, "features": "auto", "max_seconds": 60},
    ],
    ids=["start_from", "folds", "initial_weights", "defaults"],
)
@pytest.mark.slow
def test_suggestion_is_valid_and_preserves_split(healthy_outcome, monkeypatch, verdict, overrides):
    monkeypatch.setattr(
        diagnosis, "build_suggestion", lambda _, context: build_suggestion(verdict, context)
    )
    start_model = healthy_outcome.model if "start_from" in overrides else None
    request = build_array_request(x=X[:60], y=Y[:60], epochs=2) | overrides
    outcome = train_job(request, start_model=start_model).outcome

    suggestion = serialize_suggestion(outcome)
    start_model = start_model if "start_from" in suggestion else None
    spec = preview_job(suggestion, start_model=start_model).spec
    assert spec != outcome.spec
    assert (spec.validation, spec.seed) == (outcome.spec.validation, outcome.spec.seed)


def test_negative_poisson_loss_is_measured_from_its_minimum():
    counts = np.random.default_rng(2).poisson(1_000 * np.exp(X[:, 0] / 10))
    outcome = train_job(build_array_request(y=counts, loss="poisson")).outcome
    # Both losses are negative, and differ by less than 1%.
    assert outcome.result.loss > 1.01 * outcome.result.baseline.value
    assert outcome.diagnosis.verdict == "healthy"


@pytest.mark.parametrize(
    ("overrides", "expected_codes"),
    [
        ({"learning_rate": 3, "model": {"hidden": [32, 32]}}, ["dead_units"]),
        (
            {"x": 1e3 * X, "features": "raw", "model": {"hidden": [32], "activation": "tanh"}},
            ["saturated_units"],
        ),
        ({"batch_size": "full"}, ["few_updates"]),
        ({"batch_size": "full", "epochs": 300}, []),
    ],
)
def test_warnings_report_inactive_units_and_few_updates(overrides, expected_codes):
    outcome = train_job(build_array_request(**overrides)).outcome
    assert [warning.code for warning in outcome.warnings] == expected_codes


def test_few_epochs_of_default_schedule_are_still_improving():
    x = np.random.default_rng(0).normal(size=(340, 4))
    data = {"x": x.tolist(), "y": (x[:, 0] > 0).tolist()}
    job = train_job({"data": data, "model": {"hidden": [4]}, "epochs": 3, "seed": 1})
    assert job.outcome.diagnosis.verdict == "still_improving"
