"""The memory layout of parameters. Checkpoints store it, so it must not change.

A layer's weights are one row-major matrix: the bias row, a row for each dense input, then a row for
each sparse input. Its columns are the units, zero-padded to whole SIMD vectors. A large first layer
is split by units into panels, so that each thread can keep its panels in its own cache.

A member's flat parameter buffer holds the matrices of the later layers, then the panels. The
optimizer's moments and the accumulated gradient have the same layout.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from app.core.arrays import Float32Array
from app.core.engine.lowlevel.simd import LANES

MIN_PANEL_INPUTS, MIN_PANEL_UNITS = 128, 64  # a smaller first layer is a single panel
MAX_PANELS = 8


def pad_to_lanes(size: int) -> int:
    """Round `size` up to a multiple of LANES."""
    return (size + LANES - 1) // LANES * LANES


def get_row_stride(size: int) -> int:
    """Return the allocated length of a row of `size` elements.

    A long row gets an odd number of vectors, which avoids conflict misses in the cache.
    """
    return pad_to_lanes(size) | LANES if size > 4 * LANES else pad_to_lanes(size)


class MatrixSpec(NamedTuple):
    """The dimensions of one weight matrix: a later layer, or a panel of the first layer."""

    layer_index: int
    input_count: int
    first_unit: int
    unit_count: int

    @property
    def unit_slice(self) -> slice:
        return slice(self.first_unit, self.first_unit + self.unit_count)

    @property
    def shape(self) -> tuple[int, int]:
        return 1 + pad_to_lanes(self.input_count), get_row_stride(self.unit_count)


def get_matrix_specs(layer_sizes: Sequence[int]) -> list[MatrixSpec]:
    """Return the weight matrices in buffer order. `layer_sizes[0]` is the number of features."""
    input_count, unit_count = layer_sizes[:2]
    panel_count = 1
    if input_count >= MIN_PANEL_INPUTS:
        limit = min(pad_to_lanes(unit_count) // MIN_PANEL_UNITS, MAX_PANELS)
        while 2 * panel_count <= limit:  # a power of two divides evenly among most core counts
            panel_count *= 2
    boundaries = [
        min(pad_to_lanes(unit_count * panel // panel_count), unit_count)
        for panel in range(panel_count + 1)
    ]
    panels = [MatrixSpec(0, input_count, start, end - start) for start, end in pairwise(boundaries)]
    later_layers = [
        MatrixSpec(index, layer_sizes[index], 0, layer_sizes[index + 1])
        for index in range(1, len(layer_sizes) - 1)
    ]
    return later_layers + panels


def get_buffer_size(layer_sizes: Sequence[int]) -> int:
    """Return the number of elements, including padding, in one member's parameter buffer."""
    return sum(math.prod(spec.shape) for spec in get_matrix_specs(layer_sizes))


def split_buffer(
    layer_sizes: Sequence[int], buffer: Float32Array
) -> Iterator[tuple[MatrixSpec, Float32Array]]:
    """Yield each matrix of `buffer` [members, buffer size] as a view [members, *spec.shape]."""
    start = 0
    for spec in get_matrix_specs(layer_sizes):
        end = start + math.prod(spec.shape)
        yield spec, buffer[:, start:end].reshape(len(buffer), *spec.shape)
        start = end
