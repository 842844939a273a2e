"""Converts a model's predictions to the rows of the monitor that its alias feeds."""

import hashlib
from difflib import get_close_matches

import numpy as np
import polars as pl

from app.core.arrays import Float64Array, Int64Array
from app.exceptions import InvalidInputError
from app.formatting import format_count, format_values
from app.learning.model.model import Model
from app.monitoring.columns import find_column, format_segment_values, read_ids
from app.monitoring.definition import MonitorDefinition
from app.monitoring.rows import Predictions, check_values
from app.monitoring.settings import MODEL_SEGMENT, FeedSettings
from app.monitoring.times import read_times
from app.schemas import Note
from app.tables.formats import ColumnFormat, TableFormat, normalize_name
from app.tables.table import Column, Table
from app.tables.vocabulary import format_label

_MISSPELLING_SIMILARITY = 0.85
_CLASS_TASKS = ("binary", "multiclass")


def complete_definition(definition: MonitorDefinition, model: Model) -> MonitorDefinition:
    """Take the omitted id column, classes, output count and threshold from `model`."""
    feed, target = _get_feed(definition), model.target
    defaults: dict[str, object] = {}
    if target.task in _CLASS_TASKS and definition.objective.loss.labels != "numbers":
        defaults["classes"] = target.classes
        if target.task == "binary":
            defaults["threshold"] = model.threshold
    elif target.task != "binary" and target.output_count > 1:
        defaults["outputs"] = target.output_count
    fields = definition.model_dump()
    fields |= {name: value for name, value in defaults.items() if fields[name] is None}
    table_format = model.features.table_format
    fields["feed"]["id"] = feed.id or _find_id_column(table_format)
    definition = MonitorDefinition.model_validate(fields)
    _check_column_names(definition, table_format)
    return definition


def check_model(definition: MonitorDefinition, model: Model) -> None:
    """Raise unless the monitor's loss can score every prediction of `model`."""
    task, objective = model.target.task, definition.objective
    loss, output_count = objective.loss, model.network.layer_sizes[-1]
    classes = list(map(format_label, model.target.classes or ()))
    if definition.from_logits or loss.takes_margins:
        raise _create_feed_error("it stores probabilities and values, not logits or margins")
    if definition.has_hard_labels:
        raise _create_feed_error("it stores probabilities, and zero_one scores class labels")
    if task == "regression" and loss.labels not in ("numbers", "vectors"):
        raise _create_feed_error(f"the model is a regression, and {loss.name} scores a classifier")
    if task in _CLASS_TASKS:
        stored_classes = list(map(format_label, definition.classes or ()))
        is_numeric = task == "binary" and classes == ["0", "1"] and not stored_classes
        if not is_numeric and sorted(stored_classes) != sorted(classes):
            raise _create_feed_error(
                f"the model's classes are {format_values(classes)}, which requires a "
                "classification loss with the same `classes`"
            )
    if output_count != definition.output_count:
        raise _create_feed_error(
            f"the {task} model has {format_count(output_count, 'output')}, and {loss.name} "
            f"expects {definition.output_count}"
        )
    if objective.quantiles != model.objective.quantiles:
        raise _create_feed_error(f"the model's quantiles are {model.objective.quantiles}")
    if task == "regression" and model.objective.output == "linear":
        y_true = np.full((1, definition.label_count), np.nan)
        try:
            check_values(definition, y_true, np.full((1, output_count), -1.0))
        except InvalidInputError:
            cause = f"the model can predict negative values, which {loss.name} rejects"
            raise _create_feed_error(cause) from None


def build_input_format(model: Model, definitions: list[MonitorDefinition]) -> TableFormat:
    """Return the model's input format, in which the other columns keep their text.

    An id such as 007 then equals that of its label, and no such column can fail to parse.
    """
    table_format = model.features.table_format
    names = [name for definition in definitions for name in _list_column_names(definition)]
    text_names = set(table_format.match_names(names)) - set(table_format.required_columns)
    columns = [
        ColumnFormat(name=column.name, type="id") if column.name in text_names else column
        for column in table_format.columns
    ]
    return table_format.replace(columns=columns, keeps_text=True)


def select_predictions(
    definition: MonitorDefinition,
    model: Model,
    model_id: str,
    table: Table,
    values: Float64Array,
    now: int,
) -> tuple[Predictions, list[Note]]:
    """Return a row for each row of `table`. A warning reports each id or time that is invalid."""
    check_model(definition, model)
    warnings: list[Note] = []
    segments = {}
    for name in definition.segments or ():
        if column := find_column(table, name):
            segments[name] = format_segment_values(column)
        elif normalize_name(name) != normalize_name(MODEL_SEGMENT):
            detail = f"The input has no column {format_values([name])}. Stored it as missing."
            warnings.append(Note(code="missing_segment", detail=detail))
    if normalize_name(MODEL_SEGMENT) not in map(normalize_name, segments):
        segments[MODEL_SEGMENT] = pl.repeat(model_id, len(table), eager=True)
    ids = _select_ids(_get_feed(definition), table, values, warnings)
    times = _select_times(definition, table, now, warnings)
    y_pred = _reorder_classes(definition, model, values)
    return Predictions(ids, times, y_pred, segments=segments), warnings


