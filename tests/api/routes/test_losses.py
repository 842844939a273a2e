"""`POST /v1/losses/{name}` with a JSON body, and the loss catalogue."""

import math

import numpy as np
import pytest
from pydantic import TypeAdapter
from pytest import approx

from app.core.losses import LOSSES
from app.learning.scoring import LossReport
from benchmarks.harness.client import assert_success
from tests.support.problems import assert_error

BCE, CCE = "binary_crossentropy", "categorical_crossentropy"
SPARSE = "sparse_categorical_crossentropy"
DIGIT_PROBABILITIES = [[0, 0, 0, 0.6, 0, 0.2, 0, 0, 0.2, 0]]
SHOP_PROBABILITIES = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]
# Pairs of y_true and y_pred.
FRAUD = [1, 0, 1, 0], [0.9, 0.2, 0.3, 0.95]
SHOP = ["shoes", "hats"], SHOP_PROBABILITIES
CLASSES = {"classes": ["shoes", "bags", "hats"]}
QUANTILES = {"params": {"quantile": [0.1, 0.9]}}
LOGITS = {"from_logits": True}
REPORT_ADAPTER = TypeAdapter(LossReport)


@pytest.fixture
def post_loss(api_client):
    def post_loss(name, y_true, y_pred, **options):
        body = {"y_true": y_true, "y_pred": y_pred, **options}
        return api_client.post(f"/v1/losses/{name}", json=body)

    return post_loss


@pytest.fixture
def get_report(post_loss):
    def get_report(*arguments, **options):
        report = assert_success(post_loss(*arguments, **options))
        REPORT_ADAPTER.validate_python(report)  # The server does not validate this response.
        return report

    return get_report


def get_warning_details(report):
    return {warning["code"]: warning["detail"] for warning in report["warnings"]}


