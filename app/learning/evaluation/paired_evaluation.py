"""Evaluates a model against a reference model, with one loss and on the same unseen rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_count, format_values
from app.learning.evaluation.evaluate import Evaluation, EvaluationOptions, compute_evaluation
from app.learning.evaluation.evaluation_set import (
    EvaluationSet,
    Partition,
    build_evaluation_set,
    reserve_evaluation_memory,
)
from app.learning.evaluation.output_alignment import OutputAlignment, create_incomparable_error
from app.learning.evaluation.seen_rows import JobDataLoader, find_seen_rows
from app.learning.model.model import Model
from app.learning.model.prediction import check_finite, check_prediction_size
from app.learning.planning.prepared_data import collect_feature_warnings
from app.learning.scoring import RowMapping
from app.request_context import retain_memory
from app.schemas import Note
from app.tables.formats import normalize_name
from app.tables.table import Table

_MIN_SHARED_VALIDATION_FRACTION = 0.9  # below 1, because other rows may match by chance
_BYTES_PER_REFERENCE_OUTPUT = 48  # its conversions, and the differences of the losses


@dataclass(frozen=True)
class ModelInput:
    model_id: str
    model: Model
    table: Table
    """The request's rows, parsed in the format of `model`."""


def compute_paired_evaluation(
    evaluated: ModelInput,
    reference: ModelInput,
    alignment: OutputAlignment,
    options: EvaluationOptions,
    loader: JobDataLoader,
    thread_count: int = 1,
) -> Evaluation:
    """The labels, the weights and the loss are those of the `evaluated` model."""
    _check_same_rows(evaluated.table, reference.table)
    model = evaluated.model
    labelled_set = build_evaluation_set(model, evaluated.table)
    warnings = [*labelled_set.warnings, *_collect_objective_warnings(model, reference.model)]
    output_bytes = (
        _BYTES_PER_REFERENCE_OUTPUT * len(evaluated.table) * model.network.layer_sizes[-1]
    )
    with attribute_errors_to_reference(reference.model_id), retain_memory(output_bytes):
        check_prediction_size(reference.model, reference.table)
        reserve_evaluation_memory(reference.model, reference.table)
        feature_warnings = collect_feature_warnings(reference.model.features, reference.table)
    warnings += [
        Note(code=warning.code, detail=f"Reference model: {warning.detail}")
        for warning in (*reference.table.warnings, *feature_warnings)
        if warning not in warnings
    ]

    row_indices = labelled_set.row_indices
    if not options.assume_unseen:
        with retain_memory(output_bytes):
            row_indices = _select_unseen_rows(evaluated, reference, row_indices, loader, warnings)
    unseen_set = replace(
        labelled_set, partitions=[Partition(model, row_indices)], warnings=warnings
    )
    outputs = _compute_reference_outputs(reference, unseen_set, thread_count)
    evaluation = compute_evaluation(
        evaluated.model_id,
        model,
        unseen_set,
        options,
        thread_count,
        reference_outputs=alignment.convert_outputs(outputs),
    )
    evaluation["reference_model_id"] = reference.model_id
    evaluation["excluded_rows"] = len(labelled_set.row_indices) - len(row_indices)
    return evaluation


@contextmanager
def attribute_errors_to_reference(reference_id: str) -> Iterator[None]:
    """Prefix input errors, whose text says "the model", with the id of the reference."""
    try:
        yield
    except InvalidInputError as error:
        detail = f"Reference model '{reference_id}': {error.detail}"
        raise InvalidInputError(error.code, detail) from None


def check_positional_columns(model: Model, reference: Model, column_count: int) -> None:
    """Raise if the models would assign different names to `column_count` unnamed columns."""
    formats = model.features.table_format, reference.features.table_format
    names, reference_names = (each.get_positional_names(column_count) for each in formats)
    if not (names and reference_names and all(each.has_header for each in formats)):
        return
    if list(map(normalize_name, names)) != list(map(normalize_name, reference_names)):
        raise create_incomparable_error(
            f"the model reads unnamed columns as {format_values(names, 10)}, and the reference as "
            f"{format_values(reference_names, 10)}",
            "Send `rows`, or a file with a header.",
        )


