"""The comparison of two stored models: one loss, the same rows, and none that a model has seen."""

import io
import json
from contextlib import closing

import numpy as np
import pytest
from sklearn import metrics

from app.config import Settings
from app.exceptions import InvalidInputError
from app.learning.evaluation.evaluate import EvaluationOptions
from app.learning.model.prediction import predict_table
from app.services.table_sources import DatasetReference, JsonArrays, JsonRows, TableFile
from app.store import Store
from app.tables.formats import ReadOptions
from app.tables.readers.json_rows.reader import parse_json_rows, read_json_rows
from tests.support.fitting import generate_order_rows
from tests.support.stored_models import ModelFactory

pytestmark = pytest.mark.slow

OLD_ROWS, RECENT_ROWS, NEW_ROWS = (generate_order_rows(200, seed) for seed in range(3))
OTHER_TARGETS = ["returned", "kind"]
COARSE = {"ignore": [*OTHER_TARGETS, "amount", "noise", "shop"]}  # The only feature is `carrier`.
HOLDOUT = {"validation": {"fraction": 0.25}}


@pytest.fixture(scope="module")
def factory(tmp_path_factory):
    with closing(Store(Settings(data_dir=tmp_path_factory.mktemp("store")))) as store:
        yield ModelFactory(store)


@pytest.fixture(scope="module")
def old_dataset(factory):
    return factory.add_dataset(OLD_ROWS)


@pytest.fixture(scope="module")
def old_model(factory, old_dataset):
    return factory.train_model(old_dataset, "days", ignore=OTHER_TARGETS)


def compare_models(factory, model_id, reference_id, source, **options):
    source = JsonRows(source) if isinstance(source, list) else source
    options = EvaluationOptions(reference=reference_id, include=["per_sample"], **options)
    service = factory.evaluation
    return service.evaluate_model(service.load_model(model_id), source, options)


def assert_rejected(code, *arguments, match=None):
    with pytest.raises(InvalidInputError, match=match) as caught:
        compare_models(*arguments)
    assert caught.value.code == code


def predict_values(factory, model_id, rows):
    model = factory.store.models.load_model(model_id)
    return predict_table(model, read_json_rows(rows), None, 1).values[:, 0]


def list_scored_rows(report):
    return np.flatnonzero(~np.isnan(report["per_sample"])).tolist()


def list_warning_codes(report):
    return [warning.code for warning in report["warnings"]]


def select_columns(rows, *names):
    return [{name: row[name] for name in names} for row in rows]


def create_csv_source(rows):
    lines = [",".join(map(str, values)) for values in (rows[0], *(row.values() for row in rows))]
    return TableFile(io.BytesIO("\n".join(lines).encode()), ReadOptions())


def test_every_source_scores_both_models_with_one_weighted_loss(factory, old_model):
    rows = [row | {"weight": 1 + index % 5} for index, row in enumerate(RECENT_ROWS + NEW_ROWS)]
    model = factory.train_model(
        factory.add_dataset(rows[:200]), "days", loss="mae", sample_weight="weight", **COARSE
    )
    rows, content = rows[200:], json.dumps(rows[200:]).encode()
    y_true, weights = np.transpose([(row["days"], row["weight"]) for row in rows])
    expected, expected_reference = (
        metrics.mean_absolute_error(
            y_true, predict_values(factory, each, rows), sample_weight=weights
        )
        for each in (model, old_model)
    )
    for source in (
        rows,
        JsonRows(parse_json_rows(content, 1, len(content) - 1)),
        create_csv_source(rows),
        DatasetReference(factory.add_dataset(rows)),
    ):
        report = compare_models(factory, model, old_model, source, cluster_by="shop")
        comparison = report["reference"]
        assert (report["n"], report["excluded_rows"]) == (200, 0)
        assert (report["value"], comparison["value"]) == pytest.approx(
            (expected, expected_reference)
        )
        assert (comparison["verdict"], comparison["cluster_count"]) == ("worse", 12)
        assert "different_objective" in list_warning_codes(report)


