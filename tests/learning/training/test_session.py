"""A training session's curve, final model and stopping conditions."""

import re

import numpy as np
import pytest
from sklearn import metrics

from app.core.engine.optimizers import OPTIMIZERS
from app.core.engine.schedules import SCHEDULES
from app.core.losses import LOSSES
from app.learning.evaluation.evaluate import EvaluationOptions, compute_evaluation
from app.learning.evaluation.evaluation_set import build_evaluation_set, load_validation_set
from app.learning.model.prediction import predict_table
from app.learning.training.session import TrainingSession
from app.tables.readers.json_rows.reader import read_json_arrays, read_json_rows
from tests.support.fitting import (
    SMALL_JOB,
    build_orders_request,
    concatenate_curve_points,
    generate_order_rows,
    get_weight_bytes,
    train_job,
)
from tests.support.training import OVERFITTING_JOB, resolve_request


def test_sgd_step_matches_analytic_values():
    job = train_job(
        {
            "data": {"x": [[1], [2], [3]], "y": [2, 4, 6]},
            "model": {"initial_weights": [{"kernel": [[0.5]], "bias": [0]}]},
            "optimizer": {"name": "sgd", "learning_rate": 0.1},
            "epochs": 1,
            "batch_size": "full",
        }
    )
    # The residuals are -1.5, -3 and -4.5, so the kernel's gradient is -14 and the bias's is -6.
    assert job.curve["loss"] == pytest.approx([10.5])
    assert job.curve["gradient_norm"] == pytest.approx([np.hypot(14, 6)])
    [[layer]] = job.model.network.members
    assert (layer.kernel.item(), layer.bias.item()) == pytest.approx((1.9, 0.6))
    assert job.result.scored_on == "training"
    assert job.result.loss == pytest.approx((0.5**2 + 0.4**2 + 0.3**2) / 3, rel=1e-5)


def test_rmsprop_step_matches_analytic_value():
    request = {
        "data": {"x": [[1]], "y": [-5e-5]},  # the gradient is 1e-4
        "model": {"initial_weights": [{"kernel": [[0]], "bias": [0]}]},
        "optimizer": "rmsprop",
        "epochs": 1,
    }
    [[layer]] = train_job(request).model.network.members
    assert -layer.kernel.item() == pytest.approx(0.00315231, rel=1e-5)


def test_momentum_converges_faster_than_sgd_from_same_weights():
    x = np.random.default_rng(0).normal(size=(400, 3))
    request = {
        "data": {"x": x.tolist(), "y": (x[:, 0] * x[:, 1] + x[:, 2] > 0.5).tolist()},
        "features": "raw",
        "model": {"hidden": [8], "activation": "sigmoid"},
        "learning_rate": 0.5,
        "epochs": 3000,
        "batch_size": "full",
        "seed": 7,
        "validation": None,
    }
    sgd_curve = train_job(request | {"optimizer": "sgd"}).curve
    momentum_curve = train_job(request | {"optimizer": "momentum"}).curve
    assert sgd_curve["epoch"].tolist() == list(range(1, 3001))
    assert sgd_curve["loss"][0] == momentum_curve["loss"][0]
    assert (momentum_curve["loss"][[99, 499]] < 0.7 * sgd_curve["loss"][[99, 499]]).all()


def test_diverged_job_reports_epoch_and_retains_curve():
    job = train_job(
        {
            "data": {"x": [[10]], "y": [10]},
            "features": "raw",
            "model": {"hidden": []},
            "optimizer": "sgd",
            "learning_rate": 1,
            "epochs": 100,
        }
    )
    outcome, losses = job.outcome, job.curve["loss"]
    assert (outcome.error.code, outcome.diagnosis.verdict) == ("diverged", "diverged")
    reported_epoch = int(re.search(r"epoch (\d+)", outcome.error.detail)[1])
    assert reported_epoch - len(losses) in (0, 1)
    assert 2 < len(losses) < 20
    assert (np.diff(losses) > 0).all()
    assert outcome.model is outcome.result is None


@pytest.mark.parametrize(("loss", "exponent"), [("mse", 2), ("mae", 1)])
def test_training_is_invariant_to_target_scale(loss, exponent):
    scale, rows = 24e3, generate_order_rows()
    scaled_rows = [row | {"days": row["days"] * scale} for row in rows]
    overrides = SMALL_JOB | {"optimizer": "sgd", "loss": loss, "epochs": 3}
    curve = train_job(build_orders_request("days", rows, **overrides)).curve
    scaled_curve = train_job(build_orders_request("days", scaled_rows, **overrides)).curve
    assert scaled_curve["loss"] == pytest.approx(curve["loss"] * scale**exponent, rel=1e-3)


@pytest.mark.parametrize(
    "overrides",
    [
        *({"optimizer": name} for name in OPTIMIZERS if name != "adam"),
        *({"schedule": name} for name in SCHEDULES if name not in ("constant", "step", "plateau")),
        {"schedule": {"name": "step", "every": 1}},
        {"schedule": {"name": "plateau", "patience": 1}},
        {"schedule": {"warmup_epochs": 0.5}},
        *({"optimizer": {name: 0.01}} for name in ("weight_decay", "clip_norm", "clip_value")),
        *({"optimizer": {name: 0.5}} for name in ("beta_1", "beta_2", "epsilon")),
        {"optimizer": {"lazy_sparse_updates": True}},
        {"model": {"hidden": [16], "dropout": 0.5}},
        {"model": {"hidden": [16], "initializer": "glorot"}},
        {"shuffle": False},
        {"bins": 3},
        {"sample_weight": "amount"},
    ],
    ids=str,
)
@pytest.mark.slow
def test_hyperparameter_changes_final_loss(overrides):
    request = build_orders_request("days", generate_order_rows(100), **SMALL_JOB)
    request |= {"learning_rate": 0.03, "batch_size": 8}
    assert train_job(request | overrides).curve["loss"][-1] != train_job(request).curve["loss"][-1]


