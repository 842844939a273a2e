"""Computes weight gradients from the layers' deltas, and applies the optimizer.

Each weight matrix is processed in blocks of up to LANES rows: the bias, the dense inputs, then the
active sparse features. A block's gradient is consumed while it is still in the L1 cache. The whole
gradient is stored only if `accumulates_gradient`: for a batch of several chunks, or `clip_norm`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.engine import optimizers
from app.core.engine.lowlevel.array_refs import as_array
from app.core.engine.lowlevel.matmul import (
    multiply_dense,
    multiply_sparse,
    sum_rows,
    transpose_row_block,
)
from app.core.engine.lowlevel.matrix_views import (
    FLOAT_BYTES,
    INDEX_BYTES,
    MatrixView,
    as_matrix,
    broadcast_first_row,
    get_address,
    get_submatrix,
    transpose_view,
)
from app.core.engine.lowlevel.simd import (
    LANES,
    VECTOR_BYTES,
    Vector,
    broadcast,
    clip,
    load,
    reduce_sum,
    store,
)
from app.core.engine.optimizers import StepCoefficients, StepResult
from app.core.engine.partitioning import get_panel_range, get_partition_range
from app.core.engine.state import Layers, LayerState, MemberState
from app.core.jit import inlined, subroutine

# Operation flags. The first three can be combined and run in this order; the last runs alone.
COMPUTE_GRADIENT, COMPUTE_NORM, APPLY_UPDATE, APPLY_DEFERRED = 1, 2, 4, 8

type UpdateRule = Callable[[Vector, Vector, Vector, StepCoefficients], StepResult]


class RowBlock(NamedTuple):
    gradient: MatrixView  # [row_count, padded units]
    first_row: int  # counted over the bias, the dense inputs and the active sparse features
    row_count: int
    # The rows of `step_coefficients` to apply
    update_start: int
    update_end: int


@inlined
def _count_blocks(row_count: int) -> int:
    return (row_count + LANES - 1) // LANES


@inlined
def _count_layer_blocks(state: MemberState, layer: LayerState, is_panel: bool) -> int:
    sparse_row_count = state.active_feature_count if is_panel else 0
    return 1 + _count_blocks(layer.dense_input_count) + _count_blocks(sparse_row_count)


@inlined
def _get_block(state: MemberState, layer: LayerState, index: int, partition: int) -> RowBlock:
    first_sparse_row = 1 + layer.dense_input_count
    first_sparse_block = 1 + _count_blocks(layer.dense_input_count)
    if index == 0:
        first_row, section_end = 0, 1
    elif index < first_sparse_block:
        first_row, section_end = 1 + (index - 1) * LANES, first_sparse_row
    else:
        first_row = first_sparse_row + (index - first_sparse_block) * LANES
        section_end = first_sparse_row + state.active_feature_count
    if state.accumulates_gradient:
        gradient = get_submatrix(as_matrix(layer.gradient), first_row, 0)
    else:
        address = get_address(as_matrix(state.gradient_scratch), partition, 0)
        gradient = MatrixView(address, layer.padded_unit_count * FLOAT_BYTES, FLOAT_BYTES)
    row_count, update_index = min(LANES, section_end - first_row), state.pending_update_count
    return RowBlock(gradient, first_row, row_count, update_index, update_index + 1)


@inlined
def _get_weight_row(
    block: RowBlock, i: int, first_sparse_row: int, active_features: NDArray[np.uint32]
) -> int:
    """Return the row of the weight matrix that corresponds to row `i` of `block`."""
    row = block.first_row + i
    if row >= first_sparse_row:
        row = first_sparse_row + active_features[row - first_sparse_row]
    return row


@inlined
def _apply_rule(
    rule: UpdateRule, moment_count: int, state: MemberState, layer: LayerState, block: RowBlock
) -> float:
    """Update the block's weights and moments, and return the squared norm of its gradient."""
    active_features, first_sparse_row = as_array(state.active_features), 1 + layer.dense_input_count
    weights, row_bytes = as_matrix(layer.weights), layer.padded_unit_count * FLOAT_BYTES
    # The moments have the layout of the weights, so they are at constant byte offsets.
    m_offset = layer.first_moment.address - weights.address
    v_offset = layer.second_moment.address - weights.address
    zero = squares = broadcast(0.0)
    for update_index in range(block.update_start, block.update_end):
        stored = as_array(state.step_coefficients)[update_index]
        step = StepCoefficients(stored[0], stored[1], stored[2], stored[3], stored[4], stored[5])
        decay_factor = 1 - step.learning_rate * state.weight_decay
        for i in range(block.row_count):
            row = _get_weight_row(block, i, first_sparse_row, active_features)
            row_address = get_address(weights, row, 0)
            gradient_address = get_address(block.gradient, i, 0)
            for offset in range(0, row_bytes, VECTOR_BYTES):
                address, g = row_address + offset, load(gradient_address + offset)
                m = load(address + m_offset) if moment_count > 0 else zero
                v = load(address + v_offset) if moment_count > 1 else zero
                update, m, v = rule(g, m, v, step)
                store(address, decay_factor * load(address) - update)
                if moment_count > 0:
                    store(address + m_offset, m)
                if moment_count > 1:
                    store(address + v_offset, v)
                squares = squares + g * g
    return np.float64(reduce_sum(squares))