@pytest.mark.parametrize(
    ("name", "y_true", "y_pred", "options", "expected"),
    [
        (BCE, [1], [0.02], {}, 3.912023),
        (BCE, [1], [0.4], {}, 0.916291),
        ("mse", [1], [0.02], {}, 0.9604),
        ("mean_squared_error", [1], [0.4], {}, 0.36),
        (CCE, [[0, 1, 0, 0]], [[0.05, 0.90, 0.03, 0.02]], {}, 0.105361),
        (SPARSE, [1], [[0.05, 0.90, 0.03, 0.02]], {}, 0.105361),
        ("euclidean_distance", [3], DIGIT_PROBABILITIES, {}, 0.489898),
        ("quadratic_cost", [3], DIGIT_PROBABILITIES, {}, 0.12),
        ("quadratic_cost", [[0, 0, 0, 1, 0, 0, 0, 0, 0, 0]], DIGIT_PROBABILITIES, {}, 0.12),
        ("MSE", [1, 2, 4], [[1], [2], [5]], {}, 0.333333),
        (SPARSE, [0], [[0.8, 0.1, 0.1]], {"from_logits": True}, 0.689727),
        (BCE, [1, 0], [0, 0.5], {}, 8.405621),
        (BCE, [1], [-1000], {"from_logits": True}, 1000),
        (SPARSE, *SHOP, CLASSES, 0.433750),
        (SPARSE, [0], [[0.333, 0.333, 0.333]], {}, math.log(3)),
        ("mse", [0, 0], [1, 3], {"sample_weight": [1, 3]}, 7),
        ("mse", [0, 0], [1, 3], {"sample_weight": [1, 3], "reduction": "sum"}, 28),
        ("huber", [0], [3], {"params": {"delta": 2}}, 4),
        ("quantile", [10], [[8, 11]], {"params": {"quantile": [0.1, 0.9]}}, 0.15),
        (BCE, [True, False], [0.5, 0.5], {}, math.log(2)),
        (BCE, ["ok", "fraud"], [0.1, 0.9], {"classes": ["ok", "fraud"]}, 0.105361),
        (BCE, [2, 1], [0.1, 0.9], {"classes": [2, 1]}, 0.105361),
        (BCE, [1, 0], [0.5, 0], {"class_weight": {"1": 3}}, math.log(2) * 3 / 4),
        (SPARSE, *SHOP, {**CLASSES, "class_weight": {"hats": 0}}, 0.356675),
        (SPARSE, [0, -1], SHOP_PROBABILITIES, {"params": {"ignore_class": -1}}, 0.356675),
        (
            SPARSE,
            ["shoes", 255],
            SHOP_PROBABILITIES,
            {**CLASSES, "params": {"ignore_class": 255}},
            0.356675,
        ),
        ("hinge", [0, 1], [0.5, 2], {}, 0.75),
        ("mae", [10**30], [0], {}, 1e30),
    ],
)
def test_loss_matches_reference_value(get_report, name, y_true, y_pred, options, expected):
    assert get_report(name, y_true, y_pred, **options)["value"] == approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "y_true", "y_pred", "code", "fragments"),
    [
        (CCE, [0, 2], SHOP_PROBABILITIES, "shape_mismatch", [SPARSE]),
        (SPARSE, [[1, 0, 0], [0, 0, 1]], SHOP_PROBABILITIES, "shape_mismatch", [f" {CCE}"]),
        (BCE, [1, 0], [2.5, -1], "out_of_range", ["y_pred[0]", "2.5", "from_logits"]),
        (BCE, [1, 2], [0.5, 0.5], "out_of_range", ["y_true[1]", " 2"]),
        (BCE, ["yes", "no"], [0.5, 0.5], "text_label", ["[negative, positive]"]),
        (BCE, [1, 0], [[0.5, 0.5], [0.5, 0.5]], "shape_mismatch", ["(2, 2)", "positive class"]),
        (SPARSE, *SHOP, "text_label", ["`classes`"]),
        (SPARSE, [0], [[0.4, 0.2]], "not_a_distribution", ["y_pred[0]", "0.6"]),
        (SPARSE, [0, 3], SHOP_PROBABILITIES, "invalid_label", ["y_true[1]", " 3"]),
        (SPARSE, [0, 0.5], SHOP_PROBABILITIES, "invalid_label", ["y_true[1]", "0.5"]),
        (
            CCE,
            [[1, 1, 0], [0, 0, 1]],
            SHOP_PROBABILITIES,
            "not_a_distribution",
            ["y_true[0]", " 2"],
        ),
        (CCE, [0, 1, 0], [0.1, 0.8, 0.1], "shape_mismatch", ["[[...]]"]),
        ("cosine_similarity", [1, 2], [2, 1], "shape_mismatch", ["[[...]]"]),
        ("hinge", [-1, 0, 1], [1, 1, 1], "invalid_label", ["y_true[1]", " 0"]),
        ("poisson", [1, 1], [1, -2], "out_of_range", ["y_pred[1]", "-2"]),
        ("msle", [1, -1], [1, 1], "out_of_range", ["y_true[1]", "-1"]),
        ("mse", [1, 2], [1, 2, 3], "shape_mismatch", ["(2, 1)", "(3, 1)"]),
        ("mse", [1, 2], [[1, 2], [3, 4]], "shape_mismatch", ["(2, 1)", "(2, 2)", "broadcast"]),
        ("mse", [0, 0], [1, 1e200], "overflow", ["y_pred[1]", "1e+200"]),
        ("mse", [*range(100_000), "n/a"], [1], "too_many_labels", ["y_true[100000]", '"n/a"']),
        ("mse", 1, [1], "invalid_request", ["y_true", " 1"]),
        ("accuracy", *FRAUD, "metric_as_loss", ["`metrics`"]),
    ],
)
def test_invalid_arrays_are_rejected(post_loss, name, y_true, y_pred, code, fragments):
    assert_error(post_loss(name, y_true, y_pred), code, fragments)


