"""Rows that are not data are skipped, and every data row keeps its input index."""

import csv
import random

import numpy as np
import pytest

from app.learning.evaluation.evaluate import EvaluationOptions, compute_evaluation
from app.learning.evaluation.evaluation_set import build_evaluation_set
from app.learning.model.prediction import predict_table
from app.tables.export import export_csv
from app.tables.formats import TableFormat
from tests.support.fitting import train_job
from tests.support.tables import capture_error, get_warning_codes, read_content
from tests.tables.readers.samples import SPANISH_CSV, get_cells, get_rows, write_csv, write_xlsx


def split_data_lines(content):
    return content.decode().split("\r\n")[1:-1]


def test_warnings_quote_skipped_rows():
    title_warning, totals_warning = read_content(SPANISH_CSV).warnings
    assert "Ventas de enero" in title_warning.detail
    assert "Total 1.247,21" in totals_warning.detail


@pytest.mark.parametrize(
    ("last_value", "expected"),
    [
        (1.4, {"brand": ["BP", "Esso", "Total"], "p": [1.5, 2, 1.4]}),
        (3.5, {"brand": ["BP", "Esso"], "p": [1.5, 2]}),
    ],
)
def test_total_row_is_skipped_only_if_it_has_column_sums(last_value, expected):
    assert get_cells(read_content(f"brand,p\nBP,1.5\nEsso,2\nTotal,{last_value}\n")) == expected


@pytest.mark.usefixtures("small_csv_blocks")
def test_totals_are_verified_across_blocks_and_retained_for_prediction():
    text = "shop,n\n" + "north,3\n" * 3000 + "Total,9000\n"
    table = read_content(text)
    assert (len(table), get_warning_codes(table.warnings)) == (3000, ["rows_below_table"])
    assert len(read_content(text, table.table_format)) == 3001


def test_sheet_metadata_and_legend_are_skipped():
    rows = [[2010 + index, 8.5 - index, 9.25] for index in range(5)]
    metadata = [["Extracted on 08/01/2027"], ["Unit", None, "Percentage"], []]
    legend = [[], ["Special value"], [":", "not available"]]
    content = write_xlsx(data=[*metadata, ["TIME", "North", "South"], *rows, *legend])
    assert get_rows(read_content(content)) == rows


@pytest.mark.usefixtures("small_csv_blocks")
@pytest.mark.parametrize("seed", range(12))
def test_csv_export_has_one_row_per_input_row(seed):
    rng = random.Random(seed)
    is_xlsx = seed % 3 == 0
    column_count = rng.choice([1, 2, 3])
    header = ["x", "y", "z"][:column_count]
    non_data_rows = [[], [""] * column_count, header]
    rows = [
        rng.choice(non_data_rows) if rng.random() < 0.15 else [index + 0.5] * column_count
        for index in range(40 if is_xlsx else 1200)
    ]
    rows.append([0.25] * column_count)
    if is_xlsx:
        content = write_xlsx(data=[header, *rows])
    else:
        line_ending = rng.choice(["\n", "\r\n", "\r\r\n"])
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        content = write_csv([header, *rows], lineterminator=line_ending, quoting=quoting)
    table = read_content(content, read_content("x\n1.5\n").table_format)
    output = export_csv({"x": table.columns["x"]}, TableFormat(), table.input_indices)
    assert split_data_lines(output) == ["" if row in non_data_rows else str(row[0]) for row in rows]


def test_predictions_and_evaluation_use_input_indices():
    rows = [{"x": index + 0.5, "y": 2.0 * index} for index in range(40)]
    model = train_job({"data": {"rows": rows}, "target": "y", "epochs": 1}).model
    reference_format = model.features.table_format
    clean_table = read_content("x,y\n1.5,2\n3.5,900\n", reference_format)
    first, second = predict_table(model, clean_table).values[:, 0]
    table = read_content("x,y\n1.5,2\n,\nx,y\n3.5,900\n", reference_format)
    predicted = predict_table(model, table)
    assert predicted.build_response("model_1")["predictions"] == [first, None, None, second]
    assert split_data_lines(predicted.to_csv()) == [str(first), "", "", str(second)]
    options = EvaluationOptions(include=["per_sample"])
    report = compute_evaluation("model_1", model, build_evaluation_set(model, table), options)
    assert report["worst"][0]["index"] == 3
    assert np.isnan(report["per_sample"]).tolist() == [False, True, True, False]
    error = capture_error(read_content, "x,y\n1.5,2\n\nsoon,3\n", reference_format)
    assert "row 3" in error.detail


def test_worst_index_of_loss_counts_blank_rows(api_client):
    response = api_client.post("/v1/losses/mae", content="y_true,y_pred\n1,1\n\n2,9\n")
    assert response.json()["worst"][0]["index"] == 2
