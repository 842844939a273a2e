"""Network inputs in coordinate format, and the original column of each input."""

import numpy as np

from app.core.arrays import CsrMatrix, Float32Array, Int64Array, NetworkInputs
from app.tables.features import FeatureTransformer
from app.tables.features.text import SparseEntries


def get_input_columns(features: FeatureTransformer) -> Int64Array:
    """Return, for each network input, the index of its column in `features.required_columns`."""
    column_indices = {name: index for index, name in enumerate(features.required_columns)}
    return np.array([column_indices[name] for name in features.get_source_columns()])


def expand_bins(inputs: NetworkInputs) -> Float32Array:
    """Return [rows, dense_width], with the piecewise-linear encoding that the engine expands."""
    dense, bin_counts = inputs.dense, inputs.bin_counts
    unbinned_count = dense.shape[1] - len(bin_counts)
    first_bins = (bin_counts.cumsum() - bin_counts).repeat(bin_counts)
    bin_indices = (np.arange(len(first_bins)) - first_bins).astype(np.float32)
    bins = (dense[:, unbinned_count:].repeat(bin_counts, axis=1) - bin_indices).clip(0, 1)
    return np.concatenate([dense[:, :unbinned_count], bins], axis=1)


def get_sparse_entries(inputs: NetworkInputs) -> SparseEntries:
    """Return the entries of `inputs.sparse`, in which the first sparse input has index 0."""
    if (sparse := inputs.sparse) is None:
        return SparseEntries(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))
    rows = np.arange(len(inputs)).repeat(np.diff(sparse.indptr))
    return SparseEntries(rows, sparse.indices, sparse.data)


def concatenate_entries(parts: list[SparseEntries]) -> SparseEntries:
    return SparseEntries(*map(np.concatenate, zip(*parts, strict=True)))


def build_csr_matrix(entries: SparseEntries, row_count: int, column_count: int) -> CsrMatrix:
    order = entries.rows.argsort(kind="stable")
    indptr = entries.rows[order].searchsorted(np.arange(row_count + 1))
    indices = entries.indices[order].astype(np.int32, copy=False)
    data = entries.values[order].astype(np.float32, copy=False)
    return CsrMatrix(indptr, indices, data, column_count)


def get_row_inputs(inputs: NetworkInputs, row_index: int) -> NetworkInputs:
    if sparse := inputs.sparse:
        start, stop = sparse.indptr[row_index : row_index + 2]
        sparse = CsrMatrix(
            np.array([0, stop - start]),
            sparse.indices[start:stop],
            sparse.data[start:stop],
            sparse.column_count,
        )
    return NetworkInputs(inputs.dense[row_index : row_index + 1], inputs.bin_counts, sparse)
