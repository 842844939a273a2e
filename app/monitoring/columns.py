"""Selects the ids, times, predictions, labels and segments of a monitor from a table."""

from contextlib import suppress

import numpy as np
import polars as pl

from app.core.arrays import Float64Array
from app.exceptions import InvalidInputError
from app.formatting import format_values, suggest_name
from app.monitoring.definition import MonitorDefinition
from app.monitoring.rows import Labels, Predictions
from app.monitoring.times import describe_first_cell, read_times
from app.schemas import FailFastList, Schema
from app.tables.formats import ColumnFormat, DateOrder, TableFormat
from app.tables.table import MAX_EXACT_INTEGER, Column, Table
from app.tables.vocabulary import (
    BOOLEAN_LITERALS,
    MISSING_CODE,
    MISSING_VALUE_MARKERS,
    Label,
    Vocabulary,
    format_label,
)

_WHOLE_DECIMAL_PATTERN = r"^(-?(?:0|[1-9][0-9]*))\.0+$"
# A spreadsheet or a float64 has dropped the last digits of such an id.
_ROUNDED_ID_PATTERN = r"^-?[0-9](?:\.[0-9]+[eE]\+?|[eE]\+)[0-9]{2}$"


class LabelColumns(Schema):
    id: str = "id"
    """The column that identifies a row."""
    y_true: FailFastList[str] = ["y_true"]
    """The column of the labels, or one column for each of their values."""


class PredictionColumns(LabelColumns):
    time: str = "time"
    """The column of the times, which determine the periods of the history."""
    y_pred: FailFastList[str] = ["y_pred"]
    """The column of the predictions, or one column for each of their values."""
    sample_weight: str = "sample_weight"
    """The column of the weights. Without it, each weight is 1."""


def build_reference_format(definition: MonitorDefinition, names: LabelColumns) -> TableFormat:
    """Return the format in which to read a batch, such that no type is inferred from its cells."""
    number_names = []
    is_class = definition.class_indices or definition.objective.loss.labels == "binary"
    if definition.label_count > 1 or not is_class:
        number_names += _expand_names("y_true", names.y_true, definition.label_count)
    if isinstance(names, PredictionColumns):
        if not definition.has_hard_labels:
            number_names += _expand_names("y_pred", names.y_pred, definition.output_count)
        number_names.append(names.sample_weight)
    columns = [ColumnFormat(name=name, type="number") for name in number_names]
    return TableFormat(
        columns=[ColumnFormat(name=names.id, type="id"), *columns],
        required_columns=[names.id, *number_names],
        excluded_columns=[names.id],  # The reader then skips totals and footers.
        keeps_text=True,
    )


def select_predictions(
    table: Table,
    definition: MonitorDefinition,
    names: PredictionColumns,
    date_order: DateOrder | None = None,
) -> Predictions:
    """`date_order` overrides that of `definition`."""
    id_column = _get_complete_column(table, "id", names.id)
    time_column = _get_complete_column(table, "time", names.time)
    prediction_columns = [
        _get_complete_column(table, "y_pred", name)
        for name in _expand_names("y_pred", names.y_pred, definition.output_count)
    ]
    used_columns = [id_column, time_column, *prediction_columns]

    y_pred = [
        _convert_label_column(column, definition)
        if definition.has_hard_labels
        else _get_numbers(column)
        for column in prediction_columns
    ]

    y_true = weights = None
    label_names = _expand_names("y_true", names.y_true, definition.label_count)
    has_labels = find_column(table, label_names[0]) or find_column(table, names.y_true[0])
    if has_labels or "y_true" in names.model_fields_set:
        y_true, label_columns = _read_labels(table, definition, names)
        used_columns += label_columns
    if find_column(table, names.sample_weight) or "sample_weight" in names.model_fields_set:
        weight_column = _get_complete_column(table, "sample_weight", names.sample_weight)
        weights = _get_numbers(weight_column)
        used_columns.append(weight_column)

    segment_names = definition.segments
    if segment_names is None:
        used_names = {column.name for column in used_columns}
        segment_names = [name for name in table.columns if name not in used_names]
    return Predictions(
        read_ids(id_column),
        read_times(time_column, definition.time_zone, date_order or definition.date_order),
        np.column_stack(y_pred),
        y_true,
        weights,
        {
            name: format_segment_values(column)
            for name in segment_names
            if (column := find_column(table, name))
        },
    )


def select_labels(table: Table, definition: MonitorDefinition, names: LabelColumns) -> Labels:
    ids = read_ids(_get_complete_column(table, "id", names.id))
    y_true, _ = _read_labels(table, definition, names)
    return Labels(ids, y_true)


def format_keys(column: Column) -> pl.Series:
    """Return each cell as text or null, such that 17, 17.0 and "17" are equal, but not "017"."""
    if column.labels is None:
        return _normalize_keys(column.to_series().cast(pl.String))
    labels = column.labels
    if isinstance(labels, list):
        labels = pl.Series(values=map(format_label, labels), dtype=pl.String)
    return Column(column.format, column.values, _normalize_keys(labels)).to_series()


def format_segment_values(column: Column) -> pl.Series:
    """Return `format_keys`, with one spelling for each boolean and each date."""
    values = format_keys(column).str.strip_suffix("T00:00:00")
    return values.replace({"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"})


