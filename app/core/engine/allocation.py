"""Allocates every buffer of a training run in advance, because kernels cannot allocate."""

from itertools import pairwise

import numpy as np

from app.core.arrays import NetworkInputs
from app.core.engine.config import RowIndices, TrainingConfig, TrainingData
from app.core.engine.epoch_loop import CURVE_COLUMN_COUNT
from app.core.engine.forward_backward import DROPOUT_OFFSET_COUNT
from app.core.engine.lowlevel.array_refs import allocate_aligned
from app.core.engine.lowlevel.simd import LANES
from app.core.engine.network import Network
from app.core.engine.optimizers import OPTIMIZERS, StepCoefficients
from app.core.engine.schedules import SCHEDULES
from app.core.engine.sparsity import sparsify_inputs
from app.core.engine.state import MAX_THREADS
from app.core.engine.weight_layout import (
    get_buffer_size,
    get_matrix_specs,
    get_row_stride,
    pad_to_lanes,
)
from app.core.engine.workspace import Workspace

MAX_CHUNK_ROWS = 512
MAX_CHUNK_COST = 2**31  # multiply-adds; keeps a chunk of the largest network under a second
MIN_VALIDATION_CHUNK_ROWS = 128
MAX_PENDING_UPDATES = 32
MIN_DEFERRED_WEIGHTS = 2**17  # fewer sparse weights stay in the cache without deferral
MIN_DEFERRED_INTERVAL = 6  # mean number of batches between two occurrences of a sparse feature
MAX_CURVE_LENGTH = 4096  # epochs in one time slice
MAX_RECORDED_PREDICTIONS = 2**20  # values in one time slice


def allocate_workspace(network: Network, data: TrainingData, config: TrainingConfig) -> Workspace:
    network.check_width(data.inputs)
    inputs = sparsify_inputs(data.inputs)
    batch_size = min(config.batch_size, data.max_training_row_count)
    affordable_rows = MAX_CHUNK_COST // estimate_row_cost(network, inputs)
    max_chunk_size = int(np.clip(affordable_rows, LANES, MAX_CHUNK_ROWS))
    chunk_size = min(batch_size, max_chunk_size)
    capacity = max(chunk_size, min(MIN_VALIDATION_CHUNK_ROWS, max_chunk_size))

    weights = network.pack_weights()
    workspace = network.create_workspace(weights, inputs, capacity, state_count=len(weights))
    workspace.bind_inputs(inputs)
    state = workspace.state
    state.weights.bind_each(weights)
    state.batch_size, state.chunk_size = batch_size, chunk_size
    state.accumulates_gradient = batch_size > chunk_size or bool(config.clip_norm)
    _configure_backward_pass(workspace, data, config)
    _configure_optimizer(workspace, config)
    # Inputs that the caller passed as dense must get the same updates as dense inputs.
    is_lazy = config.lazy_sparse_updates and inputs is data.inputs
    _configure_sparse_updates(workspace, inputs, is_lazy)
    _configure_epochs(workspace, data, config)
    _configure_evaluation(workspace, data, config)
    return workspace


def estimate_row_cost(network: Network, inputs: NetworkInputs) -> int:
    """Return the multiply-adds in the forward pass of one row through one member."""
    nonzeros_per_row = len(inputs.sparse.data) // len(inputs) if inputs.sparse else 0
    term_count = 1 + inputs.dense_width + nonzeros_per_row
    return term_count * pad_to_lanes(network.layer_sizes[1]) + estimate_later_layer_cost(network)


def estimate_later_layer_cost(network: Network) -> int:
    """Return the part of `estimate_row_cost` that excludes the first layer."""
    shapes = pairwise(network.layer_sizes[1:])
    return sum(input_count * pad_to_lanes(unit_count) for input_count, unit_count in shapes)


