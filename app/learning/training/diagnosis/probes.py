"""Runs the probes that the rules request."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

from app.core.engine.config import Fold
from app.core.engine.trainer import Trainer
from app.learning.planning.memory_estimate import MAX_PROBE_WEIGHT_COUNT
from app.learning.schemas.request import ScheduleChoice
from app.learning.training.checkpoint import ProbeState, Tensors
from app.learning.training.diagnosis.context import DiagnosisContext
from app.learning.training.diagnosis.rules import Probe, find_next_probe
from app.learning.training.learning_rate_search import build_trial_spec
from app.tables.table import sample_rows

# A probe's length as a fraction of the job's. Above _LONG_JOB_COST it shrinks from the maximum to
# the minimum, because a smaller fraction of a long job still makes enough updates.
_MAX_PROBE_FRACTION = 0.1
_MIN_PROBE_FRACTION = 0.025
# Costs are in multiply-adds, as in `DiagnosisContext.epoch_cost`.
_LONG_JOB_COST = 2**31
_MIN_PROBE_COST = 2**26  # 2 to 3 ms
_MAX_PROBE_COST = 2**38  # about 10 s
# A job that stopped early may run longer at another learning rate, up to this factor.
_MAX_RERUN_LENGTH_FACTOR = 3


class ProbeRunner:
    """Fills `context.probe_losses`. Like a session, it can be checkpointed at any yield."""

    def __init__(self, context: DiagnosisContext, state: ProbeState) -> None:
        self.thread_count = 1
        self._context = context
        self._restored_tensors = state.trainer_tensors
        self._trainer: Trainer | None = None
        # The sequence of probes is deterministic, so replaying it recovers each loss's probe.
        for loss in state.losses:
            if probe := self._find_next_probe():
                context.probe_losses[probe] = loss

    def run(self) -> Iterator[None]:
        while probe := self._find_next_probe():
            self._context.probe_losses[probe] = yield from self._run_probe(probe)

    def get_state(self) -> ProbeState:
        tensors = self._trainer.get_checkpoint() if self._trainer else self._restored_tensors
        return ProbeState(list(self._context.probe_losses.values()), tensors)

    def _find_next_probe(self) -> Probe | None:
        context = self._context
        if context.run_summary is None or context.weight_count > MAX_PROBE_WEIGHT_COUNT:
            return None
        return find_next_probe(context.run_summary, context.probe_losses)

    def _run_probe(self, probe: Probe) -> Generator[None, None, float]:
        """Yield after each time slice, and return the best loss, or infinity on divergence."""
        trainer = _create_probe_trainer(probe, self._context, self._restored_tensors)
        self._trainer, self._restored_tensors = trainer, {}
        trainer.thread_count = self.thread_count
        for _ in trainer.run():
            yield
            trainer.thread_count = self.thread_count
        self._trainer = None  # frees its buffers before the next probe allocates
        return math.inf if trainer.diverged_at else trainer.get_checkpoint()["best_loss"].item()


def _choose_probe_length(probe: Probe, context: DiagnosisContext) -> float:
    """Return the probe's length in epochs, which may be fractional."""
    epoch_count, epoch_cost = context.completed_epoch_count, context.epoch_cost
    if probe.kind == "full_rerun":
        return min(context.spec.epochs, _MAX_RERUN_LENGTH_FACTOR * epoch_count)
    job_cost = epoch_count * epoch_cost
    fraction = _MAX_PROBE_FRACTION * min(math.sqrt(_LONG_JOB_COST / job_cost), 1)
    length = max(fraction, _MIN_PROBE_FRACTION) * epoch_count
    length = max(length, _MIN_PROBE_COST / epoch_cost)
    return min(length, _MAX_PROBE_COST / epoch_cost, epoch_count)


def _create_probe_trainer(probe: Probe, context: DiagnosisContext, tensors: Tensors) -> Trainer:
    length = _choose_probe_length(probe, context)
    epoch_count = math.ceil(length)
    spec = build_trial_spec(context.spec, probe.learning_rate, epoch_count)
    if probe.kind != "full_rerun":
        # One cycle warms up the new optimizer state, and its final decay removes gradient noise.
        schedule = ScheduleChoice(name="cosine" if probe.kind == "anneal" else "one_cycle")
        spec = spec.model_copy(update={"schedule": schedule, "early_stopping": None})

    # A fractional length runs as whole epochs over a sample of the rows.
    row_count = math.ceil(context.training_row_count * length / epoch_count)
    job_data = context.trainer_factory.training_data
    folds = []
    for training_rows, validation_rows in job_data.folds:
        scored_rows = validation_rows if len(validation_rows) else training_rows
        folds.append(Fold(sample_rows(training_rows.astype(int), row_count), scored_rows))
    # Without validation, the training rows are scored only after the last epoch, as in the job.
    unvalidated_epochs = 0 if spec.validation or spec.early_stopping else epoch_count - 1
    probe_data = replace(job_data, folds=folds, unvalidated_epochs=unvalidated_epochs)

    initial_network = None
    if probe.kind in ("fine_tune", "anneal") and context.model:
        initial_network = context.model.network
    return context.trainer_factory.create_trainer(spec, tensors, initial_network, probe_data)
