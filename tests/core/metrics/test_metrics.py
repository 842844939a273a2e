from functools import partial

import numpy as np
import pytest
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from app.core import metrics
from app.core.losses import Objective
from app.core.metrics import MetricInputs, compute_metrics, find_metric

with_and_without_weights = pytest.mark.parametrize("weighted", [False, True])


def create_inputs(task, weighted, row_count=60):
    """Create three epochs of predictions. Probabilities are rounded to produce ties."""
    rng = np.random.default_rng(0)
    weights = rng.exponential(size=row_count) * (rng.random(row_count) > 0.1) if weighted else None
    if task == "regression":
        y, p = rng.normal(size=(row_count, 2)), rng.normal(size=(3, row_count, 2))
        return MetricInputs(task, Objective("mse"), y, p, weights)
    if task == "multiclass":
        y, p = rng.integers(0, 4, (row_count, 1)), rng.dirichlet([1, 2, 1, 0.6], (3, row_count))
        return MetricInputs(task, Objective("cce"), y * 1.0, p, weights)
    y = rng.integers(0, 2, (row_count, 1 if task == "binary" else 3))
    p = (0.2 * y + 0.8 * rng.random((3, *y.shape))).round(1).clip(0.1, 0.9)
    return MetricInputs(task, Objective("bce"), y * 1.0, p, weights)


def get_reference_metrics(task, y, p):
    if task == "regression":
        return {
            "rmse": lambda **w: reference.mean_squared_error(y, p, **w) ** 0.5,
            "mae": partial(reference.mean_absolute_error, y, p),
            "r2": partial(reference.r2_score, y, p),
            "wape": lambda **w: (
                reference.mean_absolute_error(y, p, **w)
                / reference.mean_absolute_error(y, 0 * y, **w)
            ),
            "bias": lambda sample_weight: (
                np.average((p - y).mean(axis=1), weights=sample_weight)
                / np.average(abs(y).mean(axis=1), weights=sample_weight)
            ),
        }
    actual, predicted = (y[:, 0], p.argmax(1)) if task == "multiclass" else (y, p > 0.5)
    one_hot = np.eye(4)[actual.astype(int)] if task == "multiclass" else y
    average = {"average": "binary" if task == "binary" else "macro", "zero_division": 0}
    functions = {
        "precision": partial(reference.precision_score, actual, predicted, **average),
        "recall": partial(reference.recall_score, actual, predicted, **average),
        "f1": partial(reference.f1_score, actual, predicted, **average),
        "roc_auc": partial(reference.roc_auc_score, one_hot, p),
        "pr_auc": partial(reference.average_precision_score, one_hot, p),
        "accuracy": lambda **w: 1 - reference.hamming_loss(actual, predicted, **w),
        "mse": partial(reference.mean_squared_error, one_hot, p),
    }
    if task == "multiclass":
        functions["top_2_accuracy"] = partial(reference.top_k_accuracy_score, actual, p, k=2)
        functions["cce"] = partial(reference.log_loss, actual, p)
    return functions


@with_and_without_weights
@pytest.mark.parametrize("task", ["regression", "binary", "multiclass", "multilabel"])
def test_metrics_match_scikit_learn_in_each_epoch(task, weighted):
    inputs = create_inputs(task, weighted)
    for epoch in (0, 2):
        for name, expected in get_reference_metrics(task, inputs.y, inputs.outputs[epoch]).items():
            result = find_metric(name, task)(inputs)[epoch]
            assert result == pytest.approx(expected(sample_weight=inputs.weights)), name


@with_and_without_weights
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel"])
def test_confusion_matrix_matches_scikit_learn(task, weighted):
    inputs = create_inputs(task, weighted)
    p = inputs.outputs[-1]
    compute_reference = reference.confusion_matrix
    if task == "multilabel":
        compute_reference = reference.multilabel_confusion_matrix
    predicted = p.argmax(1) if task == "multiclass" else p > 0.5
    expected = compute_reference(inputs.y, predicted, sample_weight=inputs.weights)
    np.testing.assert_allclose(metrics.compute_confusion_matrix(inputs), expected)


def test_calibration_matches_scikit_learn():
    inputs = create_inputs("binary", weighted=False, row_count=500)
    inputs.outputs = np.random.default_rng(1).beta(1, 4, inputs.outputs.shape)
    observed, predicted = calibration_curve(
        inputs.y[:, 0], inputs.outputs[-1, :, 0], n_bins=10, strategy="uniform"
    )
    bins = metrics.compute_calibration(inputs)
    assert [b.observed for b in bins] == pytest.approx(observed)
    assert [b.predicted for b in bins] == pytest.approx(predicted)
    assert sum(b.count for b in bins) == 500


@with_and_without_weights
@pytest.mark.parametrize("costs", [(1, 1), (1, 3), (4, 1), (1, 1e6), (1e6, 1)])
def test_cheapest_threshold_minimizes_the_cost(costs, weighted):
    inputs = create_inputs("binary", weighted)
    y, p = inputs.y[:, 0], inputs.outputs[-1, :, 0]
    weights = 1 if inputs.weights is None else inputs.weights

    def compute_cost(threshold):
        return (weights * np.where(p > threshold, (1 - y) * costs[0], y * costs[1])).sum()

    result = metrics.compute_thresholds(inputs, *costs)
    assert result.cheapest.cost == pytest.approx(min(map(compute_cost, np.linspace(0, 1, 201))))
    for row in [result.cheapest, *result.table]:
        assert row.cost == pytest.approx(compute_cost(row.threshold))


def test_undefined_metric_is_none_with_a_warning():
    inputs = MetricInputs("binary", Objective("bce"), np.zeros((3, 1)), np.full((1, 3, 1), 0.1))
    undefined = ["precision", "recall", "f1", "roc_auc", "pr_auc", "r2", "hinge"]
    values, warnings = compute_metrics(["accuracy", *undefined], inputs)
    assert values == {"accuracy": 1, **dict.fromkeys(undefined)}
    assert [warning.code for warning in warnings] == ["undefined_metric"] * len(undefined)


def test_a_loss_is_undefined_only_in_the_epochs_outside_its_domain():
    inputs = MetricInputs(
        "regression", Objective("mse"), np.ones((1, 1)), np.array([[[-1.0]], [[1.0]]])
    )
    assert find_metric("poisson", "regression")(inputs) == pytest.approx([np.nan, 1], nan_ok=True)


def test_tied_scores_give_chance_level_top_k_accuracy():
    inputs = MetricInputs(
        "multiclass", Objective("cce"), np.arange(4.0)[:, None], np.full((1, 4, 4), 0.25)
    )
    assert compute_metrics(["top_2_accuracy"], inputs)[0] == {"top_2_accuracy": 0.5}


def test_quantile_outputs_are_evaluated_by_median_and_coverage():
    objective = Objective("quantile", {"quantile": [0.9, 0.1, 0.5]})
    inputs = MetricInputs(
        "regression", objective, np.array([[1.0], [9]]), np.array([[[4.0, 0, 2]] * 2])
    )
    assert compute_metrics(["mae", "coverage"], inputs)[0] == {"mae": 4, "coverage": 0.5}


def test_wape_and_bias_are_undefined_if_all_labels_are_zero():
    inputs = MetricInputs("regression", Objective("mae"), np.zeros((3, 1)), np.ones((1, 3, 1)))
    values, warnings = compute_metrics(["wape", "bias"], inputs)
    assert values == {"wape": None, "bias": None}
    assert [warning.code for warning in warnings] == ["undefined_metric"] * 2