def get_evaluated_rows(data: TrainingData) -> tuple[RowIndices, RowIndices]:
    """Return the rows that each epoch evaluates, and the number of members that predict each.

    These are the validation rows, or the training rows if there is no validation.
    """
    member_counts = np.zeros(len(data.inputs), np.int32)
    for fold in data.folds:
        member_counts[fold.validation_rows if data.has_validation else fold.training_rows] += 1
    rows = np.flatnonzero(member_counts)
    return rows, member_counts[rows]


def _configure_backward_pass(
    workspace: Workspace, data: TrainingData, config: TrainingConfig
) -> None:
    state, capacity, layer_sizes = workspace.state, workspace.capacity, workspace.layer_sizes
    output_count, max_width = layer_sizes[-1], pad_to_lanes(max(layer_sizes[1:]))
    state.loss_code = config.objective.loss_code
    state.gradient_scale = config.gradient_scale
    state.loss_params.bind(config.objective.packed_params)
    state.targets.bind(data.targets)
    state.zero_shift.bind(np.zeros(output_count))
    state.zero_row.bind(allocate_aligned(1, max_width))
    state.chunk_targets.allocate(capacity, data.targets.shape[1])
    state.row_losses.allocate(capacity)
    state.logit_gradient.allocate(capacity, output_count)
    state.loss_scratch.allocate(2 * MAX_THREADS, capacity * output_count)
    if data.sample_weights is not None:
        mean_weight = data.sample_weights[data.folds[0].training_rows].mean()
        state.sample_weights.bind(data.sample_weights / mean_weight)
    if config.dropout:
        mask_count = DROPOUT_OFFSET_COUNT + max_width
        ranks = np.random.default_rng(config.seed).permutation(mask_count)
        is_retained = ranks >= config.dropout * mask_count
        state.dropout_masks.bind(is_retained / max(is_retained.mean(), 1 / mask_count))
    workspace.allocate_per_unit(lambda layer: layer.deltas)
    for layer in workspace.layers[1 : state.layer_count]:
        input_stride = get_row_stride(layer.dense_input_count)
        layer.transposed_weights.allocate(layer.padded_unit_count, input_stride)


