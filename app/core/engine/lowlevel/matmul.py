"""Dense and sparse float32 matrix products.

Each output element is one sequence of multiply-adds in the order of the inner index, so its value
is bitwise independent of the tiling and the thread. `column_count` must be a multiple of LANES.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from app.core.engine.lowlevel.matrix_views import (
    FLOAT_BYTES,
    INDEX_BYTES,
    MatrixView,
    get_address,
    get_submatrix,
)
from app.core.engine.lowlevel.simd import (
    FLOAT_VECTOR,
    HAS_AVX512,
    INT_VECTOR,
    LANES,
    broadcast,
    emit_broadcast,
    emit_call,
    emit_load,
    emit_prefetch,
    emit_store,
    load,
    store,
)
from app.core.jit import inlined, subroutine

# A tile's accumulators stay in registers, which with AVX-512 hold 32 vectors, otherwise 8.
TILE_ROWS, TILE_VECTORS = (8, 2) if HAS_AVX512 else (4, 1)
INT64 = ir.IntType(64)


def _emit_address(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    address, row_stride, column_stride = cgutils.unpack_tuple(builder, matrix)
    offset = builder.add(builder.mul(row, row_stride), builder.mul(column, column_stride))
    return builder.add(address, offset)


def _emit_vector_addresses(builder: Any, matrix: Any, row: Any, vector_count: int) -> list[Any]:
    """Return the addresses of the first `vector_count` vectors of `row`."""
    row_address = _emit_address(builder, matrix, row, INT64(0))
    return [
        builder.add(row_address, INT64(vector * LANES * FLOAT_BYTES))
        for vector in range(vector_count)
    ]


def _define_tile_kernel(
    row_count: int, vector_count: int, is_sparse: bool = False, prefetches: bool = False
) -> Any:
    """Define `out = addend + a @ b` for a tile of [row_count, vector_count * LANES].

    In a dense tile, `last_row_or_indices` is the last valid row, to which later rows are clamped.
    In a sparse tile, it is the address of uint32 indices: term k uses row `indices[k]` of `b`.
    With `prefetches`, the tile prefetches the columns of `b` that the next tile reads.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, addend, a, b, inner_size, last_row_or_indices = args
        tile_rows = [INT64(0)] + [
            emit_call(builder, "smin.i64", INT64(row), last_row_or_indices, result=INT64)
            for row in range(1, row_count)
        ]
        accumulators = [
            [
                cgutils.alloca_once_value(builder, emit_load(builder, address))
                for address in _emit_vector_addresses(builder, addend, row, vector_count)
            ]
            for row in tile_rows
        ]
        with cgutils.for_range(builder, inner_size) as loop:
            k = b_row = loop.index
            if is_sparse:
                address = builder.add(last_row_or_indices, builder.mul(k, INT64(INDEX_BYTES)))
                b_row = builder.zext(emit_load(builder, address, ir.IntType(32)), INT64)
            b_vectors = [
                emit_load(builder, address)
                for address in _emit_vector_addresses(builder, b, b_row, vector_count)
            ]
            if prefetches:
                addresses = _emit_vector_addresses(builder, b, b_row, 2 * vector_count)
                for address in addresses[vector_count:]:
                    emit_prefetch(builder, address, locality=2)
            for row, row_accumulators in zip(tile_rows, accumulators, strict=True):
                scalar = emit_load(builder, _emit_address(builder, a, row, k), FLOAT_VECTOR.element)
                a_vector = emit_broadcast(builder, scalar)
                for accumulator, vector in zip(row_accumulators, b_vectors, strict=True):
                    updated = emit_call(
                        builder, "fmuladd.v16f32", a_vector, vector, builder.load(accumulator)
                    )
                    builder.store(updated, accumulator)
        for row, row_accumulators in zip(tile_rows, accumulators, strict=True):
            addresses = _emit_vector_addresses(builder, out, row, vector_count)
            for address, accumulator in zip(addresses, row_accumulators, strict=True):
                emit_store(builder, address, builder.load(accumulator))

    def multiply_tile(
        _: Any, out: Any, addend: Any, a: Any, b: Any, inner_size: Any, last_row_or_indices: Any
    ) -> Any:
        return types.void(out, addend, a, b, types.int64, types.int64), generate_code

    return intrinsic(multiply_tile)


_multiply_prefetching_tile = _define_tile_kernel(TILE_ROWS, TILE_VECTORS, prefetches=True)
_multiply_wide_tile = _define_tile_kernel(TILE_ROWS, TILE_VECTORS)
_multiply_narrow_tile = _define_tile_kernel(TILE_ROWS, 1)
# Single-row tiles of 4, 2 and 1 vectors
_multiply_row_x4, _multiply_row_x2, _multiply_row_x1 = (
    _define_tile_kernel(1, n) for n in (4, 2, 1)
)
_multiply_sparse_x4, _multiply_sparse_x2, _multiply_sparse_x1 = (
    _define_tile_kernel(1, n, is_sparse=True) for n in (4, 2, 1)
)


