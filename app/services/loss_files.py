"""Selects the labels, predictions, weights and groups of a loss request from a table."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from pydantic import Field

from app.exceptions import InvalidInputError
from app.formatting import format_values
from app.learning.scoring import LossInputs, LossOptions, RowMapping
from app.learning.scoring.date_groups import split_frequency
from app.learning.scoring.inputs import SKIP_UNLABELLED_HINT, GroupBy, check_has_labels
from app.learning.scoring.labels import LabelArray
from app.learning.scoring.row_mapping import translate_error_indices
from app.learning.scoring.validation import HARD_LABEL_HINT
from app.schemas import FailFastList, Note
from app.services.loss_columns import (
    MAX_NAME_LENGTH,
    FileContent,
    NamedArrays,
    find_labelled_rows,
    get_clusters,
    get_date_buckets,
    get_groups,
    get_values,
    stack_numbers,
    take_rows,
)
from app.services.loss_selectors import KeyColumn, match_normalized, resolve_keys, resolve_names
from app.services.table_sources import TableFile
from app.tables.formats import TableFormat
from app.tables.readers.dispatch import is_columnar
from app.tables.readers.npz import read_npz_arrays
from app.tables.table import Table

COLUMN_FIELDS = ("y_true", "y_pred", "y_reference", "sample_weight", "group_by", "cluster_by")

_KEY_FIELDS = ("group_by", "cluster_by")
_OPTIONAL_COLUMNS = ("sample_weight", "y_reference", "cluster_by")  # the default for their fields


class LossFileOptions(LossOptions):
    y_true: FailFastList[str] = Field(["y_true"], min_length=1)
    """For a file: the columns or the array of the labels."""
    y_pred: FailFastList[str] = Field(["y_pred"], min_length=1)
    """For a file: the column or array of the predictions, or one column per class."""
    sample_weight: FailFastList[str] = []
    """For a file: the column or array of the weights. Defaults to `sample_weight`, if present."""
    group_by: FailFastList[str] = []
    """For a file: the columns or arrays whose combinations of values are the groups. `date:week`
    buckets the column `date` by week; the other buckets are `hour`, `day` and `month`."""
    y_reference: FailFastList[str] = []
    """For a file: another model's predictions, like `y_pred`. Defaults to `y_reference`, if
    present."""
    cluster_by: FailFastList[str] = []
    """For a file: the columns, like `group_by`, whose rows may have correlated errors. In a
    comparison it defaults to `cluster_by`, if present."""


def read_loss_inputs(
    table_file: TableFile, options: LossFileOptions, takes_labels: bool = False
) -> LossInputs:
    content = (
        read_npz_arrays(table_file.file)
        or _read_numeric_columns(table_file, options)
        or _read_table(table_file, options)
    )
    if isinstance(content, Table):
        _check_not_json_request(content, resolve_names(options.y_true, content.columns))
    return select_loss_inputs(content, options, takes_labels)


def select_loss_inputs(
    content: FileContent, options: LossFileOptions, takes_labels: bool
) -> LossInputs:
    """With `takes_labels`, the predictions are class labels."""
    available_names = content.columns if isinstance(content, Table) else content
    selectors = _apply_default_columns(options, available_names)
    keys = {field: resolve_keys(selectors.pop(field), available_names) for field in _KEY_FIELDS}
    names = {field: resolve_names(selectors[field], available_names) for field in selectors}
    used_names = [*chain(*names.values()), *(key.name for key in chain(*keys.values()))]

    row_mapping, pending_count = None, 0
    if isinstance(content, Table) and content.input_indices is not None:
        row_mapping = RowMapping(content.input_indices, content.count_input_rows())
    if options.skip_unlabelled:
        is_labelled = find_labelled_rows(content, names["y_true"])
        check_has_labels(is_labelled)
        indices = np.flatnonzero(is_labelled)
        if pending_count := len(is_labelled) - len(indices):
            content = take_rows(content, list(dict.fromkeys(used_names)), indices)
            row_mapping = row_mapping or RowMapping(np.arange(len(is_labelled)), len(is_labelled))
            row_mapping = replace(row_mapping, input_indices=row_mapping.input_indices[indices])

    with translate_error_indices(row_mapping, (name[:MAX_NAME_LENGTH] for name in used_names)):
        inputs = _convert_columns(content, names, options, takes_labels)
        inputs.group_by = _convert_keys(content, keys["group_by"], options, get_groups)
        inputs.cluster_by = _convert_keys(content, keys["cluster_by"], options, get_clusters)
    inputs.row_mapping, inputs.pending_count = row_mapping, pending_count
    if isinstance(content, Table):
        inputs.warnings = [*content.warnings]
        for field in ("y_pred", "y_reference"):
            inputs.warnings += _generate_unit_warnings(content, names["y_true"], names[field])
    return inputs


def _convert_columns(
    content: FileContent, names: dict[str, list[str]], options: LossFileOptions, takes_labels: bool
) -> LossInputs:
    def convert_predictions(field: str) -> LabelArray:
        if takes_labels and len(names[field]) == 1:
            return get_values(content, names[field][0], has_classes=True)
        return stack_numbers(content, names[field], HARD_LABEL_HINT)

    if len(names["y_true"]) == 1:
        has_classes = takes_labels or options.classes is not None
        y_true = get_values(content, names["y_true"][0], has_classes, SKIP_UNLABELLED_HINT)
    else:
        y_true = stack_numbers(content, names["y_true"])
    inputs = LossInputs(y_true, convert_predictions("y_pred"))
    if names["y_reference"]:
        inputs.y_reference = convert_predictions("y_reference")
    if names["sample_weight"]:
        inputs.sample_weight = stack_numbers(content, names["sample_weight"])
    return inputs


def _convert_keys(
    content: FileContent,
    keys: list[KeyColumn],
    options: LossFileOptions,
    get_keys: Callable[[FileContent, str], LabelArray],
) -> GroupBy | None:
    arrays: dict[str, LabelArray] = {}
    for name, frequency in dict.fromkeys(keys):
        if frequency:
            buckets = get_date_buckets(content, name, frequency, options.time_zone)
            arrays[f"{name}:{frequency}"] = buckets
        else:
            arrays[name] = get_keys(content, name)
    return arrays if len(arrays) > 1 else next(iter(arrays.values()), None)


def _read_numeric_columns(table_file: TableFile, options: LossFileOptions) -> NamedArrays | None:
    """Read a Parquet or Arrow file without type inference, or return None if it needs that."""
    has_read_options = bool(table_file.read_options.model_fields_set)
    if options.group_by or has_read_options or not is_columnar(table_file.file):
        return None
    # pyarrow adds 50 MB to a process, so it is imported on demand.
    from app.tables.readers.columnar.reader import read_numeric_columns

    def select_names(available_names: list[str]) -> list[str]:
        return [*chain(*_apply_default_columns(options, available_names).values())]

    return read_numeric_columns(table_file.file, select_names)


def _read_table(table_file: TableFile, options: LossFileOptions) -> Table:
    """Read the file, ignoring errors in the columns that `options` does not select."""
    selectors = [selector for field in COLUMN_FIELDS for selector in getattr(options, field)]
    names = [*selectors, *",".join(selectors).split(",")]
    required_columns = [*names, *(split_frequency(name)[0] for name in names), *_OPTIONAL_COLUMNS]
    return table_file.read_table(TableFormat(required_columns=required_columns))


def _check_not_json_request(table: Table, label_names: list[str]) -> None:
    if len(table) == 1 and len(label_names) > 1 and not table.dialect.separator:
        raise InvalidInputError(
            "invalid_request",
            "The file has one row whose y_true is a list, so it appears to be a JSON loss request. "
            "Send that as uncompressed application/json instead of as a file.",
        )


def _apply_default_columns(
    options: LossFileOptions, available_names: Collection[str]
) -> dict[str, list[str]]:
    """Return the selectors of each of COLUMN_FIELDS."""
    selectors: dict[str, list[str]] = {field: getattr(options, field) for field in COLUMN_FIELDS}
    for field in _OPTIONAL_COLUMNS:
        if not selectors[field] and (field != "cluster_by" or selectors["y_reference"]):
            selectors[field] = match_normalized(field, available_names)[:1]
    return selectors


def _generate_unit_warnings(
    table: Table, label_names: list[str], prediction_names: list[str]
) -> Iterator[Note]:
    for label_name, prediction_name in zip(label_names, prediction_names, strict=False):
        label_unit = table.columns[label_name].format.unit
        prediction_unit = table.columns[prediction_name].format.unit
        if label_unit and prediction_unit and label_unit != prediction_unit:
            yield Note(
                code="other_unit",
                detail=f"Column {format_values([prediction_name])} is in {prediction_unit}, but "
                f"{format_values([label_name])} is in {label_unit}. The numbers are compared "
                "without conversion.",
            )
