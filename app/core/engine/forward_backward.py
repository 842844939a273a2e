"""The forward and backward passes of one member over rows `start:end` of the current chunk.

Rows are independent, so threads may process disjoint ranges concurrently. `r` indexes a row of the
chunk, and `row` a row of the data set.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Float64Array
from app.core.engine.activations import compute_activation
from app.core.engine.lowlevel.array_refs import Array2DRef, as_array
from app.core.engine.lowlevel.matmul import multiply_dense, multiply_sparse
from app.core.engine.lowlevel.matrix_views import (
    FLOAT_BYTES,
    INDEX_BYTES,
    as_matrix,
    broadcast_first_row,
    get_address,
    get_submatrix,
)
from app.core.engine.lowlevel.simd import (
    LANES,
    VECTOR_BYTES,
    clip,
    get_lane_indices,
    load,
    prefetch,
    store,
)
from app.core.engine.prng import generate_integer
from app.core.engine.state import Layers, LayerState, MemberState
from app.core.jit import inlined, subroutine
from app.core.losses.kernels import apply_output_activation, compute_loss_from_logits

DROPOUT_OFFSET_COUNT = 4096  # distinct offsets into `dropout_masks`
PREFETCH_DISTANCE = 4  # rows


@subroutine
def _gather_dense_inputs(state: MemberState, panel: LayerState, start: int, end: int) -> None:
    """Copy the chunk's dense features to `panel.inputs`, and expand the binned columns."""
    dense, bin_counts = as_array(state.dense_inputs), as_array(state.bin_counts)
    rows, inputs = as_array(state.chunk_rows), as_array(panel.inputs)
    source, destination = as_matrix(state.dense_inputs), as_matrix(panel.inputs)
    unbinned_count = dense.shape[1] - len(bin_counts)
    first_scalar_row = len(dense) - LANES  # from here, a vector load could overrun the array
    if unbinned_count:
        for r in range(start, end):
            row = rows[r]
            if row >= first_scalar_row:
                for j in range(unbinned_count):
                    inputs[r, j] = dense[row, j]
            elif unbinned_count <= LANES:
                store(get_address(destination, r, 0), load(get_address(source, row, 0)))
            else:
                prefetch_row = rows[min(r + PREFETCH_DISTANCE, end - 1)]
                for j in range(0, unbinned_count, LANES):
                    prefetch(get_address(source, prefetch_row, j))
                    store(get_address(destination, r, j), load(get_address(source, row, j)))
    if len(bin_counts):
        for r in range(start, end):
            row, column = rows[r], unbinned_count
            for i in range(len(bin_counts)):
                for j in range(0, bin_counts[i], LANES):
                    offsets = (dense[row, unbinned_count + i] - j) - get_lane_indices()
                    store(get_address(destination, r, column + j), clip(offsets, 0.0, 1.0))
                column += bin_counts[i]


@subroutine
def _add_sparse_product(state: MemberState, panel: LayerState, start: int, end: int) -> None:
    """outputs[rows, units] += sparse inputs[rows, features] @ weights[features, units]"""
    indptr, rows = as_array(state.sparse_indptr), as_array(state.chunk_rows)
    weights = get_submatrix(as_matrix(panel.weights), 1 + panel.dense_input_count, 0)
    for r in range(start, end):
        for i in range(indptr[rows[r]], indptr[rows[r] + 1], LANES):
            prefetch(state.sparse_data.address + i * FLOAT_BYTES)
            prefetch(state.sparse_indices.address + i * INDEX_BYTES)
    for r in range(start, end):
        first_entry, outputs = indptr[rows[r]], get_submatrix(as_matrix(panel.outputs), r, 0)
        multiply_sparse(
            outputs,
            outputs,
            state.sparse_data.address + first_entry * FLOAT_BYTES,
            state.sparse_indices.address + first_entry * INDEX_BYTES,
            indptr[rows[r] + 1] - first_entry,
            weights,
            panel.padded_unit_count,
        )


@subroutine
def _apply_activation(
    state: MemberState, layer: LayerState, start: int, end: int, dropout_key: int
) -> None:
    """Apply the activation and dropout to `layer.outputs` in place, and fill `derivatives`."""
    outputs, derivatives = as_matrix(layer.outputs), as_matrix(layer.derivatives)
    code = state.activation_code
    for address in range(
        get_address(outputs, start, 0), get_address(outputs, end, 0), VECTOR_BYTES
    ):
        value, derivative = compute_activation(code, load(address))
        store(address, value)
        store(address - outputs.address + derivatives.address, derivative)
    if not dropout_key:
        return
    for r in range(start, end):
        # A row's mask is a window at a random offset into one precomputed array.
        mask_offset = generate_integer(DROPOUT_OFFSET_COUNT, dropout_key, r)
        mask_address = state.dropout_masks.address + mask_offset * FLOAT_BYTES
        for j in range(0, layer.padded_unit_count, LANES):
            mask = load(mask_address + j * FLOAT_BYTES)
            store(get_address(outputs, r, j), load(get_address(outputs, r, j)) * mask)
            store(get_address(derivatives, r, j), load(get_address(derivatives, r, j)) * mask)


