"""Labelled rows to score a model on, partitioned so that validation is out-of-fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_count
from app.learning.model.fingerprints import hash_table_rows
from app.learning.model.labels import Labels, read_labels
from app.learning.model.model import Model
from app.learning.model.prediction import check_prediction_size
from app.learning.planning.holdout import create_splits
from app.learning.planning.job_inputs import JobInputs
from app.learning.planning.prepared_data import collect_feature_warnings
from app.request_context import reserve_memory
from app.schemas import Note
from app.tables.inference.dialect_selection import check_dataset_dialects
from app.tables.splits import Split
from app.tables.table import Table, sample_rows

_BYTES_PER_OUTPUT = 96  # labels, losses, gradients and sort keys


class Partition(NamedTuple):
    model: Model
    """The ensemble members that predict these rows."""
    row_indices: Int64Array


@dataclass(frozen=True)
class EvaluationSet:
    table: Table
    table_labels: Labels
    """The labels of all rows of `table`, including those in no partition."""
    partitions: list[Partition]
    warnings: Sequence[Note] = ()

    @property
    def row_indices(self) -> Int64Array:
        """Indices into `table`, in the order of `labels` and `compute_outputs`."""
        return np.concatenate([partition.row_indices for partition in self.partitions])

    @property
    def labels(self) -> Labels:
        return self.table_labels.take(self.row_indices)

    def sample_rows(self, max_row_count: int) -> Self:
        """Return a deterministic subset, with an equal quota for each partition."""
        quota = max(1, max_row_count // len(self.partitions))
        partitions = [
            Partition(model, sample_rows(row_indices, quota))
            for model, row_indices in self.partitions
        ]
        return replace(self, partitions=partitions)

    def compute_outputs(self, thread_count: int = 1) -> Float64Array:
        """Return the predictions, [rows, outputs]. Rows are encoded in blocks to bound memory."""
        outputs = []
        for model, row_indices in self.partitions:
            block_row_count = model.features.block_row_count
            for start in range(0, len(row_indices), block_row_count):
                block = self.table.take(row_indices[start : start + block_row_count])
                for inputs in model.features.transform_blocks(block, []):
                    outputs.append(model.compute_outputs(inputs, thread_count))
        return np.concatenate(outputs)


def build_evaluation_set(model: Model, table: Table) -> EvaluationSet:
    """Use every labelled row of `table`, weighted as in training if it has the weight column."""
    check_prediction_size(model, table)
    reserve_evaluation_memory(model, table)
    if table.dialect_evidence:
        labelled_format = model.labelled_table_format
        reference_names = labelled_format.match_names(list(table.columns))
        check_dataset_dialects(table, labelled_format, reference_names)
    spec = model.spec
    if spec.sample_weight is not None:
        weight_column = find_column_name(model, table, spec.sample_weight)
        spec = spec.model_copy(update={"sample_weight": weight_column})
    labels = read_labels(table, model.target, spec)
    row_indices = labels.get_usable_rows()
    warnings = [*table.warnings, *collect_feature_warnings(model.features, table)]
    if not len(row_indices):
        causes = "".join(f" {warning.detail}" for warning in table.warnings)
        detail = f"No row has a target.{causes} Send labelled rows."
        raise InvalidInputError("invalid_target", detail)
    if skipped_count := len(table) - len(row_indices):
        detail = f"Skipped {format_count(skipped_count, 'row')} with no target or a weight of 0."
        warnings.append(Note(code="rows_without_target", detail=detail))
    return EvaluationSet(table, labels, [Partition(model, row_indices)], warnings)


def load_validation_set(model: Model, job_inputs: JobInputs) -> EvaluationSet:
    """Return the validation rows of the model's job, or its training rows if it had none."""
    table = job_inputs.table if job_inputs.validation_table is None else job_inputs.validation_table
    reserve_evaluation_memory(model, table)
    labels = read_labels(table, model.target, model.spec)
    validation = model.spec.validation
    if validation is None or validation.dataset:
        return EvaluationSet(table, labels, [Partition(model, labels.get_usable_rows())])
    was_trained_on = None
    if len(model.row_hashes.inherited):
        was_trained_on = np.isin(hash_table_rows(model.features, table), model.row_hashes.inherited)
    splits = create_splits(validation, table, labels, model.spec.seed, was_trained_on)
    return EvaluationSet(table, labels, partition_by_fold(model, splits))


def partition_by_fold(model: Model, splits: list[Split]) -> list[Partition]:
    """Pair each split's validation rows with its members. Member `i` uses split `i % folds`."""
    partitions = []
    for fold_index, (_, validation_rows) in enumerate(splits):
        network = replace(model.network, members=model.network.members[fold_index :: len(splits)])
        fold_model = model if len(splits) == 1 else replace(model, network=network)
        partitions.append(Partition(fold_model, validation_rows))
    return partitions


def find_column_name(model: Model, table: Table, name: str) -> str | None:
    """Return the key in `table.columns` of the model's column `name`, or None if it is absent.

    As for the model's inputs, columns match by position where either side has no header.
    """
    model_format = model.features.table_format
    if table.x is not None or not table.dialect.has_header or not model_format.has_header:
        [model_name] = model_format.match_names([name])
        positional_names = model_format.get_positional_names(len(table.columns))
        if positional_names is not None and model_name in model_format.column_formats:
            return dict(zip(positional_names, table.columns, strict=True)).get(model_name)
    [table_name] = table.table_format.match_names([name])
    return table_name if table_name in table.columns else None


def reserve_evaluation_memory(model: Model, table: Table) -> None:
    row_bytes = _BYTES_PER_OUTPUT * (model.network.layer_sizes[-1] + 1)
    # A block of rows is copied out of the table as float64, and encoded as float32.
    reserve_memory(2 * model.features.estimate_block_bytes(table) + len(table) * row_bytes)