@subroutine
def _apply_optimizer(state: MemberState, layer: LayerState, block: RowBlock) -> float:
    """Dispatch outside the loop, so that `_apply_rule` is specialized for each optimizer."""
    code = state.optimizer_code
    if code == optimizers.ADAM:
        return _apply_rule(optimizers.compute_adam_step, 2, state, layer, block)
    if code == optimizers.NADAM:
        return _apply_rule(optimizers.compute_nadam_step, 2, state, layer, block)
    if code == optimizers.ADADELTA:
        return _apply_rule(optimizers.compute_adadelta_step, 2, state, layer, block)
    if code == optimizers.MOMENTUM:
        return _apply_rule(optimizers.compute_momentum_step, 1, state, layer, block)
    if code == optimizers.NESTEROV:
        return _apply_rule(optimizers.compute_nesterov_step, 1, state, layer, block)
    if code == optimizers.RMSPROP:
        return _apply_rule(optimizers.compute_rmsprop_step, 1, state, layer, block)
    if code == optimizers.ADAGRAD:
        return _apply_rule(optimizers.compute_adagrad_step, 1, state, layer, block)
    if code == optimizers.LION:
        return _apply_rule(optimizers.compute_lion_step, 1, state, layer, block)
    return _apply_rule(optimizers.compute_sgd_step, 0, state, layer, block)


@subroutine
def _apply_deferred_updates(state: MemberState, layer: LayerState, block: RowBlock) -> None:
    """Apply each sparse feature's pending updates, with a zero gradient."""
    features = as_array(state.active_features)[block.first_row - 1 - layer.dense_input_count :]
    applied_counts, zero_gradient = as_array(state.applied_update_counts), as_matrix(state.zero_row)
    for i in range(block.row_count):
        update_start, update_end = applied_counts[features[i]], state.pending_update_count
        single_row = RowBlock(zero_gradient, block.first_row + i, 1, update_start, update_end)
        _apply_optimizer(state, layer, single_row)


@subroutine
def _apply_soft_threshold(state: MemberState, layer: LayerState, block: RowBlock) -> None:
    """Apply the proximal step of the L1 penalty to the block's weights."""
    weights, active_features = as_matrix(layer.weights), as_array(state.active_features)
    learning_rate = as_array(state.step_coefficients)[block.update_start, 0]
    threshold = learning_rate * state.input_l1
    for i in range(block.row_count):
        row = _get_weight_row(block, i, 1 + layer.dense_input_count, active_features)
        for j in range(0, layer.padded_unit_count, LANES):
            values = load(get_address(weights, row, j))
            store(get_address(weights, row, j), values - clip(values, -threshold, threshold))


@subroutine
def _clip_gradient(block: RowBlock, column_count: int, factor: float, max_value: float) -> float:
    """Scale, then clip, the block's gradient in place. Return its original squared norm."""
    squares = broadcast(0.0)
    for i in range(block.row_count):
        for j in range(0, column_count, LANES):
            g = load(get_address(block.gradient, i, j))
            store(get_address(block.gradient, i, j), clip(g * factor, -max_value, max_value))
            squares = squares + g * g
    return np.float64(reduce_sum(squares))


@inlined
def _clear_gradient(block: RowBlock, column_count: int) -> None:
    for i in range(block.row_count):
        for j in range(0, column_count, LANES):
            store(get_address(block.gradient, i, j), broadcast(0.0))


