"""The search behind `"learning_rate": "auto"`: short trials from the job's initial weights.

Coarse trials, of a tenth of the epochs, find the best power of ten. Such short trials favor a high
rate, so fine trials, of half the epochs, then hill-climb from there to a local minimum.

Rates lie on a grid with two points per decade: index -6 is 0.001, and index -5 is 0.003.
"""

import math
from collections.abc import Mapping

import numpy as np

from app.core.arrays import Float64Array
from app.learning.schemas.results import RateTrial
from app.learning.schemas.spec import Spec

# The typical optimum of each optimizer on standardized inputs.
TYPICAL_LEARNING_RATES = {
    "sgd": 0.1,
    "momentum": 0.03,
    "nesterov": 0.03,
    "adam": 0.01,
    "adamw": 0.01,
    "nadam": 0.01,
    "rmsprop": 0.003,
    "adagrad": 0.3,
    "adadelta": 10.0,
    "lion": 0.001,
}

_DECADE = 2  # in grid indices
_GRID_INDICES = range(-30 * _DECADE, 6 * _DECADE + 1)
# Offsets from the typical rate's power of ten.
_INITIAL_OFFSETS = (0, -_DECADE, -2 * _DECADE, _DECADE)
_MIN_OFFSET = -10 * _DECADE  # bounds the downward scan while no trial improves on the baseline
_MIN_BASELINE_IMPROVEMENT = 0.01  # fraction of the baseline loss
_MAX_CURVE_POINT_COUNT = 200


def choose_next_trial(spec: Spec, trials: list[RateTrial], baseline_loss: float) -> Spec | None:
    """Return the spec of the trial that follows `trials`, or None if the search is complete."""
    coarse_epoch_count, fine_epoch_count = math.ceil(spec.epochs / 10), math.ceil(spec.epochs / 2)
    coarse_losses = _get_losses_by_index(trials, coarse_epoch_count)
    fine_losses = _get_losses_by_index(trials, fine_epoch_count)
    # In a job of one or two epochs, both phases have the same length and share their trials.
    decade_losses = {index: loss for index, loss in coarse_losses.items() if index % _DECADE == 0}

    candidates = _list_coarse_candidates(spec, decade_losses, baseline_loss)
    index = _find_untried_index(candidates, coarse_losses)
    if index is not None:
        return build_trial_spec(spec, _get_grid_rate(index), coarse_epoch_count)
    best_index = _find_best_index(fine_losses or decade_losses)
    index = _find_untried_index([best_index, best_index - 1, best_index + 1], fine_losses)
    if index is not None:
        return build_trial_spec(spec, _get_grid_rate(index), fine_epoch_count)
    return None


def choose_best_rate(spec: Spec, trials: list[RateTrial]) -> float:
    """Return the best rate of the longest trials. `max_seconds` may leave `trials` even empty."""
    scored_trials = [trial for trial in trials if trial.best_loss is not None]
    if not scored_trials:
        rates = [trial.learning_rate for trial in trials]
        return min(rates, default=TYPICAL_LEARNING_RATES[spec.optimizer.name]) / 10
    max_epoch_count = max(trial.epochs for trial in scored_trials)
    return _get_grid_rate(_find_best_index(_get_losses_by_index(scored_trials, max_epoch_count)))


def build_trial_spec(spec: Spec, learning_rate: float, epoch_count: int) -> Spec:
    """Return `spec` with another rate and length, a proportional warmup, and no metrics."""
    warmup_epochs = spec.schedule.warmup_epochs * epoch_count / spec.epochs
    schedule = spec.schedule.model_copy(update={"warmup_epochs": warmup_epochs})
    return spec.with_learning_rate(learning_rate).model_copy(
        update={"epochs": epoch_count, "schedule": schedule, "metrics": []}
    )


def summarize_trial(spec: Spec, curve: Mapping[str, Float64Array], has_diverged: bool) -> RateTrial:
    losses, validation_losses = curve["loss"], curve.get("val_loss")
    best_loss = None
    if len(losses) and not has_diverged:
        best_loss = losses[-1] if validation_losses is None else validation_losses.min()
    point_count = min(len(losses), _MAX_CURVE_POINT_COUNT)
    indices = np.linspace(0, len(losses) - 1, point_count).round().astype(int)
    return RateTrial(
        learning_rate=float(spec.optimizer.learning_rate),
        epochs=spec.epochs,
        diverged=has_diverged,
        best_loss=best_loss,
        epoch=(indices + 1).tolist(),
        loss=losses[indices].tolist(),
        val_loss=None if validation_losses is None else validation_losses[indices].tolist(),
    )


def _list_coarse_candidates(
    spec: Spec, decade_losses: dict[int, float], baseline_loss: float
) -> list[int]:
    """Return the grid indices that the coarse phase must cover, in order."""
    typical_index = _DECADE * math.floor(math.log10(TYPICAL_LEARNING_RATES[spec.optimizer.name]))
    candidates = [typical_index + offset for offset in _INITIAL_OFFSETS]
    if not decade_losses:
        return candidates
    best_index, lowest_index = _find_best_index(decade_losses), min(decade_losses)
    candidates += [best_index - _DECADE, best_index + _DECADE]
    required_loss = baseline_loss - _MIN_BASELINE_IMPROVEMENT * abs(baseline_loss)
    if decade_losses[best_index] > required_loss and lowest_index > typical_index + _MIN_OFFSET:
        candidates.append(lowest_index - _DECADE)
    return candidates


def _get_grid_rate(index: int) -> float:
    exponent, is_half_decade = divmod(index, _DECADE)
    return float(f"{3 if is_half_decade else 1}e{exponent}")


def _get_losses_by_index(trials: list[RateTrial], epoch_count: int) -> dict[int, float]:
    """Return the best loss of each trial of `epoch_count` epochs; infinity if it has none."""
    losses = {}
    for trial in trials:
        if trial.epochs == epoch_count:
            index = round(_DECADE * math.log10(trial.learning_rate))
            losses[index] = math.inf if trial.best_loss is None else trial.best_loss
    return losses


def _find_best_index(losses: dict[int, float]) -> int:
    """Break ties toward the lowest rate, so the search descends if every trial has diverged."""
    return min(losses, key=lambda index: (losses[index], index))


def _find_untried_index(candidates: list[int], losses: dict[int, float]) -> int | None:
    untried = (index for index in candidates if index in _GRID_INDICES and index not in losses)
    return next(untried, None)
