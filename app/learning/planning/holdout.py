"""Chooses the validation scheme, and splits a table into training and validation rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_count
from app.learning.model.fingerprints import RowHashes, hash_table_rows
from app.learning.model.labels import Labels
from app.learning.model.model import Model
from app.learning.planning import defaults
from app.learning.schemas.request import JobRequest, Validation
from app.schemas import Note
from app.tables.splits import Split, find_ordering_date_column, split_rows
from app.tables.table import Table
from app.tables.target import Target


@dataclass(frozen=True)
class WarmStartSplits:
    splits: list[Split]
    inherited_row_hashes: RowHashes
    """The rows that the start model was trained on, and that the splits avoid holding out."""
    warnings: list[Note]


def choose_validation(
    request: JobRequest, table: Table, target: Target, labels: Labels, usable_rows: Int64Array
) -> Validation | None:
    """Complete `request.validation` with defaults. Return None if the job has no validation."""
    if request.validation is None:
        is_disabled = "validation" in request.model_fields_set
        if is_disabled or len(usable_rows) < defaults.MIN_ROWS_FOR_VALIDATION:
            return None
    specified = request.validation or Validation()
    _check_validation(specified, request.dataset)
    if specified.dataset is not None:
        return specified

    method, column = specified.by, specified.column
    if method is None and column is not None:
        method = "time" if table.get_column(column).type == "date" else "group"
    if method in (None, "time") and column is None:
        column = find_ordering_date_column(table)
    if method is None:
        method = "time" if column else "stratified"

    size = specified
    if specified.fraction is None and specified.folds is None:
        is_binary = target.task == "binary"
        size = defaults.choose_validation_size(
            row_count=len(usable_rows),
            minority_class_count=labels.count_minority_class(usable_rows) if is_binary else None,
            # Folds need one member each, and only the default model is an ensemble.
            can_cross_validate=request.model is None and method == "stratified",
        )
    return Validation(fraction=size.fraction, folds=size.folds, by=method, column=column)


def create_splits(
    validation: Validation | None,
    table: Table,
    labels: Labels,
    seed: int,
    is_seen: NDArray[np.bool_] | None = None,
) -> list[Split]:
    """Return one split per fold.

    `is_seen` marks the rows that a start model was trained on. They are never held out, unless too
    few other rows remain.
    """
    usable_rows = labels.get_usable_rows()
    if validation is None:
        return [(usable_rows, usable_rows[:0])]

    def split_subset(rows: Int64Array) -> list[Split]:
        method, fraction = validation.by or "random", validation.fraction or 0
        return split_rows(
            table, rows, method, labels.y, validation.column, fraction, validation.folds, seed
        )

    if is_seen is None:
        return split_subset(usable_rows)
    unseen_rows = usable_rows[~is_seen[usable_rows]]
    if len(unseen_rows) < defaults.MIN_ROWS_FOR_VALIDATION:
        return split_subset(usable_rows)
    seen_rows = usable_rows[is_seen[usable_rows]]
    return [
        (_union_rows([training_rows, seen_rows]), validation_rows)
        for training_rows, validation_rows in split_subset(unseen_rows)
    ]


def create_warm_start_splits(
    validation: Validation | None, table: Table, labels: Labels, seed: int, start_model: Model
) -> WarmStartSplits:
    """Split `table` so that no member is validated on a row that it was trained on before."""
    table_hashes = hash_table_rows(start_model.features, table)
    start_hashes, start_spec = start_model.row_hashes, start_model.spec
    inherited_hashes = start_hashes.merge()
    if seed == start_spec.seed and _is_same_validation(validation, start_spec.validation, table):
        is_seen = np.isin(table_hashes, start_hashes.inherited)
        splits = create_splits(validation, table, labels, seed, is_seen)
        if np.array_equal(table_hashes[get_training_rows(splits)], start_hashes.current):
            # These are the start model's splits, so each member keeps its validation rows.
            inherited_hashes = start_hashes.inherited

    is_seen = np.isin(table_hashes, inherited_hashes)
    splits = create_splits(validation, table, labels, seed, is_seen)
    warnings = []
    if leaked_count := int(is_seen[get_validation_rows(splits)].sum()):
        detail = (
            f"The model in `start_from` was trained on "
            f"{format_count(leaked_count, 'validation row')}, and too few other rows remain to "
            "hold out, so the scores are optimistic. Add new rows, or omit `seed` and `validation`."
        )
        warnings.append(Note(code="validation_seen", detail=detail))
    return WarmStartSplits(splits, inherited_hashes, warnings)


def get_training_rows(splits: list[Split]) -> Int64Array:
    """Return the indices of the rows that any split trains on."""
    return _union_rows([training_rows for training_rows, _ in splits])


def get_validation_rows(splits: list[Split]) -> Int64Array:
    """Return the indices of the rows that any split holds out."""
    return _union_rows([validation_rows for _, validation_rows in splits])


def _union_rows(index_arrays: list[Int64Array]) -> Int64Array:
    if len(index_arrays) == 1:
        return index_arrays[0]
    return np.flatnonzero(np.bincount(np.concatenate(index_arrays)))  # np.unique, in linear time


def _check_validation(validation: Validation, training_dataset_id: str | None) -> None:
    fields = validation.model_dump()  # omits the fields that are None
    if "dataset" in fields and len(fields) > 1:
        conflict = "`dataset` cannot be combined with another field."
    elif "dataset" in fields and validation.dataset == training_dataset_id:
        conflict = "It is the training dataset. Specify another dataset, or a `fraction`."
    elif "fraction" in fields and "folds" in fields:
        conflict = "Specify either `fraction` or `folds`."
    elif "column" in fields and validation.by in ("random", "stratified"):
        conflict = "`column` requires a split by 'time' or 'group'."
    else:
        return
    raise InvalidInputError(
        "conflicting_fields", f"`validation` has {', '.join(fields)}. {conflict}"
    )


def _is_same_validation(first: Validation | None, second: Validation | None, table: Table) -> bool:
    """Compare two schemes, treating names that match the same column of `table` as equal."""
    if first and second and first.column and second.column:
        [first_column] = table.table_format.match_names([first.column])
        [second_column] = table.table_format.match_names([second.column])
        if first_column == second_column:
            first = first.model_copy(update={"column": second.column})
    return first == second