@inlined
def _compute_gradient(
    state: MemberState, layer: LayerState, inputs: MatrixView, block: RowBlock
) -> None:
    """gradient[block rows, units] = inputs.T[block rows, chunk rows] @ deltas[chunk rows, units]

    Adds to the existing gradient if `accumulates_gradient`.
    """
    gradient, deltas = block.gradient, as_matrix(layer.deltas)
    zeros = broadcast_first_row(as_matrix(state.zero_row))
    addend = gradient if state.accumulates_gradient else zeros
    if block.first_row == 0:  # the bias
        sum_rows(gradient, addend, deltas, state.chunk_row_count, layer.padded_unit_count)
    elif block.first_row <= layer.dense_input_count:
        multiply_dense(
            gradient,
            addend,
            get_submatrix(transpose_view(inputs), block.first_row - 1, 0),
            deltas,
            block.row_count,
            state.chunk_row_count,
            layer.padded_unit_count,
        )
    else:
        indptr = as_array(state.csc_indptr)
        for i in range(block.row_count):
            active_index = block.first_row + i - 1 - layer.dense_input_count
            first_entry = indptr[active_index]
            multiply_sparse(
                get_submatrix(gradient, i, 0),
                get_submatrix(addend, i, 0),
                state.csc_data.address + first_entry * FLOAT_BYTES,
                state.csc_indices.address + first_entry * INDEX_BYTES,
                np.int64(indptr[active_index + 1]) - first_entry,
                deltas,
                layer.padded_unit_count,
            )


@inlined
def _process_block(
    state: MemberState,
    layer: LayerState,
    inputs: MatrixView,
    block: RowBlock,
    operation: int,
    squared_norm: float,
) -> float:
    """Run `operation`. Return the gradient's squared norm if computed, else `squared_norm`."""
    if operation & APPLY_DEFERRED and block.first_row > layer.dense_input_count:
        _apply_deferred_updates(state, layer, block)
    if operation & COMPUTE_GRADIENT:
        _compute_gradient(state, layer, inputs, block)
    if operation & COMPUTE_NORM:
        squared_norm = _clip_gradient(block, layer.padded_unit_count, 1.0, np.inf)
    if not operation & APPLY_UPDATE:
        return squared_norm
    column_count = layer.padded_unit_count
    if state.clip_factor < 1 or state.clip_value < np.inf:
        squared_norm = _clip_gradient(block, column_count, state.clip_factor, state.clip_value)
        _apply_optimizer(state, layer, block)
    else:
        squared_norm = _apply_optimizer(state, layer, block)
    if state.accumulates_gradient:
        _clear_gradient(block, column_count)
    if block.first_row == 0:  # the bias has no transposed copy and no L1 penalty
        return squared_norm
    if layer.transposed_weights.row_count:  # every layer but the first
        transpose_row_block(
            get_submatrix(as_matrix(layer.transposed_weights), 0, block.first_row - 1),
            get_submatrix(as_matrix(layer.weights), block.first_row, 0),
            column_count,
        )
    elif state.input_l1:
        _apply_soft_threshold(state, layer, block)
    return squared_norm


@subroutine
def update_partition(state: MemberState, layers: Layers, operation: int, partition: int) -> None:
    """Run `operation` on the row blocks that belong to `partition`."""
    squared_norms = as_array(state.block_squared_norms)
    panel_start, panel_end = get_panel_range(state, layers, partition)
    for layer_index in range(1, len(layers)):
        layer, is_panel = layers[layer_index], layer_index >= state.layer_count
        block_count = _count_layer_blocks(state, layer, is_panel)
        start, end = get_partition_range(block_count, partition, state.row_partition_count)
        if is_panel and state.partitions_by_panel:
            owns_panel = panel_start <= layer_index < panel_end
            start, end = 0, (block_count if owns_panel else 0)
        inputs = as_matrix(layers[panel_start if is_panel else layer_index].inputs)
        for i in range(start, end):
            block = _get_block(state, layer, i, partition)
            squared_norms[i] = _process_block(
                state, layer, inputs, block, operation, squared_norms[i]
            )
        squared_norms = squared_norms[block_count:]


@inlined
def reduce_gradient_norm(state: MemberState, layers: Layers) -> float:
    """Return the global L2 norm of the gradient, summing the blocks in a fixed order."""
    block_count = 0
    for index in range(1, len(layers)):
        block_count += _count_layer_blocks(state, layers[index], index >= state.layer_count)
    total = 0.0
    for squared_norm in as_array(state.block_squared_norms)[:block_count]:
        total += squared_norm
    return float(total**0.5)
