"""Training as a generator. Each iteration runs one time slice and ends at a resumable state."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Float32Array, Float64Array, Int64Array, NetworkInputs
from app.core.engine import epoch_loop
from app.core.engine.allocation import (
    allocate_workspace,
    estimate_later_layer_cost,
    estimate_row_cost,
)
from app.core.engine.checkpoint import get_tensors, restore_tensors
from app.core.engine.config import Fold, TrainingConfig, TrainingData
from app.core.engine.network import Network, initialize_layers
from app.core.engine.parallel import intra_step, member_scheduler
from app.core.engine.parallel.autotuner import ThreadAutotuner
from app.core.engine.state import MAX_THREADS, EnsembleState
from app.core.losses.objective import Objective

FIRST_SLICE_COST = 2**25  # multiply-adds
MIN_PARTITION_COST = 2**18  # multiply-adds per forward pass that justify one more thread
UPDATE_COST_IN_ROWS = 6  # a weight update takes about as long as this many rows
QUANTA_PER_EPOCH = 4  # of each member, so that three members keep two threads busy

_thread_pool = ThreadPoolExecutor(MAX_THREADS, "engine")


@dataclass(frozen=True)
class TrainingProgress:
    """The result of one time slice. Arrays have an entry for each epoch that ended in it."""

    epoch: Int64Array
    loss: Float64Array
    val_loss: Float64Array | None
    learning_rate: Float64Array
    """Of the epoch's first update."""
    gradient_norm: Float64Array
    """The mean over the epoch's updates, before clipping."""
    predictions: Float64Array | None
    """[epochs, evaluated rows, outputs] with `keep_predictions`. The next slice overwrites it."""
    trained_row_count: int
    """Since the start of training, averaged over the members."""
    completed_fraction: float