@pytest.mark.parametrize(
    ("y_true", "options", "code", "fragments"),
    [
        (["shoes", "hat"], CLASSES, "unknown_class", ["y_true[1]", "'hat'"]),
        (["shoes", "hats"], {"classes": ["shoes", "hats"]}, "invalid_classes", [" 2", " 3"]),
        (
            ["shoes", "hats"],
            {"classes": ["shoes", "hats", "hats"]},
            "invalid_classes",
            ["classes[2]"],
        ),
        (["shoes", "hats"], CLASSES | {"class_weight": {"hat": 2}}, "unknown_class", ["'hats'"]),
    ],
)
def test_invalid_classes_are_rejected(post_loss, y_true, options, code, fragments):
    assert_error(post_loss(SPARSE, y_true, SHOP_PROBABILITIES, **options), code, fragments)


@pytest.mark.parametrize(
    ("name", "options", "code", "fragments"),
    [
        ("tweedie", {"params": {"power": 2}}, "out_of_range", ["y_true[1]", " 0"]),
        ("quantile", QUANTILES, "shape_mismatch", ["2 quantiles"]),
        ("quantile", {"params": {"quantile": 90}}, "invalid_parameter", ["params.quantile", "90"]),
        ("huber", {"params": {"detla": 2}}, "unknown_parameter", ["'delta'"]),
        ("mse", {"sample_weight": [1, -3]}, "out_of_range", ["sample_weight[1]", "-3"]),
        ("mse", {"sample_weight": [0, 0]}, "invalid_weights", ["sample_weight", " 0"]),
        ("mse", {"sample_weight": [1]}, "shape_mismatch", ["sample_weight", "(1,)"]),
        ("mse", {"group_by": ["a"]}, "shape_mismatch", ["group_by", "(1,)"]),
        ("mse", {"group_by": [2**53, 2**53 + 1]}, "invalid_label", [str(2**53), "as text"]),
        ("mse", LOGITS, "invalid_request", ["from_logits", "mse"]),
        ("mse", {"sample_weights": [1]}, "unknown_field", ["'sample_weight'"]),
        ("mse", {"metrics": ["accuracy"]}, "wrong_metric", ["accuracy", "regression"]),
        (BCE, {"metrics": ["confusion"]}, "unknown_metric", ["'confusion_matrix'"]),
        (BCE, {"params": LOGITS}, "unknown_parameter", ["params.from_logits"]),
    ],
)
def test_invalid_options_are_rejected(post_loss, name, options, code, fragments):
    assert_error(post_loss(name, [0.5, 0], [0.25, 0.75], **options), code, fragments)


def test_unknown_loss_is_not_found(post_loss):
    assert_error(post_loss("hubert", [1], [1]), "unknown_loss", ["'huber'"], status=404)


def test_catalogue_lists_all_losses(api_client):
    items = {item["name"]: item for item in assert_success(api_client.get("/v1/losses"))["items"]}
    assert list(items) == [*LOSSES, "zero_one"]
    assert items["mse"] == assert_success(api_client.get("/v1/losses/mean_squared_error"))
    assert items["poisson"]["output_activation"] == "exponential"
    assert items["huber"]["parameters"][0]["expected"] == "a number above 0"


def test_report_has_baseline_worst_rows_and_warnings(get_report):
    report = get_report(BCE, *FRAUD, include=["per_sample"])
    assert (report["loss"], report["value"], report["n"]) == (BCE, approx(1.1320523), 4)
    assert report["per_sample"] == approx([0.105, 0.223, 1.204, 2.996], abs=5e-4)
    assert report["baseline"] == {"value": approx(0.6931472), "prediction": 0.5}
    worst_row = {"index": 3, "loss": 2.9957323, "share": 0.6615711, "y_true": 0, "y_pred": 0.95}
    assert report["worst"][0] == approx(worst_row)
    assert list(get_warning_details(report)) == ["worse_than_baseline"]


