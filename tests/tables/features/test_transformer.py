"""Transformation of prediction inputs, compared with that of the training rows."""

import numpy as np
import pytest
from pydantic import ValidationError

from app.tables.features import FeatureTransformer
from app.tables.readers.json_rows.reader import read_json_arrays, read_json_rows
from tests.support.tables import (
    build_input_matrix,
    capture_error,
    fit_transformer,
    get_warning_codes,
    read_content,
)

ORDERS_CSV = """\
order_id;day;price;city;zip;gift;comment;shop;returned
A1;31/01/2026;1.234,50;Málaga;08001;Sí;the parcel is very late;web;Sí
A2;03/04/2026;2.500;León;28004;No;I want my money back;web;No
A3;05/06/2026;;Málaga;08001;No;where is my parcel now;web;No
A4;07/08/2026;19,90;León;28004;Sí;please refund my money today;web;Sí
"""
SECOND_ROW = {
    "day": "2026-04-03",
    "price": 2500,
    "city": "León",
    "zip": "28004",
    "gift": False,
    "comment": "I want my money back",
}


@pytest.fixture(scope="module")
def training_table():
    return read_content(ORDERS_CSV.encode("cp1252"))


@pytest.fixture(scope="module")
def features(training_table):
    transformer, _ = fit_transformer(training_table, excluded_columns=["returned"])
    return transformer


@pytest.fixture(scope="module")
def training_inputs(features, training_table):
    return build_input_matrix(features, training_table)


def transform_row(features, row):
    return features.transform(read_json_rows([row], features.table_format))


def test_id_and_constant_columns_are_excluded_with_warnings(training_table):
    features, warnings = fit_transformer(training_table, excluded_columns=["returned"])
    assert features.required_columns == ["day", "price", "city", "zip", "gift", "comment"]
    assert get_warning_codes(warnings) == ["id_columns", "constant_columns"]
    assert "'order_id'" in warnings[0].detail
    assert "'shop'" in warnings[1].detail


def test_blocks_have_same_inputs_and_warnings_as_whole_table(features):
    table = read_content(ORDERS_CSV.replace("León", "Lugo"), features.table_format)
    expected, expected_warnings = features.transform(table)
    warnings = []
    blocks = list(features.transform_blocks(table, warnings, block_row_count=3))
    assert np.array_equal(np.vstack([block.dense for block in blocks]), expected.dense)
    sparse_indices = np.hstack([block.sparse.indices for block in blocks])
    assert np.array_equal(sparse_indices, expected.sparse.indices)
    assert warnings == expected_warnings
    assert "2 rows" in warnings[0].detail


def test_permuting_column_changes_only_its_inputs(features, training_inputs):
    source_columns = np.array(features.get_source_columns())
    for name in features.required_columns:
        table = read_content(ORDERS_CSV)
        table.named_columns[name] = table.named_columns[name].take(np.array([1, 2, 3, 0]))
        is_changed = (build_input_matrix(features, table) != training_inputs).any(axis=0)
        assert set(source_columns[is_changed]) == {name}


@pytest.mark.parametrize(
    "content",
    [
        "day;price;city;zip;gift;comment\n"
        "03/04/2026;2.500;León;28004;No;I want my money back".encode("cp1252"),
        "comment,Gift,ZIP,city,price,day,extra,returned\n"
        "I want my money back,false,28004,León,2500.0,2026-04-03,01/02/2026,who knows",
        "A2;03/04/2026;2.500;León;28004;No;I want my money back;web",
        [SECOND_ROW],
        [dict(reversed(SECOND_ROW.items())) | {"extra": {"a": [1]}, "returned": "?"}],
        [SECOND_ROW | {"day": "03/04/2026", "price": "2.500", "zip": 28004, "gift": "no"}],
    ],
)
def test_single_row_has_same_inputs_as_in_training(features, training_inputs, content):
    read_rows = read_json_rows if isinstance(content, list) else read_content
    table = read_rows(content, features.table_format)
    assert np.array_equal(build_input_matrix(features, table), training_inputs[1:2])
    _, warnings = features.transform(table)
    assert warnings == []


