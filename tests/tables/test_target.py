"""Task inference, class order and target encoding."""

import numpy as np
import pytest

from app.tables.readers.json_rows.reader import read_json_arrays, read_json_rows
from app.tables.target import Target
from app.tables.target_fitting import fit_target
from tests.support.tables import capture_error, get_warning_codes


def build_label_table(labels):
    return read_json_rows([{"y": label} for label in labels])


def fit_labels(labels, **options):
    """Return the target of `labels`, after a round trip through JSON, and its warning codes."""
    target, warnings = fit_target(build_label_table(labels), ["y"], **options)
    return Target.model_validate_json(target.model_dump_json()), get_warning_codes(warnings)


def encode_labels(target, labels):
    """Return the encoded `labels`, with -1 for missing values."""
    return np.nan_to_num(target.encode(build_label_table(labels)), nan=-1).tolist()


@pytest.mark.parametrize(
    ("labels", "options", "expected_task", "expected_classes"),
    [
        (["Yes", "No"], {}, "binary", ["No", "Yes"]),
        (["ja", "nein"], {}, "binary", ["nein", "ja"]),
        (["fraud", "not fraud"], {}, "binary", ["not fraud", "fraud"]),
        (["fraud", "ok"], {"positive_class": "fraud"}, "binary", ["ok", "fraud"]),
        (["fraud", "ok", "ok"], {}, "binary", ["ok", "fraud"]),
        (["ham", "ham", "spam"], {}, "binary", ["ham", "spam"]),
        (["paid", "paid", "not paid"], {}, "binary", ["not paid", "paid"]),
        (["late", "late", "none"], {}, "binary", ["none", "late"]),
        (["yes", "yes", "no"], {}, "binary", ["no", "yes"]),
        ([1, 1, 0], {}, "binary", [0, 1]),
        ([True, False], {}, "binary", [False, True]),
        ([1, -1], {}, "binary", [-1, 1]),
        ([1, 0], {"positive_class": 0}, "binary", [1, 0]),
        ([1, 0], {"task": "multiclass"}, "multiclass", [0, 1]),
        (["T", "F", "Y"], {}, "multiclass", ["F", "T", "Y"]),
        ([10, 2, 3], {"is_classifier": True}, "multiclass", [2, 3, 10]),
    ],
)
def test_classes_preserve_labels_and_types(labels, options, expected_task, expected_classes):
    target, _ = fit_labels(labels, **options)
    assert target.task == expected_task
    assert repr(target.classes) == repr(expected_classes)  # `==` would equate 1, 1.0 and True
    assert encode_labels(target, labels) == [[expected_classes.index(label)] for label in labels]


def test_numeric_target_is_regression_and_warns_of_missing_values():
    values = [0.1, None, 2.5, 7]
    target, warning_codes = fit_labels(values)
    assert target.task == "regression"
    assert encode_labels(target, values) == [[0.1], [-1], [2.5], [7]]
    assert warning_codes == ["rows_without_target"]


def test_target_with_few_integers_warns():
    _, warning_codes = fit_labels([3, 4, 5])
    assert warning_codes == ["few_target_values"]


@pytest.mark.parametrize(
    ("y", "expected_task", "expected_encoding"),
    [
        ([[0, 0, 1], [1, 0, 0]], "multiclass", [[2], [0]]),
        ([[0, 1, 1], [0, 0, 0]], "multilabel", [[0, 1, 1], [0, 0, 0]]),
        ([[0.5, 1], [2, 3]], "regression", [[0.5, 1], [2, 3]]),
    ],
)
def test_multi_column_task_is_inferred_from_values(y, expected_task, expected_encoding):
    table = read_json_arrays([[0]] * len(y), y)
    target, _ = fit_target(table, None)
    assert (target.task, target.output_count) == (expected_task, len(y[0]))
    assert target.encode(table).tolist() == expected_encoding


def test_tags_in_one_column_are_encoded_as_multi_hot():
    labels = ["late; broken", "late", None]
    target, _ = fit_labels(labels, task="multilabel")
    assert target.classes == ["broken", "late"]
    assert encode_labels(target, labels) == [[1, 1], [0, 1], [-1, -1]]


@pytest.mark.parametrize(
    ("labels", "options", "expected_code", "expected_text"),
    [
        (["a", "a"], {}, "invalid_target", "only 'a'"),
        ([None, None], {}, "invalid_target", "No row"),
        (["a", "b", "c"], {"task": "binary"}, "invalid_target", "'multiclass'"),
        (["a", "b"], {"task": "regression"}, "invalid_target", "'a' in row 1"),
        ([0.5, 1.5, 2.5], {"is_classifier": True}, "invalid_target", "'0.5'"),
        (["a", "b"], {"positive_class": "c"}, "unknown_class", "`positive_class`"),
        (["2026-01-31", "2026-02-01"], {}, "invalid_target", "dates"),
    ],
)
def test_invalid_target_is_rejected(labels, options, expected_code, expected_text):
    error = capture_error(fit_labels, labels, **options)
    assert error.code == expected_code
    assert expected_text in error.detail


def test_boolean_classes_accept_other_literals():
    target, _ = fit_labels(["Sí", "No"])
    assert encode_labels(target, [True, False]) == [[1], [0]]


def test_unknown_class_is_rejected():
    target, _ = fit_labels(["Sí", "No"])
    error = capture_error(encode_labels, target, ["no", "maybe"])
    assert error.code == "unknown_class"
    assert "'maybe' in row 2" in error.detail
