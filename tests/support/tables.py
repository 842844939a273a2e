"""Helpers that build, read and inspect tables."""

import csv
import io

import numpy as np
import polars as pl
import pytest

from app.exceptions import TalwegError
from app.tables.features import FeatureTransformer, fit_features
from app.tables.formats import ReadOptions
from app.tables.readers.dispatch import read_table
from app.tables.readers.typed_columns import build_typed_table
from app.tables.serialization import deserialize_table, serialize_table


def read_content(content, reference_format=None, **options):
    """Return the table in a file with `content`, which is text or bytes."""
    content = content.encode() if isinstance(content, str) else content
    return read_table(io.BytesIO(content), ReadOptions(**options), reference_format)


def format_csv_columns(columns, separator=";"):
    file = io.StringIO()
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(file, delimiter=separator).writerows(rows)
    return file.getvalue()


def read_csv_cells(cells, reference_format=None, name="value", **options):
    """Return the table in a CSV file with a constant column `key`, and `cells` in column `name`."""
    content = format_csv_columns({"key": ["x"] * len(cells), name: cells})
    return read_content(content, reference_format, **options)


def build_table(**columns):
    return build_typed_table(pl.DataFrame(columns).to_dict().items(), ReadOptions(), None)


def store_and_load_table(table):
    return deserialize_table(b"".join(serialize_table(table)))


def get_contents(table):
    """Return each column's type and cells. The cells of a boolean column are its codes."""
    return {
        name: (
            column.type,
            column.values.tolist() if column.type == "boolean" else column.to_list(),
        )
        for name, column in table.columns.items()
    }


def fit_transformer(table, mode="auto", **options):
    """Return the transformer of all rows, after a round trip through JSON, and its warnings."""
    features, warnings = fit_features(table, np.arange(len(table)), mode, **options)
    return FeatureTransformer.model_validate_json(features.model_dump_json()), warnings


def build_input_matrix(features, table):
    """Return all network inputs as a dense matrix, with bin positions expanded as in the engine."""
    inputs, _ = features.transform(table)
    unbinned_count = inputs.dense.shape[1] - len(inputs.bin_counts)
    blocks = [inputs.dense[:, :unbinned_count]]
    bin_positions = inputs.dense[:, unbinned_count:].T
    for positions, bin_count in zip(bin_positions, inputs.bin_counts, strict=True):
        blocks.append(np.clip(positions[:, None] - np.arange(bin_count), 0, 1))
    if sparse := inputs.sparse:
        sparse_block = np.zeros((len(inputs), sparse.column_count))
        rows = np.repeat(np.arange(len(inputs)), np.diff(sparse.indptr))
        sparse_block[rows, sparse.indices] = sparse.data
        blocks.append(sparse_block)
    matrix = np.hstack(blocks)
    assert matrix.shape[1] == features.input_count == len(features.get_source_columns())
    return matrix


def get_warning_codes(warnings):
    return [warning.code for warning in warnings]


def capture_error(function, *arguments, **options):
    """Return the TalwegError that `function` raises."""
    with pytest.raises(TalwegError) as caught:
        function(*arguments, **options)
    return caught.value