@inlined
def multiply_dense(
    out: MatrixView,
    addend: MatrixView,
    a: MatrixView,
    b: MatrixView,
    row_count: int,
    inner_size: int,
    column_count: int,
) -> None:
    """out[rows, columns] = addend[rows, columns] + a[rows, inner] @ b[inner, columns]"""
    if row_count == 1:
        _multiply_row(out, addend, a, b, inner_size, column_count)
        return
    for j in range(0, column_count, TILE_VECTORS * LANES):
        b_tile = get_submatrix(b, 0, j)
        for i in range(0, row_count, TILE_ROWS):
            out_tile = get_submatrix(out, i, j)
            addend_tile = get_submatrix(addend, i, j)
            a_tile = get_submatrix(a, i, 0)
            is_wide = j + TILE_VECTORS * LANES <= column_count
            if i + TILE_ROWS <= row_count:  # a constant last row compiles the clamping away
                is_last_full_tile = i + 2 * TILE_ROWS > row_count
                if (
                    is_last_full_tile
                    and inner_size > 4 * LANES
                    and j + TILE_VECTORS * LANES < column_count
                ):
                    _multiply_prefetching_tile(
                        out_tile, addend_tile, a_tile, b_tile, inner_size, TILE_ROWS
                    )
                elif is_wide:
                    _multiply_wide_tile(
                        out_tile, addend_tile, a_tile, b_tile, inner_size, TILE_ROWS
                    )
                else:
                    _multiply_narrow_tile(
                        out_tile, addend_tile, a_tile, b_tile, inner_size, TILE_ROWS
                    )
            elif is_wide:
                _multiply_wide_tile(
                    out_tile, addend_tile, a_tile, b_tile, inner_size, row_count - 1 - i
                )
            else:
                _multiply_narrow_tile(
                    out_tile, addend_tile, a_tile, b_tile, inner_size, row_count - 1 - i
                )


@inlined
def _multiply_row(
    out: MatrixView,
    addend: MatrixView,
    a: MatrixView,
    b: MatrixView,
    inner_size: int,
    column_count: int,
) -> None:
    j = 0
    while j < column_count:
        out_tile = get_submatrix(out, 0, j)
        addend_tile = get_submatrix(addend, 0, j)
        b_tile = get_submatrix(b, 0, j)
        if j + 4 * LANES <= column_count:
            _multiply_row_x4(out_tile, addend_tile, a, b_tile, inner_size, 0)
            j += 4 * LANES
        elif j + 2 * LANES <= column_count:
            _multiply_row_x2(out_tile, addend_tile, a, b_tile, inner_size, 0)
            j += 2 * LANES
        else:
            _multiply_row_x1(out_tile, addend_tile, a, b_tile, inner_size, 0)
            j += LANES


@inlined
def multiply_sparse(
    out: MatrixView,
    addend: MatrixView,
    data_address: int,
    indices_address: int,
    inner_size: int,
    b: MatrixView,
    column_count: int,
) -> None:
    """out[0, :] = addend[0, :] + sum(data[k] * b[indices[k], :] for k in range(inner_size))"""
    a = MatrixView(data_address, 0, FLOAT_BYTES)
    j = 0
    while j < column_count:
        out_tile = get_submatrix(out, 0, j)
        addend_tile = get_submatrix(addend, 0, j)
        b_tile = get_submatrix(b, 0, j)
        if j + 4 * LANES <= column_count:
            _multiply_sparse_x4(out_tile, addend_tile, a, b_tile, inner_size, indices_address)
            j += 4 * LANES
        elif j + 2 * LANES <= column_count:
            _multiply_sparse_x2(out_tile, addend_tile, a, b_tile, inner_size, indices_address)
            j += 2 * LANES
        else:
            _multiply_sparse_x1(out_tile, addend_tile, a, b_tile, inner_size, indices_address)
            j += LANES


@inlined
def sum_rows(
    out: MatrixView, addend: MatrixView, a: MatrixView, row_count: int, column_count: int
) -> None:
    """out[0, :] = addend[0, :] + sum(a[:row_count, :]). Four accumulators hide the add latency."""
    for j in range(0, column_count, LANES):
        sum_0 = load(get_address(addend, 0, j))
        sum_1 = sum_2 = sum_3 = broadcast(0.0)
        for i in range(3, row_count, 4):
            sum_0 = sum_0 + load(get_address(a, i - 3, j))
            sum_1 = sum_1 + load(get_address(a, i - 2, j))
            sum_2 = sum_2 + load(get_address(a, i - 1, j))
            sum_3 = sum_3 + load(get_address(a, i, j))
        for i in range(row_count - row_count % 4, row_count):
            sum_0 = sum_0 + load(get_address(a, i, j))
        store(get_address(out, 0, j), (sum_0 + sum_1) + (sum_2 + sum_3))


def _emit_butterfly(builder: Any, row_vectors: list[Any], i: int, bit: int) -> Any:
    """Return row `i` after swapping one `bit` between each element's row and lane indices."""
    # Shuffle indices from LANES upwards select from the second operand.
    lanes = [((lane & ~bit) | (i & bit)) + (LANES if lane & bit else 0) for lane in range(LANES)]
    return builder.shuffle_vector(row_vectors[i & ~bit], row_vectors[i | bit], INT_VECTOR(lanes))


@intrinsic  # type: ignore[untyped-decorator]
def _transpose_square(_: Any, out: Any, source: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row_vectors = [
            emit_load(builder, _emit_address(builder, args[1], INT64(i), INT64(0)))
            for i in range(LANES)
        ]
        for bit in (1, 2, 4, 8):
            row_vectors = [_emit_butterfly(builder, row_vectors, i, bit) for i in range(LANES)]
        for i, row in enumerate(row_vectors):
            emit_store(builder, _emit_address(builder, args[0], INT64(i), INT64(0)), row)

    return types.void(out, source), generate_code


@subroutine
def transpose_row_block(out: MatrixView, source: MatrixView, column_count: int) -> None:
    """out[columns, LANES] = source[LANES, columns].T"""
    for j in range(0, column_count, LANES):
        _transpose_square(get_submatrix(out, j, 0), get_submatrix(source, 0, j))