def _configure_optimizer(workspace: Workspace, config: TrainingConfig) -> None:
    state, layer_sizes = workspace.state, workspace.layer_sizes
    optimizer, buffer_size = OPTIMIZERS[config.optimizer], get_buffer_size(layer_sizes)
    if optimizer.moment_count >= 1:
        state.first_moment.allocate(buffer_size)
        workspace.bind_parameters(lambda layer: layer.first_moment, state.first_moment.array)
    if optimizer.moment_count >= 2:
        state.second_moment.allocate(buffer_size)
        workspace.bind_parameters(lambda layer: layer.second_moment, state.second_moment.array)
    if state.accumulates_gradient:
        state.gradient.allocate(buffer_size)
        workspace.bind_parameters(lambda layer: layer.gradient, state.gradient.array)
    # Beside its full row blocks, a matrix has the bias, and a partial dense and sparse block.
    max_block_count = sum(3 + spec.input_count // LANES for spec in get_matrix_specs(layer_sizes))
    state.block_squared_norms.allocate(max_block_count)
    state.gradient_scratch.allocate(MAX_THREADS, LANES * pad_to_lanes(max(layer_sizes[1:])))
    state.step_coefficients.allocate(MAX_PENDING_UPDATES, len(StepCoefficients._fields))
    state.optimizer_code = optimizer.code
    state.optimizer_params.bind(optimizer.pack_params(config.optimizer_params))
    state.learning_rate = (optimizer.defaults | config.optimizer_params)["learning_rate"]
    state.weight_decay = config.weight_decay
    state.input_l1 = config.input_l1
    state.momentum_product = 1
    state.clip_norm = config.clip_norm or 0
    state.clip_value = config.clip_value or np.inf
    state.clip_factor = 1


def _configure_sparse_updates(workspace: Workspace, inputs: NetworkInputs, is_lazy: bool) -> None:
    state, sparse = workspace.state, inputs.sparse
    if not sparse:
        return
    feature_count, nonzero_count = sparse.column_count, sparse.indptr[-1]
    # Without regularization, no optimizer changes the weights of a feature that never occurs.
    is_updatable = np.full(feature_count, bool(state.weight_decay or state.input_l1))
    is_updatable[sparse.indices[:nonzero_count]] = True
    nonzeros_per_batch = state.batch_size * nonzero_count / len(inputs)
    deferral_threshold = max(
        MIN_DEFERRED_INTERVAL * nonzeros_per_batch, MIN_DEFERRED_WEIGHTS / workspace.layer_sizes[1]
    )
    can_defer = not (is_lazy or state.input_l1)
    state.defers_updates = can_defer and bool(is_updatable.sum() > deferral_threshold)
    state.resets_active_features = is_lazy or state.defers_updates
    state.updatable_features.bind(np.flatnonzero(is_updatable))
    state.applied_update_counts.allocate(feature_count)

    is_active = np.zeros(feature_count, bool) if state.resets_active_features else is_updatable
    state.active_feature_count = int(is_active.sum())
    state.active_features.allocate(feature_count)
    state.active_features.array[:] = np.argsort(~is_active, kind="stable")
    state.feature_slots.allocate(feature_count)
    state.feature_slots.array[:] = np.cumsum(is_active) * is_active

    max_chunk_nonzeros = np.sort(np.diff(sparse.indptr))[-workspace.capacity :].sum()
    state.csc_indptr.allocate(feature_count + 2)
    state.csc_indices.allocate(max_chunk_nonzeros)
    state.csc_data.allocate(max_chunk_nonzeros)


def _configure_epochs(workspace: Workspace, data: TrainingData, config: TrainingConfig) -> None:
    state, schedule = workspace.state, SCHEDULES[config.schedule]
    for member, fold in zip(workspace.member_states, data.folds, strict=True):
        member.training_rows.bind(fold.training_rows)
        member.validation_rows.bind(fold.validation_rows)
    state.shuffled_rows.allocate(data.max_training_row_count)
    state.shuffle = config.shuffle and state.batch_size < data.max_training_row_count
    state.seed = config.seed % 2**63
    state.epoch_count = config.epochs
    state.schedule_code = schedule.code
    state.schedule_params.bind(schedule.pack_params(config.schedule_params))
    state.warmup_epochs = config.warmup_epochs
    state.patience = 0 if config.patience is None else max(config.patience, 1)
    state.min_delta = config.min_delta
    state.baseline_loss = abs(config.baseline_loss) or np.inf


def _configure_evaluation(workspace: Workspace, data: TrainingData, config: TrainingConfig) -> None:
    state, output_count = workspace.state, workspace.layer_sizes[-1]
    state.has_validation = data.has_validation
    state.unvalidated_epochs = data.unvalidated_epochs
    state.records_predictions = config.keep_predictions

    rows, member_counts = get_evaluated_rows(data)
    evaluation_indices = np.zeros(len(data.inputs), np.int32)
    evaluation_indices[rows] = np.arange(len(rows))
    state.evaluation_indices.bind(evaluation_indices)
    state.ensemble_weights.bind(1 / member_counts)
    needs_predictions = data.has_validation or config.keep_predictions
    state.mean_predictions.allocate(len(rows) if needs_predictions else 0, output_count)

    values_per_epoch = len(rows) * output_count if config.keep_predictions else 0
    affordable_epochs = MAX_RECORDED_PREDICTIONS // max(values_per_epoch, 1)
    curve_capacity = int(np.clip(affordable_epochs, 1, min(config.epochs, MAX_CURVE_LENGTH)))
    state.curve.bind(np.zeros((curve_capacity, CURVE_COLUMN_COUNT)))
    state.recorded_predictions.bind(np.empty((curve_capacity, values_per_epoch)))
    if data.has_validation:
        weights = np.ones(len(rows)) if data.sample_weights is None else data.sample_weights[rows]
        state.validation_targets.bind(data.targets[rows])
        state.validation_weights.bind(weights / weights.sum())
        state.best_weights.allocate(state.weights.array.shape[1])