def _check_same_rows(table: Table, reference_table: Table) -> None:
    all_rows = np.arange(len(table))
    indices, reference_indices = (
        all_rows if each.input_indices is None else each.input_indices
        for each in (table, reference_table)
    )
    if len(table) != len(reference_table) or not np.array_equal(indices, reference_indices):
        raise create_incomparable_error(
            f"the model's file format gives {format_count(len(table), 'row')}, and the "
            f"reference's gives {format_count(len(reference_table), 'other row')}",
            "Set the option `header`, or upload the file as a dataset.",
        )


def _select_unseen_rows(
    evaluated: ModelInput,
    reference: ModelInput,
    row_indices: Int64Array,
    loader: JobDataLoader,
    warnings: list[Note],
) -> Int64Array:
    """Return the `row_indices` that favour neither model, and append to `warnings`.

    A validation set that both models share favours both alike, so it is retained. The overlap of
    different sets is not: it may be in the future of one model, and in the past of the other.
    """
    is_trained_on = np.zeros(len(row_indices), bool)
    validation_counts = np.zeros(len(row_indices), np.int8)
    for model_input in (evaluated, reference):
        seen_rows = find_seen_rows(model_input.model, model_input.table, loader)
        is_trained_on |= seen_rows.is_trained_on[row_indices]
        if seen_rows.is_validated_on is not None:
            validation_counts += seen_rows.is_validated_on[row_indices]
            continue
        detail = (
            f"The dataset of '{model_input.model_id}' does not exist, so its validation rows "
            "cannot be excluded. Its training rows are."
        )
        warnings.append(Note(code="validation_rows_unknown", detail=detail))

    is_validated_on, is_shared = validation_counts > 0, validation_counts == 2
    if is_shared.sum() < _MIN_SHARED_VALIDATION_FRACTION * is_validated_on.sum():
        is_shared[:] = False
    is_excluded = is_trained_on | (is_validated_on & ~is_shared)
    trained_count, excluded_count = int(is_trained_on.sum()), int(is_excluded.sum())
    cause = f"{format_count(trained_count, 'row')} whose inputs either model was trained on"
    if validated_count := excluded_count - trained_count:
        cause += f", and {validated_count:,} that one of them was validated on"
    if is_excluded.all():
        raise InvalidInputError(
            "no_unseen_rows",
            f"No labelled row is left after excluding {cause}. Send rows that neither job used. If "
            "these rows are new, and only have the same values as old ones, set `assume_unseen`.",
        )
    if excluded_count:
        warnings.append(Note(code="seen_rows_excluded", detail=f"Excluded {cause}."))
    if shared_count := int(is_shared[~is_excluded].sum()):
        detail = (
            f"Both models selected their best epoch on {format_count(shared_count, 'row')} of "
            "this comparison, so both losses are slightly optimistic."
        )
        warnings.append(Note(code="shared_validation_rows", detail=detail))
    return np.compress(~is_excluded, row_indices)


def _compute_reference_outputs(
    reference: ModelInput, evaluation_set: EvaluationSet, thread_count: int
) -> Float64Array:
    partition = Partition(reference.model, evaluation_set.row_indices)
    reference_set = replace(evaluation_set, table=reference.table, partitions=[partition])
    outputs = reference_set.compute_outputs(thread_count)
    with attribute_errors_to_reference(reference.model_id):
        row_mapping = RowMapping(partition.row_indices, len(reference.table))
        check_finite(row_mapping.align_values(outputs, fill_value=0.0))
    return outputs


def _collect_objective_warnings(model: Model, reference: Model) -> list[Note]:
    differences = [
        f"`{field}`"
        for field in ("loss", "sample_weight", "class_weight")
        if getattr(model.spec, field) != getattr(reference.spec, field)
    ]
    if not differences:
        return []
    detail = (
        f"The reference was trained with a different {' and '.join(differences)}. Both are scored "
        f"with the loss ({model.objective.loss.name}) and the weights of the evaluated model."
    )
    return [Note(code="different_objective", detail=detail)]
