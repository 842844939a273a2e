"""Builds the request to submit next. It has the job's rows and split, so losses are comparable."""

from typing import NamedTuple

from app.config import get_settings
from app.learning.schemas.request import JobRequest, LossChoice
from app.learning.schemas.results import Verdict
from app.learning.schemas.spec import Spec
from app.learning.training.diagnosis.context import DiagnosisContext

_ENSEMBLE_SIZE = 5
_MAX_ENSEMBLED_WEIGHT_COUNT = 2_000_000
_MAX_HYPERPARAMETER_VALUE = 1e30  # the request schema's bound on learning_rate and weight_decay
_FIELDS_WITH_DEFAULTS = (
    "start_from",
    "features",
    "bins",
    "model",
    "optimizer",
    "schedule",
    "epochs",
    "batch_size",
    "early_stopping",
)


class Suggestion(NamedTuple):
    request: JobRequest
    description: str
    """A verb phrase that completes the sentence "The suggestion ..."."""


def build_suggestion(verdict: Verdict, context: DiagnosisContext) -> Suggestion | None:
    match verdict:
        case "healthy":
            return None
        case "overfitting":
            return _suggest_regularization(context)
        case "still_improving":
            return _suggest_longer_training(context)
        case "no_better_than_baseline":
            return _suggest_different_model(context)
        case "diverged" | "rate_too_high" | "rate_too_low":
            return _suggest_learning_rate(verdict, context)


def _create_suggestion(spec: Spec, description: str, **overrides: object) -> Suggestion:
    return Suggestion(JobRequest(**dict(spec) | overrides), description)


def _suggest_learning_rate(verdict: Verdict, context: DiagnosisContext) -> Suggestion:
    spec = context.spec
    if not context.was_learning_rate_searched:
        optimizer = spec.with_learning_rate("auto").optimizer
        return _create_suggestion(spec, "searches for the learning rate", optimizer=optimizer)
    # The search is deterministic, so repeating it would find the same rate.
    factor = 10 if verdict == "rate_too_low" else 0.1
    rate = min(context.learning_rate * factor, _MAX_HYPERPARAMETER_VALUE)
    optimizer = spec.with_learning_rate(rate).optimizer
    return _create_suggestion(spec, f"uses a learning rate of {rate:g}", optimizer=optimizer)


def _suggest_longer_training(context: DiagnosisContext) -> Suggestion:
    spec = context.spec
    match context.result.stopped_by if context.result else None:
        case "cancel":
            return _create_suggestion(spec, "runs the job to completion")
        case "max_seconds":
            max_seconds = 3 * (spec.max_seconds or 0)
            return _create_suggestion(spec, "triples the time limit", max_seconds=max_seconds)
        case "early_stopping":
            return _create_suggestion(spec, "disables early stopping", early_stopping=None)
    epoch_count = min(max(3 * spec.epochs, 10), get_settings().max_epochs)
    return _create_suggestion(spec, f"runs {epoch_count:,} epochs", epochs=epoch_count)


def _suggest_regularization(context: DiagnosisContext) -> Suggestion:
    """In benchmarks, ensembling reduced the loss most often, and dropout least often."""
    spec, model = context.spec, context.spec.model
    weight_decay = _choose_weight_decay(context)
    optimizer = spec.optimizer.model_copy(update={"weight_decay": weight_decay})
    description = f"sets a weight decay of {weight_decay:g}"
    has_fixed_initial_weights = spec.start_from or model.initial_weights
    if (
        has_fixed_initial_weights
        or model.members >= _ENSEMBLE_SIZE
        or context.weight_count > _MAX_ENSEMBLED_WEIGHT_COUNT
    ):
        return _create_suggestion(spec, description, optimizer=optimizer)
    ensemble = model.model_copy(update={"members": _ENSEMBLE_SIZE * model.members})
    description += f", and averages {ensemble.members} networks"
    return _create_suggestion(spec, description, optimizer=optimizer, model=ensemble)


def _choose_weight_decay(context: DiagnosisContext) -> float:
    """Return a decay that shrinks a weight with no gradient by a quarter by the best epoch.

    It is at least three times the current decay, and is rounded to two significant digits.
    """
    best_epoch = context.result.best_epoch if context.result else 1
    decay_per_update = min(0.3 / (best_epoch * context.updates_per_epoch), 0.1)
    current_decay = context.spec.optimizer.weight_decay or 0
    weight_decay = max(decay_per_update / context.learning_rate, 3 * current_decay)
    return min(float(f"{weight_decay:.2g}"), _MAX_HYPERPARAMETER_VALUE)


def _suggest_different_model(context: DiagnosisContext) -> Suggestion:
    spec = context.spec
    if context.outlier_count:
        description = "uses the loss mae, which is robust to outliers"
        return _create_suggestion(spec, description, loss=LossChoice(name="mae"))
    if context.has_default_optimizer and spec.features == "auto" and spec.model.hidden:
        linear_model = spec.model.model_copy(
            update={"hidden": [], "dropout": 0.0, "initial_weights": None}
        )
        description = "tries a linear model, which detects a weak signal most easily"
        return _create_suggestion(spec, description, model=linear_model, start_from=None)
    description = "uses Talweg's defaults for the features, the network and the training"
    return _create_suggestion(spec, description, **dict.fromkeys(_FIELDS_WITH_DEFAULTS))
