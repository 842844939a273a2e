"""Permutation importance: the increase in the loss when one column's values are shuffled."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from app.core.arrays import BoolArray, CsrMatrix, Int64Array, NetworkInputs
from app.core.engine.allocation import estimate_row_cost
from app.exceptions import InvalidInputError, LimitExceededError
from app.formatting import format_values, suggest_name
from app.learning.evaluation.evaluation_set import EvaluationSet
from app.learning.evaluation.scores import compute_mean_loss
from app.learning.model.model import Model
from app.learning.model.prediction import check_finite
from app.request_context import raise_if_cancelled, reserve_memory
from app.schemas import FailFastList, Note, Schema
from app.tables.features import FeatureTransformer

_MIN_SAMPLE_SIZE = 200
_MAX_SAMPLE_SIZE = 10_000
# Costs are in multiply-adds.
_TARGET_COST = 10**11  # at most a few seconds
_MAX_COST = 2 * 10**12
_INPUT_COPY_COUNT = 4  # the cells, the inputs, their permuted copy and its sort keys


class ImportanceOptions(Schema):
    columns: FailFastList[str] = []
    """The columns to measure. Default: all input columns of the model."""
    repeats: int = Field(3, ge=1, le=30)
    """The number of random permutations of each column."""


class ColumnImportance(Schema):
    column: str
    importance: float
    """The mean increase in the loss. Near or below 0, the model does not need the column."""
    spread: float
    """The standard deviation of the increase over the repeats."""


class Importance(Schema):
    model_id: str
    loss: str
    value: float
    """The loss with no column permuted."""
    rows: int
    """The number of rows used. A large table is sampled."""
    columns: list[ColumnImportance]
    """In descending order of `importance`."""
    warnings: list[Note]


def measure_importance(
    model_id: str,
    model: Model,
    evaluation_set: EvaluationSet,
    options: ImportanceOptions,
    thread_count: int = 1,
) -> Importance:
    features = model.features
    column_names = _resolve_column_names(features, options.columns)
    sample_size = _choose_sample_size(evaluation_set, len(column_names) * options.repeats)
    sample = evaluation_set.sample_rows(sample_size)
    labels = sample.labels
    partition_inputs = _encode_partitions(features, sample)
    column_indices = {name: index for index, name in enumerate(features.required_columns)}
    # [network inputs] the index of the column that each input is derived from
    source_indices = np.array([column_indices[name] for name in features.get_source_columns()])
    rng = np.random.default_rng(0)

    def compute_loss(is_permuted: BoolArray) -> float:
        raise_if_cancelled()
        partition_outputs = [
            partition.model.compute_outputs(
                permute_inputs(inputs, is_permuted, rng.permutation(len(inputs))), thread_count
            )
            for partition, inputs in zip(sample.partitions, partition_inputs, strict=True)
        ]
        outputs = np.concatenate(partition_outputs)
        check_finite(outputs)
        return compute_mean_loss(model.build_metric_inputs(labels, outputs))

    reference_loss = compute_loss(np.zeros(len(source_indices), bool))
    columns = []
    for name in column_names:
        is_permuted = source_indices == column_indices[name]
        losses = np.array([compute_loss(is_permuted) for _ in range(options.repeats)])
        increases = losses - reference_loss
        columns.append(
            ColumnImportance(column=name, importance=increases.mean(), spread=increases.std())
        )
    return Importance(
        model_id=model_id,
        loss=model.spec.loss.name,
        value=reference_loss,
        rows=len(labels.y),
        columns=sorted(columns, key=lambda column: -column.importance),
        warnings=list(sample.warnings),
    )


def _resolve_column_names(features: FeatureTransformer, requested_names: list[str]) -> list[str]:
    """Return the model's names for `requested_names`, or all its input columns if it is empty."""
    input_columns = features.required_columns
    names = [features.table_format.match_names([name])[0] for name in requested_names]
    if unknown_names := sorted(set(names) - set(input_columns)):
        raise InvalidInputError(
            "unknown_column",
            f"columns: the model has no input column {format_values(unknown_names)}. "
            f"{suggest_name(unknown_names[0], input_columns)}",
        )
    return list(dict.fromkeys(names)) or input_columns


def _choose_sample_size(evaluation_set: EvaluationSet, permutation_count: int) -> int:
    """Return the row count that costs about _TARGET_COST, within the sample size bounds."""
    model, row_indices = evaluation_set.sample_rows(_MIN_SAMPLE_SIZE).partitions[0]
    inputs, _ = model.features.transform(evaluation_set.table.take(row_indices))
    forward_pass_count = permutation_count * len(model.network.members)
    row_cost = forward_pass_count * estimate_row_cost(model.network, inputs)
    if row_cost * min(len(evaluation_set.row_indices), _MIN_SAMPLE_SIZE) > _MAX_COST:
        raise LimitExceededError(
            "too_many_columns",
            f"{permutation_count:,} permutations exceed the compute limit for this model. Specify "
            "a subset of its columns in `columns`, or lower `repeats`.",
        )
    return min(max(_TARGET_COST // row_cost, _MIN_SAMPLE_SIZE), _MAX_SAMPLE_SIZE)


def _encode_partitions(features: FeatureTransformer, sample: EvaluationSet) -> list[NetworkInputs]:
    """Encode each partition as a single block, so that a permutation spans all of its rows."""
    tables = [sample.table.take(partition.row_indices) for partition in sample.partitions]
    input_bytes = sum(map(features.estimate_transform_bytes, tables))
    reserve_memory(_INPUT_COPY_COUNT * input_bytes + features.estimate_block_bytes(sample.table))
    return [features.transform(table)[0] for table in tables]


def permute_inputs(
    inputs: NetworkInputs, is_permuted: BoolArray, permutation: Int64Array
) -> NetworkInputs:
    """Move the network inputs in the mask `is_permuted` from row `r` to row `permutation[r]`."""
    # A binned column of `dense` expands to `bin_counts[i]` network inputs; test the first of each.
    unbinned_count = inputs.dense.shape[1] - len(inputs.bin_counts)
    bin_offsets = unbinned_count + inputs.bin_counts.cumsum() - inputs.bin_counts
    dense_columns = np.flatnonzero(is_permuted[[*range(unbinned_count), *bin_offsets]])
    dense = inputs.dense.copy()
    dense[permutation[:, None], dense_columns] = inputs.dense[:, dense_columns]

    sparse, is_sparse_permuted = inputs.sparse, is_permuted[inputs.dense_width :]
    if sparse and is_sparse_permuted.any():
        sparse = _permute_sparse_columns(sparse, is_sparse_permuted, permutation)
    return replace(inputs, dense=dense, sparse=sparse)


def _permute_sparse_columns(
    matrix: CsrMatrix, is_permuted: BoolArray, permutation: Int64Array
) -> CsrMatrix:
    row_count = len(permutation)
    entry_rows = np.repeat(np.arange(row_count), np.diff(matrix.indptr))
    entry_rows = np.where(is_permuted[matrix.indices], permutation[entry_rows], entry_rows)
    order = entry_rows.argsort(kind="stable")
    indptr = np.searchsorted(entry_rows[order], np.arange(row_count + 1))
    return CsrMatrix(indptr, matrix.indices[order], matrix.data[order], matrix.column_count)
