"""Resolves a job request into a plan before it is queued, and rejects a job that cannot run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from app.config import get_settings
from app.core.compatibility import find_pair
from app.exceptions import InvalidInputError, LimitExceededError
from app.formatting import format_count, format_values
from app.learning.planning.job_inputs import JobInputs
from app.learning.planning.memory_estimate import (
    count_parameters,
    estimate_job_bytes,
    reserve_planning_memory,
)
from app.learning.planning.prepared_data import PreparedData, collect_feature_warnings, prepare_data
from app.learning.planning.reasons import explain_defaults
from app.learning.planning.spec_builder import build_spec
from app.learning.planning.warm_start import inherit_request
from app.learning.schemas.request import JobRequest
from app.learning.schemas.spec import Preview, Spec
from app.request_context import raise_if_cancelled
from app.schemas import Note
from app.tables.leakage import find_leaks
from app.tables.size_limits import check_job_bytes


@dataclass(frozen=True)
class JobPlan:
    preview: Preview
    estimated_bytes: int
    """The job's peak memory in a worker."""

    @property
    def spec(self) -> Spec:
        return self.preview.spec


def resolve_job(request: JobRequest, job_inputs: JobInputs) -> JobPlan:
    reserve_planning_memory(job_inputs)
    inherited_request = inherit_request(request, job_inputs.start_model)
    prepared_data = prepare_data(inherited_request, job_inputs)
    data_warnings = collect_data_warnings(prepared_data)
    raise_if_cancelled()
    spec = build_spec(inherited_request, prepared_data)
    return build_plan(request, spec, prepared_data, data_warnings)


def build_plan(
    request: JobRequest, spec: Spec, prepared_data: PreparedData, data_warnings: list[Note]
) -> JobPlan:
    """Check `spec` against the limits, and explain the fields that `request` did not specify."""
    layer_sizes = spec.get_layer_sizes(prepared_data.features, prepared_data.target)
    start_model = prepared_data.job_inputs.start_model
    if start_model and layer_sizes != start_model.network.layer_sizes:
        raise InvalidInputError(
            "conflicting_fields",
            f"The loss requires {format_count(layer_sizes[-1], 'output')}, but the model in "
            f"`start_from` has {start_model.network.layer_sizes[-1]}. "
            "Omit `loss`, or train a new model.",
        )
    check_spec_limits(spec, layer_sizes)
    estimated_bytes = estimate_job_bytes(spec, prepared_data)
    check_job_bytes(estimated_bytes)
    row_count = max(len(training_rows) for training_rows, _ in prepared_data.splits)
    preview = Preview(
        spec=spec,
        reasons=explain_defaults(request, spec, prepared_data),
        updates_per_epoch=math.ceil(row_count / spec.get_batch_row_count(row_count)),
        training_rows=row_count,
        validation_rows=len(prepared_data.validation_rows),
        warnings=[*data_warnings, *_generate_spec_warnings(request, spec, prepared_data)],
    )
    return JobPlan(preview, estimated_bytes)


def collect_data_warnings(prepared_data: PreparedData) -> list[Note]:
    """Return the warnings that do not depend on the spec. Raise if a row cannot be transformed."""
    job_inputs, features = prepared_data.job_inputs, prepared_data.features
    warnings = list(prepared_data.warnings)
    warnings += find_leaks(
        job_inputs.table,
        prepared_data.training_rows,
        prepared_data.target,
        features.required_columns,
    )
    if job_inputs.start_model:
        warnings += collect_feature_warnings(features, job_inputs.table)
    if job_inputs.validation_table is not None:
        warnings += collect_feature_warnings(features, job_inputs.validation_table)
    return warnings


def check_spec_limits(spec: Spec, layer_sizes: list[int]) -> None:
    settings = get_settings()
    if spec.epochs > settings.max_epochs:
        raise LimitExceededError(
            "too_many_epochs",
            f"`epochs` is {spec.epochs:,}, and the limit is {settings.max_epochs:,}. "
            "Reduce it, or raise TALWEG_MAX_EPOCHS.",
        )
    parameter_count = count_parameters(spec, layer_sizes)
    if parameter_count > settings.max_parameters:
        raise LimitExceededError(
            "too_many_parameters",
            f"The model has {parameter_count:,} parameters, and the limit is "
            f"{settings.max_parameters:,}. Reduce `model.hidden` or `model.members`, or raise "
            "TALWEG_MAX_PARAMETERS.",
        )


def _generate_spec_warnings(
    request: JobRequest, spec: Spec, prepared_data: PreparedData
) -> Iterator[Note]:
    pair = find_pair(spec.task, spec.loss.name, spec.model.output_activation)
    if pair.caution:
        yield Note(code="slow_pair", detail=pair.caution)
    is_default_mse = spec.loss.name == "mse" and request.loss is None
    if is_default_mse and (outlier_count := prepared_data.count_outliers()):
        yield Note(
            code="target_outliers",
            detail=f"Most of the variance of {format_values(prepared_data.target.columns)} comes "
            f"from {format_count(outlier_count, 'extreme row')}, which will dominate the mse loss. "
            "If they are data errors, set `loss` to 'mae'.",
        )
    if spec.validation is None and "validation" not in request.model_fields_set:
        yield Note(
            code="no_validation",
            detail="No rows are held out, so the scores are computed on the training rows and do "
            "not measure generalization.",
        )
