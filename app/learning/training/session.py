"""Trains one job as a generator of steps. It can be checkpointed and resumed at any step."""

import math
import time
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Float64Array
from app.core.engine.trainer import TrainingProgress
from app.core.metrics import MetricInputs, find_metric
from app.learning.evaluation.scores import compute_mean_loss, get_planned_threshold
from app.learning.model.model import Model
from app.learning.planning.job_inputs import JobInputs
from app.learning.planning.prepared_data import prepare_data
from app.learning.schemas.results import Diagnosis, Progress, Result, StoppedBy
from app.learning.schemas.spec import Spec
from app.learning.training.checkpoint import (
    Checkpoint,
    deserialize_checkpoint,
    serialize_checkpoint,
)
from app.learning.training.diagnosis import (
    DiagnosisContext,
    ProbeRunner,
    collect_training_warnings,
    diagnose_job,
)
from app.learning.training.finalization import RunStatistics, finalize_model
from app.learning.training.learning_rate_search import (
    choose_best_rate,
    choose_next_trial,
    summarize_trial,
)
from app.learning.training.trainer_factory import TrainerFactory
from app.schemas import Note
from app.tables.features import FeatureTransformer

_SEARCH_TIME_FRACTION = 0.5  # of `max_seconds`

CurvePoints = dict[str, NDArray[Any]]


class TrainingStep(NamedTuple):
    points: CurvePoints | None
    """The curve's columns for the epochs that ended since the previous step."""
    progress: Progress


@dataclass(frozen=True)
class TrainingOutcome:
    spec: Spec
    """If a search has finished, its result replaces the learning rate "auto"."""
    model: Model | None = None
    result: Result | None = None
    diagnosis: Diagnosis | None = None
    warnings: list[Note] = field(default_factory=list)
    """The warnings from training, in addition to those of the job's preview."""
    error: Note | None = None


class _FinishedRun(NamedTuple):
    context: DiagnosisContext
    scoring_warnings: list[Note]


