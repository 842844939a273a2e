"""The loss route's reference, groups, date buckets, datasets, unlabelled rows and hard labels."""

import io

import numpy as np
import polars as pl
import pytest
from pydantic import TypeAdapter
from pytest import approx
from sklearn import metrics as reference

from app.learning.scoring import LossReport
from benchmarks.harness.client import assert_success
from tests.support.problems import assert_error

REPORT_ADAPTER = TypeAdapter(LossReport)
SOURCES = ["csv", "parquet", "npz", "dataset"]


def parse_report(response):
    report = assert_success(response)
    REPORT_ADAPTER.validate_python(report)  # The server does not validate this response.
    return report


@pytest.fixture
def post_json(api_client):
    return lambda name, **body: api_client.post(f"/v1/losses/{name}", json=body)


@pytest.fixture
def post_table(api_client):
    def post_table(name, source, columns, **options):
        file = io.BytesIO()
        frame = pl.DataFrame(columns, strict=False)
        if source == "npz":
            np.savez(
                file,
                **{
                    column.name: column.to_numpy().astype(
                        str if column.dtype == pl.String else float
                    )
                    for column in frame
                },
            )
        else:
            getattr(frame, "write_parquet" if source == "parquet" else "write_csv")(file)
        if source != "dataset":
            return api_client.post(f"/v1/losses/{name}", content=file.getvalue(), params=options)
        dataset = assert_success(api_client.post("/v1/datasets", content=file.getvalue()))
        return api_client.post(f"/v1/losses/{name}", json={"dataset": dataset["id"], **options})

    return post_table


def list_warning_codes(report):
    return [warning["code"] for warning in report["warnings"]]


@pytest.mark.parametrize("source", SOURCES)
def test_table_gives_same_report_as_json(post_json, post_table, source):
    rng = np.random.default_rng(0)
    sold = rng.poisson(9, 120)
    columns = {
        "sold": [None if index % 7 == 0 else int(value) for index, value in enumerate(sold)],
        "new": (sold + rng.normal(0, 1, 120)).tolist(),
        "old": (sold + rng.normal(0, 4, 120)).tolist(),
        "store": rng.choice(["north", "south"], 120).tolist(),
        "at": [f"2027-01-{day:02}T23:30:00Z" for day in rng.integers(1, 29, 120)],
    }
    options = {"skip_unlabelled": True, "time_zone": "Asia/Tokyo", "metrics": ["wape"]}
    options["include"] = ["per_sample", "gradient"]
    names = {"y_true": "sold", "y_pred": "new", "y_reference": "old"}
    expected = parse_report(
        post_json(
            "mae",
            **{field: columns[name] for field, name in names.items()},
            group_by={"store": columns["store"], "at:week": columns["at"]},
            cluster_by={"at:day": columns["at"]},
            **options,
        )
    )
    assert (expected["n"], expected["pending"]) == (102, 18)
    assert expected["reference"]["verdict"] == "better"
    assert expected["reference"]["cluster_count"] <= 28
    weeks = [group["group"]["at:week"] for group in expected["groups"]]
    assert weeks == sorted(weeks)
    assert weeks[0] == "2026-12-28"
    names |= {"group_by": "store,at:week", "cluster_by": "at:day"}
    assert parse_report(post_table("mae", source, columns, **names, **options)) == expected


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("clusters", [["a", "b", "c"], [5, 1e9, -2], [0.5, 0.25, 0.75]])
def test_reference_and_cluster_columns_are_found_by_name(post_table, source, clusters):
    columns = {"y_true": [2.0] * 6, "y_pred": [3.0] * 6, "y_reference": [5.0] * 6}
    report = parse_report(post_table("mae", source, columns | {"cluster_by": clusters * 2}))
    assert (report["reference"]["difference"], report["reference"]["cluster_count"]) == (-2, 3)
    assert "too_few_to_compare" in list_warning_codes(report)


