"""Resolves the names and parameters in a request against the engine's registries."""

from collections.abc import Mapping
from typing import Protocol

from app.core.engine.optimizers import OPTIMIZERS
from app.core.engine.schedules import SCHEDULES
from app.core.metrics import find_metric
from app.exceptions import InvalidInputError
from app.formatting import suggest_name
from app.learning.schemas.request import OptimizerChoice, ScheduleChoice
from app.learning.schemas.spec import OptimizerSpec, Spec

_COMMON_SCHEDULE_FIELDS = {"name", "warmup_epochs"}
_COMMON_OPTIMIZER_FIELDS = {
    "name",
    "weight_decay",
    "input_l1",
    "clip_norm",
    "clip_value",
    "lazy_sparse_updates",
}


class _ParameterizedEntry(Protocol):
    @property
    def defaults(self) -> Mapping[str, float]: ...


def find_registry_entry[Entry](field_path: str, name: str, registry: Mapping[str, Entry]) -> Entry:
    """Look up `name`, ignoring case. The last part of `field_path` determines the error code."""
    if name.lower() not in registry:
        kind = field_path.rpartition(".")[2]
        raise InvalidInputError(
            f"unknown_{kind}",
            f"{field_path}: unknown {kind} '{name[:100]}'. {suggest_name(name, registry)}",
        )
    return registry[name.lower()]


def resolve_optimizer(choice: OptimizerChoice) -> OptimizerSpec:
    """Return `choice` with its canonical name and a default for each omitted parameter."""
    optimizer = find_registry_entry("optimizer", choice.name, OPTIMIZERS)
    if optimizer.name == "sgd" and choice.momentum is not None:
        optimizer = OPTIMIZERS["momentum"]  # Keras calls this SGD(momentum=...)
    _check_parameters("optimizer", choice, optimizer.name, OPTIMIZERS, _COMMON_OPTIMIZER_FIELDS)
    return OptimizerSpec.model_validate(
        {
            "weight_decay": optimizer.weight_decay or None,
            **optimizer.defaults,
            **choice.model_dump(exclude_none=True),
            "name": optimizer.name,
        }
    )


def resolve_schedule(choice: ScheduleChoice) -> ScheduleChoice:
    """Return `choice` with its canonical name and a default for each omitted parameter."""
    schedule = find_registry_entry("schedule", choice.name, SCHEDULES)
    _check_parameters("schedule", choice, schedule.name, SCHEDULES, _COMMON_SCHEDULE_FIELDS)
    return ScheduleChoice.model_validate(
        {**schedule.defaults, **choice.model_dump(exclude_none=True), "name": schedule.name}
    )


def check_registry_names(spec: Spec) -> None:
    """Reject an unknown optimizer, schedule or metric, or an unknown parameter of one."""
    name = find_registry_entry("optimizer", spec.optimizer.name, OPTIMIZERS).name
    _check_parameters("optimizer", spec.optimizer, name, OPTIMIZERS, _COMMON_OPTIMIZER_FIELDS)
    resolve_schedule(spec.schedule)
    for metric_name in spec.metrics:
        find_metric(metric_name, spec.task)


def _check_parameters(
    field: str,
    choice: OptimizerChoice | ScheduleChoice,
    entry_name: str,
    registry: Mapping[str, _ParameterizedEntry],
    common_fields: set[str],
) -> None:
    """Reject a parameter of `choice` that the entry would ignore, and name those that use it."""
    specified = choice.model_dump(exclude_none=True)
    unsupported = specified.keys() - registry[entry_name].defaults.keys() - common_fields
    if unsupported:
        parameter = min(unsupported)
        alternatives = [name for name, entry in registry.items() if parameter in entry.defaults]
        raise InvalidInputError(
            "unknown_parameter",
            f"{field}.{parameter}: {entry_name} has no such parameter. Omit it, or use "
            f"{' or '.join(alternatives)}.",
        )
