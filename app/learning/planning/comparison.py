"""Expands a comparison into one job plan for each combination in its parameter grid."""

import itertools
import math
from dataclasses import dataclass

from app.core.compatibility import recommend_loss
from app.core.losses import Task
from app.exceptions import InvalidInputError, LimitExceededError
from app.learning.planning.job_inputs import JobInputs
from app.learning.planning.memory_estimate import reserve_planning_memory
from app.learning.planning.prepared_data import find_target, prepare_data
from app.learning.planning.resolver import JobPlan, build_plan, collect_data_warnings
from app.learning.planning.spec_builder import build_spec
from app.learning.planning.warm_start import check_field_unchanged, inherit_request
from app.learning.schemas.comparison import ComparisonRequest, Vary
from app.learning.schemas.request import (
    BatchSize,
    JobRequest,
    LearningRate,
    LossChoice,
    OptimizerChoice,
)
from app.learning.schemas.spec import ModelSpec, Spec
from app.request_context import raise_if_cancelled
from app.tables.table import Table

MAX_JOB_COUNT = 100
_TASK_PRECEDENCE: tuple[Task, ...] = ("multiclass", "multilabel", "binary", "regression")


@dataclass(frozen=True)
class _Combination:
    """One point of the parameter grid. A field is None if the comparison does not vary it."""

    optimizer: OptimizerChoice | None = None
    learning_rate: LearningRate | None = None
    batch_size: BatchSize | None = None
    loss: LossChoice | None = None
    hidden: list[int] | None = None


def expand_comparison(comparison: ComparisonRequest, job_inputs: JobInputs) -> list[JobPlan]:
    """Return job plans that share the split, the seed and every field that is not in `vary`."""
    combinations = _list_combinations(comparison.vary)
    reserve_planning_memory(job_inputs)
    start_model = job_inputs.start_model
    base_request = inherit_request(comparison.job, start_model)
    if base_request.task is None and comparison.vary.loss:
        task = _infer_common_task(base_request, comparison.vary.loss, job_inputs.table)
        base_request = base_request.model_copy(update={"task": task})
    prepared_data = prepare_data(base_request, job_inputs)
    data_warnings = collect_data_warnings(prepared_data)

    # The job with the fewest epochs sets the shared defaults. The tie-break makes them independent
    # of the order of the values in `vary`.
    requests = (_apply_combination(base_request, combination) for combination in combinations)
    reference_spec = min(
        (build_spec(request, prepared_data) for request in requests),
        key=lambda spec: (spec.epochs, spec.model_dump_json(include={"batch_size", "loss"})),
    )
    base_request = _pin_shared_fields(base_request, reference_spec, comparison)

    plans = []
    for combination in combinations:
        raise_if_cancelled()
        request = _apply_combination(base_request, combination)
        if combination.hidden is not None:
            if start_model:
                start_hidden = start_model.spec.model.hidden
                check_field_unchanged("model.hidden", combination.hidden, start_hidden, start_model)
            request = _apply_hidden_sizes(request, combination.hidden, reference_spec.model)
        spec = build_spec(request, prepared_data)
        plans.append(build_plan(request, spec, prepared_data, data_warnings))
    return plans


def choose_ranking_metric(comparison: ComparisonRequest, spec: Spec) -> str | None:
    """Return the metric to rank by, or None to rank by the loss, which all jobs then share."""
    if comparison.rank_by not in (None, "loss"):
        return comparison.rank_by
    if len(comparison.vary.loss or ()) < 2:
        return None
    if comparison.rank_by == "loss":
        raise InvalidInputError(
            "conflicting_fields",
            "`rank_by` is 'loss', but different losses are not comparable. Specify a metric.",
        )
    return spec.metrics[0] if spec.metrics else recommend_loss(spec.task).metric


def _list_combinations(vary: Vary) -> list[_Combination]:
    grid = {field: values for field, values in vary if values is not None}
    job_count = math.prod(map(len, grid.values())) if grid else 0
    if job_count == 0:
        raise InvalidInputError(
            "nothing_to_compare",
            "`vary` must have at least one field, and at least one value in each list.",
        )
    if job_count > MAX_JOB_COUNT:
        raise LimitExceededError(
            "too_many_jobs",
            f"`vary` has {job_count:,} combinations, and the limit is {MAX_JOB_COUNT}. "
            "Specify fewer values.",
        )
    return [
        _Combination(**dict(zip(grid, values, strict=True)))
        for values in itertools.product(*grid.values())
    ]


def _infer_common_task(request: JobRequest, losses: list[LossChoice], table: Table) -> Task:
    """If any loss implies that a numeric target holds classes, it holds classes in every job."""
    tasks = set()
    for loss in losses:
        target, _ = find_target(request.model_copy(update={"loss": loss}), table)
        tasks.add(target.task)
    return min(tasks, key=_TASK_PRECEDENCE.index)


def _pin_shared_fields(
    request: JobRequest, reference_spec: Spec, comparison: ComparisonRequest
) -> JobRequest:
    """Specify the fields whose defaults would otherwise depend on the varied fields."""
    metrics = list(reference_spec.metrics)
    if request.costs and comparison.job.metrics is None and len(comparison.vary.loss or ()) > 1:
        metrics.insert(0, "cost")  # the first metric ranks different losses
    if ranking_metric := choose_ranking_metric(comparison, reference_spec):
        metrics.append(ranking_metric)
    return request.model_copy(
        update={
            "batch_size": reference_spec.batch_size,
            "epochs": reference_spec.epochs,
            "early_stopping": reference_spec.early_stopping,
            "metrics": metrics,
        }
    )


def _apply_combination(request: JobRequest, combination: _Combination) -> JobRequest:
    """Return `request` with every varied field except `hidden`, which needs a resolved model."""
    learning_rate = request.learning_rate
    optimizer = combination.optimizer or request.optimizer
    if learning_rate is None and request.optimizer:
        learning_rate = request.optimizer.learning_rate
    if optimizer:
        learning_rate = optimizer.learning_rate or learning_rate
        optimizer = optimizer.model_copy(update={"learning_rate": None})
    return request.model_copy(
        update={
            "optimizer": optimizer,
            "learning_rate": combination.learning_rate or learning_rate,
            "batch_size": combination.batch_size or request.batch_size,
            "loss": combination.loss or request.loss,
        }
    )


def _apply_hidden_sizes(
    request: JobRequest, hidden_sizes: list[int], reference_model: ModelSpec
) -> JobRequest:
    """Return `request` with a model that differs from `reference_model` in its hidden layers."""
    has_same_shape = hidden_sizes == reference_model.hidden
    model = reference_model.model_copy(
        update={
            "hidden": hidden_sizes,
            # Unless it was specified, the output activation follows each job's loss.
            "output_activation": request.model.output_activation if request.model else None,
            "initial_weights": reference_model.initial_weights if has_same_shape else None,
        }
    )
    return request.model_copy(update={"model": model})