@pytest.mark.parametrize(
    ("name", "options", "code", "fragments"),
    [
        ("mae", {"y_reference": [1]}, "shape_mismatch", ["y_reference"]),
        ("bce", {"y_reference": [0.5, 3]}, "out_of_range", ["y_reference[1]", "3"]),
        ("mse", {"y_reference": [0, 1e200]}, "overflow", ["y_reference[1]"]),
        ("mae", {"cluster_by": [1, 2]}, "invalid_request", ["cluster_by", "y_reference"]),
        ("mae", {"y_reference": [0, 1], "cluster_by": [1]}, "shape_mismatch", ["cluster_by"]),
        ("mae", {"time_zone": "Paris"}, "unknown_time_zone", ["Paris"]),
        ("mae", {"group_by": {"t:day": ["2027-01-04", "soon"]}}, "invalid_date", ["soon"]),
        ("mae", {"y_true": [1, None]}, "invalid_number", ["y_true[1]", "skip_unlabelled"]),
        ("mae", {"y_true": [None, None], "skip_unlabelled": True}, "no_labels", ["y_true"]),
        ("mae", {"y_true": [1, None, 2], "skip_unlabelled": True}, "shape_mismatch", ["y_pred"]),
        ("bce", {"y_true": [None, 7], "skip_unlabelled": True}, "out_of_range", ["y_true[1]"]),
        ("bce", {"y_pred": ["a", "b"]}, "invalid_number", ["y_pred[0]", "zero_one"]),
        ("zero_one", {"y_pred": [0.2, 0.9]}, "invalid_label", ["y_pred[0]", "0.2"]),
        ("zero_one", {"y_pred": [0, 5], "classes": [0, 1]}, "unknown_class", ["y_pred[1]"]),
        ("zero_one", {"threshold": 0.3}, "invalid_request", ["threshold"]),
        ("zero_one", {"include": ["gradient"]}, "invalid_request", ["gradient"]),
        ("zero_one", {"metrics": ["acuracy"]}, "unknown_metric", ["accuracy"]),
        *(
            ("zero_one", {"metrics": [metric]}, "wrong_metric", [metric])
            for metric in ("roc_auc", "bce", "calibration", "top_2_accuracy", "wape", "mse")
        ),
        (
            "zero_one",
            {"y_true": ["cat", "dog"], "y_pred": ["cat", "cat"], "metrics": ["recall"]},
            "invalid_classes",
            ["recall", "classes"],
        ),
    ],
)
def test_invalid_request_is_rejected(post_json, name, options, code, fragments):
    body = {"y_true": [0, 1], "y_pred": [0, 1]} | options
    assert_error(post_json(name, **body), code, fragments)


def test_unknown_dataset_and_frequency_are_rejected(post_json, post_table):
    assert_error(post_json("mae", dataset="absent"), "dataset_not_found", ["absent"], 404)
    columns = {"y_true": [1], "y_pred": [2], "at": ["2027-01-04"]}
    assert_error(post_table("mae", "csv", columns, group_by="at:year"), "unknown_frequency")


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_group_equals_request_with_its_rows(post_json, reduction):
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2], 20)[rng.permutation(60)]
    arrays = {"y_true": rng.integers(0, 2, 60), "y_pred": rng.random(60)}
    arrays["sample_weight"] = rng.random(60) * (groups < 2)
    options = {"metrics": ["roc_auc", "f1"], "threshold": 0.3, "class_weight": {"1": 4}}

    def score_rows(rows, **fields):
        fields |= {field: values[rows].tolist() for field, values in arrays.items()}
        return parse_report(post_json("bce", reduction=reduction, **fields, **options))

    *weighted, unweighted = score_rows(slice(None), group_by=groups.tolist())["groups"]
    for group in weighted:
        expected = score_rows(groups == group["group"])
        for field in ("n", "value", "baseline", "metrics"):
            assert group[field] == approx(expected[field])
    assert (unweighted["baseline"], unweighted["metrics"]) == (None, {"roc_auc": None, "f1": None})


def test_undefined_group_metric_is_null_with_warning(post_json):
    body = {"y_true": [0, 4], "y_pred": [1, 6], "group_by": ["a", "b"], "metrics": ["bias"]}
    report = parse_report(post_json("mae", **body))
    assert [group["metrics"]["bias"] for group in report["groups"]] == [0.5, None]
    assert "undefined_metric" in list_warning_codes(report)


def test_details_of_many_groups_must_be_requested(post_json):
    body = {field: list(range(1001)) for field in ("y_true", "y_pred", "group_by")}
    report = parse_report(post_json("mse", **body))
    assert list_warning_codes(report) == ["group_details_omitted"]
    assert "baseline" not in report["groups"][7]
    report = parse_report(post_json("mse", **body, include=["group_details"]))
    assert report["groups"][7]["baseline"] == {"value": 0, "prediction": 7}


@pytest.mark.parametrize(
    ("dates", "frequency", "expected"),
    [
        (["2027-01-31T23:30:00Z", None, "2027-01-31T22:30:00Z"], "month", ["01-01", "02-01", None]),
        (["2027-01-05T00:30:00+02:00", "2027-01-05T00:30:00+01:00"], "day", ["01-04", "01-05"]),
        (["2027-01-04 23:30:00", "2027-01-05 00:10:00"], "day", ["01-04", "01-05"]),
        (["18/01/2027", "17/01/2027"], "week", ["01-11", "01-18"]),
        (["2027-07-04 23:30:00"], "hour", ["07-04T23:00:00+02:00"]),
    ],
)
def test_date_buckets_are_local_and_chronological(post_table, dates, frequency, expected):
    columns = {"y_true": [1] * len(dates), "y_pred": [9, 5, 2][: len(dates)], "at": dates}
    options = {"group_by": f"at:{frequency}", "time_zone": "Europe/Paris"}
    groups = parse_report(post_table("mae", "csv", columns, **options))["groups"]
    assert [group["group"] for group in groups] == [key and f"2027-{key}" for key in expected]


