"""Ranks the jobs of a comparison."""

import math
from dataclasses import dataclass
from typing import Protocol

from pydantic import JsonValue

from app.core.metrics import find_metric
from app.learning.planning.comparison import choose_ranking_metric
from app.learning.schemas.comparison import ComparisonRequest, Leaderboard, Standing, Vary
from app.learning.schemas.results import Diagnosis, Result
from app.learning.schemas.spec import Spec

_DEFAULT_TARGET_FRACTION = 0.95  # of the improvement from the baseline to the best score


class CurveQueries(Protocol):
    """The queries that a leaderboard makes, none of which loads a whole curve."""

    def get_value(self, name: str, epoch: int) -> float | None: ...

    def get_minimum(self, name: str, sign: int) -> float:
        """Return the minimum of `sign` times the column, ignoring NaN; infinity if it is empty."""

    def find_first_epoch(self, name: str, sign: int, target: float) -> int | None:
        """Return the first epoch at which `sign` times the column is at most `sign * target`."""


@dataclass(frozen=True)
class ComparedJob:
    job_id: str
    status: str
    spec: Spec
    result: Result | None
    diagnosis: Diagnosis | None
    curve: CurveQueries


@dataclass(frozen=True)
class _Criterion:
    """The quantity that jobs are scored on."""

    metric: str | None = None
    """None selects the loss."""
    sign: int = 1
    """1 or -1, such that a lower `sign * score` is better."""
    is_signed: bool = False
    """Whether the score closest to 0 is best. Curves index only minima and maxima, so such a
    score has no best value so far, and no target."""

    def get_sort_key(self, score: float) -> float:
        return abs(score) if self.is_signed else self.sign * score

    def get_column_name(self, spec: Spec) -> str:
        return self.metric or ("val_loss" if spec.validation else "loss")

    def get_score(self, job: ComparedJob) -> float | None:
        """Return the score of the job's model or, until it has one, its best score so far."""
        if job.result:
            return job.result.metrics.get(self.metric) if self.metric else job.result.loss
        if self.is_signed:
            return None
        minimum = job.curve.get_minimum(self.get_column_name(job.spec), self.sign)
        return self.sign * minimum if minimum < math.inf and job.status != "failed" else None


_LOSS = _Criterion()


def build_leaderboard(comparison: ComparisonRequest, jobs: list[ComparedJob]) -> Leaderboard:
    if not jobs:
        return Leaderboard([])
    shared_spec = jobs[0].spec
    criterion = _choose_criterion(comparison, shared_spec)
    scores = {job.job_id: score for job in jobs if (score := criterion.get_score(job)) is not None}
    ranked_ids = sorted(scores, key=lambda job_id: criterion.get_sort_key(scores[job_id]))
    ranks = {job_id: rank for rank, job_id in enumerate(ranked_ids, start=1)}

    target = None if criterion.is_signed else comparison.target
    if target is None and ranked_ids and not criterion.is_signed:
        target = _choose_default_target(jobs, criterion, best_score=scores[ranked_ids[0]])
    default_epochs = [math.ceil(shared_spec.epochs / divisor) for divisor in (10, 2, 1)]
    reported_epochs = comparison.at_epochs or default_epochs

    standings = []
    for job in jobs:
        loss_column = _LOSS.get_column_name(job.spec)
        epochs_to_target = None
        if target is not None:
            score_column = criterion.get_column_name(job.spec)
            epochs_to_target = job.curve.find_first_epoch(score_column, criterion.sign, target)
        standings.append(
            Standing(
                rank=ranks.get(job.job_id),
                job_id=job.job_id,
                status=job.status,
                varied=_get_varied_values(job.spec, comparison.vary),
                verdict=job.diagnosis.verdict if job.diagnosis else None,
                model_id=job.result.model_id if job.result else None,
                ranked_by=criterion.get_column_name(shared_spec),
                score=scores.get(job.job_id),
                best_loss=_LOSS.get_score(job),
                best_epoch=job.result.best_epoch if job.result else None,
                loss_at={
                    epoch: job.curve.get_value(loss_column, epoch) for epoch in reported_epochs
                },
                target=target,
                epochs_to_target=epochs_to_target,
                seconds_to_target=_estimate_seconds(job.result, epochs_to_target),
            )
        )
    return Leaderboard(sorted(standings, key=lambda standing: standing.rank or math.inf))


def _choose_criterion(comparison: ComparisonRequest, spec: Spec) -> _Criterion:
    metric = choose_ranking_metric(comparison, spec)
    if not metric:
        return _LOSS
    definition = find_metric(metric, spec.task)
    return _Criterion(metric, -1 if definition.higher_is_better else 1, definition.is_signed)


def _choose_default_target(
    jobs: list[ComparedJob], criterion: _Criterion, best_score: float
) -> float | None:
    """Interpolate from the first available baseline score toward `best_score`."""
    for job in jobs:
        if job.result is None:
            continue
        baseline, metric = job.result.baseline, criterion.metric
        baseline_score = baseline.metrics.get(metric) if metric else baseline.value
        if baseline_score is not None:
            return baseline_score + _DEFAULT_TARGET_FRACTION * (best_score - baseline_score)
    return None


def _estimate_seconds(result: Result | None, epoch_count: int | None) -> float | None:
    """Return the duration of the first `epoch_count` epochs, assuming equal epoch durations."""
    if result is None or not epoch_count:
        return None
    return result.seconds * epoch_count / max(result.epochs_run, epoch_count)


def _get_varied_values(spec: Spec, vary: Vary) -> dict[str, JsonValue]:
    """Return the value of each varied field. An optimizer or a loss is its name, if unique."""
    values = spec.model_dump(mode="json", include={"optimizer", "loss", "batch_size"})
    values |= {"learning_rate": spec.optimizer.learning_rate, "hidden": spec.model.hidden}
    for field, choices in (("optimizer", vary.optimizer), ("loss", vary.loss)):
        if choices and len({choice.name for choice in choices}) == len(choices):
            values[field] = values[field]["name"]
    return {field: values[field] for field, choices in vary if choices}