def _get_feed(definition: MonitorDefinition) -> FeedSettings:
    assert definition.feed is not None
    return definition.feed


def _list_column_names(definition: MonitorDefinition) -> list[str]:
    feed = _get_feed(definition)
    return [name for name in (feed.id, feed.time, *(definition.segments or ())) if name]


def _find_id_column(table_format: TableFormat) -> str:
    names = [column.name for column in table_format.columns if column.type == "id"]
    if len(names) != 1:
        found = f"the id columns {format_values(names)}" if names else "no id column"
        raise _create_feed_error(
            f"the model has {found}. Set feed.id to the input column that identifies a row"
        )
    return names[0]


def _check_column_names(definition: MonitorDefinition, table_format: TableFormat) -> None:
    """A request may have columns that the model lacks, so only near matches are rejected."""
    known_names = table_format.normalized_names
    for name in _list_column_names(definition):
        key = normalize_name(name)
        matches = get_close_matches(key[:100], known_names, 1, _MISSPELLING_SIMILARITY)
        if matches and key not in known_names and name != MODEL_SEGMENT:
            raise InvalidInputError(
                "unknown_column",
                f"The model has no column {format_values([name])}. "
                f"Did you mean {format_values([known_names[matches[0]]])}?",
            )
    feed = _get_feed(definition)
    for option, specified_name, types in (
        ("id", feed.id, ("id", "number", "category", "text", "date")),
        ("time", feed.time, ("id", "date")),
    ):
        name = known_names.get(normalize_name(specified_name or ""), "")
        if name in table_format.required_columns:
            column_type = table_format.column_formats[name].type
            if column_type not in types:
                cause = f"feed.{option} is {format_values([name])}, a {column_type} feature"
                raise _create_feed_error(cause)


def _select_ids(
    feed: FeedSettings, table: Table, values: Float64Array, warnings: list[Note]
) -> pl.Series:
    """Derive each missing id from the request's content, so that a retry replaces the row."""
    ids = pl.repeat(None, len(table), dtype=pl.String, eager=True)
    cause = f"Column {format_values([feed.id])} is missing."
    if feed.id and (column := find_column(table, feed.id)):
        try:
            ids = read_ids(column)
        except InvalidInputError as error:
            cause = error.detail
    if not ids.has_nulls():
        return ids
    detail = (
        f"{cause} Stored {format_count(ids.null_count(), 'prediction')} with a generated id, "
        "which no label can join."
    )
    warnings.append(Note(code="missing_id", detail=detail))
    digest = hashlib.blake2b(values.tobytes(), digest_size=12)
    for column in table.columns.values():
        digest.update(repr(column.take(slice(1)).to_list()).encode())
    suffixes = pl.int_range(len(table), eager=True).cast(pl.String)
    return ids.zip_with(ids.is_not_null(), f"generated-{digest.hexdigest()}-" + suffixes)


def _select_times(
    definition: MonitorDefinition, table: Table, now: int, warnings: list[Note]
) -> Int64Array:
    times = np.full(len(table), now, np.int64)
    if (name := _get_feed(definition).time) is None:
        return times
    cause, invalid_count = f"Column {format_values([name])} is missing.", len(table)
    if (column := find_column(table, name)) and not column.missing_mask.all():
        indices = np.flatnonzero(~column.missing_mask)
        present = Column(column.format, column.values[indices], column.labels, indices)
        try:
            times[indices] = read_times(present, definition.time_zone, definition.date_order)
            invalid_count -= len(indices)
        except InvalidInputError as error:
            cause = error.detail
    if invalid_count:
        count = format_count(invalid_count, "prediction")
        detail = f"{cause} Stored {count} with the time of this request."
        warnings.append(Note(code="missing_time", detail=detail))
    return times


def _reorder_classes(
    definition: MonitorDefinition, model: Model, values: Float64Array
) -> Float64Array:
    if model.target.task not in _CLASS_TASKS or not definition.classes:
        return values
    classes = list(map(format_label, model.target.classes or ()))
    indices = [classes.index(format_label(label)) for label in definition.classes]
    if model.target.task == "binary":
        return values if indices == [0, 1] else 1 - values
    return values.take(indices, axis=1)


def _create_feed_error(cause: str) -> InvalidInputError:
    return InvalidInputError("invalid_feed", f"The alias cannot feed this monitor: {cause}.")