def test_per_row_arrays_align_with_blank_and_unlabelled_rows(api_client):
    content = "y_true,y_pred,note\n1,2,a\n\n,,b\n1,4,c\n,7,d\n"
    query = {"include": "per_sample,gradient", "skip_unlabelled": True}
    report = parse_report(api_client.post("/v1/losses/mse", content=content, params=query))
    assert report["per_sample"] == [1, None, None, 9, None]
    assert report["gradient"] == [1, None, None, 3, None]
    assert ([row["index"] for row in report["worst"]], report["pending"]) == ([3, 0], 2)
    response = api_client.post("/v1/losses/mse", content=content)
    assert_error(response, "invalid_number", ["index 2", "skip_unlabelled"])


def test_unreadable_label_is_not_pending(api_client):
    content = "y_true,y_pred\n" + "1.5,2\n" * 200 + "oops,3\n"
    query = {"skip_unlabelled": True, "types": '{"y_true": "number"}'}
    response = api_client.post("/v1/losses/mse", content=content, params=query)
    assert_error(response, "invalid_number", ["oops"])


def test_null_rows_may_fill_whole_chunks_of_a_matrix(post_json):
    y_true = [None] * 30_000 + [[0, 1], None, [1, 0]]
    body = {"y_true": y_true, "y_pred": [[0, 1]] * len(y_true), "skip_unlabelled": True}
    report = parse_report(post_json("cce", **body))
    assert (report["n"], report["pending"], report["worst"][0]["index"]) == (2, 30_001, 30_002)
    assert "index 30002" in report["warnings"][0]["detail"]


@pytest.mark.parametrize(
    ("classes", "options", "average"),
    [
        (["bags", "hats", "shoes"], {}, {"average": "macro"}),
        ([3, 10, 20], {}, {"average": "macro"}),
        ([0, 1], {}, {}),
        ([False, True], {}, {}),
        (["no", "yes"], {}, {"pos_label": "yes"}),
        (["ok", "fraud"], {"classes": ["ok", "fraud"]}, {"pos_label": "fraud"}),
    ],
)
def test_hard_labels_match_scikit_learn(post_json, post_table, classes, options, average):
    rng = np.random.default_rng(0)
    y_true, y_pred = rng.choice(classes, (2, 80)).tolist()
    weights = {"sample_weight": rng.random(80).tolist()}
    options = options | {"metrics": ["accuracy", "precision", "recall", "f1", "confusion_matrix"]}
    arrays = {"y_true": y_true, "y_pred": y_pred, **weights}
    report = parse_report(post_json("zero_one", **arrays, **options))
    assert report["classes"] == classes
    assert report["value"] == approx(reference.zero_one_loss(y_true, y_pred, **weights))
    worst = report["worst"][0]
    assert (worst["y_true"], worst["y_pred"]) == (y_true[worst["index"]], y_pred[worst["index"]])
    constant = [report["baseline"]["prediction"]] * 80
    assert report["baseline"]["value"] == approx(
        reference.zero_one_loss(y_true, constant, **weights)
    )
    scores = reference.precision_recall_fscore_support(
        y_true, y_pred, **{"average": "binary"} | average, **weights
    )
    matrix = reference.confusion_matrix(y_true, y_pred, labels=classes, **weights)
    for each in (report, parse_report(post_table("zero_one", "csv", arrays, **options))):
        *scalars, actual_matrix = each["metrics"].values()
        assert scalars == approx([1 - report["value"], *scores[:3]])
        np.testing.assert_allclose(actual_matrix, matrix)


@pytest.mark.parametrize("y_true", [["no", "yes", "no", "yes"], ["no", "maybe", "no", "yes"]])
def test_constant_boolean_column_matches_labels(post_table, y_true):
    report = parse_report(post_table("zero_one", "csv", {"y_true": y_true, "y_pred": ["no"] * 4}))
    assert report["value"] == 0.5


def test_hard_labels_take_reference_groups_and_class_weights(post_json):
    report = parse_report(
        post_json(
            "zero_one",
            y_true=["a", "b", "c", None],
            y_pred=["A", "b", "d", "z"],
            y_reference=["a", "x", "x", "x"],
            group_by=[1, 2, 2, 3],
            class_weight={"c": 2},
            skip_unlabelled=True,
        )
    )
    assert (report["value"], report["reference"]["value"]) == (0.5, 0.75)
    assert report["classes"] == ["a", "b", "c", "d"]
    assert [group["baseline"]["prediction"] for group in report["groups"]] == ["c", "a"]
    assert "unmatched_class" in list_warning_codes(report)
