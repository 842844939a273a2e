"""Builds a spec from a request: validates the specified fields and fills in the defaults."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from app.core.compatibility import find_pair, recommend_loss
from app.core.engine.activations import ACTIVATIONS
from app.core.losses import Objective, Output, Task
from app.core.metrics import find_metric
from app.exceptions import InvalidInputError
from app.learning.planning import defaults
from app.learning.planning.defaults import DatasetStatistics
from app.learning.planning.prepared_data import PreparedData
from app.learning.planning.registries import (
    find_registry_entry,
    resolve_optimizer,
    resolve_schedule,
)
from app.learning.schemas.request import (
    BatchSize,
    EarlyStopping,
    JobRequest,
    LayerWeights,
    LossChoice,
    ModelChoice,
    ScheduleChoice,
)
from app.learning.schemas.spec import ModelSpec, OptimizerSpec, Spec
from app.tables.target import Target

FIXED_LENGTH_SCHEDULES = ("cosine", "one_cycle")


@dataclass(frozen=True)
class _LoopChoices:
    """The fields of the training loop. The default of each depends on those before it."""

    schedule: ScheduleChoice
    batch_size: BatchSize
    epoch_count: int
    early_stopping: EarlyStopping | None


def compute_statistics(prepared_data: PreparedData, objective: Objective) -> DatasetStatistics:
    target, features, labels = prepared_data.target, prepared_data.features, prepared_data.labels
    rows = max((training_rows for training_rows, _ in prepared_data.splits), key=len)
    return DatasetStatistics(
        task=target.task,
        row_count=len(rows),
        input_count=features.input_count,
        sparse_input_count=features.sparse_input_count,
        output_count=len(objective.quantiles) or target.output_count,
        minority_class_count=labels.count_minority_class(rows) if target.task == "binary" else None,
    )


def build_spec(request: JobRequest, prepared_data: PreparedData) -> Spec:
    target, data_choices = prepared_data.target, prepared_data.choices
    objective = _choose_objective(request, target)
    statistics = compute_statistics(prepared_data, objective)
    # Replace missing targets by 1, which every loss accepts, so that errors name the right row.
    y = np.nan_to_num(prepared_data.labels.y, nan=1.0)
    objective.check_targets(y, statistics.output_count, target.columns[0])
    if request.costs and target.task != "binary":
        raise InvalidInputError(
            "conflicting_fields",
            f"`costs` requires a binary task, but the task is {target.task}. Omit it.",
        )

    metrics = _choose_metrics(request.metrics, target.task)
    if request.costs is None and "cost" in map(str.lower, metrics):
        raise InvalidInputError(
            "conflicting_fields",
            "The metric `cost` requires `costs`. Specify them, or omit it from `metrics` and "
            "`rank_by`.",
        )
    model = _choose_model(request.model, statistics, objective.output, len(prepared_data.splits))
    loss_params = {name: value for name, value in objective.params.items() if value is not None}
    loss = LossChoice.model_validate({"name": objective.loss.name, "params": loss_params})
    optimizer = _choose_optimizer(request, statistics)
    loop = _choose_loop(request, statistics, has_validation=data_choices.validation is not None)
    return Spec(
        dataset=request.dataset,
        data=request.data,
        target=data_choices.target,
        ignore=request.ignore,
        task=target.task,
        positive_class=data_choices.positive_class,
        costs=request.costs,
        sample_weight=request.sample_weight,
        class_weight=data_choices.class_weight,
        features=data_choices.feature_mode,
        bins=data_choices.bin_count,
        start_from=request.start_from,
        model=model,
        loss=loss,
        optimizer=optimizer,
        learning_rate=None,  # merged into `optimizer`
        schedule=loop.schedule,
        metrics=metrics,
        epochs=loop.epoch_count,
        batch_size=loop.batch_size,
        shuffle=request.shuffle,
        seed=data_choices.seed,
        validation=data_choices.validation,
        early_stopping=loop.early_stopping,
        max_seconds=request.max_seconds,
    )


def _choose_objective(request: JobRequest, target: Target) -> Objective:
    loss_name = request.loss.name if request.loss else None
    loss_params = request.loss.params if request.loss else None
    output_activation = request.model.output_activation if request.model else None
    if loss_name is None and output_activation is None:
        is_one_hot = target.task == "multiclass" and len(target.columns) > 1
        loss_name = recommend_loss(target.task, "one_hot" if is_one_hot else None).loss
    pair = find_pair(target.task, loss_name, output_activation)
    objective = Objective(pair.loss, loss_params, pair.output_activation)
    if objective.params.get("ignore_class") is not None:
        raise InvalidInputError(
            "invalid_parameter",
            "loss.params.ignore_class is not supported in training. To exclude rows, leave their "
            "target empty.",
        )
    return objective


def _choose_metrics(specified: list[str] | None, task: Task) -> list[str]:
    names = [recommend_loss(task).metric] if specified is None else specified
    if "confusion_matrix" in names:
        raise InvalidInputError(
            "wrong_metric",
            "metrics: confusion_matrix is not a scalar, so it cannot be part of a curve. Omit it; "
            "a classifier's result includes it.",
        )
    for name in names:
        find_metric(name, task)
    return list(dict.fromkeys(names))


def _choose_model(
    specified: ModelChoice | None,
    statistics: DatasetStatistics,
    output_activation: Output,
    fold_count: int,
) -> ModelSpec:
    default_model = defaults.choose_model(statistics)
    model = specified or default_model
    initial_weights = model.initial_weights
    if model.hidden is not None:
        hidden_sizes = model.hidden
    elif initial_weights:
        hidden_sizes = [len(layer.bias) for layer in initial_weights[:-1]]
    else:
        hidden_sizes = default_model.hidden or []
    if initial_weights is not None:
        layer_sizes = [statistics.input_count, *hidden_sizes, statistics.output_count]
        _check_initial_weights(initial_weights, layer_sizes)
    activation = find_registry_entry("model.activation", model.activation or "relu", ACTIVATIONS)

    member_count = model.members or fold_count
    if member_count % fold_count:
        if specified:
            raise InvalidInputError(
                "conflicting_fields",
                f"model.members is {member_count}, which is not a multiple of the {fold_count} "
                f"validation folds. Use {fold_count} or a multiple of it, or a validation "
                "`fraction`.",
            )
        member_count = fold_count
    return ModelSpec.model_validate(
        {
            "hidden": hidden_sizes,
            "activation": activation.name,
            "output_activation": output_activation,
            "initializer": model.initializer or activation.initializer,
            "initial_weights": initial_weights,
            "dropout": model.dropout or 0.0,
            "members": member_count,
        }
    )


def _check_initial_weights(layers: list[LayerWeights], layer_sizes: list[int]) -> None:
    sizes_text = f"The layer sizes are {'-'.join(map(str, layer_sizes))}, from inputs to outputs."
    if len(layers) != len(layer_sizes) - 1 or 0 in layer_sizes:
        raise InvalidInputError(
            "shape_mismatch",
            f"model.initial_weights has {len(layers)} layers, expected {len(layer_sizes) - 1} "
            f"with at least one unit each. {sizes_text}",
        )
    for index, (input_count, unit_count) in enumerate(pairwise(layer_sizes)):
        kernel, bias = layers[index].kernel, layers[index].bias
        field_path = f"model.initial_weights[{index}]"
        row_lengths = sorted({len(row) for row in kernel})
        if len(kernel) != input_count or row_lengths != [unit_count] or len(bias) != unit_count:
            lengths_text = " or ".join(map(str, row_lengths[:3])) or "0"
            raise InvalidInputError(
                "shape_mismatch",
                f"{field_path} has a kernel of shape [{len(kernel)}, {lengths_text}] and a bias "
                f"of shape [{len(bias)}], expected [{input_count}, {unit_count}] and "
                f"[{unit_count}]. {sizes_text}",
            )
        if np.abs([*kernel, bias]).max() > np.finfo(np.float32).max:
            raise InvalidInputError(
                "out_of_range", f"{field_path} has a weight outside the range of float32."
            )


def _choose_optimizer(request: JobRequest, statistics: DatasetStatistics) -> OptimizerSpec:
    choice = request.optimizer or defaults.choose_optimizer(statistics)
    if request.learning_rate is not None:
        if request.optimizer and request.optimizer.learning_rate is not None:
            raise InvalidInputError(
                "conflicting_fields",
                "The job has both `learning_rate` and `optimizer.learning_rate`. Specify one.",
            )
        choice = choice.model_copy(update={"learning_rate": request.learning_rate})
    return resolve_optimizer(choice)


def _choose_loop(
    request: JobRequest, statistics: DatasetStatistics, has_validation: bool
) -> _LoopChoices:
    default_schedule = ScheduleChoice() if request.optimizer else defaults.DEFAULT_SCHEDULE
    schedule = resolve_schedule(request.schedule or default_schedule)
    batch_size = request.batch_size or defaults.choose_batch_size(statistics)
    batch_row_count = statistics.row_count if batch_size == "full" else batch_size

    epoch_count, early_stopping = request.epochs, request.early_stopping
    if epoch_count is None:
        can_stop_early = has_validation or early_stopping is not None
        if schedule.name in FIXED_LENGTH_SCHEDULES or not can_stop_early:
            epoch_count = defaults.choose_epoch_count(statistics, batch_row_count)
        else:
            epoch_count, default_rule = defaults.choose_early_stopping(statistics, batch_row_count)
            if "early_stopping" not in request.model_fields_set:
                early_stopping = default_rule
    if schedule.warmup_epochs > epoch_count:
        raise InvalidInputError(
            "conflicting_fields",
            f"schedule.warmup_epochs is {schedule.warmup_epochs:g}, but the job has only "
            f"{epoch_count:,} epochs. Reduce it, or raise `epochs`.",
        )
    return _LoopChoices(schedule, batch_size, epoch_count, early_stopping)
