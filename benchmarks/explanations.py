"""Latency of explaining one row, versus SHAP's KernelExplainer at equal error.

Both use the same default model and the same background rows. KernelExplainer runs in-process, on
Talweg's engine and with the features already encoded. Its `nsamples` doubles until its error is at
most Talweg's, and its time at Talweg's error is interpolated.
"""

import math
import statistics
import time
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import shap

from app.core.arrays import CsrMatrix, NetworkInputs
from app.learning.model.model import Model
from app.tables.readers.json_rows.reader import read_json_rows
from benchmarks.harness.client import assert_success
from benchmarks.harness.deployment import run_temporary_server
from benchmarks.harness.reporting import (
    create_argument_parser,
    format_duration,
    format_outcome,
    print_table,
)
from benchmarks.harness.timing import measure_seconds
from benchmarks.public_tables import TableFile

TABLES = {
    "Penguins": TableFile("penguins.csv", "species"),
    "Diamonds": TableFile("diamonds.csv", "price"),
    "White wine quality": TableFile(
        "winequality-white.csv", "quality", read_csv_options={"sep": ";"}
    ),
    "Telco churn": TableFile(
        "Telco-Customer-Churn.csv", "Churn", ["customerID"], read_csv_options={"na_values": " "}
    ),
    "Credit default": TableFile("credit_default.csv", "default_payment_next_month", ["ID"]),
    "Insurance (CoIL 2000)": TableFile("coil2000.csv", "CARAVAN"),
}
MAX_TRAINING_ROWS = 3_000
MAX_LATENCY_SECONDS = 0.02
MIN_SPEEDUP = 10
MAX_ENUMERATED_COLUMNS = 9
REFERENCE_PERMUTATION_PAIRS = 20  # for each background row
EXACT_ERROR = 1e-4  # float32 rounding


class Measurement(NamedTuple):
    seconds: float
    error: float


class CoalitionGame:
    """One row and the background. A cell is the index of a row with the same encoded value."""

    def __init__(self, model, row):
        self.model, background = model, model.background
        features, names = model.features, model.features.required_columns
        inputs, _ = features.transform(read_json_rows([row], features.table_format))
        self.output_index = model.compute_outputs(inputs)[0].argmax()
        self.dense = np.vstack([background.dense, inputs.dense])
        numeric = features.numeric_features
        dense_features = [
            *numeric,
            *(feature for feature in numeric if feature.has_missing_indicator),
            *(feature for feature in numeric if feature.bin_count),
        ]
        self.dense_columns = np.array([names.index(item.column) for item in dense_features])
        self.label_columns = np.array(
            [names.index(feature.column) for feature in features.categorical_features], int
        )
        self.labels = np.vstack([self.decode_labels(background), self.decode_labels(inputs)])
        encoded = np.hstack([self.dense, self.labels])
        columns = np.append(self.dense_columns, self.label_columns)
        cells = np.empty((len(encoded), len(names)))
        for index in range(len(names)):
            _, first_rows, codes = np.unique(
                encoded[:, columns == index], axis=0, return_index=True, return_inverse=True
            )
            cells[:, index] = first_rows[codes]
        self.background, self.row = cells[:-1], cells[-1]

    def decode_labels(self, inputs):
        """Return the active sparse input of each categorical column, or -1."""
        labels = np.full((len(inputs), len(self.label_columns)), -1, np.int32)
        if sparse := inputs.sparse:
            stops = np.cumsum(
                [item.input_count for item in self.model.features.categorical_features]
            )
            rows = np.arange(len(inputs)).repeat(np.diff(sparse.indptr))
            labels[rows, stops.searchsorted(sparse.indices, side="right")] = sparse.indices
        return labels

    def predict_cells(self, cells):
        cells, background = cells.astype(int), self.model.background
        dense = np.take_along_axis(self.dense, cells[:, self.dense_columns], axis=0)
        sparse = None
        if background.sparse:
            labels = np.take_along_axis(self.labels, cells[:, self.label_columns], axis=0)
            indptr, indices = np.append(0, (labels >= 0).sum(axis=1).cumsum()), labels[labels >= 0]
            ones = np.ones(len(indices), np.float32)
            sparse = CsrMatrix(indptr, indices, ones, background.sparse.column_count)
        inputs = NetworkInputs(dense, background.bin_counts, sparse)
        return self.model.compute_outputs(inputs)[:, self.output_index]

    def run_kernel_explainer(self, sample_count):
        """Return the Shapley values, and the time without the explainer's construction."""
        explainer = shap.KernelExplainer(self.predict_cells, self.background)
        start_time = time.perf_counter()
        values = explainer.shap_values(self.row, nsamples=sample_count, l1_reg=0, silent=True)
        return values, time.perf_counter() - start_time

    def compute_reference(self, rng):
        """Return exact values for few columns, and otherwise those of many more permutations.

        The error of the latter is independent, so it adds equally to both methods' squared errors.
        """
        column_count = len(self.row)
        if column_count <= MAX_ENUMERATED_COLUMNS:
            return self.run_kernel_explainer(2**column_count)[0]
        rows = self.background.repeat(REFERENCE_PERMUTATION_PAIRS, axis=0)
        ranks = rng.random(rows.shape).argsort(axis=1)
        rows, ranks = np.vstack([rows, rows]), np.vstack([ranks, column_count - 1 - ranks])
        values = [
            self.predict_cells(np.where(ranks < size, self.row, rows))
            for size in range(column_count + 1)
        ]
        return np.take_along_axis(np.diff(values, axis=0).T, ranks, axis=1).mean(axis=0)