class Trainer:
    def __init__(
        self,
        network: Network,
        data: TrainingData,
        config: TrainingConfig,
        checkpoint: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        self.thread_count = 1
        """The maximum number of threads. It may change at any time, and never affects results."""
        self._network, self._config = network, config
        self._workspace = workspace = allocate_workspace(network, data, config)
        self._control_blocks = intra_step.create_control_blocks(len(network.members))
        self._ensemble = ensemble = EnsembleState(np.zeros(1, EnsembleState.dtype))
        ensemble.best_loss = ensemble.early_stopping_loss = ensemble.plateau_loss = np.inf

        state = workspace.state
        rows_per_step = state.chunk_size + UPDATE_COST_IN_ROWS
        updated_feature_count = state.active_feature_count
        if state.defers_updates:
            updated_feature_count = len(state.updatable_features.array)
        sparse_cost = UPDATE_COST_IN_ROWS * updated_feature_count * network.layer_sizes[1]
        self._step_cost = estimate_row_cost(network, data.inputs) * rows_per_step + sparse_cost
        self._later_layer_cost = estimate_later_layer_cost(network) * rows_per_step
        self._rows_per_epoch = sum(
            len(fold.training_rows) + len(fold.validation_rows) for fold in data.folds
        )
        self._chunks_per_epoch = len(data.folds[0].training_rows) // state.chunk_size

        if checkpoint is not None:
            restore_tensors(workspace, ensemble, checkpoint)
        workspace.transpose_weights()

    def run(self) -> Iterator[TrainingProgress]:
        """Yield after each time slice until training finishes or diverges."""
        ensemble, autotuner = self._ensemble, ThreadAutotuner()
        chunk_budget = max(1, FIRST_SLICE_COST // self._step_cost)
        while not (ensemble.is_finished or ensemble.diverged_at):
            max_partitions = max(1, self._step_cost // MIN_PARTITION_COST)
            useful_threads = min(MAX_THREADS, len(self._network.members) * max_partitions)
            thread_count = autotuner.choose_thread_count(min(self.thread_count, useful_threads))
            start_time = time.perf_counter()
            chunk_count = self._run_slice(chunk_budget, thread_count)
            seconds = time.perf_counter() - start_time
            chunk_budget = autotuner.choose_chunk_budget(chunk_count, seconds)
            if ensemble.is_finished and not np.isfinite(self._get_best_weights()).all():
                ensemble.diverged_at = ensemble.completed_epochs
            yield self._get_progress()

    def get_checkpoint(self) -> dict[str, NDArray[Any]]:
        """Return views of the training state. Serialize them before the next time slice."""
        return get_tensors(self._workspace, self._ensemble)

    def get_best_network(self) -> Network:
        """Return the network of the best epoch so far, or the current one without validation."""
        return self._network.unpack_weights(self._get_best_weights())

    @property
    def best_epoch(self) -> int:
        return self._ensemble.best_epoch or self._ensemble.completed_epochs

    @property
    def diverged_at(self) -> int | None:
        """The epoch in which training diverged, if it did."""
        return self._ensemble.diverged_at or None

    def _get_best_weights(self) -> Float32Array:
        state = self._workspace.state
        return (state.best_weights if self._ensemble.best_epoch else state.weights).array

    def _run_slice(self, chunk_budget: int, thread_count: int) -> int:
        """Process about `chunk_budget` chunks, and return the exact number.

        Up to one main thread per member runs the epoch loop. Remaining threads become workers that
        parallelize each step of a member.
        """
        workspace, members = self._workspace, self._workspace.member_states
        main_thread_count = min(thread_count, len(members))
        workspace.state.curve_length = 0
        self._start_workers(partition_count=max(1, thread_count // len(members)))
        quantum = chunk_budget
        if main_thread_count > 1:
            chunks_per_thread = min(self._chunks_per_epoch, chunk_budget // main_thread_count)
            quantum = 1 + chunks_per_thread // QUANTA_PER_EPOCH
        scheduler = member_scheduler.create_scheduler(
            chunk_budget,
            first_member=int(np.argmin([member.epoch_row_offset for member in members])),
            has_finished_epoch=[member.has_finished_epoch for member in members],
        )
        run_epoch_loop = partial(
            epoch_loop.run_epoch_loop,
            workspace.state.as_records(),
            workspace.member_layers,
            self._control_blocks,
            self._ensemble.as_record(),
            scheduler,
            quantum,
        )
        futures = [_thread_pool.submit(run_epoch_loop) for _ in range(1, main_thread_count)]
        try:
            run_epoch_loop()
        finally:
            wait([future for future in futures if not future.cancel()])
            intra_step.stop_workers(self._control_blocks)
        return member_scheduler.get_processed_chunks(scheduler)

    def _start_workers(self, partition_count: int) -> None:
        """Start `partition_count - 1` worker threads for each member."""
        workspace, state = self._workspace, self._workspace.state
        state.partition_count = state.row_partition_count = partition_count
        state.partitions_by_panel = 1 < partition_count <= workspace.panel_count
        if state.partitions_by_panel:
            useful_partitions = max(1, self._later_layer_cost // MIN_PARTITION_COST)
            state.row_partition_count = min(useful_partitions, partition_count)
        for member, layers, control_block in zip(
            state.as_records(), workspace.member_layers, self._control_blocks, strict=True
        ):
            generation = intra_step.get_generation(control_block)
            for partition in range(1, partition_count):
                _thread_pool.submit(
                    intra_step.run_worker_loop, member, layers, control_block, partition, generation
                )

    def _get_progress(self) -> TrainingProgress:
        state, members = self._workspace.state, self._workspace.member_states
        curve_length, completed_epochs = state.curve_length, self._ensemble.completed_epochs
        curve = state.curve.array[:curve_length].T.copy()
        predictions = None
        if state.records_predictions:
            shape = (curve_length, *state.mean_predictions.array.shape[1:])
            predictions = state.recorded_predictions.array[:curve_length].reshape(shape)
        epoch_fraction = sum(member.epoch_row_offset for member in members) / self._rows_per_epoch
        return TrainingProgress(
            epoch=np.arange(completed_epochs - curve_length + 1, completed_epochs + 1),
            loss=curve[epoch_loop.LOSS],
            val_loss=curve[epoch_loop.VAL_LOSS] if state.has_validation else None,
            learning_rate=curve[epoch_loop.LEARNING_RATE],
            gradient_norm=curve[epoch_loop.GRADIENT_NORM],
            predictions=predictions,
            trained_row_count=sum(member.trained_row_count for member in members) // len(members),
            completed_fraction=(completed_epochs + epoch_fraction) / self._config.epochs,
        )


def compile_kernels() -> None:
    """Compile the engine's kernels, or load them from the cache."""
    inputs, rows = NetworkInputs(np.zeros((2, 64), np.float32)), np.arange(2)
    layers = initialize_layers([64, 1], "he", seed=0)
    network = Network([layers], "relu", "linear", np.ones(1), np.zeros(1))
    data = TrainingData(inputs, np.zeros((2, 1)), None, [Fold(rows, rows)])
    trainer = Trainer(network, data, TrainingConfig(Objective("mse")))
    list(trainer.run())
    workspace, control_block = trainer._workspace, trainer._control_blocks[0]
    # Generation -1 is never current, so the loop returns at once.
    intra_step.run_worker_loop(
        workspace.state.as_record(), workspace.member_layers[0], control_block, 1, -1
    )
    network.predict(inputs)
