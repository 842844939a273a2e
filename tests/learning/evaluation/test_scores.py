"""The scores of a model: its decision threshold, its costs and its warnings."""

import numpy as np
import pytest

from app.learning.evaluation.evaluate import EvaluationOptions, compute_evaluation
from app.learning.evaluation.evaluation_set import build_evaluation_set
from app.learning.model.prediction import predict_table
from app.learning.planning.comparison import choose_ranking_metric, expand_comparison
from app.learning.schemas.comparison import ComparisonRequest
from app.tables.readers.json_rows.reader import read_json_arrays
from tests.support.fitting import SMALL_JOB, build_orders_request, load_job_inputs, train_job
from tests.support.tables import capture_error, get_warning_codes

COSTS = {"false_alarm": 1, "miss": 30}


def generate_fraud_data(row_count, seed):
    """About 1% of the rows are positive."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, 6))
    probabilities = 1 / (1 + np.exp(6.6 - 1.6 * x[:, 0] - 1.5 * np.abs(x[:, 1]) * x[:, 2]))
    return x, rng.random(row_count) < probabilities


def compute_cost(y_true, y_pred):
    false_alarm_count, miss_count = (y_pred & ~y_true).sum(), (~y_pred & y_true).sum()
    return COSTS["false_alarm"] * false_alarm_count + COSTS["miss"] * miss_count


@pytest.mark.parametrize("is_calibrated", [True, False])
@pytest.mark.slow
def test_threshold_is_near_minimum_cost_on_imbalanced_data(is_calibrated):
    x, y = generate_fraud_data(10_000, seed=0)
    request = {"data": {"x": x.tolist(), "y": y.tolist()}, "costs": COSTS, "seed": 0}
    if not is_calibrated:
        request |= SMALL_JOB | {"class_weight": "balanced", "epochs": 5}
    model = train_job(request).model

    x_test, y_test = generate_fraud_data(50_000, seed=1)
    assert 0.008 < y_test.mean() < 0.016
    batch = predict_table(model, read_json_arrays(x_test))
    probabilities = batch.values[:, 0]
    cost = compute_cost(y_test, np.array(batch.build_response("model")["predictions"]))
    thresholds = np.geomspace(0.001, 0.99, 60)
    min_cost = min(compute_cost(y_test, probabilities > threshold) for threshold in thresholds)
    assert cost < 1.2 * min_cost
    if is_calibrated:
        assert cost < 0.7 * compute_cost(y_test, probabilities > 0.5)
        for mask in (probabilities >= 0, probabilities > 0.01, probabilities > 0.1):
            assert probabilities[mask].mean() == pytest.approx(y_test[mask].mean(), rel=0.3)


def test_evaluation_uses_costs_of_model_unless_specified():
    job = train_job(build_orders_request("returned", costs=COSTS, metrics=["cost"], **SMALL_JOB))
    assert job.curve["cost"][job.result.best_epoch - 1] == pytest.approx(job.result.metrics["cost"])
    evaluation_set = build_evaluation_set(job.model, job.job_inputs.table)
    y_true = evaluation_set.labels.y[:, 0] > 0.5
    probabilities = predict_table(job.model, job.job_inputs.table).values[:, 0]

    def evaluate_metrics(**fields):
        options = EvaluationOptions(metrics=["cost", "thresholds"], threshold=0.5, **fields)
        return compute_evaluation("model", job.model, evaluation_set, options)["metrics"]

    metrics = evaluate_metrics()
    assert metrics["cost"] == pytest.approx(compute_cost(y_true, probabilities > 0.5) / len(y_true))
    cheapest = metrics["thresholds"].cheapest
    assert cheapest.cost == compute_cost(y_true, probabilities > cheapest.threshold)
    metrics = evaluate_metrics(costs={"false_alarm": 1, "miss": 1})
    assert metrics["cost"] == pytest.approx(np.mean(y_true != (probabilities > 0.5)))


def test_comparison_of_losses_is_ranked_by_cost():
    request, job_inputs = load_job_inputs(build_orders_request("returned", costs=COSTS))
    comparison = ComparisonRequest(job=request, vary={"loss": ["binary_crossentropy", "mse"]})
    for plan in expand_comparison(comparison, job_inputs):
        assert choose_ranking_metric(comparison, plan.spec) == "cost"
        assert "cost" in plan.spec.metrics


def test_cost_metric_requires_costs():
    error = capture_error(train_job, build_orders_request("returned", metrics=["cost"]))
    assert error.code == "conflicting_fields"


@pytest.mark.parametrize(("first_label", "warning_count"), [(0, 1), (1, 0)])
def test_mape_metric_warns_of_zero_label(first_label, warning_count):
    data = {"x": [[0], [1], [2], [3]], "y": [first_label, 2, 3, 5]}
    job = train_job(SMALL_JOB | {"data": data, "metrics": ["mape"]})
    assert get_warning_codes(job.outcome.warnings).count("zero_labels") == warning_count
    evaluation_set = build_evaluation_set(job.model, job.job_inputs.table)
    report = compute_evaluation("model", job.model, evaluation_set, EvaluationOptions())
    assert get_warning_codes(report["warnings"]).count("zero_labels") == warning_count