class TrainingSession:
    """Runs the learning rate search, if any, then the main run, then the diagnosis probes."""

    def __init__(self, spec: Spec, job_inputs: JobInputs, checkpoint: bytes | None = None) -> None:
        self.thread_count = 1
        """The maximum number of threads. It may change at any time, and never affects results."""
        self._spec = spec
        self._max_seconds = spec.max_seconds or math.inf
        restored = deserialize_checkpoint(checkpoint) if checkpoint else Checkpoint()
        self._state = restored.state
        self._restored_probes = restored.probes

        # The weights are valid only for the features that they were trained on, and another
        # version of Talweg or NumPy may fit different ones.
        self._features_json = restored.features_json
        features = None
        if self._features_json is not None:
            features = FeatureTransformer.model_validate_json(self._features_json)
        # A checkpoint without features has weights for the inputs of unredacted labels.
        prepared_data = prepare_data(spec, job_inputs, features, redacts_labels=not checkpoint)
        self._trainer_factory = TrainerFactory(spec, prepared_data)
        self._baseline_loss = self._compute_baseline_loss()

        self._rows_per_second = 0.0
        self._finished_run: _FinishedRun | None = None
        self._probe_runner: ProbeRunner | None = None
        self._start_run(restored)

    def run(self) -> Iterator[TrainingStep]:
        """Yield after each time slice of about 20 ms. Only the main run yields curve points."""
        while self._is_searching:
            for step in self._train(_SEARCH_TIME_FRACTION * self._max_seconds):
                yield TrainingStep(None, step.progress)
            has_diverged = self._trainer.diverged_at is not None
            trial = summarize_trial(self._run_spec, self._copy_curve(), has_diverged)
            self._state.trials.append(trial)
            self._start_run(Checkpoint())
        yield from self._train(self._max_seconds)
        self._finished_run = self._finish_run(self._get_stop_reason())
        if self._state.seconds < self._max_seconds:
            yield from self._run_probes(self._finished_run.context)

    def create_checkpoint(self) -> bytes:
        if self._features_json is None:  # the features never change, so serialize them once
            features = self._trainer_factory.prepared_data.features
            self._features_json = features.model_dump_json().encode()
        probes = self._probe_runner.get_state() if self._probe_runner else self._restored_probes
        checkpoint = Checkpoint(
            state=self._state,
            features_json=self._features_json,
            trainer_tensors=self._trainer.get_checkpoint(),
            curve=self._copy_curve(),
            probes=probes,
        )
        return serialize_checkpoint(checkpoint)

    def build_outcome(self) -> TrainingOutcome:
        """Return the job's outcome. If the main run has not finished, it counts as cancelled."""
        if self._is_searching or not self._state.seconds:
            return TrainingOutcome(self._spec)
        context, scoring_warnings = self._finished_run or self._finish_run("cancel")
        diagnosis = diagnose_job(context)
        return TrainingOutcome(
            spec=context.spec,
            model=context.model,
            result=context.result,
            diagnosis=diagnosis,
            warnings=scoring_warnings + collect_training_warnings(context),
            error=None if context.model else Note(code="diverged", detail=diagnosis.detail),
        )

    @property
    def _is_searching(self) -> bool:
        return self._state.search_seconds is None

    @property
    def _completed_epoch_count(self) -> int:
        return len(self._curve["loss"])

    def _start_run(self, checkpoint: Checkpoint) -> None:
        """Create the trainer of the next search trial, or else of the main run."""
        spec, state = self._spec, self._state
        trial_spec = None
        if spec.optimizer.learning_rate == "auto":
            # A checkpoint taken during a trial restores that trial, even past the time limit.
            is_resuming = bool(checkpoint.trainer_tensors)
            has_time = state.seconds <= _SEARCH_TIME_FRACTION * self._max_seconds
            if self._is_searching and (is_resuming or has_time):
                trial_spec = choose_next_trial(spec, state.trials, self._baseline_loss)
            spec = trial_spec or spec.with_learning_rate(choose_best_rate(spec, state.trials))
        if self._is_searching and trial_spec is None:
            state.search_seconds = state.seconds
        self._run_spec = spec
        self._trainer = self._trainer_factory.create_trainer(spec, checkpoint.trainer_tensors)
        loss_columns = ["loss", "val_loss"] if spec.validation else ["loss"]
        self._curve = {
            name: array("d", checkpoint.curve.get(name, ()))
            for name in (*loss_columns, "learning_rate", "gradient_norm")
        }

    def _train(self, max_seconds: float) -> Iterator[TrainingStep]:
        """Advance the current run. Time spent in the caller does not count toward `max_seconds`."""
        self._trainer.thread_count = self.thread_count
        slice_start = time.perf_counter()
        for progress in self._trainer.run():
            points = self._record_points(progress) if len(progress.epoch) else None
            self._state.seconds += time.perf_counter() - slice_start
            yield TrainingStep(points, self._update_progress(progress))
            if self._state.seconds > max_seconds:
                return
            self._trainer.thread_count = self.thread_count
            slice_start = time.perf_counter()

    def _record_points(self, progress: TrainingProgress) -> CurvePoints:
        """Append the finished epochs to the curve, and return them with the spec's metrics."""
        points = {name: getattr(progress, name) for name in ("epoch", *self._curve)}
        for name, column in self._curve.items():
            column.frombytes(points[name].tobytes())
        if progress.predictions is not None:
            inputs = self._build_metric_inputs(progress.predictions)
            for name in self._run_spec.metrics:
                points[name] = find_metric(name, inputs.task)(inputs)
        return points

    def _copy_curve(self) -> dict[str, Float64Array]:
        return {name: np.array(column) for name, column in self._curve.items()}

    def _build_metric_inputs(self, outputs: Float64Array) -> MetricInputs:
        """`outputs` is [epochs, evaluated rows, outputs]."""
        objective, labels = self._trainer_factory.objective, self._trainer_factory.evaluated_labels
        threshold = get_planned_threshold(self._spec)
        costs = self._spec.costs.to_error_costs() if self._spec.costs else None
        return MetricInputs(
            self._spec.task, objective, labels.y, outputs, labels.weights, threshold, costs=costs
        )

    def _compute_baseline_loss(self) -> float:
        """Return the loss of the best constant prediction on the evaluated rows."""
        prediction = self._trainer_factory.baseline.prediction
        shape = (1, len(self._trainer_factory.evaluated_labels.y), len(prediction))
        return compute_mean_loss(self._build_metric_inputs(np.broadcast_to(prediction, shape)))

    def _update_progress(self, progress: TrainingProgress) -> Progress:
        """Update the throughput estimate, and return the progress to report."""
        state = self._state
        if state.search_seconds is None:
            trial_rate = float(self._run_spec.optimizer.learning_rate)
            return self._build_progress(fraction=0.0, seconds_left=None, trial_rate=trial_rate)
        fraction, run_seconds = progress.completed_fraction, state.seconds - state.search_seconds
        self._rows_per_second = progress.trained_row_count / run_seconds
        seconds_left = None
        if fraction:
            seconds_to_limit = max(0, self._max_seconds - state.seconds)
            seconds_left = min(run_seconds * (1 - fraction) / fraction, seconds_to_limit)
        return self._build_progress(fraction, seconds_left)

    def _build_progress(
        self, fraction: float, seconds_left: float | None, trial_rate: float | None = None
    ) -> Progress:
        return Progress(
            epoch=0 if self._is_searching else self._completed_epoch_count,
            epochs=self._spec.epochs,
            fraction=fraction,
            seconds=self._state.seconds,
            rows_per_second=self._rows_per_second,
            seconds_left=seconds_left,
            baseline=self._baseline_loss,
            trying_rate=trial_rate,
        )

    def _get_stop_reason(self) -> StoppedBy:
        if self._completed_epoch_count == self._spec.epochs:
            return "epochs"
        return "max_seconds" if self._state.seconds > self._max_seconds else "early_stopping"

    def _finish_run(self, stopped_by: StoppedBy) -> _FinishedRun:
        """Score the main run's best network, unless the run diverged."""
        diverged_at, final = self._trainer.diverged_at, None
        if diverged_at is None:
            statistics = RunStatistics(
                best_epoch=self._trainer.best_epoch,
                completed_epoch_count=self._completed_epoch_count,
                stopped_by=stopped_by,
                seconds=self._state.seconds,
                rows_per_second=self._rows_per_second,
                trials=self._state.trials,
            )
            network = self._trainer.get_best_network()
            final = finalize_model(
                self._run_spec, network, self._trainer_factory, statistics, self.thread_count
            )
            if final is None:
                diverged_at = max(self._completed_epoch_count, 1)
        context = DiagnosisContext(
            spec=self._run_spec,
            trainer_factory=self._trainer_factory,
            curve=self._copy_curve(),
            was_learning_rate_searched=bool(self._state.trials),
            diverged_at=diverged_at,
            model=final.model if final else None,
            result=final.result if final else None,
        )
        return _FinishedRun(context, final.warnings if final else [])

    def _run_probes(self, context: DiagnosisContext) -> Iterator[TrainingStep]:
        deadline = time.perf_counter() + self._max_seconds - self._state.seconds
        fraction = self._completed_epoch_count / self._spec.epochs
        progress = self._build_progress(fraction, seconds_left=0)
        self._probe_runner = runner = ProbeRunner(context, self._restored_probes)
        runner.thread_count = self.thread_count
        for _ in runner.run():
            yield TrainingStep(None, progress)
            if time.perf_counter() > deadline:
                return
            runner.thread_count = self.thread_count