@pytest.mark.parametrize(
    "loss", [loss for loss in LOSSES.values() if loss.output], ids=lambda loss: loss.name
)
def test_trainable_loss_improves_on_baseline(loss):
    target = {"numbers": "days", "vectors": "days", "binary": "returned"}.get(loss.labels, "kind")
    result = train_job(build_orders_request(target, **SMALL_JOB, loss=loss.name)).result
    assert result.loss < result.baseline.value


def test_result_scores_best_epoch_and_matches_sklearn():
    validation_rows = generate_order_rows(200, seed=1)
    request = build_orders_request("returned", **OVERFITTING_JOB, validation={"dataset": "other"})
    job = train_job(request, validation_rows=validation_rows)
    result, curve = job.result, job.curve
    assert result.best_epoch == curve["val_loss"].argmin() + 1 < 20
    assert (result.scored_on, result.rows, result.epochs_run) == ("validation", 200, 40)

    y_true = [row["returned"] == "yes" for row in validation_rows]
    y_pred = predict_table(job.model, read_json_rows(validation_rows)).values[:, 0]
    assert result.loss == pytest.approx(metrics.log_loss(y_true, y_pred))
    assert result.loss == pytest.approx(curve["val_loss"].min())
    assert result.metrics["roc_auc"] == pytest.approx(metrics.roc_auc_score(y_true, y_pred))
    assert result.metrics["accuracy"] == curve["accuracy"][result.best_epoch - 1]
    assert result.confusion_matrix == metrics.confusion_matrix(y_true, y_pred > 0.5).tolist()
    prior = np.mean([row["returned"] == "yes" for row in generate_order_rows()])
    assert result.baseline.value == pytest.approx(metrics.log_loss(y_true, [prior] * 200))


def test_cross_validated_result_uses_out_of_fold_predictions():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(200, 20)), rng.normal(size=200)
    request = {"data": {"x": x.tolist(), "y": y.tolist()}, "validation": {"folds": 4}, "seed": 0}
    job = train_job(request | OVERFITTING_JOB | {"epochs": 10})
    model, result = job.model, job.result

    def compute_loss(evaluation_set):
        return compute_evaluation("model", model, evaluation_set, EvaluationOptions())["value"]

    assert (result.rows, len(model.network.members)) == (200, 4)
    assert result.loss == pytest.approx(job.curve["val_loss"].min())
    # The targets are random, so only a member that trained on a row can improve on the baseline.
    assert result.loss > result.baseline.value
    assert compute_loss(build_evaluation_set(model, read_json_arrays(x, y))) < result.baseline.value
    assert compute_loss(load_validation_set(model, job.job_inputs)) == pytest.approx(result.loss)


def test_early_stopping_ends_job_patience_epochs_after_best_epoch():
    request = build_orders_request("returned", **OVERFITTING_JOB, early_stopping={"patience": 3})
    result = train_job(request).result
    assert (result.stopped_by, result.epochs_run) == ("early_stopping", result.best_epoch + 3)


@pytest.mark.parametrize("learning_rate", [0.01, "auto"])
def test_max_seconds_ends_job_with_model(learning_rate):
    overrides = SMALL_JOB | {"epochs": 10**6, "max_seconds": 0.05, "learning_rate": learning_rate}
    job = train_job(build_orders_request("days", **overrides))
    assert job.model is not None
    assert job.result.stopped_by == "max_seconds"
    assert job.result.epochs_run == len(job.curve.get("loss", ())) < 10**6


def test_cancelled_job_returns_best_model_so_far(single_batch_steps):
    request = build_orders_request("returned", **OVERFITTING_JOB)
    session = TrainingSession(*resolve_request(request))
    assert session.build_outcome().model is None
    steps = []
    for step in session.run():
        steps.append(step)
        if step.progress.fraction > 0.51:
            break

    result, losses = session.build_outcome().result, concatenate_curve_points(steps)["val_loss"]
    assert (result.stopped_by, result.epochs_run) == ("cancel", 20)
    assert (result.best_epoch, result.loss) == (losses.argmin() + 1, pytest.approx(losses.min()))
    progress = steps[-1].progress
    assert progress.seconds_left == pytest.approx(progress.seconds, rel=0.1)
    assert progress.baseline == pytest.approx(result.baseline.value)


@pytest.mark.parametrize(
    "overrides", [{"epochs": 3}, SMALL_JOB | {"learning_rate": "auto"}], ids=str
)
def test_resolved_spec_reproduces_job_bitwise(overrides):
    original = train_job(build_orders_request("kind", **overrides) | {"seed": None})
    assert original.outcome.spec.optimizer.learning_rate != "auto"
    reproduced = train_job(original.outcome.spec.model_dump(mode="json"))
    assert get_weight_bytes(reproduced.model) == get_weight_bytes(original.model)
    np.testing.assert_equal(reproduced.curve, original.curve)


@pytest.mark.slow
def test_default_binary_model_is_robust_to_irrelevant_columns():
    x = np.random.default_rng(0).normal(size=(1_500, 12))
    y = (x[:, 0] > 0.5) ^ (x[:, 1] > 0)
    result = train_job({"data": {"x": x.tolist(), "y": y.tolist()}, "seed": 0}).result
    assert result.loss < result.baseline.value / 16


def test_default_optimizer_learns_xor():
    data = {"x": [[0, 0], [0, 1], [1, 0], [1, 1]], "y": [0, 1, 1, 0]}
    job = train_job({"data": data, "model": {"hidden": [8]}, "epochs": 2000, "seed": 1})
    assert job.result.loss < 0.01
