"""Use of a stored dataset, which was parsed without the model's format, as a model's input."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.tables import (
    build_input_matrix,
    capture_error,
    fit_transformer,
    read_content,
    read_csv_cells,
    store_and_load_table,
)

DAY_FIRST_DATES = ["17/04/2025", "01/02/2025"]
DATES_WITH_OUTLIER = ["02/11/2025", "03/11/2025", "04/11/2025", "11/25/2025"]
COMMA_NUMBERS = ["1,5", "2,25"]


def fit_cells(training_cells):
    features, _ = fit_transformer(read_csv_cells(training_cells))
    return features


def upload_cells(cells, **options):
    return store_and_load_table(read_csv_cells(cells, **options))


@pytest.mark.parametrize(
    ("training_cells", "cells", "expected_code"),
    [
        (DAY_FIRST_DATES, DATES_WITH_OUTLIER, "ambiguous_date"),
        (COMMA_NUMBERS, ["1.234", "2.500", "3.5"], "ambiguous_number"),
        (["1.5", "2.25"], ["1,234", "2,500", "3,5"], "ambiguous_number"),
        pytest.param(COMMA_NUMBERS, [*["7"] * 100, "1.234", "3.5"], "ambiguous_number", id="late"),
        pytest.param(COMMA_NUMBERS, ["3.5", *["7"] * 100, "1.234"], "ambiguous_number", id="early"),
    ],
)
def test_dialect_inferred_from_outlier_is_rejected(training_cells, cells, expected_code):
    dataset = upload_cells(cells, name="Value")
    error = capture_error(fit_cells(training_cells).transform, dataset.take(slice(1)))
    assert error.code == expected_code
    assert "'Value'" in error.detail


def test_decimal_point_inferred_from_separator_is_rejected():
    dataset = store_and_load_table(read_content("key,value\nx,1.234\n"))
    error = capture_error(fit_cells(COMMA_NUMBERS).transform, dataset)
    assert error.code == "ambiguous_number"
    assert "`decimal`" in error.detail


@pytest.mark.parametrize(
    ("training_cells", "cells", "options"),
    [
        (DAY_FIRST_DATES, DATES_WITH_OUTLIER, {"date_order": "mdy"}),
        (DAY_FIRST_DATES, ["11/25/2025"], {}),
        (DAY_FIRST_DATES, ["11/02/2025", "11/25/2025", "11/26/2025", "11/27/2025"], {}),
        (DAY_FIRST_DATES, ["02/11/2025", "25/11/2025"], {}),
        (["2025-04-17", "2025-02-01"], DATES_WITH_OUTLIER, {}),
        (COMMA_NUMBERS, ["1.234", "2.500", "3.5"], {"decimal": "."}),
        (COMMA_NUMBERS, ["3.5", "7"], {}),
        (COMMA_NUMBERS, ["1.234", *["3.5"] * 200], {}),
    ],
)
def test_specified_or_unambiguous_dialect_has_same_inputs_as_file(training_cells, cells, options):
    features = fit_cells(training_cells)
    expected = build_input_matrix(features, read_csv_cells(cells, features.table_format, **options))
    assert np.array_equal(build_input_matrix(features, upload_cells(cells, **options)), expected)


def test_column_that_model_does_not_require_is_not_checked():
    training_table = read_content("day;units\n17/04/2025;1\n18/04/2025;2\n")
    features, _ = fit_transformer(training_table, excluded_columns=["day"])
    dataset = store_and_load_table(read_content("day;units\n02/11/2025;1\n11/25/2025;2\n"))
    assert len(build_input_matrix(features, dataset)) == 2


def test_blob_without_evidence_is_accepted():
    table = replace(read_csv_cells(DATES_WITH_OUTLIER), dialect_evidence=[])
    assert len(build_input_matrix(fit_cells(DAY_FIRST_DATES), store_and_load_table(table))) == 4
