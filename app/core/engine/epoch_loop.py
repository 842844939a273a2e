"""The top-level training kernel. It can return after any chunk and resume from the same state.

Members train and predict independently within an epoch. The validation loss is that of their mean
prediction.
"""

import math
from collections.abc import Sequence

from app.core.arrays import Int64Array
from app.core.engine.lowlevel.array_refs import as_array
from app.core.engine.lowlevel.cpu_intrinsics import enable_flush_to_zero, restore_float_mode
from app.core.engine.parallel import member_scheduler
from app.core.engine.schedules import should_reduce_rate
from app.core.engine.state import EnsembleState, Layers, MemberState
from app.core.engine.train_step import is_validation_epoch, process_chunks
from app.core.jit import inlined, kernel, subroutine
from app.core.losses.kernels import compute_loss_from_predictions
from app.core.losses.row_ops import flatten

CURVE_COLUMN_COUNT = 4
LOSS, VAL_LOSS, LEARNING_RATE, GRADIENT_NORM = range(CURVE_COLUMN_COUNT)
DIVERGENCE_RATIO = 1e9  # of the training loss to the initial or baseline loss
PLATEAU_THRESHOLD = 1e-4  # the minimum relative improvement that ends a plateau


@inlined
def _reduce_members(states: Sequence[MemberState]) -> None:
    """Sum the statistics and predictions of all members into `states[0]`, in a fixed order."""
    total, mean_predictions = states[0], flatten(as_array(states[0].mean_predictions))
    for member_index in range(1, len(states)):
        state = states[member_index]
        total.loss_sum += state.loss_sum
        total.sample_weight_sum += state.sample_weight_sum
        total.gradient_norm_sum += state.gradient_norm_sum
        total.epoch_update_count += state.epoch_update_count
        contribution = flatten(as_array(state.mean_predictions))
        for i in range(len(mean_predictions)):
            mean_predictions[i] += contribution[i]
            contribution[i] = 0


@subroutine
def _compute_validation_loss(state: MemberState) -> float:
    """Return the weighted mean loss of `mean_predictions`, computed one chunk at a time."""
    predictions, targets = as_array(state.mean_predictions), as_array(state.validation_targets)
    weights, row_losses = as_array(state.validation_weights), as_array(state.row_losses)
    loss = 0.0
    for start in range(0, len(predictions), len(row_losses)):
        row_count = min(len(row_losses), len(predictions) - start)
        compute_loss_from_predictions(
            state.loss_code,
            as_array(state.loss_params),
            targets[start : start + row_count],
            predictions[start : start + row_count],
            row_losses[:row_count],
            as_array(state.logit_gradient)[:row_count],
            as_array(state.loss_scratch)[:2],
        )
        for r in range(row_count):
            loss += weights[start + r] * row_losses[r]
    return loss


@inlined
def _save_best_weights(states: Sequence[MemberState]) -> None:
    for member_index in range(len(states)):
        state = states[member_index]
        weights, best_weights = as_array(state.weights), as_array(state.best_weights)
        for i in range(len(weights)):
            best_weights[i] = weights[i]


@inlined
def _update_early_stopping(state: MemberState, ensemble: EnsembleState, loss: float) -> None:
    ensemble.early_stopping_wait += 1
    if loss < ensemble.early_stopping_loss - state.min_delta:
        ensemble.early_stopping_loss, ensemble.early_stopping_wait = loss, 0
    stops_early = 0 < state.patience <= ensemble.early_stopping_wait
    ensemble.is_finished = ensemble.completed_epochs == state.epoch_count or stops_early


@inlined
def _update_plateau(state: MemberState, ensemble: EnsembleState, loss: float) -> None:
    ensemble.plateau_wait += 1
    if loss + abs(loss) * PLATEAU_THRESHOLD < ensemble.plateau_loss:
        ensemble.plateau_loss, ensemble.plateau_wait = loss, 0
    params = as_array(state.schedule_params)
    if should_reduce_rate(state.schedule_code, params, ensemble.plateau_wait):
        ensemble.rate_reduction_count += 1
        ensemble.plateau_wait = 0


