"""One member's epoch, chunk by chunk: training steps, then predictions for validation."""

import math

from app.core.arrays import Int32Array, Int64Array
from app.core.engine.lowlevel.array_refs import as_array
from app.core.engine.optimizers import compute_step_coefficients
from app.core.engine.parallel.intra_step import FORWARD_BACKWARD, PREDICT, run_operation
from app.core.engine.prng import generate_bits, shuffle_rows
from app.core.engine.schedules import compute_rate_multiplier
from app.core.engine.sparse_updates import (
    activate_all_features,
    build_chunk_csc,
    clear_active_features,
    mark_updates_applied,
)
from app.core.engine.state import EnsembleState, Layers, MemberState
from app.core.engine.weight_updates import (
    APPLY_DEFERRED,
    APPLY_UPDATE,
    COMPUTE_GRADIENT,
    COMPUTE_NORM,
    reduce_gradient_norm,
)
from app.core.jit import inlined, subroutine

MAX_GRADIENT_NORM = 1e19  # the square of a larger norm overflows float32


@inlined
def is_validation_epoch(state: MemberState, ensemble: EnsembleState) -> bool:
    return bool(state.has_validation and ensemble.completed_epochs >= state.unvalidated_epochs)


@inlined
def _set_chunk_rows(state: MemberState, rows: Int32Array) -> None:
    chunk_rows = as_array(state.chunk_rows)
    for r in range(len(rows)):
        chunk_rows[r] = rows[r]
    state.chunk_row_count = len(rows)


@subroutine
def _accumulate_predictions(state: MemberState) -> None:
    """Add the chunk's predictions, weighted for the ensemble mean, to `mean_predictions`."""
    rows, evaluation_indices = as_array(state.chunk_rows), as_array(state.evaluation_indices)
    mean_predictions, predictions = as_array(state.mean_predictions), as_array(state.predictions)
    ensemble_weights = as_array(state.ensemble_weights)
    for r in range(state.chunk_row_count):
        index = evaluation_indices[rows[r]]
        for j in range(mean_predictions.shape[1]):
            mean_predictions[index, j] += predictions[r, j] * ensemble_weights[index]


@subroutine
def _accumulate_losses(state: MemberState) -> None:
    rows, row_losses = as_array(state.chunk_rows), as_array(state.row_losses)
    sample_weights = as_array(state.sample_weights)
    loss_sum, weight_sum = state.loss_sum, state.sample_weight_sum
    for r in range(state.chunk_row_count):
        weight = sample_weights[rows[r]] if len(sample_weights) else 1.0
        loss_sum += weight * row_losses[r]
        weight_sum += weight
    state.loss_sum, state.sample_weight_sum = loss_sum, weight_sum
    if state.initial_loss == 0 and weight_sum > 0:
        state.initial_loss = abs(loss_sum / weight_sum)


@inlined
def _store_step_coefficients(state: MemberState, ensemble: EnsembleState, batch_index: int) -> None:
    """Write the coefficients of this batch's update to `step_coefficients`."""
    batch_count = (state.training_rows.row_count + state.batch_size - 1) // state.batch_size
    update_index = ensemble.completed_epochs * batch_count + batch_index
    learning_rate = state.learning_rate * compute_rate_multiplier(
        state.schedule_code,
        as_array(state.schedule_params),
        update_index,
        batch_count,
        state.epoch_count,
        state.warmup_epochs,
        ensemble.rate_reduction_count,
    )
    coefficients, state.momentum_product = compute_step_coefficients(
        state.optimizer_code,
        as_array(state.optimizer_params),
        learning_rate,
        update_index + 1,
        state.momentum_product,
    )
    destination = as_array(state.step_coefficients)[state.pending_update_count]
    for i in range(len(coefficients)):
        destination[i] = coefficients[i]
    if state.epoch_update_count == 0:
        state.epoch_learning_rate = learning_rate


@inlined
def _defer_update(
    state: MemberState, layers: Layers, control_block: Int64Array, is_last_batch: bool
) -> None:
    """Queue this update for inactive features. Flush the queue if it is full or the epoch ends."""
    state.pending_update_count += 1
    mark_updates_applied(state)
    if is_last_batch or state.pending_update_count == state.step_coefficients.row_count:
        activate_all_features(state)
        run_operation(state, layers, control_block, APPLY_DEFERRED)
        state.pending_update_count = 0
        mark_updates_applied(state)


