"""Turns a trained network into a scored model and a job result."""

import math
from dataclasses import dataclass, replace

from app.core.engine.network import Network
from app.learning.drift.profiling import build_profile
from app.learning.evaluation import scores
from app.learning.evaluation.evaluation_set import (
    EvaluationSet,
    load_validation_set,
    partition_by_fold,
)
from app.learning.explanation.background import synthesize_background
from app.learning.model.fingerprints import TrainingRowHashes, hash_rows
from app.learning.model.model import Model
from app.learning.planning.prepared_data import PreparedData
from app.learning.schemas.results import RateTrial, Result, StoppedBy
from app.learning.schemas.spec import Spec
from app.learning.training.trainer_factory import TrainerFactory
from app.schemas import Note

_MIN_CANCELLED_SAMPLE_SIZE = 500


@dataclass(frozen=True)
class RunStatistics:
    best_epoch: int
    completed_epoch_count: int
    stopped_by: StoppedBy
    seconds: float
    rows_per_second: float
    trials: list[RateTrial]


@dataclass(frozen=True)
class FinalModel:
    model: Model
    result: Result
    warnings: list[Note]


def finalize_model(
    spec: Spec,
    network: Network,
    trainer_factory: TrainerFactory,
    statistics: RunStatistics,
    thread_count: int,
) -> FinalModel | None:
    """Return None if the loss of `network` is not finite, which the last update can cause."""
    model = _build_model(spec, network, trainer_factory)
    evaluation_set = _select_evaluation_set(model, trainer_factory.prepared_data)
    max_row_count = None
    if statistics.stopped_by == "cancel":
        # Cancellation must be prompt. One second of training rows takes at most 1/3 s to predict.
        sample_size = max(_MIN_CANCELLED_SAMPLE_SIZE, int(statistics.rows_per_second))
        evaluation_set = evaluation_set.sample_rows(sample_size)
        max_row_count = sample_size // 4
    labels, outputs = evaluation_set.labels, evaluation_set.compute_outputs(thread_count)
    if not math.isfinite(scores.compute_mean_loss(model.build_metric_inputs(labels, outputs))):
        return None

    model, warnings = scores.score_model(
        model, labels, outputs, trainer_factory.baseline.prediction
    )
    prepared_data = trainer_factory.prepared_data
    table, training_rows = prepared_data.job_inputs.table, prepared_data.training_rows
    background = synthesize_background(model, table, training_rows, max_row_count)
    model = replace(model, background=background)
    if statistics.stopped_by != "cancel":  # otherwise the first drift request builds the profile
        profile = build_profile(model, table, training_rows, evaluation_set, thread_count)
        model = replace(model, drift_profile=profile)
    metric_inputs, card = model.build_metric_inputs(labels, outputs), model.card
    result = Result(
        **dict(model.scores or ()),
        best_epoch=statistics.best_epoch,
        epochs_run=statistics.completed_epoch_count,
        stopped_by=statistics.stopped_by,
        seconds=statistics.seconds,
        classes=card.classes,
        positive_class=card.positive_class,
        threshold=card.threshold,
        confusion_matrix=scores.build_confusion_matrix(metric_inputs),
        sample=scores.sample_predictions(metric_inputs),
        rate_trials=statistics.trials or None,
    )
    return FinalModel(model, result, warnings)


def _build_model(spec: Spec, network: Network, trainer_factory: TrainerFactory) -> Model:
    """The model's spec omits the inline data and the initial weights, which can be large."""
    prepared_data = trainer_factory.prepared_data
    model_spec = spec.model.model_copy(update={"initial_weights": None})
    spec = spec.model_copy(update={"model": model_spec, "data": None})
    current_hashes = hash_rows(trainer_factory.training_data.inputs)[prepared_data.training_rows]
    row_hashes = TrainingRowHashes(prepared_data.inherited_row_hashes, current_hashes)
    return Model(spec, prepared_data.features, prepared_data.target, network, row_hashes)


def _select_evaluation_set(model: Model, prepared_data: PreparedData) -> EvaluationSet:
    """Equivalent to `load_validation_set`, but reuses the job's splits."""
    validation = model.spec.validation
    if validation is None or validation.dataset:
        return load_validation_set(model, prepared_data.job_inputs)
    partitions = partition_by_fold(model, prepared_data.splits)
    return EvaluationSet(prepared_data.job_inputs.table, prepared_data.labels, partitions)
