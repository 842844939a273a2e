"""Calls the loss kernels on arrays of any size, dtype and memory layout."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from app.core.arrays import Float64Array
from app.core.losses import kernels
from app.core.losses.codes import LINEAR

_BLOCK_VALUES = 32_768  # a block's arrays stay in the CPU cache


def _split_rows(row_count: int, column_count: int) -> list[slice]:
    step = _BLOCK_VALUES // column_count or 1
    return [slice(start, start + step) for start in range(0, row_count, step)]


def _as_kernel_array(array: Float64Array) -> Float64Array:
    """Return `array` as writable C-contiguous float64, so that no kernel is compiled again."""
    if array.dtype == np.float64 and array.flags.carray:
        return array
    return np.array(array, np.float64, order="C")


def _broadcast_row(row: Float64Array, row_count: int) -> Float64Array:
    """Equivalent to `np.broadcast_to`, at a fifth of its overhead."""
    return np.ndarray((row_count, len(row)), np.float64, _as_kernel_array(row), strides=(0, 8))


def compute_output_activation(output_code: int, logits: Float64Array) -> Float64Array:
    predictions = np.empty(logits.shape)
    for block in _split_rows(*logits.shape):
        kernels.apply_output_activation(
            output_code, _as_kernel_array(logits[block]), predictions[block]
        )
    return predictions


@dataclass(frozen=True)
class LossFunction:
    """A loss code with its packed parameters. The methods do not validate their arguments."""

    code: int
    packed_params: Float64Array

    def compute_losses(
        self,
        y: Float64Array,
        outputs: Float64Array,
        output_code: int = LINEAR,
        gradient: Float64Array | None = None,
    ) -> Float64Array:
        """Return the loss of each row, and fill `gradient` with respect to `outputs` if given.

        `outputs` [rows, outputs] is the input of the activation `output_code`.
        """
        losses = np.empty(len(outputs))
        for block, derivatives in self._compute_blocks(y, outputs, output_code, losses):
            if gradient is not None:
                gradient[block] = derivatives
        return losses

    def compute_constant_losses(self, y: Float64Array, prediction: Float64Array) -> Float64Array:
        """Return the loss of each row when all rows have the same `prediction` [outputs]."""
        return self.compute_losses(y, _broadcast_row(prediction, len(y)))

    def compute_constant_gradient(
        self,
        y: Float64Array,
        weights: Float64Array | None,
        constant: Float64Array,
        output_code: int = LINEAR,
    ) -> Float64Array:
        """Return the gradient of the weighted loss sum with respect to `constant` [outputs]."""
        total = np.zeros(len(constant))
        outputs = _broadcast_row(constant, len(y))
        for block, derivatives in self._compute_blocks(y, outputs, output_code, np.empty(len(y))):
            total += sum_columns(derivatives, None if weights is None else weights[block])
        return total

    def _compute_blocks(
        self, y: Float64Array, outputs: Float64Array, output_code: int, losses: Float64Array
    ) -> Iterator[tuple[slice, Float64Array]]:
        for block in _split_rows(*outputs.shape):
            targets, logits = _as_kernel_array(y[block]), _as_kernel_array(outputs[block])
            predictions, derivatives = np.empty(logits.shape), np.empty(logits.shape)
            buffers = predictions, losses[block], derivatives, np.empty((2, logits.size))
            kernels.compute_loss_from_logits(
                self.code, self.packed_params, output_code, targets, logits, *buffers
            )
            yield block, derivatives


def sum_columns(values: Float64Array, weights: Float64Array | None) -> Float64Array:
    # Not a matrix product: BLAS would start threads, and the rounding depends on their number.
    operands = ("ij->j", values) if weights is None else ("ij,i->j", values, weights)
    sums: Float64Array = np.einsum(*operands, dtype=np.float64)
    return sums


def average_columns(values: Float64Array, weights: Float64Array | None) -> Float64Array:
    return sum_columns(values, weights) / (len(values) if weights is None else weights.sum())


def compute_weighted_mean(values: Float64Array, weights: Float64Array | None) -> float:
    if weights is None:
        return float(values.sum()) / len(values)
    return float(average_columns(values[:, None], weights)[0])