@subroutine
def _scale_and_shift(
    out: NDArray[Any], source: NDArray[Any], factor: float, scale: Float64Array, shift: Float64Array
) -> None:
    """out[rows, outputs] = source[rows, outputs] * (factor * scale[outputs]) + shift[outputs]"""
    if len(scale) < LANES:  # rows go innermost, because the overhead would dominate a short loop
        for j in range(len(scale)):
            multiplier, offset = factor * scale[j], shift[j]
            for r in range(len(out)):
                out[r, j] = source[r, j] * multiplier + offset
    else:
        for r in range(len(out)):
            for j in range(len(scale)):
                out[r, j] = source[r, j] * (factor * scale[j]) + shift[j]


@inlined
def _apply_weights(layer: LayerState, inputs: Array2DRef[np.float32], start: int, end: int) -> None:
    """outputs[rows, units] = bias[units] + inputs[rows, dense] @ weights[dense, units]"""
    weights = as_matrix(layer.weights)
    multiply_dense(
        get_submatrix(as_matrix(layer.outputs), start, 0),
        broadcast_first_row(weights),
        get_submatrix(as_matrix(inputs), start, 0),
        get_submatrix(weights, 1, 0),
        end - start,
        layer.dense_input_count,
        layer.padded_unit_count,
    )


@subroutine
def forward_first_layer(state: MemberState, panels: Layers, start: int, end: int) -> None:
    """Compute the pre-activations of `panels`. All use the input buffer of `panels[0]`."""
    _gather_dense_inputs(state, panels[0], start, end)
    for index in range(len(panels)):
        _apply_weights(panels[index], panels[0].inputs, start, end)
        if state.sparse_indptr.row_count:
            _add_sparse_product(state, panels[index], start, end)


@subroutine
def forward_later_layers(
    state: MemberState, layers: Layers, start: int, end: int, dropout_key: int
) -> None:
    """Continue from `forward_first_layer` to `state.logits`. `dropout_key` 0 disables dropout."""
    for index in range(len(layers) - 1):
        layer_key = dropout_key + index if dropout_key else 0
        _apply_activation(state, layers[index], start, end, layer_key)
        _apply_weights(layers[index + 1], layers[index + 1].inputs, start, end)
    outputs, logits = as_array(layers[-1].outputs)[start:end], as_array(state.logits)[start:end]
    scale, shift = as_array(state.output_scale), as_array(state.output_shift)
    _scale_and_shift(logits, outputs, 1.0, scale, shift)


@inlined
def compute_predictions(state: MemberState, start: int, end: int) -> None:
    logits, predictions = as_array(state.logits), as_array(state.predictions)
    apply_output_activation(state.output_code, logits[start:end], predictions[start:end])


@subroutine
def _compute_output_deltas(
    state: MemberState, layer: LayerState, start: int, end: int, scratch: Float64Array
) -> None:
    """From `logits`, compute `predictions`, `row_losses` and the deltas of the output `layer`."""
    rows, targets = as_array(state.chunk_rows), as_array(state.targets)
    chunk_targets, gradient = as_array(state.chunk_targets), as_array(state.logit_gradient)
    for j in range(chunk_targets.shape[1]):
        for r in range(start, end):
            chunk_targets[r, j] = targets[rows[r], j]
    compute_loss_from_logits(
        state.loss_code,
        as_array(state.loss_params),
        state.output_code,
        chunk_targets[start:end],
        as_array(state.logits)[start:end],
        as_array(state.predictions)[start:end],
        as_array(state.row_losses)[start:end],
        gradient[start:end],
        scratch,
    )
    sample_weights = as_array(state.sample_weights)
    if len(sample_weights):
        for r in range(start, end):
            for j in range(gradient.shape[1]):
                gradient[r, j] *= sample_weights[rows[r]]
    _scale_and_shift(
        as_array(layer.deltas)[start:end],
        gradient[start:end],
        state.loss_gradient_factor,
        as_array(state.output_scale),
        as_array(state.zero_shift),
    )


@subroutine
def backpropagate(state: MemberState, layers: Layers, start: int, end: int, partition: int) -> None:
    """Compute `row_losses` and every layer's `deltas`, in the scratch buffer of `partition`."""
    scratch = as_array(state.loss_scratch)[2 * partition : 2 * partition + 2]
    _compute_output_deltas(state, layers[-1], start, end, scratch)
    for index in range(len(layers) - 1, 0, -1):
        layer, previous = layers[index], layers[index - 1]
        deltas, derivatives = as_matrix(previous.deltas), as_matrix(previous.derivatives)
        # previous.deltas[rows, inputs] = layer.deltas[rows, units] @ weights.T[units, inputs]
        multiply_dense(
            get_submatrix(deltas, start, 0),
            broadcast_first_row(as_matrix(state.zero_row)),
            get_submatrix(as_matrix(layer.deltas), start, 0),
            as_matrix(layer.transposed_weights),
            end - start,
            layer.unit_count,
            previous.padded_unit_count,
        )
        for address in range(
            get_address(deltas, start, 0), get_address(deltas, end, 0), VECTOR_BYTES
        ):
            store(address, load(address) * load(address - deltas.address + derivatives.address))