@inlined
def _update_weights(
    state: MemberState, layers: Layers, control_block: Int64Array, is_last_batch: bool
) -> None:
    """Complete the batch's gradient with the current chunk, and apply the optimizer."""
    # Clipping by norm needs the whole gradient before any weight changes, so it takes two passes.
    operation = COMPUTE_GRADIENT | (COMPUTE_NORM if state.clip_norm else APPLY_UPDATE)
    run_operation(state, layers, control_block, operation)
    norm = reduce_gradient_norm(state, layers)
    if state.clip_norm:
        state.clip_factor = state.clip_norm / max(norm, state.clip_norm)
        run_operation(state, layers, control_block, APPLY_UPDATE)
    if state.defers_updates:
        _defer_update(state, layers, control_block, is_last_batch)
    if state.resets_active_features:
        clear_active_features(state)
    state.gradient_norm_sum += norm if norm < MAX_GRADIENT_NORM else MAX_GRADIENT_NORM
    state.epoch_update_count += 1


@subroutine
def _train_on_chunk(
    state: MemberState, layers: Layers, control_block: Int64Array, ensemble: EnsembleState
) -> None:
    """Process the next chunk of training rows, and update the weights if it ends a batch."""
    member_key = generate_bits(state.seed, state.member_index)
    epoch_key = generate_bits(member_key, ensemble.completed_epochs)
    training_rows = as_array(state.training_rows)
    rows = as_array(state.shuffled_rows)[: len(training_rows)] if state.shuffle else training_rows
    if state.shuffle and not state.has_shuffled_rows:
        for r in range(len(rows)):
            rows[r] = training_rows[r]
        shuffle_rows(rows, epoch_key)
        state.has_shuffled_rows = True
    chunk_start = state.epoch_row_offset
    batch_index = chunk_start // state.batch_size
    batch_start = batch_index * state.batch_size
    batch_end = min(batch_start + state.batch_size, len(rows))
    chunk_end = min(chunk_start + state.chunk_size, batch_end)
    _set_chunk_rows(state, rows[chunk_start:chunk_end])
    state.loss_gradient_factor = state.gradient_scale / (batch_end - batch_start)
    if state.dropout_masks.row_count:
        state.dropout_key = generate_bits(~epoch_key, chunk_start) | 1  # never 0

    if state.defers_updates:  # the forward pass must read up-to-date weights
        build_chunk_csc(state)
        run_operation(state, layers, control_block, APPLY_DEFERRED)
        mark_updates_applied(state)
    run_operation(state, layers, control_block, FORWARD_BACKWARD)
    _accumulate_losses(state)
    if state.records_predictions and not state.has_validation:
        _accumulate_predictions(state)
    state.trained_row_count += state.chunk_row_count
    if chunk_end < batch_end:
        run_operation(state, layers, control_block, COMPUTE_GRADIENT)
    else:
        _store_step_coefficients(state, ensemble, batch_index)
        _update_weights(state, layers, control_block, batch_end == len(rows))


@inlined
def process_chunks(
    state: MemberState,
    layers: Layers,
    control_block: Int64Array,
    ensemble: EnsembleState,
    max_chunks: int,
) -> int:
    """Process up to `max_chunks` chunks and return their number.

    Stops early at the end of the epoch, or if the loss is not finite.
    """
    training_row_count = epoch_end = state.training_rows.row_count
    validation_rows, capacity = as_array(state.validation_rows), state.chunk_rows.row_count
    if is_validation_epoch(state, ensemble):
        epoch_end += len(validation_rows)
    chunk_count = 0
    while (
        chunk_count < max_chunks
        and state.epoch_row_offset < epoch_end
        and math.isfinite(state.loss_sum)
    ):
        if state.epoch_row_offset < training_row_count:
            _train_on_chunk(state, layers, control_block, ensemble)
        else:
            start = state.epoch_row_offset - training_row_count
            _set_chunk_rows(state, validation_rows[start : start + capacity])
            run_operation(state, layers, control_block, PREDICT)
            _accumulate_predictions(state)
        state.epoch_row_offset += state.chunk_row_count
        chunk_count += 1
    state.has_finished_epoch = state.epoch_row_offset == epoch_end
    return chunk_count