def compute_relative_error(values, references):
    return np.linalg.norm(np.subtract(values, references)) / np.linalg.norm(references)


def measure_talweg(client, model_path, rows, names, references):
    def post_row(row, column_count):
        body = {"rows": [row], "explain": column_count}
        return assert_success(client.post(f"{model_path}/predict", json=body))

    values = []
    for row in rows:
        columns = post_row(row, len(names))["explanations"][0]["columns"]
        contributions = {item["column"]: item["contribution"] for item in columns}
        values.append([contributions[name] for name in names])
    seconds = [measure_seconds(partial(post_row, row, 3)) for row in rows * 5]
    return Measurement(statistics.median(seconds), compute_relative_error(values, references))


def measure_kernel_explainer(games, references, target_error):
    """Return KernelExplainer's time at `target_error`, or at its first run if that is better."""
    sample_count, previous = 4 * len(games[0].row), None
    while True:
        values, seconds = zip(
            *(game.run_kernel_explainer(sample_count) for game in games), strict=True
        )
        current = Measurement(
            statistics.median(seconds), compute_relative_error(values, references)
        )
        if current.error <= max(target_error, EXACT_ERROR):
            break
        sample_count, previous = 2 * sample_count, current
    if previous is None or target_error < EXACT_ERROR:
        return current
    # The squared error is about linear in the reciprocal of the time.
    squared_errors = [current.error**2, previous.error**2]
    rate = np.interp(target_error**2, squared_errors, [1 / current.seconds, 1 / previous.seconds])
    return Measurement(1 / rate, target_error)


def compare_on_table(client, data_directory, name, row_count):
    table_file = TABLES[name]
    frame = pd.read_csv(data_directory / table_file.file_name, **table_file.read_csv_options)
    frame = frame.drop(columns=list(table_file.dropped_columns)).sample(frac=1, random_state=0)
    rows = frame[:row_count].replace({math.nan: None}).to_dict("records")
    # CoalitionGame does not encode free text, which CoIL's long labels would be inferred as.
    types = {"types": '{"STYPE": "category"}'} if "STYPE" in frame else {}
    content = frame[row_count:][:MAX_TRAINING_ROWS].to_csv(index=False)
    dataset = client.upload_dataset(content, **types)
    job = client.run_job({"dataset": dataset["id"], "target": table_file.target, "seed": 0})
    model_path = f"/v1/models/{job['result']['model_id']}"
    model = Model.from_bytes(client.get(f"{model_path}/download").content)
    names = model.features.required_columns

    games = [CoalitionGame(model, row) for row in rows]
    rng = np.random.default_rng(1)
    references = [game.compute_reference(rng) for game in games]
    talweg = measure_talweg(client, model_path, rows, names, references)
    peer = measure_kernel_explainer(games, references, talweg.error)
    speedup = peer.seconds / talweg.seconds
    is_fast = talweg.seconds < MAX_LATENCY_SECONDS
    return [
        name,
        len(names),
        len(model.background),
        f"{talweg.error:.1%}",
        f"{format_duration(talweg.seconds)}, {format_outcome(is_fast)}",
        format_duration(peer.seconds),
        f"{speedup:.1f}x, {format_outcome(speedup >= MIN_SPEEDUP)}",
    ]


def main():
    parser = create_argument_parser(__doc__)
    parser.add_argument("--rows", type=int, default=5, help="rows to explain from each table")
    options = parser.parse_args()
    if options.data is None:
        parser.error("--data is required")
    shap.explainers._kernel.log.setLevel("ERROR")  # it warns about over 100 background rows
    np.random.seed(0)  # KernelExplainer samples from the global generator
    header = ["Table", "Columns", "Background rows", "Error", "Talweg (target 20 ms)"]
    header += ["KernelExplainer", "Speedup (target 10x)"]
    with run_temporary_server() as client:
        rows = (compare_on_table(client, options.data, name, options.rows) for name in TABLES)
        print_table("Explaining one row of a default model", header, rows)


if __name__ == "__main__":
    main()
