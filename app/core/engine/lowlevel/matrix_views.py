"""Strided float32 matrices addressed by raw pointers, without shapes or bounds checks."""

from typing import NamedTuple

import numpy as np

from app.core.engine.lowlevel.array_refs import Array2DRef
from app.core.jit import inlined

FLOAT_BYTES = 4
INDEX_BYTES = 4  # of a uint32 sparse index


class MatrixView(NamedTuple):
    """The address of element [0, 0] and the strides in bytes. A stride of 0 broadcasts."""

    address: int
    row_stride: int
    column_stride: int


@inlined
def as_matrix(reference: Array2DRef[np.float32]) -> MatrixView:
    return MatrixView(reference.address, reference.column_count * FLOAT_BYTES, FLOAT_BYTES)


@inlined
def get_address(matrix: MatrixView, row: int, column: int) -> int:
    return matrix.address + row * matrix.row_stride + column * matrix.column_stride


@inlined
def get_submatrix(matrix: MatrixView, row: int, column: int) -> MatrixView:
    """Return `matrix[row:, column:]`."""
    return MatrixView(get_address(matrix, row, column), matrix.row_stride, matrix.column_stride)


@inlined
def transpose_view(matrix: MatrixView) -> MatrixView:
    return MatrixView(matrix.address, matrix.column_stride, matrix.row_stride)


@inlined
def broadcast_first_row(matrix: MatrixView) -> MatrixView:
    return MatrixView(matrix.address, 0, matrix.column_stride)
