"""Splits rows into blocks of bounded size, and concatenates the blocks' sparse inputs."""

from collections.abc import Iterator

import numpy as np

from app.core.arrays import CsrMatrix, Int64Array
from app.request_context import raise_if_cancelled


def split_by_count(rows: range, max_count: int) -> list[range]:
    """Return consecutive ranges of at most `max_count` rows, or one empty range for no rows."""
    return [rows[start : start + max_count] for start in range(0, max(len(rows), 1), max_count)]


def split_by_size(row_sizes: Int64Array, max_size: int) -> Iterator[range]:
    """Yield consecutive row ranges whose sizes sum to at most `max_size`, or single rows."""
    cumulative_sizes = row_sizes.cumsum()
    start = 0
    while start < len(cumulative_sizes):
        raise_if_cancelled()
        limit = cumulative_sizes[start] - row_sizes[start] + max_size
        stop = max(start + 1, int(cumulative_sizes.searchsorted(limit, side="right")))
        yield range(start, stop)
        start = stop


def concatenate_sparse_rows(matrices: list[CsrMatrix]) -> CsrMatrix:
    if len(matrices) == 1:
        return matrices[0]
    entry_counts = np.concatenate([[0], *(np.diff(matrix.indptr) for matrix in matrices)])
    indices = np.concatenate([matrix.indices for matrix in matrices])
    data = np.concatenate([matrix.data for matrix in matrices])
    return CsrMatrix(entry_counts.cumsum(), indices, data, matrices[0].column_count)
