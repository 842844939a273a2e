"""The facts about a finished job that its diagnosis uses."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from app.core.arrays import Float64Array
from app.core.engine.allocation import estimate_row_cost
from app.core.engine.network import UnitHealth
from app.core.engine.trainer import UPDATE_COST_IN_ROWS
from app.core.losses.dispatch import compute_weighted_mean
from app.learning.model.model import Model
from app.learning.planning import defaults
from app.learning.planning.spec_builder import FIXED_LENGTH_SCHEDULES, compute_statistics
from app.learning.schemas.results import Result
from app.learning.schemas.spec import Spec
from app.learning.training.diagnosis.rules import Probe
from app.learning.training.diagnosis.run_summary import RunSummary
from app.learning.training.learning_rate_search import TYPICAL_LEARNING_RATES
from app.learning.training.trainer_factory import TrainerFactory

# Costs are in multiply-adds, not seconds, so that the verdict is deterministic.
_ROW_OVERHEAD_COST = 300
_MAX_CHEAP_JOB_COST = 2**30  # about 30 ms


@dataclass(frozen=True)
class DiagnosisContext:
    spec: Spec
    """Its learning rate is a number, never "auto"."""
    trainer_factory: TrainerFactory
    curve: dict[str, Float64Array]
    was_learning_rate_searched: bool
    diverged_at: int | None
    """The epoch of divergence. If it is set, `model` and `result` are None."""
    model: Model | None
    result: Result | None
    probe_losses: dict[Probe, float] = field(default_factory=dict)
    """`ProbeRunner` adds an entry for each probe that finishes."""

    @property
    def learning_rate(self) -> float:
        return float(self.spec.optimizer.learning_rate)

    @property
    def completed_epoch_count(self) -> int:
        return len(self.curve["loss"])

    @property
    def training_row_count(self) -> int:
        """The number of training rows in the largest fold, as in the job's preview."""
        return self.trainer_factory.training_data.max_training_row_count

    @property
    def updates_per_epoch(self) -> int:
        row_count = self.training_row_count
        return math.ceil(row_count / self.spec.get_batch_row_count(row_count))

    @property
    def weight_count(self) -> int:
        """The number of kernel weights in all members, excluding biases."""
        members = self.model.network.members if self.model else []
        return sum(layer.kernel.size for layers in members for layer in layers)

    @property
    def epoch_cost(self) -> int:
        """The estimated multiply-adds of one epoch."""
        row_cost = _ROW_OVERHEAD_COST
        if self.model:
            inputs = self.trainer_factory.training_data.inputs
            row_cost += estimate_row_cost(self.model.network, inputs)
        row_equivalents = self.training_row_count + UPDATE_COST_IN_ROWS * self.updates_per_epoch
        return self.spec.model.members * row_equivalents * row_cost

    @property
    def has_default_optimizer(self) -> bool:
        """Whether the optimizer, the learning rate and the schedule equal Talweg's defaults."""
        factory = self.trainer_factory
        statistics = compute_statistics(factory.prepared_data, factory.objective)
        default = defaults.choose_optimizer(statistics)
        return (
            self.spec.optimizer.name == default.name
            and self.learning_rate == default.learning_rate
            and self.spec.schedule.name == defaults.DEFAULT_SCHEDULE.name
        )

    @cached_property
    def outlier_count(self) -> int:
        """The number of extreme targets that dominate an `mse` loss; 0 for other losses."""
        if self.spec.loss.name != "mse":
            return 0
        return self.trainer_factory.prepared_data.count_outliers()

    @cached_property
    def unit_health(self) -> UnitHealth:
        if self.model is None:
            return UnitHealth(dead_fraction=0, saturated_fraction=0)
        return self.model.network.measure_unit_health(self.trainer_factory.training_data.inputs)

    @cached_property
    def run_summary(self) -> RunSummary | None:
        """None if the job diverged."""
        if self.result is None:
            return None
        curve = self.curve
        if not self.completed_epoch_count:  # the job was stopped during its first epoch
            curve = {"loss": np.array([self.result.loss])}
        return RunSummary(
            training_losses=curve["loss"],
            monitored_losses=curve.get("val_loss", curve["loss"]),
            model_loss=self.result.loss,
            baseline_loss=self.result.baseline.value,
            min_loss=self._compute_min_loss(),
            scored_row_count=self.result.rows,
            learning_rate=self.learning_rate,
            typical_learning_rate=TYPICAL_LEARNING_RATES[self.spec.optimizer.name],
            is_learning_rate_tuned=self.was_learning_rate_searched or self.has_default_optimizer,
            has_unscaled_inputs=self.spec.features == "raw",
            is_cheap_to_rerun=len(curve["loss"]) * self.epoch_cost <= _MAX_CHEAP_JOB_COST,
            inactive_unit_fraction=max(self.unit_health),
            stopped_by=self.result.stopped_by,
            has_short_schedule=self._has_short_schedule(),
        )

    def _has_short_schedule(self) -> bool:
        if self.spec.schedule.name not in FIXED_LENGTH_SCHEDULES:
            return False
        factory = self.trainer_factory
        statistics = compute_statistics(factory.prepared_data, factory.objective)
        batch_row_count = self.spec.get_batch_row_count(self.training_row_count)
        return self.spec.epochs < defaults.choose_epoch_count(statistics, batch_row_count)

    def _compute_min_loss(self) -> float:
        """Return the loss of perfect predictions. Only `poisson` omits a constant term."""
        if self.spec.loss.name != "poisson":
            return 0.0
        labels = self.trainer_factory.evaluated_labels
        losses = self.trainer_factory.objective.compute_row_losses(labels.y, labels.y)
        return compute_weighted_mean(losses, labels.weights)