def test_timestamps_are_grouped_and_clustered_by_day_in_time_zone(factory, old_model):
    rows = [
        row | {"time": f"2027-01-{1 + index // 20:02}T{index % 20:02}:00:00Z"}
        for index, row in enumerate(NEW_ROWS)
    ]
    options = {"group_by": "time:day", "cluster_by": "time:day", "time_zone": "Asia/Tokyo"}
    report = compare_models(factory, old_model, old_model, rows, **options)
    assert [group["n"] for group in report["groups"]] == [15, *[20] * 9, 5]
    assert report["reference"]["cluster_count"] == 11


def test_reference_with_other_positive_class_has_its_own_log_loss(factory, old_dataset):
    model, reference = (
        factory.train_model(old_dataset, "returned", ignore=["days", "kind"], positive_class=label)
        for label in ("yes", "no")
    )
    is_kept = [row["returned"] == "no" for row in NEW_ROWS]
    expected = metrics.log_loss(is_kept, predict_values(factory, reference, NEW_ROWS))
    report = compare_models(factory, model, reference, NEW_ROWS)
    assert report["reference"]["value"] == pytest.approx(expected, rel=1e-4)


def test_each_model_parses_file_in_its_own_format(factory):
    """`1.500` is 1.5 for one model, and 1500 for the other."""
    model, reference = (
        factory.train_model(
            factory.add_dataset([{"x": f"{x}{mark}25", "y": x} for x in range(100)]),
            "y",
            task="regression",
        )
        for mark in ".,"
    )
    rows = [{"x": f"{x}.500", "y": x} for x in range(1, 9)]
    report = compare_models(factory, model, reference, create_csv_source(rows))
    for model_id, value, scale in (
        (model, report["value"], 1),
        (reference, report["reference"]["value"], 1000),
    ):
        predictions = predict_values(
            factory, model_id, [{"x": (x + 0.5) * scale} for x in range(1, 9)]
        )
        assert value == pytest.approx(metrics.mean_squared_error(range(1, 9), predictions))


@pytest.mark.parametrize("fields", [{"ignore": OTHER_TARGETS}, COARSE], ids=["fine", "coarse"])
def test_training_rows_of_both_models_and_ancestors_are_excluded(factory, old_model, fields):
    ancestor = factory.train_model(factory.add_dataset(RECENT_ROWS[:100]), "days", **fields)
    model = factory.train_model(factory.add_dataset(RECENT_ROWS[100:]), "days", start_from=ancestor)
    rows = OLD_ROWS + RECENT_ROWS + NEW_ROWS
    for pair in ((model, old_model), (old_model, model)):
        report = compare_models(factory, *pair, create_csv_source(rows))
        assert (report["excluded_rows"], list_scored_rows(report)) == (400, [*range(400, 600)])
    assert_rejected("no_unseen_rows", factory, model, old_model, rows[:400], match="400")


def test_row_that_had_no_label_in_training_is_unseen(factory):
    dataset = factory.add_dataset(OLD_ROWS + [row | {"days": None} for row in NEW_ROWS])
    model = factory.train_model(dataset, "days", **COARSE)
    report = compare_models(factory, model, model, OLD_ROWS + NEW_ROWS)
    assert list_scored_rows(report) == [*range(200, 400)]


def test_changed_columns_do_not_hide_training_rows(factory, old_dataset):
    for fields in ({"ignore": OTHER_TARGETS}, COARSE):
        model = factory.train_model(old_dataset, "days", **fields)
        rows = [row | {"kind": "changed", "days": 1} for row in OLD_ROWS]
        assert_rejected("no_unseen_rows", factory, model, model, rows)


def test_continuous_label_distinguishes_rows_with_coarse_features(factory):
    rows = select_columns(OLD_ROWS + NEW_ROWS, "carrier", "noise")
    model = factory.train_model(factory.add_dataset(rows[:200]), "noise")
    scored_rows = list_scored_rows(compare_models(factory, model, model, rows))
    assert min(scored_rows) >= 200
    assert len(scored_rows) > 190