def test_worst_rows_have_original_labels_and_weights(get_report):
    worst_rows = get_report(SPARSE, *SHOP, **CLASSES, sample_weight=[2, 1])["worst"]
    assert [(row["y_true"], row["weight"]) for row in worst_rows] == [("shoes", 2), ("hats", 1)]


@pytest.mark.parametrize("count", [0, 1, 7, 1000])
def test_worst_rows_match_stable_sort(get_report, count):
    errors = np.random.default_rng(0).integers(0, 9000, 70_001)
    worst_rows = get_report("mae", [0] * len(errors), errors.tolist(), worst=count)["worst"]
    expected = np.argsort(-errors, kind="stable")[:count].tolist()
    assert [row["index"] for row in worst_rows] == expected


def test_poisson_rows_are_ranked_by_excess_over_minimum_loss(get_report):
    first, second = get_report("poisson", [0, 100], [1, 50])["worst"]
    assert first["index"] == 1
    assert first["loss"] < 0 < second["share"] < first["share"] < 1


@pytest.mark.parametrize("options", [{}, {"reduction": "sum"}, {"sample_weight": [3, 1]}])
@pytest.mark.parametrize("from_logits", [False, True])
def test_gradient_matches_central_difference(get_report, options, from_logits):
    def score_at(y_pred, include=()):
        return get_report(
            SPARSE, [0, 2], y_pred.tolist(), from_logits=from_logits, include=include, **options
        )

    y_pred, step = np.array(SHOP_PROBABILITIES), np.array([[1, -2, 3], [0, 2, 1]]) * 1e-7
    gradient = np.array(score_at(y_pred, include=["gradient"])["gradient"])
    difference = score_at(y_pred + step)["value"] - score_at(y_pred - step)["value"]
    assert (gradient * step).sum() == approx(difference / 2)


def test_streamed_arrays_are_complete_and_gradient_has_shape_of_y_pred(get_report):
    y_pred = np.arange(70_001.0)[:, None]
    report = get_report(
        "mse", [0] * len(y_pred), y_pred.tolist(), include=["per_sample", "gradient"]
    )
    np.testing.assert_allclose(report["per_sample"], y_pred[:, 0] ** 2)
    np.testing.assert_allclose(report["gradient"], 2 * y_pred / len(y_pred))


def test_groups_have_loss_and_share(get_report):
    arguments = "mae", [0, 0, 0, 0], [1, 2, 3, 4]
    stores = ["Ávila", "Leeds", "Ávila", "Leeds"]
    baseline = {"baseline": {"value": 0, "prediction": 0}}
    assert get_report(*arguments, group_by=stores)["groups"] == [
        {"group": "Leeds", "n": 2, "value": 3, "share": 0.6} | baseline,
        {"group": "Ávila", "n": 2, "value": 2, "share": 0.4} | baseline,
    ]
    group_by = {"store": stores, "week": [1, 1, 1, 2]}
    groups = get_report(*arguments, group_by=group_by, sample_weight=[1, 0, 3, 1])["groups"]
    assert [(each["group"], each["n"], each["value"], each["share"]) for each in groups] == [
        ({"store": "Ávila", "week": 1}, 2, 2.5, 10 / 14),
        ({"store": "Leeds", "week": 2}, 1, 4, 4 / 14),
        ({"store": "Leeds", "week": 1}, 1, None, 0),
    ]


