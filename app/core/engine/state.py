"""The records through which kernels access buffers, hyperparameters and counters.

In shapes, `capacity` is the maximum number of rows in a chunk, and `evaluated rows` are the rows
returned by `allocation.get_evaluated_rows`. Indices are unsigned where that lets numba omit its
check for negative indices.
"""

from collections.abc import Sequence

from numpy import float32, float64, int32, int64, uint32

from app.core.engine.lowlevel.array_refs import Array1DRef, Array2DRef
from app.core.engine.lowlevel.records import Record

MAX_THREADS = 16


class LayerState(Record):
    """One layer of one member, or one panel of its first layer."""

    dense_input_count: int
    unit_count: int
    padded_unit_count: int

    # [1 + inputs, units], as `weight_layout` describes. The first layer's are in its panels.
    weights: Array2DRef[float32]
    transposed_weights: Array2DRef[float32]  # [units, inputs]; unbound in the first layer
    first_moment: Array2DRef[float32]
    second_moment: Array2DRef[float32]
    gradient: Array2DRef[float32]

    inputs: Array2DRef[float32]  # [capacity, dense inputs]
    # [capacity, units]
    outputs: Array2DRef[float32]
    derivatives: Array2DRef[float32]  # of the activation, times the dropout mask
    deltas: Array2DRef[float32]  # the loss gradient with respect to the pre-activations


type Layers = Sequence[LayerState]
"""A member's records: `layer_count` layers, followed by the panels of the first layer."""


class MemberState(Record):
    """Everything that the kernels need for one member, except its layers."""

    # Parallelism within a step
    partition_count: int  # threads that share a step
    row_partition_count: int  # those of them that share the rows of a chunk
    partitions_by_panel: bool  # whether each thread owns a range of panels

    # The data set: `NetworkInputs`, targets and sample weights for all rows
    dense_inputs: Array2DRef[float32]
    bin_counts: Array1DRef[int32]
    sparse_indptr: Array1DRef[int64]  # unbound without sparse features
    sparse_indices: Array1DRef[uint32]
    sparse_data: Array1DRef[float32]
    targets: Array2DRef[float64]
    sample_weights: Array1DRef[float64]  # unbound if all are 1

    # The network and its loss
    member_index: int
    layer_count: int
    activation_code: int
    output_code: int
    loss_code: int
    loss_params: Array1DRef[float64]
    output_scale: Array1DRef[float64]  # [outputs]
    output_shift: Array1DRef[float64]  # [outputs]
    zero_shift: Array1DRef[float64]  # [outputs] of zeros
    dropout_masks: Array1DRef[float32]  # 0 or 1 / keep probability; unbound without dropout

    # The current chunk
    chunk_row_count: int
    chunk_rows: Array1DRef[uint32]  # [capacity] indices into the data set
    chunk_targets: Array2DRef[float64]  # [capacity, targets]
    logits: Array2DRef[float64]  # [capacity, outputs]: the input of the output activation
    predictions: Array2DRef[float64]  # [capacity, outputs]
    logit_gradient: Array2DRef[float64]  # [capacity, outputs]
    row_losses: Array1DRef[float64]  # [capacity]
    loss_scratch: Array2DRef[float64]  # [2 * MAX_THREADS, capacity * outputs]
    dropout_key: int  # the PRNG key; 0 disables dropout
    loss_gradient_factor: float  # gradient_scale / rows in the batch

    # Flat parameter buffers, of which the layers hold views
    weights: Array1DRef[float32]
    best_weights: Array1DRef[float32]
    first_moment: Array1DRef[float32]
    second_moment: Array1DRef[float32]
    gradient: Array1DRef[float32]  # bound only if accumulates_gradient

    # Weight updates
    optimizer_code: int
    optimizer_params: Array1DRef[float64]
    accumulates_gradient: bool
    weight_decay: float
    input_l1: float
    clip_norm: float  # 0 disables it
    clip_value: float  # infinity disables it
    clip_factor: float  # scales the current gradient to a norm of at most clip_norm
    step_coefficients: Array2DRef[float64]  # a `StepCoefficients` row for each pending update
    block_squared_norms: Array1DRef[float64]  # of the gradient of each row block
    gradient_scratch: Array2DRef[float32]  # [MAX_THREADS, one row block]
    zero_row: Array2DRef[float32]  # [1, units of the widest layer]

    # Sparse updates, which `sparse_updates` describes
    resets_active_features: bool  # after each update; true for lazy and deferred updates
    defers_updates: bool
    active_feature_count: int
    active_features: Array1DRef[uint32]  # [sparse features]
    feature_slots: Array1DRef[uint32]  # [sparse features]: 1 + index in active_features, or 0
    updatable_features: Array1DRef[uint32]  # those whose weights can change
    applied_update_counts: Array1DRef[int64]  # [sparse features]
    # The chunk's sparse entries in CSC format, with a column for each active feature
    csc_indptr: Array1DRef[uint32]
    csc_indices: Array1DRef[uint32]
    csc_data: Array1DRef[float32]

    # The epoch loop
    epoch_count: int
    batch_size: int
    chunk_size: int
    shuffle: bool
    seed: int
    learning_rate: float
    schedule_code: int
    schedule_params: Array1DRef[float64]
    warmup_epochs: float
    patience: int  # of early stopping, in epochs; 0 disables it
    min_delta: float
    gradient_scale: float
    baseline_loss: float
    training_rows: Array1DRef[int32]
    validation_rows: Array1DRef[int32]
    shuffled_rows: Array1DRef[int32]
    has_shuffled_rows: bool  # whether shuffled_rows is filled for the current epoch

    # Evaluation
    has_validation: bool
    unvalidated_epochs: int
    records_predictions: bool
    evaluation_indices: Array1DRef[int32]  # [all rows]: the index among the evaluated rows
    ensemble_weights: Array1DRef[float64]  # [evaluated rows]: 1 / members that predict the row
    mean_predictions: Array2DRef[float64]  # [evaluated rows, outputs]: this member's contribution
    validation_targets: Array2DRef[float64]  # [evaluated rows, targets]
    validation_weights: Array1DRef[float64]  # [evaluated rows], which sum to 1
    curve_length: int  # epochs recorded in the current time slice
    curve: Array2DRef[float64]  # [epochs, the columns that `epoch_loop` defines]
    recorded_predictions: Array2DRef[float64]  # [epochs, evaluated rows * outputs]

    # Progress, saved in checkpoints
    epoch_row_offset: int  # rows processed in this epoch: training rows, then validation rows
    has_finished_epoch: bool
    trained_row_count: int  # over all epochs
    epoch_update_count: int
    pending_update_count: int  # deferred updates that some sparse features have not received
    loss_sum: float  # weighted, over this epoch
    sample_weight_sum: float
    gradient_norm_sum: float
    epoch_learning_rate: float  # of this epoch's first update
    momentum_product: float  # of Nadam's momentum schedule
    initial_loss: float  # the magnitude of the first non-zero mean loss


class EnsembleState(Record):
    """Progress that is common to all members, saved in checkpoints. Epoch numbers start at 1."""

    completed_epochs: int
    best_epoch: int  # 0 before the first validation
    best_loss: float
    early_stopping_wait: int  # epochs since early_stopping_loss improved
    early_stopping_loss: float
    plateau_wait: int  # epochs since plateau_loss improved or the learning rate was reduced
    plateau_loss: float
    rate_reduction_count: int
    is_finished: bool
    diverged_at: int  # an epoch, or 0