def parse_segment_value(text: str | None) -> Label | None:
    """Return the number or the boolean whose canonical text is `text`, or else `text`."""
    if text is None or text in ("true", "false"):
        return text and text == "true"
    with suppress(ValueError):
        number = float(text)
        if abs(number) < MAX_EXACT_INTEGER and format_label(number) == text != "-0":
            return int(number) if number.is_integer() else number
    return text


def _normalize_keys(keys: pl.Series) -> pl.Series:
    if not keys.str.contains(".0", literal=True).any():
        return keys
    return keys.str.replace(_WHOLE_DECIMAL_PATTERN, "${1}")


def _expand_names(option: str, names: list[str], value_count: int) -> list[str]:
    """Return one column name per value. The reader splits a list `p` into `p_1`, `p_2`, ..."""
    if len(names) == value_count:
        return names
    if len(names) == 1:
        return [f"{names[0]}_{number}" for number in range(1, value_count + 1)]
    raise InvalidInputError(
        "shape_mismatch",
        f"{option} names {len(names)} columns, but the monitor expects {value_count}. Correct the "
        "option, or the monitor's `outputs` or `classes`.",
    )


def find_column(table: Table, name: str) -> Column | None:
    [matched_name] = table.table_format.match_names([name])
    return table.columns.get(matched_name)


def _get_column(table: Table, option: str, name: str) -> Column:
    if (column := find_column(table, name)) is None:
        list_hint = " For several outputs, send a list with one value for each."
        raise InvalidInputError(
            "unknown_column",
            f"The rows have no column {format_values([name])}. {suggest_name(name, table.columns)} "
            f"Select another with the option {option}=<column>."
            + (list_hint if name.endswith("_1") else ""),
        )
    stem, _, number = name.rpartition("_")
    if stem == option and number == "1" and f"{stem}_0" in table.columns:
        raise InvalidInputError(
            "unknown_column",
            f"The columns of {option} are numbered from 0. List them: {option}={stem}_0,{name},...",
        )
    return column


def _get_complete_column(table: Table, option: str, name: str) -> Column:
    column = _get_column(table, option, name)
    if (missing_mask := column.missing_mask).any():
        raise InvalidInputError(
            "missing_value", f"{describe_first_cell(column, missing_mask)}. Every row requires it."
        )
    return column


def _get_numbers(column: Column) -> Float64Array:
    if column.is_temporal or (column.labels is not None and column.type != "boolean"):
        raise InvalidInputError(
            "invalid_number",
            f"Column {format_values([column.name])} has the type {column.type}, but must contain "
            "numbers.",
        )
    return column.to_numbers().astype(np.float64, copy=False)


def read_ids(column: Column) -> pl.Series:
    ids = format_keys(column)
    if column.labels is None:
        is_rounded = np.abs(column.values) >= MAX_EXACT_INTEGER
    else:
        is_rounded = ids.str.contains(_ROUNDED_ID_PATTERN).to_numpy()
    if is_rounded.any():
        raise InvalidInputError(
            "invalid_id",
            f"{describe_first_cell(column, is_rounded)}, a number that has lost its last digits. "
            "Send long ids as text.",
        )
    return ids


def _read_labels(
    table: Table, definition: MonitorDefinition, names: LabelColumns
) -> tuple[Float64Array, list[Column]]:
    """Return [rows, labels] with NaN for missing labels, and the columns that hold them."""
    label_names = _expand_names("y_true", names.y_true, definition.label_count)
    list_column = find_column(table, names.y_true[0]) if len(names.y_true) == 1 else None
    if list_column and list_column.missing_mask.all():
        return np.full((len(table), len(label_names)), np.nan), [list_column]
    columns = [_get_column(table, "y_true", name) for name in label_names]
    y_true = np.column_stack([_convert_label_column(column, definition) for column in columns])
    is_missing = np.isnan(y_true)
    for column, is_incomplete in zip(columns, is_missing.T & ~is_missing.all(axis=1), strict=True):
        if is_incomplete.any():
            raise InvalidInputError(
                "missing_value",
                f"{describe_first_cell(column, is_incomplete)}, whose other labels are present. "
                "Send all labels of a row, or none.",
            )
    return y_true, columns


def _convert_label_column(column: Column, definition: MonitorDefinition) -> Float64Array:
    class_indices = definition.class_indices
    if not class_indices and (column.labels is None or column.type == "boolean"):
        return _get_numbers(column)
    codes, labels = column.get_codes()
    texts = [format_label(label) for label in labels]
    # Infinity marks an invalid label.
    if class_indices:
        vocabulary = Vocabulary({text: code for code, text in enumerate(class_indices)})
        indices = list(class_indices.values())
        values = [
            indices[code] if code >= 0 else np.nan if code == MISSING_CODE else np.inf
            for code in vocabulary.get_codes(texts)
        ]
        code, fix = "unknown_class", f"The classes are {format_values(class_indices)}."
    else:
        values = [_parse_binary_label(text.lower()) for text in texts]
        code, fix = "text_label", "Add `classes` to the monitor, as [negative, positive]."
    y_true: Float64Array = np.array([*values, np.nan], np.float64)[codes]
    if (is_invalid := np.isinf(y_true)).any():
        detail = f"{describe_first_cell(column, is_invalid)}, which is not a class. {fix}"
        raise InvalidInputError(code, detail)
    return y_true


def _parse_binary_label(text: str) -> float:
    if text in MISSING_VALUE_MARKERS:
        return np.nan
    try:
        return float(BOOLEAN_LITERALS.get(text, text.replace(",", ".")))
    except ValueError:
        return np.inf