@pytest.mark.parametrize(
    ("name", "y_true", "y_pred", "options", "code", "fragments"),
    [
        (SPARSE, [0], [[0.8, 0.1, 0.1]], LOGITS, "looks_like_probabilities", []),
        (BCE, *FRAUD, LOGITS, "looks_like_probabilities", ["from_logits"]),
        ("hinge", *FRAUD, {}, "looks_like_probabilities", ["margins"]),
        (BCE, [1, 0], [0, 0.5], {}, "clipped", ["1 row", "index 0"]),
        (BCE, [1, 0, 0], [1, 1, 1], {}, "clipped", ["2 rows", "index 1"]),
        (SPARSE, [0, 1], [[1, 0], [1, 0]], {}, "clipped", ["1 row", "index 1"]),
        ("msle", [1, 1], [1, -1], {}, "clipped", ["negative"]),
        ("poisson", [0, 1], [0, 0], {}, "clipped", ["1 row"]),
        (BCE, [0.9, 0.2], [1, 0], {}, "maybe_swapped", []),
        ("binary_focal_crossentropy", *FRAUD, {"params": {"alpha": 0.9}}, "unused_parameter", []),
        ("mape", [0, 1], [1, 1], {}, "zero_labels", ["1 row"]),
        ("cosine_similarity", [[1, 1]], [[0, 0]], {}, "zero_vectors", []),
        ("quantile", [1], [[2, 1]], QUANTILES, "crossing_quantiles", []),
        ("mse", [0] * 20, [1] * 19 + [30], {}, "outliers", ["1 row", "20", "98%"]),
        (BCE, [1, 1], [0.9, 0.8], {"metrics": ["roc_auc"]}, "undefined_metric", ["one class"]),
    ],
)
def test_suspicious_input_causes_warning(
    get_report, name, y_true, y_pred, options, code, fragments
):
    details = get_warning_details(get_report(name, y_true, y_pred, **options))
    assert code in details
    for fragment in fragments:
        assert fragment in details[code]


def test_accurate_predictions_cause_no_warning(get_report):
    y_true, noise = np.random.default_rng(0).normal(size=(2, 500))
    assert not get_report("mse", y_true.tolist(), (y_true + noise / 3).tolist())["warnings"]
    assert not get_report("mse", y_true.tolist(), [y_true.mean()] * 500)["warnings"]
    assert not get_report(BCE, [1, 0], [1, 0])["warnings"]
    assert not get_report(BCE, [1, 0], [3, -2], from_logits=True)["warnings"]


def test_metrics_apply_costs_and_threshold(get_report):
    names = ["accuracy", "roc_auc", "mse", "confusion_matrix", "calibration"]
    metrics = get_report(BCE, *FRAUD, metrics=names, costs={"false_alarm": 1, "miss": 5})["metrics"]
    assert list(metrics) == [*names, "thresholds"]
    assert [metrics[name] for name in names[:3]] == approx([0.5, 0.5, 0.360625])
    assert metrics["confusion_matrix"] == [[1, 1], [1, 1]]
    cheapest = {"threshold": 0.25, "false_alarms": 1, "misses": 0, "cost": 1}
    assert metrics["thresholds"]["cheapest"] == cheapest | {"precision": 2 / 3, "recall": 1}
    assert get_report(BCE, *FRAUD, metrics=["recall"], threshold=0.25)["metrics"] == {"recall": 1}


@pytest.mark.parametrize(
    ("name", "y_true", "y_pred", "options"),
    [
        (BCE, [1, 0], [0.1, -0.1], LOGITS),
        ("hinge", [1, -1], [0.1, -0.1], {}),
        ("mse", [1, 0], [0.6, 0.4], {}),
        ("quadratic_cost", [0, 2], SHOP_PROBABILITIES, {}),
    ],
)
def test_metrics_accept_logits_margins_and_scores(get_report, name, y_true, y_pred, options):
    report = get_report(name, y_true, y_pred, metrics=["accuracy", "roc_auc"], **options)
    assert report["metrics"] == {"accuracy": 1, "roc_auc": 1}


def test_metrics_are_exact_for_saturated_logits(get_report):
    report = get_report(BCE, [1, 0], [60, 50], from_logits=True, metrics=["roc_auc", BCE])
    assert report["metrics"] == {"roc_auc": 1, BCE: 25}