@inlined
def _record_epoch(state: MemberState, loss: float, monitored_loss: float) -> None:
    """Append to `curve` and `recorded_predictions`, and clear `mean_predictions`."""
    point = as_array(state.curve)[state.curve_length]
    point[LOSS], point[VAL_LOSS] = loss, monitored_loss
    point[LEARNING_RATE] = state.epoch_learning_rate
    point[GRADIENT_NORM] = state.gradient_norm_sum / state.epoch_update_count
    mean_predictions = flatten(as_array(state.mean_predictions))
    if state.records_predictions:
        recorded = as_array(state.recorded_predictions)[state.curve_length]
        for i in range(len(mean_predictions)):
            recorded[i] = mean_predictions[i]
    for i in range(len(mean_predictions)):
        mean_predictions[i] = 0
    state.curve_length += 1


@subroutine
def _finish_epoch(states: Sequence[MemberState], ensemble: EnsembleState) -> None:
    """Evaluate the epoch and prepare the next. The caller must hold every member."""
    _reduce_members(states)
    state = states[0]
    loss = state.loss_sum / state.sample_weight_sum
    is_validated = is_validation_epoch(state, ensemble)
    monitored_loss = _compute_validation_loss(state) if is_validated else loss
    if not math.isfinite(monitored_loss):
        ensemble.diverged_at = ensemble.completed_epochs + 1
        return
    _record_epoch(state, loss, monitored_loss)
    ensemble.completed_epochs += 1
    for member_index in range(len(states)):
        member = states[member_index]
        member.epoch_row_offset = member.epoch_update_count = 0
        member.has_finished_epoch = member.has_shuffled_rows = False
        member.loss_sum = member.sample_weight_sum = member.gradient_norm_sum = 0.0
    if is_validated and monitored_loss < ensemble.best_loss:
        ensemble.best_loss, ensemble.best_epoch = monitored_loss, ensemble.completed_epochs
        _save_best_weights(states)
    _update_early_stopping(state, ensemble, monitored_loss)
    _update_plateau(state, ensemble, monitored_loss)
    if loss > DIVERGENCE_RATIO * max(state.initial_loss, state.baseline_loss):
        ensemble.diverged_at = ensemble.completed_epochs


@kernel
def run_epoch_loop(
    states: Sequence[MemberState],
    member_layers: Sequence[Layers],
    control_blocks: Int64Array,
    ensemble: EnsembleState,
    scheduler: Int64Array,
    quantum: int,
) -> None:
    """Repeatedly acquire a member and process up to `quantum` of its chunks.

    Returns when the scheduler's chunk budget is exhausted, `curve` is full, or training ends.
    Several threads may call this concurrently with the same arguments.
    """
    float_mode = enable_flush_to_zero()
    while True:
        index = member_scheduler.acquire_member(scheduler, len(states))
        if index == member_scheduler.NO_MEMBER:
            break
        state = states[index]
        max_chunks = min(quantum, member_scheduler.get_remaining_chunks(scheduler))
        chunk_count = process_chunks(
            state, member_layers[index], control_blocks[index], ensemble, max_chunks
        )
        member_scheduler.add_processed_chunks(scheduler, chunk_count)
        if not math.isfinite(state.loss_sum):
            ensemble.diverged_at = ensemble.completed_epochs + 1
            member_scheduler.stop_scheduling(scheduler)
        elif not state.has_finished_epoch:
            member_scheduler.release_member(scheduler, index)
        elif member_scheduler.arrive_at_barrier(scheduler, len(states)):
            _finish_epoch(states, ensemble)
            is_curve_full = states[0].curve_length == state.curve.row_count
            if ensemble.is_finished or ensemble.diverged_at or is_curve_full:
                member_scheduler.stop_scheduling(scheduler)
            else:
                for member_index in range(len(states)):
                    member_scheduler.release_member(scheduler, member_index)
    restore_float_mode(float_mode)
