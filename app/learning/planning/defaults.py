"""Default hyperparameters, as functions of a dataset's size, sparsity and task."""

import math
from dataclasses import dataclass

from app.core.losses import Task
from app.learning.schemas.request import (
    EarlyStopping,
    ModelChoice,
    OptimizerChoice,
    ScheduleChoice,
    Validation,
)

DEFAULT_SCHEDULE = ScheduleChoice(name="one_cycle", rise_fraction=0.1)
MIN_ROWS_FOR_VALIDATION = 20

_FOLD_COUNT = 5
_SMALL_DATASET_ROWS = 8_000  # training rows per member
_RARE_CLASS_ROWS = 1_000
_MAX_HOLDOUT_ROWS = 50_000
_MAX_BINNED_CELLS = 10_000_000
_MIN_UPDATE_COUNT = 600
_MAX_PROCESSED_ROWS = 6_000_000  # epochs times training rows


@dataclass(frozen=True)
class DatasetStatistics:
    task: Task
    row_count: int
    """The number of training rows per member."""
    input_count: int
    """Dense and sparse inputs."""
    sparse_input_count: int
    output_count: int
    minority_class_count: int | None
    """The number of those rows in the less frequent class. None unless the task is binary."""

    @property
    def is_small(self) -> bool:
        return self.row_count < _SMALL_DATASET_ROWS


@dataclass(frozen=True)
class HyperparameterPreset:
    hidden_sizes: list[int]
    dropout: float
    epoch_count: int
    learning_rate: float
    total_weight_decay: float
    """weight_decay * learning_rate * update count, which determines how far the weights shrink."""
    relative_input_l1: float = 0
    """`input_l1` relative to the mean update that gradient noise gives a weight over an epoch."""


_SPARSE_PRESET = HyperparameterPreset(
    [64], dropout=0.3, epoch_count=10, learning_rate=0.002, total_weight_decay=0.1
)
_SMALL_BINARY_PRESET = HyperparameterPreset(
    [128, 128],
    dropout=0.05,
    epoch_count=24,
    learning_rate=0.008,
    total_weight_decay=0.5,
    relative_input_l1=0.65,
)
_RARE_CLASS_PRESET = HyperparameterPreset(
    [128, 128],
    dropout=0.05,
    epoch_count=16,
    learning_rate=0.008,
    total_weight_decay=0.5,
    relative_input_l1=0.45,
)
_SMALL_PRESET = HyperparameterPreset(
    [128, 128], dropout=0.1, epoch_count=48, learning_rate=0.002, total_weight_decay=0.5
)
_LARGE_PRESET = HyperparameterPreset(
    [128, 128], dropout=0.04, epoch_count=34, learning_rate=0.005, total_weight_decay=1.5
)


def choose_bin_count(row_count: int, column_count: int) -> int:
    """Return 24, or 0 above 10 million cells, where binning would double the input matrix."""
    return 0 if row_count * column_count > _MAX_BINNED_CELLS else 24


def choose_validation_size(
    row_count: int, minority_class_count: int | None, can_cross_validate: bool
) -> Validation:
    """Return a `Validation` with either `folds` or `fraction`."""
    if not can_cross_validate:
        return Validation(fraction=0.2)
    # A 10% holdout of a small dataset, or of a rare class, gives too noisy a score.
    if row_count * 0.8 < _SMALL_DATASET_ROWS or _is_rare_class(minority_class_count):
        return Validation(folds=_FOLD_COUNT)
    return Validation(fraction=min(0.1, _MAX_HOLDOUT_ROWS / row_count))


def choose_model(statistics: DatasetStatistics) -> ModelChoice:
    """Return the default model. A request that specifies `model` inherits only `hidden` from it."""
    preset = _choose_preset(statistics)
    if statistics.row_count > 200_000 or statistics.sparse_input_count > 20_000:
        member_count = 1
    else:
        member_count = _FOLD_COUNT if statistics.is_small else 3
    return ModelChoice(
        hidden=preset.hidden_sizes,
        activation="relu" if statistics.task == "regression" else "gelu",
        dropout=preset.dropout,
        members=member_count,
    )


def choose_optimizer(statistics: DatasetStatistics) -> OptimizerChoice:
    preset = _choose_preset(statistics)
    batch_size = choose_batch_size(statistics)
    updates_per_epoch = math.ceil(statistics.row_count / batch_size)
    update_count = choose_epoch_count(statistics, batch_size) * updates_per_epoch
    weight_decay = preset.total_weight_decay / (preset.learning_rate * update_count)
    # The penalty offsets the gradient noise of minibatches, and a full batch has none.
    gradient_noise = math.sqrt(batch_size / statistics.row_count) if updates_per_epoch > 1 else 0
    input_l1 = preset.relative_input_l1 * gradient_noise
    return OptimizerChoice(
        name="adamw",
        learning_rate=preset.learning_rate,
        beta_2=0.99,
        weight_decay=_round_to_two_digits(weight_decay),
        input_l1=_round_to_two_digits(input_l1) or None,
        lazy_sparse_updates=statistics.sparse_input_count > 1_000,
    )


def choose_batch_size(statistics: DatasetStatistics) -> int:
    """Return the power of two that gives about 64 updates per epoch, clamped to [16, 256]."""
    max_exponent = 7 if statistics.row_count < 100_000 else 8
    exponent = round(math.log2(statistics.row_count / 64))
    return 1 << min(max(exponent, 4), max_exponent)


def choose_epoch_count(statistics: DatasetStatistics, batch_size: int) -> int:
    """Return the epoch count for a schedule that anneals the learning rate by the last epoch."""
    updates_per_epoch = math.ceil(statistics.row_count / batch_size)
    min_epoch_count = math.ceil(_MIN_UPDATE_COUNT / updates_per_epoch)
    epoch_count = max(_choose_preset(statistics).epoch_count, min_epoch_count)
    return max(3, min(epoch_count, _MAX_PROCESSED_ROWS // statistics.row_count))


def choose_early_stopping(
    statistics: DatasetStatistics, batch_size: int
) -> tuple[int, EarlyStopping]:
    """Return the maximum epoch count and the stopping rule for a schedule of no fixed length."""
    epoch_count = choose_epoch_count(statistics, batch_size)
    return 8 * epoch_count, EarlyStopping(patience=max(3, epoch_count // 3))


def _choose_preset(statistics: DatasetStatistics) -> HyperparameterPreset:
    # Networks quickly overfit to rare terms and categories.
    if statistics.sparse_input_count > statistics.row_count / 4:
        return _SPARSE_PRESET
    # A binary label carries little information. With few rows of either class, most inputs only
    # add noise, so these two presets apply L1 regularization to the first layer.
    if statistics.task == "binary" and statistics.is_small:
        return _SMALL_BINARY_PRESET
    if _is_rare_class(statistics.minority_class_count):
        return _RARE_CLASS_PRESET
    return _SMALL_PRESET if statistics.is_small else _LARGE_PRESET


def _is_rare_class(minority_class_count: int | None) -> bool:
    return minority_class_count is not None and minority_class_count < _RARE_CLASS_ROWS


def _round_to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")
