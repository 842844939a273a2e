"""Estimates of peak memory, in bytes above that of an idle process."""

from itertools import pairwise

from app.learning.planning.job_inputs import JobInputs
from app.learning.planning.prepared_data import PreparedData
from app.learning.schemas.spec import Spec
from app.request_context import reserve_memory
from app.tables.size_limits import check_job_bytes
from app.tables.table import get_table_bytes

MAX_PROBE_WEIGHT_COUNT = 5_000_000
"""Diagnosis runs no probe on a larger model, because a probe doubles the job's memory."""

_BYTES_PER_WEIGHT = 4
# A trainer holds 6 copies of the weights. Its checkpoint holds 4, twice while it is serialized.
_TRAINER_WEIGHT_COPIES = 6 + 2 * 4
_MODEL_WEIGHT_COPIES = 4  # the layers, the packed weights, and two while the file is written
_START_MODEL_WEIGHT_COPIES = 2
_ROWS_PER_FORWARD_PASS = 512
_PLANNING_BYTES_PER_ROW = 160  # labels, sort keys and the row indices of each fold
_BYTES_PER_SPARSE_INPUT = 200  # a term or a category label, as Python objects and as JSON


def count_parameters(spec: Spec, layer_sizes: list[int]) -> int:
    """Return the number of weights and biases of all members."""
    return spec.model.members * sum(
        (input_count + 1) * unit_count for input_count, unit_count in pairwise(layer_sizes)
    )


def reserve_planning_memory(job_inputs: JobInputs) -> None:
    """Reject tables that alone exceed the job limit, then reserve memory for `prepare_data`."""
    table_bytes = sum(map(get_table_bytes, job_inputs.tables))
    check_job_bytes(table_bytes)
    row_count = sum(map(len, job_inputs.tables))
    reserve_memory(3 * table_bytes + _PLANNING_BYTES_PER_ROW * row_count)


def estimate_job_bytes(spec: Spec, prepared_data: PreparedData) -> int:
    """Return the peak of training, checkpointing, scoring and probing a job in a worker."""
    features = prepared_data.features
    layer_sizes = spec.get_layer_sizes(features, prepared_data.target)
    row_count, target_count = prepared_data.labels.y.shape
    scored_output_count = (len(prepared_data.validation_rows) or row_count) * layer_sizes[-1]
    unit_count = features.input_count - features.sparse_input_count + sum(layer_sizes[1:])

    label_and_index_bytes = row_count * (128 + 8 * len(prepared_data.splits) + 32 * target_count)
    scoring_bytes = 48 * scored_output_count
    vocabulary_bytes = _BYTES_PER_SPARSE_INPUT * features.sparse_input_count
    # Each member has row indices, predictions, and the activations of a forward pass.
    bytes_per_member = (
        16 * row_count + 8 * scored_output_count + 12 * _ROWS_PER_FORWARD_PASS * unit_count
    )
    has_start_model = prepared_data.job_inputs.start_model is not None
    return int(
        prepared_data.data_bytes
        + label_and_index_bytes
        + scoring_bytes
        + vocabulary_bytes
        + _estimate_weight_bytes(spec, layer_sizes, has_start_model)
        + spec.model.members * bytes_per_member
    )


def _estimate_weight_bytes(spec: Spec, layer_sizes: list[int], has_start_model: bool) -> int:
    parameter_count = count_parameters(spec, layer_sizes)
    bias_count = spec.model.members * sum(layer_sizes[1:])
    copy_count = _TRAINER_WEIGHT_COPIES + _MODEL_WEIGHT_COPIES
    if has_start_model:
        copy_count += _START_MODEL_WEIGHT_COPIES
    if parameter_count - bias_count <= MAX_PROBE_WEIGHT_COUNT:
        copy_count += _TRAINER_WEIGHT_COPIES  # a probe has a second trainer
    return _BYTES_PER_WEIGHT * parameter_count * copy_count
