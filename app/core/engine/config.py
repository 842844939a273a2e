"""The data and hyperparameters of a training run."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Float64Array, NetworkInputs
from app.core.losses.objective import Objective

RowIndices = NDArray[np.integer[Any]]


class Fold(NamedTuple):
    training_rows: RowIndices
    validation_rows: RowIndices


@dataclass(frozen=True)
class TrainingData:
    inputs: NetworkInputs
    targets: Float64Array
    """[rows, targets]"""
    sample_weights: Float64Array | None
    folds: list[Fold]
    """One for each member. A validation row is predicted by the members that hold it out."""
    unvalidated_epochs: int = 0
    """The number of initial epochs that skip validation."""

    @property
    def has_validation(self) -> bool:
        return any(len(fold.validation_rows) for fold in self.folds)

    @property
    def max_training_row_count(self) -> int:
        """The number of training rows in the largest fold."""
        return max(len(fold.training_rows) for fold in self.folds)


@dataclass(frozen=True)
class TrainingConfig:
    objective: Objective
    optimizer: str = "adam"
    optimizer_params: dict[str, float] = field(default_factory=dict)
    schedule: str = "constant"
    schedule_params: dict[str, float] = field(default_factory=dict)
    warmup_epochs: float = 0
    epochs: int = 1
    batch_size: int = 32
    shuffle: bool = True
    seed: int = 0
    dropout: float = 0
    weight_decay: float = 0
    """Decoupled: an update multiplies weights and biases by `1 - learning_rate * weight_decay`."""
    input_l1: float = 0
    """An update soft-thresholds the first layer's weights by `learning_rate * input_l1`."""
    clip_norm: float | None = None
    """The maximum global L2 norm of the gradient."""
    clip_value: float | None = None
    """The maximum magnitude of each element of the gradient."""
    lazy_sparse_updates: bool = False
    """Skip the weights and moments of the sparse features that are absent from a batch."""
    patience: int | None = None
    """Stop early after this many consecutive epochs that improve by at most `min_delta`."""
    min_delta: float = 0
    gradient_scale: float = 1
    """Multiplies the gradient of the loss."""
    baseline_loss: float = math.inf
    """A loss above DIVERGENCE_RATIO times both this and the initial loss counts as divergence."""
    keep_predictions: bool = False
    """Report each epoch's predictions in `TrainingProgress`."""
