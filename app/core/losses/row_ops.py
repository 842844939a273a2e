"""Row operations that the loss kernels share."""

from typing import Any

from numba import float64
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from app.core.arrays import Float64Array
from app.core.jit import inlined, subroutine
from app.core.losses import codes
from app.core.losses.vector_math import add_reassociable, maximum


def _flatten(context: Any, matrix: Any) -> Any:
    """Return `matrix.ravel()`, which numba provides only to code that may allocate."""
    vector = float64[::1]

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(matrix)(context, builder, args[0])
        view = context.make_array(vector)(context, builder)
        size = source.itemsize
        populate_array(view, source.data, [source.nitems], [size], size, meminfo=None)
        return view._getvalue()

    return vector(float64[:, ::1]), generate_code


flatten = intrinsic(_flatten)


@inlined
def sum_row(row: Float64Array) -> float:
    total = 0.0
    for j in range(len(row)):
        total = add_reassociable(total, row[j])
    return total


@inlined
def subtract_max(row: Float64Array, shifted: Float64Array) -> None:
    """Subtract the row's maximum, so that no exponential overflows."""
    max_value = row[0]
    for j in range(len(row)):
        max_value = maximum(max_value, row[j])
    for j in range(len(row)):
        shifted[j] = row[j] - max_value


@inlined
def normalize_row(row: Float64Array) -> float:
    """Divide a row by its sum, and return that sum."""
    total = sum_row(row)
    inverse = 1 / total
    for j in range(len(row)):
        row[j] *= inverse
    return total


@subroutine
def tile_values(values: Float64Array, out: Float64Array) -> None:
    """Fill `out` with cyclic repetitions of `values`."""
    j = 0
    for i in range(len(out)):
        out[i] = values[j]
        j = j + 1 if j + 1 < len(values) else 0


@inlined
def needs_target_expansion(
    code: int, params: Float64Array, y: Float64Array, output_count: int
) -> bool:
    return bool(
        y.shape[1] != output_count
        or params[codes.SMOOTHING_PARAM] != 0
        or code == codes.CATEGORICAL_FOCAL
    )


@subroutine
def expand_targets(
    code: int, params: Float64Array, y: Float64Array, output_count: int, out: Float64Array
) -> None:
    """Write a label-smoothed target for each output to the flat array `out` [rows * outputs]."""
    target_weight = 1 - params[codes.SMOOTHING_PARAM]
    class_count = output_count if code >= codes.CATEGORICAL_CROSSENTROPY else 2
    uniform_mass = params[codes.SMOOTHING_PARAM] / class_count
    alphas = params[codes.LIST_PARAM :]
    for r in range(len(y)):
        row = out[r * output_count : (r + 1) * output_count]
        for j in range(output_count):
            if y.shape[1] == output_count:
                target = y[r, j]
            elif code == codes.PINBALL:  # all quantiles share one target
                target = y[r, 0]
            else:  # one-hot encoding of a class index
                target = 1.0 if y[r, 0] == j else 0.0
            row[j] = target * target_weight + uniform_mass
            if code == codes.CATEGORICAL_FOCAL:  # the loss is linear in the targets
                row[j] *= alphas[j if len(alphas) > 1 else 0]