def test_indistinguishable_rows_need_assume_unseen(factory):
    rows = select_columns(OLD_ROWS + NEW_ROWS, "carrier", "returned")
    model = factory.train_model(factory.add_dataset(rows[:200]), "returned")
    assert_rejected("no_unseen_rows", factory, model, model, rows[200:])
    report = compare_models(factory, model, model, rows[200:], assume_unseen=True)
    assert (report["n"], report["reference"]["verdict"]) == (200, "inconclusive")


@pytest.mark.parametrize("fields", [{"ignore": OTHER_TARGETS}, COARSE], ids=["fine", "coarse"])
def test_validation_rows_are_excluded_unless_both_models_used_them(factory, old_model, fields):
    dataset = factory.add_dataset(RECENT_ROWS)
    model, sibling = (
        factory.train_model(dataset, "days", epochs=epochs, **HOLDOUT, **fields)
        for epochs in (9, 2)
    )
    report = compare_models(factory, model, old_model, RECENT_ROWS + NEW_ROWS)
    assert list_scored_rows(report) == [*range(200, 400)]

    report = compare_models(factory, model, sibling, DatasetReference(dataset))
    scores = factory.store.models.get_card(model).scores
    assert (report["n"], report["value"]) == (scores.rows, pytest.approx(scores.loss))
    assert "shared_validation_rows" in list_warning_codes(report)

    other_split = factory.train_model(dataset, "days", seed=2, **HOLDOUT, **fields)
    assert_rejected("no_unseen_rows", factory, model, other_split, RECENT_ROWS)


def test_training_rows_are_excluded_after_dataset_is_deleted(factory, old_model):
    dataset = factory.add_dataset(RECENT_ROWS)
    model = factory.train_model(dataset, "days", ignore=OTHER_TARGETS, **HOLDOUT)
    coarse_model = factory.train_model(dataset, "days", **COARSE)
    factory.store.datasets.delete_dataset(dataset)
    report = compare_models(factory, model, old_model, RECENT_ROWS)
    assert report["excluded_rows"] == 200 - factory.store.models.get_card(model).scores.rows
    assert "validation_rows_unknown" in list_warning_codes(report)
    assert_rejected("no_unseen_rows", factory, coarse_model, old_model, RECENT_ROWS)


def test_column_that_only_reference_needs_is_named(factory, old_dataset, old_model):
    model = factory.train_model(old_dataset, "days", **COARSE)
    rows = select_columns(NEW_ROWS, "carrier", "days")
    assert_rejected("missing_column", factory, model, old_model, rows, match=f"{old_model}.*amount")


def test_positional_columns_must_mean_the_same_to_both_models(factory):
    model, reference = (
        factory.train_model(factory.add_dataset(select_columns(OLD_ROWS, *names, "days")), "days")
        for names in (("amount", "noise"), ("noise", "amount"))
    )
    x, y = [[row["amount"], row["noise"]] for row in NEW_ROWS], [row["days"] for row in NEW_ROWS]
    assert compare_models(factory, model, model, JsonArrays(x, y))["n"] == 200
    assert_rejected("incomparable_models", factory, model, reference, JsonArrays(x, y))


def test_evaluation_counts_training_rows_and_scores_other_rows(factory, old_model):
    def evaluate_rows(rows, **options):
        model = factory.evaluation.load_model(old_model)
        options = EvaluationOptions(**options)
        return factory.evaluation.evaluate_model(model, JsonRows(rows), options)

    new_report, old_report = evaluate_rows(NEW_ROWS), evaluate_rows(OLD_ROWS)
    assert "training_rows" not in new_report
    assert "training_rows" not in list_warning_codes(new_report)
    assert (old_report["training_rows"], old_report["unseen"]) == (200, None)
    assert "training_rows" not in evaluate_rows(OLD_ROWS, assume_unseen=True)

    report = evaluate_rows(OLD_ROWS + NEW_ROWS)
    assert (report["n"], report["training_rows"], report["unseen"]["n"]) == (400, 200, 200)
    assert "training_rows" in list_warning_codes(report)
    assert report["value"] == pytest.approx((old_report["value"] + new_report["value"]) / 2)
    assert report["unseen"]["value"] == pytest.approx(new_report["value"])
    assert report["unseen"]["metrics"] == pytest.approx(new_report["metrics"])
