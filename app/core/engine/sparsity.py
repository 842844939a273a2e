"""Converts dense inputs that are mostly zeros, such as pixels, to CSR for faster training."""

import numpy as np

from app.core.arrays import CsrMatrix, Float32Array, Int32Array, Int64Array, NetworkInputs
from app.core.jit import kernel

MIN_COLUMNS, MAX_DENSITY = 64, 0.25
DENSITY_SAMPLE_ROWS = 200


def sparsify_inputs(inputs: NetworkInputs) -> NetworkInputs:
    """Return `inputs` in CSR format if that is faster, else `inputs` itself.

    The order of summation is the same in both formats, so the trained weights are identical.
    """
    dense = inputs.dense
    row_count, column_count = dense.shape
    if column_count < MIN_COLUMNS or column_count < inputs.width or len(inputs.bin_counts):
        return inputs
    sample = dense[:: 1 + row_count // DENSITY_SAMPLE_ROWS]
    if np.count_nonzero(sample) > MAX_DENSITY * sample.size:
        return inputs
    dense = np.require(dense, np.float32, ["C", "W"])
    indptr = np.zeros(row_count + 1, np.int64)
    _count_nonzeros(dense, indptr)
    indices, data = np.empty(indptr[-1] + 1, np.int32), np.empty(indptr[-1] + 1, np.float32)
    _collect_nonzeros(dense, indices, data)
    return NetworkInputs(
        np.zeros((row_count, 0), np.float32), sparse=CsrMatrix(indptr, indices, data, column_count)
    )


@kernel
def _count_nonzeros(dense: Float32Array, indptr: Int64Array) -> None:
    """Fill `indptr[1:]` with the cumulative number of nonzeros in the rows of `dense`."""
    for r in range(len(dense)):
        row, count = dense[r], 0
        for j in range(len(row)):
            count += row[j] != 0
        indptr[r + 1] = indptr[r] + count


@kernel
def _collect_nonzeros(dense: Float32Array, indices: Int32Array, data: Float32Array) -> None:
    """Fill `indices` and `data`, which need one spare element.

    To avoid a branch, every value is written, and a zero is overwritten by the next value.
    """
    i = 0
    for r in range(len(dense)):
        for j in range(dense.shape[1]):
            indices[i], data[i] = j, dense[r, j]
            i += dense[r, j] != 0
