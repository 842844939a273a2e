"""The paired comparison's statistics. benchmarks.paired_comparison has the full simulation."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from app.core.losses import LOSSES
from app.learning.scoring import LossInputs, LossOptions, score_predictions
from app.learning.scoring.mean_test import estimate_mean
from benchmarks.comparison_scenarios import SCENARIOS, measure_rates

SCENARIOS_BY_NAME = {scenario.name: scenario for scenario in SCENARIOS}


def compare_errors(errors, reference_errors, **arrays):
    inputs = LossInputs(np.zeros(len(errors)), np.array(errors, float), **arrays)
    inputs.y_reference = np.array(reference_errors, float)
    return score_predictions("mae", inputs, LossOptions())["reference"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("Pareto against uniform errors", 30),
        ("unequal clusters, lognormal against uniform", 30),
        ("0.5% positives, biased models", 100),
        ("0.5% positives, Brier score", 100),
        ("0.5% positives, class weight 20", 100),
        ("0.5% in a third class", 100),
    ],
)
def test_equal_models_are_rarely_different_where_the_t_test_fails(name, size):
    rates = measure_rates(SCENARIOS_BY_NAME[name], size, 0, run_count=300)
    assert rates.different <= 0.06 < rates.t_test_different


@pytest.mark.parametrize(
    ("name", "size"), [("normal against normal errors", 100), ("unequal clusters", 300)]
)
def test_real_difference_is_found(name, size):
    assert measure_rates(SCENARIOS_BY_NAME[name], size, 0.5, run_count=50).better > 0.85


def test_large_symmetric_sample_matches_scipy():
    rng = np.random.default_rng(0)
    errors, reference_errors = rng.uniform(2, 3, 20_000), rng.uniform(2.004, 3.004, 20_000)
    expected = stats.ttest_rel(errors, reference_errors)
    comparison = compare_errors(errors, reference_errors)
    assert comparison["p_value"] == approx(expected.pvalue, rel=0.02)
    assert comparison["confidence_interval"] == approx(expected.confidence_interval(), abs=1e-5)


def test_equal_clusters_match_scipy_on_cluster_means():
    values = np.random.default_rng(0).normal(0.02, 1, (3000, 4))
    expected = stats.ttest_1samp(values.mean(axis=1), 0).confidence_interval()
    estimate = estimate_mean(values.ravel(), None, np.arange(3000).repeat(4))
    assert estimate.confidence_interval == approx(expected, abs=2e-4)


def test_results_agree_and_do_not_depend_on_row_order_or_unit():
    rng = np.random.default_rng(0)
    verdicts = set()
    for row_count in rng.integers(2, 200, 60):
        errors = 1 + rng.lognormal(rng.normal(0, 1), 0.5, (2, row_count)) * [[1], [rng.lognormal()]]
        weights, clusters = rng.exponential(size=row_count), rng.integers(0, 40, row_count) * 1.5
        comparison = compare_errors(*errors, sample_weight=weights, cluster_by=clusters)
        low, high = comparison["confidence_interval"]
        assert low <= comparison["difference"] <= high
        expected = "better" if high < 0 else "worse" if low > 0 else "inconclusive"
        assert comparison["verdict"] == expected
        assert (comparison["p_value"] < 0.05) == (expected != "inconclusive")
        verdicts.add(expected)

        order = rng.permutation(row_count)
        swapped = compare_errors(
            *errors[::-1, order] * 1e200, sample_weight=weights[order], cluster_by=clusters[order]
        )
        assert swapped["p_value"] == approx(comparison["p_value"], rel=1e-9)
        assert swapped["confidence_interval"] == approx([-high * 1e200, -low * 1e200], rel=1e-9)
    assert len(verdicts) == 3


@pytest.mark.parametrize(
    ("errors", "reference_errors", "arrays", "expected_interval"),
    [
        ([1, 2, 3], [1, 2, 3], {}, [0, 0]),
        ([0, 0], [0, 0], {}, [0, 0]),
        ([1], [9], {}, None),
        ([1] * 50, [9] * 50, {"cluster_by": np.ones(50)}, None),
        ([1] * 50, [9] * 50, {"sample_weight": np.eye(50)[3]}, None),
    ],
)
def test_degenerate_inputs_are_inconclusive(errors, reference_errors, arrays, expected_interval):
    comparison = compare_errors(errors, reference_errors, **arrays)
    assert comparison["confidence_interval"] == expected_interval
    assert (comparison["verdict"], comparison["p_value"]) == ("inconclusive", 1)


def test_rounding_error_is_not_a_difference():
    errors = np.random.default_rng(0).uniform(2, 3, 1000)
    assert compare_errors(errors, np.nextafter(errors, 9))["verdict"] == "inconclusive"


@pytest.mark.parametrize(("row_count", "verdict"), [(5, "inconclusive"), (6, "better")])
def test_constant_difference_agrees_with_sign_test(row_count, verdict):
    assert (stats.binomtest(0, row_count).pvalue < 0.05) == (verdict == "better")
    assert compare_errors([2] * row_count, [3] * row_count)["verdict"] == verdict


def test_rows_of_zero_weight_have_no_effect():
    errors = np.random.default_rng(0).lognormal(size=(2, 40))
    weighted = compare_errors(*errors, sample_weight=np.repeat([3.0, 0.0], 20))
    expected = compare_errors(*errors[:, :20])
    assert weighted["confidence_interval"] == approx(expected["confidence_interval"])


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("name", LOSSES)
def test_reference_value_is_the_loss_of_the_reference(name, reduction):
    rng = np.random.default_rng(0)
    loss, classes = LOSSES[name], rng.integers(0, 3, 30)
    y_true = classes * 1.0 if loss.labels == "indices" else np.eye(3)[classes]
    y_pred, y_reference = rng.dirichlet(np.ones(3), (2, 30))
    options = LossOptions(
        reduction=reduction,
        from_logits=loss.output in ("sigmoid", "softmax"),
        class_weight={"1": 5} if loss.output == "softmax" else {},
    )
    weights = rng.random(30)
    expected = score_predictions(name, LossInputs(y_true, y_reference, weights), options)["value"]
    inputs = LossInputs(y_true, y_pred, weights, y_reference=y_reference)
    report = score_predictions(name, inputs, options)
    low, high = report["reference"]["confidence_interval"]
    assert report["reference"]["value"] == approx(expected)
    assert low < report["reference"]["difference"] == approx(report["value"] - expected)
    assert report["reference"]["difference"] < high
