"""Parallelizes one member's step. Operations last microseconds, so threads spin between them.

The main thread publishes a command in `control_block`; worker thread `i` claims partition `i` with
an atomic max. The main thread executes partition 0 and then every unclaimed partition, so a worker
that is descheduled before its claim delays nothing. No reduction spans partitions, so results are
bitwise identical for any thread count.

Moving weights between the cores' caches is slow. So if there are enough panels, each thread
computes its own panels for all rows, and only the later layers are partitioned by rows.
"""

import numpy as np

from app.core.arrays import Int64Array
from app.core.engine.forward_backward import (
    backpropagate,
    compute_predictions,
    forward_first_layer,
    forward_later_layers,
)
from app.core.engine.lowlevel.cpu_intrinsics import (
    atomic_load,
    atomic_max,
    enable_flush_to_zero,
    restore_float_mode,
    spin_wait,
)
from app.core.engine.lowlevel.matmul import TILE_ROWS
from app.core.engine.partitioning import get_panel_range, get_partition_range
from app.core.engine.sparse_updates import build_chunk_csc
from app.core.engine.state import MAX_THREADS, Layers, MemberState
from app.core.engine.weight_updates import update_partition
from app.core.jit import inlined, kernel, subroutine

# An operation is one of these, or a combination of the smaller flags in `weight_updates`.
PREDICT, FORWARD_BACKWARD, FORWARD_FIRST_LAYER = 16, 32, 64

# A command is one word, so a worker reads it atomically: sequence number, partitions, operation.
SEQUENCE_SHIFT, PARTITION_COUNT_SHIFT, BYTE_MASK = 16, 8, 0xFF

# Columns in row 0 of a control block: the current command, and a counter that stops the workers.
COMMAND, GENERATION = 0, 1
# Columns in row i > 0: the last command for which partition i was claimed, and was completed.
CLAIMED, COMPLETED = 0, 1


def create_control_blocks(member_count: int) -> Int64Array:
    """Return [members, MAX_THREADS, 16]. Rows of two cache lines prevent false sharing."""
    return np.zeros((member_count, MAX_THREADS, 16), np.int64)


def get_generation(control_block: Int64Array) -> int:
    return int(control_block[0, GENERATION])


def stop_workers(control_blocks: Int64Array) -> None:
    control_blocks[:, 0, GENERATION] += 1


@subroutine
def _execute_partition(state: MemberState, layers: Layers, operation: int, partition: int) -> None:
    if operation < PREDICT:
        update_partition(state, layers, operation, partition)
        return
    is_first_layer_only = operation == FORWARD_FIRST_LAYER
    is_training = operation == FORWARD_BACKWARD
    start, end = 0, state.chunk_row_count
    if not is_first_layer_only:
        tile_count = (state.chunk_row_count + TILE_ROWS - 1) // TILE_ROWS
        start_tile, end_tile = get_partition_range(tile_count, partition, state.row_partition_count)
        start, end = start_tile * TILE_ROWS, min(end_tile * TILE_ROWS, state.chunk_row_count)
    if start < end and (is_first_layer_only or not state.partitions_by_panel):
        panel_start, panel_end = get_panel_range(state, layers, partition)
        forward_first_layer(state, layers[panel_start:panel_end], start, end)
    if start < end and not is_first_layer_only:
        dropout_key = state.dropout_key if is_training else 0
        forward_later_layers(state, layers[: state.layer_count], start, end, dropout_key)
        if is_training:
            backpropagate(state, layers[: state.layer_count], start, end, partition)
        else:
            compute_predictions(state, start, end)
    # The sparse gradient needs the chunk in CSC format. Deferred updates have already built it.
    needs_csc = is_training and state.sparse_indptr.row_count > 0 and not state.defers_updates
    if needs_csc and partition == state.partition_count - 1:
        build_chunk_csc(state)


@inlined
def _execute_if_unclaimed(
    state: MemberState, layers: Layers, control_block: Int64Array, command: int, partition: int
) -> None:
    if atomic_max(control_block, partition, CLAIMED, command) < command:
        _execute_partition(state, layers, command & BYTE_MASK, partition)
        atomic_max(control_block, partition, COMPLETED, command)


@subroutine
def _dispatch_command(
    state: MemberState, layers: Layers, control_block: Int64Array, operation: int
) -> None:
    """Publish `operation`, and return when all its partitions have completed."""
    partition_count = state.partition_count
    sequence = (control_block[0, COMMAND] >> SEQUENCE_SHIFT) + 1
    command = (sequence << SEQUENCE_SHIFT) | (partition_count << PARTITION_COUNT_SHIFT) | operation
    if partition_count > 1:
        atomic_max(control_block, 0, COMMAND, command)
    _execute_partition(state, layers, operation, 0)
    for partition in range(1, partition_count):
        _execute_if_unclaimed(state, layers, control_block, command, partition)
    for partition in range(1, partition_count):
        spin_count = 0
        while atomic_load(control_block, partition, COMPLETED) < command:
            spin_count = spin_wait(spin_count)


@inlined
def run_operation(
    state: MemberState, layers: Layers, control_block: Int64Array, operation: int
) -> None:
    """Run `operation` for the whole chunk, on the main thread and any workers."""
    if operation >= PREDICT and state.partitions_by_panel:
        _dispatch_command(state, layers, control_block, FORWARD_FIRST_LAYER)
    _dispatch_command(state, layers, control_block, operation)


@kernel
def run_worker_loop(
    state: MemberState, layers: Layers, control_block: Int64Array, partition: int, generation: int
) -> None:
    """Execute `partition` of each command while the control block is at `generation`."""
    float_mode = enable_flush_to_zero()
    last_command = spin_count = 0
    while atomic_load(control_block, 0, GENERATION) == generation:
        command = atomic_load(control_block, 0, COMMAND)
        partition_count = (command >> PARTITION_COUNT_SHIFT) & BYTE_MASK
        if command > last_command and partition < partition_count:
            _execute_if_unclaimed(state, layers, control_block, command, partition)
            spin_count = 0
        last_command, spin_count = command, spin_wait(spin_count)
    restore_float_mode(float_mode)