def test_dataset_with_other_types_is_cast_to_training_types(features, training_inputs):
    dataset = read_content(
        "day,price,city,zip,gift,comment\n46053,1234.5,Málaga,8001,1,the parcel is very late",
        types={"day": "number"},
    )
    assert np.array_equal(build_input_matrix(features, dataset), training_inputs[:1])


@pytest.mark.parametrize("label", ["Yes", "No", "unknown"])
def test_dataset_with_one_boolean_literal_matches_category_label(label):
    training_table = read_content("n,contract\n" + "1,Yes\n2,No\n3,unknown\n" * 5)
    features, _ = fit_transformer(training_table)
    content = f"n,contract\n1,{label}\n"
    dataset, table = read_content(content), read_content(content, features.table_format)
    assert features.transform(dataset)[1] == []
    inputs = build_input_matrix(features, dataset)
    assert np.array_equal(inputs, build_input_matrix(features, table))


def test_misspelled_column_is_rejected_with_both_names(features):
    row = {name.replace("price", "prize"): cell for name, cell in SECOND_ROW.items()}
    error = capture_error(transform_row, features, row)
    assert error.code == "missing_column"
    assert "needs 'price'" in error.detail
    assert "'prize'" in error.detail


@pytest.mark.parametrize("name", ["price", "day"])
def test_unreadable_cell_is_rejected_with_column_and_value(features, name):
    error = capture_error(transform_row, features, SECOND_ROW | {name: "soon"})
    assert f"'{name}' has 'soon'" in error.detail


def test_list_in_number_column_is_rejected(features):
    error = capture_error(transform_row, features, SECOND_ROW | {"price": [1, 2]})
    assert error.code == "unreadable_column"


def test_array_of_wrong_width_is_rejected(features):
    assert capture_error(features.transform, read_json_arrays([[1, 2]])).code == "wrong_width"


@pytest.mark.parametrize("name", ["day", "city"])
def test_missing_value_warns_if_training_had_none(features, name):
    _, warnings = transform_row(features, SECOND_ROW | {name: None})
    assert get_warning_codes(warnings) == ["missing_values"]


def test_non_boolean_cell_in_boolean_column_is_unseen_label(features):
    table = read_json_rows([SECOND_ROW | {"gift": "maybe"}], features.table_format)
    assert get_warning_codes(table.warnings) == ["unseen_category"]
    assert len(build_input_matrix(features, table)) == 1


def test_columns_without_header_are_matched_by_position_or_generated_name():
    table = read_content("T,2,8\nI,5,12\nF,4,11\n")
    features, _ = fit_transformer(table, excluded_columns=["column_1"])
    expected = build_input_matrix(features, table)[1:2]
    reference_format = features.table_format
    for row_table in (
        read_content("5,12", reference_format),
        read_content("?,5,12", reference_format),
        read_json_arrays([[5, 12]]),
        read_content("column_3,column_2\n12,5", reference_format),
        read_json_rows([{"column_3": 12, "column_2": 5}], reference_format),
    ):
        assert np.array_equal(build_input_matrix(features, row_table), expected)


def test_id_columns_preserve_leading_zeros(features):
    table = read_content(ORDERS_CSV.replace("A1", "007"), features.table_format)
    ids = {name: column.to_list() for name, column in features.get_id_columns(table).items()}
    assert ids == {"order_id": ["007", "A2", "A3", "A4"]}


@pytest.mark.parametrize(
    ("key", "changes"),
    [
        ("numbers", {"edges": [2, 1]}),
        ("numbers", {"scale": 0}),
        ("numbers", {"column": "city"}),
        ("categories", {"column": "nowhere"}),
        ("texts", {"weights": [1]}),
    ],
)
def test_inconsistent_stored_features_fail_validation(features, key, changes):
    document = features.model_dump()
    document[key][0] |= changes
    with pytest.raises(ValidationError):
        FeatureTransformer.model_validate(document)


@pytest.mark.parametrize(
    ("x", "expected_text"),
    [
        ([[1, 2], [3]], "`x[1]`"),
        ([[1, [2]], [3, 4]], "`x[0][1]`"),
        ([{}], "`x[0]`"),
        ([], "`x`"),
    ],
)
def test_ragged_array_is_rejected_with_index(x, expected_text):
    assert expected_text in capture_error(read_json_arrays, x).detail
